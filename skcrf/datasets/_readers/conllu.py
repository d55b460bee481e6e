"""CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which names its own columns."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise

from skcrf._data.labels import ANY
from skcrf._utils.collector import collector_paused
from skcrf._utils.files import BLANKS, Source, Text, read_text, spell
from skcrf.datasets._readers import (
    Corpus,
    TextLabel,
    TextToken,
    checked_table,
    drop_non_words,
    find_rows,
    listed,
    zipped,
)
from skcrf.datasets._readers.columns import type_of

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
ABSENT = {"misc": "O", "feats": "_"}  # the value of a key that a word does not have


@collector_paused()
def read_conllu(
    path: Source,
    *,
    label: str | Sequence[str] | None = "upos",
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
) -> tuple[list[list[TextToken]], list[list[TextLabel]] | None]:
    """Read a treebank in CoNLL-U, the format of Universal Dependencies, or in CoNLL-U Plus.

    Comments, multiword ranges (``3-4``) and empty nodes (``8.1``) are skipped.

    Parameters
    ----------
    path, encoding
        As in `read_conll`.
    label : str, list of str or None, default="upos"
        A column such as "xpos", or "conll:ner" if ``# global.columns`` declares it; one key of
        MISC or FEATS, such as "misc:name"; or a list of these, whose values are joined by ``|``.
        None to read the tokens alone.
    columns : list of str, default=None
        What makes the token, the word first, named as in `label`. By default ``["form"]``.

    Returns
    -------
    X, y
        As in `read_conll`. A label ``_`` is `skcrf.ANY`, but in FEATS it means no features.
    """
    corpus = parse_conllu(read_text(path, encoding))
    names = ["form"] if columns is None else listed(columns, "columns")
    parts = [] if label is None else listed(label, "label")
    return tokens_of(corpus, names, parts), labels_of(corpus, parts) if parts else None


def parse_conllu(text: Text, like: Corpus | None = None) -> Corpus:
    """Find the rows of a CoNLL-U file that are words."""
    head = (like.text if like else text).head()
    declared = next(filter(None, map(_DECLARATION.match, head)), None)
    names = tuple(declared[1].lower().split()) if declared else _COLUMNS

    def is_comment(line: str) -> bool:
        line = line.strip(BLANKS)
        # Without an ID in front, a row too may start with #.
        may_be_row = names[:1] != ("id",) and line.count("\t") == len(names) - 1
        return line.startswith("# " if may_be_row else "#")

    rows, ends, separator = find_rows(text, is_comment, like)
    if "id" in names:
        drop_non_words(rows, names.index("id"))
    rule = f"CoNLL-U has 10 (for other columns, use {spell(format='conll')})"
    rule = f"{len(names)} are declared" if declared else rule
    corpus = checked_table(text, rows, ends, len(names), rule)
    if "id" in names:
        _check_ids(corpus, corpus.columns[names.index("id")])
    return corpus._replace(separator=separator, names=names)


def _check_ids(corpus: Corpus, ids: list[str]) -> None:
    lengths = [stop - start for start, stop in pairwise(corpus.cuts)]
    numerals = [str(number + 1) for number in range(max(lengths, default=0))]
    expected = chain.from_iterable(numerals[:length] for length in lengths)
    for number, found, right in zip(corpus.numbers, ids, expected, strict=True):
        if found != right:
            raise corpus.text.error(
                number,
                f"found the ID {found!r} where {right} belongs. Number each sentence's words "
                "from 1, and put a blank line between sentences.",
            )


def column_and_key(corpus: Corpus, name: str) -> tuple[str, str]:
    """Return the column that a name refers to, and the key within it or ""."""
    if isinstance(name, str):
        if name.lower() in corpus.names:
            return name.lower(), ""
        column, _, key = name.partition(":")
        if key and column.lower() in ABSENT and column.lower() in corpus.names:
            return column.lower(), key
    raise ValueError(
        f"{corpus.text.name} has no column {name!r}. Choose from {', '.join(corpus.names)}, or "
        f"one key of MISC or FEATS, as in {spell(label='misc:name')}."
    )


def pairs_of(cell: str) -> dict[str, str]:
    """Return the items of a MISC or FEATS cell, by their keys in lower case."""
    items = (item.partition("=") for item in cell.split("|"))
    return {key.lower(): value for key, _, value in items}


def _values(corpus: Corpus, column: str, key: str) -> list[str]:
    """Return a column, or the value that a key has in it."""
    cells = corpus.columns[corpus.names.index(column)]
    if not key:
        return cells
    value_in = {cell: pairs_of(cell).get(key.lower(), ABSENT[column]) or "_" for cell in set(cells)}
    return [value_in[cell] for cell in cells]


def tokens_of(corpus: Corpus, names: Sequence[str], label: Sequence[str]) -> list[list[TextToken]]:
    """Return the named columns, which must not hold the label."""
    values = []
    for name in names:
        column, key = column_and_key(corpus, name)
        for part in label:
            label_column, label_key = column_and_key(corpus, part)
            # A whole column overlaps each of its keys.
            overlaps = not key or not label_key or key.lower() == label_key.lower()
            if column == label_column and overlaps:
                raise ValueError(
                    f"{name!r} is part of the token and holds the label, which gives the answer "
                    "away. Leave it out of the columns."
                )
        values.append(_values(corpus, column, key))
    return corpus.cut(zipped(values))


def labels_of(corpus: Corpus, names: Sequence[str]) -> list[list[TextLabel]]:
    """Return the named columns, joined. A label is unknown if any part of it is."""
    labels, *others = (_labels(corpus, *column_and_key(corpus, name)) for name in names)
    if others:
        rows = zip(labels, *others, strict=True)
        labels = [ANY if ANY in parts else "|".join(parts) for parts in rows]
    return corpus.cut(labels)


def _labels(corpus: Corpus, column: str, key: str) -> list[TextLabel]:
    # A later part of a stream may well lack a key that the first part had.
    if key and corpus.numbers and not corpus.text.n_before:
        keys = set().union(*map(pairs_of, set(_values(corpus, column, "")))) - {"_"}
        if key.lower() not in keys:
            raise ValueError(
                f"No word of {corpus.text.name} has the key {key!r} in {column.upper()}. Its keys "
                f"are {sorted(keys)!r:.300}."
            )
    values = _values(corpus, column, key)
    meaning: dict[str, TextLabel] = {} if column == "feats" else {"_": ANY}
    # CoNLL-U Plus writes * where a word has no annotation, which among span tags is O.
    if column not in _COLUMNS and all(map(type_of, set(values) - {"*", "_", "O"})):
        meaning["*"] = "O"
    # With setdefault, equal labels become one string, which is quicker to look up and to compare.
    return list(map(meaning.setdefault, values, values))
