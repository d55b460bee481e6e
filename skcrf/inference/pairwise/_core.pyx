# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Lay out the core of one graph for `send.h`, and copy its messages in and out.

With two labels a row can be one number, the log odds of label 1. For that a table is split into a
Potts score and a score for label 1 at each end::

    table[i, j] = constant + potts * [i == j] + first * i + second * j

The ends' scores, times the appearance, go into the fields of the nodes, and the receiver's is left
out of each message until that is copied back.
"""

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy, memset

from skcrf.inference.pairwise._messages cimport orient, send_by_logs

import numpy as np

# A node is damped so that its step times its total appearance is at most this.
cdef double MOST_APPEARANCE = 1.7


cdef class CoreLayout:
    """Holds the graphs of a batch, one at a time, in the form that `core.h` describes."""

    def __init__(self, int lanes, graphs, Messages batch):
        chunks = graphs.chunks
        self.batch = batch
        self.lanes = lanes
        self.n_labels = self.core.n_labels = batch.n_labels
        self.core.is_potts = batch.is_potts
        self.core.batch = <void *>batch
        self.core.send_by_logs = send_for_core
        self.graph_colours = chunks.graph_colours
        self.graph_chunks = chunks.graph_chunks
        self.colour_chunks = chunks.colour_chunks
        self.chunk_nodes = chunks.chunk_nodes
        self.chunk_slots = chunks.chunk_slots
        self.all_nodes = chunks.nodes
        self.all_degrees = chunks.degrees
        self.all_appearances = chunks.appearances
        self.all_slot_arcs = chunks.slot_arcs
        self.all_reverse = chunks.reverse
        self.exps = {}
        self.buffers = []
        make_room(self, chunks)

    cdef int row_lanes(self, bint is_single) noexcept nogil:
        """Return the narrowest instruction set in whose vectors a row fits, or else the widest.

        A set is named by the doubles in its vectors. Rows of doubles stay in at least four lanes.
        """
        cdef int lanes = self.lanes
        if is_single:
            while lanes > 2 and self.n_labels <= lanes:
                lanes //= 2
        elif lanes > 4 >= self.n_labels:
            lanes = 4
        return lanes

    cdef void select(self, Py_ssize_t graph, double tol) noexcept nogil:
        """Find a graph's ranges, and the cheapest arithmetic that is precise enough for it."""
        cdef Py_ssize_t stop_chunk, first_node, first_slot, stop_membership, edge, k
        self.graph = graph
        self.first_chunk = self.graph_chunks[graph]
        stop_chunk = self.graph_chunks[graph + 1]
        self.n_chunks = stop_chunk - self.first_chunk

        first_node = self.chunk_nodes[self.first_chunk]
        self.n_nodes = self.chunk_nodes[stop_chunk] - first_node
        self.nodes = &self.all_nodes[first_node]
        self.core.degrees = &self.all_degrees[first_node]

        first_slot = self.chunk_slots[self.first_chunk]
        self.core.n_slots = self.chunk_slots[stop_chunk] - first_slot
        self.slot_arcs = &self.all_slot_arcs[first_slot]
        self.core.reverse = &self.all_reverse[first_slot]

        self.first_membership = self.batch.member_offsets[self.batch.group_offsets[graph]]
        stop_membership = self.batch.member_offsets[self.batch.group_offsets[graph + 1]]
        self.n_memberships = stop_membership - self.first_membership
        self.core.from_groups = self.from_groups if self.n_memberships else NULL

        cdef double spread, total, most_total, rounding
        spread = most_total = 0
        for edge in range(self.batch.edge_offsets[graph], self.batch.edge_offsets[graph + 1]):
            spread = max(spread, self.batch.spreads[self.batch.table_of_edge[edge]])
        for k in range(self.n_nodes):
            total = self.all_appearances[first_node + k]
            self.core.steps[k] = min(1.0, MOST_APPEARANCE / total)
            most_total = max(most_total, total)
        # A node receives at most `most_total * spread`, and a float rounds by 2**-24 of its value.
        rounding = (most_total * spread + 8) * 2.0**-23
        self.is_single = not self.n_memberships and spread < SAFE_SPREAD_SINGLE and rounding < tol
        self.has_odds = not self.n_memberships and spread < SAFE_SPREAD and self.n_labels == 2

    cdef Py_ssize_t load(self) except -1 nogil:
        """Lay out the selected graph in its precision, and return the bytes of its state."""
        cdef Py_ssize_t row_bytes, n_bytes, c, slot, k
        self.core.width = 1 if self.has_odds else row_width(self, self.is_single)
        if not self.has_odds and not self.core.is_potts:
            with gil:
                self.core.exps = exps_both_ways(self)
        row_bytes = self.core.width * (4 if self.is_single else 8)
        n_bytes = (self.core.n_slots + self.n_nodes + self.n_memberships) * row_bytes
        self.core.incoming = <char *>self.core.messages + self.core.n_slots * row_bytes
        memset(self.core.messages, 0, n_bytes)
        for k in range(self.first_membership, self.first_membership + self.n_memberships):
            memcpy(self.to_member(k), to_member_in_batch(self, k), 8 * self.n_labels)
        for slot in range(self.core.n_slots):
            load_slot(self, slot)

        cdef const int64_t *nodes = &self.chunk_nodes[self.first_chunk]
        cdef const int64_t *slots = &self.chunk_slots[self.first_chunk]
        for c in range(self.n_chunks):
            slot = slots[c] - slots[0]
            self.chunks[c] = Chunk(
                first_node=nodes[c] - nodes[0],
                stop_node=nodes[c + 1] - nodes[0],
                first_slot=slot,
                stop_slot=slots[c + 1] - slots[0],
                streak=0,
                change=0,
                residual=INFINITY,
            )
            for k in range(self.chunks[c].first_node, self.chunks[c].stop_node):
                load_node(self, k, slot)
                slot += self.core.degrees[k]
        return n_bytes

    cdef void store(self) noexcept nogil:
        """Copy the messages back to the batch."""
        cdef Py_ssize_t slot, arc, k, j
        cdef double *message
        cdef double odds
        for k in range(self.first_membership, self.first_membership + self.n_memberships):
            memcpy(to_member_in_batch(self, k), self.to_member(k), 8 * self.n_labels)
        for slot in range(self.core.n_slots):
            arc = self.slot_arcs[slot]
            if arc < 0:
                continue
            message = &self.batch.messages[arc, 0]
            if self.has_odds:
                odds = get(self, self.core.messages, slot) + receiver_score(self, arc)
                message[0] = min(-odds, 0.0)
                message[1] = min(odds, 0.0)
            else:
                for j in range(self.n_labels):
                    message[j] = get(self, self.core.messages, slot * self.core.width + j)


