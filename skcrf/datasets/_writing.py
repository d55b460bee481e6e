"""`write_annotations`, and the files of brat. The JSON of other tools is made in `_tasks`."""

import gzip
import math
import os
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory

from skcrf._data.labels import as_list, plain
from skcrf._data.ragged import is_ordered, iter_sequences
from skcrf._data.spans import Chunk, GivenSpan, Span, checked_span
from skcrf._text.alignment import read_spans
from skcrf._text.tagged import TaggedText
from skcrf._text.tokenizer import read_texts, trimmed
from skcrf._utils.atomic import check_replaceable, replace_file
from skcrf._utils.checks import check, is_integer, one_of
from skcrf._utils.unicode import normalized
from skcrf.datasets._readers.documents import Name
from skcrf.datasets._tasks import as_task, file_parts

_SURROGATE = re.compile("[\ud800-\udfff]")
# A part of a path that stays inside its folder on any system, and is not hidden.
_FILE_NAME = re.compile(r"(?!\.)[^\\:\x00-\x1f]+")
# An annotation of brat's has one line, so its span has a fragment for each line that it covers.
_FRAGMENT = re.compile(r"\S(?:[^\n-\r\x1c-\x1e\x85\u2028\u2029]*\S)?")


def write_annotations(
    path: str | os.PathLike[str],
    texts: Iterable[str],
    spans: Iterable[Iterable[GivenSpan]],
    *,
    format: str,
    names: Iterable[Name] | None = None,
) -> None:
    """Write texts and their spans for an annotation tool. `read_annotations` reads them back.

    What the format cannot hold is refused before anything is written.

    Parameters
    ----------
    path : path
        For brat, a folder that is new or empty. Otherwise a file, which may end in ``.gz``, and
        which replaces an earlier one in a single step.
    texts : list of n_texts str
    spans : list of n_texts lists of (start, stop, type)
        As `SpanTagger` takes or predicts them. They may overlap, and their types are strings.
        Blanks at their edges are trimmed. Prodigy and Label Studio get their probabilities too.
    format : {"brat", "doccano", "prodigy", "label-studio"}
    names : list of n_texts str or int, default=None
        The ``id`` of each text, or in brat its files' path from the folder, without the ending.
        No two may be the same. By default brat's files are numbered from 1.
    """
    check("format", format, one_of("brat", "doccano", "prodigy", "label-studio"))
    path = os.fspath(path)
    texts = read_texts(texts)
    given = [list(own) if is_ordered(own) else own for own in iter_sequences(spans, "spans")]
    numbers = [str(n).zfill(len(str(len(texts)))) for n in range(1, len(texts) + 1)]
    ids = as_list(numbers if names is None else names, "names", "Give one for each text.")
    if len(texts) != len(ids):
        raise ValueError(f"There are {len(texts)} texts but {len(ids)} names. Give one for each.")
    is_brat = format == "brat"
    _check_names(ids, is_brat)
    tagged = []
    for index, own in enumerate(read_spans(given, texts)):
        _check_text(texts[index], own, index, is_brat)
        tagged.append(_with_probabilities(texts[index], own, given[index]))
    if is_brat:
        _write_brat(Path(path), tagged, ids)
        return
    tasks = (
        as_task(format, own, {} if names is None else {"id": plain(name)})
        for own, name in zip(tagged, ids, strict=True)
    )
    content = "".join(file_parts([tasks], format)).encode()
    check_replaceable(path)
    replace_file(path, gzip.compress(content) if path.lower().endswith(".gz") else content)


def _check_names(names: list[Name], is_brat: bool) -> None:
    first_with: dict[Name, int] = {}
    for index, name in enumerate(names):
        start = f"The name of texts[{index}], {name!r:.80},"
        if not (isinstance(name, str) or is_integer(name)):
            raise TypeError(f"{start} must be a string or an integer.")
        if is_brat and not all(map(_FILE_NAME.fullmatch, str(name).split("/"))):
            raise ValueError(
                f"{start} is no path inside the folder. Give one such as 'notes/17', with no "
                "backslash, colon or control character, and no part that is empty or starts with "
                "a dot."
            )
        # To some file systems, names that differ in case or in how accents are composed are one.
        key = normalized("NFC", str(name)).casefold() if is_brat else name
        if first_with.setdefault(key, index) != index:
            raise ValueError(f"{start} collides with that of texts[{first_with[key]}]. Change one.")


def _check_text(text: str, spans: list[Chunk], index: int, is_brat: bool) -> None:
    """Refuse a text or a span that would not read back."""
    if _SURROGATE.search(text):
        raise ValueError(f"texts[{index}] has a lone surrogate, which UTF-8 lacks. Replace it.")
    for start, stop, kind in spans:
        found = f"The span at texts[{index}][{start}:{stop}] has the type {kind!r:.80}"
        if not (isinstance(kind, str) and kind == kind.strip()):
            raise ValueError(
                f"{found}, which the file cannot hold. Make it a string without blanks at its "
                "edges, or leave the span out."
            )
        if is_brat and len(kind.split()) > 1:
            raise ValueError(
                f"{found}, but brat's types have no blanks. Write _ for them, or choose another "
                "format."
            )


def _with_probabilities(text: str, spans: list[Chunk], given: Iterable[GivenSpan]) -> TaggedText:
    """Give the checked spans, which are trimmed, the probabilities that any of them came with."""
    probabilities = {}
    for span in given:
        probability = span.get("probability") if isinstance(span, Mapping) else [*span, None][3]
        if isinstance(probability, Real):
            start, stop, kind = checked_span(span)
            probabilities[*trimmed(text, start, stop), kind] = float(probability)
    return TaggedText([Span(*span, probabilities.get(span, math.nan)) for span in spans], text)


def _write_brat(folder: Path, tagged: list[TaggedText], names: list[Name]) -> None:
    # Earlier files would be read along with the new ones, or lose their relations and notes.
    if folder.exists() and any(name[0] != "." for name in os.listdir(folder)):
        raise ValueError(f"{folder} is not empty. Name a new or an empty folder for brat's files.")
    folder.mkdir(exist_ok=True)
    # The files are moved into place only once all are written, so that a failure leaves none.
    with TemporaryDirectory(prefix=".skcrf-", dir=folder) as draft:
        for spans, name in zip(tagged, names, strict=True):
            Path(draft, str(name)).parent.mkdir(parents=True, exist_ok=True)
            Path(draft, f"{name}.txt").write_bytes(spans.text.encode())
            Path(draft, f"{name}.ann").write_bytes(_standoff(spans).encode())
        for name in os.listdir(draft):
            Path(draft, name).rename(folder / name)


def _standoff(spans: TaggedText) -> str:
    """Return the content of a ``.ann`` file."""
    lines = []
    for number, (start, stop, kind, _) in enumerate(spans, start=1):
        fragments = list(_FRAGMENT.finditer(spans.text, start, stop))
        offsets = ";".join(f"{fragment.start()} {fragment.end()}" for fragment in fragments)
        quote = " ".join(fragment[0] for fragment in fragments)
        lines.append(f"T{number}\t{kind} {offsets}\t{quote}\n")
    return "".join(lines)
