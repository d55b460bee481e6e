"""What a span is, and the ways from tags to spans, from spans to tags, and between schemes."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import accumulate, pairwise, product
from numbers import Real
from typing import NamedTuple, TypeVar

from skcrf._data.labels import ANY, as_list, is_label
from skcrf._data.ragged import is_ordered
from skcrf._data.tags import (
    OUTSIDE,
    SCHEMES,
    STRICT_SCHEMES,
    Tag,
    continues,
    is_partial,
    may_close,
    may_follow,
    may_open,
    parse_tags,
)
from skcrf._utils.checks import FLAG, check, is_integer, one_of
from skcrf._utils.exports import public
from skcrf._utils.typing import Label

_ONE_SEQUENCE = "Pass a list of tags, those of one sequence."

GivenSpan = tuple[int, int, Label] | tuple[int, int, Label, float] | Mapping[str, object]


@public("skcrf")
class Span(NamedTuple):
    """A predicted span. It is a tuple of these four.

    Attributes
    ----------
    start, stop : int
        It covers ``text[start:stop]``, or ``tokens[start:stop]`` for a model of tokens.
    type : str, int or bool
    probability : float
        That a span of this type starts and stops just here.
    """

    start: int
    stop: int
    type: Label
    probability: float


class Chunk(NamedTuple):
    """A span that tags or an annotation mark, which has no probability. Its type may be ANY."""

    start: int
    stop: int
    type: Label


Found = TypeVar("Found", Span, Chunk)


def find_spans(tags: Sequence[Tag], strict: str | None = None) -> list[tuple[int, int, Label]]:
    """Return the spans of parsed tags: all, or those that are well formed in a strict scheme."""
    spans = []
    stop = 0
    # Most tokens are outside, and `parse_tags` gives those the very object `OUTSIDE`.
    for start in [position for position, tag in enumerate(tags) if tag is not OUTSIDE]:
        if start < stop:  # The last span has taken this token.
            continue
        stop = start + 1
        while stop < len(tags) and continues(tags[stop - 1], tags[stop]):
            stop += 1
        if strict is None or (may_open(tags[start]) and may_close(tags[stop - 1], strict)):
            spans.append((start, stop, tags[stop - 1].type))
    return spans


def overlap_test(spans: Iterable[Chunk]) -> Callable[[Span | Chunk], bool]:
    """Return a function that says whether a span overlaps any of these."""
    ordered = sorted(span[:2] for span in spans)
    starts = [start for start, _ in ordered]
    reach = [0, *accumulate((stop for _, stop in ordered), max)]  # the last stop of the first n
    return lambda span: reach[bisect_left(starts, span.stop)] > span.start


def judged(true: Iterable[Chunk], predicted: Iterable[Found]) -> tuple[set[Chunk], list[Found]]:
    """Return the true and the predicted spans of a text that count.

    A true span of type ANY marks text that nobody annotated. So it does not count, and nor does a
    predicted span that overlaps it, unless that is true.
    """
    true = set(true)
    unknown = {span for span in true if span.type is ANY}
    is_in_doubt = overlap_test(unknown)
    return true - unknown, [span for span in predicted if span[:3] in true or not is_in_doubt(span)]


def check_reading(strict: str | None, runs: bool) -> None:
    """Refuse options that name no way to read labels."""
    check("strict", strict, one_of(None, *STRICT_SCHEMES))
    check("runs", runs, FLAG)
    if runs and strict:
        raise ValueError("strict is for span tags, and runs=True for plain labels. Pass only one.")


def tags_to_spans(
    tags: Iterable[Label], *, strict: str | None = None, runs: bool = False
) -> list[tuple[int, int, Label]]:
    """Find the spans that the tags of one sequence mark.

    Parameters
    ----------
    tags : iterable of str, of length n_tokens
        Tags in BIO, BILOU, BIOES, BMES, IOB1 or IO, written as ``B-LOC``, ``B_LOC`` or ``B``.
    strict : {"bio", "bilou", "bioes", "bmes"}, default=None
        Keep only the spans that are well formed in this scheme. By default tags are read as
        conlleval reads them: an ``I-`` tag that continues nothing starts a span.
    runs : bool, default=False
        Read plain labels instead of tags: a span is a run of one label other than ``"O"``.

    Returns
    -------
    spans : list of (start, stop, type)
        In order; a span covers ``tags[start:stop]``. An untyped tag has the type ``""``.
    """
    check_reading(strict, runs)
    parsed = parse_tags(as_list(tags, "tags", _ONE_SEQUENCE), "tags", strict, runs)
    return find_spans(parsed, strict)


def _written(previous: Tag, tag: Tag, following: Tag, scheme: str) -> str:
    """Return how `scheme` writes a tag that stands between these two."""
    if tag.prefix == "O":
        return "O"
    first, inner, last, single = tuple(SCHEMES[scheme])
    goes_on = continues(tag, following)
    if continues(previous, tag):
        prefix = inner if goes_on else last
    elif scheme == "iob1" and previous.prefix != "O" and previous.type == tag.type:
        prefix = "B"  # IOB1 writes B only to part two spans of one type that touch.
    else:
        prefix = first if goes_on else single
    return prefix if tag.type == "" else f"{prefix}-{tag.type}"


def span_tags(kind: Label, length: int, scheme: str) -> list[str]:
    """Return the tags of one span in a strict scheme, where its neighbours do not matter."""
    first, inner, last, single = (f"{prefix}-{kind}" for prefix in SCHEMES[scheme])
    return [single] if length == 1 else [first, *[inner] * (length - 2), last]


def spans_to_tags(spans: Iterable[GivenSpan], length: int, *, scheme: str = "bio") -> list[str]:
    """Write the spans of one sequence as tags.

    Parameters
    ----------
    spans : iterable of (start, stop, type) or (start, stop, type, probability)
        Spans that do not overlap, in any order, such as one sequence's from ``predict_spans``.
    length : int
        The number of tokens.
    scheme : {"bio", "bilou", "bioes", "bmes", "iob1", "io"}, default="bio"
        The scheme to write. In IO, spans of one type that touch become one.

    Returns
    -------
    tags : list of str, of length `length`
    """
    check("scheme", scheme, one_of(*SCHEMES))
    tags = [OUTSIDE] * length
    previous: tuple[int, int, Label] | None = None
    for span in sorted(map(checked_span, spans), key=lambda span: span[0]):
        start, stop, kind = span
        if not 0 <= start < stop <= length:
            raise ValueError(f"The span {span} must have 0 <= start < stop <= {length}.")
        if previous and start < previous[1]:
            raise ValueError(f"The spans {previous} and {span} overlap. Keep one of them.")
        tags[start:stop] = [Tag("I", kind)] * (stop - start)
        tags[start] = Tag("B", kind)
        previous = span
    padded = [OUTSIDE, *tags, OUTSIDE]
    return [_written(padded[i], tag, padded[i + 2], scheme) for i, tag in enumerate(tags)]


def checked_span(
    span: object,
    place: str = "A span",
    advice: str = "Pass the spans of one sequence.",
    takes_any: bool = False,
) -> tuple[int, int, Label]:
    """Return the start, stop and type of a user's span, which errors call `place`."""
    if isinstance(span, Mapping):
        start = span.get("start")
        stop = span.get("stop", span.get("end"))
        kind = span.get("label", span.get("type"))
    else:
        fields = list(span) if is_ordered(span) else []
        # A fourth field must be a number: in (start, stop, text, type), the text is no type.
        is_shaped = len(fields) == 3 or (len(fields) == 4 and isinstance(fields[3], Real))
        start, stop, kind = fields[:3] if is_shaped else [None] * 3
    is_type = is_label(kind) or (takes_any and kind is ANY)
    if not (is_integer(start) and is_integer(stop) and is_type):
        raise TypeError(
            f"{place} must be (start, stop, type), two integers and a label, and may end in a "
            f"probability; or a dict of 'start', 'end' and 'label'. Found {span!r:.80}. {advice}"
        )
    return start, stop, kind