cdef void send_for_core(
    void *batch, Py_ssize_t oriented, const void *cavity, void *message
) noexcept nogil:
    """This is `Core.send_by_logs`. A graph that needs it has rows of doubles."""
    send_by_logs(<Messages>batch, oriented, <double *>cavity, <double *>message, False)


cdef make_room(CoreLayout self, chunks):
    """Allocate for the largest graph and the widest rows. What is not used is never touched."""
    n_nodes = np.diff(chunks.chunk_nodes[chunks.graph_chunks]).max()
    n_slots = np.diff(chunks.chunk_slots[chunks.graph_chunks]).max()
    width = row_width(self, False)
    # A turn needs three rows for each slot of a chunk, and a few more.
    self.work_size = (3 * np.diff(chunks.chunk_slots).max() + WIDEST) * width
    self.work = allocate(self, self.work_size)
    self.chunks = <Chunk *>allocate(self, np.diff(chunks.graph_chunks).max() * sizeof(Chunk) // 8)
    self.core.steps = allocate(self, n_nodes)
    self.core.fields = allocate(self, n_nodes * width)
    self.from_groups = allocate(self, n_nodes * width)
    self.core.tables = <int64_t *>allocate(self, n_slots)
    self.core.appearances = allocate(self, n_slots)
    self.core.unequal = allocate(self, n_slots)
    state_size = (n_slots + n_nodes + self.batch.members.shape[0]) * width
    self.core.messages = allocate(self, state_size)
    self.core.before = allocate(self, state_size)
    self.core.after = allocate(self, state_size)


cdef double *allocate(CoreLayout self, Py_ssize_t size) except NULL:
    """Return doubles that start on a cache line of 64 bytes, and live as long as this object."""
    cdef double[::1] buffer = np.empty(size + 8)
    self.buffers.append(buffer)
    return &buffer[0] + (-<size_t>&buffer[0]) % 64 // 8


cdef inline Py_ssize_t row_width(CoreLayout self, bint is_single) noexcept nogil:
    """Round the labels up to whole vectors. Except in scalar code, those hold twice the floats."""
    cdef int lanes = self.row_lanes(is_single) * (2 if is_single and self.lanes > 1 else 1)
    return (self.n_labels + lanes - 1) // lanes * lanes


cdef const void *exps_both_ways(CoreLayout self) except NULL:
    """Return `Core.exps` in the graph's precision, which is made once for the batch."""
    if self.is_single not in self.exps:
        tables = np.reshape(self.batch.exps, (-1, self.n_labels, self.n_labels))
        # A row is read in whole vectors, so the last needs room after it.
        exps = np.zeros(2 * tables.size + WIDEST, np.float32 if self.is_single else float)
        both = exps[: 2 * tables.size].reshape(-1, 2, self.n_labels, self.n_labels)
        both[:, 0] = tables
        both[:, 1] = tables.swapaxes(1, 2)
        self.exps[self.is_single] = exps.view(np.uint8)
    cdef const unsigned char[::1] cells = self.exps[self.is_single]
    return &cells[0]


cdef inline double *to_member_in_batch(CoreLayout self, Py_ssize_t membership) noexcept nogil:
    return &self.batch.messages[self.batch.ends.shape[0] + membership, 0]


cdef inline double get(CoreLayout self, const void *cells, Py_ssize_t at) noexcept nogil:
    return (<const float *>cells)[at] if self.is_single else (<const double *>cells)[at]


cdef inline void put(CoreLayout self, void *cells, Py_ssize_t at, double value) noexcept nogil:
    if self.is_single:
        (<float *>cells)[at] = value
    else:
        (<double *>cells)[at] = value


cdef inline double receiver_score(CoreLayout self, int64_t arc) noexcept nogil:
    """Return the score for label 1 that a table over two labels gives to an arc's receiver."""
    if self.core.is_potts:
        return 0
    cdef const double *table = &self.batch.logs[self.batch.table_of_edge[arc >> 1], 0]
    return (table[3] - table[0] + (table[1] - table[2]) * (-1 if arc & 1 else 1)) / 2


cdef inline void load_slot(CoreLayout self, Py_ssize_t slot) noexcept nogil:
    cdef int64_t arc = self.slot_arcs[slot]
    if arc < 0:  # A spare slot is computed with the rest, and these values keep its message 0.
        put(self, self.core.unequal, slot, 1)
        self.core.tables[slot] = 0
        return
    cdef Py_ssize_t j, table = self.batch.table_of_edge[arc >> 1]
    cdef const double *exps = &self.batch.exps[table, 0]
    cdef double unequal = 1
    if self.batch.spreads[table] >= SAFE_SPREAD:
        unequal = 0
    elif self.core.is_potts:
        unequal = exps[0] / exps[1]
    elif self.has_odds:
        unequal = sqrt(exps[1] / exps[0] * (exps[2] / exps[3]))
    put(self, self.core.unequal, slot, unequal)
    put(self, self.core.appearances, slot, self.batch.appearance[arc >> 1])

    # Messages that were left by other scores may be too large for a float.
    cdef double odds, limit = 2 * SAFE_SPREAD_SINGLE if self.is_single else INFINITY
    cdef const double *message = &self.batch.messages[arc, 0]
    if self.has_odds:
        odds = message[1] - message[0] - receiver_score(self, arc)
        put(self, self.core.messages, slot, min(max(odds, -limit), limit))
    else:
        self.core.tables[slot] = orient(self.batch, arc)
        for j in range(self.n_labels):
            put(self, self.core.messages, slot * self.core.width + j, max(message[j], -limit))


cdef inline void load_node(CoreLayout self, Py_ssize_t k, Py_ssize_t first_slot) noexcept nogil:
    """Find the field of the graph's k-th node, and the sum of the messages on its edges."""
    cdef Py_ssize_t width = self.core.width
    cdef Py_ssize_t stop_slot = first_slot + self.core.degrees[k]
    cdef Py_ssize_t at, arc, j, slot
    cdef const double *field = &self.batch.beliefs[self.nodes[k], 0]
    cdef double odds, total
    if self.has_odds:
        odds = field[1] - field[0]
        for slot in range(first_slot, stop_slot):
            arc = self.slot_arcs[slot] ^ 1
            odds += self.batch.appearance[arc >> 1] * receiver_score(self, arc)
        field = &odds
    for j in range(width):
        # The padding is forbidden, and receives nothing.
        put(self, self.core.fields, k * width + j, field[j] if j < self.n_labels else -INFINITY)
        if j < self.n_labels:
            total = 0
            for slot in range(first_slot, stop_slot):
                at = self.core.reverse[slot] * width + j
                total += get(self, self.core.appearances, slot) * get(self, self.core.messages, at)
            put(self, self.core.incoming, k * width + j, total)
