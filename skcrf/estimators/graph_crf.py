"""The conditional random field on any graph."""

from collections.abc import Callable, Iterable
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from skcrf._data.graph import Graph
from skcrf._data.labels import read_labels
from skcrf._data.ragged import SequenceList, split
from skcrf._models.graph.model import GraphModel
from skcrf._models.graph.prediction import GraphQuery
from skcrf._models.graph.specification import GraphSpecification, name_graphs
from skcrf._models.graph.trainer import GraphTrainer
from skcrf._models.graph.training_set import read_graph_set
from skcrf._utils.checks import FLAG, check
from skcrf._utils.typing import Floats, Ints, Label, LabelSequences, SampleWeight
from skcrf._utils.warning import warn
from skcrf.estimators._base import Estimator, FittedAttribute, public_estimator
from skcrf.estimators._fit import fit
from skcrf.inference import FactorGraph, InferenceWarning

Answer = TypeVar("Answer")


@public_estimator
class GraphCRFClassifier(Estimator[GraphModel]):
    """Label each node of a graph with a conditional random field.

    A labelling scores the state weights of each node's features, and for each edge an entry of a
    table over its two labels. That table is ``transitions_``, plus a table for each of the edge's
    features, times its value. A group whose nodes all have one label adds that label's entry of
    ``group_weights_``. Training minimizes the convex objective::

        sum(-sample_weight * log p(y | x)) + c1 * |w|_1 + c2 * |w|_2^2

    where ``w`` is every weight but ``intercept_``.

    Parameters
    ----------
    c1 : float, default=0.0
        The L1 penalty.
    c2 : float, default=1.0
        The L2 penalty.
    pairwise : {"directed", "symmetric", "potts"}, default="directed"
        A "directed" table has a weight for each label of an edge's first node with each label of
        its second. Where that order means nothing, use "symmetric", whose tables equal their
        transposes, or "potts", which has one weight for equal labels in the place of a table.
    inference : {"auto", "exact", "trw"}, default="auto"
        How to sum over the labellings of graphs with cycles or groups; forests are always exact.
        "exact" eliminates variables, at a cost exponential in the treewidth. "trw" takes a
        tree-reweighted stand-in for log Z, for whose error the weights then make up in part. "auto"
        is exact if no training graph needs more than 4,096 table entries for each node.
        Prediction follows training, but an exact model approximates on a graph that needs more
        than ``2**25`` entries in all, with an `~skcrf.inference.InferenceWarning`.
    max_iter : int, default=2000
        Stopping here, short of the optimum, raises a ``ConvergenceWarning``.
    tol : float, default=1e-4
        Training ends when the objective is within this share of its minimum.
    fit_intercept : bool, default=True
        Whether each label has a weight of its own.
    min_freq : int, default=1
        Ignore features that are non-zero in fewer nodes, or edges, than this.
    all_possible_states : bool, default=False
        Whether a node feature has weights for all labels, or only for those that it was seen with.
    message_tol : float, default=1e-5
        With "trw", messages pass until their relative change is below this.
    max_sweeps : int, default=50000
        The most passes over a graph. Stopping here raises a ``ConvergenceWarning``. A pass skips
        the nodes that have settled, so late ones cost little.
    warm_start : bool, default=False
        Whether `fit` starts from the earlier weights, matched by feature name and label.
    n_jobs : int, default=None
        The threads for training and prediction. None is one, and -1 is one per core.
    verbose : int, default=0
        Above 0, print the objective, the active weights and the time at each iteration.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    coef_ : ndarray of shape (n_classes, n_features)
        The state weights. Its columns are those of the nodes if they are arrays, and otherwise
        the features that have a weight. All weights are read-only.
    feature_names_ : ndarray of shape (n_features,)
        The names of the columns of ``coef_``.
    intercept_ : ndarray of shape (n_classes,)
    transitions_ : ndarray of shape (n_classes, n_classes)
        What every edge scores, indexed by the labels of its first and second node.
    state_features_ : dict
        ``{(feature name, label): weight}``, for the weights that are not zero.
    edge_features_ : dict
        ``{(feature name, first label, second label): weight}``, likewise.
    group_weights_ : ndarray of shape (n_classes,)
        The reward for a group's agreeing on each label, if the training graphs have groups.
    inference_ : {"exact", "trw"}
        The inference that the weights were trained for.
    n_features_in_ : int
        The number of columns, if the nodes are tables.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their labels, if the nodes are DataFrames and all labels are strings.
    n_iter_ : int
    objective_ : float
        The final value of the objective.

    Examples
    --------
    >>> from skcrf import Graph, GraphCRFClassifier
    >>> triangle = [(0, 1), (1, 2), (0, 2)]
    >>> X = [Graph([{"likes": pet}, {}, {}], triangle) for pet in ["cats", "dogs"]]
    >>> y = [["cat"] * 3, ["dog"] * 3]
    >>> model = GraphCRFClassifier(pairwise="potts").fit(X, y)
    >>> model.predict([Graph([{}, {"likes": "dogs"}], [(0, 1)])])
    [['dog', 'dog']]
    """

    c1: float = 0.0
    c2: float = 1.0
    pairwise: str = "directed"
    inference: str = "auto"
    max_iter: int = 2000
    tol: float = 1e-4
    fit_intercept: bool = True
    min_freq: int = 1
    all_possible_states: bool = False
    message_tol: float = 1e-5
    max_sweeps: int = 50_000
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    _model_type = GraphModel

    coef_ = FittedAttribute[Floats]()
    feature_names_ = FittedAttribute[NDArray[np.object_]]()
    intercept_ = FittedAttribute[Floats]()
    transitions_ = FittedAttribute[Floats]()
    state_features_ = FittedAttribute[dict[tuple[str, Label], float]]()
    edge_features_ = FittedAttribute[dict[tuple[str, Label, Label], float]]()
    group_weights_ = FittedAttribute[Floats]("rewards", only="after training on graphs with groups")
    inference_ = FittedAttribute[str]()

    def fit(
        self, X: Iterable[Graph], y: LabelSequences, sample_weight: SampleWeight = None
    ) -> Self:
        """Learn the weights. A fit that fails or is interrupted leaves the earlier ones.

        Parameters
        ----------
        X : iterable of n_graphs Graph
        y : iterable of n_graphs label lists
            A label for each node: all str, all int or all bool. `skcrf.ANY` stands for an unknown
            label and a set for one of several; the objective is then no longer convex.
        sample_weight : array-like of shape (n_graphs,), optional
            A graph of weight 2 counts as two, and one of weight 0 is left out.

        Returns
        -------
        self
        """
        specification = GraphSpecification(**self.get_params(deep=False))
        fit(self, specification, read_graph_set, GraphTrainer, X, y, sample_weight)
        return self

    def predict(
        self, X: Iterable[Graph], known: LabelSequences | None = None, *, joint: bool = False
    ) -> SequenceList[list[Label]]:
        """Return a label for each node.

        A connected part that is a tree gets its most probable labelling as a whole. In one with a
        cycle or a group each node gets its most probable label, by `predict_proba`.

        Parameters
        ----------
        X : list of n_graphs Graph
        known : list of n_graphs label lists, optional
            Labels to hold fixed, in the shape of ``y``. `skcrf.ANY` leaves a node free, and a set
            lets it have any of its labels.
        joint : bool, default=False
            Whether to seek every graph's most probable labelling as a whole. That is exact on
            narrow graphs, and by a graph cut with two labels if all edges and groups favour
            agreement. With more labels, or a few edges that repel, repeated cuts give a local
            optimum. On any other graph a search improves on the labels that ``joint=False``
            gives, and an `~skcrf.inference.InferenceWarning` names the graph.

        Returns
        -------
        list of n_graphs label lists
        """
        check("joint", joint, FLAG)
        labels, offsets = self._ask(X, known, lambda query: query.labels(joint))
        return self._fitted.label_lists(labels, offsets)

    def predict_proba(
        self, X: Iterable[Graph], known: LabelSequences | None = None
    ) -> SequenceList[Floats]:
        """Return the probability of each label at each node, given the whole graph.

        Parameters
        ----------
        X : list of n_graphs Graph
        known : list of n_graphs label lists, optional
            Labels to condition on, as in `predict`.

        Returns
        -------
        list of n_graphs ndarrays of shape (n_nodes, n_classes)
            Exact or tree-reweighted, as ``inference_`` says.
        """
        return split(*self._ask(X, known, GraphQuery.marginals))

    def log_likelihood(self, X: Iterable[Graph], y: LabelSequences) -> Floats:
        """Return ``log p(y | x)`` for each graph, with the log Z that ``inference_`` names.

        Parameters
        ----------
        X : list of n_graphs Graph
        y : list of n_graphs label lists
            With `skcrf.ANY` or sets, the probability is that of all the labellings that agree.

        Returns
        -------
        ndarray of shape (n_graphs,)
            ``-inf`` for labels that were unseen in training.
        """
        return self._ask(X, None, lambda query: query.log_likelihood(y))[0]

    def score(
        self, X: Iterable[Graph], y: LabelSequences, sample_weight: SampleWeight = None
    ) -> float:
        """Return the share of nodes that `predict` labels correctly, as `CRFClassifier.score`."""
        predicted, offsets = self._ask(X, None, GraphQuery.labels)
        return self._fitted.accuracy(predicted, read_labels(y, offsets=offsets), sample_weight)

    def top_features(self, n: int = 10) -> dict[Label, list[tuple[str, float]]]:
        """Return each label's `n` node features of most weight, as `CRFClassifier.top_features`."""
        return self._fitted.top_features(n)

    def factor_graph(self, x: Graph) -> FactorGraph:
        """Return the model's scores for one graph, for sampling or any other query.

        Parameters
        ----------
        x : Graph

        Returns
        -------
        FactorGraph
            Variable ``i`` is node ``i``, and its states follow ``classes_``. Evidence may give
            a state by its number, or by its label as a string.
        """
        if not isinstance(x, Graph):
            raise TypeError(f"x must be one Graph, found {type(x).__name__}.")
        return self._ask([x], None, GraphQuery.factor_graph)[0]

    def _ask(
        self,
        X: Iterable[Graph],
        known: LabelSequences | None,
        question: Callable[[GraphQuery], Answer],
    ) -> tuple[Answer, Ints]:
        """Return the answer and the graphs' offsets, and warn if the answer may be off."""
        # These three parameters may be set anew for prediction.
        specification = GraphSpecification(
            message_tol=self.message_tol, max_sweeps=self.max_sweeps, n_jobs=self.n_jobs
        )
        query = GraphQuery(self._fitted, specification, X, known)
        answer = question(query)
        if query.too_wide:
            warn(
                "The model was trained with exact inference, for which "
                f"{name_graphs(query.too_wide)} is too wide. The answer is tree-reweighted "
                "instead, and may be far off. Fit with inference='trw' for weights that suit such "
                "graphs.",
                InferenceWarning,
            )
        if query.unproven:
            warn(
                f"Neither exact inference nor graph cuts suit {name_graphs(query.unproven)}. The "
                "joint labelling comes from a local search, so a better one may exist. For a "
                "longer search, which may prove its answer, take "
                "model.classes_[model.factor_graph(x).map().to_array()], and give map any known "
                "labels as its evidence.",
                InferenceWarning,
            )
        if warning := specification.warning(query.unconverged):
            warn(warning, ConvergenceWarning)
        return answer, query.offsets
