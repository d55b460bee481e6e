"""The keys and string values of a vocabulary, as a tree held in flat arrays."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from skcrf._data._runs import take_runs
from skcrf._data.ragged import offsets_of
from skcrf._saving.state import checked_array, damaged
from skcrf._utils.typing import Ints, State
from skcrf.features._vectorizing._name_order import name_order
from skcrf.features._vectorizing.values import COLUMN, MAX_DEPTH, NESTED, STRING, VALUE


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the token, a key hangs under its dict, and a string value under its key.

    For ``{"w": "in", "next": {"n": 2}}`` the root has the children ``w`` and ``next``, whose own
    children are the value ``in`` and the key ``n``. The strings of a token that is a list hang
    under the root, as keys do.
    """

    text: NDArray[np.uint8]  # the nodes' texts in UTF-8, end to end
    lengths: NDArray[np.int32]  # in bytes
    parents: NDArray[np.int32]  # each before its children; the root is its own
    kinds: NDArray[np.uint8]  # VALUE, or the flags of a key

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> Self:
        """Return the tree in a saved state, once it is shown to be one."""
        text = checked_array(state, "text", np.uint8, (None,))
        lengths = checked_array(state, "lengths", np.int32, (None,), low=0)
        if not len(lengths) or lengths[0] or lengths.sum(dtype=np.int64) != len(text):
            raise damaged("lengths", "must start with 0 and add up to the length of the text")
        kinds = checked_array(state, "kinds", np.uint8, lengths.shape, high=VALUE + 1)
        parents = checked_array(state, "parents", np.int32, lengths.shape, low=0, high=len(kinds))
        is_late = parents[1:] >= np.arange(1, len(parents), dtype=np.int32)
        if parents[0] or is_late.any() or (kinds.take(parents) == VALUE).any():
            raise damaged("parents", "must be keys that come before their children")
        tree = cls(text, lengths, parents, kinds)
        tree._check_kinds()
        tree._check_text()
        return tree

    def _check_kinds(self) -> None:
        own = self.kinds[1:]
        parents = self.parents[1:]
        above = self.kinds.take(parents)
        # A value needs a key that holds strings. A key needs one that holds dicts, and then it
        # cannot be a column. Directly under the root there are only keys.
        is_nested_key = (above & NESTED > 0) & (own & COLUMN == 0)
        fits = np.where(own == VALUE, above & STRING > 0, is_nested_key)
        fits = np.where(parents, fits, own != VALUE)
        if self.kinds[0] not in (0, STRING, NESTED, STRING | NESTED) or not fits.all():
            raise damaged("kinds", "holds a value that no node in that place can have")

    def _check_text(self) -> None:
        # One string of all the text would take up to four times its memory.
        pieces = np.array_split(self.text, 1 + len(self.text) // 2**15)
        try:
            for _ in codecs.iterdecode(map(bytes, pieces), "utf-8", "surrogatepass"):
                pass
        except UnicodeDecodeError:
            raise damaged("text", "is not UTF-8") from None
        # In UTF-8, a byte that starts with the bits 10 is not the first of its character.
        starts = self.starts[: self.starts.searchsorted(len(self.text))]
        if (self.text.take(starts) >> 6 == 0b10).any():
            raise damaged("lengths", "cut a character in two")

    def to_state(self) -> State:
        return {name: getattr(self, name) for name in ("text", "lengths", "parents", "kinds")}

    def __len__(self) -> int:
        return len(self.parents)

    def pruned(self, nodes: Ints, first_keys: Sequence[str] = ()) -> tuple[Self, NDArray[np.int32]]:
        """Keep these nodes and their ancestors, in the order of their names.

        The top-level keys in `first_keys` come first, in the order given. With the new tree comes
        the index in it of each node here, or -1.
        """
        order = name_order(self, nodes)
        if first_keys:
            # A stable sort by top-level key moves each key together with all that is under it.
            place_of = {key: place for place, key in enumerate(first_keys)}
            keys = np.flatnonzero(self.parents == 0)
            places = np.zeros(len(self), np.intp)
            places[keys] = [place_of.get(key, len(place_of)) for key in self.texts(keys)]
            places[0] = -1  # The root stays first.
            order = order[places[self.top_keys(order)].argsort(kind="stable")]
        index = np.full(len(self), -1, np.int32)
        index[order] = np.arange(len(order))
        lengths = self.lengths[order]
        text = take_runs(self.text, self.starts[order], lengths)
        return type(self)(text, lengths, index[self.parents[order]], self.kinds[order]), index

    def top_keys(self, nodes: Ints) -> Ints:
        """Return the top-level key that each of these nodes is, or is under."""
        for _ in range(MAX_DEPTH):
            parents = self.parents[nodes]
            if not parents.any():
                break
            nodes = np.where(parents, parents, nodes)
        return nodes

    @cached_property
    def longest(self) -> int:
        """The size of the longest text, in bytes."""
        return int(self.lengths.max())

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where the text of each node starts, and at last where all of it ends."""
        return offsets_of(self.lengths)

    def texts(self, nodes: Ints) -> list[str]:
        """Return the text of each of these nodes."""
        text = self.text.data
        spans = zip(self.starts[nodes].tolist(), self.starts[nodes + 1].tolist(), strict=True)
        return [str(text[start:stop], "utf-8", "surrogatepass") for start, stop in spans]

    def path(self, node: int) -> tuple[str, ...]:
        """Return the texts from the top-level key down to this node."""
        nodes = []
        while node:
            nodes.append(node)
            node = self.parents[node]
        return tuple(self.texts(np.array(nodes[::-1], np.intp)))
