"""The loss of a chain CRF: the sum of ``-weight * log p(y | x)`` over sequences.

With ``Z`` the sum of ``exp(score)`` over some paths::

    -log p(y | x) = log Z(all paths) - log Z(paths that agree with y)

The gradient of ``log Z`` is the expected count of each feature over those paths, which
forward-backward gives. Where y is one path, the second term is that path's score, and its gradient
is the observed counts. Where y has partial labels, it takes a second forward-backward.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from skcrf._models._products import node_variances
from skcrf._models.chain.class_weights import HeavyStretches
from skcrf._models.chain.layout import (
    ChainBlock,
    ChainGradient,
    ChainScorer,
    Lattice,
)
from skcrf._models.chain.task import ChainTask
from skcrf._models.linear import is_nonzero
from skcrf._models.threads import interruptible
from skcrf._utils.typing import Floats, Ints
from skcrf.inference import chain
from skcrf.inference.chain._lanes import subtract_paths
from skcrf.inference.chain._training import counts_in_lanes

# With fewer tokens times labels, a pass spends its time in Python, whatever the precision.
_FEWEST_CELLS = 2**15
# With inputs and weights up to this size, a score in single precision still has five decimals.
_LARGEST_FACTOR = 2**7


class ChainExamples(NamedTuple):
    """A block, with the code of each token's label and the weight of each sequence."""

    block: ChainBlock
    codes: Ints
    weights: Floats
    heavy: HeavyStretches | None = None

    @property
    def token_weights(self) -> Floats:
        return np.repeat(self.weights, np.diff(self.block.offsets))


class Likelihood:
    """The part of the loss that some sequences contribute.

    The score of y is taken off token by token, so that only small differences are summed, and
    single precision suffices.
    """

    def __init__(self, task: ChainTask, examples: list[ChainExamples]) -> None:
        self.task = task
        self.examples = examples
        self._in_single: list[ChainExamples] = []  # It is empty while the precision is double.

    def use_single(self) -> None:
        """Go over to single precision, if that is faster and has the range for the data."""
        if self._may_use_single and not self._in_single:
            self._in_single = [one._replace(block=one.block.in_single()) for one in self.examples]

    @cached_property
    def _may_use_single(self) -> bool:
        weights = np.concatenate([one.weights for one in self.examples])
        n_cells = sum(len(one.codes) for one in self.examples) * self.task.layout.n_labels
        fills_lanes = len(weights) >= 8 * len(self.examples)
        if not (fills_lanes and n_cells >= _FEWEST_CELLS):
            return False
        heavy = [one.heavy.weights.max() for one in self.examples if one.heavy is not None]
        has_range = 1e-6 < max([weights.max(), *heavy]) < 1e6
        values = [values for one in self.examples for values in one.block.values]
        return bool(has_range and all(map(_suits_single, values)))

    def use_double(self) -> bool:
        """Go back to double precision, and return whether that is a change."""
        was_single = bool(self._in_single)
        self._in_single = []
        return was_single

    def _precision_at(self, vector: Floats) -> tuple[list[ChainExamples], DTypeLike]:
        """Return the examples and their type. Large weights always need double precision."""
        if self._in_single and _suits_single(vector):
            return self._in_single, np.float32
        return self.examples, np.float64

    def observed_counts(self) -> Floats:
        """Return the counts along y, which must be one path."""
        task = self.task
        scorer = task.scorer(np.zeros(task.layout.size))
        observed = ChainGradient(task.layout)
        for block, codes, weights, _ in interruptible(self.examples):
            counts = scorer.lattice(block).path_counts(task.label_of_code[codes], weights)
            observed.add(block, counts)
        return observed.total()

    def value_and_gradient(self, vector: Floats) -> tuple[float, Floats]:
        return self._sum(vector, *self._precision_at(vector))

    def block_gradient(self, vector: Floats, index: int, in_double: bool = False) -> Floats:
        """Return the gradient of the block with this index."""
        blocks, dtype = (self.examples, np.float64) if in_double else self._precision_at(vector)
        return self._sum(vector, [blocks[index]], dtype)[1]

    def _sum(
        self, vector: Floats, blocks: list[ChainExamples], dtype: DTypeLike
    ) -> tuple[float, Floats]:
        scorer = self.task.scorer(vector, dtype)
        gradient = ChainGradient(self.task.layout, dtype)
        values = [self._add_block(one, scorer, gradient) for one in interruptible(blocks)]
        return sum(values), self.task.hold_unused(gradient.total())

    def _add_block(
        self, examples: ChainExamples, scorer: ChainScorer, gradient: ChainGradient
    ) -> float:
        """Add a block's gradient, and return its value. Its lattice is freed before the next."""
        block, codes, weights, heavy = examples
        lattice = scorer.lattice(block)
        counts = self._terms(lattice, codes, weights)
        value = float(weights @ counts.log_partition)
        if heavy is not None:  # These terms are -log p(y on the heavy tokens | y on the others).
            codes = codes.take(heavy.tokens)
            lattice = heavy.lattice(lattice, self.task.candidates)
            extra = self._terms(lattice, codes, heavy.weights)
            value += float(heavy.weights @ extra.log_partition)
            heavy.add_counts(extra, counts, len(self.task.candidates))
        gradient.add(block, counts)
        return value

    def _terms(self, lattice: Lattice, codes: Ints, weights: Floats) -> chain.ExpectedCounts:
        """Return each sequence's ``-log p(y)``, and the gradient of their weighted sum."""
        task = self.task
        counts = counts_in_lanes(*lattice, weights)
        if not task.has_many_paths(codes):
            subtract_paths(*lattice, task.label_of_code.take(codes), weights, counts)
            return counts
        allowed = task.candidates.take(codes, axis=0)
        given = counts_in_lanes(*lattice.restricted(allowed), weights)
        pairs = zip(counts, given, strict=True)
        differences = [None if a is None or b is None else a - b for a, b in pairs]
        return chain.ExpectedCounts._make(differences)

    def curvature(self, vector: Floats) -> tuple[Floats, Floats]:
        """Sum ``x**2 * p * (1 - p)`` over tokens, as if they were independent."""
        blocks, dtype = self._precision_at(vector)
        scorer = self.task.scorer(vector, dtype)
        actual = ChainGradient(self.task.layout, dtype)
        at_unit_scale = ChainGradient(self.task.layout, dtype)
        has_values = any(examples.block.values for examples in self.examples)
        for examples in interruptible(blocks):
            block, _, weights, heavy = examples
            counts = counts_in_lanes(*scorer.lattice(block), weights)
            variances = node_variances(counts.nodes, examples.token_weights)
            if heavy is not None:
                variances *= heavy.ratios[:, None]
            actual.add_variances(block, counts, variances, np.square)
            if has_values:
                at_unit_scale.add_variances(block, counts, variances, is_nonzero)
        diagonal = actual.total()
        return diagonal, at_unit_scale.total() if has_values else diagonal.copy()


def _suits_single(factors: Floats) -> bool:
    return bool(max(factors.max(initial=0), -factors.min(initial=0)) < _LARGEST_FACTOR)
