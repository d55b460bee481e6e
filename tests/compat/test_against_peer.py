"""The same parameters give the same model as CRFsuite's, and each side opens the other's files."""

import pickle
import warnings

import numpy as np
import pycrfsuite
import pytest
import sklearn_crfsuite
import usaddress
from pytest import approx

from skcrf import CRFClassifier
from skcrf.compat import pycrfsuite as ours
from skcrf.compat.sklearn_crfsuite import CRF
from tests.estimators.helpers import run_python


def corpus(n_sequences, n_labels=4):
    """Return sequences with zeros, negative values, duplicate features and unseen steps."""
    rng = np.random.default_rng(0)
    y = [rng.integers(3, size=rng.integers(1, 16)).cumsum() % n_labels for _ in range(n_sequences)]

    def token(label):
        word = label + rng.integers(6) ** 2
        features = {f"w{i}": str((label + rng.integers(3 + i)) % 50) for i in range(8)}
        features |= {"word": str(word), "twin": str(word), "odd": bool(label % 2 and word % 2)}
        if features["odd"]:  # It has the same values as "odd", but never comes with False.
            features["only_odd"] = True
        return features | {"size": rng.normal(label - 1), "cancels": {"a": 1}, "cancels:a": -1}

    return [list(map(token, own)) for own in y], [list(map(str, own)) for own in y]


def objective(crf, X, y):
    """Compute it with CRFsuite, from the model file."""
    tagger = pycrfsuite.Tagger()
    tagger.open(crf.modelfile.name)
    weights = np.array([*crf.state_features_.values(), *crf.transition_features_.values()])
    value = crf.c1 * np.abs(weights).sum() + crf.c2 * weights @ weights
    for xseq, yseq in zip(X, y, strict=True):
        tagger.set(xseq)
        value -= np.log(tagger.probability(yseq))
    return value


def fit_both(X, y, **parameters):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "As in CRFsuite")
        return [cls(**parameters).fit(X, y) for cls in (sklearn_crfsuite.CRF, CRF)]


@pytest.mark.parametrize("min_freq", [0, 1, 2.5, -3, -np.inf])
@pytest.mark.parametrize("all_transitions", [False, True])
@pytest.mark.parametrize("all_states", [False, True])
@pytest.mark.parametrize("c1", [0, 0.2])
def test_the_same_weights(min_freq, all_transitions, all_states, c1):
    X, y = corpus(12)
    peer, crf = fit_both(
        X,
        y,
        c1=c1,
        c2=0.3,
        min_freq=min_freq,
        all_possible_states=all_states,
        all_possible_transitions=all_transitions,
    )
    assert crf.classes_ == peer.classes_
    assert crf.training_log_.featgen_num_features == peer.training_log_.featgen_num_features
    if not c1:
        assert crf.state_features_.keys() == peer.state_features_.keys()
        assert crf.transition_features_.keys() == peer.transition_features_.keys()
    assert objective(crf, X, y) <= objective(peer, X, y) * (1 + 2e-6)
    assert objective(crf, X, y) == approx(crf.training_log_.last_iteration["loss"], rel=1e-5)
    assert objective(crf, X, y) == approx(objective(peer, X, y), rel=1e-3)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("c1", [1e-9, 0.1])  # With 0, the peer gives up at its first step.
@pytest.mark.parametrize("outlier", [400, 8217, -9999, 1e6])
def test_an_outlier_is_trained_on(outlier, c1):
    """A package that cannot be edited has no way to clip its features."""
    X, y = corpus(60)
    X[3][0]["size"] = outlier
    peer, crf = fit_both(X, y, c1=c1, c2=0.3, min_freq=-np.inf)
    assert crf.training_log_.last_iteration["loss"] <= (
        peer.training_log_.last_iteration["loss"] * (1 + 1e-5)
    )


def test_unseen_steps_have_no_weight_where_the_hessian_is_sampled():
    X, y = corpus(4000, n_labels=20)  # A smaller problem would get no sample.
    peer, crf = fit_both(X, y, c1=0, c2=1, max_iterations=25)
    assert crf.transition_features_.keys() == peer.transition_features_.keys()
    assert len(crf.transition_features_) == 60
    assert objective(crf, X, y) < objective(peer, X, y)


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap"])
def test_the_same_defaults(algorithm):
    own, theirs = (module.Trainer(algorithm).get_params() for module in (ours, pycrfsuite))
    assert repr(own) == repr(theirs)


def test_the_same_signature():
    assert CRF().get_params() == sklearn_crfsuite.CRF().get_params()
    assert CRF(*range(28)).get_params() == sklearn_crfsuite.CRF(*range(28)).get_params()


def test_the_same_description_of_a_file(tmp_path, capsys):
    peer = sklearn_crfsuite.CRF(c1=0.1, min_freq=-9).fit(*corpus(12))
    tagger = ours.Tagger().open(peer.modelfile.name)
    assert vars(tagger.info()) == vars(peer.tagger_.info())
    peer.tagger_.dump(str(tmp_path / "theirs"))
    tagger.dump(tmp_path / "ours")
    tagger.dump()
    expected = (tmp_path / "theirs").read_text(encoding="utf-8")
    assert (tmp_path / "ours").read_text(encoding="utf-8") == capsys.readouterr().out == expected


def test_our_estimator_takes_over_a_compatible_one():
    X, y = corpus(12)
    crf = CRF(c2=0.5, min_freq=-np.inf).fit(X, y)
    taken = CRFClassifier.from_crfsuite(crf)
    assert taken.c2 == 0.5
    assert taken.predict(X) == crf.predict(X).tolist()


def test_the_peers_pickles_and_clients_work_after_install(tmp_path):
    X, y = corpus(12)
    peer = sklearn_crfsuite.CRF(algorithm="arow").fit(X, y, X, y)
    (tmp_path / "crf").write_bytes(pickle.dumps((peer, X)))
    code = """
import pickle, sys, skcrf.compat
skcrf.compat.install()
import usaddress
print(usaddress.tag("12 Elm Street, Springfield IL"), {"scipy", "sklearn"} & set(sys.modules))
crf, X = pickle.load(open(sys.argv[1], "rb"))
print(pickle.loads(pickle.dumps(crf)).predict(X).tolist(), crf.training_log_.last_iteration)
print(type(crf).__module__, type(usaddress.TAGGER).__module__)
"""
    assert run_python(code, tmp_path / "crf").splitlines() == [
        f"{usaddress.tag('12 Elm Street, Springfield IL')} set()",
        f"{peer.predict(X).tolist()} {peer.training_log_.last_iteration}",
        "skcrf.compat.sklearn_crfsuite skcrf.compat.pycrfsuite",
    ]


def test_install_refuses_after_the_real_import():
    from skcrf.compat import install

    with pytest.raises(RuntimeError, match="real pycrfsuite has already been imported"):
        install()
