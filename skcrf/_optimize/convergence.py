"""When to stop."""

import numpy as np

from .._ragged import Floats
from .problem import Problem


class Convergence:
    """Tells when the objective is within a relative `tol` of its minimum.

    Slow progress proves nothing: a solver can crawl along a valley far above the minimum. But the
    L2 penalty makes the objective strongly convex, so each point gives a parabola below it,

        f(v) >= f(w) + g @ (v - w) + l2 @ (v - w)**2,

    and any average of such parabolas is below it too. We keep the average with the highest
    bottom (Drusvyatskiy, Fazel and Roy's optimal quadratic averaging), and stop when the
    objective is within `tol` of that.

    Weights with no L2 penalty borrow the others', and a large L1 penalty stands in for a small L2
    one, so there the bound is an estimate. Where it is too loose to be met, as with no penalty at
    all, we stop once progress has been far below `tol` for a long stretch.
    """

    def __init__(self, problem: Problem) -> None:
        self._tol = problem.tol
        convexity = problem.l2 if problem.l1 is None else np.maximum(problem.l2, problem.l1 / 100)
        borrowed = min(convexity.max(initial=0), problem.sample_curvature)
        self._convexity = np.where(convexity > 0, convexity, borrowed)
        self._has_bound = bool(self._convexity.any())
        self._values: list[float] = []
        self._bottom, self._centre = -np.inf, np.zeros(0)

    def is_reached(self, weights: Floats, value: float, subgradient: Floats) -> bool:
        """Take in the next iterate."""
        self._values.append(value)
        if self._has_bound:
            self._raise_bound(weights, value, subgradient)
        stretch = max(20, len(self._values) // 5)
        progress = self._values[-stretch] - value if len(self._values) > stretch else np.inf
        return bool(min(value - self._bottom, 1e4 * abs(progress)) <= self._tol * abs(value))

    @np.errstate(over="ignore", invalid="ignore")  # a huge gradient just gives no bound
    def _raise_bound(self, weights: Floats, value: float, subgradient: Floats) -> None:
        step = subgradient / self._convexity
        step *= -0.5
        bottom, centre = value + 0.5 * float(subgradient @ step), np.add(weights, step, out=step)
        if np.isfinite(self._bottom):
            apart = self._centre - centre
            distance = float((self._convexity * apart) @ apart)
            if abs(self._bottom - bottom) < distance < np.inf:
                share = 0.5 + (self._bottom - bottom) / (2 * distance)  # of the earlier average
                bottom += share * share * distance
                apart *= share
                centre += apart
        if bottom > self._bottom:
            self._bottom, self._centre = bottom, centre
