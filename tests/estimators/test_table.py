"""TableClassifier, against its estimator on sequences that were cut by hand."""

import datetime
from itertools import pairwise

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score, log_loss, roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    TimeSeriesSplit,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import skcrf
from skcrf import (
    ANY,
    CRFClassifier,
    HiddenCRFClassifier,
    HMMClassifier,
    StackedCRFClassifier,
    TableClassifier,
)
from skcrf.features import PerToken, SequenceVectorizer, TokenScores
from tests.advice.helpers import advises
from tests.estimators.adapters import chains

N_SUBJECTS = 6
LENGTH = 40
FEATURES = ["speed", "noise", "room"]


def make_table(seed=0):
    """Return the rows of six subjects in random order, and their labels."""
    rng = np.random.default_rng(seed)
    n_rows = N_SUBJECTS * LENGTH
    state = np.cumsum(rng.random(n_rows) < 0.15) % 3
    table = pd.DataFrame(
        {
            "subject": np.repeat(list("abcdef"), LENGTH),
            "seconds": np.tile(np.arange(LENGTH) / 2, N_SUBJECTS),
            "speed": rng.normal(state, 0.6),
            "noise": rng.normal(size=n_rows),
            "room": rng.choice(["hall", "yard"], n_rows),
        }
    )
    labels = pd.Series(np.array(["rest", "walk", "run"], object)[state], dtype=object)
    order = rng.permutation(n_rows)
    return table.iloc[order], labels.iloc[order]


X, y = make_table()
NUMBERS = X.drop(columns="room").assign(subject=X["subject"].map(ord))
FOLDS = list(GroupKFold(3).split(X, groups=X["subject"]))


def new(estimator=None, **settings):
    return TableClassifier(estimator, **{"by": "subject", "time": "seconds"} | settings)


def by_hand(rows):
    """Cut the table or its labels into sequences. The index has the rows' true order."""
    rows = rows.sort_index()
    return [rows.iloc[start : start + LENGTH] for start in range(0, len(rows), LENGTH)]


def as_rows(answers):
    return np.concatenate(list(answers))[X.index]


SEQUENCES = by_hand(X[FEATURES])


def exact():
    return CRFClassifier(tol=1e-10)


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def convert(request):
    library = pytest.importorskip(request.param)
    if request.param == "pandas":
        return pd.DataFrame.copy
    make = library.table if request.param == "pyarrow" else library.DataFrame
    return lambda table: make(table.astype(object).where(table.notna(), None).to_dict("list"))


def test_interleaved_rows_get_the_answers_of_their_sequences(convert):
    labels = convert(y.to_frame("activity"))["activity"]
    model = new(exact()).fit(convert(X), labels)
    crf = exact().fit(SEQUENCES, by_hand(y))
    probabilities = as_rows(crf.predict_proba(SEQUENCES))
    assert_allclose(model.predict_proba(convert(X)), probabilities, atol=1e-5)
    likeliest = crf.classes_[probabilities.argmax(axis=1)]
    assert_array_equal(model.predict(convert(X)), likeliest)
    path = as_rows(crf.predict(SEQUENCES))
    assert (path != likeliest).any()
    assert_array_equal(model.set_params(decode="viterbi").predict(convert(X)), path)
    assert set(model.estimator_.feature_names_) == {"speed", "noise", "room=hall", "room=yard"}
    assert model.n_features_in_ == 5


@chains
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_around_each_chain(adapter, in_pipeline):
    estimator = adapter.new(tol=1e-10)
    if in_pipeline:
        estimator = make_pipeline(SequenceVectorizer(), estimator)
    weights = X["subject"].map(ord) - 96
    model = new(estimator).fit(X.sort_index(), y.sort_index(), weights.sort_index())
    direct = adapter.new(tol=1e-10).fit(SEQUENCES, by_hand(y), np.arange(1, 7))
    assert_allclose(model.predict_proba(X), as_rows(direct.predict_proba(SEQUENCES)), atol=1e-5)


