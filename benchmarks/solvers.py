"""The solvers on ner: against CRFsuite's stochastic ones, and against each other. Also partial_fit.

Needs the bench and plot extras, scikit-learn 1.9 for its callbacks, and the corpora in SKCRF_DATA.
"""

import argparse
import io
import time
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.exceptions import ConvergenceWarning
from sklearn_crfsuite import CRF

from benchmarks import report, workloads
from benchmarks.chains import Rows, print_table
from benchmarks.compare import positive
from skcrf import CRFClassifier, metrics
from skcrf.features import TokenFeaturizer

LIKELIHOOD_SOLVERS = ("lbfgs", "sgd", "cg", "iterative-scaling")
FIGURE_SEQUENCES = 2000
FIGURE_SECONDS = 10
FIGURE_FLOOR = 1e-6


class Stopwatch:
    """A callback that notes the processor time after each iteration, and stops at a limit."""

    def __init__(self, limit: float) -> None:
        self.limit = limit

    def setup(self, estimator: Any, context: Any) -> None:
        self.started = time.process_time()
        self.seconds: list[float] = []

    def teardown(self, estimator: Any, context: Any) -> None:
        pass

    def on_fit_task_begin(self, estimator: Any, context: Any) -> None:
        pass

    def on_fit_task_end(self, estimator: Any, context: Any) -> bool:
        self.seconds.append(time.process_time() - self.started)
        return self.seconds[-1] > self.limit