def convert_tags(
    tags: Iterable[object], scheme: str = "bio", *, runs: bool = False
) -> list[object]:
    """Rewrite the tags of one sequence in another scheme, or repair them in their own.

    Parameters
    ----------
    tags : iterable of str, sets of str or skcrf.ANY, of length n_tokens
        Tags in any of the schemes. An ``I-`` tag that continues nothing starts a span.
    scheme, runs
        As in `spans_to_tags` and `tags_to_spans`.

    Returns
    -------
    tags : list of length n_tokens
        Well-formed tags that mark the same spans. `skcrf.ANY` stays. A tag that depends on an
        unknown neighbour becomes the set of what it may be: before ANY, BIO's ``B-LOC`` is
        ``{"B-LOC", "U-LOC"}`` in BILOU.
    """
    check("scheme", scheme, one_of(*SCHEMES))
    check("runs", runs, FLAG)
    entries = as_list(tags, "tags", _ONE_SEQUENCE)
    parsed = parse_tags(["O" if is_partial(entry) else entry for entry in entries], runs=runs)
    # The tags that each token may have, with an empty list for ANY, between two tokens outside.
    choices = [[tag] for tag in (OUTSIDE, *parsed, OUTSIDE)]
    for position, entry in enumerate(entries):
        if isinstance(entry, Set):
            choices[position + 1] = parse_tags(list(entry), f"tags[{position}]", runs=runs)
        elif entry is ANY:
            choices[position + 1] = []
    source = _evident_scheme(choices)
    return [_converted(choices[i : i + 3], source, scheme) for i in range(len(entries))]


def _evident_scheme(choices: list[list[Tag]]) -> str | None:
    """Return the strict scheme that the known tags show and obey, if any.

    It says more about an unknown neighbour: in BIO, but not in IOB1, I- continues a span.
    """
    known_pairs = [(a[0], b[0]) for a, b in pairwise(choices) if len(a) == len(b) == 1]
    if any(tag.prefix in "LU" for tags in choices for tag in tags):
        scheme = "bilou"
    elif any(b.prefix == "B" and not continues(a, Tag("I", b.type)) for a, b in known_pairs):
        scheme = "bio"  # IOB1 would have written I for this B.
    else:
        return None
    return scheme if all(may_follow(a, b, scheme) for a, b in known_pairs) else None


def _converted(window: list[list[Tag]], source: str | None, scheme: str) -> object:
    """Return what a token has in `scheme`: a tag, the set of tags that it may have, or ANY.

    The `window` holds the choices of the token before it, of itself, and of the token after it.
    """
    before, own, after = window
    if not own:
        return ANY
    if len(before) == len(own) == len(after) == 1:
        return _written(before[0], own[0], after[0], scheme)
    # An unknown neighbour matters only by whether it can be in one span with this token.
    unknown = [OUTSIDE, *(Tag(prefix, tag.type) for tag in own for prefix in "BIL")]
    triples = list(product(before or unknown, own, after or unknown))
    if source is not None:
        well_formed = [
            (a, b, c)
            for a, b, c in triples
            if may_follow(a, b, source) and may_follow(b, c, source)
        ]
        triples = well_formed or triples
    written = {_written(*triple, scheme) for triple in triples}
    return written.pop() if len(written) == 1 else written
