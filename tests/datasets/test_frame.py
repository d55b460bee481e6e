import io

import numpy as np
import pandas as pd
import pytest

from skcrf import ANY
from skcrf.datasets import from_frame

SHEET = "id,word,pos,tag\ns2,Paris,NNP,B-LOC\n,is,VBZ,O\ns1,{},NN,O\n"


def sheet(word="it", **options):
    return pd.read_csv(io.StringIO(SHEET.format(word)), **options)


@pytest.mark.parametrize(
    "frame",
    [
        sheet(),
        sheet().ffill(),
        pd.read_csv(io.StringIO(SHEET.format("it").replace("\n", ",\n"))),
        sheet(keep_default_na=False),
        sheet(dtype="category"),
        sheet().convert_dtypes(),
        sheet().assign(id=[2, None, 1]),
        sheet().set_axis([7, 7, 0]),
    ],
)
def test_ids_in_every_row_or_in_the_first(frame):
    before = frame.copy()
    X, y = from_frame(frame, by="id", label="tag")
    assert X == [[("Paris", "NNP"), ("is", "VBZ")], [("it", "NN")]]
    assert y == [["B-LOC", "O"], ["O"]]
    pd.testing.assert_frame_equal(frame, before)


def test_the_index_that_pyarrow_keeps_is_no_part_of_the_token():
    pyarrow = pytest.importorskip("pyarrow")
    table = pyarrow.Table.from_pandas(sheet().set_axis([7, 3, 9]))
    assert from_frame(table, by="id", label="tag") == from_frame(sheet(), by="id", label="tag")


def test_one_token_column_and_no_labels():
    assert from_frame(sheet()[["id", "word"]], by="id", label=None) == (
        [["Paris", "is"], ["it"]],
        None,
    )
    assert from_frame(sheet()[:0], by="id", label="tag") == ([], [])


def test_reused_ids_need_a_second_column():
    frame = pd.DataFrame(
        {"doc": ["a", None, "b"], "id": [1, 2, 1], "w": list("xyz"), "y": [0, 1, 0]}
    )
    X, y = from_frame(frame, by=["doc", "id"], label="y")
    assert (X, y) == ([["x"], ["y"], ["z"]], [[0], [1], [0]])
    assert type(y[0][0]) is int
    with pytest.raises(ValueError, match="at row 0 and again at row 2"):
        from_frame(frame.drop(columns="doc"), by="id", label="y")


