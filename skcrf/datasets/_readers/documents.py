"""What the reader of each annotation tool gives: documents, and a report of faults."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from math import inf
from types import NoneType
from typing import NamedTuple, cast

from skcrf._utils.checks import is_number
from skcrf._utils.warning import warn

Record = dict[str, object]  # an object of JSON
Records = list[tuple[str, Record]]  # each after its place: the file and line, as errors give them
Name = str | int  # of a text: its file's name, or its id
Time = tuple[float, str]  # seconds, and a string that breaks ties
Fragments = tuple[tuple[int, int], ...]  # the start and the stop of each part of a span

REFUSALS = ("reject", "ignore")  # Prodigy's answers, to a text or to one span
_NUMBERS = (int, float)  # pandas may have turned offsets into floats.
_LABELS = {str, int, NoneType}

# What a warning says of its places, of which it gives the number and the first.
SKIPPED = "Skipped {:,} span(s) that are blank or have no label, the first at {}."
DISCONTINUOUS = "Read {:,} discontinuous span(s) as a span for each fragment, the first at {}."
OVERRULING = (
    "{:,} annotation(s), the first at {}, differ from an earlier one of the same task, and "
    "overrule it. Review those tasks in the tool."
)


class RawSpan(NamedTuple):
    """A span as its tool wrote it. Its offsets need not be indices of the text."""

    fragments: Fragments
    type: str  # empty if the annotator chose none
    quote: str  # the words that it covers; empty if the tool gives none
    place: str


class Document(NamedTuple):
    """One annotator's work on one text.

    A text may be annotated several times. Documents with the same `task`, which is the tool's id,
    and the same text are versions of each other, and the one with the latest `time` counts.
    """

    place: str  # the file, and the line if the file has several texts
    text: str
    spans: list[RawSpan]
    task: Hashable = None  # None if the tool gives no id; the document then stands alone.
    time: Time = (-inf, "")
    is_merged: bool = False  # It adds to earlier work on its task, and does not replace it.
    # How its tool is known to count offsets, as `offsets=` would name it. That count is preferred.
    known_count: str = ""
    name: Name | None = None


class Report:
    """The places that are wrong with an export, so that one message can count them.

    The last sentence of an error is its remedy. Errors with one remedy are the same fault.
    """

    def __init__(self) -> None:
        self.first_error = ""
        self.same_faults: list[str] = []  # the other places with the first error's fault
        self.warnings: defaultdict[str, list[str]] = defaultdict(list)  # the places of each

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Note an error in the block as a fault at this place, and go on after the block."""
        try:
            yield
        except ValueError as error:
            self.add(place, str(error))

    def add(self, place: str, message: str) -> None:
        if not self.first_error:
            # The errors of a whole file name it themselves.
            self.first_error = message if message.startswith(place) else f"{place}: {message}"
        elif self.first_error.endswith(message.rpartition(". ")[2]):
            # The last sentence, which is the remedy, is the same. Any other fault is dropped, and
            # shows once the first has been mended.
            self.same_faults.append(place)

    def finish(self) -> None:
        """Raise the first fault, or else warn of what was left out."""
        if self.same_faults:
            raise ValueError(
                f"{self.first_error} The same fault is in {len(self.same_faults):,} other "
                f"place(s), the next at {self.same_faults[0]}."
            )
        if self.first_error:
            raise ValueError(self.first_error)
        for message, places in self.warnings.items():
            warn(message.format(len(places), places[0]))


def name_of(record: Record) -> Name | None:
    """Return a record's id. In Label Studio, one that was imported with the data comes first."""
    data = record.get("data")
    name = (record | data if isinstance(data, dict) else record).get("id")
    if is_number(name) and name % 1 == 0:  # pandas may have turned it into a float.
        return int(name)
    return name if isinstance(name, str) else None


def time_of(stamp: object) -> Time:
    """Return a key that sorts time stamps, which are seconds or in the form of ISO 8601."""
    seconds = stamp if is_number(stamp) else -inf
    if isinstance(stamp, str):
        with suppress(ValueError, OverflowError, OSError):
            seconds = datetime.fromisoformat(stamp).timestamp()
    return seconds, str(stamp or "")


def text_of(record: Record, key: str = "text") -> str:
    text = record.get(key)
    if not isinstance(text, str):
        raise ValueError(
            f"found no string under {key!r}, among the keys {[*record]!r:.200}. Put the text there."
        )
    return text


def objects_of(record: Record, key: str) -> list[Record]:
    items = record.get(key) or []
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise ValueError(f"{key!r} must be a list of objects, found {items!r:.80}. Export again.")
    return items


def spans_of(items: object, place: str) -> list[RawSpan]:
    """Read a list of spans in any tool's spelling. Label Studio may give one several labels."""
    spans = []
    has_labels = False
    for item in cast(list, items if isinstance(items, list) else [items]):
        match item:
            case [start, stop, label] | [start, stop, label, int() | float()]:  # That is a score.
                labels = [label]
                quote = ""
                has_labels = True
            case _:
                fields = item if isinstance(item, dict) else {}
                has_labels |= "label" in fields or "labels" in fields
                if fields.get("answer") in REFUSALS:
                    continue
                start = fields.get("start", fields.get("start_offset"))
                stop = fields.get("end", fields.get("end_offset"))
                labels = fields.get("labels") or [fields.get("label")]
                quote = fields["text"] if isinstance(fields.get("text"), str) else ""
        are_whole = (
            type(start) in _NUMBERS and type(stop) in _NUMBERS and start % 1 == stop % 1 == 0
        )
        for label in labels if isinstance(labels, list) else [labels]:
            if not (are_whole and type(label) in _LABELS):
                raise ValueError(
                    f"found the span {item!r:.200}. It must be [start, end, label], or have a "
                    "'start' and an 'end', which are integers, and a 'label', which is a string."
                )
            kind = "" if label is None else str(label).strip()
            spans.append(RawSpan(((int(start), int(stop)),), kind, quote, place))
    if spans and not has_labels:  # They must be under some other key, such as "type".
        raise ValueError(f"found the spans {items!r:.200}. Each needs a 'label'.")
    return spans
