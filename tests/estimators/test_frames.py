"""DataFrames of pandas and polars, and tables of pyarrow."""

import pickle
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skcrf import ANY, CRFClassifier, Graph, GraphCRFClassifier, HMMClassifier, MEMMClassifier
from skcrf.features import PerToken, SequenceVectorizer, TokenScores
from tests.estimators.helpers import make_arrays, marginals

COLUMNS = {"w": ["a", "b", "a"], "n": [1.5, 0.0, 2.0], "on": [True, False, True]}


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame(request):
    library = pytest.importorskip(request.param)
    return library.table if request.param == "pyarrow" else library.DataFrame


def test_a_table_reads_as_its_rows(frame):
    batches = [
        SequenceVectorizer().fit_transform([x])
        for x in (frame(COLUMNS), pd.DataFrame(COLUMNS).to_dict("records"))
    ]
    tables = [pd.DataFrame(own[0].toarray(), columns=own.vocabulary.names()) for own in batches]
    pd.testing.assert_frame_equal(*tables, check_like=True)


def test_a_null_among_numbers_is_refused_until_it_is_imputed(frame):
    X = [frame(COLUMNS | {"n": [1.0, None, 3.0]})]
    with pytest.raises(ValueError, match=r"X\[0\]\[1\]\['n'\] is (NaN|null).*SimpleImputer"):
        SequenceVectorizer().fit(X)
    assert [token["n"] for token in PerToken(SimpleImputer()).fit_transform(X)[0]] == [1, 2, 3]


@pytest.mark.parametrize(
    "estimator",
    [
        CRFClassifier(c1=100),
        HMMClassifier(),
        MEMMClassifier(),
        SequenceVectorizer(),
        PerToken(StandardScaler()),
        TokenScores(LogisticRegression()),
    ],
)
def test_feature_names_in(estimator, frame):
    estimator, y = clone(estimator), [[0, 1]] * 2
    assert not hasattr(estimator, "feature_names_in_")
    estimator.fit([frame({"b": [0.0, 2.0], "a": [0, 0]})] * 2, y)
    estimator = pickle.loads(pickle.dumps(estimator))
    assert (estimator.feature_names_in_.tolist(), estimator.n_features_in_) == (["b", "a"], 2)
    for x in np.eye(2, 3), pd.DataFrame(np.eye(2, 3)):
        assert not hasattr(estimator.fit([x, x], y), "feature_names_in_")
        assert estimator.n_features_in_ == 3


def test_the_nodes_of_a_graph(frame):
    model = GraphCRFClassifier().fit([Graph(frame(COLUMNS), [(0, 1)])], [[0, 1, 0]])
    assert model.feature_names_in_.tolist() == list(COLUMNS)


def test_integer_categories_are_names():
    x = pd.DataFrame({"zone": pd.Categorical([0, 1, 2])})
    model = CRFClassifier(c2=0.01).fit([x[i : i + 1] for i in range(3)], [["A"], ["B"], ["A"]])
    assert model.feature_names_.tolist() == ["zone=0", "zone=1", "zone=2"]
    for same in x, x.astype(int), x.astype(float):
        assert model.predict([same[1:2], same[:1]]) == [["B"], ["A"]]
    table = pytest.importorskip("pyarrow").Table.from_pandas(x)
    assert learned(table).tolist() == model.feature_names_.tolist()


def learned(x):
    return SequenceVectorizer().fit([x]).get_feature_names_out()


def test_a_model_that_learned_magnitudes_keeps_them():
    x = pd.DataFrame({"zone": [0, 1, 2]})
    batch = SequenceVectorizer().fit([x]).transform([x.astype("category")])
    assert batch[0].toarray().tolist() == [[0], [1], [2]]


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_transform_output(output):
    pytest.importorskip(output)
    X, y = make_arrays()
    y = [[ANY, *labels[1:]] for labels in y]
    steps = (
        PerToken(StandardScaler()),
        PerToken(SelectKBest(k=3)),
        TokenScores(LogisticRegression()),
    )
    for n_steps in 1, 2, 3:
        pipeline = make_pipeline(*steps[:n_steps], CRFClassifier(tol=1e-8))
        expected = marginals(clone(pipeline).fit(X, y), X)
        with sklearn.config_context(transform_output=output):
            assert_allclose(marginals(pipeline.fit(X, y), X), expected, atol=1e-4)
        assert_allclose(
            marginals(clone(pipeline).set_output(transform=output).fit(X, y), X),
            expected,
            atol=1e-4,
        )


