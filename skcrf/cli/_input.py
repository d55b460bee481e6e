"""FILE, the input of a command: which files it stands for, and their text."""

import os
import re
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from skcrf._data.labels import ANY
from skcrf._data.spans import Chunk
from skcrf._utils.files import Text, read_parts, read_text, spell
from skcrf.datasets._readers import brat
from skcrf.datasets._readers.annotations import read_export
from skcrf.datasets._readers.documents import Name

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")
CONLLU_ENDINGS = (".conllu", ".conllup", ".cupt")


def _stdin() -> BinaryIO:
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file.")
    return sys.stdin.buffer


def _source(path: str) -> str | BinaryIO:
    return _stdin() if path == "-" else path


def read_whole(options: Namespace) -> Text:
    return read_text(_source(options.file), options.encoding)


def read_in_parts(options: Namespace, unit: str, least: int = 0) -> Iterator[Text]:
    """Yield whole lines or sentences as they arrive, but first at `least` so many characters."""
    return read_parts(_source(options.file), options.encoding, unit, least)


def json_parts(options: Namespace) -> Iterator[Text]:
    """Yield JSON for ``skcrf tag``: a ``.json`` file whole, and JSON Lines as they arrive."""
    if is_named_as(options, (".json",)):
        yield read_whole(options)
        return
    for part in read_in_parts(options, "line"):
        part.refuse_other_formats(takes="JSON")
        head = [] if part.n_before else part.head()
        if head and not re.fullmatch(r'.*\}|\[\s*".*\]', head[0]):  # The second is spaCy's pair.
            raise part.error(
                1,
                f"found {head[0]!r:.60}, but skcrf tag reads an object from each line. Put other "
                "JSON in a file whose name ends in .json. For a text on each line, use "
                f"{spell(format='text')}. For a token on each line, use {spell(format='conll')}.",
            )
        yield part


def called(place: str, name: Name | None) -> str:
    """Return what messages call a text. The place of one of brat's is its name already."""
    return place if name is None or brat.is_brat(place) else f"{place} (id {name!r:.80})"


def read_annotated(path: str, options: Namespace) -> tuple[list[str], list[list[Chunk]], list[str]]:
    """Return the texts and the spans that an annotation tool wrote, and the texts' places."""
    documents, found = read_export(_source(path), options.offsets or "auto", options.encoding)
    if not documents:
        raise ValueError(f"{path} has no texts that were annotated and accepted.")
    unknown = getattr(options, "unknown", None)
    spans = [
        [Chunk._make((a, b, ANY if kind == unknown else kind)) for a, b, kind in own]
        for own in found
    ]
    return (
        [own.text for own in documents],
        spans,
        [called(own.place, own.name) for own in documents],
    )


def is_named_as(options: Namespace, endings: tuple[str, ...]) -> bool:
    return options.file.lower().removesuffix(".gz").endswith(endings)


def is_export(options: Namespace) -> bool:
    """Whether FILE is what an annotation tool wrote."""
    if options.format:
        return options.format == "annotations"
    return is_named_as(options, JSON_ENDINGS) or brat.is_brat(options.file)


def text_files(path: str) -> list[str]:
    """Return the texts to tag of a folder, with or without annotations, or of a ``.ann`` file."""
    files = brat.files_under(path, ".txt") if os.path.isdir(path) else [brat.text_file(path)]
    if not files:
        raise ValueError(f"{path} holds no .txt files. If it holds an export, name that.")
    return files


def refuse_input_as_output(options: Namespace) -> None:
    """Refuse to write to a file that the command reads, under whatever name."""
    is_training = options.command == "train"
    try:
        output = os.stat(options.output if is_training else sys.stdout.fileno())
    except (OSError, AttributeError):  # There is no such file yet, or the stream is no file.
        return
    if not stat.S_ISREG(output.st_mode):  # A terminal is both standard input and standard output.
        return
    for path in _inputs(options):
        with suppress(OSError):  # Whoever reads it will say what is wrong.
            if os.path.samestat(output, os.stat(_stdin().fileno() if path == "-" else path)):
                raise ValueError(
                    f"{options.output} is the training file, or is read with it. Give the model "
                    "another name."
                    if is_training
                    else f"Standard output goes to {path}, which is also an input. Send it to "
                    "another file, outside any folder that is read."
                )


def _inputs(options: Namespace) -> list[str]:
    """Return each file that the command reads: those that it names, and those in their folders."""
    given = vars(options)
    paths = list(filter(None, map(given.get, ("file", "model", "calibrate", "known"))))
    for export in list(filter(brat.is_brat, paths)):
        files = brat.files_under(export, (".ann", ".txt"))
        paths += [*files, *map(brat.text_file, files)]
    if os.path.exists(given.get("embeddings") or ""):
        paths += brat.files_under(options.embeddings, "")
    return paths + [path for _, path in given.get("gazetteer") or []]
