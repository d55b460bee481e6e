"""Readers for corpus files with a token on each line and a blank line after each sentence."""

import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from numbers import Integral
from operator import itemgetter
from typing import IO, Any, NamedTuple, overload

Source = str | os.PathLike[str] | IO[bytes]
Labels = list[list[str]]
Row = tuple[int, list[str]]  # the line number, and the columns

BLANKS = " \t\r\n\v\f"  # not str.strip's default, which takes no-break spaces too
CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_DOCUMENT_START = re.compile(r"-DOCSTART-(?:[ \t]|$)")
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")


class Corpus(NamedTuple):
    """A file's tokens as rows of equal width, with all that is needed to write the file again."""

    name: str  # what errors call the file
    lines: list[str]  # exactly as they were read, with their line ends
    sentences: list[list[Row]]
    width: int  # 0 if there are no rows

    def column(self, index: int) -> Labels:
        return [[columns[index] for _, columns in rows] for rows in self.sentences]

    def tokens(self, *, without: int | None) -> list[list[Any]]:
        """Return all columns but one: as tuples, or as strings if one is left."""
        kept = list(range(self.width))
        if without is not None:
            del kept[without]
        take = itemgetter(*kept or [0])
        return [[take(columns) for _, columns in rows] for rows in self.sentences]


@overload
def read_conll(
    path: Source, *, label: int = ..., encoding: str = ...
) -> tuple[list[list[Any]], Labels]: ...
@overload
def read_conll(
    path: Source, *, label: None, encoding: str = ...
) -> tuple[list[list[Any]], None]: ...
def read_conll(
    path: Source, *, label: int | None = -1, encoding: str = "utf-8-sig"
) -> tuple[list[list[Any]], Labels | None]:
    """Read a file in the column format of the CoNLL shared tasks.

    Columns are separated by tabs if any row has one, and otherwise by spaces. A blank line or
    a ``-DOCSTART-`` line ends a sentence. There are no comments: ``#`` is a token.

    Parameters
    ----------
    path : path or binary file
        A path that ends in ``.gz`` is decompressed. An open file is read and left open.
    label : int or None, default=-1
        The column of the labels, counted from 0, or from the end if negative. None if the file
        has no labels.
    encoding : str, default="utf-8-sig"
        The default reads UTF-8, with or without a byte-order mark.

    Returns
    -------
    X : list of n_sequences lists of tokens
        A token is a string, or a tuple of strings if several columns are left beside the label.
    y : list of n_sequences lists of str, or None if `label` is None
    """
    if label is not None and (isinstance(label, bool) or not isinstance(label, Integral)):
        raise TypeError(f"label must be the number of a column or None, found {label!r}.")
    corpus = parse_conll(path, encoding)
    if not corpus.width:
        return [], None if label is None else []
    if label is None:
        return corpus.tokens(without=None), None
    if corpus.width == 1:
        raise ValueError(
            f"{corpus.name} has one column, so it has no labels. Separate the columns with tabs "
            "or spaces, or pass label=None."
        )
    if not -corpus.width <= label < corpus.width:
        raise ValueError(
            f"label={label}, but {corpus.name} has {corpus.width} columns. They are counted from 0."
        )
    return corpus.tokens(without=label), corpus.column(label)


@overload
def read_conllu(
    path: Source, *, label: str = ..., encoding: str = ...
) -> tuple[list[list[str]], Labels]: ...
@overload
def read_conllu(
    path: Source, *, label: None, encoding: str = ...
) -> tuple[list[list[str]], None]: ...
def read_conllu(
    path: Source, *, label: str | None = "upos", encoding: str = "utf-8-sig"
) -> tuple[list[list[str]], Labels | None]:
    """Read a treebank in CoNLL-U, the format of Universal Dependencies.

    Comments, multiword ranges (``3-4``) and empty nodes (``8.1``) are skipped.

    Parameters
    ----------
    path : path or binary file
        A path that ends in ``.gz`` is decompressed. An open file is read and left open.
    label : str or None, default="upos"
        The column of the labels: "upos", "xpos", "lemma", "feats", "head", "deprel", "deps" or
        "misc". None to read the words alone.
    encoding : str, default="utf-8-sig"
        The default reads UTF-8, with or without a byte-order mark.

    Returns
    -------
    X : list of n_sequences lists of str
        The word forms.
    y : list of n_sequences lists of str, or None if `label` is None
    """
    if label is not None and label not in CONLLU_COLUMNS[2:]:
        raise ValueError(f"label must be None or one of {CONLLU_COLUMNS[2:]}, found {label!r}.")
    corpus = parse_conllu(path, encoding)
    words = corpus.column(CONLLU_COLUMNS.index("form"))
    return words, None if label is None else corpus.column(CONLLU_COLUMNS.index(label))


