"""The objects of a JSON array or of JSON Lines, each with its place in the file."""

import json
import re
from collections.abc import Iterator

from skcrf._utils.files import Text, spell
from skcrf.datasets._readers.documents import Record, Report

# What comes before the next value in an array, and in a series of objects.
_BEFORE_ITEM = re.compile(r"\s*+[\[,]?+\s*+(?=[^\]])")
_BEFORE_OBJECT = re.compile(r"\s*+(?=.)")
# The first line of an array or of an indented object. One that opens with a text is spaCy's pair.
_OPENING = re.compile(r'\[(?!\s*")|\{$')
_LIKE_JSON = re.compile(r"\{|\[(?!\s+\w)")  # A bracket before a word may be a token with its label.


def read_objects(file: Text, report: Report) -> Iterator[tuple[int, str, Record]]:
    """Yield each object, after its line in `file` and its place.

    The file's first line shows the layout. A pair of spaCy's, ``[text, {...}]``, counts as an
    object.
    """
    file.refuse_other_formats(takes="JSON")
    opening = not file.n_before and _OPENING.match("".join(file.head()[:1]))
    values = _items(file, report, opening[0] == "[") if opening else _lines(file, report)
    previous_line = 0
    for number, (line, value) in enumerate(values, start=1):
        # Label Studio writes all its tasks on one line.
        place = _place(file, line) + (f", record {number}" if line == previous_line else "")
        previous_line = line
        match value:
            case dict():
                yield line, place, value
            case [str(text), dict(fields)]:
                yield line, place, fields | {"text": text, "offsets": "code-points"}
            case _:
                report.add(
                    place, f"found {value!r:.80} where an object belongs. Give each text one."
                )


def _place(file: Text, line: int) -> str:
    return f"{file.name}, line {file.n_before + line}"


def _lines(file: Text, report: Report) -> Iterator[tuple[int, object]]:
    """Yield the value on each line, after the line's number."""
    for line, content in enumerate(file.lines, start=1):
        try:
            if content.strip():
                yield line, json.loads(content)
        except (ValueError, RecursionError) as error:
            _report_syntax(error, file, line, report)


def _items(file: Text, report: Report, in_array: bool) -> Iterator[tuple[int, object]]:
    """Yield the items of an array, or the objects of JSON Lines that an editor has indented."""
    content = "\n".join(file.lines)
    decoder = json.JSONDecoder()
    line = 1
    start = end = 0  # of the item before
    try:
        if in_array:
            json.loads(content)  # This checks the commas and brackets, but tells no places.
        while gap := (_BEFORE_ITEM if in_array else _BEFORE_OBJECT).match(content, end):
            line += content.count("\n", start, gap.end())
            start = gap.end()
            item, end = decoder.raw_decode(content, start)
            yield line, item
    except (ValueError, RecursionError) as error:
        _report_syntax(error, file, 1, report)


def _report_syntax(error: Exception, file: Text, line: int, report: Report) -> None:
    """Report the parser's error in what starts at `line`."""
    cause = "it is nested too deeply, or a number is too long"
    if isinstance(error, json.JSONDecodeError):
        head = file.head()
        if not (file.n_before or any(map(_LIKE_JSON.match, head))):
            raise ValueError(
                f"{file.name} is not JSON, as exports and records are: it starts with "
                f"{head[0]!r:.100}. For a token on each line, use {spell(format='conll')}."
            )
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        cause = f"{error.msg}, column {error.colno}, near {near!r}"
        line += error.lineno - 1
    message = f"this is not valid JSON ({cause}). Export it again, as JSON or JSONL."
    report.add(_place(file, line), message)
