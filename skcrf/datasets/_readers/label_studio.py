"""Label Studio's JSON, with a record for each task, and JSON-MIN, with one for each annotation.

In Label Studio's words, a *task* is the data to annotate, which may have several fields of text. A
*region* is a span. A *control* is a tool in the project's interface that draws regions, and its
*target* is the part of the interface that shows the text. An export does not say which field a
target shows.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from skcrf.datasets._readers.documents import (
    Document,
    RawSpan,
    Record,
    Records,
    Report,
    Time,
    objects_of,
    spans_of,
    text_of,
    time_of,
)

_MIN_KEYS = {"annotator", "annotation_id", "created_at"}
# Label Studio may keep a text in a file, and then exports only the file's address.
_LINK = re.compile(
    r"(?:/data/(?:upload|local-files)/|(?>(?:s3|gs|azure-blob|https?)://.*\.txt\b))\S*"
)
_QUOTES_SOUGHT = 10  # of each annotation, since each search may run through a whole text


class _Annotation(NamedTuple):
    place: str
    fields: Record  # the task's data
    spans: dict[str, list[RawSpan]]  # by their target
    task: Hashable
    time: Time


def own_keys(record: Record) -> set[str]:
    """Return the keys that show that Label Studio wrote the record, if it has them."""
    if record.keys() >= _MIN_KEYS:
        return _MIN_KEYS
    return {"data"} if isinstance(record.get("data"), dict) and "text" not in record else set()


def has_regions(items: object) -> bool:
    return isinstance(items, list) and any(map(_is_region, items))


def _is_region(item: object) -> bool:
    """Whether it has offsets, and labels under a key such as "labels" or "hypertextlabels"."""
    return (
        isinstance(item, dict)
        and ("start" in item or "end" in item)
        and any(key.endswith(("labels", "taxonomy")) for key in item)
    )


def read(records: Records, report: Report) -> Iterator[Document]:
    """Yield a document for each annotation and each field of the data that has regions."""
    annotations: list[_Annotation] = []
    controls = {key for _, record in records for key in _controls(record)}
    for place, record in records:
        with report.at(place):
            data = record.get("data")
            if isinstance(data, dict) and own_keys(record) == {"data"}:
                annotations += _of_task(record, data, place)
            else:
                annotations += _of_row(record, controls, place)
    if not annotations:
        return

    targets = dict.fromkeys(target for annotation in annotations for target in annotation.spans)
    targets_by_field: dict[str, list[str]] = {}
    for target in targets or ["text"]:
        with report.at(annotations[0].place):
            targets_by_field.setdefault(_field_of(target, annotations), []).append(target)

    for place, fields, spans_by_target, task, time in annotations:
        for field, field_targets in targets_by_field.items():
            spans = [span for target in field_targets for span in spans_by_target.get(target, [])]
            if len(targets_by_field) > 1 and not (spans or fields.get(field)):
                continue  # Not every task has a title, say.
            with report.at(place):
                text = text_of(fields, field)
                # A text may itself be an address, if the spans quote it.
                if _LINK.fullmatch(text) and not all(
                    span.quote and span.quote in text for span in spans
                ):
                    raise ValueError(
                        f"{field!r} is only a link, {text!r:.100}. Put the file's text in its "
                        "place."
                    )
                yield Document(place, text, spans, (task, field), time)


def _of_task(task: Record, data: Record, place: str) -> Iterator[_Annotation]:
    """Yield the annotations of a record of JSON, or only its ground truth."""
    if not task.keys() & {"annotations", "completions", "predictions", "drafts"}:
        raise ValueError(f"the task has no key 'annotations', only {[*task]!r:.200}. Export again.")
    # Old versions call them completions.
    annotations = objects_of(task, "completions" if "completions" in task else "annotations")
    annotations = list(filter(_was_submitted, annotations))
    ground_truth = [annotation for annotation in annotations if annotation.get("ground_truth")]
    for annotation in ground_truth or annotations:
        if "result" not in annotation:
            raise ValueError(
                f"an annotation has no key 'result', only {[*annotation]!r:.200}. Export again."
            )
        regions = []
        for result in objects_of(annotation, "result"):
            # Other results are relations, and choices or notes about the whole text.
            value = result.get("value")
            has_offsets = isinstance(value, dict) and "start" in value
            if has_offsets or str(result.get("type", "labels")).endswith("labels"):
                regions.append((str(result.get("to_name", "text")), value))
        yield _Annotation(
            place, data, _spans_by_target(regions, place), id(task), _time(annotation)
        )


def _of_row(row: Record, controls: set[str], place: str) -> Iterator[_Annotation]:
    """Yield the annotation of a record of JSON-MIN, where it stands among the task's data."""
    if row.get("annotation_id", 0) in ("", None):
        return  # Nobody annotated the task, so any regions were imported with it.
    regions = [
        (key, region)
        for key in row
        if key in controls or not controls
        for region in _regions(row[key])
    ]
    fields = {key: row[key] for key in row if key not in (*_MIN_KEYS, "updated_at")}
    seconds, _ = _time(row)
    # Of two with one time stamp or none, the one with the higher number was made later. Padding
    # makes the numbers sort as strings.
    time = seconds, f"{row.get('annotation_id')!s:>20}"
    yield _Annotation(
        place, fields, _spans_by_target(regions, place), str(row.get("id", place)), time
    )


