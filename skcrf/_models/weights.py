"""What fitted models share: features, labels, and sparse weights with a row for each feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn, Self, TypeVar, final

import numpy as np
from numpy.typing import NDArray

from skcrf._data._runs import take_runs
from skcrf._data.labels import (
    Labels,
    checked_classes,
    class_array,
    members,
    per_token,
    read_weights,
)
from skcrf._data.ragged import SequenceList, locate, offsets_of, split
from skcrf._saving.state import checked_array, checked_part, checked_weights
from skcrf._utils.checks import check, integer_from
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import Floats, Ints, Label, Mask, SampleWeight, State
from skcrf.features._vectorizing import ColumnsSeen, Header, Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Key = TypeVar("Key")


@final
@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix in compressed rows with sorted columns, for models that predict without SciPy.

    Its parts are those of SciPy's CSR format: row ``i`` has the entries ``indptr[i]:indptr[i + 1]``
    of `indices`, which holds their columns, and of `data`.
    """

    data: Floats
    indices: Ints
    indptr: Ints
    shape: tuple[int, int]

    @classmethod
    def of(cls, matrix: "csr_array") -> Self:
        matrix.sort_indices()
        return cls(matrix.data, matrix.indices, matrix.indptr, matrix.shape)

    @classmethod
    def of_array(cls, array: Floats) -> Self:
        rows, columns = np.nonzero(array)
        return cls.of_entries(rows, columns, array[rows, columns], (len(array), array.shape[1]))

    @classmethod
    def of_entries(cls, rows: Ints, columns: Ints, values: Floats, shape: tuple[int, int]) -> Self:
        """Add up the values in each cell, and leave out those whose row or column is -1."""
        n_rows, n_columns = shape
        kept = (rows >= 0) & (columns >= 0)
        # Cells are numbered row by row, so sorting them gives the order of compressed rows.
        cell_of_entry = rows[kept].astype(np.int64) * n_columns + columns[kept]
        cells, places = np.unique(cell_of_entry, return_inverse=True)
        # Without any entries, bincount would give integers.
        sums = np.bincount(places, values[kept], len(cells)).astype(np.float64, copy=False)
        indptr = cells.searchsorted(np.arange(n_rows + 1) * n_columns)
        return cls(sums, (cells % n_columns).astype(np.int32), indptr, shape)

    @classmethod
    def overlaid(cls, matrices: Sequence[Self]) -> Self:
        """Take each row from the last matrix that has entries in it. All have one shape."""
        lengths = np.array([np.diff(matrix.indptr) for matrix in matrices])
        # All rows are put end to end, so that of the candidates the last has the highest number.
        numbers = np.arange(lengths.size).reshape(lengths.shape)
        data = np.concatenate([matrix.data for matrix in matrices])
        indices = np.concatenate([matrix.indices for matrix in matrices])
        stacked = cls(
            data, indices, offsets_of(lengths.ravel()), (lengths.size, matrices[0].shape[1])
        )
        return stacked.take(np.where(lengths, numbers, -1).max(axis=0))

    def to_array(self) -> Floats:
        array = np.zeros(self.shape)
        array[self.rows, self.indices] = self.data
        return array

    def to_scipy(self) -> "csr_array":
        from scipy.sparse import csr_array

        return csr_array((self.data, self.indices, self.indptr), shape=self.shape)

    @property
    def rows(self) -> Ints:
        """The row of each entry."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))

    def at(self, rows: Ints, columns: Ints | int) -> Floats:
        """Return the values in these cells, or 0 where there is no entry."""
        # One more entry, beyond all cells, gives every search a place to end.
        cells = np.append(self.rows * self.shape[1] + self.indices, np.iinfo(np.int64).max)
        wanted = rows.astype(np.int64) * self.shape[1] + columns
        places = cells.searchsorted(wanted)
        return np.append(self.data, np.zeros(1))[places] * (cells[places] == wanted)

    def take(self, rows: Ints) -> Self:
        """Return these rows. For -1, the row is empty."""
        starts = self.indptr[rows]
        lengths = np.where(rows < 0, 0, self.indptr[rows + 1] - starts)
        data = take_runs(self.data, starts, lengths)
        indices = take_runs(self.indices, starts, lengths)
        return type(self)(data, indices, offsets_of(lengths), (len(rows), self.shape[1]))

    def where(self, kept: Mask) -> Self:
        """Leave out the entries that are not `kept`."""
        if kept.all():
            return self
        n_kept_before = offsets_of(kept.view(np.uint8))
        indptr = n_kept_before[self.indptr]
        return replace(self, data=self.data[kept], indices=self.indices[kept], indptr=indptr)

    def renumbered(self, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Self:
        """Move entry (i, j) to ``(rows[i], columns[j])``, or drop it if either is -1."""
        return self.of_entries(rows[self.rows], columns[self.indices], self.data, shape)

    def to_state(self) -> State:
        dtype = np.min_scalar_type(self.shape[1])
        return {
            "row_lengths": np.diff(self.indptr).astype(dtype),
            "columns": self.indices.astype(dtype),
            "weights": self.data,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, object], key: str, shape: tuple[int, int]) -> Self:
        parts = checked_part(state, key)
        dtype = np.min_scalar_type(shape[1]).type
        indptr = offsets_of(checked_array(parts, "row_lengths", dtype, shape[:1]))
        columns = checked_array(parts, "columns", dtype, (indptr[-1],), high=shape[1])
        weights = checked_weights(parts, "weights", columns.shape)
        return cls(weights, columns.astype(np.int32), indptr, shape)


@dataclass(frozen=True, eq=False)
class TokenModel(ColumnsSeen):
    """A model of tokens. It never changes, so threads may share it."""

    vocabulary: Vocabulary
    classes: list[Label]

    def __post_init__(self) -> None:
        """Make the arrays read-only, also those in a field that is a tuple."""
        for value in vars(self).values():
            for array in value if isinstance(value, tuple) else [value]:
                if isinstance(array, np.ndarray):
                    array.setflags(write=False)

    def __getstate__(self) -> State:
        """Leave out what is cached, since compiled tables cannot be copied."""
        names = {field.name for field in fields(self)}
        return {name: value for name, value in vars(self).items() if name in names}

    def _columns_seen(self) -> Header | int | None:
        return self.vocabulary.header or self.vocabulary.width

    def known_candidates(self, known: Labels) -> Mask:
        """Return `Labels.candidates` for these classes, and refuse any label that is not one."""
        candidates = known.candidates(self.classes)
        for code, value in enumerate(known.values):
            if candidates[code].sum() < len(members(value)):
                place = locate(int(np.argmax(known.codes == code)), known.offsets)
                raise ValueError(
                    f"{known.name}{place} is {value!r}, but the model has only the labels "
                    f"{self.classes!r:.200}."
                )
        return candidates

    @property
    def class_array(self) -> NDArray[np.generic]:
        return class_array(self.classes)

    @property
    def feature_names(self) -> NDArray[np.object_]:
        """The names of the columns of ``coef_``."""
        if self.vocabulary.width is None:
            return np.array(self.vocabulary.names(), dtype=object)
        return np.array([f"x{column}" for column in range(self.vocabulary.width)], dtype=object)

    def names(self, labels: Ints) -> list[Label]:
        """Return the classes at these indices."""
        return self._class_objects[labels].tolist()

    @cached_property
    def _class_objects(self) -> NDArray[np.object_]:
        return np.array(self.classes, dtype=object)

    def label_lists(self, labels: Ints, offsets: Ints) -> SequenceList[list[Label]]:
        names = self.names(labels)
        # One sequence is the usual call of a deployed tagger, and needs no cutting.
        return SequenceList([names]) if len(offsets) == 2 else split(names, offsets)

    def accuracy(self, predicted: Ints, labels: Labels, sample_weight: SampleWeight) -> float:
        """Return the share of the known labels whose predicted index is right."""
        is_right = labels.candidates(self.classes)[labels.codes, predicted]
        weights = (~labels.is_free[labels.codes]).astype(float)
        if sample_weight is not None:
            lengths = np.diff(labels.offsets).tolist()
            weights *= per_token(read_weights(sample_weight, lengths), lengths)
        if not weights.any():
            raise ValueError("y has no tokens with a known label, so there is nothing to score.")
        return float(np.average(is_right, weights=weights))

    def to_state(self) -> State:
        """Return plain arrays and builtins. Saved models hold them, so the layout is fixed."""
        return {"vocabulary": self.vocabulary.to_state(), "classes": self.classes}

    @staticmethod
    def _read_vocabulary_and_classes(state: Mapping[str, object]) -> tuple[Vocabulary, list[Label]]:
        """Undo `to_state`: return the vocabulary and the classes."""
        vocabulary = Vocabulary.from_state(checked_part(state, "vocabulary"))
        return vocabulary, checked_classes(state.get("classes"))


@dataclass(frozen=True, eq=False)
class LinearModel(TokenModel):
    """A model in which a token scores ``intercept + x @ states`` for each label."""

    states: SparseRows  # (n_features, n_classes)
    intercept: Floats  # (n_classes,)

    @cached_property
    def coef(self) -> Floats:
        """The state weights, whose columns are those of the input if that is arrays."""
        vocabulary = self.vocabulary
        states = self.states
        n_classes = len(self.classes)
        n_columns = len(vocabulary) if vocabulary.width is None else vocabulary.width
        check_memory(8 * n_classes * n_columns, "coef_", "Use state_features_, which is sparse.")
        coef = np.zeros((n_classes, n_columns))
        columns = states.rows if vocabulary.columns is None else vocabulary.columns[states.rows]
        coef[states.indices, columns] = states.data
        coef.setflags(write=False)
        return coef

    @cached_property
    def state_features(self) -> dict[tuple[Label, ...], float]:
        return named_weights(self.states, self.vocabulary, [(label,) for label in self.classes])

    def top_features(self, n: int) -> dict[Label, list[tuple[str, float]]]:
        """Return the `n` largest weights of each label with their features, largest first."""
        check("n", n, integer_from(1))
        states = self.states.where(self.states.data != 0)
        features = states.rows
        order = np.lexsort((-states.data, states.indices))  # by label, and then by falling weight
        label_offsets = offsets_of(np.bincount(states.indices, minlength=len(self.classes)))
        top = {}
        for label, entries in zip(self.classes, split(order, label_offsets), strict=True):
            names = self.vocabulary.names(features[entries[:n]])
            top[label] = list(zip(names, states.data[entries[:n]].tolist(), strict=True))
        return top

    def to_state(self) -> State:
        return super().to_state() | {"states": self.states.to_state(), "intercept": self.intercept}

    @classmethod
    def _read_linear(
        cls, state: Mapping[str, object]
    ) -> tuple[Vocabulary, list[Label], SparseRows, Floats]:
        """Undo `to_state`: return the fields of this class, in their order."""
        vocabulary, classes = cls._read_vocabulary_and_classes(state)
        states = SparseRows.from_state(state, "states", (len(vocabulary), len(classes)))
        intercept = checked_weights(state, "intercept", (len(classes),))
        return vocabulary, classes, states, intercept


def used_features(vocabulary: Vocabulary, *matrices: SparseRows) -> tuple[Vocabulary, Ints]:
    """Return `Vocabulary.by_name` of the sparse features that have a weight in some matrix."""
    lengths = [np.diff(matrix.indptr)[: vocabulary.n_sparse] for matrix in matrices]
    return vocabulary.by_name(np.flatnonzero(np.any(lengths, axis=0)))


class _ReadOnlyDict(dict[Key, float]):
    """Weights that are built once and shown many times. A copy is an ordinary dict."""

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("A model's weights are read-only. Edit a copy: dict(weights).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict[Key, float]]]:
        return dict, (dict(self),)


def named_weights(
    matrix: SparseRows, vocabulary: Vocabulary, columns: Sequence[tuple[Label, ...]]
) -> dict[tuple[Label, ...], float]:
    """Return ``{(feature name, *column): weight}`` for the weights that are not zero."""
    names = vocabulary.names()
    cells = zip(matrix.rows.tolist(), matrix.indices.tolist(), matrix.data.tolist(), strict=True)
    return _ReadOnlyDict(
        {(names[row], *columns[column]): weight for row, column, weight in cells if weight}
    )
