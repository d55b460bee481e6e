"""The command line on nested spans, patterns, gazetteers, known spans and probabilities."""

import json

import pytest
from numpy.testing import assert_allclose

import skcrf
from skcrf.datasets import read_annotations, write_annotations
from tests.test_cli import run, trained  # noqa: F401
from tests.text.helpers import marked
from tests.text.test_nested import SPANS, TEXTS

# ruff: noqa: F811


def write(path, texts=TEXTS, spans=SPANS, format="prodigy"):
    write_annotations(path, texts, spans, format=format)


def test_each_option_of_training_gives_the_model_of_its_parameter(run, tmp_path):
    write("a.jsonl")
    write("held", TEXTS[:3], [SPANS[0], SPANS[1], []], "brat")
    (tmp_path / "places.txt").write_bytes(b"\xef\xbb\xbfPeru\r\n\r\nNew Spain")
    flags = "--pattern of=(?<=of).. --gazetteer place=places.txt --blanks --calibrate held"
    assert run(f"train a.jsonl -o new -q {flags}") == (0, "", "")
    expected = skcrf.SpanTagger(patterns={"of": "(?<=of).."}, blanks=True)
    expected.set_params(tagger__tokenfeaturizer__gazetteers={"place": ["Peru", "New Spain"]})
    expected.fit(TEXTS, SPANS).calibrate(TEXTS[:3], [SPANS[0], SPANS[1], []])
    assert skcrf.load("new").predict(TEXTS) == expected.predict(TEXTS)
    assert json.loads(run("evaluate new a.jsonl --json")[1])["text_accuracy"] == 1
    assert run("train a.jsonl -o new --overlaps longest")[0] == 0
    assert skcrf.load("new").outer_taggers_ == []


@pytest.mark.filterwarnings("default:.*borders of tokens")
def test_a_message_names_a_text_of_the_training_file_and_not_of_the_other(run):
    write("a.jsonl", [*TEXTS, "in Oslo"], [*SPANS, [(3, 5, "LOC")]])
    write("held.jsonl", TEXTS * 2, [*SPANS, *[[]] * len(TEXTS)])
    errors = run("train a.jsonl -o new -q --calibrate held.jsonl")[2]
    assert f"a.jsonl, line {len(TEXTS) + 1} at 3-5" in errors


def test_text_that_nobody_annotated(run):
    texts, spans = marked(f"[SKIP {TEXTS[0]}]")
    write("a.jsonl", TEXTS + texts * 20, SPANS + spans * 20, "doccano")
    assert "no span of type 'skip'" in run("train a.jsonl -o new --unknown skip")[2]
    assert run("train a.jsonl -o new --unknown SKIP")[0] == 0
    assert skcrf.load("new").types_ == ["LOC", "PER"]
    assert json.loads(run("evaluate new a.jsonl --json --unknown SKIP")[1])["text_accuracy"] == 1


@pytest.mark.filterwarnings("default:.*not among those")
def test_known_spans_and_the_probabilities_of_tokens(run):
    skcrf.save(tagger := skcrf.SpanTagger().fit(TEXTS, SPANS), "new")
    write("known.jsonl", [TEXTS[2], "another"], [[(0, 4, "PER")], []])
    status, output, errors = run("tag new --known known.jsonl", "\n".join(TEXTS[1:3]))
    assert (status, "1 text(s) of known.jsonl" in errors, "'another'" in errors) == (0, True, True)
    other, fixed = map(json.loads, output.splitlines())
    assert len(other["spans"]) == len(SPANS[1])
    assert [(span["start"], span["label"]) for span in fixed["spans"]] == [(0, "PER"), (13, "LOC")]
    [(offsets, probabilities)] = tagger.predict_proba(TEXTS[1:2])
    tokens = json.loads(run("tag new --confidence", TEXTS[1])[1])["confidence"]
    assert [(token["start"], token["end"]) for token in tokens] == offsets
    assert_allclose([token["probabilities"]["PER"] for token in tokens], probabilities[:, 1])


def test_numbered_texts_read_back_from_brat_in_their_order(run):
    skcrf.save(skcrf.SpanTagger().fit(TEXTS, SPANS), "new")
    assert run("tag new --tool brat -o out", "\n".join(TEXTS * 2))[0] == 0
    assert read_annotations("out") == (TEXTS * 2, SPANS * 2)


def test_an_empty_gazetteer_is_refused(run, tmp_path):
    (tmp_path / "names.txt").write_text("\n \n")
    assert "names.txt is empty" in run("train train.txt -o new --gazetteer a=names.txt")[2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train a.jsonl -o new --pattern a=(", "patterns['a'], '(', is no regular expression"),
        ("train a.jsonl -o new --pattern a=b --pattern a=c", "one name twice"),
        ("train a.jsonl -o new --gazetteer a=none.txt", "none.txt: No such file"),
        ("train a.jsonl -o train.txt --gazetteer a=train.txt", "is read with it"),
        ("train a.jsonl -o b/1.ann --calibrate b", "is read with it"),
        ("train train.txt -o new --blanks", "--blanks is not for a model of tokens"),
        ("tag ner train.txt --known a.jsonl", "--known is not for"),
        ("tag ner --confidence --tool doccano", "neither --tool"),
        ("tag ner --confidence --known a.jsonl", "nor --known"),
    ],
)
def test_refusals(run, command, message):
    write("a.jsonl")
    write("b", format="brat")
    status, _, errors = run(command)
    assert (status, message in errors) == (1, True), errors
