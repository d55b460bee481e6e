"""A correction of the probabilities of spans, by a logistic regression on their log odds::

    logit(calibrated) = slope * logit(probability) + intercept

The slope is positive, so spans keep their order, and a threshold on one side is one on the other.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from skcrf._saving.state import damaged
from skcrf._utils.typing import Floats

# These bound the slope and the intercept. A flatter slope would lift even hopeless spans.
_BOUNDS = (0.25, 4.0), (-20.0, 20.0)


class Calibration(NamedTuple):
    slope: float
    intercept: float

    def __call__(self, probability: float) -> float:
        inside = math.exp(self.intercept) * probability**self.slope
        outside = max(1 - probability, 0) ** self.slope
        return inside / (inside + outside)

    @property
    def inverse(self) -> "Calibration":
        return Calibration(1 / self.slope, -self.intercept / self.slope)

    @classmethod
    def fit(cls, probabilities: list[float], are_right: list[bool]) -> Self:
        """Return the likeliest correction. A unit normal prior keeps that of few spans slight."""
        from scipy.optimize import minimize  # A `Tagger` does without SciPy.
        from scipy.special import logit

        log_odds = logit(np.clip(probabilities, 1e-12, 1 - 1e-12))

        def objective(weights: Floats) -> float:
            slope, intercept = weights
            scores = slope * log_odds + intercept
            loss = np.logaddexp(0, scores).sum() - scores @ are_right
            return loss + ((slope - 1) ** 2 + intercept**2) / 2

        return cls(*minimize(objective, [1, 0], bounds=_BOUNDS).x.tolist())


def check_calibration(saved: object) -> None:
    """Check the attribute ``calibration_`` of a saved `SpanTagger`."""
    match saved:
        case None:
            return
        case [float(), float()]:
            if all(low <= value <= high for value, (low, high) in zip(saved, _BOUNDS, strict=True)):
                return
    raise damaged("calibration_", "must be None, or a slope and an intercept")
