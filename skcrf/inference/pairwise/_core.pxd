from libc.stdint cimport int64_t


cdef extern from "pack.h" nogil:
    enum: WIDEST "SKCRF_WIDEST"
    const double SAFE_SPREAD "SKCRF_SAFE_SPREAD"
    const double SAFE_SPREAD_SINGLE "SKCRF_SAFE_SPREAD_SINGLE"

    ctypedef struct Core:
        Py_ssize_t n_labels, width, n_slots
        bint is_potts
        const double *logs
        const void *turned
        const int64_t *degrees
        double *gains
        void *fields
        void *heard
        void *from_groups
        const int64_t *reverse
        int64_t *tables
        void *shares
        void *bonds
        void *messages
        void *start
        void *previous

    ctypedef struct Pack:
        Py_ssize_t first_node, stop_node, first_slot, stop_slot, run
        double change, news

    ctypedef struct Kernels:
        double (*send_odds)(const Core *, const Pack *, void *work, const Kernels *) noexcept nogil
        double (*send_rows)(const Core *, const Pack *, void *work, const Kernels *) noexcept nogil
        double (*align)(const Core *, Py_ssize_t first, Py_ssize_t stop) noexcept nogil
        double (*leap)(const Core *, Py_ssize_t first, Py_ssize_t stop, double) noexcept nogil


cdef class Layout:
    cdef const int64_t[::1] graph_stages, stage_packs, pack_nodes, pack_slots
    cdef const int64_t[::1] all_nodes, all_degrees, all_halves, all_reverse
    cdef const int64_t[::1] ends, starts, halves, core_degree, table_of, edge_offsets
    cdef const int64_t[::1] seat_starts, seats, member_offsets, group_offsets
    cdef const double[::1] appearance, seat_appearance, spreads
    cdef const double[:, ::1] unary, logs, exps
    cdef double[:, ::1] messages
    cdef dict turned
    cdef list buffers
    cdef Py_ssize_t n, work_size
    cdef int lanes
    cdef double *work
    cdef double *from_groups
    # The graph that is open:
    cdef Core core
    cdef Pack *packs
    cdef const int64_t *nodes
    cdef const int64_t *slot_halves
    cdef Py_ssize_t graph, first_pack, n_packs, n_nodes, first_seat, n_seats, n_bytes
    cdef bint has_odds, is_single

    cdef int row_lanes(self, bint is_single) noexcept nogil
    cdef void choose(self, Py_ssize_t graph, double tol) noexcept nogil
    cdef int open(self) except -1 nogil
    cdef void close(self) noexcept nogil

    cdef inline double *to_seat(self, Py_ssize_t seat) noexcept nogil:
        """Return the message from a group to a seat. A graph with groups has rows of doubles."""
        return <double *>self.core.heard + (self.n_nodes + seat - self.first_seat) * self.core.width
