"""From NumPy's arrays to the pointers that the kernels take, and to places in them."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cython cimport floating
from libc.stdint cimport int32_t, int64_t


cdef inline void *address(array, Py_ssize_t item_size) except? NULL:
    """Return where a C-ordered array with items of this size starts, or NULL for None.

    A memoryview takes several times as long, which a call on one short sentence would show.
    """
    if array is None:
        return NULL
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void *start = view.buf if view.itemsize == item_size else NULL
    PyBuffer_Release(&view)
    if not start:
        raise TypeError(f"A kernel needs items of {item_size} bytes, found {array.dtype}.")
    return start


cdef inline double *doubles(array) except? NULL:
    return <double *> address(array, sizeof(double))


cdef inline floating *aligned(floating *space) noexcept nogil:
    """Return the first cache line in a work space, which must have 64 bytes to spare."""
    return <floating *> ((<size_t> space + 63) // 64 * 64)


cdef inline floating *take(floating **free_space, Py_ssize_t n) noexcept nogil:
    """Return the next `n` numbers of a work space, and move `free_space` past them."""
    free_space[0] += n
    return free_space[0] - n


cdef inline Py_ssize_t place_in_row(const int64_t *indptr, const int32_t *indices, Py_ssize_t row,
                                    Py_ssize_t column) noexcept nogil:
    """Return the place of an entry in compressed rows with sorted indices, or -1 if it has none."""
    cdef Py_ssize_t half
    cdef Py_ssize_t place = indptr[row]
    cdef Py_ssize_t n_left = indptr[row + 1] - place
    # This is a binary search, written to need no branch.
    while n_left > 1:
        half = n_left >> 1
        place += half * (indices[place + half] <= column)
        n_left -= half
    return place if n_left > 0 and indices[place] == column else -1
