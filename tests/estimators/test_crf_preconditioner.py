"""On much data, L-BFGS samples the Hessian. That must save iterations and keep the optimum."""

from functools import cache
from itertools import chain

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skcrf import ANY, CRFClassifier, CRFClassifierCV, HiddenCRFClassifier, MEMMClassifier
from skcrf._models.chain import hessian, losses

LABELS = np.array(["O", "B-a", "I-a", "B-b", "I-b"])


@cache
def words():
    """Words that hint at their label, with their neighbours, in sentences of unequal lengths."""
    rng = np.random.default_rng(0)
    X, y = [], []
    for length in rng.integers(1, 20, 400):
        codes = [rng.choice([0, 0, 1, 3])]
        while len(codes) < length:
            inside = [2, 2] if codes[-1] in (1, 2) else [4, 4] if codes[-1] else [0, 0]
            codes.append(rng.choice([0, 0, 1, 3, *inside]))
        ids = [0, *(rng.zipf(1.4, length) * 5 + codes + (rng.random(length) < 0.2)), 0]
        X.append(
            [
                {f"{name}{at}": str(ids[t + at] % size) for at in range(3) for name, size in SIZES}
                for t in range(length)
            ]
        )
        y.append(LABELS[codes].tolist())
    return X, y


SIZES = [("word", 5000), ("stem", 250), ("ending", 35)]


def without_and_with(monkeypatch, model, X, y, **arguments):
    monkeypatch.setattr(hessian, "_LEAST_WORK", np.inf)
    plain = clone(model).fit(X, y, **arguments)
    monkeypatch.setattr(hessian, "_LEAST_WORK", 0)
    return plain, clone(model).fit(X, y, **arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"fit_intercept": False},
        {"c1": 0.1, "c2": 0.1},
        {"c1": 0.3, "c2": 0},
        {"constraints": "bio", "c2": 0.1},
        {"class_weight": {"B-a": 4}},
        {"class_weight": "balanced"},
        {"class_weight": "balanced", "order": 2, "edge_features": ["ending1"]},
        {"order": 2},
        {"edge_features": ["ending1"]},
        {"n_jobs": 2},
    ],
    ids=str,
)
def test_the_optimum_is_the_same(monkeypatch, settings):
    model = CRFClassifier(tol=1e-6, **settings)
    plain, fast = without_and_with(monkeypatch, model, *words())
    assert fast.objective_ == pytest.approx(plain.objective_, rel=2e-6)
    assert fast.n_iter_ < plain.n_iter_
    assert_array_equal(clone(model).fit(*words()).transitions_, fast.transitions_)


@pytest.mark.parametrize(
    "model",
    [
        CRFClassifier(order=2, constraints="bio"),
        CRFClassifier(edge_features="all"),
        CRFClassifier(order=2, edge_features=["ending1"], class_weight="balanced"),
        MEMMClassifier(),
    ],
    ids=str,
)
def test_single_precision_takes_the_same_first_steps(monkeypatch, model):
    model = clone(model).set_params(tol=1e-2)
    monkeypatch.setattr(hessian, "_LEAST_WORK", np.inf)
    monkeypatch.setattr(losses, "_FEWEST_CELLS", np.inf)
    double = clone(model).fit(*words())
    monkeypatch.setattr(losses, "_FEWEST_CELLS", 0)
    single = clone(model).fit(*words())
    assert single.objective_ != double.objective_
    assert single.objective_ == pytest.approx(double.objective_, rel=1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_the_optimum_of_the_memm_is_the_same(monkeypatch, fit_intercept):
    model = MEMMClassifier(tol=1e-6, fit_intercept=fit_intercept)
    plain, fast = without_and_with(monkeypatch, model, *words())
    assert fast.objective_ == pytest.approx(plain.objective_, rel=2e-6)
    assert fast.n_iter_ < plain.n_iter_


@pytest.mark.parametrize("scale", [1e-3, 1, 1e4])
def test_weights_of_any_size_take_fewer_iterations(monkeypatch, scale):
    X, y = words()
    weights = scale * np.random.default_rng(0).uniform(0.5, 2, len(y))
    plain, fast = without_and_with(
        monkeypatch, CRFClassifier(c2=scale), X, y, sample_weight=weights
    )
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-4)
    assert fast.n_iter_ < plain.n_iter_


