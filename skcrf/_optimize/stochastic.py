"""Solvers that step after each small batch of samples."""

from typing import Any, Protocol

import numpy as np

from .._ragged import Floats
from .line_search import Point
from .problem import Iterate, Iterates, Problem


class Batches(Protocol):
    """A loss that is a sum over batches."""

    n_batches: int

    def batch_value_and_gradient(self, weights: Floats, batch: int) -> tuple[float, Floats]: ...


class AdaptiveSGD:
    """One step is an epoch of proximal AdaGrad.

    Plain epochs make the early progress. When they stop paying, each batch's gradient is corrected
    by its value at the start of the epoch (SVRG), so that the noise dies away at the optimum. An
    epoch that raises the objective is tried again with shorter steps.
    """

    def __init__(self, problem: Problem, batches: Batches, weights: Floats, rng: Any) -> None:
        self._problem, self._batches, self._rng = problem, batches, rng
        self._rate, self._is_corrected = 0.3, False
        self.restart(weights)

    def restart(self, weights: Floats) -> None:
        self._unit = np.sqrt(self._problem.preconditioner(weights, exponent=0))
        self._squares = 1e-2 * self._problem.sample_curvature**2 / self._unit**2

    def rescale(self, weights: Floats) -> None:
        pass

    def step(self, point: Point, steepest: Floats) -> Point | None:
        for _ in range(20):
            weights = self._epoch(point)
            following = Point(weights, *self._problem.evaluate(weights))
            if following.value < point.value:
                self._rate *= 1.2 if self._is_corrected else 1
                self._is_corrected |= following.value > 0.97 * point.value
                return following
            self._rate, self._is_corrected = self._rate / 2, True
        return None

    def _epoch(self, start: Point) -> Floats:
        problem, n_batches, weights = self._problem, self._batches.n_batches, start.weights.copy()
        # A batch takes its share of the penalty, whose smooth part has the gradient at_zero + 2 l2 w.
        at_zero = problem.penalty(np.zeros(len(weights)))[1] / n_batches
        stiffness, rates = 2 * problem.l2 / n_batches, self._rate * self._unit
        mean_gradient = (start.gradient - problem.penalty(start.weights)[1]) / n_batches
        for count, batch in enumerate(self._rng.permutation(n_batches)):
            gradient = self._batches.batch_value_and_gradient(weights, batch)[1]
            if self._is_corrected:
                gradient -= self._batches.batch_value_and_gradient(start.weights, batch)[1]
                gradient += mean_gradient
            else:
                self._squares += gradient * gradient
            if count == 0 or not self._is_corrected:
                steps = rates / np.sqrt(self._squares)
                shrink = 1 / (1 + steps * stiffness)
                limit = None if problem.l1 is None else steps * problem.l1 / n_batches
            gradient += at_zero
            gradient *= steps
            weights -= gradient
            if limit is not None:
                weights -= np.clip(weights, -limit, limit)
            weights *= shrink
        return weights


def averaged_perceptron(batches: Batches, weights: Floats, steps: Floats, rng: Any) -> Iterates:
    """Yield the mean of all weights so far after each epoch, with the mistakes made in it.

    A batch's "value" is its mistakes. It has converged when they no longer fall by a tenth in
    five epochs.
    """
    weights, total, n_steps = weights.copy(), np.zeros(len(weights)), 0
    yield Iterate(weights.copy(), np.inf, False)
    mistakes: list[float] = []
    while True:
        mistakes.append(0.0)
        for batch in rng.permutation(batches.n_batches):
            value, gradient = batches.batch_value_and_gradient(weights, batch)
            mistakes[-1] += value
            gradient *= steps
            weights -= gradient
            total += weights
        n_steps += batches.n_batches
        is_level = len(mistakes) > 5 and min(mistakes[-5:]) >= 0.9 * min(mistakes[:-5])
        yield Iterate(total / n_steps, mistakes[-1], is_level)
