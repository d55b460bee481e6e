# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The messages of a core that are found one at a time, as logarithms: of wide tables and of groups.

A member sends a group its cavity: its log probabilities without that group's message. In its turn,
it gets from each of its groups::

    message[j] = log(1 - P[j] + P[j] * exp(reward[j] / appearance))

where P[j] is the chance that all other members have label j, by their cavities. log P is the sum
over the members whose turns are `earlier` in the sweep and over those whose turns are `later`, so
the cost is linear in the group's size.

Each member undoes most of what the last one did. If the turns had a fixed order, that swing would
travel round the group without end, so the order is drawn anew for each sweep.
"""

from libc.math cimport exp, expm1, fabs, log, log1p

from skcrf.inference.pairwise._rows cimport normalize, shift

import numpy as np


cdef class ByLogs:
    """Sends what `send.h` leaves out."""

    def __init__(self, layout):
        chunks = layout.chunks
        self.batch = layout.batch
        self.n_labels = self.batch.n_labels
        self.graph_colours = chunks.graph_colours
        self.colour_chunks = chunks.colour_chunks
        self.chunk_nodes = chunks.chunk_nodes
        self.node_slots = chunks.node_slots
        self.messages = chunks.messages
        self.reverse = chunks.reverse
        if not layout.is_single:
            self.fields = layout.fields
            self.state = layout.state
            self.unequal = layout.unequal
        self.colour_order = np.arange(len(self.colour_chunks), dtype=np.int64)
        self.earlier = np.zeros((len(self.batch.member_offsets), self.n_labels))
        self.later, self.cavities = np.empty((2, len(self.batch.group_of), self.n_labels))

    cdef void shuffle_colours(self, Py_ssize_t graph) noexcept nogil:
        """Draw the order of the next sweep, and sum the cavities that come later than each member.

        The shuffle is Fisher and Yates's, which fixes the last turn first. So the sums can follow
        it, and `earlier` serves to hold them on the way.
        """
        cdef Py_ssize_t turn, other, colour, slot, membership, group, j
        cdef Py_ssize_t first = self.graph_colours[graph]
        clear_earlier(self, graph)
        for turn in reversed(range(first, self.graph_colours[graph + 1])):
            # This is a linear congruential generator, whose high bits are the random ones.
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            other = first + <Py_ssize_t>(self.random >> 33) % (turn - first + 1)
            colour = self.colour_order[other]
            self.colour_order[other] = self.colour_order[turn]
            self.colour_order[turn] = colour
            for slot in range(
                self.first_slot(self.colour_chunks[colour]),
                self.first_slot(self.colour_chunks[colour + 1]),
            ):
                membership = self.messages[slot] - self.batch.n_arcs
                if membership >= 0:
                    group = self.batch.group_of[membership]
                    for j in range(self.n_labels):
                        self.later[membership, j] = self.earlier[group, j]
                        self.earlier[group, j] += self.cavities[membership, j]
        clear_earlier(self, graph)

    cdef double send_to_members(self, Py_ssize_t chunk, double *new) noexcept nogil:
        """Find the groups' messages to a chunk's nodes, and return their greatest change."""
        cdef Py_ssize_t slot, membership, j
        cdef double agree, differ, change = 0
        for slot in range(self.first_slot(chunk), self.first_slot(chunk + 1)):
            membership = self.messages[slot] - self.batch.n_arcs
            if membership < 0:
                continue
            for j in range(self.n_labels):
                # The message is log(exp(agree) + exp(differ)). The floor keeps it finite.
                agree = self.earlier[self.batch.group_of[membership], j] + self.later[membership, j]
                differ = log(max(-expm1(agree), 1e-300))
                agree += self.batch.rewards[j] / self.batch.appearance[self.messages[slot]]
                new[j] = max(agree, differ) + log1p(exp(-fabs(agree - differ)))
            shift(new, self.n_labels)
            change = max(change, replace(self, slot, new))
        return change

    cdef void send_to_groups(self, Py_ssize_t chunk) noexcept nogil:
        """Find the cavities of a chunk's nodes, and count them among the `earlier` ones."""
        cdef Py_ssize_t node, slot, membership, j
        cdef double *cavity
        for node in range(self.chunk_nodes[chunk], self.chunk_nodes[chunk + 1]):
            for slot in range(self.node_slots[node], self.node_slots[node + 1]):
                membership = self.messages[slot] - self.batch.n_arcs
                if membership >= 0:
                    cavity = &self.cavities[membership, 0]
                    find_cavity(self, node, slot, cavity)
                    for j in range(self.n_labels):
                        self.earlier[self.batch.group_of[membership], j] += cavity[j]

    cdef double send_wide(self, Py_ssize_t chunk, double *work) noexcept nogil:
        """Send a chunk's messages through wide tables, and return their greatest change."""
        cdef Py_ssize_t node, slot
        cdef double *new = work + self.n_labels
        cdef double *terms = new + self.n_labels
        cdef double change = 0
        for node in range(self.chunk_nodes[chunk], self.chunk_nodes[chunk + 1]):
            for slot in range(self.node_slots[node], self.node_slots[node + 1]):
                if not self.unequal[slot] and self.messages[slot] < self.batch.n_arcs:
                    find_cavity(self, node, slot, work)
                    self.batch.send_by_logs(self.messages[slot], work, new, terms)
                    change = max(change, replace(self, slot, new))
        return change


cdef inline void clear_earlier(ByLogs self, Py_ssize_t graph) noexcept nogil:
    self.earlier[self.batch.group_offsets[graph] : self.batch.group_offsets[graph + 1], :] = 0


cdef inline void find_cavity(
    ByLogs self, Py_ssize_t node, Py_ssize_t slot, double *cavity
) noexcept nogil:
    """Find a node's log probabilities without the message that comes in at one of its slots."""
    cdef const double *incoming = &self.state[self.messages.shape[0] + node, 0]
    cdef Py_ssize_t j
    for j in range(self.n_labels):
        cavity[j] = self.fields[node, j] + incoming[j] - self.state[self.reverse[slot], j]
    normalize(cavity, self.n_labels)


cdef inline double replace(ByLogs self, Py_ssize_t slot, const double *new) noexcept nogil:
    """Give a slot a message whose greatest entry is 0, and return the relative change."""
    cdef Py_ssize_t j
    cdef double change = 0
    for j in range(self.n_labels):
        change = max(change, fabs(new[j] - self.state[slot, j]) / (1 - new[j]))
        self.state[slot, j] = new[j]
    return change
