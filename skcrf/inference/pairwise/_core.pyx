# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Lay out the cycles of one graph for `send.h`, from and to the messages of a `Passing`."""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from skcrf.inference.pairwise._rows cimport shift

import numpy as np

cdef double MOST_APPEARANCE = 1.7  # that a node takes in at once; see `_cycles.pyx`


cdef class Layout:
    """Opens the graphs of a batch one at a time.

    The state of the open graph is one array of rows: its slots' messages, what its nodes have
    heard, and the messages to its seats. `Packing` describes the arrays that give their order.
    """

    def __init__(self, int lanes, graphs, passing):
        packing = graphs.packing
        self.graph_stages, self.stage_packs = packing.graph_stages, packing.stage_packs
        self.pack_nodes, self.pack_slots = packing.pack_nodes, packing.pack_slots
        self.all_nodes, self.all_degrees = packing.nodes, packing.degrees
        self.all_halves, self.all_reverse = packing.slot_halves, packing.reverse
        self.ends, self.starts, self.halves = graphs.ends, graphs.starts, graphs.halves
        self.core_degree, self.edge_offsets = graphs.core_degree, graphs.edge_offsets
        self.table_of, self.appearance = graphs.table_of_edge, graphs.appearance
        self.seat_starts, self.seats = graphs.seat_starts, graphs.seats
        self.seat_appearance = graphs.seat_appearance
        self.member_offsets, self.group_offsets = graphs.member_offsets, graphs.group_offsets
        self.unary, self.messages = passing.unary, passing.messages
        self.logs, self.exps, self.spreads = passing.logs, passing.exps, passing.spreads
        self.lanes, self.n, self.turned, self.buffers = lanes, self.unary.shape[1], {}, []
        self.core.n_labels, self.core.is_potts = self.n, passing.is_potts
        self.core.logs = &self.logs[0, 0] if self.logs.shape[0] else NULL
        make_room(self, packing)

    cdef int row_lanes(self, bint is_single) noexcept nogil:
        """Return the narrowest instruction set in whose vectors a row fits, or else the widest."""
        cdef int lanes = self.lanes
        while lanes > (2 if is_single else 4) and self.n <= (lanes if is_single else lanes // 2):
            lanes //= 2
        return lanes

    cdef void choose(self, Py_ssize_t graph, double tol) noexcept nogil:
        """Find a graph's ranges, and the cheapest arithmetic that is precise enough for it."""
        cdef Py_ssize_t first = self.stage_packs[self.graph_stages[graph]], edge, k, at
        cdef Py_ssize_t stop = self.stage_packs[self.graph_stages[graph + 1]]
        cdef double spread = 0, most = 0, total
        self.graph, self.first_pack, self.n_packs = graph, first, stop - first
        self.n_nodes = self.pack_nodes[stop] - self.pack_nodes[first]
        self.core.n_slots = self.pack_slots[stop] - self.pack_slots[first]
        self.first_seat = self.member_offsets[self.group_offsets[graph]]
        self.n_seats = self.member_offsets[self.group_offsets[graph + 1]] - self.first_seat
        self.nodes = &self.all_nodes[self.pack_nodes[first]]
        self.core.degrees = &self.all_degrees[self.pack_nodes[first]]
        self.slot_halves = &self.all_halves[self.pack_slots[first]]
        self.core.reverse = &self.all_reverse[self.pack_slots[first]]
        self.core.from_groups = self.from_groups if self.n_seats else NULL
        for edge in range(self.edge_offsets[graph], self.edge_offsets[graph + 1]):
            spread = max(spread, self.spreads[self.table_of[edge]])
        for k in range(self.n_nodes):
            total = 0
            for at in range(self.starts[self.nodes[k]], self.starts[self.nodes[k] + 1]):
                if self.core_degree[self.ends[self.halves[at] ^ 1]]:
                    total += self.appearance[self.halves[at] >> 1]
            for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
                total += self.seat_appearance[self.seats[at]]
            self.core.gains[k], most = min(1.0, MOST_APPEARANCE / total), max(most, total)
        # With two labels, a row can be just the log odds.
        self.has_odds = self.n == 2 and not self.n_seats and spread < SAFE_SPREAD
        # A node hears at most `most * spread`, and a float rounds by 2**-24 of its value.
        self.is_single = (
            not self.n_seats
            and spread < SAFE_SPREAD_SINGLE
            and (most * spread + 8) * 2.0**-23 < tol
        )

    cdef int open(self) except -1 nogil:
        """Lay out the graph's cycles."""
        self.core.width = 1 if self.has_odds else row_width(self, self.is_single)
        if not self.has_odds and not self.core.is_potts:
            with gil:
                self.core.turned = turn(self)
        cdef const int64_t *nodes = &self.pack_nodes[self.first_pack]
        cdef const int64_t *slots = &self.pack_slots[self.first_pack]
        cdef Py_ssize_t row_bytes = self.core.width * (4 if self.is_single else 8), p, slot, seat, k
        self.n_bytes = (self.core.n_slots + self.n_nodes + self.n_seats) * row_bytes
        self.core.heard = <char *>self.core.messages + self.core.n_slots * row_bytes
        memset(self.core.messages, 0, self.n_bytes)
        for seat in range(self.first_seat, self.first_seat + self.n_seats):
            memcpy(self.to_seat(seat), &self.messages[self.ends.shape[0] + seat, 0], 8 * self.n)
        for slot in range(self.core.n_slots):
            open_slot(self, slot)
        for p in range(self.n_packs):
            slot = slots[p] - slots[0]
            self.packs[p] = Pack(
                first_node=nodes[p] - nodes[0],
                stop_node=nodes[p + 1] - nodes[0],
                first_slot=slot,
                stop_slot=slots[p + 1] - slots[0],
                run=0,
                change=0,
                news=INFINITY,
            )
            for k in range(self.packs[p].first_node, self.packs[p].stop_node):
                open_node(self, k, slot)
                slot += self.core.degrees[k]
        return 0

    cdef void close(self) noexcept nogil:
        """Copy the messages back."""
        cdef Py_ssize_t slot, seat, at, j
        cdef int64_t half
        cdef double odds
        for seat in range(self.first_seat, self.first_seat + self.n_seats):
            memcpy(&self.messages[self.ends.shape[0] + seat, 0], self.to_seat(seat), 8 * self.n)
        for slot in range(self.core.n_slots):
            half = self.slot_halves[slot]
            if half >= 0 and self.has_odds:
                odds = get(self, self.core.messages, slot) + tilt(self, half)
                self.messages[half, 0], self.messages[half, 1] = min(-odds, 0.0), min(odds, 0.0)
            elif half >= 0:
                for j in range(self.n):
                    at = slot * self.core.width + j
                    self.messages[half, j] = get(self, self.core.messages, at)


cdef int make_room(Layout self, packing) except -1:
    """Allocate for the largest graph and the widest rows. What is not used is never touched."""
    firsts = packing.stage_packs[packing.graph_stages]
    cdef Py_ssize_t n_nodes = np.diff(packing.pack_nodes[firsts]).max()
    cdef Py_ssize_t n_slots = np.diff(packing.pack_slots[firsts]).max()
    cdef Py_ssize_t width = row_width(self, False)
    self.packs = <Pack *>allocate(self, np.diff(firsts).max() * sizeof(Pack) // 8)
    self.work_size = (3 * np.diff(packing.pack_slots).max() + WIDEST) * width
    self.work, self.core.gains = allocate(self, self.work_size), allocate(self, n_nodes)
    self.core.fields = allocate(self, n_nodes * width)
    self.from_groups = allocate(self, n_nodes * width)
    self.core.tables = <int64_t *>allocate(self, n_slots)
    self.core.shares, self.core.bonds = allocate(self, n_slots), allocate(self, n_slots)
    cdef Py_ssize_t size = (n_slots + n_nodes + self.seats.shape[0]) * width
    self.core.messages = allocate(self, size)
    self.core.start, self.core.previous = allocate(self, size), allocate(self, size)
    return 0


cdef double *allocate(Layout self, Py_ssize_t size) except NULL:
    """Return doubles that start on a cache line, and live as long as this object."""
    cdef double[::1] buffer = np.empty(size + 8)
    self.buffers.append(buffer)
    return &buffer[0] + (-<size_t>&buffer[0]) % 64 // 8


cdef inline Py_ssize_t row_width(Layout self, bint is_single) noexcept nogil:
    cdef int lanes = self.row_lanes(is_single) * (2 if is_single and self.lanes > 1 else 1)
    return (self.n + lanes - 1) // lanes * lanes


cdef const void *turn(Layout self) except NULL:
    """Return `Core.turned` in the graph's precision, which is made once for the batch."""
    if self.is_single not in self.turned:
        tables = np.reshape(self.exps, (-1, self.n, self.n))
        # A row is read in whole vectors, so the last needs room after it.
        turned = np.zeros(2 * tables.size + WIDEST, np.float32 if self.is_single else float)
        both = turned[: 2 * tables.size].reshape(-1, 2, self.n, self.n)
        both[:, 0], both[:, 1] = tables, tables.swapaxes(1, 2)
        self.turned[self.is_single] = turned.view(np.uint8)
    cdef const unsigned char[::1] cells = self.turned[self.is_single]
    return &cells[0]


cdef inline double get(Layout self, const void *cells, Py_ssize_t at) noexcept nogil:
    return (<const float *>cells)[at] if self.is_single else (<const double *>cells)[at]


cdef inline void put(Layout self, void *cells, Py_ssize_t at, double value) noexcept nogil:
    if self.is_single:
        (<float *>cells)[at] = value
    else:
        (<double *>cells)[at] = value


cdef inline double tilt(Layout self, int64_t half) noexcept nogil:
    """Split a table over two labels into a Potts score and a score for label 1 at each end.

    Return the latter for a half's receiver.
    """
    if self.core.is_potts:
        return 0
    cdef const double *table = self.core.logs + 4 * self.table_of[half >> 1]
    return (table[3] - table[0] + (table[1] - table[2]) * (-1 if half & 1 else 1)) / 2


cdef inline void open_slot(Layout self, Py_ssize_t slot) noexcept nogil:
    cdef int64_t half = self.slot_halves[slot]
    if half < 0:
        put(self, self.core.bonds, slot, 1)
        self.core.tables[slot] = 0
        return
    cdef Py_ssize_t table = self.table_of[half >> 1], j
    cdef const double *exps = &self.exps[table, 0]
    cdef const double *message = &self.messages[half, 0]
    # Messages that were left by other scores may be too large for a float.
    cdef double least = -2 * SAFE_SPREAD_SINGLE if self.is_single else -INFINITY, odds
    cdef double bond = self.spreads[table] < SAFE_SPREAD
    if bond and self.core.is_potts:
        bond = exps[0] / exps[1]
    elif self.has_odds:
        bond = sqrt(exps[1] / exps[0] * (exps[2] / exps[3]))
    put(self, self.core.bonds, slot, bond)
    put(self, self.core.shares, slot, self.appearance[half >> 1])
    if self.has_odds:
        odds = message[1] - message[0] - tilt(self, half)
        put(self, self.core.messages, slot, min(max(odds, least), -least))
    else:
        self.core.tables[slot] = 2 * table + (half & 1)
        for j in range(self.n):
            put(self, self.core.messages, slot * self.core.width + j, max(message[j], least))


cdef inline void open_node(Layout self, Py_ssize_t k, Py_ssize_t first_slot) noexcept nogil:
    """Add the trees that hang on a node to its field, and let it hear its messages."""
    cdef Py_ssize_t node = self.nodes[k], width = self.core.width, at, j, slot
    cdef Py_ssize_t stop_slot = first_slot + self.core.degrees[k]
    cdef double *field = self.work
    cdef double heard
    for j in range(self.n):
        field[j] = self.unary[node, j]
    if self.starts[node + 1] - self.starts[node] > self.core.degrees[k]:
        for at in range(self.starts[node], self.starts[node + 1]):
            if not self.core_degree[self.ends[self.halves[at] ^ 1]]:
                for j in range(self.n):
                    field[j] += self.messages[self.halves[at] ^ 1, j]
        shift(field, self.n)
    if self.has_odds:
        field[0] = field[1] - field[0]
        for slot in range(first_slot, stop_slot):
            at = self.slot_halves[slot]
            field[0] += self.appearance[at >> 1] * tilt(self, at ^ 1)
    for j in range(width):
        put(self, self.core.fields, k * width + j, field[j] if j < self.n else -INFINITY)
        heard = 0
        for slot in range(first_slot, stop_slot if j < self.n else 0):
            at = self.core.reverse[slot] * width + j
            heard += get(self, self.core.shares, slot) * get(self, self.core.messages, at)
        put(self, self.core.heard, k * width + j, heard)
