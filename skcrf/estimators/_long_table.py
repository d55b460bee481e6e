"""One long table with a row per token: from its rows to sequences, and back."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

from skcrf._data.ragged import offsets_of, split
from skcrf._data.sparse import is_sparse
from skcrf._utils.typing import Ints
from skcrf.features._vectorizing.frames import (
    column_labels,
    column_values,
    data_labels,
    is_arrow,
    is_categorical,
    is_frame,
    selected,
)
from skcrf.features._vectorizing.values import is_missing

if TYPE_CHECKING:
    from pandas import DataFrame, Series

LongTable: TypeAlias = "DataFrame | np.ndarray"  # or of polars or pyarrow, or a sparse matrix

# A token's place, such as X[3][7], in the first line of an error.
_PLACE = re.compile(r"^(.*?\b[Xy])\[(\d+)\]\[(\d+)\]")


class Grouping(NamedTuple):
    """Which rows make each sequence: the ``i``-th has ``rows[offsets[i]:offsets[i + 1]]``."""

    rows: Ints
    offsets: Ints

    @classmethod
    def of(cls, table: LongTable, by: list[Hashable], time: Hashable) -> Self:
        """Group the rows by their ids, in the order in which those first come, and sort by time."""
        sequence_of = np.zeros(table.shape[0], np.intp)
        if by:
            columns = [_ids(_column(table, name)) for name in by]
            ids = columns[0] if len(by) == 1 else list(zip(*columns, strict=True))
            number_of = {key: number for number, key in enumerate(dict.fromkeys(ids))}
            sequence_of = np.fromiter(map(number_of.__getitem__, ids), np.intp)
            for name, column in zip(by, columns, strict=True):
                if any(map(is_blank, set(column))):
                    _refuse_gaps(np.array(list(map(is_blank, column))), name)
        keys = [] if time is None else [_times(table, time)]
        # The last key comes first, and ties keep their order.
        return cls(np.lexsort([*keys, sequence_of]), offsets_of(np.bincount(sequence_of)))

    def sequences(self, table: LongTable) -> list[LongTable]:
        """Cut a table, or an array with an entry for each row, into sequences."""
        if (np.diff(self.rows) != 1).any():
            table = table.take(self.rows) if is_arrow(table) else _by_position(table)[self.rows]
        return split(_by_position(table), self.offsets)

    def in_row_order(self, answers: np.ndarray) -> np.ndarray:
        """Put the answers for the tokens of all sequences in the order of their rows."""
        by_row = np.empty_like(answers)
        by_row[self.rows] = answers
        return by_row

    def one_each(self, values: np.ndarray, name: str, advice: str) -> np.ndarray:
        """Return the value of each sequence, which all its rows must have."""
        firsts = self.rows[self.offsets[:-1]]
        first_of = self.in_row_order(firsts.repeat(np.diff(self.offsets)))
        for row in np.flatnonzero(values != values[first_of]):
            raise ValueError(
                f"{name}[{row}] differs from {name}[{first_of[row]}] in the same sequence. {advice}"
            )
        return values[firsts]

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Make an error name a row of the table instead of a token."""

        def row_place(place: re.Match[str]) -> str:
            return f"{place[1]}[{self.rows[self.offsets[int(place[2])] + int(place[3])]}]"

        try:
            yield
        except (TypeError, ValueError) as error:
            message = str(error)
            with suppress(IndexError):  # A step may have made other sequences of ours.
                message = _PLACE.sub(row_place, message)
            if message != str(error):
                error.args = (message,)
            raise


def checked_table(X: LongTable) -> LongTable:
    """Return X as a frame, an array or a sparse matrix with at least one row."""
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) > 1:
        raise TypeError(
            "X is a list of sequences, but TableClassifier takes one table. Give such a list to "
            "the estimator itself."
        )
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.astype(object))
    if not is_frame(X):
        return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if not hasattr(X, "shape"):
        raise TypeError("X is a lazy frame. Compute it first, with collect().")
    if not X.shape[0]:
        raise ValueError("X has no rows, and at least one is required.")
    kept = data_labels(X)
    return X if kept == column_labels(X) else selected(X, kept)


def feature_columns(table: LongTable, others: list[Hashable]) -> LongTable:
    """Return the table without the `others`, which it must have."""
    labels = column_labels(table) if is_frame(table) else list(range(table.shape[1]))
    for name in others:
        if name not in labels:
            if name in getattr(getattr(table, "index", None), "names", ()):
                raise ValueError(f"{name!r} is in the index of X. Pass X.reset_index({name!r}).")
            raise ValueError(
                f"X has no column {name!r}. Choose from {labels!r:.300}. A transformer that comes "
                "first keeps the names with set_output(transform='pandas'), and a "
                "ColumnTransformer needs verbose_feature_names_out=False too."
            )
    kept = [label for label in labels if label not in others]
    if not kept:
        raise ValueError(f"X has only the columns {labels}. Add one that holds a feature.")
    if is_frame(table):
        return selected(table, kept)
    return check_array(table[:, np.array(kept)], accept_sparse="csr", ensure_all_finite=False)


def cells(column: object) -> list[object]:
    """Return a column of any of the libraries, or an array, as builtins."""
    return column.tolist() if isinstance(column, np.ndarray) else column_values(column)


def is_blank(cell: object) -> bool:
    """Return whether a cell is missing, or is empty text."""
    return is_missing(cell) or cell == "" or cell != cell  # NaT differs from itself.


def _by_position(table: LongTable) -> LongTable:
    return getattr(table, "iloc", table)


def _column(table: LongTable, name: Hashable) -> object:
    if is_frame(table):
        return table[name]
    column = table[:, np.array([name])]
    return (column.toarray() if is_sparse(column) else column).ravel()


def _ids(column: "Series") -> list[object]:
    # Python's dates would lose the nanoseconds of polars, which it keeps as integers.
    is_polars_time = hasattr(type(column), "to_physical") and column.dtype.is_temporal()
    return cells(column.to_physical() if is_polars_time else column)


def _times(table: LongTable, name: Hashable) -> np.ndarray:
    """Return a column as an array that sorts as its numbers or dates do."""
    column = _column(table, name)
    # NumPy would lose the nulls of pyarrow's categories, and make objects of pandas's zoned times.
    kind = getattr(column, "dtype", None)
    in_utc = getattr(kind, "base", None) if hasattr(kind, "tz") else None
    times = np.asarray(cells(column) if is_categorical(column) else column, in_utc)
    if times.dtype.kind not in "OUST":
        _refuse_gaps(times != times, name)
        return times
    _refuse_gaps(np.array(list(map(is_blank, times))), name)
    for row, time in enumerate(times.tolist()):
        if isinstance(time, str | bytes):
            raise TypeError(
                f"X[{row}][{name!r}] is the text {time!r:.80}, and text does not sort as time "
                "does. Convert the column to numbers or dates, as with pandas.to_datetime."
            )
    return np.fromiter(map(_in_utc, times), object)


def _in_utc(time: object) -> object:
    """Python compares the times of one zone by the clock, which is put back in the autumn."""
    return time.astimezone(UTC) if isinstance(time, datetime) and time.tzinfo else time


def _refuse_gaps(is_gap: NDArray[np.bool_], name: Hashable) -> None:
    if is_gap.any():
        raise ValueError(
            f"X[{is_gap.argmax()}][{name!r}] is missing, so that row has no place in a sequence. "
            "Fill it in, or drop the row."
        )
