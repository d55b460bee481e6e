# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Deal sequences out to vector lanes, and run the forward-backward of lanes.h on them.

Slot ``t * n_lanes + lane`` is that lane at step t, so a sequence's slots lie `n_lanes` apart. From
the forward pass, a sequence of length T has::

    log Z = (T - 1) * the shift of the table + sum_t (shift[t] - log(inverse[t]))

The arrays come from the losses of training, and are not checked here.
"""

from cython cimport floating
from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport NAN, ldexp, log
from libc.stdint cimport int64_t
from libc.string cimport memset

from skcrf.inference._kernels cimport check_signals
from skcrf.inference.chain._pointers cimport aligned, doubles, place_in_row, take
from skcrf.inference.chain._trellis cimport CsrMatrix, csr_matrix

import numpy as np

from skcrf import _simd


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "lanes.h"
    #include "each_isa.h"
    #define SKCRF_SINGLE
    #include "each_isa.h"
    #define SKCRF_RUN_STEPS(lanes, is_single, ...)             \\
        ((is_single) ? SKCRF_DISPATCH(lanes, run_steps_single) \\
                     : SKCRF_DISPATCH(lanes, run_steps))(__VA_ARGS__)
    """
    enum: FORWARD_STAGE, BACKWARD_STAGE, EDGE_STAGE

    ctypedef struct Lanes:
        Py_ssize_t n_labels, n_tables, n_rows, n_states, n_cells, n_steps, stride
        const void *unary
        void *nodes
        double *outer
        void *panels
        void *transposed_panels
        CsrMatrix edge_features, edge_weights
        double *edge_counts
        int64_t *token
        void *follows
        void *weight
        void *shift
        void *inverse
        void *beta_sum
        void *alpha
        void *emission
        void *row
        void *message

    int panel_width(Py_ssize_t n_columns_left)
    int floor_bits(size_t real_size)
    void run_steps "SKCRF_RUN_STEPS"(
        int lanes, bint is_single, const Lanes *, int stage, Py_ssize_t first, Py_ssize_t stop)


cdef enum:
    MOST_LANES = 16
    STEPS_AT_ONCE = 64  # few enough for the first cache, and for sums in single precision


