import gzip
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import joblib
import pytest
from sklearn.pipeline import make_pipeline

import skcrf
from skcrf.cli import main
from skcrf.features import TokenFeaturizer
from tests.datasets.layouts import NEED_OPTIONS, NORNE, PLUS, READ_BY_DEFAULT, Y, written

COMMAND = [sys.executable, "-c", "import sys, skcrf.cli; sys.exit(skcrf.cli.main())"]
CONLL = "Ann N B-PER\nsaw V O\nNew N B-LOC\nYork N I-LOC\n\n# P O\nJosé N B-PER\n\n"
CONLLU = (
    "# text = cannot go\n"
    "1-2\tcannot\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\tcan\tcan\tAUX\tMD\t_\t3\taux\t_\t_\n"
    "2\tnot\tnot\tPART\tRB\t_\t3\tadvmod\t_\t_\n"
    "2.1\tdo\tdo\tX\t_\t_\t_\t_\t_\t_\n"
    "3\tgo\tgo\tVERB\tVB\t_\t0\troot\t_\tSpaceAfter=No\n\n"
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    for model, name, text in [("ner", "train.txt", CONLL), ("pos", "train.conllu", CONLLU)]:
        (folder / name).write_bytes(text.encode() * 3)
        assert main(["train", str(folder / name), "-o", str(folder / model), "-q"]) == 0
    return folder


@pytest.fixture
def run(trained, tmp_path, monkeypatch, capfdbinary):
    """Run a command in a copy of `trained`, and return its status, output and errors."""
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def run(command, text=""):
        (tmp_path / "input").write_bytes(text if isinstance(text, bytes) else text.encode())
        with open("input") as stdin, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", stdin)
            status = main(command.split())
        return status, *(
            data.decode(errors="backslashreplace") for data in capfdbinary.readouterr()
        )

    return run


def test_training_reports_on_standard_error_and_saves_a_pipeline(run):
    status, output, errors = run("train - -o new --c2 0.5", CONLL)
    assert (status, output) == (0, "")
    assert "2 sentences, 6 tokens and 4 labels" in errors
    assert "objective" in errors
    tagger = skcrf.load("new")
    assert tagger.predict([[("New", "N"), ("York", "N")]]) == [["B-LOC", "I-LOC"]]
    assert (tagger[-1].c2, tagger[-1].verbose) == (0.5, 0)
    assert run("train train.txt -o new -q") == (0, "", "")


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
def test_a_warning_is_one_line(run):
    status, _, errors = run("train train.txt -o new -q --max-iter 1")
    assert status == 0
    assert re.fullmatch("skcrf: warning: .*max_iter=1.*\n", errors)


@pytest.mark.parametrize(
    "template",
    [
        "Ann N[ B-PER]\nsaw V[ O]\n",
        "Ann N O[ B-PER]\nsaw V wrong[ O]",
        "\ufeff-DOCSTART-\tX[\tO]\r\n\r\n \r\nJosé\tN[\tB-PER] \r\n\r\n#\tP[\tO]\r\n",
        "  Ann   N[ B-PER]\t\rsaw V[ O]\r",
        "-DOCSTART-\n\n",
        "-DOCSTART-[ O O O]\n\nAnn N O[ B-PER]\n",
        "# id = 1\nAnn N _[ B-PER]\n",
        "word\tpos[\tpredicted]\nAnn\tN[\tB-PER]\n",
        "",
    ],
)
@pytest.mark.parametrize("file", ["", "-", "input"])
def test_tag_only_adds_what_is_in_brackets(run, template, file):
    text, expected = re.sub(r"\[.*?\]", "", template), re.sub(r"[][]", "", template)
    assert run(f"tag ner {file}", text) == (0, expected, "")


def test_tag_fills_the_conllu_column_and_keeps_what_stood_there(run):
    assert run("tag pos", re.sub("AUX|PART|VERB", "_", CONLLU))[1] == CONLLU
    assert run("tag pos train.conllu")[1] == CONLLU * 3
    assert run("tag pos", CONLLU.replace("VERB", "A|B"))[1] == CONLLU.replace(
        "=No", r"=No|InputUpos=A\pB"
    )
    assert run("tag pos input", "can\nnot\n")[1] == "can\tAUX\nnot\tPART\n"


def test_a_bare_no_break_space_gets_a_label_in_any_part_of_a_file(run, monkeypatch):
    run("train - -o new", "10 B-N\n\xa0 I-N\n000 I-N\n\n\xa0 O\n")
    monkeypatch.setattr("skcrf.cli._tag._SAMPLE", 30)
    monkeypatch.setattr("skcrf._utils.files._BLOCK", 7)
    output = run("tag new", "10\n\xa0\n000\n\n\xa0\n\n" * 9)[1]
    assert output == "10\tB-N\n\xa0\tI-N\n000\tI-N\n\n\xa0\tO\n\n" * 9


def test_the_model_remembers_its_label_column(run):
    run("train - -o first --label 0", "X a\nY b\n")
    assert run("tag first", "? a\n? b\n")[1] == "? a X\n? b Y\n"
    assert run("tag first", "a\nb\n")[1] == "a\tX\nb\tY\n"
    run("train - -o xpos --label xpos", CONLLU)
    assert run("tag xpos", CONLLU.replace("MD", "_"))[1] == CONLLU


def test_encodings_and_compression(run, tmp_path):
    assert run("tag ner --encoding latin-1", b"Jos\xe9 N\n")[1] == "Jos\\xe9 N B-PER\n"
    (tmp_path / "a.conllu.gz").write_bytes(gzip.compress(CONLLU.encode()))
    run("train a.conllu.gz -o model.gz")
    assert run("tag model.gz a.conllu.gz")[1] == CONLLU


def test_evaluate_scores_entities_or_tokens(run):
    output = run("evaluate ner -", CONLL.replace("I-LOC", "O"))[1]
    assert re.search(r"micro avg +0.6667 +0.6667 +0.6667 +3\n", output)
    assert "Token accuracy: 0.8333\nSentences without a mistake: 0.5000" in output
    output = run("evaluate pos -", CONLLU.replace("PART", "AUX"))[1]
    assert re.search(r"AUX +1.0000 +0.5000 +0.6667 +2\n", output)
    run("train - -o sizes", "ant S\nwhale L\n")
    assert run("evaluate sizes -", "ant S\nwhale L\n")[1].startswith("Tokens")


@pytest.mark.parametrize("name", ["germeval", "universal ner", "mit", "offsets", "ontonotes"])
def test_refused_columns_come_with_flags_that_work_and_are_kept(run, name):
    text = NEED_OPTIONS[name]
    [flags] = re.findall(r"Pass (--columns \d --label \d+),", run("train - -o new", text)[2])
    assert run(f"train - -o new -q {flags}", text)[0] == 0
    assert re.search(r"micro avg +1.0000 +1.0000", run("evaluate new -", text)[1])
    assert run("tag new", written("{word}"))[1] == written("{word}\t{tag}")
    assert run("tag new --conlleval", text)[1] == written("{word} {tag} {tag}")
    assert run("evaluate new - --columns 0 --label 1", written("{word} {tag}"))[0] == 0


def test_the_flags_for_training_on_tags_output_name_the_true_labels(run):
    run("train - -o words -q --columns 0", CONLL)
    text = "Ann B-LOC\nsaw O\nYork B-PER\n\n" * 9  # The model has these two the other way round.
    tagged = run("tag words --conlleval --columns 0 --label 1", text)[1]
    assert tagged.startswith("Ann B-LOC B-PER")
    [label] = re.findall(r"the label to pass is (\d)", run("train - -o new", tagged)[2])
    assert run(f"train - -o new -q --columns 0 --label {label}", tagged)[0] == 0
    assert run("tag new", "Ann\nsaw\nYork\n")[1].split()[1::2] == ["B-LOC", "O", "B-PER"]


@pytest.mark.parametrize("name", [*READ_BY_DEFAULT, *NEED_OPTIONS])
def test_a_labelled_file_comes_out_as_conlleval_reads_it(run, name):
    text = (READ_BY_DEFAULT | NEED_OPTIONS)[name].replace("\n", " \r\n")
    flags = re.findall(r"Pass (--columns \d --label \d+),", run("train - -o new", text)[2])
    if flags:
        run(f"train - -o new {flags[0]}", text)
    output = run("tag new", text)[1]
    separator = "\t" if "\t" in output else " "
    rows = [line.split(separator) for line in output.split("\n") if line]
    assert len(set(map(len, rows))) == 1
    expected = [[tag, tag] for tags in Y for tag in tags]
    assert [row[-2:] for row in rows if row[0].upper() != "-DOCSTART-"] == expected


@pytest.mark.parametrize("token", ["{word}/{tag} ", "{word}|{pos}|{tag} "])
def test_tagged_text(run, token):
    text = written(token).replace(" \n", " ")
    [advice] = re.findall(r"Use (.*) with (.*)\.", run("train - -o new", text)[2])
    flags = " ".join(shlex.split(" ".join(advice)))
    assert run(f"train - -o new {flags}", text)[0] == 0
    assert run(f"tag new {flags}", text)[1] == written("{word} {tag} {tag}")
    assert "Token accuracy: 1.0000" in run(f"evaluate new - {flags}", text)[1]


def test_labels_are_not_read_as_part_of_the_token(run):
    run("train - -o new --label 0", written("{tag} {word}"))
    assert "column 1, which" in run("tag new", written("{word} {tag}"))[2]
    assert run("tag ner --columns -3,-2", "Ann N O\n")[1] == "Ann N O B-PER\n"
    assert run("tag new --columns 0 --label 1", written("{word} {tag}"))[0] == 0
    assert "holds its labels" in run("tag ner", "Ann B-PER\nsaw O\n")[2]


def test_labels_are_found_in_a_narrower_file(run):
    run("train - -o new --columns 1 --label 2", NEED_OPTIONS["germeval"])
    assert "Token accuracy: 1.0000" in run("evaluate new -", written("{i} {word} {tag}"))[1]


def test_chosen_columns_in_a_file_without_its_label(run):
    run("train - -o new --label 0 --columns 2", written("{tag} {i} {word}"))
    assert run("tag new", written("{i} {word}"))[1] == written("{i} {word} {tag}")
    assert "no labels" in run("evaluate new -", written("{i} {word}"))[2]
    assert "--columns 2 of 3" in run("tag new", "a b c d\n")[2]


def test_entities_in_conllu(run):
    run("train - -o misc --label misc:name --columns form,upos", NORNE)
    assert run("tag misc", re.sub(r"\|name=.*", "", NORNE))[1] == NORNE.replace("|name=O", "")
    changed = run("tag misc", NORNE.replace(f"={Y[0][0]}", "=B-X", 1))[1]
    assert f"SpaceAfter=No|name={Y[0][0]}|InputName=B-X\n" in changed
    assert re.search(r"line \d+: InputName in MISC shows", run("evaluate misc -", changed)[2])
    corrected = changed.replace("|InputName=B-X", "")
    assert run("evaluate misc -", corrected) == run("evaluate misc -", NORNE)
    unmarked = run("tag misc", NORNE.replace(f"|name={Y[0][0]}", "", 1))[1]
    assert unmarked == changed.replace("InputName=B-X", "InputName=O")
    assert "InputName" not in run("tag misc", NORNE.replace("name=", "gold_name="))[1]
    run("train - -o plus --label conll:ner", PLUS)
    assert run("tag plus", re.sub(r"\t[BI]-.*", "\t_", PLUS))[1] == PLUS
    assert run("evaluate plus -", PLUS)[1] == run("evaluate misc -", NORNE)[1]


@pytest.mark.parametrize(("label", "note"), [("feats", "InputFeats=_"), ("feats:A", "InputA=_")])
def test_no_features_are_a_label_where_other_words_have_some(run, label, note):
    text = CONLLU.replace("MD\t_", "MD\tA=b")
    run(f"train - -o new --label {label}", text * 3)
    assert run("tag new", CONLLU)[1] == text
    tagged = run("tag new", text + CONLLU)[1]
    assert tagged == text + text.replace("aux\t_\t_", f"aux\t_\t{note}")
    assert "skcrf tag put its predictions" in run("evaluate new -", tagged)[2]
    assert run("tag new", text + CONLLU * 1000)[1].count(note) == 1000  # It takes several parts.


def test_joined_labels_go_back_to_their_columns(run):
    text = CONLLU.replace("MD\t_", "M|D\tA=b|C=d")
    run("train - -o new --label upos,xpos,feats", text * 3)
    assert run("tag new", text.replace("AUX\tM|D\tA=b|C=d", "_\t_\t_"))[1] == text


def test_unknown_labels_are_neither_learned_nor_scored(run):
    partial = CONLLU + re.sub("AUX|PART|VERB", "_", CONLLU) * 5
    assert "15 tokens have the label _" in run("train - -o new --format conllu", partial)[2]
    assert list(skcrf.load("new").classes_) == ["AUX", "PART", "VERB"]
    assert "Token accuracy: 1.0000" in run("evaluate new -", partial)[1]
    partial = NORNE.replace("name=I-STREET", "name=_", 3)
    run("train - -o new --label misc:name", partial)
    assert run("evaluate new -", partial)[1].startswith("Entities")


def test_plain_labels_as_runs(run):
    text = "Elm Street\nRoad Street\nOslo City\n"
    run("train - -o new", text)
    assert re.search(r"Street( +1.0000){3} +2\n", run("evaluate new -", text)[1])
    assert re.search(r"Street( +1.0000){3} +1\n", run("evaluate new - --runs", text)[1])


def test_a_model_that_knows_only_its_label_column(run):
    tagger = make_pipeline(TokenFeaturizer(), skcrf.CRFClassifier())
    tagger.fit([[("1", "a"), ("2", "b")]], [["X", "Y"]]).label_column_ = -1
    joblib.dump(tagger, "old.joblib")
    assert run("tag old.joblib", "1 a X\n2 b X\n")[1] == "1 a X X\n2 b X Y\n"
    assert "Token accuracy: 0.5000" in run("evaluate old.joblib -", "1 a X\n2 b X\n")[1]


def test_a_pipeline_saved_from_python(run):
    tagger = make_pipeline(TokenFeaturizer(window=0), skcrf.CRFClassifier())
    joblib.dump(tagger, "unfitted.joblib")
    assert "not a fitted Pipeline" in run("tag unfitted.joblib")[2]
    joblib.dump(tagger.fit([["a", "b"]], [[1, 2]]), "own.joblib")
    assert run("tag own.joblib", "a\nb\n")[1] == "a\t1\nb\t2\n"
    joblib.dump(tagger.fit([["a"]], [["two words"]]), "own.joblib")
    assert "would become two columns" in run("tag own.joblib", "a x\n")[2]


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("train missing -o ner", "", "missing: No such file"),
        ("train - -o ner", "", "has no tokens"),
        ("train - -o ner", "a\nb\n", "no labels"),
        ("train - -o ner", "a X\nb X\nc\n", "line 3"),
        ("train - -o ner", b"\xe9 X\n", "--encoding latin-1"),
        ("train - -o ner --label 2", "a X\n", "2 columns"),
        ("train train.conllu -o ner --label feats", "", "only _"),
        ("train train.conllu -o ner --label 3", "", "upos"),
        ("train train.txt -o ner -q --c2 -1", "", "c2"),
        ("train train.txt -o ./train.txt", "", "is the training file"),
        ("train - -o input", CONLL, "is the training file"),
        ("train train.txt -o missing/model", "", "Cannot write"),
        ("train train.txt -o train.conllu/model", "", "Cannot write"),
        ("train train.txt -o .", "", "Cannot write"),
        ("train - -o ner", "a B-X\nb I-X\nc O\n\nd 0\n", "line 5: The label '0'"),
        ("train - -o ner", CONLLU, "Use --format conllu"),
        ("train - -o ner", '{"a": 1}', "JSON"),
        ("train - -o ner --format conllu", CONLL, "--format conll)"),
        ("train - -o ner --label 1 --columns form", CONLL, "take names"),
        ("evaluate ner -", "a N 0\n", "line 1: The label '0'"),
        ("evaluate ner -", "1 a O\n2 b O\n", "row numbers"),
        ("tag ner --columns 0", CONLL, "reads 2 column(s)"),
        ("tag missing", "", "missing: No such file"),
        ("tag train.txt ner", "", "is not a model"),
        ("tag input", "", "is not a model"),
        ("tag ner", "Ann\n", "the model reads 2, or 3"),
        ("tag ner train.conllu", "", "--label"),
        ("tag ner train.conllu --label upos", "", "the word alone"),
        ("evaluate ner -", "Ann N\n", "no labels"),
        ("evaluate ner -", "", "no tokens"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, trained, tmp_path, command, text, message):
    status, output, errors = run(command, text)
    assert (status, output) == (1, "")
    assert re.fullmatch(f"skcrf: error: .*{re.escape(message)}.*\n", errors)
    assert contents(tmp_path) == contents(trained)


def test_closed_standard_input(trained, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)
    assert main(["tag", str(trained / "ner")]) == 1
    assert "input is closed" in capsys.readouterr().err


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "input"}


