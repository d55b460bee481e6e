"""What the other kernels see of a `Plan`."""

cimport cython
from libc.stdint cimport int32_t

from skcrf.features._vectorizing._buffers cimport Buffer

cdef enum:
    MOST_ATTRIBUTES = 68  # of a word: four, and 32 each of prefixes and suffixes

ctypedef struct Text:  # in UTF-8
    const char* start
    Py_ssize_t size

ctypedef struct TemplatePart:
    int32_t column
    int32_t attribute
    int32_t offset  # from the first part

ctypedef struct Conjunction:
    int32_t first_part
    int32_t n_parts
    int32_t n_keys
    int32_t low  # the least offset at which a key reads it
    int32_t high  # and the greatest

ctypedef struct Key:
    int32_t conjunction
    int32_t rank  # among the keys of that conjunction
    int32_t low  # It reads its conjunction at the offsets from `low` to `high`,
    int32_t high  # which differ only in a bag.


@cython.final
cdef class Plan:
    cdef readonly tuple names  # of the keys
    cdef Buffer keys  # of Key
    cdef Buffer conjunctions  # of Conjunction
    cdef Buffer parts  # of TemplatePart
    cdef Buffer bounds  # int32: the first attribute of each column, and then the number of all
    cdef Py_ssize_t n_keys
    cdef Py_ssize_t n_joining_keys  # These come first, and the bags follow.
    cdef Py_ssize_t n_conjunctions
    cdef Py_ssize_t n_attributes  # These are the first conjunctions.
    cdef Py_ssize_t n_columns
    cdef Py_ssize_t window
    cdef Py_ssize_t n_prefixes
    cdef Py_ssize_t n_suffixes
    cdef Py_ssize_t margin  # how far a template reaches beyond the ends of a sequence
    cdef Py_ssize_t most_entries  # of one token

    cdef number_of(self, template, dict numbers)
    cdef list describe(self, Py_ssize_t column, str word, Text* texts)

    cdef inline const Key* key(self, Py_ssize_t index) noexcept nogil:
        return <Key*>self.keys.data + index

    cdef inline Conjunction* conjunction(self, Py_ssize_t number) noexcept nogil:
        return <Conjunction*>self.conjunctions.data + number

    cdef inline const TemplatePart* parts_of(self, Py_ssize_t number) noexcept nogil:
        return <TemplatePart*>self.parts.data + self.conjunction(number).first_part

    cdef inline Py_ssize_t first_attribute(self, Py_ssize_t column) noexcept:
        return (<int32_t*>self.bounds.data)[column]

    cdef inline Py_ssize_t width(self, Py_ssize_t column) noexcept:
        """Return the number of attributes that a column has."""
        return self.first_attribute(column + 1) - self.first_attribute(column)
