# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: infer_types=True
"""Exact inference by two passes over a tree of cliques (the junction tree algorithm).

A clique sums out its *own* variables, and shares its *separator* with its parent. Its table has a
row r for each joint state of the former, and a column s for each of the latter. The table is the
sum of the clique's *terms*: some of the factors, and the messages of its children.

The first pass *collects*, from the leaves to the roots:

    message[s] = log sum over r of exp(table[r, s])

A root has one column, and the sum of the roots' messages is log Z. With a maximum in the place of
the sum, it is the best score. The second pass goes back, with

    p(r | s) = exp(table[r, s] - message[s])

For marginals it multiplies that by p(s), and sums the product down to the variables of each term,
which gives each child its own p(s). For a sample it draws r given s, and for the best assignment it
looks up the best r. So the second pass cannot overflow, and never divides one message by another.

Only the messages are stored. Each pass works out a table anew, a tile of a few columns at a time:
see `_tile.pxd`.
"""

cimport cython
from cpython.mem cimport PyMem_RawFree
from libc.math cimport INFINITY, log
from libc.string cimport memset

import numpy as np

from skcrf.inference._kernels cimport check_signals
from skcrf.inference.factor_graph._tile cimport (
    Index,
    Tile,
    add_axis,
    add_terms,
    advance,
    allocate,
    move_to,
    new_tile,
)


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "tile.h"
    #include "each_isa.h"
    #define SKCRF_REDUCE(lanes, ...) SKCRF_DISPATCH(lanes, reduce_tile)(__VA_ARGS__)
    """
    void reduce_tile "SKCRF_REDUCE"(int, double *, Py_ssize_t, Py_ssize_t, double *, double *)


cdef enum:
    NONE = -1
    TILE_CELLS = 128  # at most, unless one column has more
    KEPT_BYTES = 1 << 20  # of the tiles that wait for the second pass
    BYTE_ROWS = 256  # With at most this many rows, a byte holds the number of the best one.
    DRAWS = 1 << 16  # random numbers that are made at once
    SIGNAL_WORK = 1 << 22

ctypedef struct Clique:
    const Index *members  # its own variables, and then its separator
    int n_own, n_members
    Index parent, n_rows, n_columns, n_terms
    Index first_term  # The others follow through `Passes.next_term`.
    Tile *tile  # while the clique is open
    double *message  # (n_columns,)
    double *prior  # (n_columns,) p(s), times the weight of the tree
    void *best  # (n_columns,) the best row of each column
    bint is_wanted  # whether it, or a clique below it, has a marginal that was asked for


cdef inline void *zeros(Index n_bytes) except NULL nogil:
    return memset(allocate(n_bytes), 0, n_bytes)


@cython.final
cdef class Passes:
    """Answers one query.

    `tables` are the `Arrays` of a graph, of which only the `factors` count. `states` is negative
    for a free variable, and the `Triangulation` was made with one state for each of the others.

    Term t is ``factors[t]`` or, after those, the message of clique ``t - n_factors``. Some methods
    take `parts`: part i is the cliques from ``parts[i]`` to ``parts[i + 1]``, which are whole
    trees. Only one part has messages at a time.
    """

    cdef const Index[::1] sizes, starts, variables, offsets, states, factors, members
    cdef const double[::1] values
    cdef Index[::1] axis_of  # of each variable of the clique that was opened last
    cdef Index[::1] next_term  # of the same clique, or NONE
    cdef Clique *cliques
    cdef Index n_cliques, n_factors, work, n_open_bytes
    cdef int lanes

    def __init__(self, int lanes, tables, states, factors, tree):
        cdef const Index[:, ::1] bounds = tree.bounds
        cdef Index[::1] owner = np.empty(len(states), np.intp)  # the clique that sums each out
        self.lanes = lanes
        self.sizes, self.starts, self.variables, self.offsets, self.values = tables
        self.states = states
        self.factors = factors
        self.members = tree.members
        self.n_factors = len(factors)
        self.cliques = <Clique *>zeros(len(bounds) * sizeof(Clique))
        self.n_cliques = len(bounds)
        self.next_term = np.empty(self.n_factors + self.n_cliques, np.intp)

        for c in range(self.n_cliques):
            clique = &self.cliques[c]
            clique.members = &self.members[bounds[c, 0]]
            clique.n_own = bounds[c, 1] - bounds[c, 0]
            clique.n_members = bounds[c, 2] - bounds[c, 0]
            clique.parent = bounds[c, 3]
            clique.first_term = NONE
            clique.n_rows = clique.n_columns = 1
            for v in clique.members[:clique.n_own]:
                owner[v] = c
                clique.n_rows *= self.length(v)
            for v in clique.members[clique.n_own:clique.n_members]:
                clique.n_columns *= self.length(v)

        # The first clique to sum out a free variable of a factor holds all of them.
        for term in range(self.n_factors):
            f = self.factors[term]
            c = self.n_cliques
            for i in range(self.starts[f], self.starts[f + 1]):
                if self.length(self.variables[i]) > 1:
                    c = min(c, owner[self.variables[i]])
            if c == self.n_cliques:
                c = owner[self.variables[self.starts[f]]]
            self.add_term(c, term)
        for c in range(self.n_cliques):
            if self.cliques[c].parent != NONE:
                self.add_term(self.cliques[c].parent, self.n_factors + c)
        self.axis_of = owner  # Only its memory is taken over.

    def __dealloc__(self):
        self.forget(0, self.n_cliques)
        PyMem_RawFree(self.cliques)

    def log_partition(self):
        with nogil:
            log_z = self.collect(0, self.n_cliques, False, False)
        return log_z

    def count_each(
        self,
        const Index[::1] parts,
        const double[::1] weights,
        double[::1] counts,
        const Index[::1] places=None,
        bint by_variable=False,
    ):
        """Return log Z of each part, and add its marginals, times its weight, to `counts`.

        The marginal of factor f starts at ``places[f]``, which by default is where its table starts
        among the values. With `by_variable`, the places are those of the variables' marginals, and
        negative for one that is not wanted.
        """
        cdef double[::1] log_z = np.empty(len(weights))
        if places is None:
            places = self.offsets
        with nogil:
            for i in range(len(weights)):
                first, last = parts[i], parts[i + 1]
                log_z[i] = self.collect(first, last, False, True)
                if log_z[i] > -INFINITY:
                    self.distribute(first, last, weights[i], &counts[0], &places[0], by_variable)
                self.forget(first, last)
        return np.asarray(log_z)

    def decode_each(self, const Index[::1] parts, Index[::1] states):
        """Write the best assignment of each part that has one, and return the sum of the scores."""
        cdef double total = 0
        with nogil:
            for i in range(len(parts) - 1):
                first, last = parts[i], parts[i + 1]
                score = self.collect(first, last, True, False)
                if score > -INFINITY:
                    for c in reversed(range(first, last)):
                        self.decode(&self.cliques[c], &states[0])
                self.forget(first, last)
                total += score
        return total

    def sample(self, Index[:, ::1] states, rng):
        """Write a draw in each column of `states`, if any is allowed, and return log Z."""
        cdef Index[:, ::1] lists = np.empty((2, states.shape[1]), np.intp)
        cdef double[:, ::1] uniform
        n = states.shape[1]
        c = self.n_cliques
        with nogil:
            log_z = self.collect(0, c, False, True)
        while c and log_z > -INFINITY:
            uniform = rng.random((min(c, 1 + DRAWS // n), n))
            with nogil:
                for k in range(len(uniform)):
                    c -= 1
                    self.draw(&self.cliques[c], &states[0, 0], n, &uniform[k, 0], &lists[0, 0])
                check_signals()
        return log_z

    # The first pass

    cdef double collect(self, Index first, Index last, bint maximize, bint keep) except? -1 nogil:
        """Return log Z or the best score. With `keep`, the messages stay for a second pass."""
        cdef double total = 0
        for c in range(first, last):
            clique = &self.cliques[c]
            total += self.send(clique, maximize)
            if total == -INFINITY:
                break
            # A table that fits in one tile need not be worked out again.
            if not keep or clique.tile.width < clique.n_columns or self.n_open_bytes > KEPT_BYTES:
                self.close(clique)
            if not keep:
                self.forget_messages_to(clique)
        return total

    cdef double send(self, Clique *clique, bint maximize) except? -1 nogil:
        """Make a clique's message, and return its peak, which is taken out to keep precision."""
        cdef double peak = -INFINITY
        tile = self.open(clique, TILE_CELLS)
        clique.message = <double *>allocate(clique.n_columns * sizeof(double))
        if maximize:
            clique.best = allocate(clique.n_columns * (1 if tile.n_rows <= BYTE_ROWS else 8))
        start = 0
        while start < clique.n_columns:
            self.score(tile, not maximize)
            if maximize:
                note_best_rows(tile, clique.best, start)
            for i in range(tile.width):
                value = tile.peaks[i]
                if not maximize and tile.totals[i] > 1:  # It is 0 in a forbidden column.
                    value += log(tile.totals[i])
                clique.message[start + i] = value
                peak = max(peak, value)
            start += tile.width
            advance(tile)
        for i in range(clique.n_columns):
            clique.message[i] -= peak
        return peak

    # The second pass, for marginals

    cdef int distribute(
        self,
        Index first,
        Index last,
        double weight,
        double *counts,
        const Index *places,
        bint by_variable,
    ) except -1 nogil:
        """Add up the marginals of one part, as `count_each` describes."""
        cdef bint is_scored
        for c in range(first, last):
            clique = &self.cliques[c]
            for v in clique.members[:clique.n_own]:
                clique.is_wanted |= not by_variable or places[v] >= 0
            if clique.parent != NONE:
                self.cliques[clique.parent].is_wanted |= clique.is_wanted

        for c in reversed(range(first, last)):
            clique = &self.cliques[c]
            if clique.parent == NONE and clique.is_wanted:
                clique.prior = <double *>allocate(sizeof(double))
                clique.prior[0] = weight
            if not clique.prior:  # It is not wanted, or the weight is 0.
                continue
            is_scored = clique.tile != NULL
            tile = clique.tile if is_scored else self.open(clique, TILE_CELLS)
            start = 0
            while start < clique.n_columns:
                if has_any(clique.prior + start, tile.width):
                    if not is_scored:
                        self.score(tile, True)
                    to_probabilities(tile, clique.prior + start, by_variable)
                    self.add_to_terms(clique, NULL if by_variable else counts, places)
                start += tile.width
                advance(tile)
            if by_variable:
                self.add_to_variables(clique, counts, places)
            self.close(clique)
            release(&clique.prior)
            self.forget_messages_to(clique)

    cdef inline int add_to_terms(
        self, Clique *clique, double *counts, const Index *places
    ) except -1 nogil:
        """Add a tile of probabilities to the wanted children's priors, and to any `counts`."""
        tile = clique.tile
        term = clique.first_term
        for t in range(tile.n_terms):
            if term < self.n_factors:
                sums = counts + places[self.factors[term]] if counts else NULL
            else:
                child = &self.cliques[term - self.n_factors]
                if child.is_wanted and not child.prior:
                    child.prior = <double *>zeros(child.n_columns * sizeof(double))
                sums = child.prior
            if sums:
                sums += tile.terms[t].place
                cells = tile.cells + t * tile.n_cells
                for cell in range(tile.n_cells):
                    sums[cells[cell]] += tile.scores[cell]
            term = self.next_term[term]

    cdef void add_to_variables(
        self, Clique *clique, double *counts, const Index *places
    ) noexcept nogil:
        """Add the probability of each row to the state that each own variable has in it."""
        for row in range(clique.n_rows):
            rest = row
            for i in reversed(range(clique.n_own)):
                v = clique.members[i]
                if places[v] >= 0:
                    counts[places[v] + self.state(v, rest)] += clique.tile.row_sums[row]
                rest //= self.length(v)

    # The second pass, for assignments. The state of variable v is at ``states[stride * v]``.

    cdef void decode(self, Clique *clique, Index *states) noexcept nogil:
        column = self.read_column(clique, states, 1)
        if clique.n_rows <= BYTE_ROWS:
            row = (<unsigned char *>clique.best)[column]
        else:
            row = (<Index *>clique.best)[column]
        self.write_row(clique, row, states, 1)

    cdef int draw(
        self, Clique *clique, Index *states, Index n, double *uniform, Index *first
    ) except -1 nogil:
        """Draw a clique's own variables in each of n samples, given its separator's.

        The samples are hashed by their column into linked lists, so that a column is seldom scored
        twice. `first` has room for the n heads of those, and for the n links after them.
        """
        cdef Index scored = NONE
        following = first + n
        n_lists = min(n, clique.n_columns)
        tile = self.open(clique, 0)
        for k in range(n_lists):
            first[k] = NONE
        for s in range(n):
            k = self.read_column(clique, states + s, n) % n_lists
            following[s] = first[k]
            first[k] = s
        for k in range(n_lists):
            s = first[k]
            while s != NONE:
                # With fewer columns than samples, each has a list of its own.
                column = k if n_lists < n else self.read_column(clique, states + s, n)
                if column != scored:
                    scored = column
                    move_to(tile, column)
                    self.score(tile, True)
                    for row in range(1, tile.n_rows):
                        tile.scores[row] += tile.scores[row - 1]
                row = quantile(tile.scores, tile.n_rows, 1 - uniform[s])
                self.write_row(clique, row, states + s, n)
                s = following[s]
        self.close(clique)

    cdef inline Index read_column(self, Clique *clique, Index *states, Index stride) noexcept nogil:
        cdef Index column = 0
        for v in clique.members[clique.n_own:clique.n_members]:
            column = column * self.sizes[v] + states[stride * v]
        return column

    cdef inline void write_row(
        self, Clique *clique, Index row, Index *states, Index stride
    ) noexcept nogil:
        for i in reversed(range(clique.n_own)):
            v = clique.members[i]
            states[stride * v] = self.state(v, row)
            row //= self.length(v)

    # Cliques and their tiles

    cdef inline Index length(self, Index v) noexcept nogil:
        """Return the length of a variable's axis in a clique's table."""
        return self.sizes[v] if self.states[v] < 0 else 1

    cdef inline Index state(self, Index v, Index row) noexcept nogil:
        """Return the state in a row of the variable that changes fastest in the rows."""
        return row % self.sizes[v] if self.states[v] < 0 else self.states[v]

    cdef inline void add_term(self, Index c, Index term) noexcept:
        clique = &self.cliques[c]
        self.next_term[term] = clique.first_term
        clique.first_term = term
        clique.n_terms += 1

    cdef Tile *open(self, Clique *clique, Index most_cells) except NULL nogil:
        """Give a clique a tile of at most `most_cells`, or of one column, at the table's start."""
        cdef Index width = 1
        # Each term has an index for each cell, and a hub has very many terms.
        most_cells = min(most_cells, KEPT_BYTES // 8 // (clique.n_terms + 1))
        first_inner = clique.n_members
        while first_inner > clique.n_own:
            wider = width * self.sizes[clique.members[first_inner - 1]]
            if clique.n_rows * wider > most_cells:
                break
            width = wider
            first_inner -= 1

        self.close(clique)
        clique.tile = tile = new_tile(clique.n_terms, clique.n_rows, clique.n_members, width)
        self.n_open_bytes += tile.n_bytes
        tile.n_own = clique.n_own
        tile.first_inner = first_inner
        for axis in range(clique.n_members):
            self.axis_of[clique.members[axis]] = axis
            tile.lengths[axis] = self.length(clique.members[axis])

        term = clique.first_term
        for t in range(tile.n_terms):
            self.locate(term, tile, t)
            cells = tile.cells + t * tile.n_cells
            cells[0] = 0
            n_done = 1
            for axis in reversed(range(tile.n_own)):
                stride = tile.strides[axis * tile.n_terms + t]
                n_done = add_axis(cells, n_done, tile.lengths[axis], stride)
            for axis in reversed(range(first_inner, clique.n_members)):
                stride = tile.strides[axis * tile.n_terms + t]
                n_done = add_axis(cells, n_done, tile.lengths[axis], stride)
            term = self.next_term[term]
        return tile

    cdef inline void locate(self, Index term, Tile *tile, Index t) noexcept nogil:
        """Make `term` the t-th of a tile: find its values, its first entry and its strides."""
        cdef Index place = 0
        cdef Index stride = 1
        if term < self.n_factors:
            f = self.factors[term]
            tile.terms[t].values = &self.values[self.offsets[f]]
            scope = &self.variables[self.starts[f]]
            arity = self.starts[f + 1] - self.starts[f]
        else:
            child = &self.cliques[term - self.n_factors]
            tile.terms[t].values = child.message
            scope = child.members + child.n_own
            arity = child.n_members - child.n_own
        for i in reversed(range(arity)):
            v = scope[i]
            if self.length(v) > 1:
                tile.strides[self.axis_of[v] * tile.n_terms + t] = stride
            else:
                place += stride * self.state(v, 0)
            stride *= self.sizes[v]
        tile.terms[t].place = place

    cdef int score(self, Tile *tile, bint as_weights) except -1 nogil:
        """Work out a tile and its peaks. As weights, it holds exp(score - peak), and has totals."""
        add_terms(tile)
        totals = tile.totals if as_weights else NULL
        reduce_tile(self.lanes, tile.scores, tile.n_rows, tile.width, tile.peaks, totals)
        self.work += tile.n_cells * (1 + tile.n_terms)
        if self.work > SIGNAL_WORK:
            self.work = 0
            check_signals()

    cdef inline void close(self, Clique *clique) noexcept nogil:
        if clique.tile:
            self.n_open_bytes -= clique.tile.n_bytes
            PyMem_RawFree(clique.tile)
            clique.tile = NULL

    cdef void forget_messages_to(self, Clique *clique) noexcept nogil:
        term = clique.first_term
        while term != NONE:
            if term >= self.n_factors:
                release(&self.cliques[term - self.n_factors].message)
            term = self.next_term[term]

    cdef void forget(self, Index first, Index last) noexcept nogil:
        for c in range(first, last):
            clique = &self.cliques[c]
            self.close(clique)
            release(&clique.message)
            release(&clique.prior)
            PyMem_RawFree(clique.best)
            clique.best = NULL


cdef inline void release(double **array) noexcept nogil:
    PyMem_RawFree(array[0])
    array[0] = NULL


cdef inline void note_best_rows(const Tile *tile, void *best, Index start) noexcept nogil:
    """Write the first row that has each column's peak, for a tile that is `start` columns in."""
    cdef Index row
    n_rows = tile.n_rows
    for i in range(tile.width):
        column = tile.scores + i * n_rows
        peak = tile.peaks[i]
        row = 0
        while column[row] < peak:
            row += 1
        if n_rows <= BYTE_ROWS:
            (<unsigned char *>best)[start + i] = row
        else:
            (<Index *>best)[start + i] = row


cdef inline bint has_any(const double *values, Index n) noexcept nogil:
    for i in range(n):
        if values[i]:
            return True
    return False


cdef inline void to_probabilities(Tile *tile, const double *prior, bint sum_rows) noexcept nogil:
    """Scale each column of weights so that it sums to its prior."""
    for i in range(tile.width):
        scale = prior[i] / max(tile.totals[i], 1.0)  # The total is 0 in a forbidden column.
        column = tile.scores + i * tile.n_rows
        for row in range(tile.n_rows):
            column[row] *= scale
        if sum_rows:
            for row in range(tile.n_rows):
                tile.row_sums[row] += column[row]


cdef inline Index quantile(const double *sums, Index n, double share) noexcept nogil:
    """Return the first row whose running sum reaches a share of the total, by bisection.

    The share is above 0, so that row has a probability above 0.
    """
    cdef Index low = 0
    high = n - 1
    target = share * sums[high]
    while low < high:
        middle = (low + high) // 2
        if sums[middle] >= target:
            high = middle
        else:
            low = middle + 1
    return high
