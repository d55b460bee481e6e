"""The time to predict from DataFrames of floats, as a multiple of that from the same arrays.

python -m benchmarks.frames
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.exceptions import ConvergenceWarning

import skcrf

N_ROWS = 100_000
N_COLUMNS = 12
N_LABELS = 6
LENGTHS = 10_000, 1_000, 100  # of the sequences
FORMS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "array": lambda frame: np.ascontiguousarray(frame),
    "pandas": pd.DataFrame.copy,
    # Slices and copies of one frame share their labels, which are then quick to compare.
    "pandas, made apart": lambda frame: frame.set_axis(list(frame), axis=1),
    "polars": pl.from_pandas,
    "pyarrow": partial(pa.Table.from_pandas, preserve_index=False),
}


def prediction(name: str, form: str, frame: pd.DataFrame, y: np.ndarray, length: int) -> Any:
    """Train an estimator briefly on one form of input, and return a call that predicts all rows."""
    model = getattr(skcrf, name)()
    if "max_iter" in model.get_params():
        model.set_params(max_iter=5)
    convert = FORMS[form]
    if name == "TableClassifier":
        table = convert(frame.assign(id=np.arange(N_ROWS) // length * 1.0))
        model.set_params(by=N_COLUMNS if form == "array" else "id", estimator__max_iter=5)
        return partial(model.fit(table[:10_000], y[:10_000]).predict, table)
    if name == "ConditionalBoltzmannMachine":
        table = convert(frame)
        return partial(model.fit(table[:1000], np.eye(N_LABELS)[y[:1000]]).predict, table)
    X = [convert(frame[start : start + length]) for start in range(0, N_ROWS, length)]
    labels = y.reshape(-1, length)
    if name == "GraphCRFClassifier":
        edges = np.c_[np.arange(length - 1), np.arange(1, length)]
        X = [skcrf.Graph(nodes, edges) for nodes in X]
    if name == "HiddenCRFClassifier":
        model.set_params(n_init=1, random_state=0)
        labels = np.arange(len(X)) % 2
    n_train = max(2, 10_000 // length)
    return partial(model.fit(X[:n_train], labels[:n_train]).predict, X)


def least_times(calls: list[Callable[[], object]]) -> np.ndarray:
    """Time the calls in turns, so that a change in the machine's load meets them all."""
    times = np.empty((7, len(calls)))
    for turn, index in np.ndindex(times.shape):
        start = time.process_time()
        calls[index]()
        times[turn, index] = time.process_time() - start
    return times.min(axis=0)


def print_floor(frame: pd.DataFrame, y: np.ndarray, length: int) -> None:
    """Print what pandas itself takes for each short frame, beside an array's whole prediction."""
    starts = range(0, N_ROWS, length)
    X = [FORMS["pandas, made apart"](frame[start : start + length]) for start in starts]
    calls = {
        "a CRF's prediction from an array": prediction("CRFClassifier", "array", frame, y, length),
        "to_numpy()": lambda: [own.to_numpy() for own in X],
        "columns.equals()": lambda: [own.columns.equals(frame.columns) for own in X],
        "dtypes": lambda: [own.dtypes for own in X],
        "iloc[start:stop]": lambda: [frame.iloc[start : start + length] for start in starts],
    }
    print(f"\nMicroseconds for each sequence of {length} rows:")
    for name, seconds in zip(calls, least_times(list(calls.values())), strict=True):
        print(f"{1e6 * seconds / len(X):5.1f} {name}")


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(0)
    y = np.cumsum(rng.random(N_ROWS) < 0.05) % N_LABELS
    readings = rng.normal(size=(N_LABELS, N_COLUMNS))[y] + rng.normal(size=(N_ROWS, N_COLUMNS))
    frame = pd.DataFrame(readings).add_prefix("c")
    print(f"| estimator | rows a sequence | array, ms | {' | '.join(list(FORMS)[1:])} |")
    print("| --- " * (2 + len(FORMS)) + "|")
    for name in [
        "CRFClassifier",
        "MEMMClassifier",
        "HMMClassifier",
        "HiddenCRFClassifier",
        "GraphCRFClassifier",
        "ConditionalBoltzmannMachine",
        "TableClassifier",
    ]:
        for length in [N_ROWS] if name == "ConditionalBoltzmannMachine" else LENGTHS:
            array, *frames = least_times([prediction(name, f, frame, y, length) for f in FORMS])
            ratios = " | ".join(f"{seconds / array:.2f}" for seconds in frames)
            print(f"| {name} | {length:,} | {1000 * array:.1f} | {ratios} |", flush=True)
    print_floor(frame, y, min(LENGTHS))


if __name__ == "__main__":
    main()
