"""Which solver trains a chain, and what each needs of the data."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.random import RandomState

from skcrf._models.chain.losses import Likelihood
from skcrf._models.chain.mistakes import mistakes
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.threads import Threads
from skcrf._models.training_set import TrainingSet
from skcrf._optimize.conjugate_gradient import ConjugateGradient
from skcrf._optimize.descent import descend
from skcrf._optimize.iterative_scaling import IterativeScaling
from skcrf._optimize.lbfgs import lbfgs
from skcrf._optimize.perceptron import averaged_perceptron
from skcrf._optimize.problem import Iterates, Problem
from skcrf._optimize.stochastic import AdaptiveSGD, head_start
from skcrf._utils.typing import Floats
from skcrf.inference.chain import viterbi

# An epoch has at most this many batches, since each of them costs a pass over all weights.
_MOST_BATCHES = {"sgd": 64, "perceptron": 256}
_FEWEST_BATCHES = 6  # This is for the head start of L-BFGS.


def descend_by(name: str, problem: Problem, start: Floats) -> Iterates:
    """Run L-BFGS or conjugate gradient, which need nothing but the loss."""
    problem.precision.use_single()  # This makes the first estimate of the curvature cheaper too.
    if name == "cg" and not problem.has_heavy_tails:  # Only L-BFGS can follow heavy tails.
        return descend(problem, start, ConjugateGradient(problem, start))
    return lbfgs(problem, start)


class ChainSolver:
    """The solver that is called `name`, with the data cut into the blocks that it needs.

    The blocks of `loss` hold all that is kept of the data. They are also the batches of SGD.
    """

    def __init__(
        self,
        name: str,
        parametrization: ChainParametrization,
        data: TrainingSet,
        threads: Threads,
        rng: RandomState,
    ) -> None:
        batch = data.batch
        self._plan = parametrization.hessian_plan
        n_batches = 1 if self._plan is None else _FEWEST_BATCHES
        if name == "iterative-scaling":
            data.check_single_labels("solver='iterative-scaling' cannot use. Use another solver.")
        if name == "perceptron":
            # One correction moves a score by about the number of the token's features.
            n_entries = len(batch.indices) + np.count_nonzero(batch.dense)
            self._margin = 2 * (n_entries / batch.n_tokens + 1)
        if name in _MOST_BATCHES:
            n_batches = min(max(batch.n_tokens // 500, 32), _MOST_BATCHES[name])
            data = data.take(rng.permutation(len(batch)))
        self.loss = parametrization.loss(data, threads, Likelihood, n_batches)
        self._name = name
        self._multiplicity = parametrization.penalty.multiplicity
        self._rng = rng
        self._batches = [
            (shard, index) for shard in self.loss.shards for index in range(len(shard.examples))
        ]
        self.n_batches = len(self._batches)

    def iterates(self, problem: Problem, start: Floats, is_random: bool = False) -> Iterates:
        """Solve from `start`. One that is 0 or random gets a head start."""
        problem.precision.use_single()
        if self._name == "perceptron":
            # It works in units that make each input about 1, with a step for each duplicate.
            units = problem.unit_steps()
            limits = units * self._multiplicity
            steps = limits * units / (4 * problem.sample_curvature)
            return averaged_perceptron(self, start, steps, limits, self._rng)
        if problem.has_heavy_tails:
            return descend_by(self._name, problem, start)
        if self._name == "sgd":
            return descend(problem, start, AdaptiveSGD(problem, self, start, self._rng))
        shards = self.loss.shards
        # The bound of iterative scaling holds only if no penalty has been moved into the loss.
        if self._name == "iterative-scaling" and problem.loss is self.loss:
            totals = _scaling_totals(shards, problem.input_sizes)
            if totals is not None:
                observed = np.sum([shard.observed_counts() for shard in shards], axis=0)
                return descend(problem, start, IterativeScaling(problem, observed, totals))
        if self._plan is not None:
            problem = self._plan.offered(problem, self.loss)
            if problem.hessian and (is_random or not start.any()):
                start = head_start(problem, self, start, self._first_rates())
        return descend_by(self._name, problem, start)

    def _first_rates(self) -> Floats:
        """Return steps for the weights that together move a token's score by about 1."""
        blocks = [shard.examples[index].block.tokens for shard, index in self._batches]
        n_tokens = sum(tokens.n_tokens for tokens in blocks)
        squared_length = 1 + sum(tokens.sum_of_squares() for tokens in blocks) / n_tokens
        return 1.2 * self._multiplicity / np.sqrt(squared_length)

    def batch_gradient(self, weights: Floats, batch: int) -> Floats:
        shard, index = self._batches[batch]
        return shard.block_gradient(weights, index)

    def batch_change(self, weights: Floats, earlier: Floats, batch: int) -> Floats:
        shard, index = self._batches[batch]
        # The two nearly cancel, and single precision would save no time on so small a block.
        gradient_at = partial(shard.block_gradient, index=index, in_double=True)
        now, then = self.loss.threads.map(gradient_at, [weights, earlier])
        return np.subtract(now, then, out=now)

    def batch_mistakes(self, weights: Floats, batch: int) -> tuple[float, Floats]:
        shard, index = self._batches[batch]
        return mistakes(shard.task, weights, shard.examples[index], self._margin)


def _scaling_totals(shards: Sequence[Likelihood], sizes: Floats | None) -> Floats | None:
    """Return the `totals` of `IterativeScaling`, or None if any value is negative."""
    task = shards[0].task
    blocks = [one.block for shard in shards for one in shard.examples]
    if any(values.min(initial=0) < 0 for block in blocks for values in block.values):
        return None
    sizes = np.ones(task.layout.size) if sizes is None else np.maximum(sizes, 1)
    # Under the weights 1 / sizes, the best path has the greatest sum of counts over sizes.
    scorer = task.scorer(1 / sizes)
    return sizes * max(viterbi(*scorer.lattice(block)).scores.max(initial=0) for block in blocks)
