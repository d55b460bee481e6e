"""From the offsets that an annotation tool wrote to indices of a Python string.

A *count* is a way to number the places in a text. Python counts code points. Another count is the
set of its departures from that one:

    utf-16   A character beyond U+FFFF, such as an emoji, is two units, as in JavaScript.
    lf       CR LF is one character.
    nfc      A letter and the accents that compose with it are one character.
    no-bom   A byte-order mark at the start is not counted.

Every span is placed in every count that could make a difference to its file. Where they disagree,
the counts are ranked, by these criteria in turn:

1. The count that the user gave comes first.
2. A count misses few quotations: in the span's own text, and then in the file.
3. It is the count that the tool is known to use, or that the file names.
4. It gives the file few *oddities*, which are ends of spans inside words or on blanks.

A span takes the best count, or if it has a quotation, the best of those that fit it. If several
are as good and give different spans, that is an error.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, combinations
from unicodedata import is_normalized

from skcrf._text.characters import kinds_of
from skcrf._text.tokenizer import Offsets, trimmed
from skcrf._utils.files import spell
from skcrf._utils.unicode import normalized
from skcrf.datasets._readers.documents import (
    DISCONTINUOUS,
    SKIPPED,
    Document,
    Fragments,
    RawSpan,
    Report,
)

TextSpan = tuple[int, int, str]  # start, stop and type
Edges = Fragments | None  # a span's offsets as indices; None if outside the text or misquoted
Count = frozenset[str]  # its departures from code points
Ranks = dict[str, tuple[int, ...]]  # by the name of the count; the lowest is the best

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


def resolve_spans(
    documents: list[Document], offsets: str, report: Report
) -> Iterator[tuple[Document, list[TextSpan]]]:
    """Yield each document of one file with its sorted spans, which have no blanks at the edges."""
    departures = list(map(_departures, documents))
    relevant = frozenset().union(*departures)
    counts = {name: count for name, count in COUNTS.items() if count <= relevant}
    placings = [_placing(*own, counts) for own in zip(documents, departures, strict=True)]
    given = COUNTS[offsets] & relevant if offsets in COUNTS else None
    claims = {document.known_count for document in documents}
    known = COUNTS.get(claims.pop()) if len(claims) == 1 else None

    @cache
    def rank_in_file(name: str) -> tuple[int, bool, int]:
        edges = [placing[name] for placing in placings]
        is_unlike_tool = known is not None and counts[name] != known & relevant
        n_misquoted = sum(map(_n_misquoted, documents, edges))
        return n_misquoted, is_unlike_tool, sum(map(_n_oddities, documents, edges))

    for document, placing in zip(documents, placings, strict=True):
        ranks: Ranks = {}  # They are found only when a span is in doubt.
        spans: set[TextSpan] = set()
        for span, *options in zip(document.spans, *placing.values(), strict=True):
            edges = options[0] if span.type else ()
            if span.type and (edges is None or options.count(edges) < len(options)):
                ranks = ranks or {
                    name: (counts[name] != given, _n_misquoted(document, own), *rank_in_file(name))
                    for name, own in placing.items()
                }
                with report.at(span.place):
                    edges = _best(
                        document.text, span, dict(zip(counts, options, strict=True)), ranks
                    )
            fragments = _fragments(document.text, edges)
            for start, stop in fragments:
                spans.add((start, stop, span.type))
            if len(fragments) != 1:
                report.warnings[DISCONTINUOUS if fragments else SKIPPED].append(span.place)
        yield document, sorted(spans)


def _departures(document: Document) -> Count:
    """Return the departures that could move a span of this document."""
    text = document.text if document.spans else ""
    matters = {
        "utf-16": len(text.encode("utf-16-le", "surrogatepass")) > 2 * len(text),
        "lf": "\r\n" in text,
        "nfc": not is_normalized("NFC", text),
        "no-bom": text.startswith("\ufeff"),
    }
    return frozenset(filter(matters.get, matters))


def _placing(
    document: Document, departures: Count, counts: dict[str, Count]
) -> dict[str, list[Edges]]:
    """Return where the spans lie in each count. Counts that are the same here share the work."""
    placed = {}
    for count in {count & departures for count in counts.values()}:
        indices = _indices(document.text, count) if count else None
        placed[count] = [_edges(document.text, span, indices) for span in document.spans]
    return {name: placed[count & departures] for name, count in counts.items()}


def _edges(text: str, span: RawSpan, indices: dict[int, int] | None) -> Edges:
    """Return where a span lies. Without `indices`, its offsets are indices already."""
    edges = span.fragments
    if indices:
        edges = tuple((indices.get(a, _NOWHERE), indices.get(b, _NOWHERE)) for a, b in edges)
    for start, stop in edges:
        if not 0 <= start <= stop <= len(text):
            return None
    return None if span.quote and not _is_quoted(_words(text, edges), span.quote) else edges


def _indices(text: str, count: Count) -> dict[int, int]:
    """Return the index that each offset stands for."""
    widths = [1] * len(text)  # the units that each character counts for
    if "utf-16" in count:
        for match in re.finditer("[\U00010000-\U0010ffff]", text):
            widths[match.start()] = 2
    if "lf" in count:  # A line end that Windows has converted twice is CR CR LF.
        for match in re.finditer("\r(?=\r?\n)", text):
            widths[match.end()] = 0
    if "nfc" in count:
        widths = [0 if _composes(text, index) else width for index, width in enumerate(widths)]
    if "no-bom" in count:
        widths[0] = 0
    # Of several indices with one offset, the last stands.
    return {offset: index for index, offset in enumerate(accumulate(widths, initial=0))}


def _composes(text: str, index: int) -> bool:
    """Whether NFC joins this character to those before it. A letter has at most four parts."""
    before = text[max(index - 3, 0) : index]
    return len(normalized("NFC", before + text[index])) == len(normalized("NFC", before))


def _words(text: str, edges: Edges) -> str:
    return " ".join(text[start:stop] for start, stop in edges or ())


def _fragments(text: str, edges: Edges) -> Fragments:
    """Trim the pieces of a span, and join those with only blanks between, as at a line break."""
    fragments: list[Offsets] = []
    for start, stop in sorted(edges or ()):
        start, stop = trimmed(text, start, stop)
        if start == stop:
            continue
        if fragments and set(kinds_of(text[fragments[-1][1] : start])) <= {"s"}:
            start, earlier_stop = fragments.pop()
            stop = max(stop, earlier_stop)
        fragments.append((start, stop))
    return tuple(fragments)


def _n_misquoted(document: Document, placed: list[Edges]) -> int:
    pairs = zip(document.spans, placed, strict=True)
    return sum(edges is None for span, edges in pairs if span.quote)


def _n_oddities(document: Document, placed: list[Edges]) -> int:
    text = document.text
    # In a script without spaces, whose kind is "c", a shifted span looks like any other. An
    # annotator's stray blank would then be the only oddity, and would speak for the wrong count.
    are_blanks_odd = "c" not in kinds_of(text)
    total = 3 * placed.count(None)  # A span that does not fit is worse than one with two odd ends.
    for edges in filter(None, placed):
        start, _ = min(edges)
        _, stop = max(edges)
        first, last = trimmed(text, start, stop)
        if first == last:
            total += are_blanks_odd
            continue
        total += (are_blanks_odd and first > start) or _is_in_word(text, first)
        # Korean joins a particle to the end of most names.
        stops_in_word = _is_in_word(text, last) and not _HANGUL.match(text, last)
        # One space at the end says nothing, since a double click selects it with its word.
        total += stops_in_word or (are_blanks_odd and text[last:stop] not in ("", " "))
    return total


def _is_in_word(text: str, index: int) -> bool:
    return bool(_JOINED.fullmatch(kinds_of(text[index - 1 : index + 1])))


def _is_quoted(words: str, quote: str) -> bool:
    return words == quote or _letters(words) == _letters(quote)


def _letters(words: str) -> str:
    r"""Leave out white space, which quotations collapse, or write as the two characters \n."""
    return "".join(normalized("NFC", words).replace("\\n", "").split())


def _best(text: str, span: RawSpan, options: dict[str, Edges], ranks: Ranks) -> Edges:
    """Return the span's edges in the counts of the lowest rank, which must agree."""
    names = [name for name in options if span.quote and options[name]] or list(options)
    lowest = min(ranks[name] for name in names)
    best = {name: options[name] for name in names if ranks[name] == lowest}
    start, _ = span.fragments[0]
    _, stop = span.fragments[-1]
    found = f"in {text[:40]!r}, the {span.type} span from {start} to {stop}"
    if len({edges and _fragments(text, edges) for edges in best.values()}) > 1:
        choices = ", ".join(
            f"{spell(offsets=name)} gives {_words(text, edges).strip()!r:.60}"
            for name, edges in best.items()
        )
        raise ValueError(
            f"{found} can be counted in ways that fit the file equally well: {choices}. Pass the "
            "one that is right: doccano counts in UTF-16, and Python in code points."
        )
    name, edges = best.popitem()
    if edges:
        return edges
    if len(options) > 1:
        found += f", counted as by {spell(offsets=name)},"
    if span.quote and 0 <= start <= stop <= len(text):
        cause = f"quotes {span.quote!r:.80}, but the text has {text[start:stop]!r:.80}"
    else:
        cause = f"must have 0 <= start < end <= {len(text)}, and may not split a character"
    raise ValueError(
        f"{found} {cause}. Correct the span, or restore the text if it was edited after annotation."
    )
