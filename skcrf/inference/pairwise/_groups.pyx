# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The messages between groups and their members. A seat is one node's place in one group.

In its turn, a member hears from each of its groups::

    message[j] = log(1 - P[j] + P[j] * exp(reward[j] / appearance))

where P[j] is the chance that all other members have label j, by their cavities. log P is the sum
over the members whose turns are `earlier` in the sweep and over those whose turns are `later`, so
the cost is linear in the group's size.

Each member undoes most of what the last one did. In a fixed order of turns that goes round and
round the group, so the order is drawn anew for each sweep.
"""

from libc.math cimport exp, expm1, fabs, log, log1p
from libc.string cimport memset

from skcrf.inference.pairwise._rows cimport normalize, shift

import numpy as np


cdef class Groups(Layout):
    """`turns` lists each graph's stages in the order of this sweep."""

    def __init__(self, int lanes, graphs, passing):
        super().__init__(lanes, graphs, passing)
        self.group_of, self.rewards = graphs.group_of_seat, passing.rewards
        self.turns = np.arange(self.stage_packs.shape[0], dtype=np.int64)
        self.earlier = np.empty((self.member_offsets.shape[0], self.n))
        self.later, self.cavities = np.empty((2, self.seats.shape[0], self.n))

    cdef void open_groups(self) noexcept nogil:
        """Let the nodes hear the messages that their groups start with."""
        cdef Py_ssize_t k, p
        self.random = 0  # So a graph has the same turns in any batch.
        for k in range(self.n_nodes):
            add_seats(self, k)
        for k in range(self.n_nodes * self.core.width):
            (<double *>self.core.heard)[k] += self.from_groups[k]
        for p in range(self.n_packs):
            self.answer_groups(&self.packs[p])

    cdef void draw_turns(self) noexcept nogil:
        """Shuffle the stages, and sum the cavities that come later than each seat."""
        cdef Py_ssize_t first = self.graph_stages[self.graph], turn, other, stage, k
        cdef Py_ssize_t stop = self.graph_stages[self.graph + 1], first_node, stop_node
        cdef Py_ssize_t first_group = self.group_offsets[self.graph]
        cdef Py_ssize_t n_bytes = 8 * self.n * (self.group_offsets[self.graph + 1] - first_group)
        memset(&self.earlier[first_group, 0], 0, n_bytes)
        for turn in range(stop - 1, first - 1, -1):
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            other = first + <Py_ssize_t>(self.random >> 33) % (turn - first + 1)
            stage = self.turns[other]
            self.turns[other], self.turns[turn] = self.turns[turn], stage
            first_node = self.pack_nodes[self.stage_packs[stage]]
            stop_node = self.pack_nodes[self.stage_packs[stage + 1]]
            for k in range(first_node, stop_node):
                add_cavities(self, self.all_nodes[k], True)
        memset(&self.earlier[first_group, 0], 0, n_bytes)

    cdef double hear_groups(self, const Pack *pack, double *new) noexcept nogil:
        """Find the messages to a pack's seats, and return their greatest change."""
        cdef Py_ssize_t k, at, seat, j
        cdef double agree, differ, change = 0
        for k in range(pack.first_node, pack.stop_node):
            for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
                seat = self.seats[at]
                for j in range(self.n):
                    agree = self.earlier[self.group_of[seat], j] + self.later[seat, j]
                    differ = log(max(-expm1(agree), 1e-300))
                    agree += self.rewards[j] / self.seat_appearance[seat]
                    new[j] = max(agree, differ) + log1p(exp(-fabs(agree - differ)))
                shift(new, self.n)
                for j in range(self.n):
                    change = max(change, fabs(new[j] - self.to_seat(seat)[j]) / (1 - new[j]))
                    self.to_seat(seat)[j] = new[j]
            add_seats(self, k)
        return change

    cdef void answer_groups(self, const Pack *pack) noexcept nogil:
        """Find each seat's cavity: its node's log probabilities without the group's message."""
        cdef const double *field
        cdef const double *heard
        cdef Py_ssize_t k, at, seat, j
        for k in range(pack.first_node, pack.stop_node):
            field = <double *>self.core.fields + k * self.core.width
            heard = <double *>self.core.heard + k * self.core.width
            for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
                seat = self.seats[at]
                for j in range(self.n):
                    self.cavities[seat, j] = field[j] + heard[j] - self.to_seat(seat)[j]
                normalize(&self.cavities[seat, 0], self.n)

    cdef void pass_turn(self, const Pack *pack) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(pack.first_node, pack.stop_node):
            add_cavities(self, self.nodes[k], False)


cdef inline void add_cavities(Groups self, Py_ssize_t node, bint is_backward) noexcept nogil:
    """Add a node to its groups' running sums. Going backward, those are its `later` ones."""
    cdef Py_ssize_t at, seat, j
    for at in range(self.seat_starts[node], self.seat_starts[node + 1]):
        seat = self.seats[at]
        for j in range(self.n):
            if is_backward:
                self.later[seat, j] = self.earlier[self.group_of[seat], j]
            self.earlier[self.group_of[seat], j] += self.cavities[seat, j]


cdef inline void add_seats(Groups self, Py_ssize_t k) noexcept nogil:
    cdef double *total = self.from_groups + k * self.core.width
    cdef Py_ssize_t at, j
    memset(total, 0, 8 * self.core.width)
    for at in range(self.seat_starts[self.nodes[k]], self.seat_starts[self.nodes[k] + 1]):
        for j in range(self.n):
            total[j] += self.seat_appearance[self.seats[at]] * self.to_seat(self.seats[at])[j]
