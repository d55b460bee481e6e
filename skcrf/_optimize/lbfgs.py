"""L-BFGS, and its orthant-wise form OWL-QN for an L1 penalty.

The direction is ``-H @ g``, for the gradient ``g``. The inverse Hessian ``H`` starts as a multiple
of a preconditioner ``P``, and is corrected by a *history*: the latest steps, as the rows of ``S``,
and the changes of gradient that they made, as the rows of ``Y``. With ``R`` the upper triangle of
``S @ Y.T``::

    alphas = solve(R, S @ g)
    first = -scale * P @ (g - alphas @ Y)
    betas = solve(R.T, -diag(R) * alphas - Y @ first)
    direction = first + betas @ S

This is the two-loop recursion, with each loop as a small triangular system. It leaves three passes
over the history, which threads can share.

References
----------
G. Andrew and J. Gao, "Scalable training of L1-regularized log-linear models", ICML 2007.
"""

from functools import partial

import numpy as np
from scipy.linalg.blas import dtrsv

from skcrf._optimize import _sweeps
from skcrf._optimize._history import History
from skcrf._optimize.descent import descend
from skcrf._optimize.line_search import backtrack
from skcrf._optimize.preconditioner import Block, block_preconditioner
from skcrf._optimize.problem import Iterates, Point, Problem
from skcrf._utils.typing import Floats

_EXPONENT = 0.35  # This is for `Problem.preconditioner`. Iterations vary little from 0.25 to 0.5.


def lbfgs(problem: Problem, start: Floats) -> Iterates:
    return descend(problem, start, LBFGS(problem, start))


