from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet

from skcrf._optimize.descent import descend
from skcrf._optimize.lbfgs import LBFGS
from skcrf._optimize.path import guess_optimum
from skcrf._optimize.problem import Problem


class Squares:
    def __init__(self, X, y):
        self.X, self.y = X, y

    def value_and_gradient(self, weights):
        errors = self.X @ weights - self.y
        return errors @ errors / 2, self.X.T @ errors

    def curvature(self, weights):
        return (self.X**2).sum(axis=0), (self.X != 0).sum(axis=0)


def solve(problem):
    start = np.zeros(len(problem.l2))
    iterates = list(islice(descend(problem, start, LBFGS(problem, start)), 2000))
    assert iterates[-1].has_converged
    values = np.array([iterate.value for iterate in iterates])
    assert (np.diff(values) <= 1e-10 * values[:-1]).all()  # what the line search takes for rounding
    return iterates[-1]


@pytest.mark.parametrize("tol", [1e-2, 1e-4, 1e-8])
@pytest.mark.parametrize("seed", range(10))
def test_stops_within_tol_of_the_minimum_in_a_narrow_valley(seed, tol):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(60, 30)) + 100 * rng.normal(size=(60, 1))) * 10 ** rng.uniform(-2, 3, 30)
    y = rng.normal(size=60)
    problem = Problem(Squares(X, y), None, np.full(30, 0.5), tol, largest_input=abs(X).max())
    exact = np.linalg.lstsq(np.r_[X, np.eye(30)], np.r_[y, np.zeros(30)], rcond=None)[0]
    assert solve(problem).value <= problem.at(exact).value * (1 + tol)


@pytest.mark.parametrize("c2", [0, 1])
@pytest.mark.parametrize("seed", range(5))
def test_l1_finds_the_zeros_of_coordinate_descent(seed, c2):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(50, 20)) + rng.normal(size=(50, 1)), rng.normal(size=50)
    strength = 5 + 2 * c2
    peer = ElasticNet(strength / 50, l1_ratio=5 / strength, fit_intercept=False, tol=1e-13)
    expected = peer.fit(X, y).coef_
    found = solve(Problem(Squares(X, y), np.full(20, 5.0), np.full(20, float(c2)), 0)).weights
    assert 0 < np.count_nonzero(expected) < 20
    assert_array_equal(found == 0, expected == 0)
    assert_allclose(found, expected, atol=1e-6)


class NoisySquares(Squares):
    """Errs as single precision does, until it is told not to."""

    def __init__(self, seed):
        self.rng, self.is_single, self.calls = np.random.default_rng(seed), True, []
        super().__init__(
            self.rng.normal(size=(60, 30)) + 3 * self.rng.normal(size=(60, 1)),
            self.rng.normal(size=60),
        )

    def use_single(self):
        self.is_single = True

    def use_double(self):
        was_single, self.is_single = self.is_single, False
        return was_single

    def value_and_gradient(self, weights):
        self.calls.append(self.is_single)
        value, gradient = super().value_and_gradient(weights)
        noise = 1e-7 * self.is_single * self.rng.normal(size=31)
        return value * (1 + noise[0]), gradient + value * noise[1:]

    def exact(self, weights, c2=0.5):
        return super().value_and_gradient(weights)[0] + c2 * weights @ weights


@pytest.mark.parametrize("tol", [1e-4, 1e-7, 1e-12])
@pytest.mark.parametrize("seed", range(5))
def test_double_precision_has_the_last_word(seed, tol):
    loss, start = NoisySquares(seed), np.zeros(30)
    problem = Problem(loss, None, np.full(30, 0.5), tol)
    *_, last = iterates = list(descend(problem, start, LBFGS(problem, start)))
    best = np.linalg.solve(loss.X.T @ loss.X + np.eye(30), loss.X.T @ loss.y)
    assert last.has_converged
    assert last.value == pytest.approx(loss.exact(last.weights), rel=1e-14)
    assert last.value <= loss.exact(best) * (1 + tol)
    assert len(loss.calls) <= 1.5 * len(iterates)
    assert tol < 1e-4 or loss.calls.count(False) <= 2


def test_the_value_at_max_iter_is_in_double_precision():
    loss, start = NoisySquares(0), np.zeros(30)
    problem = Problem(loss, None, np.full(30, 0.5), 0, max_iter=3)
    *_, last = islice(descend(problem, start, LBFGS(problem, start)), 4)
    assert last.value == pytest.approx(loss.exact(last.weights), rel=1e-14)


def test_the_guess_along_a_path_is_nearer_than_the_last_optimum():
    loss = NoisySquares(0)
    *optima, best = (
        np.linalg.solve(loss.X.T @ loss.X + 2 * c2 * np.eye(30), loss.X.T @ loss.y)
        for c2 in (8.0, 7.0, 6.0, 5.0)
    )
    guess = guess_optimum(Problem(loss, None, np.full(30, 5.0), 1e-4), optima)
    assert np.linalg.norm(guess - best) < 0.1 * np.linalg.norm(optima[-1] - best)
    assert all(loss.calls)  # Single precision is enough to compare the guesses.


def test_an_iterate_on_the_way_can_give_its_value_in_double_precision():
    loss, start = NoisySquares(0), np.zeros(30)
    problem = Problem(loss, None, np.full(30, 0.5), 1e-6)
    early = list(descend(problem, start, LBFGS(problem, start)))[2]
    assert early.value != pytest.approx(loss.exact(early.weights), rel=1e-12)
    loss.use_single()
    assert early.in_double().value == pytest.approx(loss.exact(early.weights), rel=1e-14)
