"""Large neighbourhood search: hold some variables at their states, and solve the rest exactly.

A held variable cuts the cycles through it, so the rest needs a smaller junction tree. The present
assignment is among those that the tree compares, so a move never lowers the score.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.inference.factor_graph.exact import CliqueTree
from skcrf.inference.factor_graph.storage import Arrays
from skcrf.inference.factor_graph.tables import FREE, Tables
from skcrf.inference.factor_graph.triangulation import eliminate


class Neighbourhoods:
    """The moves of one search, which learn how many variables they must hold.

    An assignment may leave out the last variables. Those are never held.

    Parameters
    ----------
    factors : Arrays
    weights : ndarray of shape (n_variables,)
        What each variable counts for in the min-fill order of elimination.
    held_share : float
        The chance that the first move holds a variable.
    caution : int
        After a move that was too wide, the share of free variables falls by ``1 / caution`` of
        itself. After any other, the held share falls by a twentieth.
    """

    def __init__(self, factors: Arrays, weights: Floats, held_share: float, caution: int) -> None:
        self._whole = Tables(factors).given({})
        self._weights = weights
        self._held_share = held_share
        self._caution = caution
        self._rng = np.random.default_rng(0)

    def solve(self, states: Ints, is_held: Mask, most_entries: int) -> Ints | None:
        """Return the best assignment that keeps the held states, unless the rest is too wide."""
        held = self._whole.states.copy()
        held[: len(states)] = np.where(is_held, states, FREE)
        rest = replace(self._whole, states=held)
        no_noise = np.ones(len(held))
        tree = eliminate(
            rest.sizes, self._whole.edges, self._weights, no_noise, "map", hopeless=most_entries
        )
        if tree.entries > most_entries:
            return None
        best, _ = CliqueTree(rest, tree).map()
        return best[: len(states)]

    def move(self, states: Ints, most_entries: int, is_known: Mask | bool = False) -> Ints | None:
        """`solve` with the known variables held, and a random share of the others."""
        is_drawn = self._rng.random(len(states)) < self._held_share
        moved = self.solve(states, is_known | is_drawn, most_entries)
        if moved is None:
            self._held_share += (1 - self._held_share) / self._caution
        else:
            self._held_share *= 0.95
        return moved


def climb(
    score: Callable[[Ints], float],
    states: Ints,
    propose: Callable[[Ints, int], Ints | None],
    moves: Iterable[int],
    patience: int,
) -> Ints:
    """Take ``propose(states, move)`` for each move, until `patience` in a row gain nothing.

    A proposal of an equal score is taken too, so as to cross plateaus. One of None, as from a
    neighbourhood that is too wide, costs no patience.
    """
    best_score = score(states)
    n_idle = 0
    for move in moves:
        proposal = propose(states, move)
        if proposal is None:
            continue
        new_score = score(proposal)
        n_idle = 0 if new_score > best_score else n_idle + 1
        if new_score >= best_score:
            states = proposal
            best_score = new_score
        if n_idle == patience:
            break
    return states
