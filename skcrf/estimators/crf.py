"""The linear-chain conditional random field."""

import os
from collections.abc import Iterable
from dataclasses import field
from functools import partial
from typing import Self

from skcrf._models.chain.online import OnlineTrainer, check_online
from skcrf._models.chain.overlays import Overlays
from skcrf._models.chain.specification import (
    ChainSpecification,
    ClassWeight,
    Constraints,
    EdgeFeatures,
)
from skcrf._models.chain.trainer import ChainTrainer
from skcrf._models.crfsuite.export import exported, missing_keys_warning
from skcrf._models.crfsuite.importing import ModelSource, imported_model, read_like
from skcrf._models.trainer import Fitted
from skcrf._utils.atomic import check_replaceable, replace_file
from skcrf._utils.typing import Floats, Label, LabelSequences, SampleWeight, Seed, Sequences
from skcrf._utils.warning import warn
from skcrf.estimators._base import public_estimator
from skcrf.estimators._chain import LinearChain
from skcrf.estimators._fit import earlier_model, fit


@public_estimator
class CRFClassifier(LinearChain):
    """Label each token of a sequence with a linear-chain conditional random field.

    Training minimizes the convex objective::

        sum(-sample_weight * log p(y | x)) + c1 * |w|_1 + c2 * |w|_2^2

    It is CRFsuite's, a sum with no factor 1/2, so values of `c1` and `c2` carry over. ``w`` is
    every weight but ``intercept_``.

    Parameters
    ----------
    c1 : float, default=0.0
        The L1 penalty. Above 0 it sets weights to exactly zero, and the model gets smaller.
    c2 : float, default=1.0
        The L2 penalty.
    solver : {"lbfgs", "sgd", "perceptron", "cg", "iterative-scaling"}, default="lbfgs"
        "lbfgs" becomes OWL-QN when ``c1 > 0``; only it and "sgd" take `c1`. The averaged
        "perceptron" asks for a margin. It has no objective, so no penalty and no calibrated
        probabilities, and stops when its mistakes level off.
    max_iter : int, default=2000
        Stopping here, short of the optimum, raises a ``ConvergenceWarning``.
    tol : float, default=1e-4
        Training ends when the objective is within this share of its minimum.
    fit_intercept : bool, default=True
        Whether each label has a weight of its own, one for being first and one for being last.
        Without them the model is CRFsuite's with ``all_possible_transitions=True``.
    min_freq : int, default=1
        Ignore features that are non-zero in fewer tokens than this, whatever their weights.
    all_possible_states : bool, default=False
        Whether a feature has weights for all labels, or only for those that it was seen with.
    order : {1, 2}, default=1
        How many earlier labels a label depends on. Order 2 costs ``n_classes**3`` per token.
    edge_features : list of keys or column numbers, or "all", default=None
        These features of a token also weigh the pair of the previous label and its own.
    constraints : {"bio", "bilou", "bioes", "bmes", "observed"} or list of pairs, default=None
        The only steps that may be taken, in training and prediction alike. A pair is
        ``(previous, next)``; ``(None, label)`` allows a first label and ``(label, None)`` a last.
        With no pair of that kind, any label may be first or last.
    decode : {"viterbi", "marginal"}, default="viterbi"
        Which labels `predict`, `predict_spans`, `score` and `explain` choose: the most probable
        as a whole, or those with the most right labels in expectation. Both keep to the
        `constraints`. It can be changed after training.
    class_weight : dict or "balanced", default=None
        How many times each label counts; heavier ones gain recall and lose precision. With the
        distinct weights ``w[0] < w[1] < ...``, ``log p(y | x)`` counts ``w[0]`` times, and for each
        ``k`` the log probability of the labels that weigh ``w[k]`` or more, given all the others,
        counts ``w[k] - w[k - 1]`` times. The objective stays convex.
    early_stopping : bool or float, default=False
        Whether to keep the weights that do best on held-out sequences: this share of them (a
        tenth for True), or ``X_val``. Best is by log-likelihood, or the perceptron's by accuracy.
        One long recording is cut into contiguous pieces.
    n_iter_no_change : int, default=10
        How many iterations early stopping waits for a better score.
    warm_start : bool, default=False
        Whether `fit` starts from the current weights, matched by feature name and label.
    n_jobs : int, default=None
        The threads that share a fit, or a large batch to predict; None is one, and -1 is one per
        core.
    random_state : int or RandomState, default=None
        Seeds the order of "sgd" and "perceptron", and the split of `early_stopping`.
    verbose : int, default=0
        Above 0, print the objective, the active weights and the time at each iteration.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features)
        The state weights. Its columns are those of the input if that is arrays, and otherwise
        the features that have a weight. It is built at first use; all weights are read-only.
    feature_names_ : ndarray of shape (n_features,)
        The names of the columns of `coef_`.
    intercept_, start_, end_ : ndarray of shape (n_classes,)
        Each label's weight at any token, at a first token and at a last token.
    transitions_ : ndarray of shape (n_classes, n_classes)
        Indexed ``[previous, next]``. Here and in `start_` and `end_`, what `constraints` forbid
        is ``-inf``.
    triples_ : ndarray of shape (n_classes, n_classes, n_classes)
        With ``order=2``, the weight of each three labels in a row.
    edge_features_ : dict
        ``{(feature name, previous label, label): weight}``, for the weights that are not zero.
    state_features_ : dict
        ``{(feature name, label): weight}``, for the weights that are not zero.
    transition_features_ : dict
        ``{(label, next label): weight}``, for the allowed pairs.
    n_features_in_ : int
        The number of columns, if the sequences are tables.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their labels, if the sequences are DataFrames and all labels are strings.
    n_iter_ : int
    objective_ : float
        The final value of the objective; for the perceptron, the mistakes of its last epoch.
    validation_scores_ : ndarray of shape (n_iter_,)
        With `early_stopping`, the held-out score per token after each iteration.

    References
    ----------
    J. Lafferty, A. McCallum and F. Pereira. Conditional random fields: probabilistic models for
    segmenting and labeling sequence data. ICML 2001, pages 282-289.

    Examples
    --------
    >>> from skcrf import CRFClassifier
    >>> X = [[{"w": "in"}, {"w": "Paris"}], [{"w": "in"}, {"w": "Rome"}, {"w": "today"}]]
    >>> y = [["O", "LOC"], ["O", "LOC", "O"]]
    >>> CRFClassifier().fit(X, y).predict([[{"w": "in"}, {"w": "Oslo"}]])
    [['O', 'LOC']]
    """

    c1: float = 0.0
    c2: float = 1.0
    solver: str = "lbfgs"
    max_iter: int = 2000
    tol: float = 1e-4
    fit_intercept: bool = True
    min_freq: int = 1
    all_possible_states: bool = False
    order: int = 1
    edge_features: EdgeFeatures | None = None
    constraints: Constraints | None = None
    decode: str = "viterbi"
    class_weight: ClassWeight | None = None
    early_stopping: bool | float = False
    n_iter_no_change: int = 10
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    validation_scores_: Floats = field(init=False)

    def fit(
        self,
        X: Sequences,
        y: LabelSequences,
        sample_weight: SampleWeight = None,
        *,
        X_val: Sequences | None = None,
        y_val: LabelSequences | None = None,
    ) -> Self:
        """Learn the weights. A fit that fails or is interrupted leaves the earlier ones.

        Parameters
        ----------
        X : iterable of n_sequences sequences
            Each is a list of tokens (feature dicts or lists of strings), or has a row per token
            (a 2-D array, a sparse matrix or a DataFrame).
        y : iterable of n_sequences label lists
            The labels are all str, all int or all bool. `skcrf.ANY` stands for an unknown label
            and a set for one of several; the objective then sums over the labellings that agree,
            and is no longer convex.
        sample_weight : array-like of shape (n_sequences,), optional
            A sequence of weight 2 counts as two, and one of weight 0 is left out.
        X_val, y_val : optional
            The held-out sequences for `early_stopping` or a callback, in the form of `X` and `y`.

        Returns
        -------
        self
        """
        specification = ChainSpecification(**self.get_params(deep=False))
        validation = None
        if X_val is not None and y_val is not None and (self.early_stopping or self._has_callbacks):
            validation = self._rereadable(X_val), self._rereadable(y_val)
        elif X_val is not None or y_val is not None:
            raise ValueError(
                "X_val and y_val go together, and are used only with early_stopping=True."
            )
        read = partial(read_like, earlier_model(self, specification))
        trainer = partial(ChainTrainer, validation=validation)
        fit(self, specification, read, trainer, X, y, sample_weight, validation)
        return self

    def partial_fit(
        self,
        X: Sequences,
        y: LabelSequences,
        classes: Iterable[Label] | None = None,
        sample_weight: SampleWeight = None,
    ) -> Self:
        """Learn from one more batch, which may bring new features and labels.

        The solver fits the batch in full, while each weight is held to its current value, the more
        firmly the more the earlier data said about it. So pass each batch once. It may follow
        `fit`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : list of labels, optional
            Labels to have in ``classes_`` even before they are seen. With it, any other label in
            `y` is an error.

        Returns
        -------
        self
        """
        specification = ChainSpecification(**self.get_params(deep=False))
        overlays = Overlays.of(vars(self).get("_model"))
        check_online(specification, overlays)
        read = partial(read_like, next(iter(overlays.models), None))
        trainer = partial(OnlineTrainer, overlays=overlays, declared=classes)
        fit(self, specification, read, trainer, X, y, sample_weight, method="partial_fit")
        return self

    @classmethod
    def from_crfsuite(cls, source: ModelSource) -> Self:
        """Return a fitted estimator with the weights of a model that CRFsuite trained.

        It reads tokens as python-crfsuite does, and gives the same labels and marginals. CRFsuite
        need not be installed. `partial_fit` adds to what the model knows, and `warm_start` trains
        anew from its weights.

        Parameters
        ----------
        source : str, path, bytes or sklearn_crfsuite.CRF
            A model file, its content, or a fitted estimator. An estimator also passes on its `c1`,
            `c2` and `all_possible_states`, which the file does not hold.

        Returns
        -------
        CRFClassifier
            With ``fit_intercept=False`` and ``n_iter_ == 0``. It has no ``objective_``.
        """
        model = imported_model(source)
        crf = cls(fit_intercept=False)
        for name, convert in ("c1", float), ("c2", float), ("all_possible_states", bool):
            value = getattr(source, name, None)
            if value is not None:
                setattr(crf, name, convert(value))
        return crf._set_fitted(Fitted(model, {"n_iter_": 0}))

    def to_crfsuite(self, path: str | os.PathLike[str]) -> None:
        """Write a model file with which CRFsuite gives the same labels and marginals.

        The model must have ``order=1``, ``decode="viterbi"``, no `edge_features`, str labels, and
        tokens that are dicts or lists of strings. With an intercept, or constraints on the first or
        last label, every token must have the constant feature ``"bias"``, whose weights take those
        in.

        Parameters
        ----------
        path : str or path
            A file there is replaced in one step.

        Raises
        ------
        ValueError
            If the file cannot hold the model. The message says what to change.
        """
        if self._fitted.by_marginals:
            raise ValueError(
                "CRFsuite predicts only the best path. To export the model all the same, call "
                "set_params(decode='viterbi')."
            )
        content = exported(self._fitted)
        name = os.fspath(path)
        check_replaceable(name)
        if warning := missing_keys_warning(self._fitted):
            warn(warning)
        replace_file(name, content)