@pytest.mark.parametrize("nameless", [True, False])
@pytest.mark.parametrize(("error", "status"), [(OSError("full"), 1), (KeyboardInterrupt, 130)])
def test_a_failure_while_saving_leaves_the_old_model(
    run, trained, tmp_path, monkeypatch, error, status, nameless
):
    def fail(descriptor):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    if not nameless:
        monkeypatch.setattr("skcrf._utils.atomic._open_nameless", lambda folder: None)
    assert run("train train.txt -o pos")[0] == status
    assert contents(tmp_path) == contents(trained)


posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")


@pytest.mark.skipif(sys.platform != "linux", reason="needs files without a name")
def test_a_killed_save_leaves_nothing(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("the file system has no files without a name")
    (tmp_path / "model").write_bytes(b"old")
    program = (
        "import os, sys, skcrf._utils.atomic; os.fsync = lambda _: os.kill(os.getpid(), 9); "
        "skcrf._utils.atomic.replace_file(sys.argv[1], b'new')"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "model"]).returncode == -9
    assert contents(tmp_path) == {"model": b"old"}


@posix
def test_saving_keeps_links_and_permissions(run):
    os.chmod("pos", 0o640)
    os.symlink("pos", "link")
    run("train train.txt -o link")
    assert os.path.islink("link")
    assert os.stat("pos").st_mode & 0o777 == 0o640
    assert "B-PER" in skcrf.load("pos").classes_


