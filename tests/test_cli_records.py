"""The command line on records with lists of tokens and of tags."""

import json

import pytest

import skcrf
from tests.datasets.exports import as_lines
from tests.test_cli import run, trained  # noqa: F401

# ruff: noqa: F811
NAMES = "--label-names O,B-LOC"
RECORDS = [
    {"tokens": [], "POS": [], "ner_tags": []},
    {"text": "in Oslo", "tokens": ["in", "Oslo"], "POS": [1, 2], "ner_tags": [0, 1]},
    {"tokens": ["Lima", "is", "far"], "POS": [2, 3, 4], "ner_tags": [1, 0, -100]},
] * 3


@pytest.mark.parametrize(("name", "write"), [("a.jsonl", as_lines), ("a.json", json.dumps)])
def test_train_evaluate_and_tag(run, tmp_path, name, write):
    (tmp_path / name).write_text(write(RECORDS))
    assert "use --format records" in run(f"train {name} -o new")[2]
    assert "as in --label-names O,B-PER" in run(f"train {name} -o new --format records")[2]
    status, _, errors = run(f"train {name} -o new {NAMES}")
    assert (status, "3 tokens have the label -100" in errors) == (0, True)
    assert skcrf.load("new").predict([["in", "Oslo"]]) == [["O", "B-LOC"]]
    assert json.loads(run(f"evaluate new {name} --json {NAMES}")[1])["token_accuracy"] == 1
    tagged = list(map(json.loads, run(f"tag new {name}")[1].splitlines()))
    assert len(tagged) == len(RECORDS)
    assert tagged[1] == RECORDS[1] | {"predicted": ["O", "B-LOC"]}
    (tmp_path / name).write_text(write(RECORDS)[1:])
    for command in f"tag new {name}", f"train {name} -o new {NAMES}":
        assert f"{name}, line 1: this is not valid JSON" in run(command)[2]
    assert run("tag new --format conll", "in\nOslo\n")[1] == "in\tO\nOslo\tB-LOC\n"


def test_the_model_keeps_the_keys(run):
    text = as_lines(RECORDS).replace("ner_tags", "NER")
    flags = f"--format records --label NER --columns tokens,POS {NAMES}"
    assert run(f"train - -o new -q {flags}", text) == (0, "", "")
    wrong = as_lines([RECORDS[0] | {"NER": []}, RECORDS[1] | {"NER": [0, 0]}])
    assert "line 2: spurious" in run(f"evaluate new - --errors {NAMES}", wrong)[1]
    record = json.loads(run("tag new --confidence", as_lines(RECORDS[1:2]))[1])
    [marginals] = skcrf.load("new").predict_proba([[("in", "1"), ("Oslo", "2")]])
    assert record["confidence"] == pytest.approx(marginals.max(axis=1), abs=1e-4)
    assert "line 1: found no 'POS'" in run("tag new", '{"tokens": ["a"]}')[2]


def test_a_model_of_another_format_reads_records(run, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"tokens": ["York"], "pos": ["N"]}')
    assert "--format records for lists" in run("tag ner a.jsonl")[2]
    assert "use --format records" in run("tag ner", '{"tokens": ["York"]}')[2]
    command = "tag ner a.jsonl --format records"
    assert "Name as many with --columns" in run(command)[2]
    [expected] = skcrf.load("ner").predict([[("York", "N")]])
    assert json.loads(run(f"{command} --columns tokens,pos")[1])["predicted"] == expected
    assert "--label-names is not for" in run(f"evaluate ner train.txt {NAMES}")[2]


def test_an_export_with_tokens_is_still_an_export(run, tmp_path):
    (tmp_path / "a.jsonl").write_text(as_lines([RECORDS[1] | {"label": [[3, 7, "LOC"]]}]))
    assert run("train a.jsonl -o new -q")[0] == 0
    assert isinstance(skcrf.load("new"), skcrf.SpanTagger)
