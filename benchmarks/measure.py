"""Time, memory and accuracy of skcrf and of sklearn-crfsuite, each taken in a fresh process."""

import ctypes
import gc
import pickle
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import joblib
from sklearn_crfsuite import CRF

from benchmarks import workloads
from skcrf import CRFClassifier, metrics

PEER = 0  # stands for sklearn-crfsuite where a number of threads is expected
PREDICTION_ROUNDS = 3

Figures = dict[str, float]


class Problem(NamedTuple):
    """What both libraries are asked to learn."""

    workload: str
    c1: float
    c2: float
    n_sequences: int | None = None
    development: bool = False
    peer_max_iter: int | None = None

    def load(self, threads: int) -> workloads.Workload:
        data = workloads.load(
            self.workload, development=self.development, n_sequences=self.n_sequences
        )
        if self.workload == "ocr" and threads == PEER:
            to_dicts = workloads.pixels_to_dicts
            return data._replace(X_train=to_dicts(data.X_train), X_test=to_dicts(data.X_test))
        return data


def in_fresh_process(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` in a new interpreter, which inherits no heap and no caches."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def measure_fit(problem: Problem, threads: int, path: Path) -> Figures:
    """Fit and score one model, and save it at `path`."""
    data = problem.load(threads)
    penalty = {"c1": problem.c1, "c2": problem.c2}
    if threads == PEER:
        model = CRF(**penalty, all_possible_transitions=True, max_iterations=problem.peer_max_iter)
    else:
        model = CRFClassifier(**penalty, fit_intercept=False, n_jobs=threads)

    resident = _reset_peak_memory()
    start, cpu_start = time.perf_counter(), time.process_time()
    model.fit(data.X_train, data.y_train)
    figures = {"fit": time.perf_counter() - start, "fit_cpu": time.process_time() - cpu_start}
    figures["memory"] = _peak_memory() - resident

    joblib.dump(model, path)
    figures["size"] = path.stat().st_size
    has_entities = problem.workload in ("ner", "chunk")
    score = metrics.entity_f1_score if has_entities else metrics.flat_accuracy_score
    figures["score"] = score(data.y_test, [list(tags) for tags in model.predict(data.X_test)])
    if threads == PEER:
        last = model.training_log_.last_iteration
        return figures | {"iterations": last["num"], "objective": last["loss"]}
    return figures | {"iterations": int(model.n_iter_), "objective": _objective(model, data)}


def measure_prediction(problem: Problem, paths: dict[int, Path]) -> dict[int, Figures]:
    """Time the saved models in turns, so that a change in the machine's load meets them all."""
    peer_input = pickle.dumps(problem.load(PEER).X_test)
    our_input = pickle.dumps(problem.load(1).X_test)
    calls = {threads: _prediction_calls(path) for threads, path in paths.items()}
    figures: dict[int, Figures] = {threads: {} for threads in paths}
    for task in calls[PEER]:
        times: dict[int, list[float]] = {threads: [] for threads in paths}
        for _ in range(PREDICTION_ROUNDS):
            for threads in paths:
                # A string caches its hash, so a second pass over the same objects would flatter.
                X = pickle.loads(peer_input if threads == PEER else our_input)
                times[threads].append(_seconds(calls[threads][task], X))
        for threads in paths:
            figures[threads][task] = median(times[threads])
    return figures


def _prediction_calls(path: Path) -> dict[str, Callable[[list[Any]], Any]]:
    model = joblib.load(path)
    is_peer = isinstance(model, CRF)
    tag = CRF.predict_single if is_peer else lambda model, x: model.predict([x])
    return {
        "predict": model.predict,
        "predict_proba": model.predict_marginals if is_peer else model.predict_proba,
        "predict_each": lambda X: list(map(partial(tag, model), X)),
        "load_and_tag": lambda X: tag(joblib.load(path), X[0]),
    }


def _objective(model: CRFClassifier, data: workloads.Workload) -> float:
    """Compute the objective from the finished model, without taking the solver's word for it."""
    weights = [*model.state_features_.values(), *model.transition_features_.values()]
    penalty = sum(model.c1 * abs(weight) + model.c2 * weight**2 for weight in weights)
    return float(penalty - model.log_likelihood(data.X_train, data.y_train).sum())


def _seconds(function: Callable[..., Any], *args: Any) -> float:
    gc.collect()
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def _reset_peak_memory() -> int:
    """Lower Linux's high-water mark to the memory in use now, and return it."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or the fit would reuse, unseen, what loading has freed
    Path("/proc/self/clear_refs").write_text("5")
    return _peak_memory()


def _peak_memory() -> int:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)
