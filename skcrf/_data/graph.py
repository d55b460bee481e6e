"""One sample of a graph model."""

from collections.abc import Collection, Iterable, Mapping, Set, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from skcrf._data.ragged import count_rows, is_ordered
from skcrf._data.sparse import SparseMatrix
from skcrf._utils.exports import public
from skcrf._utils.typing import Ints, Mask, Table, Token, TokenSequence


# It has no length and no items, so NumPy and scikit-learn take it for one opaque sample.
@public("skcrf")
@dataclass(frozen=True, eq=False, repr=False, init=False)
class Graph:
    """Nodes with features, the edges between them, and groups of them.

    Parameters
    ----------
    nodes : sequence of n_nodes tokens
        In any form that a sequence takes: a list of feature dicts or of lists of strings, or a row
        per node in a 2-D array, a sparse matrix or a DataFrame.
    edges : array-like of int, shape (n_edges, 2)
        The positions of each edge's first and second node. List an edge once: influence runs both
        ways along it, and a second edge between the same nodes makes a cycle.
    edge_features : sequence of n_edges tokens, optional
        In any form that `nodes` takes.
    groups : list of collections of int, optional
        Sets of nodes that tend to have one label, such as the pixels of a region or the mentions of
        a word. They may overlap. A group of fewer than two nodes has no effect.

    Examples
    --------
    >>> from skcrf import Graph
    >>> Graph([{"w": "dogs"}, {"w": "bark"}], [(1, 0)], [{"relation": "subject"}])
    <Graph of 2 nodes and 1 edges, with edge features>
    """

    nodes: "Collection[Token] | Table | SparseMatrix"
    edges: Ints
    edge_features: Collection[Token] | Table | None
    groups: tuple[Ints, ...] = ()  # Graphs that were pickled without groups find this default.

    def __init__(
        self,
        nodes: TokenSequence,
        edges: ArrayLike | Iterable[tuple[int, int]],
        edge_features: TokenSequence | None = None,
        groups: Iterable[Iterable[int] | Ints] | None = None,
    ) -> None:
        fields = vars(self)  # The class is frozen, so they cannot be assigned as attributes.
        features = None if edge_features is None else _tokens(edge_features, "edge_features")
        fields.update(
            nodes=_tokens(nodes, "nodes"),
            edges=_read_edges(edges),
            edge_features=features,
            groups=() if groups is None else _read_groups(groups),
        )
        check_lengths(self, "Graph")

    @property
    def n_nodes(self) -> int:
        return count_rows(self.nodes)

    @property
    def n_edges(self) -> int:
        return len(self.edges)

    def __repr__(self) -> str:
        features = "" if self.edge_features is None else ", with edge features"
        features += f", in {len(self.groups):,} groups" if self.groups else ""
        return f"<Graph of {self.n_nodes:,} nodes and {self.n_edges:,} edges{features}>"


def _tokens(rows: object, name: str) -> object:
    """Return nodes or edge features as they are, or as a list if they have no length."""
    if len(getattr(rows, "shape", ())) == 2:  # A table need not be iterable, and may be a dict.
        return rows
    if not is_ordered(rows):
        raise TypeError(
            f"Graph.{name} must be a list of tokens or a table, found {type(rows).__name__}."
        )
    return rows if isinstance(rows, Sized) else list(rows)


