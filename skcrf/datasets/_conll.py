"""Readers for corpus files with a token on each line and a blank line after each sentence."""

import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import IO, Any, overload

Source = str | os.PathLike[str] | IO[bytes]
Labels = list[list[str]]
Row = tuple[int, list[str]]  # the line number, and the columns

_BLANKS = " \t\n\v\f"  # not str.strip's default, which takes no-break spaces too
_CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_DOCUMENT_START = re.compile(r"-DOCSTART-(?:[ \t]|$)")
_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")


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
    name, lines = _read_lines(path, encoding)
    sentences = _split_sentences(lines, is_comment=lambda line: False)
    widths = Counter(len(columns) for rows in sentences for _, columns in rows)
    if not widths:
        return [], None if label is None else []
    [(width, _)] = widths.most_common(1)
    _check_width(sentences, width, name, f"other rows have {width}")

    y = None
    if label is not None:
        if width == 1:
            raise ValueError(
                f"{name} has one column, so it has no labels. Separate the columns with tabs or "
                "spaces, or pass label=None."
            )
        if not -width <= label < width:
            raise ValueError(
                f"label={label}, but {name} has {width} columns. They are counted from 0."
            )
        y = [[columns.pop(label) for _, columns in rows] for rows in sentences]
    X = [[tuple(rest) if len(rest) > 1 else rest[0] for _, rest in rows] for rows in sentences]
    return X, y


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
    if label is not None and label not in _CONLLU_COLUMNS[2:]:
        raise ValueError(f"label must be None or one of {_CONLLU_COLUMNS[2:]}, found {label!r}.")
    name, lines = _read_lines(path, encoding)
    sentences = _split_sentences(lines, is_comment=lambda line: line.startswith("#"))
    _check_width(sentences, len(_CONLLU_COLUMNS), name, "CoNLL-U has 10")
    words = [list(_words(rows, name)) for rows in sentences]

    def column(title: str) -> list[list[str]]:
        index = _CONLLU_COLUMNS.index(title)
        return [[word[index] for word in sentence] for sentence in words]

    return column("form"), None if label is None else column(label)


def _words(rows: list[Row], name: str) -> Iterator[list[str]]:
    """Yield the columns of each word of a CoNLL-U sentence."""
    words = (row for row in rows if not _RANGE_OR_EMPTY_NODE.fullmatch(row[1][0]))
    for expected, (number, columns) in enumerate(words, start=1):
        if columns[0] != str(expected):
            raise ValueError(
                f"{name}, line {number}: found the ID {columns[0]!r} where {expected} belongs. "
                "Number each sentence's words from 1, and put a blank line between sentences."
            )
        yield columns


def _read_lines(source: Source, encoding: str) -> tuple[str, list[str]]:
    """Return what errors call the file, and its lines without the blanks around them."""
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
    return name, [line.strip(_BLANKS) for line in io.StringIO(text, newline=None)]


def _split_sentences(lines: list[str], is_comment: Callable[[str], bool]) -> list[list[Row]]:
    """Group the rows into sentences, and cut them into columns."""
    sentences: list[list[tuple[int, str]]] = [[]]
    for number, line in enumerate(lines, start=1):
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
