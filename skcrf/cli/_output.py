"""What ``skcrf tag`` writes for a file of tokens: the input with its predicted labels."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain

from skcrf._data.labels import ANY
from skcrf._utils.files import BLANKS
from skcrf.cli._columns import is_tagged, label_names, labelled, replaced_key
from skcrf.cli._model import Predictions
from skcrf.cli._token_file import FileLayout
from skcrf.datasets._readers import DOCUMENT_START, Corpus, ends_sentence
from skcrf.datasets._readers.conllu import ABSENT, column_and_key, pairs_of

Writer = Callable[[Corpus, FileLayout, Predictions], str]

_OUTSIDE = ["O", "1.0000"]  # the prediction for a -DOCSTART- line
# A label of several CoNLL-U columns has vertical bars between its parts, and also within FEATS. So
# it is split by these patterns of the parts. Any other column may hold bars, and takes the fewest.
_PARTS = {"feats": r"_|[^|=]+=[^|]*(?:\|[^|=]+=[^|]*)*", "upos": "[^|]*", "deprel": "[^|]*"}


def writer(corpus: Corpus, layout: FileLayout, classes: list[str], options: Namespace) -> Writer:
    """Return the function that writes this file with its predictions, in the form that suits it."""
    if options.conlleval or is_tagged(options):
        return _three_columns
    if corpus.names:
        places = [column_and_key(corpus, name) for name in label_names(layout)]
        in_use = {place for place in places if _is_in_use(corpus, *place)}
        return partial(_into_conllu, in_use=in_use)
    # A column with none of the model's labels is a placeholder, which nobody will score.
    is_scored = isinstance(layout.label, int) and {*corpus.columns[layout.label]} & {*classes}
    return _for_scoring if is_scored else _as_last_column


def _new_columns(corpus: Corpus, predicted: Predictions) -> list[list[str]]:
    """Return the predictions as columns of the corpus. Each label must fit in a cell."""
    columns = [list(chain(*sentences)) for sentences in predicted.values()]
    for label in dict.fromkeys(columns[0]):
        if _separator(corpus) in label:
            raise corpus.text.error(
                corpus.numbers[columns[0].index(label)],
                f"the label {label!r} would become two columns. Separate the file's columns with "
                "tabs.",
            )
    return columns


def _separator(corpus: Corpus) -> str:
    """Return what goes before a new column. Bare tokens show none, and get a tab."""
    return "\t" if corpus.width == 1 else corpus.separator


def _rows(corpus: Corpus, columns: list[list[str]]) -> Iterator[tuple[int, str]]:
    """Join each token's cells, and return them after the index of its line."""
    rows = map(_separator(corpus).join, zip(*columns, strict=True))
    return zip([number - 1 for number in corpus.numbers], rows, strict=True)


def _other_lines(corpus: Corpus) -> Iterator[tuple[int, str]]:
    """Yield the lines that hold no token, each after its index."""
    for number in {*range(1, len(corpus.text.lines) + 1)}.difference(corpus.numbers):
        yield number - 1, corpus.text.lines[number - 1]


def _whole_lines(corpus: Corpus) -> list[str]:
    """Return the lines with their ends and any byte-order mark, unlike those of the text."""
    content = corpus.text.content
    return re.findall(r"[^\r\n]*(?:\r?\r?\n|\r|$)" if "\r" in content else r".*\n?", content)


def _for_scoring(corpus: Corpus, layout: FileLayout, predicted: Predictions) -> str:
    """Write a labelled CoNLL file as conlleval reads it.

    Every line is blank, or has the same number of columns and ends in the given label and the
    predicted one. That leaves no room for comments and headers.
    """
    assert isinstance(layout.label, int)
    repeated = [] if layout.label in (-1, corpus.width - 1) else [corpus.columns[layout.label]]
    lines = dict(_rows(corpus, corpus.columns + repeated + _new_columns(corpus, predicted)))
    for index, line in _other_lines(corpus):
        if DOCUMENT_START.match(line):
            cells = _document_start(line, corpus.width) + ["O"] * len(repeated)
            lines[index] = corpus.separator.join(cells + _OUTSIDE[: len(predicted)])
        elif ends_sentence(line):
            lines[index] = ""
    ending = "\n" if corpus.text.content.endswith(("\n", "\r")) else ""
    return "\n".join([lines[index] for index in sorted(lines)]) + ending


