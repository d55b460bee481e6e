"""Lists of names, and where they occur in a sequence.

An entry matches a run of tokens if the two have the same spelling, as `_utils/spelling.py` defines
it.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from skcrf._saving.state import checked_array
from skcrf._utils.spelling import pack, spellings
from skcrf._utils.typing import State
from skcrf.features._vectorizing.deferred import WordColumns
from skcrf.features._words._matching import Entries
from skcrf.features._words.templates import Settings, composed, folded

_LONGEST_ENTRY = 1000  # characters; it bounds how far the search from one token can read
_IN_NO_ENTRY = b"\xfd"  # Neither UTF-8 nor a spelling has this byte.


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
        distinct = {_words(entry, place) for entry in entries}
        forms = [list(map(normalize, words)) for words in distinct]
        result[str(name)] = pack(forms, same_split=False)
    return result


def _words(entry: object, place: str) -> tuple[str, ...]:
    if isinstance(entry, str):
        words = tuple(entry.split())
    elif isinstance(entry, list | tuple | np.ndarray) and all(isinstance(w, str) for w in entry):
        words = tuple(entry)
    else:
        raise TypeError(
            f"{place} holds {entry!r:.80}. An entry must be a string or a list of strings."
        )
    if not words:
        raise ValueError(f"{place} holds the empty entry {entry!r}. Remove it.")
    if sum(map(len, words)) > _LONGEST_ENTRY:
        raise ValueError(
            f"{place} holds an entry of over {_LONGEST_ENTRY} characters, {entry!r:.80}. Remove "
            "it, or if it is many names, make an entry of each."
        )
    return words


class Gazetteers:
    """Finds entries in a sequence, even if the two are split into tokens in different ways.

    With `same_split` it finds only those whose words are the tokens, as format 1 did.
    """

    def __init__(self, settings: Settings) -> None:
        self._normalize = composed if settings.match_case else folded
        self._spellings = spellings(settings.same_split)
        self._entries = {
            unit: [
                Entries(checked_array(arrays, unit, np.uint8, (None,)))
                for arrays in settings.gazetteers.values()
            ]
            for unit in self._spellings
        }

    def columns(self, words: Sequence[str]) -> WordColumns:
        """Return a column for each gazetteer. Its texts have a character for each attribute."""
        are_characters = len(words) > 1 and all(len(word) == 1 for word in words)
        unit = "characters" if are_characters else "words"
        spell = self._spellings[unit]
        longest = max(entries.longest for entries in self._entries[unit])
        # The pieces of a word that is too long for any entry might take much memory.
        spelled = [
            _IN_NO_ENTRY
            if len(word) > longest and len(word) - sum(map(str.isspace, word)) > longest
            else spell(word)
            for word in map(self._normalize, words)
        ]
        return tuple(entries.marks(spelled) for entries in self._entries[unit])
