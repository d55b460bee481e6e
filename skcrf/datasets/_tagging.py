"""The command line's view of a corpus: what a model reads of it, and where its labels go."""

from typing import Any

from skcrf.datasets._conll import BLANKS, CONLLU_COLUMNS, Corpus, Labels

Label = int | str  # the label column: a number in CoNLL, a name in CoNLL-U
CONLLU_LABELS = ("upos", "xpos", "feats", "deprel")


def tokens_of(corpus: Corpus, label: Label, n_columns: int) -> list[list[Any]]:
    """Return the tokens for a model that reads `n_columns`. One more column is the label."""
    if not corpus.width:
        return []
    if isinstance(label, str):
        if n_columns != 1:
            raise ValueError(
                f"The model reads {n_columns} columns, but CoNLL-U gives it the word alone. "
                "Give it CoNLL files like the one it was trained on."
            )
        return corpus.column(CONLLU_COLUMNS.index("form"))
    if corpus.width not in (n_columns, n_columns + 1):
        raise ValueError(
            f"{corpus.name} has {corpus.width} column(s), but the model reads {n_columns}, or "
            f"{n_columns + 1} with the label. Give one token per line, with the columns of the "
            "training file; for CoNLL-U, pass --format conllu."
        )
    return corpus.tokens(without=None if corpus.width == n_columns else _index(corpus, label))


def labels_of(corpus: Corpus, label: Label) -> Labels:
    """Return the labels of a corpus that must have some."""
    if not corpus.width:
        raise ValueError(f"{corpus.name} has no tokens.")
    if corpus.width == 1:
        raise ValueError(
            f"{corpus.name} has one column, so it has no labels. Separate the columns with tabs "
            "or spaces."
        )
    y = corpus.column(_index(corpus, label))
    if set().union(*y) == {"_"}:
        raise ValueError(
            f"{corpus.name} has only _ in column {label}. Choose another with --label."
        )
    return y


def tagged_text(corpus: Corpus, label: Label, predicted: Labels) -> str:
    """Return the text of the corpus with the predicted labels, and all else as it was."""
    lines = list(corpus.lines)
    for rows, labels in zip(corpus.sentences, predicted, strict=True):
        for (number, columns), tag in zip(rows, labels, strict=True):
            line = lines[number - 1]
            row = line.rstrip(BLANKS)
            separator = "\t" if len(columns) == 1 or "\t" in row.lstrip(BLANKS) else " "
            if separator in tag:
                raise ValueError(
                    f"{corpus.name}, line {number}: the label {tag!r} would become two columns. "
                    "Separate the file's columns with tabs."
                )
            if isinstance(label, str):
                tagged = row[: row.index(columns[0])] + separator.join(_filled(columns, label, tag))
            else:
                tagged = row + separator + tag
            lines[number - 1] = tagged + line[len(row) :]
    return "".join(lines)


def _filled(columns: list[str], label: str, tag: str) -> list[str]:
    """Put a tag in its CoNLL-U column. Another value that stood there moves to MISC."""
    word = dict(zip(CONLLU_COLUMNS, columns, strict=True))
    if word[label] not in ("_", tag):
        note = f"Input{label.title()}=" + word[label].replace("|", r"\p")
        word["misc"] = note if word["misc"] == "_" else f"{word['misc']}|{note}"
    word[label] = tag
    return list(word.values())


def _index(corpus: Corpus, label: Label) -> int:
    if isinstance(label, str):
        return CONLLU_COLUMNS.index(label)
    if not -corpus.width <= label < corpus.width:
        raise ValueError(
            f"--label is {label}, but {corpus.name} has {corpus.width} columns, counted from 0."
        )
    return label
