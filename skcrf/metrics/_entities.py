"""Read the entities of an entity metric's arguments, from tags or from spans with offsets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain

import numpy as np

from skcrf._data.labels import ANY, as_list, check_spellings, plain, read_weights
from skcrf._data.ragged import iter_sequences
from skcrf._data.spans import Chunk, GivenSpan, check_reading, checked_span, find_spans, judged
from skcrf._data.tags import (
    Tag,
    are_span_tags,
    check_all_typed,
    is_partial,
    parse_tag,
    parse_tags,
    plain_labels_error,
)
from skcrf._text.tagged import TaggedText
from skcrf._text.tokenizer import trimmed
from skcrf._utils.typing import Label, PartialLabel, SampleWeight
from skcrf.metrics._matching import Comparison, Entity, match_entities
from skcrf.metrics._pairs import LabelLists, aligned, as_lists, check_counted

Annotations = Iterable[Iterable[PartialLabel | GivenSpan]]  # tags, or spans


def compare(
    y_true: Annotations,
    y_pred: Annotations,
    strict: str | None,
    runs: bool,
    labels: Iterable[Label] | None = None,
    sample_weight: SampleWeight = None,
    X: Iterable[Sequence[object]] | None = None,
) -> Comparison:
    """Check the arguments of an entity metric, and match the entities."""
    check_reading(strict, runs)
    y_pred = list(iter_sequences(y_pred, "y_pred"))
    true, predicted = as_lists(
        map(_ordered, iter_sequences(y_true, "y_true")), map(_ordered, y_pred)
    )
    texts: list[Sequence[object] | None]
    if X is None:  # A SpanTagger's predictions carry their texts.
        texts = [(row.text or None) if isinstance(row, TaggedText) else None for row in y_pred]
    else:
        texts = list(iter_sequences(X, "X"))
    if len(texts) != len(true):
        raise ValueError(f"X has {len(texts)} sequences but y_true has {len(true)}.")
    if labels is not None:
        labels = as_list(labels, "labels", "Wrap a single type in a list.")

    # The first entry tells spans from tags. If all sequences are empty, they are without spans.
    first = next(chain(*true, *predicted), ())
    has_offsets = bool(true) and isinstance(first, tuple | list | Mapping | np.ndarray)
    if has_offsets:
        entities = _from_spans(true, predicted, texts)
    else:
        entities = _from_tags(*aligned(true, predicted), strict, runs)
    types = {entity.type for entity in chain(*entities)}
    if has_offsets:
        if len({isinstance(kind, str) for kind in types}) > 1:
            raise TypeError("Some types of the spans are strings and some are not. Use one kind.")
        check_spellings(sorted(types))
    if labels and not runs:
        _check_types(labels, [] if has_offsets else chain(*true, *predicted), types)

    weights = None
    if sample_weight is not None:
        # A sequence of spans has no tokens to weigh, so it counts as one token.
        weights = read_weights(sample_weight, [1 if has_offsets else len(row) for row in true])
        if has_offsets:
            weights = [weight.reshape(()) for weight in weights]
    return Comparison(match_entities(*entities), weights, labels, texts)


def _ordered(row: Iterable[object]) -> Iterable[object]:
    """Spans carry their places, so unlike tags they may come as a set."""
    return list(row) if isinstance(row, Set) and all(isinstance(x, tuple) for x in row) else row


def _from_spans(
    true: list[list[object]], predicted: list[list[object]], texts: Sequence[object]
) -> tuple[set[Entity], set[Entity]]:
    """Return the true and the predicted entities, except where nobody annotated the text."""
    sides: tuple[set[Entity], set[Entity]] = set(), set()
    for index, (spans, guesses, text) in enumerate(zip(true, predicted, texts, strict=True)):
        counted = judged(
            _chunks(spans, f"y_true[{index}]", text, takes_any=True),
            _chunks(guesses, f"y_pred[{index}]", text, takes_any=False),
        )
        for found, own in zip(sides, counted, strict=True):
            found.update(Entity(index, *span) for span in own)
    return sides


def _chunks(spans: Iterable[object], name: str, text: object, takes_any: bool) -> Iterator[Chunk]:
    """Check spans. Where their text is known they are trimmed, as `SpanTagger` trims them."""
    for position, span in enumerate(spans):
        place = f"{name}[{position}]"
        advice = "Give spans on both sides, or tags on both."
        start, stop, kind = checked_span(span, place, advice, takes_any)
        if not 0 <= start <= stop or (start == stop and kind is not ANY):
            raise ValueError(f"{place} is {span!r:.80}, but must have 0 <= start < stop.")
        if isinstance(text, str):
            is_outside = stop > len(text)
            if not is_outside:
                start, stop = trimmed(text, start, stop)
            if is_outside or (start == stop and kind is not ANY):
                raise ValueError(
                    f"{place} is {span!r:.80}, which is blank or ends outside its text, "
                    f"{text!r:.60}, of length {len(text)}. Correct it, or pass the texts "
                    "that the spans belong to, in the same order."
                )
        if start < stop:
            yield Chunk(int(start), int(stop), kind if kind is ANY else plain(kind))


def _from_tags(
    true: LabelLists, predicted: LabelLists, strict: str | None, runs: bool
) -> tuple[set[Entity], set[Entity]]:
    """Return the true and the predicted entities, except where unknown labels leave doubt."""
    sides: tuple[set[Entity], set[Entity]] = set(), set()
    for index, (labels, guesses) in enumerate(zip(true, predicted, strict=True)):
        unknown = {position for position, label in enumerate(labels) if is_partial(label)}
        labels = ["O" if position in unknown else label for position, label in enumerate(labels)]
        true_tags = parse_tags(labels, f"y_true[{index}]", strict, runs)
        predicted_tags = parse_tags(guesses, f"y_pred[{index}]", strict, runs)
        for found, tags in zip(sides, (true_tags, predicted_tags), strict=True):
            for span in find_spans(tags, strict):
                if _can_judge(true_tags, unknown, span.start, span.stop):
                    found.add(Entity(index, span.start, span.stop, span.type))
    known = {label for label in chain(*true) if not is_partial(label)}
    check_counted(len(known))
    if not runs:
        seen = known.union(*predicted)
        name = "y_true, with y_pred,"
        check_all_typed(seen, name)
        # Letters may be plain labels. One alone may be all that a small fold shows of a scheme.
        are_letters = len(seen - {"O"}) > 1 and all(len(str(label)) == 1 for label in seen)
        if are_letters and not (strict or are_span_tags(known) or are_span_tags(seen)):
            raise plain_labels_error(name, seen)
    return sides


def _can_judge(tags: Sequence[Tag], unknown: Set[int], start: int, stop: int) -> bool:
    """Whether the tags from `start` to `stop` are known, and none may join an unknown one."""
    return (
        unknown.isdisjoint(range(start, stop))
        and not (start - 1 in unknown and tags[start].prefix in "IL")
        and not (stop in unknown and tags[stop - 1].prefix in "BI")
    )


def _check_types(labels: list[Label], entries: Iterable[object], types: Set[Label]) -> None:
    """Refuse a tag among the `labels` to score, even one that these `entries` happen to lack."""
    tags = {entry for entry in entries if not is_partial(entry)}
    types = types | {tag.type for tag in map(parse_tag, tags) if tag}
    for label in labels:
        tag = parse_tag(label)
        if tag and label not in types and (label in tags or are_span_tags([label])):
            example = f" ({tag.type!r}, not {label!r})" if tag.type else ""
            raise ValueError(f"labels must list entity types{example}, found the tag {label!r}.")
