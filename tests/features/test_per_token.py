import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from skcrf import ANY, CRFClassifier, Graph
from skcrf.features import PerToken, SequenceVectorizer, TokenFeaturizer


def make_data(lengths):
    """Column 2 alone tells the label."""
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(length, 4)) for length in lengths]
    return X, [["up" if row[2] > 0 else "down" for row in x] for x in X]


@pytest.mark.parametrize("lengths", [(3, 3, 3), (0, 4, 1, 0, 2), (5,)])
@pytest.mark.parametrize("form", [list, iter, lambda X: [x.tolist() for x in X]])
def test_statistics_come_from_all_tokens(lengths, form):
    X, _ = make_data(lengths)
    flat, step = np.concatenate(X), PerToken(StandardScaler(copy=False))
    for result in step.fit_transform(form(X)), pickle.loads(pickle.dumps(step)).transform(form(X)):
        assert [x.shape for x in result] == [(n, 4) for n in lengths]
        assert_allclose(np.concatenate(result), (flat - flat.mean(0)) / flat.std(0), atol=1e-12)
    assert_array_equal(np.concatenate(X), flat)
    assert not hasattr(step.transformer, "mean_")


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix, sparse.csc_array])
@pytest.mark.parametrize("lengths", [(2, 0, 3), (4,)])
def test_sparse_stays_sparse(form, lengths):
    dense, _ = make_data(lengths)
    X, flat = [form(x) for x in dense], np.concatenate(dense)
    result = PerToken(MaxAbsScaler(copy=False)).fit_transform(X)
    assert_allclose(sparse.vstack(result).toarray(), flat / abs(flat).max(0), atol=1e-12)
    assert_array_equal(sparse.vstack(X).toarray(), flat)


def test_frames_reach_a_column_transformer_by_name():
    pd = pytest.importorskip("pandas")
    first = pd.DataFrame({"n": [1.0, 2.0], "kind": ["a", "b"]}, index=[7, 3])
    X = [first, [], pd.DataFrame({"kind": ["a"], "n": [4.0]})]
    columns = make_column_transformer(
        (MaxAbsScaler(), ["n"]),
        (OneHotEncoder(sparse_output=False), ["kind"]),
        verbose_feature_names_out=False,
    )
    step = PerToken(columns.set_output(transform="pandas"))
    result = step.fit_transform(X)
    assert [x.to_numpy().tolist() for x in result] == [[[0.25, 1, 0], [0.5, 0, 1]], [], [[1, 1, 0]]]
    assert (
        list(step.get_feature_names_out()) == list(result[2].columns) == ["n", "kind_a", "kind_b"]
    )
    with pytest.raises(ValueError, match=r"X\[1\] is a DataFrame with the columns \['n'\]"):
        step.transform([first, first[["n"]]])


def test_dicts_words_and_batches():
    X = [[{"w": "a"}, {"w": "b"}], [], [{"w": "a"}]]
    expected = [[[1, 0], [0, 1]], [], [[1, 0]]]
    for transformer, tokens in [
        (DictVectorizer(), X),
        (CountVectorizer(analyzer="char"), [["a", "b"], [], ["a"]]),
        (MaxAbsScaler(), SequenceVectorizer().fit_transform(X)),
    ]:
        result = PerToken(transformer).fit_transform(tokens)
        assert [x.toarray().tolist() for x in result] == expected


def test_labels_are_flattened():
    step = PerToken(SelectKBest(k=1)).fit(*make_data([9, 0, 20, 7]))
    assert step.get_feature_names_out(list("abcd")).tolist() == ["c"]


def test_fit_transform_is_the_transformers_own():
    class Marked(FunctionTransformer):
        def fit_transform(self, X, y=None):
            return self.fit(X).transform(X) + 1

    step, X = PerToken(Marked()), [np.zeros((1, 1))]
    assert (step.fit_transform(X)[0].item(), step.transform(X)[0].item()) == (1, 0)


def test_nested_parameters_can_be_searched():
    pipeline = make_pipeline(PerToken(PCA()), CRFClassifier())
    search = GridSearchCV(pipeline, {"pertoken__transformer__n_components": [1, 4]}, cv=2)
    search.fit(*make_data([6, 9, 0, 12] * 4))
    assert search.best_index_ == 1
    assert search.best_score_ > 0.9
    assert search.predict([[], []]) == [[], []]
    assert search.predict([]) == []


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2)), None, "wrap it in a list"),
        ([{"a": 1}], None, "wrap it in a list"),
        ([[], []], None, "nothing to learn"),
        ([np.ones((1, 2)), np.ones((1, 3))], None, r"X\[1\] is an array of width 3.*width 2"),
        ([np.ones((1, 2)), [{"a": 1}]], None, r"X\[1\] is a list of tokens"),
        (
            [np.ones((1, 2)), np.ones((2, 2))],
            [[0, 1], [0]],
            r"X\[0\] has 1 tokens but y\[0\] has 2",
        ),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        PerToken(StandardScaler()).fit(X, y)


