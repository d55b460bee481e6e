# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Walks over the factors of `Arrays`, in which each step depends on the ones before it.

The scope of factor f is ``variables[starts[f] : starts[f + 1]]``.
"""

import numpy as np

ctypedef Py_ssize_t Index


def sort_by(const Index[::1] keys, Index n_keys):
    """Return where each key starts in a stable order of the items, and that order.

    This is a counting sort of keys from 0 to `n_keys` - 1.
    """
    # Counting key k at k + 2 makes entry k + 1 its start. That entry then follows the key's next
    # free place, and so ends as the start of key k + 1.
    cdef Index[::1] starts = np.zeros(n_keys + 2, np.intp)
    cdef Index[::1] order = np.empty_like(keys)
    cdef Index at
    with nogil:
        for at in range(keys.shape[0]):
            starts[keys[at] + 2] += 1
        for at in range(n_keys):
            starts[at + 2] += starts[at + 1]
        for at in range(keys.shape[0]):
            order[starts[keys[at] + 1]] = at
            starts[keys[at] + 1] += 1
    return np.asarray(starts)[: n_keys + 1], np.asarray(order)


def find_hosts(const Index[::1] starts, const Index[::1] variables, Index n):
    """Return the *host* of each factor: the first of the widest whose scopes hold all of its own.

    A factor of fewer than two variables is its own host. There are `n` variables.
    """
    arities = np.diff(starts)
    numbers = np.arange(len(arities), dtype=np.intp)
    owners = numbers.repeat(arities)
    # `touching` lists the factors of each variable, widest first, from `first[variable]` on.
    cdef Index[::1] touching = owners[np.lexsort((-arities[owners], variables))]
    cdef Index[::1] degree = np.bincount(variables, minlength=n)
    cdef Index[::1] first = np.cumsum(degree) - degree
    cdef Index[::1] seen_in = np.full(n, -1, np.intp)
    cdef Index[::1] hosts = numbers
    cdef Index f, host, i, k, rarest, n_shared
    for f in range(hosts.shape[0]):
        if starts[f + 1] - starts[f] > 1:
            # A host has every variable of f, so only the factors of the rarest need a look.
            rarest = variables[starts[f]]
            for i in range(starts[f], starts[f + 1]):
                seen_in[variables[i]] = f
                if degree[variables[i]] < degree[rarest]:
                    rarest = variables[i]
            for k in range(first[rarest], touching.shape[0]):  # It ends at f, if not before.
                host = touching[k]
                n_shared = 0
                for i in range(starts[host], starts[host + 1]):
                    n_shared += seen_in[variables[i]] == f
                if n_shared >= starts[f + 1] - starts[f]:
                    hosts[f] = host
                    break
    return numbers


def fold(guests, const Index[::1] factors, const Index[::1] states, hosts, homes, bint back):
    """Add the tables of some `factors` of `guests` to those of their `homes` among the `hosts`.

    A variable whose entry of `states` is not negative is held in that state, and every other
    variable of a factor must be in its home. With `back`, sum the home's table into those entries
    of the factor's instead.
    """
    cdef const Index[::1] sizes, starts, variables, offsets, home_of = homes
    cdef const Index[::1] host_sizes, host_starts, host_variables, host_offsets
    cdef double[::1] values, host_values
    sizes, starts, variables, offsets, values = guests
    host_sizes, host_starts, host_variables, host_offsets, host_values = hosts
    cdef Index[::1] strides = np.zeros_like(sizes)  # in the factor's table; 0 outside its scope
    cdef Index[::1] counter = np.zeros_like(sizes)  # the states at the home's present entry
    cdef Index k, f, home, i, v, place, stride, host_place
    for k in range(factors.shape[0]):
        f = factors[k]
        place = offsets[f]
        stride = 1
        for i in reversed(range(starts[f], starts[f + 1])):
            v = variables[i]
            strides[v] = stride
            place += stride * max(states[v], 0)
            stride *= sizes[v]
        home = home_of[f]
        host_place = host_offsets[home]
        while True:
            if back:
                values[place] += host_values[host_place]
            else:
                host_values[host_place] += values[place]
            host_place += 1
            # Count on like an odometer, last variable first, and stop when all have wrapped round.
            for i in reversed(range(host_starts[home], host_starts[home + 1])):
                v = host_variables[i]
                if counter[v] + 1 < host_sizes[v]:
                    counter[v] += 1
                    place += strides[v]
                    break
                place -= counter[v] * strides[v]
                counter[v] = 0
            else:
                break
        for i in range(starts[f], starts[f + 1]):
            strides[variables[i]] = 0


def find_barren(arrays, const Index[::1] factors, const unsigned char[::1] may_go):
    """Remove each factor that `may_go` once its last variable is in no other, and list them."""
    cdef const Index[::1] starts = arrays.starts
    cdef const Index[::1] variables = arrays.variables
    cdef Index[::1] uses = np.zeros_like(arrays.sizes)  # the factors that each variable is in
    cdef Index[::1] ending_in = np.full_like(uses, -1)  # a factor that may go, by its last variable
    cdef Index[::1] queue = np.empty_like(uses)
    cdef Index k, f, i, v, n_queued, n_removed
    n_queued = n_removed = 0
    for k in range(factors.shape[0]):
        for i in range(starts[factors[k]], starts[factors[k] + 1]):
            uses[variables[i]] += 1
    for k in range(factors.shape[0]):
        f = factors[k]
        if may_go[f]:
            v = variables[starts[f + 1] - 1]
            ending_in[v] = f
            if uses[v] == 1:
                queue[n_queued] = f
                n_queued += 1
    while n_removed < n_queued:
        f = queue[n_removed]
        n_removed += 1
        for i in range(starts[f], starts[f + 1] - 1):
            v = variables[i]
            uses[v] -= 1
            if uses[v] == 1 and ending_in[v] >= 0:
                queue[n_queued] = ending_in[v]
                n_queued += 1
    return np.asarray(queue)[:n_queued]


def spanning_forest(arrays, const Index[::1] candidates):
    """Take each candidate factor in turn unless it closes a loop, as in Kruskal's algorithm."""
    cdef const Index[::1] starts = arrays.starts
    cdef const Index[::1] variables = arrays.variables
    # The variables that the forest connects so far are the sets of a union-find structure.
    cdef Index[::1] parent = np.arange(len(arrays.sizes), dtype=np.intp)
    cdef Index[::1] seen_in = np.full_like(parent, -1)
    cdef Index[::1] forest = np.empty_like(parent)
    cdef Index k, f, i, root, n_taken
    root = n_taken = 0
    for k in range(candidates.shape[0]):
        f = candidates[k]
        for i in range(starts[f], starts[f + 1]):
            root = find_root(&parent[0], variables[i])
            if seen_in[root] == f:  # Two of the factor's variables are connected already.
                break
            seen_in[root] = f
        else:
            forest[n_taken] = f
            n_taken += 1
            for i in range(starts[f], starts[f + 1]):
                parent[find_root(&parent[0], variables[i])] = root
    return np.asarray(forest)[:n_taken]


cdef inline Index find_root(Index *parent, Index v) noexcept:
    """Return the root of a variable's set, and halve the path to it."""
    while parent[v] != v:
        parent[v] = parent[parent[v]]
        v = parent[v]
    return v


def colour(Index n, const Index[:, ::1] edges, Index n_rising=0):
    """Give each of `n` variables in turn the least colour that no earlier neighbour has.

    Across the first `n_rising` edges, the later variable must also have the greater colour.
    """
    # The edges are sorted by their later variable.
    cdef const Index[::1] starts, order
    starts, order = sort_by(np.maximum(edges[:, 0], edges[:, 1]), n)
    cdef Index[::1] colours = np.zeros(n, np.intp)
    cdef Index[::1] taken_near = np.full_like(colours, -1)  # the last variable to find it taken
    cdef Index at, e, v, taken
    with nogil:
        for v in range(n):
            for at in range(starts[v], starts[v + 1]):
                e = order[at]
                taken = colours[min(edges[e, 0], edges[e, 1])]
                taken_near[taken] = v
                if e < n_rising:
                    colours[v] = max(colours[v], taken)
            while taken_near[colours[v]] == v:
                colours[v] += 1
    return np.asarray(colours)
