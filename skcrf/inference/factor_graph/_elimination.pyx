# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: infer_types=True
"""Eliminate the variables of a graph, and arrange the cliques that this creates in a tree.

To eliminate a variable is to join all its neighbours to each other, and then to remove it. Those
neighbours are its *separator*, and with the variable they make a clique, whose table inference has
to work through. The *fill* of a variable is the edges that its elimination would add:

    fill[v] = sum of weights[a] * weights[b], over the pairs of neighbours a, b that have no edge

Min-fill eliminates each time the variable of least fill. The fills are updated with each change of
the graph, and never counted afresh.

A variable of one state has no edges. The caller has checked every index.
"""

cimport cython
from libc.stdint cimport int64_t, uint64_t

import numpy as np

from skcrf.inference.factor_graph._scopes import sort_by

from skcrf.inference._kernels cimport check_signals

ctypedef Py_ssize_t Index

cdef enum:
    NONE = -1
    MERGED_STATES = 8  # the most joint states that a merged clique sums out at once

cdef enum:  # the columns of a tree's `bounds`
    START, SEPARATOR, STOP, PARENT

cdef enum:  # the columns of `Elimination.links`
    NEIGHBOUR, NEXT


@cython.final
cdef class Elimination:
    """A graph that keeps count of each variable's fill.

    The variables have `sizes` states. With `weights` of 1, a fill is a plain count of edges; with
    the sizes as weights, an edge between variables of many states counts for more. Variables are
    compared by ``fill * noise``, so a random `noise` of 1 or a little more lets a restart find
    another order.
    """

    cdef const Index[::1] sizes
    cdef const double[::1] weights, noise
    cdef double[::1] fill, degree  # The degree is the weight of the neighbours.
    cdef Index[::1] first, n_neighbours  # of each variable's list among the links
    cdef Index[::1] rank  # the step at which each variable was eliminated, or NONE
    cdef Index[::1] heap, place  # the variables by their fill, and where each is in there, or NONE
    cdef Index[:, ::1] links  # Links 2 e and 2 e + 1 are the two ends of edge e.
    cdef int64_t[::1] slots  # a hash table of the edges' keys, in which 0 is empty
    cdef Index n, n_links, n_heap

    def __init__(self, sizes, const Index[:, ::1] edges, weights, noise):
        self.sizes = sizes
        self.weights = weights
        self.noise = noise
        self.n = len(sizes)
        self.fill = np.zeros(self.n)
        self.degree = np.zeros(self.n)
        self.n_neighbours = np.zeros(self.n, np.intp)
        self.first, self.rank, self.heap, self.place = np.full((4, self.n), NONE, np.intp)
        # An edge takes two links. This leaves room for as many edges again, which elimination adds,
        # and for one more, so that the array is never empty and `join` can grow it by doubling.
        self.links = np.empty((4 * len(edges) + 2, 2), np.intp)
        self.slots = np.zeros(2 * len(self.links), np.int64)
        for e in range(len(edges)):
            a, b = edges[e, 0], edges[e, 1]
            if a != b and self.sizes[a] > 1 and self.sizes[b] > 1:
                self.join(a, b)
            if e & 0xFFF == 0xFFF:
                check_signals()

    def run(self, const Index[::1] sequence, double most_entries):
        """Eliminate in this `sequence`, or if it is None, each time the variable of least fill.

        Return the order, where each step's separator starts, and the separators, which hold the
        steps of their variables, ascending. At a table of more than `most_entries`, return only the
        number of its variables.
        """
        cdef Index[::1] order = np.empty(self.n, np.intp)
        cdef Index[::1] starts = np.zeros(self.n + 1, np.intp)
        cdef Index[::1] separators = np.empty(self.n_links + self.n, np.intp)
        cdef double entries
        if sequence is None:
            for v in range(self.n):
                self.heap[v] = self.place[v] = v
                self.n_heap += 1
                self.reorder(v)
        for step in range(self.n):
            order[step] = v = self.pop() if sequence is None else sequence[step]
            starts[step + 1] = starts[step] + self.n_neighbours[v]
            if starts[step + 1] >= len(separators):
                separators = np.resize(separators, 2 * starts[step + 1])
            neighbours = &separators[starts[step]]
            entries = self.sizes[v]
            pointer = &self.first[v]
            for i in range(self.n_neighbours[v]):
                neighbours[i] = self.follow(&pointer)
                entries *= self.sizes[neighbours[i]]
            if entries > most_entries:
                return self.n_neighbours[v] + 1
            self.eliminate(v, neighbours)
            self.rank[v] = step
            if step & 0x3FF == 0x3FF:
                check_signals()

        for step in range(self.n):  # Replace each variable by its step, in an insertion sort.
            for i in range(starts[step], starts[step + 1]):
                rank = self.rank[separators[i]]
                j = i
                while j > starts[step] and separators[j - 1] > rank:
                    separators[j] = separators[j - 1]
                    j -= 1
                separators[j] = rank
        return order, starts, separators

    cdef int eliminate(self, Index v, const Index *neighbours) except -1:
        for i in range(self.n_neighbours[v]):
            for j in range(i):
                self.join(neighbours[i], neighbours[j])
        for a in neighbours[:self.n_neighbours[v]]:
            self.n_neighbours[a] -= 1
            self.degree[a] -= self.weights[v]
            # The fill of a loses the pairs of v and a neighbour of a that v does not share.
            unshared = self.degree[a] - self.degree[v] + self.weights[a]
            self.fill[a] -= self.weights[v] * unshared
            self.reorder(a)

    cdef int join(self, Index a, Index b) except -1:
        """Add the edge between a and b, unless it is there."""
        cdef double shared = 0  # the weight of their common neighbours
        if self.slot(a, b)[0]:
            return 0
        # Either list has all the common neighbours, so walk the shorter one.
        if self.n_neighbours[a] > self.n_neighbours[b]:
            a, b = b, a
        pointer = &self.first[a]
        for _ in range(self.n_neighbours[a]):
            u = self.follow(&pointer)
            if self.slot(u, b)[0]:
                shared += self.weights[u]
                self.fill[u] -= self.weights[a] * self.weights[b]
                self.reorder(u)
        if self.n_links == len(self.links):
            self.links = np.resize(self.links, (2 * self.n_links, 2))
            self.slots = np.zeros(4 * self.n_links, np.int64)
            for link in range(0, self.n_links, 2):
                self.hash_edge(self.links[link, NEIGHBOUR], self.links[link + 1, NEIGHBOUR])
        self.hash_edge(a, b)
        self.add_neighbour(a, b, shared)
        self.add_neighbour(b, a, shared)

    cdef inline void add_neighbour(self, Index a, Index b, double shared) noexcept:
        """Put b in the list of a. It lacks an edge to each neighbour of a that is not shared."""
        self.fill[a] += self.weights[b] * (self.degree[a] - shared)
        self.degree[a] += self.weights[b]
        self.n_neighbours[a] += 1
        self.links[self.n_links, NEIGHBOUR] = b
        self.links[self.n_links, NEXT] = self.first[a]
        self.first[a] = self.n_links
        self.n_links += 1
        self.reorder(a)

    cdef inline Index follow(self, Index **pointer) noexcept:
        """Return the next neighbour in a list, and move the pointer on to the link after it.

        Eliminated variables are taken out of the list here, when they are met.
        """
        cdef Index link = pointer[0][0]
        while self.rank[self.links[link, NEIGHBOUR]] != NONE:
            pointer[0][0] = link = self.links[link, NEXT]
        pointer[0] = &self.links[link, NEXT]
        return self.links[link, NEIGHBOUR]

    cdef inline int64_t key(self, Index a, Index b) noexcept:
        return <int64_t>min(a, b) * self.n + max(a, b)

    cdef inline int64_t *slot(self, Index a, Index b) noexcept:
        """Return where the hash table has an edge, or the empty slot for it."""
        key = self.key(a, b)
        cdef uint64_t size = self.slots.shape[0]
        # Multiply by 2^64 over the golden ratio, and scale the upper 32 bits to the table's size.
        cdef uint64_t i = ((<uint64_t>key * 0x9E3779B97F4A7C15ULL >> 32) * size) >> 32
        while self.slots[i] and self.slots[i] != key:
            i = i + 1 if i + 1 < size else 0
        return &self.slots[i]

    cdef inline void hash_edge(self, Index a, Index b) noexcept:
        self.slot(a, b)[0] = self.key(a, b)

    cdef inline bint precedes(self, Index a, Index b) noexcept:
        """Compare by fill, then by degree, and then by number."""
        one = self.fill[a] * self.noise[a]
        other = self.fill[b] * self.noise[b]
        if one != other:
            return one < other
        if self.degree[a] != self.degree[b]:
            return self.degree[a] < self.degree[b]
        return a < b

    cdef void reorder(self, Index v) noexcept:
        """Move v up or down to its place in the heap, if it is in there."""
        i = self.place[v]
        while i != NONE:
            parent = (i - 1) // 2
            child = 2 * i + 1
            if child + 1 < self.n_heap and self.precedes(self.heap[child + 1], self.heap[child]):
                child += 1
            if i and self.precedes(v, self.heap[parent]):
                j = parent
            elif child < self.n_heap and self.precedes(self.heap[child], v):
                j = child
            else:
                return
            self.put(self.heap[j], i)
            self.put(v, j)
            i = j

    cdef inline void put(self, Index v, Index i) noexcept:
        self.heap[i] = v
        self.place[v] = i

    cdef Index pop(self) noexcept:
        v = self.heap[0]
        self.n_heap -= 1
        self.put(self.heap[self.n_heap], 0)
        self.place[v] = NONE
        self.reorder(self.heap[0])
        return v