def forward_backward(const floating[:, ::1] unary, const int64_t[::1] offsets,
                     const Py_ssize_t[::1] by_length, const double[:, :, :] tables,
                     double table_shift, const double[::1] weights, edge_features, edge_weights,
                     double[::1] log_partition, floating[:, ::1] nodes, double[:, :, ::1] outer,
                     edge_counts):
    """Write log Z and the node marginals, and add the edge marginals over `tables` to `outer`.

    `by_length` lists the sequences from the shortest. `tables` is ``exp(scores - table_shift)``,
    at most 1, and laid out as lanes.h says. Unless `edge_counts` is None, it gains the counts of
    `edge_weights`. Those and `edge_features` are CSR matrices, with a 64-bit ``indptr`` and 32-bit
    ``indices``.

    A sequence that is left out or given up gets a log Z of NaN, and adds nothing.
    Returns whether any was tried; if not, nothing is written.
    """
    cdef bint is_single = floating is float
    cdef int lanes = _simd.lanes  # This counts doubles, and `n_lanes` counts `floating`s.
    cdef int n_lanes = 2 * lanes if is_single and lanes > 1 else lanes
    cdef Py_ssize_t i, t, slot, length
    cdef Py_ssize_t n = unary.shape[1]
    cdef Py_ssize_t n_sequences = weights.shape[0]
    cdef int64_t[::1] first_slots = np.empty(n_sequences, dtype=np.int64)
    cdef Lanes batch
    batch.n_steps = deal(offsets, by_length, n_lanes, (lanes + 1) / 2.0, first_slots)
    if batch.n_steps == 0:
        return False
    batch.n_labels = n
    batch.n_tables = tables.shape[0]
    batch.n_rows = tables.shape[1]
    batch.n_states = batch.n_tables * batch.n_rows
    batch.n_cells = batch.n_states if edge_counts is None else (n + 1) * n
    batch.stride = batch.n_cells | 1  # An even stride would use only some sets of the cache.
    batch.unary = &unary[0, 0]
    batch.nodes = &nodes[0, 0]
    batch.outer = &outer[0, 0, 0]
    batch.edge_counts = doubles(edge_counts)
    batch.edge_features = view_of(edge_features)
    batch.edge_weights = view_of(edge_weights)

    # Lay out the work space. The arrays that must start as zeros come first.
    cdef Py_ssize_t n_slots = batch.n_steps * n_lanes
    cdef Py_ssize_t row_size = (batch.n_cells + n_lanes) * n_lanes
    cdef Py_ssize_t n_zeros = 2 * row_size + 2 * n_slots + n_lanes
    cdef Py_ssize_t n_others = (3 + 2 * batch.stride) * n_slots + 2 * n * batch.n_states
    cdef int64_t[::1] token = np.empty(n_slots, dtype=np.int64)
    cdef floating[::1] space = np.empty(16 + n_zeros + n_others, "f" if is_single else "d")
    cdef floating *free_space = aligned(&space[0])
    memset(free_space, 0, n_zeros * sizeof(floating))
    token[:] = -1
    batch.token = &token[0]
    batch.row = take(&free_space, row_size)
    batch.message = take(&free_space, row_size)
    batch.follows = take(&free_space, n_slots + n_lanes)
    batch.weight = take(&free_space, n_slots)
    batch.shift = take(&free_space, n_slots)
    batch.inverse = take(&free_space, n_slots)
    batch.beta_sum = take(&free_space, n_slots)
    batch.alpha = take(&free_space, n_slots * batch.stride)
    batch.emission = take(&free_space, n_slots * batch.stride)
    cdef const double[:, :, :] transposed = np.swapaxes(tables, 1, 2)

    # The floor adds at most 2 * floor * sum(beta), and that must stay within the rounding.
    cdef double most_beta_sum = ldexp(
        FLT_EPSILON if is_single else DBL_EPSILON, floor_bits(sizeof(floating)) - 1)
    cdef double total, scale
    cdef bint is_safe
    with nogil:
        batch.panels = cut_panels(tables, &free_space)
        batch.transposed_panels = cut_panels(transposed, &free_space)
        for i in range(n_sequences):
            if first_slots[i] >= 0:
                for t in range(offsets[i + 1] - offsets[i]):
                    slot = first_slots[i] + t * n_lanes
                    token[slot] = offsets[i] + t
                    (<floating *> batch.follows)[slot] = t > 0
                    (<floating *> batch.weight)[slot] = <floating> weights[i]
        run_stage(lanes, is_single, &batch, FORWARD_STAGE)
        run_stage(lanes, is_single, &batch, BACKWARD_STAGE)

        for i in range(n_sequences):
            log_partition[i] = NAN
            if first_slots[i] < 0:
                continue
            length = offsets[i + 1] - offsets[i]
            is_safe = weights[i] < 1e10  # A greater weight could overflow.
            # log Z is kept as total - log(scale), to save a log at most tokens.
            total = table_shift * max(length - 1, 0)
            scale = 1
            for t in range(length):
                slot = first_slots[i] + t * n_lanes
                is_safe &= (<floating *> batch.beta_sum)[slot] <= most_beta_sum
                total += (<floating *> batch.shift)[slot]
                scale *= (<floating *> batch.inverse)[slot]
                if not 1e-100 < scale < 1e100:
                    total -= log(scale)
                    scale = 1
            if is_safe:
                log_partition[i] = total - log(scale)
            else:
                erase(<floating *> batch.alpha, &batch, n_lanes, first_slots[i], length)
                erase(<floating *> batch.emission, &batch, n_lanes, first_slots[i], length)
        run_stage(lanes, is_single, &batch, EDGE_STAGE)
    return True


cdef Py_ssize_t deal(const int64_t[::1] offsets, const Py_ssize_t[::1] by_length, int n_lanes,
                     double step_cost, int64_t[::1] first_slots) noexcept nogil:
    """Write the first slot of each sequence, or -1, and return the number of steps.

    The longest sequences are left out if the others could not fill the lanes beside them.
    `step_cost` is the number of tokens that a trellis would do in the time of one step here.
    """
    cdef Py_ssize_t k, i, length
    cdef Py_ssize_t n_dealt = 0
    cdef Py_ssize_t n_tokens = 0
    cdef double gain
    cdef double best_gain = 0
    # Find how many of the shortest sequences to take, so that the most time is saved.
    for k in range(by_length.shape[0]):
        i = by_length[k]
        first_slots[i] = -1
        length = offsets[i + 1] - offsets[i]
        n_tokens += length
        gain = n_tokens - step_cost * max(<double> length, <double> n_tokens / n_lanes)
        if gain >= best_gain:
            best_gain = gain
            n_dealt = k + 1

    # Give each of those to the emptiest lane, beginning with the longest.
    cdef Py_ssize_t lane, emptiest, least
    cdef Py_ssize_t n_steps = 0
    cdef Py_ssize_t[MOST_LANES] filled
    memset(filled, 0, sizeof(filled))
    for k in range(n_dealt - 1, -1, -1):
        emptiest = 0
        least = filled[0]
        for lane in range(1, n_lanes):
            emptiest = lane if filled[lane] < least else emptiest
            least = min(least, filled[lane])
        i = by_length[k]
        first_slots[i] = least * n_lanes + emptiest
        filled[emptiest] += offsets[i + 1] - offsets[i]
        n_steps = max(n_steps, filled[emptiest])
    return n_steps


