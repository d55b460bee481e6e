"""The loop of every solver that lowers the objective at each step.

A `Stepper` chooses the steps, and `Convergence` says when to stop. The loop itself decides in which
precision the loss is computed, and what to try when a step fails.
"""

from functools import partial
from itertools import count
from typing import Protocol

from skcrf._optimize.convergence import Convergence
from skcrf._optimize.problem import Iterate, Iterates, Point, Problem
from skcrf._utils.typing import Floats


class Stepper(Protocol):
    """A way to choose the next point."""

    def step(self, point: Point, subgradient: Floats) -> Point | None:
        """Return a lower point, if one is found."""

    def rescale(self, weights: Floats) -> None:
        """Adapt to the curvature here."""

    def restart(self, weights: Floats) -> None:
        """Forget what earlier steps have shown."""


def descend(problem: Problem, weights: Floats, stepper: Stepper) -> Iterates:
    """Step from `weights` until convergence, or until not even a fresh start gets further.

    Single precision serves for as long as it shows the way down, but never has the last word.
    """
    precision = problem.precision
    convergence = Convergence(problem)
    if problem.is_well_scaled:
        precision.use_single()
    else:
        precision.use_double()

    def again_in_double(weights: Floats) -> tuple[Point, Floats, Iterate]:
        point = problem.at(weights)
        subgradient = problem.subgradient(point)
        return point, subgradient, convergence.check_again(point, subgradient)

    point = problem.at(weights)
    del weights  # The start is not to take memory for the whole descent.
    for iteration in count():
        subgradient = problem.subgradient(point)
        iterate = convergence.check(point, subgradient)
        is_last = iterate.has_converged or iteration == problem.max_iter
        if (is_last or convergence.is_lost_in_noise()) and precision.use_double():
            point, subgradient, iterate = again_in_double(point.weights)
        exact_value = partial(_exact_value, problem, iterate) if precision.may_be_single else None
        yield problem.report(iterate)._replace(exact_value=exact_value)
        if iterate.has_converged:
            return
        if convergence.has_stalled():
            break

        # The curvature changes ever more slowly, unless a few huge values make up most of it.
        is_power_of_two = iteration.bit_count() == 1
        if problem.has_heavy_tails or (iteration >= 8 and is_power_of_two):
            stepper.rescale(point.weights)

        # A step that fails is tried again in double precision, and then from a fresh start.
        following = stepper.step(point, subgradient)
        if following is None and precision.may_be_single:
            if precision.use_double():
                point, subgradient, iterate = again_in_double(point.weights)
            following = stepper.step(point, subgradient)
        if following is None:
            stepper.restart(point.weights)
            following = stepper.step(point, subgradient)
        if following is None:
            break
        point = following
    yield problem.report(iterate._replace(has_converged=convergence.is_end_credible()))


def _exact_value(problem: Problem, iterate: Iterate) -> float:
    """Return the value in double precision, for a caller that ends the descent early."""
    problem.precision.use_double()
    exact = iterate._replace(value=problem.at(iterate.weights).value)
    return problem.report(exact).value
