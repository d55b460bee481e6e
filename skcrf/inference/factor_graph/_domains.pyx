# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: infer_types=True
"""The states that hard constraints leave (arc consistency), and a search among them.

A variable's domain is those of its states that are still alive. An entry of a table *remains* if it
is above -inf and all its states are alive. A state that has no remaining entry in some factor is in
no allowed assignment, so it is struck out, which may in turn take the support from other states.

The search chooses a state for one variable after the other, propagates each choice in this way, and
backtracks when a domain is empty.
"""

cimport cython
from libc.math cimport INFINITY

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf.inference.factor_graph._scopes import sort_by

from skcrf.inference._kernels cimport check_signals

ctypedef Py_ssize_t Index

cdef enum:
    NONE = -1
    SIGNAL_WORK = 1 << 22


@cython.final
cdef class Domains:
    """Takes the arrays of a `Potentials`, and a mask of the factors that hold a -inf.

    All states are numbered in one run: those of v from ``bounds[v]`` to ``bounds[v + 1]``.
    """

    cdef readonly unsigned char[::1] alive  # (n_states,)
    cdef const Index[::1] bounds, starts, variables, offsets
    cdef const Index[::1] touching, first  # The factors of v start at ``touching[first[v]]``.
    cdef const double[::1] values
    cdef const unsigned char[::1] hard
    cdef unsigned char[::1] is_pending
    cdef Index[::1] pending  # a stack of the factors that may have lost support
    cdef Index[::1] struck  # a stack of the states that are not alive
    cdef Index[::1] current  # each variable's state in the entry that `project` is at
    cdef double[::1] projected  # (n_states,) the result of `project`
    cdef Index n_pending, n_struck, work

    def __init__(self, arrays, hard):
        sizes, self.starts, self.variables, self.offsets, self.values = arrays
        self.bounds = offsets_of(sizes)
        self.current = offsets_of(sizes)
        factor_of = np.arange(len(hard), dtype=np.intp).repeat(np.diff(arrays.starts))
        self.first, order = sort_by(self.variables, len(sizes))
        self.touching = factor_of[order]
        self.hard = hard
        self.is_pending = hard.copy()
        self.pending = (~hard).argsort(kind="stable")  # The hard factors come first.
        self.n_pending = hard.sum()
        n_states = sizes.sum()
        self.alive = np.ones(n_states, bool)
        self.projected = np.empty(n_states)
        self.struck = np.empty(n_states, np.intp)

    cpdef bint propagate(self) except -1:
        """Strike out states until each has support in each factor; False if a domain empties."""
        cdef bint is_possible = True
        while self.n_pending:  # After a failure, this only empties the stack.
            self.n_pending -= 1
            f = self.pending[self.n_pending]
            is_possible = is_possible and self.project(f, &self.values[0], False)
            if is_possible:
                for i in range(self.starts[f], self.starts[f + 1]):
                    v = self.variables[i]
                    for state in range(self.bounds[v], self.bounds[v + 1]):
                        if self.projected[state] == -INFINITY:
                            self.strike(v, state)
            self.is_pending[f] = False
        return is_possible

    def search(self, const Index[::1] order, const double[::1] merits, bint add, Index patience):
        """Leave each variable one state, depth first. Return whether that is possible.

        Return None after more than `patience` dead ends. `merits` are laid out like the tables. A
        state is tried first for the sum, over its factors, of the largest merit of the entries that
        remain for it, or with `add` of all their merits.
        """
        cdef Index[::1] n_struck_before = np.empty_like(order)  # at each depth
        cdef double[::1] scores = np.empty_like(self.projected)
        cdef unsigned char[::1] untried = np.empty_like(self.alive)
        cdef Index best
        cdef Index depth = 0
        cdef bint is_new = True  # whether the search has just come down to this depth
        if not self.propagate():
            return False
        while 0 <= depth < len(order):
            v = order[depth]
            start, stop = self.bounds[v], self.bounds[v + 1]
            if is_new:
                n_struck_before[depth] = self.n_struck
                for state in range(start, stop):
                    scores[state] = 0
                    untried[state] = self.alive[state]
                for k in range(self.first[v], self.first[v + 1]):
                    self.project(self.touching[k], &merits[0], add)
                    for state in range(start, stop):
                        scores[state] += self.projected[state]
            while self.n_struck > n_struck_before[depth]:  # Undo the last choice.
                self.n_struck -= 1
                self.alive[self.struck[self.n_struck]] = True

            best = NONE
            for state in range(start, stop):
                if untried[state] and (best == NONE or scores[state] > scores[best]):
                    best = state
            if best == NONE:
                depth -= 1
                is_new = False
                continue
            untried[best] = False
            for state in range(start, stop):
                if state != best:
                    self.strike(v, state)
            is_new = self.propagate()
            if is_new:
                depth += 1
            elif patience:
                patience -= 1
            else:
                return None
        return depth >= 0

    cdef void strike(self, Index v, Index state) noexcept:
        if not self.alive[state]:
            return
        self.alive[state] = False
        self.struck[self.n_struck] = state
        self.n_struck += 1
        for k in range(self.first[v], self.first[v + 1]):
            f = self.touching[k]
            if self.hard[f] and not self.is_pending[f]:
                self.is_pending[f] = True
                self.pending[self.n_pending] = f
                self.n_pending += 1

    cdef bint project(self, Index f, const double *merits, bint add) except -1:
        """Give each state of f's scope the largest merit of its remaining entries, or their sum.

        Return whether any entry remains.
        """
        cdef Index v
        cdef Index n_entries = 1
        cdef bint remains
        cdef bint any_remains = False
        scope = &self.variables[self.starts[f]]
        arity = self.starts[f + 1] - self.starts[f]
        for v in scope[:arity]:
            n_entries *= self.bounds[v + 1] - self.bounds[v]
            for state in range(self.bounds[v], self.bounds[v + 1]):
                self.projected[state] = 0 if add else -INFINITY
        for entry in range(self.offsets[f], self.offsets[f] + n_entries):
            remains = self.values[entry] > -INFINITY
            for v in scope[:arity]:
                remains = remains and self.alive[self.current[v]]
            if remains:
                any_remains = True
                for v in scope[:arity]:
                    total = &self.projected[self.current[v]]
                    total[0] = total[0] + merits[entry] if add else max(total[0], merits[entry])
            for i in reversed(range(arity)):  # Go to the next entry, as an odometer does.
                v = scope[i]
                self.current[v] += 1
                if self.current[v] < self.bounds[v + 1]:
                    break
                self.current[v] = self.bounds[v]
        self.work += n_entries
        if self.work > SIGNAL_WORK:
            self.work = 0
            check_signals()
        return any_remains
