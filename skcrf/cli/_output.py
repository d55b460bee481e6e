"""What ``skcrf tag`` writes for a file of tokens: the input with its predicted labels."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain

from skcrf._data.labels import ANY
from skcrf._utils.files import BLANKS
from skcrf.cli._columns import TokenFile, is_tagged
from skcrf.datasets._readers import DOCUMENT_START, Corpus, Row, cells_of, ends_sentence, listed
from skcrf.datasets._readers.conllu import ABSENT, column_and_key, pairs_of

Prediction = tuple[str, ...]  # a token's label, and its confidence if asked for
Predictions = list[list[Prediction]]
Writer = Callable[[TokenFile, Predictions], str]

_OUTSIDE = ["O", "1.0000"]  # the prediction for a -DOCSTART- line
# A label of several CoNLL-U columns has vertical bars between its parts, and also within FEATS. So
# it is split by these patterns of the parts. Any other column may hold bars, and takes the fewest.
_PARTS = {"feats": r"_|[^|=]+=[^|]*(?:\|[^|=]+=[^|]*)*", "upos": "[^|]*", "deprel": "[^|]*"}


def writer(file: TokenFile, classes: list[str], options: Namespace) -> Writer:
    """Return the function that writes this file with its predictions, in the form that suits it."""
    if options.conlleval or is_tagged(options):
        return _three_columns
    label = file.layout.label
    # A column with none of the model's labels is a placeholder, which nobody will score.
    is_scored = isinstance(label, int) and set().union(*file.corpus.column(label)) & {*classes}
    return partial(_for_scoring if is_scored else _in_place, confidence=options.confidence)


def _tagged_rows(corpus: Corpus, predicted: Predictions) -> Iterator[tuple[Row, Prediction]]:
    """Return each row with its prediction, which must fit in a cell."""
    separator = _separator(corpus)
    rows = zip(chain(*corpus.sentences), chain(*predicted), strict=True)
    if any(separator in new[0] for new in set().union(*predicted)):
        number, label = next((row[0], new[0]) for row, new in rows if separator in new[0])
        raise corpus.text.error(
            number,
            f"the label {label!r} would become two columns. Separate the file's columns with tabs.",
        )
    return rows


def _separator(corpus: Corpus) -> str:
    """Return what goes before a new column. Bare tokens show none, and get a tab."""
    return "\t" if corpus.width == 1 else corpus.separator


def _for_scoring(file: TokenFile, predicted: Predictions, *, confidence: bool) -> str:
    """Write a labelled CoNLL file as conlleval reads it.

    Every line is blank, or has the same number of columns and ends in the given label and the
    predicted one. That leaves no room for comments and headers.
    """
    corpus = file.corpus
    label = file.layout.label
    assert isinstance(label, int)
    is_last = label in (-1, corpus.width - 1)  # If not, the given label is repeated at the end.
    join = corpus.separator.join
    tagged = {
        number: join([*cells, *new] if is_last else [*cells, cells[label], *new])
        for (number, cells), new in _tagged_rows(corpus, predicted)
    }
    lines = []
    for number, line in enumerate(corpus.text.lines, start=1):
        if number in tagged:
            lines.append(tagged[number])
        elif DOCUMENT_START.match(line):
            cells = _document_start(line, corpus.width) + ([] if is_last else ["O"])
            lines.append(join(cells + _OUTSIDE[: 1 + confidence]))
        elif ends_sentence(line):
            lines.append("")
    ending = "\n" if corpus.text.content.endswith(("\n", "\r")) else ""
    return "\n".join(lines) + ending


def _in_place(file: TokenFile, predicted: Predictions, *, confidence: bool) -> str:
    """Fill in CoNLL-U's columns or add one to CoNLL's, and leave all else as it was."""
    corpus = file.corpus
    label = file.layout.label
    separator = _separator(corpus)
    # These have their line ends and any byte-order mark, unlike the plain lines of the text.
    content = corpus.text.content
    lines = re.findall(r"[^\r\n]*(?:\r?\r?\n|\r|$)" if "\r" in content else r".*\n?", content)
    rows = _tagged_rows(corpus, predicted)
    # In each line that changes, `row` is replaced, and the blanks that follow it stay.
    if isinstance(label, str | list):  # CoNLL-U
        fill = _filler(corpus, listed(label, "--label"))
        for (number, cells), new in rows:
            line = lines[number - 1]
            row = line[line.index(cells[0]) :].rstrip(BLANKS)
            lines[number - 1] = line.replace(row, separator.join(fill(cells, *new)), 1)
        return "".join(lines)

    for (number, _), new in rows:
        line = lines[number - 1]
        row = line.rstrip(BLANKS)
        if corpus.width == line.count("\t") + 1 > len(cells_of(row, separator)):
            row = line.rstrip("\r\n")  # Its last cell is a space.
        lines[number - 1] = separator.join([row, *new]) + line[len(row) :]
    for number, (line, plain) in enumerate(zip(lines, corpus.text.lines, strict=False), start=1):
        if number in corpus.header_lines:
            start = separator.join([line.rstrip(BLANKS), "predicted", *["confidence"] * confidence])
        elif corpus.width and DOCUMENT_START.match(plain):
            cells = [*_document_start(plain, corpus.width), *_OUTSIDE[: 1 + confidence]]
            start = line[: line.index(plain)] + separator.join(cells)
        else:
            continue
        lines[number - 1] = start + line[len(line.rstrip(BLANKS)) :]
    return "".join(lines)


def _document_start(line: str, width: int) -> list[str]:
    """Return the cells of a -DOCSTART- line, as many as a row has."""
    cells = line.split()
    return cells if len(cells) == width else ["-DOCSTART-", *"O" * (width - 1)]


def _three_columns(file: TokenFile, predicted: Predictions) -> str:
    """Return only the word, the given label and the predicted one, for each token with a label.

    A confidence stands after the word, where conlleval passes over it.
    """
    lines = []
    unspaced = cache(partial(re.sub, r"\s", "_"))
    for sentence in zip(file.words(), file.labels(), predicted, strict=True):
        for word, label, (tag, *confidence) in zip(*sentence, strict=True):
            cells = map(unspaced, (word, *confidence, str(label), tag))
            lines.append("" if label is ANY else " ".join(cells))
        lines.append("")
    return "".join(line + "\n" for line in lines)


def _filler(corpus: Corpus, names: list[str]) -> Callable[..., list[str]]:
    """Return the function that puts a tag in the named CoNLL-U columns of a row's cells.

    Another value that stood there moves to MISC.
    """
    places = [column_and_key(corpus, name) for name in names]
    patterns = ("[^|]*" if key else _PARTS.get(column, ".*?") for column, key in places)
    joined = r"\|".join(f"({pattern})" for pattern in patterns)
    index_of = {name: index for index, name in enumerate(corpus.names)}
    misc = index_of.get("misc")

    @cache
    def parts_of(tag: str) -> list[tuple[tuple[str, str], str]]:
        parts = re.fullmatch(joined if len(names) > 1 else "(.*)", tag)
        if parts is None:
            raise ValueError(f"The label {tag!r} has not the parts {names}. Leave out --label.")
        return list(zip(places, parts.groups(), strict=True))

    def fill(cells: list[str], tag: str, confidence: str = "") -> list[str]:
        cells = cells.copy()
        for (column, key), new in parts_of(tag):
            index = index_of[column]
            old = pairs_of(cells[index]).get(key.lower()) if key else cells[index]
            # A key that is absent, and the * of a .cupt file, are ways to write a label too.
            if new == (ABSENT[column] if old is None else old) or (old, new) == ("*", "O"):
                continue
            cells[index] = _with_pair(cells[index], key, new) if key else new
            if old not in (None, "_") and misc is not None:
                note = f"Input{(key or column).title()}"
                cells[misc] = _with_pair(cells[misc], note, str(old).replace("|", r"\p"))
        if confidence:
            if misc is None:
                raise ValueError(f"{corpus.text.name} has no MISC column. Leave out --confidence.")
            cells[misc] = _with_pair(cells[misc], "Confidence", confidence)
        return cells

    return fill


def _with_pair(cell: str, key: str, value: str) -> str:
    """Set a key of a MISC or FEATS cell, where the value _ takes it out."""
    others = [
        pair
        for pair in cell.split("|")
        if pair != "_" and pair.split("=")[0].lower() != key.lower()
    ]
    return "|".join(others if value == "_" else [*others, f"{key}={value}"]) or "_"
