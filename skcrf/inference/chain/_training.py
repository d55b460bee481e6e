"""Expected counts for training, which has many sequences and may do with single precision.

The callers are the losses, whose arrays have the right shapes and types, so none is checked.
"""

from dataclasses import replace
from typing import Protocol, Self, cast

import numpy as np

from skcrf._data.ragged import take_ranges
from skcrf._data.sparse import CompressedRows
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.chain import (
    ExpectedCounts,
    ImpossibleSequenceError,
    Transitions,
    _lanes,
    expected_counts,
)

# With triples or tables, the lanes keep two numbers for each token and pair of labels. This many
# take 64 MB, and more go to the trellis. So does double precision, which is no faster in lanes.
_MOST_PAIR_CELLS = 2**23


class _EdgeFeatures(CompressedRows, Protocol):
    """The `Transitions.mixing` of a loss. It has the types of indices that the kernels need."""

    def take(self, rows: Ints) -> Self: ...


def counts_in_lanes(
    unary: Floats, offsets: Ints, steps: Transitions, weights: Floats
) -> ExpectedCounts:
    """As `expected_counts`, with nodes in the precision of `unary`, and right to its rounding.

    So what is forbidden may get a count that is too small to matter, rather than 0.
    """
    counts = _try_lanes(unary, offsets, steps, weights)
    if counts is None:
        counts = expected_counts(unary, offsets, steps, weights=weights)
        return counts._replace(nodes=counts.nodes.astype(unary.dtype, copy=False))

    # The sequences that the lanes have left out or given up go to the trellis.
    left = np.isnan(counts.log_partition).nonzero()[0]
    if len(left):
        tokens, left_offsets = take_ranges(offsets, left)
        left_steps = steps_into(tokens, steps)
        try:
            rest = expected_counts(unary[tokens], left_offsets, left_steps, weights=weights[left])
        except ImpossibleSequenceError as error:
            raise ImpossibleSequenceError(int(left[error.sequence])) from None
        counts.log_partition[left] = rest.log_partition
        counts.nodes[tokens] = rest.nodes
        add_step_counts(counts, rest)
    return counts


def add_step_counts(counts: ExpectedCounts, more: ExpectedCounts) -> None:
    """Add to `counts`, in place, the pairs, triples and tables of `more`."""
    for total, part in zip(counts[2:], more[2:], strict=True):
        if total is not None and part is not None:
            total += part


def steps_into(tokens: Ints, steps: Transitions) -> Transitions:
    """Return the steps of a chain that has only these tokens."""
    mixing = cast(_EdgeFeatures | None, steps.mixing)
    return replace(steps, mixing=mixing and mixing.take(tokens))


def _try_lanes(
    unary: Floats, offsets: Ints, steps: Transitions, weights: Floats
) -> ExpectedCounts | None:
    """Return what the lanes find, with a log Z of NaN for each other sequence; or else None."""
    n = unary.shape[1]
    scores = steps.pairs[None]
    has_pair_cells = steps.triples is not None or steps.tables is not None
    if has_pair_cells:  # A table is indexed by the previous label, and a row by the one before.
        if unary.dtype != np.float32 or max(len(unary), n) * n**2 > _MOST_PAIR_CELLS:
            return None
        scores = steps.pairs[:, None]
    if steps.triples is not None:  # The last row is for a second token, which ends no triple.
        scores = scores.repeat(n + 1, axis=1)
        scores[:, :n] += steps.triples.swapaxes(0, 1)
    shift = scores.max()
    if not np.isfinite(shift):
        return None
    tables = np.exp(scores - shift)
    by_length = (offsets[1:] - offsets[:-1]).argsort(kind="stable")

    log_z = np.empty(len(weights))
    nodes = np.empty_like(unary)
    outer: Floats = np.zeros(tables.shape)
    edge_weights = None if steps.tables is None else steps.tables.matrix
    edges = None if edge_weights is None else np.zeros_like(edge_weights.data)
    given = unary, offsets, by_length, tables, shift, weights, steps.mixing, edge_weights
    if not _lanes.forward_backward(*given, log_z, nodes, outer, edges):
        return None
    outer *= tables
    pairs = outer.sum(axis=1) if has_pair_cells else outer[0]
    triples = None if steps.triples is None else outer[:, :n].swapaxes(0, 1).copy()
    return ExpectedCounts(log_z, nodes, pairs, triples, edges)


def exact_in_single(pairs: Floats) -> Floats:
    """Move scores by a rounding error, so that `counts_in_lanes` need not round their table.

    A step is taken so often that log Z and a path's score must see the very same score for it.
    """
    shift = pairs.max()
    with np.errstate(divide="ignore", invalid="ignore"):
        table = np.exp(pairs - shift).astype(np.float32)
        moved = np.log(table, dtype=np.float64) + shift
    # A lower score is far beneath the floor of the lanes, and could underflow here.
    return np.where(table > 1e-30, moved, pairs)
