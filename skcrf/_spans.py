"""Tag schemes: how tags such as ``B-LOC`` and ``I-LOC`` mark spans of tokens.

Every rule looks at two neighbouring tags only, so it can be laid over a transition matrix.
`OUTSIDE` stands for what lies before the first token and after the last.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

Span = tuple[int, int, str]

# The prefixes of a span's first, inner and last token, and of a span of one token.
SCHEMES = {"iob1": "IIII", "bio": "BIIB", "bilou": "BILU", "bioes": "BIES"}
STRICT_SCHEMES = ("bio", "bilou", "bioes")  # in IOB1 any I- tag may open a span


class Tag(NamedTuple):
    """A parsed tag. Its prefix is one of B, I, L, O and U: BIOES's E and S become L and U."""

    prefix: str
    type: str


OUTSIDE = Tag("O", "")


@lru_cache(maxsize=4096)
def _parse(tag: str) -> Tag | None:
    if tag == "O":
        return OUTSIDE
    if match := re.fullmatch(r"([BILUES])(?:-(.+))?", tag, re.DOTALL):
        return Tag({"E": "L", "S": "U"}.get(match[1], match[1]), match[2] or "")
    return None


def parse_tags(tags: Iterable[Any], name: str = "tags", scheme: str | None = None) -> list[Tag]:
    """Parse `tags`, which errors call `name`, refusing prefixes that `scheme` does not have."""
    if isinstance(tags, str):
        raise TypeError(f"{name} must be a list of tags, found the string {tags!r}.")
    parsed = []
    for position, tag in enumerate(tags):
        if not isinstance(tag, str) or (result := _parse(tag)) is None:
            raise ValueError(
                f"{name}[{position}] is {tag!r}, which is not a span tag. Use 'O', or one of B, "
                "I, L, U, E and S followed by a hyphen and a type, as in 'B-LOC'. Entity "
                "scores and constraints='bio' or 'bilou' need such tags; the flat scores do not."
            )
        if scheme is not None and tag != "O" and tag[0] not in SCHEMES[scheme]:
            raise ValueError(
                f"{name}[{position}] is {tag!r}, but the scheme {scheme!r} has no prefix "
                f"{tag[0]}. Name the scheme that the tags are in, or use convert_tags."
            )
        parsed.append(result)
    return parsed


def continues(previous: Tag, tag: Tag) -> bool:
    """Whether the two tags belong to one span, as conlleval reads them."""
    return previous.prefix in "BI" and tag.prefix in "IL" and previous.type == tag.type


def starts_span(previous: Tag, tag: Tag) -> bool:
    """Whether a span starts at `tag`."""
    return tag.prefix != "O" and not continues(previous, tag)


def ends_span(tag: Tag, following: Tag) -> bool:
    """Whether a span ends at `tag`."""
    return tag.prefix != "O" and not continues(tag, following)


def may_follow(previous: Tag, tag: Tag, scheme: str) -> bool:
    """Whether the two tags can be neighbours in a well-formed sequence of a strict scheme."""
    return continues(previous, tag) or (_may_close(previous, scheme) and _may_open(tag))


def _may_open(tag: Tag) -> bool:
    return tag.prefix in "BUO"


def _may_close(tag: Tag, scheme: str) -> bool:
    return scheme == "bio" or tag.prefix in "LUO"


def find_spans(tags: Iterable[Any], name: str, strict: str | None) -> list[Span]:
    """Do the work of `tags_to_spans` on tags which errors call `name`."""
    if strict is not None and strict not in STRICT_SCHEMES:
        raise ValueError(f"strict must be None or one of {STRICT_SCHEMES}, found {strict!r}.")
    parsed = parse_tags(tags, name, strict)
    spans = []
    start = 0
    for position, (previous, tag) in enumerate(pairwise([OUTSIDE, *parsed, OUTSIDE])):
        if ends_span(previous, tag) and (
            strict is None or (_may_open(parsed[start]) and _may_close(previous, strict))
        ):
            spans.append((start, position, previous.type))
        if starts_span(previous, tag):
            start = position
    return spans


def tags_to_spans(tags: Iterable[str], *, strict: str | None = None) -> list[Span]:
    """Find the spans that the tags of one sequence mark.

    Parameters
    ----------
    tags : iterable of str, of length n_tokens
        Tags in IOB1, BIO, BILOU or BIOES.
    strict : {"bio", "bilou", "bioes"}, default=None
        Keep only the spans that are well formed in this scheme. By default tags are read as
        conlleval reads them: an ``I-`` tag that continues nothing starts a span.

    Returns
    -------
    spans : list of (start, stop, type)
        In order; a span covers ``tags[start:stop]``. A bare ``"B"`` or ``"I"`` has the type ``""``.
    """
    return find_spans(tags, "tags", strict)


def spans_to_tags(spans: Iterable[Span], length: int, *, scheme: str = "bio") -> list[str]:
    """Write the spans of one sequence as tags.

    Parameters
    ----------
    spans : iterable of (start, stop, type)
        Spans that do not overlap, in any order.
    length : int
        The number of tokens.
    scheme : {"bio", "iob1", "bilou", "bioes"}, default="bio"
        The scheme to write.

    Returns
    -------
    tags : list of str, of length `length`
    """
    if scheme not in SCHEMES:
        raise ValueError(f"scheme must be one of {tuple(SCHEMES)}, found {scheme!r}.")
    first, inner, last, single = tuple(SCHEMES[scheme])
    tags = ["O"] * length
    previous: Span | None = None
    for start, stop, kind in sorted(spans, key=lambda span: span[0]):
        span = (start, stop, kind)
        if not isinstance(kind, str):
            raise TypeError(f"The type of the span {span} must be a string.")
        if not 0 <= start < stop <= length:
            raise ValueError(f"The span {span} must have 0 <= start < stop <= {length}.")
        if previous and start < previous[1]:
            raise ValueError(f"The spans {previous} and {span} overlap. Keep one of them.")
        prefixes = single if stop - start == 1 else first + inner * (stop - start - 2) + last
        if scheme == "iob1" and previous and previous[1:] == (start, kind):
            prefixes = "B" + prefixes[1:]
        tags[start:stop] = [f"{prefix}-{kind}" if kind else prefix for prefix in prefixes]
        previous = span
    return tags


def convert_tags(tags: Iterable[str], scheme: str = "bio") -> list[str]:
    """Rewrite the tags of one sequence in another scheme, or repair them in their own.

    Parameters
    ----------
    tags : iterable of str, of length n_tokens
        Tags in any of the schemes. An ``I-`` tag that continues nothing starts a span.
    scheme : {"bio", "iob1", "bilou", "bioes"}, default="bio"
        The scheme to write.

    Returns
    -------
    tags : list of str, of length n_tokens
        Well-formed tags that mark the same spans.
    """
    listed = tags if isinstance(tags, str) else list(tags)
    return spans_to_tags(tags_to_spans(listed), len(listed), scheme=scheme)
