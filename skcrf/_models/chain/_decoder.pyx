# cython: boundscheck=False, wraparound=False, initializedcheck=False, auto_pickle=False
"""A fitted chain's weights, laid out once, so that a short sequence costs little but arithmetic.

    unary[t] = intercept + x[t] @ states  (+ start at a first token, + end at a last one)

`_models/linear.py` forms the same product for training. It is built for large blocks and for
weights that change, and takes about four times as long on one short sentence.

The features ``x`` come in a `SequenceBatch`. In a `WordBatch` they are never made: see `words.py`.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t

from skcrf.inference.chain._pointers cimport address, doubles

import numpy as np

from skcrf import _simd
from skcrf._models.linear import within_range
from skcrf.inference.chain._trellis import Trellis, are_scores


cdef extern from * nogil:
    """
    #define SKCRF_KERNELS "decoder.h"
    #include "each_isa.h"
    #define SKCRF_SCORE_TOKENS(lanes, ...) SKCRF_DISPATCH(lanes, score_tokens)(__VA_ARGS__)
    """
    ctypedef struct StateWeights:
        Py_ssize_t n_labels, width
        const double *intercept
        const int64_t *indptr
        const int32_t *labels
        const double *weights

    void score_tokens "SKCRF_SCORE_TOKENS"(
        int lanes, const StateWeights *, Py_ssize_t n_tokens, const int64_t *indptr,
        const int32_t *features, const double *values, double *scores, double *sum)


cdef enum:
    MOST_CELLS = 1 << 14  # A batch with more tokens x labels is decoded in blocks.
    MOST_TABLED = 1 << 16  # No more weights of sparse features are also kept as one array.

# On one short sentence, even looking these up would show.
cdef object empty = np.empty
cdef object ascontiguousarray = np.ascontiguousarray
cdef object DOUBLE = np.dtype(np.float64)
cdef object INT64 = np.dtype(np.int64)


@cython.final
cdef class BatchScorer:
    """The product of the features in a `SequenceBatch` and a model's weights."""

    cdef int lanes
    cdef StateWeights sparse
    cdef object sparse_arrays  # `sparse` points into these
    cdef object dense_weights  # (n_dense, n_labels), or None
    cdef object table_weights  # (n_sparse, n_labels), or None if too many or beside dense ones
    cdef object intercept

    def __cinit__(self, states, intercept, Py_ssize_t n_sparse):
        self.intercept = intercept
        self.lanes = _simd.lanes
        self.lay_out(
            intercept,
            states.indptr[: n_sparse + 1].astype(np.int64, copy=False),
            states.indices.astype(np.int32, copy=False),
            states.data,
        )
        if n_sparse < states.shape[0]:
            self.dense_weights = states.take(np.arange(n_sparse, states.shape[0])).to_array()
        elif n_sparse * len(intercept) <= MOST_TABLED:
            self.table_weights = states.to_array()

    cdef int lay_out(self, intercept, const int64_t[:] old_indptr, const int32_t[:] old_labels,
                     const double[:] old_weights) except -1:
        """Copy the sparse features' rows. Those with many weights become full, to add faster."""
        cdef Py_ssize_t n = len(intercept)
        cdef Py_ssize_t width = (n + 7) // 8 * 8
        lengths = np.diff(old_indptr)
        lengths[4 * lengths > width] = width
        cdef int64_t[::1] indptr = np.r_[0, lengths.cumsum()]
        cdef int32_t[::1] labels = np.zeros(lengths.sum(), np.int32)
        cdef double[::1] weights = np.zeros(labels.shape[0])
        cdef double[::1] padded_intercept = np.r_[intercept, np.zeros(width - n)]

        cdef Py_ssize_t feature, k, place
        cdef bint is_full
        for feature in range(indptr.shape[0] - 1):
            is_full = indptr[feature + 1] - indptr[feature] == width
            for k in range(old_indptr[feature], old_indptr[feature + 1]):
                place = indptr[feature] + (old_labels[k] if is_full else k - old_indptr[feature])
                labels[place] = old_labels[k]
                weights[place] += old_weights[k]
        self.sparse_arrays = padded_intercept, indptr, labels, weights
        self.sparse = StateWeights(
            n, width, &padded_intercept[0], &indptr[0], &labels[0], &weights[0])
        return 0

    cdef scores(self, batch, Py_ssize_t first, Py_ssize_t last):
        """As `Decoder.scores`, without the scores of the sequences' starts and ends."""
        cdef const int64_t *offsets = <int64_t *> address(batch.offsets, sizeof(int64_t))
        cdef const int64_t *indptr = <int64_t *> address(batch.indptr, sizeof(int64_t))
        cdef const int32_t *features = <int32_t *> address(batch.indices, sizeof(int32_t))
        cdef Py_ssize_t first_token = offsets[first]
        cdef Py_ssize_t n_tokens = offsets[last] - first_token
        indptr += first_token
        features += indptr[0]

        values = dense = None
        if batch.values is not None:
            values = ascontiguousarray(batch.values[indptr[0] : indptr[n_tokens]], DOUBLE)
        if self.dense_weights is not None:
            dense = ascontiguousarray(batch.dense[first_token : offsets[last]], DOUBLE)
        if may_overflow(values) or may_overflow(dense):
            if last - first > 1:
                return None
            values = None if values is None else within_range(values)
            dense = None if dense is None else within_range(dense)

        # Where most tokens have most features, as in a frame of numbers, a dense product is faster.
        cdef const double *value_cells = doubles(values)
        cdef double[:, ::1] table
        cdef Py_ssize_t token, entry
        if self.table_weights is not None and values is not None:
            if 2 * len(values) > n_tokens * len(self.table_weights):
                table = np.zeros((n_tokens, len(self.table_weights)))
                for token in range(n_tokens):
                    for entry in range(indptr[token] - indptr[0], indptr[token + 1] - indptr[0]):
                        table[token, features[entry]] += value_cells[entry]
                unary = table.base.dot(self.table_weights)
                unary += self.intercept
                return unary

        unary = empty((n_tokens, self.sparse.n_labels))
        cdef double *cells = doubles(unary)
        cdef double *row = <double *> PyMem_Malloc(self.sparse.width * sizeof(double))
        if not row:
            raise MemoryError
        with nogil:
            score_tokens(
                self.lanes, &self.sparse, n_tokens, indptr, features, value_cells, cells, row)
        PyMem_Free(row)
        if dense is not None:
            unary += dense.dot(self.dense_weights)
        return unary


