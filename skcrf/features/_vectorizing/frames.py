"""How a *frame* is read: a DataFrame of pandas or polars, or a pyarrow table."""

import re
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from skcrf._data.ragged import Item
from skcrf._saving.state import damaged
from skcrf._utils.typing import Floats
from skcrf.features._vectorizing.readings import is_texts
from skcrf.features._vectorizing.values import BadInput, is_missing, is_real

if TYPE_CHECKING:
    from pandas import DataFrame

# How the three libraries name the types of plain numbers.
_NUMBER_TYPE = re.compile(r"(u?int|float)(8|16|32|64)|float|double", re.IGNORECASE)
# pyarrow and Parquet files keep an unnamed index of pandas in such a column.
_INDEX_LABEL = re.compile(r"__index_level_\d+__")


class Frame(Protocol):
    """What the frames of all three libraries can do: count their rows, and give a column."""

    def __len__(self) -> int: ...
    def __getitem__(self, label: Hashable, /) -> object: ...


class Header(NamedTuple):
    """What training saw of the columns of frames."""

    keys: list[str]
    categorical: list[str]  # the keys whose values name categories, whatever their type
    is_named: bool  # all labels were strings, which scikit-learn asks of feature names

    @classmethod
    def of(cls, frame: Frame) -> "Header":
        labels = column_labels(frame)
        categorical = [column_key(label) for label in labels if is_categorical(frame[label])]
        is_named = all(isinstance(label, str) for label in labels)
        return cls(list(map(column_key, labels)), categorical, is_named)

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> "Header | None":
        match state.get("header"):
            case None:
                return None
            case [keys, categorical, is_named] if is_texts(keys) and is_texts(categorical):
                return cls(keys, categorical, bool(is_named))
        raise damaged("header", "must hold two lists of keys and a flag")


class ColumnsSeen:
    """Mixin with scikit-learn's attributes for the columns of the training input."""

    def _columns_seen(self) -> Header | int | None:
        """Return the header of frames or the width of arrays, or raise NotFittedError."""
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        seen = self._columns_seen()
        if seen is None:
            raise AttributeError("n_features_in_ is defined only after training on tables.")
        return len(seen.keys) if isinstance(seen, Header) else seen

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        seen = self._columns_seen()
        if not (isinstance(seen, Header) and seen.is_named):
            raise AttributeError(
                "feature_names_in_ is defined only after training on DataFrames whose column "
                "labels are all strings."
            )
        return np.array(seen.keys, dtype=object)


def is_frame(sequence: object) -> TypeGuard[Frame]:
    # The type is asked first, since pyarrow would build all the columns.
    return hasattr(type(sequence), "columns") or hasattr(sequence, "columns")


def is_arrow(frame: object) -> bool:
    # This asks the type, since a DataFrame of pandas has an attribute for each of its columns.
    return hasattr(type(frame), "column_names")


def is_pandas(frame_or_column: object) -> TypeGuard["DataFrame"]:
    return hasattr(type(frame_or_column), "iloc")


def column_labels(frame: Frame) -> list[Hashable]:
    return _as_list(getattr(frame, "column_names" if is_arrow(frame) else "columns"))


def data_labels(frame: Frame, trained_on: Container[Hashable] = ()) -> list[Hashable]:
    """Return the labels of the columns, less those of an index that no model was `trained_on`."""
    return [
        label
        for label in column_labels(frame)
        if not _INDEX_LABEL.fullmatch(str(label)) or label in trained_on
    ]


def selected(frame: Frame, labels: list[Hashable]) -> "DataFrame":
    table = cast("DataFrame", frame)
    return table.select(labels) if is_arrow(frame) else table[labels]


def _as_list(items: Iterable[Item]) -> list[Item]:
    # To iterate over an index or a series of pandas is several times as slow.
    return items.tolist() if hasattr(items, "tolist") else list(items)


