# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
# cython: cdivision=True
"""The scores ``intercept + x @ states`` of words, found without their features ``x``.

Most keys depend on one word alone. So each distinct word gets *rows* of scores, which are the sums
of those keys' weights: a row for each offset at which a token may see the word, and one for each
bag. Its static vector is one more term of its row at the offset 0. Then::

    scores[t] = intercept + the weights of the longer conjunctions around t
                + the sum over the offsets o of rows[word[t + o]][o]
                + for each bag, the sum over its distinct words w of rows[w][bag]

The text in each further column counts as a word too. Words are cached, but every sum has a fixed
order, so the scores of a sequence depend on nothing else.

Sequences are cut into *stretches*, so that the work space does not grow with their length. The
words of many stretches are gathered with the GIL, and then these are scored without it.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t
from libc.string cimport memset

import numpy as np

from skcrf.features._vectorizing._buffers cimport Buffer, prefetch
from skcrf.features._vectorizing._name_table cimport NameTable, Query
from skcrf.features._words._plan cimport MOST_ATTRIBUTES, Conjunction, Key, Plan, TemplatePart, Text
from skcrf.features._words._value_index cimport Search, Slot, Value, ValueIndex, Weight

from skcrf import _simd


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "rows.h"
    #include "each_isa.h"
    #define SKCRF_SUM_ROWS(lanes, ...) SKCRF_DISPATCH(lanes, sum_rows)(__VA_ARGS__)
    """
    void sum_rows "SKCRF_SUM_ROWS"(
        int lanes, double* out, Py_ssize_t n, const double** rows, Py_ssize_t n_rows)

CACHE_BYTES = 2**25  # for the words' rows, and as many for their texts

cdef enum:
    STRETCH = 128  # tokens
    MOST_GATHERED = 4096  # words, which take about a millisecond
    QUEUE_SIZE = 256  # enough look-ups at a time to overlap their cache misses
    AHEAD = 8  # A word's rows are fetched this many tokens before its own.
    SPARE = 8  # doubles after a row, which `sum_rows` may read

# A word points to its rows. Before them, counting backwards, are the ids of its attributes.
ctypedef double* Word

ctypedef struct Task:  # to add the weights of a value to some rows
    Search search
    double* rows

ctypedef struct Stretch:
    Py_ssize_t first_word  # among those gathered
    Py_ssize_t length
    double* scores


cdef inline int32_t* id_of(Word word, Py_ssize_t attribute) noexcept nogil:
    return <int32_t*>word - 1 - attribute


