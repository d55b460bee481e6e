"""Tagged text, which has a sentence on each line, and each token written as ``word/TAG``."""

from itertools import chain

from skcrf._utils.checks import Rule, check
from skcrf._utils.collector import collector_paused
from skcrf._utils.files import BLANKS, Source, Text, read_text
from skcrf.datasets._readers import Corpus, TextToken, cells_of

_SEPARATOR = Rule(
    lambda value: isinstance(value, str) and value.split() == [value],
    "a string without white space",
)


@collector_paused()
def read_tagged(
    path: Source, *, separator: str = "/", encoding: str = "utf-8"
) -> tuple[list[list[TextToken]], list[list[str]]]:
    """Read a file with a sentence on each line, written as ``word/TAG`` or ``word|POS|TAG``.

    The last field is the label. Fields are cut from the right, so a word may hold the separator.

    Parameters
    ----------
    path, encoding
        As in `read_conll`.
    separator : str, default="/"
        What stands between the fields of a token.

    Returns
    -------
    X, y
        As in `read_conll`.
    """
    corpus = parse_tagged(read_text(path, encoding), separator)
    return corpus.tokens(range(corpus.width - 1)), corpus.column(-1)


def parse_tagged(text: Text, separator: str, like: Corpus | None = None) -> Corpus:
    """Find the tokens of tagged text, each as a row of its fields."""
    check("separator", separator, _SEPARATOR)
    text.refuse_other_formats("Else give each sentence a line.")
    lines = {
        number: cells_of(line.replace("\t", " "), " ")
        for number, line in enumerate(text.lines, start=1)
        if line.strip(BLANKS) and not line.startswith(("# ", "-DOCSTART-"))
    }
    # A token is cut as often as the median token holds the separator, its first character aside.
    # Slashes are common in words, so for them the tenth percentile counts.
    counts = sorted(token.count(separator, 1) for token in chain(*lines.values())) or [1]
    usual = counts[(len(counts) - 1) // (10 if separator == "/" else 2)]
    n_cuts = like.width - 1 if like else max(usual, 1)
    sentences = [
        [(number, token.rsplit(separator, n_cuts)) for token in tokens]
        for number, tokens in lines.items()
    ]
    for number, fields in chain(*sentences):
        if len(fields) > n_cuts and "" not in fields:
            continue
        advice = "Give it every field."
        fitting = [
            other
            for other in "|/_"
            if other != separator and all(other in token for token in lines[number])
        ]
        if fitting:
            advice = f"Pass {text.spell(separator=fitting[0])}."
        elif not any(counts):
            advice = f"For a token on each line, use {text.spell(format='conll')}."
        form = "word" + f"{separator}TAG" * n_cuts
        raise text.error(
            number, f"{separator.join(fields)!r:.100} is not of the form {form}. {advice}"
        )
    return Corpus(text, sentences, n_cuts + 1 if sentences or like else 0, " ")
