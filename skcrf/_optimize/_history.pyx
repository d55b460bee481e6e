# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""The passes of L-BFGS over its history, for the formulas of `lbfgs.py`.

The weights are taken a *chunk* at a time, whose columns of the history stay in the cache. Each pass
takes a range of weights that starts on a chunk, and returns its part of some sums.
"""

cimport cython
from libc.stdint cimport int16_t, int64_t
from libc.string cimport memcpy, memset

import numpy as np

from skcrf import _simd

cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "history.h"
    #include "each_isa.h"
    #define SKCRF_DOT_ON(lanes, ...) SKCRF_DISPATCH(lanes, dot)(__VA_ARGS__)
    #define SKCRF_ROUND_INTO(lanes, ...) SKCRF_DISPATCH(lanes, round_into)(__VA_ARGS__)
    #define SKCRF_PROJECT(lanes, ...) SKCRF_DISPATCH(lanes, project)(__VA_ARGS__)
    #define SKCRF_COMBINE(lanes, ...) SKCRF_DISPATCH(lanes, combine)(__VA_ARGS__)
    """
    enum:
        SKCRF_CHUNK
        SKCRF_GROUP

    ctypedef struct HistoryChunk:
        const char *cells
        const double *scale
        const int64_t *row
        Py_ssize_t n_rows
        Py_ssize_t row_bytes
        Py_ssize_t length

    double dot "SKCRF_DOT_ON"(int, const double *a, const double *b, Py_ssize_t length)
    double round_into "SKCRF_ROUND_INTO"(int, double *x, int16_t *cells, Py_ssize_t length)
    void project "SKCRF_PROJECT"(int, HistoryChunk, const double *x, int n_vectors, double *sums)
    void combine "SKCRF_COMBINE"(int, HistoryChunk, const double *amounts, double *x)

cdef enum:
    STEPS, CHANGES

CHUNK = SKCRF_CHUNK


