"""brat's standoff format: a ``.txt`` file, and a ``.ann`` file beside it with the offsets."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from skcrf._utils.files import Text, read_text
from skcrf.datasets._readers.documents import Document, RawSpan, Report

# A span is "T1<tab>LOC 0 4<tab>Oslo". One in fragments has offsets such as "0 3;4 8". The groups
# are the type, the offsets and the quotation.
_TEXT_BOUND = re.compile(r"T\S*\s+(\S+) (\d{1,18} (?:\d{1,18}; ?\d{1,18} )*\d{1,18})(?:\s(.*))?")
_OTHER_KINDS = re.compile(r"(?:[REAMN]\d\S*|\*)\s|#|$")  # relations, events, attributes, notes
# brat quotes a CR of the text as it is, so one ends a line only before the next annotation.
_LINE_END = re.compile(r"\n|\r(?=\S+\t)")


def is_brat(path: str) -> bool:
    return os.path.isdir(path) or path.lower().endswith(".ann")


def text_file(annotation_file: str) -> str:
    """Return the file with the text of a ``.ann`` file, or the name that it should have."""
    stem, _ = os.path.splitext(annotation_file)
    return next(filter(os.path.exists, [stem + ".txt", stem + ".TXT"]), stem + ".txt")


def name_under(path: str, file: str) -> str:
    """Return the name of a text: its file's path from the folder, without the ending."""
    folder = path if os.path.isdir(path) else Path(path).parent
    return Path(file).relative_to(folder).with_suffix("").as_posix()


def files_under(folder: str, ending: str | tuple[str, ...]) -> list[str]:
    """Return a file with this ending, or all those in a folder and its subfolders, linked ones too.

    Hidden names are left out, such as Jupyter's stale copies and the twins that macOS archives.
    """
    files = []
    seen = set()
    waiting = [folder]
    while waiting:
        path = waiting.pop()
        # A link that leads nowhere was to a file if its name has an ending. Otherwise it was to a
        # folder, and listing that raises the error below.
        if not os.path.isdir(path) and (os.path.exists(path) or os.path.splitext(path)[1]):
            if path.lower().endswith(ending):
                files.append(path)
        elif os.path.realpath(path) not in seen:  # Links may lead in a circle.
            seen.add(os.path.realpath(path))
            try:
                names = sorted(os.listdir(path), reverse=True)  # The last is taken first.
            except OSError as error:
                raise ValueError(
                    f"Cannot read {path}: {error.strerror}. Make it readable, or move it out of "
                    f"{folder}."
                ) from None
            waiting += [os.path.join(path, name) for name in names if name[0] != "."]
    return files


def read(path: str, encoding: str, report: Report) -> Iterator[Document]:
    """Yield the document of a ``.ann`` file, or of each one under a folder."""
    files = files_under(path, ".ann")
    if not files:
        raise ValueError(f"{path} holds no .ann files of brat. If it holds an export, name that.")
    for file in files:
        with report.at(file):
            annotations = read_text(file, encoding)
            source = text_file(file)
            if not os.path.exists(source):
                raise ValueError(
                    f"{file} has no text. Put {os.path.basename(source)} beside it. Each .ann file "
                    "needs its .txt file."
                )
            text = read_text(source, encoding).content
            spans = list(_spans(annotations, report))
            yield Document(
                file, text, spans, known_count="code-points", name=name_under(path, file)
            )


def _spans(annotations: Text, report: Report) -> Iterator[RawSpan]:
    for number, line in enumerate(_LINE_END.split(annotations.content), start=1):
        line = line.removeprefix("\ufeff").strip()
        place = f"{annotations.name}, line {number}"
        if match := _TEXT_BOUND.fullmatch(line):
            kind, offsets, quote = match.groups("")
            pairs = map(str.split, offsets.split(";"))
            yield RawSpan(tuple((int(a), int(b)) for a, b in pairs), kind, quote, place)
        elif not _OTHER_KINDS.match(line):
            report.add(
                place, f"{line!r:.100} is no annotation. A span is as in 'T1\\tLOC 0 4\\tOslo'."
            )
