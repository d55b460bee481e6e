import io
import json

import pytest

from skcrf import ANY
from skcrf.datasets import read_records
from tests.datasets.exports import as_lines

NAMES = ["O", "B-LOC"]
RECORDS = [
    {"id": "0", "tokens": ["in", "Oslo", "##s"], "pos": [3, 4, 4], "ner_tags": [0, 1, -100]},
    {"id": "1", "tokens": [], "pos": [], "ner_tags": []},
]
X = [["in", "Oslo", "##s"], []]


def read(content, **options):
    return read_records(io.BytesIO(content.encode()), **options)


@pytest.mark.parametrize("names", [NAMES, dict(enumerate(NAMES)), {"1": "B-LOC", "0": "O"}])
@pytest.mark.parametrize(
    "content",
    [
        as_lines(RECORDS),
        "\ufeff" + as_lines(RECORDS).replace("\n", "\r\n\r\n"),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
    ],
)
def test_integer_tags_get_their_names(content, names):
    assert read(content, label_names=names) == (X, [["O", "B-LOC", ANY], []])


def test_other_keys_and_tags():
    content = as_lines(RECORDS)
    assert read(content, label=None) == (X, None)
    assert read(content, label_names=range(2))[1] == [[0, 1, ANY], []]
    assert read(content, label_names={0: "O", 1: "B", -100: "X"})[1] == [["O", "B", "X"], []]
    assert read(content, label=None, columns=["tokens", "pos"])[0][0][0] == ("in", "3")
    named = '{"w": ["a", "b"], "t": ["O", -100]}'
    assert read(named, label="t", columns="w") == ([["a", "b"]], [["O", ANY]])


def test_integers_that_became_strings_or_floats_are_still_numbers():
    content = '{"tokens": ["a", "b", "c"], "ner_tags": ["1", 0.0, "-100"]}'
    assert read(content, label_names=NAMES)[1] == [["B-LOC", "O", ANY]]
    with pytest.raises(ValueError, match="the tag '1' has no name"):
        read(content)


def test_integer_tags_need_names():
    with pytest.raises(ValueError, match=r"line 1: the tag 0 has no name.*label_names=\["):
        read(as_lines(RECORDS))
    for names in "O,B-LOC", {"O": 0, "B-LOC": 1}:
        with pytest.raises(TypeError, match="label_names must be a list"):
            read(as_lines(RECORDS), label_names=names)
    with pytest.raises(ValueError, match="gives the answer away"):
        read(as_lines(RECORDS), columns=["tokens", "ner_tags"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"tokens": ["a"], "ner_tags": [0]', "not valid JSON"),
        ('{"tokens": ["a"], "tags": [0]}', r"no 'ner_tags' among the keys \['tokens', 'tags'\]"),
        ('{"tokens": "a", "ner_tags": [0]}', "'tokens' is 'a'. Make it a list"),
        ('{"tokens": ["a"], "ner_tags": [0, 0]}', "lengths"),
        ('{"tokens": [null], "ner_tags": [0]}', "item 0 of 'tokens' is None"),
        ('{"tokens": [["a"]], "ner_tags": [[0]]}', "Give each sequence a record"),
        ('{"text": "a", "tokens": [{"text": "a"}], "spans": []}', "use read_annotations"),
        ('{"text": "a", "label": [[0, 1, "X"]]}', "use read_annotations"),
        ('{"tokens": ["a"], "ner_tags": [2]}', "the tag 2 has no name"),
        ('{"tokens": ["a"], "ner_tags": [-1]}', "the tag -1 has no name"),
        ('{"tokens": ["a"], "ner_tags": ["LOC"]}', "the tag 'LOC' has no name"),
        ('{"tokens": ["a"], "ner_tags": [true]}', "is True"),
        ('{"tokens": ["a"], "ner_tags": [0.5]}', "found the tag 0.5"),
    ],
)
def test_a_fault_has_its_place_and_cause(line, message):
    with pytest.raises(ValueError, match=f"line 3: .*{message}"):
        read(as_lines(RECORDS) + line, label_names=NAMES)
