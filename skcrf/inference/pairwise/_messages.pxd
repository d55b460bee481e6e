# cython: boundscheck=False, wraparound=False, initializedcheck=False
from libc.stdint cimport int64_t

from skcrf.inference._kernels cimport check_signals


cdef class Messages:
    # The structure of the batch, as `Graphs` describes it.
    cdef const int64_t[::1] offsets, edge_offsets, group_offsets
    cdef const int64_t[::1] ends, table_of_edge
    cdef const int64_t[::1] members, member_offsets
    cdef const int64_t[::1] peeled, upward
    cdef const unsigned char[::1] is_core_edge
    cdef const double[::1] appearance, group_appearance
    # The scores, as the class describes them.
    cdef Py_ssize_t n_labels
    cdef bint is_potts
    cdef double[:, ::1] logs, exps
    cdef double[::1] table_tops, spreads
    cdef const double[::1] rewards
    # What a query changes.
    cdef double[:, ::1] beliefs, messages, counts, work
    cdef double[::1] tops
    cdef readonly double[::1] log_partition
    cdef Py_ssize_t effort


cdef double send_by_logs(Messages, Py_ssize_t, const double *, double *, bint) noexcept nogil


cdef inline Py_ssize_t orient(Messages batch, int64_t arc) noexcept nogil:
    """Return the oriented table of an arc."""
    return 2 * batch.table_of_edge[arc >> 1] + (arc & 1)


cdef inline int spend(Py_ssize_t *effort, Py_ssize_t n_operations) except -1 nogil:
    """Add to the work since the last look for Ctrl-C, and look again once that is much."""
    effort[0] += n_operations
    if effort[0] > 1 << 24:
        effort[0] = 0
        check_signals()
    return 0
