from libc.stdint cimport int64_t, uint64_t

from skcrf.inference.pairwise._core cimport Layout, Pack


cdef class Groups(Layout):
    cdef const int64_t[::1] group_of
    cdef const double[::1] rewards
    cdef int64_t[::1] turns
    cdef double[:, ::1] earlier, later, cavities
    cdef uint64_t random

    cdef void open_groups(self) noexcept nogil
    cdef void draw_turns(self) noexcept nogil
    cdef double hear_groups(self, const Pack *pack, double *new) noexcept nogil
    cdef void answer_groups(self, const Pack *pack) noexcept nogil
    cdef void pass_turn(self, const Pack *pack) noexcept nogil