def test_around_a_classifier_of_whole_sequences():
    labels = X["subject"].isin(["a", "b"])
    hidden = HiddenCRFClassifier(n_states=1, tol=1e-10)
    model = new(hidden).fit(X, labels)
    expected = clone(hidden).fit(SEQUENCES, [True] * 2 + [False] * 4).predict_proba(SEQUENCES)
    assert_allclose(model.predict_proba(X), expected[X.index // LENGTH], atol=1e-5)
    assert_array_equal(model.predict(X), model.set_params(decode="viterbi").predict(X))
    with pytest.raises(ValueError, match=r"y\[\d+\] differs from y\[\d+\] in the same sequence"):
        model.fit(X, y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.ndarray.tolist, "objects"])
def test_arrays(form):
    expected = new(exact()).fit(NUMBERS, y).predict_proba(NUMBERS)
    array = X.drop(columns="room").to_numpy() if form == "objects" else form(NUMBERS.to_numpy())
    model = new(exact(), by=0, time=1).fit(array, y.tolist())
    assert_allclose(model.predict_proba(array), expected, atol=1e-5)


def test_ids_of_several_columns_and_none():
    fitted = new().fit(X, y)
    split_ids = X.assign(subject=X.index // 80, day=X.index // LENGTH % 2)
    model = new(by=["subject", "day"]).fit(split_ids, y)
    assert_array_equal(model.predict_proba(split_ids), fitted.predict_proba(X))
    whole = X[FEATURES]
    assert_array_equal(
        TableClassifier().fit(whole, y).predict_proba(whole),
        CRFClassifier().fit([whole], [y]).predict_proba([whole])[0],
    )


@pytest.mark.parametrize(
    "as_time",
    [
        lambda step: datetime.date(2020, 2, 10) + datetime.timedelta(days=step),
        lambda step: datetime.datetime(2020, 1, 1, 9, step, tzinfo=datetime.UTC),
        lambda step: datetime.timedelta(seconds=step),
        lambda step: 2**60 + step,  # Floats could not tell these apart.
    ],
)
def test_kinds_of_time(convert, as_time):
    table = convert(X.assign(seconds=[as_time(int(2 * seconds)) for seconds in X["seconds"]]))
    assert_array_equal(new().fit(table, y).predict_proba(table), new().fit(X, y).predict_proba(X))


def test_equal_times_keep_their_order():
    model = new().fit(X, y)
    table = X.sort_values("seconds")
    coarse = table.assign(seconds=table["seconds"] // 10)
    assert_array_equal(model.predict_proba(coarse), model.predict_proba(table))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("subject", X["subject"]),
        ("subject", NUMBERS["subject"]),
        ("subject", X["subject"].astype("category")),
        ("seconds", X["seconds"]),
        ("seconds", X["seconds"].astype("Float64")),
        ("seconds", pd.to_datetime(X["seconds"], unit="s")),
        ("seconds", pd.to_datetime(X["seconds"], unit="s", utc=True)),
    ],
)
def test_a_missing_id_or_time_names_its_row(convert, name, values):
    table = X.assign(**{name: values.mask(np.arange(len(X)) == 17)})
    with pytest.raises(ValueError, match=rf"X\[17\]\['{name}'\] is missing"):
        new().fit(convert(table), y)


def test_nulls_among_the_categories_of_pyarrow():
    pyarrow = pytest.importorskip("pyarrow")
    is_gap = np.arange(len(X)) == 17
    table = X.assign(seconds=X["seconds"].mask(is_gap).astype("category"))
    with pytest.raises(ValueError, match=r"X\[17\]\['seconds'\] is missing"):
        new().fit(pyarrow.Table.from_pandas(table, preserve_index=False), y)
    labels = pyarrow.chunked_array([pyarrow.array(y.mask(is_gap)).dictionary_encode()])
    assert_array_equal(*(new().fit(X, own).predict_proba(X) for own in (labels, y.mask(is_gap))))


@pytest.mark.parametrize("unknown", [None, np.nan, pd.NA, "", ANY])
def test_a_row_without_a_label_is_unknown(unknown):
    is_known = X.index % 3 > 0
    labels = [label if known else unknown for label, known in zip(y, is_known, strict=True)]
    model = new(exact()).fit(X, labels)
    crf = exact().fit(SEQUENCES, by_hand(y.where(is_known, ANY)))
    assert_allclose(model.predict_proba(X), as_rows(crf.predict_proba(SEQUENCES)), atol=1e-5)
    weights = np.arange(len(X))
    right = (model.predict(X) == y)[is_known]
    assert model.score(X, labels, weights) == pytest.approx(
        np.average(right, weights=weights[is_known])
    )


def test_integer_labels_that_a_gap_made_floats():
    codes = y.map({"rest": 1, "walk": 5, "run": 7}).mask(X.index % 3 == 0).astype(float)
    model = new().fit(X, codes)
    assert model.classes_.tolist() == [1, 5, 7]
    assert model.score(X, codes) > 0.7


def test_an_error_of_the_estimator_names_the_row_and_leaves_the_earlier_model():
    model = new().fit(X, y)
    before = model.predict_proba(X)
    at_17 = np.arange(len(X)) == 17
    with pytest.raises(ValueError, match=r"^X\[17\]\['other'\] is NaN"):
        model.fit(X.assign(other=X["speed"].mask(at_17)), y)
    with pytest.raises(ValueError, match=r"X\[17\] .*-9999"):
        model.fit(X.assign(speed=X["speed"].mask(at_17, -9999)), y)
    with pytest.raises(TypeError, match=r"^y\[17\] is 3"):
        model.fit(X, y.mask(at_17, 3))
    with pytest.raises(ValueError, match=r"^X\[17\]\['speed'\] is infinite"):
        model.predict(X.assign(speed=X["speed"].mask(at_17, np.inf)))
    assert_array_equal(model.predict_proba(X), before)
    pd.testing.assert_frame_equal(X, make_table()[0])


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (new(by="person"), X, "no column 'person'. Choose from ['subject', "),
        (new(), X[["subject", "seconds"]], "Add one that holds a feature"),
        (new(), X.astype({"seconds": str}), "text does not sort as time does"),
        (new(), X[:0], "X has no rows"),
        (new(), X[:9], "inconsistent numbers of samples: [9, 240]"),
        (new(), SEQUENCES, "Give such a list to the estimator itself"),
        (new(decode="best"), X, "decode must be"),
        (new(by=X["subject"]), X, "by must be a column's label, and not its values"),
        (new(time=X["seconds"]), X, "time must be a column's label, and not its values"),
        (new(CRFClassifier), X, "estimator must label sequences"),
    ],
)
def test_refusals(model, table, message):
    with advises(message):
        model.fit(table, y)