def parse_conll(source: Source, encoding: str) -> Corpus:
    """Read the rows of a CoNLL file."""
    name, lines = _read_lines(source, encoding)
    sentences = _split_sentences(lines, is_comment=lambda line: False)
    widths = Counter(len(columns) for rows in sentences for _, columns in rows)
    [(width, _)] = widths.most_common(1) or [(0, 0)]
    other_format = " (CoNLL-U is for read_conllu, or --format conllu)" if width == 10 else ""
    _check_width(sentences, width, name, f"other rows have {width}{other_format}")
    return Corpus(name, lines, sentences, width)


def parse_conllu(source: Source, encoding: str) -> Corpus:
    """Read the rows of a CoNLL-U file that are words."""
    name, lines = _read_lines(source, encoding)
    sentences = _split_sentences(lines, is_comment=lambda line: line.startswith("#"))
    rule = "CoNLL-U has 10 (other files are for read_conll, or --format conll)"
    _check_width(sentences, len(CONLLU_COLUMNS), name, rule)
    words = [list(_words(rows, name)) for rows in sentences]
    return Corpus(name, lines, words, len(CONLLU_COLUMNS) if any(words) else 0)


def _words(rows: list[Row], name: str) -> Iterator[Row]:
    """Yield the row of each word of a CoNLL-U sentence."""
    words = (row for row in rows if not _RANGE_OR_EMPTY_NODE.fullmatch(row[1][0]))
    for expected, (number, columns) in enumerate(words, start=1):
        if columns[0] != str(expected):
            raise ValueError(
                f"{name}, line {number}: found the ID {columns[0]!r} where {expected} belongs. "
                "Number each sentence's words from 1, and put a blank line between sentences."
            )
        yield number, columns


def _read_lines(source: Source, encoding: str) -> tuple[str, list[str]]:
    """Return what errors call the file, and its lines."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        try:
            with gzip.open(name) if name.lower().endswith(".gz") else open(name, "rb") as file:
                data = file.read()
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(
                f"{name} is not a whole gzip file ({error}). Get it again, or take .gz off its "
                "name if it is plain text."
            ) from None
    elif hasattr(source, "read") and isinstance(data := source.read(), bytes):
        name = str(getattr(source, "name", "<file>"))
    else:
        raise TypeError(
            f"path must be a path or a file opened with mode 'rb', found {type(source).__name__}."
        )
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{name}, line {number}: {error.object[error.start : error.end]!r} is not valid "
            f"{error.encoding}. Name the file's encoding, as in encoding='latin-1'."
        ) from None
    # str.splitlines would also break at characters such as U+0085 and U+2028 inside a token.
    return name, list(io.StringIO(text, newline=""))


def _split_sentences(lines: list[str], is_comment: Callable[[str], bool]) -> list[list[Row]]:
    """Group the rows into sentences, and cut them into columns."""
    sentences: list[list[tuple[int, str]]] = [[]]
    for number, line in enumerate(lines, start=1):
        line = (line.removeprefix("\ufeff") if number == 1 else line).strip(BLANKS)
        if not line or _DOCUMENT_START.match(line):
            sentences.append([])
        elif not is_comment(line):
            sentences[-1].append((number, line))
    # One separator for the whole file: else "New York" without its label would pass for a row.
    has_tabs = any("\t" in line for rows in sentences for _, line in rows)
    cut = re.compile(r" *\t[ \t]*" if has_tabs else " +").split
    return [[(number, cut(line)) for number, line in rows] for rows in sentences if rows]


def _check_width(sentences: list[list[Row]], width: int, name: str, rule: str) -> None:
    for rows in sentences:
        for number, columns in rows:
            if len(columns) != width:
                raise ValueError(
                    f"{name}, line {number}: found {len(columns)} column(s), {columns!r:.200}, "
                    f"but {rule}. Fill every column, and separate them in the same way on every "
                    "row: by tabs, if a token holds a space."
                )
