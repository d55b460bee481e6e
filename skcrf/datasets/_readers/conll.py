"""The column format of the CoNLL shared tasks, in which columns have numbers and no names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal

from skcrf._utils.checks import Rule, check, is_integer
from skcrf._utils.collector import collector_paused
from skcrf._utils.files import Source, Text, read_text
from skcrf.datasets._readers import Corpus, Row, TextToken, check_cells, find_rows, listed, words_of
from skcrf.datasets._readers.columns import Column
from skcrf.datasets._readers.comments import (
    find_header,
    is_metadata,
    sample_columns,
    without_comments,
    without_header,
)
from skcrf.datasets._readers.objections import find_objection
from skcrf.datasets._readers.other_layouts import is_conllu, refuse_other_lines, refuse_other_tables

LabelColumn = int | Literal["last"]

_COLUMN = Rule(is_integer, "the number of a column, from 0")
# What follows the word in a row of Label Studio's. No later part of its label is a tag.
_LABEL_STUDIO_CELLS = re.compile(r"-X- _ (?:O|[BI]-[^ ]+(?: (?![BI]-|O(?: |$))[^ ]+)*)")


@collector_paused()
def read_conll(
    path: Source,
    *,
    label: LabelColumn | None = "last",
    columns: Sequence[int] | None = None,
    encoding: str = "utf-8",
) -> tuple[list[list[TextToken]], list[list[str]] | None]:
    """Read a file in the column format of the CoNLL shared tasks.

    If the default columns are evidently not the word and its label, an error gives the options
    to pass. The guide to corpora has the rules for separators, comments and headers.

    Parameters
    ----------
    path : path or binary file
        A path that ends in ``.gz`` is decompressed. An open file is read and left open.
    label : int, "last" or None, default="last"
        The column of the labels, counted from 0, or from the end if negative. None if the file
        has no labels. A number is trusted, while "last" is checked.
    columns : list of int, default=None
        The columns that make the token, the word first. By default all but the label.
    encoding : str, default="utf-8"
        A byte-order mark is skipped.

    Returns
    -------
    X : list of n_sequences lists of tokens
        A token is a string, or a tuple of strings if it has several columns.
    y : list of n_sequences lists of str, or None if `label` is None
    """
    chosen = None if columns is None else listed(columns, "columns")
    if label not in (None, "last"):
        check("label", label, _COLUMN)
    for column in chosen or []:
        check("Each of columns", column, _COLUMN)
    corpus = parse_conll(read_text(path, encoding), trusted=chosen is not None)
    if not corpus.width:
        return [], None if label is None else []
    if label is None:
        return corpus.tokens(positions(corpus, chosen or range(corpus.width))), None
    kept, position = choose_columns(corpus, label, chosen)
    return corpus.tokens(kept), labels_of(corpus, position)


def positions(corpus: Corpus, columns: Iterable[int]) -> list[int]:
    """Return columns as numbers from 0, where negative ones count from the end."""
    for column in columns:
        if not -corpus.width <= column < corpus.width:
            raise ValueError(
                f"There is no column {column}: {corpus.text.name} has {corpus.width} columns. "
                "They are counted from 0."
            )
    return [int(column) % corpus.width for column in columns]


def labels_of(corpus: Corpus, position: int) -> list[list[str]]:
    """Return a column as labels, which unlike tokens cannot be spaces."""
    for number, cells in chain(*corpus.sentences):
        if cells[position][0] == " ":
            raise corpus.text.error(number, f"the label is empty in {cells!r:.200}. Add it.")
    return corpus.column(position)


def choose_columns(
    corpus: Corpus, label: LabelColumn, columns: Sequence[int] | None
) -> tuple[list[int], int]:
    """Return the columns of the token and of the label, unless a default is evidently wrong."""
    text = corpus.text
    if corpus.width == 1:
        raise ValueError(
            f"{text.name} has one column, so it has no labels. Separate the columns with tabs or "
            f"spaces. To read the words alone, use {text.spell(label=None)}."
        )
    [position] = positions(corpus, [-1 if label == "last" else label])
    kept = positions(corpus, columns or [i for i in range(corpus.width) if i != position])
    if label == "last" or columns is None:
        # A header of another width cannot say which column is which.
        header = corpus.header or []
        names = header if len(header) == corpus.width else [""] * corpus.width
        table = [Column(corpus.column(i), name) for i, name in enumerate(names)]
        if columns is None:
            refuse_other_tables(corpus, table)
        if objection := find_objection(
            table, position, label_given=label != "last", columns_given=columns is not None
        ):
            wrong, reason, better_word, better_label = objection
            options = text.spell(columns=columns or [better_word], label=better_label)
            raise corpus.first_row_error(
                f"and column {wrong} {reason}. Pass {options}, or whichever columns make the "
                "token, the word first, and the label. What you name is trusted."
            )
    if position in kept:
        other = min({*range(corpus.width)} - {*kept}, default=None)
        raise corpus.first_row_error(
            f"and column {position} is both the label and part of the token, which gives the "
            "answer away. Leave it out of the columns, or choose another label column, as in "
            f"{text.spell(label=other)}."
        )
    return kept, position


def parse_conll(text: Text, like: Corpus | None = None, *, trusted: bool) -> Corpus:
    """Find the rows of a CoNLL file. If the user chose columns, its format is `trusted`."""
    sentences, separator = find_rows(text, is_metadata, like)
    if not (trusted or like):
        refuse_other_lines(text)
    head = (like.text if like else text).head()
    if any(line.startswith("#begin document") for line in head):
        sentences = list(map(_from_ontonotes, sentences))
    if separator == " " and _is_from_label_studio(sentences, head):
        sentences = [
            [(number, [*cells[:3], " ".join(cells[3:])]) for number, cells in rows]
            for rows in sentences
        ]

    width = like.width if like else _usual_width(sentences)
    if "#" in text.content:
        sample = sample_columns(like.sentences if like else sentences, width)
        sentences = list(filter(None, (without_comments(rows, sample) for rows in sentences)))
    header = like.header if like else find_header(sentences)
    header_lines: tuple[int, ...] = ()
    if header:
        header_lines = tuple(number for number, cells in chain(*sentences) if cells == header)
        sentences = without_header(sentences, header)
    if is_conllu(sentences, width):
        sentences = [words_of(rows, 0) for rows in sentences]
    check_cells(text, sentences, width, f"other rows have {width}")
    width = width if sentences or like else 0
    return Corpus(text, sentences, width, separator, (), header, header_lines)


def _usual_width(sentences: list[list[Row]]) -> int:
    """Return the commonest number of cells, among the rows that cannot be comments."""
    rows = [cells for _, cells in chain(*sentences)]
    rows = [cells for cells in rows if cells[0][:1] != "#"] or rows
    counts = Counter(map(len, rows))
    # In a tie, a row with an empty cell wins, since the others may have lost an empty last cell.
    with_empty_cell = [len(cells) for cells in rows if "" in cells]
    return max([*with_empty_cell, *counts], key=counts.__getitem__, default=0)


def _is_from_label_studio(sentences: list[list[Row]], head: list[str]) -> bool:
    """Whether every row is ``word -X- _ tag``, where a label's spaces are left as they are.

    A fifth column could pass for part of the label, so a row of four must rule that out, or else
    the first line, which only Label Studio writes in that way.
    """
    if not all(_LABEL_STUDIO_CELLS.fullmatch(" ".join(row[1][1:])) for row in chain(*sentences)):
        return False
    return head[:1] == ["-DOCSTART- -X- O"] or any(len(row[1]) == 4 for row in chain(*sentences))


def _from_ontonotes(rows: list[Row]) -> list[Row]:
    """Give CoNLL-2012 rows one width, and write the bracketed entities of column 10 as tags.

    The columns between that and the last, one for each predicate of the sentence, are left out.
    """
    if not all(len(cells) > 11 and re.search(r"[*(]", cells[10]) for _, cells in rows):
        return rows
    tagged = []
    continuing = "O"  # the tag of a token that opens no entity
    for number, cells in rows:
        opened = cells[10].strip("(*)")  # An entity is written "(ORG*", "*", "*)", or "(ORG)".
        tagged.append((number, [*cells[:10], f"B-{opened}" if opened else continuing, cells[-1]]))
        if cells[10].endswith(")"):
            continuing = "O"
        elif opened:
            continuing = f"I-{opened}"
    return tagged
