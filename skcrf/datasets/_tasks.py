"""A text with its spans as a task: the JSON that doccano, Label Studio or Prodigy imports.

`kept` holds the keys that go along with the text, such as its id. Where a tool's format does not
show how offsets are counted, the key "offsets" says so, for `read_annotations`.
"""

import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from skcrf._data.spans import Span
from skcrf._text.tagged import TaggedText
from skcrf._text.tokenizer import Tokenizer, tokenize
from skcrf.datasets._readers.documents import Record

_ENCODER = json.JSONEncoder(ensure_ascii=False)
_ESCAPED = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def as_json(value: object) -> str:
    """Escape only lone surrogates, and the characters that some programs take for line ends."""
    return _ESCAPED.sub(lambda found: f"\\u{ord(found[0]):04x}", _ENCODER.encode(value))


def file_parts(batches: Iterable[Iterable[Record]], tool: str | None) -> Iterator[str]:
    """Yield a file, a batch of tasks at a time. Label Studio takes an array, and others lines."""
    is_array = tool == "label-studio"
    opening = "["  # what goes before an item of the array
    for batch in batches:
        lines = []
        for task in map(as_json, batch):
            lines.append(f"{opening}\n{task}" if is_array else f"{task}\n")
            opening = ","
        yield "".join(lines)
    if is_array:
        yield "[]\n" if opening == "[" else "\n]\n"


def as_task(
    tool: str | None,
    spans: TaggedText,
    kept: Record,
    *,
    tokenizer: Tokenizer = None,
    is_predicted: bool = False,
) -> Record:
    """Return the task for a tool. Without a tool it is Prodigy's, but has no tokens."""
    if tool == "doccano":
        return _for_doccano(spans, kept)
    if tool == "label-studio":
        return _for_label_studio(spans, kept, "predictions" if is_predicted else "annotations")
    items: list[Record] = [
        {"start": span.start, "end": span.stop, "label": span.type}
        | _probability(span, "probability")
        for span in spans
    ]
    task = {"text": spans.text, "spans": items, **kept}
    if tool == "prodigy":
        task["tokens"] = tokens = _prodigy_tokens(spans, tokenizer)
        starting = {token["start"]: token["id"] for token in tokens}
        ending = {token["end"]: token["id"] for token in tokens}
        for item in items:
            item.update(token_start=starting[item["start"]], token_end=ending[item["end"]])
    return task


def _probability(span: Span, key: str) -> Record:
    return {} if math.isnan(span.probability) else {key: span.probability}  # JSON has no NaN.


def _prodigy_tokens(spans: TaggedText, tokenizer: Tokenizer) -> list[Record]:
    """Return the tokens, cut again at the edges of the spans.

    Prodigy shows only tokens. So what lies between two, such as a line break, is a token too, as
    in spaCy, unless it is a single space.
    """
    [(text, starts, stops)] = tokenize([spans.text], tokenizer)
    cuts = {0, len(text), *starts, *stops}.union(*(span[:2] for span in spans))
    tokens: list[Record] = []
    for start, stop in pairwise(sorted(cuts)):
        word = text[start:stop]
        if word == " " and tokens:
            tokens[-1]["ws"] = True
        else:
            tokens.append(
                {"text": word, "start": start, "end": stop, "id": len(tokens), "ws": False}
            )
    return tokens


def _for_doccano(spans: TaggedText, kept: Record) -> Record:
    # doccano counts the units of UTF-16, of which a character beyond U+FFFF has two.
    units = [0, *accumulate(1 + (character > "\uffff") for character in spans.text)]
    items = [[units[start], units[stop], kind] for start, stop, kind, _ in spans]
    return {"text": spans.text, "label": items, **kept, "offsets": "utf-16"}


def _for_label_studio(spans: TaggedText, kept: Record, key: str) -> Record:
    """The names "label" and "text" are those of Label Studio's template for named entities."""
    control = {"from_name": "label", "to_name": "text", "type": "labels"}
    results = []
    for span in spans:
        start, stop, kind, _ = span
        value = {"start": start, "end": stop, "text": spans.text[start:stop], "labels": [kind]}
        results.append({**control, "value": value, **_probability(span, "score")})
    data = {"text": spans.text, **kept}
    return {"data": data, key: [{"result": results}], "offsets": "code-points"}