def test_bad_transformers():
    X = [np.ones((3, 2))]
    with pytest.raises(NotFittedError):
        PerToken(StandardScaler()).transform(X)
    with pytest.raises(TypeError, match="FunctionTransformer"):
        PerToken(np.log).fit(X)
    with pytest.raises(ValueError, match="3 tokens into 2 rows"):
        PerToken(FunctionTransformer(lambda rows: rows[1:])).fit_transform(X)


def features(step, X):
    batch = SequenceVectorizer().fit_transform(step.fit_transform(X))
    return dict(zip(batch.vocabulary.names(), batch.to_sparse().toarray().T.tolist(), strict=True))


@pytest.mark.parametrize("nullable", [False, True])
def test_an_imputer_of_strings_keeps_categories(nullable):
    frame = pd.DataFrame({"z": pd.Categorical([1, 7, None, 7]), "t": [1.5, np.nan, 3, 3]})
    frame = frame.assign(s=["a", None, "a", "a"])
    frame = frame.convert_dtypes() if nullable else frame
    step = PerToken(SimpleImputer(strategy="most_frequent"))
    categories = {"z=1": [1, 0, 0, 0], "z=7": [0, 1, 1, 1]}
    assert features(step, [frame]) == categories | {"t": [1.5, 3, 3, 3], "s=a": [1] * 4}
    assert features(step, [frame[["z"]]]) == categories


@pytest.mark.parametrize("strategy", ["mean", "most_frequent"])
@pytest.mark.parametrize("categories", [([1, 2], [2, 7]), ([1, 2], [None, 7])])
def test_frames_may_differ_in_their_categories(strategy, categories):
    X = [pd.DataFrame({"z": pd.Categorical(z), "t": [1.5, np.nan], "s": "a"}) for z in categories]
    model = make_pipeline(PerToken(SimpleImputer(strategy=strategy)), CRFClassifier(c2=0.01))
    model.fit(X, [["a", "b"], ["b", "c"]])
    names = set(model[-1].feature_names_)
    assert {"z=1", "z=7"} <= names
    assert "z" not in names

    together = model.predict_proba(X)
    for frame, expected in zip(X, together, strict=True):
        assert_allclose(model.predict_proba([frame])[0], expected)


def test_a_scaler_may_come_before_the_imputer():
    X = [[{"t": 1.0, "w": "a"}, {"t": np.nan}, {"t": 4.0}]]
    step = PerToken(make_pipeline(MaxAbsScaler(), SimpleImputer()))
    assert features(step, X) == {"w=a": [1, 0, 0], "t": [0.25, 0.625, 1]}


@pytest.mark.parametrize("skipped", ["passthrough", None])
@pytest.mark.parametrize(
    "acting",
    [
        SimpleImputer(),
        SimpleImputer(strategy="most_frequent"),
        make_column_transformer((SimpleImputer(), ["t"]), (OneHotEncoder(), ["w"])),
    ],
)
def test_a_step_that_a_search_switches_off_changes_nothing(skipped, acting):
    X = [[{"t": 1.0, "w": "a"}, {"t": np.nan, "w": "b"}, {"t": 4.0, "w": "a"}]]
    assert features(PerToken(make_pipeline(skipped, acting)), X) == features(PerToken(acting), X)


@pytest.mark.parametrize(
    "column", [pd.Categorical([7, 8, None, 7]), pd.array(["7", "8", None, "7"], "string")]
)
def test_an_imputer_behind_such_a_step_keeps_a_frames_categories(column):
    step = PerToken(make_pipeline("passthrough", SimpleImputer(strategy="most_frequent")))
    X = [pd.DataFrame({"k": column})]
    assert features(step, X) == {"k=7": [1, 0, 1, 1], "k=8": [0, 1, 0, 0]}


@pytest.mark.parametrize("before", [[], ["passthrough"]])
def test_a_pickle_of_the_second_version_sees_only_an_imputer_that_comes_first(before):
    X = [pd.DataFrame({"k": pd.Categorical([7, 8, 7])})]
    step = PerToken(make_pipeline(*before, SimpleImputer(strategy="most_frequent")))
    step.fit(X)
    if before:  # The imputer then got the frame as it was.
        step.transformer_.fit(X[0])
    del step._fills_strings
    [output] = pickle.loads(pickle.dumps(step)).transform(X)
    assert np.ravel(output).tolist() == ([7, 8, 7] if before else ["7", "8", "7"])


