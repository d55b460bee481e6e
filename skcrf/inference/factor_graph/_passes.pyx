# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The two passes over a tree of cliques.

A clique's table has its own states in rows and its separator's in columns. It is the sum of its
terms, which are factors and the children's messages, and is worked out a tile of a few columns at a
time. The pass back multiplies or draws from p(own | separator), so it cannot overflow or divide by
zero.
"""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport INFINITY, log
from libc.string cimport memset

import numpy as np

from skcrf.inference._kernels cimport check_signals


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "tile.h"
    #include "each_isa.h"
    #define SKCRF_REDUCE(lanes, ...) SKCRF_DISPATCH(lanes, reduce_tile)(__VA_ARGS__)
    """
    void reduce_tile "SKCRF_REDUCE"(int, double *, Py_ssize_t, Py_ssize_t, double *, double *)


ctypedef Py_ssize_t Index

cdef enum:
    NONE = -1
    OWN = 0  # These four are the columns of `bounds`.
    SEPARATOR = 1
    STOP = 2
    PARENT = 3
    PADDING = 8  # after a tile, for the widest vector
    TILE = 128  # cells, unless one column has more
    KEPT = 1 << 20  # bytes of tiles that wait for the second pass
    DRAWS = 1 << 16  # random numbers that are made at once
    SIGNAL_WORK = 1 << 22

ctypedef struct Term:
    const double *values
    Index place  # where the tile starts in them

ctypedef struct Tile:  # It heads the allocation that holds its arrays.
    Index n_bytes, n_terms, n_rows, width, n_cells
    Index n_own, inner  # It spans the own axes, and those from `inner` on.
    double *scores  # column after column
    double *peaks  # of the columns
    double *totals  # likewise
    double *own  # p(own)
    Term *terms
    Index *cells  # (n_terms, n_cells) places within the tile
    Index *lengths  # (n_axes,)
    Index *counter  # the states of the axes outside the tile
    Index *strides  # (n_axes, n_terms)

ctypedef struct Clique:
    Index n_rows, n_columns, n_terms
    Index first  # of its terms, in a list. Term t is a factor, or else the child t - n_factors.
    Tile *tile
    double *message
    double *given  # p(separator)
    void *best  # each column's best row: a byte, unless there are too many rows
    bint wanted


cdef void *allocate(Index n_bytes) except NULL nogil:
    cdef void *memory = PyMem_RawMalloc(n_bytes)
    if not memory:
        with gil:
            raise MemoryError
    return memory


cdef inline void *zeros(Index n_bytes) except NULL nogil:
    return memset(allocate(n_bytes), 0, n_bytes)


