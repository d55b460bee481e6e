"""Spans of characters as users give them, and the tags that stand for them."""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeAlias

from skcrf._data.labels import ANY, check_spellings, plain
from skcrf._data.ragged import is_ordered
from skcrf._data.spans import Chunk, GivenSpan, checked_span, span_tags
from skcrf._data.tags import SCHEMES, STRICT_SCHEMES
from skcrf._text.layers import in_layers
from skcrf._text.tokenizer import TokenizedText, trimmed
from skcrf._utils.typing import Label
from skcrf._utils.warning import warn

GivenSpans: TypeAlias = Iterable[Iterable[GivenSpan]]
Tags: TypeAlias = list[object]  # For each token of a text, this has a tag, a set of tags or ANY.

_EXAMPLES_SHOWN = 5


def read_spans(spans: GivenSpans, texts: list[str], name: str = "spans") -> list[list[Chunk]]:
    """Check the spans of each text, and return them in order, each once, without edge blanks."""
    if getattr(spans, "columns", None) is not None or not is_ordered(spans):
        raise TypeError(f"{name} must have a list of spans for each text, found {spans!r:.80}.")
    given = list(spans)
    if len(given) != len(texts):
        raise ValueError(
            f"There are {len(texts)} texts but {len(given)} entries in {name}. Give a list of "
            "spans for each text, which is [] if it has none."
        )
    found = [spans_in_text(own, texts[index], index, name) for index, own in enumerate(given)]
    types = [span.type for own in found for span in own if span.type is not ANY]
    for other in types:
        if type(other) is not type(types[0]):
            raise TypeError(
                f"{name} has the types {types[0]!r} and {other!r}. Make them all strings."
            )
    check_spellings(dict.fromkeys(types))
    return found


def spans_in_text(
    spans: Iterable[GivenSpan], text: str, index: int, name: str, takes_any: bool = True
) -> list[Chunk]:
    """Do the work of `read_spans` for ``texts[index]``."""
    if not is_ordered(spans) and not isinstance(spans, set | frozenset):
        raise TypeError(
            f"{name}[{index}] must be a list of (start, stop, type), found {spans!r:.80}. Give [] "
            "for a text without spans."
        )
    found = set()
    for position, span in enumerate(spans):
        place = f"{name}[{index}][{position}]"
        advice = "Give a list of spans for each text."
        start, stop, kind = checked_span(span, place, advice, takes_any)
        if not 0 <= start <= stop <= len(text) or (start == stop and kind is not ANY):
            raise ValueError(
                f"{place} is {span!r:.80}, but texts[{index}], {text!r:.60}, needs 0 <= start < "
                f"stop <= {len(text)}. Give offsets such that text[start:stop] is the span: count "
                "characters, not bytes or UTF-16 units, and leave the text as it was annotated."
            )
        start, stop = trimmed(text, int(start), int(stop))
        if start == stop and kind is ANY:  # The gap between two annotated parts may be blank.
            continue
        if start == stop or kind == "":
            lacks = "covers only blanks" if start == stop else "has an empty type"
            raise ValueError(
                f"{place} is {span!r:.80}, which {lacks} in texts[{index}], {text!r:.60}. Correct "
                "it or remove it."
            )
        found.add(Chunk(start, stop, kind if kind is ANY else plain(kind)))
    return sorted(found, key=lambda span: (span.start, span.stop, str(span.type)))


def best_scheme(annotated: Iterable[tuple[TokenizedText, list[Chunk]]], overlaps: str) -> str:
    """Return "bioes" if spans are learned nested or cover most of the annotated text, else "bio".

    Only there do tags for the ends of spans steadily repay their cost.
    """
    excess = 0
    for text, own in annotated:
        marks = bytearray(len(text.text))  # It is 0 outside, 1 where unknown, and 2 in a span.
        for start, stop, kind in sorted(own, key=lambda span: span.type is not ANY):
            if overlaps == "nested" and marks.find(2, start, stop) >= 0:
                return "bioes"
            marks[start:stop] = (b"\1" if kind is ANY else b"\2") * (stop - start)
        excess += marks.count(2) - marks.count(0)
    return "bioes" if excess > 0 else "bio"