def test_an_imputer_gets_gaps_as_its_own_marker():
    step = PerToken(SimpleImputer(missing_values=-999)).fit([[{"t": 2}, {"t": -999}, {"t": 4}]])
    assert step.transform([[{}, {"t": None}, {"t": -999}]]) == [[{"t": 3}] * 3]


def test_an_imputer_invents_no_counts():
    X = [[{"c": 2, "t": 1.0}, {"c": 3, "t": np.nan}, {"t": 2.0}]]
    assert features(PerToken(SimpleImputer()), X) == {"c": [2, 3, 0], "t": [1, 1.5, 2]}


def test_the_advice_on_dicts_works():
    X = [[{"t": 1.0}, {"t": 3.0}]]
    for fit in PerToken(StandardScaler()).fit, PerToken(StandardScaler()).fit_transform:
        with pytest.raises(TypeError, match=r"DictVectorizer\(sparse=False\)"):
            fit(X)
    step = PerToken(make_pipeline(DictVectorizer(sparse=False), StandardScaler()))
    assert step.fit_transform(X)[0].tolist() == [[-1], [1]]


@pytest.mark.parametrize("library", [pd, pl])
def test_columns_may_come_in_any_order(library):
    step = PerToken(MaxAbsScaler()).fit([library.DataFrame({"a": [2.0], "b": [4.0]})])
    assert step.transform([library.DataFrame({"b": [1.0], "a": [1.0]})])[0].tolist() == [
        [0.5, 0.25]
    ]


@pytest.mark.filterwarnings("ignore:Determining the column names")
@pytest.mark.parametrize("step", [PerToken(MaxAbsScaler()), SequenceVectorizer()])
def test_a_lazy_frame_is_refused(step):
    frame = pl.LazyFrame({"a": [2.0]})
    with pytest.raises(TypeError, match=r"X\[0\] is a lazy frame.*collect"):
        step.fit([frame])
    assert step.fit([frame.collect()]).n_features_in_ == 1


def test_every_transformer_accepts_the_output_setting_of_a_pipeline():
    pipeline = make_pipeline(TokenFeaturizer(), SequenceVectorizer())
    assert pipeline.set_output(transform="pandas").fit_transform([["a", "b"]]).n_tokens == 2


@pytest.mark.parametrize("method", ["fit_transform", "transform"])
def test_each_frame_keeps_its_own_index(method):
    indexes = [
        pd.date_range("2024-01-01", periods=3, name="day"),
        pd.Index([7, 7, 3]),
        pd.Index([], dtype=str),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)]),
    ]
    X = [pd.DataFrame({"v": np.arange(len(own)) + 2.0}, index=own) for own in indexes]
    step = PerToken(MaxAbsScaler()).set_output(transform="pandas").fit(X)
    for found, given in zip(getattr(step, method)(X), X, strict=True):
        pd.testing.assert_frame_equal(found, given / 4)
    [_, graph] = getattr(step, method)([Graph(x, [(0, 1)]) for x in X[:2]])
    pd.testing.assert_frame_equal(graph.nodes, X[1] / 4)


def test_the_index_is_kept_with_partial_labels_and_starts_anew_for_arrays():
    x = pd.DataFrame({"v": [1.0, 5, 2, 6, 3], "noise": [1.0, 2, 2, 1, 0]}, index=[*"edcba"])
    step = PerToken(SelectKBest(k=1)).set_output(transform="pandas")
    for found in step.fit_transform([x, x], [[0, 1, 0, 1, ANY], [ANY, 1, 0, 1, 0]]):
        pd.testing.assert_frame_equal(found, x[["v"]])
    scaler = PerToken(MaxAbsScaler()).set_output(transform="pandas")
    assert [list(x.index) for x in scaler.fit_transform([np.eye(2)] * 2)] == [[0, 1], [0, 1]]


def test_a_pickle_of_the_first_version_gives_what_its_transformer_gives():
    frame = pd.DataFrame({"w": pd.Series(["a", np.nan, "a"], dtype=object)})
    step = PerToken(SimpleImputer(strategy="most_frequent")).fit([frame])
    assert list(pickle.loads(pickle.dumps(step)).transform([frame])[0].columns) == ["w"]
    del step._columns  # That version had no such attribute.
    loaded = pickle.loads(pickle.dumps(step))
    assert loaded.transform([frame])[0].tolist() == [["a"]] * 3
    assert list(loaded.fit([frame]).transform([frame])[0].columns) == ["w"]
