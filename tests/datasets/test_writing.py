import json
import random

import pytest

from skcrf import ANY, Span
from skcrf.datasets import read_annotations, write_annotations

FORMATS = ["brat", "doccano", "prodigy", "label-studio"]
LETTERS = ["a", "a", "a", "😀", "😀", "北", "e", "\u0301", "\\", "n", ";"]
BLANKS = [" ", " ", "\n", "\r\n", "\r", "\t", "\ufeff", "\u2028", "\x85", "\x00"]


def random_document(rng):
    text = rng.choice(["", "\ufeff"]) + "".join(rng.choices(LETTERS + BLANKS, k=rng.randrange(14)))
    solid = [index for index, character in enumerate(text) if character in LETTERS]
    ends = [sorted(rng.choices(solid, k=2)) for _ in range(rng.randrange(4) if solid else 0)]
    return text, sorted({(first, last + 1, rng.choice(["A", "é-1"])) for first, last in ends})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", FORMATS)
def test_what_is_written_reads_back(tmp_path, format):
    rng = random.Random(0)
    # In a small file, little but the writer's own marks can show how offsets are counted.
    for trial, n_texts in enumerate([0] * (format != "brat") + [1] * 150 + [120]):
        documents = [random_document(rng) for _ in range(n_texts)]
        texts = [text for text, _ in documents]
        spans = [own for _, own in documents]
        write_annotations(tmp_path / str(trial), texts, spans, format=format)
        assert read_annotations(tmp_path / str(trial)) == (texts, spans)


@pytest.mark.parametrize("format", FORMATS)
def test_names_read_back(tmp_path, format):
    given = ["a", "a", ""], [[(0, 1, "X")], [], []], ["a.txt", "b/ü 1.2", "c"]
    write_annotations(tmp_path / "out.gz", *given[:2], format=format, names=given[2])
    assert read_annotations(tmp_path / "out.gz", return_names=True) == given


def test_brat_gets_a_fragment_for_each_line(tmp_path):
    write_annotations(tmp_path, ["in New\r\nYork "], [[(3, 13, "LOC")]], format="brat")
    assert (tmp_path / "1.txt").read_bytes() == b"in New\r\nYork "
    assert (tmp_path / "1.ann").read_bytes() == b"T1\tLOC 3 6;8 12\tNew York\n"
    assert len(list(tmp_path.iterdir())) == 2


def test_prodigys_tokens_make_up_the_text_and_each_span(tmp_path):
    rng = random.Random(1)
    texts, spans = zip(*(random_document(rng) for _ in range(200)), strict=True)
    texts += ("in Oslofjord.",)
    spans += ([Span(3, 7, "LOC", 0.5)],)
    write_annotations(tmp_path / "a", texts, spans, format="prodigy")
    for task in map(json.loads, (tmp_path / "a").read_text("utf-8").splitlines()):
        tokens = task["tokens"]
        assert "".join(token["text"] + " " * token["ws"] for token in tokens) == task["text"]
        for span in task["spans"]:
            assert tokens[span["token_start"]]["start"] == span["start"]
            assert tokens[span["token_end"]]["end"] == span["end"]
    assert [token["text"] for token in tokens] == ["in", "Oslo", "fjord", "."]
    assert span["probability"] == 0.5


@pytest.mark.parametrize(
    "given",
    [
        Span(2, 8, "LOC", 0.25),
        (2, 8, "LOC", 0.25),
        {"start": 2, "end": 8, "label": "LOC", "probability": 0.25},
    ],
)
def test_a_trimmed_span_keeps_its_probability(tmp_path, given):
    write_annotations(tmp_path / "a", ["in Oslo "], [[given]], format="prodigy")
    [span] = json.loads((tmp_path / "a").read_text())["spans"]
    assert (span["start"], span["end"], span["probability"]) == (3, 7, 0.25)


@pytest.mark.parametrize(
    ("formats", "change", "message"),
    [
        (["brat"], {"spans": [[], [(0, 1, "first name")]]}, r"texts\[1\]\[0:1\].*no blanks"),
        (["brat"], {"names": ["a", "A"]}, "collides"),
        (["brat"], {"names": [1, "1"]}, "collides"),
        *(
            (["brat"], {"names": ["a", name]}, "no path inside")
            for name in ["../b", "c/../../b", "/b", "..\\b", "C:b", ".b", "", "b/"]
        ),
        (FORMATS, {"names": ["a", "a"]}, "collides"),
        (FORMATS, {"names": ["a", None]}, "string or an integer"),
        (FORMATS, {"names": ["a"]}, "1 names"),
        (FORMATS, {"spans": [[], [(0, 1, ANY)]]}, r"texts\[1\]\[0:1\].*ANY"),
        (FORMATS, {"spans": [[], [(0, 1, 7)]]}, "Make it a string"),
        (FORMATS, {"spans": [[], [(0, 9, "X")]]}, "stop <= 2"),
        (FORMATS, {"spans": [[], [(1, 2, "X")]]}, "only blanks"),
        (FORMATS, {"texts": ["a", "\ud83d"]}, r"texts\[1\] has a lone surrogate"),
        (["conll"], {}, "format must be one of"),
    ],
)
def test_what_cannot_be_held_is_refused_before_writing(tmp_path, formats, change, message):
    given = {"texts": ["a", "b "], "spans": [[], []]} | change
    for format in formats:
        with pytest.raises((ValueError, TypeError), match=message):
            write_annotations(tmp_path / "out", **given, format=format)
    assert not list(tmp_path.iterdir())


def test_a_folder_is_written_whole_and_never_over_other_files(tmp_path):
    with pytest.raises(OSError, match="b" * 300):
        write_annotations(tmp_path, ["a", "b"], [[], []], format="brat", names=["a", "b" * 300])
    assert not list(tmp_path.iterdir())
    write_annotations(tmp_path, ["a"], [[]], format="brat")
    with pytest.raises(ValueError, match="not empty"):
        write_annotations(tmp_path, ["b"], [[]], format="brat")
    assert read_annotations(tmp_path) == (["a"], [[]])
