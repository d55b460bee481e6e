"""Spans that overlap, as *layers* of spans that do not, and the way back.

A chain gives each token one tag, so each layer has a chain of its own. Layers are counted from the
inside: in "the king of France", "France" is in the first and the whole is in the second.
"""

from collections.abc import Collection, Iterable

from skcrf._data.labels import ANY
from skcrf._data.spans import Chunk, Span, overlap_test
from skcrf._utils.typing import Label

MOST_LAYERS = 32  # Each costs a fit. Real annotations seldom have more than five.


def in_layers(spans: list[Chunk], overlaps: str, place: str) -> list[list[Chunk]]:
    """Give each span to the first layer in which it overlaps none. There is at least one layer.

    The shortest span goes first, or for ``overlaps="longest"`` the longest, and then only one layer
    is kept. Spans of type ANY are in no layer. Errors call the spans `place`.
    """
    sign = -1 if overlaps == "longest" else 1
    typed = [span for span in spans if span.type is not ANY]
    length = max((span.stop for span in typed), default=0)
    layers: list[list[Chunk]] = [[]]
    covers = [bytearray(length)]  # For each layer, this is 1 at the characters of its spans.
    for span in sorted(typed, key=lambda span: sign * (span.stop - span.start)):
        start, stop, _ = span
        depth = 0
        while depth < len(layers) and covers[depth].find(1, start, stop) >= 0:
            depth += 1
        if depth == len(layers):
            if overlaps == "longest":
                continue
            if depth == MOST_LAYERS:
                raise ValueError(
                    f"{place} has spans that overlap more than {MOST_LAYERS} deep, such as "
                    f"{span[:]}. Remove some, or set overlaps='longest'."
                )
            layers.append([])
            covers.append(bytearray(length))
        layers[depth].append(span)
        covers[depth][start:stop] = b"\1" * (stop - start)
    return list(map(sorted, layers))


def merged(layers: list[list[Span]], known: list[Chunk], once: Collection[Label]) -> list[Span]:
    """Return the `known` spans of a text and those that its layers predict, each once and in order.

    Of the predicted spans of a type in `once`, only the most probable stays, and none beside a
    known one. A predicted span also gives way to a known one that it overlaps, unless there are
    several layers and one of the two lies strictly within the other.
    """
    kept = {span[:]: Span(*span, 1.0) for span in known}
    spent_types = {span.type for span in known}
    overlaps_known = overlap_test(known)
    predicted = [span for layer in layers for span in layer]
    for span in sorted(predicted, key=lambda span: -span.probability):
        is_spent = span.type in once and span.type in spent_types
        gives_way = overlaps_known(span) and (len(layers) == 1 or _clashes(span, known))
        if not (is_spent or gives_way):
            kept.setdefault(span[:3], span)
            spent_types.add(span.type)
    return sorted(kept.values(), key=lambda span: (span.start, span.stop, str(span.type)))


def _clashes(span: Span, others: Iterable[Chunk]) -> bool:
    """Return whether a span crosses one of the others, or has the same offsets."""
    return any(
        start < span.start < stop < span.stop
        or span.start < start < span.stop < stop
        or (start, stop) == span[:2]
        for start, stop, _ in others
    )
