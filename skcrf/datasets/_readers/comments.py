"""The lines of a CoNLL file that are no tokens: its comments, and its header.

Neither has a syntax of its own. A token may be ``#`` or a hashtag, and a header looks like a row.
So a line is compared with the columns of the other rows, and in doubt it stays a row: a wrong row
is refused sooner or later, whereas a token that was skipped is lost in silence.
"""

import re
from itertools import islice

from skcrf._data.tags import parse_tag
from skcrf._utils.files import Text
from skcrf.datasets._readers import Rows, tabulated
from skcrf.datasets._readers.columns import LABEL_NAME, WORD_NAME, Column, columns_of, type_of

SAMPLE_SIZE = 20_000  # the first rows, which show what a row is like
_METADATA = re.compile(r"# ?[\w.-]+(?: \w+)? = |# new(?:doc|par)\b")
_HASHTAG = re.compile(r"##?\w+")  # or a word piece, such as ##ing
_MISSPELT_O = ("0", "o")


def is_metadata(line: str) -> bool:
    """Whether a line is ``# key = value``, unlike the row of a hashtag that ends in a span tag."""
    return bool(_METADATA.match(line)) and (line[1] == " " or not parse_tag(line.split()[-1]))


def sample_columns(text: Text, rows: Rows, ends: list[int], width: int) -> list[Column]:
    """Return the columns of the first rows that have this width and cannot be comments."""
    first = islice(rows.items(), SAMPLE_SIZE)
    fitting = {n: row for n, row in first if row[0] != "#" and row.count("\t") + 1 == width}
    return columns_of(tabulated(text, fitting, ends, width))


def drop_comments(rows: Rows, ends: list[int], sample: list[Column]) -> None:
    """Delete the rows that start with # and are unlike those of the sample."""
    is_inside = False  # whether the sentence has had a row
    for number in sorted([*rows, *ends]):
        row = rows.get(number, "")
        if row[:1] == "#" and not _may_be_row(row.split("\t"), sample, is_inside=is_inside):
            del rows[number]
        else:
            is_inside = bool(row)


def _may_be_row(cells: list[str], sample: list[Column], *, is_inside: bool) -> bool:
    """Whether a line that starts with # may be a row, or a row that lost or gained a cell.

    Most comments stand above their sentence, so it takes less if the line `is_inside` one.
    """
    words = " ".join(cells).split()
    is_hashtag = bool(_HASHTAG.fullmatch(words[0]))
    ends_in_tag = sample[-1].holds_tags and bool(parse_tag(words[-1]))
    if len(cells) == len(sample):
        label = cells[-1]
        if cells[0].startswith("# "):  # This is prose with a tab, unless it ends in a label.
            return ends_in_tag or (is_inside and label in sample[-1].counts)
        may_be_stray_label = label in _MISSPELT_O or (is_inside and not label.islower())
        return is_hashtag or may_be_stray_label or all(map(Column.admits, sample, cells))
    if len(words) == 1:  # It may be a token that lost all its other cells.
        may_be_heading = words == ["#"] or words[0][1:].isdecimal()  # as in "#5"
        return is_inside if may_be_heading else is_hashtag
    ends_as_rows_do = any(words[-1] in column.counts for column in sample[1:])
    is_off_by_one = abs(len(words) - len(sample)) <= 1
    return is_off_by_one and (ends_in_tag or (ends_as_rows_do and (is_hashtag or is_inside)))


def without_header(rows: Rows, header: str) -> Rows:
    """Leave out the header wherever it stands. Joined files have it several times."""
    return {number: row for number, row in rows.items() if row != header}


def find_header(text: Text, rows: Rows, ends: list[int]) -> str:
    """Return the first row if it names the columns, by the usual names or above span tags."""
    first = next(iter(rows.values()), "O")
    cells = first.split("\t")
    if any(cell == "O" or (type_of(cell) and cell[1] == "-") for cell in cells):
        return ""
    columns = sample_columns(text, without_header(rows, first), ends, len(cells))
    # Only a cell that does not recur in its column can be that column's name.
    names = [
        (name, below)
        for name, below in zip(cells, columns, strict=True)
        if name not in below.counts
    ]
    # A token with a stray label gives itself away if its word recurs, or its row in a sentence.
    is_unique = len(names) == len(cells) and not any(
        row == first and number - 1 in rows for number, row in rows.items()
    )
    names_word = any(map(WORD_NAME.fullmatch, cells))
    is_numbered = "".join(cell[-1:] for cell in cells) in "0123456789"  # as in "col_1 col_2"
    for name, below in names:
        if LABEL_NAME.fullmatch(name) and (names_word or (below.holds_tags and name.islower())):
            return first
        # Any other name must stand above span tags, and be unlike a stray label such as LOC or 0.
        is_plain_word = name.isalpha() and not name.isupper() and name not in _MISSPELT_O
        is_name = (is_unique and is_plain_word) or is_numbered or (names_word and len(name) > 2)
        if is_name and below.size > 10 and below.holds_tags and not parse_tag(name):
            return first
    return ""
