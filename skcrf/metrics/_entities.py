"""Read the entities of an entity metric's arguments, from tags or from spans with offsets."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, compress, pairwise
from typing import cast

import numpy as np

from skcrf._data.labels import ANY, Labels, as_list, check_spellings, plain, read_weights
from skcrf._data.ragged import iter_sequences, split
from skcrf._data.spans import (
    Chunk,
    Found,
    GivenSpan,
    check_reading,
    checked_span,
    find_spans,
    judged,
)
from skcrf._data.tags import (
    Tag,
    are_span_tags,
    check_all_typed,
    is_partial,
    parse_tag,
    parse_tags,
    plain_labels_error,
)
from skcrf._text.alignment import spans_in_text
from skcrf._text.tagged import TaggedText
from skcrf._utils.collector import collector_paused
from skcrf._utils.typing import Label, PartialLabel, SampleWeight
from skcrf.metrics._matching import Comparison, Entity, match_entities
from skcrf.metrics._pairs import aligned, as_lists, check_counted

Annotations = Iterable[Iterable[PartialLabel | GivenSpan]]  # tags, or spans
Sides = tuple[list[Entity], list[Entity]]  # the true entities, and the predicted ones


@collector_paused()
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
        entities = counted_entities(
            _chunks(true, texts, "y_true"), _chunks(predicted, texts, "y_pred")
        )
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


def counted_entities(
    true: Iterable[Iterable[Chunk]], predicted: Iterable[Iterable[Found]]
) -> Sides:
    """Return the true and the predicted entities, except where nobody annotated the text."""
    true_entities: list[Entity] = []
    predicted_entities: list[Entity] = []
    for index, (spans, guesses) in enumerate(zip(true, predicted, strict=True)):
        annotated, guessed = judged(spans, guesses)
        true_entities += [Entity(index, *span) for span in annotated]
        predicted_entities += [Entity(index, span.start, span.stop, span.type) for span in guessed]
    return true_entities, predicted_entities


def _chunks(y: list[list[object]], texts: Sequence[object], name: str) -> Iterator[list[Chunk]]:
    """Check each sequence's spans. With its text, they are read as `SpanTagger` reads them."""
    takes_any = name == "y_true"  # A prediction cannot leave text unknown.
    for index, (spans, text) in enumerate(zip(y, texts, strict=True)):
        if isinstance(text, str):
            yield spans_in_text(cast(list[GivenSpan], spans), text, index, name, takes_any)
            continue
        chunks = []
        for position, span in enumerate(spans):
            place = f"{name}[{index}][{position}]"
            advice = "Give spans on both sides, or tags on both."
            start, stop, kind = checked_span(span, place, advice, takes_any)
            if 0 <= start < stop:
                chunks.append(Chunk(int(start), int(stop), kind if kind is ANY else plain(kind)))
            elif kind is not ANY or start != stop:
                raise ValueError(f"{place} is {span!r:.80}, but must have 0 <= start < stop.")
        yield chunks


def _from_tags(true: Labels, predicted: Labels, strict: str | None, runs: bool) -> Sides:
    """Return the true and the predicted entities, except where unknown labels leave doubt."""
    check_counted(true.is_exact)
    is_unknown = ~true.is_exact[true.codes]
    sides = _parsed(true, strict, runs), _parsed(predicted, strict, runs)
    rows = zip(*sides, pairwise(true.offsets.tolist()), strict=True)
    true_entities: list[Entity] = []
    predicted_entities: list[Entity] = []
    for index, (tags, guesses, (start, stop)) in enumerate(rows):
        unknown = set(is_unknown[start:stop].nonzero()[0].tolist())
        entities = _entities(index, tags, strict, tags, unknown)
        true_entities += entities
        if guesses != tags:  # A good model gets most sequences right.
            entities = _entities(index, guesses, strict, tags, unknown)
        predicted_entities += entities
    if not runs:
        known = set(compress(true.values, true.is_exact))
        seen = known.union(predicted.values)
        name = "y_true, with y_pred,"
        check_all_typed(seen, name)
        # Letters may be plain labels. One alone may be all that a small fold shows of a scheme.
        are_letters = len(seen - {"O"}) > 1 and all(len(str(label)) == 1 for label in seen)
        if are_letters and not (strict or are_span_tags(known) or are_span_tags(seen)):
            raise plain_labels_error(name, seen)
    return true_entities, predicted_entities


def _parsed(y: Labels, strict: str | None, runs: bool) -> list[list[Tag]]:
    """Return the tags of each sequence, in which an unknown label is outside all spans."""
    labels = ["O" if is_partial(entry) else entry for entry in y.values]
    try:
        tags = parse_tags(labels, y.name, strict, runs)
    except ValueError:  # Each sequence is then parsed alone, to name the place.
        for index, own in enumerate(y._replace(values=labels).to_lists()):
            parse_tags(own, f"{y.name}[{index}]", strict, runs)
        raise
    return split(np.fromiter(tags, object)[y.codes].tolist(), y.offsets)


def _entities(
    index: int, tags: list[Tag], strict: str | None, true: list[Tag], unknown: Set[int]
) -> list[Entity]:
    """Return a sequence's entities whose `true` tags are known, and may join no `unknown` one."""
    return [
        Entity(index, start, stop, kind)
        for start, stop, kind in find_spans(tags, strict)
        if not unknown
        or (
            unknown.isdisjoint(range(start, stop))
            and not (start - 1 in unknown and true[start].prefix in "IL")
            and not (stop in unknown and true[stop - 1].prefix in "BI")
        )
    ]


def _check_types(labels: list[Label], entries: Iterable[object], types: Set[Label]) -> None:
    """Refuse a tag among the `labels` to score, even one that these `entries` happen to lack."""
    tags = {entry for entry in entries if not is_partial(entry)}
    types = types | {tag.type for tag in map(parse_tag, tags) if tag}
    for label in labels:
        tag = parse_tag(label)
        if tag and label not in types and (label in tags or are_span_tags([label])):
            example = f" ({tag.type!r}, not {label!r})" if tag.type else ""
            raise ValueError(f"labels must list entity types{example}, found the tag {label!r}.")
