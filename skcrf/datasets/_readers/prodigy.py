"""Prodigy's JSON Lines, which ``skcrf tag`` writes too: a text, its spans, and an answer."""

from collections.abc import Iterator

from skcrf.datasets._readers.documents import (
    REFUSALS,
    Document,
    Record,
    Records,
    Report,
    spans_of,
    text_of,
    time_of,
)

ANSWERS = ("accept", *REFUSALS)
# These interfaces show spans, but do not let the annotator draw any.
_YES_OR_NO_VIEWS = ("ner", "spans", "pos", "classification", "choice")


def own_keys(record: Record) -> set[str]:
    """Return the keys that show that Prodigy wrote the record, if it has them."""
    is_own = "_input_hash" in record and record.get("answer") in ANSWERS
    return {"_input_hash", "answer"} if is_own else set()


def read(records: Records, report: Report) -> Iterator[Document]:
    for place, record in records:
        if record.get("answer") in REFUSALS:
            continue
        with report.at(place):
            spans = record.get("spans") or []
            if _is_yes_or_no(record, spans):
                raise ValueError(
                    "this is Prodigy's yes or no to one suggestion, and says nothing of the rest "
                    "of the text. Export a dataset in which whole texts were annotated, as by "
                    "ner.manual or ner.correct."
                )
            yield Document(
                place,
                text_of(record),
                spans_of(spans, place),
                task=str(record["_input_hash"]) if "_input_hash" in record else None,
                time=time_of(record.get("_timestamp")),
                is_merged=True,
                known_count="code-points" if own_keys(record) or _are_from_python(spans) else "",
            )


def _are_from_python(spans: object) -> bool:
    """Whether each span is tied to tokens, or has a probability as from ``skcrf tag``."""
    return isinstance(spans, list) and all(
        "token_start" in span or "probability" in span for span in spans
    )


def _is_yes_or_no(record: Record, spans: object) -> bool:
    """Whether the annotator could only say yes or no to what was shown."""
    view = record.get("_view_id")
    if view == "review":
        view = record.get("view_id")  # the interface of the work that was reviewed
    if view or "answer" not in record:
        return view in _YES_OR_NO_VIEWS
    # Older versions name no interface. A suggestion stands alone, with the score of the model or
    # the pattern that made it, whereas a span that can be edited is tied to tokens.
    match spans:
        case [dict(span)]:
            return "rank" in span or ("score" in span and "token_start" not in span)
    return False
