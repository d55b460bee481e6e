"""Predictions on raw text: lists of spans, which a notebook shows as highlighted text."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import isnan
from typing import SupportsIndex, overload

from skcrf._data.ragged import SequenceList
from skcrf._data.spans import Span
from skcrf._utils.exports import public

_TEXTS_SHOWN = 50
_CHARACTERS_SHOWN = 20_000
_TEXT_STYLE = (
    "white-space:pre-wrap;font-family:inherit;line-height:2;background:none;"
    "margin:6px 0;padding:0 8px;border-left:3px solid #8886"
)
_NOTE_STYLE = "margin:0 4px;font-weight:bold;white-space:nowrap"


@public("skcrf")
class TaggedText(list[Span]):
    """The spans of one text, in order. It is a list, and shows in a notebook as highlighted text.

    Parameters
    ----------
    spans : iterable of Span, default=()
    text : str, default=""
        The text that their offsets index. It is kept as the attribute ``text``.
    """

    def __init__(self, spans: Iterable[Span] = (), text: str = "") -> None:
        super().__init__(spans)
        self.text = text

    def _repr_html_(self) -> str:
        return _as_html([self])


@public("skcrf")
class TaggedTexts(SequenceList[TaggedText]):
    """A list with a `TaggedText` for each text.

    A notebook shows the first 50 texts. To see others, take a slice, which is of this class too.
    """

    @overload
    def __getitem__(self, key: SupportsIndex) -> TaggedText: ...
    @overload
    def __getitem__(self, key: slice) -> "TaggedTexts": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "TaggedText | TaggedTexts":
        if isinstance(key, slice):
            return TaggedTexts(super().__getitem__(key))
        return super().__getitem__(key)

    def _repr_html_(self) -> str:
        return _as_html(self)


def _as_html(texts: Sequence[TaggedText]) -> str:
    types = sorted({str(span.type) for spans in texts for span in spans})
    # Steps of 137 degrees, the golden angle, keep any number of hues apart.
    hues = {name: (210 + 137 * position) % 360 for position, name in enumerate(types)}
    # MathJax skips <pre>, so that a text with dollar signs stays text. HTML drops a line break
    # right after <pre>, so one is put there to protect any with which the text itself starts.
    # dir="auto" lets a text in Arabic or Hebrew run from right to left.
    parts = [
        f'<pre dir="auto" style="{_TEXT_STYLE}">\n{_highlighted(spans, hues)}</pre>'
        for spans in texts[:_TEXTS_SHOWN]
    ]
    if len(texts) > _TEXTS_SHOWN:
        parts.append(_more(len(texts) - _TEXTS_SHOWN, "texts"))
    page = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
    return page.encode(errors="backslashreplace").decode()  # UTF-8 has no lone surrogates.


def _highlighted(spans: TaggedText, hues: dict[str, int]) -> str:
    from html import escape  # Its table of entities would slow the start of a Tagger.

    text = spans.text
    shown = [span for span in spans if span.start < min(span.stop, _CHARACTERS_SHOWN)]
    starting = defaultdict(list)
    for span in shown:
        starting[span.start].append(span)
    borders = sorted({0, _CHARACTERS_SHOWN, *starting, *(span.stop for span in shown)})
    parts = []
    open_spans: list[Span] = []  # outermost first
    for start, stop in pairwise(borders):
        for span in sorted(starting[start], key=lambda span: -span.stop):
            # A translucent colour suits both light and dark themes, and shows the one below it.
            colour = f"background:hsla({hues[str(span.type)]},80%,55%,0.3);color:inherit"
            parts.append(f'<mark style="{colour};padding:2px 4px;border-radius:4px">')
            open_spans.append(span)
        parts.append(escape(text[start:stop]))
        while any(span.stop == stop for span in open_spans):
            _, _, kind, probability = span = open_spans.pop()
            if span.stop == stop:
                note = str(kind) if isnan(probability) else f"{kind} {probability:.2f}"
                parts.append(f'<small dir="ltr" style="{_NOTE_STYLE}">{escape(note)}</small>')
            else:  # Marks cannot cross, so this one is closed with the other, and opened again.
                starting[stop].append(span)
            parts.append("</mark>")
    n_hidden = len(text) - borders[-1]
    if n_hidden > 0:
        parts.append(_more(n_hidden, "characters"))
    return "".join(parts)


def _more(count: int, what: str) -> str:
    return f"<em>… and {count:,} more {what}</em>"