@posix
@pytest.mark.parametrize("command", ["tag", "evaluate"])
def test_a_closed_pipe_is_quiet(trained, command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*COMMAND, command, trained / "ner", "-"], **pipes) as process:
        process.stdout.close()
        _, errors = process.communicate(CONLL.encode())
    assert (process.returncode, errors) == (141, b"")


@posix
def test_ctrl_c_during_training(tmp_path):
    (tmp_path / "big").write_text("".join(f"w{i % 999} L{i % 97}\n" for i in range(100_000)))
    with subprocess.Popen(
        [*COMMAND, "train", tmp_path / "big", "-o", tmp_path / "model"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # background jobs ignore it
    ) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert (process.returncode, errors.splitlines()[-1]) == (130, b"skcrf: error: Interrupted.")
    assert os.listdir(tmp_path) == ["big"]


def test_a_trained_pipeline_round_trips_through_skops(trained):
    io = pytest.importorskip("skops.io")
    tagger, X = skcrf.load(trained / "ner"), [[("Ann", "N"), ("saw", "V"), ("Rome", "N")]]
    loaded = io.loads(
        io.dumps(tagger), trusted=["skcrf.CRFClassifier", "skcrf.features.TokenFeaturizer"]
    )
    assert loaded.predict(X) == tagger.predict(X)
    assert loaded.predict_proba(X)[0].tolist() == tagger.predict_proba(X)[0].tolist()


@pytest.mark.parametrize("command", ["train", "tag", "evaluate"])
def test_help_warns_of_pickles(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert "loading one runs code" in " ".join(capsys.readouterr().out.split())


def test_demo_trains_evaluates_and_tags(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["demo"])
    output, errors = capsys.readouterr()

    assert "generated" in output.splitlines()[0]
    [f1] = re.findall(r"micro avg +\S+ +\S+ +(\S+)", output)
    assert float(f1) > 0.9
    rows = [line.split()[-4:] for line in output.split("probability\n")[1].splitlines()]
    assert len(rows) >= 3
    assert sum(true == predicted for _, true, predicted, _ in rows) >= len(rows) - 1
    assert all(0.5 < float(probability) <= 1 for *_, probability in rows)
    assert not errors
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "expected"), [("--version", f"skcrf {skcrf.__version__}"), ("--help", "demo")]
)
def test_information(option, expected, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([option])
    assert expected in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [[], ["dmeo"], ["demo", "extra"]])
