"""A damaged export is refused with its place, or gives spans that lie in their texts."""

import io
import json
import random

import pytest

from skcrf.datasets import read_annotations, read_records
from tests.datasets.exports import LAYOUTS, export, in_utf16

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*from an earlier one", "ignore:Skipped", "ignore:.*discontinuous"
)
ODD = [None, True, -1, 0, 4, 10**30, 1.5, "", " ", "\ud83d", [], [[]], [None], {}, {"labels": 1}]


def slots(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def check(source):
    try:
        texts, spans = read_annotations(source)
    except ValueError as error:
        message = str(error)
    else:
        for text, own in zip(texts, spans, strict=True):
            assert all(0 <= a < b <= len(text) and isinstance(kind, str) for a, b, kind in own)
        return
    assert ", line " in message


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_value_may_be_missing_or_odd(layout):
    rng, whole = random.Random(0), json.dumps(export(layout, in_utf16))
    for _ in range(400):
        records = json.loads(whole)
        holder, key = rng.choice(list(slots(records)))
        holder[key] = rng.choice(ODD)
        if rng.random() < 0.2:
            del holder[key]
        check(io.BytesIO(json.dumps(records, indent=rng.choice([None, 1])).encode()))


def test_any_value_of_a_record_may_be_odd():
    rng = random.Random(0)
    messages = []
    for _ in range(400):
        records = [
            {"tokens": ["a", "b"], "ner_tags": [0, -100]},
            ["a", {"entities": [[0, 1, "X"]]}],
        ]
        holder, key = rng.choice(list(slots(records)))
        holder[key] = rng.choice(ODD)
        check(io.BytesIO(json.dumps(records[1:]).encode()))
        try:
            X, y = read_records(io.BytesIO(json.dumps(records[0]).encode()), label_names=["O"])
        except ValueError as error:
            messages.append(str(error))
        else:
            assert list(map(len, X)) == list(map(len, y))
    assert all(", line 1" in message for message in messages)


def test_any_byte_of_a_brat_file_may_change(tmp_path):
    rng = random.Random(0)
    (tmp_path / "a.txt").write_bytes("\ufeff😀 New\r\nYork".encode())
    for _ in range(300):
        content = bytearray(b"T1\tLOC 3 6;8 12\tNew York\nT2\tX 0 2\n")
        content[rng.randrange(len(content))] = rng.choice(b"019 ;\t\nT\xff")
        (tmp_path / "a.ann").write_bytes(content)
        check(tmp_path)
