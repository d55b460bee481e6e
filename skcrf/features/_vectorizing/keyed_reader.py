"""The reader of tokens with keys: dicts, lists of strings and the rows of DataFrames.

The compiled walk does most of the work. Here are the parts that are rare or need NumPy: vectors,
DataFrames, and the errors for input that is unlike that of training.
"""

from array import array
from collections.abc import Callable, Hashable, Sequence
from functools import partial

import numpy as np

from skcrf._utils.typing import Floats, Ints
from skcrf.features._vectorizing._name_table import NameTable
from skcrf.features._vectorizing._walk import TokenWalker
from skcrf.features._vectorizing.batch import (
    GrowingFloats,
    SequenceBatch,
    dense_zeros,
    notes_of,
    unless_ones,
)
from skcrf.features._vectorizing.frames import (
    Frame,
    Header,
    as_dicts,
    as_floats_under,
    as_numbers,
    column_labels,
    column_values,
    data_labels,
    is_categorical,
    is_frame,
    is_numeric,
    is_pandas,
    labels_by_key,
    layout_of,
    selected,
)
from skcrf.features._vectorizing.sequences import PlainSequence
from skcrf.features._vectorizing.values import (
    COLUMN,
    IMPUTE,
    NUMBER,
    UNSEEN,
    ZERO,
    BadInput,
    is_conflict,
    kind_conflict,
    other_form,
    other_width,
)
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary

_CHUNK = 4096  # tokens walked at a time, which bounds the vectors that wait to be stored


