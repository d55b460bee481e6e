# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""Which weights count for a token under a given label."""

from libc.stdint cimport int32_t, int64_t

from skcrf.inference.chain._pointers cimport place_in_row

import numpy as np


def places_of_cells(const int32_t[::1] tokens, const int32_t[::1] features,
                    const double[::1] values, const int64_t[::1] first_cell,
                    const int32_t[::1] cell_labels, const int64_t[::1] indptr,
                    const int32_t[::1] labels):
    """Return the cell, the place of the weight and the value, for each feature of each cell.

    A *cell* is a token with a label. Token t has the cells from ``first_cell[t]`` up to
    ``first_cell[t + 1]``. The features are given by their entries, and the weights as compressed
    rows, as in `_products.pyx`. A feature that has no weight for a cell's label is left out.
    """
    cdef Py_ssize_t entry, cell, place
    cdef Py_ssize_t n_found = 0
    cdef Py_ssize_t most = 0
    with nogil:
        for entry in range(tokens.shape[0]):
            most += first_cell[tokens[entry] + 1] - first_cell[tokens[entry]]
    cdef int32_t[::1] cells = np.empty(most, np.int32)
    cdef int32_t[::1] places = np.empty(most, np.int32)
    cdef float[::1] found = np.empty(most, np.float32)
    with nogil:
        for entry in range(tokens.shape[0]):
            for cell in range(first_cell[tokens[entry]], first_cell[tokens[entry] + 1]):
                place = place_in_row(&indptr[0], &labels[0], features[entry], cell_labels[cell])
                cells[n_found] = <int32_t> cell
                places[n_found] = <int32_t> place
                found[n_found] = 1 if values is None else <float> values[entry]
                n_found += place >= 0
    return cells.base[:n_found], places.base[:n_found], found.base[:n_found]
