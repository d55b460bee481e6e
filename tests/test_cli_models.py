"""Which files the commands write and open as models."""

import json
import os
import pickle
import shutil
from pathlib import Path

import joblib
import pytest

import skcrf
from skcrf.datasets import read_crfsuite
from tests.estimators.helpers import run_python
from tests.saving.files import SIGNATURE, closed, opened, state_of
from tests.test_cli import CONLL, run, trained  # noqa: F401 (fixtures)

# ruff: noqa: F811
ATTRIBUTES = "O\tw=in\nB-LOC\tw=Oslo\ttitle:2\n\nB-LOC\tw=Rome\ttitle:2\nO\tw=9\\:30\n\n"


@pytest.mark.parametrize("name", ["m", "m.skcrf", "m.gz", "joblib", "m.joblib.old"])
def test_a_model_holds_only_data(run, name):
    run(f"train train.txt -o {name}")
    assert Path(name).read_bytes().startswith(SIGNATURE)
    os.rename(name, "renamed.joblib")
    assert run("tag renamed.joblib", CONLL) == run("tag ner", CONLL)


@pytest.mark.parametrize("name", ["m.joblib", "m.PKL", "m.pickle", "m.joblib.gz", "m.pkl.xz"])
def test_unless_its_name_asks_for_joblib(run, name):
    run(f"train train.txt -o {name}")
    assert joblib.load(name).label_column_ == -1
    assert run(f"tag {name} --confidence", CONLL) == run("tag ner --confidence", CONLL)


class Marks:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("command", ["tag", "evaluate"])
def test_a_pickle_under_another_name_is_not_loaded(run, command, protocol):
    Path("m.skcrf").write_bytes(pickle.dumps(Marks(), protocol))
    status, _, errors = run(f"{command} m.skcrf -", CONLL)
    assert (status, os.path.exists("unpickled")) == (1, False)
    assert "rename it to end in .joblib" in errors


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_model_of_the_release_works_once_it_is_renamed_or_converted(run):
    shutil.copy(Path(__file__).parent / "saved/format_1/command_line.joblib", "old")
    assert "rename it" in run("tag old")[2]
    os.rename("old", "old.joblib")
    skcrf.save(joblib.load("old.joblib"), "new")
    for name in ("old.joblib", "new"):
        assert run(f"tag {name}", "New\nYork\n") == (0, "New\tB-L\nYork\tI-L\n", "")


def test_a_model_of_crfsuite_reads_attribute_files(run):
    pycrfsuite = pytest.importorskip("pycrfsuite")
    Path("items").write_text(ATTRIBUTES)
    trainer = pycrfsuite.Trainer(verbose=False)
    for x, y in zip(*read_crfsuite("items"), strict=True):
        trainer.append(x, y)
    trainer.train("theirs")
    skcrf.save(skcrf.load("theirs"), "ours")
    (peer := pycrfsuite.Tagger()).open("theirs")
    assert peer.tag([{"title": 2}]) == ["B-LOC"]
    for name in ("theirs", "ours"):
        assert run(f"tag {name} items") == (0, "O\nB-LOC\n\nB-LOC\nO\n\n", "")
        assert run(f"tag {name}") == (0, "", "")
        output = run(f"tag {name} --confidence", "?\ttitle:2\n")[1]
        assert output == f"B-LOC\t{peer.marginal('B-LOC', 0):.4f}\n\n"
    report = run("evaluate theirs - --json --errors", ATTRIBUTES + "O\tw=Rome\ttitle:2\n")[1]
    assert [error["line"] for error in json.loads(report)["errors"]] == [7]
    assert "line 1: the model knows none" in run("tag theirs", "Oslo\tN\n")[2]
    assert "--columns is not for a model of CRFsuite's" in run("tag theirs items --columns 1")[2]
    assert "this one reads CRFsuite's attribute files" in run("evaluate theirs train.txt")[2]
    assert "--format" not in run("tag theirs", '{"tokens": ["a"]}')[2]


@pytest.mark.parametrize("name", ["label_column_", "token_columns_", "n_file_columns_"])
@pytest.mark.parametrize("value", [0.5, [[]], [0, "form"], {"dict": []}, 2**70, "x", []], ids=str)
@pytest.mark.parametrize(("model", "file"), [("ner", "train.txt"), ("pos", "train.conllu")])
def test_a_changed_layout_is_refused_or_usable(run, model, file, name, value):
    document, arrays = opened(Path(model).read_bytes())
    state_of(document)[name] = value
    Path(model).write_bytes(closed(document, arrays))
    status, output, errors = run(f"tag {model} {file}")
    assert errors.startswith("skcrf: error:") if status else output


def test_tag_and_evaluate_import_neither_scikit_learn_nor_scipy(run):
    Path("a.jsonl").write_text('{"text": "in Oslo", "label": [[3, 7, "LOC"]]}\n')
    run("train a.jsonl -o texts")
    code = """
import sys, skcrf.cli
assert skcrf.cli.main(["tag", "ner", "train.txt"]) == 0
assert skcrf.cli.main(["tag", "texts", "a.jsonl"]) == 0
for model, file in ("ner", "train.txt"), ("pos", "train.conllu"), ("texts", "a.jsonl"):
    assert skcrf.cli.main(["evaluate", model, file, "--errors"]) == 0
print(sorted({"joblib", "scipy", "sklearn"} & set(sys.modules)))
"""
    assert run_python(code).splitlines()[-1] == "[]"