class KeyedReader:
    """Gathers sequences into a batch. Without a vocabulary, it learns one."""

    def __init__(
        self, vocabulary: KeyedVocabulary | None = None, notes_unseen: bool = False
    ) -> None:
        self.vocabulary = vocabulary
        self.learning = vocabulary is None
        self.table = NameTable() if vocabulary is None else vocabulary.table
        self.widths = {} if vocabulary is None else vocabulary.vector_widths
        self.header = None if vocabulary is None else vocabulary.header
        # False is a flag that is off, and worth a look-up only where it might stand for a reading.
        notes_false = vocabulary is not None and bool(vocabulary.means)
        self.walker = TokenWalker(self.table, self.learning, notes_unseen, notes_false)
        # For each key that holds vectors: the tokens that have one, and those vectors end to end.
        self.vectors: dict[int, tuple[array[int], GrowingFloats]] = {}
        # What is known of the last frame's columns, and holds for the next one with its layout.
        self.layout: object = None
        self.labels: dict[str, Hashable] = {}  # of the columns that are read, by their keys
        self.has_index = False  # It has other columns, which hold an index of pandas.
        self.is_numeric = False
        self.number_columns: object = None  # those of pandas, if all keys are known to hold numbers

    def read(self, sequence: PlainSequence) -> int:
        """Append a sequence, and return its length."""
        walker = self.walker
        walk: Callable[..., None] = walker.walk
        rows: Sequence[object] | Floats
        if type(sequence) is list:
            rows = sequence
        elif is_frame(sequence):
            walk, rows = self._frame_rows(sequence)
        else:
            raise other_form("an array of numbers", KeyedVocabulary.form)
        first_token = walker.n_tokens
        for start in range(0, len(rows), _CHUNK):
            try:
                walk(rows[start : start + _CHUNK])
            except BadInput as error:
                raise error.within(walker.n_tokens - first_token) from None
            if walker.new_kinds:
                self._check_kinds(first_token)
            if walker.vectors:
                self._store_vectors(first_token)
        return walker.n_tokens - first_token

    def finish(self, offsets: Ints) -> SequenceBatch:
        """Return the batch."""
        vocabulary = self.vocabulary
        if vocabulary is None:
            vocabulary = KeyedVocabulary(*self.table.to_tree(), self.widths, self.header)
        is_single = {numbers.is_single for _, numbers in self.vectors.values()} == {True}
        dense = dense_zeros(self.walker.n_tokens, vocabulary.n_dense, "f4" if is_single else "f8")
        while self.vectors:  # Each key's numbers are freed as soon as they are copied.
            node, (tokens, numbers) = self.vectors.popitem()
            dense[tokens, vocabulary.dense_columns[node]] = numbers.array().reshape(len(tokens), -1)
        notes = self.walker.notes.array(np.int32).reshape(-1, 3)
        if len(notes):
            notes = notes_of(notes)  # This sorts them.
        indptr, indices, values = self.walker.rows.arrays()
        if self.learning and values is not None:  # A table of flags trains faster without them.
            values = unless_ones(values)
        return SequenceBatch._trusted(offsets, indptr, indices, values, dense, vocabulary, notes)

    def _check_kinds(self, first_token: int) -> None:
        for (node, kind), token in self.walker.new_kinds.items():
            trained = self.table.kinds[node]
            if is_conflict(node, kind, trained):
                path = self._path(node)
                problem = kind_conflict(path, kind, trained)
                raise BadInput(TypeError, f"has a new type: {problem}", token - first_token, *path)
        self.walker.new_kinds.clear()

    def _path(self, node: int) -> tuple[str, ...]:
        tree, _ = self.table.to_tree()
        return tree.path(node)

    def _store_vectors(self, first_token: int) -> None:
        for token, node, vector in self.walker.vectors:
            is_zero = not np.count_nonzero(vector)
            if not self.learning and node not in self.widths:
                if not is_zero:
                    self.walker.note(token, 0, UNSEEN)
                continue
            if is_zero:
                self.walker.note(token, node, ZERO)
            width = self.widths.setdefault(node, len(vector))
            if len(vector) != width:
                raise other_width(len(vector), width).within(token - first_token, *self._path(node))
            if node not in self.vectors:
                self.vectors[node] = array("q"), GrowingFloats()
            tokens, numbers = self.vectors[node]
            tokens.append(token)
            numbers.extend(vector)
        self.walker.vectors.clear()

    def _frame_rows(self, frame: Frame) -> tuple[Callable[..., None], Sequence[object] | Floats]:
        """Return the walk for a DataFrame's rows, and those: an array of numbers, or else dicts."""
        numbers = self._numbers(frame)
        # In training, a gap needs `_values` to tell a null from NaN.
        if numbers is not None and not (self.learning and np.isnan(numbers).any()):
            return partial(self.walker.walk_table, list(self.labels)), numbers
        columns = {key: self._values(key, frame[label]) for key, label in self.labels.items()}
        return self.walker.walk, as_dicts(columns, len(frame))

    def _numbers(self, frame: Frame) -> Floats | None:
        """Check a DataFrame's columns, and return them as one array if they all hold numbers."""
        if self.number_columns is not None:
            numbers = as_floats_under(self.number_columns, frame)
            if numbers is not None:
                return numbers
        layout = layout_of(frame)
        if layout != self.layout:
            self._study(frame)
            self.layout = layout
        return as_numbers(self._without_index(frame)) if self.is_numeric else None

    def _study(self, frame: Frame) -> None:
        """Find out how to read the frames that have this one's layout."""
        trained_on = [] if self.vocabulary is None else self.vocabulary.frame_columns
        self.labels = labels_by_key(data_labels(frame, trained_on))
        self.has_index = len(self.labels) < len(column_labels(frame))
        frame = self._without_index(frame)
        self._check_columns(frame)
        has_categories = self.header is not None and self.header.categorical
        self.is_numeric = is_numeric(frame) and not has_categories
        # Under such keys even categories are read as numbers, so later types need no check.
        are_known = self.is_numeric and all(map(self._holds_numbers, self.labels))
        self.number_columns = frame.columns if are_known and is_pandas(frame) else None

    def _holds_numbers(self, key: str) -> bool:
        node = self.table.find_key(0, key)
        return node >= 0 and self.table.kinds[node] & NUMBER > 0

    def _without_index(self, frame: Frame) -> Frame:
        return selected(frame, list(self.labels.values())) if self.has_index else frame

    def _check_columns(self, frame: Frame) -> None:
        """Check a DataFrame's columns against those of training."""
        if self.vocabulary is not None:
            if missing := set(self.vocabulary.frame_columns).difference(self.labels):
                raise BadInput(ValueError, f"lacks the training columns {sorted(missing)}.")
        elif self.header is None:
            self.header = Header.of(frame)
            for key in self.labels:
                node = self.table.find_key(0, key, add=True)
                self.table.kinds[node] |= COLUMN
        elif odd := self.labels.keys() ^ self.header.keys:
            raise BadInput(
                ValueError,
                f"differs from the first DataFrame in the columns {sorted(odd)}. "
                "Give them all the same columns.",
            )

    def _values(self, key: str, column: object) -> list[object]:
        # A column names categories if it did in the first DataFrame of training. So does one whose
        # type says so now, unless its key is known to hold numbers.
        as_categories = self.header is not None and key in self.header.categorical
        if not as_categories and is_categorical(column):
            as_categories = not self._holds_numbers(key)
            if not as_categories and self.vocabulary is None:
                raise BadInput(
                    TypeError,
                    f"has categories in the column {key!r}, where an earlier sequence has numbers. "
                    "Give that column one type in all of them.",
                )
        values = column_values(column, as_categories)
        # A null of polars or pyarrow is their NaN, and training must not take it for 0.
        if self.learning and not is_pandas(column):
            types = set(map(type, values))
            if type(None) in types and not types.isdisjoint([int, float]):
                problem = f"is null, among numbers. {IMPUTE}"
                raise BadInput(ValueError, problem, values.index(None), key)
        return values