def test_a_classifier_of_rows_is_sent_to_the_stacked_model():
    with advises("in StackedCRFClassifier(classifier)"):
        new(LogisticRegression()).fit(X, y)
    assert new(StackedCRFClassifier(LogisticRegression())).fit(X, y).score(X, y) > 0.7


def test_an_id_in_the_index():
    table = X.set_index("subject")
    with advises("Pass X.reset_index('subject')"):
        new().fit(table, y)
    table = table.reset_index("subject")
    assert_array_equal(new().fit(table, y).predict(table), new().fit(X, y).predict(X))


@pytest.mark.parametrize("own", ["marginal", "viterbi"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda crf: crf,
        lambda crf: make_pipeline(SequenceVectorizer(), crf),
        lambda crf: GridSearchCV(crf, {"c2": [1.0]}, cv=2),
        lambda crf: FrozenEstimator(crf.fit(SEQUENCES, by_hand(y))),
    ],
    ids=["alone", "pipeline", "search", "frozen"],
)
def test_its_decode_replaces_the_estimators_and_keeps_to_constraints(wrap, own):
    allowed = {step for labels in by_hand(y) for step in pairwise(labels)}
    crf = CRFClassifier(constraints=sorted(allowed), decode=own, tol=1e-10)
    model = new(wrap(clone(crf))).fit(X, y)
    crf.fit(SEQUENCES, by_hand(y))
    table = X.assign(speed=np.random.default_rng(0).normal(1, 1, len(X)))

    def steps(labels):
        return {step for own in by_hand(pd.Series(labels, X.index)) for step in pairwise(own)}

    assert steps(model.classes_[model.predict_proba(table).argmax(axis=1)]) - allowed
    before = model.estimator_.predict(by_hand(table[FEATURES]))
    for decode in "marginal", "viterbi":
        predicted = model.set_params(decode=decode).predict(table)
        expected = crf.set_params(decode=decode).predict(by_hand(table[FEATURES]))
        assert_array_equal(predicted, as_rows(expected))
        assert steps(predicted) <= allowed
        assert model.estimator_.predict(by_hand(table[FEATURES])) == before


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("kind", ["stacked", "pipeline", "search"])
def test_groups_reach_the_folds_within(kind, routing):
    stacked = StackedCRFClassifier(LogisticRegression(), cv=GroupKFold(2))
    scores = TokenScores(LogisticRegression(), cv=GroupKFold(2))
    estimator, name = {
        "stacked": (stacked, "groups"),
        "pipeline": (make_pipeline(scores, "passthrough", exact()), "tokenscores__groups"),
        "search": (GridSearchCV(exact(), {"c2": [0.1, 1]}, cv=GroupKFold(2)), "groups"),
    }[kind]
    sequences = by_hand(NUMBERS[["speed", "noise"]])
    direct = clone(estimator).fit(sequences, by_hand(y), **{name: [0, 0, 1, 1, 2, 2]})
    table = NUMBERS.sort_index()
    with sklearn.config_context(enable_metadata_routing=routing):
        model = new(estimator).fit(table, y.sort_index(), groups=table.index // 80)
    assert_allclose(model.predict_proba(NUMBERS), as_rows(direct.predict_proba(sequences)))


def test_groups_from_cross_validation_and_within_a_sequence():
    model = new(StackedCRFClassifier(LogisticRegression(), cv=GroupKFold(2)))
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"groups": X["subject"]}
        assert cross_val_score(model, X, y, cv=GroupKFold(2), params=params).min() > 0.6
    with advises("groups[17] is missing"):
        model.fit(X, y, groups=NUMBERS["subject"].mask(np.arange(len(X)) == 17))
    table = X.assign(half=X["seconds"] // 10)
    with advises("add the groups' column to `by`"):
        model.fit(table, y, groups=table["half"])
    model.set_params(by=["subject", "half"]).fit(table, y, groups=table["half"])
    assert model.score(table, y) > 0.6


def test_an_hmm_without_labels():
    hmm = HMMClassifier(n_states=2, n_init=1, random_state=0)
    model = new(make_pipeline(SequenceVectorizer(), hmm)).fit(X.sort_index())
    direct = clone(hmm).fit(SEQUENCES)
    assert_allclose(model.predict_proba(X), as_rows(direct.predict_proba(SEQUENCES)))
    assert model.score(X) == pytest.approx(direct.score(SEQUENCES))
    weighted = direct.score(SEQUENCES, sample_weight=range(6))
    assert model.score(X, None, X.index // LENGTH) == pytest.approx(weighted)
    assert np.isfinite(cross_val_score(new(hmm), X, cv=FOLDS, error_score="raise")).all()
    with pytest.raises((TypeError, ValueError), match=r"\by\b.*None"):
        new().fit(X, y).score(X)


def test_the_advice_on_a_gap_or_a_fill_value(convert):
    def with_at_17(value):
        return X.assign(speed=X["speed"].mask(np.arange(len(X)) == 17, value))

    for value in np.nan, -9999:
        with advises("With a TableClassifier, that Pipeline is its estimator"):
            new().fit(convert(with_at_17(value)), y)
    gappy = with_at_17(np.nan)
    filled = with_at_17(gappy["speed"].mean())
    model = new(make_pipeline(PerToken(SimpleImputer()), exact())).fit(convert(gappy), y)
    expected = new(exact()).fit(filled, y).predict_proba(filled)
    assert_allclose(model.predict_proba(convert(gappy)), expected, atol=1e-5)


def test_the_index_that_pyarrow_keeps_is_no_feature():
    table = pytest.importorskip("pyarrow").table(X)
    assert "__index_level_0__" in table.column_names
    assert_allclose(new().fit(table, y).predict_proba(table), new().fit(X, y).predict_proba(X))


def test_times_across_a_change_of_the_clocks():
    zone = pytest.importorskip("dateutil.tz").gettz("Europe/Paris")
    start = datetime.datetime(2020, 10, 25, tzinfo=datetime.UTC)
    times = [(start + datetime.timedelta(minutes=6 * t)).astimezone(zone) for t in X["seconds"]]
    table = X.assign(seconds=pd.Series(times, X.index, dtype=object))
    model = new().fit(X, y)
    assert_array_equal(model.predict_proba(table), model.predict_proba(X))


def test_ids_a_nanosecond_apart():
    polars = pytest.importorskip("polars")
    table = polars.DataFrame(NUMBERS.to_dict("list")).cast({"subject": polars.Datetime("ns")})
    expected = new(exact()).fit(NUMBERS, y).predict_proba(NUMBERS)
    assert_allclose(new(exact()).fit(table, y).predict_proba(table), expected, atol=1e-5)


def test_gaps_in_arrays_of_numpy():
    is_gap = X.index % 3 == 0
    expected = new().fit(X, y.mask(is_gap)).predict_proba(X)
    masked = np.ma.array(y.to_numpy(str), mask=is_gap)
    assert_array_equal(new().fit(X, masked).predict_proba(X), expected)
    texts = np.array(y.mask(is_gap).tolist())
    with advises("pass np.where(y == 'nan', None, y). If it is a label, pass a list"):
        new().fit(X, texts)
    assert_array_equal(
        new().fit(X, np.where(texts == "nan", None, texts)).predict_proba(X), expected
    )
    assert "nan" in new().fit(X, list(texts)).classes_

    model = new(by=0, time=1).fit(NUMBERS.to_numpy(), y)
    array = np.ma.array(NUMBERS.to_numpy(), mask=np.outer(is_gap, [0, 0, 1, 0]))
    assert_array_equal(model.predict_proba(array), model.predict_proba(array.filled(np.nan)))


def test_weights_that_differ_within_a_sequence_are_refused():
    weights = np.where(y == "run", 50, 1)
    with advises("To weigh classes, set the estimator's class_weight"):
        new().fit(X, y, weights)
    weighted = new().set_params(estimator__class_weight={"run": 50}).fit(X, y)
    assert (weighted.predict(X) == "run").sum() > (new().fit(X, y).predict(X) == "run").sum()


@pytest.mark.parametrize(
    ("dump", "load"), [(joblib.dump, joblib.load), (skcrf.save, skcrf.load)], ids=["joblib", "save"]
)
@pytest.mark.parametrize("estimator", [None, make_pipeline(SequenceVectorizer(), CRFClassifier())])
def test_saving(dump, load, estimator, tmp_path):
    model = new(estimator, by=["subject"], decode="viterbi").fit(X, y)
    dump(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert_array_equal(loaded.feature_names_in_, X.columns)


_ONE_WEIGHT = "It gives the rows of one sequence different weights"
EXPECTED_FAILURES = {
    "check_methods_sample_order_invariance": "It reorders rows, and so changes their neighbours.",
    "check_methods_subset_invariance": "It drops rows, and so changes their neighbours.",
    "check_sample_weight_equivalence_on_dense_data": f"{_ONE_WEIGHT}, to drop or repeat them.",
    "check_sample_weight_equivalence_on_sparse_data": f"{_ONE_WEIGHT}, to drop or repeat them.",
    "check_sample_weights_not_overwritten": f"{_ONE_WEIGHT}.",
    "check_estimators_nan_inf": "At prediction NaN is a missing reading, and so no error.",
}


def test_the_checks_of_scikit_learn():
    results = estimator_checks.check_estimator(TableClassifier(), on_fail=None, on_skip=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert failures.keys() <= EXPECTED_FAILURES.keys()
    # The check gets as far as prediction only if fit refuses NaN.
    assert str(failures["check_estimators_nan_inf"]).endswith("in predict.")
    assert sum(result["status"] == "passed" for result in results) > 50
    estimator_checks.check_dataframe_column_names_consistency("TableClassifier", TableClassifier())


def test_named_scorers_and_cross_val_predict():
    names = ["accuracy", "f1_macro", "roc_auc_ovr", "neg_log_loss"]
    scores = cross_validate(new(), X, y, groups=X["subject"], cv=GroupKFold(3), scoring=names)
    labels = cross_val_predict(new(), X, y, cv=FOLDS)
    probabilities = cross_val_predict(new(), X, y, cv=FOLDS, method="predict_proba")
    for fold, (train, test) in enumerate(FOLDS):
        true = y.iloc[test]
        model = new().fit(X.iloc[train], y.iloc[train])
        assert_allclose(probabilities[test], model.predict_proba(X.iloc[test]))
        expected = [
            accuracy_score(true, labels[test]),
            f1_score(true, labels[test], average="macro"),
            roc_auc_score(true, probabilities[test], multi_class="ovr"),
            -log_loss(true, probabilities[test]),
        ]
        assert_allclose([scores[f"test_{name}"][fold] for name in names], expected)
    assert cross_val_score(new(), X, y == "run", cv=FOLDS, scoring="roc_auc").min() > 0.9


def test_a_search_reaches_the_default_estimator():
    grid = {"estimator__c2": [1e6, 1], "decode": ["marginal", "viterbi"]}
    search = GridSearchCV(new(), grid, cv=FOLDS, scoring="f1_macro", error_score="raise").fit(X, y)
    assert search.best_estimator_.estimator_.c2 == 1


def test_one_recording_with_early_stopping_and_a_split_in_time():
    model = TableClassifier(CRFClassifier(early_stopping=True, random_state=0))
    table = X[FEATURES].sort_index()
    assert cross_val_score(model, table, y.sort_index(), cv=TimeSeriesSplit(2)).mean() > 0.7


def test_permutation_importance():
    model = new().fit(X, y)
    result = permutation_importance(model, *make_table(1), scoring="neg_log_loss", random_state=0)
    importance = pd.Series(result.importances_mean, X.columns)
    assert importance["speed"] > importance["seconds"] > importance[["noise", "room"]].max()


@pytest.mark.parametrize("ensemble", [True, False])
def test_calibration(ensemble):
    timid = new(CRFClassifier(c2=300))
    calibrated = CalibratedClassifierCV(timid, cv=FOLDS, ensemble=ensemble).fit(X, y)
    table, labels = make_table(1)
    loss = log_loss(labels, calibrated.predict_proba(table))
    assert loss < log_loss(labels, timid.fit(X, y).predict_proba(table))


def test_a_column_transformer_before_it():
    columns = make_column_transformer((StandardScaler(), ["speed"]), remainder="passthrough")
    pipeline = make_pipeline(columns, new())
    with advises("set_output(transform='pandas'), and a ColumnTransformer needs verbose_feature"):
        pipeline.fit(X, y)
    columns.set_output(transform="pandas").set_params(verbose_feature_names_out=False)
    scaled = X.assign(speed=StandardScaler().fit_transform(X[["speed"]]))
    expected = new().fit(scaled, y).predict_proba(scaled)
    assert_allclose(pipeline.fit(X, y).predict_proba(X), expected)


def test_an_imputer_before_it_or_within_it():
    table = NUMBERS.assign(speed=NUMBERS["speed"].mask(X.index % 9 == 0))
    filled = table.fillna(table.mean())
    expected = new(exact()).fit(filled, y).predict_proba(filled)
    for model in (
        make_pipeline(SimpleImputer().set_output(transform="pandas"), new(exact())),
        make_pipeline(SimpleImputer(), new(exact(), by=0, time=1)),
        new(make_pipeline(PerToken(SimpleImputer()), exact())),
    ):
        assert_allclose(model.fit(table, y).predict_proba(table), expected, atol=1e-5)


@pytest.mark.parametrize("estimator", [None, make_pipeline(SequenceVectorizer(), CRFClassifier())])
def test_metadata_routing(estimator):
    weights = (NUMBERS["subject"] - 96.0).to_numpy()
    expected = []
    for train, test in FOLDS:
        model = new(estimator).fit(X.iloc[train], y.iloc[train], weights[train])
        score = model.score(X.iloc[test], y.iloc[test], weights[test])
        expected.append((model.estimator_.predict_proba(SEQUENCES)[0], score))
    with sklearn.config_context(enable_metadata_routing=True):
        model = new(estimator).set_fit_request(sample_weight=True)
        model.set_score_request(sample_weight=True)
        params = {"sample_weight": weights, "groups": X["subject"]}
        result = cross_validate(model, X, y, cv=GroupKFold(3), params=params, return_estimator=True)
    for fold, (probabilities, score) in enumerate(expected):
        fitted = result["estimator"][fold].estimator_
        assert_allclose(fitted.predict_proba(SEQUENCES)[0], probabilities)
        assert result["test_score"][fold] == score


@pytest.mark.parametrize("table", [X[FEATURES], NUMBERS.to_numpy()], ids=["frame", "array"])
def test_a_table_where_sequences_belong_is_sent_here(table):
    advice = "use skcrf.TableClassifier(estimator)"
    with advises(advice):
        CRFClassifier().fit(table, y)
    with advises(advice):
        CRFClassifier().fit([table], [y]).predict(table)
    assert TableClassifier(CRFClassifier()).fit(table, y).score(table, y) > 0.6


@pytest.mark.parametrize("first", [PerToken(SimpleImputer()), SequenceVectorizer()])
def test_a_step_of_scikit_learn_that_gets_sequences(first):
    sequences = [x.to_numpy() for x in by_hand(X[["speed", "noise"]])]
    labels = by_hand(y)
    for step, wrapper in (StandardScaler(), PerToken), (LogisticRegression(), TokenScores):
        steps = [step, CRFClassifier()] if wrapper is PerToken else [step]
        with advises(wrapper.__name__):
            make_pipeline(first, *steps).fit(sequences, labels)
        model = make_pipeline(first, wrapper(step), CRFClassifier()).fit(sequences, labels)
        assert model.score(sequences, labels) > 0.7


def test_a_metric_of_scikit_learn_that_gets_sequences():
    probabilities = exact().fit(SEQUENCES, by_hand(y)).predict_proba(SEQUENCES)
    with advises("join the sequences with numpy.concatenate, or use TableClassifier"):
        log_loss(y.sort_index(), probabilities)
    loss = log_loss(y.sort_index(), np.concatenate(probabilities))
    assert loss == pytest.approx(log_loss(y, new(exact()).fit(X, y).predict_proba(X)), abs=1e-5)
