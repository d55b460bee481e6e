"""Lists of names, and where they occur in a sequence.

An entry matches a run of tokens if the two have the same *spelling*: bytes that do not depend on
where a tokenizer has cut. A gazetteer is two packed arrays of its entries' spellings, one for
sequences of words and one for sequences of single characters. Saved models depend on both.
"""

import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from string import digits

import numpy as np

from skcrf._saving.state import checked_array
from skcrf._utils.typing import State
from skcrf._utils.unicode import normalized
from skcrf.features._vectorizing.deferred import WordColumns
from skcrf.features._words._matching import Entries, packed
from skcrf.features._words.templates import composed, folded

_LONGEST_ENTRY = 1000  # characters; it bounds how far the search from one token can read
_LONGEST_TOLD = 5  # tokens; the features do not tell longer matches apart

# UTF-8 has neither of these bytes.
_AFTER_PIECE = b"\xfe"
_IN_NO_ENTRY = b"\xfd"

_RUN_OF_CATEGORY = {"Lu": "cased", "Ll": "cased", "Lt": "cased", "Nd": "digit"}


def read_gazetteers(gazetteers: object, match_case: bool) -> dict[str, State]:
    """Check the parameter, and return each name's entries."""
    if gazetteers is None:
        return {}
    if not isinstance(gazetteers, Mapping) or not all(isinstance(key, str) for key in gazetteers):
        raise TypeError(
            "gazetteers must be None or a dict from names to entries, such as "
            f"{{'city': ['Paris', 'New York']}}, found {gazetteers!r:.80}."
        )
    normalize = composed if match_case else folded
    result = {}
    for name in sorted(gazetteers):
        entries = gazetteers[name]
        place = f"gazetteers[{name!r}]"
        is_table = getattr(entries, "ndim", 1) != 1  # A DataFrame would yield its column names.
        if not isinstance(entries, Collection) or isinstance(entries, str | bytes) or is_table:
            raise TypeError(
                f"{place} must be a list or a set of entries, found {type(entries).__name__}."
            )
        forms = [tuple(map(normalize, _words(entry, place))) for entry in entries]
        result[str(name)] = pack(forms, same_split=False)
    return result


def _words(entry: object, place: str) -> Sequence[str]:
    words = entry.split() if isinstance(entry, str) else entry
    if not (
        isinstance(words, list | tuple | np.ndarray) and all(isinstance(w, str) for w in words)
    ):
        raise TypeError(
            f"{place} holds {entry!r:.80}. An entry must be a string or a list of strings."
        )
    if not len(words):
        raise ValueError(f"{place} holds the empty entry {entry!r}. Remove it.")
    if sum(map(len, words)) > _LONGEST_ENTRY:
        raise ValueError(
            f"{place} holds an entry of over {_LONGEST_ENTRY} characters, {entry!r:.80}. Remove "
            "it, or if it is many names, make an entry of each."
        )
    return list(words)


def pack(entries: Collection[Iterable[str]], same_split: bool) -> State:
    """Return the arrays for entries whose words are normalized."""
    return {
        unit: packed(b"".join(map(spell, words)) for words in entries)
        for unit, spell in _spellings(same_split).items()
    }


def _spellings(same_split: bool) -> dict[str, Callable[[str], bytes]]:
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


class Gazetteer:
    """Finds entries in a sequence, even if the two are split into tokens in different ways.

    With `same_split` it finds only those whose words are the tokens, as format 1 did.
    """

    def __init__(self, arrays: State, same_split: bool) -> None:
        self._spellings = _spellings(same_split)
        self._entries = {
            unit: Entries(checked_array(arrays, unit, np.uint8, (None,)))
            for unit in self._spellings
        }

    def columns(self, words: Sequence[str], are_characters: bool) -> WordColumns:
        """Return the attributes of each normalized word, in the order of `gazetteer_attributes`."""
        unit = "characters" if are_characters else "words"
        entries = self._entries[unit]
        spell = self._spellings[unit]
        longest = entries.longest
        # The pieces of a word that is too long for any entry might take much memory.
        spelled = [
            _IN_NO_ENTRY
            if len(word) > longest and len(word) - sum(map(str.isspace, word)) > longest
            else spell(word)
            for word in words
        ]
        starting, ending, inside = entries.match_lengths(spelled)
        return _tags(starting), *map(_as_text, (starting, ending, inside))


def _tags(lengths: list[int]) -> tuple[str, ...]:
    """Return BILOU tags for the leftmost longest matches, given the longest from each token."""
    tags: list[str] = []
    while len(tags) < len(lengths):
        length = lengths[len(tags)]
        if length < 2:
            tags.append("U" if length else "O")
        else:
            tags += ["B", *"I" * (length - 2), "L"]
    return tuple(tags)


def _as_text(lengths: list[int]) -> tuple[str, ...]:
    return tuple([digits[n if n < _LONGEST_TOLD else _LONGEST_TOLD] for n in lengths])
