"""The linear-chain conditional random field."""

from typing import Any, Self

from .._optimize.lbfgs import lbfgs
from .._optimize.problem import Iterate
from .._training.threads import Threads, serial_blas
from ._chain import WeightedChain
from ._chain_training import ChainDesign
from ._parameters import check_parameters, one_of
from ._progress import CallbackSupportMixin, Progress, with_callbacks
from ._training_set import read_training_set


class CRFClassifier(CallbackSupportMixin, WeightedChain):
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
    solver : {"lbfgs"}, default="lbfgs"
        L-BFGS, which becomes OWL-QN when ``c1 > 0``.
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
    warm_start : bool, default=False
        Whether `fit` starts from the current weights, matched by feature name and label.
    n_jobs : int, default=None
        The threads that training uses; None is one, and -1 is one per core.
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
        Indexed ``[previous, next]``.
    state_features_ : dict
        ``{(feature name, label): weight}``, for the weights that are not zero.
    transition_features_ : dict
        ``{(label, next label): weight}``.
    n_features_in_ : int
        The width of the input, if it is arrays.
    n_iter_ : int
    objective_ : float
        The final value of the objective.

    Examples
    --------
    >>> from skcrf import CRFClassifier
    >>> X = [[{"w": "in"}, {"w": "Paris"}], [{"w": "in"}, {"w": "Rome"}, {"w": "today"}]]
    >>> y = [["O", "LOC"], ["O", "LOC", "O"]]
    >>> CRFClassifier().fit(X, y).predict([[{"w": "in"}, {"w": "Oslo"}]])
    [['O', 'LOC']]
    """

    n_iter_: int
    objective_: float

    def __init__(
        self,
        *,
        c1: float = 0.0,
        c2: float = 1.0,
        solver: str = "lbfgs",
        max_iter: int = 2000,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        min_freq: int = 1,
        all_possible_states: bool = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.c1 = c1
        self.c2 = c2
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the weights. A fit that fails or is interrupted leaves the earlier ones.

        Parameters
        ----------
        X : iterable of n_sequences sequences
            Each is a list of tokens (feature dicts or lists of strings), or has a row per token
            (a 2-D array, a sparse matrix or a DataFrame).
        y : iterable of n_sequences label lists
            The labels are all str, all int or all bool.
        sample_weight : array-like of shape (n_sequences,), optional
            A sequence of weight 2 counts as two, and one of weight 0 is left out.

        Returns
        -------
        self
        """
        check_parameters(self, {"solver": one_of("lbfgs")})
        progress = Progress(self, X, y, sample_weight)
        data = read_training_set(X, y, sample_weight).with_weight()
        with serial_blas(), Threads(self.n_jobs) as threads:
            design = ChainDesign(self, data)
            problem = design.problem(design.loss(data, threads), data, self.c1, self.c2, self.tol)
            del data  # the blocks hold all that is needed
            start = design.vector(vars(self).get("_model") if self.warm_start else None)

            def attributes_at(iterate: Iterate, n_iter: int) -> dict[str, Any]:
                model = design.model(iterate.weights)
                return {"_model": model, "n_iter_": n_iter, "objective_": iterate.value}

            fitted = progress.follow(lbfgs(problem, start), attributes_at, design.multiplicity)
        self.__dict__.update(fitted)
        return self
