# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""The walk over feature dicts, which gives each token a row of a sparse matrix.

A number or a bool is the feature of its key, and a string is a feature of its own, under its key.
The walk reads plain builtins, and asks `values.py` to convert or refuse anything else. It leaves
vectors to its caller.

The features are not looked up as they are read. They wait in a queue, so that the cache misses of
many overlap. The rows that are written therefore lag behind the tokens that are read.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport INFINITY, fabs, isfinite
from libc.stdint cimport int32_t, uint8_t

from skcrf._utils._prefetch cimport prefetch_contents
from skcrf.features._vectorizing._buffers cimport Buffer, CsrBuilder
from skcrf.features._vectorizing._name_table cimport NameTable, Query, owner_of

from array import array

from skcrf.features._vectorizing import values

cdef uint8_t NUMBER = values.NUMBER
cdef uint8_t STRING = values.STRING
cdef uint8_t NESTED = values.NESTED
cdef uint8_t VECTOR = values.VECTOR
cdef uint8_t KINDS = values.KINDS
cdef int ZERO = values.ZERO
cdef int UNSEEN = values.UNSEEN
cdef int MAX_DEPTH = values.MAX_DEPTH

cdef enum:
    QUEUE_SIZE = 128  # enough look-ups at a time to overlap their cache misses
    FEW_TOKENS = 256  # So few were probably just made, and are still in the cache.
    END_OF_TOKEN = -1  # the owner of a query that only marks the end of a row


