"""Precision, recall and the F scores, as scikit-learn defines and averages them.

They are computed here because importing scikit-learn takes longer than scoring most corpora.
"""

from typing import Literal

import numpy as np

from skcrf._utils.checks import Rule, check, one_of
from skcrf._utils.typing import Floats, Ints
from skcrf._utils.warning import warn

Score = float | Floats  # an array if `average` is None
ZeroDivision = Literal["warn"] | float
AVERAGES = ("micro", "macro", "weighted")

_UNDEFINED = {  # by beta
    0: "Precision is ill-defined and set to 0 for labels that are never predicted",
    1: "The F score is ill-defined and set to 0 for labels that are neither true nor predicted",
    np.inf: "Recall is ill-defined and set to 0 for labels that are never true",
}
_ZERO_DIVISION = Rule(
    lambda value: value in ("warn", 0, 1) or value != value, "'warn', 0, 1 or NaN"
)


def f_score(
    tallies: Ints | Floats, beta: float, average: str | None, zero_division: ZeroDivision
) -> Score:
    """Return each label's score, or their average.

    Precision and recall are the scores with a `beta` of 0 and of infinity.
    `tallies` has a column for each label, and rows for the correct, the predicted and the true.
    """
    check("average", average, one_of(*AVERAGES, None))
    check("zero_division", zero_division, _ZERO_DIVISION)
    correct, predicted, true = tallies.sum(axis=1, keepdims=True) if average == "micro" else tallies
    # The score is a harmonic mean, in which precision and recall have these weights.
    of_precision, of_recall = (0, 1) if beta == np.inf else (1, beta**2)
    divisors = of_precision * predicted + of_recall * true
    if zero_division == "warn" and not divisors.all():
        from sklearn.exceptions import UndefinedMetricWarning

        warn(
            f"{_UNDEFINED.get(beta, _UNDEFINED[1])}. Pass zero_division to choose the value.",
            UndefinedMetricWarning,
        )
    scores = np.full(len(divisors), 0 if zero_division == "warn" else zero_division, float)
    np.divide((of_precision + of_recall) * correct, divisors, out=scores, where=divisors > 0)
    if average is None:
        return scores
    is_defined = ~np.isnan(scores)
    weights = true[is_defined] if average == "weighted" and true[is_defined].any() else None
    return float(np.average(scores[is_defined], weights=weights)) if is_defined.any() else np.nan
