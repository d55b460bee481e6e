"""Texts and their spans, from the export of an annotation tool.

1. The module of each tool reads its records into documents, with spans as the tool wrote them.
2. `offsets` turns those spans into indices of their texts.
3. If several documents are versions of one task, they become one.
"""

import os
from collections import Counter
from collections.abc import Hashable
from itertools import groupby
from types import ModuleType
from typing import Literal, overload

from skcrf._utils.collector import collector_paused
from skcrf._utils.files import Source, Text, read_text, spell
from skcrf.datasets._readers import brat, doccano, label_studio, prodigy
from skcrf.datasets._readers.documents import OVERRULING, Document, Name, Record, Report, name_of
from skcrf.datasets._readers.json_objects import read_objects
from skcrf.datasets._readers.offsets import COUNTS, TextSpan, resolve_spans

# Each has `own_keys(record)`, which knows the tool's records, and `read(records, report)`.
_JSON_TOOLS = (doccano, label_studio, prodigy)

Version = tuple[Document, list[TextSpan]]  # a document, and its spans as indices


@overload
def read_annotations(
    path: Source, *, offsets: str = ..., encoding: str = ..., return_names: Literal[False] = ...
) -> tuple[list[str], list[list[TextSpan]]]: ...
@overload
def read_annotations(
    path: Source, *, offsets: str = ..., encoding: str = ..., return_names: Literal[True]
) -> tuple[list[str], list[list[TextSpan]], list[Name]]: ...
def read_annotations(
    path: Source, *, offsets: str = "auto", encoding: str = "utf-8", return_names: bool = False
) -> tuple[object, ...]:
    """Read texts and their spans, as doccano, Prodigy, Label Studio, brat or spaCy saved them.

    What was rejected, ignored or skipped is left out, as are drafts and a model's predictions.
    Spans that are blank or have no label are skipped, with a warning. A discontinuous span of
    brat's is read as its fragments, with a warning too.

    Parameters
    ----------
    path : path or binary file
        JSON or JSON Lines, which may end in ``.gz``; or a folder of brat's files, or one ``.ann``.
    offsets : str, default="auto"
        How the file counts: in ``"code-points"``, as Python does, or in units of ``"utf-16"``, as
        doccano does. Add ``"+lf"`` if CR LF counts as one character, ``"+nfc"`` if a letter with
        its accents does, and ``"+no-bom"`` if a text's byte-order mark does not count, in that
        order. ``"auto"`` takes the count that fits the whole file best, and a tie that matters is
        an error. A span that quotes its words always covers them.
    encoding : str, default="utf-8"
    return_names : bool, default=False

    Returns
    -------
    texts : list of n_texts str
        As the file holds them, with their line ends and any byte-order mark of brat's texts.
    spans : list of n_texts lists of (start, stop, type)
        In order. A span covers ``text[start:stop]``, however the tool counted, and has no blanks
        at its edges. Spans may overlap.
    names : list of n_texts str or int
        Only if `return_names`. In brat, the path from the folder, without ``.ann``. In JSON, the
        record's ``id``, or if it has none, the text's number from 1.
    """
    with collector_paused():  # As a decorator it would stand between a warning and the caller.
        documents, spans = read_export(path, offsets, encoding)
    texts = [own.text for own in documents]
    names = [n if own.name is None else own.name for n, own in enumerate(documents, start=1)]
    return (texts, spans, names) if return_names else (texts, spans)


def read_export(
    path: Source, offsets: str, encoding: str
) -> tuple[list[Document], list[list[TextSpan]]]:
    """Return the latest document of each text, and its spans as indices."""
    if offsets not in ("auto", *COUNTS):
        raise ValueError(
            f"{spell(offsets=offsets)} is no way to count. Pass auto, code-points or utf-16. The "
            "last two may be followed by +lf, +nfc and +no-bom, in that order."
        )
    report = Report()
    if isinstance(path, str | os.PathLike) and brat.is_brat(os.fspath(path)):
        files = [[document] for document in brat.read(os.fspath(path), encoding, report)]
    else:
        files = [_read_json(read_text(path, encoding), report)]
    tasks: dict[Hashable, list[Version]] = {}
    for documents in files:
        for document, spans in resolve_spans(documents, offsets, report):
            task = object() if document.task is None else (document.task, document.text)
            tasks.setdefault(task, []).append((document, spans))
    final = [_final_version(versions, report) for versions in tasks.values()]
    report.finish()
    return [document for document, _ in final], [spans for _, spans in final]


def _read_json(file: Text, report: Report) -> list[Document]:
    records = {place: record for _, place, record in read_objects(file, report)}
    n_records = Counter(
        tool for tool in _JSON_TOOLS for record in records.values() if tool.own_keys(record)
    )
    documents = []
    for tool, run in groupby(
        records.items(), key=lambda pair: _tool_of(pair[0], pair[1], n_records)
    ):
        for document in tool.read(list(run), report):
            record = records[document.place]
            # What `write_annotations` wrote says how it counts.
            count = document.known_count or str(record.get("offsets"))
            documents.append(document._replace(known_count=count, name=name_of(record)))
    unsubmitted = (own.get("predictions") or own.get("drafts") for own in records.values())
    if not documents and any(unsubmitted):
        report.add(
            file.name,
            "it has predictions or drafts, but no annotation. Submit them in Label Studio, and "
            "export again. To take them unchecked, move each task's to its key 'annotations'.",
        )
    return documents


def _tool_of(place: str, record: Record, n_records: Counter[ModuleType]) -> ModuleType:
    """Return the module that reads a record. `n_records` counts those with each tool's keys."""
    # A tool hands back the keys of another's export that was imported into it. The one that wrote
    # this file has its keys in the most records, and has added them last.
    tools = [tool for tool in _JSON_TOOLS if tool.own_keys(record)]
    if not tools:
        return _tool_by_spans(record)
    most = max(n_records[tool] for tool in tools)
    tools = [tool for tool in tools if n_records[tool] == most]
    keys = list(record)
    if len(tools) > 1 and keys == sorted(keys):
        raise ValueError(
            f"{place}: the keys {keys!r:.200} are those of two tools, and are sorted, so nothing "
            "shows which wrote last. Remove the keys that were imported."
        )
    return max(tools, key=lambda tool: max(map(keys.index, tool.own_keys(record))))


def _tool_by_spans(record: Record) -> ModuleType:
    """Return the module for a record without any tool's keys, as a script or an old tool writes."""
    keys = doccano.span_keys(record)
    has_answer = record.get("answer") in prodigy.ANSWERS
    if keys == {"spans"} or (has_answer and "spans" in keys and "id" not in record):
        return prodigy
    if keys:
        return doccano
    if "annotation_id" in record or any(map(label_studio.has_regions, record.values())):
        return label_studio
    # A record has no spans by now. Prodigy writes such records, and doccano's reader refuses them.
    return prodigy if has_answer else doccano


def _final_version(versions: list[Version], report: Report) -> Version:
    """Return the latest version of a text. If its tool merges versions, add the earlier spans."""
    *earlier, (latest, spans) = sorted(versions, key=lambda version: version[0].time)
    is_overruling = False
    for _, earlier_spans in reversed(earlier):
        if latest.is_merged:
            covered = {index for start, stop, _ in spans for index in range(start, stop)}
            free = [span for span in earlier_spans if covered.isdisjoint(range(*span[:2]))]
            spans = sorted(spans + free)
            is_overruling |= not set(earlier_spans) <= set(spans)
        else:
            is_overruling |= earlier_spans != spans
    if is_overruling:
        report.warnings[OVERRULING].append(latest.place)
    return latest, spans
