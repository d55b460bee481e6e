"""The record of a training run."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from skcrf._data.labels import Labels
from skcrf._data.ragged import split
from skcrf._utils.exports import public
from skcrf._utils.typing import Ints, State


@public("skcrf.compat.pycrfsuite")
class LabelScore(NamedTuple):
    """How many held-out tokens have a label rightly, in the prediction and in truth.

    The three scores are None if no token has it in truth.
    """

    match: int
    model: int
    ref: int
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


@public("skcrf.compat.pycrfsuite")
class TrainLogParser:
    """What `Trainer.logparser` holds. Unlike its namesake it is told the figures, not the text."""

    featgen_num_features: int
    featgen_seconds: float
    training_seconds: float
    last_log = ""  # the text of the latest event
    _event: str | None = None  # the event that `feed` is to report

    def __init__(self) -> None:
        self.log: list[str] = []
        self.iterations: list[State] = []
        self.last_iteration: State | None = None

    def feed(self, line: str) -> str | None:
        """Keep a line of the log. If it is the last of an event, return that event's name."""
        self.log.append(line)
        event = self._event
        self._event = None
        return event


def holdout_scores(truth: Labels, predicted: Ints) -> State:
    """Return the entries of an iteration that score these codes against the true ones."""
    is_right = truth.codes == predicted
    counts = [
        np.bincount(codes, minlength=len(truth.values)).tolist()
        for codes in (predicted[is_right], predicted, truth.codes)
    ]
    scores = {}
    totals = np.zeros(3)
    for label, match, model, ref in zip(truth.values, *counts, strict=True):
        rates = []
        if ref:
            rates = [match / max(model, 1), match / ref, 2 * match / (model + ref)]
            totals += rates
        scores[label] = LabelScore(match, model, ref, *rates)

    info: State = {"scores": scores}
    # As in CRFsuite, a label that no held-out token has counts in the averages with 0.
    averages = (totals / len(scores)).tolist()
    info.update(zip(("avg_precision", "avg_recall", "avg_f1"), averages, strict=True))
    is_all_right = list(map(all, split(is_right.tolist(), truth.offsets)))
    for unit, hits in ("item", is_right), ("instance", is_all_right):
        accuracy = Fraction(int(np.sum(hits)), len(hits))
        info[f"{unit}_accuracy"] = accuracy
        info[f"{unit}_accuracy_float"] = float(accuracy)
    return info
