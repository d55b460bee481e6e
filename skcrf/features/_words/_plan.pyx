# cython: boundscheck=False, initializedcheck=False, auto_pickle=False
"""The templates as the kernels read them, and the attributes of a word.

Dicts, training and tagging all get their attributes here. Saved models depend on every detail.

A *conjunction* is a template without its place: ``lower[-1]|lower`` and ``lower|lower[+1]`` are
one conjunction, read at the offsets -1 and 0. Each attribute is a conjunction too, with one part.
The keys that share a conjunction share the work of finding its value at each position.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_DecodeUTF8, PyUnicode_FromKindAndData

from skcrf.features._vectorizing._buffers cimport PyUnicode_IS_COMPACT_ASCII, as_utf8

import numpy as np

from skcrf.features._words.templates import PADDING, SEPARATOR, class_of, composed, escaped, folded

cdef enum:
    LONGEST_RUN = 5  # in a pattern; it tells a year from a five-digit postcode
    NO_CLASS = -1

cdef Py_UCS4 SEPARATOR_CHARACTER = SEPARATOR

# The class of each code point, or 0 until it is first met. Pages that stay 0 take no memory.
cdef int32_t classes[0x110000]


@cython.final
cdef class Plan:
    """Keys and their templates, for columns that have `widths` attributes. It never changes.

    A template is a list of (attribute, offset). The attributes are numbered through the columns:
    first those that `word_attributes` names, then one for each extra column, and then those of each
    gazetteer's column. The last `n_bags` keys take each distinct part that lies within the
    sequence, and the others join their parts.
    """

    def __cinit__(self, names, templates, n_bags, widths, window, n_prefixes, n_suffixes):
        if max(widths) > MOST_ATTRIBUTES:
            raise ValueError(f"A word can have at most {MOST_ATTRIBUTES} attributes.")
        self.names = names
        self.n_keys = len(templates)
        self.n_joining_keys = self.n_keys - n_bags
        self.n_columns = len(widths)
        self.n_attributes = sum(widths)
        self.widths = np.array(widths, np.int32)
        self.first_attributes = np.cumsum([0, *widths], dtype=np.int32)
        self.window = window
        self.n_prefixes = n_prefixes
        self.n_suffixes = n_suffixes
        self.margin = max([abs(offset) for template in templates for _, offset in template])

        # A conjunction is known by its parts, and has the offset of each key that reads it. The
        # attributes come first, so each has the same number as a conjunction.
        readers = {((attribute, 0),): [] for attribute in range(self.n_attributes)}
        keys = []
        for index, template in enumerate(templates):
            _, low = template[0]
            high = low
            if index >= self.n_joining_keys:  # A bag reads one attribute, at several offsets.
                _, high = template[-1]
                template = template[:1]
            parts = tuple([(attribute, offset - low) for attribute, offset in template])
            offsets = readers.setdefault(parts, [])
            keys.append((list(readers).index(parts), len(offsets), low, high))
            offsets.append(low)
            self.most_entries += high - low + 1

        column_of = np.repeat(range(self.n_columns), widths)
        conjunctions = []
        all_parts = []
        for parts, offsets in readers.items():
            reach = min(offsets, default=0), max(offsets, default=0)
            conjunctions.append((len(all_parts), len(parts), len(offsets), *reach))
            all_parts += [(column_of[attribute], attribute, offset) for attribute, offset in parts]
        self.n_conjunctions = len(conjunctions)
        # Each tuple has the fields of its struct, in order.
        self.keys = np.array(keys, "i4,i4,i4,i4")
        self.conjunctions = np.array(conjunctions, "i4,i4,i4,i4,i4")
        self.parts = np.array(all_parts, "i4,i4,i4")

    def attributes(self, Py_ssize_t column, str word not None):
        """Return the attributes of a text in this column, as strings."""
        cdef Text texts[MOST_ATTRIBUTES]
        _holders = self.describe(column, word, texts)
        return tuple([decoded(texts[i]) for i in range(self.widths[column])])

    cdef list describe(self, Py_ssize_t column, str word, Text* texts):
        """Point `texts` at the attributes of a text, and return the objects that own their bytes.

        None stands for the padding. An affix is a part of the text of ``lower``, and not a copy.
        """
        cdef Py_ssize_t i, size
        if word is None:
            return pointed_at([PADDING] * self.widths[column], texts)
        if column:  # The text of a gazetteer has a character for each attribute.
            is_gazetteer = self.widths[column] > 1
            return pointed_at(list(word) if is_gazetteer else [escaped(composed(word))], texts)

        cdef str lower
        if PyUnicode_IS_COMPACT_ASCII(word):  # a short cut to the same values
            lower = word.lower()
        else:
            word = composed(word)
            lower = folded(word)
        holders = pointed_at([word, lower, shape(word, 1), shape(word, LONGEST_RUN)], texts)

        # Each affix has one character more than the last, until it is the whole text.
        cdef Text whole = texts[1]
        cdef Text* affix = texts + 4
        size = 0
        for i in range(self.n_prefixes):
            size += size < whole.size
            while size < whole.size and continues_character(whole.start[size]):
                size += 1
            affix[i] = Text(whole.start, size)
        affix += self.n_prefixes
        size = 0
        for i in range(self.n_suffixes):
            size += size < whole.size
            while size < whole.size and continues_character(whole.start[whole.size - size]):
                size += 1
            affix[i] = Text(whole.start + whole.size - size, size)

        if SEPARATOR_CHARACTER in word or "\\" in word or PADDING in lower:
            return pointed_at([escaped(decoded(texts[i])) for i in range(self.widths[0])], texts)
        return holders


cdef inline bint continues_character(char byte) noexcept:
    """In UTF-8, a byte that starts with the bits 10 is not the first of its character."""
    return byte & 0xC0 == 0x80


cdef list pointed_at(list strings, Text* texts):
    """Point `texts` at the UTF-8 of some strings. In the list, put the owners of those bytes."""
    for i in range(len(strings)):
        strings[i] = as_utf8(strings[i], &texts[i].start, &texts[i].size)
    return strings


cdef str decoded(Text text):
    return PyUnicode_DecodeUTF8(text.start, text.size, "surrogatepass")


cdef str shape(str word, Py_ssize_t longest_run):
    """Return the classes of a word's characters, with each run cut to this length."""
    cdef Py_UCS4 character
    cdef int32_t kind
    cdef int32_t previous = NO_CLASS
    cdef Py_ssize_t run = 0
    cdef Py_ssize_t n_kept = 0
    space = PyBytes_FromStringAndSize(NULL, len(word) * sizeof(kind))
    cdef int32_t* kept = <int32_t*><char*>space
    for character in word:
        if not classes[character]:
            letter = class_of(character)
            classes[character] = ord(letter) if letter else NO_CLASS
        kind = classes[character]
        if kind != NO_CLASS:
            run = run + 1 if kind == previous else 1
            previous = kind
            kept[n_kept] = kind
            n_kept += run <= longest_run
    return PyUnicode_FromKindAndData(PyUnicode_4BYTE_KIND, kept, n_kept)
