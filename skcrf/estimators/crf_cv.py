"""A chain CRF that chooses its own penalties."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import ClassVar, Self

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.model_selection import BaseCrossValidator, KFold, check_cv
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from skcrf._data.ragged import fold_params
from skcrf._models.chain.constraints import checked_steps
from skcrf._models.chain.model import ChainModel
from skcrf._models.chain.recording import in_pieces
from skcrf._models.chain.search import SearchSpecification, SearchTrainer
from skcrf._models.chain.specification import ClassWeight, Constraints, EdgeFeatures
from skcrf._models.threads import Threads
from skcrf._models.trainer import Fitted
from skcrf._models.training_set import TrainingSet, read_all
from skcrf._utils.checks import Rule, check_all, is_integer
from skcrf._utils.folds import PIECES_PER_FOLD, dealt_folds, group_splitter
from skcrf._utils.typing import Floats, LabelSequences, SampleWeight, Sequences
from skcrf.estimators._base import public_estimator
from skcrf.estimators._chain import LinearChain
from skcrf.estimators._fit import fit
from skcrf.estimators.crf import CRFClassifier
from skcrf.metrics import get_scorer

_SCORING = Rule(
    lambda value: value is None or isinstance(value, str) or callable(value),
    "None, a name for skcrf.metrics.get_scorer, or a scorer",
)


@public_estimator
class CRFClassifierCV(LinearChain):
    """A `CRFClassifier` whose `c1` and `c2` are chosen by cross-validation.

    It picks what ``GridSearchCV`` would, sooner: the input is vectorized once, and within a fold
    each fit starts from a guess that the optima of those before it give.

    Parameters
    ----------
    c1s : list of float, default=(0.0,)
    c2s : list of float, default=(0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
        Every pair of a `c1` and a `c2` is tried.
    cv : int, splitter or iterable of (train, test), default=None
        Splits whole sequences; five unshuffled folds by default. A number means that many folds,
        or one per sequence if there are fewer. With two or more ``groups`` it means ``GroupKFold``,
        with at most a fold per group. A single sequence is cut into ten contiguous pieces for each
        fold, which are dealt to the folds in turn.
    scoring : str or callable, default=None
        A name for `skcrf.metrics.get_scorer`, such as "entity_f1", or a scorer. By default,
        token accuracy. A scorer gets ``X`` vectorized, in a form that the model's methods take.
    max_iter, tol, fit_intercept, min_freq, all_possible_states, order, edge_features, \
constraints, decode, class_weight, n_jobs
        As in `CRFClassifier`. The solver is L-BFGS, and the `n_jobs` threads share each fit.
    verbose : int, default=0
        Above 0, print each fold's scores.

    Attributes
    ----------
    c1_, c2_ : float
        The penalties with the best mean score, at which the model is refitted on all the data.
    best_params_, best_score_, best_index_
        As in ``GridSearchCV``.
    cv_results_ : dict of arrays of shape (n_candidates,)
        ``params``, ``param_c1``, ``param_c2``, ``split0_test_score`` and so on,
        ``mean_test_score``, ``std_test_score``, ``rank_test_score`` and ``mean_active_weights``.
    classes_, coef_, transitions_, state_features_, n_iter_, objective_, ...
        Those of the refitted `CRFClassifier`.
    """

    c1s: Sequence[float] = (0.0,)
    c2s: Sequence[float] = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
    cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None = None
    scoring: str | Callable[..., float] | None = None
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
    n_jobs: int | None = None
    verbose: int = 0

    # With routing on, the folds get `groups` unless the user declines them.
    __metadata_request__fit: ClassVar = {"groups": True}

    def fit(
        self,
        X: Sequences,
        y: LabelSequences,
        sample_weight: SampleWeight = None,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Choose the penalties, and then learn the weights from all the data.

        Parameters
        ----------
        X, y, sample_weight
            As in `CRFClassifier.fit`. The weights count in the scores too, unless metadata routing
            is on and `scoring` is a scorer that does not request them.
        groups : array-like of shape (n_sequences,), optional
            Passed to the splitter.
        **params
            With metadata routing on, whatever else the scorer requests.

        Returns
        -------
        self
        """
        check_all({"scoring": self.scoring, "verbose": self.verbose}, {"scoring": _SCORING})
        specification = SearchSpecification(**self._parameters_but("cv", "scoring", "verbose"))
        scoring = CRFClassifier.score if self.scoring is None else self.scoring
        scorer: Callable[..., float] = scoring if callable(scoring) else get_scorer(scoring)

        def trainer(
            specification: SearchSpecification,
            data: TrainingSet,
            threads: Threads,
            rng: RandomState,
        ) -> SearchTrainer:
            weights = {} if sample_weight is None else {"sample_weight": data.weights}
            metadata = self._routed_to_scorer(weights, groups, params)
            score = partial(self._score_fold, scorer, metadata, len(data.batch))
            folds = self._splits(data, groups)
            return SearchTrainer(specification, data, threads, rng, folds, score)

        fit(self, specification, read_all, trainer, X, y, sample_weight)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata, which goes on from `fit` to a scorer."""
        router = super().get_metadata_routing()
        if not isinstance(router, MetadataRouter):  # It is one already if it routes to callbacks.
            router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if callable(self.scoring):
            mapping = MethodMapping().add(caller="fit", callee="score")
            router.add(scorer=self.scoring, method_mapping=mapping)
        return router

    def _score_fold(
        self,
        scorer: Callable[..., float],
        metadata: dict[str, Floats],
        n_sequences: int,
        fold: int,
        held: TrainingSet,
        fitted: Fitted[ChainModel],
        penalties: dict[str, float],
    ) -> float:
        """Score a fit on the sequences that its fold holds out. `metadata` is that of them all."""
        shared = self._parameters_but("c1s", "c2s", "cv", "scoring", "verbose")
        crf = CRFClassifier(**(shared | penalties))._set_fitted(fitted)
        held_metadata = fold_params(metadata, held.positions, n_sequences)
        value = scorer(crf, held.batch, held.labels.to_lists(), **held_metadata)
        if not np.isfinite(value):
            raise ValueError(f"scoring gave {value} at {penalties}, so none is best.")
        if self.verbose:
            print(f"fold {fold}, {penalties}: {value:.4f}", flush=True)
        return value

    def _parameters_but(self, *names: str) -> Bunch:
        given = self.get_params(deep=False)
        return Bunch(**{name: value for name, value in given.items() if name not in names})

    def _routed_to_scorer(
        self, weights: dict[str, Floats], groups: ArrayLike | None, params: dict[str, object]
    ) -> dict[str, Floats]:
        """Return the keyword arguments of the scorer, for all the sequences."""
        if get_config()["enable_metadata_routing"] and callable(self.scoring):
            return process_routing(self, "fit", groups=groups, **weights, **params).scorer.score
        if params:
            raise TypeError(
                f"fit got {', '.join(params)}, which only a scorer can request, and only with "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return weights

    def _splits(
        self, data: TrainingSet, groups: ArrayLike | None
    ) -> Iterator[tuple[TrainingSet, TrainingSet]]:
        """Yield the sequences that each fold trains on, and those that it scores."""
        splitter = check_cv(self.cv)
        if self.cv is None or is_integer(self.cv):
            n_folds = splitter.n_splits
            if np.count_nonzero(np.diff(data.batch.offsets)) == 1:
                data = self._labelled_pieces(data, n_folds)
                splitter = check_cv(dealt_folds(len(data.batch), n_folds))
            elif by_group := group_splitter(n_folds, groups):
                splitter = by_group
            else:
                splitter = KFold(min(n_folds, len(data.batch)))
                groups = None
        sequences = np.arange(len(data.batch))
        for train, test in splitter.split(sequences, groups=groups):
            # The user's folds may be masks, which this turns into indices.
            yield data.take(sequences[np.asarray(train)]), data.take(sequences[np.asarray(test)])

    def _labelled_pieces(self, data: TrainingSet, n_folds: int) -> TrainingSet:
        """Cut one recording into pieces, and return those that have labels."""
        # Observed constraints are learned anew from the pieces, so they forbid no cut.
        constraints = None if self.constraints == "observed" else self.constraints
        allowed = checked_steps(constraints, data.labels.training_classes(), data)
        pieces = in_pieces(data, PIECES_PER_FOLD * n_folds, allowed)
        is_known = ~pieces.labels.is_free[pieces.labels.codes]
        labelled = np.flatnonzero(np.logical_or.reduceat(is_known, pieces.labels.offsets[:-1]))
        if len(labelled) < 2:
            raise ValueError(
                "X has one sample, with too few labelled tokens to cut into folds. Label more "
                "tokens, or use CRFClassifier."
            )
        return pieces.take(labelled)
