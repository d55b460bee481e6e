# cython: boundscheck=False, wraparound=False, auto_pickle=False, cdivision=True
"""The templates as the kernels read them, and the attributes of a word.

Dicts, training and tagging all get their attributes here. Saved models depend on every detail.

A *conjunction* is a template without its place: ``lower[-1]|lower`` and ``lower|lower[+1]`` are
one conjunction, read at the offsets -1 and 0. Each attribute is a conjunction too, with one part.
The keys that share a conjunction share the work of finding its value at each position.
"""

cimport cython
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_4BYTE_KIND, PyUnicode_DecodeUTF8, PyUnicode_FromKindAndData
from libc.stdint cimport INT32_MAX

from skcrf.features._vectorizing._buffers cimport PyUnicode_IS_COMPACT_ASCII, as_utf8

from itertools import accumulate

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
        self.names = names
        self.keys = Buffer()
        self.conjunctions = Buffer()
        self.parts = Buffer()
        self.n_keys = len(templates)
        self.n_joining_keys = self.n_keys - n_bags
        self.n_columns = len(widths)
        self.window = window
        self.n_prefixes = n_prefixes
        self.n_suffixes = n_suffixes
        self.n_attributes = sum(widths)
        self.bounds = Buffer()
        for bound in accumulate(widths, initial=0):
            self.bounds.append_int32(bound)
        if max(widths) > MOST_ATTRIBUTES:
            raise ValueError(f"A word can have at most {MOST_ATTRIBUTES} attributes.")

        # The attributes come first, so each has the same number as a conjunction.
        numbers = {}
        for attribute in range(self.n_attributes):
            self.number_of([(attribute, 0)], numbers)

        cdef Key key
        cdef Conjunction* conjunction
        for index, template in enumerate(templates):
            offsets = [offset for _, offset in template]
            key.low = key.high = offsets[0]
            if index >= self.n_joining_keys:  # A bag reads one attribute, at several offsets.
                key.high = max(offsets)
                template = template[:1]
            key.conjunction = self.number_of(template, numbers)
            conjunction = self.conjunction(key.conjunction)
            key.rank = conjunction.n_keys
            self.keys.append_bytes(&key, sizeof(Key))
            conjunction.n_keys += 1
            conjunction.low = min(conjunction.low, key.low)
            conjunction.high = max(conjunction.high, key.high)
            self.margin = max(self.margin, *map(abs, offsets))
            self.most_entries += key.high - key.low + 1

    cdef number_of(self, template, dict numbers):
        """Return the number of a template's conjunction, which is added if it is new."""
        cdef Conjunction conjunction
        cdef TemplatePart part
        parts = tuple([(attribute, offset - template[0][1]) for attribute, offset in template])
        if parts not in numbers:
            numbers[parts] = self.n_conjunctions
            self.n_conjunctions += 1
            conjunction = Conjunction(
                first_part=self.parts.size // sizeof(TemplatePart),
                n_parts=len(parts),
                n_keys=0,
                low=INT32_MAX,
                high=-INT32_MAX,
            )
            self.conjunctions.append_bytes(&conjunction, sizeof(Conjunction))
            for attribute, offset in parts:
                column = 0
                while attribute >= self.first_attribute(column + 1):
                    column += 1
                part = TemplatePart(column, attribute, offset)
                self.parts.append_bytes(&part, sizeof(TemplatePart))
        return numbers[parts]

    def attributes(self, Py_ssize_t column, str word not None):
        """Return the attributes of a text in this column, as strings."""
        cdef Text texts[MOST_ATTRIBUTES]
        _holders = self.describe(column, word, texts)
        return tuple([decoded(texts[i]) for i in range(self.width(column))])

    cdef list describe(self, Py_ssize_t column, str word, Text* texts):
        """Point `texts` at the attributes of a text, and return the objects that own their bytes.

        None stands for the padding. An affix is a part of the text of ``lower``, and not a copy.
        """
        cdef Py_ssize_t i, size
        if word is None:
            return pointed_at([PADDING] * self.width(column), texts)
        if column:  # The text of a gazetteer has a character for each attribute.
            is_gazetteer = self.width(column) > 1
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
            return pointed_at([escaped(decoded(texts[i])) for i in range(self.width(0))], texts)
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
