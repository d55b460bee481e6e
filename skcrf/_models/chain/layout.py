"""The weights of a chain as one vector, and the lattice of scores that they give.

The score of the labels ``y`` for the tokens ``x`` is::

    start[y[0]] + end[y[-1]]
    + sum over t of  intercept[y[t]] + x[t] @ states[:, y[t]]
    + sum over t > 0 of  transitions[y[t-1], y[t]] + x[t] @ edges[:, y[t-1], y[t]]
    + sum over t > 1 of  triples[y[t-2], y[t-1], y[t]]

`ChainScorer` puts the terms of single labels into ``unary``, of shape (n_tokens, n_labels), and
hands on the rest as the transitions. `ChainGradient` is its transpose.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import ceil, prod
from typing import Generic, NamedTuple, Self, cast

import numpy as np
from numpy.typing import DTypeLike

from skcrf._data.ragged import cut, offsets_of
from skcrf._models._products import add_listed, collect_listed
from skcrf._models.linear import LinearMap, Listed, Pattern, TokenFeatures
from skcrf._models.weights import SparseRows
from skcrf._utils.typing import Floats, Ints, Mask, Vector
from skcrf.inference import chain
from skcrf.inference.chain._lanes import subtract_paths
from skcrf.inference.chain._training import exact_in_single

# A block has about _BLOCK_CELLS tokens times labels, which fit in the cache. But it may grow eight
# times as large to hold _BLOCK_SEQUENCES, which are enough to fill all vector lanes evenly.
_BLOCK_CELLS = 2**17
_BLOCK_SEQUENCES = 128


class ChainParts(NamedTuple, Generic[Vector]):
    """Views of the weight vector, in its order. Those that a model lacks are empty."""

    states: Vector  # in the order of ChainLayout.states
    intercept: Vector  # (n_labels,)
    start: Vector  # (n_labels,)
    end: Vector  # (n_labels,)
    transitions: Vector  # (n_labels, n_labels)
    triples: Vector  # (n_labels, n_labels, n_labels)
    edges: Vector  # in the order of ChainLayout.edges


@dataclass(frozen=True)
class ChainLayout:
    """Which weight is where. The "labels" of `edges` are pairs: ``previous * n_labels + next``."""

    states: Pattern
    order: int = 1
    edges: Pattern | None = None

    @property
    def n_labels(self) -> int:
        return self.states.n_labels

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        n = self.n_labels
        triples = (n, n, n) if self.order == 2 else (0,)
        n_edges = 0 if self.edges is None else len(self.edges.labels)
        return [self.states.labels.shape, (n,), (n,), (n,), (n, n), triples, (n_edges,)]

    @cached_property
    def _bounds(self) -> list[int]:
        return offsets_of([prod(shape) for shape in self._shapes]).tolist()

    @property
    def size(self) -> int:
        return self._bounds[-1]

    def split(self, vector: Vector) -> ChainParts[Vector]:
        pieces = zip(pairwise(self._bounds), self._shapes, strict=True)
        return ChainParts(*(vector[start:stop].reshape(shape) for (start, stop), shape in pieces))

    @cached_property
    def context(self) -> Pattern:
        """The weights of a block's `context`: the start, the end, and each row of transitions."""
        n = self.n_labels
        labels = np.tile(np.arange(n, dtype=np.int32), n + 2)
        return Pattern(n * np.arange(n + 3, dtype=np.int64), labels, n, n + 2)

    def of_context(self, vector: Vector) -> Vector:
        """Return the part of a vector that has those weights."""
        return vector[self._bounds[2] : self._bounds[5]]


class StepMask(NamedTuple):
    """Scores of 0 for what is allowed, and -inf for what is not."""

    start: Floats  # (n_labels,)
    end: Floats  # (n_labels,)
    transitions: Floats  # (n_labels, n_labels)

    @classmethod
    def of(cls, allowed: Mask) -> Self:
        """The last row and column of `allowed` are the sequence's ends."""
        scores = np.where(allowed, 0, -np.inf)
        return cls(start=scores[-1, :-1], end=scores[:-1, -1], transitions=scores[:-1, :-1].copy())


def later_tokens(offsets: Ints) -> Ints:
    """Return the tokens that follow another in their sequence."""
    return np.delete(np.arange(offsets[-1] + 1), offsets)


