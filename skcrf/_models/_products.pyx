# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The sparse products of `linear.py`, which describes them and keeps every index within range.

Each product from weights to scores has its transpose, from residuals to a gradient. The weights are
compressed rows: feature ``f`` has the weight ``weights[k]`` for the label ``labels[k]``, for each
``k`` from ``indptr[f]`` up to ``indptr[f + 1]``. Values of None are all 1.
"""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t

import numpy as np


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "table_product.h"
    #include "each_isa.h"
    #define SKCRF_SINGLE
    #include "each_isa.h"
    #define SKCRF_TABLE_PRODUCT(lanes, is_single, ...)             \\
        ((is_single) ? SKCRF_DISPATCH(lanes, table_product_single) \\
                     : SKCRF_DISPATCH(lanes, table_product))(__VA_ARGS__)
    """
    ctypedef struct Tabled:
        Py_ssize_t n_tokens, n_labels, width, n_rows
        const int64_t *indptr
        const int32_t *rows
        const double *values

    void fetch "SKCRF_PREFETCH"(const void *address)
    void table_product_on "SKCRF_TABLE_PRODUCT"(
        int lanes, bint is_single, Tabled, bint transposed, void *table, void *cells)


def table_product(int lanes, const int64_t[::1] indptr, const int32_t[::1] rows,
                  const double[::1] values, const floating[:, ::1] table,
                  const floating[:, ::1] cells, bint transposed):
    """Set ``cells = table[0] + X @ table`` for the compressed rows X, or add its transpose."""
    cdef Tabled x
    x.n_tokens = cells.shape[0]
    x.n_labels = cells.shape[1]
    x.n_rows = table.shape[0]
    x.width = table.shape[1]
    x.indptr = &indptr[0]
    x.rows = &rows[0]
    x.values = NULL if values is None else <double *> &values[0]
    with nogil:
        table_product_on(
            lanes, floating is float, x, transposed, <void *> &table[0, 0], <void *> &cells[0, 0])


def fill_table(const int64_t[::1] indptr, const int32_t[::1] labels, const double[::1] weights,
               floating[:, ::1] table):
    """Write the weights into a table of zeros, from its row 1 on."""
    cdef Py_ssize_t row, k
    with nogil:
        for row in range(1, table.shape[0]):
            for k in range(indptr[row - 1], indptr[row]):
                table[row, labels[k]] = <floating> weights[k]


def drain_table(const int64_t[::1] indptr, const int32_t[::1] labels, double[::1] gradient,
                floating[:, ::1] table):
    """The transpose of `fill_table`. It clears the cells that it has added to `gradient`."""
    cdef Py_ssize_t row, k
    with nogil:
        for row in range(1, table.shape[0]):
            for k in range(indptr[row - 1], indptr[row]):
                gradient[k] += table[row, labels[k]]
                table[row, labels[k]] = 0


cdef inline void fetch_listed(const int32_t *features, Py_ssize_t n_left, const int64_t *indptr,
                              const int32_t *labels, const double *weights) noexcept nogil:
    """Ask the cache for the weights of a later entry, and for where those of a still later are."""
    if n_left > 64:
        fetch(indptr + features[64])
        fetch(labels + indptr[features[32]])
        fetch(weights + indptr[features[32]])


def add_listed(const int32_t[::1] tokens, const int32_t[::1] features, const double[::1] values,
               const int64_t[::1] indptr, const int32_t[::1] labels, const double[::1] weights,
               floating[:, ::1] scores):
    """Add ``X @ W`` to `scores`. Each entry of X is given by its token, feature and value."""
    cdef const double *value = NULL if values is None else <double *> &values[0]
    cdef Py_ssize_t n_entries = tokens.shape[0]
    cdef Py_ssize_t entry, k
    cdef floating *row
    with nogil:
        for entry in range(n_entries):
            fetch_listed(&features[entry], n_entries - entry, &indptr[0], &labels[0], &weights[0])
            row = &scores[0, 0] + tokens[entry] * scores.shape[1]
            for k in range(indptr[features[entry]], indptr[features[entry] + 1]):
                row[labels[k]] += <floating> (value[entry] * weights[k] if value else weights[k])


def collect_listed(const int32_t[::1] tokens, const int32_t[::1] features,
                   const double[::1] values, const int64_t[::1] indptr, const int32_t[::1] labels,
                   double[::1] gradient, const floating[:, ::1] residuals):
    """The transpose of `add_listed`: add ``X.T @ residuals`` to `gradient`, where W has weights."""
    cdef const double *value = NULL if values is None else <double *> &values[0]
    cdef Py_ssize_t n_entries = tokens.shape[0]
    cdef Py_ssize_t entry, k
    cdef const floating *row
    with nogil:
        for entry in range(n_entries):
            fetch_listed(&features[entry], n_entries - entry, &indptr[0], &labels[0], &gradient[0])
            row = &residuals[0, 0] + tokens[entry] * residuals.shape[1]
            for k in range(indptr[features[entry]], indptr[features[entry] + 1]):
                gradient[k] += value[entry] * row[labels[k]] if value else row[labels[k]]


def add_rows(const floating[:, ::1] residuals, const Py_ssize_t[::1] rows, floating[:, ::1] sums):
    """Add each token's residuals to the row ``rows[token]`` of `sums`."""
    cdef Py_ssize_t token, label
    with nogil:
        for token in range(rows.shape[0]):
            for label in range(sums.shape[1]):
                sums[rows[token], label] += residuals[token, label]


def node_variances(const floating[:, ::1] nodes, const double[::1] weights):
    """Return ``weight * p * (1 - p)``, given ``weight * p`` and each row's weight."""
    cdef floating[:, ::1] variances = np.empty_like(nodes)
    cdef Py_ssize_t token, label
    cdef floating weight, rest
    with nogil:
        for token in range(nodes.shape[0]):
            weight = <floating> weights[token]
            for label in range(nodes.shape[1]):
                # Rounding can take a probability above 1.
                rest = <floating> 1 - nodes[token, label] / weight
                variances[token, label] = nodes[token, label] * (rest if rest > 0 else <floating> 0)
    return np.asarray(variances)


def add_at_starts(double[:, ::1] scores, const int64_t[::1] offsets, const double[::1] start):
    """Add `start` to the first row of each sequence."""
    cdef Py_ssize_t i, label
    for i in range(offsets.shape[0] - 1):
        if offsets[i] < offsets[i + 1]:
            for label in range(scores.shape[1]):
                scores[offsets[i], label] += start[label]
