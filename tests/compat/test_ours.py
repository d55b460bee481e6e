"""What the layers do beyond their peers. These tests need no CRFsuite."""

import pickle
import pickletools
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from skcrf.compat import pycrfsuite
from skcrf.compat.sklearn_crfsuite import CRF
from tests.compat.test_both import X, Y
from tests.estimators.helpers import run_python


def test_install_gives_every_module_its_second_name():
    code = """
import sys, skcrf.compat
from importlib.util import find_spec
skcrf.compat.install()
assert find_spec("pycrfsuite") and find_spec("sklearn_crfsuite")
assert "sklearn" not in sys.modules
from sklearn_crfsuite import metrics
from sklearn_crfsuite.scorers import flat_accuracy
from sklearn_crfsuite._fileresource import FileResource
from pycrfsuite._pycrfsuite import Tagger
import sklearn_crfsuite.estimator, pycrfsuite._logparser, pycrfsuite._dumpparser
skcrf.compat.install()
assert find_spec("pycrfsuite") and not find_spec("pycrfsuite.absent")
assert pycrfsuite is skcrf.compat.pycrfsuite and Tagger is pycrfsuite.Tagger
assert sklearn_crfsuite.estimator.CRF is skcrf.compat.sklearn_crfsuite.CRF
print(metrics.__name__)
"""
    assert run_python(code).strip() == "skcrf.compat.sklearn_crfsuite.metrics"


def test_install_holds_when_a_program_puts_its_own_folder_first(tmp_path):
    (tmp_path / "pycrfsuite.py").touch()
    code = """
import sys, skcrf.compat
skcrf.compat.install()
sys.path.insert(0, sys.argv[1])
import pycrfsuite
print(pycrfsuite.__name__)
"""
    assert run_python(code, tmp_path).strip() == "skcrf.compat.pycrfsuite"


def test_install_reaches_new_workers():
    code = """
import skcrf.compat
from joblib import Parallel, delayed
skcrf.compat.install()
names = "pycrfsuite", "sklearn_crfsuite.metrics"
ask = lambda name: __import__("importlib").import_module(name).__name__
print(*Parallel(2)(delayed(ask)(name) for name in names))
"""
    expected = ["skcrf.compat.pycrfsuite", "skcrf.compat.sklearn_crfsuite.metrics"]
    assert run_python(code).split() == expected


@pytest.mark.parametrize("has_filename", [False, True])
def test_a_pickle_stands_alone(tmp_path, monkeypatch, has_filename):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    file = tmp_path / "model"
    crf = CRF(c2=0.1, model_filename=file if has_filename else None).fit(X, Y, X, Y)
    assert crf.state_features_
    pickled = pickle.dumps(crf, protocol=2)
    file.unlink(missing_ok=True)
    assert pickle.loads(pickled).predict(X).tolist() == Y
    assert not list(tmp_path.iterdir())
    named = {text.split()[0] for op, text, _ in pickletools.genops(pickled) if op.name == "GLOBAL"}
    assert {name for name in named if "crf" in name} == {
        "skcrf.compat.pycrfsuite",
        "skcrf.compat.sklearn_crfsuite",
    }


def test_a_model_file_does_not_list_the_training_text_in_order():
    words = ["the", "secret", "is", "here"]
    crf = CRF().fit([[{"w": word} for word in words]], [list("ABAB")])
    assert crf.attributes_ == [f"w:{word}" for word in sorted(words)]
    assert sorted(words, key=lambda word: crf.modelfile.content.index(word.encode())) == sorted(
        words
    )


def test_a_new_model_filename_is_read(tmp_path):
    CRF(c2=0.1, model_filename=tmp_path / "model").fit(X, Y)
    assert CRF().set_params(model_filename=tmp_path / "model").predict(X).tolist() == Y


@pytest.mark.parametrize(
    ("parameters", "sequences", "labels", "message"),
    [
        ({"algorithm": "pa"}, X, Y, "use 'ap'"),
        ({"algorithm": "arow"}, X, Y, "use 'ap'"),
        ({"c1": -1}, X, Y, "c1 must be"),
        ({"c2": np.nan}, X, Y, "c2 must be"),
        ({"max_iterations": -1}, X, Y, "max_iterations must be"),
        ({"delta": -1}, X, Y, "delta must be"),
        ({"all_possible_states": "yes"}, X, Y, "possible_states must be"),
        ({}, [X[0], [{}, {"n": np.nan}, {}]], Y, r"X\[1\]\[1\]\['n'\]"),
        ({}, [["in", "Paris"]], Y[:1], "raw string"),
        ({}, X, Y[:1], "Only one of X and y has a sequence at index 1"),
        ({}, X, Y[::-1], r"X\[0\] has 2 tokens but 3 labels"),
        ({}, X[:1], [["O", "O\r"]], "white space"),
        ({}, X[:1], [["O", "a\0b"]], "NUL"),
        ({}, [], [], "nothing to learn"),
    ],
)
def test_a_refused_fit_leaves_the_earlier_model(parameters, sequences, labels, message):
    crf = CRF(c2=0.1).fit(X, Y).set_params(**parameters)
    with pytest.raises((ValueError, TypeError), match=message):
        crf.fit(sequences, labels)
    assert crf.predict(X).tolist() == Y


def test_an_error_names_its_place_among_the_held_out_sequences():
    with pytest.raises(ValueError, match=r"X_dev\[1\]"):
        CRF().fit(X, Y, X, [Y[0], Y[0]])


def test_weights_lost_to_negative_sums_are_announced():
    sequences = [[{"bias": 1, "longitude": -1.0}], [{"bias": 1, "longitude": -3.0}]] * 20
    labels = [["east"], ["west"]] * 20
    with pytest.warns(UserWarning, match=r"'longitude'.*float\('-inf'\)"):
        assert CRF().fit(sequences, labels).score(sequences, labels) == 0.5
    assert CRF(min_freq=float("-inf")).fit(sequences, labels).score(sequences, labels) == 1


@pytest.mark.parametrize("parameters", [{"c2": 0}, {"delta": 0}, {"min_freq": 100}])
def test_training_ends_silently_at_the_extremes(parameters, recwarn):
    assert CRF(**parameters).fit([*X, []], [*Y, []]).classes_ == ["O", "B", "I"]
    assert not recwarn


def test_a_stall_warns_and_its_advice_helps():
    rng = np.random.default_rng(0)
    values = 10 ** rng.uniform(0, 90, (20, 5, 2))
    labels = rng.choice(list("abc"), (20, 5))

    def tokens(table):
        return [[{"u": u, "v": v, "bias": 1} for u, v in rows] for rows in table]

    with pytest.warns(ConvergenceWarning, match="np.arcsinh"):
        CRF().fit(tokens(values), labels)
    assert CRF().fit(tokens(np.arcsinh(values)), labels).num_attributes_ == 3


def test_threads_share_a_tagger():
    tagger = CRF(c2=0.1).fit(X, Y).tagger_
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tagger.tag, X * 2000)) == Y * 2000


def test_a_trainer_refuses_a_bad_path_before_it_trains(tmp_path):
    trainer = pycrfsuite.Trainer()
    trainer.append(X[0], Y[0])
    with pytest.raises(ValueError, match="Cannot write"):
        trainer.train(tmp_path / "absent" / "model")
    assert trainer.logparser is None