@cython.final
cdef class History:
    """Rows of steps, S, and of the changes of gradient that they made, Y.

    A step is kept divided by `unit`, and a change multiplied by it. In those units, `diagonal` is
    the preconditioner D. If the history `is_rounded`, its cells are 16-bit integers, and each chunk
    of a row has a scale. Otherwise they are doubles.
    """

    cdef public const double[::1] unit
    cdef public const double[::1] diagonal
    cdef public const int64_t[::1] rows  # those in use, oldest first
    cdef char[:, :, ::1] cells  # by STEPS or CHANGES, row and byte
    cdef double[:, :, ::1] scales  # by STEPS or CHANGES, chunk and row
    cdef Py_ssize_t size
    cdef Py_ssize_t cell_bytes
    cdef int lanes

    def __cinit__(self, Py_ssize_t n_rows, Py_ssize_t size, bint is_rounded):
        self.size = size
        self.cell_bytes = 2 if is_rounded else 8
        self.lanes = _simd.lanes
        self.cells = np.empty((2, n_rows, self.cell_bytes * padded(size)), np.int8)
        self.scales = np.empty((2, 1 + size // SKCRF_CHUNK, n_rows)) if is_rounded else None

    cdef HistoryChunk chunk(self, int which, Py_ssize_t at) noexcept nogil:
        """Return the chunk of S or Y that starts at the weight `at`."""
        cdef HistoryChunk h
        h.cells = &self.cells[which, 0, at * self.cell_bytes]
        h.row_bytes = self.cells.shape[2]
        h.scale = NULL if self.scales is None else &self.scales[which, at // SKCRF_CHUNK, 0]
        h.row = &self.rows[0]
        h.n_rows = self.rows.shape[0]
        h.length = padded(min(self.size - at, SKCRF_CHUNK))
        return h

    cdef Py_ssize_t clear(self, double *x, Py_ssize_t at) noexcept nogil:
        """Zero the padding of a chunk's worth of x, and return the number of weights before it."""
        cdef Py_ssize_t n = min(self.size - at, SKCRF_CHUNK)
        memset(x + n, 0, (padded(n) - n) * sizeof(double))
        return n

    cdef void write(self, int which, Py_ssize_t row, Py_ssize_t at, double *x) noexcept nogil:
        """Store a chunk of a row, and leave in x what was stored, after rounding."""
        cdef char *cells = &self.cells[which, row, at * self.cell_bytes]
        cdef Py_ssize_t length = padded(self.clear(x, at))
        if self.scales is None:
            memcpy(cells, x, length * sizeof(double))
        else:
            self.scales[which, at // SKCRF_CHUNK, row] = round_into(
                self.lanes, x, <int16_t *> cells, length)

    cdef void read(self, int which, int64_t row, Py_ssize_t at, double *x) noexcept nogil:
        cdef HistoryChunk h = self.chunk(which, at)
        cdef double one = 1
        h.row = &row
        h.n_rows = 1
        memset(x, 0, h.length * sizeof(double))
        combine(self.lanes, h, &one, x)

    def store(self, Py_ssize_t row, const double[::1] weights, const double[::1] old_weights,
              const double[::1] gradient, const double[::1] old_gradient, bint only_moved,
              Py_ssize_t start, Py_ssize_t stop):
        """Write a step and its change to a row, and return their product."""
        cdef double[SKCRF_CHUNK] step, change
        cdef double product = 0
        cdef Py_ssize_t at, j, n
        with nogil:
            for at from start <= at < stop by SKCRF_CHUNK:
                n = self.clear(step, at)
                for j in range(n):
                    step[j] = (weights[at + j] - old_weights[at + j]) / self.unit[at + j]
                    change[j] = (gradient[at + j] - old_gradient[at + j]) * self.unit[at + j]
                if only_moved:
                    for j in range(n):
                        change[j] = change[j] if step[j] != 0 else 0
                self.write(STEPS, row, at, step)
                self.write(CHANGES, row, at, change)
                product += dot(self.lanes, step, change, padded(n))
        return product

    def changes_at(self, const Py_ssize_t[::1] places):
        """Return ``Y[:, places]``, in the units of the gradient."""
        cdef double[:, ::1] columns = np.empty((self.rows.shape[0], places.shape[0]))
        cdef const char *cells
        cdef double change
        cdef Py_ssize_t i, j, row, place
        for i in range(self.rows.shape[0]):
            row = self.rows[i]
            cells = &self.cells[CHANGES, row, 0]
            for j in range(places.shape[0]):
                place = places[j]
                if self.scales is None:
                    change = (<const double *> cells)[place]
                else:
                    change = (<const int16_t *> cells)[place]
                    change *= self.scales[CHANGES, place // SKCRF_CHUNK, row]
                columns[i, j] = change / self.unit[place]
        return columns.base

    def project(self, const double[::1] gradient, Py_ssize_t start, Py_ssize_t stop):
        """For the latest change y, return ``S @ g``, ``S @ y`` and ``y @ D @ y``, end to end."""
        cdef double[2 * SKCRF_CHUNK] both
        cdef double *change = both + SKCRF_CHUNK
        cdef Py_ssize_t m = self.rows.shape[0]
        cdef Py_ssize_t at, j, n
        cdef double[::1] sums = np.zeros(2 * m + 1)
        with nogil:
            for at from start <= at < stop by SKCRF_CHUNK:
                n = self.clear(both, at)
                for j in range(n):
                    both[j] = gradient[at + j] * self.unit[at + j]
                self.read(CHANGES, self.rows[m - 1], at, change)
                project(self.lanes, self.chunk(STEPS, at), both, 2, &sums[0])
                for j in range(n):
                    both[j] = change[j] * self.diagonal[at + j]
                sums[2 * m] += dot(self.lanes, both, change, padded(n))
        return sums.base

    def precondition(self, const double[::1] gradient, const double[::1] amounts, double scale,
                     double[::1] out, Py_ssize_t start, Py_ssize_t stop):
        """Set ``out = scale * D @ (g + amounts @ Y)``, and return ``Y @ out``."""
        cdef double[SKCRF_CHUNK] x
        cdef double[::1] sums = np.zeros(self.rows.shape[0])
        cdef Py_ssize_t at, j, n
        with nogil:
            for at from start <= at < stop by SKCRF_CHUNK:
                n = self.clear(x, at)
                for j in range(n):
                    x[j] = gradient[at + j] * self.unit[at + j]
                combine(self.lanes, self.chunk(CHANGES, at), &amounts[0], x)
                for j in range(n):
                    x[j] = x[j] * scale * self.diagonal[at + j]
                    out[at + j] = x[j]
                project(self.lanes, self.chunk(CHANGES, at), x, 1, &sums[0])
        return sums.base

    def correct(self, const double[::1] amounts, double[::1] out, Py_ssize_t start,
                Py_ssize_t stop):
        """Add ``amounts @ S`` to `out`, and bring it back to the units of the weights."""
        cdef double[SKCRF_CHUNK] x
        cdef Py_ssize_t at, j, n
        with nogil:
            for at from start <= at < stop by SKCRF_CHUNK:
                n = self.clear(x, at)
                memcpy(x, &out[at], n * sizeof(double))
                combine(self.lanes, self.chunk(STEPS, at), &amounts[0], x)
                for j in range(n):
                    out[at + j] = x[j] * self.unit[at + j]
        return 0.0


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept nogil:
    return (n + SKCRF_GROUP - 1) // SKCRF_GROUP * SKCRF_GROUP
