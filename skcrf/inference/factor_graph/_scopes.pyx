# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Walks over the factors of `Arrays`, in which each step depends on the ones before it."""

import numpy as np

ctypedef Py_ssize_t Index


def find_hosts(const Index[::1] starts, const Index[::1] variables, Index n):
    """For each scope of several variables, return the first of the widest that hold it all."""
    cdef Index f, g, i, k, v, n_shared
    arities = np.diff(starts)
    numbers, counts = np.arange(len(arities), dtype=np.intp), np.bincount(variables, minlength=n)
    owners = numbers.repeat(arities)
    cdef Index[::1] touching = owners[np.lexsort((-arities[owners], variables))]
    cdef Index[::1] degree = counts, first = counts.cumsum() - counts
    cdef Index[::1] hosts = numbers, seen_in = np.full(n, -1, np.intp)
    for f in range(hosts.shape[0]):
        if starts[f + 1] - starts[f] > 1:
            v = variables[starts[f]]
            for i in range(starts[f], starts[f + 1]):
                seen_in[variables[i]] = f
                v = variables[i] if degree[variables[i]] < degree[v] else v
            k, n_shared = first[v], 0
            while n_shared < starts[f + 1] - starts[f]:  # It ends at f, if not before.
                hosts[f] = g = touching[k]
                k, n_shared = k + 1, 0
                for i in range(starts[g], starts[g + 1]):
                    n_shared += seen_in[variables[i]] == f
    return np.asarray(hosts)


def fold(guests, const Index[::1] factors, const Index[::1] states, hosts, homes, bint back):
    """Add each factor's table, at the `states` that are not negative, to the table of its home.

    With `back`, sum the home's table into those entries of the factor's instead.
    """
    cdef const Index[::1] sizes, starts, variables, offsets, home_of = homes
    cdef const Index[::1] host_sizes, host_starts, host_variables, host_offsets
    cdef double[::1] values, host_values
    sizes, starts, variables, offsets, values = guests
    host_sizes, host_starts, host_variables, host_offsets, host_values = hosts
    cdef Index[::1] step = np.zeros(len(sizes), np.intp), counter = np.zeros(len(sizes), np.intp)
    cdef Index k, f, home, i, v, place, stride, entry
    for k in range(factors.shape[0]):
        f, home = factors[k], home_of[factors[k]]
        place, entry, stride = offsets[f], host_offsets[home], 1
        for i in reversed(range(starts[f], starts[f + 1])):
            v = variables[i]
            step[v], place, stride = stride, place + stride * max(states[v], 0), stride * sizes[v]
        while True:
            if back:
                values[place] += host_values[entry]
            else:
                host_values[entry] += values[place]
            entry += 1
            for i in reversed(range(host_starts[home], host_starts[home + 1])):  # an odometer
                v = host_variables[i]
                if counter[v] + 1 < host_sizes[v]:
                    counter[v], place = counter[v] + 1, place + step[v]
                    break
                counter[v], place = 0, place - counter[v] * step[v]
            else:
                break
        for i in range(starts[f], starts[f + 1]):
            step[variables[i]] = 0


def find_barren(arrays, const Index[::1] factors, const unsigned char[::1] may_go):
    """Remove each factor that `may_go` once its last variable is in no other, and list them."""
    cdef const Index[::1] starts = arrays.starts, variables = arrays.variables
    cdef Index[::1] uses = np.zeros(len(arrays.sizes), np.intp), gone = np.empty_like(uses)
    cdef Index[::1] own = np.full(len(arrays.sizes), -1, np.intp)
    cdef Index k, f, i, done = 0, stop = 0
    for k in range(factors.shape[0]):
        for i in range(starts[factors[k]], starts[factors[k] + 1]):
            uses[variables[i]] += 1
    for k in range(factors.shape[0]):
        f = factors[k]
        if may_go[f]:
            own[variables[starts[f + 1] - 1]] = f
            if uses[variables[starts[f + 1] - 1]] == 1:
                gone[stop], stop = f, stop + 1
    while done < stop:
        f, done = gone[done], done + 1
        for i in range(starts[f], starts[f + 1] - 1):
            uses[variables[i]] -= 1
            if uses[variables[i]] == 1 and own[variables[i]] >= 0:
                gone[stop], stop = own[variables[i]], stop + 1
    return np.asarray(gone)[:stop]


def spanning_forest(arrays, const Index[::1] candidates):
    """Take each candidate factor in turn unless it closes a loop (Kruskal)."""
    cdef const Index[::1] starts = arrays.starts, variables = arrays.variables
    cdef Index[::1] leader = np.arange(len(arrays.sizes), dtype=np.intp)
    cdef Index[::1] forest = np.empty_like(leader), seen_in = np.full_like(leader, -1)
    cdef Index k, f, i, root = 0, stop = 0
    for k in range(candidates.shape[0]):
        f = candidates[k]
        for i in range(starts[f], starts[f + 1]):
            root = find(&leader[0], variables[i])
            if seen_in[root] == f:
                break
            seen_in[root] = f
        else:
            forest[stop], stop = f, stop + 1
            for i in range(starts[f], starts[f + 1]):
                leader[find(&leader[0], variables[i])] = root
    return np.asarray(forest)[:stop]


cdef inline Index find(Index *leader, Index v) noexcept:
    while leader[v] != v:
        leader[v] = leader[leader[v]]
        v = leader[v]
    return v


def colour(Index n, const Index[:, ::1] edges):
    """Give each variable the first colour that no earlier neighbour has.

    An edge has its later variable first, and the edges are sorted.
    """
    cdef Index[::1] colours = np.zeros(n, np.intp), taken_near = np.full(n, -1, np.intp)
    cdef Index e, v
    for e in range(edges.shape[0]):
        taken_near[colours[edges[e, 1]]] = v = edges[e, 0]
        while taken_near[colours[v]] == v:
            colours[v] += 1
    return np.asarray(colours)
