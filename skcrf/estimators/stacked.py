"""A chain CRF whose node potentials come from any classifier."""

from dataclasses import field
from functools import partial
from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from skcrf._models.specification import Specification
from skcrf._models.training_set import read_all
from skcrf._utils.checks import Rule, check
from skcrf._utils.typing import Floats, LabelSequences, SampleWeight, Sequences
from skcrf.estimators._base import FittedAttribute, public_estimator
from skcrf.estimators._chain import ChainLabeller
from skcrf.estimators._fit import fit
from skcrf.estimators._stacking import StackedModel, stacked_trainer
from skcrf.features._transformers.token_scores import Folds, TokenScores

_CLASSIFIER = Rule(
    lambda value: hasattr(type(value), "__sklearn_tags__"), "a scikit-learn classifier"
)


@public_estimator
class StackedCRFClassifier(ChainLabeller[StackedModel]):
    """Label each token with any classifier, and weigh its scores against the neighbouring labels.

    A token scores ``scale * s + intercept`` for each label, where ``s`` is the classifier's score
    as `features.TokenScores` gives it. The chain learns from scores that are cross-fitted, and
    minimizes the convex objective::

        sum(-sample_weight * log p(y | x)) + c2 * ((scale - 1)**2 + |w|_2^2)

    ``w`` is ``transitions_``, ``start_`` and ``end_``. A scale below 0.25 is then raised to
    that, so that the chain cannot drown the classifier. Prediction has the methods of
    `CRFClassifier`, but for those that show the weights of features.

    Parameters
    ----------
    classifier : classifier
        It needs ``predict_proba`` or ``decision_function``. It gets a row per token, with the
        columns that `features.SequenceVectorizer` makes of X. They come as an array, or as a sparse
        matrix if it takes one and over 100 features are sparse. Its parameters are
        ``classifier__<name>``.
    cv : int, splitter or list of (train, test) indices, default=5
        The folds, as in `features.TokenScores`. A token whose label its fold's classifier never
        saw says nothing of that classifier, so it teaches the chain only the transitions.
    c2 : float, default=1.0
        The L2 penalty.

    Attributes
    ----------
    classifier_ : classifier
        The clone that was fitted on all tokens, and that predicts.
    scale_ : float
        What its scores are multiplied by.
    classes_, intercept_, start_, end_, transitions_
        As in `CRFClassifier`.
    n_features_in_, feature_names_in_, n_iter_, objective_
        As in `CRFClassifier`. The objective is the minimum, before the scale is raised.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from skcrf import StackedCRFClassifier
    >>> X, y = [[[0.0], [1.0], [0.1]]] * 5, [["low", "high", "low"]] * 5
    >>> StackedCRFClassifier(SVC()).fit(X, y).predict([[[0.2], [0.9]]])
    [['low', 'high']]
    """

    classifier: BaseEstimator = field(kw_only=False)
    cv: Folds = 5
    c2: float = 1.0

    _model_type = StackedModel

    classifier_ = FittedAttribute[BaseEstimator](lambda model: model.scorer.classifier_)
    scale_ = FittedAttribute[float](lambda model: float(model.chain.states.data[0]))
    intercept_ = FittedAttribute[Floats](lambda model: model.chain.intercept)
    start_ = FittedAttribute[Floats](lambda model: model.chain.start)
    end_ = FittedAttribute[Floats](lambda model: model.chain.end)
    transitions_ = FittedAttribute[Floats](lambda model: model.chain.transitions)

    # With routing on, the folds get `groups` unless the user declines them.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self,
        X: Sequences,
        y: LabelSequences,
        sample_weight: SampleWeight = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the classifier on each fold and on all tokens, and then learn the chain's weights.

        Parameters
        ----------
        X, y, sample_weight
            As in `CRFClassifier.fit`. The classifier does not train on tokens that have
            `skcrf.ANY` or a set. If any weight is neither 0 nor 1, it, or the last step of a
            Pipeline, must take ``sample_weight``.
        groups : array-like of shape (n_sequences,), optional
            Sequences of one group, such as a subject, stay in one fold.

        Returns
        -------
        self
        """
        check("classifier", self.classifier, _CLASSIFIER)
        # The weights are so few that a close optimum costs little beside the classifier.
        specification = Specification(c2=self.c2, tol=1e-7)
        scorer = TokenScores(clone(self.classifier), cv=self.cv)
        trainer = partial(stacked_trainer, scorer=scorer, groups=groups)
        fit(self, specification, read_all, trainer, X, y, sample_weight)
        return self
