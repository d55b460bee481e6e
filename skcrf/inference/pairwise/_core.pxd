from libc.stdint cimport int64_t

from skcrf.inference.pairwise._messages cimport Messages


cdef extern from "core.h" nogil:
    enum: WIDEST "SKCRF_WIDEST"
    const double SAFE_SPREAD "SKCRF_SAFE_SPREAD"
    const double SAFE_SPREAD_SINGLE "SKCRF_SAFE_SPREAD_SINGLE"

    ctypedef struct Core:
        Py_ssize_t n_labels, width, n_slots
        bint is_potts
        void *batch
        void (*send_by_logs)(void *, Py_ssize_t, const void *, void *) noexcept nogil
        const void *exps
        const int64_t *degrees
        double *steps
        void *fields
        void *incoming
        void *from_groups
        const int64_t *reverse
        int64_t *tables
        void *appearances
        void *unequal
        void *messages
        void *before
        void *after

    ctypedef struct Chunk:
        Py_ssize_t first_node, stop_node, first_slot, stop_slot, streak
        double change, residual

    ctypedef struct Kernels:
        double (*send_odds)(const Core *, const Chunk *, void *work) noexcept nogil
        double (*send_rows)(const Core *, const Chunk *, void *work, const Kernels *) noexcept nogil
        double (*alignment)(const Core *, Py_ssize_t, Py_ssize_t) noexcept nogil
        double (*extrapolate)(const Core *, Py_ssize_t, Py_ssize_t, double) noexcept nogil


cdef class CoreLayout:
    cdef Messages batch
    cdef Py_ssize_t n_labels
    cdef int lanes  # the doubles in the CPU's widest vector
    # The arrays of `Chunks`, for the whole batch.
    cdef const int64_t[::1] graph_colours, graph_chunks, colour_chunks, chunk_nodes, chunk_slots
    cdef const int64_t[::1] all_nodes, all_degrees, all_slot_arcs, all_reverse
    cdef const double[::1] all_appearances
    # Memory, which serves one graph after another.
    cdef list buffers
    cdef dict exps  # `Core.exps`, by whether it is in single precision
    cdef Py_ssize_t work_size
    cdef double *work
    cdef double *from_groups
    # The graph that is selected. Its chunks, nodes and slots are numbered from 0.
    cdef Core core
    cdef Chunk *chunks
    cdef const int64_t *nodes
    cdef const int64_t *slot_arcs
    cdef Py_ssize_t graph, first_chunk, n_chunks, n_nodes, first_membership, n_memberships
    cdef bint has_odds, is_single

    cdef int row_lanes(self, bint is_single) noexcept nogil
    cdef void select(self, Py_ssize_t graph, double tol) noexcept nogil
    cdef Py_ssize_t load(self) except -1 nogil
    cdef void store(self) noexcept nogil

    cdef inline Py_ssize_t row_of(self, Py_ssize_t membership) noexcept nogil:
        """Return the row of the state that holds a group's message to a member."""
        return self.core.n_slots + self.n_nodes + membership - self.first_membership

    cdef inline double *to_member(self, Py_ssize_t membership) noexcept nogil:
        """Return that message. A graph with groups always has rows of doubles."""
        return <double *>self.core.messages + self.row_of(membership) * self.core.width
