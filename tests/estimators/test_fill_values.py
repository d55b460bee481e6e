"""Training refuses fill values and far edge offsets, with advice that works, and nothing else."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from skcrf import (
    ConditionalBoltzmannMachine,
    CRFClassifier,
    CRFClassifierCV,
    Graph,
    GraphCRFClassifier,
    HiddenCRFClassifier,
    HMMClassifier,
    MEMMClassifier,
)
from skcrf.features import PerToken, TokenScores
from tests.estimators.helpers import as_dicts

FORMS = {
    "arrays": list,
    "single precision": lambda X: list(X.astype(np.float32)),
    "sparse": lambda X: list(map(sparse.csr_array, X)),
    "dicts": as_dicts,
    "frames": lambda X: [pd.DataFrame(x, columns=["x0", "x1"]) for x in X],
}
PATH = np.c_[0:19, 1:20]


def readings(seed=0):
    """Return 60 sequences of 20 tokens, whose labels show only in the second column."""
    rng = np.random.default_rng(seed)
    y = np.cumsum(rng.random((60, 20)) < 0.2, axis=1) % 3
    return np.dstack([rng.normal(size=y.shape), rng.normal(2 * y)]), y


def with_fill(value, share=0.02):
    """Return readings whose first fill value is in X[7][3]."""
    X, y = readings()
    X[8:, :, 1][np.random.default_rng(1).random((52, 20)) < share] = value
    X[7, 3, 1] = value
    return X, y


def refused(place=r"X\[7\]\[3\]"):
    return pytest.raises(ValueError, match=f"{place} has .*'x1'.*fill value")


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0, 0.02, 0.4, 0.8])
@pytest.mark.parametrize("value", [-999, 65535, 9.97e36])
def test_a_fill_value_is_refused_with_its_place(value, share, form):
    X, y = with_fill(value, share)
    with refused():
        CRFClassifier().fit(FORMS[form](X), y)


@pytest.mark.parametrize(
    "counts",
    [
        {0.66: 6, 0.73: 6, 0.74: 3, 5.1: 3, 5.6: 6, 6.3: 6},
        {0.7: 6, 1.0: 6, 1.1: 6, 1.486: 6, 1.49: 6, 3.3: 6, 4.4: 6, 4.7: 6, 6.3: 2},
    ],
)
def test_a_small_batch_of_a_sensor_that_repeats_itself_has_no_fill_values(counts):
    column = np.repeat(list(counts), list(counts.values()))
    model = CRFClassifier().fit(*readings())
    before = model.coef_
    model.partial_fit([np.c_[column, column]], [np.zeros(len(column), int)])
    assert (model.coef_ != before).any()


@pytest.mark.parametrize("n_tokens", [100, 5000])
@pytest.mark.parametrize(
    ("levels", "fills"),
    [
        ([36.6, 36.7, 36.8, 36.9, 37.0, 37.1], [0]),
        ([0.1, 0.15, 0.2, 0.25, 0.3], [-9, -8]),
        ([1, 2, 3], [997, 998, 999]),
    ],
)
def test_a_fill_value_among_a_few_levels_is_refused(levels, fills, n_tokens):
    column = np.resize(levels, n_tokens)
    column[::25] = np.resize(fills, n_tokens // 25)
    with pytest.raises(ValueError, match=f"between {levels[0]} and {levels[-1]}"):
        CRFClassifier().fit([column[:, None]], [column > levels[1]])


@pytest.mark.parametrize("form", ["arrays", "sparse", "dicts"])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(("usual", "fill"), [(36.6, 0), (0, -40)])
def test_a_fill_value_is_refused_where_most_tokens_share_a_reading(usual, fill, unit, form):
    X, y = readings()
    fever = (y == 1) * (0.3 + 0.1 * (np.arange(20) % 3))
    X[..., 1] = unit * (usual + fever)
    X[7::4, 3, 1] = unit * fill
    with refused():
        CRFClassifier().fit(FORMS[form](X), y)


@pytest.mark.parametrize("fill", [0, -9999])
@pytest.mark.parametrize("filled_labels", [[0, 1, 2], [2]])
def test_a_fill_value_may_outnumber_the_unusual_readings_and_favour_a_label(fill, filled_labels):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 6000, p=[0.5, 0.1, 0.4])
    column = 36.6 + (y == 1) * rng.choice([0.3, 0.4, 0.5], len(y))
    column[np.isin(y, filled_labels) & (rng.random(len(y)) < 0.2)] = fill
    with pytest.raises(ValueError, match=r"between 36\.6 and 37\.1"):
        CRFClassifier().fit([column[:, None]], [y])


@pytest.mark.parametrize(("n_labels", "n_rounded"), [(2, 1), (80, 300)])
def test_rounding_in_a_flag_that_goes_with_labels_by_chance_is_harmless(n_labels, n_rounded):
    rng = np.random.default_rng(0)
    y = rng.integers(n_labels, size=2000)
    y[0] = n_labels
    flag = (rng.random(len(y)) < 0.3).astype(float)
    flag[:n_rounded] = 0.1 + 0.2 - 0.3
    model = CRFClassifier(tol=1e-2).fit([flag[:, None]], [y])
    assert model.n_features_in_ == 1


@pytest.mark.parametrize("drift", [0, 0.12])
def test_the_scores_of_a_flag_differ_by_fold_and_are_no_fill_values(drift):
    rng = np.random.default_rng(0)
    flags = rng.random((200, 1000)) < 0.3
    noise = 0.2 + np.linspace(-drift, drift, 200)[:, None]
    y = (flags ^ (rng.random(flags.shape) < noise)).astype(int)
    X = list(flags[:, :, None].astype(float))
    model = make_pipeline(TokenScores(LogisticRegression()), CRFClassifier()).fit(X, y)
    assert model.score(X, y) > 0.79


@pytest.mark.parametrize(
    ("counts", "code"), [((1860, 100, 40), 99), ((19850, 100, 50), -9999), ((490, 500, 10), 999)]
)
def test_a_code_among_the_values_of_a_flag_is_refused(counts, code):
    column = np.repeat([0, 1, code], counts)
    with pytest.raises(ValueError, match=f"has {code} .* between 0 and 1"):
        CRFClassifier().fit([column[:, None]], [column == 1])


@pytest.mark.parametrize("others", [[-9998, -9997, -9996], [9999, 1e20], [-1.7e308, 1.7e308]])
def test_several_fill_values_do_not_hide_each_other(others):
    X, y = with_fill(-9999)
    X[9, : len(others), 1] = others
    with refused():
        CRFClassifier().fit(list(X), y)


@pytest.mark.parametrize(
    "model",
    [
        CRFClassifier(solver="perceptron"),
        CRFClassifierCV(),
        HMMClassifier(),
        MEMMClassifier(),
        make_pipeline(PerToken(StandardScaler()), CRFClassifier()),
    ],
    ids=str,
)
def test_every_chain_refuses_it(model):
    X, y = with_fill(-9999)
    with refused():
        model.fit(list(X), y)


@pytest.mark.parametrize("scaler", [MinMaxScaler(), MaxAbsScaler()], ids=str)
@pytest.mark.parametrize("value", [0, 65535])
@pytest.mark.parametrize("form", ["arrays", "single precision"])
def test_scaling_to_a_range_does_not_hide_it(value, scaler, form):
    for offset in range(1000, 1020):  # The scaler's rounding differs with each.
        X, y = with_fill(value - offset)
        with refused():
            make_pipeline(PerToken(scaler), CRFClassifier()).fit(FORMS[form](X + offset), y)


def test_a_few_doubtful_tokens_among_sure_probabilities_are_no_fill_values():
    X, y = readings()
    small = 1e-8 * np.random.default_rng(0).random(y.shape)
    small[7, :4] = 0.3
    for X[..., 0] in small, 1 - small:
        assert CRFClassifier().fit(list(X), y).score(list(X), y) > 0.85


@pytest.mark.parametrize("unit", [1e-9, 1e-4, 1e6])
def test_the_unit_does_not_matter(unit):
    X, y = with_fill(-9999)
    for values in X, X.round():
        with refused():
            CRFClassifier().fit(list(unit * values), y)


def test_most_tokens_may_have_a_fill_value_beside_an_offset():
    X, y = with_fill(-9999, share=0.8)
    with refused():
        CRFClassifier().fit(list(np.where(X == -9999, X, X + 101_325)), y)


@pytest.mark.parametrize("form", ["arrays", "dicts"])
@pytest.mark.parametrize(("far", "centre"), [(2000, 1), (0, 2300)])
def test_a_far_value_with_a_label_of_its_own_is_a_flag(far, centre, form):
    X, y = readings()
    X[..., 0] = np.where(y == 2, far, (centre + X[..., 0]).round())
    given = FORMS[form](X)
    assert CRFClassifier().fit(given, y).score(given, y) > 0.9


def test_every_other_way_to_train_refuses_it():
    (X, y), (clean, _) = with_fill(-9999), readings()
    with refused():
        CRFClassifier().partial_fit(list(X), y)
    with refused(r"X_val.*X\[7\]\[3\]"):
        CRFClassifier(early_stopping=True).fit(list(clean), y, X_val=list(X), y_val=y)
    with refused():
        HiddenCRFClassifier().fit(list(X), y[:, 0])
    with refused(r"X\[7\].nodes\[3\]"):
        GraphCRFClassifier().fit([Graph(x, PATH) for x in X], y)
    with refused(r"X\[7\].edge_features\[3\]"):
        GraphCRFClassifier().fit([Graph(x[:, :1], PATH, x[:19]) for x in X], y)
    for form in np.asarray, sparse.csr_array:
        with refused(r"X\[143\]"):
            ConditionalBoltzmannMachine().fit(form(X.reshape(-1, 2)), y.ravel())


def test_sequences_of_weight_zero_do_not_count():
    X, y = with_fill(-9999, share=0)
    CRFClassifier().fit(list(X), y, np.arange(60) != 7)
    with refused():
        CRFClassifier().fit(list(X), y, np.arange(60) != 2)


def test_a_reading_that_is_left_out_beside_an_offset_is_a_fill_value():
    X, y = readings()
    tokens = as_dicts(X + 1013)
    del tokens[7][3]["x1"]
    with pytest.raises(ValueError, match=r"X\[7\]\[3\] has 0 or nothing for the feature 'x1'"):
        CRFClassifier().fit(tokens, y)


@pytest.mark.parametrize("form", ["arrays", "dicts", "frames"])
@pytest.mark.parametrize("value", [-9999, 1e20])
def test_imputing_restores_the_accuracy(value, form):
    (X, y), (new, truth), given = with_fill(value), readings(seed=5), FORMS[form]
    best = CRFClassifier().fit(list(readings()[0]), y).score(list(new), truth)
    with pytest.raises(ValueError, match=r"write NaN.*PerToken\(SimpleImputer\(\)\)"):
        CRFClassifier().fit(given(X), y)

    imputed = make_pipeline(PerToken(SimpleImputer()), CRFClassifier())
    imputed.fit(given(np.where(value == X, np.nan, X)), y)
    assert imputed.score(given(new), truth) > best - 0.01


def test_clipping_a_real_reading_restores_the_accuracy():
    (X, y), (new, truth) = readings(), readings(seed=5)
    best = CRFClassifier().fit(list(X), y).score(list(new), truth)
    X[..., 1][(y == 1) & (X[..., 1] > 4.3)] = 65535
    with pytest.raises(ValueError, match="clip the column") as refusal:
        CRFClassifier().fit(list(X), y)
    low, high = re.search(r"between (\S+) and (\S+)\. ", str(refusal.value)).groups()
    X[..., 1] = X[..., 1].clip(float(low), float(high))
    assert CRFClassifier().fit(list(X), y).score(list(new), truth) > best - 0.01


@pytest.mark.parametrize("remedy", ["clip", "impute"])
def test_the_advice_restores_a_column_that_a_scaler_has_squeezed(remedy):
    (X, y), (new, truth) = readings(), readings(seed=5)
    best = CRFClassifier().fit(list(X), y).score(list(new), truth)
    if remedy == "clip":  # These are real readings, which lie where the high ones were.
        X[..., 1][(y == 1) & (X[..., 1] > 4.3)] = 65535
    else:
        X[::3, 0, 1] = 65535
    scaler = PerToken(MinMaxScaler()).fit(list(X))
    X, new = (np.stack(list(scaler.transform(list(values)))) for values in (X, new))
    with pytest.raises(ValueError, match="standardize the column afterwards") as refusal:
        CRFClassifier().fit(list(X), y)
    low, high = map(float, re.search(r"between (\S+) and (\S+)\. ", str(refusal.value)).groups())
    assert high - low < 1

    column = X[..., 1]
    column[column > 2 * high] = high if remedy == "clip" else np.nan
    steps = PerToken(SimpleImputer()), PerToken(StandardScaler()), CRFClassifier()
    assert make_pipeline(*steps).fit(list(X), y).score(list(new), truth) > best - 0.01


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler(), MaxAbsScaler()])
def test_behind_a_scaler_the_advice_is_for_the_users_own_numbers(scaler):
    (X, y), (new, truth) = readings(), readings(seed=5)
    model = make_pipeline(PerToken(scaler), CRFClassifier())
    best = model.fit(list(X), y).score(list(new), truth)
    X[..., 1][(y == 1) & (X[..., 1] > 4.3)] = 65535
    with pytest.raises(ValueError, match="find the value and the range in your own data"):
        model.fit(list(X), y)
    X[..., 1] = X[..., 1].clip(max=X[X < 65535].max())
    assert model.fit(list(X), y).score(list(new), truth) > best - 0.01


ORDINARY = {
    "flag": lambda rng, n: 1e6 * (rng.random(n) < 0.02),
    "flag that is mostly on": lambda rng, n: 1 + 1e6 * (rng.random(n) < 0.98),
    "rare count": lambda rng, n: rng.zipf(2, n) * (rng.random(n) < 0.02),
    "one large count": lambda rng, n: np.r_[1, 1, 2, 1, 3, 900, np.zeros(n - 6)],
    "rare year": lambda rng, n: rng.integers(1990, 2020, n) * (rng.random(n) < 0.02),
    "log-normal": lambda rng, n: rng.lognormal(0, 3, n),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "appliance": lambda rng, n: rng.normal(2000 * (rng.random(n) < 0.03)),
    "probability": lambda rng, n: rng.choice([0, 0.01, 1], n, p=[0.6, 0.1, 0.3]),
}


@pytest.mark.parametrize("form", ["arrays", "sparse"])
@pytest.mark.parametrize("kind", ORDINARY)
def test_other_columns_are_learned(kind, form):
    X, y = readings()
    for seed in range(10):
        X[..., 0] = ORDINARY[kind](np.random.default_rng(seed), y.size).reshape(y.shape)
        assert CRFClassifier().fit(FORMS[form](X), y).score(FORMS[form](X), y) > 0.85


@pytest.mark.parametrize("kind", ["rare count", "log-normal", "Cauchy", "appliance"])
def test_a_fill_value_is_found_in_them_too(kind):
    X, y = readings()
    X[..., 1] = ORDINARY[kind](np.random.default_rng(0), y.size).reshape(y.shape)
    X[7, 3, 1] = 1e20
    with refused():
        CRFClassifier().fit(list(X), y)


@pytest.mark.parametrize("distance", [6, 9, 12, 15, 30])
@pytest.mark.parametrize("classifier", [GaussianNB(), RandomForestClassifier(30, random_state=0)])
@pytest.mark.parametrize("n_labels", [2, 3])
def test_the_scores_of_a_classifier_that_is_sure_are_no_fill_values(n_labels, classifier, distance):
    X, y = readings()
    y = y.clip(0, n_labels - 1)
    X[..., 0] += distance * y
    assert make_pipeline(TokenScores(classifier, cv=2), CRFClassifier()).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("kind", ["log-normal", "Cauchy"])
def test_a_heavy_tail_may_come_in_small_batches(kind):
    model = CRFClassifier()
    for column in ORDINARY[kind](np.random.default_rng(0), 1000).reshape(100, 10, 1):
        model.partial_fit([column], [np.arange(10) % 2])
    assert model.n_features_in_ == 1


def with_gaps():
    """Return noisy readings, and a second column that is large where the label changes."""
    X, y = readings()
    changes = np.diff(y, prepend=0) != 0
    return np.dstack([X[..., 1] + 2 * X[..., 0], 3 * changes + X[..., 0][::-1] / 3]), y


@pytest.mark.parametrize("offset", [200, -1.7e9, 1.7e12])
@pytest.mark.parametrize("is_graph", [False, True])
def test_a_far_edge_offset_is_refused_and_subtracting_it_works(is_graph, offset):
    X, y = with_gaps()
    model = GraphCRFClassifier() if is_graph else CRFClassifier(edge_features=[1])

    def score(shift):
        data = list(X + np.array([0, shift]))
        if is_graph:
            data = [Graph(x[:, :1], PATH, x[1:]) for x in data]
        return clone(model).fit(data, y).score(data, y)

    with pytest.raises(ValueError, match="edge feature 'x1'") as refusal:
        score(offset)
    advised = float(re.search(r"Subtract (\S+) from", str(refusal.value))[1])
    assert score(offset - advised) == pytest.approx(score(0), abs=0.01)
    assert score(0) > CRFClassifier().fit(list(X), y).score(list(X), y) + 0.1


def test_the_offset_of_a_feature_that_is_not_on_edges_is_harmless():
    X, y = with_gaps()
    moved, model = list(X + np.array([1.7e9, 0])), CRFClassifier(edge_features=[1])
    best = clone(model).fit(list(X), y).objective_
    assert model.fit(moved, y).objective_ == pytest.approx(best, rel=2e-4)


@pytest.mark.parametrize("rare_column", [0, 1])
def test_the_first_column_is_named_whether_it_is_mostly_zero_or_not(rare_column):
    X, y = readings()
    X[:, 4:, rare_column] = 0
    X[7, 3] = -9999
    with pytest.raises(ValueError, match=r"X\[7\]\[3\] has -9999 for the feature 'x0'"):
        CRFClassifier().fit(FORMS["sparse"](X), y)
