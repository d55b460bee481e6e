"""The weights of a graph model as one vector, the scores that they give, and the way back.

The scores are linear in the weights::

    unary[node] = intercept + sum over its features f of value[f] * states[f]
    table[edge] = pairs[0] + sum over its features f of value[f] * pairs[1 + f]

and the rewards of the groups are weights themselves. So a gradient by the scores becomes one by the
weights through the transpose of this map.
"""

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Generic, NamedTuple

import numpy as np

from skcrf._data.ragged import cut
from skcrf._models.linear import LinearMap, Pattern, TokenFeatures
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import Floats, Ints, Vector
from skcrf.inference.pairwise import Scores
from skcrf.inference.pairwise._structure import distinct
from skcrf.inference.pairwise.graphs import Graphs

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BLOCK_CELLS = 2**19  # scores and messages in the graphs that are worked on at once


class GraphWeights(NamedTuple, Generic[Vector]):
    """Views into a vector."""

    states: Vector  # the entries of the layout's `Pattern`
    intercept: Vector  # (n_labels,)
    pairs: Vector  # (n_tables, n_labels, n_labels), or (n_tables,) for Potts
    rewards: Vector  # (n_labels,), or empty without groups


@dataclass(frozen=True)
class GraphLayout:
    """Where each weight is in the vector, which has them in the order of `GraphWeights`."""

    states: Pattern
    n_tables: int  # the first is for the constant feature
    pairwise: str
    has_groups: bool

    @property
    def table_shape(self) -> tuple[int, ...]:
        return () if self.pairwise == "potts" else (self.states.n_labels,) * 2

    @property
    def size(self) -> int:
        return sum(self._lengths)

    @property
    def _lengths(self) -> list[int]:
        n_labels = self.states.n_labels
        n_pairs = self.n_tables * prod(self.table_shape)
        return [len(self.states.labels), n_labels, n_pairs, n_labels * self.has_groups]

    def split(self, vector: Vector) -> GraphWeights[Vector]:
        states, intercept, pairs, rewards = np.split(vector, np.cumsum(self._lengths[:-1]))
        pairs = pairs.reshape(self.n_tables, *self.table_shape)
        return GraphWeights(states, intercept, pairs, rewards)

    def tied(self, pairs: Floats) -> Floats:
        """Return the tables that these weights stand for. This map is its own transpose."""
        return (pairs + pairs.swapaxes(1, 2)) / 2 if self.pairwise == "symmetric" else pairs

    def blocks(self, offsets: Ints, edge_offsets: Ints, n_shards: int = 1) -> list[tuple[int, int]]:
        """Cut graphs into ranges, so that the edges' tables never exist all at once."""
        n_labels = self.states.n_labels
        # A node has its scores, and an edge has two messages and a table.
        cells = n_labels * offsets + (2 * n_labels + prod(self.table_shape)) * edge_offsets
        blocks_per_shard = 1 + int(cells[-1]) // (_BLOCK_CELLS * n_shards)
        return cut(cells, n_shards * blocks_per_shard)


class GraphBlock:
    """Whole graphs. Edges with equal features share a table, and a row of `edge_values`."""

    def __init__(
        self,
        layout: GraphLayout,
        tokens: TokenFeatures,
        offsets: Ints,
        edges: Ints,
        edge_values: "csr_array",
        groups: list[list[Ints]],
    ) -> None:
        self.tokens = tokens
        self.graphs = Graphs(offsets, edges, _kinds(edge_values), groups)
        self.edge_values = edge_values[self.graphs.edge_of_table]
        n_labels = layout.states.n_labels
        # Inference keeps several forms of each table. Each edge has its messages in several forms
        # too, and its places in the structure.
        for_tables = 6 * self.edge_values.shape[0] * prod(layout.table_shape)
        for_edges = (12 * n_labels + 40) * len(edges)
        check_memory(
            8 * (for_tables + for_edges),
            f"Inference on {len(edges):,} edges with {n_labels} labels",
            "Use pairwise='potts', edge features with fewer distinct values, or smaller graphs.",
        )


def _kinds(edge_values: "csr_array") -> Ints:
    """Return for each row the index of an equal one, nearly always the first.

    Equal rows have equal products with a random vector. A row that only shares its product with an
    earlier one stands for itself.
    """
    if edge_values.shape[1] == 1:  # There is only the constant.
        return np.zeros(edge_values.shape[0], np.int64)
    hashes = edge_values @ np.random.default_rng(0).uniform(1, 2, edge_values.shape[1])
    firsts, numbers = distinct(hashes.view(np.uint64))
    kinds = firsts[numbers]
    collides = np.diff((edge_values != edge_values[kinds]).indptr) > 0
    return np.where(collides, np.arange(len(kinds)), kinds)


class GraphScorer:
    """The map from one vector of weights to the scores of any block."""

    def __init__(self, layout: GraphLayout, vector: Floats) -> None:
        states, intercept, pairs, rewards = layout.split(vector)
        self._table_shape = layout.table_shape
        self._states = LinearMap(layout.states, states, intercept)
        self._pairs = layout.tied(pairs).reshape(layout.n_tables, -1)
        self._rewards = rewards if layout.has_groups else np.zeros_like(intercept)

    def scores(self, block: GraphBlock) -> Scores:
        tables = (block.edge_values @ self._pairs).reshape(-1, *self._table_shape)
        return Scores(self._states.scores(block.tokens), tables, self._rewards)


class GraphGradient:
    """Adds up the transpose of `GraphScorer.scores`."""

    def __init__(self, layout: GraphLayout) -> None:
        self._layout = layout
        self._vector = np.zeros(layout.size)
        states, intercept, self._pairs, self._rewards = layout.split(self._vector)
        self._states = LinearMap(layout.states, states, intercept)

    def add(self, tokens: TokenFeatures, edge_values: "csr_array", counts: Scores) -> None:
        """Add the gradient of a block with these features, given its gradient by the scores."""
        if self._layout.has_groups:
            self._rewards += counts.rewards
        self._states.add_gradient(tokens, counts.unary)
        rows = counts.tables.reshape(-1, prod(self._layout.table_shape))
        self._pairs += (edge_values.T @ rows).reshape(self._pairs.shape)

    def total(self) -> Floats:
        """Return the sum, as a vector of the layout."""
        self._states.settle()
        self._pairs[:] = self._layout.tied(self._pairs)
        return self._vector