def as_tags(
    texts: list[TokenizedText], spans: list[list[Chunk]], scheme: str, overlaps: str
) -> list[list[Tags]]:
    """Return the tags by layer, text and token. Warn of the spans that had to change."""
    layers = [in_layers(own, overlaps, f"spans[{index}]") for index, own in enumerate(spans)]
    tags: list[list[Tags]] = [[] for _ in max(layers, key=len)]
    changed = []
    lost = []
    for index, (text, own) in enumerate(zip(texts, spans, strict=True)):
        if len(tags) > 1:
            _refuse_unknown_within(own, index)
        background: Tags = ["O"] * len(text.starts)
        for tokens in (text.touched(start, stop) for start, stop, kind in own if kind is ANY):
            background[tokens.start : tokens.stop] = [ANY] * len(tokens)
        for by_text in tags:
            by_text.append(background.copy())
        for by_text, layer in zip(tags, layers[index], strict=False):
            for (start, stop, kind), claimed in _with_tokens(layer, text):
                example = f"  texts[{index}][{start}:{stop}], {text.text[start:stop]!r:.60}, is"
                if not claimed:
                    lost.append(f"{example} left without a token")
                    continue
                first = claimed[0]
                last = claimed[-1]
                by_text[index][first : last + 1] = span_tags(kind, len(claimed), scheme)
                if (text.starts[first], text.stops[last]) != (start, stop):
                    learned = text.text[text.starts[first] : text.stops[last]]
                    changed.append(f"{example} learned as {learned!r:.60}")
    if changed or lost:
        warn(_describe_misfits(changed, lost, sum(map(len, spans))))
    if scheme == "bio" and any(span.type is ANY for own in spans for span in own):
        for by_text in tags:
            _close_spans(by_text, {"O"}.union(*by_text) - {ANY})
    return tags


def _refuse_unknown_within(spans: list[Chunk], index: int) -> None:
    for start, stop, _ in (span for span in spans if span.type is ANY):
        for span in spans:
            is_around = span.start <= start < stop <= span.stop and span[:2] != (start, stop)
            if is_around and span.type is not ANY:
                raise ValueError(
                    f"texts[{index}][{start}:{stop}] is marked ANY within the span {span[:]}, "
                    "whose layer depends on the spans that it holds. Annotate those, or give that "
                    "span the type ANY too."
                )


def known_tags(
    texts: list[TokenizedText], known: list[list[Chunk]], classes: list[Label]
) -> list[Tags]:
    """Return the tags of the outermost known spans for which `classes` has any, and else ANY."""
    prefixes = {str(tag)[0] for tag in classes} - {"O"}
    scheme = next((name for name in STRICT_SCHEMES if prefixes <= set(SCHEMES[name])), "bio")
    tags = []
    for text, own in zip(texts, known, strict=True):
        own_tags: Tags = [ANY] * len(text.starts)
        [outermost] = in_layers(own, "longest", "known")
        for span, claimed in _with_tokens(outermost, text):
            if claimed and set(written := span_tags(span.type, len(claimed), scheme)) <= {*classes}:
                own_tags[claimed[0] : claimed[-1] + 1] = written
        tags.append(own_tags)
    if scheme == "bio":
        _close_spans(tags, classes)
    return tags


def _close_spans(tags: list[Tags], classes: Collection[object]) -> None:
    """BIO does not mark a span's end, so keep an unknown token after a span from continuing it."""
    openers = frozenset(tag for tag in classes if not str(tag).startswith("I"))
    for own in tags:
        for token, previous in enumerate(own[:-1], start=1):
            if own[token] is ANY and isinstance(previous, str) and previous != "O":
                own[token] = openers


def _with_tokens(layer: list[Chunk], text: TokenizedText) -> Iterator[tuple[Chunk, list[int]]]:
    """Give each span the tokens that it touches. A shared one goes to whichever has most of it."""
    tokens: list[list[int]] = [[] for _ in layer]
    # For each token so far: the most characters that a span covers, and that span's list above.
    claims: dict[int, tuple[int, list[int]]] = {}
    for (start, stop, _), own in zip(layer, tokens, strict=True):
        for token in text.touched(start, stop):
            covered = min(stop, text.stops[token]) - max(start, text.starts[token])
            if token not in claims or covered > claims[token][0]:
                claims[token] = covered, own
    for token, (_, own) in claims.items():
        own.append(token)
    return zip(layer, tokens, strict=True)


def _describe_misfits(changed: list[str], lost: list[str], n_spans: int) -> str:
    """Return the warning for spans that the tokens cannot express, given a line for each."""
    examples = lost[:2] + changed + lost[2:]  # In this order, the first few show both kinds.
    but_for_lost = f", but for {len(lost):,} that have no token of their own" if lost else ""
    return (
        f"{len(examples):,} of {n_spans:,} spans do not start and stop at the borders of tokens. "
        f"They are learned as the whole tokens that they touch{but_for_lost}. Correct their "
        "offsets, or train a SpanTagger with a tokenizer that splits there.\n"
    ) + "\n".join(examples[:_EXAMPLES_SHOWN])
