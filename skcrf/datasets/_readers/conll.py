"""The column format of the CoNLL shared tasks, in which columns have numbers and no names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Literal

from skcrf._utils.checks import Rule, check, is_integer
from skcrf._utils.collector import collector_paused
from skcrf._utils.files import Source, Text, read_text, spell
from skcrf.datasets._readers import (
    Corpus,
    Rows,
    TextToken,
    checked_table,
    drop_non_words,
    find_rows,
    listed,
    sure_rows,
    tabulated,
)
from skcrf.datasets._readers.columns import columns_of
from skcrf.datasets._readers.comments import (
    SAMPLE_SIZE,
    drop_comments,
    find_header,
    is_metadata,
    sample_columns,
    without_header,
)
from skcrf.datasets._readers.objections import find_objection
from skcrf.datasets._readers.other_layouts import (
    has_conllu_ids,
    refuse_other_lines,
    refuse_other_tables,
)

LabelColumn = int | Literal["last"]

_COLUMN = Rule(is_integer, "the number of a column, from 0")
# A row of Label Studio's. No later part of its label is a tag.
_LABEL_STUDIO_ROW = re.compile(
    r"\S+\t-X-\t_\t(?:O|[BI]-\S+(?:\t(?![BI]-|O(?:\t|$))\S+)*)", re.ASCII
)
# A row of OntoNotes' has an entity's brackets in column 10, and more columns after it.
_ONTONOTES_ROW = re.compile(r"(?:[^\t]*\t){10}(?:\*\)?|\([^\t()*]+[*)]\)?)\t")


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
    if not corpus.numbers:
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
    labels = corpus.columns[position]
    if blanks := [label for label in set(labels) if label[0] == " "]:
        raise corpus.row_error(min(map(labels.index, blanks)), "the label is empty in {}. Add it.")
    return corpus.column(position)


def choose_columns(
    corpus: Corpus, label: LabelColumn, columns: Sequence[int] | None
) -> tuple[list[int], int]:
    """Return the columns of the token and of the label, unless a default is evidently wrong."""
    if corpus.width == 1:
        raise ValueError(
            f"{corpus.text.name} has one column, so it has no labels. Separate the columns with "
            f"tabs or spaces. To read the words alone, use {spell(label=None)}."
        )
    [position] = positions(corpus, [-1 if label == "last" else label])
    kept = positions(corpus, columns or [i for i in range(corpus.width) if i != position])
    if label == "last" or columns is None:
        table = columns_of(corpus)
        if columns is None:
            refuse_other_tables(corpus, table)
        if objection := find_objection(
            table, position, label_given=label != "last", columns_given=columns is not None
        ):
            wrong, reason, better_word, better_label = objection
            options = spell(columns=columns or [better_word], label=better_label)
            caution = (
                "What you name is trusted, so do not name predictions, such as the last column "
                "that skcrf tag writes."
            )
            is_before_last = wrong + 1 == better_label == corpus.width - 1
            if is_before_last and table[wrong].gives_away(table[better_label]):
                caution = (
                    "But if skcrf tag wrote the file, its last column holds predictions, and the "
                    f"label to pass is {wrong}."
                )
            raise corpus.first_row_error(
                f"and column {wrong} {reason}. Pass {options}, or whichever columns make the "
                f"token, the word first, and the label. {caution}"
            )
    if position in kept:
        other = min({*range(corpus.width)} - {*kept}, default=None)
        raise corpus.first_row_error(
            f"and column {position} is both the label and part of the token, which gives the "
            "answer away. Leave it out of the columns, or choose another label column, as in "
            f"{spell(label=other)}."
        )
    return kept, position


def parse_conll(text: Text, like: Corpus | None = None, *, trusted: bool) -> Corpus:
    """Find the rows of a CoNLL file. If the user chose columns, its format is `trusted`."""
    rows, ends, separator = find_rows(text, is_metadata, like)
    if not (trusted or like):
        refuse_other_lines(text)
    head = (like.text if like else text).head()
    if any(line.startswith("#begin document") for line in head):
        _convert_ontonotes(rows)
    if separator == " " and _is_from_label_studio(rows, head):
        rows = {n: row.replace("\t", " ").replace(" ", "\t", 3) for n, row in rows.items()}

    width = like.width if like else _usual_width(rows)
    if "#" in text.content:
        sample = columns_of(like) if like else sample_columns(text, rows, ends, width)
        drop_comments(rows, ends, sample)
    header = like.header if like else find_header(text, rows, ends)
    if header:
        rows = without_header(rows, header)
    if width == 10:  # It may be CoNLL-U, whose ranges and empty nodes are no tokens.
        ids = {number: row.partition("\t")[0] for number, row in rows.items()}
        if has_conllu_ids(tabulated(text, ids, ends, 1)):
            drop_non_words(rows, 0)
    corpus = checked_table(text, rows, ends, width, f"other rows have {width}")
    return corpus._replace(separator=separator, header=header)


def _usual_width(rows: Rows) -> int:
    """Return the commonest number of cells in the first rows."""
    counts = Counter(row.count("\t") + 1 for row in islice(sure_rows(rows), SAMPLE_SIZE))
    return max(counts, key=counts.__getitem__, default=0)


def _is_from_label_studio(rows: Rows, head: list[str]) -> bool:
    """Whether every row is ``word -X- _ tag``, where a label's spaces are left as they are.

    A fifth column could pass for part of the label, so a row of four must rule that out, or else
    the first line, which only Label Studio writes in that way.
    """
    if not all(map(_LABEL_STUDIO_ROW.fullmatch, rows.values())):
        return False
    return head[:1] == ["-DOCSTART- -X- O"] or any(row.count("\t") == 3 for row in rows.values())


def _convert_ontonotes(rows: Rows) -> None:
    """Give CoNLL-2012 rows one width, and write the bracketed entities of column 10 as tags.

    The columns between that and the last, one for each predicate of the sentence, are left out.
    """
    continuing = "O"  # the tag of a token that opens no entity
    for number, row in rows.items():
        if not _ONTONOTES_ROW.match(row):
            continue
        cells = row.split("\t")
        opened = cells[10].strip("(*)")  # An entity is written "(ORG*", "*", "*)", or "(ORG)".
        rows[number] = "\t".join([*cells[:10], f"B-{opened}" if opened else continuing, cells[-1]])
        if cells[10].endswith(")"):
            continuing = "O"
        elif opened:
            continuing = f"I-{opened}"
