"""The features of a token's neighbours, and their means and deviations over windows.

A *number* is a dense feature, or a key that every training token had a reading for. All other
features are mostly absent, as categories are, and stay sparse.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy import sparse

from skcrf._data.ragged import cut, offsets_of, ranges
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import Floats, Ints
from skcrf.features._moments import window_moments
from skcrf.features._vectorizing import SequenceBatch, Vocabulary, gaps
from skcrf.features._vectorizing.batch import notes_of, sparse_part, with_features
from skcrf.features._vectorizing.joining import joint_vocabulary
from skcrf.features._vectorizing.missing import numbers_of
from skcrf.features._vectorizing.values import FILLED, NUMBER, VECTOR, ZERO
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary, PositionalVocabulary

_LARGEST = 1e140  # Sums of the squares of such numbers are still finite.
_BLOCK_CELLS = 2**18  # of the dense input
_USE_FEWER = "Use fewer offsets or sizes."


class Windows:
    """Turns batches with the vocabulary `own` into wider ones, whose features are `vocabulary`."""

    def __init__(self, own: Vocabulary, offsets: list[int], sizes: list[int]) -> None:
        self._offsets = offsets
        self._sizes = sizes
        # These are the features of a token of which nothing is known.
        self._blank = np.zeros(len(own))
        readings = []
        if isinstance(own, KeyedVocabulary):
            readings = np.flatnonzero(own.is_scalar_reading).tolist()
            for node, mean in own.means.items():
                self._blank[own.nodes == node] = mean
        elif (means := getattr(own, "column_means", None)) is not None:
            self._blank[:] = means
        of_numbers, self._numbers = own.by_name(np.array(readings, np.intp))
        self._readings = self._numbers[: len(readings)]

        parts = {f"t{offset:+}" if offset else "t": own for offset in offsets}
        for size in sizes:
            parts[f"mean{size}"] = own
            parts[f"std{size}"] = of_numbers
        self.vocabulary = joint_vocabulary(parts)

    def widened(self, batch: SequenceBatch) -> SequenceBatch:
        width = len(self._offsets) + 2 * len(self._sizes)
        n_bytes = 16 * width * (batch.dense.size + len(batch.indices))
        check_memory(n_bytes, "The output of WindowFeatures", _USE_FEWER)
        dense = np.empty((batch.n_tokens, self.vocabulary.n_dense))
        # Fresh memory is slow to get, so the work goes by blocks of sequences, which reuse theirs.
        blocks = [
            self._fill(batch[first:stop], dense[batch.offsets[first] : batch.offsets[stop]])
            for first, stop in cut(batch.offsets, 1 + batch.dense.size // _BLOCK_CELLS)
        ]
        matrix = sparse.vstack(blocks, format="csr")
        matrix.eliminate_zeros()
        wide = with_features(batch, matrix, dense)._with(vocabulary=self.vocabulary, notes=None)
        own = batch.vocabulary
        copied_gaps = self._copied_gaps(batch)
        if isinstance(own, KeyedVocabulary):
            return _with_notes(wide, self.vocabulary, copied_gaps) if own.means else wide
        if not own.n_dense:
            return wide
        # Under a key the columns would be one vector, of which no part can be missing.
        return wide._with(vocabulary=PositionalVocabulary(len(self.vocabulary)), notes=copied_gaps)

    def _fill(self, batch: SequenceBatch, dense: Floats) -> sparse.csr_array:
        """Write the dense features of the output to `dense`, and return the sparse ones."""
        sparse_parts, dense_parts = zip(*self._parts(batch), strict=True)
        np.concatenate(dense_parts, axis=1, out=dense)
        return sparse.hstack(sparse_parts, format="csr")

    def _copied_gaps(self, batch: SequenceBatch) -> Ints:
        """Return the notes for the output's copies of missing readings."""
        sources, nodes = batch._noted(FILLED)
        sequence_of = partial(batch.offsets.searchsorted, side="right")
        copies = []
        for part, offset in enumerate(self._offsets):
            is_inside = sequence_of(sources - offset) == sequence_of(sources)
            shift = part * (batch.vocabulary.n_nodes - 1)  # The parts share only the root.
            copies.append((sources[is_inside] - offset, nodes[is_inside] + shift, FILLED))
        return notes_of(*copies)

    def _parts(self, batch: SequenceBatch) -> Iterator[tuple[sparse.csr_array, Floats]]:
        """Yield the sparse and the dense features of each part, in the order of `vocabulary`."""
        n_tokens = batch.n_tokens
        n_sparse = batch.vocabulary.n_sparse
        tokens = np.arange(n_tokens)
        starts = np.repeat(batch.offsets[:-1], np.diff(batch.offsets))
        stops = np.repeat(batch.offsets[1:], np.diff(batch.offsets))
        listed = sparse_part(batch)

        # The blank token goes last, and stands for all that lie beyond an end.
        blank = sparse.csr_array(self._blank[None, :n_sparse])
        padded = sparse.vstack([listed, blank], format="csr")
        padded_dense = np.vstack([batch.dense, self._blank[n_sparse:]])
        for offset in self._offsets:
            neighbours = tokens + offset
            neighbours[(neighbours < starts) | (neighbours >= stops)] = n_tokens
            yield padded[neighbours], padded_dense[neighbours]
        if not self._sizes:
            return

        n_readings = len(self._readings)
        # A product with this matrix moves the readings to their places among the sparse features.
        places = sparse.eye_array(n_sparse, format="csr")[self._readings]
        readings = listed @ places.T
        others = listed - readings @ places
        numbers = np.hstack([readings.toarray(), batch.dense]).clip(-_LARGEST, _LARGEST)
        numbers[gaps(batch)[:, self._numbers].nonzero()] = np.nan
        for size in self._sizes:
            firsts = np.maximum(tokens - size // 2, starts)
            ends = np.minimum(tokens - size // 2 + size, stops)
            means, deviations = window_moments(numbers, firsts, ends, self._blank[self._numbers])
            sparse_means = sparse.csr_array(means[:, :n_readings]) @ places
            yield sparse_means + _shares(others, firsts, ends - firsts), means[:, n_readings:]
            yield sparse.csr_array(deviations[:, :n_readings]), deviations[:, n_readings:]


def _with_notes(batch: SequenceBatch, vocabulary: KeyedVocabulary, missing: Ints) -> SequenceBatch:
    """Give the batch these notes of missing readings, and note that all other zeros are given."""
    nodes = np.flatnonzero(vocabulary.tree.kinds & (NUMBER | VECTOR))
    check_memory(64 * batch.n_tokens * len(nodes), "The output of WindowFeatures", _USE_FEWER)
    _, needs_no_note = numbers_of(batch, vocabulary, nodes)
    needs_no_note[missing[:, 0], nodes.searchsorted(missing[:, 1])] = True
    tokens, columns = np.nonzero(~needs_no_note)
    return batch._with(notes=notes_of(missing, (tokens, nodes[columns], ZERO)))


def _shares(features: sparse.csr_array, firsts: Ints, lengths: Ints) -> sparse.csr_array:
    """Return the mean of the rows in each window."""
    if not features.nnz:
        return features
    check_memory(32 * int(lengths.sum()), "Counting categories in windows", "Use smaller sizes.")
    windows = np.repeat(1 / lengths, lengths), ranges(firsts, lengths), offsets_of(lengths)
    return sparse.csr_array(windows, (len(firsts), len(firsts))) @ features
