"""Arithmetic on one row of scores, which the kernels of pairwise graphs share."""

from libc.math cimport exp, log1p

from skcrf.inference._kernels cimport argmax


cdef inline double shift(double *values, Py_ssize_t n) noexcept nogil:
    """Subtract the greatest value, and return it."""
    cdef Py_ssize_t i
    cdef double top = values[argmax(values, n)]
    for i in range(n):
        values[i] -= top
    return top


cdef inline double exp_shifted(double value) noexcept nogil:
    """Return exp of an entry of a shifted row. Its 0 needs no call: half of all with two labels."""
    return 1 if value == 0 else exp(value)


cdef inline double normalize(double *values, Py_ssize_t n) noexcept nogil:
    """Make scores log probabilities, and return what was subtracted.

    The greatest score stays out of the sum, so that its result is precise even very near 0.
    """
    cdef Py_ssize_t i, best = argmax(values, n)
    cdef double top = shift(values, n)
    cdef double rest = 0
    for i in range(n):
        if i != best:
            rest += exp(values[i])
    rest = log1p(rest)
    for i in range(n):
        values[i] -= rest
    return top + rest
