"""The command ``skcrf tag``, which starts without scikit-learn."""

import codecs
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from typing import cast

from skcrf.cli import _model
from skcrf.cli._attributes import read_attributes
from skcrf.cli._columns import find_layout, is_tagged, parse, tokens_of
from skcrf.cli._input import json_parts, read_in_parts
from skcrf.cli._model import TokenTagger
from skcrf.cli._options import COLUMNS, RECORDS
from skcrf.cli._output import writer
from skcrf.cli._streams import writing
from skcrf.cli._token_file import Tokens
from skcrf.datasets._readers.records import TOKENS, parse_records

_SAMPLE = 2**16  # The first part of a file of tokens has so many characters, to show its layout.


def tag(options: Namespace) -> None:
    if (options.tool == "brat") != (options.output is not None):
        raise ValueError("--tool brat writes the folder that -o names. Pass both, or neither.")
    if options.confidence and (options.tool or options.known):
        raise ValueError("--confidence goes with neither --tool nor --known. Leave out one.")
    model = _model.load(options)
    if not isinstance(model, TokenTagger):
        from skcrf.cli import _texts  # A file of tokens need not wait for this.

        if options.tool == "brat":
            _texts.tag_into_folder(model, options)
        else:
            _write(_texts.tag_texts(model, options), "utf-8")
    elif model.kind == RECORDS:
        _write(_tag_records(model, options), "utf-8")
    else:
        tag_parts = _tag_columns if model.kind == COLUMNS else _tag_attributes
        _write(tag_parts(model, options), options.encoding)


def _write(parts: Iterable[str], encoding: str) -> None:
    """Write each part as soon as it is ready."""
    for data in codecs.iterencode(parts, encoding):
        # A buffer of our own finishes partial writes, and keeps nothing to retry after a failure.
        with writing(), open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(data)


def _tag_columns(model: TokenTagger, options: Namespace) -> Iterator[str]:
    first = None  # The first part that has rows settles the layout, and the form of the output.
    for text in read_in_parts(options, "line" if is_tagged(options) else "sentence", _SAMPLE):
        corpus = parse(text, options, model.layout, first)
        if first is None:
            layout = find_layout(corpus, model, options)
            write = writer(corpus, layout, model.classes, options)
            first = corpus if corpus.numbers else None
        yield write(corpus, layout, model.predict(tokens_of(corpus, layout), options.confidence))


def _tag_attributes(model: TokenTagger, options: Namespace) -> Iterator[str]:
    """As from CRFsuite, each label has a line, and each sequence a blank one after it."""
    for text in read_in_parts(options, "sentence", _SAMPLE):
        predicted = model.predict(read_attributes(text, model).X, options.confidence)
        yield "".join(
            "\n".join(map("\t".join, rows)) + "\n\n" for rows in map(zip, *predicted.values())
        )


def _tag_records(model: TokenTagger, options: Namespace) -> Iterator[str]:
    """Yield the records as JSON Lines, each with a further list of its predicted labels."""
    from skcrf.datasets._tasks import as_json

    for text in json_parts(options):
        objects, X, _ = parse_records(text, model.layout.names(TOKENS), None, None)
        for key, lists in model.predict(cast(Tokens, X), options.confidence).items():
            for (_, _, record), cells in zip(objects, lists, strict=True):
                record[key] = list(map(float, cells)) if key == "confidence" else cells
        yield "".join(as_json(record) + "\n" for _, _, record in objects)
