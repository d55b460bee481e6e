"""What a fitted CRF says, against enumeration from its public attributes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skcrf import CRFClassifier
from tests.estimators.helpers import LABELS, make_arrays, make_dicts, marginals
from tests.estimators.reference import log_probabilities, objective

SETTINGS = [{}, {"c1": 0.3, "c2": 0.1}, {"fit_intercept": False}, {"n_jobs": 3, "min_freq": 9}]
each_setting = pytest.mark.parametrize("settings", SETTINGS, ids=str)
each_form = pytest.mark.parametrize("make", [make_dicts, make_arrays])


@each_form
@each_setting
def test_predictions(make, settings):
    model = CRFClassifier(**settings).fit(*make())
    X, y = make(10, seed=1)
    results = model.predict(X), model.predict_proba(X), model.log_likelihood(X, y)
    for x, labels, best, proba, log_likelihood in zip(X, y, *results, strict=True):
        paths = log_probabilities(model, x)
        has_label = np.array(list(paths))[:, :, None] == np.array(LABELS)
        assert tuple(best) == max(paths, key=paths.get)
        assert log_likelihood == pytest.approx(paths[tuple(labels)], abs=1e-10)
        assert_allclose(proba, np.tensordot(np.exp(list(paths.values())), has_label, 1), atol=1e-10)


@each_form
@each_setting
def test_objective(make, settings):
    X, y = make()
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X))
    model = CRFClassifier(**settings).fit(X, y, sample_weight=weights)
    assert model.objective_ == pytest.approx(objective(model, X, y, weights), rel=1e-10)


def test_the_views_of_the_weights_agree():
    model = CRFClassifier(c1=0.2).fit(*make_dicts())
    assert model.state_features_ == {
        (model.feature_names_[column], LABELS[row]): model.coef_[row, column]
        for row, column in np.argwhere(model.coef_)
    }
    assert model.transition_features_ == {
        (LABELS[i], LABELS[j]): weight for (i, j), weight in np.ndenumerate(model.transitions_)
    }


def test_coef_has_the_columns_of_sparse_input():
    X, y = make_arrays()
    X = [np.insert(x * (x > 0), 1, 0, axis=1) for x in X]
    dense = CRFClassifier(tol=1e-12).fit(X, y)
    model = CRFClassifier(tol=1e-12).fit([sparse.csr_array(x) for x in X], y)
    assert model.n_features_in_ == 5
    assert_array_equal(model.coef_[:, 1], 0)
    assert_allclose(model.coef_, dense.coef_, atol=1e-4)


def test_a_batch_of_many_blocks_equals_its_sequences():
    X, y = make_arrays()
    model, copies = CRFClassifier().fit(X, y), 600
    assert model.predict(X * copies) == model.predict(X) * copies
    assert_allclose(marginals(model, X * copies), np.tile(marginals(model, X), (copies, 1)))
    expected = np.tile(model.log_likelihood(X, y), copies)
    assert_allclose(model.log_likelihood(X * copies, y * copies), expected)
