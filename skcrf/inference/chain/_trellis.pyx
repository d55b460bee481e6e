# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The one work space for exact inference on a chain, and the queries that it answers.

trellis.h describes the states and tables, and scaled.h and log_space.h hold the recurrences. Their
forward passes leave a table ``alpha``, of shape (length, n_states). Given that, the chain is a
Markov chain from its end to its start::

    p(state s at the last token)     is proportional to  exp(alpha[length - 1, s])
    p(predecessor g | state s at t)  is proportional to  exp(alpha[t - 1, g] + table[g, s])

Samples, the entropy and the probabilities of spans all come from walking back through it. After
Viterbi's forward pass, the same walk gives the best path if it always takes the best predecessor.
"""

cimport cython
from libc.math cimport INFINITY, exp, log
from libc.string cimport memset

from skcrf.inference._kernels cimport argmax, check_signals
from skcrf.inference.chain._pointers cimport address, aligned, doubles, take

import numpy as np

from skcrf import _simd
from skcrf._utils.memory import check_memory


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "scaled.h"
    #include "each_isa.h"
    #define SKCRF_BOTH_PASSES(lanes, ...) SKCRF_DISPATCH(lanes, forward_backward)(__VA_ARGS__)
    #define SKCRF_LOG_FORWARD(lanes, ...) SKCRF_DISPATCH(lanes, log_forward)(__VA_ARGS__)
    #define SKCRF_SCALED_STEP(lanes, ...) SKCRF_DISPATCH(lanes, scaled_step_into)(__VA_ARGS__)
    """
    double forward_backward "SKCRF_BOTH_PASSES"(int lanes, Chain *, double weight)
    double log_forward "SKCRF_LOG_FORWARD"(int lanes, Chain *, bint maximizes)
    Step *scaled_step_into "SKCRF_SCALED_STEP"(int lanes, Chain *, Py_ssize_t t)


# On one short sentence, even looking these up would show.
cdef object empty = np.empty
cdef object INTP = np.dtype(np.intp)