def clique_tree(
    const Index[::1] sizes,
    const Index[::1] order,
    const Index[::1] starts,
    const Index[::1] separators,
    bint merge,
):
    """Return the `members` and `bounds` of a `Triangulation`, given what `Elimination.run` found.

    A clique's parent owns the first variable of its separator. The parent holds the whole
    separator, because elimination joined those variables: that is the running intersection
    property. With `merge`, a parent that holds nothing else becomes one clique with its child,
    which saves a message.

    A clique's table has a row for each joint state of its own variables, and a column for each of
    its separator's. Merging multiplies the rows, but `measure` counts only messages, which have an
    entry a column, as memory. So merging stops at `MERGED_STATES` rows.
    """
    n = len(order)
    # These have an entry for each step of the elimination. A step *owns* the variable that it
    # eliminates, and all those of the child that was merged into it.
    cdef Index[::1] merged = np.full(n, NONE, np.intp)  # the step of that child
    cdef Index[::1] n_own = np.ones(n, np.intp)  # the number of variables that it owns
    cdef Index[::1] n_rows = np.ones(n, np.intp)  # the number of their joint states
    cdef Index[::1] clique_of = np.full(n, NONE, np.intp)  # the clique that it ends up in
    cdef Index[::1] members = np.empty(n + starts[n], np.intp)
    cdef Index[:, ::1] bounds = np.empty((n, 4), np.intp)
    cdef Index n_cliques = 0
    cdef Index stop = 0
    for step in range(n):
        n_rows[step] *= sizes[order[step]]
        n_shared = starts[step + 1] - starts[step]
        parent = separators[starts[step]] if n_shared else NONE
        if (
            merge
            and n_shared
            and merged[parent] == NONE
            and n_shared == starts[parent + 1] - starts[parent] + 1
            and n_rows[step] * sizes[order[parent]] <= MERGED_STATES
        ):
            merged[parent] = step
            n_own[parent] += n_own[step]
            n_rows[parent] = n_rows[step]
            continue
        bounds[n_cliques, START] = stop
        own = step
        for i in reversed(range(n_own[step])):
            members[stop + i] = order[own]
            clique_of[own] = n_cliques
            own = merged[own]
        stop += n_own[step]
        bounds[n_cliques, SEPARATOR] = stop
        for i in range(starts[step], starts[step + 1]):
            members[stop] = order[separators[i]]
            stop += 1
        bounds[n_cliques, STOP] = stop
        bounds[n_cliques, PARENT] = parent
        n_cliques += 1
    for c in range(n_cliques):  # So far, a parent is given by its step.
        if bounds[c, PARENT] != NONE:
            bounds[c, PARENT] = clique_of[bounds[c, PARENT]]
    return np.asarray(members)[:stop], np.asarray(bounds)[:n_cliques]


