"""The reader of 2-D arrays and sparse matrices, whose features are known by their columns."""

from typing import TYPE_CHECKING

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf._data.sparse import damage_as, is_sparse
from skcrf._utils.typing import Floats, Ints
from skcrf.features._vectorizing.batch import (
    GrowingFloats,
    SequenceBatch,
    dense_zeros,
    known_entries,
    notes_of,
)
from skcrf.features._vectorizing.sequences import PlainSequence
from skcrf.features._vectorizing.values import (
    FILLED,
    BadInput,
    check_dtype,
    finite_array,
    is_refused,
    not_finite,
    other_form,
    other_width,
)
from skcrf.features._vectorizing.vocabulary import PositionalVocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray


class PositionalReader:
    """Gathers sequences into a batch.

    Without a vocabulary, the first sequence sets the width, and whether the features are dense.
    """

    def __init__(self, vocabulary: PositionalVocabulary | None = None) -> None:
        self.vocabulary = vocabulary
        self.width = -1 if vocabulary is None else vocabulary.width
        self.is_dense = vocabulary is not None and vocabulary.is_dense
        self.takes_gaps = vocabulary is not None and vocabulary.column_means is not None
        self.numbers = GrowingFloats()  # all cells if they are dense, or else those that are not 0
        self.columns = bytearray()  # int64, for each of those
        self.row_lengths = bytearray()  # int64

    def read(self, matrix: PlainSequence) -> int:
        """Append a sequence, and return its length."""
        if not (isinstance(matrix, np.ndarray) or is_sparse(matrix)):
            found = "a list of tokens" if type(matrix) is list else "a DataFrame"
            raise other_form(found, f"arrays of width {self.width}")
        length, width = matrix.shape
        if self.width < 0:
            self.width = int(width)
            self.is_dense = isinstance(matrix, np.ndarray)
        if width != self.width:
            raise other_width(width, self.width)
        if not isinstance(matrix, np.ndarray):
            entries = _canonical(matrix, self.takes_gaps)
            if self.is_dense:
                self.numbers.extend(entries.toarray(out=dense_zeros(length, width)))
            else:
                self._append(entries.data, entries.indices, np.diff(entries.indptr))
        elif self.is_dense:
            self.numbers.extend(finite_array(matrix, takes_gaps=self.takes_gaps))
        else:
            numbers = finite_array(matrix)
            rows, columns = numbers.nonzero()
            self._append(numbers[rows, columns], columns, np.bincount(rows, minlength=length))
        return length

    def _append(self, numbers: Floats, columns: Ints, row_lengths: Ints) -> None:
        self.numbers.extend(numbers.astype(np.float64, copy=False))
        self.columns.extend(columns.astype(np.int64).data)
        self.row_lengths.extend(row_lengths.astype(np.int64).data)

    def finish(self, offsets: Ints) -> SequenceBatch:
        """Return the batch."""
        n_tokens = offsets[-1]
        numbers = self.numbers.array()
        columns = np.frombuffer(self.columns, np.int64)
        vocabulary = self.vocabulary
        if vocabulary is None:
            used = None if self.is_dense else np.unique(columns)
            vocabulary = PositionalVocabulary(self.width, used)
        if self.is_dense:
            indptr = np.zeros(n_tokens + 1, np.int64)
            indices = np.empty(0, np.int32)
            dense = numbers.reshape(n_tokens, self.width)
            notes = _fill_gaps(dense, vocabulary.column_means)
            return SequenceBatch._trusted(offsets, indptr, indices, None, dense, vocabulary, notes)
        indptr = offsets_of(np.frombuffer(self.row_lengths, np.int64))
        found = vocabulary.features_at(columns)
        dense = dense_zeros(n_tokens, 0)
        batch = SequenceBatch._trusted(offsets, indptr, found, numbers, dense, vocabulary)
        return known_entries(batch, notes_unseen=True)


def _fill_gaps(dense: Floats, means: Floats | None) -> Ints | None:
    """Put its column's mean in the place of each NaN, and return the notes that say so."""
    if means is None:
        return None
    is_gap = np.isnan(dense)
    if not is_gap.any():
        return None
    tokens, columns = is_gap.nonzero()
    dense[tokens, columns] = means[columns]
    return notes_of((tokens, 1 + columns, FILLED))


def _canonical(matrix: "sparray", takes_gaps: bool) -> "csr_array":
    """Return a checked copy of a sparse matrix, with no repeats and no zeros."""
    if damage := damage_as(matrix.format, matrix):
        raise BadInput(ValueError, damage)
    check_dtype(matrix.dtype)
    matrix = matrix.copy().tocsr().astype(np.float64, copy=False)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for entry in np.flatnonzero(is_refused(matrix.data, takes_gaps)):
        row = matrix.indptr.searchsorted(entry, side="right") - 1
        raise not_finite(matrix.data[entry], int(row), int(matrix.indices[entry]))
    return matrix
