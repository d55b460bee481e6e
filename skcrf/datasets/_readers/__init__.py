"""Readers of corpora, and the steps that they share.

A file is decoded into a `Text`. The parser of a format with a row per token returns a `Corpus`,
from which the columns of the token and of the label are then taken. A command that streams parses
a file in parts. It passes the corpus of the first part as `like`, so that one file has one layout.

The exports of annotation tools hold raw text instead. Their reading starts in `annotations`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar, overload

from skcrf._data.labels import _Unknown
from skcrf._utils.files import BLANKS, Text

TextToken = str | tuple[str, ...]
TextLabel = str | _Unknown
Row = tuple[int, list[str]]  # the line number, and the cells
T = TypeVar("T")

DOCUMENT_START = re.compile(r"[ \t]*(?:O[ \t]+)?-DOCSTART-(?:[ \t]|$)", re.IGNORECASE)
_DOCUMENT_EDGE = re.compile(r"# ?(?:begin|end) document\b|</?(?:doc\b[^\t]*|s)>\s*$", re.I)
# A line that starts with anything else is a row or blank, which spares most lines the patterns.
_MAY_START_OTHER_LINES = BLANKS + "#<-Oo"
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")


class Corpus(NamedTuple):
    """A file's tokens as rows of equal width, with all that is needed to write the file again."""

    text: Text
    sentences: list[list[Row]]
    width: int  # 0 if there are no rows
    separator: str
    names: tuple[str, ...] = ()  # of the columns, in CoNLL-U
    header: list[str] | None = None  # the row that names the columns, in CoNLL
    header_lines: tuple[int, ...] = ()  # the numbers of the lines that hold it

    def first_row_error(self, message: str) -> ValueError:
        """Return an error that shows the first row, and goes on with `message`."""
        number, cells = self.sentences[0][0]
        return self.text.error(number, f"the first row is {cells!r:.200}, {message}")

    def column(self, index: int) -> list[list[str]]:
        return [[cells[index] for _, cells in rows] for rows in self.sentences]

    def tokens(self, columns: Sequence[int]) -> list[list[TextToken]]:
        return zipped([self.column(index) for index in columns])


def zipped(columns: Sequence[list[list[T]]]) -> list[list[T | tuple[T, ...]]]:
    """Return tokens that are tuples of these columns, or the cells themselves if there is one."""
    if len(columns) == 1:
        return list(map(list, columns[0]))
    return [list(zip(*parts, strict=True)) for parts in zip(*columns, strict=True)]


@overload
def listed(columns: Iterable[T], name: str) -> list[T]: ...
@overload
def listed(columns: T, name: str) -> list[T]: ...
def listed(columns: object, name: str) -> Sequence[object]:
    """Return an option that names one column or several as a list."""
    if isinstance(columns, str) or not isinstance(columns, Iterable):
        return [columns]
    chosen = list(columns)
    if not chosen:
        raise ValueError(f"{name} is empty. Name at least one column.")
    return chosen


def ends_sentence(line: str) -> bool:
    """Whether a line is blank, or marks the start or the end of a document."""
    return not line.strip() or bool(DOCUMENT_START.match(line) or _DOCUMENT_EDGE.match(line))


def find_rows(
    text: Text, is_comment: Callable[[str], object], like: Corpus | None
) -> tuple[list[list[Row]], str]:
    """Return the rows of each sentence, and the separator of their cells."""
    text.refuse_other_formats("Else give each token a line, and each sentence a blank line after.")
    blocks: list[list[tuple[int, str]]] = [[]]  # each sentence's lines, after their numbers
    for numbered in enumerate(text.lines, start=1):
        _, line = numbered
        if line[:1] not in _MAY_START_OTHER_LINES and not line.isspace():
            blocks[-1].append(numbered)
        elif ends_sentence(line):
            blocks.append([])
        elif not is_comment(line):
            blocks[-1].append(numbered)
    if like and like.width > 1:  # One column has shown no separator.
        separator = like.separator
    else:
        # All rows have one separator, or else "New York" without its label would pass for a row.
        # A line that starts with # may yet prove to be a comment, so the others decide.
        lines = [line for _, line in chain(*blocks)]
        lines = [line for line in lines if line[0] != "#"] or lines
        separator = "\t" if any("\t" in line.strip(BLANKS) for line in lines) else " "
    sentences = [[(n, cells_of(line, separator)) for n, line in block] for block in blocks if block]
    return _without_empty_columns(sentences), separator


def cells_of(line: str, separator: str) -> list[str]:
    """Return the cells of a line. Between tabs, a cell may be empty or a space."""
    if separator == " ":
        cells = line.strip(BLANKS).split(" ")
        return list(filter(None, cells)) if "" in cells else cells
    cells = line.rstrip(BLANKS).split("\t")
    return [cell.strip(" ") or cell for cell in cells] if " " in line else cells


def _without_empty_columns(sentences: list[list[Row]]) -> list[list[Row]]:
    """Drop the columns that are empty in every row, as when two tabs separate all cells."""
    rows = (cells for _, cells in chain(*sentences) if cells[0][:1] != "#")
    empty = {i for i, cell in enumerate(next(rows, [])) if not cell}
    if not empty or any(i < len(cells) and cells[i] for cells in rows for i in empty):
        return sentences
    for _, cells in chain(*sentences):
        cells[:] = [cell for i, cell in enumerate(cells) if cell or i not in empty]
    return sentences


def words_of(rows: list[Row], id_column: int) -> list[Row]:
    """Leave out CoNLL-U's multiword ranges and empty nodes."""
    return [
        row
        for row in rows
        if row[1][id_column].isdecimal() or not _RANGE_OR_EMPTY_NODE.fullmatch(row[1][id_column])
    ]


def check_cells(text: Text, sentences: list[list[Row]], width: int, rule: str) -> None:
    """Refuse a row that has not `width` cells, as `rule` demands, or that has an empty one."""
    for number, cells in chain(*sentences):
        if len(cells) == width and all(cells):
            continue
        if len(cells) == width - 1:
            # Trailing blanks were stripped. A space after the last tab is a token, though, if the
            # row lacks a cell without it, and so it is put back.
            unstripped = text.lines[number - 1].split("\t")
            if len(unstripped) == width > 1 and not unstripped[-1].strip(" "):
                cells.append(unstripped[-1])
        if len(cells) != width:
            raise text.error(
                number,
                f"found {len(cells)} column(s), {cells!r:.200}, but {rule}. Fill every column, and "
                "separate them in the same way on every row: by one tab, if a token holds a space.",
            )
        if "" in cells:
            raise text.error(
                number,
                f"column {cells.index('')} is empty in {cells!r:.200}. Fill every cell, and put "
                "one tab between columns. A table with a column of sentence ids is for "
                "skcrf.datasets.from_frame.",
            )
