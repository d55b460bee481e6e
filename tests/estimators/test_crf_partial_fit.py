"""Training in batches."""

import pickle
from itertools import chain

import numpy as np
import pytest
from scipy import sparse

from skcrf import ANY, CRFClassifier
from skcrf.datasets import make_addresses
from skcrf.features import TokenFeaturizer
from tests.estimators.helpers import as_tags, assert_same_marginals, make_arrays, make_dicts

RICH = {"order": 2, "edge_features": "all", "constraints": "bio"}


def make_sparse(*arguments, **options):
    X, y = make_arrays(*arguments, **options)
    return [sparse.csr_array(x * (x > 0)) for x in X], y


def make_far(*arguments, **options):
    X, y = make_arrays(*arguments, **options)
    return [x + 20 for x in X], y


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("settings", [{}, {"c1": 0.3}, RICH], ids=["plain", "c1", "rich"])
@pytest.mark.parametrize("make", [make_dicts, make_arrays, make_sparse, make_far])
def test_batches_come_close_to_a_full_fit(make, settings, first):
    (X, y), (X_new, y_new) = make(120), make(200, seed=1)
    y, y_new, model = as_tags(y), as_tags(y_new), CRFClassifier(**settings)

    def loss(model):
        return -model.log_likelihood(X_new, y_new).mean()

    at_first = loss(getattr(model, first)(X[:20], y[:20]))
    for start in range(20, 120, 20):
        model.partial_fit(X[start : start + 20], y[start : start + 20])
    assert loss(model) < min(at_first, 1.1 * loss(CRFClassifier(**settings).fit(X, y)))


@pytest.mark.parametrize("seed", range(3))
def test_words_are_learned_from_batches_as_well_as_at_once(seed):
    words, y = make_addresses(600, random_state=seed)
    X = TokenFeaturizer().fit_transform(words)
    online = CRFClassifier()
    for start in range(0, 300, 30):
        online.partial_fit(X[start : start + 30], y[start : start + 30])
    whole = CRFClassifier().fit(X[:300], y[:300])
    found, expected = (model.log_likelihood(X[300:], y[300:]).mean() for model in (online, whole))
    assert found == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("solver", ["lbfgs", "sgd", "cg", "iterative-scaling", "perceptron"])
def test_features_and_labels_grow(solver):
    model = CRFClassifier(solver=solver, tol=1e-2, random_state=0)
    batches = [([[{"w": w} for w in row] for row in (p, p[::-1])] * 3) for p in ("mn", "az")]
    labels = [[[t["w"].upper() for t in x] for x in X] for X in batches]
    earlier = dict(model.partial_fit(batches[0], labels[0]).state_features_)
    model.partial_fit(batches[1], labels[1])
    assert model.classes_.tolist() == list("AMNZ")
    assert model.predict(batches[1]) == labels[1]
    assert earlier.items() < model.state_features_.items()


def test_declared_classes():
    X, y = make_dicts()
    model = CRFClassifier().partial_fit(X, y, classes=np.array(list("DCBA")))
    assert model.classes_.tolist() == list("ABCD")
    assert model.predict_proba(X)[0][0].argmin() == 3
    with pytest.raises(ValueError, match="'E', which is not in classes"):
        model.partial_fit(X[:1], [["E"]], classes=list("ABCD"))


@pytest.mark.parametrize("settings", [{}, {"c1": 0.5, **RICH}], ids=["plain", "rich"])
@pytest.mark.parametrize("make", [make_dicts, make_arrays])
def test_a_loaded_model_goes_on_as_the_original_does(make, settings):
    (X, y), (X_next, y_next) = make(), make(seed=1)
    model = CRFClassifier(**settings).fit(X, as_tags(y))
    loaded = pickle.loads(pickle.dumps(model)).partial_fit(X_next, as_tags(y_next))
    assert_same_marginals(loaded, model.partial_fit(X_next, as_tags(y_next)), X)


def test_observed_steps_add_up_and_a_batch_may_lack_an_edge_key():
    model = CRFClassifier(constraints="observed", edge_features=["cue"])
    model.partial_fit([[{"cue": 1}] * 2] * 3, [["B", "C"], ["C", "C"], ["C", "C"]])
    model.partial_fit([[{"w": 1}] * 2], [["A", "B"]])
    assert set(model.transition_features_) == {("B", "C"), ("C", "C"), ("A", "B")}
    assert {name for name, *_ in model.edge_features_} == {"cue"}


def test_a_batch_without_labels_changes_nothing():
    X, y = make_dicts()
    model = CRFClassifier().fit(X, y).partial_fit(X, [[ANY] * len(row) for row in y])
    assert_same_marginals(model, CRFClassifier().fit(X, y), X, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "token", "label", "message"),
    [
        ({}, {"size": np.nan}, "D", "size"),
        ({}, {"new": 1}, 1, "one type"),
        ({"order": 2}, {}, "A", "order or edge_features changed"),
        ({"edge_features": "all"}, {}, "A", "order or edge_features changed"),
        ({"min_freq": 2}, {}, "A", "cannot use min_freq"),
        ({"class_weight": "balanced"}, {}, "A", "cannot use class_weight"),
        ({"early_stopping": True}, {}, "A", "cannot use early_stopping"),
    ],
)
def test_a_failure_leaves_the_model_whole(settings, token, label, message):
    model = CRFClassifier().partial_fit(*make_dicts(8)).set_params(**settings)
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=message):
        model.partial_fit([[token]], [[label]])
    assert pickle.dumps(model) == before


