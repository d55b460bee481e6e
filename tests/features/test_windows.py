"""WindowFeatures, against pandas and exact arithmetic."""

import pickle
import statistics

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skcrf
from skcrf import CRFClassifier, HMMClassifier
from skcrf.features import (
    PerToken,
    SequenceUnion,
    TokenEmbeddings,
    TokenFeaturizer,
    WindowFeatures,
)
from tests.estimators.helpers import EQUAL, as_dicts, make_arrays, make_dicts, marginals

OFFSETS = -2, 1, 40
SIZES = 2, 3, 7, 50
FORMS = {
    "arrays": (list, "x[{}]"),
    "dicts": (as_dicts, "x{}"),
    "frames": (lambda X: [pd.DataFrame(x).add_prefix("c") for x in X], "c{}"),
    "vectors": (lambda X: [[{"v": row} for row in x] for x in X], "v[{}]"),
}


def table(windows, X):
    matrix = windows.transform(X).to_sparse().toarray()
    return pd.DataFrame(matrix, columns=windows.get_feature_names_out())


def by_pandas(X, means, name):
    """Return the expected table, where `means` stand for what is missing."""
    parts = []
    for x in X:
        frame = pd.DataFrame(x)
        own = {"t": frame} | {f"t{offset:+}": frame.shift(-offset) for offset in OFFSETS}
        for size in SIZES:
            rolling = frame.rolling(size, center=True, min_periods=1)
            own |= {f"mean{size}": rolling.mean(), f"std{size}": rolling.std(ddof=0).fillna(0)}
        parts.append(
            pd.DataFrame(
                {
                    f"{prefix}__{name.format(column)}": part[column].fillna(means[column])
                    for prefix, part in own.items()
                    for column in part
                }
            )
        )
    return pd.concat(parts)


def assert_same_table(found, expected):
    assert sorted(found) == sorted(expected)
    assert_allclose(found, expected[found.columns], atol=1e-7)


@pytest.mark.parametrize("lengths", [(1, 20, 2, 9), EQUAL], ids=["unequal", "equal"])
@pytest.mark.parametrize("form", FORMS)
def test_numbers(form, lengths):
    convert, name = FORMS[form]
    X, _ = make_arrays(4, lengths)
    X[1][2] = 0  # These are readings like any other.
    windows = WindowFeatures(OFFSETS, SIZES).fit(convert(X))
    means = np.vstack(X).mean(axis=0)
    assert_same_table(table(windows, convert(X)), by_pandas(X, means, name))
    if form != "vectors":
        X[0][:, 1] = np.nan
        X[1][1:4, 0] = np.nan
        assert_same_table(table(windows, convert(X)), by_pandas(X, means, name))


def test_categories_and_sparse_columns():
    X = [list("abba"), list("c"), list("cab")]
    indicators = [(np.array(x)[:, None] == list("abc")).astype(float) for x in X]
    expected = by_pandas(indicators, np.zeros(3), "{}").filter(regex="^[tm]")
    for given, names in [
        ([[{"w": w} for w in x] for x in X], ["w=a", "w=b", "w=c"]),
        ([pd.DataFrame({"w": x}, dtype="category") for x in X], ["w=a", "w=b", "w=c"]),
        ([[[w] for w in x] for x in X], "abc"),
        (list(map(sparse.csr_array, indicators)), ["x=0", "x=1", "x=2"]),
    ]:
        columns = [old[:-1] + names[int(old[-1])] for old in expected]
        found = table(WindowFeatures(OFFSETS, SIZES).fit(given), given)
        assert_same_table(found, expected.set_axis(columns, axis=1))


def test_a_large_offset_or_a_spike_spoils_no_other_window():
    values = 1e12 + np.random.default_rng(0).normal(size=300)
    values[100] = 1e30
    values[200:] = 0.1
    X = [values[:, None]]
    found = table(WindowFeatures(sizes=[11]).fit(X), X)
    windows = [values[max(t - 5, 0) : t + 6].tolist() for t in range(300)]
    assert_allclose(found["mean11__x[0]"], list(map(statistics.mean, windows)), rtol=1e-14)
    # A double near 1e12 has four decimals. The deviation of a constant is exactly 0.
    assert_allclose(found["std11__x[0]"], list(map(statistics.pstdev, windows)), rtol=1e-3)


def test_many_columns_and_tokens():
    X = np.split(np.random.default_rng(0).normal(size=(700, 40)), [3, 200, 450])
    found = table(WindowFeatures(OFFSETS, SIZES).fit(X), X)
    assert_same_table(found, by_pandas(X, np.vstack(X).mean(axis=0), "x[{}]"))


def test_huge_values_stay_finite():
    windows = WindowFeatures([1], [3]).fit([[[1.0], [2.0]]])
    assert np.isfinite(table(windows, [[[1.7e308], [-1.7e308], [0.0]]])).all(axis=None)


@pytest.mark.parametrize("form", ["arrays", "frames"])
def test_an_offset_changes_no_prediction(form):
    convert, _ = FORMS[form]
    X, y = make_arrays(60)
    model = make_pipeline(WindowFeatures([-1, 1], [3]), CRFClassifier(tol=1e-10))
    expected = marginals(model.fit(convert(X), y), convert(X))
    far = convert([x + 1e6 for x in X])
    assert_allclose(marginals(model.fit(far, y), far), expected, atol=1e-3)