cdef class Passes:
    """Answers one query. `states` is negative for a free variable; the tree is made for those."""

    cdef const Index[::1] sizes, starts, variables, offsets, states, factors, members
    cdef const Index[:, ::1] bounds
    cdef const double[::1] values
    cdef Index[::1] axis_of, following
    cdef Clique *cliques
    cdef Index n_cliques, n_factors, work, kept
    cdef int lanes

    def __init__(self, int lanes, tables, states, factors, tree):
        cdef Index c, t, i, start
        self.lanes = lanes
        self.sizes, self.starts, self.variables, self.offsets, self.values = tables
        self.states, self.factors = states, factors
        self.members, self.bounds = tree.members, tree.bounds
        self.n_factors = self.factors.shape[0]
        self.cliques = <Clique *>zeros(self.bounds.shape[0] * sizeof(Clique))
        self.n_cliques = self.bounds.shape[0]
        self.following = np.empty(self.n_factors + self.n_cliques, np.intp)
        self.axis_of = np.empty(self.sizes.shape[0], np.intp)
        cdef Index[::1] home = self.axis_of  # until a clique is opened
        for c in range(self.n_cliques):
            self.cliques[c].first = NONE
            self.cliques[c].n_rows = self.cliques[c].n_columns = 1
            for i in range(self.bounds[c, OWN], self.bounds[c, SEPARATOR]):
                home[self.members[i]] = c
                self.cliques[c].n_rows *= size(self, self.members[i])
            for i in range(self.bounds[c, SEPARATOR], self.bounds[c, STOP]):
                self.cliques[c].n_columns *= size(self, self.members[i])
        for t in range(self.n_factors + self.n_cliques):
            if t < self.n_factors:  # The first clique to sum out one of its variables has them all.
                c = self.n_cliques
                start = self.starts[self.factors[t]]
                for i in range(start, self.starts[self.factors[t] + 1]):
                    if size(self, self.variables[i]) > 1:
                        c = min(c, home[self.variables[i]])
                c = home[self.variables[start]] if c == self.n_cliques else c
            else:
                c = self.bounds[t - self.n_factors, PARENT]
            if c != NONE:
                self.following[t], self.cliques[c].first = self.cliques[c].first, t
                self.cliques[c].n_terms += 1

    def __dealloc__(self):
        forget(self, 0, self.n_cliques)
        PyMem_RawFree(self.cliques)

    def collect(self, bint maximize, bint keep):
        """Pass the messages to the roots, and return log Z or the best score."""
        cdef double total
        with nogil:
            total = collect(self, 0, self.n_cliques, maximize, keep)
        return total

    def distribute(
        self,
        const Index[::1] places,
        double[::1] single,
        const Index[::1] joint_places,
        double[::1] joint,
    ):
        """Add the marginal of each variable whose place is not negative to `single`, from there.

        If there are `joint_places`, add the marginal of every factor to `joint` likewise.
        """
        cdef const Index *of_factors = NULL
        cdef double *sums = NULL
        if joint_places is not None:
            of_factors, sums = &joint_places[0], &joint[0]
        with nogil:
            distribute(self, 0, self.n_cliques, 1, &places[0], &single[0], of_factors, sums)

    def decode(self, Index[::1] states):
        """Write the best assignment, after a `collect` that maximized."""
        decode(self, 0, self.n_cliques, &states[0])

    def count_each(self, const Index[::1] parts, const double[::1] weights, double[::1] counts):
        """Return log Z of each part, and add the gradient of their weighted sum to `counts`.

        Part i is the cliques from ``parts[i]`` to ``parts[i + 1]``, which are whole trees. Only one
        has messages at a time. `counts` is laid out as the values of the tables are.
        """
        cdef Index i, first, last
        cdef double[::1] log_z = np.empty(weights.shape[0])
        with nogil:
            for i in range(weights.shape[0]):
                first, last = parts[i], parts[i + 1]
                log_z[i] = collect(self, first, last, False, True)
                if log_z[i] > -INFINITY:
                    distribute(
                        self, first, last, weights[i], NULL, NULL, &self.offsets[0], &counts[0]
                    )
                forget(self, first, last)
        return np.asarray(log_z)

    def decode_each(self, const Index[::1] parts, Index[::1] states):
        """Write the best assignment of each part that has one."""
        cdef Index i
        with nogil:
            for i in range(parts.shape[0] - 1):
                if collect(self, parts[i], parts[i + 1], True, False) > -INFINITY:
                    decode(self, parts[i], parts[i + 1], &states[0])
                forget(self, parts[i], parts[i + 1])

    def draw(self, Index[:, ::1] states, rng):
        """Write a sample in each column of `states`, after a `collect` that kept its messages."""
        cdef Index k, c = self.n_cliques, n = states.shape[1]
        cdef Index[:, ::1] lists = np.empty((2, n), np.intp)
        cdef double[:, ::1] uniform
        while c:
            uniform = rng.random((min(c, 1 + DRAWS // n), n))
            with nogil:
                for k in range(uniform.shape[0]):
                    c -= 1
                    draw(self, c, &states[0, 0], n, &uniform[k, 0], &lists[0, 0], &lists[1, 0])
                check_signals()


cdef double collect(
    Passes passes, Index first, Index last, bint maximize, bint keep
) except? -1 nogil:
    cdef Index c, i, start, row
    cdef double total = 0, peak, value
    for c in range(first, last):
        clique, tile, peak, start = &passes.cliques[c], open_clique(passes, c, TILE), -INFINITY, 0
        clique.message = <double *>allocate(clique.n_columns * sizeof(double))
        if maximize:
            clique.best = allocate(clique.n_columns * (1 if tile.n_rows <= 256 else 8))
        while start < clique.n_columns:
            score_tile(passes, tile, not maximize)
            for i in range(tile.width):
                value, row = tile.peaks[i], 0
                while maximize and tile.scores[i * tile.n_rows + row] < value:
                    row += 1
                if maximize and tile.n_rows <= 256:
                    (<unsigned char *>clique.best)[start + i] = row
                elif maximize:
                    (<Index *>clique.best)[start + i] = row
                elif tile.totals[i] > 1:
                    value += log(tile.totals[i])
                clique.message[start + i], peak = value, max(peak, value)
            start += advance(tile)
        if not (keep and tile.width == clique.n_columns and passes.kept <= KEPT):
            close_clique(passes, c)
        total += peak  # It is kept out of the message, where it would cost precision.
        if peak == -INFINITY:
            break
        for i in range(clique.n_columns):
            clique.message[i] -= peak
        if not keep:
            forget_children(passes, c)
    return total


cdef int distribute(
    Passes passes,
    Index first,
    Index last,
    double weight,
    const Index *places,
    double *single,
    const Index *joint_places,
    double *joint,
) except -1 nogil:
    """Add up marginals times `weight`: of variables and of factors, where there are places."""
    cdef Index c, i, start, row
    cdef double scale
    cdef bint is_kept
    for c in range(first, last):
        clique = &passes.cliques[c]
        for i in range(passes.bounds[c, OWN], passes.bounds[c, SEPARATOR]):
            clique.wanted |= joint != NULL or places[passes.members[i]] >= 0
        if passes.bounds[c, PARENT] != NONE:
            passes.cliques[passes.bounds[c, PARENT]].wanted |= clique.wanted
    for c in reversed(range(first, last)):
        clique = &passes.cliques[c]
        if not clique.wanted or (passes.bounds[c, PARENT] != NONE and not clique.given):
            continue  # A weight of 0 gives the children nothing.
        is_kept = clique.tile != NULL
        tile, start = clique.tile if is_kept else open_clique(passes, c, TILE), 0
        while start < clique.n_columns:
            if not clique.given or is_possible(clique.given + start, tile.width):
                if not is_kept:
                    score_tile(passes, tile, True)
                for i in range(tile.width):
                    scale = clique.given[start + i] if clique.given else weight
                    scale /= max(tile.totals[i], 1.0)  # It is 0 in a forbidden column.
                    column = tile.scores + i * tile.n_rows
                    for row in range(tile.n_rows):
                        column[row] *= scale
                    for row in range(tile.n_rows if places else 0):
                        tile.own[row] += column[row]
                add_to_terms(passes, c, joint_places, joint)
            start += advance(tile)
        if places:
            add_to_variables(passes, c, tile.own, places, single)
        close_clique(passes, c)
        PyMem_RawFree(clique.given)
        clique.given = NULL
        forget_children(passes, c)
    return 0


cdef void decode(Passes passes, Index first, Index last, Index *states) noexcept nogil:
    cdef Index c, column, row
    for c in reversed(range(first, last)):
        column = read_column(passes, c, states, 1)
        if passes.cliques[c].n_rows <= 256:
            row = (<unsigned char *>passes.cliques[c].best)[column]
        else:
            row = (<Index *>passes.cliques[c].best)[column]
        write_row(passes, c, row, states, 1)


cdef int draw(
    Passes passes, Index c, Index *states, Index n, double *uniform, Index *first, Index *after
) except -1 nogil:
    """Draw a clique's own variables in each of n samples, given its separator's."""
    cdef Index n_lists = min(n, passes.cliques[c].n_columns), scored = NONE, k, s, column, row
    cdef Tile *tile = open_clique(passes, c, 0)
    for k in range(n_lists):
        first[k] = NONE
    for s in range(n):  # Samples with one column go in one list, so that it is scored once.
        k = read_column(passes, c, states + s, n) % n_lists
        after[s], first[k] = first[k], s
    for k in range(n_lists):
        s = first[k]
        while s != NONE:
            column = k if n_lists < n else read_column(passes, c, states + s, n)
            if column != scored:
                scored = column
                move_to(tile, column)
                score_tile(passes, tile, True)
                for row in range(1, tile.n_rows):
                    tile.scores[row] += tile.scores[row - 1]
            row = bisect(tile.scores, tile.n_rows, (1 - uniform[s]) * tile.scores[tile.n_rows - 1])
            write_row(passes, c, row, states + s, n)
            s = after[s]
    close_clique(passes, c)
    return 0


cdef inline Index bisect(const double *sums, Index n_rows, double target) noexcept nogil:
    """Return the first row whose running sum reaches the target; it has a probability above 0."""
    cdef Index low = 0, high = n_rows - 1, row
    while low < high:
        row = (low + high) // 2
        if sums[row] >= target:
            high = row
        else:
            low = row + 1
    return high


cdef inline Index size(Passes passes, Index v) noexcept nogil:
    return passes.sizes[v] if passes.states[v] < 0 else 1


cdef inline Index state(Passes passes, Index v, Index row) noexcept nogil:
    """Return the state of the variable that changes fastest in the rows."""
    return row % passes.sizes[v] if passes.states[v] < 0 else passes.states[v]


cdef inline Index read_column(Passes passes, Index c, Index *states, Index stride) noexcept nogil:
    cdef Index i, column = 0
    for i in range(passes.bounds[c, SEPARATOR], passes.bounds[c, STOP]):
        column = column * passes.sizes[passes.members[i]] + states[stride * passes.members[i]]
    return column


cdef void write_row(Passes passes, Index c, Index row, Index *states, Index stride) noexcept nogil:
    cdef Index i
    for i in reversed(range(passes.bounds[c, OWN], passes.bounds[c, SEPARATOR])):
        states[stride * passes.members[i]] = state(passes, passes.members[i], row)
        row //= size(passes, passes.members[i])


cdef Tile *open_clique(Passes passes, Index c, Index most_cells) except NULL nogil:
    """Lay out the terms of a clique, and go to its first tile."""
    cdef Index n_terms = passes.cliques[c].n_terms, n_rows = passes.cliques[c].n_rows
    cdef Index start = passes.bounds[c, OWN], n_axes = passes.bounds[c, STOP] - start
    cdef Index n_own = passes.bounds[c, SEPARATOR] - start, inner = n_axes, width = 1
    cdef Index term = passes.cliques[c].first, t, i, v, f, stride, done
    cdef const Index *members = &passes.members[start]
    cdef Index *axis_of = &passes.axis_of[0]
    most_cells = min(most_cells, KEPT // 8 // (n_terms + 1))  # A hub has very many terms.
    while inner > n_own and n_rows * width * passes.sizes[members[inner - 1]] <= most_cells:
        inner -= 1
        width *= passes.sizes[members[inner]]
    close_clique(passes, c)
    passes.cliques[c].tile = tile = new_tile(n_terms, n_rows, n_axes, width)
    passes.kept += tile.n_bytes
    tile.inner, tile.n_own, terms, strides = inner, n_own, tile.terms, tile.strides
    for i in range(n_axes):
        axis_of[members[i]], tile.lengths[i] = i, size(passes, members[i])
    for t in range(n_terms):
        stride, terms[t].place = 1, 0
        if term < passes.n_factors:
            f = passes.factors[term]
            terms[t].values = &passes.values[passes.offsets[f]]
            for i in reversed(range(passes.starts[f], passes.starts[f + 1])):
                v = passes.variables[i]
                if size(passes, v) > 1:
                    strides[axis_of[v] * n_terms + t] = stride
                else:
                    terms[t].place += stride * state(passes, v, 0)
                stride *= passes.sizes[v]
        else:
            f = term - passes.n_factors
            terms[t].values = passes.cliques[f].message
            for i in reversed(range(passes.bounds[f, SEPARATOR], passes.bounds[f, STOP])):
                strides[axis_of[passes.members[i]] * n_terms + t] = stride
                stride *= passes.sizes[passes.members[i]]
        term, cells, done = passes.following[term], tile.cells + t * tile.n_cells, 1
        cells[0] = 0
        for i in reversed(range(n_own)):
            done = extend(cells, done, tile.lengths[i], strides[i * n_terms + t])
        for i in reversed(range(inner, n_axes)):
            done = extend(cells, done, tile.lengths[i], strides[i * n_terms + t])
    return tile


cdef inline void close_clique(Passes passes, Index c) noexcept nogil:
    if passes.cliques[c].tile:
        passes.kept -= passes.cliques[c].tile.n_bytes
        PyMem_RawFree(passes.cliques[c].tile)
        passes.cliques[c].tile = NULL


cdef inline Tile *new_tile(
    Index n_terms, Index n_rows, Index n_axes, Index width
) except NULL nogil:
    cdef Index n_cells = n_rows * width, n_reals = n_cells + PADDING + 2 * width + n_rows
    cdef Index n_indices = n_terms * (2 + n_cells + n_axes) + 2 * n_axes
    cdef Index n_bytes = sizeof(Tile) + 8 * (n_reals + n_indices)
    cdef Tile *tile = <Tile *>allocate(n_bytes)
    tile.n_bytes, tile.n_terms, tile.n_rows = n_bytes, n_terms, n_rows
    tile.width, tile.n_cells = width, n_cells
    tile.scores = <double *>(tile + 1)
    tile.peaks = tile.scores + n_cells + PADDING
    tile.totals = tile.peaks + width
    tile.own = <double *>memset(tile.totals + width, 0, n_rows * sizeof(double))
    tile.terms = <Term *>(tile.own + n_rows)
    tile.cells = <Index *>(tile.terms + n_terms)
    tile.lengths = tile.cells + n_terms * n_cells
    tile.counter = tile.lengths + n_axes
    tile.strides = tile.counter + n_axes
    memset(tile.counter, 0, (1 + n_terms) * n_axes * sizeof(Index))
    return tile


cdef inline Index extend(Index *cells, Index done, Index length, Index stride) noexcept nogil:
    """Give the first `done` cells one more axis, which changes slowest. Return their new count."""
    cdef Index step, cell
    for step in range(1, length):
        for cell in range(done):
            cells[step * done + cell] = cells[cell] + step * stride
    return done * length


cdef inline int score_tile(Passes passes, Tile *tile, bint as_weights) except -1 nogil:
    """Add up the terms, and find each column's peak. As weights, a column's largest is 1."""
    cdef Index t, cell, n_cells = tile.n_cells
    cdef double *scores = <double *>memset(tile.scores, 0, (n_cells + PADDING) * sizeof(double))
    for t in range(0, tile.n_terms, 2):  # Two at a time halve the stores.
        values, cells = tile.terms[t].values + tile.terms[t].place, tile.cells + t * n_cells
        if t + 1 == tile.n_terms:
            for cell in range(n_cells):
                scores[cell] += values[cells[cell]]
        else:
            others = tile.terms[t + 1].values + tile.terms[t + 1].place
            for cell in range(n_cells):
                scores[cell] += values[cells[cell]] + others[cells[n_cells + cell]]
    totals = tile.totals if as_weights else NULL
    reduce_tile(passes.lanes, scores, tile.n_rows, tile.width, tile.peaks, totals)
    passes.work += n_cells * (1 + tile.n_terms)
    if passes.work > SIGNAL_WORK:
        passes.work = 0
        check_signals()
    return 0


cdef inline bint is_possible(const double *given, Index width) noexcept nogil:
    cdef Index i
    for i in range(width):
        if given[i]:
            return True
    return False


cdef inline int add_to_terms(
    Passes passes, Index c, const Index *joint_places, double *joint
) except -1 nogil:
    """Add a tile of probabilities to the marginals of its factors and of the wanted separators."""
    cdef Tile *tile = passes.cliques[c].tile
    cdef Index t, cell, term = passes.cliques[c].first
    cdef double *sums
    for t in range(tile.n_terms):
        if term < passes.n_factors:
            sums = joint + joint_places[passes.factors[term]] if joint else NULL
        else:
            child = &passes.cliques[term - passes.n_factors]
            if child.wanted and not child.given:
                child.given = <double *>zeros(child.n_columns * sizeof(double))
            sums = child.given
        if sums:
            sums, cells = sums + tile.terms[t].place, tile.cells + t * tile.n_cells
            for cell in range(tile.n_cells):
                sums[cells[cell]] += tile.scores[cell]
        term = passes.following[term]
    return 0


cdef inline void add_to_variables(
    Passes passes, Index c, const double *own, const Index *places, double *single
) noexcept nogil:
    cdef Index row, rest, i, v
    for row in range(passes.cliques[c].n_rows):
        rest = row
        for i in reversed(range(passes.bounds[c, OWN], passes.bounds[c, SEPARATOR])):
            v = passes.members[i]
            if places[v] >= 0:
                single[places[v] + state(passes, v, rest)] += own[row]
            rest //= size(passes, v)


cdef inline Index advance(Tile *tile) noexcept nogil:
    """Go to the next tile, as an odometer does. Return how many columns on that is."""
    cdef Index axis
    for axis in reversed(range(tile.n_own, tile.inner)):
        if tile.counter[axis] + 1 < tile.lengths[axis]:
            move(tile, axis, 1)
            break
        move(tile, axis, -tile.counter[axis])
    return tile.width


cdef inline void move_to(Tile *tile, Index column) noexcept nogil:
    """Go to a column, in a tile that has only one."""
    cdef Index axis
    for axis in reversed(range(tile.n_own, tile.inner)):
        move(tile, axis, column % tile.lengths[axis] - tile.counter[axis])
        column //= tile.lengths[axis]


cdef inline void move(Tile *tile, Index axis, Index step) noexcept nogil:
    cdef Index t
    tile.counter[axis] += step
    for t in range(tile.n_terms):
        tile.terms[t].place += step * tile.strides[axis * tile.n_terms + t]


cdef void forget_children(Passes passes, Index c) noexcept nogil:
    cdef Index term = passes.cliques[c].first
    while term != NONE:
        if term >= passes.n_factors:
            PyMem_RawFree(passes.cliques[term - passes.n_factors].message)
            passes.cliques[term - passes.n_factors].message = NULL
        term = passes.following[term]


cdef void forget(Passes passes, Index first, Index last) noexcept nogil:
    cdef Index c
    for c in range(first, last):
        close_clique(passes, c)
        clique = &passes.cliques[c]
        PyMem_RawFree(clique.message)
        PyMem_RawFree(clique.given)
        PyMem_RawFree(clique.best)
        clique.message, clique.given, clique.best, clique.wanted = NULL, NULL, NULL, False
