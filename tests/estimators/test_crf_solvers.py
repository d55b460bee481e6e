"""The solvers, and early stopping."""

import numpy as np
import pytest
import sklearn
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skcrf import ANY, CRFClassifier
from skcrf.features import PerToken
from tests.estimators.helpers import (
    as_tags,
    assert_same_marginals,
    make_arrays,
    make_dicts,
    partly_hidden,
)
from tests.estimators.reference import objective

RICH = {"order": 2, "edge_features": ["size"], "constraints": "bio"}
each_form = pytest.mark.parametrize("settings", [{}, RICH], ids=["plain", "rich"])


def small_problem():
    X, y = make_dicts(8, lengths=(1, 3, 2))
    return [[{**t, "size": abs(t["size"]) / 3} for t in x] for x in X], as_tags(y)


@each_form
@pytest.mark.parametrize("solver", ["sgd", "cg", "iterative-scaling"])
def test_the_likelihood_solvers_reach_one_optimum(solver, settings):
    X, y = small_problem()
    best = CRFClassifier(tol=1e-10, **settings).fit(X, y)
    model = CRFClassifier(solver=solver, random_state=0, **settings).fit(X, y)
    assert model.objective_ == pytest.approx(objective(model, X, y), rel=1e-9)
    assert model.objective_ == pytest.approx(best.objective_, rel=model.tol)


def test_sgd_finds_the_zeros_of_c1():
    X, y = small_problem()
    sgd, lbfgs, dense = (
        CRFClassifier(solver=solver, c1=c1, tol=1e-7, random_state=0).fit(X, y).state_features_
        for solver, c1 in [("sgd", 0.4), ("lbfgs", 0.4), ("lbfgs", 0)]
    )
    assert set() < sgd.keys() == lbfgs.keys() < dense.keys()


@pytest.mark.parametrize("solver", ["sgd", "perceptron"])
def test_random_state(solver):
    first, same, other = (
        CRFClassifier(solver=solver, tol=1e-2, random_state=seed).fit(*small_problem())
        for seed in (0, 0, 1)
    )
    assert first.state_features_ == same.state_features_ != other.state_features_


@each_form
@pytest.mark.parametrize("hide", [list, partly_hidden])
def test_the_perceptron_separates_separable_data(settings, hide):
    y = as_tags(make_dicts(15)[1])
    X = [[{"w": label, "size": 0.5} for label in row] for row in y]
    model = CRFClassifier(solver="perceptron", random_state=0, **settings).fit(X, hide(y))
    assert model.objective_ == 0
    assert model.score(X, hide(y)) == 1


@pytest.mark.parametrize("solver", ["lbfgs", "sgd", "cg", "perceptron"])
def test_early_stopping_keeps_the_best_iterate(solver):
    X_val, y_val = make_dicts(seed=1)
    y_val = partly_hidden(y_val)
    model = CRFClassifier(solver=solver, c2=0, early_stopping=True, n_iter_no_change=2)
    model.set_params(random_state=0).fit(*make_dicts(15), X_val=X_val, y_val=y_val)
    scores, found = model.validation_scores_, model.score(X_val, y_val)
    if solver != "perceptron":
        found = model.log_likelihood(X_val, y_val).sum() / sum(map(len, y_val))
    assert found == pytest.approx(scores.max())
    assert len(scores) == model.n_iter_ == scores.argmax() + 3


def test_early_stopping_on_a_share_beats_overfitting():
    (X, y), new = make_dicts(40), make_dicts(100, seed=1)
    model = CRFClassifier(c2=1e-4, early_stopping=0.3, random_state=0)
    stopped = model.fit(X, y).log_likelihood(*new).sum()
    assert model.fit(X, y).log_likelihood(*new).sum() == stopped
    assert model.set_params(early_stopping=False).fit(X, y).log_likelihood(*new).sum() < stopped
    assert not hasattr(model, "validation_scores_")


def test_early_stopping_holds_out_only_sequences_with_labels():
    X, y = make_dicts(100)
    y = y[:10] + [[ANY] * len(row) for row in y[10:]]
    for seed in range(3):
        model = CRFClassifier(early_stopping=0.02, random_state=seed).fit(X, y)
        assert model.validation_scores_.max() < 0


