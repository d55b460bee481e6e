"""Span tags such as ``B-LOC`` and ``I-LOC``: which labels are tags, and which may be neighbours.

Predictions, metrics, constraints, conversion and the command line all ask this module. Every rule
looks at two neighbouring tags only, so it can be laid over a transition matrix. `OUTSIDE` stands
for what lies before the first token and after the last.
"""

import re
from collections.abc import Collection, Iterable, Set
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

import numpy as np

from skcrf._data.labels import ANY, is_label, plain
from skcrf._utils.typing import Label

# The prefixes of a span's first, inner and last token, and of a span of one token.
SCHEMES = {
    "bio": "BIIB",
    "bilou": "BILU",
    "bioes": "BIES",
    "bmes": "BMES",
    "iob1": "IIII",
    "io": "IIII",
}
STRICT_SCHEMES = ("bio", "bilou", "bioes", "bmes")  # In the others, I may open a span.
_PREFIXES = frozenset("BILUMES")
_PLAIN_ADVICE = (
    "If the labels are plain, rename any that means outside to 'O', and then read each run of "
    "another label as an entity with runs=True."
)


class Tag(NamedTuple):
    """A parsed tag, with BILOU's prefixes: begin, inside, last, outside, and unit (one token).

    The middle, end and single of other schemes (M, E and S) become I, L and U.
    """

    prefix: str
    type: Label  # "" for a tag that has none


OUTSIDE = Tag("O", "")


class StrayLabelError(ValueError):
    """One `label` among span tags is no span tag."""

    def __init__(self, message: str, label: object = None) -> None:
        super().__init__(message)
        self.label = label


def continues(previous: Tag, tag: Tag) -> bool:
    """Whether the two tags belong to one span, as conlleval reads them."""
    return previous.prefix in "BI" and tag.prefix in "IL" and previous.type == tag.type


def may_open(tag: Tag) -> bool:
    """Whether a strict scheme lets this tag stand where no span is open."""
    return tag.prefix in "BUO"


def may_close(tag: Tag, scheme: str) -> bool:
    """Whether a strict scheme lets this tag leave no span open."""
    return scheme == "bio" or tag.prefix in "LUO"


def may_follow(previous: Tag, tag: Tag, scheme: str) -> bool:
    """Whether the two tags can be neighbours in a well-formed sequence of a strict scheme."""
    return continues(previous, tag) or (may_close(previous, scheme) and may_open(tag))


def is_partial(entry: object) -> bool:
    """Whether an entry of ``y`` is ANY or a set, as opposed to one label."""
    # Most entries are strings, for which the test against an abstract class is slow.
    return entry is ANY or (type(entry) is not str and isinstance(entry, Set))


def parse_tag(label: object) -> Tag | None:
    """Return the label as a tag, or None if it has not the form of one."""
    return _parse(label) if isinstance(label, str) else None


@lru_cache(maxsize=4096)
def _parse(label: str) -> Tag | None:
    if match := re.fullmatch(r"([BILUMES])(?:[-_](.+))?", label, re.DOTALL):
        prefix, span_type = match.groups("")
        return Tag({"M": "I", "E": "L", "S": "U"}.get(prefix, prefix), span_type)
    return OUTSIDE if label == "O" else None


def parse_tags(
    labels: Collection[object], name: str = "tags", scheme: str | None = None, runs: bool = False
) -> list[Tag]:
    """Parse `labels`, which errors call `name`, refusing prefixes that `scheme` does not have.

    With `runs`, a plain label is read as the I- tag of a type of its own.
    """
    parsed = []
    for position, label in enumerate(labels):
        tag: Tag | None
        if runs and is_label(label) and label != "O":
            tag = Tag("I", plain(label))
        else:
            tag = parse_tag(label)
        if tag is None:
            raise ValueError(
                f"{name}[{position}] is {label!r:.80}, which is not a span tag. {_remedy(label)}"
            )
        if scheme is not None and str(label)[0] not in "O" + SCHEMES[scheme]:
            raise ValueError(
                f"{name}[{position}] is {label!r}, but the scheme {scheme!r} has no prefix "
                f"{str(label)[0]}. Name the scheme that the tags are in, or use convert_tags, "
                "which also repairs ill-formed spans."
            )
        parsed.append(tag)
    distinct = set(labels)
    if runs:
        _refuse_tags_as_runs(distinct, name)
        return parsed
    check_all_typed(distinct, name)
    letters = distinct & _PREFIXES
    if not any(letters.issubset(prefixes) for prefixes in SCHEMES.values()):
        raise plain_labels_error(name, letters)
    return parsed


