"""How the weights of a value are looked up. `_value_index.pyx` describes the index.

The table is larger than the cache. So a caller with many values takes each step for all of them
before the next: `prepare`, then `find`, and then it reads the weights.
"""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from skcrf.features._vectorizing._buffers cimport mix, prefetch
from skcrf.features._vectorizing._name_table cimport NameTable
from skcrf.features._words._plan cimport Plan, Text

# The lower half of a value is the id of its last part. The upper half is 0 if it has no other part,
# and the id of the other if it has two. If it has more, all but the last are a value of their own,
# and the upper half is 2**31 plus the number of its slot. So equal numbers mean equal texts.
ctypedef uint64_t Value

cdef packed struct Weight:
    double value
    int32_t place

ctypedef struct Slot:
    Value value  # or 0 if the slot is free
    int32_t conjunction
    uint32_t first_weight  # Its weights end where those of the next slot start.

ctypedef struct Search:
    Value value
    int32_t conjunction
    Slot* slot


@cython.final
cdef class ValueIndex:
    cdef Plan plan
    cdef NameTable ids  # The id of a text is its node there, under the owner 0.
    cdef Slot* slots
    cdef uint64_t n_slots
    cdef Weight* weights
    cdef uint8_t[::1] memory  # The two pointers lead into it.

    cdef add_values(self, tree, const int32_t[::1] keys, const int32_t[::1] n_weights)
    cdef bint prepare_text(self, Search* search, int32_t conjunction, Text text) except -1

    cdef inline void prepare(self, Search* search, int32_t conjunction, Value value) noexcept nogil:
        # The product takes 32 bits of the hash to the range of the slots, without a division.
        search.slot = self.slots + ((mix(mix(value) + conjunction) >> 32) * self.n_slots >> 32)
        search.conjunction = conjunction
        search.value = value
        prefetch(search.slot)
        prefetch(search.slot + 2)

    cdef inline Slot* find(self, const Search* search, bint add) noexcept nogil:
        """Return the slot of a value. If there is none, add it or return a free one."""
        cdef Slot* slot = search.slot
        # With `and` and `or` there would be three branches that the processor cannot predict.
        while (slot.value != 0) & (
            (slot.value != search.value) | (slot.conjunction != search.conjunction)
        ):
            slot = slot + 1 if slot + 1 < self.slots + self.n_slots else self.slots
        if add:
            slot.value = search.value
            slot.conjunction = search.conjunction
        return slot

    cdef inline Value extended(
        self, int32_t conjunction, Value value, uint32_t part, bint add
    ) noexcept nogil:
        """Return a value with one more part. The value without any is 0."""
        cdef Search search
        if value >> 32:
            self.prepare(&search, conjunction, value)
            value = 0x80000000ULL + (self.find(&search, add) - self.slots)
        return value << 32 | part
