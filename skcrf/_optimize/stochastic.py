"""Proximal stochastic gradient descent, with a step size for each weight.

An epoch visits the batches in a random order. After each it steps down the batch's gradient, and
then solves exactly for the batch's share of the penalty. There are two phases.

1. AdaGrad makes the early progress. A weight's step falls with the root of the sum of its squared
   gradients so far.
2. When that stops paying, SVRG takes over. With ``w0`` the weights at the start of the epoch, it
   steps down ``g_batch(w) - g_batch(w0) + g_all(w0) / n_batches``. The noise of that estimate dies
   away at the optimum, so the steps need not, and they follow the curvature instead.

References
----------
R. Johnson and T. Zhang, "Accelerating stochastic gradient descent using predictive variance
reduction", NIPS 2013.
"""

from functools import partial
from typing import Protocol

import numpy as np

from skcrf._optimize import _sweeps
from skcrf._optimize.problem import Point, Problem
from skcrf._utils.typing import Floats

_FIRST_RATE = 0.3
_HEAD_START_STEPS = 32
_MOST_HEAD_START_EPOCHS = 5  # This limits the cost where a few long sequences make few batches.
_MOST_TRIALS = 20  # An epoch is redone with shorter steps this many times at most.


class Batches(Protocol):
    """A loss that is a sum over batches."""

    n_batches: int

    def batch_gradient(self, weights: Floats, batch: int) -> Floats: ...

    def batch_change(self, weights: Floats, earlier: Floats, batch: int) -> Floats:
        """Return the batch's gradient at `weights` less that at `earlier`."""

    def batch_mistakes(self, weights: Floats, batch: int) -> tuple[float, Floats]:
        """Return the batch's mistakes, and the direction in which they get worse."""


def head_start(problem: Problem, batches: Batches, start: Floats, rates: Floats) -> Floats:
    """Return the weights after a short run of AdaGrad, for another solver to go on from.

    It costs an epoch or a few, and spares L-BFGS the ten to twenty passes in which the curvature
    changes too fast to be learned.
    """
    weights = start.copy()  # The start may also be the penalty's anchor.
    # Steps are at their full rate only once the gradients add up to those of a few mistakes.
    squares = np.full(len(rates), (8 * problem.sample_curvature) ** 2)
    rng = np.random.default_rng(0)  # The solver is to take the same steps in every run.
    n_epochs = np.clip(round(_HEAD_START_STEPS / batches.n_batches), 1, _MOST_HEAD_START_EPOCHS)
    for _ in range(n_epochs):
        for batch in rng.permutation(batches.n_batches).tolist():
            gradient = batches.batch_gradient(weights, batch)
            _move(problem, batches, weights, gradient, rates, squares)
    return weights


class AdaptiveSGD:
    """A stepper whose step is an epoch. One that raises the objective is redone at a lower rate."""

    def __init__(
        self, problem: Problem, batches: Batches, weights: Floats, rng: np.random.RandomState
    ) -> None:
        self._problem = problem
        self._batches = batches
        self._rng = rng
        self._rate = _FIRST_RATE
        self._units = np.sqrt(problem.preconditioner(weights, exponent=0))
        self._squares = 1e-2 * (problem.sample_curvature / self._units) ** 2
        self._svrg_steps: Floats | None = None  # They are None until that phase begins.
        self._previous = weights
        self._n_gains = 0  # It counts the epochs in a row that have lowered the objective.

    def restart(self, weights: Floats) -> None:
        """Begin the second phase, or begin it again."""
        self._rate = _FIRST_RATE
        self._n_gains = 0
        # A weight's curvature is spread over the batches, unless it all comes from one sample.
        actual, at_unit_scale = self._problem.loss.curvature(weights)
        sample = self._problem.sample_curvature
        one_sample = 4 * sample * (actual + 1e-3 * sample) / (at_unit_scale + 1e-3 * sample)
        self._svrg_steps = 1 / (actual / self._batches.n_batches + one_sample)

    def rescale(self, weights: Floats) -> None:
        if self._svrg_steps is not None:
            rate = self._rate
            self.restart(weights)
            self._rate = rate

    def step(self, point: Point, subgradient: Floats) -> Point | None:
        for _ in range(_MOST_TRIALS):
            if self._svrg_steps is not None:
                following = self._problem.at(self._svrg_epoch(point, self._rate * self._svrg_steps))
            else:
                following = self._problem.at(self._adagrad_epoch(point))
                if not following.value < 0.95 * point.value:
                    self.restart(min(point, following, key=lambda at: at.value).weights)
            if following.value < point.value:
                self._previous = point.weights
                self._n_gains += 1
                return following
            # After several gains the momentum is the likelier cause, and it starts again from 0.
            self._rate *= 0.8 if self._n_gains > 1 else 0.5
            self._n_gains = 0
        return None

    def _adagrad_epoch(self, start: Point) -> Floats:
        weights = start.weights.copy()
        rates = self._rate * self._units
        for batch in self._rng.permutation(self._batches.n_batches):
            gradient = self._batches.batch_gradient(weights, batch)
            _move(self._problem, self._batches, weights, gradient, rates, self._squares)
        return weights

    def _svrg_epoch(self, start: Point, steps: Floats) -> Floats:
        n_batches = self._batches.n_batches
        mean_gradient = (start.gradient - self._problem.penalty_gradient(start.weights)) / n_batches
        # Nesterov's momentum carries over from epoch to epoch, for as long as it gains.
        momentum = max(0, self._n_gains - 1) / (self._n_gains + 2)
        weights = start.weights + momentum * (start.weights - self._previous)
        for batch in self._rng.permutation(n_batches):
            gradient = self._batches.batch_change(weights, start.weights, batch)
            gradient += mean_gradient
            _move(self._problem, self._batches, weights, gradient, steps, None)
        return weights


def _move(
    problem: Problem,
    batches: Batches,
    weights: Floats,
    gradient: Floats,
    rates: Floats,
    squares: Floats | None,
) -> None:
    """Step down a batch's gradient, and then solve exactly for its share of the penalty."""
    # An anchor adds a linear term to the penalty.
    pull = None if problem.anchor is None else problem.penalty_gradient(np.zeros(len(weights)))
    penalty = problem.l1, problem.l2, pull, 1 / batches.n_batches
    problem.sweep(partial(_sweeps.stochastic_step, weights, gradient, rates, squares, *penalty))
