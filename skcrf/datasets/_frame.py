"""Sequences from a table with a row per token."""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any

import numpy as np


def from_frame(
    frame: Any, *, by: Hashable | list[Hashable], label: Hashable | None
) -> tuple[list[list[Any]], list[list[Any]] | None]:
    """Cut a pandas table with a row per token into sequences.

    Parameters
    ----------
    frame : DataFrame of shape (n_tokens, n_columns)
        The rows of a sequence stand together and in order. The index is not read.
    by : column name, or list of them
        What identifies a sequence. An empty cell repeats the one above it, so the id need only
        stand in a sequence's first row.
    label : column name or None
        The column of the labels. None if the table has no labels.

    Returns
    -------
    X : list of n_sequences lists of tokens
        A token is the value in the remaining column, or a tuple if several columns remain.
    y : list of n_sequences lists of labels, or None if `label` is None
    """
    if not hasattr(frame, "iloc") or frame.ndim != 2:
        raise TypeError(f"frame must be a pandas DataFrame, found {type(frame).__name__}.")
    names = list(frame.columns)
    if len(set(names)) < len(names):
        raise ValueError(f"frame repeats a column name: {names}. Rename the columns.")
    id_names = by if isinstance(by, list) and by else [by]
    used = id_names if label is None else [*id_names, label]
    for name in used:
        if name not in names:
            raise ValueError(f"frame has no column {name!r}. Choose from {names}.")
    columns = [_values(frame, name) for name in names if name not in used]
    if not columns:
        raise ValueError(f"frame has only the columns {names}. Add one that holds the tokens.")

    tokens = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
    bounds = list(pairwise([*_starts(frame, id_names), len(frame)]))
    X = [tokens[start:stop] for start, stop in bounds]
    if label is None:
        return X, None
    labels = _values(frame, label)
    for row, value in enumerate(labels):
        if _is_blank(value):
            raise ValueError(f"frame[{label!r}].iloc[{row}] is empty. Give every token a label.")
    return X, [labels[start:stop] for start, stop in bounds]


def _is_blank(value: Any) -> bool:
    return isinstance(value, str) and not value.strip()


def _values(frame: Any, name: Hashable) -> list[Any]:
    missing = np.flatnonzero(frame[name].isna())
    if missing.size:
        raise ValueError(
            f"frame[{name!r}].iloc[{missing[0]}] is missing. Fill it in or drop the row. pandas "
            "reads words such as 'null' and 'NA' as missing unless given keep_default_na=False."
        )
    return frame[name].tolist()


def _filled_down(frame: Any, name: Hashable) -> list[Any]:
    ids = frame[name].tolist()
    for row, is_missing in enumerate(frame[name].isna()):
        if is_missing or _is_blank(ids[row]):
            if row == 0:
                raise ValueError(f"frame[{name!r}].iloc[0] is empty. Give the first row an id.")
            ids[row] = ids[row - 1]
    return ids


def _starts(frame: Any, id_names: list[Any]) -> list[int]:
    """Return the first row of each sequence."""
    starts: dict[tuple[Any, ...], int] = {}
    previous = None
    for row, key in enumerate(zip(*(_filled_down(frame, name) for name in id_names), strict=True)):
        # An id that comes back may mean shuffled rows, or numbering that restarts per document.
        if key != previous and starts.setdefault(key, row) != row:
            raise ValueError(
                f"The sequence {dict(zip(id_names, key, strict=True))} starts at row "
                f"{starts[key]} and again at row {row}. Sort the rows by sequence, or if ids are "
                "reused, pass a list such as by=['document', 'sentence']."
            )
        previous = key
    return list(starts.values())
