# cython: auto_pickle=False
"""The entries of a gazetteer in one sorted array of bytes, which is searched as it was saved.

The entries that begin with some text are a range of the array, and each further word of the text
narrows that range. So the array serves as a trie that nobody has to build.
"""

from libc.stdint cimport uint8_t
from libc.string cimport memcmp

import numpy as np

from skcrf._saving.state import damaged

cdef enum:
    END = 0xFF  # It follows each entry. UTF-8 never has this byte, and it sorts last.
    LONGEST_TOLD = 5  # tokens; the features do not tell longer matches apart

ctypedef struct Marks:  # what a gazetteer says of a token, in the order of `gazetteer_attributes`
    char tag  # in the scheme BILOU, for the leftmost longest matches
    # Each of these is a digit: the number of tokens in the longest match that
    char starts  # starts at the token,
    char ends  # ends at it,
    char inside  # and has it inside.


cdef inline str as_text(const Marks* marks):
    # Most tokens are in no match, and they share one string.
    return "O000" if memcmp(marks, b"O000", 4) == 0 else (<char*>marks)[:4].decode("ascii")


cdef class Entries:
    """Searches an array that `spelling.pack` made."""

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

    def marks(self, list words not None):
        """Find every run of the words, which are bytes, that spells an entry.

        Return the `Marks` of each word as a string. An empty word can only be inside a match.
        """
        cdef Py_ssize_t i, start, last, inner, low, high, depth, length
        cdef Py_ssize_t n_tagged = 0  # the words up to the end of the last match that got tags
        letters = bytearray(b"O000") * len(words)
        cdef Marks* marks = <Marks*><char*>letters
        for start in range(len(words)):
            # The entries from `low` up to `high` begin with the `depth` bytes that were read.
            low = depth = length = 0
            high = len(self.starts) - 1
            for last in range(start, len(words)):
                word = <bytes?>words[last]
                high = self.bisect(low, high, depth, word, 1)
                if low == high or self.compare(high - 1, depth, word) or not (depth or word):
                    break
                low = self.bisect(low, high, depth, word, 0)
                depth += len(word)
                if word and self.text[self.starts[high - 1] + depth] == END:
                    length = last + 1 - start
                    marks[start].starts = c"0" + min(length, LONGEST_TOLD)
                    marks[last].ends = max(marks[last].ends, marks[start].starts)
            last = start + length - 1
            for inner in range(start + 1, last):
                marks[inner].inside = max(marks[inner].inside, marks[start].starts)
            if length and start >= n_tagged:
                for inner in range(start, last):
                    marks[inner].tag = c"B" if inner == start else c"I"
                marks[last].tag = c"U" if last == start else c"L"
                n_tagged = last + 1
        return tuple([as_text(&marks[i]) for i in range(len(words))])

    cdef inline int compare(self, Py_ssize_t entry, Py_ssize_t depth, bytes word) noexcept:
        """Compare an entry's bytes from `depth` on with a word: 0 if they begin with it."""
        cdef const uint8_t* text = &self.text[self.starts[entry] + depth]
        cdef uint8_t byte
        for byte in word:  # No word has an `END`, so this never reads past the entry.
            if text[0] != byte:
                return text[0] - byte
            text += 1
        return 0

    cdef Py_ssize_t bisect(
        self, Py_ssize_t low, Py_ssize_t high, Py_ssize_t depth, bytes word, int least
    ) noexcept:
        """Return the first entry of the range for which `compare` is at least this, or `high`."""
        cdef Py_ssize_t middle
        while low < high:
            middle = (low + high) // 2
            if self.compare(middle, depth, word) < least:
                low = middle + 1
            else:
                high = middle
        return low
