"""The HMM against naive Bayes, hmmlearn, enumeration and its own samples."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import logsumexp
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB

from skcrf import ANY, HMMClassifier
from skcrf.features import SequenceVectorizer
from tests.estimators.helpers import make_arrays, make_dicts, marginals


def as_strings(table):
    return [[{f"k{i}": str(value) for i, value in enumerate(row)}] for row in table]


def as_lists(table):
    return [[[str(i) for i in np.flatnonzero(row)] * 2] for row in table]


@pytest.mark.parametrize(
    ("peer", "n_values", "form"),
    [
        (CategoricalNB(alpha=0.3), 4, as_strings),
        (BernoulliNB(alpha=0.3), 2, as_lists),
        (BernoulliNB(alpha=0.3), 2, lambda table: table[:, None]),
        (GaussianNB(var_smoothing=0), 5, lambda table: table[:, None]),
        (GaussianNB(var_smoothing=0), 5, lambda table: [sparse.csr_array([row]) for row in table]),
    ],
)
def test_length_one_is_naive_bayes(peer, n_values, form):
    rng = np.random.default_rng(0)
    table, y, weights = rng.integers(n_values, size=(90, 4)), rng.choice(3, 90), rng.random(90)
    model = HMMClassifier(alpha=0.3, var_smoothing=1e-15).fit(form(table), y[:, None], weights)
    peer.fit(table, y, weights)
    assert_allclose(marginals(model, form(table)), peer.predict_proba(table), atol=1e-12)
    joint = peer.predict_joint_log_proba(table)[np.arange(90), y]
    assert_allclose(model.joint_log_likelihood(form(table), y[:, None]), joint, rtol=1e-12)


def test_steps_are_counted_and_smoothed():
    y = [list("AAB"), list("ABB"), list("BB")]
    model = HMMClassifier(order=2, transition_smoothing=2).fit([[{}] * len(row) for row in y], y)
    shares = np.array([3, 5]) / 8
    after_a, after_b = ([1, 2] + 2 * shares) / 5, ([0, 2] + 2 * shares) / 4
    assert_allclose(np.exp(model.start_), ([2, 1] + 2 * shares) / 5)
    assert_allclose(np.exp(model.transitions_), [after_a, after_b])
    triples = [[([0, 1] + 2 * after_a) / 3, ([0, 1] + 2 * after_b) / 3], [after_a, after_b]]
    assert_allclose(np.exp(model.triples_), triples)


def test_a_missing_key_is_an_outcome_only_if_training_had_it():
    X = [[{"always": "a", "often": "b"}], [{"always": "c"}], [{"always": "c"}]]
    model = HMMClassifier(alpha=1).fit(X, [[0]] * 3)
    tokens = [{"always": "a", "often": "b"}, {"always": "c"}, {"always": "new", "often": "new"}]
    chances = np.exp(model.joint_log_likelihood([[token] for token in tokens]))
    assert_allclose(chances, [2 / 5 * 2 / 5, 3 / 5 * 3 / 5, 3 / 5 / 8**2])


@pytest.mark.parametrize(
    "token",
    [
        lambda c: {"s": c},
        lambda c: {"s": [c]},
        lambda c: {c: True},
        lambda c: {c: {"s": "x"}},
        lambda c: {"s": c} if c in "cdef" else {},
        lambda c: {c: [1.0]},
        lambda c: [c],
        None,
    ],
)
@pytest.mark.parametrize("read", ["directly", "by its vectorizer", "by another"])
def test_one_model_per_class_classifies(token, read):
    rng = np.random.default_rng(0)

    def draw(letters):
        codes = rng.choice([ord(c) for c in letters], (30, 12))
        if token is None:
            return [sparse.csr_array(np.eye(128)[row]) for row in codes]
        return [[token(chr(code)) for code in row] for row in codes]

    def log_p(letters):
        vectorizer = SequenceVectorizer()
        model = HMMClassifier().fit(vectorizer.fit_transform(draw(letters)), [[0, 1] * 6] * 30)
        direct = model.joint_log_likelihood(X)
        reader = vectorizer if read == "by its vectorizer" else SequenceVectorizer().fit(X)
        given = X if read == "directly" else reader.transform(X)
        assert_allclose(model.joint_log_likelihood(given), direct, rtol=1e-12)
        return direct

    X = draw("abcd")
    assert (log_p("abcd") > log_p("abef")).all()


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, n: rng.poisson(0.01, n),
        lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.01),
        lambda rng, n: 5 + rng.poisson(0.01, n) + 1e-6 * rng.normal(size=n),
        lambda rng, n: np.where(rng.random(n) < 0.01, 1, -1),
        lambda rng, n: rng.normal(size=n) * np.where(rng.random(n) < 0.03, 1e9, 1),
    ],
)
def test_a_nearly_constant_feature_does_not_outweigh_the_words(noise):
    rng = np.random.default_rng(0)
    y = rng.integers(20, size=2000)
    X = [[{"w": str(a), "n": b}] for a, b in zip(y, noise(rng, len(y)).tolist(), strict=True)]
    assert HMMClassifier().fit(X[:1000], y[:1000, None]).score(X[1000:], y[1000:, None]) > 0.98


def test_a_pile_has_its_counted_probability_and_is_drawn():
    rng = np.random.default_rng(0)
    X = np.r_[np.zeros(180), rng.normal(10, 1, 20)].reshape(-1, 1, 1)
    model = HMMClassifier(alpha=1).fit(X, [["dry"]] * 100 + [["wet"]] * 100)
    model = pickle.loads(pickle.dumps(model))
    at_zero = np.exp(model.joint_log_likelihood([[[0.0]]] * 2, [["dry"], ["wet"]]))
    assert_allclose(at_zero, [101 / 102 / 2, 81 / 102 / 2], rtol=1e-12)
    grid = np.arange(0.005, 20, 0.01)
    rest = np.exp(model.joint_log_likelihood(grid.reshape(-1, 1, 1))).sum() * 0.01
    assert_allclose(at_zero.sum() + rest, 1, atol=1e-6)
    drawn = np.concatenate(list(model.generate([1] * 4000, random_state=0)[0]))
    assert_allclose([np.mean(drawn == 0), drawn[drawn != 0].mean()], [0.892, 10], rtol=0.02)


@pytest.mark.parametrize("form", [lambda a: {"a": a}, lambda a: [a]])
@pytest.mark.parametrize(("unit", "others"), [(1, [0, 1]), (10, [1, 1]), (10, [0, 0])])
def test_a_number_that_a_class_never_saw_counts_against_it(unit, others, form):
    def read(values):
        tokens = [form(float(value)) for value in values]
        return [tokens if isinstance(tokens[0], dict) else np.array(tokens)]

    own, other = (
        HMMClassifier().fit(read(values) * 10, [[0] * 6] * 10)
        for values in (unit * np.arange(6), others * 3)
    )
    query = read([4 * unit] * 3)
    assert own.joint_log_likelihood(query) > other.joint_log_likelihood(query)


def test_a_new_number_costs_what_an_unseen_symbol_does():
    model = HMMClassifier().fit([[{"a": 1, "w": ["x"]}, {"a": 0, "w": ["y"]}]], [["A", "B"]])
    tokens = {"a": 4}, {"a": 1, "w": ["new"]}, {"w": ["x", "x"]}, {"w": ["x"]}
    values = model.joint_log_likelihood([[token] for token in tokens])
    assert_allclose(values[::2], values[1::2], rtol=1e-12)


def log_joint(model, x, path):
    names, value = model.indicator_names_.tolist(), model.start_[path[0]]
    for t, (token, label) in enumerate(zip(x, path, strict=True)):
        shown = [names.index(f"{key}={token[key]}") for key in ("w", "upper", "noise")]
        value += model.indicator_log_prob_[label, shown].sum()
        spread = model.variances_[label, 0] ** 0.5
        value -= ((token["size"] - model.means_[label, 0]) / spread) ** 2 / 2
        value -= np.log(spread * np.sqrt(2 * np.pi))
        if t > 1 and model.order == 2:
            value += model.triples_[path[t - 2], path[t - 1], label]
        elif t:
            value += model.transitions_[path[t - 1], label]
    return value


@pytest.mark.parametrize("order", [1, 2])
def test_against_enumeration(order):
    X, y = make_dicts()
    model = HMMClassifier(order=order, alpha=3).fit(X, y)
    for x in X[:5]:
        paths = np.array(list(product(range(3), repeat=len(x))))
        joint, named = np.array([log_joint(model, x, p) for p in paths]), model.classes_[paths]
        assert_allclose(model.joint_log_likelihood([x] * len(paths), named), joint)
        assert_allclose(model.joint_log_likelihood([x, []]), [logsumexp(joint), 0])
        partial = model.joint_log_likelihood([x], [["B"] + [ANY] * (len(x) - 1)])
        assert_allclose(partial, logsumexp(joint[paths[:, 0] == 1]))
        assert model.predict([x]) == [named[joint.argmax()].tolist()]
        expected = np.tensordot(np.exp(joint - logsumexp(joint)), np.eye(3)[paths], 1)
        assert_allclose(marginals(model, [x]), expected, atol=1e-12)


@pytest.mark.parametrize("kind", ["gaussian", "categorical"])
def test_against_hmmlearn(kind):
    hmm = pytest.importorskip("hmmlearn.hmm")
    X, y = make_arrays() if kind == "gaussian" else make_dicts()
    if kind == "gaussian":
        model, peer, flat = HMMClassifier().fit(X, y), hmm.GaussianHMM(3), np.vstack(X)
        peer.means_, peer.covars_ = model.means_, model.variances_
    else:
        X = [[{"w": token["w"]} for token in x] for x in X]
        model, peer = HMMClassifier().fit(X, y), hmm.CategoricalHMM(3)
        peer.emissionprob_, names = np.exp(model.indicator_log_prob_), list(model.indicator_names_)
        flat = np.array([[names.index(f"w={token['w']}")] for x in X for token in x])
    peer.startprob_, peer.transmat_ = np.exp(model.start_), np.exp(model.transitions_)
    lengths, predicted = list(map(len, X)), model.predict(X)
    best, path = peer.decode(flat, lengths)
    assert model.classes_[path].tolist() == [label for row in predicted for label in row]
    assert_allclose(model.joint_log_likelihood(X, predicted).sum(), best)
    assert_allclose(model.joint_log_likelihood(X).sum(), peer.score(flat, lengths))
    assert_allclose(marginals(model, X), peer.predict_proba(flat, lengths), atol=1e-10)


def test_training_on_generated_data_gives_the_model_back():
    X, y = make_dicts()

    def rich(t):
        extra = {"big": t["size"] > 1, "rare": t["noise"] if t["size"] > 0 else None}
        return {"w": t["w"], "in": extra, "tags": [t["w"], t["noise"]], "v": [t["size"], 1.0]}

    model = HMMClassifier(order=2, alpha=1).fit([list(map(rich, x)) for x in X], y)
    drawn = model.generate([4] * 4000, random_state=0)
    assert {type(token["w"]) for x in drawn[0] for token in x} == {str}
    again = HMMClassifier(order=2).fit(*drawn)
    columns = [list(again.indicator_names_).index(name) for name in model.indicator_names_]
    found = np.exp(again.indicator_log_prob_[:, columns])
    assert_allclose(found, np.exp(model.indicator_log_prob_), atol=0.03)
    assert_allclose(np.exp(again.start_), np.exp(model.start_), atol=0.03)
    assert_allclose(np.exp(again.triples_), np.exp(model.triples_), atol=0.1)
    assert_allclose(again.means_, model.means_, atol=0.06)
    assert_allclose(again.variances_, model.variances_, rtol=0.1)


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        (np.asarray, np.ndarray),
        (sparse.csr_array, sparse.csr_array),
        (lambda x: pd.DataFrame(x, columns=list("abcd")), list),
        (lambda x: [[str(i) for i in np.flatnonzero(row > 0)] for row in x], list),
    ],
)
def test_generated_data_can_be_read_back(form, kind):
    X, y = make_arrays()
    model = HMMClassifier().fit([form(x * [0, 1, 1, 1]) for x in X], y)
    X, y = model.generate([200, 0, 1], random_state=0)
    assert ([type(x) for x in X], list(map(len, y))) == ([kind] * 3, [200, 0, 1])
    matched, mismatched = model.joint_log_likelihood([X[0], X[0][::-1]], [y[0]] * 2)
    assert matched > mismatched + 10
    assert model.generate([200, 0, 1], random_state=0)[1] == y
    assert model.generate([]) == ([], [])


def test_the_origin_and_the_unit_of_a_column_do_not_matter():
    X, y = make_arrays()
    moved = [np.c_[x * [1e30, 1e-30, 1, 1] + [0, 0, 1e9, 0], np.full(len(x), 0.1)] for x in X]
    expected, model = marginals(HMMClassifier().fit(X, y), X), HMMClassifier().fit(moved, y)
    assert_allclose(marginals(model, moved), expected, atol=1e-5)
    huge = [x * [1, 1, 1, 1, 1e308] for x in moved]  # in the constant column, which says nothing
    assert_allclose(marginals(model, huge), expected, atol=1e-5)
    assert np.isfinite(model.joint_log_likelihood(huge)).all()


def test_two_strings_under_a_key_that_had_one_both_count():
    X = [[{"w": "a"}, {"w": "b"}, {}], [{"w": "a"}, {}, {}]]
    model = HMMClassifier().fit(X, [["A", "B", "B"], ["A", "A", "B"]])
    found = model.joint_log_likelihood([[{"w": ["a", "b"]}]] * 2, [["A"], ["B"]])
    assert_allclose(found, model.start_ + model.indicator_log_prob_.sum(axis=1))


def test_the_flags_in_a_missing_vector_are_left_out():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(20, 3)).tolist()
    words = [[{"w": str(rng.integers(3))} for _ in labels] for labels in y]
    X = [[token | {"v": np.r_[rng.normal(), rng.integers(2)]} for token in x] for x in words]
    expected = HMMClassifier().fit(words, y).joint_log_likelihood(words, y)
    assert_allclose(HMMClassifier().fit(X, y).joint_log_likelihood(words, y), expected)


def test_a_long_table_scores_as_its_array_does():
    rng = np.random.default_rng(0)
    array = rng.normal(size=(5000, 40))
    y = [rng.integers(3, size=5000).tolist()]
    frame = pd.DataFrame(array).add_prefix("x")
    [expected] = HMMClassifier().fit([array], y).predict_proba([array])
    [found] = HMMClassifier().fit([frame], y).predict_proba([frame])
    assert_allclose(found, expected)


def test_a_variance_of_zero_is_smoothed():
    model = HMMClassifier(var_smoothing=0.25).fit([[{"v": 4.0}], [{}]], [["A"], ["B"]])
    expected = np.log(0.5) + stats.norm(4, 1).logpdf(2.5)
    assert_allclose(model.joint_log_likelihood([[{"v": 2.5}]], [["A"]]), expected)


def test_refusals():
    X, y = make_dicts()
    for lengths in (3, [-1], [1.5], "12", [[1], [1, 2]]):
        with pytest.raises(ValueError, match="lengths must be"):
            HMMClassifier().fit(X, y).generate(lengths)
    with pytest.raises(ValueError, match="'k' had values of several types"):
        HMMClassifier().fit([[{"k": "a"}, {"k": 2}]], [["A", "B"]]).generate([1])