def measure(
    const Index[::1] sizes, const Index[::1] members, const Index[:, ::1] bounds, str query
):
    """Return the `width`, `entries` and `n_bytes` of a `Triangulation`.

    Those are the number of variables in the widest clique, the entries of all tables, and the most
    bytes that `Passes` holds at once. They are added up as floats, since they can exceed 64 bits.
    """
    cdef double n_rows, n_columns, entries, held, peak, most_received
    cdef double[::1] received = np.zeros(len(bounds))  # the bytes of the messages to each clique
    cdef Index width = 0
    cdef bint decodes = query == "map"
    cdef bint frees_messages = decodes or query == "log_partition"
    entries = held = peak = most_received = 0
    for c in range(len(bounds)):
        n_rows = n_columns = 1
        for i in range(bounds[c, START], bounds[c, SEPARATOR]):
            n_rows *= sizes[members[i]]
        for i in range(bounds[c, SEPARATOR], bounds[c, STOP]):
            n_columns *= sizes[members[i]]
        width = max(width, bounds[c, STOP] - bounds[c, START])
        entries += n_rows * n_columns
        held += 8 * n_columns
        if decodes:  # Each column keeps its best row, in a byte if that is enough.
            held += n_columns * (1 if n_rows <= 256 else 8)
        peak = max(peak, held)
        most_received = max(most_received, received[c])
        if frees_messages:
            held -= received[c]
        if bounds[c, PARENT] != NONE:
            received[bounds[c, PARENT]] += 8 * n_columns
    if query == "marginals":  # Each message that a clique received is answered with another.
        peak += most_received
    return width, int(entries), int(peak)


