# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""The loop of `GaussianScorer`, which lays out the tables and keeps every index within range."""

from libc.math cimport INFINITY, fabs, isnan

import numpy as np


def add_densities(const double[:, :] values, const Py_ssize_t[::1] first_piece,
                  const double[:, ::1] bounds, const double[:, :, ::1] gaussians, bint is_joint,
                  double[:, ::1] scores):
    """Add the log densities of `values`, of shape (n_tokens, n_features), to `scores`.

    `gaussians` has a row for each feature and then for each piece, which holds each label's mean,
    spread and log height. Feature ``f`` has the pieces from ``first_piece[f]`` up to the next.
    """
    cdef double[::1] squares = np.empty(scores.shape[1])
    cdef Py_ssize_t token, feature, piece, row, label
    cdef double value, distance, common
    for token in range(values.shape[0]):
        for feature in range(values.shape[1]):
            value = values[token, feature]
            if isnan(value):
                continue
            row = feature
            for piece in range(first_piece[feature], first_piece[feature + 1]):
                if bounds[piece, 0] <= value <= bounds[piece, 1]:
                    row = values.shape[1] + piece
            common = 0 if is_joint else INFINITY
            for label in range(scores.shape[1]):
                distance = fabs(value - gaussians[row, label, 0]) / gaussians[row, label, 1]
                # The square would overflow for a label whose spread is far below the others'.
                squares[label] = min(distance, 1e140) ** 2
                common = min(common, squares[label])
            for label in range(scores.shape[1]):
                scores[token, label] += gaussians[row, label, 2] - (squares[label] - common) / 2
