"""Vectorized sequences, and the edits of their arrays that several modules need.

The sparse features are compressed rows, a row per token. The *notes* are rows of (token, node,
what), sorted by token, where the node is a key of the vocabulary and `values.py` lists the whats.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn, Self, overload

import numpy as np
from numpy.typing import DTypeLike, NDArray

from skcrf._data.ragged import Unstackable, offsets_of, ranges
from skcrf._saving.state import VersionedState, checked_array, damaged
from skcrf._utils.exports import public
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import Floats, Ints, Mask, State
from skcrf.features._vectorizing.values import UNSEEN
from skcrf.features._vectorizing.vocabulary import Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ARRAYS = ("offsets", "indptr", "indices", "values", "dense", "notes")


@public("skcrf.features")
class SequenceBatch(Unstackable, VersionedState):
    """Sequences in numeric form, as :class:`SequenceVectorizer` returns them.

    A batch acts as a read-only list of sequences. An integer index gives one sequence, with a
    row per token: an array if all features are dense, or else a sparse matrix. A slice, an array
    of indices or a mask gives a batch. The constructor checks and copies its arrays, which
    become the attributes of the same names.

    Parameters
    ----------
    offsets : ndarray of int64, shape (n_sequences + 1,)
        Where each sequence starts among the tokens, and where the last one ends.
    indptr : ndarray of int64, shape (n_tokens + 1,)
        Where each token starts in `indices`, and where the last one ends.
    indices : ndarray of int32, shape (n_entries,)
        The sparse features of each token, in any order, each at most once.
    values : ndarray of float64, shape (n_entries,), or None
        Their values, none of them zero. None means that all are 1.
    dense : ndarray of float64 or float32, shape (n_tokens, n_dense)
        The dense features, which are numbered after the sparse ones.
    vocabulary : object
        What the features stand for: the `vocabulary` of another batch.
    notes : ndarray of int32, shape (n_notes, 3), optional
        What the features do not show: explicit zeros, missing readings and unseen features. They
        are the `notes` of a batch with the same tokens. Without them, no reading is missing.
    """

    offsets: NDArray[np.int64]
    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    values: Floats | None
    dense: Floats  # or float32, as training takes it
    vocabulary: Vocabulary
    notes: NDArray[np.int32] | None

    def __init__(
        self,
        offsets: NDArray[np.int64],
        indptr: NDArray[np.int64],
        indices: NDArray[np.int32],
        values: Floats | None,
        dense: NDArray[np.floating],
        vocabulary: Vocabulary,
        notes: NDArray[np.int32] | None = None,
    ) -> None:
        if not isinstance(vocabulary, Vocabulary):
            found = type(vocabulary).__name__
            raise TypeError(f"vocabulary must be the vocabulary of another batch, found {found}.")
        arrays = zip(_ARRAYS, (offsets, indptr, indices, values, dense, notes), strict=True)
        copies = {name: np.array(array) for name, array in arrays if array is not None}
        vars(self).update(_checked(copies, vocabulary))

    @classmethod
    def _trusted(
        cls,
        offsets: Ints,
        indptr: Ints,
        indices: Ints,
        values: Floats | None,
        dense: NDArray[np.floating],
        vocabulary: Vocabulary,
        notes: Ints | None = None,
    ) -> Self:
        """Take over arrays that are right by construction, with no check and no copy."""
        for array in (offsets, indptr, indices, values, dense, notes):
            if array is not None:
                array.setflags(write=False)
        batch = cls.__new__(cls)
        vars(batch).update(offsets=offsets, indptr=indptr, indices=indices, values=values)
        vars(batch).update(dense=dense, vocabulary=vocabulary, notes=notes)
        return batch

    def _with(self, **changes: Ints | Floats | Vocabulary | None) -> Self:
        return self._trusted(**{**vars(self), **changes})

    def _noted(self, what: int) -> tuple[Ints, Ints]:
        """Return the tokens and the nodes of the notes that say this."""
        notes = notes_of() if self.notes is None else self.notes[self.notes[:, 2] == what]
        return notes[:, 0], notes[:, 1]

    @property
    def n_tokens(self) -> int:
        """The number of tokens in all sequences."""
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int]:
        """``(n_sequences,)``. With it, scikit-learn splits a batch into batches, not lists."""
        return (len(self),)

    def to_sparse(self) -> "csr_array":
        """Return all features of all tokens.

        Returns
        -------
        scipy.sparse.csr_array of shape (n_tokens, n_features)
        """
        from scipy import sparse

        matrix = sparse_part(self).copy()
        if self.vocabulary.n_dense:
            matrix = sparse.csr_array(sparse.hstack([matrix, sparse.csr_array(self.dense)], "csr"))
        matrix.sort_indices()
        return matrix

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator["Floats | csr_array"]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, key: int) -> "Floats | csr_array": ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | Ints | Mask) -> Self: ...
    def __getitem__(self, key: int | slice | Sequence[int] | Ints | Mask) -> object:
        starts = self.offsets[:-1][key]
        stops = self.offsets[1:][key]
        if starts.ndim > 1:
            raise IndexError("Index a batch with an integer, a slice, or a 1-D array or mask.")
        if starts.ndim == 1:
            return self._take(starts, stops - starts)
        if not self.vocabulary.n_sparse:
            return self.dense[starts:stops]
        return self._take(np.array([starts]), np.array([stops - starts])).to_sparse()

    def __repr__(self) -> str:
        return (
            f"<SequenceBatch of {len(self):,} sequences, {self.n_tokens:,} tokens "
            f"and {len(self.vocabulary):,} features>"
        )

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A SequenceBatch is read-only, so {name!r} cannot change.")

    __delattr__ = __setattr__

    def _take(self, starts: Ints, lengths: Ints) -> Self:
        """Return the batch whose sequences are these runs of tokens."""
        offsets = offsets_of(lengths)
        tokens = ranges(starts, lengths)
        first_entries = self.indptr[starts]
        entries = ranges(first_entries, self.indptr[starts + lengths] - first_entries)
        notes = self.notes
        if notes is not None:
            first, last = notes[:, 0].searchsorted([starts, starts + lengths])
            notes = notes[ranges(first, last - first)]
            notes[:, 0] += np.repeat(offsets[:-1] - starts, last - first)  # the tokens' new numbers
        return self._trusted(
            offsets,
            offsets_of(self.indptr[tokens + 1] - self.indptr[tokens]),
            self.indices[entries],
            self._values_at(entries),
            self.dense[tokens],
            self.vocabulary,
            notes,
        )

    def _values_at(self, entries: Ints | Mask) -> Floats | None:
        return None if self.values is None else unless_ones(self.values[entries])

    def _pack(self, state: State) -> State:
        return {**state, "vocabulary": self.vocabulary.to_state()}

    def _unpack(self, state: State) -> State:
        return _checked(state, Vocabulary.from_state(state.get("vocabulary")))


def known_entries(batch: SequenceBatch, notes_unseen: bool = False) -> SequenceBatch:
    """Return the batch without the entries whose feature is -1, and with indices of int32."""
    is_known = batch.indices >= 0
    if is_known.all():
        values = None if batch.values is None else unless_ones(batch.values)
        return batch._with(indices=batch.indices.astype(np.int32, copy=False), values=values)
    unseen = np.flatnonzero(~is_known)
    notes = batch.notes
    if notes_unseen:
        tokens = batch.indptr.searchsorted(unseen, "right") - 1
        notes = notes_of(notes, (tokens, 0, UNSEEN))
    return batch._with(
        indptr=batch.indptr - unseen.searchsorted(batch.indptr),  # less the entries dropped before
        indices=batch.indices[is_known].astype(np.int32, copy=False),
        values=batch._values_at(is_known),
        notes=notes,
    )


def side_by_side(left: SequenceBatch, right: SequenceBatch) -> SequenceBatch:
    """Add to `right` other sparse features of the same tokens, which come first in each row."""
    n_added = right.indptr[1:] - right.indptr[:-1]
    places = left.indptr[1:].repeat(n_added)  # the end of each entry's row in `left`
    values = None
    if left.values is not None or right.values is not None:
        values = np.insert(values_of(left), places, values_of(right))
    return right._with(
        indptr=left.indptr + right.indptr,
        indices=np.insert(left.indices, places, right.indices),
        values=values,
        notes=notes_of(left.notes, right.notes),
    )


def sparse_part(batch: SequenceBatch) -> "csr_array":
    """Return the sparse features as a matrix, which shares the batch's read-only arrays."""
    from scipy.sparse import csr_array

    # scikit-learn's solvers take only 32-bit indices, and SciPy gives both arrays one type.
    indptr = batch.indptr.astype(np.int32 if len(batch.indices) < 2**31 else np.int64)
    shape = batch.n_tokens, batch.vocabulary.n_sparse
    return csr_array((values_of(batch), batch.indices, indptr), shape)