def edge_values(tokens: TokenFeatures, edges: Pattern) -> SparseRows:
    """Return the values of the features that have edge weights, of shape (n_tokens, n_features).

    All the tokens' sparse features must be listed.
    """
    rows, features, values = tokens.listed
    dense_rows, dense_columns = np.nonzero(tokens.dense)
    values = np.ones(len(rows)) if values is None else values
    values = np.r_[values, tokens.dense[dense_rows, dense_columns]]
    features = np.r_[features, dense_columns + edges.n_features - tokens.dense.shape[1]]
    has_no_weights = edges.indptr[features + 1] == edges.indptr[features]
    features[has_no_weights] = -1  # These entries are left out.
    shape = len(tokens.dense), edges.n_features
    return SparseRows.of_entries(np.r_[rows, dense_rows], features, values, shape)


def blocks_of(
    offsets: Ints, n_labels: int, n_shards: int = 1, at_least: int = 1
) -> list[tuple[int, int]]:
    """Cut sequences into ranges for blocks, as many for each shard."""
    by_cells = int(offsets[-1]) * n_labels // _BLOCK_CELLS
    by_sequences = max(len(offsets) // _BLOCK_SEQUENCES, by_cells // 8)
    n_blocks = max(at_least, 1 + min(by_cells, by_sequences))
    return cut(offsets, n_shards * ceil(n_blocks / n_shards))


class ChainBlock(NamedTuple):
    """Whole sequences, few enough that their lattice stays in the cache.

    `context` says where a token stands. It has the feature 0 at a first token and 1 at a last one.
    A MEMM's training also gives each token the feature ``2 + previous label``.

    If the model has edge features, `edge_values` has their values at each token.
    """

    tokens: TokenFeatures
    offsets: Ints
    context: Listed
    edge_values: SparseRows | None = None

    @classmethod
    def of(
        cls, tokens: TokenFeatures, offsets: Ints, edge_values: SparseRows | None = None
    ) -> Self:
        bounds = np.unique(offsets).astype(np.int32)
        ends = np.r_[bounds[:-1], bounds[1:] - 1]
        features = np.arange(2, dtype=np.int32).repeat(len(bounds) - 1)
        return cls(tokens, offsets, Listed(ends, features, None), edge_values)

    @property
    def values(self) -> list[Floats]:
        """The arrays that may hold values other than 1."""
        on_edges = [] if self.edge_values is None else [self.edge_values.data]
        return self.tokens.values + on_edges

    def in_single(self) -> "ChainBlock":
        """Return the block with its dense features in single precision."""
        dense = cast(Floats, self.tokens.dense.astype(np.float32, copy=False))
        return self._replace(tokens=self.tokens._replace(dense=dense))


class Lattice(NamedTuple):
    """The arguments of every function in `skcrf.inference.chain`."""

    unary: Floats
    offsets: Ints
    transitions: chain.Transitions

    def restricted(self, allowed: Mask) -> "Lattice":
        """Forbid the cells where `allowed`, of shape (n_tokens, n_labels), is False."""
        return self._replace(unary=np.where(allowed, self.unary, -np.inf))

    def path_counts(self, labels: Ints, weights: Floats) -> chain.ExpectedCounts:
        """Return the weighted counts along one path through each sequence."""
        steps = self.transitions
        counts = chain.ExpectedCounts(
            log_partition=np.zeros(len(weights)),
            nodes=np.zeros_like(self.unary),
            pairs=np.zeros_like(steps.pairs),
            triples=None if steps.triples is None else np.zeros_like(steps.triples),
            tables=None if steps.tables is None else np.zeros_like(steps.tables.matrix.data),
        )
        subtract_paths(*self, labels, -weights, counts)
        return counts

    def expected_hits(self) -> "Lattice":
        """Return the lattice in which a path scores its expected number of right labels.

        That is the sum of its labels' marginals. What is forbidden here stays forbidden.
        """
        unary = np.where(self.unary > -np.inf, chain.node_marginals(*self), -np.inf)
        pairs = np.where(self.transitions.pairs > -np.inf, 0, -np.inf)
        return Lattice(unary, self.offsets, chain.Transitions(pairs))

    def shifted(self) -> "Lattice":
        """Move each token's best score to 0, so that a huge one cannot swallow a difference."""
        best = self.unary.max(axis=1, keepdims=True)
        return self._replace(unary=self.unary - np.where(best > -np.inf, best, 0))

    def locally_normalized(self) -> "Lattice":
        """Return the lattice in which a path scores the sum of ``log p(y[t] | y[t - 1], x[t])``.

        Step t's normalizer depends on the label at t - 1 alone, so it joins that label's score.
        """
        unary = self.shifted().unary
        later = later_tokens(self.offsets)
        firsts = np.unique(self.offsets)[:-1]
        normalizers = _log_normalizers(unary[later], self.transitions.pairs)
        unary[firsts] -= np.log(np.exp(unary[firsts]).sum(axis=1, keepdims=True))
        unary[later - 1] -= normalizers
        return self._replace(unary=unary)


def _log_normalizers(unary: Floats, pairs: Floats) -> Floats:
    """Return ``logsumexp_j(unary[t, j] + pairs[i, j])`` at ``[t, i]``. `unary` is at most 0."""
    best = pairs.max(axis=1)
    # A matrix product is fast, and only where it underflows is the sum taken in logarithms.
    sums = np.exp(unary) @ np.exp(pairs.T - best)
    has_underflowed = sums < 1e-200
    logs = np.log(np.maximum(sums, 1e-200)) + best
    for label in np.flatnonzero(has_underflowed.any(axis=0)):
        tokens = has_underflowed[:, label]
        logs[tokens, label] = np.logaddexp.reduce(unary[tokens] + pairs[label], axis=1)
    return logs


class ChainScorer:
    """Weights to scores."""

    def __init__(
        self,
        layout: ChainLayout,
        vector: Floats,
        mask: StepMask | None = None,
        dtype: DTypeLike = np.float64,
    ) -> None:
        parts = layout.split(vector)
        self._states = LinearMap(layout.states, parts.states, parts.intercept, dtype)
        weights = layout.of_context(vector)
        self._pairs = parts.transitions
        if mask is not None:
            weights = weights + np.concatenate(mask, axis=None)
            self._pairs = parts.transitions + mask.transitions
        self._context = layout.context.indptr, layout.context.labels, weights
        if dtype == np.float32:
            self._pairs = exact_in_single(self._pairs)
        self._triples = parts.triples if layout.order == 2 else None
        self._tables = None
        if layout.edges is not None:
            self._tables = chain.StepTables(layout.edges.matrix(parts.edges))

    def lattice(self, block: ChainBlock) -> Lattice:
        unary = self._states.scores(block.tokens)
        add_listed(*block.context, *self._context, unary)
        steps = chain.Transitions(self._pairs, self._triples, block.edge_values, self._tables)
        return Lattice(unary, block.offsets, steps)


class ChainGradient:
    """The transpose of `ChainScorer`: expected counts to a vector in the weights' layout."""

    def __init__(self, layout: ChainLayout, dtype: DTypeLike = np.float64) -> None:
        self._layout = layout
        self._vector = np.zeros(layout.size)
        self._parts = layout.split(self._vector)
        self._states = LinearMap(layout.states, self._parts.states, self._parts.intercept, dtype)
        context = layout.context
        self._context = context.indptr, context.labels, layout.of_context(self._vector)

    def add(self, block: ChainBlock, counts: chain.ExpectedCounts) -> None:
        parts = self._parts
        self._states.add_gradient(block.tokens, counts.nodes)
        collect_listed(*block.context, *self._context, counts.nodes)
        parts.transitions[:] += counts.pairs
        if counts.triples is not None:
            parts.triples[:] += counts.triples
        if counts.tables is not None:
            parts.edges[:] += counts.tables

    def add_variances(
        self,
        block: ChainBlock,
        counts: chain.ExpectedCounts,
        variances: Floats,
        square: Callable[[Floats], Floats],
    ) -> None:
        """Add about the variance of each count, given those of the nodes.

        The features' values are passed through `square` first.
        """
        # A label's doubt is its variance over its count, which is the mean of 1 - p where it is
        # likely. A pair or a triple is about as much in doubt as the most doubtful of its labels.
        ones = np.ones(len(variances), variances.dtype)  # BLAS sums short rows the fastest.
        totals = ones @ counts.nodes
        doubt = ones @ variances / np.maximum(totals, np.finfo(totals.dtype).tiny)
        pair_doubt = np.maximum(doubt[:, None], doubt)
        triples = tables = None
        if counts.triples is not None:
            triples = counts.triples * np.maximum(doubt[:, None, None], pair_doubt)
        edges = self._layout.edges
        if edges and block.edge_values:  # A feature's pairs share its tokens' variance.
            squares = replace(block.edge_values, data=square(block.edge_values.data)).to_scipy()
            n_pairs = np.diff(edges.indptr)
            tables = np.repeat(variances.sum(axis=1) @ squares / np.maximum(n_pairs, 1), n_pairs)
        pairs = counts.pairs * pair_doubt
        squared = block._replace(tokens=block.tokens.map(square))
        self.add(
            squared, chain.ExpectedCounts(counts.log_partition, variances, pairs, triples, tables)
        )

    def total(self) -> Floats:
        self._states.settle()
        return self._vector
