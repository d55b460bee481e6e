from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet

from skcrf._optimize.descent import descend
from skcrf._optimize.lbfgs import LBFGS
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
    assert solve(problem).value <= problem.evaluate(exact)[0] * (1 + tol)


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