def with_features(batch: SequenceBatch, matrix: "csr_array", dense: Floats) -> SequenceBatch:
    """Return the batch with these sparse and dense features. `matrix` must store no zeros."""
    return batch._with(
        indptr=matrix.indptr.astype(np.int64),
        indices=matrix.indices.astype(np.int32),
        values=unless_ones(matrix.data),
        dense=dense,
    )


def values_of(batch: SequenceBatch) -> Floats:
    """Return the value of each sparse entry, even if all are 1. The array is read-only."""
    return np.broadcast_to(1.0, len(batch.indices)) if batch.values is None else batch.values


def unless_ones(values: Floats) -> Floats | None:
    """Return the values of a batch: None if all are 1."""
    return None if (values == 1).all() else values


def notes_of(*parts: Ints | tuple[Ints, Ints | int, int] | None) -> NDArray[np.int32]:
    """Return the notes of a batch, from arrays of notes or from their three columns."""
    blocks: list[Ints] = [np.empty((0, 3), np.int32)]
    for part in parts:
        if isinstance(part, tuple):
            blocks.append(np.column_stack(np.broadcast_arrays(*part)))
        elif part is not None:
            blocks.append(part)
    notes = np.concatenate(blocks, dtype=np.int32)
    return notes[notes[:, 0].argsort(kind="stable")] if len(notes) else notes


