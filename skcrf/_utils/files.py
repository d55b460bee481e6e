"""Files as text: whole, or in parts for a command that streams."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from itertools import islice
from typing import IO, NamedTuple

Source = str | os.PathLike[str] | IO[bytes]

BLANKS = " \t\r\n\v\f"  # not str.strip's default, which takes no-break spaces too
_BLOCK = 2**16  # bytes
_LONGEST_END = 100  # characters by which the end of a sentence may reach back into the last block
# What surely ends a line or a sentence. A CR counts only once the next character shows that no LF
# follows. A no-break space on a line of its own may be a token.
_ENDS = {
    "line": r"\n|\r(?=[^\r\n])",
    "sentence": r"\n(?:</s>)?[ \t\r\v\f]*\n|\r\r(?=[^\r\n])",
}
# For each format: a pattern of its first lines, and what to do. {reader} stands for the way to read
# annotation exports, and {records} for that to read records.
_OTHER_FORMATS = {
    "JSON": (
        r'[\s\[]*\{\s*"[^"\n]*"\s*:|[\s\[]*\[\s*"[^"\n]*"\s*,',
        "If an annotation tool wrote it, use {reader}. For lists of tokens, use {records}.",
    ),
    "XML": (r"<\?xml\s", "If an annotation tool wrote it, export CoNLL instead."),
    "brat's standoff format": (
        r"(?:.*\n)*?T\d+\t\S+ \d+ \d+[ ;\d]*\t",
        "Keep it beside its .txt file, and use {reader}.",
    ),
    "WebAnno TSV": (
        r"#FORMAT=WebAnno TSV|(?:.*\n)*?#Text=.*\n\d+-\d+\t\d+-\d+\t",
        "Its labels are no span tags. Export the built-in layer of named entities as CoNLL 2002. "
        "That leaves out a layer of your own, which INCEpTION can export as brat, for {reader}.",
    ),
    "Label Studio's CSV or TSV": (
        r'.*\bannotation_id"?[,;\t]"?annotator\b.*\blead_time|(?s:.*)""labels"": ?\[',
        "Export JSON instead, and use {reader}.",
    ),
}


def _as_arguments(*, format: str | None = None, **options: object) -> str:
    """Spell options as Python's keyword arguments, and a format as its reader."""
    if format:
        return f"read_{format}"
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


# The command line puts in its own function, which spells options as flags.
SPELLING = ContextVar[Callable[..., str]]("SPELLING", default=_as_arguments)


def spell(**options: object) -> str:
    """Return options for an error's advice, as the user would pass them."""
    return SPELLING.get()(**options)


class Text(NamedTuple):
    """A decoded file, or a part of one."""

    name: str  # what errors call the file
    content: str
    lines: list[str]  # without line ends or a byte-order mark
    n_before: int  # the lines of the file that come before this part

    def head(self) -> list[str]:
        """Return the first lines that are not blank."""
        stripped = (line.strip(BLANKS) for line in self.lines)
        return list(islice(filter(None, stripped), 20))

    def error(self, number: int, message: str) -> ValueError:
        """Return the error for a line of this part, whose lines are numbered from 1."""
        return ValueError(f"{self.name}, line {self.n_before + number}: {message}")

    def refuse_other_formats(self, advice: str = "", *, takes: str = "") -> None:
        """Name the format of a file that is evidently in one, unless the reader `takes` that."""
        head = [] if self.n_before else self.head()
        for kind, (pattern, remedy) in _OTHER_FORMATS.items():
            if re.match(pattern, "\n".join(head)):
                if kind == takes:
                    return
                remedy = remedy.format(
                    reader=spell(format="annotations"), records=spell(format="records")
                )
                raise ValueError(
                    f"{self.name} is in {kind}: it starts with {head[0]!r:.100}. "
                    + f"{remedy} {advice}".strip()
                )


def read_text(source: Source, encoding: str) -> Text:
    """Return a whole file."""
    return _text(source, "".join(_decoded(source, encoding)), 0)


def read_parts(source: Source, encoding: str, unit: str, least: int = 0) -> Iterator[Text]:
    """Yield a file as it arrives, in parts that end where a `unit` does: "line" or "sentence".

    If `least` is given, the first part ends at the first such place after so many characters. It is
    then the same from a pipe as from a file. Other parts take all that has arrived.
    """
    pending = ""
    n_before = 0
    for block in _decoded(source, encoding):
        search_from = max(len(pending) - _LONGEST_END, least)
        pending += block
        before = ".*?" if least else ".*"  # It reaches to the first end, or to the last.
        if found := re.compile(f"(?s:{before})(?:{_ENDS[unit]})").match(pending, search_from):
            part = _text(source, pending[: found.end()], n_before)
            yield part
            pending = pending[found.end() :]
            n_before += len(part.lines)
            least = 0
    if pending:
        yield _text(source, pending, n_before)


def _name(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", "<file>"))


def _text(source: Source, content: str, n_before: int) -> Text:
    # str.splitlines would also break at characters such as U+0085 and U+2028 inside a token.
    # On Windows, Python's csv module may end a line in CR CR LF.
    text = content
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined have a byte-order mark where each began. One before a blank is a token.
    text = re.sub("\n\ufeff(?![ \t])", "\n", text.removeprefix("\ufeff"))
    lines = text.removesuffix("\n").split("\n")
    return Text(_name(source), content, lines, n_before)


def _opened(source: Source) -> AbstractContextManager[IO[bytes] | gzip.GzipFile]:
    if isinstance(source, str | os.PathLike):
        return gzip.open(source) if _name(source).lower().endswith(".gz") else open(source, "rb")
    if hasattr(source, "read") and isinstance(source.read(0), bytes):
        return nullcontext(source)
    raise TypeError(
        f"path must be a path or a file opened with mode 'rb', found {type(source).__name__}."
    )


def _decoded(source: Source, encoding: str) -> Iterator[str]:
    """Yield the text of a file, a block at a time."""
    decoder = codecs.getincrementaldecoder(encoding)()
    n_lines = 0
    try:
        with _opened(source) as file:
            read = getattr(file, "read1", file.read)  # read1 does not wait for a pipe to fill.
            while block := read(_BLOCK):
                if not n_lines and block.startswith(b"PK\3\4"):  # as doccano's exports are
                    raise ValueError(f"{_name(source)} is a zip archive. Unpack it first.")
                decoded = decoder.decode(block)
                yield decoded
                n_lines += decoded.count("\n")
        yield decoder.decode(b"", final=True)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(
            f"{_name(source)} is not a whole gzip file ({error}). Get it again, or take .gz off "
            "its name if it is plain text."
        ) from None
    except UnicodeDecodeError as error:
        number = n_lines + error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{_name(source)}, line {number}: {error.object[error.start : error.end]!r} is not "
            f"valid {error.encoding}. Name the file's encoding, as in {spell(encoding='latin-1')} "
            f"or {spell(encoding='utf-16')}. A compressed file must be named, and end in .gz."
        ) from None
