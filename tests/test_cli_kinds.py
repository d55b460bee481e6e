"""A model and a file of different kinds: the error says so, and advises no option in vain."""

import re

import pytest

from skcrf.cli import main
from tests.datasets.layouts import written
from tests.test_cli import CONLLU, run  # noqa: F401

# ruff: noqa: F811
FILES = {
    "columns.txt": "Ann B-PER\nsaw O\nOslo B-LOC\n",
    "plain.conll": "Ann NOUN\nsaw VERB\n",
    "treebank.conllu": CONLLU,
    "export.jsonl": '{"id": 1, "text": "in Oslo", "label": [[3, 7, "LOC"]]}\n',
    "records.jsonl": '{"tokens": ["in", "Oslo"], "ner_tags": ["O", "B-LOC"]}\n',
    "raw.txt": "Ann saw Oslo.\nIt was a very fine day.\nYes.\nWe left it at noon.\n",
}
MODELS = {
    "texts": ["export.jsonl"],
    "columns": ["columns.txt"],
    "plain": ["plain.conll"],
    "records": ["records.jsonl", "--format", "records"],
}
both_commands = pytest.mark.parametrize("command", ["tag", "evaluate"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for model, (name, *flags) in MODELS.items():
        assert main(["train", str(folder / name), "-o", str(folder / model), "-q", *flags]) == 0
    return folder


@both_commands
@pytest.mark.parametrize("is_piped", [False, True])
@pytest.mark.parametrize(
    ("model", "file", "kind"),
    [
        ("texts", "records.jsonl", "raw texts"),
        ("columns", "export.jsonl", "tokens in columns"),
        ("records", "export.jsonl", "tokens in records"),
    ],
)
def test_the_error_says_what_the_model_reads(run, command, is_piped, model, file, kind):
    status, output, errors = run(f"{command} {model} {'-' if is_piped else file}", FILES[file])
    assert (status, output) == (1, "")
    assert f" reads {kind}" in errors
    for flag in re.findall(r"--format \w+", errors):
        assert "is not for" not in run(f"{command} {model} {file} {flag}")[2]


@pytest.mark.parametrize("file", ["plain.conll", "treebank.conllu"])
def test_tokens_for_a_model_of_texts(run, file):
    for command in f"tag texts {file}", f"evaluate texts {file}", "evaluate texts -":
        status, output, errors = run(command, FILES[file])
        assert (status, output) == (1, "")
        assert "another model, since this one reads raw texts" in errors


@both_commands
def test_a_format_that_the_model_cannot_read(run, command):
    for arguments in "texts columns.txt --format conll", "columns raw.txt --format annotations":
        assert "a model that was trained on such a file" in run(f"{command} {arguments}")[2]


@both_commands
def test_raw_texts_for_a_model_of_words(run, command):
    assert "raw texts, they need a model trained on" in run(f"{command} columns raw.txt")[2]


@both_commands
def test_columns_on_standard_input_for_a_model_of_records(run, command):
    text = FILES["columns.txt"]
    assert "token on each line, use --format conll" in run(f"{command} records -", text)[2]
    assert run(f"{command} records - --format conll", text)[0] == 0
    assert "use --format conll" in run(f"{command} records -", "Ann B-PER\n[ O\n")[2]


@both_commands
@pytest.mark.parametrize("model", ["columns", "records"])
def test_a_model_of_another_format_is_told_its_column_of_conllu(run, command, model):
    status, output, errors = run(f"{command} {model} treebank.conllu")
    assert (status, output) == (1, "")
    assert "--label misc:ner" in errors
    tagged = run(f"tag {model} treebank.conllu --label misc:ner")[1]
    assert "1\tcan\tcan\tAUX\t" in tagged
    assert "Input" not in tagged


def test_lines_that_look_like_rows_can_be_tagged_as_texts(run):
    assert "pass --format text" in run("tag texts plain.conll")[2]
    assert run("tag texts plain.conll --format text")[1].startswith('{"text": "Ann ')
    output = run("tag texts", "12 Main St Apt B-2\n9 Elm Rd Unit E-4\n")[1]
    assert output.startswith('{"text": "12 Main St Apt B-2"')


def test_predictions_are_not_scored_against_themselves(run):
    tagged = run("tag columns", "Ann B-LOC\nsaw O\n")[1]
    assert tagged == "Ann B-LOC B-PER\nsaw O O\n"
    status, _, errors = run("evaluate columns - --columns 0", tagged)
    assert status == 1
    assert "that is --label 1" in errors
    followed = run("evaluate columns - --columns 0 --label 1", tagged)
    assert followed == run("evaluate columns -", "Ann B-LOC\nsaw O\n")


@pytest.mark.parametrize(
    ("rows", "flags"),
    [("{word} N {tag}", ""), ("{word} N {tag} x", "--confidence")],
)
def test_nor_if_they_stand_where_the_training_file_had_its_labels(run, rows, flags):
    run("train - -o new --columns 0 --label 2", written(rows))
    labelled = written("{word} {tag}").replace("STREET", "ROAD")
    tagged = run(f"tag new --columns 0 --label 1 {flags}", labelled)[1]
    assert "that is --label 1" in run("evaluate new -", tagged)[2]
    followed = run("evaluate new - --label 1", tagged)
    assert followed == run("evaluate new - --columns 0 --label 1", labelled)
    assert "Token accuracy: 0." in followed[1]


def test_a_later_layer_of_labels_needs_no_option(run):
    layers = written("{word} O {tag}")
    run("train - -o new --columns 0 --label 2", layers)
    held_out = layers.replace("STREET", "ROAD")
    scores = run("evaluate new -", held_out)
    assert scores == run("evaluate new - --label 2", held_out)
    assert "Token accuracy: 0." in scores[1]


def test_a_layer_of_other_types_is_not_taken_for_the_labels(run):
    text = "Ann B-GAZ B-PER\nsaw O O\nus O O\n\n" * 3
    run("train - -o new --columns 0", text)
    assert "Token accuracy: 1.0000" in run("evaluate new -", text)[1]
    assert "no labels" in run("evaluate new -", re.sub(r" \S+\n", "\n", text))[2]


def test_records_as_python_prints_them_are_no_columns(run):
    text = "{'text': 'in Oslo', 'label': [[3, 7, 'LOC']]}\n"
    errors = run("train - -o new --format annotations", text)[2]
    assert "line 1" in errors
    assert "double quotes" in errors
    assert "conll" not in errors


@pytest.mark.parametrize("arguments", ["plain columns.txt", "columns plain.conll"])
def test_labels_of_another_kind(run, arguments):
    assert "are of another kind, use another model" in run(f"evaluate {arguments}")[2]