def column_key(label: object) -> str:
    """Return the key that a DataFrame's column label stands for."""
    return str.__str__(label) if isinstance(label, str) else str(label)


def labels_by_key(labels: list[Hashable]) -> dict[str, Hashable]:
    """Return the labels of a frame's columns, under the keys that they stand for."""
    by_key = {}
    for label in labels:
        key = column_key(label)
        if key in by_key:
            raise BadInput(ValueError, f"has two columns named {key!r}. Rename one.")
        by_key[key] = label
    return by_key


def column_types(frame: Frame) -> list[object]:
    table = cast("DataFrame", frame)
    return _as_list(table.schema.types if is_arrow(frame) else table.dtypes)


def layout_of(frame: Frame) -> object:
    """Return what is equal for frames of one library with the same labels and types of columns."""
    if is_arrow(frame):
        return type(frame), cast("DataFrame", frame).schema
    return type(frame), column_labels(frame), column_types(frame)


def is_numeric(frame: Frame) -> bool:
    """Return whether a frame has columns, and the type of each is one of plain numbers."""
    names = list(map(str, column_types(frame)))
    return bool(names) and all(map(_NUMBER_TYPE.fullmatch, names))


def as_numbers(frame: Frame) -> Floats:
    """Return a numeric frame as one array, with NaN for null."""
    table = cast("DataFrame", frame)
    if is_pandas(frame):
        numbers = table.to_numpy()
        if numbers.dtype == object:  # The nullable types give objects.
            numbers = table.astype(np.float64).to_numpy()
    elif not is_arrow(frame):
        # polars copies by columns in its threads, which a short frame does not repay.
        numbers = table.to_numpy(order="c" if len(frame) < 500 else "fortran")
    elif hasattr(table, "to_tensor"):  # The tables of older versions lack it.
        numbers = table.to_tensor(null_to_nan=True).to_numpy()
    else:
        numbers = np.array([column.to_numpy() for column in table.columns]).T
    return numbers.astype(np.float64, copy=False)


def as_floats_under(columns: object, frame: Frame) -> Floats | None:
    """Return a frame of pandas as one array, if it has these `columns` and its values are floats.

    This does not ask for the types of the columns, which takes several times as long as to get
    the values. So a column of categories that are numbers passes for one of numbers.
    """
    if not (is_pandas(frame) and frame.columns.equals(columns)):
        return None
    with np.errstate(invalid="ignore"):  # Among integers, pandas casts a missing category to one.
        numbers = frame.to_numpy()
    return numbers.astype(np.float64, copy=False) if numbers.dtype.char in "fd" else None


def as_dicts(columns: Mapping[str, list[object]], n_rows: int) -> list[dict[str, object]]:
    """Return a dict for each row, given the values of each column."""
    rows: list[dict[str, object]] = [{} for _ in range(n_rows)]
    for key, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            row[key] = value
    return rows


def is_categorical(column: object) -> bool:
    """Return whether a column's type lets values that are not strings name categories."""
    kind = getattr(column, "dtype" if hasattr(column, "dtype") else "type", None)
    # A dictionary type of pyarrow has an index type. pandas may wrap it in a type of its own.
    is_dictionary = hasattr(getattr(kind, "pyarrow_dtype", kind), "index_type")
    return is_dictionary or getattr(kind, "name", None) == "category"


def column_values(column: object, as_categories: bool = False) -> list[object]:
    """Return a column as builtins. Categories become strings, but missing ones stay missing."""
    values = getattr(column, "to_pylist" if hasattr(type(column), "to_pylist") else "to_list")()
    return list(map(_category, values)) if as_categories else values


def _category(value: object) -> object:
    if isinstance(value, str) or is_missing(value):
        return value
    # One missing value turns a column of integers into floats.
    if is_real(value) and not isinstance(value, bool | np.bool_) and value % 1 == 0:
        return str(int(value))
    return str(value)
