from libc.stdint cimport int64_t

from skcrf.inference._kernels cimport check_signals


cdef class Messages:
    # The structure of the batch, as `Graphs` describes it.
    cdef const int64_t[::1] offsets, edge_offsets, group_offsets
    cdef const int64_t[::1] ends, arcs, node_arcs, table_of_edge
    cdef const int64_t[::1] members, member_offsets, group_of, memberships, node_memberships
    cdef const int64_t[::1] peeled, upward, core_degree
    cdef const double[::1] appearance, group_appearance
    # The scores, as the class describes them.
    cdef Py_ssize_t n_labels
    cdef bint is_potts
    cdef double[:, ::1] unary, logs, exps
    cdef double[::1] unary_tops, table_tops, spreads
    cdef const double[::1] rewards
    # What a query changes.
    cdef double[:, ::1] messages, work
    cdef Py_ssize_t effort


cdef inline int spend(Py_ssize_t *effort, Py_ssize_t n_operations) except -1 nogil:
    """Add to the work since the last look for Ctrl-C, and look again once that is much."""
    effort[0] += n_operations
    if effort[0] > 1 << 24:
        effort[0] = 0
        check_signals()
    return 0
