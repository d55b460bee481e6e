from libc.stdint cimport int64_t, uint64_t

from skcrf.inference.pairwise._core cimport Chunk, CoreLayout


cdef class GroupMessages(CoreLayout):
    cdef const int64_t[::1] memberships, node_memberships, group_of  # as in `Graphs`
    cdef int64_t[::1] colour_order  # each graph's colours, in the order of this sweep
    cdef double[:, ::1] earlier  # (n_groups, n_labels)
    cdef double[:, ::1] later, cavities  # (n_memberships, n_labels)
    cdef uint64_t random

    cdef void load_groups(self) noexcept nogil
    cdef void shuffle_colours(self) noexcept nogil
    cdef double send_to_members(self, const Chunk *chunk, double *new) noexcept nogil
    cdef void send_to_groups(self, const Chunk *chunk) noexcept nogil
