"""From the offsets that an annotation tool wrote to indices of a Python string.

A *count* is a way to number the places in a text. Python counts code points. Another count is the
set of its departures from that one:

    utf-16   A character beyond U+FFFF, such as an emoji, is two units, as in JavaScript.
    lf       CR LF is one character.
    nfc      A letter and the accents that compose with it are one character.
    no-bom   A byte-order mark at the start is not counted.

Every span is read in every count that could make a difference to its file. The counts are then
ranked, by these criteria in turn:

1. The count that the user gave comes first.
2. A count misses few quotations: in the span's own text, and then in the file.
3. It is the count that the tool is known to use, or that the file names.
4. It gives the file few *oddities*, which are ends of spans inside words or on blanks.

A span takes the best count, or if it has a quotation, the best of those that fit it. If several
are as good and give different spans, that is an error.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple
from unicodedata import is_normalized

from skcrf._text.characters import kinds_of
from skcrf._text.tokenizer import Offsets, trimmed
from skcrf._utils.files import Spelling
from skcrf._utils.unicode import normalized
from skcrf.datasets._readers.documents import DISCONTINUOUS, SKIPPED, Document, RawSpan, Report

TextSpan = tuple[int, int, str]  # start, stop and type
Fragments = tuple[Offsets, ...]  # what a span covers: nothing, one stretch of text, or several
Count = frozenset[str]  # its departures from code points

# The counts by the names that `offsets=` takes, with those that depart least first.
COUNTS: dict[str, Count] = {
    "+".join([unit, *others]): frozenset([unit, *others]) - {"code-points"}
    for n_others in range(4)
    for others in combinations(("lf", "nfc", "no-bom"), n_others)
    for unit in ("code-points", "utf-16")
}
_NOWHERE = -1  # the index of an offset that lies outside the text, or inside a character
# The kinds, as `kinds_of` writes them, of two characters of one word. A script without spaces is
# not among them, since a word may end anywhere in it.
_JOINED = re.compile("[wm]w|[^s][mvj]")
_HANGUL = re.compile("[가-힣\u1100-\u1112]")


class _Fit(NamedTuple):
    """How a raw span fits its text in one count."""

    fragments: Fragments | None  # None if they are outside the text, or miss the quotation
    n_oddities: int
    is_misquoted: bool = False


def resolve_spans(
    documents: list[Document], offsets: str, spell: Spelling, report: Report
) -> Iterator[tuple[Document, list[TextSpan]]]:
    """Yield each document of one file with its sorted spans, which have no blanks at the edges."""
    relevant = frozenset().union(*map(_departures, documents))
    counts = {name: count for name, count in COUNTS.items() if count <= relevant}
    given = COUNTS[offsets] & relevant if offsets in COUNTS else None
    file_fits = [_fits(document, counts) for document in documents]
    claims = {document.known_count for document in documents}
    known = COUNTS.get(claims.pop()) if len(claims) == 1 else None
    file_ranks = {
        name: (
            sum(fit.is_misquoted for fits in file_fits for fit in fits[name]),
            known is not None and count != known & relevant,
            sum(fit.n_oddities for fits in file_fits for fit in fits[name]),
        )
        for name, count in counts.items()
    }

    for document, fits in zip(documents, file_fits, strict=True):
        ranks = {
            name: (count != given, sum(fit.is_misquoted for fit in fits[name]), *file_ranks[name])
            for name, count in counts.items()
        }
        spans: set[TextSpan] = set()
        for i, span in enumerate(document.spans):
            options = {name: fits[name][i].fragments for name in counts}
            with report.at(span.place):
                fragments = _best(document.text, span, options, ranks, spell) if span.type else ()
                spans.update((start, stop, span.type) for start, stop in fragments)
                if len(fragments) != 1:
                    report.warnings[DISCONTINUOUS if fragments else SKIPPED].append(span.place)
        yield document, sorted(spans)


def _departures(document: Document) -> Count:
    """Return the departures that could move a span of this document."""
    text = document.text if document.spans else ""
    matters = {
        "utf-16": not text.isascii() and max(text) > "\uffff",
        "lf": "\r\n" in text,
        "nfc": not is_normalized("NFC", text),
        "no-bom": text.startswith("\ufeff"),
    }
    return frozenset(filter(matters.get, matters))


def _fits(document: Document, counts: dict[str, Count]) -> dict[str, list[_Fit]]:
    """Fit the spans in each count. Counts that are the same for this text share the work."""
    text = document.text
    departures = _departures(document)
    # In a script without spaces, whose kind is "c", a shifted span looks like any other. An
    # annotator's stray blank would then be the only oddity, and would speak for the wrong count.
    are_blanks_odd = "c" not in kinds_of(text)
    distinct = {}
    for count in {count & departures for count in counts.values()}:
        indices = _indices(text, count)
        distinct[count] = [_fit(text, span, indices, are_blanks_odd) for span in document.spans]
    return {name: distinct[count & departures] for name, count in counts.items()}


def _indices(text: str, count: Count) -> Sequence[int]:
    """Return the index that each offset stands for."""
    if not count:
        return range(len(text) + 1)
    # These characters have no offset of their own.
    uncounted = {0} if "no-bom" in count else set()
    if "lf" in count:  # A line end that Windows has converted twice is CR CR LF.
        uncounted.update(match.end() for match in re.finditer("\r(?=\r?\n)", text))
    if "nfc" in count:
        uncounted.update(index for index in range(len(text)) if _composes(text, index))
    indices = []
    for index, character in enumerate(text):
        if index not in uncounted:
            is_pair = "utf-16" in count and character > "\uffff"
            indices += [index, _NOWHERE] if is_pair else [index]
    return [*indices, len(text)]


def _composes(text: str, index: int) -> bool:
    """Whether NFC joins this character to those before it. A letter has at most four parts."""
    before = text[max(index - 3, 0) : index]
    return len(normalized("NFC", before + text[index])) == len(normalized("NFC", before))


def _fit(text: str, span: RawSpan, indices: Sequence[int], are_blanks_odd: bool) -> _Fit:
    edges = [
        indices[offset] if 0 <= offset < len(indices) else _NOWHERE
        for offset in (span.start, *span.gaps, span.stop)
    ]
    pieces = list(zip(edges[::2], edges[1::2], strict=True))
    words = " ".join(text[start:stop] for start, stop in pieces)
    is_inside = all(0 <= start <= stop for start, stop in pieces)
    if not is_inside or (span.quote and not _is_quoted(words, span.quote)):
        # A span that does not fit at all is worse than one with two odd ends.
        return _Fit(None, n_oddities=3, is_misquoted=bool(span.quote))
    fragments = _joined(text, pieces)
    if not fragments:
        return _Fit((), n_oddities=are_blanks_odd)
    start = min(edges)
    stop = max(edges)
    first, last = trimmed(text, start, stop)
    has_odd_start = (are_blanks_odd and first > start) or _is_in_word(text, first)
    # Korean joins a particle to the end of most names.
    stops_in_word = _is_in_word(text, last) and not _HANGUL.match(text, last)
    # One space at the end says nothing, since a double click selects it with its word.
    has_odd_stop = stops_in_word or (are_blanks_odd and text[last:stop] not in ("", " "))
    return _Fit(fragments, n_oddities=has_odd_start + has_odd_stop)


def _joined(text: str, pieces: list[Offsets]) -> Fragments:
    """Trim the pieces of a span, and join those with only blanks between, as at a line break."""
    fragments: list[Offsets] = []
    for start, stop in sorted(trimmed(text, *piece) for piece in pieces):
        if start == stop:
            continue
        if fragments and set(kinds_of(text[fragments[-1][1] : start])) <= {"s"}:
            start, earlier_stop = fragments.pop()
            stop = max(stop, earlier_stop)
        fragments.append((start, stop))
    return tuple(fragments)


def _is_in_word(text: str, index: int) -> bool:
    return bool(_JOINED.fullmatch(kinds_of(text[index - 1 : index + 1])))


def _is_quoted(words: str, quote: str) -> bool:
    return words == quote or _letters(words) == _letters(quote)


def _letters(words: str) -> str:
    r"""Leave out white space, which quotations collapse, or write as the two characters \n."""
    return "".join(normalized("NFC", words).replace("\\n", "").split())


def _best(
    text: str,
    span: RawSpan,
    options: dict[str, Fragments | None],
    ranks: Mapping[str, tuple[int, ...]],
    spell: Spelling,
) -> Fragments:
    """Return the span's fragments in the counts of the lowest rank, which must agree.

    `options` and `ranks` go by the name of the count.
    """
    names = [name for name in options if span.quote and options[name] is not None] or list(options)
    lowest = min(ranks[name] for name in names)
    best = {name: options[name] for name in names if ranks[name] == lowest}
    if len(set(best.values())) > 1:
        choices = ", ".join(
            f"{spell(offsets=name)} gives {' '.join(text[a:b] for a, b in fragments or ())!r:.60}"
            for name, fragments in best.items()
        )
        raise ValueError(
            f"{_described(text, span)} can be counted in ways that fit the file equally well: "
            f"{choices}. Pass the one that is right: doccano counts in UTF-16, and Python in code "
            "points."
        )
    name, fragments = best.popitem()
    if fragments is None:
        counted = f", counted as by {spell(offsets=name)}," if len(options) > 1 else ""
        raise ValueError(f"{_described(text, span)}{counted} {_misfit(text, span)}")
    return fragments


def _described(text: str, span: RawSpan) -> str:
    return f"in {text[:40]!r}, the {span.type} span from {span.start} to {span.stop}"


def _misfit(text: str, span: RawSpan) -> str:
    """Return the cause and the remedy for a span that is nowhere in its text."""
    if span.quote and 0 <= span.start <= span.stop <= len(text):
        cause = f"quotes {span.quote!r:.80}, but the text has {text[span.start : span.stop]!r:.80}"
    else:
        cause = f"must have 0 <= start < end <= {len(text)}, and may not split a character"
    return f"{cause}. Correct the span, or restore the text if it was edited after annotation."
