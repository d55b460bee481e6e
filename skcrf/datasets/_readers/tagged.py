"""Tagged text, which has a sentence on each line, and each token written as ``word/TAG``."""

from itertools import accumulate, chain, repeat

from skcrf._utils.checks import Rule, check
from skcrf._utils.collector import collector_paused
from skcrf._utils.files import BLANKS, Source, Text, read_text, spell
from skcrf.datasets._readers import Corpus, TextToken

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
        number: list(filter(None, line.strip(BLANKS).replace("\t", " ").split(" ")))
        for number, line in enumerate(text.lines, start=1)
        if line.strip(BLANKS) and not line.startswith(("# ", "-DOCSTART-"))
    }
    # A token is cut as often as the median token holds the separator, its first character aside.
    # Slashes are common in words, so for them the tenth percentile counts.
    counts = sorted(map(str.count, chain(*lines.values()), repeat(separator), repeat(1))) or [1]
    usual = counts[(len(counts) - 1) // (10 if separator == "/" else 2)]
    n_cuts = like.width - 1 if like else max(usual, 1)
    numbers = [number for number, tokens in lines.items() for _ in tokens]
    rows = [token.rsplit(separator, n_cuts) for token in chain(*lines.values())]
    for number, fields in zip(numbers, rows, strict=True):
        if len(fields) <= n_cuts or "" in fields:
            raise text.error(
                number,
                f"{separator.join(fields)!r:.100} is not of the form "
                f"word{f'{separator}TAG' * n_cuts}. Give it every field, or name the file's "
                f"separator, as in {spell(separator='|')}. For a token on each line, use "
                f"{spell(format='conll')}.",
            )
    cuts = [0, *accumulate(map(len, lines.values()))]
    return Corpus(text, numbers, cuts, [[fields[i] for fields in rows] for i in range(n_cuts + 1)])
