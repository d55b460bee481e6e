# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""CRFsuite's attributes, and how tokens are flattened into them.

An attribute is a name and a value. The name joins with colons the keys that lead to a number, or
those and the string that they lead to. CRFsuite keeps it as a C string, so it ends at the first
NUL.

A `NameTable` holds a tree, whose root is node 0 and has no name. Attributes need no nesting, so
each is a child of the root, with that NUL as its last byte. Attribute i is thus node i + 1.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AsDouble
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t
from libc.string cimport strlen

import numpy as np

from skcrf.features._vectorizing._buffers cimport Buffer, CsrBuilder, as_utf8
from skcrf.features._vectorizing._name_table cimport NameTable, Query

from skcrf.features._vectorizing import values

cdef int MAX_DEPTH = values.MAX_DEPTH

cdef enum:
    QUEUE_SIZE = 64


@cython.final
cdef class Flattener:
    """Appends tokens to `rows`. If it is `learning`, it adds new names to the table.

    The values of a name that a token repeats are added up, so a row may hold a zero. If it
    `keeps_zeros`, the names that are given with 0 or False go to the rows of `zeros`.

    Without a table, each token goes to `dicts` instead, as a dict from names to values.
    """

    cdef readonly CsrBuilder rows
    cdef readonly CsrBuilder zeros
    cdef readonly list dicts
    cdef public Py_ssize_t n_tokens
    cdef NameTable table
    cdef bint learning
    cdef Buffer name  # of the attribute that is being read, as far as it is known
    # A token's attributes are looked up together, so that their cache misses overlap.
    cdef int n_queued
    cdef Buffer queued_names  # each with a NUL after it
    cdef Py_ssize_t starts[QUEUE_SIZE]  # of those names
    cdef double queued_values[QUEUE_SIZE]

    def __cinit__(self, NameTable table, bint learning=False, bint keeps_zeros=False):
        self.rows = CsrBuilder()
        self.zeros = CsrBuilder() if keeps_zeros else None
        self.dicts = []
        self.table = table
        self.learning = learning
        self.name = Buffer()
        self.queued_names = Buffer()

    def walk(self, tokens):
        """Append a row per token. After an exception the last row may be unfinished."""
        self.n_queued = 0  # An exception may have left some behind.
        for token in tokens:
            if not isinstance(token, (dict, list)) and (
                isinstance(token, (str, bytes)) or not np.iterable(token)
            ):
                values.plain_token(token)  # This refuses it, with advice.
            if self.table is None:
                self.dicts.append({})
            self.name.size = 0
            self.read_collection(token, 1)
            self.empty_queue()
            self.rows.add_up_repeats()
            self.rows.end_row()
            if self.zeros is not None:
                self.zeros.end_row()
            self.n_tokens += 1

    cdef int read_collection(self, items, int depth) except -1:
        """Read a dict, or a collection of strings. All its names start as `name` does now."""
        cdef Py_ssize_t prefix = self.name.size
        PyErr_CheckSignals()
        if not isinstance(items, dict):
            # The order of a set changes from one process to the next.
            for key in sorted(items, key=repr) if isinstance(items, (set, frozenset)) else items:
                self.name.size = prefix
                self.extend_name(key)
                self.write_entry(1)
            return 0
        if depth > MAX_DEPTH:
            raise values.too_deep()
        key = None
        try:
            for key, value in (<dict>items).items():
                if value is not None and (value is not False or self.zeros is not None):
                    self.name.size = prefix
                    self.extend_name(key)
                    self.read_value(value, depth)
        except values.BadInput as error:
            error.within(key)
            raise
        return 0

    cdef inline int read_value(self, value, int depth) except -1:
        """Read the value of the key with which `name` ends."""
        cdef double number
        if value is True or value is False:
            return self.write_entry(value is True)
        if isinstance(value, (str, bytes)):
            self.name.append_bytes(b":", 1)
            self.extend_name(value)
            return self.write_entry(1)
        if isinstance(value, (dict, list, tuple, set, frozenset)):
            self.name.append_bytes(b":", 1)
            return self.read_collection(value, depth + 1)
        try:
            number = PyFloat_AsDouble(value)
        except OverflowError:
            number = INFINITY
        except (TypeError, ValueError):
            raise values.BadInput(
                TypeError,
                f"is of type {type(value).__name__}. A model from CRFsuite takes a str, a number, "
                "a bool, a dict or a list of strings.",
            ) from None
        if not isfinite(number):
            raise values.not_finite(number)
        return self.write_entry(number)

    cdef inline int extend_name(self, part) except -1:
        cdef const char* text
        cdef Py_ssize_t size
        # `text` points into the object `holder`, which keeps those bytes alive until we copy them.
        if isinstance(part, str):
            holder = as_utf8(part, &text, &size)
        elif isinstance(part, (bytes, bytearray)):
            # A subclass has no say in what a memoryview gives.
            holder = part if type(part) is bytes else bytes(memoryview(part))
            text = holder
            size = len(holder)
        else:
            raise values.BadInput(
                TypeError,
                f"has a key or an item of type {type(part).__name__}. A model from CRFsuite "
                "takes only strings there. Put each number under a key of its own.",
            )
        return self.name.append_bytes(text, size)

    cdef inline int write_entry(self, double value) except -1:
        """Put the attribute `name` in the queue of the row."""
        if not value and self.zeros is None:
            return 0
        if self.n_queued == QUEUE_SIZE:
            self.empty_queue()
        self.starts[self.n_queued] = self.queued_names.size
        self.queued_values[self.n_queued] = value
        self.n_queued += 1
        self.queued_names.append_bytes(self.name.data, self.name.size)
        return self.queued_names.append_bytes(b"\0", 1)

    cdef int empty_queue(self) except -1:
        """Add to the row those of the queued attributes that the table has."""
        cdef Query queries[QUEUE_SIZE]
        cdef const char* text
        cdef CsrBuilder rows
        cdef int32_t node
        cdef int i
        # Read as a C string, a name is cut at a NUL of its own, as in CRFsuite.
        for i in range(self.n_queued):
            text = self.queued_names.data + self.starts[i]
            if self.table is None:
                token = <dict>self.dicts[len(self.dicts) - 1]
                name = <bytes>text
                token[name] = token.get(name, 0.0) + self.queued_values[i]
            else:
                self.table.prepare(&queries[i], 0, text, strlen(text) + 1)  # 0 is the root.
        if self.table is not None:
            for i in range(self.n_queued):
                self.table.prefetch_node(&queries[i])
            for i in range(self.n_queued):
                node = self.table.find(&queries[i], self.learning)
                if node > 0:
                    rows = self.rows if self.queued_values[i] else self.zeros
                    rows.append(node - 1, self.queued_values[i])
        self.n_queued = self.queued_names.size = 0
        return 0