@cython.final
cdef class TokenWalker:
    """Appends tokens to `rows`. If it is `learning`, it adds new names to the table.

    Otherwise the table never changes, and the node of a key that it lacks is -1. Features that it
    lacks get a note if `notes_unseen`, and False gets one as 0 does if `notes_false`.
    """

    cdef readonly CsrBuilder rows
    cdef readonly Py_ssize_t n_tokens
    cdef readonly Buffer notes  # int32 triples of (token, node, what), in no order
    cdef readonly list vectors  # (token, node, array), for the caller to take away
    # For each (node, kind) that training did not see together, the first token that has it.
    cdef readonly dict new_kinds

    cdef NameTable table
    cdef bint learning, notes_unseen, notes_false
    cdef bint may_repeat  # Only a list of strings can give a token the same feature twice.

    cdef Py_ssize_t n_queued
    cdef Query queue[QUEUE_SIZE]
    cdef double queued_values[QUEUE_SIZE]
    cdef list queued_texts  # It keeps the text of each query alive.

    def __cinit__(
        self, NameTable table not None, bint learning, bint notes_unseen, bint notes_false
    ):
        self.rows = CsrBuilder()
        self.notes = Buffer()
        self.vectors = []
        self.new_kinds = {}
        self.table = table
        self.learning = learning
        self.notes_unseen = notes_unseen
        self.notes_false = notes_false
        self.queued_texts = [None] * QUEUE_SIZE

    def walk(self, list tokens not None):
        """Append a row per token. After an exception the walker is of no further use."""
        cdef Py_ssize_t following
        for following, token in enumerate(tokens, 1):
            if self.n_tokens > FEW_TOKENS and following < len(tokens):
                prefetch_contents(tokens[following])
            if type(token) is not dict and not is_strings(token):
                token = values.plain_token(token)
            if type(token) is dict:
                self.read_dict(0, <dict>token, 1)
            elif token:
                self.read_strings(0, <list>token)
            self.queue[self.n_queued].name.owner = END_OF_TOKEN
            self.advance()
            self.n_tokens += 1
        self.flush()

    def walk_table(self, list keys not None, const double[:, :] table not None):
        """Append the rows that `walk` would for dicts with these keys and rows of numbers."""
        if table.shape[1] != len(keys):
            raise ValueError("The table needs a key for each column.")
        cdef CsrBuilder rows = self.rows
        self.record_kind(0, NESTED, self.n_tokens)
        cdef int32_t[::1] nodes = array("i", [self.find_key(0, key) for key in keys])
        cdef int32_t[::1] feature_of = array("i", [-1] * len(keys))  # until a cell has shown it

        # Make room for an entry in every cell. What is not used is given back.
        cdef Py_ssize_t entry = rows.n_entries()
        rows.stored_values()
        rows.indices.extend(table.shape[0] * len(keys) * sizeof(int32_t))
        rows.values.extend(table.shape[0] * len(keys) * sizeof(double))
        cdef int32_t* features = <int32_t*>rows.indices.data
        cdef double* numbers = <double*>rows.values.data

        cdef Py_ssize_t row, column
        cdef int32_t feature
        cdef double value
        for row in range(table.shape[0]):
            for column in range(table.shape[1]):
                value = table[row, column]
                feature = feature_of[column]
                if feature < 0 or not 0 < fabs(value) < INFINITY:
                    if not isfinite(value):
                        if self.learning or value == value:  # At prediction, NaN is as None.
                            raise values.not_finite(value, keys[column])
                        continue
                    feature = self.feature_for(nodes[column], value, is_key=True)
                    if feature < 0:
                        continue
                    feature_of[column] = feature
                features[entry] = feature
                numbers[entry] = value
                entry += 1
            rows.indices.size = entry * sizeof(int32_t)
            rows.values.size = entry * sizeof(double)
            rows.end_row()
            self.n_tokens += 1

    cpdef int note(self, Py_ssize_t token, int32_t node, int what) except -1:
        """Record what the features of a token do not show."""
        if what != UNSEEN or self.notes_unseen:
            self.notes.append_int32(<int32_t>token)
            self.notes.append_int32(node)
            self.notes.append_int32(what)
        return 0

    cdef int read_dict(self, int32_t parent, dict items, int depth) except -1:
        if depth > MAX_DEPTH:
            raise values.too_deep()
        if items:
            self.record_kind(parent, NESTED, self.n_tokens)
        key = None
        try:
            for key, value in items.items():
                if type(key) is not str:
                    values.check_key(key)
                if value is not None and (value is not False or self.notes_false):
                    self.read_item(parent, key, value, depth)
        except values.BadInput as error:
            error.within(key)
            raise
        return 0

    cdef int read_item(self, int32_t parent, key, value, int depth, bint is_plain=False) except -1:
        """Read one item of a dict. Its value `is_plain` if `plain_value` has converted it."""
        cdef int32_t node
        cdef int overflow = 0
        cdef long long integer = 0
        if type(value) is int:
            integer = PyLong_AsLongLongAndOverflow(value, &overflow)
        if isinstance(value, str):
            node = self.find_key(parent, key)
            self.record_kind(node, STRING, self.n_tokens)
            self.enqueue(owner_of(node, is_value=True), value, 1)
        elif type(value) is bool:
            self.enqueue_number(parent, key, value is True)
        elif type(value) is float and isfinite(PyFloat_AS_DOUBLE(value)):
            self.enqueue_number(parent, key, PyFloat_AS_DOUBLE(value))
        elif type(value) is int and not overflow:
            self.enqueue_number(parent, key, <double>integer)
        elif type(value) is dict:
            PyErr_CheckSignals()  # Dicts that share their parts can take hours, and queue nothing.
            if value:
                prefetch_contents(value)
                self.read_dict(self.find_key(parent, key), <dict>value, depth + 1)
        elif is_strings(value):
            if value:
                self.read_strings(self.find_key(parent, key), <list>value)
        elif is_plain:  # The only plain form that is left is a vector.
            node = self.find_key(parent, key)
            self.record_kind(node, VECTOR, self.n_tokens)
            self.vectors.append((self.n_tokens, node, value))
        elif self.learning or not values.is_gap(value):  # At prediction, NaN is as None.
            self.read_item(parent, key, values.plain_value(value), depth, is_plain=True)
        return 0

    cdef int read_strings(self, int32_t node, list strings) except -1:
        self.record_kind(node, STRING, self.n_tokens)
        self.may_repeat = True
        # The token ["a"] means {"a": 1}, so under the root the strings are keys.
        for string in strings:
            self.enqueue(owner_of(node, is_value=node != 0), string, 1)
        return 0

    cdef inline int32_t find_key(self, int32_t parent, key) except -2:
        return -1 if parent < 0 else self.table.find_key(parent, key, self.learning)

    cdef inline int record_kind(self, int32_t node, uint8_t kind, Py_ssize_t token) except -1:
        """Learn that a key holds this kind of value, or report it if training saw only others."""
        if node < 0 or self.table.kinds[node] & kind:
            return 0
        if self.learning:
            self.table.kinds[node] |= kind
        elif self.table.kinds[node] & KINDS:
            self.new_kinds.setdefault((node, kind), token)
        return 0

    cdef inline int enqueue_number(self, int32_t parent, key, double value) except -1:
        return self.enqueue(owner_of(parent, is_value=False), key, value)

    cdef inline int enqueue(self, int32_t owner, text, double value) except -1:
        cdef Py_ssize_t at = self.n_queued
        if owner < 0:  # It stands under a key that the table lacks.
            return self.note(self.n_tokens, 0, UNSEEN) if value else 0
        self.queued_texts[at] = self.table.prepare_str(&self.queue[at], owner, text)
        self.queued_values[at] = value
        return self.advance()

    cdef inline int advance(self) except -1:
        self.n_queued += 1
        return self.flush() if self.n_queued == QUEUE_SIZE else 0

    cdef int flush(self) except -1:
        """Look up all that is queued, and write it to the rows."""
        cdef Py_ssize_t at
        for at in range(self.n_queued):
            self.table.prefetch_node(&self.queue[at])
        for at in range(self.n_queued):
            if self.queue[at].name.owner != END_OF_TOKEN:
                self.write_entry(&self.queue[at], self.queued_values[at])
                continue
            if self.may_repeat:
                self.rows.add_up_repeats()
            self.rows.end_row()
        self.n_queued = 0
        return PyErr_CheckSignals()

    cdef inline int write_entry(self, const Query* query, double value) except -1:
        cdef int32_t node = self.table.find(query, self.learning)
        cdef int32_t feature = self.feature_for(node, value, is_key=not query.name.owner & 1)
        return 0 if feature < 0 else self.rows.append(feature, value)

    cdef inline int32_t feature_for(self, int32_t node, double value, bint is_key) except -2:
        """Return the feature of an entry in the current row, or -1 if a note takes its place."""
        cdef Py_ssize_t token = self.rows.n_rows
        if value == 0:
            if node >= 0:
                self.note(token, node, ZERO)
            return -1
        if node >= 0 and self.table.nodes[node].feature < 0:
            if is_key:  # and not a string value
                self.record_kind(node, NUMBER, token)
            if self.learning:
                self.table.make_feature(node)
        if node < 0 or self.table.nodes[node].feature < 0:
            self.note(token, 0, UNSEEN)
            return -1
        return self.table.nodes[node].feature


cdef inline bint is_strings(value) except -1:
    """Return whether a value is a plain list that holds only strings, or nothing."""
    if type(value) is not list:
        return False
    for item in <list>value:
        if not isinstance(item, str):
            return False
    return True
