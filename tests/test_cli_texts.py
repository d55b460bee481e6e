"""The command line on raw texts, and its streaming, confidence, errors and progress."""

import io
import json
import os
import re
import subprocess

import pytest
from sklearn.exceptions import ConvergenceWarning

import skcrf
from skcrf.cli import main
from skcrf.datasets import read_annotations
from tests.datasets.exports import SPANS, TEXTS, as_lines, export, in_utf16
from tests.datasets.layouts import NEED_OPTIONS, NORNE, PLUS, READ_BY_DEFAULT, written
from tests.datasets.test_tools import WEBANNO, label_studio_table
from tests.test_cli import COMMAND, CONLL, CONLLU, posix, run  # noqa: F401

# ruff: noqa: F811
LINES = "".join(text + "\n" for text in TEXTS)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for model, name, text in [
        ("spans", "a.jsonl", as_lines(export("doccano", in_utf16))),
        ("ner", "a.txt", CONLL),
        ("pos", "a.conllu", CONLLU),
    ]:
        (folder / name).write_bytes(text.encode() * 3)
        assert main(["train", str(folder / name), "-o", str(folder / model), "-q"]) == 0
    return folder


def test_texts_become_json_lines_that_read_back(run, tmp_path):
    status, output, _ = run("tag spans", "\ufeff" + LINES.replace("\n", "\r\n") + "\n")
    first, *_, blank = map(json.loads, output.splitlines())
    [[span]] = skcrf.load("spans").predict(TEXTS[:1])
    expected = {"start": 13, "end": 22, "label": "LOC", "probability": pytest.approx(span[3])}
    assert (status, first) == (0, {"text": TEXTS[0], "spans": [expected]})
    assert blank == {"text": "", "spans": []}
    (tmp_path / "out.jsonl").write_bytes(output.encode())
    assert read_annotations("out.jsonl") == ([*TEXTS, ""], [*SPANS, []])
    assert run("tag spans out.jsonl")[1] == output
    assert "LOC" not in run("tag spans --threshold 1", LINES)[1]


def test_output_for_each_tool(run):
    output = run("tag spans --tool doccano", LINES + "\n")[1]
    for record, expected in zip(output.splitlines(), export("doccano", in_utf16), strict=True):
        assert json.loads(record)["label"] == sorted(map(list, expected["label"]))
    tasks = json.loads(run("tag spans --tool label-studio", LINES)[1])
    accepted = as_lines({"data": t["data"], "annotations": t["predictions"]} for t in tasks)
    assert json.loads(run("evaluate spans - --json", accepted)[1])["text_accuracy"] == 1
    assert json.loads(run("tag spans --tool label-studio")[1]) == []


def test_training_on_brat_and_on_standard_input(run, tmp_path):
    (tmp_path / "brat").mkdir()
    (tmp_path / "brat/a.txt").write_text("in Oslo")
    (tmp_path / "brat/a.ann").write_text("T1\tLOC 3 7\tOslo\n")
    assert "1 texts, 1 spans and 1 types. The first is 'Oslo'" in run("train brat -o new")[2]
    assert "Texts without a mistake: 1.0000" in run("evaluate new brat")[1]
    text = as_lines(export("prodigy"))
    [flags] = re.findall(r"wrote it, use (--format \w+)", run("train - -o new", text)[2])
    assert run(f"train - -o new -q {flags}", text) == (0, "", "")


def test_errors_and_json(run):
    text = as_lines(export("prodigy", spans=[[(17, 22, "LOC")], *SPANS[1:]]))
    assert run("evaluate spans - --errors", text)[1].endswith(
        "input, line 1: misplaced: true LOC 'Paulo' at 17-22, predicted LOC 'São Paulo' at 13-22\n"
    )
    results = json.loads(run("evaluate spans - --errors --json", text)[1])
    assert results["entities"]["micro avg"]["f1-score"] == 0.75
    assert [error["kind"] for error in results["errors"]] == ["misplaced"]
    output = run("evaluate ner - --errors", CONLL.replace("José N B-PER", "José N B-LOC"))[1]
    assert output.endswith("line 7: mistyped: true LOC 'José', predicted PER 'José'\n")
    results = json.loads(run("evaluate pos - --errors --json", CONLLU.replace("PART", "X"))[1])
    assert results["errors"] == [{"line": 4, "word": "not", "true": "X", "predicted": "PART"}]
    assert results["token_accuracy"] == pytest.approx(2 / 3)


