# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The means of rows of a table. For the few new words of a sentence, NumPy is slow to start."""

import numpy as np


def mean_rows(const float[:, ::1] table not None, list groups not None):
    """Return the mean of each list of rows, or NaN for an empty one, as (n_groups, width)."""
    cdef Py_ssize_t width = table.shape[1]
    means = np.zeros((len(groups), width), np.float32)
    cdef float[:, ::1] cells = means
    cdef Py_ssize_t group, column, row
    cdef float n_rows
    cdef list rows
    for group, rows in enumerate(groups):
        for row in rows:
            if not 0 <= row < table.shape[0]:
                raise IndexError(f"The table of vectors has no row {row}.")
            for column in range(width):
                cells[group, column] += table[row, column]
        n_rows = len(rows)
        for column in range(width):
            cells[group, column] /= n_rows  # Without any rows, this is 0 / 0.
    return means
