# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The messages between groups and their members.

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
from libc.string cimport memset

from skcrf.inference.pairwise._messages cimport Messages
from skcrf.inference.pairwise._rows cimport normalize, shift

import numpy as np


cdef class GroupMessages(CoreLayout):
    """Adds the groups to the layout of a graph's core."""

    def __init__(self, lanes, graphs, Messages batch):
        super().__init__(lanes, graphs, batch)
        self.memberships = graphs.memberships
        self.node_memberships = graphs.node_memberships
        self.group_of = graphs.group_of
        self.colour_order = np.arange(self.colour_chunks.shape[0], dtype=np.int64)
        self.earlier = np.zeros((len(graphs.member_offsets), self.n_labels))
        self.later, self.cavities = np.empty((2, len(graphs.members), self.n_labels))

    cdef void load_groups(self) noexcept nogil:
        """Let the nodes receive the messages that their groups start with, and answer them."""
        cdef Py_ssize_t k, c
        self.random = 0  # So a graph has the same turns in any batch.
        for k in range(self.n_nodes):
            sum_group_messages(self, k)
        for k in range(self.n_nodes * self.core.width):
            (<double *>self.core.incoming)[k] += self.from_groups[k]
        for c in range(self.n_chunks):
            self.send_to_groups(&self.chunks[c])

    cdef void shuffle_colours(self) noexcept nogil:
        """Draw the order of the next sweep, and sum the cavities that come later than each member.

        The shuffle is Fisher and Yates's, which fixes the last turn first. So the sums can follow
        it, and `earlier` serves to hold them on the way.
        """
        cdef Py_ssize_t turn, other, colour, first_node, stop_node, k
        cdef Py_ssize_t first = self.graph_colours[self.graph]
        clear_earlier(self)
        for turn in reversed(range(first, self.graph_colours[self.graph + 1])):
            # This is a linear congruential generator, whose high bits are the random ones.
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            other = first + <Py_ssize_t>(self.random >> 33) % (turn - first + 1)
            colour = self.colour_order[other]
            self.colour_order[other] = self.colour_order[turn]
            self.colour_order[turn] = colour
            first_node = self.chunk_nodes[self.colour_chunks[colour]]
            stop_node = self.chunk_nodes[self.colour_chunks[colour + 1]]
            for k in range(first_node, stop_node):
                sum_later(self, self.all_nodes[k])
        clear_earlier(self)

    cdef double send_to_members(self, const Chunk *chunk, double *new) noexcept nogil:
        """Find the groups' messages to a chunk's nodes, and return their greatest change."""
        cdef Py_ssize_t k, node, at, membership, j
        cdef double agree, differ, change = 0
        cdef double *message
        for k in range(chunk.first_node, chunk.stop_node):
            node = self.nodes[k]
            for at in range(self.node_memberships[node], self.node_memberships[node + 1]):
                membership = self.memberships[at]
                for j in range(self.n_labels):
                    # The message is log(exp(agree) + exp(differ)). The floor keeps it finite.
                    agree = self.earlier[self.group_of[membership], j]
                    agree += self.later[membership, j]
                    differ = log(max(-expm1(agree), 1e-300))
                    agree += self.batch.rewards[j] / self.batch.group_appearance[membership]
                    new[j] = max(agree, differ) + log1p(exp(-fabs(agree - differ)))
                shift(new, self.n_labels)
                message = self.to_member(membership)
                for j in range(self.n_labels):
                    change = max(change, fabs(new[j] - message[j]) / (1 - new[j]))
                    message[j] = new[j]
            sum_group_messages(self, k)
        return change

    cdef void send_to_groups(self, const Chunk *chunk) noexcept nogil:
        """Find the cavities of a chunk's nodes, and count them among the `earlier` ones."""
        cdef Py_ssize_t k, node, at, membership, j
        cdef const double *field
        cdef const double *incoming
        cdef double *cavity
        for k in range(chunk.first_node, chunk.stop_node):
            node = self.nodes[k]
            field = <double *>self.core.fields + k * self.core.width
            incoming = <double *>self.core.incoming + k * self.core.width
            for at in range(self.node_memberships[node], self.node_memberships[node + 1]):
                membership = self.memberships[at]
                cavity = &self.cavities[membership, 0]
                for j in range(self.n_labels):
                    cavity[j] = field[j] + incoming[j] - self.to_member(membership)[j]
                normalize(cavity, self.n_labels)
                for j in range(self.n_labels):
                    self.earlier[self.group_of[membership], j] += cavity[j]


cdef inline void clear_earlier(GroupMessages self) noexcept nogil:
    cdef Py_ssize_t first = self.batch.group_offsets[self.graph]
    cdef Py_ssize_t n_groups = self.batch.group_offsets[self.graph + 1] - first
    memset(&self.earlier[first, 0], 0, 8 * self.n_labels * n_groups)


cdef inline void sum_later(GroupMessages self, Py_ssize_t node) noexcept nogil:
    """Give a node its groups' running sums as its `later` ones, and then add its own cavities."""
    cdef Py_ssize_t at, membership, group, j
    for at in range(self.node_memberships[node], self.node_memberships[node + 1]):
        membership = self.memberships[at]
        group = self.group_of[membership]
        for j in range(self.n_labels):
            self.later[membership, j] = self.earlier[group, j]
            self.earlier[group, j] += self.cavities[membership, j]


cdef inline void sum_group_messages(GroupMessages self, Py_ssize_t k) noexcept nogil:
    """Find `Core.from_groups` for the graph's k-th node."""
    cdef double *total = self.from_groups + k * self.core.width
    cdef Py_ssize_t at, membership, j, node = self.nodes[k]
    memset(total, 0, 8 * self.core.width)
    for at in range(self.node_memberships[node], self.node_memberships[node + 1]):
        membership = self.memberships[at]
        for j in range(self.n_labels):
            total[j] += self.batch.group_appearance[membership] * self.to_member(membership)[j]
