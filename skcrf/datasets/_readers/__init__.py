"""Readers of corpora, and the steps that they share.

A file is decoded into a `Text`. The parser of a format with a row per token returns a `Corpus`,
from which the columns of the token and of the label are then taken. A command that streams parses
a file in parts. It passes the corpus of the first part as `like`, so that one file has one layout.

The exports of annotation tools hold raw text instead. Their reading starts in `annotations`.
"""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress, pairwise, repeat
from typing import NamedTuple, TypeVar, overload

from skcrf._data.labels import _Unknown
from skcrf._utils.files import BLANKS, Text

TextToken = str | tuple[str, ...]
TextLabel = str | _Unknown
Rows = dict[int, str]  # by the number of its line, each row with one tab between its cells
T = TypeVar("T")

DOCUMENT_START = re.compile(r"[ \t]*(?:O[ \t]+)?-DOCSTART-(?:[ \t]|$)", re.IGNORECASE)
_DOCUMENT_EDGE = re.compile(r"# ?(?:begin|end) document\b|</?(?:doc\b[^\t]*|s)>\s*$", re.I)
# A line that starts with anything else is a row or blank, which spares most lines the patterns.
_MAY_START_OTHER_LINES = BLANKS + "#<-Oo"
# Where spaces separate the cells, a tab does not, as in a comment. In `Rows` it is this blank.
_INNER_TAB = "\v"
_NO_BREAK_SPACES = "\xa0", "\u202f"
_MOST_WIDTHS = 3  # A table's rows may have lost or gained a cell. Raw texts have all lengths.


class Corpus(NamedTuple):
    """A file's tokens as a table, with all that is needed to write the file again.

    Its lists run through all sentences, so that most steps need no loop over the tokens.
    """

    text: Text
    numbers: list[int]  # of each token's line
    cuts: list[int]  # the index of each sentence's first token, and then the number of tokens
    columns: list[list[str]]
    separator: str = " "
    names: tuple[str, ...] = ()  # of the columns, in CoNLL-U
    header: str = ""  # the row that names the columns, in CoNLL

    @property
    def width(self) -> int:
        return len(self.columns)

    def cut(self, items: list[T]) -> list[list[T]]:
        """Cut a list with an item for each token into sentences."""
        return [items[start:stop] for start, stop in pairwise(self.cuts)]

    def column(self, index: int) -> list[list[str]]:
        return self.cut(self.columns[index])

    def tokens(self, columns: Iterable[int]) -> list[list[TextToken]]:
        return self.cut(zipped([self.columns[index] for index in columns]))

    def row_error(self, index: int, message: str) -> ValueError:
        """Return an error at a token's line. The token's cells take the place of ``{}``."""
        cells = [column[index] for column in self.columns]
        return self.text.error(self.numbers[index], message.replace("{}", f"{cells!r:.200}", 1))

    def first_row_error(self, message: str) -> ValueError:
        return self.row_error(0, "the first row is {}, " + message)


def zipped(columns: Sequence[list[T]]) -> list[T | tuple[T, ...]]:
    """Return tokens that are tuples of these columns, or the cells themselves if there is one."""
    return list(columns[0] if len(columns) == 1 else zip(*columns, strict=True))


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
) -> tuple[Rows, list[int], str]:
    """Return the rows, the numbers of the lines that end a sentence, and the file's separator."""
    text.refuse_other_formats("Else give each token a line, and each sentence a blank line after.")
    rows = {}
    ends = []
    for number, line in enumerate(text.lines, start=1):
        if line[:1] not in _MAY_START_OTHER_LINES and not line.isspace():
            rows[number] = line.rstrip(BLANKS)
        elif ends_sentence(line):
            ends.append(number)
        elif not is_comment(line):
            rows[number] = line.rstrip(BLANKS)
    if like and like.width > 1:  # One column has shown no separator.
        separator = like.separator
    else:
        # All rows have one separator, or else "New York" without its label would pass for a row.
        has_tabs = "\t" in text.content and any(
            "\t" in row.lstrip(BLANKS) for row in sure_rows(rows)
        )
        separator = "\t" if has_tabs else " "
    if separator == " ":
        content = "\n".join([row.lstrip(BLANKS) for row in rows.values()])
        content = content.replace("\t", _INNER_TAB).replace(" ", "\t")
        rows = dict(zip(rows, re.sub("\t\t+", "\t", content).split("\n"), strict=False))
    else:
        for number, row in rows.items():
            if " " in row:  # Between tabs, a cell may be a space.
                rows[number] = "\t".join(cell.strip(" ") or cell for cell in row.split("\t"))
    _drop_empty_columns(rows)
    # A line with only a no-break space is a token if it can be one: in a file of one column.
    bare = {n: cell for n in ends if (cell := text.lines[n - 1].strip(BLANKS)) in _NO_BREAK_SPACES}
    if bare and not (like.width > 1 if like else "\t" in "".join(sure_rows(rows))):
        return dict(sorted((rows | bare).items())), [n for n in ends if n not in bare], separator
    return rows, ends, separator


