# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""A model's weights by the values of conjunctions, so that finding them spells no text.

The vocabulary has ``lower[-1]|lower=in|new`` and ``lower|lower[+1]=in|new`` as two features. Here
they are one *value* of one conjunction. Each of its parts, such as ``in``, has an *id*, which a
table of whole strings gives, or -1 if the model lacks it. A hash table with linear probing leads
from the ids to the weights of all the value's keys.

A weight has a *place*, ``row * n_labels + label``, where its key decides the row:

- For a conjunction of several parts, the row is the token that gets the weight, counted from the
  first part.
- For an attribute, it is a row of the word that has it. A word has one for each offset from
  ``-window`` to ``window`` at which a token may see it, and then one for each bag.
"""

cimport cython
from libc.stdint cimport int64_t

import numpy as np

from skcrf.features._vectorizing._name_table cimport Query
from skcrf.features._words._plan cimport Key

from skcrf.features._vectorizing.values import VALUE
from skcrf.features._words.templates import SEPARATOR

cdef char SEPARATOR_BYTE = ord(SEPARATOR)

cdef enum:
    AHEAD = 32  # enough look-ups at a time to overlap their cache misses


@cython.final
cdef class ValueIndex:
    """It never changes, so threads may share it.

    The plan's keys are the `key_nodes` of `tree`, or -1. The weights of a node are in the row
    ``features[node]`` of `states`, unless that is -1. The tree's text and the weights must both be
    fewer than 2**30.
    """

    def __cinit__(self, Plan plan not None, tree, key_nodes, const int32_t[::1] features, states):
        cdef const int64_t[::1] indptr = states.indptr.astype(np.int64, copy=False)
        cdef const int32_t[::1] labels = states.indices.astype(np.int32, copy=False)
        cdef const double[::1] data = states.data
        cdef Py_ssize_t n_labels = states.shape[1]
        cdef Py_ssize_t n_nodes = len(tree)
        cdef Py_ssize_t node, k, row
        self.plan = plan
        self.ids = NameTable()

        # Each node gets the key whose feature it is, or -1. The last entry takes the absent keys.
        key_of_node = np.full(n_nodes + 1, -1, np.int32)
        key_of_node[key_nodes] = np.arange(plan.n_keys)
        cdef int32_t[::1] keys = key_of_node[tree.parents]
        cdef const uint8_t[::1] is_value = (tree.kinds == VALUE).view(np.uint8)
        cdef int32_t[::1] n_weights = np.empty(n_nodes, np.int32)
        cdef Py_ssize_t most_values = 0  # A value of three parts or more brings its beginnings.
        for node in range(n_nodes):
            if keys[node] < 0 or features[node] < 0 or not is_value[node]:
                keys[node] = -1
                continue
            n_weights[node] = indptr[features[node] + 1] - indptr[features[node]]
            most_values += max(plan.conjunctions[plan.keys[keys[node]].conjunction].n_parts - 1, 1)
        # At least a quarter of the slots stay free.
        self.n_slots = most_values + most_values // 3 + 64
        # NumPy asks for huge pages if an array is large, so the slots and the weights share one.
        n_bytes = (self.n_slots + 1) * sizeof(Slot) + (data.shape[0] + 1) * sizeof(Weight)
        self.memory = np.zeros(n_bytes, np.uint8)
        self.slots = <Slot*>&self.memory[0]
        self.weights = <Weight*>(self.slots + self.n_slots + 1)
        cdef const int32_t[::1] slot_of = self.add_values(tree, keys, n_weights)

        # Running sums give the end of each value's weights, which are then written backwards.
        cdef Slot* slot
        for k in range(<Py_ssize_t>self.n_slots):
            self.slots[k + 1].first_weight += self.slots[k].first_weight
        for node in range(n_nodes):
            prefetch(&self.slots[slot_of[node + 2 * AHEAD]])
            prefetch(&self.weights[self.slots[slot_of[node + AHEAD]].first_weight])
            slot = &self.slots[slot_of[node]]
            if slot.value:
                row = row_of(plan, keys[node])
                for k in range(indptr[features[node]], indptr[features[node] + 1]):
                    slot.first_weight -= 1
                    self.weights[slot.first_weight] = Weight(data[k], row * n_labels + labels[k])

    cdef add_values(self, tree, const int32_t[::1] keys, const int32_t[::1] n_weights):
        """Add the value of each node that has a key, and count its weights in `first_weight`.

        Return the slot of each node. The other nodes, and some beyond the end, get the last slot,
        which is always free.
        """
        cdef const uint8_t[::1] text = tree.text
        cdef const int32_t[::1] lengths = tree.lengths
        cdef int32_t[::1] slot_of = np.full(keys.shape[0] + 2 * AHEAD, self.n_slots, np.int32)
        cdef Text name = Text(<const char*>&text[0], 0)
        cdef Search searches[AHEAD]
        cdef Py_ssize_t nodes[AHEAD]
        cdef Py_ssize_t node, i
        cdef Py_ssize_t n_waiting = 0
        cdef Slot* slot
        for node in range(keys.shape[0]):
            name = Text(name.start + name.size, lengths[node])
            if keys[node] >= 0:
                nodes[n_waiting] = node
                conjunction = self.plan.keys[keys[node]].conjunction
                n_waiting += self.prepare_text(&searches[n_waiting], conjunction, name)
            if n_waiting == AHEAD or node == keys.shape[0] - 1:
                for i in range(n_waiting):
                    slot = self.find(&searches[i], add=True)
                    slot.first_weight += n_weights[nodes[i]]
                    slot_of[nodes[i]] = slot - self.slots
                n_waiting = 0
        return slot_of

    cdef bint prepare_text(self, Search* search, int32_t conjunction, Text text) except -1:
        """Split the text of a value into its parts, give them ids, and prepare its look-up.

        Return whether it has enough parts. One that was written by hand may not.
        """
        cdef Value value = 0
        cdef Query query
        cdef Py_ssize_t n_left, stop
        cdef Py_ssize_t start = 0
        for n_left in reversed(range(self.plan.conjunctions[conjunction].n_parts)):
            stop = start if n_left else text.size
            while stop < text.size and text.start[stop] != SEPARATOR_BYTE:
                stop += 1 + (text.start[stop] == c"\\")  # A backslash escapes the next byte.
            if n_left and stop >= text.size:
                return False
            self.ids.prepare(&query, 0, text.start + start, stop - start)
            value = self.extended(conjunction, value, self.ids.find(&query, add=True), add=True)
            start = stop + 1
        self.prepare(search, conjunction, value)
        return True


cdef inline Py_ssize_t row_of(Plan plan, Py_ssize_t index) noexcept:
    """Return the row in which the weights of a key have their places."""
    cdef const Key* key = &plan.keys[index]
    if index >= plan.n_joining_keys:
        return 2 * plan.window + 1 + index - plan.n_joining_keys
    return plan.window + key.low if key.conjunction < plan.n_attributes else -key.low
