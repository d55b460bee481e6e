"""The *spelling* of a phrase: bytes that do not depend on where a tokenizer has cut it.

A gazetteer is two packed arrays of its entries' spellings, one for sequences of words and one for
sequences of single characters. Saved models depend on both. The featurizer makes them, and so does
the migration of older files.
"""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from skcrf._utils.typing import State
from skcrf._utils.unicode import normalized

# UTF-8 has neither of these bytes.
_AFTER_PIECE = b"\xfe"
_AFTER_ENTRY = b"\xff"

_RUN_OF_CATEGORY = {"Lu": "cased", "Ll": "cased", "Lt": "cased", "Nd": "digit"}


def pack(entries: Collection[Iterable[str]], same_split: bool) -> State:
    """Return the arrays for entries whose words are normalized."""
    return {
        unit: _packed(b"".join(map(spell, words)) for words in entries)
        for unit, spell in spellings(same_split).items()
    }


def _packed(entries: Iterable[bytes]) -> NDArray[np.uint8]:
    """Return the distinct entries, sorted, each with a byte after it that sorts last."""
    return np.frombuffer(b"".join(sorted({entry + _AFTER_ENTRY for entry in entries})), np.uint8)


def spellings(same_split: bool) -> dict[str, Callable[[str], bytes]]:
    """Return how a token is spelled, by what the tokens of its sequence are."""
    if same_split:
        return {"words": _whole, "characters": _whole}
    return {"words": _in_pieces, "characters": _in_characters}


def _whole(piece: str) -> bytes:
    return piece.encode("utf-8", "surrogatepass") + _AFTER_PIECE


@lru_cache(maxsize=2**15)
def _in_pieces(word: str) -> bytes:
    """Cut a word wherever a tokenizer might: all but runs of cased letters or digits fall apart.

    Those runs stay whole, or "Andover" would match "and over".
    """
    if word.isascii() and word.isalpha():
        return _whole(word)
    runs = groupby(word, lambda character: _RUN_OF_CATEGORY.get(unicodedata.category(character)))
    pieces: list[str] = []
    for kind, run in runs:
        pieces += ["".join(run)] if kind else run
    return b"".join(_whole(piece) for piece in pieces if not piece.isspace())


def _in_characters(word: str) -> bytes:
    """Spell a word with its accents apart, and without white space."""
    return "".join(normalized("NFD", word).split()).encode("utf-8", "surrogatepass")
