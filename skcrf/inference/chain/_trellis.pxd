"""What other Cython modules see of a trellis. trellis.h describes the fields of its structs."""

cimport cython
from libc.stdint cimport int32_t, int64_t

from skcrf.inference.chain._pointers cimport address, doubles


cdef extern from "trellis.h" nogil:
    ctypedef struct CsrMatrix:
        const int64_t *indptr
        const int32_t *indices
        const double *data

    ctypedef struct Step:
        double *scores
        double *exp
        double *transposed
        double *counts
        double *outer
        Py_ssize_t token

    ctypedef struct Chain:
        Py_ssize_t n_labels, n_histories, width, stride, n_states
        const double *pairs
        Py_ssize_t pairs_stride
        const double *triples
        CsrMatrix edge_features, tables
        bint varies

        Py_ssize_t first_token, length
        const double *unary

        double *nodes
        double *pair_counts
        Py_ssize_t pair_counts_stride
        double *triple_counts
        double *table_counts
        double *ending
        const Py_ssize_t *needs_ending
        const double *boundary

        Step opening, later
        double *alpha
        bint is_scaled
        double *factor
        double *emission
        double *beta
        double *spare
        double *row
        double *square

        int64_t tick
        int (*check_signals)() except -1 nogil
        bint stopped

    int64_t tenths_of_a_second()
    bint interrupted(Chain *, Py_ssize_t n_cells)
    Py_ssize_t previous_label(const Chain *, Py_ssize_t h, Py_ssize_t g)
    Step *step_into(Chain *, Py_ssize_t t)
    void flush_step(Chain *, Step *)


cdef inline CsrMatrix csr_matrix(indptr, indices, data) except *:
    return CsrMatrix(<int64_t *> address(indptr, 8), <int32_t *> address(indices, 4), doubles(data))


@cython.final
cdef class Trellis:
    cdef Chain chain
    cdef int lanes
    cdef readonly object pairs, triples, edge_features, tables, unary, offsets
    cdef const double *all_unary  # the cells of `unary`
    cdef const int64_t *starts  # the cells of `offsets`
    cdef readonly Py_ssize_t n_sequences, longest
    cdef Py_ssize_t capacity  # the longest sequence that the work space holds
    cdef object step_space, token_space

    cdef int reserve(self) except -1
    cdef int select(self, Py_ssize_t sequence) except -1 nogil
    cdef int raise_if_stopped(self) except -1
    cdef double run_both_passes(self, double weight) noexcept nogil
    cdef double best_path(self, Py_ssize_t *labels) noexcept nogil
    cdef void draw_paths(self, const double *uniforms, Py_ssize_t *states,
                         Py_ssize_t n_samples) noexcept nogil
    cdef Py_ssize_t weigh_predecessors(self, Py_ssize_t t, Py_ssize_t state) noexcept nogil
    cdef Py_ssize_t predecessors(self, Py_ssize_t t, Py_ssize_t state) noexcept nogil
    cdef void final_marginals(self, double *marginals) noexcept nogil
    cdef void normalize(self, const double *weights, double *out, Py_ssize_t n) noexcept nogil