def test_confidence_is_the_marginal_of_the_label(run):
    tagger = skcrf.load("ner")
    p = f"{tagger.predict_proba([[('Ann', 'N')]])[0].max():.4f}"
    assert run("tag ner --confidence", "Ann N\n")[1] == f"Ann N B-PER {p}\n"
    assert run("tag ner --confidence --conlleval", "Ann N O\n")[1] == f"Ann {p} O B-PER\n\n"
    output = run("tag ner --confidence", "-DOCSTART- X O\n\nAnn N O\n")[1]
    assert output == f"-DOCSTART- X O O 1.0000\n\nAnn N O B-PER {p}\n"
    assert re.search(r"SpaceAfter=No\|Confidence=0.\d{4}\n", run("tag pos --confidence", CONLLU)[1])


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        *((READ_BY_DEFAULT[n], "") for n in ["conll-2003", "comments", "repeated header"]),
        (READ_BY_DEFAULT["wnut"].replace("\n", "\r\n"), ""),
        (NEED_OPTIONS["ontonotes"], "--columns 3 --label 10"),
        (NEED_OPTIONS["full comment"], "--columns 1 --label 2"),
        (NORNE, "--label misc:name"),
        (PLUS, "--label conll:ner"),
        (written("{word}/{tag} ").replace(" \n", " "), "--format tagged"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_small_parts_give_the_output_of_the_whole(run, monkeypatch, text, flags):
    run(f"train - -o new {flags}", text)
    whole = run(f"tag new {flags}", text)
    monkeypatch.setattr("skcrf.cli._tag._SAMPLE", 1500)
    monkeypatch.setattr("skcrf._utils.files._BLOCK", 61)
    assert run(f"tag new {flags}", text) == whole
    assert whole[0] == 0


def test_a_late_error_has_its_line(run):
    for bad in [b"Ann\n", b"\xff N\n"]:
        status, output, errors = run("tag ner", b"Ann N\n\n" * 30_000 + bad)
        assert (status, output[:12]) == (1, "Ann N B-PER\n")
        assert "line 60001" in errors


@posix
@pytest.mark.parametrize(("model", "text"), [("spans", LINES), ("ner", CONLL * 1100)], ids=[0, 1])
def test_output_comes_before_the_input_ends(trained, model, text):
    import select

    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "tag", trained / model], **pipes) as process:
        process.stdin.write(text.encode())
        process.stdin.flush()
        has_output = select.select([process.stdout], [], [], 60)[0]
        process.communicate()
    assert has_output


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("train a.jsonl -o new --label 1", "", "--label is not for"),
        ("train - -o new --format annotations", '{"text": "a", "label": []}', "no spans"),
        ("tag spans", '{"text": "a"}', "--format annotations"),
        ("tag spans --format annotations", '[{"text": "a"}]', "from each line"),
        ("tag spans --format annotations", '{"body": "a"}', "line 1: found {'body'"),
        ("tag ner --threshold 0.5", "", "--threshold is not for"),
        ("evaluate ner a.jsonl", "", "annotation file"),
        ("evaluate spans -", '{"data": {}, "predictions": [{}]}', "predictions or drafts"),
        ("evaluate spans -", "", "no texts"),
    ],
)
def test_refused(run, command, text, message):
    status, output, errors = run(command, text)
    assert (status, output) == (1, "")
    assert message in errors


@posix
def test_a_terminal_gets_a_bar(trained, tmp_path):
    screen, terminal = os.openpty()
    command = [*COMMAND, "train", trained / "a.jsonl", "-o", tmp_path / "model"]
    shown = b""
    with subprocess.Popen(command, stderr=terminal):
        os.close(terminal)
        while b"Saved" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    shares = list(map(int, re.findall(rb"\r\[[# ]+\] +(\d+)%", shown)))
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 100)
    assert len(set(shares)) > 2
    assert shown.count(b"\n") <= 3


