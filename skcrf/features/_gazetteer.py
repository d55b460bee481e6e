"""Lists of names, and where they occur in a sequence."""

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from skcrf.features._spelling import composed, folded


def read_gazetteers(gazetteers: Any, fold: bool) -> dict[str, list[list[str]]]:
    """Check the parameter, and return each name's entries as sorted lists of normalized words."""
    if gazetteers is None:
        return {}
    if not isinstance(gazetteers, Mapping) or not all(isinstance(key, str) for key in gazetteers):
        raise TypeError(
            "gazetteers must be None or a dict from names to entries, such as "
            f"{{'city': ['Paris', 'New York']}}, found {gazetteers!r:.80}."
        )
    normalize = folded if fold else composed
    result = {}
    for name in sorted(gazetteers):
        entries, place = gazetteers[name], f"gazetteers[{name!r}]"
        is_table = getattr(entries, "ndim", 1) != 1  # a DataFrame would yield its column names
        if not isinstance(entries, Collection) or isinstance(entries, str | bytes) or is_table:
            raise TypeError(
                f"{place} must be a list or a set of entries, found {type(entries).__name__}."
            )
        forms = {
            tuple(map(normalize, words)) for entry in entries for words in _forms(entry, place)
        }
        result[str(name)] = [list(map(str, words)) for words in sorted(forms)]
    return result


def _forms(entry: Any, place: str) -> list[Sequence[str]]:
    """Return the sequences of words that an entry matches."""
    if isinstance(entry, str):
        forms: list[Any] = [entry.split(), [entry.strip()]]  # a token may hold a space
    elif isinstance(entry, list | tuple | np.ndarray) and all(isinstance(w, str) for w in entry):
        forms = [entry]
    else:
        raise TypeError(
            f"{place} holds {entry!r:.80}. An entry must be a string or a list of strings."
        )
    if not len(forms[0]):
        raise ValueError(f"{place} holds the empty entry {entry!r}. Remove it.")
    return forms


class Gazetteer:
    """An Aho-Corasick automaton over words, so that matching is linear whatever the entries are.

    It reads backwards: the longest match that ends at a word is then the longest entry that
    starts there.
    """

    def __init__(self, entries: Iterable[Sequence[str]]) -> None:
        self.children: list[dict[str, int]] = [{}]
        self.longest = [0]  # by state: the number of words in its longest match
        for entry in entries:
            state = 0
            for word in reversed(entry):
                state = self.children[state].setdefault(word, len(self.children))
                if state == len(self.children):
                    self.children.append({})
                    self.longest.append(0)
            self.longest[state] = len(entry)

        self.fallback = [0] * len(self.children)  # the state of the longest proper suffix
        queue = deque(self.children[0].values())
        while queue:
            parent = queue.popleft()
            for word, state in self.children[parent].items():
                self.fallback[state] = self._step(self.fallback[parent], word)
                self.longest[state] = self.longest[state] or self.longest[self.fallback[state]]
                queue.append(state)

    def tags(self, words: Sequence[str]) -> list[str]:
        """Return BILOU tags for the leftmost longest matches."""
        state, lengths = 0, []
        for word in reversed(words):
            state = self._step(state, word)
            lengths.append(self.longest[state])
        lengths.reverse()

        tags: list[str] = []
        while len(tags) < len(words):
            length = lengths[len(tags)]
            tags += "O" if length == 0 else "U" if length == 1 else f"B{'I' * (length - 2)}L"
        return tags

    def _step(self, state: int, word: str) -> int:
        while state and word not in self.children[state]:
            state = self.fallback[state]
        return self.children[state].get(word, 0)
