import gzip
import io
import json
import os
import tarfile
import unicodedata
import zipfile
from pathlib import Path

import pytest

from skcrf.datasets import read_annotations, read_conll
from tests.datasets.exports import LAYOUTS, SPANS, TEXTS, annotation, as_lines, export, in_utf16
from tests.estimators.helpers import run_python

FORMS = {
    "lines": as_lines,
    "windows": lambda records: "\ufeff" + as_lines(records).replace("\n", " \r\n\r\n"),
    "no final newline": lambda records: as_lines(records).rstrip(),
    "array": json.dumps,
    "indented": lambda records: "\ufeff\n" + json.dumps(records, indent=2).replace("\n", "\r\n"),
}


def read(content, **options):
    text = content if isinstance(content, str) else as_lines(content)
    return read_annotations(io.BytesIO(text.encode()), **options)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_export_reads_the_same(layout, form, tmp_path):
    assert read(FORMS[form](export(layout))) == (TEXTS, SPANS)
    (tmp_path / "a.gz").write_bytes(gzip.compress(FORMS[form](export(layout, in_utf16)).encode()))
    assert read_annotations(tmp_path / "a.gz") == (TEXTS, SPANS)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_crlf_may_count_as_one_character_or_two(layout):
    given = ["a\r\nb\r\n😀 New\r\nYork is"], [[(8, 17, "LOC")]]
    for count in [
        lambda text, index: index,
        lambda text, index: index - text[:index].count("\r"),
        lambda text, index: in_utf16(text, index) - text[:index].count("\r"),
    ]:
        assert read(export(layout, count, *given)) == given


@pytest.mark.parametrize("layout", LAYOUTS)
def test_accents_that_were_decomposed_later(layout):
    content = as_lines(export(layout, texts=["한 é São Paulo x"], spans=[[(4, 13, "LOC")]]))
    [text], [[(start, stop, _)]] = read(unicodedata.normalize("NFD", content))
    assert text[start:stop] == "Sa\u0303o Paulo"


def test_offsets_that_went_through_floats():
    assert read('{"text": "ab", "label": [[0.0, 2.0, "X "]]}')[1] == [[(0, 2, "X")]]


def test_blanks_at_the_edges_and_in_quotations():
    spans = [(2, 13, "LOC", " New York "), (13, 16, "X", "a\\nb")]
    task = {"data": {"text": "in New  York a\nb"}, "annotations": [annotation(spans)]}
    assert read([task])[1] == [[(3, 12, "LOC"), (13, 16, "X")]]


def test_the_text_is_the_field_that_the_spans_fit():
    data = {"text": "Oslo", "body": "in Oslo"}
    task = {"data": data, "annotations": [annotation([(3, 7, "LOC", "Oslo")])]}
    assert read([task])[0] == ["in Oslo"]


def test_only_accepted_work_is_read():
    span = {"start": 0, "end": 1, "label": "X"}
    records = [{"text": a, "spans": [span], "answer": a} for a in ("reject", "accept", "ignore")]
    records += [{"text": "none", "answer": "accept"}]
    records += [{"text": "no", "spans": [span | {"answer": "reject"}]}]
    assert read(records) == (["accept", "none", "no"], [[(0, 1, "X")], [], []])
    refusals = [{"was_cancelled": True}, {"last_action": "rejected"}]
    refusals += [{"reviews": [{"accepted": False}]}]
    tasks = [{"data": {"text": "a"}, "annotations": [annotation([], **r)]} for r in refusals]
    assert read([*tasks, {"id": 1, "text": "a", "annotation_id": ""}]) == ([], [])


@pytest.mark.parametrize("key", ["predictions", "drafts"])
@pytest.mark.parametrize("keys", [{}, {"annotations": []}])
def test_an_export_with_nothing_but_unsubmitted_work(key, keys):
    work = [annotation([(0, 1, "X", "a")])]
    task = {"data": {"text": "a"}, **keys, key: work}
    with pytest.raises(ValueError, match=r"^<file>: .*predictions or drafts.* key 'annotations'"):
        read([task])
    moved = {"data": {"text": "a"}, "annotations": work}
    assert read([moved]) == read([task, moved]) == (["a"], [[(0, 1, "X")]])


def test_a_task_gives_one_text_however_many_annotated_it():
    x, y = (annotation([(0, 1, kind, "a")], updated_at=kind) for kind in "XY")
    task = {"data": {"text": "a"}}
    assert read([task | {"annotations": [x, x]}] * 2)[1] == [[(0, 1, "X")]] * 2
    assert read([task | {"annotations": [x | {"ground_truth": True}, y]}])[1] == [[(0, 1, "X")]]
    with pytest.warns(UserWarning, match="1 annotation.* line 1"):
        assert read([task | {"annotations": [y, x]}])[1] == [[(0, 1, "Y")]]


