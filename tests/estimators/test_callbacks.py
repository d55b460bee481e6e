"""sklearn.callback, from scikit-learn 1.9 on."""

import pickle

import pytest

from skcrf import CRFClassifier
from tests.estimators.helpers import assert_same_marginals, make_dicts

pytest.importorskip("sklearn.callback")


class Recorder:
    def __init__(self, stop_at=None):
        self.stop_at, self.events, self.models = stop_at, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append("end")
        self.models.append(fitted_estimator)
        return len(self.models) == self.stop_at


def test_each_iteration_is_a_task_with_its_model(data):
    recorder = Recorder()
    model = CRFClassifier().set_callbacks(recorder).fit(*data)
    iterations = ["begin", "end"] * model.n_iter_
    assert recorder.events == ["setup", "begin", *iterations, "end", "teardown"]
    assert recorder.models[0].objective_ > model.objective_
    assert_same_marginals(recorder.models[-1], model, data[0])
    assert_same_marginals(CRFClassifier().fit(*data), model, data[0])


def test_a_callback_stops_training_without_a_warning():
    assert CRFClassifier().set_callbacks(Recorder(stop_at=3)).fit(*make_dicts()).n_iter_ == 3


def test_a_saved_model_holds_no_callback():
    model = CRFClassifier().set_callbacks(Recorder()).fit(*make_dicts())
    assert b"Recorder" not in pickle.dumps(model)
