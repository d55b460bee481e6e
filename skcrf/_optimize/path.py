"""One loss under a series of penalties, each of which differs little from the last."""

import numpy as np

from skcrf._optimize.problem import Problem
from skcrf._utils.typing import Floats

# These factors of the latest optima, oldest first, guess at the next optimum. They give the last
# one, the line through the last two, and the parabola through the last three.
_EXTRAPOLATIONS = [(1,), (-1, 2), (1, -3, 3)]


def guess_optimum(problem: Problem, optima: list[Floats]) -> Floats:
    """Return the best guess from the optima of the problems before it, or 0 if it is the first."""
    if not optima:
        return np.zeros(len(problem.l2))
    usable = _EXTRAPOLATIONS[: len(optima)]
    guesses = [np.dot(factors, optima[-len(factors) :]) for factors in usable]
    if problem.l1 is not None:
        # Under an L1 penalty a weight at zero stays there, and none changes its sign.
        guesses = [guess * (guess * optima[-1] > 0) for guess in guesses]
    problem.precision.use_single()
    return problem.lowest(*guesses)
