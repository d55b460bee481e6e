"""What a solver is given, and what it yields."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._ragged import Floats


class Loss(Protocol):
    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]: ...

    def curvature(self, weights: Floats) -> tuple[Floats, Floats]:
        """Estimate the Hessian's diagonal, and what it would be if all inputs were 0 or 1."""


class Iterate(NamedTuple):
    """Where a solver stands. The solver never changes `weights` afterwards."""

    weights: Floats
    value: float
    has_converged: bool


Iterates = Iterator[Iterate]  # the starting point, then one per iteration


@dataclass(frozen=True)
class Problem:
    """Minimize ``loss(w) + l1 @ abs(w) + l2 @ w**2``, to a relative error of `tol`."""

    loss: Loss
    l1: Floats | None
    l2: Floats
    tol: float
    sample_curvature: float = 0.25  # what one sample adds to the loss's second derivative
    spare_bytes: float = 2**25  # what the solver may spend to save iterations

    def evaluate(self, weights: Floats) -> tuple[float, Floats]:
        """Return the whole objective, and the gradient of its smooth part."""
        value, gradient = self.loss.value_and_gradient(weights)
        pull = self.l2 * weights
        value += float(pull @ weights)
        pull *= 2
        gradient += pull
        if self.l1 is not None:
            value += float(self.l1 @ np.abs(weights))
        return value, gradient

    def steepest(self, weights: Floats, gradient: Floats) -> Floats:
        """Return the objective's shortest subgradient, given the gradient of its smooth part."""
        if self.l1 is None:
            return gradient
        at_zero = gradient - np.clip(gradient, -self.l1, self.l1)
        return np.where(weights == 0, at_zero, gradient + np.copysign(self.l1, weights))

    def preconditioner(self, weights: Floats, exponent: float) -> Floats:
        """Return a diagonal stand-in for the inverse Hessian.

        It undoes the scale of the inputs in full, and the rest of the curvature to the power
        `exponent`. Features are so collinear that undoing all of it slows a solver down.
        """
        actual, at_unit_scale = self.loss.curvature(weights)
        floor = 2 * self.l2 + (0 if self.l1 is None else self.l1)
        floor = np.where(floor > 0, floor, 1e-6 * at_unit_scale + 1e-30)
        return (at_unit_scale + floor) ** (1 - exponent) / (actual + floor)
