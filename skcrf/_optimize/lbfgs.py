"""L-BFGS, and its orthant-wise form OWL-QN for an L1 penalty."""

from collections import deque
from itertools import count

import numpy as np
from scipy.linalg import get_blas_funcs

from .._ragged import Floats
from .convergence import Convergence
from .line_search import Point, backtrack
from .problem import Iterate, Iterates, Problem

_EXPONENT = 0.35  # of the preconditioner; iterations vary little from 0.25 to 0.5


class _InverseHessian:
    """A diagonal, corrected by the latest steps and the changes of gradient that they made.

    A long history cuts the iterations by more than half, so it is as long as memory allows, and
    for a large model in single precision. That blurs the direction a little, never the optimum.
    """

    def __init__(self, diagonal: Floats, n_bytes: float) -> None:
        self._dtype = np.dtype(np.float32 if len(diagonal) > 2**13 else np.float64)
        length = np.clip(n_bytes / (2 * len(diagonal) * self._dtype.itemsize), 10, 150)
        self.history: deque[tuple[Floats, Floats]] = deque(maxlen=int(length))
        self._dot, self._axpy = get_blas_funcs(("dot", "axpy"), dtype=self._dtype)
        # Vectors are kept in the units of the first diagonal, where single precision has range.
        self._unit = np.sqrt(diagonal)
        self.set_diagonal(diagonal)

    def set_diagonal(self, diagonal: Floats) -> None:
        self._diagonal = (diagonal / self._unit**2).astype(self._dtype)

    def update(self, step: Floats, change: Floats) -> None:
        """Take in a step and its change of gradient, and overwrite both."""
        if (curvature := float(step @ change)) > 0:
            step /= self._unit
            change *= self._unit
            scale = curvature**-0.5  # makes step @ change == 1
            self.history.append((self._stored(step, scale), self._stored(change, scale)))

    def _stored(self, vector: Floats, scale: float) -> Floats:
        return np.multiply(vector, scale, out=np.empty(len(vector), self._dtype))

    def descent(self, gradient: Floats) -> Floats:
        """Return ``-H @ gradient``, by the two-loop recursion; with no history, a unit step."""
        gradient = gradient * self._unit
        norm = float(np.linalg.norm(gradient)) or 1.0
        vector = self._stored(gradient, -1 / norm)
        amounts = []
        for step, change in reversed(self.history):
            amounts.append(self._dot(step, vector))
            self._axpy(change, vector, a=-amounts[-1])
        vector *= self._diagonal
        if not self.history:
            return vector * self._unit / (np.linalg.norm(vector) or 1.0)
        change = self.history[-1][1]
        vector /= self._dot(change * self._diagonal, change)
        for step, change in self.history:
            self._axpy(step, vector, a=amounts.pop() - self._dot(change, vector))
        direction = vector * self._unit
        direction *= norm
        return direction


def lbfgs(problem: Problem, weights: Floats) -> Iterates:
    """Iterate from `weights` until convergence."""
    point, convergence = Point(weights, *problem.evaluate(weights)), Convergence(problem)
    inverse = _InverseHessian(problem.preconditioner(weights, _EXPONENT), problem.spare_bytes)
    for iteration in count():
        steepest = problem.steepest(point.weights, point.gradient)
        has_converged = convergence.is_reached(point.weights, point.value, steepest)
        yield Iterate(point.weights, point.value, has_converged)
        if has_converged:
            return
        if iteration >= 8 and iteration.bit_count() == 1:  # curvature changes ever more slowly
            inverse.set_diagonal(problem.preconditioner(point.weights, _EXPONENT))

        following = _step(problem, point, steepest, inverse)
        if following is None:
            inverse = _InverseHessian(problem.preconditioner(point.weights, 1), problem.spare_bytes)
            following = _step(problem, point, steepest, inverse)
        if following is None:  # not even a fresh start finds a lower value
            yield Iterate(point.weights, point.value, True)
            return
        step, change = following.weights - point.weights, following.gradient - point.gradient
        if problem.l1 is not None:
            change *= step != 0  # learn the Hessian of the weights that move, not of all
        inverse.update(step, change)
        point = following


def _step(
    problem: Problem, point: Point, steepest: Floats, inverse: _InverseHessian
) -> Point | None:
    direction = inverse.descent(steepest)
    if problem.l1 is not None:
        # A weight leaves zero only downhill. OWL-QN as published holds all weights to that, which
        # throws away much of what the history knows.
        direction *= (direction * steepest < 0) | (point.weights != 0) | (problem.l1 == 0)
    return backtrack(problem, point, steepest, direction)