def test_words_that_pandas_took_for_missing():
    with pytest.raises(ValueError, match=r"frame\['word'\].iloc\[2\].*keep_default_na=False"):
        from_frame(sheet("null"), by="id", label="tag")
    X, _ = from_frame(sheet("null", keep_default_na=False), by="id", label="tag")
    assert X[1] == [("null", "NN")]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (sheet()[1:], "first row an id"),
        (sheet().drop(columns="tag"), "no column 'tag'"),
        (sheet()[["id", "tag"]], "holds the tokens"),
        (sheet()[["id", "word", "word", "tag"]], "repeats a column"),
        (sheet().assign(tag=["O", "", "O"]), r"iloc\[1\] is empty"),
        (sheet().assign(tag=["O", None, "O"]), r"iloc\[1\] is missing"),
        (sheet().to_dict(), "DataFrame, found dict"),
    ],
)
def test_refused(frame, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_frame(frame, by="id", label="tag")


@pytest.mark.parametrize("keep_default_na", [True, False])
def test_empty_rows_between_sentences_and_unused_columns(keep_default_na):
    text = "id,word,tag,note\n,,,\n1,a,0,ok\n,b,1,\n,,,\n2,c,0,\n,,,\n"
    frame = pd.read_csv(io.StringIO(text), keep_default_na=keep_default_na)
    X, y = from_frame(frame, by="id", label="tag", columns=["word"])
    assert X == [["a", "b"], ["c"]]
    assert [list(map(str, labels)) for labels in y] == [["0", "1"], ["0"]]


def test_an_empty_row_inside_a_sentence_may_be_a_lost_word():
    frame = pd.read_csv(io.StringIO("id,word\n1,a\n,null\n,b\n"))
    with pytest.raises(ValueError, match=r"iloc\[1\] is missing"):
        from_frame(frame, by="id", label=None)


WORDS, TAGS = [["in", "La", "Paz"], ["Oslo"]], [["O", "B-LOC", "I-LOC"], ["B-LOC"]]


@pytest.mark.parametrize("form", [list, tuple, np.array])
def test_a_sentence_in_each_row(form):
    frame = pd.DataFrame({"id": [0, 1], "words": map(form, WORDS), "tags": map(form, TAGS)})
    assert from_frame(frame, label="tags", columns=["words"]) == (WORDS, TAGS)
    assert from_frame(frame[["words", "tags"]], label="tags") == (WORDS, TAGS)
    assert from_frame(frame[["words"]], label=None) == (WORDS, None)
    assert from_frame(frame[:0], label="tags", columns=["words"]) == ([], [])
    for table in frame, frame.assign(id=0):
        with pytest.raises(ValueError, match=r"whole sentence.*leave out by"):
            from_frame(table, by="id", label="tags")


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow.parquet"])
def test_parquet_of_a_data_set(tmp_path, library):
    pytest.importorskip("pyarrow")
    module = pytest.importorskip(library)
    tags = [[0, 1, -100], [1]]
    table = {"id": ["0", "1"], "tokens": WORDS, "fine_tags": tags, "ner_tags": tags}
    pd.DataFrame(table).to_parquet(tmp_path / "a.parquet")
    read = module.read_table if "pyarrow" in library else module.read_parquet
    frame = read(tmp_path / "a.parquet")
    X, y = from_frame(frame, label="ner_tags", label_names=["O", "B-LOC"])
    assert (X, y) == (WORDS, [["O", "B-LOC", ANY], ["B-LOC"]])
    with pytest.raises(ValueError, match=r"frame, row 0: the tag 0 has no name.*label_names="):
        from_frame(frame, label="ner_tags")


def test_label_names_with_a_row_per_token():
    frame = pd.DataFrame({"id": [1, 1, 2], "word": ["in", "Oslo", "it"], "tag": [0, 1, -100]})
    with pytest.raises(ValueError, match="put the names in the column of the labels"):
        from_frame(frame, by="id", label="tag", label_names=["O", "B"])
    named = frame.assign(tag=["O", "B", ANY])
    assert from_frame(named, by="id", label="tag")[1] == [["O", "B"], [ANY]]
    with pytest.raises(ValueError, match="row per token, pass by="):
        from_frame(frame, label="tag")


@pytest.mark.parametrize("form", [str, " ".join])
def test_sentences_that_are_strings_are_refused(form):
    frame = pd.DataFrame({"id": [0, 1], "words": map(form, WORDS), "tags": map(form, TAGS)})
    for by in "id", None:
        with pytest.raises(ValueError, match=r"whole sentence.*cells lists"):
            from_frame(frame, by=by, label="tags")


def test_a_text_beside_its_written_list_of_tags_is_refused():
    frame = pd.DataFrame({"id": [0], "text": ["in Oslo."], "tags": ["['O', 'B-LOC', 'O']"]})
    with pytest.raises(ValueError, match=r"Row 0 .*'B-LOC'.*whole sentence"):
        from_frame(frame, by="id", label="tags")


def test_a_token_may_be_a_list_and_a_label_a_set():
    frame = pd.DataFrame({"id": 0, "features": WORDS, "tag": ["[a]", {"b", "c"}]})
    assert from_frame(frame, by="id", label="tag") == ([WORDS], [["[a]", {"b", "c"}]])


def test_label_studios_csv_is_named():
    regions = '[{"start": 0, "end": 4, "labels": ["LOC"]}]'
    frame = pd.DataFrame({"id": [1, 2], "text": ["Hello", "Oslo is far"], "label": [None, regions]})
    with pytest.raises(ValueError, match=r"Label Studio's CSV\. Export JSON"):
        from_frame(frame, by="id", label="label", columns=["text"])


def test_the_advice_to_sort_keeps_the_order_of_the_words():
    frame = pd.DataFrame({"id": np.arange(200) % 2, "word": range(200)})
    with pytest.raises(ValueError, match="interleaved") as error:
        from_frame(frame, by="id", label=None)
    frame = eval(str(error.value).rpartition("pass ")[2].removesuffix("."), {"frame": frame})
    assert from_frame(frame, by="id", label=None)[0] == [[*range(0, 200, 2)], [*range(1, 200, 2)]]
