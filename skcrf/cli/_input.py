"""FILE, the input of a command: which files it stands for, and their text."""

import os
import re
import shlex
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

from skcrf._data.labels import ANY
from skcrf._data.spans import Chunk
from skcrf._utils.files import Text, read_parts, read_text
from skcrf.datasets._readers import brat, listed
from skcrf.datasets._readers.annotations import is_annotated, read_export
from skcrf.datasets._readers.documents import Name, Report
from skcrf.datasets._readers.json_objects import read_objects

_JSON_ENDINGS = (".json", ".jsonl", ".ndjson")


def as_flags(**options: object) -> str:
    """Spell the options that a reader's error advises as the command line takes them."""
    if options == {"label": None}:  # This is how a reader advises reading a file without labels.
        return "skcrf tag"
    return " ".join(
        f"--{name.replace('_', '-')} {shlex.quote(','.join(map(str, listed(value, name))))}"
        for name, value in options.items()
    )


def _stdin() -> BinaryIO:
    if sys.stdin is None:
        raise ValueError("Standard input is closed. Name a file.")
    return sys.stdin.buffer


def _source(path: str) -> str | BinaryIO:
    return _stdin() if path == "-" else path


def read_whole(options: Namespace) -> Text:
    return read_text(_source(options.file), options.encoding, as_flags)


def read_in_parts(options: Namespace, unit: str, least: int = 0) -> Iterator[Text]:
    """Yield whole lines or sentences as they arrive, but first at `least` so many characters."""
    return read_parts(_source(options.file), options.encoding, as_flags, unit, least)


def json_parts(options: Namespace) -> Iterator[tuple[Text, bool]]:
    """Yield JSON for ``skcrf tag`` as it arrives, and whether it has an object on each line."""
    if is_named_as(options, (".json",)):
        yield read_whole(options), False
        return
    for part in read_in_parts(options, "line"):
        part.refuse_other_formats(takes="JSON")
        head = [] if part.n_before else part.head()
        if head and not re.fullmatch(r'.*\}|\[\s*".*\]', head[0]):  # The second is spaCy's pair.
            raise part.error(
                1,
                f"found {head[0]!r:.60}, but skcrf tag reads an object from each line. Pass "
                "--format text if the lines are texts, or put other JSON in a file whose name ends "
                "in .json.",
            )
        yield part, True


def called(place: str, name: Name | None) -> str:
    """Return what messages call a text. The place of one of brat's is its name already."""
    return place if name is None or brat.is_brat(place) else f"{place} (id {name!r:.80})"


def read_annotated(path: str, options: Namespace) -> tuple[list[str], list[list[Chunk]]]:
    """Return the texts and the spans that an annotation tool wrote, and note their places."""
    annotated = read_export(_source(path), options.offsets or "auto", options.encoding, as_flags)
    if not annotated:
        raise ValueError(f"{path} has no texts that were annotated and accepted.")
    options.places = [called(own.place, own.name) for own in annotated]
    unknown = getattr(options, "unknown", None)
    spans = [
        [Chunk._make((a, b, ANY if kind == unknown else kind)) for a, b, kind in own.spans]
        for own in annotated
    ]
    return [own.text for own in annotated], spans


def is_named_as(options: Namespace, endings: tuple[str, ...]) -> bool:
    return options.file.lower().removesuffix(".gz").endswith(endings)


def holds_records(options: Namespace, key: str, is_expected: bool) -> bool:
    """Whether FILE is JSON that starts with a record whose tokens are under `key`.

    If records are expected, any JSON and standard input count, so that a fault is named as theirs.
    """
    is_json = is_named_as(options, _JSON_ENDINGS)
    if is_expected or not (is_json and os.path.isfile(options.file)):  # A pipe is read only once.
        return is_expected and (is_json or options.file == "-")
    # A first part has whole lines, but only the whole of an array or of indented JSON can be read.
    is_whole = is_named_as(options, (".json",))
    for part in islice([read_whole(options)] if is_whole else read_in_parts(options, "line"), 1):
        for _, _, record in read_objects(part, Report()):
            return key in record and not is_annotated(record)
    return False


def is_export(options: Namespace) -> bool:
    """Whether FILE is what an annotation tool wrote."""
    if options.format:
        return options.format == "annotations"
    return is_named_as(options, _JSON_ENDINGS) or brat.is_brat(options.file)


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
    paths = [options.file, *(path for _, path in getattr(options, "gazetteer", None) or [])]
    exports = [getattr(options, name, None) for name in ("calibrate", "known")]
    if options.command != "tag":
        exports.append(options.file)
    elif brat.is_brat(options.file):
        paths += text_files(options.file)
    for export in filter(None, exports):
        paths.append(export)
        if brat.is_brat(export):
            annotations = brat.annotation_files(export)
            paths += [*annotations, *map(brat.text_file, annotations)]
            paths += brat.files_under(export, ".txt")  # Some may have no annotations yet.
    if options.command != "train":
        paths.append(options.model)
    elif os.path.exists(options.embeddings or ""):
        paths += brat.files_under(options.embeddings, "")
    return paths
