import gzip
import io

import pytest

from skcrf.datasets import read_conll, read_conllu

CONLL = "# SYM O\nCoruña NC B-LOC\n10\xa0000 Z O\n\nnull NA O\n_ a\u2028b\x85 O\n"
CONLL_READ = (
    [[("#", "SYM"), ("Coruña", "NC"), ("10\xa0000", "Z")], [("null", "NA"), ("_", "a\u2028b\x85")]],
    [["O", "B-LOC", "O"], ["O", "O"]],
)
CONLLU = """\
# text = don't #
1-2 don't _ _ _ _ _ _ _ _
1 do do AUX VB _ 0 root _ _
2 n't not PART RB _ 1 advmod _ _
2.1 go go VERB VB _ _ _ _ _
3 # # SYM NN _ 1 dep _ _

# sent_id = 2
1 _ _ X NFP _ 0 root _ _
"""
CONLLU_READ = ([["do", "n't", "#"], ["_"]], [["AUX", "PART", "SYM"], ["X"]])
FORMS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "padded tabs": lambda text: text.replace(" ", " \t\t "),
    "runs of spaces": lambda text: text.replace(" ", "   "),
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "many blank lines": lambda text: "\n" + text.replace("\n\n", "\n\n \n\n") + "\n\n",
    "no final newline": lambda text: text.rstrip("\n"),
    "docstart": lambda text: "\ufeff-DOCSTART- -X- -X- O\n\n" + text,
    "docstart alone": lambda text: "-DOCSTART-\tO\n" + text.replace("\n\n", "\n-DOCSTART-\n"),
}


def file_of(text):
    return io.BytesIO(text.encode())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("read", "text", "expected"),
    [(read_conll, CONLL, CONLL_READ), (read_conllu, CONLLU, CONLLU_READ)],
    ids=["conll", "conllu"],
)
def test_every_form_reads_as_the_clean_file(read, text, expected, form, tmp_path):
    data = FORMS[form](text).encode()
    (tmp_path / "a").write_bytes(data)
    (tmp_path / "a.gz").write_bytes(gzip.compress(data))
    stream = io.BytesIO(data)
    for source in [tmp_path / "a", str(tmp_path / "a.gz"), stream]:
        assert read(source) == expected
    assert not stream.closed


@pytest.mark.parametrize("space", "\xa0\u202f")
def test_a_line_with_only_a_no_break_space_is_a_token_if_it_fits(space):
    bare = f"10\n{space}\n000\n \n# id = 2\n{space} \n"
    assert read_conll(file_of(bare), label=None)[0] == [["10", space, "000"], [space]]
    assert read_conll(file_of(f"a O\n{space}\n{space} O\n"))[0] == [["a"], [space]]


@pytest.mark.parametrize("space", "\u3000\u2028\x1c")
def test_a_line_with_any_other_space_is_blank(space):
    assert read_conll(file_of(f"a\nb\n{space}\nc\n"), label=None)[0] == [["a", "b"], ["c"]]


def test_label_column():
    assert read_conll(file_of("a b\n"), label=0) == ([["b"]], [["a"]])
    assert read_conll(file_of("a b c\n"), label=-2) == ([[("a", "c")]], [["b"]])
    assert read_conll(file_of("a b\n"), label=None) == ([[("a", "b")]], None)
    assert read_conll(file_of("a\nb\n\nc"), label=None) == ([["a", "b"], ["c"]], None)
    assert read_conllu(file_of(CONLLU), label="xpos")[1] == [["VB", "RB", "NN"], ["NFP"]]
    assert read_conllu(file_of(CONLLU), label=None) == (CONLLU_READ[0], None)


def test_a_token_between_tabs_may_hold_a_space():
    assert read_conll(file_of("New York\tB-LOC\n")) == ([["New York"]], [["B-LOC"]])
    assert read_conllu(file_of("1\t10 000" + "\t_" * 8))[0] == [["10 000"]]


@pytest.mark.parametrize("read", [read_conll, read_conllu])
def test_empty_file(read):
    assert read(file_of("\n")) == ([], [])


def test_encoding_is_named_not_guessed():
    data = "a O\n\nCoruña B-LOC\n".encode("latin-1")
    with pytest.raises(ValueError, match=r"line 3: .*encoding="):
        read_conll(io.BytesIO(data))
    assert read_conll(io.BytesIO(data), encoding="latin-1")[0] == [["a"], ["Coruña"]]
    assert read_conll(io.BytesIO(CONLL.encode("utf-16")), encoding="utf-16") == CONLL_READ


@pytest.mark.parametrize(
    ("read", "text", "options", "message"),
    [
        (read_conll, "a O\n\nb O\nc d O\n", {}, "line 4: found 3 .* have 2"),
        (read_conll, "a\nb O\nc O\n", {}, "line 1: found 1 .* have 2"),
        (read_conll, "in\tO\nNew York\n", {}, "line 2: found 1"),
        (read_conll, "a\tN\tO\nb\t\tO\n", {}, "line 2: column 1 is empty"),
        (read_conll, "a\nb\n", {}, "label=None"),
        (read_conll, "a O\n", {"label": 2}, "has 2 columns"),
        (read_conll, "a O\n", {"label": "upos"}, "number of a column"),
        (read_conllu, "# c\na O\n", {}, "line 2: found 2 .* has 10"),
        (read_conllu, CONLLU.replace("\n\n", "\n"), {}, "line 8: found the ID '1' where 4"),
        (read_conllu, CONLLU, {"label": "pos"}, "upos"),
    ],
)
def test_refused(read, text, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(file_of(text), **options)


@pytest.mark.parametrize("source", [io.StringIO("a O\n"), ["a O"], 0])
def test_other_sources_are_refused(source):
    with pytest.raises(TypeError, match="'rb'"):
        read_conll(source)


@pytest.mark.parametrize(
    "data", [b"a O\n", gzip.compress(CONLL.encode())[:-9]], ids=["text", "cut"]
)
def test_damaged_gzip(data, tmp_path):
    (tmp_path / "a.gz").write_bytes(data)
    with pytest.raises(ValueError, match=r"a\.gz is not a whole gzip file"):
        read_conll(tmp_path / "a.gz")


@pytest.mark.parametrize(
    ("read", "name", "counts"),
    [
        (read_conll, "conll2000/test.txt.gz", (2012, 47377, 19)),
        (read_conll, "conll2002-es/esp.testb.gz", (1517, 51533, 9)),
        (read_conllu, "ud-english-ewt/en_ewt-ud-train.conllu.gz", (12544, 204577, 17)),
    ],
)
def test_real_corpora_have_their_published_sizes(read, name, counts, data_dir):
    X, y = read(data_dir / name)
    assert (len(X), sum(map(len, X)), len(set().union(*y))) == counts