@cython.final
cdef class WordBatch:
    """Sequences of columns of words, which stand in for their `SequenceBatch`.

    `idle_scorers` has the model's `WordScorer`s that no thread is using. `new_scorer` makes one.
    """

    cdef readonly object offsets
    cdef list sequences
    cdef object new_scorer
    cdef list idle_scorers

    def __cinit__(self, list sequences not None, new_scorer, list idle_scorers not None):
        self.sequences = sequences
        self.new_scorer = new_scorer
        self.idle_scorers = idle_scorers
        self.offsets = empty(len(sequences) + 1, INT64)
        cdef int64_t *offsets = <int64_t *> address(self.offsets, sizeof(int64_t))
        offsets[0] = 0
        for i in range(len(sequences)):
            offsets[i + 1] = offsets[i] + len(sequences[i][0])

    cdef int score(self, Py_ssize_t first, Py_ssize_t last, unary) except -1:
        """Write the scores of the sequences ``first:last``. A scorer that fails is dropped."""
        # No other thread can run between the test and the pop, for neither releases the GIL.
        scorer = self.idle_scorers.pop() if self.idle_scorers else self.new_scorer()
        scorer.score(self.sequences[first:last], unary)
        self.idle_scorers.append(scorer)
        return 0


@cython.final
cdef class Decoder:
    """Scores and best paths for one `ChainModel`. Threads may share it.

    It trusts the model and the batches, which were checked when they were made.
    """

    cdef tuple weights  # what a `BatchScorer` is made from
    cdef BatchScorer batch_scorer  # or None, for as long as only words have come
    cdef const double[::1] start, end
    cdef object transitions
    cdef list idle_trellises  # those that no thread is using, with their tables ready

    def __cinit__(self, model):
        self.weights = model.states, model.intercept, model.vocabulary.n_sparse
        self.start = np.array(model.start)
        self.end = np.array(model.end)
        self.transitions = ascontiguousarray(model.transitions)
        self.idle_trellises = []

    cpdef scores(self, batch, Py_ssize_t first, Py_ssize_t last):
        """Return the unary scores of the sequences ``first:last``, of shape (n_tokens, n_labels).

        Values whose scores could overflow are shrunk, but one sequence's must not shrink those of
        another. So if there are such values and several sequences, the result is None.
        """
        cdef const int64_t *offsets = <int64_t *> address(batch.offsets, sizeof(int64_t))
        cdef Py_ssize_t first_token = offsets[first]
        cdef Py_ssize_t n = self.start.shape[0]
        cdef Py_ssize_t i, j
        cdef BatchScorer scorer = self.batch_scorer
        if isinstance(batch, WordBatch):
            unary = empty((offsets[last] - first_token, n))
            (<WordBatch> batch).score(first, last, unary)
        else:
            if scorer is None:
                scorer = self.batch_scorer = BatchScorer(*self.weights)
            unary = scorer.scores(batch, first, last)
            if unary is None:
                return None

        cdef double *cells = doubles(unary)
        for i in range(first, last):
            if offsets[i] < offsets[i + 1]:
                for j in range(n):
                    cells[(offsets[i] - first_token) * n + j] += self.start[j]
                    cells[(offsets[i + 1] - 1 - first_token) * n + j] += self.end[j]
        return unary

    def decode(self, batch):
        """Return the best labels under the model's transitions alone, without triples or edges.

        The result is None if the batch needs the general way: if it is large, or has values that
        could overflow, or a sequence with no path.
        """
        cdef const int64_t *offsets = <int64_t *> address(batch.offsets, sizeof(int64_t))
        cdef Py_ssize_t n_sequences = len(batch.offsets) - 1
        if offsets[n_sequences] * self.start.shape[0] > MOST_CELLS:
            return None
        unary = self.scores(batch, 0, n_sequences)
        if unary is None or not are_scores(unary):
            return None
        # No other thread can run between the test and the pop, for neither releases the GIL.
        trellis = self.idle_trellises.pop() if self.idle_trellises else Trellis(self.transitions)
        trellis.load(unary, batch.offsets)
        labels = trellis.viterbi()
        self.idle_trellises.append(trellis)
        return labels


cdef bint may_overflow(values) except -1:
    """Screen contiguous doubles, or None, for `within_range`, which is slow to start."""
    cdef const double *cells = doubles(values)
    cdef Py_ssize_t i
    for i in range(<Py_ssize_t> values.size if cells else 0):
        if fabs(cells[i]) > 1e150:
            return True
    return False
