"""The contract: parameters, sample weights, failures, threads and reproducibility."""

import inspect
import pickle
import signal
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import skcrf
from skcrf import CRFClassifier
from skcrf._models.chain import losses
from tests.estimators.adapters import ALL, having, iterating, only
from tests.estimators.helpers import (
    assert_same_marginals,
    make_arrays,
    make_dicts,
    marginals,
    predictions,
    run_python,
    take,
)

BAD = {
    "c1": [-1, np.nan, "0.1", None],
    "c2": [-1e-9, np.nan, np.inf, "1", [1], True],
    "tol": [-1, np.nan],
    "solver": ["newton", None, ["lbfgs"]],
    "max_iter": [0, 1.5, None],
    "min_freq": [-1, 0.5],
    "fit_intercept": ["False"],
    "all_possible_states": [None],
    "order": [0, 3, "2", True, 1.0],
    "edge_features": ["w", 3, [["w"]], True],
    "constraints": ["BIO", "iob", [("A",)], ["AB"], 1],
    "decode": ["posterior", None],
    "class_weight": ["auto", {"A": 0}, {"A": np.nan}, [1, 2]],
    "early_stopping": [1.0, 1.5, 0, "yes", None],
    "n_iter_no_change": [0, 1.5],
    "random_state": [-1, "0", 0.5],
    "warm_start": ["no"],
    "n_jobs": [0, 1.5, 10**6],
    "verbose": [-1, "yes"],
    "c1s": [0.1, [-1]],
    "c2s": [[], [np.nan]],
    "scoring": [3],
    "classifier": [None, "svm", CRFClassifier],
    "alpha": [0, np.nan],
    "transition_smoothing": [0, "1"],
    "var_smoothing": [0, np.inf],
    "pairwise": ["ising", None],
    "inference": ["bp", None],
    "message_tol": [-1, np.nan],
    "max_sweeps": [0, 1.5],
    "n_states": [0, 1.5],
    "n_init": [0, None],
    "n_hidden": [-1, 1.5],
    "three_way": ["yes"],
    "coupling_penalty": [-1, np.nan],
    "max_exact_labels": [-1, 21],
    "learning_rate": [0, np.inf],
    **{name: [0, 1.5] for name in ["batch_size", "cd_steps", "n_chains", "n_epochs", "n_sweeps"]},
}


def test_every_estimator_has_an_adapter():
    exported = [getattr(skcrf, name) for name in skcrf.__all__]
    estimators = {item for item in exported if inspect.isclass(item) and hasattr(item, "fit")}
    estimators.remove(skcrf.SpanTagger)  # it wraps another, and has a suite of its own
    estimators.remove(skcrf.TableClassifier)  # and so does this one
    assert {type(adapter.prototype) for adapter in ALL} == estimators


def test_bad_parameters(adapter):
    data = adapter.data(4)
    for name in adapter.prototype.get_params(deep=False).keys() - {"cv"}:  # folds check that one
        for value in BAD[name]:
            with pytest.raises(ValueError, match=f"{name} must be .+, found"):
                adapter.new(**{name: value}).fit(*data)
                pytest.fail(f"{name} may be {value!r}")


def test_numpy_scalars_as_parameters(adapter):
    X, y = adapter.data()
    settings = {"c1": np.float32(0.5), "alpha": np.float32(0.5), "max_iter": np.int64(99)}
    settings["n_jobs"] = np.int8(2)
    plain = adapter.new(**{name: value.item() for name, value in settings.items()})
    assert_same_marginals(adapter.new(**settings).fit(X, y), plain.fit(X, y), X)


def test_a_fit_is_silent_and_keeps_the_parameters(estimator, adapter, capsys):
    before = estimator.get_params()
    assert estimator.fit(*adapter.data()) is estimator
    assert estimator.get_params() == before
    assert capsys.readouterr() == ("", "")


def test_a_second_fit_forgets_the_first(adapter, fitted):
    X, y = adapter.convert(*make_arrays(seed=1))
    assert_same_marginals(fitted.fit(X, y), adapter.new().fit(X, y), X)


