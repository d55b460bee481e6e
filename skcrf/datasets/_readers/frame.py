"""Sequences from a table with a row per token, or with a sequence in each row."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from itertools import chain, filterfalse, groupby, islice
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from skcrf._utils.collector import collector_paused
from skcrf.datasets._readers import listed, zipped
from skcrf.datasets._readers.columns import Column, is_sentence
from skcrf.datasets._readers.documents import Report
from skcrf.datasets._readers.objections import find_objection
from skcrf.datasets._readers.records import TOKENS, Cells, LabelNames, sequences_of
from skcrf.features._vectorizing.frames import data_labels

if TYPE_CHECKING:
    from pandas import DataFrame

CellsByName = dict[Hashable, Cells]  # each column's values, with None for those that are missing

_SAMPLE_SIZE = 1000  # the rows that show whether cells are sentences
_LISTS = list, tuple, np.ndarray
_WRITTEN_LIST = re.compile(r"""\[(?:['"{]|\d+[, ]).*\]""", re.DOTALL)  # as Python prints one


@collector_paused()
def from_frame(
    frame: DataFrame,
    *,
    by: Hashable | list[Hashable] | None = None,
    label: Hashable | None,
    columns: Sequence[Hashable] | None = None,
    label_names: LabelNames = None,
) -> tuple[list[Cells], list[Cells] | None]:
    """Read the sequences of a table, which has a row per token or a sequence in each row.

    Parameters
    ----------
    frame : table of pandas, polars or pyarrow, of shape (n_tokens or n_sequences, n_columns)
        With a row per token, the rows of a sequence stand together and in order, and empty rows
        may lie between sequences. With a sequence in each row, the cells are lists, as in
        `read_records`. The index is not read.
    by : column name, or list of them, default=None
        What identifies a sequence, in a table with a row per token. An empty cell repeats the one
        above it, so the id need only stand in a sequence's first row.
    label : column name or None
        The column of the labels. None if the table has no labels.
    columns : list of column names, default=None
        The columns that make the token, the word first. By default all but `by` and `label`; if
        that is evidently wrong, an error gives the columns to pass. With a sequence in each row,
        the default is ``"tokens"``, or the only column that is left.
    label_names : list of str, or dict, default=None
        With a sequence in each row, the name of each integer tag, as in `read_records`.

    Returns
    -------
    X, y
        As in `read_conll`, with the values as the table has them.
    """
    table = _cells_by_name(frame)
    names = list(table)
    # A tuple is the name of one column, under a header of several levels.
    id_names: list[Hashable] = []
    if by is not None:
        id_names = listed(by, "by") if isinstance(by, list) else [by]
    targets = [] if label is None else [label]
    if columns is None:
        kept = [name for name in data_labels(frame) if name not in id_names + targets]
    else:
        kept = listed(columns, "columns")
    for name in id_names + targets + kept:
        if name not in names:
            raise ValueError(f"frame has no column {name!r}. Choose from {names}.")
    if not kept:
        raise ValueError(f"frame has only the columns {names}. Add one that holds the tokens.")
    if label is not None and label in kept:
        raise ValueError(f"columns holds the label {label!r}, which gives the answer away.")

    if by is None:
        # Further lists often hold other tags, which would give the answer away.
        is_chosen = columns is not None or len(kept) == 1
        return _by_row(table, kept if is_chosen else [TOKENS], label, label_names)
    if label_names is not None:
        raise ValueError(
            "label_names is for a table with a sequence in each row, which needs no by=. With a "
            "row per token, put the names in the column of the labels."
        )

    sequences = _sequences(table, id_names)
    for name in kept[1:] if columns is None else []:
        # pandas makes such a column of a separator at the end of each line.
        if str(name).startswith("Unnamed: ") and len(_blanks(table[name])) == len(frame):
            kept.remove(name)
    used = {name: table[name] for name in kept + targets}
    _refuse_whole_sentences(used[kept[0]], used.get(label, []), sequences)
    _refuse_empty_cells(used, kept[0], label, sequences)
    values = {name: [used[name][rows.start : rows.stop] for rows in sequences] for name in used}
    X = list(map(zipped, zip(*(values[name] for name in kept), strict=True)))
    if label is None:
        return X, None
    if columns is None and X and len(kept) > 1:
        _refuse_wrong_columns(values, X[0][0])
    y = values[label]
    # Empty rows make pandas read integer labels as floats.
    if sum(map(len, y)) < len(frame) and all(map(_is_whole, chain(*y))):
        y = [list(map(int, filter(_is_whole, labels))) for labels in y]
    return X, y


def _cells_by_name(frame: DataFrame) -> CellsByName:
    if hasattr(frame, "iloc") and frame.ndim == 2:
        table = {
            name: column.astype(object).where(column.notna(), None).tolist()
            for name, column in frame.items()
        }
    elif hasattr(frame, "to_pydict"):
        table = frame.to_pydict()
    elif hasattr(frame, "to_dicts"):
        table = frame.to_dict(as_series=False)
    else:
        raise TypeError(
            "frame must be a pyarrow Table, or a pandas or polars DataFrame, found "
            f"{type(frame).__name__}."
        )
    if len(table) < len(frame.columns):
        raise ValueError(f"frame repeats a column name among {[*table]}. Rename the columns.")
    return table


def _by_row(
    table: CellsByName, columns: list[Hashable], label: Hashable, names: LabelNames
) -> tuple[list[Cells], list[Cells] | None]:
    """Read a table with a sequence in each row."""
    if not any(isinstance(cell, _LISTS) for cells in table.values() for cell in cells or [[]]):
        raise ValueError(
            "frame has no lists in its cells. If it has a row per token, pass by=, the column that "
            "identifies a sequence. If a row is a whole sentence, make its cells lists."
        )
    records = (
        (row, f"frame, row {row}", dict(zip(table, cells, strict=True)))
        for row, cells in enumerate(zip(*table.values(), strict=True))
    )
    return sequences_of(records, columns, label, names, Report(), convert=lambda item: item)


def _blanks(cells: Sequence[object]) -> set[int]:
    """Return the indices of the cells that are missing or hold only white space."""
    return {
        row
        for row, cell in enumerate(cells)
        if cell is None or (isinstance(cell, str) and not cell.strip())
    }


def _is_whole(value: object) -> TypeGuard[float]:
    return isinstance(value, float) and value.is_integer()


def _refuse_whole_sentences(words: Cells, labels: Cells, sequences: list[range]) -> None:
    """Refuse sentences that are written as strings, or that `by` would group.

    A label is never a list. But a token may be one, and a string may only look like several items,
    so those count only if each sequence has a single row.
    """
    has_single_rows = all(len(rows) == 1 for rows in sequences)
    for row in islice(chain(*sequences), _SAMPLE_SIZE):
        label = labels[row] if labels else ""
        cells = str(words[row]), str(label)
        found = f"Row {row} of frame has {words[row]!r:.100} and {label!r:.100}"
        if '"labels":' in str(label):
            raise ValueError(
                f"{found}, so this is Label Studio's CSV. Export JSON instead, and use "
                "read_annotations."
            )
        is_list = isinstance(words[row], _LISTS) or any(map(_WRITTEN_LIST.fullmatch, cells))
        if isinstance(label, _LISTS) or (has_single_rows and (is_list or is_sentence(*cells))):
            raise ValueError(
                f"{found}, which is a whole sentence. Make such cells lists, if they are strings, "
                "and leave out by=."
            )


def _refuse_empty_cells(
    table: CellsByName, word: Hashable, label: Hashable, sequences: list[range]
) -> None:
    """Refuse a missing cell, an empty word and a blank label. A word may be a space."""
    for name, cells in table.items():
        for row in sorted(_blanks(cells).intersection(chain(*sequences))):
            cell = cells[row]
            if cell is None or name == label or (name == word and not cell):
                raise ValueError(
                    f"frame[{name!r}].iloc[{row}] is {'missing' if cell is None else 'empty'}. "
                    "Fill it in, or choose other columns. pandas reads words such as 'null' and "
                    "'NA' as missing unless given keep_default_na=False."
                )


def _refuse_wrong_columns(values: dict[Hashable, list[Cells]], first_token: object) -> None:
    """Refuse default columns that are evidently not a word and its features. The label is last."""
    names = list(values)
    if not any(isinstance(values[name][0][0], str) for name in names[:-1]):
        return  # In a table of measurements, a column that rises is a measurement too.
    table = [Column(values[name], str(name)) for name in names]
    if objection := find_objection(table, len(table) - 1, label_given=True, columns_given=False):
        wrong, reason, word, _ = objection
        raise ValueError(
            f"The first token of frame would be {first_token!r:.200}, but column {names[wrong]!r} "
            f"{reason}. Pass columns={[names[word]]}, or whichever make the token, word first."
        )


def _sequences(table: CellsByName, id_names: list[Hashable]) -> list[range]:
    """Return the rows of each sequence."""
    # A row is empty if it is blank in these columns. With only one column beside the ids, they
    # must be blank too, since the row's word may be a "null" that pandas took for missing.
    contents = [cells for name, cells in table.items() if name not in id_names]
    if len(contents) <= 1:
        contents = list(table.values())
    empty = _blanks(contents[0])
    for cells in contents[1:]:
        empty = empty and empty & _blanks(cells)
    ids_by_row = list(zip(*(table[name] for name in id_names), strict=True))
    filled = filterfalse(empty.__contains__, range(len(ids_by_row)))
    sequences: dict[tuple[object, ...], range] = {}
    key: tuple[object, ...] = (None,) * len(id_names)
    for ids, group in groupby(filled, ids_by_row.__getitem__):
        run = list(group)  # the next rows that have the same cells for ids
        row = run[0]
        previous = key
        repeated = _blanks(ids)
        key = tuple((previous if i in repeated else ids)[i] for i in range(len(ids)))
        if None in key:
            name = id_names[key.index(None)]
            raise ValueError(f"frame[{name!r}].iloc[{row}] is empty. Give the first row an id.")
        rows = sequences.get(key)
        # An id that comes back may mean shuffled rows, or numbering that restarts per document.
        if rows and key != previous:
            raise ValueError(
                f"The sequence {dict(zip(id_names, key, strict=True))} starts at row "
                f"{rows[0]} and again at row {row}. If ids are reused, pass a list such as "
                "by=['document', 'sentence']. If sequences are interleaved, give every row its id, "
                f"and pass frame.sort_values({id_names}, kind='stable')."
            )
        # An empty row inside a sequence stays in it, and is refused as a missing token.
        sequences[key] = range(rows[0] if rows else row, run[-1] + 1)
    return list(sequences.values())
