# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The states that hard constraints leave (arc consistency), and a search among them."""

from libc.math cimport INFINITY

import numpy as np

from skcrf.inference._kernels cimport check_signals

ctypedef Py_ssize_t Index

cdef enum:
    SIGNAL_WORK = 1 << 22


cdef class Domains:
    """Takes the arrays of a `Potentials`, in which the states of v start at ``offsets[v]``."""

    cdef readonly unsigned char[::1] alive
    cdef const Index[::1] sizes, starts, variables, offsets, first, touching
    cdef const double[::1] values
    cdef const unsigned char[::1] hard
    cdef unsigned char[::1] is_pending
    cdef Index[::1] pending, struck, counter
    cdef double[::1] projected
    cdef Index n_pending, n_struck, work

    def __init__(self, arrays, hard):
        self.sizes, self.starts, self.variables, self.offsets, self.values = arrays
        n_states = arrays.sizes.sum()
        owners = np.arange(len(hard), dtype=np.intp).repeat(np.diff(arrays.starts))
        self.touching = owners[arrays.variables.argsort(kind="stable")]
        self.first = np.concatenate([[0], np.bincount(arrays.variables).cumsum()])
        self.hard, self.is_pending = hard, hard.copy()
        self.pending, self.n_pending = (~hard).argsort(kind="stable"), hard.sum()
        self.alive, self.projected = np.ones(n_states, bool), np.empty(n_states)
        self.struck, self.counter = np.empty(n_states, np.intp), np.zeros_like(arrays.sizes)

    cpdef bint propagate(self) except -1:
        """Strike out states until each has support in each factor; False if a domain empties."""
        cdef Index f, i, v, state
        cdef bint possible = True
        while self.n_pending:
            self.n_pending -= 1
            f = self.pending[self.n_pending]
            possible = possible and self.project(f, &self.values[0], False)
            if possible:
                for i in range(self.starts[f], self.starts[f + 1]):
                    v = self.variables[i]
                    for state in range(self.offsets[v], self.offsets[v] + self.sizes[v]):
                        if self.projected[state] == -INFINITY:
                            self.strike(v, state)
            self.is_pending[f] = False
        return possible

    def search(self, const Index[::1] order, const double[::1] merits, bint add, Index patience):
        """Leave each variable one state, depth first; None after too many dead ends.

        `merits` are laid out like the tables. A state is tried first for the sum, over its factors,
        of the largest merit of the entries that remain for it, or with `add` of all their merits.
        """
        cdef Index[::1] marks = np.empty_like(order)
        cdef double[::1] scores = np.empty_like(self.projected)
        cdef unsigned char[::1] untried = np.empty_like(self.alive)
        cdef Index depth = 0, deepest = -1, v, k, state, start, stop, best
        if not self.propagate():
            return False
        while 0 <= depth < order.shape[0]:
            v = order[depth]
            start, stop, best = self.offsets[v], self.offsets[v] + self.sizes[v], -1
            if depth > deepest:
                marks[depth] = self.n_struck
                for state in range(start, stop):
                    scores[state], untried[state] = 0, self.alive[state]
                for k in range(self.first[v], self.first[v + 1]):
                    self.project(self.touching[k], &merits[0], add)
                    for state in range(start, stop):
                        scores[state] += self.projected[state]
            while self.n_struck > marks[depth]:
                self.n_struck -= 1
                self.alive[self.struck[self.n_struck]] = True
            for state in range(start, stop):
                if untried[state] and (best < 0 or scores[state] > scores[best]):
                    best = state
            if best < 0:
                deepest = depth = depth - 1
                continue
            untried[best], deepest = False, depth
            for state in range(start, stop):
                if state != best:
                    self.strike(v, state)
            if self.propagate():
                depth += 1
            elif patience:
                patience -= 1
            else:
                return None
        return depth >= 0

    cdef void strike(self, Index v, Index state) noexcept:
        cdef Index k, f
        if self.alive[state]:
            self.alive[state], self.struck[self.n_struck] = False, state
            self.n_struck += 1
            for k in range(self.first[v], self.first[v + 1]):
                f = self.touching[k]
                if self.hard[f] and not self.is_pending[f]:
                    self.is_pending[f], self.pending[self.n_pending] = True, f
                    self.n_pending += 1

    cdef bint project(self, Index f, const double *merits, bint add) except -1:
        """Reduce the entries of f that remain to each state of its scope; False if none remains."""
        cdef Index i, v, state, entry, n_entries = 1
        cdef bint remains, found = False
        cdef double *total
        for i in range(self.starts[f], self.starts[f + 1]):
            v = self.variables[i]
            n_entries *= self.sizes[v]
            for state in range(self.offsets[v], self.offsets[v] + self.sizes[v]):
                self.projected[state] = 0 if add else -INFINITY
        for entry in range(self.offsets[f], self.offsets[f] + n_entries):
            remains = self.values[entry] > -INFINITY
            for i in range(self.starts[f], self.starts[f + 1]):
                v = self.variables[i]
                remains = remains and self.alive[self.offsets[v] + self.counter[v]]
            found |= remains
            for i in range(self.starts[f], self.starts[f + 1] if remains else 0):
                v = self.variables[i]
                total = &self.projected[self.offsets[v] + self.counter[v]]
                total[0] = total[0] + merits[entry] if add else max(total[0], merits[entry])
            for i in reversed(range(self.starts[f], self.starts[f + 1])):  # an odometer
                v = self.variables[i]
                self.counter[v] += 1
                if self.counter[v] < self.sizes[v]:
                    break
                self.counter[v] = 0
        self.work += n_entries
        if self.work > SIGNAL_WORK:
            self.work = 0
            check_signals()
        return found