@iterating
def test_stopping_short_warns_at_the_callers_line(adapter):
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        model = adapter.new(max_iter=2).fit(*adapter.data())
    assert model.n_iter_ == 2
    assert caught[0].filename == __file__


def test_a_warning_passes_through_a_pipeline_to_the_callers_line():
    with pytest.warns(ConvergenceWarning) as caught:
        make_pipeline("passthrough", CRFClassifier(max_iter=1)).fit(*make_arrays())
    assert caught[0].filename == __file__


def assert_weights_equal_repeats(estimator, X, y):
    weights = np.arange(len(X)) % 4
    copies = np.repeat(np.arange(len(X)), weights)
    weighted = clone(estimator).fit(X, y, sample_weight=weights)
    repeated = estimator.fit(take(X, copies), take(y, copies))
    assert_same_marginals(weighted, repeated, X, atol=1e-6)
    if hasattr(weighted, "objective_"):
        assert weighted.objective_ == pytest.approx(repeated.objective_, rel=1e-9)
    if hasattr(weighted, "state_features_"):
        assert weighted.state_features_ == pytest.approx(repeated.state_features_, abs=1e-4)
    assert weighted.score(X, y, weights) == pytest.approx(
        weighted.score(take(X, copies), take(y, copies))
    )


@only(lambda adapter: not adapter.is_stacked)  # Repeats would fall into other folds.
@pytest.mark.parametrize("c1", [0, 0.3])
def test_integer_weights_equal_repeated_samples(adapter, data, c1):
    assert_weights_equal_repeats(adapter.new(c1=c1, c1s=[c1], tol=0, **adapter.convex), *data)


@only(lambda adapter: adapter.make is make_dicts and not adapter.is_stacked)
def test_a_weight_of_zero_leaves_out_features_and_labels(adapter):
    X, y = make_dicts()
    X[0], y[0] = [{"w": "left out"}], ["Z"]
    model = adapter.new(tol=0, **adapter.convex)
    assert_weights_equal_repeats(model, *adapter.convert(X, y))
    assert model.classes_.tolist() == ["A", "B", "C"]


def test_editing_what_a_model_reports_does_not_change_it(adapter, fitted):
    X, _ = adapter.data()
    expected = marginals(fitted, X)
    names = [name for name in dir(type(fitted)) if name.endswith("_") and name[0] != "_"]
    for name in names:
        value = getattr(fitted, name, None)
        if isinstance(value, np.ndarray):
            before = value.copy()
            with suppress(ValueError):  # a copy may be written to
                value[...] = 7
            assert_array_equal(getattr(fitted, name), before, err_msg=name)
        elif isinstance(value, Mapping):
            before = dict(value)
            with suppress(TypeError):
                value.clear()
            assert getattr(fitted, name) == before
    if hasattr(fitted, "state_features_"):
        with pytest.raises(TypeError, match="read-only"):
            fitted.state_features_.clear()
    assert {"coef_", "means_", "scale_"} & set(names)
    assert_array_equal(marginals(fitted, X), expected)


def test_a_failed_fit_leaves_the_earlier_model(adapter, fitted):
    before = pickle.dumps(fitted)
    X = [np.array([[1, 2], [3, np.nan]])] * 2
    with pytest.raises(ValueError, match=r"(?i)nan"):
        fitted.fit(*adapter.convert(X, [["X", "Y"]] * 2))
    assert pickle.dumps(fitted) == before


def fit_until(last_call, estimator, X, y):
    """Fit, and return how many calls the package made. Ctrl-C comes at the given one."""
    calls = count()

    def watch(frame, event, _):
        is_ours = frame.f_globals.get("__name__", "").startswith("skcrf")
        may_swallow = frame.f_code.co_flags & inspect.CO_GENERATOR  # if it is being discarded
        if event == "call" and is_ours and not may_swallow and next(calls) == last_call:
            raise KeyboardInterrupt

    earlier = sys.getprofile()
    sys.setprofile(watch)
    try:
        estimator.fit(X, y)
    finally:
        sys.setprofile(earlier)
    return next(calls)


