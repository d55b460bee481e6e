"""What python-crfsuite, sklearn-crfsuite and our layers must all do. Each test runs on both."""

import copy
import gc
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.metrics import classification_report, f1_score, fbeta_score, make_scorer
from sklearn.model_selection import GridSearchCV

X = [
    [{"a": 1, "zero": 0, "off": False}, {"w": "x"}],
    [{"w": "y", "off": True}, {"a": 2}, ["q", "q"]],
]
Y = [["O", "B"], ["B", "B", "I"]]


@pytest.fixture(params=["", "skcrf.compat."], ids=["peer", "ours"])
def prefix(request):
    return request.param


@pytest.fixture
def low(prefix):
    return import_module(f"{prefix}pycrfsuite")


@pytest.fixture
def high(prefix):
    for name in "metrics", "scorers", "utils":
        import_module(f"{prefix}sklearn_crfsuite.{name}")
    return import_module(f"{prefix}sklearn_crfsuite")


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "model.crfsuite")


def filled(trainer):
    for xseq, yseq in zip(X, Y, strict=True):
        trainer.append(xseq, yseq)
    return trainer


def opened(low, path):
    tagger = low.Tagger()
    tagger.open(path)
    return tagger


@pytest.fixture
def tagger(low, path):
    filled(low.Trainer(params={"c2": 0.1}, verbose=False)).train(path)
    return opened(low, path)


def test_items_are_flattened(low):
    tokens = [
        {"n": 2, "no": False, "s": "é", b"k": b"v", "d": {"e": {"f": 0.5}, "l": ["x"], "t": {"y"}}},
        ["a", b"b"],
        {},
    ]
    sequence = low.ItemSequence(iter(tokens))
    tokens[0]["d"]["l"].append("later")
    assert sequence.items() == [
        {"n": 2, "no": 0, "s:é": 1, "k:v": 1, "d:e:f": 0.5, "d:l:x": 1, "d:t:y": 1},
        {"a": 1, "b": 1},
        {},
    ]
    assert len(sequence) == 3
    assert repr(sequence) == "<ItemSequence of size 3>"


def test_answers_agree_with_enumeration(low, tagger):
    info = tagger.info()
    items = [{"w:y": 1, "off": 1}, {"a": 2}, {"q": 2}]
    paths = list(product("OBI", repeat=3))

    def score(labels):
        pairs = zip(items, labels, strict=True)
        states = [x[a] * info.state_features.get((a, y), 0) for x, y in pairs for a in x]
        return sum(states) + sum(info.transitions.get(labels[i : i + 2], 0) for i in (0, 1))

    p = np.exp(list(map(score, paths)))
    p /= p.sum()
    for xseq in X[1], low.ItemSequence(X[1]), iter(X[1]):
        tagger.set(X[0])
        tagger.marginal("B", 0)
        assert tagger.tag(xseq) == tagger.tag() == list(paths[p.argmax()])
        assert [tagger.probability(list(labels)) for labels in paths] == approx(p, abs=1e-5)
        for label, position in product("OBI", range(3)):
            expected = p @ [labels[position] == label for labels in paths]
            assert tagger.marginal(label, position) == approx(expected, abs=1e-5)
    assert tagger.marginal(b"B", 0) == tagger.marginal("B", 0)
    assert tagger.tag([]) == []


def test_bad_questions(tagger):
    tagger.set(X[0])
    for position in -1, 2:
        with pytest.raises(ValueError):
            tagger.marginal("O", position)
    with pytest.raises(ValueError):
        tagger.probability(["O"])
    with pytest.raises(RuntimeError, match="other"):
        tagger.marginal("other", 0)


def test_opening_and_closing(low, tagger, path):
    content = Path(path).read_bytes()
    for method, source in ("open", path), ("open_inmemory", content):
        own = low.Tagger()
        with getattr(own, method)(source) as entered:
            assert entered is own
            assert own.tag() == []
            assert own.labels() == ["O", "B", "I"]
        with pytest.raises(ValueError):
            own.labels()
    with pytest.raises(FileNotFoundError):
        low.Tagger().open(f"{path}.absent")
    with pytest.raises(ValueError):
        low.Tagger().open(__file__)


