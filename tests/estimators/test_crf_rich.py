"""What edge features, constraints and class weights are for, and what they refuse."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf import ANY, CRFClassifier
from skcrf.metrics import flat_precision_score, flat_recall_score
from tests.estimators.helpers import (
    as_tags,
    assert_same_marginals,
    logistic_regression,
    make_arrays,
    make_dicts,
)


def test_only_edge_features_learn_a_label_that_flips_on_a_cue():
    cues = np.random.default_rng(0).integers(2, size=(60, 12))
    X, y = [[{"cue": str(c)} for c in [2, *row]] for row in cues], np.pad(cues, [(0, 0), (1, 0)])
    y = y.cumsum(axis=1) % 2

    def accuracy(**settings):
        return CRFClassifier(**settings).fit(X[:30], y[:30]).score(X[30:], y[30:])

    assert accuracy(edge_features=["cue"]) == 1
    assert max(accuracy(), accuracy(order=2)) < 0.75


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_edge_features_need_no_table_per_token():
    n_tokens, n_labels, rng = 3000, 60, np.random.default_rng(0)
    X, y = [rng.normal(size=(n_tokens, 2))], [rng.integers(n_labels, size=n_tokens)]
    tracemalloc.start()
    try:
        model = CRFClassifier(edge_features="all", max_iter=1).fit(X, y)
        for ask in (model.predict, model.predict_proba, model.entropy, model.sample):
            ask(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * n_tokens * n_labels**2 / 3


def test_class_weight_trades_precision_for_recall():
    (X, y), (X_new, y_new) = make_arrays(100), make_arrays(300, seed=1)
    models = [CRFClassifier(class_weight={"A": w}).fit(X, y) for w in (0.2, 1, 5)]
    for metric, sign in [(flat_recall_score, 1), (flat_precision_score, -1)]:
        scores = [metric(y_new, m.predict(X_new), labels=["A"], average="micro") for m in models]
        assert (sign * np.diff(scores) > 0).all()


@pytest.mark.parametrize("weight", [1, 3])
def test_equal_class_weights_favour_no_label(weight):
    X, y = make_dicts()
    model = CRFClassifier(class_weight=dict.fromkeys("ABC", weight)).fit(X, y)
    expected = CRFClassifier().fit(X, y, sample_weight=[weight] * len(X))
    assert_same_marginals(model, expected, X, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"constraints": "bio"}, ["O", "O", "I-X"], r"y\[1\]\[2\].*'I-X' after 'O'.*convert_tags"),
        ({"constraints": "bio"}, ["I-X", "O", "O"], r"y\[1\]\[0\].*'I-X' first"),
        ({"constraints": "bilou"}, ["O", "O", "B-X"], r"y\[1\]\[2\].*'B-X' last"),
        ({"constraints": [("O", "O")]}, ["O", "O", "A"], r"y\[1\]\[2\].*allow that step"),
        ({"constraints": [("O", "O"), ("A", "A")]}, ["O", ANY, "A"], r"both y\[1\] and"),
        ({"constraints": "observed"}, ["A", ANY, "O"], "List the allowed pairs"),
        ({"edge_features": ["typo"]}, "OOA", "typo"),
        ({"class_weight": {"Z": 2}}, "OOA", "class_weight has the label 'Z'"),
        ({"solver": "cg", "c1": 1}, "OOA", "'cg' cannot use c1"),
        ({"solver": "iterative-scaling", "c1": 1}, "OOA", "cannot use c1"),
        ({"solver": "iterative-scaling"}, ["O", ANY, "A"], r"y\[1\]\[1\] is a partial"),
        ({"solver": "perceptron", "c2": 0.5}, "OOA", "cannot use c2"),
        ({"solver": "perceptron", "class_weight": "balanced"}, "OOA", "cannot use class_weight"),
    ],
)
def test_refusals_in_training(settings, labels, message):
    with pytest.raises(ValueError, match=message):
        CRFClassifier(**settings).fit([[{"w": "a"}] * 3] * 2, [["O"] * 3, list(labels)])


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (["O", "I-X"], r"X\[1\] that agree with known\[1\].*skcrf.ANY"),
        (["O", {"O", "B-Y"}], r"known\[1\]\[1\] is"),
        (["O"], r"known\[1\] has 1 labels"),
    ],
)
def test_impossible_known_labels(known, message):
    X, y = make_dicts(lengths=[2])
    model, known = CRFClassifier(constraints="bio").fit(X, as_tags(y)), [[ANY, ANY], known]
    for method in ("predict", "predict_proba", "predict_spans", "sample", "entropy"):
        with pytest.raises(ValueError, match=message):
            getattr(model, method)(X[:2], known=known)
    with pytest.raises(ValueError, match=message):
        model.predict_nbest(X[:2], 2, known=known)


def test_empty_sequences_among_others():
    X, y = make_dicts()
    X, y = [[], *X, []], [[], *as_tags(y), []]
    model = CRFClassifier(order=2, edge_features="all", constraints="bio").fit(X, y)
    assert model.predict(X, known=y) == y
    assert model.predict_nbest(X, 2)[0] == [([], 0)]
    assert model.sample(X, 2)[-1] == [[], []]
    assert model.predict_spans(X)[0] == []
    assert model.entropy(X)[0] == model.log_likelihood(X, y)[0] == 0


def test_class_weight_on_sequences_of_one_token_is_weighted_logistic_regression():
    X, y = make_arrays(150, lengths=[1])
    weights = {"A": 0.5, "B": 4, "C": 1.5}
    model = CRFClassifier(class_weight=weights, tol=1e-12).fit(X, y)
    peer = logistic_regression(2, class_weight=weights)
    assert_allclose(model.coef_, peer.fit(np.concatenate(X), np.ravel(y)).coef_, atol=1e-4)


@pytest.mark.parametrize("is_partial", [False, True])
@pytest.mark.parametrize("lengths", [[7, 2, 9], [5], [1, 0, 6]], ids=str)
@pytest.mark.parametrize("edge_features", [None, ["noise"]], ids=str)
@pytest.mark.parametrize("order", [1, 2])
def test_class_weight_has_the_stated_objective(order, edge_features, lengths, is_partial):
    X, y = make_dicts(10, lengths=lengths)
    weights = {"A": 0.5, "B": 4, "C": 1.5}
    if is_partial:
        vague = {1: ANY, 4: frozenset("BC")}
        y = [[vague.get(t, label) for t, label in enumerate(row)] for row in y]
    model = CRFClassifier(class_weight=weights, order=order, edge_features=edge_features).fit(X, y)
    least = weights | {ANY: 0.5, frozenset("BC"): 1.5}
    expected, below = 0, 0
    for level in sorted(weights.values()):
        others = [[ANY if least[label] >= level else label for label in row] for row in y]
        given_others = model.log_likelihood(X, y) - model.log_likelihood(X, others)
        expected, below = expected - (level - below) * given_others.sum(), level
    tables = [model.coef_, model.start_, model.end_, model.transitions_]
    tables += [list(getattr(model, "edge_features_", {}).values()), getattr(model, "triples_", 0)]
    penalty = sum(np.sum(np.square(table)) for table in tables)
    assert model.objective_ == pytest.approx(expected + penalty, rel=1e-10)