def trace(
    crf: CRFClassifier, data: workloads.Workload, limit: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Fit, and return the processor time and the objective after each iteration."""
    stopwatch = Stopwatch(limit)
    # A callback could read the objective too, but would have a whole model built at each step.
    with redirect_stdout(io.StringIO()) as log:
        crf.set_params(verbose=1).set_callbacks(stopwatch).fit(data.X_train, data.y_train)
    values = [float(line.split()[1].replace(",", "")) for line in log.getvalue().splitlines()[1:]]
    return np.array(stopwatch.seconds[: len(values)]), np.array(values)


def against_peer(data: workloads.Workload) -> Rows:
    """Time whole calls of fit, at each library's default stopping rule."""
    yield ["solver", "epochs", "objective", "entity F1", "fit", "peer's time / ours"]
    for solver, algorithm in (("sgd", "l2sgd"), ("perceptron", "ap")):
        peer = CRF(algorithm=algorithm, all_possible_transitions=True)
        peer_seconds, f1 = _fit_and_score(peer, data)
        target = _peer_objective(peer, data) if solver == "sgd" else None
        epochs = peer.training_log_.last_iteration["num"]
        objective = "" if target is None else f"{target:,.1f}"
        yield [f"CRFsuite `{algorithm}`", epochs, objective, f1, f"{peer_seconds:.2f} s", ""]

        ours = {f'`"{solver}"`': _crf(solver)}
        if target is not None:
            passed = np.flatnonzero(trace(_crf(solver), data)[1] <= target)
            if len(passed):
                title = f'`"{solver}"`, until it passes the peer\'s objective'
                ours[title] = _crf(solver, max_iter=int(passed[0]) + 1)
        for title, crf in ours.items():
            seconds, f1 = _fit_and_score(crf, data)
            objective = "" if target is None else f"{crf.objective_:,.1f}"
            ratio = f"{peer_seconds / seconds:.1f}"
            yield [title, crf.n_iter_, objective, f1, f"{seconds:.2f} s", ratio]


def draw(data: workloads.Workload, path: Path) -> Rows:
    """Plot each likelihood solver's distance above the optimum against processor time."""
    optimum = _crf("lbfgs", tol=FIGURE_FLOOR / 1000).fit(data.X_train, data.y_train).objective_
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    levels = (1e-2, 1e-4)
    yield ["solver", *(f"within {level:.2%}" for level in levels), "last distance"]
    for solver, style in zip(LIKELIHOOD_SOLVERS, ("-", "--", "-.", ":"), strict=True):
        crf = _crf(solver, tol=FIGURE_FLOOR / 10, max_iter=100_000)
        seconds, values = trace(crf, data, FIGURE_SECONDS)
        distances = values / optimum - 1
        axes.plot(seconds, distances, style, label=solver, linewidth=2)
        reached = [seconds[distances <= level] for level in levels]
        cells = [f"{times[0]:.2f} s" if len(times) else "not reached" for times in reached]
        yield [f'`"{solver}"`', *cells, f"{distances[-1]:.1e}"]
    axes.axhline(CRFClassifier().tol, color="grey", linewidth=0.8, label="default tol")
    axes.set(xscale="log", yscale="log", xlabel="processor time since the call of fit (s)")
    axes.set(ylabel="objective / optimum - 1", title=f"ner, {len(data.X_train):,} sentences, c2=1")
    axes.set_ylim(bottom=FIGURE_FLOOR)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend()
    figure.savefig(path, dpi=110)


def batches() -> Rows:
    """Measure what partial_fit costs on a full model, and what it learns from ordered data."""
    yield ["measurement", "result"]
    words, y, new_words, new_y = workloads.load("words", development=True)
    featurizer = TokenFeaturizer().fit(words)
    crf = CRFClassifier(tol=1e-2).fit(featurizer.transform(words), y)
    starts = range(0, 500, 10)
    began = time.process_time()
    for start in starts:
        batch = slice(start, start + 10)
        crf.partial_fit(featurizer.transform(new_words[batch]), new_y[batch])
    trained = time.process_time()
    crf.predict(featurizer.transform(new_words[:1]))
    yield ["words, a call with ten sentences", f"{(trained - began) / len(starts):.3f} s"]
    yield ["words, the next prediction", f"{time.process_time() - trained:.3f} s"]

    X, y, X_test, y_test = workloads.load("ocr")
    yield ["ocr, accuracy of `fit`", CRFClassifier().fit(X, y).score(X_test, y_test)]
    for offset in 0, -0.5, 1000:
        crf = CRFClassifier()
        for start in range(0, len(X), 25):
            batch = slice(start, start + 25)
            crf.partial_fit([x + offset for x in X[batch]], y[batch])
        accuracy = crf.score([x + offset for x in X_test], y_test)
        yield [f"ocr, 25 words at a time, offset {offset}", accuracy]


def _crf(solver: str, **settings: Any) -> CRFClassifier:
    return CRFClassifier(solver=solver, fit_intercept=False, random_state=0, **settings)


def _fit_and_score(model: Any, data: workloads.Workload) -> tuple[float, float]:
    with warnings.catch_warnings():
        if isinstance(model, CRFClassifier) and model.max_iter < CRFClassifier().max_iter:
            warnings.simplefilter("ignore", ConvergenceWarning)  # cut short on purpose
        start = time.perf_counter()
        model.fit(data.X_train, data.y_train)
        seconds = time.perf_counter() - start
    predicted = [list(tags) for tags in model.predict(data.X_test)]
    return seconds, metrics.entity_f1_score(data.y_test, predicted)


def _peer_objective(peer: CRF, data: workloads.Workload) -> float:
    """Compute the objective at c2=1: the peer's log adds up losses while the weights still move."""
    weights = np.array([*peer.state_features_.values(), *peer.transition_features_.values()])
    objective = weights @ weights
    for x, tags in zip(data.X_train, data.y_train, strict=True):
        peer.tagger_.set(x)
        objective -= np.log(peer.tagger_.probability(tags))
    return float(objective)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solvers", description=__doc__)
    add = parser.add_argument
    add("--sequences", type=positive, metavar="N", help="use only the first N of each split")
    add("--figure", type=Path, metavar="FILE", help="draw the likelihood solvers here instead")
    add("--batches", action="store_true", help="measure partial_fit instead")
    options = parser.parse_args()
    print(report.describe_machine(), end="\n\n")
    if options.batches:
        print_table(batches())
    elif options.figure:
        data = workloads.load("ner", n_sequences=options.sequences or FIGURE_SEQUENCES)
        print_table(draw(data, options.figure))
    else:
        print_table(against_peer(workloads.load("ner", n_sequences=options.sequences)))


if __name__ == "__main__":
    main()