@cython.final
cdef class WordScorer:
    """A cache of words, and space to work in. Only one thread may use it at a time.

    If `vectors` is not None, it gives the static vectors of a list of words, and `vector_weights`
    has their weights, of shape (n_columns, n_labels). After an exception it must not be used again.
    """

    cdef ValueIndex index
    cdef Plan plan
    cdef int lanes
    cdef Py_ssize_t n_labels
    cdef const double[::1] intercept
    cdef object vectors
    cdef object vector_weights  # with a row for each label

    # The cache, which is emptied when it is full. Its first words are the padding of each column,
    # and the others follow the nodes of `table`, in which the owner of a text is its column.
    cdef NameTable table
    cdef double[:, ::1] cache
    cdef Py_ssize_t first_row  # the doubles that a word's ids take
    cdef Py_ssize_t most_text

    # What waits to be scored. A stretch has a word for each column and position, margins too.
    cdef Buffer stretches
    cdef Buffer words
    cdef dict lacking_vectors  # for each new word, its place in the cache

    # The work space.
    cdef Task tasks[QUEUE_SIZE]
    cdef Py_ssize_t n_tasks
    cdef double[::1] conjunction_scores  # of a stretch, with rows for what falls beyond its ends
    cdef Buffer terms  # pointers to the rows that `sum_rows` adds up

    def __cinit__(self, ValueIndex index not None, intercept, vectors, vector_weights):
        cdef Plan plan = index.plan
        self.index = index
        self.plan = plan
        self.lanes = _simd.lanes
        self.n_labels = len(intercept)
        self.intercept = np.append(intercept, np.zeros(SPARE))
        self.vectors = vectors
        self.vector_weights = vector_weights.T.copy()

        cdef Py_ssize_t n_offsets = 2 * plan.window + 1
        cdef Py_ssize_t n_bags = plan.n_keys - plan.n_joining_keys
        self.first_row = (plan.n_attributes + 1) // 2  # Two ids take the space of a double.
        size = self.first_row + (n_offsets + n_bags) * self.n_labels + SPARE
        # However long the rows are, the cache must hold the words of one stretch.
        least_words = plan.n_columns * (STRETCH + 2 * plan.margin + 2)
        self.cache = np.empty((max(CACHE_BYTES // (size * sizeof(double)), least_words), size))
        self.most_text = CACHE_BYTES
        self.table = NameTable()

        self.stretches = Buffer()
        self.words = Buffer()
        self.lacking_vectors = {}
        self.conjunction_scores = np.zeros((STRETCH + 2 * n_offsets) * self.n_labels + SPARE)
        self.terms = Buffer()
        most_terms = 2 + plan.n_columns * n_offsets + 2 * plan.margin
        self.terms.reset(most_terms * sizeof(double*))

        for column in range(plan.n_columns):
            self.describe(self.cached(column), column, None)
        self.finish_tasks()
        # No bag holds the padding.
        self.cache[0, self.first_row + n_offsets * self.n_labels:] = 0

    def score(self, list sequences not None, double[:, ::1] scores not None):
        """Write the scores of sequences of columns to an array of shape (n_tokens, n_labels)."""
        cdef Py_ssize_t start, stop, length
        cdef Py_ssize_t first_token = 0
        cdef tuple columns
        for columns in sequences:
            length = len(<tuple?>columns[0])
            for start in range(0, length, STRETCH):
                stop = min(start + STRETCH, length)
                self.gather(columns, start, stop, &scores[first_token + start, 0])
            first_token += length
        self.score_gathered()

    # With the GIL: from texts to words.

    cdef inline Word cached(self, Py_ssize_t place) noexcept:
        return &self.cache[place, self.first_row]

    cdef int gather(
        self, tuple columns, Py_ssize_t start, Py_ssize_t stop, double* scores
    ) except -1:
        """Add a stretch to those that wait. Score those first, if there is no room for it."""
        cdef Py_ssize_t n_columns = self.plan.n_columns
        cdef Py_ssize_t margin = self.plan.margin
        cdef Py_ssize_t column
        cdef Py_ssize_t n_words = (stop - start + 2 * margin) * n_columns
        cdef bint is_full = (
            n_columns + self.table.n_nodes + n_words > self.cache.shape[0]
            or self.table.text.size > self.most_text
        )
        if is_full or self.words.size > MOST_GATHERED * sizeof(Word):
            self.score_gathered()
        if is_full:
            self.table = NameTable()

        cdef Py_ssize_t first_word = self.words.size // sizeof(Word) + margin * n_columns
        cdef Stretch stretch = Stretch(first_word, stop - start, scores)
        self.stretches.append_bytes(&stretch, sizeof(Stretch))
        cdef Word* words = <Word*>self.words.extend(n_words * sizeof(Word))
        for column in range(n_columns):
            self.find_words(column, columns[column], start - margin, stop + margin, words + column)
        return 0

    cdef int find_words(
        self, Py_ssize_t column, tuple texts, Py_ssize_t start, Py_ssize_t stop, Word* words
    ) except -1:
        """Write the words of one column at some positions, which may lie beyond its ends."""
        cdef Py_ssize_t n_columns = self.plan.n_columns
        cdef Py_ssize_t position, place, new_place
        cdef Query query
        for position in range(start, stop):
            place = column  # Beyond the ends is the padding.
            if 0 <= position < len(texts):
                _holder = self.table.prepare_str(&query, column, texts[position])
                new_place = n_columns + self.table.n_nodes
                place = n_columns + self.table.find(&query, add=True)
                if place == new_place:
                    self.describe(self.cached(place), column, texts[position])
                    if self.vectors is not None and not column:
                        self.lacking_vectors[texts[position]] = place
            words[(position - start) * n_columns] = self.cached(place)
        return 0

    cdef int describe(self, Word word, Py_ssize_t column, str text) except -1:
        """Write the ids of a new word, and add the tasks that fill its rows."""
        cdef Text texts[MOST_ATTRIBUTES]
        cdef Query queries[MOST_ATTRIBUTES]
        cdef NameTable ids = self.index.ids
        cdef Py_ssize_t first = self.plan.first_attributes[column]
        cdef Py_ssize_t width = self.plan.widths[column]
        cdef Py_ssize_t i
        cdef int32_t found
        _holders = self.plan.describe(column, text, texts)
        for i in range(width):
            ids.prepare(&queries[i], 0, texts[i].start, texts[i].size)
        memset(word - self.first_row, 0, self.cache.strides[0])
        for i in range(width):
            ids.prefetch_node(&queries[i])
        for i in range(width):
            found = ids.find(&queries[i], add=False)
            id_of(word, first + i)[0] = found
            if found >= 0:
                self.add_task(first + i, found, word)
        return 0

    cdef int add_vectors(self) except -1:
        """Add each new word's vector, times its weights, to the word's row at the offset 0."""
        vectors = self.vectors(list(self.lacking_vectors)).astype(float)
        # BLAS would round a word's product by the words that happen to come with it.
        cdef const double[:, :] products = np.einsum("wc,lc->wl", vectors, self.vector_weights)
        cdef Py_ssize_t i, label
        self.finish_tasks()
        for i, place in enumerate(self.lacking_vectors.values()):
            row = self.cached(place) + self.plan.window * self.n_labels
            for label in range(self.n_labels):
                row[label] += products[i, label]
        self.lacking_vectors.clear()
        return 0

    cdef int score_gathered(self) except -1:
        """Write the scores of all the stretches that wait."""
        cdef const Stretch* stretches = <Stretch*>self.stretches.data
        cdef Py_ssize_t i
        if self.lacking_vectors:
            self.add_vectors()
        with nogil:
            for i in range(self.stretches.size // sizeof(Stretch)):
                self.score_conjunctions(&stretches[i])
                self.sum_terms(&stretches[i])
        self.stretches.size = 0
        self.words.size = 0
        return PyErr_CheckSignals()

    # Without the GIL: from words to scores.

    cdef inline void add_task(self, int32_t conjunction, Value value, double* rows) noexcept nogil:
        if self.n_tasks == QUEUE_SIZE:
            self.finish_tasks()
        self.index.prepare(&self.tasks[self.n_tasks].search, conjunction, value)
        self.tasks[self.n_tasks].rows = rows
        self.n_tasks += 1

    cdef void finish_tasks(self) noexcept nogil:
        """Add the weights of the values that wait, in the order in which they came."""
        cdef const Weight* weights = self.index.weights
        cdef Slot* slot
        cdef double* rows
        cdef size_t i, k
        # The first pass finds the weights and asks for both their ends, and the second adds them.
        for i in range(self.n_tasks):
            slot = self.index.find(&self.tasks[i].search, add=False)
            self.tasks[i].search.slot = slot
            prefetch(&weights[slot[0].first_weight])
            prefetch(&weights[slot[1].first_weight])
        for i in range(self.n_tasks):
            slot = self.tasks[i].search.slot
            rows = self.tasks[i].rows
            for k in range(slot[0].first_weight, slot[1].first_weight):
                rows[weights[k].place] += weights[k].value
        self.n_tasks = 0

    cdef inline double* conjunction_row(self, Py_ssize_t position) noexcept nogil:
        return &self.conjunction_scores[(2 * self.plan.window + position) * self.n_labels]

    cdef void score_conjunctions(self, const Stretch* stretch) noexcept nogil:
        """Sum the weights of the conjunctions of several parts, for each token of a stretch."""
        cdef const Word* words = <Word*>self.words.data + stretch.first_word
        cdef const TemplatePart* parts
        cdef Conjunction conjunction
        cdef Py_ssize_t n_columns = self.plan.n_columns
        cdef Py_ssize_t number, position, i
        cdef int32_t part_id
        cdef Value value
        cdef Word word
        memset(self.conjunction_row(0), 0, stretch.length * self.n_labels * sizeof(double))
        for number in range(self.plan.n_attributes, self.plan.n_conjunctions):
            conjunction = self.plan.conjunctions[number]
            parts = &self.plan.parts[conjunction.first_part]
            for position in range(conjunction.low, stretch.length + conjunction.high):
                value = 0
                for i in range(conjunction.n_parts):
                    word = words[(position + parts[i].offset) * n_columns + parts[i].column]
                    part_id = id_of(word, parts[i].attribute)[0]
                    value = self.index.extended(number, value, part_id, add=False)
                self.add_task(number, value, self.conjunction_row(position))
        self.finish_tasks()

    cdef void sum_terms(self, const Stretch* stretch) noexcept nogil:
        """Write the scores of a stretch, by the formula at the top."""
        cdef const Word* words = <Word*>self.words.data + stretch.first_word
        cdef const Word* last_word = <Word*>(self.words.data + self.words.size) - 1
        cdef const double** terms = <const double**>self.terms.data
        cdef Py_ssize_t n = self.n_labels
        cdef Py_ssize_t n_columns = self.plan.n_columns
        cdef Py_ssize_t window = self.plan.window
        cdef Py_ssize_t first_bag = self.plan.n_joining_keys
        cdef Py_ssize_t t, i, row, column, index, offset, n_terms
        cdef const Key* bag
        cdef Word coming
        terms[0] = &self.intercept[0]
        for t in range(stretch.length):
            coming = words[min(AHEAD * n_columns, last_word - words)]
            for i in range(0, self.cache.shape[1] - self.first_row, 8):  # a cache line at a time
                prefetch(coming + i)

            terms[1] = self.conjunction_row(t)
            n_terms = 2
            for row in range(2 * window + 1):
                for column in range(n_columns):
                    terms[n_terms] = words[(row - window) * n_columns + column] + row * n
                    n_terms += 1
            for index in range(first_bag, self.plan.n_keys):
                bag = &self.plan.keys[index]
                row = 2 * window + 1 + index - first_bag
                for offset in range(bag.low, bag.high + 1):
                    # The term goes last, and stays only if the bag has not had its word.
                    terms[n_terms] = words[offset * n_columns] + row * n
                    n_terms += is_first_in_bag(bag, words, offset, n_columns)
            sum_rows(self.lanes, stretch.scores + t * n, n, terms, n_terms)
            words += n_columns  # So they always start at the token.


cdef inline bint is_first_in_bag(
    const Key* bag, const Word* words, Py_ssize_t offset, Py_ssize_t n_columns
) noexcept nogil:
    """Return whether the word at an offset has a value that none before it in the bag has.

    Values that the model lacks all have one id, but their rows are 0 anyway.
    """
    cdef int32_t own_id = id_of(words[offset * n_columns], bag.conjunction)[0]
    cdef bint is_first = True
    cdef Py_ssize_t earlier
    for earlier in range(bag.low, offset):
        is_first &= id_of(words[earlier * n_columns], bag.conjunction)[0] != own_id
    return is_first
