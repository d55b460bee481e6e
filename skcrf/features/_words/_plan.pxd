"""What the other kernels see of a `Plan`."""

cimport cython
from libc.stdint cimport int32_t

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
    int32_t low  # the least offset at which a key starts to read it
    int32_t high  # and the greatest

ctypedef struct Key:
    int32_t conjunction
    int32_t rank  # among the keys of that conjunction
    int32_t low  # It reads its conjunction at the offsets from `low` to `high`,
    int32_t high  # which differ only in a bag.


@cython.final
cdef class Plan:
    cdef readonly tuple names  # of the keys
    cdef const int32_t[::1] widths  # the number of attributes that each column has
    cdef const int32_t[::1] first_attributes  # of each column
    cdef const Key[::1] keys
    cdef const Conjunction[::1] conjunctions
    cdef const TemplatePart[::1] parts  # of all the conjunctions, end to end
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

    cdef list describe(self, Py_ssize_t column, str word, Text* texts)