def test_gaps_in_training_are_imputed_as_the_error_advises():
    X = [np.array([[1.0], [np.nan], [3.0]])]
    with pytest.raises(ValueError, match=r"X\[0\].*PerToken\(SimpleImputer\(\)\)"):
        WindowFeatures([1]).fit(X)
    steps = make_pipeline(PerToken(SimpleImputer()), WindowFeatures([1]))
    assert steps.fit_transform(X)[0].tolist() == [[1, 2], [2, 3], [3, 2]]


@pytest.mark.parametrize("labeller", [CRFClassifier(), HMMClassifier()], ids=str)
def test_a_label_that_depends_on_a_neighbour(labeller):
    dicts, _ = make_dicts(100, lengths=[6])
    y = [[token["w"] < "w4" for token in x[1:]] + [False] for x in dicts]
    assert labeller.fit(dicts, y).score(dicts, y) < 0.9
    assert make_pipeline(WindowFeatures([1]), labeller).fit(dicts, y).score(dicts, y) > 0.95


def test_embeddings_and_saving(tmp_path):
    words = [["in", "Paris", "today"], [], ["Paris"]]
    y = [["O", "LOC", "O"], [], ["LOC"]]
    vectors = TokenEmbeddings({"paris": [3.0, 1.0], "in": [1.0, 2.0], "today": [0.5, -1.0]})
    around = make_pipeline(vectors, WindowFeatures(range(-1, 2), [2]))
    assert_allclose(around.fit_transform(words)[0][1, :6], vectors.transform(words)[0].ravel())
    union = SequenceUnion([("words", TokenFeaturizer()), ("vectors", around)])
    for features in around, union, make_pipeline(clone(union), WindowFeatures([1], [3])):
        model = make_pipeline(features, CRFClassifier(c2=0.1)).fit(words, y)
        assert model.predict(words) == y
        skcrf.save(model, path := tmp_path / "model")
        for loaded in skcrf.load(path), skcrf.Tagger(path), pickle.loads(pickle.dumps(model)):
            assert (marginals(loaded, words) == marginals(model, words)).all()


def test_fitting_again_and_empty_input():
    X, _ = make_dicts()
    windows = WindowFeatures([1], [2])
    with pytest.raises(NotFittedError):
        windows.transform(X)
    width = windows.fit(X).n_features_out_
    assert len(windows.transform([])) == 0
    assert windows.transform([[]])[0].shape == (0, width)
    assert windows.set_params(offsets=[1, 2]).transform(iter(X))[0].shape == (1, width)
    assert windows.fit(X).n_features_out_ > width


@pytest.mark.parametrize(
    ("name", "value"),
    [("offsets", v) for v in (1, [0.5], "1", [[1]], [True], [2**70])] + [("sizes", [1])],
)
def test_bad_parameters(name, value):
    X, _ = make_arrays()
    with pytest.raises(ValueError, match=f"{name} must be a list of integers"):
        WindowFeatures(**{name: value}).fit(X)
    state = WindowFeatures().fit(X).__getstate__() | {f"{name}_": value}
    with pytest.raises(ValueError, match=f"{name}_ must be"):
        WindowFeatures().__setstate__(state)


@pytest.mark.parametrize("as_frames", [False, True])
def test_the_copy_of_a_missing_reading_is_missing(as_frames):
    def form(arrays):
        return [pd.DataFrame(x).add_prefix("c") for x in arrays] if as_frames else arrays

    def with_previous(arrays):
        return [np.c_[np.vstack([means, x[:-1]]), x] for x in arrays]

    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(6, 30))
    X = list(rng.normal(y[..., None], size=(6, 30, 2)))
    means = np.vstack(X).mean(axis=0)
    new = [x.copy() for x in X[:2]]
    new[0][[0, 7, 8, 29], 0] = np.nan
    new[1][3] = 0, np.nan
    model = make_pipeline(WindowFeatures([-1]), HMMClassifier()).fit(form(X), y)
    expected = HMMClassifier().fit(with_previous(X), y).predict_proba(with_previous(new))
    assert_allclose(np.vstack(list(model.predict_proba(form(new)))), np.vstack(list(expected)))


def test_numeric_frames_reach_an_estimator_of_arrays():
    rng = np.random.default_rng(0)
    X = list(rng.integers(4, size=(3, 20, 2)).astype(float))
    model = make_pipeline(WindowFeatures([-1], [3]), PerToken(StandardScaler()))
    expected = np.vstack(list(model.fit_transform(X)))
    frames = [pd.DataFrame(x, columns=["a", "b"]) for x in X]
    assert_allclose(np.vstack(list(model.fit_transform(frames))), expected, atol=1e-12)


@pytest.mark.parametrize("width", [1, 3])
def test_readings_beside_a_vector(width):
    X = np.split(np.random.default_rng(0).normal(size=(30, 1 + width)), [1, 12])
    dicts = [[{"n": row[0], "v": row[1:]} for row in x] for x in X]
    expected = by_pandas(X, np.vstack(X).mean(axis=0), "{}")
    names = ["n", *(f"v[{column}]" for column in range(width))]
    expected.columns = [old[:-1] + names[int(old[-1])] for old in expected]
    assert_same_table(table(WindowFeatures(OFFSETS, SIZES).fit(dicts), dicts), expected)


def test_a_large_input_gives_what_its_sequences_do_alone():
    rng = np.random.default_rng(0)
    lengths = 0, 90, 1, 0, 200, 30, 0
    X = [[{"w": str(t % 3), "n": t, "v": rng.normal(size=2000)} for t in range(n)] for n in lengths]
    windows = WindowFeatures([-1], [4]).fit(X)
    X[4][7]["n"] = X[5][0]["v"] = None
    for together, x in zip(windows.transform(X), X, strict=True):
        assert np.array_equal(together.toarray(), windows.transform([x])[0].toarray())