def test_wrong_usage_names_the_commands(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "{demo" in capsys.readouterr().err


def test_advice_about_the_form_of_a_file_works(run, tmp_path):
    run("train - -o spaced", "a\tx\ttwo words\nb\ty\tone\n")
    assert "columns with tabs" in run("tag spaced", "a x\n")[2]
    assert run("tag spaced", "a\tx\n")[1] == "a\tx\ttwo words\n"

    assert "by one tab, if a token" in run("train - -o new", "in O\nNew York B-LOC\nnow O\n")[2]
    run("train - -o new", "in\tO\nNew York\tB-LOC\nnow\tO\n")
    assert skcrf.load("new").predict([["in", "New York"]]) == [["O", "B-LOC"]]

    (tmp_path / "columns.json").write_bytes(CONLL.encode())
    assert "--format conll for columns" in run("tag ner columns.json")[2]
    assert run("tag ner columns.json --format conll") == run("tag ner", CONLL)

    assert "Leave out --label" in run("tag pos --label upos,feats", CONLLU)[2]
    assert run("tag pos", CONLLU)[1] == CONLLU

    plus = "# global.columns = ID FORM UPOS\n1\tgo\t_\n\n"
    assert "Leave out --confidence" in run("tag pos --confidence", plus)[2]
    assert run("tag pos", plus)[1] == plus.replace("_", "VERB")