@cython.final
cdef class Trellis:
    """The scores of a chain's steps, with space to work in. Only one thread may use it at a time.

    `load` gives it the unary scores of a batch. If the steps are the same at every token, it may
    be loaded again and again, and keeps the tables that it has prepared. That is the cheap way to
    decode one short sentence a call: `load`, and then `viterbi` or a `SpanSearch`.

    It checks the sizes of the dense arrays. `_scores.py` checks their values, and `edge_features`
    and `tables`, each of which is the ``(indptr, indices, data)`` of a CSR matrix.
    """

    def __init__(self, pairs, triples=None, edge_features=None, tables=None):
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t n = pairs.shape[1]
        self.lanes = _simd.lanes
        self.capacity = -1
        # The arrays are kept, because `chain` points into them.
        self.pairs = pairs
        self.triples = triples
        self.edge_features = edge_features
        self.tables = tables

        chain.n_labels = n
        chain.width = (n + self.lanes - 1) // self.lanes * self.lanes
        chain.n_histories = 1 if triples is None else n
        chain.stride = 1 if triples is None else chain.width
        chain.n_states = chain.n_histories * chain.width
        chain.triples = sized(triples, n * n * n)
        chain.pairs_stride = n * n if pairs.ndim == 3 else 0
        if edge_features is not None:
            chain.edge_features = csr_matrix(edge_features[0], edge_features[1], edge_features[2])
            chain.tables = csr_matrix(tables[0], tables[1], tables[2])
        chain.varies = chain.pairs_stride or edge_features is not None
        chain.check_signals = check_signals
        chain.tick = tenths_of_a_second()

    @property
    def width(self):
        """A state's label is ``state % width``."""
        return self.chain.width

    def load(self, unary, offsets):
        """Take a batch: C-ordered doubles of shape (n_tokens, n_labels), and its int64 offsets."""
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t i
        cdef Py_ssize_t n = chain.n_labels
        cdef Py_ssize_t n_tokens = len(unary)
        cdef Py_ssize_t n_sequences = len(offsets) - 1
        cdef const int64_t *starts = <int64_t *> address(offsets, sizeof(int64_t))
        cdef bint rises = n_sequences >= 0 and starts[0] == 0 and starts[n_sequences] == n_tokens
        self.n_sequences = self.longest = 0  # A batch that is refused leaves none to work on.
        for i in range(n_sequences):
            rises &= starts[i] <= starts[i + 1]
            self.longest = max(self.longest, starts[i + 1] - starts[i])
        if not rises:
            raise ValueError(f"offsets must rise from 0 to the number of tokens, {n_tokens}.")
        chain.pairs = sized(self.pairs, n * n * (n_tokens if chain.pairs_stride else 1))
        self.all_unary = sized(unary, n_tokens * n)
        if self.longest > self.capacity:
            self.reserve()
        self.unary = unary
        self.offsets = offsets
        self.starts = starts
        self.n_sequences = n_sequences

    cdef int reserve(self) except -1:
        """Allocate the work space for the longest sequence."""
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t n = chain.n_labels
        cdef Py_ssize_t n_states = chain.n_states
        cdef Py_ssize_t table_size = n * n_states
        cdef Py_ssize_t n_cells = self.longest * n_states
        cdef Py_ssize_t n_tables = 10 if chain.triples else 5
        cdef Py_ssize_t n_fixed = n_tables * table_size + 4 * n_states + n * n
        cdef Py_ssize_t n_by_token = 2 * n_cells + self.longest * n + self.lanes
        check_memory(
            (n_fixed + n_by_token) * sizeof(double),
            f"Exact inference on {self.longest} tokens with {n} labels",
            "Split the longest sequences" + (", or use order=1." if chain.triples else "."),
        )
        # NumPy asks for huge pages, and malloc does not. Many zeros cost nothing until their use.
        self.step_space = np.zeros(n_fixed + 8)
        self.token_space = empty(n_by_token + 8)
        self.capacity = self.longest

        cdef double *free_space = aligned(doubles(self.step_space))
        place_step(&chain.later, &free_space, table_size)
        place_step(&chain.opening, &free_space, table_size if chain.triples else 0)
        chain.beta = take(&free_space, n_states)
        chain.spare = take(&free_space, n_states)
        chain.row = take(&free_space, 2 * n_states)
        chain.square = free_space
        free_space = aligned(doubles(self.token_space))
        chain.alpha = take(&free_space, n_cells)
        chain.factor = take(&free_space, n_cells)
        chain.emission = free_space
        return 0

    cdef int select(self, Py_ssize_t sequence) except -1 nogil:
        """Make a sequence of the batch the one that the kernels work on."""
        if not 0 <= sequence < self.n_sequences:
            raise IndexError(sequence)
        self.chain.first_token = self.starts[sequence]
        self.chain.length = self.starts[sequence + 1] - self.starts[sequence]
        self.chain.unary = self.all_unary + self.starts[sequence] * self.chain.n_labels
        return 0

    cdef int raise_if_stopped(self) except -1:
        """Raise the exception, if any, that `check_signals` left while a kernel ran."""
        return -1 if self.chain.stopped else 0

    # Queries on the whole batch.

    def forward_backward(self, const double[::1] weights=None, nodes=None, pairs=None,
                         triples=None, tables=None):
        """Return each sequence's log Z, and find its marginals, times its weight.

        Those of labels are written to `nodes`. Those of edges are added to the other arrays, which
        have the shapes of the scores; or `pairs` may have a table for each token. They gather in
        the work space first, so a trellis can give them only as its first query.
        """
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t i
        cdef Py_ssize_t n = chain.n_labels
        result = empty(self.n_sequences)
        cdef double *log_z = doubles(result)
        cdef double *all_nodes = doubles(nodes)
        chain.nodes = chain.ending = NULL
        chain.pair_counts = doubles(pairs)
        chain.triple_counts = doubles(triples)
        chain.table_counts = doubles(tables)
        chain.pair_counts_stride = n * n if pairs is not None and pairs.ndim == 3 else 0
        if chain.pair_counts_stride:  # The counts of each step must then be flushed apart.
            chain.varies = True
        with nogil:
            for i in range(self.n_sequences):
                self.select(i)
                if all_nodes:
                    chain.nodes = all_nodes + chain.first_token * n
                log_z[i] = self.run_both_passes(1 if weights is None else weights[i])
                if interrupted(chain, chain.length * n * chain.width):
                    break
            if chain.pair_counts:
                flush_step(chain, &chain.opening)
                flush_step(chain, &chain.later)
        self.raise_if_stopped()
        return result

    cdef double run_both_passes(self, double weight) noexcept nogil:
        return forward_backward(self.lanes, &self.chain, weight)

    def viterbi(self, scores=None):
        """Return each token's label on the best paths, or None if some sequence has no path.

        The score of each path is written to `scores`, if that is given.
        """
        result = empty(len(self.unary), INTP)
        cdef Py_ssize_t *labels = <Py_ssize_t *> address(result, sizeof(Py_ssize_t))
        cdef double *all_scores = doubles(scores)
        cdef Py_ssize_t i
        cdef double score
        cdef bint is_possible = True
        with nogil:
            for i in range(self.n_sequences):
                self.select(i)
                score = self.best_path(labels + self.chain.first_token)
                is_possible &= score != -INFINITY
                if all_scores:
                    all_scores[i] = score
                if interrupted(&self.chain, self.chain.n_states):
                    break
        self.raise_if_stopped()
        return result if is_possible else None

    cdef double best_path(self, Py_ssize_t *labels) noexcept nogil:
        """Write the best labels of the selected sequence, and return their score, or -inf."""
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t t, h
        cdef Py_ssize_t last = chain.length - 1
        cdef double score = log_forward(self.lanes, chain, True)
        if score == -INFINITY or chain.length == 0:
            return score
        cdef Py_ssize_t state = argmax(chain.alpha + last * chain.n_states, chain.n_states)
        for t in range(last, 0, -1):
            if chain.stopped:
                break
            h = self.weigh_predecessors(t, state)
            labels[t] = state - h * chain.width
            state = argmax(chain.row, chain.n_labels) * chain.stride + h
        labels[0] = state
        return score

    def sample(self, const double[:, ::1] uniforms, Py_ssize_t[:, ::1] states):
        """Turn uniform numbers of shape (n_tokens, n_samples) into paths of states of that shape.

        Return the first sequence that has no path, or None.
        """
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t n_samples = states.shape[1]
        cdef Py_ssize_t sequence, first
        with nogil:
            for sequence in range(self.n_sequences):
                self.select(sequence)
                if forward_backward(self.lanes, chain, 1) == -INFINITY and not chain.stopped:
                    with gil:
                        return sequence
                first = chain.first_token
                if chain.length and not chain.stopped:
                    self.draw_paths(&uniforms[first, 0], &states[first, 0], n_samples)
        self.raise_if_stopped()

    cdef void draw_paths(self, const double *uniforms, Py_ssize_t *states,
                         Py_ssize_t n_samples) noexcept nogil:
        """Walk back through the selected sequence. Both arrays have a row for each token."""
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t t, k, cell, g
        cdef Py_ssize_t h = 0
        self.final_marginals(chain.beta)
        accumulate(chain.beta, chain.n_states)
        for cell in range((chain.length - 1) * n_samples, chain.length * n_samples):
            if interrupted(chain, chain.n_states):
                return
            states[cell] = draw(chain.beta, chain.n_states, uniforms[cell])
        # All samples take each step together, so that a table that varies is filled once.
        for t in range(chain.length - 1, 0, -1):
            for k in range(n_samples):
                cell = t * n_samples + k
                if k == 0 or states[cell] != states[cell - 1]:  # Most samples agree.
                    h = self.weigh_predecessors(t, states[cell])
                    if not chain.is_scaled:
                        self.normalize(chain.row, chain.row, chain.n_labels)
                    accumulate(chain.row, chain.n_labels)
                if interrupted(chain, chain.width):
                    return
                g = draw(chain.row, chain.n_labels, uniforms[cell - n_samples])
                states[cell - n_samples] = g * chain.stride + h

    # Walks back through one sequence. Each follows `forward`, and needs at least one token.

    def forward(self, Py_ssize_t sequence, bint maximizes):
        """Select a sequence, and return its log Z, or its best score if it `maximizes`."""
        cdef double score
        self.select(sequence)
        with nogil:
            score = log_forward(self.lanes, &self.chain, maximizes)
        self.raise_if_stopped()
        return score

    def final_losses(self):
        """Return how far the best path to each final state falls short of the best of all."""
        cdef Py_ssize_t s
        cdef Py_ssize_t n_states = self.chain.n_states
        cdef const double *alpha = self.chain.alpha + (self.chain.length - 1) * n_states
        cdef double[::1] losses = empty(n_states)
        for s in range(n_states):
            losses[s] = -alpha[s]
        return losses.base

    def complete(self, Py_ssize_t[::1] states, Py_ssize_t position, double[:, ::1] losses,
                 Py_ssize_t[:, ::1] detours):
        """Fill in `states` before `position`, with the best way to the state that stands there.

        ``detours[t, g]`` becomes each state that could stand at ``t`` instead, and
        ``losses[t, g]`` the score that the path would lose by it. For the state that does stand
        there the loss is inf, so that it is not taken for a detour.
        """
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t t, h, g, best
        with nogil:
            for t in range(position, 0, -1):
                if interrupted(chain, chain.width):
                    break
                h = self.weigh_predecessors(t, states[t])
                best = argmax(chain.row, chain.n_labels)
                for g in range(chain.n_labels):
                    losses[t - 1, g] = chain.row[best] - chain.row[g]
                    detours[t - 1, g] = g * chain.stride + h
                losses[t - 1, best] = INFINITY
                states[t - 1] = detours[t - 1, best]
        self.raise_if_stopped()

    def entropy(self):
        """Return the entropy of the paths, by the chain rule.

        H = H(final state) + the sum over t and s of p(s at t) * H(predecessor | s at t).
        """
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t t, s, h, g
        cdef Py_ssize_t n_states = chain.n_states
        cdef double *marginals = chain.beta  # of the states at t
        cdef double *earlier = chain.spare  # of those at t - 1
        self.final_marginals(marginals)
        cdef double total = entropy_of(marginals, n_states)
        with nogil:
            for t in range(chain.length - 1, 0, -1):
                memset(earlier, 0, n_states * sizeof(double))
                for s in range(n_states):
                    if marginals[s] > 0 and not interrupted(chain, chain.width):
                        h = self.predecessors(t, s)
                        total += marginals[s] * entropy_of(chain.row, chain.n_labels)
                        for g in range(chain.n_labels):
                            earlier[g * chain.stride + h] += marginals[s] * chain.row[g]
                marginals, earlier = earlier, marginals
        self.raise_if_stopped()
        return total

    # The steps of those walks.

    cdef Py_ssize_t weigh_predecessors(self, Py_ssize_t t, Py_ssize_t state) noexcept nogil:
        """Write to `chain.row` the weight of reaching a state at t >= 1 from each predecessor.

        Like alpha, the weights are either scores or scaled probabilities. It returns the state's
        history h, since predecessor g is the state ``g * stride + h``.
        """
        cdef Chain *chain = &self.chain
        cdef Py_ssize_t n = chain.n_labels
        cdef Py_ssize_t width = chain.width
        cdef Py_ssize_t g
        cdef Py_ssize_t h = state // width
        cdef Py_ssize_t column = h * n * width + state % width  # where table[h][0][j] is
        cdef const double *alpha = chain.alpha + (t - 1) * chain.n_states + h
        cdef const double *table
        if chain.is_scaled:
            table = scaled_step_into(self.lanes, chain, t).exp + column
            for g in range(n):
                chain.row[g] = alpha[g * chain.stride] * table[g * width]
        else:
            table = step_into(chain, t).scores + column
            for g in range(n):
                chain.row[g] = alpha[g * chain.stride] + table[g * width]
        return h

    cdef Py_ssize_t predecessors(self, Py_ssize_t t, Py_ssize_t state) noexcept nogil:
        """As `weigh_predecessors`, with the probability of each predecessor, given the state."""
        cdef Py_ssize_t h = self.weigh_predecessors(t, state)
        self.normalize(self.chain.row, self.chain.row, self.chain.n_labels)
        return h

    cdef void final_marginals(self, double *marginals) noexcept nogil:
        """Write the probability of each state at the last token."""
        cdef Py_ssize_t n_states = self.chain.n_states
        self.normalize(self.chain.alpha + (self.chain.length - 1) * n_states, marginals, n_states)

    cdef void normalize(self, const double *weights, double *out, Py_ssize_t n) noexcept nogil:
        """Turn weights of the same kind as alpha into probabilities."""
        cdef Py_ssize_t i
        cdef double top
        cdef double total = 0
        if not self.chain.is_scaled:
            top = weights[argmax(weights, n)]
            for i in range(n):
                out[i] = exp(weights[i] - top)
            weights = out
        for i in range(n):
            total += weights[i]
        for i in range(n):
            out[i] = weights[i] / total


