"""How far to go along a direction."""

from typing import NamedTuple

import numpy as np

from .._ragged import Floats
from .problem import Problem


class Point(NamedTuple):
    weights: Floats
    value: float
    gradient: Floats  # of the smooth part


def backtrack(problem: Problem, start: Point, steepest: Floats, direction: Floats) -> Point | None:
    """Return the first point along `direction` that lowers the objective enough (Armijo's rule).

    Under an L1 penalty a weight stops at zero rather than cross it. Returns None when what is
    left to gain is lost in rounding.
    """
    length, slope = 1.0, float(steepest @ direction)
    while np.isfinite(slope) and -slope * length > 1e-15 * abs(start.value) + 1e-300:
        weights = start.weights + length * direction
        promised = slope * length
        if problem.l1 is not None:
            weights[(weights * start.weights < 0) & (problem.l1 > 0)] = 0
            promised = min(0, float(steepest @ (weights - start.weights)))
        value, gradient = problem.evaluate(weights)
        if value < start.value + 1e-4 * promised:
            return Point(weights, value, gradient)
        # The bottom of the parabola through both values and the slope, within bounds.
        excess = max(value - start.value, 0) - slope * length
        length *= min(0.5, max(0.1, -slope * length / (2 * excess)))
    return None
