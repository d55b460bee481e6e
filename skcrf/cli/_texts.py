"""Raw texts into ``skcrf tag``, and their spans out in the form that an annotation tool imports."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from skcrf import datasets
from skcrf._data.spans import Chunk
from skcrf._text.model import TextModel
from skcrf._text.tagged import TaggedText
from skcrf._text.tokenizer import Offsets
from skcrf._utils.files import Text, read_text, spell
from skcrf._utils.typing import Floats, Label
from skcrf._utils.warning import warn
from skcrf.cli._input import (
    CONLLU_ENDINGS,
    called,
    is_export,
    is_named_as,
    json_parts,
    read_annotated,
    read_in_parts,
    text_files,
)
from skcrf.cli._messages import naming_texts
from skcrf.datasets._readers import brat
from skcrf.datasets._readers.documents import Name, Record, Report, name_of
from skcrf.datasets._readers.json_objects import read_objects
from skcrf.datasets._tasks import as_task, file_parts


class _InputText(NamedTuple):
    name: Name  # its file's name or its id, or else its number in the input
    place: str  # what messages call it
    text: str
    kept: Record  # the keys that go along with the text


def tag_texts(model: TextModel, options: Namespace) -> Iterator[str]:
    """Yield the output for each batch of texts that has arrived."""
    tool = options.tool

    def task(own: _InputText, spans: TaggedText) -> Record:
        kept = {"id": own.name} | own.kept if tool == "doccano" else own.kept
        return as_task(tool, spans, kept, tokenizer=model.tokenizer, is_predicted=True)

    batches = (map(task, *tagged) for tagged in _tagged(model, _batches(options), options))
    return file_parts(batches, tool)


def tag_into_folder(model: TextModel, options: Namespace) -> None:
    """Write brat's files. All texts are read first, so that a fault leaves no part of a folder."""
    [(inputs, found)] = _tagged(model, [chain.from_iterable(_batches(options))], options)
    texts = [own.text for own in inputs]
    spans = [[span._replace(type=str(span.type)) for span in own] for own in found]
    has_ids = any("id" in own.kept for own in inputs)
    names = [own.name for own in inputs] if has_ids else None  # The writer then numbers them.
    with naming_texts([own.place for own in inputs]):
        datasets.write_annotations(options.output, texts, spans, format="brat", names=names)


def _tagged(
    model: TextModel, batches: Iterable[Iterable[_InputText]], options: Namespace
) -> Iterator[tuple[list[_InputText], list[TaggedText]]]:
    """Yield the texts of each batch that are to be written, and their spans."""
    known: defaultdict[str, list[Chunk]] = defaultdict(list)  # by the text
    if options.known:
        for text, spans, _ in zip(*read_annotated(options.known, options), strict=True):
            known[text] += spans
    unmet = set(known)
    for batch in batches:
        inputs = [own for own in batch if own.text.strip() or not options.tool]
        texts = [own.text for own in inputs]
        unmet.difference_update(texts)
        if options.confidence:
            for own, tokens in zip(inputs, model.predict_type_proba(texts), strict=True):
                own.kept["confidence"] = _confidence(*tokens, model.types)
        fixed = [known.get(text, []) for text in texts] if known else None
        with naming_texts([own.place for own in inputs]):
            found = model.predict_spans(texts, fixed)
        yield inputs, found
    if unmet:
        warn(
            f"{len(unmet):,} text(s) of {options.known} are not among those that were tagged, such "
            f"as {min(unmet)!r:.80}. Known spans count only for exactly the same text.",
        )


def _confidence(offsets: list[Offsets], probabilities: Floats, types: list[Label]) -> list[Record]:
    return [
        {"start": start, "end": stop, "probabilities": dict(zip(types, row, strict=True))}
        for (start, stop), row in zip(offsets, probabilities.tolist(), strict=True)
    ]


def _batches(options: Namespace) -> Iterator[Iterable[_InputText]]:
    """Yield the texts of FILE, as many at a time as can be read without waiting."""
    if not is_export(options):
        for part in read_in_parts(options, "line"):
            if options.format != "text":
                _refuse_other_lines(part, options)
            numbered = enumerate(part.lines, part.n_before + 1)
            yield [_InputText(n, f"{part.name}, line {n}", line, {}) for n, line in numbered]
    elif brat.is_brat(options.file):
        for path in text_files(options.file):
            text = read_text(path, options.encoding).content
            name = brat.name_under(options.file, path)
            yield [_InputText(name, path, text, {"id": name, "meta": {"file": path}})]
    else:
        yield from map(_from_json, json_parts(options))


def _refuse_other_lines(part: Text, options: Namespace) -> None:
    """Refuse a file whose lines are evidently no texts, since any line can be tagged as one."""
    advice = "If each line is a text to tag, pass --format text."
    part.refuse_other_formats(advice)
    if is_named_as(options, (".conll", *CONLLU_ENDINGS)):
        raise ValueError(
            f"{part.name} is named like a file of tokens. Use {spell(format='conll')}. {advice}"
        )


def _from_json(part: Text) -> Iterator[_InputText]:
    report = Report()
    objects = read_objects(part, report)
    for number, (_, place, record) in enumerate(objects, start=part.n_before + 1):
        data = record.get("data")  # Label Studio keeps a task's text in there.
        fields = record | data if "text" not in record and isinstance(data, dict) else record
        text = fields.get("text")
        if isinstance(text, str):
            kept: Record = {key: fields[key] for key in ("id", "meta") if key in fields}
            name = name_of(record)
            yield _InputText(number if name is None else name, called(place, name), text, kept)
        else:
            report.add(
                place,
                f"found {record!r:.200}. For lists of tokens, use {spell(format='records')}. Else "
                'put the text to tag under the key "text".',
            )
    report.finish()