def are_scores(values):
    """Return whether a C-ordered array of doubles is free of NaN and +inf."""
    cdef const double *cells = doubles(values)
    cdef Py_ssize_t i
    cdef double found = 0  # It is a double, so that the compiler can use vectors.
    for i in range(<Py_ssize_t> values.size):
        found = found if cells[i] < INFINITY else 1
    return found == 0


cdef const double *sized(array, Py_ssize_t size) except? NULL:
    """Return the address of an array that must hold this many doubles, or NULL for None."""
    if array is not None and array.nbytes != size * sizeof(double):
        raise ValueError("The arrays of scores do not fit each other.")
    return doubles(array)


cdef void place_step(Step *step, double **free_space, Py_ssize_t table_size) noexcept:
    step.scores = take(free_space, table_size)
    step.exp = take(free_space, table_size)
    step.transposed = take(free_space, table_size)
    step.counts = take(free_space, table_size)
    step.outer = take(free_space, table_size)
    step.token = -1


cdef double entropy_of(const double *probabilities, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(n):
        if probabilities[i] > 0:
            total -= probabilities[i] * log(probabilities[i])
    return total


cdef inline void accumulate(double *weights, Py_ssize_t n) noexcept nogil:
    """Replace each weight by the sum of those up to it."""
    cdef Py_ssize_t i
    for i in range(1, n):
        weights[i] += weights[i - 1]


cdef inline Py_ssize_t draw(const double *sums, Py_ssize_t n, double uniform) noexcept nogil:
    """Return the first choice whose accumulated weight exceeds this share of the total.

    So it is never one of weight 0. The binary search is written to need no branch.
    """
    cdef double target = uniform * sums[n - 1]
    cdef Py_ssize_t choice = 0
    cdef Py_ssize_t half
    while n > 1:
        half = n >> 1
        choice += half * (sums[choice + half - 1] <= target)
        n -= half
    return choice
