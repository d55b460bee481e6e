"""The compiled passes around the loss against dense algebra, at sizes around a chunk."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skcrf._models.linear import LinearMap, Pattern, TokenFeatures
from skcrf._models.summary import _count_by_code
from skcrf._models.threads import Threads
from skcrf._optimize import problem as problem_module
from skcrf._optimize._history import CHUNK
from skcrf._optimize._sweeps import stochastic_step
from skcrf._optimize.hessian import HessianSample, SampledHessian
from skcrf._optimize.lbfgs import LBFGS
from skcrf._optimize.preconditioner import block_preconditioner
from skcrf._optimize.problem import Point, Problem
from skcrf.features._vectorizing import learn

SIZES = [1, 31, 33, CHUNK - 1, CHUNK, CHUNK + 1, 5 * CHUNK, 5 * CHUNK + 7]


def two_loops(pairs, precondition, gradient, boost=1):
    vector, amounts = -gradient, []
    for step, change in pairs[::-1]:
        amounts.append(step @ vector / (step @ change))
        vector = vector - amounts[-1] * change
    step, change = pairs[-1]
    vector = boost * precondition(vector) * (step @ change) / (change @ precondition(change))
    for step, change in pairs:
        vector = vector + step * (amounts.pop() - change @ vector / (step @ change))
    return vector


@pytest.mark.parametrize("magnitude", [1, 1e60])
@pytest.mark.parametrize("size", SIZES)
def test_the_direction_is_that_of_the_two_loops(size, magnitude, instruction_set, monkeypatch):
    monkeypatch.setattr(problem_module, "_WORTH_A_THREAD", 1)
    rng = np.random.default_rng(size)
    hessian, zeros = magnitude * rng.uniform(1, 9, size), np.zeros(size)
    loss = SimpleNamespace(curvature=lambda _: (hessian, hessian))
    with Threads(3) as threads:
        problem = Problem(loss, None, np.ones(size), 0, spare_bytes=0, workers=threads)
        solver, pairs = LBFGS(problem, zeros), []

        def check():
            gradient = magnitude * rng.normal(size=size)
            diagonal = problem.preconditioner(zeros, 0.35)
            expected = two_loops(pairs[-10:], diagonal.__mul__, gradient, boost=2)
            found = solver._direction(gradient)
            assert_array_equal(found, solver._direction(gradient))
            error = 1e-3 if size > 4 * CHUNK else 1e-10  # a large model's history is rounded
            assert_allclose(found, expected, atol=error * abs(expected).max(), rtol=0)

        for step in rng.normal(size=(13, size)):
            pairs.append((step, hessian * step))
            solver._remember(Point(zeros, 0, zeros), Point(step, 0, hessian * step))
            check()


def random_hessian(rng, size, n_common, density, n_rows=50):
    """The last weights are those of common inputs for two labels, with the very last missing."""
    rows = sparse.random(n_rows, size, density, "coo", np.float32, rng)
    is_rare = rows.col < size - 2 * n_common
    rows = sparse.coo_array((30 * rows.data * is_rare, (rows.row, rows.col)), rows.shape)
    inputs, labels = rng.normal(size=(9, n_common)), rng.normal(size=(9, 2))
    sample = HessianSample(rows, inputs.T @ inputs, labels.T @ labels)
    places = np.arange(size - 2 * n_common, size).reshape(-1, 2)
    places[-1:, -1] = -1
    return SampledHessian(lambda _: sample, 20, places)


@pytest.mark.parametrize("n_common", [0, 3])
@pytest.mark.parametrize("size", SIZES[1:])
def test_so_it_is_with_a_block(size, n_common, instruction_set):
    rng = np.random.default_rng(size)
    zeros = np.zeros(size)
    hessian = random_hessian(rng, size, n_common, 0.1)
    problem = Problem(None, None, np.ones(size), 0, spare_bytes=0, hessian=hessian)
    diagonal, block = block_preconditioner(problem, hessian, zeros)

    def precondition(vector):
        result = diagonal * vector
        result[block.places] = block.solve(vector[block.places])
        return result

    solver, pairs = LBFGS(problem, zeros), []
    stiffness = rng.uniform(1, 9, size)
    for step, gradient in rng.normal(size=(13, 2, size)):
        pairs.append((step, stiffness * step))
        solver._remember(Point(zeros, 0, zeros), Point(step, 0, stiffness * step))
        expected = two_loops(pairs[-10:], precondition, gradient)
        error = 1e-3 if size > 4 * CHUNK else 1e-5  # The block is in single precision.
        assert_allclose(solver._direction(gradient), expected, atol=error * abs(expected).max())


@pytest.mark.parametrize("n_rows", [0, 1, 50])  # A model that is sure of its labels gives few.
@pytest.mark.parametrize("density", [0, 0.02, 0.2, 1])
def test_the_block_inverts_the_hessian_of_the_stiffest_weights(density, n_rows):
    rng = np.random.default_rng(0)
    hessian = random_hessian(rng, 40, 0, density, n_rows)
    problem = Problem(None, None, np.ones(40), 0)
    _, block = block_preconditioner(problem, hessian, np.zeros(40))
    rows = hessian.at(None).rows.toarray().astype(float)
    curvature = (rows**2).sum(axis=0)
    assert set(block.places) == {j for j in np.argsort(curvature)[-20:] if curvature[j] > 2}

    product = 0.05 * rows[:, block.places].T @ rows[:, block.places]
    product += np.diag(2 + 1e-3 * product.diagonal())
    vector = rng.normal(size=len(product))
    assert_allclose(product @ block.solve(vector), vector, atol=1e-3)


@pytest.mark.parametrize("is_adaptive", [False, True])
def test_a_stochastic_step_ends_at_the_least_of_its_parabola_and_the_penalty(is_adaptive):
    rng = np.random.default_rng(0)
    weights, gradient, pull = rng.normal(size=(3, 33))
    rates, squares, l1, l2 = rng.random((4, 33))
    steps = rates / np.sqrt(squares + gradient**2) if is_adaptive else rates
    grid = np.arange(-12000, 12001)[:, None] / 1000
    penalty = l1 * abs(grid) + l2 * grid**2 + pull * grid
    values = gradient * grid + (grid - weights) ** 2 / (2 * steps) + 0.5 * penalty
    squares = squares if is_adaptive else None
    stochastic_step(weights, gradient, rates, squares, l1, l2, pull, 0.5, 0, 33)
    assert_allclose(weights, grid[values.argmin(axis=0), 0], atol=1e-3)


@pytest.mark.parametrize("size", SIZES)
def test_the_penalty_and_its_subgradient(size, monkeypatch):
    monkeypatch.setattr(problem_module, "_WORTH_A_THREAD", 1)
    rng = np.random.default_rng(size)
    weights, anchor, gradient = rng.normal(size=(3, size)) * rng.integers(2, size=(3, size))
    l1, l2 = rng.random((2, size)) * rng.integers(2, size=(2, size))
    with Threads(3) as threads:
        no_loss = SimpleNamespace(value_and_gradient=lambda _: (0, np.zeros(size)))
        problem = Problem(no_loss, l1, l2, 0, anchor, workers=threads)
        _, value, pull = problem.at(weights)
        steepest = problem.subgradient(Point(weights, value, gradient))
    tilt = l1 * np.sign(anchor)
    expected = l2 @ (weights - anchor) ** 2 + l1 @ abs(weights) - tilt @ weights
    assert value == pytest.approx(expected, rel=1e-12)
    assert_allclose(pull, 2 * l2 * (weights - anchor) - tilt, atol=1e-14)
    slopes = np.where(weights == 0, np.clip(-gradient, -l1, l1), l1 * np.sign(weights))
    assert_allclose(steepest, gradient + slopes, atol=1e-14)


@pytest.mark.parametrize("n_codes", [1, 3, 300])
@pytest.mark.parametrize("width", [0, 2])
def test_features_are_counted_by_label(n_codes, width):
    rng = np.random.default_rng(n_codes)
    vectors = rng.integers(2, size=(40, width)).astype(float)
    batch = learn(
        [[{"w": list(rng.choice(list("abcde"), rng.integers(4))), "v": v} for v in vectors]]
    )
    codes = rng.integers(n_codes, size=40)
    seen = _count_by_code(batch, codes, n_codes)
    assert_array_equal(
        seen.toarray(), (batch.to_sparse().toarray() != 0).T @ np.eye(n_codes)[codes]
    )


def tokens_of(dense):
    return TokenFeatures.of(learn([dense], keeps_single=True), 0, len(dense))


@pytest.mark.parametrize("n_labels", [1, 3, 17])
def test_repeated_rows_give_the_matrix_products(n_labels):
    rng = np.random.default_rng(n_labels)
    vectors = rng.normal(size=(30, 40)).astype(np.float32)
    dense = vectors[rng.integers(30, size=200)]
    assert tokens_of(vectors).without_repeats().dense_rows is None
    tokens = tokens_of(dense).without_repeats()
    assert len(tokens.dense) <= 30
    assert_array_equal(tokens.map(np.square).dense_at(np.arange(200)), dense**2)
    assert tokens.sum_of_squares() == pytest.approx(np.vdot(dense, dense), rel=1e-5)
    labels = np.tile(np.arange(n_labels, dtype=np.int32), 40)
    pattern = Pattern(n_labels * np.arange(41, dtype=np.int64), labels, n_labels, 0)
    weights, zeros = rng.normal(size=(40, n_labels)), np.zeros(n_labels)

    scores = LinearMap(pattern, weights.ravel(), zeros, np.float32).scores(tokens)
    assert_allclose(scores, dense @ weights, atol=1e-4)
    gradient = LinearMap(pattern, np.zeros(weights.size), zeros, np.float32)
    gradient.add_gradient(tokens, residuals := rng.normal(size=scores.shape).astype(np.float32))
    gradient.settle()
    assert_allclose(gradient.weights, (dense.T @ residuals).ravel(), atol=1e-4)


def test_rows_that_differ_in_a_tiny_column_do_not_count_as_repeats():
    dense = np.ones((10, 40))
    dense[:, 1] = [0, 1e-30] * 5
    assert tokens_of(dense).without_repeats().dense_rows is None