def _read_groups(groups: object) -> tuple[Ints, ...]:
    """Return each group as a sorted, read-only array of distinct nodes."""
    if not isinstance(groups, Iterable) or isinstance(groups, str | Mapping):
        raise TypeError(
            f"Graph.groups must be a list of collections of nodes, found {type(groups).__name__}. "
            "For a dict of them, pass its values()."
        )
    arrays = []
    for at, group in enumerate(groups):
        if not isinstance(group, Iterable) or isinstance(group, str | bytes):
            raise TypeError(
                f"Graph.groups[{at}] is {group!r:.80}, not a set of nodes. For a region r at each "
                "node, use [np.flatnonzero(np.asarray(r) == k) for k in np.unique(r)]."
            )
        nodes = group if isinstance(group, np.ndarray) else np.array(list(group))
        if nodes.size and (nodes.ndim != 1 or nodes.dtype.kind not in "iu"):
            raise TypeError(
                f"Graph.groups[{at}] has {nodes.dtype} of shape {nodes.shape}. List each node's "
                "position as an integer; np.flatnonzero finds those of a mask."
            )
        nodes = np.unique(nodes).astype(np.int64)
        nodes.setflags(write=False)
        arrays.append(nodes)
    return tuple(arrays)


def _read_edges(given: object) -> Ints:
    """Return the edges as a new, read-only array of shape (n_edges, 2)."""
    if isinstance(given, Iterable) and not isinstance(given, Set) and not hasattr(given, "shape"):
        given = list(given)
        for at, edge in enumerate(given):
            if not isinstance(edge, Sized) or len(edge) != 2:
                raise ValueError(
                    f"Graph.edges[{at}] is {edge!r:.80}, but an edge is a pair of nodes. Give "
                    "edges of shape (n_edges, 2)."
                )
    edges = np.asarray(given)
    if edges.shape in [(0,), (0, 2)]:
        edges = np.empty((0, 2), dtype=np.int64)
    if edges.ndim != 2 or edges.shape[1] != 2:
        found = edges.shape if edges.ndim else type(given).__name__
        raise ValueError(
            f"Graph.edges must be a list or an array of shape (n_edges, 2), found {found}. "
            "Transpose edges of shape (2, n_edges). For an adjacency matrix A, take "
            "B = scipy.sparse.csr_array(A) != 0, and then "
            "np.transpose(scipy.sparse.triu(B + B.T, 1).nonzero()), which has each linked pair "
            "once. If the direction matters, use np.transpose(B.nonzero())."
        )
    if edges.dtype.kind not in "iu":
        is_odd = (edges != edges.round()).any(axis=1) if edges.dtype.kind == "f" else np.True_
        raise TypeError(
            f"Graph.{_first(edges, is_odd)}, of type {edges.dtype}. Give each node's position as "
            "an integer."
        )
    is_loop = edges[:, 0] == edges[:, 1]
    if is_loop.any():
        raise ValueError(
            f"Graph.{_first(edges, is_loop)}, a self-loop. Remove it, or make it a node feature."
        )
    edges = edges.astype(np.int64)
    edges.setflags(write=False)
    return edges


def _first(edges: np.ndarray, is_bad: Mask | np.bool_) -> str:
    """Show the first bad edge, or the very first if none stands out."""
    at = is_bad.argmax()
    return f"edges[{at}] is {tuple(edges[at].tolist())!r:.80}"


def check_lengths(graph: Graph, name: str) -> None:
    """Refuse a graph, which errors call `name`, whose lists do not fit its edges and groups."""
    n_nodes = graph.n_nodes
    advice = f"which is out of range: the graph has {n_nodes} nodes. Number them from 0."
    is_outside = graph.edges.view(np.uint64) >= n_nodes  # A negative node becomes a huge one.
    if np.count_nonzero(is_outside):  # On a small graph, this is quicker than any().
        raise ValueError(f"{name}.{_first(graph.edges, is_outside.any(axis=1))}, {advice}")
    for at, group in enumerate(graph.groups):
        if len(group) and (group[0] < 0 or group[-1] >= n_nodes):  # A group is sorted.
            outside = group[0] if group[0] < 0 else group[-1]
            raise ValueError(f"{name}.groups[{at}] has node {outside}, {advice}")
    if graph.edge_features is not None and count_rows(graph.edge_features) != graph.n_edges:
        raise ValueError(
            f"{name} has {graph.n_edges} edges but {count_rows(graph.edge_features)} rows of "
            "edge_features. Give one row per edge."
        )
