# cython: boundscheck=False, wraparound=False, initializedcheck=False, cdivision=True
"""The means and deviations of columns over sliding windows, in a time that no size changes.

Running sums would be shorter, but one large value would spoil all the windows after it. So nothing
is ever subtracted. A window is cut at a token `middle`, and its moments are joined from those of
its two parts. The *head*, from `middle` on, grows as the window moves. The *tails*, which end at
`middle`, are all found at once, and again when the window has passed `middle`.

References
----------
T. Chan, G. Golub and R. LeVeque, "Algorithms for Computing the Sample Variance: Analysis and
Recommendations", 1983, on joining the moments of two samples.
"""

from libc.math cimport sqrt
from libc.stdint cimport int64_t

import numpy as np

ctypedef struct Moments:
    double count
    double mean
    double squares  # the sum of the squared deviations


cdef inline Moments joined(Moments left, Moments right) noexcept:
    """Return the moments of two samples together."""
    count = left.count + right.count
    step = right.mean - left.mean
    shift = step * (right.count / max(count, 1.0))
    squares = left.squares + right.squares + left.count * step * shift
    return Moments(count, left.mean + shift, squares)


cdef inline Moments with_number(Moments sample, double number) noexcept:
    return sample if number != number else joined(sample, Moments(1, number, 0))


def window_moments(
    const double[:, ::1] numbers,
    const int64_t[::1] firsts,
    const int64_t[::1] stops,
    const double[::1] blank,
):
    """Return the mean and the deviation of each ``numbers[firsts[t]:stops[t]]``, without its NaN.

    A window must not be empty, and neither of its ends may move back. Where a column has nothing
    but NaN, its mean is that in `blank`.
    """
    cdef Py_ssize_t width = numbers.shape[1]
    cdef double[:, ::1] means = np.empty((numbers.shape[0], width))
    cdef double[:, ::1] deviations = np.empty_like(means)
    # The row i has the last i tokens before `middle`.
    longest = np.subtract(stops, firsts).max(initial=0)
    cdef Moments[:, ::1] tails = np.zeros((longest + 1, width), "f8,f8,f8")
    cdef Moments[::1] head = np.zeros(width, "f8,f8,f8")
    cdef Py_ssize_t token, row, column
    cdef Py_ssize_t middle = 0
    for token in range(numbers.shape[0]):
        if firsts[token] >= middle:
            middle = stops[token]
            head[:] = Moments(0, 0, 0)
            for row in range(1, 1 + middle - firsts[token]):
                for column in range(width):
                    number = numbers[middle - row, column]
                    tails[row, column] = with_number(tails[row - 1, column], number)
        else:
            for row in range(stops[token - 1], stops[token]):
                for column in range(width):
                    head[column] = with_number(head[column], numbers[row, column])
        for column in range(width):
            window = joined(tails[middle - firsts[token], column], head[column])
            means[token, column] = window.mean if window.count else blank[column]
            deviations[token, column] = sqrt(window.squares / max(window.count, 1.0))
    return means.base, deviations.base
