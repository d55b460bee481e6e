"""Match predicted entities to true ones, so that each entity is in exactly one match.

Equal entities are *correct*. Of the rest, two with the same ends are *mistyped*, and then two of
one type that overlap are *misplaced*. A true entity that is left is *missed*, and a predicted one
*spurious*.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from skcrf._utils.typing import Floats, Label
from skcrf.metrics._pairs import Pairs, coded

KINDS = ("correct", "mistyped", "misplaced", "missed", "spurious")
# What two overlapping entities must share to make each kind of match, in the order of matching.
_SHARED = {
    "mistyped": attrgetter("sequence", "start", "stop"),
    "misplaced": attrgetter("sequence", "type"),
}


class Entity(NamedTuple):
    sequence: int
    start: int
    stop: int
    type: Label


class Match(NamedTuple):
    """A true and a predicted entity that belong together, or one alone."""

    kind: str  # one of `KINDS`
    true: Entity | None
    predicted: Entity | None

    @property
    def entity(self) -> Entity:
        """The true entity, or else the predicted one."""
        entity = self.true or self.predicted
        assert entity
        return entity


class Comparison(NamedTuple):
    """All matches, in the order of the text, and how to score them."""

    matches: list[Match]
    weights: list[Floats] | None  # for each sequence, one number or one per token
    labels: list[Label] | None  # the types to score, or None for all
    texts: Sequence[Sequence[object] | None]  # each sequence's text or tokens, where known

    def weight(self, entity: Entity | None) -> float:
        """Return the weight of an entity's sequence, or the mean of its tokens."""
        if self.weights is None or entity is None:
            return 1
        sequence, start, stop, _ = entity
        weights = self.weights[sequence]
        return float(weights[start:stop].mean() if weights.ndim else weights)

    def pairs(self, *, overlap: bool = False) -> Pairs:
        """Return the types of each match. Without `overlap`, a misplaced entity is two errors."""
        sides: list[tuple[Entity | None, Entity | None]] = []
        for kind, true, predicted in self.matches:
            if kind == "misplaced" and not overlap:
                sides += [(true, None), (None, predicted)]
            else:
                sides.append((true, predicted))
        # A last pair with no entity on either side counts for no type. It lets tags without any
        # entity be scored.
        sides.append((None, None))
        return coded(
            [true.type if true else None for true, _ in sides],
            [predicted.type if predicted else None for _, predicted in sides],
            None if self.weights is None else np.array([self.weight(a or b) for a, b in sides]),
            self.labels,
        )


def match_entities(all_true: list[Entity], all_predicted: list[Entity]) -> list[Match]:
    """Return all matches, in the order of the text. An entity that is repeated counts once."""
    true = set(all_true).difference(all_predicted)
    predicted = set(all_predicted).difference(all_true)
    # Most matches are correct ones. Keeping their order leaves little to sort.
    matches = [Match("correct", own, own) for own in dict.fromkeys(all_true) if own not in true]
    for kind, shared in _SHARED.items():
        waiting: dict[object, deque[Entity]] = defaultdict(deque)
        for guess in sorted(predicted):
            waiting[shared(guess)].append(guess)
        # Both sides go from left to right, so a guess that ends before one entity is past for all.
        for entity in sorted(true):
            guesses = waiting[shared(entity)]
            while guesses and guesses[0].stop <= entity.start:
                guesses.popleft()
            if guesses and guesses[0].start < entity.stop:
                guess = guesses.popleft()
                matches.append(Match(kind, entity, guess))
                true.remove(entity)
                predicted.remove(guess)
    matches += [Match("missed", entity, None) for entity in true]
    matches += [Match("spurious", None, entity) for entity in predicted]
    return sorted(matches, key=attrgetter("entity"))