def test_parameters(low):
    trainer = low.Trainer("lbfgs", {"c1": "0.5", "feature.possible_states": 1}, False)
    trainer.set_params({"max_iterations": 10.7, "linesearch": "Backtracking"})
    assert trainer.get("c1") == 0.5
    assert trainer.get("feature.possible_states") is True
    assert trainer.get("max_iterations") == 10
    assert trainer.params() == list(trainer.get_params())
    assert "L1" in trainer.help("c1")
    trainer.select("ap")
    assert trainer.get("max_iterations") == 100
    for call in trainer.get, trainer.help, lambda name: trainer.set(name, 1):
        with pytest.raises(ValueError, match="c1"):
            call("c1")


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap"])
def test_each_algorithm_learns_and_stops_silently(high, algorithm, recwarn):
    crf = high.CRF(algorithm=algorithm, max_iterations=2).fit(X * 20, Y * 20)
    assert [own["num"] for own in crf.training_log_.iterations] == [1, 2]
    crf.set_params(max_iterations=None).fit(X * 20, Y * 20)
    # CRFsuite's perceptron shuffles by C's rand(), which no test can seed, and may stop too soon.
    if (high.__name__, algorithm) != ("sklearn_crfsuite", "ap"):
        assert crf.score(X, Y) == 1
    assert set(crf.transition_features_) <= {("O", "B"), ("B", "B"), ("B", "I")}
    assert not recwarn


def test_a_trainer_keeps_copies_and_goes_on(low, path):
    trainer = low.Trainer(verbose=False)
    token = {"first": 1}
    trainer.append([token, {}], ["A", b"B"])
    token["changed"] = 1
    with pytest.raises(ValueError):
        trainer.append([{"refused": 2, "first": 0}], ["A", "B"])
    with pytest.raises(TypeError):
        trainer.append([{"refused": 1}, {"refused": 1, "bad": object()}], ["A", "B"])
    with pytest.raises(TypeError):
        trainer.append([{"refused": 1}], [1])
    trainer.train(path)
    assert list(opened(low, path).info().state_features) == [("first", "A")]
    trainer.append(low.ItemSequence([["second"]]), "B")
    trainer.train(path)
    assert list(opened(low, path).info().state_features) == [("first", "A"), ("second", "B")]
    trainer.clear()
    filled(trainer).train(path)
    trainer.train("")
    assert opened(low, path).labels() == ["O", "B", "I"]


def test_holdout(low, path):
    trainer = filled(low.Trainer(params={"c2": 0.01}, verbose=False))
    trainer.append(X[0], Y[0], group=3)
    trainer.append([{"a": 1, "held": 1}, {"w": "x"}], ["O", "New"], group=3)
    trainer.train(path, holdout=3)
    last = trainer.logparser.last_iteration
    assert last == trainer.logparser.iterations[-1]
    assert last["scores"]["B"] == approx((1, 2, 1, 0.5, 1, 2 / 3), abs=1e-4)
    assert last["scores"]["I"] == (0, 0, 0, None, None, None)
    assert last["scores"]["New"].f1 == 0
    assert last["item_accuracy"] == Fraction(3, 4)
    assert last["instance_accuracy_float"] == 0.5
    assert last["avg_precision"] == approx(1.5 / 4)
    info = opened(low, path).info()
    assert "held" not in info.attributes
    assert "New" in info.labels
    weights = [*info.state_features.values(), *info.transitions.values()]
    assert last["feature_norm"] == approx(np.linalg.norm(weights), abs=1e-4)
    assert last["active_features"] == len(weights) == trainer.logparser.featgen_num_features - 1


def test_subclasses_hear_of_progress(low, path, capsys):
    heard = []

    class Listener(low.Trainer):
        def message(self, message):
            heard.append(message)

    filled(Listener(params={"max_iterations": 2})).train(path)
    assert sum(line.startswith("Loss: ") for line in heard) == 2
    filled(low.Trainer(verbose=False)).train(path)
    assert not capsys.readouterr().out

    class Counter(low.Trainer):
        def on_iteration(self, log, info):
            assert f"Iteration #{info['num']}" in log
            heard.append(self.logparser.last_iteration["num"])

    heard.clear()
    filled(Counter(params={"max_iterations": 2})).train(path)
    assert heard == [1, 2]
    assert "Number of features: 11" in capsys.readouterr().out


def test_a_subclass_feeds_the_log_itself_and_need_not_call_init(low, path):
    class Own(low.Trainer):
        def __init__(self):
            self.heard = []

        def message(self, message):
            if self.logparser.feed(message) == "iteration":
                self.heard.append(self.logparser.last_iteration["num"])

    trainer = filled(Own())
    trainer.set("max_iterations", 2)
    trainer.train(path)
    assert trainer.heard == [1, 2]


def test_threads_append_to_one_trainer(low, path):
    def slowly(word):
        time.sleep(0.001)
        yield from [[word]] * 3

    trainer = low.Trainer(verbose=False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda word: trainer.append(slowly(word), [word] * 3), "abcd" * 10))
    trainer.train(path)
    assert set(opened(low, path).info().state_features) == {(word, word) for word in "abcd"}


