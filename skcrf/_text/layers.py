"""Spans that overlap, as *layers* of spans that do not, and the way back.

A chain gives each token one tag, so each layer has a chain of its own. Layers are counted from the
inside: in "the king of France", "France" is in the first and the whole is in the second.

A span's layer thus depends on what lies within it, so the model may be sure of a span and not of
its layer. The span is in at most one, and so its probability is the sum of those in each.
"""

from collections.abc import Collection, Iterable

from skcrf._data.labels import ANY
from skcrf._data.spans import Chunk, Span, overlap_test
from skcrf._utils.typing import Label

# The spans that a layer chooses in a text, and those that it finds likely, which may overlap.
Candidates = tuple[list[Span], list[Span]]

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


def summed(layers: Collection[Candidates], least: float) -> list[Span]:
    """Sum each span's probability over the layers. Keep it if one chose it, or it has `least`."""
    totals: dict[tuple[int, int, Label], float] = {}
    for best, likely in layers:
        for key, probability in {span[:3]: span.probability for span in best + likely}.items():
            totals[key] = totals.get(key, 0) + probability
    chosen = {span[:3] for best, _ in layers for span in best}
    # Each layer is trained by itself, so together they may claim more than all. NaN stays NaN.
    return [
        Span(*key, min(total, 1.0))
        for key, total in totals.items()
        if key in chosen or total >= least
    ]


def settled(
    predicted: list[Span], known: list[Chunk], once: Collection[Label], may_nest: bool
) -> list[Span]:
    """Return the `known` spans of a text and the `predicted` ones that agree with them, in order.

    Of the predicted spans of a type in `once`, only the most probable stays, and none beside a
    known one. A predicted span also gives way to a known one that it overlaps, unless spans
    `may_nest`, the two differ in type, and one lies strictly within the other.
    """
    kept = [Span(*span, 1.0) for span in known]
    spent_types = {span.type for span in known}
    overlaps_known = overlap_test(known)
    for span in sorted(predicted, key=lambda span: -span.probability):
        is_spent = span.type in once and span.type in spent_types
        gives_way = overlaps_known(span) and not (may_nest and _nests(span, known))
        if not (is_spent or gives_way):
            kept.append(span)
            spent_types.add(span.type)
    return sorted(kept, key=lambda span: (span.start, span.stop, str(span.type)))


def _nests(span: Span, others: Iterable[Chunk]) -> bool:
    """Return whether each that a span overlaps has another type, and lies within or around it."""
    return all(
        kind != span.type
        and (start, stop) != span[:2]
        and (start <= span.start < span.stop <= stop or span.start <= start < stop <= span.stop)
        for start, stop, kind in others
        if start < span.stop and span.start < stop
    )
