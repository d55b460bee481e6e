# cython: boundscheck=False, wraparound=False, initializedcheck=False
from libc.stdint cimport int64_t, uint64_t

from skcrf.inference.pairwise._messages cimport Messages


cdef class ByLogs:
    cdef Messages batch
    cdef Py_ssize_t n_labels
    # The arrays of `Chunks`.
    cdef const int64_t[::1] graph_colours, colour_chunks, chunk_nodes, node_slots, messages, reverse
    # Those of `Core`. They are set only in double precision, which a graph with such messages has.
    cdef double[:, ::1] fields, state
    cdef const double[::1] unequal
    cdef int64_t[::1] colour_order  # each graph's colours, in the order of this sweep
    cdef double[:, ::1] earlier  # (n_groups, n_labels)
    cdef double[:, ::1] later, cavities  # (n_memberships, n_labels)
    cdef uint64_t random

    cdef void shuffle_colours(self, Py_ssize_t graph) noexcept nogil
    cdef double send_to_members(self, Py_ssize_t chunk, double *new) noexcept nogil
    cdef void send_to_groups(self, Py_ssize_t chunk) noexcept nogil
    cdef double send_wide(self, Py_ssize_t chunk, double *work) noexcept nogil

    cdef inline Py_ssize_t first_slot(self, Py_ssize_t chunk) noexcept nogil:
        return self.node_slots[self.chunk_nodes[chunk]]
