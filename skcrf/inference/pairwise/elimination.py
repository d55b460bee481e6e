"""Exact inference on the narrow graphs of a batch, by the junction tree of factor graphs."""

from typing import NamedTuple

import numpy as np

from skcrf import _simd
from skcrf._data.ragged import offsets_of
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.factor_graph._passes import Passes
from skcrf.inference.factor_graph.storage import Arrays
from skcrf.inference.factor_graph.tables import FREE
from skcrf.inference.factor_graph.triangulation import Triangulation
from skcrf.inference.pairwise.groups import GroupFactors
from skcrf.inference.pairwise.scores import Scores, full_tables


class Factors:
    """Some graphs of a batch as one factor graph, whose first variables are their nodes.

    The factors are those of the nodes, then those of the edges, then the groups' final factors and
    links. Their tables lie in one vector in the same order, and a shared table is there once.

    Parameters
    ----------
    nodes : int array of shape (n_nodes,)
        The graphs' nodes in the batch. The other parameters number them from 0.
    edges : int array of shape (n_edges, 2)
    table_of_edge : int array of shape (n_edges,)
        Each edge's table in the batch.
    groups : GroupFactors
    """

    def __init__(self, nodes: Ints, edges: Ints, table_of_edge: Ints, groups: GroupFactors) -> None:
        self.nodes = nodes
        self._groups = groups
        self._tables, place_of_edge = np.unique(table_of_edge, return_inverse=True)
        node_scopes = np.arange(len(nodes))
        scopes = node_scopes, edges, groups.finals, groups.links
        n_factors = list(map(len, scopes))
        self._starts = offsets_of(np.repeat([1, 2, 2, 3], n_factors))
        self._variables = np.concatenate(scopes, axis=None, dtype=np.intp)

        # The vector is cut where the edges' tables, the final table and the links' table start.
        n = groups.sizes[0]
        self._cuts = n * np.cumsum([len(nodes), n * len(self._tables), groups.n_states])
        edge_offsets = self._cuts[0] + n * n * place_of_edge
        self._offsets = np.r_[n * node_scopes, edge_offsets, self._cuts[1:].repeat(n_factors[2:])]

    def arrays(self, scores: Scores) -> Arrays:
        """Return the factor graph, with its tables taken from the scores of the batch."""
        n_labels = int(self._groups.sizes[0])
        if len(scores.rewards) != n_labels:
            raise ValueError(f"The scores must have the {n_labels} labels that were planned for.")
        link, final = self._groups.tables(scores.rewards)
        pairs = full_tables(scores.tables[self._tables], n_labels)
        values = np.concatenate([scores.unary[self.nodes], pairs, final, link], None, dtype=float)
        return Arrays(self._groups.sizes, self._starts, self._variables, self._offsets, values)

    def gradient(self, scores: Scores, counts: Floats) -> Scores:
        """Turn a gradient by the values of `arrays` into one by the scores of the batch."""
        n = len(scores.rewards)
        of_nodes, of_edges, of_finals, _ = np.split(counts, self._cuts)
        unary = np.zeros(scores.unary.shape)
        unary[self.nodes] = of_nodes.reshape(-1, n)
        tables = np.zeros(scores.tables.shape)
        pairs = of_edges.reshape(-1, n, n)
        tables[self._tables] = pairs.trace(axis1=1, axis2=2) if tables.ndim == 1 else pairs
        return Scores(unary, tables, of_finals.reshape(-1, n).diagonal())


class JunctionTrees(NamedTuple):
    """The planned graphs of a batch. Each has its own range of the cliques of `tree`."""

    factors: Factors
    tree: Triangulation
    graph_cliques: Ints  # (n_graphs + 1,) where each range starts; other graphs have empty ones

    def expected_counts(self, scores: Scores, weights: Floats) -> tuple[Floats, Scores]:
        """Return each log Z and the gradient of their weighted sum; 0 for the other graphs."""
        arrays = self.factors.arrays(scores)
        counts = np.zeros(len(arrays.values))
        log_partition = self._passes(arrays).count_each(self.graph_cliques, weights, counts)
        return log_partition, self.factors.gradient(scores, counts)

    def decode(self, scores: Scores) -> Ints:
        """Return the labels of ``factors.nodes`` in each graph's best labelling."""
        arrays = self.factors.arrays(scores)
        states = np.zeros_like(arrays.sizes)
        self._passes(arrays).decode_each(self.graph_cliques, states)
        return states[: len(self.factors.nodes)]

    def _passes(self, arrays: Arrays) -> Passes:
        all_factors = np.arange(len(arrays.offsets), dtype=np.intp)
        return Passes(_simd.lanes, arrays, np.full_like(arrays.sizes, FREE), all_factors, self.tree)