class LBFGS:
    """A stepper. Its preconditioner is a diagonal, with a block if the problem has a Hessian.

    A long history cuts the iterations by as much as half, so it is as long as memory
    allows. A large model's is kept in 16 bits, which blurs the direction a little but never
    the optimum.
    """

    def __init__(self, problem: Problem, weights: Floats) -> None:
        self._problem = problem
        is_rounded = len(weights) > 2**13 and problem.largest_input < 1e3
        row_bytes = 2 * len(weights) * (2 if is_rounded else 8)
        # A block and its sample take half of the memory.
        n_bytes = problem.spare_bytes / (1 if problem.hessian is None else 2)
        n_rows = int(np.clip(n_bytes / row_bytes, 10, 150))
        self._history = History(n_rows, len(weights), is_rounded)
        self._products = np.zeros((n_rows, n_rows))  # This holds R.
        self._block: Block | None = None
        self._n_steps = 0
        self.restart(weights)

    def restart(self, weights: Floats) -> None:
        self._history.rows = np.zeros(0, np.int64)
        self._precondition(weights, sets_units=True)
        self._is_rescaled = False

    def rescale(self, weights: Floats) -> None:
        if self._is_rescaled and self._problem.is_well_scaled and self._is_good_enough():
            return
        self._precondition(weights, sets_units=False)
        self._is_rescaled = True

    def _is_good_enough(self) -> bool:
        """Return whether a new preconditioner would cost more than it saves."""
        if self._block is None:  # The history makes up for an old diagonal, until it forgets.
            return len(self._history.rows) < len(self._products)
        # A block costs several passes, which only a long descent repays. But it holds no weight
        # that is at 0 under an L1 penalty, and those keep changing.
        return self._problem.l1 is None and self._n_steps < 64

    def _precondition(self, weights: Floats, sets_units: bool) -> None:
        history = self._history
        self._block = None  # Its memory is free for the next.
        if (hessian := self._problem.hessian) is None:
            diagonal = self._problem.preconditioner(weights, _EXPONENT)
        else:
            diagonal, self._block = block_preconditioner(self._problem, hessian, weights)
        if sets_units:  # The history is kept in units in which the weights are alike in size.
            history.unit = np.sqrt(diagonal)
        diagonal /= np.square(history.unit)
        if self._block is not None:
            diagonal[self._block.places] = 0
        history.diagonal = diagonal

    def step(self, point: Point, subgradient: Floats) -> Point | None:
        problem = self._problem
        self._n_steps += 1
        if len(self._history.rows):
            direction = self._direction(subgradient)
        else:
            direction = self._first_direction(point, subgradient)
        if (l1 := problem.l1) is not None:
            # OWL-QN as published lets every weight move only downhill, which throws away much of
            # what the history knows.
            problem.sweep(partial(_sweeps.hold_at_zero, point.weights, subgradient, l1, direction))
        following = backtrack(problem, point, subgradient, direction)
        if following is not None:
            self._remember(point, following)
        return following

    @property
    def _rows(self) -> list[int]:
        return np.asarray(self._history.rows).tolist()

    def _remember(self, old: Point, new: Point) -> None:
        rows = self._rows
        n_rows = len(self._products)
        if len(rows) == n_rows:
            del rows[0]
            self._products[:-1, :-1] = self._products[1:, 1:]
        free_row = min(set(range(n_rows)).difference(rows))
        # Under an L1 penalty, learn the Hessian of the weights that move, not of all.
        only_moved = self._problem.l1 is not None
        vectors = new.weights, old.weights, new.gradient, old.gradient
        store = partial(self._history.store, free_row, *vectors, only_moved)
        curvature = self._problem.sweep(store)
        if curvature > 0:
            self._products[len(rows), len(rows)] = curvature
            rows.append(free_row)
        self._history.rows = np.array(rows, np.int64)

    def _first_direction(self, point: Point, gradient: Floats) -> Floats:
        """Return a multiple of ``-P @ gradient``, where no history says how far to go."""
        history = self._history
        direction = gradient * history.unit
        if self._block is not None:
            direction *= -np.multiply(history.diagonal, history.unit)
            direction[self._block.places] = -self._block.solve(gradient[self._block.places])
            # A whole step would be Newton's, but it must not promise more than can be gained.
            most = 0.3 * point.value
            return direction * (most / max(-float(direction @ gradient), most, 1e-300))
        # The two divisions make a step of length 1, and keep huge gradients from overflowing.
        direction /= np.linalg.norm(direction) or 1.0
        direction *= history.diagonal
        direction = direction * history.unit / -(np.linalg.norm(direction) or 1.0)
        if self._problem.is_well_scaled and not point.weights.any():
            # A loss is never negative, so aim at where its tangent reaches 0 (Polyak's step).
            direction *= point.value / max(-float(direction @ gradient), point.value / 1e3, 1e-300)
        return direction

    def _direction(self, gradient: Floats) -> Floats:
        """Return ``-H @ gradient``. The kernels apply the diagonal, and the block is added here."""
        history = self._history
        block = self._block
        n_rows = len(history.rows)
        sweep = partial(self._problem.sweep, n_vectors=n_rows)

        # For the latest change y, the sums are S @ g, S @ y and y @ P @ y.
        sums = sweep(partial(history.project, gradient))
        self._products[: n_rows - 1, n_rows - 1] = sums[n_rows : 2 * n_rows - 1]
        products = np.asfortranarray(self._products[:n_rows, :n_rows])
        alphas = dtrsv(products, sums[:n_rows])
        if block is None:
            # The usual scale suits the stiffest directions, which a long history soon covers.
            scale = products[-1, -1] / sums[-1] * (2 if self._problem.is_well_scaled else 1)
        else:
            changes = history.changes_at(block.places)
            scale = products[-1, -1] / (sums[-1] + changes[-1] @ block.solve(changes[-1]))

        direction = np.empty(len(gradient))
        overlaps = sweep(partial(history.precondition, gradient, -alphas, -scale, direction))
        if block is not None:
            first = -scale * block.solve(gradient[block.places] - alphas @ changes)
            overlaps += changes @ first
            direction[block.places] = first / np.take(history.unit, block.places)

        betas = dtrsv(products, -products.diagonal() * alphas - overlaps, trans=1)
        sweep(partial(history.correct, betas, direction))
        return direction