def test_an_interrupted_fit_leaves_the_earlier_model(adapter, fitted):
    data, before = adapter.data(seed=1), pickle.dumps(fitted)
    n_calls = fit_until(None, adapter.new(), *data)
    for share in (0.1, 0.3, 0.5, 0.7, 0.9):
        with pytest.raises(KeyboardInterrupt):
            fit_until(int(share * n_calls), fitted, *data)
        assert pickle.dumps(fitted) == before


@iterating
def test_a_warning_raised_as_an_error_leaves_the_earlier_model(adapter):
    model = adapter.new(warm_start=True).fit(*adapter.data()).set_params(max_iter=1)
    before = pickle.dumps(model)
    with pytest.raises(ConvergenceWarning):
        model.fit(*adapter.data(seed=1))
    assert pickle.dumps(model) == before


@having("n_jobs")
def test_threads_reach_the_same_optimum(adapter):
    X, y = adapter.data()
    expected = adapter.new(tol=1e-12).fit(X, y)
    for n_jobs in (2, -1, 64):
        threaded = adapter.new(n_jobs=n_jobs, tol=1e-12).fit(X, y)
        assert_same_marginals(threaded, expected, X, atol=1e-5)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_ends_training_and_leaves_the_earlier_model(monkeypatch, n_jobs):
    model = CRFClassifier(n_jobs=n_jobs, warm_start=True).fit(*make_dicts())
    before, counts_in_lanes, calls = pickle.dumps(model), losses.counts_in_lanes, []

    def interrupting(*arguments, **options):
        calls.append(marker := object())
        if calls.index(marker) == 10:
            signal.raise_signal(signal.SIGINT)
        return counts_in_lanes(*arguments, **options)

    monkeypatch.setattr(losses, "counts_in_lanes", interrupting)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs have none
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*make_dicts(seed=1))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(calls) <= 11 + n_jobs
    assert pickle.dumps(model) == before


def test_prediction_from_many_threads(adapter, fitted):
    batches = [adapter.data(60, seed=seed)[0] for seed in range(8)] * 4
    shared = pickle.loads(pickle.dumps(fitted))  # nothing is cached yet
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda X: (predictions(shared, X), marginals(shared, X)), batches))
    for X, (labels, proba) in zip(batches, results, strict=True):
        assert labels == predictions(fitted, X)
        assert_array_equal(proba, marginals(fitted, X))


def test_fits_on_many_threads(adapter, estimator, fitted):
    X, y = adapter.data()
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: clone(estimator).fit(X, y), range(4)):
            assert_same_marginals(model, fitted, X)


def test_read_only_memory_mapped_input(adapter, tmp_path):
    X, y = make_arrays(lengths=[4])
    X, y = adapter.convert(np.array(X) + 10, y)
    joblib.dump(X, tmp_path / "X")
    mapped = joblib.load(tmp_path / "X", mmap_mode="r")
    expected = marginals(adapter.new().fit(X, y), X)
    assert_array_equal(marginals(adapter.new().fit(mapped, y), mapped), expected)


def test_weights_do_not_depend_on_the_hash_seed():
    code = """
from tests.estimators.adapters import ALL
from tests.estimators.helpers import marginals
for adapter in ALL:
    X, y = adapter.make()
    if isinstance(X[0][0], dict):
        X = [[{**t, "set": {t["w"], t["noise"], "a", "b"}} for t in x] for x in X]
    X, y = adapter.convert(X, y)
    model = adapter.new(n_jobs=2).fit(X, y)
    print(adapter, marginals(model, X).tolist(), getattr(model, "state_features_", None))
"""
    first, second = (run_python(code, PYTHONHASHSEED=seed).splitlines() for seed in "12")
    assert first == second
    assert len(first) == len(ALL)
