"""The loss of a chain CRF: the sum of -weight * log p(y | x) over sequences."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._ragged import Floats, Ints
from ..inference import chain
from .chain_weights import Block, ChainGradient, ChainLayout, ChainScorer, Constraints, Lattice


class Examples(NamedTuple):
    """A block with its labels."""

    block: Block
    codes: Ints  # (n_tokens,): rows of ChainTask.allows
    weights: Floats  # (n_sequences,)


Each = Callable[[list[Examples]], Iterable[Examples]]


class ChainTask(NamedTuple):
    """What all shards have in common."""

    layout: ChainLayout
    allows: NDArray[np.bool_]  # (n_codes, n_labels): the labels that a code stands for
    fit_intercept: bool
    constraints: Constraints | None = None
    costs: Floats | None = None  # (n_codes, n_labels): added to the scores of wrong labels

    def scorer(self, vector: Floats) -> ChainScorer:
        return ChainScorer(self.layout, vector, self.constraints)

    def finish(self, gradient: Floats) -> Floats:
        """Hold still the weights that the model does not have."""
        if not self.fit_intercept:
            parts = self.layout.split(gradient)
            parts.intercept[:] = parts.start[:] = parts.end[:] = 0
        return gradient


class Likelihood:
    """The part of the loss that some sequences contribute.

    ``-log p(y | x) = log Z(all paths) - log Z(paths that agree with y)``. Where y is one path, the
    second term is linear in the weights, so its gradient, the observed counts, is found once.
    """

    def __init__(self, task: ChainTask, examples: list[Examples]) -> None:
        self.task, self.examples = task, examples
        self._is_ambiguous = task.allows.sum(axis=1) > 1
        scorer, observed = task.scorer(np.zeros(task.layout.size)), ChainGradient(task.layout)
        for block, codes, weights in examples:
            if not self._has_many_paths(codes):
                given = scorer.lattice(block).restricted(task.allows[codes])
                observed.add(block, chain.expected_counts(*given, weights=weights))
        self.observed = observed.total()

    def value_and_gradient(self, vector: Floats, each: Each = iter) -> tuple[float, Floats]:
        scorer, expected = self.task.scorer(vector), ChainGradient(self.task.layout)
        value = -float(self.observed @ vector)
        for examples in each(self.examples):
            counts = self._counts(scorer, examples, self._has_many_paths(examples.codes))
            expected.add(examples.block, counts)
            value += float(examples.weights @ counts.log_partition)
        gradient = expected.total()
        gradient -= self.observed
        return value, self.task.finish(gradient)

    def block_value_and_gradient(self, vector: Floats, examples: Examples) -> tuple[float, Floats]:
        counts = self._counts(self.task.scorer(vector), examples, subtracts_given=True)
        gradient = ChainGradient(self.task.layout)
        gradient.add(examples.block, counts)
        return float(examples.weights @ counts.log_partition), self.task.finish(gradient.total())

    def _has_many_paths(self, codes: Ints) -> bool:
        return bool(self._is_ambiguous.any() and self._is_ambiguous[codes].any())

    def _counts(
        self, scorer: ChainScorer, examples: Examples, subtracts_given: bool
    ) -> chain.ExpectedCounts:
        block, codes, weights = examples
        lattice = scorer.lattice(block)
        if self.task.costs is not None:
            lattice.unary[:] += self.task.costs[codes]
        counts = self.normalizer(lattice, examples)
        if subtracts_given:
            given = lattice.restricted(self.task.allows[codes])
            counts = difference(counts, chain.expected_counts(*given, weights=weights))
        return counts

    def normalizer(self, lattice: Lattice, examples: Examples) -> chain.ExpectedCounts:
        """Return the first term of the loss, with its gradient."""
        return chain.expected_counts(*lattice, weights=examples.weights)

    def curvature(self, vector: Floats, each: Each = iter) -> tuple[Floats, Floats]:
        """Sum ``x**2 * p * (1 - p)`` over tokens, as if they were independent."""
        layout, scorer = self.task.layout, self.task.scorer(vector)
        actual, at_unit_scale = ChainGradient(layout), ChainGradient(layout)
        has_values = any(examples.block.has_values for examples in self.examples)
        for examples in each(self.examples):
            block, counts = examples.block, self._counts(scorer, examples, subtracts_given=False)
            token_weights = np.repeat(examples.weights, np.diff(block.offsets))[:, None]
            variances = counts.nodes * np.maximum(1 - counts.nodes / token_weights, 0)
            actual.add_variances(block, counts, variances, np.square)
            if has_values:
                at_unit_scale.add_variances(block, counts, variances, lambda x: np.abs(np.sign(x)))
        diagonal = actual.total()
        return diagonal, at_unit_scale.total() if has_values else diagonal.copy()


class Mistakes(Likelihood):
    """The perceptron's view of a block: its wrong tokens, and the counts that would mend them."""

    def block_value_and_gradient(self, vector: Floats, examples: Examples) -> tuple[float, Floats]:
        block, codes, weights = examples
        lattice, allowed = self.task.scorer(vector).lattice(block), self.task.allows[codes]
        predicted = chain.viterbi(*lattice).labels
        is_wrong = ~allowed[np.arange(len(codes)), predicted]
        gradient = ChainGradient(self.task.layout)
        if is_wrong.any():
            one_hot = np.eye(allowed.shape[1], dtype=bool)
            if self._has_many_paths(codes):  # aim at the best of the paths that agree with y
                allowed = one_hot[chain.viterbi(*lattice.restricted(allowed)).labels]
            found, wanted = (
                chain.expected_counts(*lattice.flattened().restricted(path), weights=weights)
                for path in (one_hot[predicted], allowed)
            )
            gradient.add(block, difference(found, wanted))
        n_wrong = np.repeat(weights, np.diff(block.offsets)) @ is_wrong
        return float(n_wrong), self.task.finish(gradient.total())


def difference(first: chain.ExpectedCounts, second: chain.ExpectedCounts) -> chain.ExpectedCounts:
    parts: list[Any] = [None if a is None else a - b for a, b in zip(first, second, strict=True)]
    return chain.ExpectedCounts(*parts)
