"""Each layout is read right by default, or refused with options that read it right."""

import ast
import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from skcrf import ANY
from skcrf.datasets import from_frame, read_conll, read_conllu, read_crfsuite, read_tagged
from tests.datasets.layouts import NEED_OPTIONS, NORNE, PLUS, READ_BY_DEFAULT, X, Y, written


def read(text, reader=read_conll, **options):
    return reader(io.BytesIO(text.encode()), **options)


def advice(error):
    found = re.findall(r"(columns|label|separator)=(\[.*?\]|-?\d+|'.')", str(error.value))
    return {name: ast.literal_eval(value) for name, value in found}


@pytest.mark.parametrize("name", READ_BY_DEFAULT)
def test_read_by_default(name):
    tokens, y = read(READ_BY_DEFAULT[name])
    assert [[t if isinstance(t, str) else t[0] for t in x] for x in tokens] == X
    assert y == Y


@pytest.mark.parametrize("name", NEED_OPTIONS)
def test_refused_with_options_that_work(name):
    with pytest.raises(ValueError, match=f"first row is .*'{X[0][0]}'") as error:
        read(NEED_OPTIONS[name])
    assert read(NEED_OPTIONS[name], **advice(error)) == (X, Y)


@pytest.mark.parametrize("name", ["germeval", "universal ner"])
@pytest.mark.parametrize("half", [{"columns": [1]}, {"label": 2}])
def test_the_option_left_out_is_still_checked(name, half):
    with pytest.raises(ValueError, match=r"columns=\[1\], label=2"):
        read(NEED_OPTIONS[name], **half)


def test_given_options_are_trusted():
    text = "1 a B-X O\n2 b O O\n"
    assert read(text, columns=[0, 2], label=-1) == ([[("1", "B-X"), ("2", "O")]], [["O", "O"]])
    assert read(text, columns=[-2, 1], label=None) == ([[("B-X", "a"), ("O", "b")]], None)


def test_parts_of_speech_first_or_twice():
    for line, options in [("{pos} {word}", [1, 0]), ("{word} {pos} {pos}", [0, 2])]:
        with pytest.raises(ValueError, match="tags") as error:
            read(written(line))
        assert advice(error) == {"columns": options[:1], "label": options[1]}


def test_a_long_file_is_judged_by_all_its_parts():
    """Only the later sentences show that the second column holds the label's tags."""
    text = "a O O\nb O O\n\n" * 3000 + written("{word} {tag} {tag}") * 10
    with pytest.raises(ValueError, match="give the answer away"):
        read(text)


@pytest.mark.parametrize("first", ["7-{}", "0.{}"])
def test_ten_columns_that_start_like_ranges_or_empty_nodes_are_all_read(first):
    sentence = "".join(f"{first.format(i)} w{i}{' _' * 7} O\n" for i in (1, 2))
    numbered = "".join(f"{i} w{i}{' _' * 7} O\n" for i in (1, 2))
    for text in f"{sentence}\n{sentence}", f"{numbered}\n{sentence}":
        assert read(text, columns=[1], label=9)[0] == [["w1", "w2"]] * 2


def test_a_tab_in_a_comment_makes_no_row_of_a_file_with_spaces():
    assert read("#TODO\tcheck\nOslo B-X\nis O\n") == ([["Oslo", "is"]], [["B-X", "O"]])
    with pytest.raises(ValueError, match=r"line 2: found 1 .*#rain\\tO"):
        read("Oslo B-X\n#rain\tO\nis O\n")


def test_a_lone_hashtag_is_a_comment_once_it_has_a_space():
    with pytest.raises(ValueError, match=r"line 1: .*start it with '# '"):
        read("#doc1\na\tO\nb\tB-X\n")
    assert read("# doc1\na\tO\nb\tB-X\n")[0] == [["a", "b"]]


