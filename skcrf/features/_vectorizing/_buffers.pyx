# cython: auto_pickle=False, cdivision=True
"""The methods of `_buffers.pxd` that need not be inlined."""

cimport cython
from libc.math cimport isfinite
from libc.string cimport memset

import numpy as np

from skcrf.features._vectorizing.values import not_finite

cdef object INT32 = np.dtype(np.int32)
cdef object INT64 = np.dtype(np.int64)


@cython.final
cdef class Buffer:
    def __cinit__(self):
        self.storage = bytearray()
        self.data = self.storage

    cdef int set_capacity(self, Py_ssize_t capacity) except -1:
        PyByteArray_Resize(self.storage, capacity)
        self.data = self.storage
        self.capacity = capacity
        return 0

    cpdef array(self, dtype):
        """Return the bytes as an array, without a copy. While it lives, they cannot grow."""
        self.set_capacity(self.size)
        return np.frombuffer(self.storage, dtype)


@cython.final
cdef class CsrBuilder:
    def __cinit__(self):
        self.indptr = Buffer()
        self.indices = Buffer()
        self.slots = Buffer()
        self.indptr.append_bytes(&self.row_start, sizeof(int64_t))

    def arrays(self):
        """Return indptr, indices, and the values or None."""
        values = None if self.values is None else self.values.array(float)
        return self.indptr.array(INT64), self.indices.array(INT32), values

    def truncate(self, size_t n_rows):
        """Keep no more than this many rows, and drop the one that is being written."""
        self.n_rows = min(<size_t>self.n_rows, n_rows)
        self.row_start = (<int64_t*>self.indptr.data)[self.n_rows]
        self.indptr.size = (self.n_rows + 1) * sizeof(int64_t)
        self.indices.size = self.row_start * sizeof(int32_t)
        if self.values is not None:
            self.values.size = self.row_start * sizeof(double)

    cdef double* stored_values(self) except NULL:
        """Return the values. If none are stored so far, store a 1 for each entry."""
        cdef double one = 1
        if self.values is None:
            self.values = Buffer()
            for _ in range(self.n_entries()):
                self.values.append_bytes(&one, sizeof(double))
        return <double*>self.values.data

    cdef int end_row(self) except -1:
        self.row_start = self.n_entries()
        self.n_rows += 1
        return self.indptr.append_bytes(&self.row_start, sizeof(int64_t))

    cdef int add_up_repeats(self) except -1:
        """Leave each column once in the current row, where it first stood, with its sum."""
        cdef int32_t* indices = <int32_t*>self.indices.data
        cdef double* values
        cdef Py_ssize_t entry, first
        cdef Py_ssize_t n_kept = self.row_start

        # A small hash table has the first entry of each column, and -1 in a free slot.
        cdef size_t at
        cdef size_t n_slots = 16
        while n_slots < 4 * <size_t>(self.n_entries() - self.row_start):
            n_slots *= 2
        cdef Py_ssize_t* slots = <Py_ssize_t*>self.slots.reset(n_slots * sizeof(Py_ssize_t))
        memset(slots, -1, self.slots.size)

        for entry in range(self.row_start, self.n_entries()):
            at = mix(indices[entry]) & (n_slots - 1)
            while slots[at] >= 0 and indices[slots[at]] != indices[entry]:
                at = (at + 1) & (n_slots - 1)
            first = slots[at]
            if first >= 0:
                values = self.stored_values()
                values[first] += values[entry]
                if not isfinite(values[first]):
                    raise not_finite(values[first])
                continue
            slots[at] = n_kept
            indices[n_kept] = indices[entry]
            if self.values is not None:
                values = <double*>self.values.data
                values[n_kept] = values[entry]
            n_kept += 1

        self.indices.size = n_kept * sizeof(int32_t)
        if self.values is not None:
            self.values.size = n_kept * sizeof(double)
        return 0
