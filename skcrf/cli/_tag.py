"""The command ``skcrf tag``, which starts without scikit-learn."""

import codecs
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator

from skcrf._utils.typing import Sequences
from skcrf.cli import _model
from skcrf.cli._columns import ColumnReader, is_tagged
from skcrf.cli._input import json_parts, read_in_parts, refuse_input_as_output
from skcrf.cli._model import TokenTagger
from skcrf.cli._output import Predictions, writer
from skcrf.cli._records import RecordReader
from skcrf.cli._streams import writing

_SAMPLE = 2**16  # The first part of a file of tokens has so many characters, to show its layout.


def tag(options: Namespace) -> None:
    if (options.tool == "brat") != (options.output is not None):
        raise ValueError("--tool brat writes the folder that -o names. Pass both, or neither.")
    if options.confidence and (options.tool or options.known):
        raise ValueError("--confidence goes with neither --tool nor --known. Leave out one.")
    model = _model.load(options)
    refuse_input_as_output(options)
    if not isinstance(model, TokenTagger):
        from skcrf.cli import _texts  # A file of tokens need not wait for this.

        if options.tool == "brat":
            _texts.tag_into_folder(model, options)
        else:
            _write(_texts.tag_texts(model, options), "utf-8")
    elif isinstance(model.reader, RecordReader):
        _write(_tag_records(model, model.reader, options), "utf-8")
    else:
        _write(_tag_tokens(model, options), options.encoding)


def _write(parts: Iterable[str], encoding: str) -> None:
    """Write each part as soon as it is ready."""
    for data in codecs.iterencode(parts, encoding):
        # A buffer of our own finishes partial writes, and keeps nothing to retry after a failure.
        with writing(), open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(data)


def _tag_tokens(model: TokenTagger, options: Namespace) -> Iterator[str]:
    reader = model.reader
    for text in read_in_parts(options, "line" if is_tagged(options) else "sentence", _SAMPLE):
        if isinstance(reader, ColumnReader):
            is_settled = reader.first is not None
            part = reader.read(text)
            if not is_settled:  # The first rows settle the form of the output too.
                write = writer(part, model.classes, options)
            yield write(part, _predictions(model, part.X, options))
        else:  # As from CRFsuite, each label has a line, and each sequence a blank one after it.
            predictions = _predictions(model, reader.read(text).X, options)
            yield "".join("\n".join(map("\t".join, rows)) + "\n\n" for rows in predictions)


def _tag_records(model: TokenTagger, reader: RecordReader, options: Namespace) -> Iterator[str]:
    """Yield the records as JSON Lines, each with a further list of its predicted labels."""
    from skcrf.datasets._tasks import as_json

    for text, by_line in json_parts(options):
        file, records = reader.read_part(text, None, by_line)
        for record, rows in zip(records, _predictions(model, file.X, options), strict=True):
            record["predicted"] = [cells[0] for cells in rows]
            if options.confidence:
                record["confidence"] = [float(cells[1]) for cells in rows]
        yield "".join(as_json(record) + "\n" for record in records)


def _predictions(model: TokenTagger, X: Sequences, options: Namespace) -> Predictions:
    predicted = model.predict(X)
    if not options.confidence:
        return [list(zip(labels, strict=True)) for labels in predicted]
    column_of = {label: column for column, label in enumerate(model.classes)}
    return [
        [(label, f"{row[column_of[label]]:.4f}") for label, row in zip(*sentence, strict=True)]
        for sentence in zip(predicted, model.predict_proba(X), strict=True)
    ]
