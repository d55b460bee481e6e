# cython: boundscheck=False, wraparound=False, initializedcheck=False
"""The order of a tree of names that does not depend on the order in which they were met.

It is a depth-first walk, which takes the children of each node in the order of their text.
"""

from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

import numpy as np

ctypedef struct Child:
    uint64_t head  # The first eight bytes of the text settle most comparisons.
    const uint8_t* text
    int32_t length
    int32_t node
    uint8_t kind  # A key and a string value may have the same text.


cdef inline uint64_t as_number(const uint8_t* text, int32_t length) noexcept nogil:
    """Return eight bytes as a number that sorts as they do. Those past `length` count as 0."""
    cdef uint64_t number = 0
    cdef int i
    for i in range(8):
        number = number << 8 | text[i]
    return number if length >= 8 else number & ~(UINT64_MAX >> 8 * length)


cdef inline bint is_later(const Child* a, const Child* b) noexcept nogil:
    if a.head != b.head:
        return a.head > b.head
    cdef int by_text = memcmp(a.text, b.text, min(a.length, b.length))
    return (by_text or a.length - b.length or a.kind - b.kind) > 0


cdef void sort_last_first(Child* children, Py_ssize_t n, Child* spare) noexcept nogil:
    """Do a merge sort, for which `spare` has room for half of the children."""
    if n < 2:
        return
    cdef Py_ssize_t half = n >> 1
    sort_last_first(children, half, spare)
    sort_last_first(children + half, n - half, spare)
    cdef Child* left = <Child*>memcpy(spare, children, half * sizeof(Child))
    cdef Child* right = children + half
    cdef Child* end = children + n
    cdef bint takes_right
    while children < right:
        takes_right = right < end and is_later(right, left)
        children[0] = (right if takes_right else left)[0]
        children += 1
        right += takes_right
        left += 1 - takes_right


def name_order(tree, nodes):
    """Return these nodes of a checked tree, and their ancestors, in that order, from the root."""
    cdef Py_ssize_t n_nodes = len(tree)
    # Eight bytes are read from the start of each text, however short it is.
    cdef const uint8_t[::1] text = np.append(tree.text, np.zeros(8, np.uint8))
    cdef const uint8_t[::1] kinds = tree.kinds
    cdef const int32_t[::1] lengths = tree.lengths
    cdef const int32_t[::1] parents = tree.parents
    cdef const int64_t[::1] starts = tree.starts
    cdef uint8_t[::1] is_kept = np.zeros(n_nodes, np.uint8)
    is_kept.base[nodes] = True
    # The children of each node form a linked list, which ends at the root.
    cdef int32_t[::1] first_child = np.zeros(n_nodes, np.int32)
    cdef int32_t[::1] next_sibling = np.zeros(n_nodes, np.int32)
    cdef int32_t[::1] order = np.zeros(n_nodes, np.int32)
    # The sort has its spare room above the top of the stack.
    cdef uint8_t[::1] stack_bytes = np.empty(2 * n_nodes * sizeof(Child), np.uint8)
    cdef Child* stack = <Child*>&stack_bytes[0]
    cdef Py_ssize_t place, bottom
    cdef Py_ssize_t top = 0
    cdef Py_ssize_t n_kept = 1
    cdef const uint8_t* own
    cdef int32_t node, length
    with nogil:
        for node in range(n_nodes - 1, 0, -1):
            if is_kept[node]:
                n_kept += 1
                is_kept[parents[node]] = True
                next_sibling[node] = first_child[parents[node]]
                first_child[parents[node]] = node
        # Each step pushes the children of the node before, sorts them, and pops the next node.
        for place in range(1, n_kept):
            bottom = top
            node = first_child[order[place - 1]]
            while node:
                own = &text[starts[node]]
                length = lengths[node]
                stack[top] = Child(as_number(own, length), own, length, node, kinds[node])
                top += 1
                node = next_sibling[node]
            sort_last_first(stack + bottom, top - bottom, stack + top)
            top -= 1
            order[place] = stack[top].node
    return order.base[:n_kept]


def has_rising_names(tree):
    """Return whether each node of a checked tree has a later text than its siblings before it."""
    cdef const uint8_t[::1] text = tree.text
    cdef const int32_t[::1] lengths = tree.lengths
    cdef const int32_t[::1] parents = tree.parents
    cdef const int64_t[::1] starts = tree.starts
    cdef int32_t[::1] last_child = np.zeros(len(tree), np.int32)
    cdef int32_t node, earlier, n_shared
    for node in range(1, parents.shape[0]):
        earlier = last_child[parents[node]]
        n_shared = min(lengths[node], lengths[earlier])
        by_text = memcmp(&text[starts[node]], &text[starts[earlier]], n_shared)
        if earlier and (by_text or lengths[node] - lengths[earlier]) <= 0:
            return False
        last_child[parents[node]] = node
    return True
