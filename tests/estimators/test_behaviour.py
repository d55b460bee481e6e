"""Failures, interruptions, threads and reproducibility."""

import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skcrf import CRFClassifier
from skcrf.inference import chain
from tests.estimators.helpers import (
    assert_same_marginals,
    make_arrays,
    make_dicts,
    marginals,
    run_python,
)


def test_a_failed_fit_leaves_the_earlier_model(fitted):
    before = pickle.dumps(fitted)
    with pytest.raises(ValueError, match="size"):
        fitted.fit([[{"new": "a"}, {"size": np.nan}]], [["X", "Y"]])
    assert pickle.dumps(fitted) == before


def test_a_warning_raised_as_an_error_leaves_the_earlier_model():
    model = CRFClassifier(warm_start=True).fit(*make_dicts()).set_params(max_iter=1)
    before = pickle.dumps(model)
    with pytest.raises(ConvergenceWarning):
        model.fit(*make_dicts(seed=1))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_training_and_leaves_the_earlier_model(monkeypatch, n_jobs):
    model = CRFClassifier(n_jobs=n_jobs, warm_start=True).fit(*make_dicts())
    before, expected_counts, calls = pickle.dumps(model), chain.expected_counts, []

    def interrupting(*arguments, **options):
        calls.append(marker := object())
        if calls.index(marker) == 10:
            signal.raise_signal(signal.SIGINT)
        return expected_counts(*arguments, **options)

    monkeypatch.setattr(chain, "expected_counts", interrupting)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs have none
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*make_dicts(seed=1))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) <= 11 + n_jobs
    assert pickle.dumps(model) == before


def test_prediction_from_many_threads(fitted):
    batches = [make_dicts(60, seed=seed)[0] for seed in range(8)] * 4
    shared = pickle.loads(pickle.dumps(fitted))  # nothing is cached yet
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda X: (shared.predict(X), marginals(shared, X)), batches))
    for X, (labels, proba) in zip(batches, results, strict=True):
        assert labels == fitted.predict(X)
        assert_array_equal(proba, marginals(fitted, X))


def test_fits_on_many_threads(estimator, fitted):
    X, y = make_dicts()
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: clone(estimator).fit(X, y), range(4)):
            assert_same_marginals(model, fitted, X)


def test_read_only_memory_mapped_input(estimator, tmp_path):
    X, y = make_arrays(lengths=[4])
    np.save(tmp_path / "X.npy", np.array(X) + 10)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = marginals(clone(estimator).fit(np.array(mapped), y), np.array(mapped))
    assert_array_equal(marginals(estimator.fit(mapped, y), mapped), expected)


def test_weights_do_not_depend_on_the_hash_seed(basic_estimator):
    code = """
import pickle, sys
from tests.estimators.helpers import make_dicts, marginals
X, y = make_dicts()
X = [[{**t, "set": {t["w"], t["noise"], "a", "b"}} for t in x] for x in X]
model = pickle.loads(bytes.fromhex(sys.argv[1])).fit(X, y)
print(marginals(model, X).tolist(), getattr(model, "state_features_", None))
"""
    if "n_jobs" in basic_estimator.get_params():
        basic_estimator.set_params(n_jobs=2)
    first, second = (
        run_python(code, pickle.dumps(basic_estimator).hex(), PYTHONHASHSEED=s) for s in "12"
    )
    assert first == second != ""
