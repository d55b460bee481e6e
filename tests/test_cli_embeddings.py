"""``skcrf train --embeddings``."""

import json
import sys
from pathlib import Path

import pytest

from skcrf.cli import main

KNOWN = {"oslo": "B-LOC", "lima": "B-LOC", "vain": "O", "time": "O"}
MODELS = ["model.skcrf", "model.joblib"]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("v.txt").write_text("oslo 1\nlima 1.1\nkyiv 0.9\nvain -1\ntime -0.8\nfact -1\n")
    Path("train.txt").write_text("".join(f"in X O\n{w} X {tag}\n\n" for w, tag in KNOWN.items()))
    return lambda command: (main(command.split()), *capfd.readouterr())


@pytest.mark.parametrize("model", MODELS)
def test_tokens_that_training_never_saw_are_tagged_by_their_vectors(run, model):
    assert run(f"train train.txt -o {model} --embeddings v.txt")[0] == 0
    Path("new.txt").write_text("in X\nkyiv X\n\nin X\nfact X\n")
    assert run(f"tag {model} new.txt")[1].split()[2::3] == ["O", "B-LOC", "O", "O"]
    cells = run(f"tag {model} new.txt --confidence")[1].split()
    assert cells[2::4] == ["O", "B-LOC", "O", "O"]
    assert all(0.5 < float(cell) <= 1 for cell in cells[3::4])
    assert run(f"evaluate {model} train.txt")[0] == 0
    Path("v.txt").write_text("oslo 2\n")
    status, _, error = run(f"tag {model} new.txt")
    assert status == 1
    assert "differ from those" in error


@pytest.mark.parametrize("model", MODELS)
def test_raw_texts(run, model):
    span = {"start": 3, "end": 7, "label": "LOC"}
    rows = [{"text": f"in {w}", "spans": [span] * (tag != "O")} for w, tag in KNOWN.items()]
    Path("train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert run(f"train train.jsonl -o {model} --embeddings v.txt --static")[0] == 0
    Path("new.txt").write_text("in kyiv\nin fact\n")
    found = map(json.loads, run(f"tag {model} new.txt")[1].splitlines())
    assert [len(row["spans"]) for row in found] == [1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--static", "--embeddings"),
        ("--embeddings missing.vec", "no file or folder"),
        ("--embeddings some/model", "skcrf[transformers]"),
        ("--embeddings some/model --static", "skcrf[embeddings]"),
    ],
)
def test_refusals(run, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    status, _, error = run(f"train train.txt -o model {options}")
    assert status == 1
    assert message in error