def _controls(row: Record) -> list[str]:
    """Return the keys of JSON-MIN that hold the annotator's regions, and not imported ones.

    A row has the task's data, its id, what each control of the interface gave, and the annotator.
    But a control that is named like a key of the data takes that key's place, so if no row has
    regions after its id, all regions are read.
    """
    keys = list(row)
    later = keys[keys.index("id") :] if "id" in row else []
    # If the annotator comes before the id, a script has sorted the keys.
    return [key for key in later if _regions(row[key])] if "annotator" in later else []


def _regions(items: object) -> list[object]:
    """Return the regions among a list's items, also those that have no label."""
    return [
        item
        for item in (items if isinstance(items, list) else [])
        if _is_region(item) or (isinstance(item, dict) and item.keys() == {"start", "end", "text"})
    ]


def _time(work: Record) -> Time:
    return time_of(work.get("updated_at") or work.get("created_at"))


def _was_submitted(annotation: Record) -> bool:
    reviews = sorted(objects_of(annotation, "reviews"), key=_time)
    is_rejected = annotation.get("last_action") == "rejected" or (
        reviews and reviews[-1].get("accepted") is False
    )
    return not (is_rejected or annotation.get("was_cancelled") or annotation.get("skipped"))


def _spans_by_target(regions: list[tuple[str, object]], place: str) -> dict[str, list[RawSpan]]:
    """Return the spans of each target, from pairs of a target and a region."""
    found = []
    for target, region in regions:
        match region:
            case {"hypertextlabels": _} | {"start": str(), "startOffset": _}:
                raise ValueError(
                    f"the region {region!r:.200} is of Label Studio's HTML or paragraphs: it "
                    "starts at an XPath or a paragraph's number, and not at a character of the "
                    "text. Annotate plain text, with the tag <Text>."
                )
        # With empty labels, a region that has none is skipped later, and not refused.
        value: Record = {"labels": []} | (region if isinstance(region, dict) else {})
        found += [(target, value, span) for span in spans_of([value], place)]
    # A choice, a note or a taxonomy on a region repeats its offsets, without its labels.
    labelled = {span.fragments for _, _, span in found if span.type}
    by_target: dict[str, list[RawSpan]] = {}
    for target, value, span in found:
        if span.type or span.fragments not in labelled:
            if not span.type and "taxonomy" in value:
                raise ValueError(f"the span {value!r:.200} has only a taxonomy. Give it 'labels'.")
            by_target.setdefault(target, []).append(span)
    return by_target


def _field_of(target: str, annotations: list[_Annotation]) -> str:
    """Return the field of the data that a target shows. Only the quotations can tell."""
    votes: Counter[str] = Counter()
    for annotation in annotations:
        spans = annotation.spans.get(target, [])[:_QUOTES_SOUGHT]
        for field, text in annotation.fields.items():
            if isinstance(text, str):
                # A quotation counts twice where it stands at its offset.
                votes[field] += sum(
                    (span.quote in text) + text.startswith(span.quote, span.fragments[0][0])
                    for span in spans
                    if span.quote
                )
    most = max(votes.values(), default=0)
    best = [field for field in votes if votes[field] == most] or ["text"]
    for usual in target, "text":  # In a tie, the names decide.
        if usual in best:
            return usual
    if len(best) > 1:
        raise ValueError(
            f"the text could be under any of the keys {best!r:.200}. Remove those that were not "
            "annotated."
        )
    return best[0]
