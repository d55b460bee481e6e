"""Lay out the cores of a batch for `send.h`, each in the cheapest form that is precise enough.

A *row* holds a message or a node's scores, in single or double precision. It has a score for each
label, and then padding. With two labels it can instead be one number, the log odds of label 1. For
that a table is split into a Potts score and a score for label 1 at each end::

    table[i, j] = constant + potts * [i == j] + first * i + second * j

The ends' scores, times the appearance, go into the fields of the nodes, and the receiver's is left
out of each message until that is copied back.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from skcrf import _simd
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.inference.pairwise._messages import SAFE_SPREAD, Messages
from skcrf.inference.pairwise.graphs import Graphs

SAFE_SPREAD_SINGLE = 32
WIDEST = 16  # floats in a vector
# These take the entries of a table, or the two of a Potts table, to `potts`, `second` and `first`.
_SPLIT = np.array([[1, -1, -1, 1], [-1, 1, -1, 1], [-1, -1, 1, 1]]) / 2
_SPLIT_POTTS = np.outer([1.0, 0, 0], [-1, 1])


class Core:
    """Rows with a score for each label. `core.h` describes the arrays.

    Attributes
    ----------
    lanes : int
        The instruction set for the rows: the narrowest in whose vectors one fits, or the widest.
    """

    has_odds = False
    exps: Floats = np.zeros(0)

    def __init__(self, graphs: Graphs, batch: Messages, is_single: bool) -> None:
        self.chunks = chunks = graphs.chunks
        self.batch = batch
        self.is_single = is_single
        self.dtype = dtype = np.dtype(np.float32 if is_single else np.float64)
        self.lanes = _simd.lanes
        self._messages = np.asarray(batch.messages)

        fields = np.array(batch.unary)
        inward = graphs.upward[graphs.upward >= 0]  # These messages are final.
        np.add.at(fields, graphs.senders[inward ^ 1], self._messages[inward])
        # The graphs that do not suit this form are laid out too, and may overflow.
        with np.errstate(all="ignore"):
            fields, rows = self._load(
                fields.take(chunks.nodes, axis=0), self._messages.take(chunks.messages, axis=0)
            )
            if self.is_single:  # Messages that other scores have left may be too large for a float.
                rows.clip(-2 * SAFE_SPREAD_SINGLE, 2 * SAFE_SPREAD_SINGLE, out=rows)
            n_slots, n = rows.shape
            self.fields = np.full((len(fields), self.width), -np.inf, dtype)
            self.fields[:, :n] = fields
            size = (n_slots + len(fields)) * self.width
            self.state = _simd.padded_zeros(1, size, dtype)[0, :size].reshape(-1, self.width)
            self.state[:n_slots, :n] = rows
            self.state[n_slots:, :n] = chunks.receive @ rows
        self.appearances = chunks.appearances.astype(dtype)

    def _load(self, fields: Floats, messages: Floats) -> tuple[Floats, Floats]:
        """Set `width` and what comes from the tables, and return the rows without padding."""
        n = self.batch.n_labels
        n_bytes = self.dtype.itemsize
        while self.lanes > 2 and n * n_bytes <= 4 * self.lanes:
            self.lanes //= 2
        self.width = n + -n % (8 * self.lanes // n_bytes if self.lanes > 1 else 1)

        exps = np.asarray(self.batch.exps)
        if self.batch.is_potts:
            self._set_unequal(exps[:, 0] / exps[:, 1])
        else:
            self._set_unequal(1)
            # A row is read in whole vectors, so the last needs room after it.
            self.exps = np.zeros(2 * exps.size + WIDEST, self.dtype)
            both = self.exps[:-WIDEST].reshape(-1, 2, n, n)
            both[:, 0] = exps.reshape(-1, n, n)
            both[:, 1] = exps.reshape(-1, n, n).swapaxes(1, 2)
        return fields - fields.max(axis=1, keepdims=True), messages

    def _set_unequal(self, of_tables: Floats | int) -> None:
        is_safe = np.less(self.batch.spreads, SAFE_SPREAD)
        with_groups = np.append(np.where(is_safe, of_tables, 0), 0).astype(self.dtype)
        self.unequal = with_groups[self.chunks.tables >> 1]

    def store(self, is_chosen: Mask) -> None:
        """Copy the messages of some graphs back to the batch."""
        slots = np.flatnonzero(is_chosen.repeat(np.diff(self.chunks.graph_slots)))
        self._store(slots, self.chunks.messages[slots])

    def _store(self, slots: Ints, messages: Ints) -> None:
        self._messages[messages] = self.state.take(slots, axis=0)[:, : self.batch.n_labels]


class OddsCore(Core):
    """Rows of one number, for two labels."""

    has_odds = True

    def _load(self, fields: Floats, messages: Floats) -> tuple[Floats, Floats]:
        self.width = 1
        parts = (_SPLIT_POTTS if self.batch.is_potts else _SPLIT) @ np.transpose(self.batch.logs)
        self._set_unequal(np.exp(-parts[0]))
        self._left_out = parts[1:].T.take(self.chunks.tables)
        odds = messages[:, 1] - messages[:, 0] - self._left_out
        fields = fields[:, 1] - fields[:, 0] + self.chunks.receive @ self._left_out
        return fields[:, None], odds[:, None]

    def _store(self, slots: Ints, messages: Ints) -> None:
        self._messages[messages, 0] = 0
        self._messages[messages, 1] = self.state.take(slots) + self._left_out[slots]


def cores(
    graphs: Graphs, batch: Messages, tol: float, is_done: Mask
) -> Iterator[tuple[Core, Mask]]:
    """Yield each form with the graphs that it suits, of those that are not done by then.

    Single precision comes first, so a graph on which that stalls gets another turn in double.
    """
    chunks = graphs.chunks
    spreads, totals = np.zeros((2, graphs.n_graphs))
    graph_of_edge = np.arange(graphs.n_graphs).repeat(np.diff(graphs.edge_offsets))
    np.maximum.at(spreads, graph_of_edge, np.take(batch.spreads, graphs.table_of_edge))
    np.maximum.at(totals, graphs.offsets.searchsorted(chunks.nodes, "right") - 1, chunks.totals)
    # A node receives at most `totals * spreads`, and a float rounds by 2**-24 of its value.
    rounding = (totals * spreads + 8) * 2.0**-23
    is_plain = (np.diff(graphs.group_offsets) == 0) & (spreads < SAFE_SPREAD)
    suits_single = is_plain & (spreads < SAFE_SPREAD_SINGLE) & (rounding < tol)
    suits_odds = is_plain & (batch.n_labels == 2)
    for is_single, form in product([True, False], [OddsCore, Core]):
        is_chosen = ~is_done & (suits_odds == form.has_odds)
        if is_single:
            is_chosen &= suits_single
        if is_chosen.any():
            yield form(graphs, batch, is_single), is_chosen
