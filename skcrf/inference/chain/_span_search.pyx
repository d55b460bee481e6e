# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Find the spans of a chain, and their probabilities, on a loaded `Trellis`.

A span is a run of tokens with a boundary at each end, and none inside. Whether a boundary lies
between two tokens depends on their two labels alone.

The backward pass gives ``ending[t, s]``, the probability of state s at t with a boundary after it.
A span's probability follows by a walk back from its last token, as `_trellis.pyx` describes. The
walk carries the *mass* of each state: the probability of that state, and of a span that goes on
from there to the walk's start, and ends. Each step splits the mass at t in two::

    opened[j]   = the sum of mass[s] * p(g | s) over s with label j, and g with a boundary to s
    new mass[g] = the sum of mass[s] * p(g | s) over s with no boundary from g

So ``opened[j]`` is the probability of a span that begins at t with label j.

References
----------
A. Culotta and A. McCallum, "Confidence Estimation for Information Extraction", HLT-NAACL 2004,
on the probability of a whole field under a linear-chain CRF.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memset

from skcrf.inference._kernels cimport argmax
from skcrf.inference.chain._pointers cimport doubles, take
from skcrf.inference.chain._trellis cimport Chain, Trellis, interrupted, previous_label

import numpy as np

from skcrf._data.spans import Span
from skcrf._utils.memory import check_memory


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "at_most_once.h"
    #include "each_isa.h"
    #define SKCRF_HELD_FORWARD(lanes, ...) SKCRF_DISPATCH(lanes, held_forward)(__VA_ARGS__)
    """
    ctypedef struct HeldTypes:
        Py_ssize_t n_sets
        const int64_t *type_bit
        double *alpha
        uint16_t *back

    const double *held_forward "SKCRF_HELD_FORWARD"(int lanes, Chain *, const HeldTypes *)


cdef enum:
    ANY_TYPE = -1


@cython.final
cdef class SpanRules:
    """How labels make spans.

    Parameters
    ----------
    types : int32 ndarray of shape (n_labels,)
        The number of each label's type, or -1 for a label that is outside all spans.
    joins : bool ndarray of shape (n_labels, n_labels)
        Whether two neighbours with the labels ``[previous, next]`` are in the same span.
    """

    cdef const int32_t[::1] types
    cdef const double[::1] boundary  # as `Chain.boundary` in trellis.h

    def __init__(self, types, joins):
        n = len(types)
        if not 0 < n < 2**16 or joins.shape != (n, n) or types.max() >= n:
            raise ValueError("The rules need a type for each label, and a flag for each pair.")
        if np.any(joins & ((types[:, None] != types) | (types < 0))):
            raise ValueError("Only labels of one type can share a span.")
        self.types = types
        self.boundary = np.append(~joins, np.zeros(8))

    cdef inline bint separate(self, Py_ssize_t previous, Py_ssize_t label) noexcept nogil:
        """Return whether a boundary lies between two neighbours with these labels."""
        return self.boundary[previous * self.types.shape[0] + label] != 0


@cython.final
cdef class SpanSearch:
    """Queries on the batch that a trellis holds now. A span is a tuple (start, stop, type)."""

    cdef Trellis trellis
    cdef Chain *chain
    cdef SpanRules rules
    cdef object space  # The arrays below lie in it.
    cdef Py_ssize_t *path  # (length,), which `find_endings` overwrites
    cdef double *ending  # (length, n_states)
    cdef double *mass  # (n_states,)
    cdef double *earlier  # (n_states,): the mass at the token before
    cdef double *opened  # (n_labels,)
    cdef double *totals  # (n_labels,), indexed by type
    cdef double *best  # (n_labels,), indexed by type

    def __init__(self, Trellis trellis not None, SpanRules rules not None):
        self.trellis = trellis
        self.chain = &trellis.chain
        self.rules = rules
        cdef Py_ssize_t n = self.chain.n_labels, n_states = self.chain.n_states
        if rules.types.shape[0] != n:
            raise ValueError("The rules and the scores have different numbers of labels.")
        self.chain.boundary = &rules.boundary[0]

        self.space = self.allocate((trellis.longest + 2) * n_states + 3 * n + trellis.longest)
        cdef double *free_space = doubles(self.space)
        self.ending = take(&free_space, trellis.longest * n_states)
        self.mass = take(&free_space, n_states)
        self.earlier = take(&free_space, n_states)
        self.opened = take(&free_space, n)
        self.totals = take(&free_space, n)
        self.best = take(&free_space, n)
        self.path = <Py_ssize_t *> free_space

    cdef allocate(self, double n_doubles):
        """Return an array of this size, if there is room for it beside the trellis."""
        n_bytes = n_doubles * sizeof(double) + self.trellis.token_space.nbytes
        check_memory(n_bytes, "Finding the spans of a sequence", "Split the longest sequences.")
        return np.empty(<Py_ssize_t> n_doubles)

    # The best path.

    def best_path(self, Py_ssize_t sequence, list held_types):
        """Return the labels and the spans of the best path, or None if there is no path.

        Only those paths count that have at most one span of each of the `held_types`.
        """
        cdef Py_ssize_t *path = self.path
        cdef bint is_possible
        self.trellis.select(sequence)
        cdef Py_ssize_t length = self.chain.length
        if held_types and length:
            is_possible = self.best_held_path(held_types)
        else:
            with nogil:
                is_possible = self.trellis.best_path(path) != -INFINITY
        self.trellis.raise_if_stopped()
        if not is_possible:
            return None

        cdef Py_ssize_t t, stop, start = 0
        spans = []
        for stop in range(1, length + 1):
            if stop == length or self.rules.separate(path[stop - 1], path[stop]):
                if self.rules.types[path[start]] >= 0:
                    spans.append((start, stop, self.rules.types[path[start]]))
                start = stop
        return [path[t] for t in range(length)], spans

    cdef bint best_held_path(self, list held_types) except -1:
        """Write `path` by the search of at_most_once.h, and return whether there is one."""
        cdef Chain *chain = self.chain
        cdef Py_ssize_t j, n = chain.n_labels, n_states = chain.n_states
        cdef Py_ssize_t n_pointers = chain.n_histories * n  # for each set and token
        # Four pointers take the room of one double.
        per_set = 2 * n_states + chain.length * n_pointers // 4 + 1
        space = self.allocate(n + 2.0 ** len(held_types) * per_set)
        cdef double *free_space = doubles(space)

        cdef int64_t *type_bit = <int64_t *> take(&free_space, n)
        for j in range(n):
            kind = self.rules.types[j]
            type_bit[j] = 1 << held_types.index(kind) if kind in held_types else 0
        cdef HeldTypes held
        held.n_sets = <Py_ssize_t> 1 << len(held_types)
        held.type_bit = type_bit
        held.alpha = take(&free_space, 2 * held.n_sets * n_states)
        held.back = <uint16_t *> free_space

        cdef const double *last_alpha
        with nogil:
            last_alpha = held_forward(self.trellis.lanes, chain, &held)
        if not last_alpha:
            return False

        cdef Py_ssize_t best_cell = argmax(last_alpha, held.n_sets * n_states)
        cdef Py_ssize_t used = best_cell // n_states, state = best_cell % n_states
        cdef Py_ssize_t t, h, g
        for t in range(chain.length - 1, 0, -1):
            h, j = divmod(state, chain.width)
            self.path[t] = j
            g = held.back[(t * held.n_sets + used) * n_pointers + h * n + j]
            state = g * chain.stride + h
            # Before a span's first token, the path has not yet used its type.
            if self.rules.separate(previous_label(chain, h, g), j):
                used ^= type_bit[j]
        self.path[0] = state
        return True

    # The probabilities of spans. The other queries follow `find_endings`.

    cpdef bint find_endings(self, Py_ssize_t sequence, list spans=None) except -1:
        """Select a sequence and fill `ending`. Return whether the sequence has any path.

        If `spans` are given, it is filled only where they end, which is much quicker.
        """
        cdef Chain *chain = self.chain
        cdef bint is_possible
        self.trellis.select(sequence)
        chain.ending = self.ending
        chain.needs_ending = NULL
        if spans is not None:
            chain.needs_ending = self.path  # The spans were read off it, so its space is free.
            memset(self.path, 0, chain.length * sizeof(Py_ssize_t))
            for _, stop, _ in spans:
                self.path[<Py_ssize_t> stop - 1] = True
        chain.pair_counts = NULL
        # No one reads the nodes, so they may go where the forward pass has finished.
        chain.nodes = chain.emission
        with nogil:
            is_possible = self.trellis.run_both_passes(1) != -INFINITY
            if is_possible and chain.length:  # The end of the sequence is a boundary too.
                self.trellis.final_marginals(self.ending + (chain.length - 1) * chain.n_states)
        self.trellis.raise_if_stopped()
        return is_possible

    cpdef double probability(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t kind,
                             opens=None) except -1:
        """Return the probability of a span. `opens` may be a mask of its possible first labels."""
        cdef Py_ssize_t t, j
        cdef double total = 0
        if not 0 <= start < stop <= self.chain.length:
            raise ValueError(f"The span {start}:{stop} is not within {self.chain.length} tokens.")
        self.start_walk(stop, kind)
        for t in range(stop - 1, start - 1, -1):
            self.step_back(t)
        for j in range(self.chain.n_labels):
            if opens is None or opens[j]:
                total += self.opened[j]
        return min(total, 1.0)

    def with_probabilities(self, Py_ssize_t sequence, list spans, list type_names):
        """Return a `Span` for each of the spans that `best_path` gave for a sequence."""
        found = []
        if spans:
            self.find_endings(sequence, spans)
        for start, stop, kind in spans:
            fields = start, stop, type_names[kind], self.probability(start, stop, kind)
            found.append(tuple.__new__(Span, fields))  # Unlike `Span`, this runs no Python code.
        return found

    def candidates(self, double threshold):
        """Return (start, stop, type, probability) for the spans that reach `threshold`.

        A span is left out if a shorter one with its type and its stop is at least as probable.
        Spans that share a token exclude each other, so at most ``1 / threshold`` of the walks
        pass any token, and the time is linear in the length.
        """
        cdef Py_ssize_t start, stop, kind, n = self.chain.n_labels
        cdef double probability
        found = []
        for stop in range(1, self.chain.length + 1):
            memset(self.best, 0, n * sizeof(double))
            self.start_walk(stop, ANY_TYPE)
            start = stop
            # A step back from the first token leaves no mass, so the walk ends there at the latest.
            while self.drop_hopeless_types(threshold):
                start -= 1
                self.step_back(start)
                self.sum_by_type(self.opened, 1)
                for kind in range(n):
                    probability = self.totals[kind]
                    if probability >= threshold and probability > self.best[kind]:
                        self.best[kind] = probability
                        found.append((start, stop, kind, min(probability, 1.0)))
        return found

    cdef bint drop_hopeless_types(self, double threshold) noexcept:
        """Clear the mass of each type that can give no more candidates. Return whether any can."""
        cdef Py_ssize_t h, j, kind
        cdef double *mass
        cdef bint is_left = False
        self.sum_by_type(self.mass, self.chain.n_histories)
        for h in range(self.chain.n_histories):
            mass = self.mass + h * self.chain.width
            for j in range(self.chain.n_labels):
                if mass[j] > 0:
                    kind = self.rules.types[j]
                    # The margin covers rounding, by which a part can exceed its whole.
                    if self.totals[kind] * (1 + 1e-9) < max(threshold, self.best[kind]):
                        mass[j] = 0
                    else:
                        is_left = True
        return is_left

    cdef void sum_by_type(self, const double *rows, Py_ssize_t n_rows) noexcept:
        """Sum padded rows into `totals`. They are 0 for the labels that have no type."""
        cdef Py_ssize_t h, j, width = self.chain.width
        memset(self.totals, 0, self.chain.n_labels * sizeof(double))
        for h in range(n_rows):
            for j in range(self.chain.n_labels):
                if rows[h * width + j] > 0:
                    self.totals[self.rules.types[j]] += rows[h * width + j]

    cdef void start_walk(self, Py_ssize_t stop, Py_ssize_t kind) noexcept:
        """Give each state the probability that it is the last of a span of this type and stop."""
        cdef Py_ssize_t h, j, own_type, width = self.chain.width
        cdef const double *ending = self.ending + (stop - 1) * self.chain.n_states
        memset(self.mass, 0, self.chain.n_states * sizeof(double))
        for j in range(self.chain.n_labels):
            own_type = self.rules.types[j]
            if own_type >= 0 and kind in (own_type, ANY_TYPE):
                for h in range(self.chain.n_histories):
                    self.mass[h * width + j] = ending[h * width + j]

    cdef int step_back(self, Py_ssize_t t) except -1:
        """Split the mass at `t` into `opened`, and the mass of the spans that began earlier."""
        cdef Chain *chain = self.chain
        cdef Py_ssize_t state, h, g, label, n = chain.n_labels
        cdef double mass, opened
        memset(self.opened, 0, n * sizeof(double))
        memset(self.earlier, 0, chain.n_states * sizeof(double))
        for state in range(chain.n_states):
            mass = self.mass[state]
            if not mass > 0 or interrupted(chain, n):
                continue
            label = state % chain.width
            if t == 0:
                self.opened[label] += mass
                continue
            h = self.trellis.predecessors(t, state)
            opened = 0
            for g in range(n):
                if self.rules.separate(previous_label(chain, h, g), label):
                    opened += mass * chain.row[g]
                else:
                    self.earlier[g * chain.stride + h] += mass * chain.row[g]
            self.opened[label] += opened
        self.mass, self.earlier = self.earlier, self.mass
        return self.trellis.raise_if_stopped()
