# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Walks over a batch of graphs, for `graphs.py`, which has checked the arrays.

Edge e has two halves, 2 * e and 2 * e + 1. Half h leads from node ``ends[h]`` to ``ends[h ^ 1]``.
"""

from libc.stdint cimport int64_t, uint64_t

import numpy as np


cdef extern from "pack.h":
    enum: WIDEST "SKCRF_WIDEST"


cdef enum:
    PACK_SLOTS = 64


def sort_by(const int64_t[::1] keys, Py_ssize_t n_keys):
    """Return where each key starts in a stable order of the items, and that order."""
    arrays = np.zeros(n_keys + 2, np.int64), np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] starts = arrays[0], order = arrays[1]
    cdef Py_ssize_t at
    with nogil:
        for at in range(keys.shape[0]):
            starts[keys[at] + 2] += 1
        for at in range(n_keys):
            starts[at + 2] += starts[at + 1]
        for at in range(keys.shape[0]):
            order[starts[keys[at] + 1]] = at
            starts[keys[at] + 1] += 1
    return arrays[0][: n_keys + 1], arrays[1]


def distinct(const uint64_t[::1] keys):
    """Return where each different key first comes, and for each item the number of its key."""
    cdef int bits = (<object>keys.shape[0]).bit_length() + 1  # so that half the places stay free
    cdef int64_t[::1] seen = np.zeros(<Py_ssize_t>1 << bits, np.int64)  # a key's number, plus 1
    cdef int64_t[::1] firsts = np.empty(keys.shape[0], np.int64), numbers = np.empty_like(firsts)
    cdef Py_ssize_t at, place, n_keys = 0
    with nogil:
        for at in range(keys.shape[0]):
            place = ((keys[at] ^ keys[at] >> 32) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
            while seen[place] and keys[firsts[seen[place] - 1]] != keys[at]:
                place = (place + 1) & (seen.shape[0] - 1)
            if not seen[place]:
                firsts[n_keys] = at
                seen[place] = n_keys = n_keys + 1
            numbers[at] = seen[place] - 1
    return np.asarray(firsts[:n_keys]), np.asarray(numbers)


def peel(const int64_t[::1] ends, const int64_t[::1] starts, const int64_t[::1] halves, pinned):
    """Remove leaves until only cycles, `pinned` nodes, and the paths between them, are left.

    Return the nodes in the order of removal, the half that led from each node to its parent (-1 at
    a root, and in what is left), and each node's remaining degree, with 2 more if it is pinned.
    """
    cdef Py_ssize_t n = starts.shape[0] - 1, node, at, done = 0, queued = 0
    arrays = np.empty(n, np.int64), np.full(n, -1, np.int64), np.diff(starts) + 2 * pinned
    cdef int64_t[::1] order = arrays[0], upward = arrays[1], degree = arrays[2]
    cdef int64_t parent
    with nogil:
        for node in range(n):
            if degree[node] <= 1:
                order[queued] = node
                queued += 1
        while done < queued:
            node = order[done]
            done += 1
            for at in range(starts[node], starts[node + 1]):
                parent = ends[halves[at] ^ 1]
                if degree[parent]:
                    upward[node] = halves[at]
                    degree[node] = 0
                    degree[parent] -= 1
                    if degree[parent] == 1:
                        order[queued] = parent
                        queued += 1
                    break
    return arrays[0][:queued], arrays[1], arrays[2]


def colour(graphs):
    """Return each node's colour and its number of edges, both within the cycles.

    A node takes the least colour that no neighbour has, and that is later than those in its groups.
    """
    cdef const int64_t[::1] ends = graphs.ends, starts = graphs.starts, halves = graphs.halves
    cdef const int64_t[::1] seat_starts = graphs.seat_starts, core_degree = graphs.core_degree
    cdef const int64_t[::1] groups = graphs.group_of_seat[graphs.seats]
    arrays = np.full(graphs.n_nodes, -1, np.int64), np.zeros(graphs.n_nodes, np.int64)
    cdef int64_t[::1] colours = arrays[0], degrees = arrays[1]
    cdef int64_t[::1] taken_at = np.full(graphs.n_nodes + 1, -1, np.int64)
    cdef int64_t[::1] least = np.zeros(len(graphs.member_offsets), np.int64)
    cdef Py_ssize_t node, at, other, free
    with nogil:
        for node in range(colours.shape[0]):
            if not core_degree[node]:
                continue
            free = 0
            for at in range(seat_starts[node], seat_starts[node + 1]):
                free = max(free, least[groups[at]])
            for at in range(starts[node], starts[node + 1]):
                other = ends[halves[at] ^ 1]
                degrees[node] += core_degree[other] > 0
                taken_at[colours[other] + 1] = node
            while taken_at[free + 1] == node:
                free += 1
            colours[node] = free
            for at in range(seat_starts[node], seat_starts[node + 1]):
                least[groups[at]] = free + 1
    return arrays


def make_packs(const int64_t[::1] stage_nodes, const int64_t[::1] degrees):
    """Cut each stage into packs. Return `stage_packs`, `pack_nodes` and `pack_slots`."""
    cdef Py_ssize_t stage, node = 0, stop, n_packs = 0, n_slots
    cdef int64_t[::1] stage_packs = np.zeros(stage_nodes.shape[0], np.int64)
    cdef int64_t[::1] nodes = np.zeros(degrees.shape[0] + 1, np.int64), slots = np.zeros_like(nodes)
    with nogil:
        for stage in range(1, stage_nodes.shape[0]):
            while node < stage_nodes[stage]:
                stop = min(stage_nodes[stage], node + PACK_SLOTS)
                n_slots, node = degrees[node], node + 1
                while node < stop and n_slots + degrees[node] <= PACK_SLOTS:
                    n_slots, node = n_slots + degrees[node], node + 1
                n_packs += 1
                nodes[n_packs] = node
                slots[n_packs] = slots[n_packs - 1] + (n_slots + WIDEST - 1) // WIDEST * WIDEST
            stage_packs[stage] = n_packs
    return np.asarray(stage_packs), np.array(nodes[: n_packs + 1]), np.array(slots[: n_packs + 1])


def link(
    graphs,
    const int64_t[::1] nodes,
    const int64_t[::1] graph_packs,
    const int64_t[::1] pack_nodes,
    const int64_t[::1] pack_slots,
):
    """Fill the slots. Return `slot_halves`, `reverse`, `pack_neighbours` and `neighbours`."""
    cdef const int64_t[::1] ends = graphs.ends, starts = graphs.starts, halves = graphs.halves
    cdef const int64_t[::1] core_degree = graphs.core_degree
    cdef Py_ssize_t n_packs = pack_nodes.shape[0] - 1, n_slots = pack_slots[n_packs]
    cdef Py_ssize_t graph, pack, first, k, at, slot, half, other, n_listed = 0
    cdef int64_t[::1] slot_halves = np.empty(n_slots, np.int64)
    cdef int64_t[::1] reverse = np.empty_like(slot_halves)
    cdef int64_t[::1] pack_neighbours = np.zeros(n_packs + 1, np.int64)
    cdef int64_t[::1] neighbours = np.empty_like(slot_halves)
    cdef int64_t[::1] listed_by = np.full(n_packs, -1, np.int64)
    cdef int64_t[::1] slot_of = np.empty_like(ends), pack_of = np.empty_like(core_degree)
    with nogil:
        for pack in range(n_packs):
            slot = pack_slots[pack]
            for k in range(pack_nodes[pack], pack_nodes[pack + 1]):
                pack_of[nodes[k]] = pack
                for at in range(starts[nodes[k]], starts[nodes[k] + 1]):
                    if core_degree[ends[halves[at] ^ 1]]:
                        slot_halves[slot], slot_of[halves[at]] = halves[at], slot
                        slot += 1
            for slot in range(slot, pack_slots[pack + 1]):
                slot_halves[slot], reverse[slot] = -1, 0
        for graph in range(graph_packs.shape[0] - 1):
            first = graph_packs[graph]
            for pack in range(first, graph_packs[graph + 1]):
                for slot in range(pack_slots[pack], pack_slots[pack + 1]):
                    half = slot_halves[slot]
                    if half >= 0:
                        reverse[slot] = slot_of[half ^ 1] - pack_slots[first]
                        other = pack_of[ends[half ^ 1]]
                        if listed_by[other] != pack:
                            listed_by[other], neighbours[n_listed] = pack, other - first
                            n_listed += 1
                pack_neighbours[pack + 1] = n_listed
    arrays = map(np.asarray, (slot_halves, reverse, pack_neighbours))
    return *arrays, np.array(neighbours[:n_listed])
