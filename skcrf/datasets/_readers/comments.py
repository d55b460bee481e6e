"""The lines of a CoNLL file that are no tokens: its comments, and its header.

Neither has a syntax of its own. A token may be ``#`` or a hashtag, and a header looks like a row.
So a line is compared with the columns of the other rows, and in doubt it stays a row: a wrong row
is refused sooner or later, whereas a token that was skipped is lost in silence.
"""

import re

from skcrf.datasets._readers import Row
from skcrf.datasets._readers.columns import LABEL_NAME, WORD_NAME, Column, is_tag, type_of

_SAMPLE_SIZE = 1000  # the sentences that show what a row is like
_METADATA = re.compile(r"# ?[\w.-]+(?: \w+)? = |# new(?:doc|par)\b")
_HASHTAG = re.compile(r"##?\w+")  # or a word piece, such as ##ing
_MISSPELT_O = ("0", "o")


def is_metadata(line: str) -> bool:
    """Whether a line is ``# key = value``, unlike the row of a hashtag that ends in a span tag."""
    return bool(_METADATA.match(line)) and (line[1] == " " or not is_tag(line.split()[-1]))


def sample_columns(sentences: list[list[Row]], width: int) -> list[Column]:
    """Return the columns of the first rows that have this width and cannot be comments."""
    sample = [
        [cells for _, cells in rows if len(cells) == width and cells[0][:1] != "#"]
        for rows in sentences[:_SAMPLE_SIZE]
    ]
    return [Column([[cells[i] for cells in rows] for rows in sample if rows]) for i in range(width)]


def without_comments(rows: list[Row], sample: list[Column]) -> list[Row]:
    """Return the rows of one sentence that are no comments."""
    kept: list[Row] = []
    for row in rows:
        _, cells = row
        if cells[0][:1] != "#" or _may_be_row(cells, sample, is_inside=bool(kept)):
            kept.append(row)
    return kept


def _may_be_row(cells: list[str], sample: list[Column], *, is_inside: bool) -> bool:
    """Whether a line that starts with # may be a row, or a row that lost or gained a cell.

    Most comments stand above their sentence, so it takes less if the line `is_inside` one.
    """
    words = " ".join(cells).split()
    is_hashtag = bool(_HASHTAG.fullmatch(words[0]))
    ends_in_tag = sample[-1].holds_tags and is_tag(words[-1])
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


def without_header(sentences: list[list[Row]], header: list[str] | None) -> list[list[Row]]:
    """Leave out the header wherever it stands. Joined files have it several times."""
    kept = ([row for row in rows if row[1] != header] for rows in sentences)
    return list(filter(None, kept))


def find_header(sentences: list[list[Row]]) -> list[str] | None:
    """Return the first row if it names the columns: by the usual names, or above span tags."""
    if not sentences:
        return None
    sentences = sentences[:_SAMPLE_SIZE]
    _, first = sentences[0][0]
    if any(cell == "O" or (type_of(cell) and cell[1] == "-") for cell in first):
        return None
    columns = sample_columns(without_header(sentences, first), len(first))
    # Only a cell that does not recur in its column can be that column's name.
    names = [
        (name, below)
        for name, below in zip(first, columns, strict=True)
        if name not in below.counts
    ]
    # A token with a stray label gives itself away if its word recurs, or its row in a sentence.
    is_unique = len(names) == len(first) and all(
        cells != first for rows in sentences for _, cells in rows[1:]
    )
    names_word = any(map(WORD_NAME.fullmatch, first))
    is_numbered = "".join(cell[-1:] for cell in first) in "0123456789"  # as in "col_1 col_2"
    for name, below in names:
        if LABEL_NAME.fullmatch(name) and (names_word or (below.holds_tags and name.islower())):
            return first
        # Any other name must stand above span tags, and be unlike a stray label such as LOC or 0.
        is_plain_word = name.isalpha() and not name.isupper() and name not in _MISSPELT_O
        is_name = (is_unique and is_plain_word) or is_numbered or (names_word and len(name) > 2)
        if is_name and below.size > 10 and below.holds_tags and not is_tag(name):
            return first
    return None
