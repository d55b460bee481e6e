"""Vectors that depend on the word alone, and tables of whole words from mappings and files."""

import bz2
import codecs
import gzip
import hashlib
import lzma
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from skcrf._utils.unicode import normalized
from skcrf._utils.warning import warn
from skcrf.features._embeddings._means import mean_rows

Vectors: TypeAlias = NDArray[np.float32]  # a row for each word, of NaN if it has no vector
Words: TypeAlias = Sequence[str]
Embedded: TypeAlias = tuple[Vectors, NDArray[np.intp] | slice]  # with the row of each token

_OPENERS = {".gz": gzip.GzipFile, ".bz2": bz2.BZ2File, ".xz": lzma.LZMAFile}
_CUT_SHORT = "unexpected end of data"  # Python's reason when bytes end inside a character


def spaced(word: str) -> str:
    """Return a word as a tokenizer meets it in running text, or nothing if it is blank."""
    if not word.isascii():  # Tokenizers refuse lone surrogates.
        word = normalized("NFC", word.encode(errors="replace").decode())
    word = word.strip()
    return f" {word}" if word else ""


class StaticVectors(ABC):
    """Gives each word the mean of some rows of a table."""

    table: Vectors
    layers: tuple[int, ...] = ()

    @abstractmethod
    def rows(self, words: Words) -> list[list[int]]:
        """Return each word's rows of the table, which are none if it has no vector."""

    def vectors(self, words: Words) -> Vectors:
        """Return a row for each word."""
        return mean_rows(self.table, self.rows(words))

    def embed(
        self, sequences: Sequence[Words], cache_size: float, verbose: bool | None
    ) -> Embedded:
        """Look each distinct word up once, which needs no cache and shows no progress."""
        tokens = list(chain.from_iterable(sequences))
        row_of = dict(zip(dict.fromkeys(tokens), count()))
        rows = np.fromiter(map(row_of.get, tokens), np.intp, len(tokens))
        return self.vectors(list(row_of)), rows


class WordTable(StaticVectors):
    """Vectors for whole words. A word that is not there is tried in lower case."""

    def __init__(self, words: Words, table: Vectors) -> None:
        self.words = words
        self.table = table
        self._row_of: dict[str, int] = {}
        for row, word in enumerate(words):
            self._row_of.setdefault(normalized("NFC", word), row)

    def rows(self, words: Words) -> list[list[int]]:
        normal = (normalized("NFC", word) for word in words)
        found = (self._row_of.get(word, self._row_of.get(word.lower())) for word in normal)
        return [[] if row is None else [row] for row in found]

    def digest(self) -> str:
        digest = hashlib.sha256(ascii(list(self.words)).encode())
        digest.update(self.table.astype("<f4", copy=False).data)
        return digest.hexdigest()

    @classmethod
    def of(cls, mapping: Mapping[str, ArrayLike]) -> Self:
        """Check and copy a user's mapping from word to vector."""
        vectors: list[Vectors] = []
        for word, numbers in mapping.items():
            if not isinstance(word, str):
                raise TypeError(f"The keys of source must be words, found {word!r:.80}.")
            try:
                vectors.append(_vector(numbers, len(vectors[0]) if vectors else None))
            except (TypeError, ValueError) as error:
                raise ValueError(f"source[{word!r:.80}] is not a word's vector: {error}.") from None
        if not vectors:
            raise ValueError("source holds no vectors.")
        return cls(list(map(str, mapping)), np.array(vectors))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the text format of word2vec and fastText, or GloVe's, which has no header."""
        opener = _OPENERS.get(path.suffix.lower(), open)
        try:
            with opener(path, "rb") as file:
                # If the lines end in CR alone, the first is the whole file, and is split again.
                first = file.readline().removeprefix(codecs.BOM_UTF8)
                return cls(*_parse(chain(first.splitlines(), file), path))
        except (ValueError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
            raise ValueError(
                f"{path}: {error}. It must be UTF-8 text, and each line a word and its numbers, "
                "such as -1234.5, with blanks and no commas or quotes. Unpack an archive, and save "
                "binary vectors as text."
            ) from None


def _vector(numbers: ArrayLike, width: int | None) -> Vectors:
    """Return a row of finite numbers, which must have this `width` unless that is None."""
    with np.errstate(over="ignore"):
        vector = np.array(numbers, np.float32)
    if vector.ndim != 1 or not vector.size:
        raise ValueError(f"expected a row of numbers, found {numbers!r:.40}")
    if width not in (None, len(vector)):
        raise ValueError(f"expected {width} numbers, found {len(vector)}")
    if not np.isfinite(vector).all():
        raise ValueError("a number is NaN, infinite or too large")
    return vector


def _parse(lines: Iterable[bytes], path: Path) -> tuple[list[str], Vectors]:
    """Return the words of a file, and their vectors.

    The file must be UTF-8, with one exception. word2vec cuts long words at a number of bytes, even
    inside a character. No token can match such a word, so it is left out, with a warning.
    """
    words: list[str] = []
    numbers = bytearray()
    cut_lines = []
    n_promised = None  # by the header, if there is one
    width = None  # known from the header or the first vector on
    for number, line in enumerate(lines, 1):
        fields = line.split()  # As bytes, a no-break space stays in its word.
        if not fields or (width is None and _is_column_numbers(fields)):
            continue
        if width is None and len(fields) == 2 and all(map(bytes.isdigit, fields)):
            n_promised, width = map(int, fields)
            continue
        # Some files have a vector for the space itself, and some of GloVe's words hold spaces.
        word_end = 0 if line[:1].isspace() and len(fields) == width else 1
        while len(fields) - word_end > (width or 1) and not _is_number(fields[word_end]):
            word_end += 1
        try:
            vector = _vector(list(map(float, fields[word_end:])), width)
            width = len(vector)
            words.append(b" ".join(fields[:word_end]).decode() or " ")
            numbers.extend(vector.data)
        except ValueError as error:
            if not (isinstance(error, UnicodeDecodeError) and error.reason == _CUT_SHORT):
                shown = line.decode(errors="replace").strip()
                raise ValueError(f"line {number}: {error!s:.120}, in {shown!r:.60}") from None
            cut_lines.append(number)
    n_found = len(words) + len(cut_lines)
    if n_promised not in (None, n_found):
        raise ValueError(f"its header promises {n_promised:,} words, but it has {n_found:,}")
    if not words:
        raise ValueError("it holds no vectors")
    if cut_lines:
        warn(
            f"{path}: line {cut_lines[0]}: a word is not UTF-8 ({len(cut_lines):,} in all). Such "
            "words are left out.",
        )
    return words, np.frombuffer(numbers, np.float32).reshape(len(words), -1)


def _is_column_numbers(fields: list[bytes]) -> bool:
    """Whether a line is the header that pandas writes: 0, 1, 2 and so on, perhaps after a name.

    A real vector might count so too, but not up to ten.
    """
    names = fields if fields[0] == b"0" else fields[1:]
    return len(names) >= 10 and names == [b"%d" % column for column in range(len(names))]


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