cdef floating *cut_panels(const double[:, :, :] tables, floating **free_space) noexcept nogil:
    """Copy tables into the work space as `Lanes.panels` has them, and raise them to the floor."""
    cdef Py_ssize_t h, i, j, first, width
    cdef floating *panels = free_space[0]
    cdef double floor = ldexp(1, -floor_bits(sizeof(floating)))
    for h in range(tables.shape[0]):
        first = 0
        while first < tables.shape[2]:
            width = panel_width(tables.shape[2] - first)
            for i in range(tables.shape[1]):
                for j in range(first, first + width):
                    take(free_space, 1)[0] = <floating> max(tables[h, i, j], floor)
            first += width
    return panels


cdef void erase(floating *cells, const Lanes *batch, int n_lanes, Py_ssize_t first_slot,
                Py_ssize_t length) noexcept nogil:
    """Clear a sequence from alpha or emission, so that the edge stage adds nothing for it."""
    cdef Py_ssize_t vector
    cdef Py_ssize_t first_step = first_slot // n_lanes
    for vector in range(first_step * batch.stride, (first_step + length) * batch.stride):
        cells[vector * n_lanes + first_slot % n_lanes] = 0


cdef int run_stage(int lanes, bint is_single, const Lanes *batch, int stage) except -1 nogil:
    cdef Py_ssize_t stop
    cdef Py_ssize_t first = 0
    cdef Py_ssize_t work = 0
    while first < batch.n_steps:
        stop = min(first + STEPS_AT_ONCE, batch.n_steps)
        run_steps(lanes, is_single, batch, stage, first, stop)
        work += (stop - first) * batch.n_labels * batch.n_cells
        if work > 1 << 26:  # This takes some hundredths of a second.
            check_signals()
            work = 0
        first = stop
    return 0


def subtract_paths(const floating[:, ::1] unary, const int64_t[::1] offsets, steps,
                   const Py_ssize_t[::1] labels, const double[::1] weights, counts):
    """Take each sequence's score along `labels` from its log Z, and that path from the counts.

    `steps` is a `Transitions`, in whose tables the indices of each row are sorted. `counts` is an
    `ExpectedCounts`, which is changed in place.
    """
    cdef Py_ssize_t i, t, e, pair, triple, place
    cdef Py_ssize_t n = unary.shape[1]
    cdef double score
    cdef double[::1] log_partition = counts.log_partition
    cdef floating[:, ::1] nodes = counts.nodes
    cdef const double *pairs = doubles(steps.pairs)
    cdef const double *triples = doubles(steps.triples)
    cdef double *pair_counts = doubles(counts.pairs)
    cdef double *triple_counts = doubles(counts.triples)
    cdef double *edge_counts = doubles(counts.tables)
    cdef CsrMatrix features = view_of(steps.mixing)
    cdef CsrMatrix tables = view_of(steps.tables and steps.tables.matrix)
    with nogil:
        for i in range(weights.shape[0]):
            score = 0
            for t in range(offsets[i], offsets[i + 1]):
                score += unary[t, labels[t]]
                nodes[t, labels[t]] -= <floating> weights[i]
                if t == offsets[i]:
                    continue
                pair = labels[t - 1] * n + labels[t]
                score += pairs[pair]
                pair_counts[pair] -= weights[i]
                if triples and t > offsets[i] + 1:
                    triple = labels[t - 2] * n * n + pair
                    score += triples[triple]
                    triple_counts[triple] -= weights[i]
                if not edge_counts:
                    continue
                for e in range(features.indptr[t], features.indptr[t + 1]):
                    place = place_in_row(tables.indptr, tables.indices, features.indices[e], pair)
                    if place >= 0:
                        score += features.data[e] * tables.data[place]
                        edge_counts[place] -= features.data[e] * weights[i]
            log_partition[i] -= score


cdef CsrMatrix view_of(matrix) except *:
    if matrix is None:
        return CsrMatrix(NULL, NULL, NULL)
    return csr_matrix(matrix.indptr, matrix.indices, matrix.data)
