"""Further columns of a text's tokens: the matches of regular expressions, and the blanks."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from skcrf._data.spans import span_tags
from skcrf._text.tokenizer import TokenizedText
from skcrf._utils.checks import Rule, check

Pattern: TypeAlias = str | re.Pattern[str]

PATTERNS = Rule(
    lambda value: (
        value is None or (isinstance(value, Mapping) and all(isinstance(key, str) for key in value))
    ),
    r"None or a dict from names to regular expressions, such as {'year': r'\d{4}'}",
)


def checked_patterns(patterns: Mapping[str, Pattern] | None) -> dict[str, Pattern]:
    """Check the parameter, and return the patterns in the order of their names."""
    check("patterns", patterns, PATTERNS)
    patterns = dict(sorted((patterns or {}).items()))
    for name, pattern in patterns.items():
        if not isinstance(getattr(pattern, "pattern", pattern), str):
            raise TypeError(
                f"patterns[{name!r}] must be a string or a compiled pattern of one, found "
                f"{pattern!r:.80}."
            )
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(
                f"patterns[{name!r}], {pattern!r:.80}, is no regular expression: {error}."
            ) from None
    return patterns


def with_columns(
    text: TokenizedText, patterns: Mapping[str, Pattern], blanks: bool
) -> Sequence[object]:
    """Return the words, or if there are further columns, a tuple for each word.

    A match is tagged in BILOU, as in "B-year", over the tokens that it touches.
    """
    if not (patterns or blanks):
        return text.words
    columns = [text.words]
    for name, pattern in patterns.items():
        tags = ["O"] * len(text.starts)
        for match in re.finditer(pattern, text.text):
            tokens = text.touched(*match.span())
            if tokens and match.end() > match.start():
                tags[tokens.start : tokens.stop] = span_tags(name, len(tokens), "bilou")
        columns.append(tags)
    if blanks:
        gaps = zip([0, *text.stops], text.starts, strict=False)
        columns.append([_kind_of_gap(text.text[start:stop]) for start, stop in gaps])
    return list(zip(*columns, strict=True))


def _kind_of_gap(gap: str) -> str:
    if "\n" in gap or "\r" in gap:
        return "line"
    return "space" if gap else "none"