@pytest.mark.parametrize("c2", [1e-20, 1e-4])
def test_a_slight_penalty_keeps_to_the_diagonal(monkeypatch, c2):
    X, y = words()
    plain, fast = without_and_with(monkeypatch, CRFClassifier(c2=c2), X[:15], y[:15])
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-3, abs=1e-6)


@pytest.mark.parametrize("settings", [{"early_stopping": True}, {"class_weight": {"B-a": 1000}}])
def test_so_do_early_stopping_and_a_far_heavier_class(monkeypatch, settings):
    model = CRFClassifier(random_state=0, **settings)
    plain, fast = without_and_with(monkeypatch, model, *words())
    assert_array_equal(fast.transitions_, plain.transitions_)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blocks_and_threads_of_empty_sequences(monkeypatch, n_jobs):
    X, y = words()
    X, y = [list(chain(*X[:40])), [], []], [list(chain(*y[:40])), [], []]
    plain, fast = without_and_with(monkeypatch, CRFClassifier(n_jobs=n_jobs), X, y)
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-4)


def test_partial_labels(monkeypatch):
    X, y = words()
    y = [[ANY if t % 4 == 1 else label for t, label in enumerate(labels)] for labels in y]
    plain, fast = without_and_with(monkeypatch, CRFClassifier(), X, y)
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-4)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", ["dicts", "arrays"])
def test_correlated_numbers_take_fewer_iterations(monkeypatch, form, fit_intercept):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(300, 10, 4))
    X = list(causes.repeat(12, axis=2) + 0.5 * rng.normal(size=(300, 10, 48)))
    y = (causes @ rng.normal(size=(4, 8)) + rng.gumbel(size=(300, 10, 8))).argmax(axis=2).tolist()
    if form == "dicts":
        X = [[{f"x{j}": value for j, value in enumerate(row)} for row in rows] for rows in X]
    model = CRFClassifier(fit_intercept=fit_intercept, tol=1e-6)
    plain, fast = without_and_with(monkeypatch, model, X, y)
    assert fast.objective_ == pytest.approx(plain.objective_, rel=1e-6)
    assert fast.n_iter_ < plain.n_iter_


def test_partial_fit_has_the_same_optima(monkeypatch):
    X, y = words()
    objectives = []
    for least_work in np.inf, 0:
        monkeypatch.setattr(hessian, "_LEAST_WORK", least_work)
        model = CRFClassifier(tol=1e-8)
        batches = slice(200), slice(200, None)
        objectives.append([model.partial_fit(X[part], y[part]).objective_ for part in batches])
    assert objectives[1] == pytest.approx(objectives[0], rel=1e-4)


def test_a_search_finds_the_same_scores(monkeypatch):
    search = CRFClassifierCV(c1s=[0, 0.3], c2s=[0.1, 0.3, 1, 3], cv=2, tol=1e-7)
    plain, fast = without_and_with(monkeypatch, search, *words())
    scores = plain.cv_results_["mean_test_score"]
    assert fast.cv_results_["mean_test_score"] == pytest.approx(scores, abs=1e-3)


def test_the_hidden_crf_with_one_state_has_one_optimum_from_any_start(monkeypatch):
    X, y = words()
    model = HiddenCRFClassifier(n_states=1, tol=1e-6, random_state=0)
    plain, fast = without_and_with(monkeypatch, model, X, ["I-a" in labels for labels in y])
    assert fast.objectives_ == pytest.approx(plain.objective_, rel=1e-5)
    assert fast.n_iter_ != plain.n_iter_


@pytest.mark.parametrize("n_columns", [0, 2])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("estimator", [CRFClassifier, MEMMClassifier, HiddenCRFClassifier])
def test_labels_beyond_doubt_leave_the_sample_nearly_empty(monkeypatch, estimator, seed, n_columns):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, size=12).tolist()
    X = [[{"w": str(own), "v": rng.normal(size=n_columns).tolist()}] * 3 for own in classes]
    y = classes if estimator is HiddenCRFClassifier else [[own] * 3 for own in classes]
    monkeypatch.setattr(hessian, "_LEAST_WORK", 0)
    seeded = {"random_state": 0} if estimator is HiddenCRFClassifier else {}
    model = estimator(c2=0.1, **seeded).fit(X, y, sample_weight=np.full(12, 3.0**seed))
    assert model.score(X, y) == 1