GOOD = '{"text": "Oslo", "label": []}\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GOOD + '{"text": "a", "label": [\n' + GOOD, "line 2: this is not valid JSON"),
        ('{"text": "a", "label": [\n' + GOOD, "line 1: this is not valid JSON"),
        (f"[\n{GOOD},\n{GOOD}{GOOD}]", "line 5: this is not valid JSON"),
        ("[" * 100_000, "line 1: .*nested too deeply"),
        ("Oslo B-LOC\n", "is not JSON.*'Oslo B-LOC'.*use read_conll"),
        ('" O\n: O\n', "is not JSON.*use read_conll"),
        (f'[\n{GOOD},\n\n{{"label": []}}]', "line 5: found no string under 'text'"),
        (GOOD + "[1]", r"line 2: found \[1\] where an object"),
        (GOOD + '{"text": "a"}', r"line 2: found no list of spans among the keys \['text'\]"),
        ('{"text": "a", "label": ["sports"]}', "no list of spans"),
        ('{"data": {"text": "a"}}', "no key 'annotations'"),
        ('{"data": {"text": "a"}, "annotations": [{}]}', "no key 'result'"),
        ('{"text": "a", "spans": [{"start": 0, "label": "X"}]}', "'end'"),
        ('{"text": "a", "spans": [{"start": 0, "end": 1}]}', "needs a 'label'"),
        ('{"text": "a", "label": [[0, 2, "X"]]}', "end <= 1"),
        ('{"text": "a", "label": [[-1, 1, "X"]]}', "0 <= start"),
        ('{"text": "ab", "spans": [{"start": 0, "end": 1, "label": "X", "text": "b"}]}', "quotes"),
        ('{"text": "a", "spans": [], "answer": "accept", "_view_id": "ner"}', "yes or no"),
    ],
    ids=lambda value: value[:30],
)
def test_refused(content, message):
    with pytest.raises(ValueError, match=f"^<file>.*{message}"):
        read(content)


def test_the_other_readers_point_here():
    with pytest.raises(ValueError, match="use read_annotations"):
        read_conll(io.BytesIO(GOOD.encode()))


def brat(folder, text, annotations, name="a"):
    (folder / f"{name}.txt").write_bytes(text.encode())
    (folder / f"{name}.ann").write_bytes(annotations.encode())
    return read_annotations(folder)


TEXT = "Ann\nsaw New\nYork 😀 and Oslo\n"
ANN = (
    "T2\tLOC 8 11;12 16\tNew York\nT1\tPER 0 3\tAnn\nR1\tSaw Arg1:T1 Arg2:T2\nA1\tNegated T1\n"
    "#1\tAnnotatorNotes T1\twho?\n*\tEquiv T1 T2\nE1\tSee:T1\n\nT3\tLOC 23 27\tOslo\n"
)
FOUND = [(0, 3, "PER"), (8, 16, "LOC"), (23, 27, "LOC")]


def test_a_brat_folder(tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "README.txt").write_text("This has no .ann file.")
    (tmp_path / "._a.ann").write_bytes(b"\0\xff")
    brat(tmp_path / "more", "Nothing", "")
    assert brat(tmp_path, TEXT, ANN) == ([TEXT, "Nothing"], [FOUND, []])
    assert read_annotations(tmp_path / "a.ann") == ([TEXT], [FOUND])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r\r\n"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_brat_files_that_windows_saved_later(tmp_path, mark, line_end):
    saved = [mark + content.replace("\n", line_end) for content in (TEXT, ANN)]
    [text], [spans] = brat(tmp_path, *saved)
    assert text == saved[0]
    assert [text[a:b] for a, b, _ in spans] == ["Ann", f"New{line_end}York", "Oslo"]


@pytest.mark.parametrize("quote", ["\tOslo", ""])
def test_a_byte_order_mark_that_brat_counted_stays_and_is_in_no_span(tmp_path, quote):
    text = "\ufeffAnn\r\nOslo b"
    found = brat(tmp_path, text, f"T1\tLOC 6 10{quote}\nT2\tPER 0 4\t\ufeffAnn")
    assert found == ([text], [[(1, 4, "PER"), (6, 10, "LOC")]])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_brat_quotes_the_cr_of_a_line_end(tmp_path, line_end):
    lines = ["T1\tLOC 0 4;5 9\tNew\r York", "T2\tX 10 12\tis", ""]
    found = brat(tmp_path, "New\r\nYork is", line_end.join(lines))
    assert found[1] == [[(0, 9, "LOC"), (10, 12, "X")]]