def numeric_columns(seed, gaps=False):
    """Return columns with zeros, flags, a constant and several types, and their labels."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=60)
    columns = {
        "late": np.r_[np.zeros(30), rng.normal(size=30)],
        "reading": rng.normal(y) + 10,
        "single": rng.normal(y).astype(np.float32),
        "count": rng.poisson(y),
        "flag": (y == 1).astype(np.uint8),
        "nothing": np.zeros(60),
    }
    if gaps:
        columns["reading"][::7] = np.nan
        columns |= {"nothing": np.ones(60), "new": np.ones(60)}
    return columns, y


def in_three(table):
    return [table[:25], table[25:26], table[26:]]


def records(columns):
    return pd.DataFrame(columns).to_dict("records")


@pytest.mark.parametrize("estimator", [CRFClassifier(), HMMClassifier(), MEMMClassifier()])
@pytest.mark.parametrize("names", [None, ["flag"]])
def test_numeric_frames_give_exactly_what_their_rows_do(frame, estimator, names):
    columns, y = numeric_columns(0)
    columns = {name: columns[name] for name in names or columns}
    by_columns = clone(estimator).fit(in_three(frame(columns)), in_three(y))
    by_rows = clone(estimator).fit(in_three(records(columns)), in_three(y))
    assert sorted(by_columns._model.vocabulary.names()) == by_rows._model.vocabulary.names()
    new, _ = numeric_columns(1, gaps=True)
    new = dict(reversed(new.items()))
    found = marginals(by_columns, in_three(frame(new)))
    assert np.array_equal(found, marginals(by_columns, in_three(records(new))))
    assert_allclose(found, marginals(by_rows, in_three(records(new))), atol=1e-9)


def test_frames_of_one_call_may_differ_in_order_and_type(frame):
    columns, y = numeric_columns(0)
    model = CRFClassifier().fit([frame(columns)], [y])
    X = [
        frame(columns),
        frame(dict(reversed(columns.items()))),
        frame(columns | {"flag": columns["flag"] == 1}),
        records(columns),
        pd.DataFrame(columns).convert_dtypes(),
    ]
    first, *others = model.predict_proba(X)
    assert_allclose(others, [first] * 4, atol=1e-12)
    with pytest.raises(TypeError, match=r"X\[1\]\[0\]\['count'\] has a new type"):
        model.predict([X[0], frame(columns | {"count": ["1"] * 60})])


@pytest.mark.parametrize("share", [1, 0.8, 0.2])
def test_full_and_thin_frames_have_the_scores_of_their_weights(frame, share):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 5)) * (rng.random((60, 5)) < share)
    columns = dict(zip("abcde", x.T, strict=True))
    model = CRFClassifier().fit([frame(columns)], [rng.integers(3, size=60)])
    scores = x @ model.coef_.T + model.intercept_ + model.start_ + model.end_
    for table in frame(columns), frame(dict(reversed(columns.items()))):
        alone = [table[row : row + 1] for row in range(60)]
        assert_allclose(np.vstack(model.predict_proba(alone)), softmax(scores, axis=1))


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical([3, None]),
        pd.array([3, None], "Int64"),
        pd.array([3, None], object),
        np.float32([0.1, np.nan]),
        [True, False],
        [2**40 + 1, 0],
    ],
)
@pytest.mark.parametrize("beside", [[1, 2], [1.5, 2.5]])
def test_a_frame_reads_the_same_after_one_of_floats(column, beside):
    floats = pd.DataFrame({"a": [1.5, 4.0], "b": [2.0, 7.0]})
    vectorizer = SequenceVectorizer().fit([floats])
    x = pd.DataFrame({"a": column, "b": beside})
    expected = vectorizer.transform([x.astype(float).to_dict("records")])[0].toarray()
    assert np.array_equal(vectorizer.transform([floats, x])[1].toarray(), expected)


def test_what_is_no_number_is_noticed_after_a_frame_of_numbers(frame):
    floats = frame({"a": [1.5, 4.0], "b": [2.0, 7.0]})
    read = SequenceVectorizer().fit([floats]).transform
    for column in ["1", "2"], np.array([1, 2], "M8[ms]"):
        with pytest.raises(TypeError, match=r"X\[1\]\[0\]\['b'\]"):
            read([floats, frame({"a": [1.5, 4.0], "b": column})])
    with pytest.raises(ValueError, match=r"X\[1\] lacks the training columns \['b'\]"):
        read([floats, frame({"a": [1.5, 4.0], "c": [2.0, 7.0]})])


def test_categories_are_names_after_a_frame_of_numbers():
    vectorizer = SequenceVectorizer().fit([[{"zone": "1", "n": 2.0}]])
    numbers = pd.DataFrame({"zone": [np.nan], "n": [2.0]})
    batch = vectorizer.transform([numbers, numbers.assign(zone=pd.Categorical([1]))])
    assert batch[1].toarray().tolist() == [[2, 1]]


@pytest.mark.parametrize("length", [2, 1000])
def test_no_type_of_number_is_narrowed_to_that_of_its_neighbour(frame, length):
    values = np.int8(-127), np.uint64(2**64 - 2), np.int32(2**31 - 1), np.float32(0.1)
    for pair in combinations(values, 2):
        x = frame({"a": np.full(length, pair[0]), "b": np.full(length, pair[1])})
        batch = SequenceVectorizer().fit([x]).transform([x, x])
        assert (batch.to_sparse().toarray() == list(map(float, pair))).all()


def test_a_frame_that_a_generator_refills_is_read_each_time(frame):
    def refilled(numbers):
        for value in 1, 2, 3:
            numbers[:] = value
            yield frame({"n": numbers})

    vectorizer = SequenceVectorizer().fit([frame({"n": [1.0, 2.0]})])
    assert vectorizer.transform(refilled(np.zeros(1))).values.tolist() == [1, 2, 3]


def test_a_null_in_a_numeric_frame_is_a_missing_reading(frame):
    model = CRFClassifier().fit([frame({"n": [9.0, 10.0, 14.0]})], [["A", "A", "B"]])
    nullable = pd.DataFrame({"n": pd.array([None, 9], "Int64")})
    *found, mean = model.predict_proba([frame({"n": [None, 9]}), nullable, [{"n": 11}, {"n": 9}]])
    assert_allclose(found, [mean] * 2)


def test_infinity_in_a_numeric_frame_is_refused_with_its_place(frame):
    x = np.arange(5000.0)
    X = [frame({"a": x, "b": x}), frame({"a": x, "b": np.where(x == 4500, -np.inf, x)})]
    for read in SequenceVectorizer().fit, SequenceVectorizer().fit(X[:1]).transform:
        with pytest.raises(ValueError, match=r"X\[1\]\[4500\]\['b'\] is infinite"):
            read(X)


INDEX = "__index_level_0__"


@pytest.mark.parametrize("estimator", [CRFClassifier(), HMMClassifier()])
@pytest.mark.parametrize("others", [{}, {"w": ["a", "b", "c"] * 20}])
@pytest.mark.parametrize("index", [np.arange(60) ** 2, np.arange(60).astype("M8[D]")])
def test_the_index_that_pyarrow_keeps_is_no_feature(estimator, others, index):
    convert = pytest.importorskip("pyarrow").Table.from_pandas
    columns, y = numeric_columns(0)
    plain = in_three(pd.DataFrame(columns | others))
    indexed = in_three(convert(pd.DataFrame(columns | others, index)))
    assert INDEX in indexed[0].column_names
    expected = clone(estimator).fit(plain, in_three(y))
    for X in indexed, [convert(plain[0]), *indexed[1:]]:
        model = clone(estimator).fit(X, in_three(y))
        assert model.feature_names_in_.tolist() == list(columns | others)
        assert_allclose(marginals(model, X), marginals(expected, plain))
        if isinstance(model, HMMClassifier):
            assert_allclose(model.joint_log_likelihood(X), expected.joint_log_likelihood(plain))


def test_an_index_from_a_parquet_file_is_no_feature(frame):
    assert learned(frame({INDEX: [7, 9], "n": [1.0, 2.0]})).tolist() == ["n"]


def test_a_saved_model_that_learned_from_the_index_still_reads_it(frame, monkeypatch):
    X = [frame({"n": [1.0, 1.0], INDEX: [-3, 3]})]
    with monkeypatch.context() as patch:  # Version 0.2.0 had no such rule.
        patch.setattr("skcrf.features._vectorizing.frames._INDEX_LABEL", re.compile("(?!)"))
        saved = pickle.dumps(CRFClassifier().fit(X, [["A", "B"]]))
    rows = [{"n": 1, INDEX: -3}, {"n": 1, INDEX: 3}]
    model = pickle.loads(saved)
    assert INDEX in model.feature_names_
    assert_allclose(marginals(model, X), marginals(model, [rows]))


def test_training_refuses_categories_after_numbers():
    numbers = pd.DataFrame({"zone": [1, 2]})
    categories = numbers.astype("category")
    with pytest.raises(TypeError, match=r"X\[1\] has categories in the column 'zone'.*one type"):
        SequenceVectorizer().fit([numbers, categories])
    vectorizer = SequenceVectorizer().fit([numbers.astype("category"), categories])
    assert vectorizer.get_feature_names_out().tolist() == ["zone=1", "zone=2"]
