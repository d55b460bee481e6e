"""The fitted featurizer, from sequences of words or of tuples of strings to their features."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, count, repeat
from typing import Self, TypeAlias

import numpy as np

from skcrf._data.ragged import wrapping_advice
from skcrf._saving.state import checked_part, damaged
from skcrf._utils.typing import State
from skcrf.features._vectorizing._stand_ins import WordSequence, plain_columns
from skcrf.features._vectorizing.deferred import (
    DeferredDicts,
    Dicts,
    Memo,
    Tabulated,
    WordColumns,
)
from skcrf.features._vectorizing.frames import is_frame
from skcrf.features._vectorizing.sequences import check_sequence, each_sequence
from skcrf.features._words._plan import Plan
from skcrf.features._words.gazetteer import Gazetteers
from skcrf.features._words.settings import checked_settings
from skcrf.features._words.templates import (
    PADDING,
    SEPARATOR,
    Settings,
    Template,
    bags,
    gazetteer_attributes,
    key_of,
    templates,
    word_attributes,
)

Word: TypeAlias = str | Sequence[str]  # alone, or followed by its extra columns
ExtraFeatures: TypeAlias = Callable[..., Mapping[str, object]]  # takes the tokens and a position

_CACHED_WORDS = 2**15  # bounds the memory that an endless stream takes

# A model indexes its weights for a plan, so featurizers with equal templates share one.
_shared_plan = lru_cache(maxsize=64)(Plan)


@dataclass(eq=False)
class FittedFeaturizer:
    """Makes the features of tokens that have `n_columns` columns. It keeps none of their text."""

    settings: Settings
    n_columns: int
    extra_features: ExtraFeatures | None = None

    def __post_init__(self) -> None:
        self._gazetteers = Gazetteers(self.settings)

    @cached_property
    def templates(self) -> list[Template]:
        return templates(self.settings, self.n_columns)

    @cached_property
    def bags(self) -> dict[str, Template]:
        return bags(self.settings)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The keys of a token: one for each template, and then those of the bags of words."""
        return *map(key_of, self.templates), *self.bags

    @cached_property
    def _attributes(self) -> list[list[str]]:
        """The attributes of each column: of the word, of the extra ones, and of each gazetteer."""
        return [
            word_attributes(self.settings),
            *([f"column{number}"] for number in range(1, self.n_columns)),
            *map(gazetteer_attributes, self.settings.gazetteers),
        ]

    @cached_property
    def plan(self) -> Plan:
        """The templates as the kernels take them."""
        numbers = dict(zip(chain(*self._attributes), count()))
        both = [*self.templates, *self.bags.values()]
        parts = tuple(tuple((numbers[name], at) for name, at in template) for template in both)
        widths = tuple(map(len, self._attributes))
        sizes = self.settings.window, self.settings.prefixes, self.settings.suffixes
        return _shared_plan(self.keys, parts, len(self.bags), widths, *sizes)

    def featurize(self, X: Iterable[Iterable[Word]]) -> Iterator[Dicts]:
        """Yield the features of each sequence, as deferred dicts."""
        memo: Memo = {}  # It holds the user's words, so it lasts no longer than the sequences.
        for index, sequence in enumerate(each_sequence(X)):
            if self.extra_features is None:
                columns = columns_of(sequence, index, self.n_columns)
                extras = None
            else:
                tokens = _token_list(sequence, index)
                columns = columns_of(tokens, index, self.n_columns)
                extras = _extra_features(self.extra_features, tokens, self.keys, index)
            yield DeferredDicts.of(WordSequence(self, columns, memo, extras)) if columns[0] else []

    def tabulate(self, sequences: list[WordColumns], longest: int = 2**31 - 1) -> Tabulated:
        """Return the features that `dicts` would, as the nodes of a tree.

        No known value has more than `longest` bytes, so longer ones need not be spelled in full.
        """
        from skcrf.features._words._tabulate import tabulate  # A `Tagger` seldom needs it.

        return tabulate(self.plan, list(map(self.with_tags, sequences)), longest)

    def dicts(self, columns: WordColumns, memo: Memo) -> Dicts:
        """Apply the templates to the strings of one sequence."""
        attributes = self._attribute_columns(columns, memo)
        length = len(columns[0])
        margin = self.settings.window
        padding = (PADDING,) * margin
        padded = {name: (*padding, *own, *padding) for name, own in attributes.items()}

        values: list[Iterable[object]] = []  # for each key, its value at each token
        for template in self.templates:
            parts = [padded[name][margin + at : margin + at + length] for name, at in template]
            values.append(
                parts[0] if len(parts) == 1 else map(SEPARATOR.join, zip(*parts, strict=True))
            )
        for bag in self.bags.values():
            name, first = bag[0]
            _, last = bag[-1]
            near = (attributes[name][max(t + first, 0) : t + last + 1] for t in range(length))
            values.append(list(map(tuple, map(dict.fromkeys, near))))  # the distinct ones, in order
        return [dict(zip(self.keys, row, strict=True)) for row in zip(*values, strict=True)]

    def _attribute_columns(self, columns: WordColumns, memo: Memo) -> dict[str, tuple[str, ...]]:
        """Return each attribute's value at each token of a sequence."""
        describe = self.plan.attributes
        if len(memo) > _CACHED_WORDS:
            memo.clear()
        values: list[tuple[str, ...]] = []
        for column, texts in enumerate(self.with_tags(columns)):
            known = {} if column else memo
            described = [
                known.get(own) or known.setdefault(own, describe(column, own)) for own in texts
            ]
            values += zip(*described, strict=True)
        return dict(zip(chain(*self._attributes), values, strict=True))

    def with_tags(self, columns: WordColumns) -> WordColumns:
        """Add the column of each gazetteer."""
        if not self.settings.gazetteers:
            return columns
        return columns + self._gazetteers.columns(columns[0])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.settings, self.n_columns, self.extra_features)  # no caches

    def to_state(self) -> State:
        return {
            "n_columns_": self.n_columns,
            "settings": self.settings._asdict(),
            "function": self.extra_features,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> Self:
        """Check what `to_state` returned, and rebuild the featurizer."""
        saved = checked_part(state, "settings")
        n_columns = state.get("n_columns_")
        function = state.get("function")
        try:
            settings = checked_settings(saved, is_saved=True)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise damaged("settings", f"cannot be read ({error})") from error
        if type(n_columns) is not int or n_columns < 1:
            raise damaged("n_columns_", f"must be a positive integer, found {n_columns!r}")
        if function is not None and not callable(function):
            raise damaged("function", f"must be None or a function, found {function!r:.80}")
        return cls(settings, n_columns, function)


def _extra_features(
    function: ExtraFeatures, tokens: list[Word], keys: tuple[str, ...], index: int
) -> Dicts:
    """Return what the user's function gives for each token of ``X[index]``."""
    extras = []
    built_in = set(keys)
    for position in range(len(tokens)):
        try:
            extra = function(tokens, position)
        except Exception as error:
            error.add_note(f"Raised by extra_features for X[{index}][{position}].")
            raise
        if not isinstance(extra, Mapping):
            raise TypeError(
                f"extra_features returned {extra!r:.80} for X[{index}][{position}]. It must "
                "return a dict, which may be empty."
            )
        if taken := built_in.intersection(extra):
            raise ValueError(
                f"extra_features returned the key {min(taken)!r} for X[{index}][{position}], "
                "which is that of a built-in feature. Rename it."
            )
        extras.append(dict(extra))
    return extras


def token_lists(X: Iterable[Iterable[Word]]) -> Iterator[list[Word]]:
    """Yield a copy of each sequence, as a list."""
    return map(_token_list, each_sequence(X), count())


def _token_list(sequence: Iterable[Word], index: int) -> list[Word]:
    if type(sequence) is list:
        return sequence.copy()
    if isinstance(sequence, str):
        raise TypeError(
            f"X[{index}] is the string {sequence!r:.40}, where a list of tokens belongs. Split "
            "each text into tokens, as with text.split(), or list(text) for characters. "
            f"{wrapping_advice()}"
        )
    if is_frame(sequence):
        raise TypeError(
            f"X[{index}] is a table, where a list of tokens belongs. Pass its columns with the "
            "word first, as in frame[['word', 'pos']].to_numpy()."
        )
    check_sequence(sequence, index)
    return sequence.tolist() if isinstance(sequence, np.ndarray) else list(sequence)


def count_columns(X: Iterable[Iterable[Word]]) -> tuple[int, Iterator[Iterable[Word]]]:
    """Return the width of the first token, and all the sequences, read no further than that."""
    sequences = each_sequence(X)
    for index, sequence in enumerate(sequences):
        if tokens := _token_list(sequence, index):
            n_columns = len(_fields(tokens[0], index, 0))
            return n_columns, chain(repeat([], index), [tokens], sequences)
    raise ValueError("X has no tokens, so there is nothing to learn from.")


def columns_of(tokens: Iterable[Word], index: int, n_columns: int) -> WordColumns:
    """Check the tokens of ``X[index]``, and return a copy of them, column by column."""
    return plain_columns(tokens, n_columns) or _checked_columns(tokens, index, n_columns)


def _checked_columns(sequence: Iterable[Word], index: int, n_columns: int) -> WordColumns:
    tokens = _token_list(sequence, index)
    if columns := plain_columns(tokens, n_columns):
        return columns
    rows = [_fields(token, index, position) for position, token in enumerate(tokens)]
    for position, fields in enumerate(rows):
        if len(fields) != n_columns:
            raise ValueError(
                f"X[{index}][{position}] has {len(fields)} column(s), {fields!r:.80}, but the "
                f"first token in fit had {n_columns}. Give every token the same columns, with "
                "the word first and without the label."
            )
    return tuple(zip(*rows, strict=True))


def _fields(token: object, index: int, position: int) -> tuple[str, ...]:
    """Return the token ``X[index][position]`` as a tuple of plain strings."""
    fields = token.tolist() if isinstance(token, np.ndarray) else token
    if not isinstance(fields, tuple | list):
        fields = [fields]
    if not fields or not all(isinstance(field, str) for field in fields):
        fix = (
            "Feature dicts need no TokenFeaturizer: pass them straight to the estimator."
            if isinstance(token, Mapping)
            else "Convert other values with str, and fill in missing ones."
        )
        raise TypeError(
            f"X[{index}][{position}] must be a string or a tuple of strings, found "
            f"{token!r:.80}. {fix}"
        )
    return tuple(map(str.__str__, fields))
