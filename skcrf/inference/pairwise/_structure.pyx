# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Walks over a batch of graphs, for `graphs.py`, which describes the arrays and checks them."""

from libc.stdint cimport int64_t, uint64_t

import numpy as np


cdef extern from "core.h":
    enum: WIDEST "SKCRF_WIDEST"


cdef enum:
    CHUNK_SIZE = 64  # the most nodes in a chunk, and the most slots unless one node has more


def distinct(const uint64_t[::1] keys):
    """Return where each different key first comes, and for each item the number of its key.

    Unlike `np.unique` it does not sort, but uses a hash table that stays at least half empty.
    """
    cdef int bits = (<object>keys.shape[0]).bit_length() + 1
    cdef int64_t[::1] table = np.zeros(<Py_ssize_t>1 << bits, np.int64)  # a key's number, plus 1
    cdef int64_t[::1] firsts = np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] numbers = np.empty_like(firsts)
    cdef Py_ssize_t at, place, n_keys = 0
    with nogil:
        for at in range(keys.shape[0]):
            # Multiplying by 2**64 over the golden ratio mixes all bits into the highest ones.
            place = ((keys[at] ^ keys[at] >> 32) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
            while table[place] and keys[firsts[table[place] - 1]] != keys[at]:
                place = (place + 1) & (table.shape[0] - 1)
            if not table[place]:
                firsts[n_keys] = at
                n_keys += 1
                table[place] = n_keys
            numbers[at] = table[place] - 1
    return np.asarray(firsts[:n_keys]), np.asarray(numbers)


def peel(graphs, const int64_t[::1] n_groups):
    """Remove the leaves that are in no group, again and again, until only the core is left.

    Return the nodes in the order of removal, the arc that led from each node to its parent (-1 at
    a root, and in the core), and the number of edges that each node has left.
    """
    cdef const int64_t[::1] ends = graphs.ends
    cdef const int64_t[::1] arcs = graphs.arcs
    cdef const int64_t[::1] node_arcs = graphs.node_arcs
    cdef int64_t[::1] degree = np.diff(node_arcs)
    cdef int64_t[::1] queue = np.empty_like(degree)
    cdef int64_t[::1] upward = np.full_like(degree, -1)
    cdef Py_ssize_t node, parent, at, n_queued, n_removed
    n_queued = n_removed = 0
    with nogil:
        for node in range(degree.shape[0]):
            if degree[node] <= 1 and not n_groups[node]:
                queue[n_queued] = node
                n_queued += 1
        while n_removed < n_queued:
            node = queue[n_removed]
            n_removed += 1
            # The parent is the one neighbour that still has an edge. A root has none.
            for at in range(node_arcs[node], node_arcs[node + 1]):
                parent = ends[arcs[at] ^ 1]
                if degree[parent]:
                    upward[node] = arcs[at]
                    degree[node] = 0
                    degree[parent] -= 1
                    if degree[parent] == 1 and not n_groups[parent]:
                        queue[n_queued] = parent
                        n_queued += 1
                    break
    return np.asarray(queue)[:n_queued], np.asarray(upward), np.asarray(degree)


def make_chunks(const int64_t[::1] colour_nodes, const int64_t[::1] degrees):
    """Cut each colour into chunks. Return `colour_chunks`, `chunk_nodes` and `chunk_slots`."""
    cdef int64_t[::1] colour_chunks = np.zeros_like(colour_nodes)
    cdef int64_t[::1] nodes = np.zeros(degrees.shape[0] + 1, np.int64)
    cdef int64_t[::1] slots = np.zeros_like(nodes)
    cdef Py_ssize_t colour, node, stop, n_chunks, n_slots
    node = n_chunks = 0
    with nogil:
        for colour in range(1, colour_nodes.shape[0]):
            while node < colour_nodes[colour]:
                stop = min(colour_nodes[colour], node + CHUNK_SIZE)
                n_slots = degrees[node]
                node += 1
                while node < stop and n_slots + degrees[node] <= CHUNK_SIZE:
                    n_slots += degrees[node]
                    node += 1
                n_chunks += 1
                nodes[n_chunks] = node
                slots[n_chunks] = slots[n_chunks - 1] + (n_slots + WIDEST - 1) // WIDEST * WIDEST
            colour_chunks[colour] = n_chunks
    stop = n_chunks + 1
    return np.asarray(colour_chunks), np.array(nodes[:stop]), np.array(slots[:stop])


def fill_slots(graphs, chunks):
    """Return `slot_arcs`, `reverse`, `chunk_neighbours` and `neighbours` for these chunks."""
    cdef const int64_t[::1] ends = graphs.ends
    cdef const int64_t[::1] arcs = graphs.arcs
    cdef const int64_t[::1] node_arcs = graphs.node_arcs
    cdef const int64_t[::1] core_degree = graphs.core_degree
    cdef const int64_t[::1] nodes = chunks.nodes
    cdef const int64_t[::1] graph_chunks = chunks.graph_chunks
    cdef const int64_t[::1] chunk_nodes = chunks.chunk_nodes
    cdef const int64_t[::1] chunk_slots = chunks.chunk_slots
    cdef int64_t[::1] slot_arcs, reverse, neighbours, chunk_neighbours, slot_of, chunk_of, listed_by
    cdef Py_ssize_t graph, chunk, first, k, at, slot, arc, other, n_listed = 0

    slot_arcs = np.full(chunk_slots[chunk_slots.shape[0] - 1], -1, np.int64)
    slot_of = np.empty_like(graphs.ends)  # each arc
    chunk_of = np.empty_like(graphs.core_degree)  # each node
    with nogil:
        for chunk in range(chunk_nodes.shape[0] - 1):
            slot = chunk_slots[chunk]
            for k in range(chunk_nodes[chunk], chunk_nodes[chunk + 1]):
                chunk_of[nodes[k]] = chunk
                for at in range(node_arcs[nodes[k]], node_arcs[nodes[k] + 1]):
                    if core_degree[ends[arcs[at] ^ 1]]:
                        slot_arcs[slot] = arcs[at]
                        slot_of[arcs[at]] = slot
                        slot += 1

    reverse = np.zeros_like(slot_arcs)
    neighbours = np.empty_like(slot_arcs)
    chunk_neighbours = np.zeros_like(chunks.chunk_nodes)
    listed_by = np.full_like(chunks.chunk_nodes, -1)  # the last chunk to list each as its neighbour
    with nogil:
        for graph in range(graph_chunks.shape[0] - 1):
            first = graph_chunks[graph]
            for chunk in range(first, graph_chunks[graph + 1]):
                for slot in range(chunk_slots[chunk], chunk_slots[chunk + 1]):
                    arc = slot_arcs[slot]
                    if arc >= 0:
                        reverse[slot] = slot_of[arc ^ 1] - chunk_slots[first]
                        other = chunk_of[ends[arc ^ 1]]
                        if listed_by[other] != chunk:
                            listed_by[other] = chunk
                            neighbours[n_listed] = other - first
                            n_listed += 1
                chunk_neighbours[chunk + 1] = n_listed
    return *map(np.asarray, (slot_arcs, reverse, chunk_neighbours)), np.array(neighbours[:n_listed])