def _as_last_column(corpus: Corpus, layout: FileLayout, predicted: Predictions) -> str:
    """Add the predictions to CoNLL's rows, before any blanks that follow, and change no more."""
    separator = _separator(corpus)
    lines = _whole_lines(corpus)
    rows = _rows(corpus, _new_columns(corpus, predicted))
    for (index, new), last_cell in zip(rows, chain(*corpus.columns[-1:]), strict=True):
        line = lines[index]
        row = line.rstrip("\r\n" if last_cell[0] == " " else BLANKS)
        lines[index] = row + separator + new + line[len(row) :]
    for index, line in _other_lines(corpus):
        row = line.rstrip(BLANKS)
        if corpus.width and DOCUMENT_START.match(line):
            cells = _document_start(line, corpus.width) + _OUTSIDE[: len(predicted)]
        elif corpus.header and line.split() == corpus.header.split():
            cells = [row, *predicted]
        else:
            continue
        lines[index] = lines[index].replace(row, separator.join(cells), 1)
    return "".join(lines)


def _document_start(line: str, width: int) -> list[str]:
    """Return the cells of a -DOCSTART- line, as many as a row has."""
    cells = line.split()
    return cells if len(cells) == width else ["-DOCSTART-", *"O" * (width - 1)]


def _three_columns(corpus: Corpus, layout: FileLayout, predicted: Predictions) -> str:
    """Return only the word, the given label and the predicted one, for each token with a label.

    A confidence stands after the word, where conlleval passes over it.
    """
    file = labelled(corpus, layout)
    lines = []
    unspaced = cache(partial(re.sub, r"\s", "_"))
    for sentence in zip(file.words(), file.y, *predicted.values(), strict=True):
        for word, label, tag, *confidence in zip(*sentence, strict=True):
            cells = map(unspaced, (word, *confidence, str(label), tag))
            lines.append("" if label is ANY else " ".join(cells))
        lines.append("")
    return "".join(line + "\n" for line in lines)


def _is_in_use(corpus: Corpus, column: str, key: str) -> bool:
    """Whether a column is FEATS or MISC, and some word has this key in it, or any key for ""."""
    cells = corpus.columns[corpus.names.index(column)]
    return column in ABSENT and any(
        key.lower() in pairs_of(cell) if key else cell != "_" for cell in set(cells)
    )


def _into_conllu(
    corpus: Corpus, layout: FileLayout, predicted: Predictions, in_use: set[tuple[str, str]]
) -> str:
    """Fill in the label's columns, and change no more. Another label there moves to MISC.

    An absent key is a label too, if its column and key are among those `in_use`.
    """
    tags, *confidences = _new_columns(corpus, predicted)
    columns = list(map(list, corpus.columns))
    by_name = dict(zip(corpus.names, columns, strict=True))
    misc = by_name.get("misc")
    places = [column_and_key(corpus, name) for name in label_names(layout)]
    parts = {tag: _parts(tag, places) for tag in set(tags)}
    for part, (column, key) in enumerate(places):
        cells = by_name[column]
        is_in_use = (column, key) in in_use
        for row, tag in enumerate(tags):
            new = parts[tag][part]
            written = pairs_of(cells[row]).get(key.lower()) if key else cells[row]
            old = ABSENT[column] if written is None else written
            # The * of a .cupt file is a way to write O.
            if new == old or (old, new) == ("*", "O"):
                continue
            cells[row] = _with_pair(cells[row], key, None if new == "_" else new) if key else new
            is_label = written not in (None, "_") or (is_in_use and old == ABSENT[column])
            if is_label and misc:
                note = replaced_key(column, key)
                misc[row] = _with_pair(misc[row], note, old.replace("|", r"\p"))
    for row, confidence in enumerate(chain(*confidences)):
        if misc is None:
            raise ValueError(f"{corpus.text.name} has no MISC column. Leave out --confidence.")
        misc[row] = _with_pair(misc[row], "Confidence", confidence)
    lines = _whole_lines(corpus)
    for index, new in _rows(corpus, columns):
        lines[index] = lines[index].replace(corpus.text.lines[index].strip(BLANKS), new, 1)
    return "".join(lines)


def _parts(tag: str, places: list[tuple[str, str]]) -> tuple[str, ...]:
    """Split a label into a part for each place, which is a column and perhaps a key in it."""
    patterns = ("[^|]*" if key else _PARTS.get(column, ".*?") for column, key in places)
    joined = r"\|".join(f"({pattern})" for pattern in patterns)
    match = re.fullmatch(joined if len(places) > 1 else "(.*)", tag)
    if match is None:
        raise ValueError(f"The label {tag!r} has not {len(places)} such parts. Leave out --label.")
    return match.groups()


def _with_pair(cell: str, key: str, value: str | None) -> str:
    """Set a key of a MISC or FEATS cell, where the value None takes it out."""
    others = [
        pair
        for pair in cell.split("|")
        if pair != "_" and pair.split("=")[0].lower() != key.lower()
    ]
    return "|".join(others if value is None else [*others, f"{key}={value}"]) or "_"