@pytest.mark.parametrize("solver", ["lbfgs", "perceptron"])
def test_early_stopping_holds_out_stretches_of_one_recording(solver):
    """Each token has a feature of its own, so a model knows just those that it trained on."""
    labels = [t // 5 % 2 for t in range(400)]
    x = [{"t": str(t), "hint": str(label)} for t, label in enumerate(labels)]
    model = CRFClassifier(early_stopping=True, random_state=0).fit([[], x], [[], labels])
    held = [t for t in range(400) if f"t={t}" not in model.feature_names_]
    assert len(held) == 40
    assert len({t // 20 for t in held}) == 2
    assert model.set_params(solver=solver).fit([x], [labels], [2.0]).predict([x]) == [labels]
    assert len(model.validation_scores_) == model.n_iter_


@pytest.mark.parametrize(
    ("scheme", "span"), [("bio", ["B-X", *["I-X"] * 5]), ("bilou", ["B-X", *["I-X"] * 4, "L-X"])]
)
def test_one_recording_is_cut_only_where_the_constraints_allow(scheme, span):
    tags = [*span, "O"] * 61
    x = [[tag] for tag in tags]
    model = CRFClassifier(early_stopping=True, constraints=scheme, random_state=0).fit([x], [tags])
    assert np.isfinite(model.objective_)
    assert model.predict([x]) == [tags]


def test_validation_labels_must_obey_the_constraints():
    X, y = small_problem()
    model = CRFClassifier(constraints="bio", early_stopping=True)
    with pytest.raises(ValueError, match=r"y_val: y\[0\]\[0\] puts 'I-X' first"):
        model.fit(X, y, X_val=X, y_val=[["I-X"], *y[1:]])


def test_validation_data_through_a_pipeline():
    (X, y), (X_val, y_val) = make_arrays(), make_arrays(seed=1)
    X, X_val = ([100 * x + 7 for x in part] for part in (X, X_val))
    with sklearn.config_context(enable_metadata_routing=True):
        crf = CRFClassifier(early_stopping=True).set_fit_request(X_val=True, y_val=True)
        steps = [("scale", PerToken(StandardScaler())), ("crf", crf)]
        pipe = Pipeline(steps, transform_input=["X_val"]).fit(X, y, X_val=X_val, y_val=y_val)
    X, X_val = pipe[0].transform(X), pipe[0].transform(X_val)
    direct = CRFClassifier(early_stopping=True).fit(X, y, X_val=X_val, y_val=y_val)
    assert np.array_equal(crf.validation_scores_, direct.validation_scores_)
    assert_same_marginals(crf, direct, X)


@pytest.mark.parametrize(
    ("early_stopping", "validation", "message"),
    [
        (True, {}, "nothing to hold out"),
        (True, {"X_val": [[["a"]]]}, "go together"),
        (False, {"X_val": [[["a"]]], "y_val": [["A"]]}, "only with early_stopping"),
        (True, {"X_val": [[["a"]]], "y_val": [["A", "B"]]}, "In X_val and y_val"),
        (True, {"X_val": [[["a"]]], "y_val": [[ANY]]}, "nothing to score"),
        (True, {"X_val": [[["a"]]], "y_val": [["unseen"]]}, "nothing to score"),
    ],
)
def test_early_stopping_refusals(early_stopping, validation, message):
    with pytest.raises(ValueError, match=message):
        CRFClassifier(early_stopping=early_stopping).fit(
            [[["a"], ["b"]]], [["A", "B"]], **validation
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["lbfgs", "sgd", "cg", "perceptron", "iterative-scaling"])
@pytest.mark.parametrize("value", [True, 2.5])
def test_an_edge_feature_may_be_absent_from_whole_blocks(solver, value):
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=(3000, 10))
    X = [[{"word": str(word)} for word in words] for words in y + rng.integers(3, size=y.shape)]
    for tokens, labels in zip(X[:20], y, strict=False):
        tokens[3]["comma"] = value
        labels[2:4] = 0, 1
    crf = CRFClassifier(edge_features=["comma"], solver=solver, max_iter=3, random_state=0)
    assert crf.fit(X, y).edge_features_["comma", 0, 1] > 0
