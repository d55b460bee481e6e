from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf import ANY, CRFClassifier
from skcrf._models.chain import layout as chain_weights
from skcrf._models.chain.early_stopping import EarlyStopping
from skcrf._models.chain.losses import Likelihood
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.chain.trainer import ChainTrainer
from skcrf._models.linear import TokenFeatures
from skcrf._models.threads import Threads
from skcrf._models.training_set import read_training_set
from tests._models.test_linear import random_tokens

ALL_BUT_C_TO_C = list(product("abc", repeat=2))[:-1]


def random_data(seed=0):
    rng = np.random.default_rng(seed)
    lengths = [3, 0, 1, 6, 2, 5]
    X = [random_tokens(rng, length) for length in lengths]
    y = [list(labels) for labels in ["abc", "", "c", "aabcba", "cb", "bbaca"]]
    return X, y, rng.uniform(0.5, 2, len(lengths))


def assert_gradient_matches(function, point):
    steps = 1e-5 * np.eye(len(point))
    slopes = [(function(point + step)[0] - function(point - step)[0]) / 2e-5 for step in steps]
    assert_allclose(function(point)[1], slopes, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("is_partial", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"all_possible_states": True},
        {"min_freq": 2},
        {"class_weight": {"a": 5, "c": 2}, "constraints": ALL_BUT_C_TO_C},
        {"order": 2, "class_weight": "balanced"},
        {"edge_features": ["common", "vector"], "constraints": ALL_BUT_C_TO_C},
        {"edge_features": "all", "order": 2, "class_weight": {"a": 5}},
    ],
)
def test_gradient_equals_finite_differences(settings, is_partial, scale):
    X, y, weights = random_data()
    if is_partial:
        y[3][2], y[5][0] = ANY, {"a", "b"}
    data = read_training_set(X, y, weights)
    with Threads(1) as threads:
        trainer = ChainTrainer(ChainSpecification(**settings), data, threads, None)
        problem = trainer.parametrization.penalty.problem(trainer.loss, c1=0, c2=0.3 / scale)
        point = scale * np.random.default_rng(1).normal(size=len(problem.l2))
        assert_gradient_matches(lambda weights: problem.at(weights)[1:], point)


@pytest.mark.parametrize("n_jobs", [1, 2, 9])
def test_shards_and_blocks_add_up_to_the_whole(n_jobs, monkeypatch):
    data = read_training_set(*random_data())
    with Threads(1) as threads:
        trainer = ChainTrainer(ChainSpecification(), data, threads, None)
        point = np.random.default_rng(1).normal(size=trainer.parametrization.layout.size)
        whole = trainer.loss.value_and_gradient(point)
    monkeypatch.setattr(chain_weights, "_BLOCK_CELLS", 8)
    with Threads(n_jobs) as threads:
        in_parts = ChainTrainer(ChainSpecification(), data, threads, None).loss.value_and_gradient(
            point
        )
    assert_allclose(np.hstack(in_parts), np.hstack(whole), atol=1e-12)


def many_sequences(scale=1, n_sequences=2500):
    rng = np.random.default_rng(0)
    y = [rng.choice(list("abc"), rng.integers(1, 10)).tolist() for _ in range(n_sequences)]
    X = [
        [
            {
                "hint": label if rng.random() < 0.7 else "none",
                "rare": f"v{rng.integers(5000)}",
                "vector": scale * (rng.normal(size=3) + (label == "a")),
            }
            for label in labels
        ]
        for labels in y
    ]
    return X, y, rng.uniform(0.5, 2, n_sequences)


@pytest.mark.parametrize("is_partial", [False, True])
@pytest.mark.parametrize("settings", [{}, {"class_weight": {"a": 5}}, {"constraints": "no c to c"}])
def test_single_precision_is_off_by_its_rounding_alone(settings, is_partial):
    X, y, weights = many_sequences()
    if "constraints" in settings:
        settings = {"constraints": ALL_BUT_C_TO_C}
        y = [list("".join(labels).replace("cc", "cb")) for labels in y]
    if is_partial:
        y[3][0], y[5][0] = ANY, {"a", "b"}
    with Threads(1) as threads:
        data = read_training_set(X, y, weights)
        (loss,) = ChainTrainer(ChainSpecification(**settings), data, threads, None).loss.shards
    point = np.random.default_rng(1).normal(size=loss.task.layout.size)
    (value, gradient), curvature = loss.value_and_gradient(point), loss.curvature(point)
    large = loss.value_and_gradient(1e4 * point)
    loss.use_single()
    single = loss.value_and_gradient(point)
    assert 0 < abs(single[0] / value - 1) < 1e-7
    assert_allclose(single[1], gradient, rtol=0, atol=1e-5 * np.abs(gradient).max())
    assert_allclose(loss.curvature(point), curvature, rtol=1e-3, atol=1e-5)
    assert loss.value_and_gradient(1e4 * point)[0] == large[0]
    assert [loss.use_double(), loss.use_double()] == [True, False]
    assert loss.value_and_gradient(point)[0] == value


@pytest.mark.parametrize(
    ("settings", "scale", "rtol"),
    [
        ({}, 1, 1e-4),
        ({"tol": 1e-10}, 1, 1e-9),
        ({"tol": 1e-10}, 1e30, 1e-9),
        ({"c1": 0.5, "tol": 1e-10}, 1, 1e-9),
        ({"c2": 0, "min_freq": 20, "tol": 1e-10}, 1e-30, 1e-9),
    ],
)
def test_a_fit_ends_where_it_would_in_double_precision(settings, scale, rtol, monkeypatch):
    X, y, _ = many_sequences(scale)
    for sequence in X[::2]:  # Without this, the hints would separate the labels.
        sequence[0]["hint"] = sequence[-1]["hint"]
    found = CRFClassifier(**settings).fit(X, y).objective_
    monkeypatch.setattr(Likelihood, "use_single", lambda self: None)
    assert_allclose(found, CRFClassifier(**settings).fit(X, y).objective_, rtol=rtol)


def test_early_stopping_reports_the_objective_in_double_precision(monkeypatch):
    X, y, _ = many_sequences()
    model = CRFClassifier(early_stopping=True, n_iter_no_change=1, max_iter=3, random_state=0)
    calls = []
    finish = ChainTrainer.finish

    def noted(trainer, run):
        calls.append((trainer, trainer.loss, run))
        return finish(trainer, run)

    monkeypatch.setattr(ChainTrainer, "finish", noted)
    monkeypatch.setattr(EarlyStopping, "_score", lambda self, _: -len(self.scores))
    model.fit(X, y)
    ((trainer, loss, run),) = calls
    assert loss.use_double()  # so single precision was in use
    problem = trainer.parametrization.penalty.problem(loss, model.c1, model.c2)
    assert model.objective_ == pytest.approx(problem.at(run.iterate.weights).value, rel=1e-13)


@pytest.mark.parametrize("settings", [{}, {"order": 2}, {"edge_features": "all"}])
def test_dense_rows_that_repeat_give_the_model_of_the_plain_product(settings, monkeypatch):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(12, 40))
    words = rng.integers(12, size=(20, 6))
    X = list(vectors[words])
    y = ((words + rng.integers(2, size=words.shape)) % 3).tolist()
    found = CRFClassifier(tol=1e-12, **settings).fit(X, y)
    monkeypatch.setattr(TokenFeatures, "without_repeats", lambda self: self)
    expected = CRFClassifier(tol=1e-12, **settings).fit(X, y)
    assert_allclose(list(found.predict_proba(X)), list(expected.predict_proba(X)), atol=1e-4)
