# cython: auto_pickle=False
"""The entries of a gazetteer in one sorted array of bytes, which is searched as it was saved.

The entries that begin with some text are a range of the array, and each further byte of the text
narrows that range. So the array serves as a trie that nobody has to build.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memcmp

import numpy as np

from skcrf._saving.state import damaged

cdef enum:
    END = 0xFF  # It follows each entry. UTF-8 never has this byte, and it sorts last.


def packed(entries):
    """Return the array for some entries, each of which is bytes without `END`."""
    return np.frombuffer(b"".join(sorted({entry + b"\xff" for entry in entries})), np.uint8)


cdef class Entries:
    """Searches an array that `packed` returned."""

    cdef const uint8_t[::1] text
    cdef const Py_ssize_t[::1] starts  # where each entry starts, and then where the last stops
    cdef readonly Py_ssize_t longest  # bytes

    def __cinit__(self, text):
        starts = np.append(0, np.flatnonzero(text == END) + 1)
        self.text = text
        self.starts = starts
        self.longest = np.diff(starts).max(initial=0)

        cdef Py_ssize_t i, size
        if starts[-1] != len(text):
            raise damaged("gazetteers", "has an entry that is cut short")
        for i in range(1, len(starts) - 1):
            # No entry begins with another, since both have an `END`. So one size serves for both.
            size = self.starts[i + 1] - self.starts[i]
            if memcmp(&self.text[self.starts[i - 1]], &self.text[self.starts[i]], size) >= 0:
                raise damaged("gazetteers", "has entries that are out of order")

    def match_lengths(self, list words not None):
        """Find every run of the words, which are bytes, that spells an entry.

        Return three lists, with the number of words in the longest match that starts at each word,
        that ends at it, and that has it inside. An empty word can only be inside a match.
        """
        cdef Py_ssize_t start, last, inner, low, high, depth, length
        cdef uint8_t byte
        starting = [0] * len(words)
        ending = starting.copy()
        inside = starting.copy()
        for start in range(len(words)):
            # The entries from `low` up to `high` begin with the `depth` bytes that were read.
            low = depth = length = 0
            high = len(self.starts) - 1
            for last in range(start, len(words)):
                word = <bytes?>words[last]
                for byte in word:
                    low = self.bisect(low, high, depth, byte)
                    high = self.bisect(low, high, depth, byte + 1)
                    depth += 1
                if low == high or not depth:
                    break
                if word and self.text[self.starts[high - 1] + depth] == END:
                    length = last + 1 - start
                    ending[last] = ending[last] or length  # An earlier start gave a longer one.
            starting[start] = length
            for inner in range(start + 1, start + length - 1):
                inside[inner] = max(inside[inner], length)
        return starting, ending, inside

    cdef Py_ssize_t bisect(
        self, Py_ssize_t low, Py_ssize_t high, Py_ssize_t depth, int byte
    ) except -1:
        """Return the first entry of the range that has at least this byte at `depth`, or `high`."""
        cdef Py_ssize_t middle
        while low < high:
            middle = (low + high) // 2
            if self.text[self.starts[middle] + depth] < byte:
                low = middle + 1
            else:
                high = middle
        return low