def edges_of(const Index[::1] starts, const Index[::1] variables, const Index[::1] factors):
    """Return each pair of variables of each of these factors, the later of the scope first."""
    cdef Index n_edges = 0
    for f in factors:
        arity = starts[f + 1] - starts[f]
        n_edges += arity * (arity - 1) // 2
    cdef Index[:, ::1] edges = np.empty((n_edges, 2), np.intp)
    # The count now runs back down to 0 as the place to write, so the first pair ends up last.
    for f in factors:
        for i in range(starts[f], starts[f + 1]):
            for j in range(starts[f], i):
                n_edges -= 1
                edges[n_edges, 0] = variables[i]
                edges[n_edges, 1] = variables[j]
    return np.asarray(edges)


def breadth_first(Index n, const Index[:, ::1] edges, const Index[::1] roots):
    """List the variables of the connected parts that hold a root, each outwards from its first.

    Siblings come in the order of their edges.
    """
    # Arc 2 e + k leaves the k-th end of edge e. The arcs are sorted by that end.
    cdef const Index[::1] starts, arcs
    cdef const Index[::1] ends = np.ravel(edges)
    starts, arcs = sort_by(ends, n)
    cdef Index[::1] queue = np.empty(n, np.intp)
    cdef unsigned char[::1] seen = np.zeros(n, np.uint8)
    cdef Index n_done = 0
    cdef Index n_seen = 0
    for root in roots:
        if not seen[root]:
            seen[root] = True
            queue[n_seen] = root
            n_seen += 1
        while n_done < n_seen:
            for at in range(starts[queue[n_done]], starts[queue[n_done] + 1]):
                v = ends[arcs[at] ^ 1]
                if not seen[v]:
                    seen[v] = True
                    queue[n_seen] = v
                    n_seen += 1
            n_done += 1
    return np.asarray(queue)[:n_seen]