def are_span_tags(labels: Iterable[object]) -> bool:
    """Whether the labels of a model or a corpus are span tags, as opposed to plain labels.

    One label cannot tell, since ``S`` may be a size and ``E-mail`` a field, so they are judged
    together. ANY is passed over. A stray label among span tags raises a ValueError that names it.
    """
    named = {label for entry in labels for label in (entry if isinstance(entry, Set) else [entry])}
    tags = {str(label) for label in named if parse_tag(label)}
    strays = sorted(named - {ANY, *tags}, key=str)
    typed = {tag for tag in map(_parse, tags) if tag and tag.type}

    # Do the labels that look like tags form a scheme? If so, is that evident in spite of strays?
    if typed:
        prefixes = {tag.prefix for tag in typed}
        is_scheme = "B" in prefixes or prefixes == {"U"} or any(tag[0] == "I" for tag in tags)
        # It is evident if a B- tag has another tag of its type, or if strays do not outnumber
        # tags. Strays such as "T-cell" count one more, since they explain "B-cell" as plain too.
        has_pair = any(tag.prefix != "B" and Tag("B", tag.type) in typed for tag in typed)
        has_lookalike = any(re.match(r".[-_].", str(label)) for label in strays)
        is_evident = has_pair or len(tags) >= len(strays) + has_lookalike
    else:
        is_scheme = _letters_form_a_scheme(tags)
        # Letters are common as plain labels: blood groups are "A", "B" and "O".
        has_all_prefixes = any(tags.issuperset(SCHEMES[scheme]) for scheme in STRICT_SCHEMES)
        is_evident = has_all_prefixes and len(strays) == 1

    if not is_scheme or (strays and not is_evident):
        return False
    if strays:
        raise StrayLabelError(
            f"The label {strays[0]!r} is not a span tag, but others are, such as {min(tags)!r}. "
            "Correct it: a token outside all spans has the letter 'O'. If all are plain labels, "
            "rename those that look like tags.",
            strays[0],
        )
    check_all_typed(tags, "The list of labels")
    return True


def _letters_form_a_scheme(letters: Set[str]) -> bool:
    """Whether untyped tags are two of B, I and O, or show how a scheme opens and closes a span."""
    if letters <= set("BIO"):
        return len(letters) >= 2
    return len(letters) >= 3 and any(
        {first, last} <= letters <= {first, inner, last, single, "O"}
        for first, inner, last, single in (tuple(SCHEMES[scheme]) for scheme in STRICT_SCHEMES)
    )


def check_all_typed(tags: Set[object], name: str) -> None:
    """Refuse a bare ``I`` beside ``B-LOC``: it would start a span of its own, with no type."""
    bare = tags & _PREFIXES
    typed = tags - bare - {"O"}
    if bare and typed:
        label = min(map(str, bare))
        raise StrayLabelError(
            f"{name} has the tag {label!r} without a type, and others with one, such as "
            f"{min(map(str, typed))!r}. Give each tag but 'O' the type of its span.",
            label,
        )


def check_some_entity(labels: Iterable[object]) -> None:
    """Refuse span tags for training that are all "O": the model would find nothing, and score 1."""
    if set(labels) == {"O"}:
        raise ValueError(
            "The training data mark no span: every known label is 'O', outside all spans, so "
            "there is nothing to learn from. Include examples that have spans, with a weight "
            "above 0."
        )


def plain_labels_error(name: str, labels: Iterable[object]) -> ValueError:
    """Return the error for letters that could each be a tag, but not together."""
    return ValueError(
        f"{name} has the labels {sorted(labels, key=str)!r:.80}, which are not the span tags of "
        f"any one scheme. {_PLAIN_ADVICE}"
    )


def _refuse_tags_as_runs(labels: Set[object], name: str) -> None:
    """Refuse the B- and the I- tag of one type, whose spans would be cut in two."""
    tags = set(filter(None, map(_respelled, labels)))
    if inner := [tag for tag in tags if tag[0] == "I" and f"B{tag[1:]}" in tags]:
        raise ValueError(
            f"{name} has span tags, which cannot be read as runs of plain labels. Spell them as "
            f"in {min(inner)!r} and 'O', and leave out runs=True."
        )


def _remedy(label: object) -> str:
    """Say what to do about a label that is no span tag."""
    if is_partial(label):
        return "Give this token a single tag."
    if isinstance(label, list):
        return "Pass the tags of one sequence at a time."
    if isinstance(label, Real | np.bool_) or str(label).isdecimal():
        return (
            "Only a tag's name says whether it begins, continues or is outside an entity. Replace "
            "each value by its name, such as 'B-LOC' or 'O', as in [names[i] for i in tags]. "
            "With runs=True the value that means outside would count as an entity too."
        )
    if spelled := _respelled(label):
        return f"Spell it {spelled!r}."
    return (
        "Use the letter 'O', or one of B, I, M, L, E, U and S with a hyphen and a type, as in "
        f"'B-LOC'. {_PLAIN_ADVICE}"
    )


def _respelled(label: object) -> str | None:
    """Return ``b-LOC`` or ``LOC-B`` as ``B-LOC``, and None for what is no B- or I- tag."""
    for pattern in r"(?P<prefix>[BIbi])[-_](?P<type>.+)", r"(?P<type>.+)[-_](?P<prefix>[BI])":
        if match := re.fullmatch(pattern, str(label)):
            return f"{match['prefix'].upper()}-{match['type']}"
    return None