def test_universal_ner(data_dir):
    path = data_dir / "uner-english-ewt/en_ewt-ud-dev.iob2.gz"
    with pytest.raises(ValueError, match=r"line 4: .*'where'.* row numbers") as error:
        read_conll(path)
    tokens, y = read_conll(path, **advice(error))
    n_entities = sum(tag.startswith("B-") for tags in y for tag in tags)
    assert (len(tokens), sum(map(len, tokens)), n_entities) == (2001, 25149, 966)


@pytest.mark.parametrize(
    "text",
    [
        "1 odd\n2 even\n3 odd\n",
        "1 CD B-X\n2 CD I-X\n",
        "1 CD O\n\n1 LS O\n",
        "12 CD B-N\n7 CD O\nMain NNP B-S\n",
        "".join(f"{i} {'B-N' if i % 3 else 'O'}\n" for i in range(50)),
        "a O\nb O\n",
        "The DT B-NP O\ndog NN I-NP O\n",
        "New NNP B-NP B-LOC\n",
        "I PRP\n",
        "O UH\n",
        "B-52 NN\n",
        "B x\nE y\nS x\n",
        "word NN\n",
        "word POS B-NP\ntag NN O\n",
        "text NE\nBonn NE\n",
        "# # B-NP\n#a NN O\n##b NN O\n",
        "# SYM\n1 CD\n",
        "a O\n\n#rain 0\n",
        written("{word}\t{tag}") + "#\t0\nb\tO\n",
        "1 a b c d e f g h O\n2.5 a b c d e f g h O\nx a b c d e f g h O\n",
        "".join(f"W{i} w{i} {'w' if i % 9 else 'v'}{i}\n" for i in np.arange(300) * 7919 % 1009),
        "".join(f"{['SH', 'CH', 'TH', 'NG'][i % 4]} {'abcde'[i % 5]}\n" for i in range(60)),
        "{ O\n[ O\n",
        "#a = O\nb c O\n",
        "a\tunit\n# 5\tunit\n",
        "Oslo Other\n" + written("{word} {tag}") + "in O\nOslo Other\n",
        "and/or CC\n1/2 CD\n",
        ", ,\n1,000 CD\n",
        "<doc> O\n<s> O\n",
        "dogs dog NNS\nran run VBD\n",
        written("{word} {i} {tag}"),
        written("{word} {pos} {chunk} O"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_clean_files_are_not_refused(text):
    rows = [line.split() for line in text.splitlines() if line]
    assert [label for labels in read(text)[1] for label in labels] == [row[-1] for row in rows]


def test_spaces_as_tokens():
    assert read("a\tO\n \tO\n") == ([["a", " "]], [["O", "O"]])
    assert read("O\ta\nO\t \nO\tb\n", label=0)[0] == [["a", " ", "b"]]
    assert read("1\t " + "\t_" * 8, read_conllu)[0] == [[" "]]


def test_a_long_run_of_spaces():
    assert read("a" + " " * 2_000_000 + "b\tO\n")[1] == [["O"]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a\tN\t\nb\t\tB-X\n", {}, r"line 2: found 3 .*'b', '', 'B-X'.*Fill every column"),
        ("a\tN\tO\nb\t\tB-X\n", {}, "line 2: column 1 is empty"),
        ("a\tO\n\tO\n", {}, "line 2: column 0 is empty"),
        ("a\tO\nb\t \nc\tO\n", {}, "line 2: the label is empty"),
        ("a N O\n\n#rain O\nb N O\n", {}, "line 3: found 2"),
        ("a N O\n# N\nb N O\n", {}, "line 2: found 2"),
        ("a\tO\n\n#rain\nb\tO\n", {}, "line 3: found 1"),
        ("a\tO\n\n# O\nb\tO\n", {}, "line 3: found 1"),
        ('{"tokens": ["a"], "tags": ["O"]}\n', {}, "is in JSON"),
        ('[\n  {\n    "text": "a"\n  }\n]\n', {"label": None}, "is in JSON"),
        ('[["a", "O"], ["b", "O"]]', {}, "is in JSON"),
        ("R1\tIn Arg1:T1 Arg2:T2\nT1\tLOC 0 4\tOslo\n", {}, "brat"),
        ("Sentence #,Word,Tag\nSentence: 1,a,O\n,b,O\n,c,O\n,d,O\n", {}, "CSV.*from_frame"),
        ("The/at dog/nn\nA/at cat/nn\n", {}, "read_tagged.*'/'"),
        ("Oslo|N|I-LOC sleeps|V|O\n", {}, r"read_tagged.*'\|'"),
        ('"word"\t"tag"\n"a"\t"O"\n', {}, "CSV"),
        (written("{i} {word}"), {}, r"label=None with columns=\[1\]"),
        ("in tampa bay\tO B-LOC I-LOC\n", {}, "whole sentence"),
        (written("{s} {word} {tag}", after=""), {}, "sentence ids.*from_frame"),
        ("".join(f"{i % 3 * 2} {i * 7919 % 500}th\n" for i in range(300)), {}, "label=0"),
        (NORNE, {}, "Use read_conllu"),
        (PLUS, {}, "Use read_conllu"),
        ("a O\n", {"columns": [2]}, "no column 2"),
        ("a O\n", {"columns": []}, "at least one"),
        ("a O\n", {"columns": ["form"]}, "number of a column"),
        ("O a\n", {"columns": [1]}, "both the label.*label=0"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_refused(text, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(text, **options)


def test_a_header_names_labels_that_are_no_span_tags():
    text = written("{word}\t{pos}\t{remark}", header="word\ttag\tcomment\n")
    with pytest.raises(ValueError, match="does not look like the label") as error:
        read(text)
    assert advice(error) == {"columns": [0], "label": 1}
    assert read(text.replace("comment", "label"))[1][0][0] == "todo"
    assert read(text.replace("tag\tcomment", "pos\trole"))[1][0][0] == "todo"


def test_plain_labels_beside_span_tags_must_be_named():
    text = written("{word} {chunk} {pos}")
    expected = read(written("{word} {pos}"))[1]
    with pytest.raises(ValueError, match="column 2 does not look like the label"):
        read(text)
    assert read(text, label=-1)[1] == read("word chunk pos\n" + text)[1] == expected
    with pytest.raises(ValueError, match=r"columns=\[0\], label=1"):
        read(written("{word} {tag} _", header="word ner label\n"))


@pytest.mark.parametrize(
    ("line", "n_rows"),
    [("# MISC", 1), ("#rain Misc", 1), ("# note", 0), ("#TODO check this one", 0), ("# a = O", 0)],
)
def test_a_line_with_a_hash_inside_a_sentence(line, n_rows):
    tokens, _ = read(f"in O\n{line}\nOslo B-LOC\n")
    assert tokens == [["in", *line.split()[:n_rows], "Oslo"]]


@pytest.mark.parametrize("label", ["LOC", "0", "o"])
def test_a_first_row_with_a_stray_label_is_no_header(label):
    assert read(f"Quito {label}\n\n" + written("{word} {tag}")) == ([["Quito"], *X], [[label], *Y])


WEBANNO = "#Text=In La Paz\n1-1\t0-2\tIn\t_\t\n1-2\t3-5\tLa\tLOC[7]\t\n1-3\t6-9\tPaz\tLOC[7]\t\n"


def label_studio_table(separator, columns):
    regions = json.dumps([{"end": 7, "labels": ["LOC"], "start": 3, "text": "Oslo"}])
    row = {
        "annotation_id": 1,
        "annotator": 1,
        "label": regions,
        "lead_time": 2.5,
        "text": "In Oslo",
    }
    table = pd.DataFrame([row])[columns or list(row)]
    return table.to_csv(sep=separator, index=False, quoting=csv.QUOTE_NONNUMERIC)


@pytest.mark.parametrize(
    ("reader", "options"),
    [
        (read_conll, {}),
        (read_conll, {"columns": [2], "label": 3}),
        (read_conllu, {}),
        (read_tagged, {}),
        (read_crfsuite, {}),
    ],
)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "\ufeff#FORMAT=WebAnno TSV 3.3\n" + "#T_SP=a|b\n" * 30 + WEBANNO,
            "WebAnno TSV.*CoNLL 2002",
        ),
        (WEBANNO, "WebAnno TSV.*CoNLL 2002"),
        (label_studio_table(",", None), "Label Studio's CSV.*Export JSON"),
        (label_studio_table("\t", None).split("\n")[0], "Label Studio's CSV or TSV.*Export JSON"),
        (label_studio_table(";", ["text", "label"]), "Label Studio's CSV.*Export JSON"),
    ],
    ids=["webanno", "webanno without its head", "csv", "head of tsv", "two columns of csv"],
)
def test_exports_that_no_option_mends_are_named(text, message, reader, options):
    with pytest.raises(ValueError, match=message):
        read(text, reader, **options)


@pytest.mark.parametrize(
    ("start", "labels"),
    [
        ("-DOCSTART- -X- O\n", ["B-Date of birth", "I-Date of birth", "O", "B-PER"]),
        ("-DOCSTART- -X- O\n", ["B-Last Name", "I-Last Name"]),
        ("", ["O", "B-Last Name"]),
    ],
)
def test_label_studio_leaves_the_spaces_in_its_labels(start, labels):
    text = start + "".join(f"w{i} -X- _ {label}\n" for i, label in enumerate(labels))
    assert read(text)[1] == read(text, columns=[0], label=3)[1] == [labels]


def test_a_fifth_column_is_no_part_of_label_studios_label():
    for text in ["a -X- _ B-X 0.9\n", "-DOCSTART- -X- O\na -X- _ B-X 0.9\nb -X- _ O 0.8\n"]:
        assert read(text, columns=[0], label=3)[1][0][0] == "B-X"
    for damaged in ["b -X- _ B-X O", "b -X- _ B-X I-X", "b c -X- _ O", "b NN _ B-X Y"]:
        with pytest.raises(ValueError, match="line 2: found 5"):
            read(f"a -X- _ O\n{damaged}\nc -X- _ O\n")


def test_cells_that_a_spreadsheet_quoted():
    with pytest.raises(ValueError, match="quoted as CSV is") as error:
        read('Oslo\tB-LOC\n","\tO\n""""\tO\n')
    assert read('","\tO\n', **advice(error))[0] == [['","']]
    assert read('"\tO\n"Oslo,"\tO\n')[0] == [['"', '"Oslo,"']]
    assert read('"Oslo"\tO\n')[0] == [['"Oslo"']]


@pytest.mark.parametrize(
    "text",
    [
        written("{s} {word} {tag}", after=""),
        written("{s}\t{word}\t{tag}", after="", header="id\tword\ttag\n"),
    ],
    ids=["spaces", "tabs and a header"],
)
def test_the_advice_for_sentence_ids_loses_no_word(text):
    words = [[{",": '"', "Street": "null"}.get(word, word) for word in x] for x in X]
    text = re.sub(r"(?<=\s)Street(?=\s)", "null", re.sub(r"(?<=\s),(?=\s)", '"', text))
    with pytest.raises(ValueError, match="sentence ids") as error:
        read(text)
    call = re.search(r"pandas.read_csv\(.*?\)", str(error.value))[0]
    frame = eval(call, {"pandas": pd, "path": io.StringIO(text)})
    assert from_frame(frame, by=frame.columns[0], label=frame.columns[2]) == (words, Y)


def test_the_advice_for_csv_loses_no_word():
    rows = [(s, *pair) for s in range(len(X)) for pair in zip(X[s], Y[s], strict=True)]
    text = pd.DataFrame(rows, columns=["id", "word", "tag"]).to_csv(sep=";", index=False)
    with pytest.raises(ValueError, match="CSV table") as error:
        read(text)
    call = re.search(r"pandas.read_csv\(.*?\)", str(error.value))[0]
    frame = eval(call, {"pandas": pd, "path": io.StringIO(text)})
    assert from_frame(frame, by="id", label="tag") == (X, Y)


def test_entities_in_conllu():
    assert read(NORNE, read_conllu, label="misc:name") == (X, Y)
    assert read(NORNE.replace("|name=O", ""), read_conllu, label="MISC:Name") == (X, Y)
    assert read(PLUS, read_conllu, label="conll:ner") == (X, Y)
    bare = "# global.columns = FORM NE\n# text = a\tb\n#a\tB-X\n"
    assert read(bare, read_conllu, label="ne") == ([["#a"]], [["B-X"]])


def test_conllu_labels_and_columns():
    text = "1 a _ N n Case=Nom|Num=Sg 0 x _ _\n2 b _ V v _ 0 x _ _\n3 c _ _ _ _ 0 x _ _\n"
    for label, expected in [
        ("upos", ["N", "V", ANY]),
        ("feats", ["Case=Nom|Num=Sg", "_", "_"]),
        ("feats:Case", ["Nom", "_", "_"]),
        (["upos", "feats"], ["N|Case=Nom|Num=Sg", "V|_", ANY]),
    ]:
        assert read(text, read_conllu, label=label)[1] == [expected]
    tokens, _ = read(text, read_conllu, columns=["form", "xpos"])
    assert tokens == [[("a", "n"), ("b", "v"), ("c", "_")]]
    with pytest.raises(ValueError, match="gives the answer away"):
        read(text, read_conllu, label="feats:Case", columns=["form", "feats"])
    with pytest.raises(ValueError, match=r"key 'ner'.*'name'"):
        read(NORNE, read_conllu, label="misc:ner")


def test_tagged_text():
    brown = "\ufeff\n\n\t1/2/cd cup/nn  //sym\r\n\n#/nn\n"
    assert read(brown, read_tagged) == ([["1/2", "cup", "/"], ["#"]], [["cd", "nn", "sym"], ["nn"]])
    wikiner = "Oslo|N|I-LOC ||SYM|O a/b|N|O\n"
    with pytest.raises(ValueError, match="line 1") as error:
        read(wikiner, read_tagged)
    tokens = [("Oslo", "N"), ("|", "SYM"), ("a/b", "N")]
    assert read(wikiner, read_tagged, **advice(error)) == ([tokens], [["I-LOC", "O", "O"]])
    with pytest.raises(ValueError, match=r"line 2: 'c\|O' is not"):
        read(wikiner + "c|O\n", read_tagged, separator="|")
    with pytest.raises(ValueError, match="read_conll"):
        read("a O\n", read_tagged)
    assert read("", read_tagged) == ([], [])


@pytest.mark.parametrize(
    "line", ["{i}\t{word}", "{word}\t{start}\t{stop}", "{word}\t{tag}", "{tag}\t{word}"]
)
def test_frames_are_checked_as_files_are(line):
    text = written("{s}\t{tag}\t" + line)
    frame = pd.read_csv(io.StringIO(text), sep="\t", header=None, skip_blank_lines=False)
    with pytest.raises(ValueError, match="first token") as error:
        from_frame(frame, by=0, label=1)
    assert from_frame(frame, by=0, label=1, **advice(error)) == (X, Y)


def test_a_frame_names_its_word():
    text = written("{s}\t{remark}\t{word}\t{tag}", header="id\tstatus\tword\ttag\n")
    frame = pd.read_csv(io.StringIO(text), sep="\t")
    with pytest.raises(ValueError, match="'status' is not the one") as error:
        from_frame(frame, by="id", label="tag")
    assert from_frame(frame, by="id", label="tag", **advice(error)) == (X, Y)


def test_a_numbered_copy_of_the_tags_is_refused():
    frame = pd.read_csv(io.StringIO(written("{s}\t{word}\t{tag}")), sep="\t", header=None)
    frame["tag_id"] = frame[2].astype("category").cat.codes
    with pytest.raises(ValueError, match="give the answer away") as error:
        from_frame(frame, by=0, label=2)
    assert from_frame(frame, by=0, label=2, **advice(error)) == (X, Y)