def dense_zeros(n_tokens: int, n_dense: int, dtype: DTypeLike = np.float64) -> Floats:
    """Return an empty dense part, if it fits in memory."""
    if n_dense:
        what = f"A dense block of {n_tokens:,} tokens by {n_dense:,} features"
        n_bytes = np.dtype(dtype).itemsize * n_tokens * n_dense
        check_memory(n_bytes, what, "Use narrower vectors, or fewer sequences.")
    return np.zeros((n_tokens, n_dense), dtype)


class GrowingFloats:
    """A growing array, which is in single precision for as long as all its parts are."""

    def __init__(self) -> None:
        self._bytes = bytearray()
        self.is_single = False

    def extend(self, part: Floats) -> None:
        is_single = part.dtype == np.float32 and (self.is_single or not self._bytes)
        if self.is_single and not is_single:
            self._bytes = bytearray(self.array().astype(np.float64).data)
        self.is_single = is_single
        self._bytes.extend((part if is_single else part.astype(np.float64, copy=False)).data)

    def array(self) -> Floats:
        return np.frombuffer(self._bytes, np.float32 if self.is_single else np.float64)


def in_double(batch: SequenceBatch) -> SequenceBatch:
    """Return the batch with its dense part in double precision."""
    is_double = batch.dense.dtype == np.float64
    return batch if is_double else batch._with(dense=batch.dense.astype(np.float64))


def _checked(state: Mapping[str, object], vocabulary: Vocabulary) -> State:
    """Return the attributes of a batch, once they are shown to be safe for the kernels."""
    indices = checked_array(state, "indices", np.int32, (None,), low=0, high=vocabulary.n_sparse)
    indptr = _checked_bounds(state, "indptr", len(indices))
    n_tokens = len(indptr) - 1
    offsets = _checked_bounds(state, "offsets", n_tokens)
    is_single = getattr(state.get("dense"), "itemsize", None) == 4
    dtype: type[np.floating] = np.float32 if is_single else np.float64
    dense = checked_array(state, "dense", dtype, (n_tokens, vocabulary.n_dense))

    values = None
    if state.get("values") is not None:
        values = checked_array(state, "values", np.float64, indices.shape)
        if not values.all():
            raise damaged("values", "holds a zero")
        values = unless_ones(values)

    # Each entry gets the number of its cell in the matrix, and no two may be equal.
    cells = np.repeat(np.arange(n_tokens) * vocabulary.n_sparse, np.diff(indptr)) + indices
    cells.sort()
    if (cells[1:] == cells[:-1]).any():
        raise damaged("indices", "holds a feature twice in one token")

    notes = None
    if state.get("notes") is not None:
        notes = checked_array(state, "notes", np.int32, (None, 3), low=0)
        stops = n_tokens, vocabulary.n_nodes, UNSEEN + 1
        if (notes >= stops).any() or (np.diff(notes[:, 0]) < 0).any():
            raise damaged("notes", "must be about the tokens and keys of the batch, in order")
    return vars(SequenceBatch._trusted(offsets, indptr, indices, values, dense, vocabulary, notes))


def _checked_bounds(state: Mapping[str, object], key: str, total: int) -> NDArray[np.int64]:
    bounds = checked_array(state, key, np.int64, (None,))
    if not len(bounds) or bounds[0] or bounds[-1] != total or (bounds[1:] < bounds[:-1]).any():
        raise damaged(key, f"must rise from 0 to {total}")
    return bounds