def sure_rows(rows: Rows) -> Iterator[str]:
    """Leave out the rows that start with #, which may yet prove to be comments, unless all do."""
    are_all_alike = all(row[0] == "#" for row in rows.values())
    return (row for row in rows.values() if row[0] != "#" or are_all_alike)


def _drop_empty_columns(rows: Rows) -> None:
    """Drop the columns that are empty in every row, as when two tabs separate all cells."""
    sure = (row.split("\t") for row in sure_rows(rows))
    empty = {i for i, cell in enumerate(next(sure, [])) if not cell}
    if empty and not any(i < len(cells) and cells[i] for cells in sure for i in empty):
        for number, row in rows.items():
            cells = enumerate(row.split("\t"))
            rows[number] = "\t".join(cell for i, cell in cells if cell or i not in empty)


def drop_non_words(rows: Rows, id_column: int) -> None:
    """Delete CoNLL-U's multiword ranges and empty nodes."""
    is_no_word = re.compile(r"[^\t]*\t" * id_column + r"\d+[-.]\d+(?:\t|$)").match
    for number in list(compress(rows, map(is_no_word, rows.values()))):
        del rows[number]


def tabulated(text: Text, rows: Rows, ends: list[int], width: int) -> Corpus:
    """Split rows that all have `width` cells."""
    numbers = list(rows)
    cuts = {0, len(numbers), *(bisect(numbers, end) for end in ends)}
    cells = "\t".join(rows.values()).split("\t") if rows else []
    return Corpus(text, numbers, sorted(cuts), [cells[i::width] for i in range(width)])


def checked_table(text: Text, rows: Rows, ends: list[int], width: int, rule: str) -> Corpus:
    """Split the rows, unless one has not `width` cells, as `rule` demands, or has an empty one."""
    n_tabs = list(map(str.count, rows.values(), repeat("\t")))
    for number in compress(rows, [own + 1 != width for own in n_tabs]):
        row = rows[number]
        # Trailing blanks were stripped. A space after the last tab is a token, though, if the row
        # lacks a cell without it, and so it is put back.
        cells = [cell.replace(_INNER_TAB, "\t") for cell in row.split("\t")]
        unstripped = text.lines[number - 1].split("\t")
        if not (len(cells) + 1 == len(unstripped) == width and not unstripped[-1].strip(" ")):
            if len(set(n_tabs)) > _MOST_WIDTHS:
                rule += ". If the lines are raw texts, they need a model trained on annotations"
            raise text.error(
                number,
                f"found {len(cells)} column(s), {cells!r:.200}, but {rule}. Fill every column, and "
                "separate them in the same way on every row: by one tab, if a token holds a space."
                + (" If the line is a comment, start it with '# '." if row[0] == "#" else ""),
            )
        rows[number] += "\t" + unstripped[-1]
    corpus = tabulated(text, rows, ends, width)
    for position, column in enumerate(corpus.columns):
        if not all(column):
            raise corpus.row_error(
                column.index(""),
                f"column {position} is empty in {{}}. Fill every cell, and put one tab between "
                "columns. A table with a column of sentence ids is for skcrf.datasets.from_frame.",
            )
    return corpus
