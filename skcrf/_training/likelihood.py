"""The loss of a chain CRF: the sum of -weight * log p(y | x) over sequences."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._ragged import Floats, Ints
from ..inference import chain
from .chain_weights import Block, ChainGradient, ChainLayout, ChainScorer
from .threads import Threads


class Examples(NamedTuple):
    """A block with its labels."""

    block: Block
    codes: Ints  # (n_tokens,): rows of ChainTask.allows
    weights: Floats  # (n_sequences,)


class ChainTask(NamedTuple):
    """What all shards have in common."""

    layout: ChainLayout
    allows: NDArray[np.bool_]  # (n_codes, n_labels): the labels that a code stands for
    fit_intercept: bool


class Shard:
    """The part of the loss that some sequences contribute.

    ``-log p(y | x) = log Z - score(y)``. The second term is linear in the weights, so its
    gradient, the observed counts, is found once.
    """

    def __init__(self, task: ChainTask, examples: list[Examples]) -> None:
        self._task, self._examples = task, examples
        scorer = ChainScorer(task.layout, np.zeros(task.layout.size))
        observed = ChainGradient(task.layout)
        for block, codes, weights in examples:
            lattice = scorer.lattice(block).restricted(task.allows[codes])
            observed.add(block, chain.expected_counts(*lattice, weights=weights))
        self._observed = observed.total()

    def value_and_gradient(
        self, vector: Floats, each: Callable[[list[Examples]], Iterable[Examples]] = iter
    ) -> tuple[float, Floats]:
        layout = self._task.layout
        scorer, expected = ChainScorer(layout, vector), ChainGradient(layout)
        value = -self._observed @ vector
        for block, _, weights in each(self._examples):
            counts = chain.expected_counts(*scorer.lattice(block), weights=weights)
            expected.add(block, counts)
            value += weights @ counts.log_partition
        gradient = expected.total()
        gradient -= self._observed
        if not self._task.fit_intercept:
            parts = layout.split(gradient)
            parts.intercept[:] = parts.start[:] = parts.end[:] = 0
        return float(value), gradient

    def curvature(
        self, vector: Floats, each: Callable[[list[Examples]], Iterable[Examples]] = iter
    ) -> tuple[Floats, Floats]:
        """Sum ``x**2 * p * (1 - p)`` over tokens, as if they were independent."""
        layout = self._task.layout
        scorer = ChainScorer(layout, vector)
        actual, at_unit_scale = ChainGradient(layout), ChainGradient(layout)
        for block, _, weights in each(self._examples):
            counts = chain.expected_counts(*scorer.lattice(block), weights=weights)
            means = counts.nodes
            token_weights = np.repeat(weights, np.diff(block.offsets))[:, None]
            variances = means * np.maximum(1 - means / token_weights, 0)
            # A pair of labels is about as much in doubt as the more doubtful of the two.
            doubt = variances.sum(axis=0) / (means.sum(axis=0) + 1e-300)
            pair_doubt = np.maximum(doubt[:, None], doubt)
            counts = counts._replace(nodes=variances, pairs=counts.pairs * pair_doubt)
            actual.add(_with_values(block, np.square), counts)
            at_unit_scale.add(_with_values(block, lambda x: np.abs(np.sign(x))), counts)
        return actual.total(), at_unit_scale.total()


def _with_values(block: Block, function: Callable[[Floats], Floats]) -> Block:
    return Block(block.tokens.map(function), block.offsets)


class ThreadedLoss:
    """Adds up shards on threads, always in the same order."""

    def __init__(self, shards: list[Shard], threads: Threads) -> None:
        self._shards, self._threads = shards, threads

    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        return self._sum(Shard.value_and_gradient, weights)

    def curvature(self, weights: Floats) -> tuple[Floats, Floats]:
        return self._sum(Shard.curvature, weights)

    def _sum(
        self, method: Callable[..., tuple[Any, Floats]], weights: Floats
    ) -> tuple[Any, Floats]:
        each = self._threads.while_open
        results = self._threads.map(lambda shard: method(shard, weights, each), self._shards)
        first, second = results[0]
        for result in results[1:]:
            first += result[0]
            second += result[1]
        return first, second
