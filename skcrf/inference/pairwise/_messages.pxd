from libc.stdint cimport int64_t

from skcrf.inference._kernels cimport check_signals


# A table whose entries are within this of each other cannot make a sum of products underflow. Any
# other is *wide*, and is worked on as logarithms.
cpdef enum:
    SAFE_SPREAD = 330


cdef class Messages:
    # The structure of the batch, as `Graphs` describes it.
    cdef const int64_t[::1] offsets, edge_offsets, group_offsets
    cdef const int64_t[::1] senders, inlets, node_inlets, table_of_edge, member_offsets, group_of
    cdef const int64_t[::1] peeled, upward, core_degree
    cdef const double[::1] appearance
    cdef Py_ssize_t n_arcs
    # The scores, as the class describes them.
    cdef readonly Py_ssize_t n_labels
    cdef readonly bint is_potts
    cdef readonly double[:, ::1] unary, logs, exps
    cdef readonly double[::1] unary_tops, table_tops, spreads
    cdef const double[::1] rewards
    # What a query changes.
    cdef readonly double[:, ::1] messages
    cdef double[:, ::1] work
    cdef Py_ssize_t effort
    cdef int lanes

    cdef void send_by_logs(
        self, int64_t arc, const double *cavity, double *message, double *terms
    ) noexcept nogil


cdef inline int spend(Py_ssize_t *effort, Py_ssize_t n_operations) except -1 nogil:
    """Add to the work since the last look for Ctrl-C, and look again once that is much."""
    effort[0] += n_operations
    if effort[0] > 1 << 24:
        effort[0] = 0
        check_signals()
    return 0
