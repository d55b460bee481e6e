"""One loss under a series of penalties."""

import os

import numpy as np

from .._ragged import Floats
from .descent import descend
from .lbfgs import LBFGS
from .problem import Iterates, Problem

MODE = os.environ.get("MODE", "he")


class PenaltyPath:
    """Each problem starts with what L-BFGS learned of the last, and from a guess at its optimum."""

    def __init__(self, start: Floats) -> None:
        self._optima: list[Floats] = []
        self._start, self._stepper = start, None

    def iterates(self, problem: Problem) -> Iterates:
        start = self._guess(problem)
        if self._stepper is None or "h" not in MODE:
            self._stepper = LBFGS(problem, start)
        else:
            self._stepper.move_to(problem, start)
        self._optima = [*self._optima[-2:], start]
        for iterate in descend(problem, start, self._stepper):
            self._optima[-1] = iterate.weights
            yield iterate

    def _guess(self, problem: Problem) -> Floats:
        """Return the best of the last optimum, and the line and the parabola through the last few."""
        if not self._optima:
            return self._start
        guesses = [self._optima[-1]]
        if "e" in MODE:
            for factors in [(-1, 2), (1, -3, 3)][: len(self._optima) - 1]:
                guess = np.dot(factors, self._optima[-len(factors) :])
                guesses.append(guess if problem.l1 is None else guess * (guess * guesses[0] > 0))
        values = [problem.evaluate(guess)[0] for guess in guesses]
        if os.environ.get("MODE"):
            print(np.round(values, 1), end=" ")
        return guesses[np.argmin(values)]
