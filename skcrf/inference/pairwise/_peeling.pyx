# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The walk that finds the core, for `graphs.py`, which describes the arrays and checks them."""

from libc.stdint cimport int64_t

import numpy as np


def peel(graphs, const unsigned char[::1] is_member):
    """Remove the leaves that are in no group, again and again, until only the core is left.

    Return the nodes in the order of removal, the arc that led from each node to its parent (-1 at
    a root, and in the core), and the number of edges and groups that each node has left.
    """
    cdef const int64_t[::1] senders = graphs.senders
    cdef const int64_t[::1] inlets = graphs.inlets
    cdef const int64_t[::1] node_inlets = graphs.node_inlets
    cdef int64_t[::1] degree = np.diff(node_inlets)
    cdef int64_t[::1] queue = np.empty_like(degree)
    cdef int64_t[::1] upward = np.full_like(degree, -1)
    cdef Py_ssize_t node, parent, at, n_queued, n_removed
    n_queued = n_removed = 0
    with nogil:
        for node in range(degree.shape[0]):
            if degree[node] <= 1 and not is_member[node]:
                queue[n_queued] = node
                n_queued += 1
        while n_removed < n_queued:
            node = queue[n_removed]
            n_removed += 1
            # The parent is the one neighbour that still has an edge. A root has none.
            for at in range(node_inlets[node], node_inlets[node + 1]):
                parent = senders[inlets[at]]
                if degree[parent]:
                    upward[node] = inlets[at] ^ 1
                    degree[node] = 0
                    degree[parent] -= 1
                    if degree[parent] == 1 and not is_member[parent]:
                        queue[n_queued] = parent
                        n_queued += 1
                    break
    return np.asarray(queue)[:n_queued], np.asarray(upward), np.asarray(degree)