def words_of(batch, n_words):
    """Return sentences of which half the words are new in each batch, and their labels."""
    rng = np.random.default_rng(batch)
    numbers = rng.integers(0, 9, (n_words // 4, 4))
    X = [
        [{"w": f"{n}", "rare": f"{batch * (n % 2)}-{i}-{n}"} for n in row]
        for i, row in enumerate(numbers)
    ]
    return X, [
        ["ABCDE"[(n + rng.integers(2)) % min(3 + batch // 3, 5)] for n in row] for row in numbers
    ]


@pytest.mark.parametrize(
    "settings",
    [{}, {"c1": 0.2}, {"order": 2, "edge_features": ["w"], "constraints": "observed"}],
    ids=["plain", "c1", "rich"],
)
def test_using_a_model_between_small_batches_changes_nothing(settings):
    unused, used = (CRFClassifier(tol=1e-10, **settings).fit(*words_of(0, 800)) for _ in "12")
    for batch in range(1, 10):
        X, y = words_of(batch, 40 if batch == 1 else 8)
        unused.partial_fit(X, y)
        used = pickle.loads(pickle.dumps(used.partial_fit(X, y)))
    assert unused.feature_names_.tolist() == used.feature_names_.tolist()
    assert unused.state_features_ == pytest.approx(used.state_features_, abs=1e-4)
    assert unused.transition_features_ == pytest.approx(used.transition_features_, abs=1e-4)
    assert_same_marginals(unused, used, X, atol=1e-4)


def test_a_batch_leaves_the_weights_of_other_features_and_keys_alone():
    model = CRFClassifier(edge_features=["w"]).fit(*words_of(0, 400))
    states = {key: weight for key, weight in model.state_features_.items() if key[0] != "w=1"}
    edges = dict(model.edge_features_)
    model.set_params(edge_features=["new"]).partial_fit([[{"w": "1", "new": 1}] * 2], [["A", "B"]])
    assert states.items() < model.state_features_.items()
    assert edges.items() < model.edge_features_.items()


def test_a_key_of_strings_and_numbers_takes_either_in_any_batch():
    X, y = words_of(0, 400)
    model = CRFClassifier().fit([*X, [{"w": 2.5}]], [*y, ["A"]])
    for value in "new", 1.5, "newer":
        model.partial_fit([[{"w": value}]], [["B"]])
    assert {"w", "w=new", "w=newer"} < set(model.feature_names_)


def test_a_key_keeps_the_kind_that_a_small_batch_gave_it():
    model = CRFClassifier().fit(*words_of(0, 400)).partial_fit([[{"size": 1.5}]], [["B"]])
    with pytest.raises(TypeError, match="'size' holds strings"):
        model.partial_fit([[{"size": "large"}]], [["B"]])


@pytest.mark.parametrize("c1", [0, 1])
@pytest.mark.parametrize("offset", [5, 20, -1000])
def test_a_column_that_is_constant_in_the_first_batch_is_learned_from_the_next(offset, c1):
    rng = np.random.default_rng(0)

    def batch(n_sequences, spread):
        y = rng.integers(2, size=(n_sequences, 8))
        levels = offset + spread * (3 * y - 1.5 + rng.normal(size=y.shape))
        return [[{"level": level} for level in row] for row in levels], y.tolist()

    model = CRFClassifier(c1=c1).partial_fit(*batch(20, spread=0))
    model = pickle.loads(pickle.dumps(model))
    for _ in range(10):
        model.partial_fit(*batch(5, spread=1))
    # The best rule is right for 93% of the tokens.
    assert model.score(*batch(50, spread=1)) > 0.88


@pytest.mark.parametrize("offset", [20, -50])
def test_a_column_that_comes_late_was_0_before_as_it_is_for_fit(offset):
    rng = np.random.default_rng(0)

    def batch(n_sequences, has_level):
        y = rng.integers(2, size=(n_sequences, 8))
        X = [[{"word": str(label ^ (rng.random() < 0.2))} for label in row] for row in y]
        for tokens, labels in zip(X, y, strict=True):
            for token, label in zip(tokens, labels, strict=True):
                token["level"] = offset + 3 * label + rng.normal() if has_level else None
        return X, y.tolist()

    batches = [batch(20, has_level=False), *(batch(5, has_level=True) for _ in range(10))]
    streamed = CRFClassifier()
    for X, y in batches:
        streamed.partial_fit(X, y)
    whole = CRFClassifier().fit(*(list(chain(*parts)) for parts in zip(*batches, strict=True)))
    # Centred on the late tokens, the column would give all those that lack it one label.
    for X, y in batch(100, has_level=False), batch(100, has_level=True):
        assert streamed.score(X, y) == pytest.approx(whole.score(X, y), abs=0.02)
        assert streamed.score(X, y) > 0.75


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("offset", [0.3, -0.5, 1000])
def test_an_offset_of_the_columns_changes_nothing(offset, first):
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(0, 4, 300)).reshape(60, 5)
    y[:10] = rng.integers(0, 3, (10, 5))
    pixels = rng.random((60, 5, 12)) < rng.uniform(0.2, 0.6, (4, 12))[y]

    def marginals(X):
        model = CRFClassifier(tol=1e-8, all_possible_states=first == "fit")
        getattr(model, first)(list(X[:10]), y[:10])
        for start in range(10, 60, 10):
            model.partial_fit(list(X[start : start + 10]), y[start : start + 10])
        return np.vstack(model.predict_proba(list(X)))

    assert marginals(pixels + offset) == pytest.approx(marginals(pixels + 0.0), abs=0.01)