@pytest.mark.filterwarnings("default:.*borders of tokens")
def test_messages_name_a_text_by_its_place(run, tmp_path):
    record = {"id": "n7", "text": "in Oslo texts[9]", "label": [[3, 5, "LOC"]]}
    (tmp_path / "b.jsonl").write_text(f'{{"text": "a", "label": []}}\n\n{json.dumps(record)}')
    (tmp_path / "b.txt").write_text(record["text"])
    (tmp_path / "b.ann").write_text("T1\tLOC 3 5\tOs\n")
    for name, place in [("b.jsonl", "b.jsonl, line 3 (id 'n7')"), ("b.ann", "b.ann")]:
        status, _, errors = run(f"train {name} -o new -q")
        assert (status, f" {place} at 3-5, 'Os'" in errors, "texts[" in errors) == (0, True, False)
        assert f"\n{place}: " in run(f"evaluate new {name} --errors")[1]
        [error] = json.loads(run(f"evaluate new {name} --errors --json")[1])["errors"]
        assert error["place"] == place


def test_tag_writes_a_folder_for_brat(run, tmp_path):
    assert run("tag spans --tool brat -o out", LINES) == (0, "", "")
    assert read_annotations("out", return_names=True) == (TEXTS, SPANS, ["1", "2", "3"])
    assert run("tag spans out --tool brat -o again")[0] == 0
    assert read_annotations("again", return_names=True) == (TEXTS, SPANS, ["1", "2", "3"])
    assert "out is not empty" in run("tag spans out --tool brat -o out")[2]
    assert "Pass both" in run("tag spans --tool brat")[2]
    assert "Pass both" in run("tag spans -o other")[2]
    text = as_lines([{"text": "a"}, {"text": "b", "id": "../b"}])
    errors = run("tag spans --format annotations --tool brat -o other", text)[2]
    assert "input, line 2 (id '../b')" in errors
    assert not (tmp_path / "other").exists()


def test_prodigy_gets_the_tokens_of_the_model(run):
    text = "O'Neil left."
    skcrf.save(skcrf.SpanTagger(tokenizer=r"\S+").fit([text] * 3, [[(0, 6, "PER")]] * 3), "new")
    task = json.loads(run("tag new --tool prodigy", text)[1])
    assert [token["text"] for token in task["tokens"]] == ["O'Neil", "left."]
    assert [(span["token_start"], span["token_end"]) for span in task["spans"]] == [(0, 0)]


def test_tag_reads_the_texts_of_a_folder(run, tmp_path):
    (tmp_path / "texts/.hidden").mkdir(parents=True)
    assert "no .txt files" in run("tag spans texts")[2]
    texts = ["\ufeff" + TEXTS[0], TEXTS[1] + "\r\n"]
    for name, text in zip(["a.txt", "b.txt", ".hidden/c.txt"], [*texts, "c"], strict=True):
        (tmp_path / "texts" / name).write_bytes(text.encode())
    (tmp_path / "texts/a.ann").touch()
    output = run("tag spans texts")[1]
    records = list(map(json.loads, output.splitlines()))
    assert [os.path.basename(record["meta"]["file"]) for record in records] == ["a.txt", "b.txt"]
    assert read_annotations(io.BytesIO(output.encode())) == (texts, [[(14, 23, "LOC")], SPANS[1]])
    assert json.loads(run("tag spans texts/a.ann")[1])["spans"] == records[0]["spans"]


def test_tag_reads_a_json_array(run, tmp_path):
    tasks = run("tag spans --tool label-studio", LINES)[1]
    assert "ends in .json" in run("tag spans --format annotations", tasks)[2]
    (tmp_path / "tasks.json").write_bytes(tasks.encode())
    assert run("tag spans tasks.json") == run("tag spans", LINES)


@pytest.mark.parametrize("command", ["train - -o new --format annotations", "evaluate spans -"])
def test_a_tie_names_the_option_that_settles_it(run, command):
    text = as_lines([{"id": 1, "text": "😀我在北京工作", "label": [[4, 6, "LOC"]]}])
    status, _, errors = run(command, text)
    assert (status, "offsets=" in errors) == (1, False)
    [flags] = re.findall(r"(--offsets \S+) gives '北京'", errors)
    status, output, errors = run(f"{command} {flags}" + " --errors" * ("spans" in command), text)
    assert status == 0
    assert "'北京'" in output + errors