def test_batches_go_through_the_methods_for_one_sequence(high):
    class Own(high.CRF):
        def predict_single(self, xseq):
            return [label.lower() for label in super().predict_single(xseq)]

    crf = Own(c2=0.1, delta=100).fit(X, Y)
    assert crf.predict(X).tolist() == [["o", "b"], ["b", "b", "i"]]
    assert crf.tagger_.tag() == Y[1]
    crf.predict_marginals(X[:1])
    assert crf.tagger_.tag() == Y[0]
    assert crf.modelfile.auto


def test_the_estimator(high):
    crf = high.CRF(c2=0.1)
    assert crf.classes_ is crf.tagger_ is crf.size_ is crf.training_log_ is None
    with pytest.raises(AttributeError):
        crf.predict(X)
    with pytest.raises(ValueError, match="y_dev"):
        crf.fit(X, Y, X)
    crf.fit(iter(X), iter(Y), X_dev=X, y_dev=Y)
    assert crf.training_log_.last_iteration["item_accuracy"] == 1
    assert crf.classes_ == ["O", "B", "I"]
    assert sorted(crf.attributes_) == ["a", "off", "q", "w:x", "w:y"]
    assert crf.num_attributes_ == 5
    assert crf.size_ == os.path.getsize(crf.modelfile.name)
    assert crf.state_features_ == crf.tagger_.info().state_features
    assert crf.predict(X).tolist() == Y
    assert crf.predict(X[:1]).shape == crf.predict_marginals(X[:1]).shape == (1, 2)
    assert crf.predict_single(X[1]) == Y[1]
    expected = {label: crf.tagger_.marginal(label, 2) for label in "OBI"}
    assert crf.predict_marginals(X)[1][2] == approx(expected)
    assert crf.predict_marginals_single(X[1])[2] == approx(expected)
    with pytest.raises(ValueError, match="c1"):
        high.CRF(algorithm="ap", c1=1).fit(X, Y)


@pytest.mark.parametrize("keeps", [False, True])
def test_copies_and_temporary_files(high, keeps):
    crf = high.CRF(c2=0.1, keep_tempfiles=keeps).fit(X, Y)
    name = crf.modelfile.name
    weights = crf.state_features_
    twins = [pickle.loads(pickle.dumps(crf)), copy.deepcopy(crf)]
    assert clone(crf).classes_ is None
    del crf
    gc.collect()
    assert os.path.exists(name) == keeps
    Path(name).unlink(missing_ok=True)
    for twin in twins:
        assert twin.predict(X).tolist() == Y
        assert twin.state_features_ == weights
        assert twin.training_log_.iterations


def test_model_filename_and_trainer_cls(low, high, path):
    trained = []

    class Own(low.Trainer):
        def train(self, model, holdout=-1):
            trained.append(self.get("calibration.eta"))
            super().train(model, holdout)

    crf = high.CRF("l2sgd", calibration_eta=0.2, model_filename=path, trainer_cls=Own).fit(X, Y)
    assert trained == [0.2]
    loaded = high.CRF(model_filename=path)
    assert loaded.predict_marginals_single(X[0]) == crf.predict_marginals_single(X[0])


def test_metrics_and_a_search(high):
    metrics = high.metrics
    predicted = np.array([["O", "O"], ["B", "B", "I"]], dtype=object)
    flat = list("OBBBI"), list("OOBBI")
    assert high.utils.flatten(predicted) == flat[1]
    assert metrics.flat_accuracy_score(Y, predicted) == 0.8
    assert metrics.sequence_accuracy_score(Y, predicted) == 0.5
    options = {"average": "weighted", "labels": ["B", "I"], "zero_division": 0}
    assert metrics.flat_f1_score(Y, predicted, **options) == f1_score(*flat, **options)
    assert metrics.flat_precision_score(Y, predicted, **options) == 1
    assert metrics.flat_recall_score(Y, predicted, **options) == 0.75
    assert metrics.flat_fbeta_score(Y, predicted, 2, **options) == fbeta_score(
        *flat, beta=2, **options
    )
    report = metrics.flat_classification_report(Y, predicted, labels=["I", "B"], digits=3)
    assert report == classification_report(*flat, labels=["I", "B"], digits=3)

    scorers = high.scorers.flat_accuracy, high.scorers.sequence_accuracy
    for scoring in None, *scorers, make_scorer(metrics.flat_f1_score, **options):
        search = GridSearchCV(high.CRF(), {"c1": [100, 0]}, scoring=scoring, error_score="raise")
        search.fit(X * 5, Y * 5)
        assert search.best_params_ == {"c1": 0}
        assert search.best_score_ == 1
