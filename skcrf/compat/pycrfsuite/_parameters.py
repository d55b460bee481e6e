"""CRFsuite's algorithms and their parameters. A parameter has the type of its default."""

from contextlib import suppress
from math import inf
from typing import TypeAlias

Value: TypeAlias = bool | int | float | str

UNLIMITED = 2**31 - 1
SOLVERS = {
    "lbfgs": "lbfgs",
    "l2sgd": "sgd",
    "ap": "perceptron",
    "averaged-perceptron": "perceptron",
}
# These are in the order of the fields of `WeightRule`.
WEIGHT_RULE: dict[str, Value] = {
    "feature.minfreq": 0.0,
    "feature.possible_states": False,
    "feature.possible_transitions": False,
}
DEFAULTS: dict[str, dict[str, Value]] = {
    "lbfgs": {
        "c1": 0.0,
        "c2": 1.0,
        "max_iterations": UNLIMITED,
        "num_memories": 6,
        "epsilon": 1e-5,
        "period": 10,
        "delta": 1e-5,
        "linesearch": "MoreThuente",
        "max_linesearch": 20,
    },
    "sgd": {
        "c2": 1.0,
        "max_iterations": 1000,
        "period": 10,
        "delta": 1e-6,
        "calibration.eta": 0.1,
        "calibration.rate": 2.0,
        "calibration.samples": 1000.0,
        "calibration.candidates": 10,
        "calibration.max_trials": 20,
    },
    "perceptron": {"max_iterations": 100, "epsilon": 0.0},
}
# The parameters that are not listed here have no effect.
HELP = {
    "feature.minfreq": "A weight is learned only if its values add up to at least this.",
    "feature.possible_states": "Whether attributes get weights for labels they were not seen with.",
    "feature.possible_transitions": "Whether pairs of labels that were never seen get weights.",
    "c1": "The L1 penalty.",
    "c2": "The L2 penalty.",
    "max_iterations": "The most iterations to make.",
    "delta": "Below its default, it takes L-BFGS nearer to the minimum.",
}


def converted(name: str, value: object, kind: type[Value]) -> Value:
    """Return a value, which may be given as a string, in the type of its parameter."""
    if kind is str:
        return str(value)
    least = -inf if name == "feature.minfreq" else 0
    with suppress(TypeError, ValueError, OverflowError):
        number = float(value)  # type: ignore[arg-type]
        if number >= least:  # NaN fails this too.
            return kind(number)
    raise ValueError(f"{name} must be a bool or a number from {least} up, found {value!r:.80}.")
