# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
# cython: cdivision=True
"""The features that templates give to words, found with no dict and no string for a token.

Each distinct value of a conjunction, such as ``in|new``, has a *record* of int32, and is known by
where that starts. The record has a *cell* for each key of that conjunction, which holds the node of
the feature in the tree that is returned, or 0 until the feature is first met. Before its cells, the
record of an attribute says where its text is. A sequence takes three steps:

1. `find_attributes` gives each position the records of its word's attributes. A distinct word is
   described only once.
2. `find_conjunction` does the same for each longer conjunction. It looks a value up by the records
   of its parts, so it joins no text.
3. `add_token` reads a cell for each key. Only a new feature has its text spelled out.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t
from libc.string cimport memset

import numpy as np

from skcrf.features._vectorizing._buffers cimport Buffer, as_utf8, prefetch
from skcrf.features._vectorizing._name_table cimport NameTable, Query, refuse_too_much_text
from skcrf.features._words._plan cimport MOST_ATTRIBUTES, Conjunction, Key, Plan, TemplatePart, Text

from skcrf._data.ragged import offsets_of
from skcrf.features._vectorizing import values
from skcrf.features._vectorizing.tree import Tree
from skcrf.features._words.templates import SEPARATOR

cdef uint8_t NESTED = values.NESTED
cdef uint8_t STRING = values.STRING
cdef uint8_t VALUE = values.VALUE
cdef char SEPARATOR_BYTE = ord(SEPARATOR)
cdef object UINT8 = np.dtype(np.uint8)
cdef object INT32 = np.dtype(np.int32)

cdef enum:  # the places in the record of an attribute
    TEXT_START
    TEXT_SIZE
    FIRST_CELL


def tabulate(Plan plan not None, list sequences not None, Py_ssize_t longest):
    """Return offsets, indptr and indices for the tokens, and the tree of the indices' nodes.

    A sequence is a tuple of columns. The tree has the root, the keys, and then the values as they
    are met. A text of more than `longest` bytes may be replaced by another that is too long, so
    that a huge word takes little memory.
    """
    offsets = offsets_of([len(columns[0]) for columns in sequences])
    cdef Tabulation work = Tabulation(plan, offsets[len(sequences)], longest)
    try:
        for columns in sequences:
            if len(columns[0]):
                work.add_sequence(columns)
    except values.BadInput as error:
        raise error.located() from None
    tree = Tree(
        work.text.array(UINT8),
        work.lengths.array(INT32),
        work.parents.array(INT32),
        work.kinds.array(UINT8),
    )
    return offsets, work.indptr.base, work.indices.base[:work.indptr[work.n_rows]], tree


cdef inline int32_t index_of_end(Buffer numbers) except -1:
    """Return the index that the next int32 in a buffer will have."""
    if numbers.size // sizeof(int32_t) > INT32_MAX:
        refuse_too_much_text()
    return numbers.size // sizeof(int32_t)


@cython.final
cdef class Tabulation:
    """The state of one call, so that threads share nothing and no word outlasts the call."""

    cdef Plan plan
    cdef Py_ssize_t longest
    cdef dict long_texts  # a number for each text that is longer

    # The result: a row of nodes for each token, and the four arrays of their `Tree`.
    cdef int64_t[::1] indptr
    cdef int32_t[::1] indices  # with room for the most that the tokens can have
    cdef Py_ssize_t n_rows
    cdef Buffer text, lengths, parents, kinds

    # The table has the distinct values, whose owner is their conjunction, and the distinct words,
    # whose owner is -1 less their column. In the place of its feature, a node says where the
    # value's record starts, or the word's description.
    cdef NameTable table
    cdef Buffer records
    cdef Buffer descriptions  # the records of the attributes: of the padding, and of each word

    # The current sequence. `grid` has a record for each position, margins too, and conjunction.
    cdef Py_ssize_t length
    cdef Buffer grid
    cdef Buffer word_queries, queries, query_texts  # work space

    def __cinit__(self, Plan plan not None, Py_ssize_t n_tokens, Py_ssize_t longest):
        self.plan = plan
        self.longest = longest
        self.long_texts = {}
        self.indptr = np.zeros(n_tokens + 1, np.int64)
        self.indices = np.empty(n_tokens * plan.most_entries, INT32)
        self.text = Buffer()
        self.lengths = Buffer()
        self.parents = Buffer()
        self.kinds = Buffer()
        # The table's size is a guess, which spares it most of its growing.
        self.table = NameTable(min(n_tokens * plan.n_conjunctions, (1 << 20) - 1))
        self.records = Buffer()
        self.descriptions = Buffer()
        self.grid = Buffer()
        self.word_queries = Buffer()
        self.queries = Buffer()
        self.query_texts = Buffer()

        for column in range(plan.n_columns):
            self.describe(column, None)
        self.add_node(0, NESTED, 0)
        for name in plan.names:
            key = name.encode("utf-8", "surrogatepass")
            self.text.append_bytes(<char*>key, len(key))
            self.add_node(0, 0, len(key))

    cdef int add_sequence(self, columns) except -1:
        cdef Plan plan = self.plan
        cdef Py_ssize_t column, conjunction, position
        self.length = len(columns[0])
        self.grid.reset((self.length + 2 * plan.margin) * plan.n_conjunctions * sizeof(int32_t))
        for column in range(plan.n_columns):
            self.find_attributes(column, columns[column])
        for conjunction in range(plan.n_attributes, plan.n_conjunctions):
            self.find_conjunction(conjunction)
        for position in range(self.length):
            self.add_token(position)
            PyErr_CheckSignals()
        return 0

    cdef inline int32_t* grid_at(self, Py_ssize_t position) noexcept:
        """Return the records of all the conjunctions at a position."""
        return <int32_t*>self.grid.data + (position + self.plan.margin) * self.plan.n_conjunctions

    cdef inline int32_t* record(self, int32_t index) noexcept:
        return <int32_t*>self.records.data + index

    cdef inline object prepare(self, Query* query, int32_t owner, Text text):
        """Prepare the look-up of a text. Return the owner of its substitute, if it has one."""
        holder = None
        if text.size > self.longest:
            # Its substitute is too long to be known as well, and differs from those of others.
            number = self.long_texts.setdefault(text.start[:text.size], len(self.long_texts))
            holder = as_utf8(str(number).zfill(self.longest + 1), &text.start, &text.size)
        self.table.prepare(query, owner, text.start, text.size)
        return holder

    cdef inline int32_t record_of(self, const Query* query) except -1:
        """Return the index of a value's record, which is added if the value is new."""
        cdef int32_t node = self.table.find(query, add=True)
        cdef Py_ssize_t index = self.table.nodes[node].feature
        cdef Py_ssize_t n_cells, n_bytes
        if index < 0:
            index = index_of_end(self.records)
            n_cells = self.plan.conjunctions[query.name.owner].n_keys
            n_bytes = (FIRST_CELL + n_cells) * sizeof(int32_t)
            memset(self.records.extend(n_bytes), 0, n_bytes)
            self.table.nodes[node].feature = index
            if query.name.owner < self.plan.n_attributes:
                self.record(index)[TEXT_START] = self.table.nodes[node].start
                self.record(index)[TEXT_SIZE] = query.name.length
        return index

    cdef int find_attributes(self, Py_ssize_t column, tuple words) except -1:
        """Fill in the grid for the attributes of a column."""
        cdef Py_ssize_t first = self.plan.first_attributes[column]
        cdef Py_ssize_t width = self.plan.widths[column]
        cdef Py_ssize_t margin = self.plan.margin
        cdef Query* queries = <Query*>self.word_queries.reset(self.length * sizeof(Query))
        cdef Py_ssize_t position, i
        cdef int32_t node, start
        cdef const int32_t* description
        # The list keeps the texts of the queries alive.
        _holders = [
            self.table.prepare_str(&queries[i], -1 - column, words[i]) for i in range(self.length)
        ]
        for i in range(self.length):
            self.table.prefetch_node(&queries[i])
        for position in range(-margin, self.length + margin):
            start = first  # Beyond the ends is the padding, whose description comes first.
            if 0 <= position < self.length:
                node = self.table.find(&queries[position], add=True)
                start = self.table.nodes[node].feature
                if start < 0:
                    start = self.describe(column, words[position])
                    self.table.nodes[node].feature = start
            description = <int32_t*>self.descriptions.data + start
            for i in range(width):
                self.grid_at(position)[first + i] = description[i]
                prefetch(self.record(description[i]))
        return 0

    cdef int32_t describe(self, Py_ssize_t column, str word) except -1:
        """Append the records of a word's attributes to `descriptions`; return where they start."""
        cdef Py_ssize_t first = self.plan.first_attributes[column]
        cdef Py_ssize_t width = self.plan.widths[column]
        cdef Text texts[MOST_ATTRIBUTES]
        cdef Query queries[MOST_ATTRIBUTES]
        cdef int32_t start = index_of_end(self.descriptions)
        cdef Py_ssize_t i
        _holders = self.plan.describe(column, word, texts)
        _substitutes = [self.prepare(&queries[i], first + i, texts[i]) for i in range(width)]
        for i in range(width):
            self.table.prefetch_node(&queries[i])
        for i in range(width):
            self.descriptions.append_int32(self.record_of(&queries[i]))
        return start

    cdef int find_conjunction(self, Py_ssize_t number) except -1:
        """Fill in the grid for a conjunction of several parts, wherever some key will read it."""
        cdef Conjunction conjunction = self.plan.conjunctions[number]
        cdef const TemplatePart* parts = &self.plan.parts[conjunction.first_part]
        cdef Py_ssize_t n_positions = self.length + conjunction.high - conjunction.low
        cdef Py_ssize_t text_size = conjunction.n_parts * sizeof(int32_t)
        cdef Py_ssize_t i, j
        cdef int32_t record
        cdef Query* queries = <Query*>self.queries.reset(n_positions * sizeof(Query))
        cdef int32_t* text = <int32_t*>self.query_texts.reset(n_positions * text_size)
        # The "text" of a value is the records of its parts.
        for i in range(n_positions):
            for j in range(conjunction.n_parts):
                text[i * conjunction.n_parts + j] = (
                    self.grid_at(conjunction.low + i + parts[j].offset)[parts[j].attribute]
                )
        # Reading a text just after it was written in parts would stall the processor.
        for i in range(n_positions):
            self.table.prepare(&queries[i], number, <char*>text + i * text_size, text_size)
        for i in range(n_positions):
            self.table.prefetch_node(&queries[i])
        for i in range(n_positions):
            record = self.record_of(&queries[i])
            self.grid_at(conjunction.low + i)[number] = record
            prefetch(self.record(record))
        return 0

    cdef int add_token(self, Py_ssize_t position) except -1:
        """Write the row of a token."""
        cdef const Key* keys = &self.plan.keys[0]
        cdef int32_t* nodes = &self.indices[self.indptr[self.n_rows]]
        cdef Py_ssize_t key, at, bag_start, first_equal
        cdef Py_ssize_t n_nodes = self.plan.n_joining_keys
        for key in range(n_nodes):
            nodes[key] = self.node_of(key, position + keys[key].low)
        for key in range(self.plan.n_joining_keys, self.plan.n_keys):
            bag_start = n_nodes
            for at in range(
                max(position + keys[key].low, 0), min(position + keys[key].high + 1, self.length)
            ):
                # The node goes last, and stays only if it is the first of its kind in the bag.
                nodes[n_nodes] = self.node_of(key, at)
                first_equal = bag_start
                while nodes[first_equal] != nodes[n_nodes]:
                    first_equal += 1
                n_nodes += first_equal == n_nodes
        self.indptr[self.n_rows + 1] = self.indptr[self.n_rows] + n_nodes
        self.n_rows += 1
        return 0

    cdef inline int32_t node_of(self, Py_ssize_t index, Py_ssize_t position) except -1:
        """Return the node that a key has for the value of its conjunction at a position."""
        cdef const Key* key = &self.plan.keys[index]
        cdef int32_t* record = self.record(self.grid_at(position)[key.conjunction])
        cdef int32_t* cell = record + FIRST_CELL + key.rank
        if not cell[0]:
            cell[0] = self.add_value(1 + index, key.conjunction, position)
        return cell[0]

    cdef int32_t add_value(self, int32_t parent, Py_ssize_t number, Py_ssize_t position) except -1:
        """Spell the value of a conjunction at a position, and add it to the tree under a key."""
        cdef const Conjunction* conjunction = &self.plan.conjunctions[number]
        cdef const TemplatePart* parts = &self.plan.parts[conjunction.first_part]
        cdef const int32_t* record
        cdef Py_ssize_t start = self.text.size
        cdef Py_ssize_t i
        for i in range(conjunction.n_parts):
            if i:
                self.text.append_bytes(&SEPARATOR_BYTE, 1)
            record = self.record(self.grid_at(position + parts[i].offset)[parts[i].attribute])
            self.text.append_bytes(self.table.text.data + record[TEXT_START], record[TEXT_SIZE])
        self.kinds.data[parent] = STRING
        return self.add_node(parent, VALUE, self.text.size - start)

    cdef inline int32_t add_node(self, int32_t parent, uint8_t kind, Py_ssize_t length) except -1:
        """Add a node to the tree, and return it. Its text is the last `length` bytes of `text`."""
        # These are the limits of the `NameTable` that the tree will go into.
        if self.text.size > INT32_MAX or self.kinds.size == INT32_MAX >> 1:
            refuse_too_much_text()
        self.lengths.append_int32(length)
        self.parents.append_int32(parent)
        self.kinds.append_bytes(&kind, 1)
        return self.kinds.size - 1
