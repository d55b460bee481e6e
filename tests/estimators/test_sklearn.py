"""The estimators inside scikit-learn's tools."""

import json

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_html_repr

from skcrf.features import SequenceVectorizer
from skcrf.metrics import flat_f1_score, get_scorer
from skcrf.model_selection import cross_val_predict_proba
from tests.estimators.helpers import assert_same_marginals, make_dicts, marginals, relabelled


def take(items, indices):
    return [items[i] for i in indices]


def folds(estimator, X, y, weights=None):
    """Yield the model, X and y of each of three folds, without scikit-learn's help."""
    for train, test in KFold(3).split(X):
        options = {} if weights is None else {"sample_weight": weights[train]}
        model = clone(estimator).fit(take(X, train), take(y, train), **options)
        yield model, take(X, test), take(y, test)


@pytest.mark.parametrize("step", [FunctionTransformer(list), SequenceVectorizer()], ids=repr)
def test_pipeline(estimator, data, step):
    pipe = make_pipeline(clone(step), clone(estimator)).fit(*data)
    X, y = make_dicts(seed=1)
    estimator.fit(*data)
    assert not is_classifier(pipe)
    assert pipe.predict(X) == estimator.predict(X)
    assert pipe.score(X, y) == estimator.score(X, y)
    assert_same_marginals(pipe, estimator, X, atol=1e-9)
    behind = pipe[-1].log_likelihood(pipe[:-1].transform(X), y)
    assert_allclose(behind, estimator.log_likelihood(X, y))


def test_grid_search_with_a_scorer(estimator, data):
    pipe = Pipeline([("vectorize", SequenceVectorizer()), ("label", estimator)])
    grid, scorer = {"vectorize__min_freq": [1000, 1]}, get_scorer("flat_f1_macro")
    search = GridSearchCV(pipe, grid, cv=3, scoring=scorer, error_score="raise").fit(*data)
    scores = [
        flat_f1_score(y, m.predict(X), average="macro") for m, X, y in folds(estimator, *data)
    ]
    assert search.best_params_ == {"vectorize__min_freq": 1}
    assert search.best_score_ == pytest.approx(np.mean(scores))
    assert_same_marginals(search, estimator.fit(*data), data[0], atol=1e-9)


def test_cross_validation(estimator, data):
    parts = list(folds(estimator, *data))
    assert cross_val_score(estimator, *data, cv=3).tolist() == [m.score(X, y) for m, X, y in parts]
    expected = [row for model, X, _ in parts for row in model.predict(X)]
    assert list(cross_val_predict(estimator, *data, cv=3)) == expected
    expected = np.concatenate([marginals(model, X) for model, X, _ in parts])
    assert_allclose(np.concatenate(list(cross_val_predict_proba(estimator, *data, cv=3))), expected)


def test_predictions_are_plain_lists(estimator, data):
    predicted = estimator.fit(*data).predict(data[0])
    assert json.loads(json.dumps(predicted)) == predicted
    assert np.asarray(predicted).shape == (len(predicted),)


def test_score_is_token_accuracy(fitted, data):
    X, y = data
    flat = np.concatenate(y), np.concatenate(list(fitted.predict(X)))
    weights, lengths = np.arange(len(X)), list(map(len, y))
    assert fitted.score(X, y) == pytest.approx(accuracy_score(*flat))
    expected = accuracy_score(*flat, sample_weight=np.repeat(weights, lengths))
    assert fitted.score(X, y, weights) == pytest.approx(expected)
    ragged = [np.arange(length) for length in lengths]
    expected = accuracy_score(*flat, sample_weight=np.concatenate(ragged))
    assert fitted.score(X, y, ragged) == pytest.approx(expected)


def test_metadata_routing(estimator, data):
    weights = 1.0 + np.arange(len(data[0])) % 4
    parts = zip(folds(estimator, *data, weights), np.split(weights, 3), strict=True)
    expected = [model.score(X, y, held_out) for (model, X, y), held_out in parts]
    with sklearn.config_context(enable_metadata_routing=True):
        pipe = make_pipeline(SequenceVectorizer(), estimator)
        assert pipe.fit(*data).score(*data) == clone(estimator).fit(*data).score(*data)
        estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipe.set_score_request(sample_weight=True)  # scikit-learn 1.6 asks this of any Pipeline
        for model in (estimator, pipe):
            params = {"sample_weight": weights}
            scores = cross_val_score(model, *data, cv=3, params=params, error_score="raise")
            assert_allclose(scores, expected)


def test_html_repr(estimator):
    assert "Not fitted" in estimator_html_repr(estimator)
    X, y = make_dicts()
    html = estimator_html_repr(estimator.fit(X, relabelled(y, ["<blink>", "B", "C"])))
    assert type(estimator).__name__ in html
    assert "Not fitted" not in html
    assert "<blink>" not in html