@pytest.mark.parametrize(
    "command", ["train - -o new", "evaluate ner -", "evaluate spans -", "tag spans"]
)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WEBANNO, "WebAnno TSV.*CoNLL 2002"),
        (label_studio_table(), "Label Studio's CSV.*Export JSON"),
    ],
    ids=["webanno", "csv"],
)
def test_a_table_of_another_tool_is_named(run, command, text, message):
    status, _, errors = run(command, text)
    assert status == 1
    assert re.search(message, errors)


@pytest.mark.parametrize(
    ("command", "text", "advice", "followed"),
    [
        (
            "train a.txt -o new --max-iter 0",
            "",
            "--max-iter must",
            "train a.txt -o new --max-iter 99",
        ),
        ("train a.txt -o new --n-jobs 0", "", "--n-jobs must", "train a.txt -o new --n-jobs -1"),
        ("train a.txt -o new --c1 -1", "", "--c1 must", "train a.txt -o new --c1 0"),
        ("tag spans --threshold 2", "a", "--threshold must", "tag spans --threshold 0.5"),
        ("train a.txt -o new --offsets utf-16", "", "Leave it out", "train a.txt -o new"),
        (
            "evaluate spans a.jsonl --offsets x",
            "",
            "--offsets x",
            "evaluate spans a.jsonl --offsets auto",
        ),
        (
            "train a.txt -o new --format text",
            "",
            "is for skcrf tag",
            "tag spans a.txt --format text",
        ),
        ("tag spans", '{"a": 1}', "--format text", "tag spans --format text"),
        ("tag spans", '{"text": "a"}', "--format annotations", "tag spans --format annotations"),
        ("tag spans --format annotations", "a", "--format text", "tag spans --format text"),
        ("evaluate ner a.jsonl", "", "on annotation files", "evaluate spans a.jsonl"),
        ("evaluate ner -", "Ann N\n", "skcrf tag", "tag ner"),
        ("tag ner --columns 0", CONLL, "as many with --columns", "tag ner --columns 0,1"),
        ("tag ner", "1 Ann N O\n", "with --columns and --label", "tag ner --columns 1,2 --label 3"),
        ("train - -o new", CONLLU, "--format conllu", "train - -o new --format conllu"),
        (
            "train a.conllu -o new --label 3",
            "",
            "--label upos",
            "train a.conllu -o new --label upos",
        ),
        (
            "train a.conllu -o new --label feats",
            "",
            "another column",
            "train a.conllu -o new --label xpos",
        ),
        (
            "train a.txt -o new --format conll --separator /",
            "",
            "Leave it out",
            "train a.txt -o new --format conll",
        ),
        (
            "train - -o new",
            b"\xe9 X\na Y\n",
            "--encoding latin-1",
            "train - -o new --encoding latin-1",
        ),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "bytes",
)
def test_advice_names_options_and_works(run, command, text, advice, followed):
    status, _, errors = run(command, text)
    assert (status, advice in errors) == (1, True)
    assert not re.search(r"\w=|\w_\w|read_|\bNone\b", errors.replace("SpaceAfter=No", ""))
    status, output, errors = run(followed, text)
    assert status == 0
    assert output or skcrf.load("new")


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
def test_the_solvers_advice_names_options(run):
    assert "Raise --max-iter, or --c2." in run("train a.txt -o new -q --max-iter 1")[2]
    assert run("train a.txt -o new -q --max-iter 100") == (0, "", "")
    with pytest.warns(ConvergenceWarning, match="Raise max_iter,"):  # The command left no trace.
        skcrf.CRFClassifier(max_iter=1).fit([[["a"], ["b"]]], [["A", "B"]])


def test_a_folder_that_holds_an_export(run):
    assert "If it holds an export, name that" in run("evaluate spans .")[2]
    assert "Texts without a mistake: 1.0000" in run("evaluate spans ./a.jsonl")[1]