def test_brat_files_with_names_in_capitals(tmp_path):
    (tmp_path / "A.TXT").write_bytes(TEXT.encode())
    (tmp_path / "A.ANN").write_bytes(ANN.encode())
    assert read_annotations(tmp_path) == read_annotations(tmp_path / "A.ANN") == ([TEXT], [FOUND])


def test_meddocan_gives_the_offsets_of_its_files(data_dir, tmp_path):
    with tarfile.open(data_dir / "meddocan/brat.tar.gz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            (tmp_path / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    files = sorted(tmp_path.glob("*.ann"))
    texts, spans = read_annotations(tmp_path)
    assert texts == [file.with_suffix(".txt").read_bytes().decode() for file in files]
    assert any(text.startswith("\ufeff") for text in texts)
    for file, own in zip(files, spans, strict=True):
        rows = [line.split() for line in file.read_text(encoding="utf-8").splitlines()]
        assert set(own) == {(int(row[2]), int(row[3]), row[1]) for row in rows}


def test_linked_folders_are_read_once_and_hidden_ones_not_at_all(tmp_path):
    for name in ["corpus", "corpus/.ipynb_checkpoints", ".elsewhere"]:
        (tmp_path / name).mkdir()
        brat(tmp_path / name, name, "")
    for link, target in [
        ("corpus/batch", ".elsewhere"),
        ("corpus/again", ".elsewhere"),
        (".elsewhere/back", "corpus"),
        ("corpus/annotation.conf", "missing"),
    ]:
        (tmp_path / link).symlink_to(tmp_path / target)
    assert read_annotations(tmp_path / "corpus")[0] == ["corpus", ".elsewhere"]


def test_a_folder_that_cannot_be_read_is_an_error(tmp_path, monkeypatch):
    brat(tmp_path, "a", "")
    (tmp_path / "batch").symlink_to(tmp_path / "unmounted")
    with pytest.raises(ValueError, match=r"Cannot read .*batch: .* move it out"):
        read_annotations(tmp_path)
    (tmp_path / "batch").unlink()
    (tmp_path / "locked").mkdir()
    assert read_annotations(tmp_path)[0] == ["a"]

    def listdir(path, listdir=os.listdir):  # Permissions would not stop an administrator.
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", listdir)
    with pytest.raises(ValueError, match=r"locked: Permission denied"):
        read_annotations(tmp_path)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("T4\tLOC 0 3;8 11\tAnn saw", "quotes 'Ann saw'"),
        ("T4\tLOC 0 3;11 8", "0 <= start"),
        ("T4\tLOC 1 4\tAnn", "quotes 'Ann'"),
        ("T4\tLOC 0\tAnn", "no annotation"),
    ],
)
def test_bad_brat_lines(tmp_path, line, message):
    with pytest.raises(ValueError, match=rf"a\.ann, line 10: .*{message}"):
        brat(tmp_path, TEXT, ANN + line)


def test_missing_brat_files(tmp_path):
    with pytest.raises(ValueError, match=r"no \.ann files"):
        read_annotations(tmp_path)
    (tmp_path / "a.ann").touch()
    (tmp_path / "b.ann").touch()
    with pytest.raises(ValueError, match=r"Put a\.txt beside.* 1 other place.*b\.ann"):
        read_annotations(tmp_path)
    (tmp_path / "a.txt").write_text("a")
    assert brat(tmp_path, "b", "", "b")[0] == ["a", "b"]


@pytest.mark.parametrize(
    "line", ["0 3;8 11\tAnn New", "0 3;8 11", "8 11;0 3\tNew Ann", "0 1;1 3;8 11\tA nn New"]
)
def test_a_discontinuous_span_is_read_as_its_fragments(tmp_path, line):
    lines = f"T1\tA 0 3;4 7\tAnn saw\nT2\tB {line}\nT3\tC {line}\n"
    with pytest.warns(UserWarning, match=r"2 discontinuous .*a\.ann, line 2") as caught:
        _, [spans] = brat(tmp_path, "Ann saw New York", lines)
    assert len(caught) == 1
    assert spans == [(0, 3, "B"), (0, 3, "C"), (0, 7, "A"), (8, 11, "B"), (8, 11, "C")]


def test_fragments_are_counted_as_their_file_is(tmp_path):
    with pytest.warns(UserWarning, match="discontinuous"):
        _, [spans] = brat(tmp_path, "a\r\nb\r\nc\r\nd", "T1\tX 2 3;6 7\tb d\n")
    assert spans == [(3, 4, "X"), (9, 10, "X")]


