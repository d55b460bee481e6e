"""The sampled Hessian of a chain against finite differences of its gradient."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf import ANY
from skcrf._models.chain import hessian
from skcrf._models.chain.memm import MEMMTrainer
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.chain.trainer import ChainTrainer
from skcrf._models.threads import Threads
from skcrf._models.training_set import read_training_set

Y = [list(labels) for labels in ["abc", "", "c", "aabcba", "cb", "bbaca"]]


@pytest.fixture(autouse=True)
def _plan_for_any_size(monkeypatch):
    monkeypatch.setattr(hessian, "_LEAST_WORK", 0)
    monkeypatch.setattr(hessian, "_MOST_PAIRS", 20_000)


def tokens(y, rng):
    def token():
        return {"word": f"w{rng.integers(12)}", "kind": f"k{rng.integers(2)}", "x": rng.normal()}

    return [[token() for _ in labels] for labels in y]


def sampled_and_exact(X, y, density=1e9, weights=None, kind=ChainTrainer, **settings):
    data = read_training_set(X, y, weights)
    with Threads(1) as threads:
        trainer = kind(ChainSpecification(**settings), data, threads, None)
    (shard,) = trainer.loss.shards
    plan = replace(trainer.parametrization.hessian_plan, density=density)
    if not isinstance(X[0], np.ndarray):  # In so little data, all features would count as common.
        plan = replace(plan, common=plan.common[:0])
    point = 0.5 * np.random.default_rng(1).normal(size=shard.task.layout.size)
    shard.task.hold_unused(point)

    def gradient(step):
        return shard.value_and_gradient(point + shard.task.hold_unused(step))[1]

    exact = [(gradient(step) - gradient(-step)) / 2e-5 for step in 1e-5 * np.eye(len(point))]
    return plan, hessian.sample_hessian(plan, shard, point)[0], np.array(exact)


def assert_close(sample, exact, share=0.05):
    """Each entry is judged by the two variances that bound it."""
    rows = sample.rows.toarray()
    sizes = np.sqrt(exact.diagonal().clip(0) + 0.01)
    assert_allclose((rows.T @ rows - exact) / np.outer(sizes, sizes), 0, atol=share)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False, "min_freq": 2},
        {"all_possible_states": True},
        {"order": 2},
        {"edge_features": ["kind", "x"], "constraints": list(product("abc", repeat=2))[:-1]},
        {"edge_features": "all", "order": 2},
    ],
)
def test_many_pairs_give_the_hessian(settings):
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, len(Y))
    _, sample, exact = sampled_and_exact(tokens(Y, rng), Y, weights=weights, **settings)
    assert_close(sample, exact)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_they_give_that_of_the_memm(fit_intercept):
    X = tokens(Y, np.random.default_rng(0))
    _, sample, exact = sampled_and_exact(X, Y, kind=MEMMTrainer, fit_intercept=fit_intercept)
    assert_close(sample, exact)


def test_features_with_few_of_many_labels():
    rng = np.random.default_rng(0)
    y = [list(rng.choice(list("abcdefghijkl"), 4)) for _ in range(6)]
    _, sample, exact = sampled_and_exact(tokens(y, rng), y)
    assert_close(sample, exact, 0.1)


@pytest.mark.parametrize("lengths", [[5] * 1600, [8000]])
def test_less_than_one_pair_gives_it_on_much_data(lengths):
    rng = np.random.default_rng(0)
    y = [list(rng.choice(list("ab"), length)) for length in lengths]
    X = [[{"kind": f"k{rng.integers(2)}"} for _ in labels] for labels in y]
    _, sample, exact = sampled_and_exact(X, y, density=0.15, fit_intercept=False)
    assert sample.rows.shape[0] < 1.5 * 0.15 * 8000
    assert_close(sample, exact, 0.3)


def test_sequences_without_labels_add_nothing():
    y = [*Y, [ANY] * 9]
    _, sample, exact = sampled_and_exact(tokens(y, np.random.default_rng(0)), y)
    assert_close(sample, exact)


@pytest.mark.parametrize("share_of_zeros", [0, 0.8])
def test_the_product_is_exact_for_one_repeated_vector(share_of_zeros):
    vector = np.array([1.0, 0.5, 1.0, 0.25, 1.0]) * (np.arange(5) >= 5 * share_of_zeros)
    X = [vector[None]] * 6
    y = [[label] for label in "abcabc"]
    plan, sample, exact = sampled_and_exact(X, y, fit_intercept=False, all_possible_states=True)
    places = plan.common_places.ravel()
    has_weight = places >= 0
    assert has_weight.any()
    found = np.kron(sample.inputs, sample.labels)[has_weight][:, has_weight]
    expected = exact[places[has_weight]][:, places[has_weight]]
    assert_allclose(found / np.trace(sample.inputs), expected, atol=0.05 * expected.max())
    assert not sample.rows.toarray()[:, places[has_weight]].any()


def test_easy_sequences_first_do_not_swell_the_sample():
    rng = np.random.default_rng(0)
    y = [["a"] * 5] * 100 + [list(rng.choice(list("ab"), 5)) for _ in range(500)]
    X = [[{"easy": index < 100} for _ in labels] for index, labels in enumerate(y)]
    with Threads(1) as threads:
        trainer = ChainTrainer(ChainSpecification(), read_training_set(X, y), threads, None)
    plan = replace(trainer.parametrization.hessian_plan, density=0.1)
    point = np.zeros(trainer.parametrization.layout.size)
    point[0] = 50  # This is the weight of "easy" for the label "a".
    (sample,) = hessian.sample_hessian(plan, trainer.loss.shards[0], point)
    assert 0 < sample.rows.shape[0] < 1.5 * 0.1 * 3000
