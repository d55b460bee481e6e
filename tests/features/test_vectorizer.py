import pickle

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

from skcrf.features import SequenceBatch, SequenceVectorizer

X = [[{"w": "a", "t": ["x", "x"], "n": 0.1}, {"w": "b", "n": -0.1}], [{"w": "b", "e": [2.0]}]]


def table(batch):
    return batch.to_sparse().toarray().tolist()


def test_min_freq_counts_tokens():
    vectorizer = SequenceVectorizer(min_freq=2)
    expected = [[0.1, 0, 0], [-0.1, 1, 0], [0, 1, 2]]
    assert table(vectorizer.fit_transform(iter(X))) == table(vectorizer.transform(X)) == expected
    assert vectorizer.get_feature_names_out().tolist() == ["n", "w=b", "e[0]"]
    assert vectorizer.n_features_out_ == 3


def test_fit_on_part_of_a_batch_learns_only_that_part():
    part = SequenceVectorizer().fit_transform(X)[1:]
    assert SequenceVectorizer().fit(part).get_feature_names_out().tolist() == ["w=b", "e[0]"]


@pytest.mark.parametrize("zero", [0, 0.0])
def test_min_freq_of_zero_keeps_what_was_seen(zero):
    batch = SequenceVectorizer(min_freq=zero).fit_transform([[{"w": "a"}], [{"w": "b"}]])
    assert batch.vocabulary.names() == ["w=a", "w=b"]
    assert SequenceVectorizer(min_freq=zero).fit(batch[:1]).n_features_out_ == 1


@pytest.mark.parametrize("min_freq", [-1, 1.5, "2", True, None])
def test_bad_min_freq(min_freq):
    with pytest.raises(ValueError, match="min_freq must be a whole number of at least 0"):
        SequenceVectorizer(min_freq=min_freq).fit(X)


def test_a_failed_fit_leaves_the_earlier_one():
    vectorizer = SequenceVectorizer().fit(X)
    with pytest.raises(ValueError, match="nothing to learn from"):
        vectorizer.fit([[], []])
    assert vectorizer.n_features_out_ == 5


def test_not_fitted():
    with pytest.raises(NotFittedError):
        SequenceVectorizer().transform(X)


def test_input_features_name_the_columns():
    vectorizer = SequenceVectorizer().fit([sparse.csr_array([[1, 0, 1]])])
    assert vectorizer.get_feature_names_out(["a", "b", "c"]).tolist() == ["a", "c"]
    with pytest.raises(ValueError, match="3 names"):
        vectorizer.get_feature_names_out(["a"])


@pytest.mark.parametrize("indices", [[-1], [2], [0.5], [True], 0, ["w=a"]])
def test_a_vocabulary_names_only_its_own_features(indices):
    vocabulary = SequenceVectorizer().fit_transform([[{"w": "a"}, {"w": "b"}]]).vocabulary
    assert vocabulary.names([1, 0]) == ["w=b", "w=a"]
    with pytest.raises(ValueError, match=r"integers in \[0, 2\)"):
        vocabulary.names(indices)


def test_output_stays_a_batch_when_pandas_is_asked_for():
    with config_context(transform_output="pandas"):
        assert isinstance(SequenceVectorizer().fit_transform(X), SequenceBatch)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_get_params_invariance",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_set_params",
        "check_mixin_order",
        "check_valid_tag_types",
    ],
)
def test_scikit_learn_conventions(check):
    getattr(estimator_checks, check)("SequenceVectorizer", SequenceVectorizer())


def test_pickles_name_no_private_module():
    vectorizer = SequenceVectorizer().fit(X)
    for saved in vectorizer, vectorizer.transform(X):
        assert b"skcrf.features" in pickle.dumps(saved)
        assert b"skcrf.features._" not in pickle.dumps(saved)
    assert "_sklearn_version" not in vectorizer.__getstate__()


def test_loads_as_a_memory_map(tmp_path):
    vectorizer = SequenceVectorizer().fit(X)
    joblib.dump((vectorizer, vectorizer.transform(X)), tmp_path / "saved")
    loaded, batch = joblib.load(tmp_path / "saved", mmap_mode="r")
    assert table(loaded.transform(X)) == table(loaded.transform(batch))
    assert table(batch) == table(vectorizer.transform(X))


def test_survives_skops():
    io = pytest.importorskip("skops.io")
    for data in X, [np.eye(2)], [sparse.eye(2)]:
        vectorizer = SequenceVectorizer().fit(data)
        loaded = io.loads(io.dumps(vectorizer), trusted=["skcrf.features.SequenceVectorizer"])
        assert table(loaded.transform(data)) == table(vectorizer.transform(data))


@pytest.mark.parametrize(("version", "message"), [(99, "format 99.*Upgrade"), (None, "damaged")])
def test_other_formats_are_refused(version, message):
    state = SequenceVectorizer().fit(X).__getstate__() | {"skcrf_format": version}
    with pytest.raises(ValueError, match=message):
        SequenceVectorizer().__setstate__(state)


def test_a_pickled_vocabulary_names_no_private_module():
    vocabulary = SequenceVectorizer().fit_transform(X).vocabulary
    data = pickle.dumps(vocabulary)
    assert b"skcrf.features._" not in data
    assert pickle.loads(data).names() == vocabulary.names()


@pytest.mark.parametrize("lacking", ["n", "v", None])
def test_other_keys_and_zeros_do_not_hide_a_gap(lacking):
    training = [[{"n": 1.0, "v": [1.0, 0.0], "flag": 1}, {"n": 3.0, "v": [3.0, 4.0], "flag": 0}]]
    vectorizer = SequenceVectorizer().fit(training)
    token = {"n": 5.0, "v": [6.0, 7.0], "flag": 0}
    token.pop(lacking, None)
    expected = {"n": [0, 2, 6, 7], "v": [0, 5, 2, 2], None: [0, 5, 6, 7]}[lacking]
    zeros = {"n": 0, "v": [0.0, 0.0], "flag": 1}
    assert table(vectorizer.transform([[zeros, token]])) == [[1, 0, 0, 0], expected]