def test_spacys_pairs_and_documents_count_code_points():
    text = "😀我在北京工作"  # Nothing in it shows the count.
    pair = [text, {"entities": [[3, 5, "LOC"], [3, 7, "X"]]}]
    ents = [{"start": 3, "end": 5, "label": "LOC"}, {"start": 3, "end": 7, "label": "X"}]
    document = {"text": text, "ents": ents, "tokens": [{"id": 0, "start": 0, "end": 1}]}
    for record in pair, document:
        lines = json.dumps(record) + "\n"
        for content in lines * 2, json.dumps([record] * 2), json.dumps([record] * 2, indent=1):
            assert read(content) == ([text] * 2, [[(3, 5, "LOC"), (3, 7, "X")]] * 2)
    with pytest.raises(ValueError, match=r"line 2: found no list of spans.*'cats'"):
        read(json.dumps(pair) + '\n["a", {"cats": {}}]')


def test_names_are_ids_or_else_numbers(tmp_path):
    done = {"annotations": [{"result": []}]}
    records = [
        {"id": "a", "text": "a", "label": []},
        {"text": "b", "label": []},
        {"id": 7.0, "data": {"text": "c"}, **done},
        {"id": 8, "data": {"text": "d", "id": "imported"}, **done},
    ]
    (tmp_path / "a.json").write_text(json.dumps(records))
    assert read_annotations(tmp_path / "a.json", return_names=True)[2] == ["a", 2, 7, "imported"]
    brat(tmp_path, "a", "", "v1.2")
    for path in tmp_path, tmp_path / "v1.2.ann":
        assert read_annotations(path, return_names=True)[2] == ["v1.2"]


def test_invisible_blanks_are_trimmed_as_the_tagger_trims_them():
    assert read([{"text": "a \u200bOslo\u200e", "label": [[2, 8, "X"]]}])[1] == [[(3, 7, "X")]]


def test_json_lines_that_an_editor_indented():
    content = "\n".join(json.dumps(record, indent=2) for record in export(next(iter(LAYOUTS))))
    assert read(content) == (TEXTS, SPANS)
    with pytest.raises(ValueError, match=f"line {len(content.splitlines()) + 1}: .*not valid JSON"):
        read(content + "\n]\n" + content)


def test_imported_keys_do_not_pass_for_the_tools_own():
    text, old, new = {"text": "a b"}, [[0, 1, "OLD"]], [{"start": 2, "end": 3, "label": "NEW"}]
    records = [
        text | {"entities": old, "spans": new, "answer": "accept"},
        text | {"spans": new, "answer": "accept", "versions": [{"labels": ["NEW"]}]},
        text | {"id": 1, "spans": old, "label": new},
        text | {"id": 1, "label": old, "entities": new, "relations": []},
        text | {"entities": [], "label": new},
    ]
    assert read(records)[1] == [[(2, 3, "NEW")]] * len(records)
    with pytest.raises(ValueError, match=r"\['label', 'spans'\] hold different spans"):
        read([text | {"id": 1, "label": old, "spans": new, "answer": "accept"}])


def test_a_taxonomy_is_no_type():
    task = {"data": {"text": "Oslo"}, "annotations": [annotation([(0, 4, "LOC", "Oslo")])]}
    note = {"type": "taxonomy", "value": {"start": 0, "end": 4, "taxonomy": [["City"]]}}
    task["annotations"][0]["result"].append(note)
    assert read([task])[1] == [[(0, 4, "LOC")]]
    with pytest.raises(ValueError, match="only a taxonomy"):
        read([task | {"annotations": [{"result": [note]}]}])


def test_what_would_pass_for_a_text_or_a_type_is_refused():
    task = {
        "data": {"text": "/data/upload/1/a.txt"},
        "annotations": [annotation([(0, 4, "X", "")])],
    }
    with pytest.raises(ValueError, match="only a link"):
        read([task])
    with pytest.raises(ValueError, match=r"must be \[start, end, label\]"):
        read([{"text": "Oslo", "label": [[0, 4, "Oslo", "LOC"]]}])


def test_a_zip_archive_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("admin.jsonl", GOOD)
    with pytest.raises(ValueError, match="zip archive"):
        read_annotations(tmp_path / "a.zip")


def test_reading_and_listing_errors_need_no_scikit_learn():
    code = """
import io, sys
from skcrf import datasets, metrics
_, spans = datasets.read_annotations(io.BytesIO(b'{"text": "a", "label": [[0, 1, "X"]]}'))
print(len(metrics.entity_errors(spans, [[]])), {"scipy", "sklearn"} & set(sys.modules))
"""
    assert run_python(code).strip() == "1 set()"
