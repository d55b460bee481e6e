"""A fitted chain: its weights, the lattices that they give, and its saved form."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._labels import checked_classes
from .._persistence import checked_array
from .._ragged import Floats
from .._training.chain_weights import Block, ChainLayout, ChainScorer, Lattice, blocks_of
from .._training.linear import Pattern, Tokens
from ..features import SequenceBatch
from ..features._vocabulary import Vocabulary
from ._matrices import coefficients, named_weights, pack_matrix, unpack_matrix


@dataclass(frozen=True, eq=False)
class ChainModel:
    """It never changes, so threads may share it, and a fit replaces it in one step."""

    vocabulary: Vocabulary
    classes: list[Any]
    states: sparse.csr_array  # (n_features, n_classes)
    intercept: Floats
    start: Floats
    end: Floats
    transitions: Floats

    def __post_init__(self) -> None:
        for array in (self.intercept, self.start, self.end, self.transitions):
            array.setflags(write=False)

    @cached_property
    def _scorer(self) -> ChainScorer:
        layout = ChainLayout(Pattern.of(self.states, self.vocabulary.n_sparse))
        parts = self.states.data, self.intercept, self.start, self.end, self.transitions.ravel()
        return ChainScorer(layout, np.concatenate(parts))

    def lattices(self, batch: SequenceBatch) -> Iterator[tuple[slice, Lattice]]:
        """Yield the scores of a few sequences at a time, with their place among the tokens."""
        for first, last in blocks_of(batch.offsets, len(self.classes)):
            offsets = batch.offsets[first : last + 1]
            tokens = Tokens.of(batch, offsets[0], offsets[-1]).map(_within_range)
            block = Block(tokens, offsets - offsets[0])
            yield slice(offsets[0], offsets[-1]), self._scorer.lattice(block)

    @cached_property
    def class_objects(self) -> Any:
        """The classes as Python objects, to be picked by an array of indices."""
        return np.array(self.classes, dtype=object)

    @cached_property
    def coef(self) -> Floats:
        return coefficients(self.states, self.vocabulary)

    @cached_property
    def state_features(self) -> dict[tuple[Any, ...], float]:
        return named_weights(self.states, self.vocabulary, [(label,) for label in self.classes])

    def to_state(self) -> dict[str, Any]:
        """Return plain arrays and builtins. Saved models hold them, so the layout is fixed."""
        return {
            "vocabulary": self.vocabulary.to_state(),
            "classes": self.classes,
            "states": pack_matrix(self.states),
            "intercept": self.intercept,
            "start": self.start,
            "end": self.end,
            "transitions": self.transitions,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        vocabulary = Vocabulary.from_state(state.get("vocabulary", {}))
        classes = checked_classes(state.get("classes"))
        n = len(classes)
        return cls(
            vocabulary,
            classes,
            unpack_matrix(state, "states", (len(vocabulary), n)),
            checked_array(state, "intercept", np.float64, (n,)),
            checked_array(state, "start", np.float64, (n,)),
            checked_array(state, "end", np.float64, (n,)),
            checked_array(state, "transitions", np.float64, (n, n)),
        )


def _within_range(values: Floats) -> Floats:
    """Shrink values whose scores would overflow. They stay large enough to decide their token."""
    if not values.size or max(values.max(), -values.min()) < 1e250:
        return values
    return np.where(np.abs(values) > 1e150, values * 1e-60, values)
