"""Time, memory and accuracy of skcrf and of its rivals, each taken in a fresh process.

An earlier release runs this module too, so it uses only public names that 0.2.0 has.
"""

import ctypes
import gc
import os
import pickle
import re
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import joblib

from benchmarks import workloads
from skcrf import CRFClassifier, metrics

PEER = 0  # stands for sklearn-crfsuite where a number of threads is expected
PREDICTION_ROUNDS = 3
SHORT_SENTENCE = 10  # tokens

# It imports the release's package before our folder, which has `benchmarks`, joins the path.
_IN_RELEASE = """
import pickle, sys
root, *checkout = sys.argv[1:]
sys.path[:0] = checkout
import skcrf
if skcrf.__path__[0] == root + "/skcrf":
    sys.exit("The release must be another skcrf than the one that is measured.")
sys.path.insert(0, root)
function, args = pickle.load(sys.stdin.buffer)
pickle.dump(function(*args), sys.stdout.buffer)
"""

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


def in_release(release: Path, function: Callable[..., Any], *args: Any) -> Any:
    """Do the same with another skcrf, given its built checkout or a Python that has it."""
    python, checkout = (sys.executable, [release]) if release.is_dir() else (release, [])
    command = [python, "-P", "-c", _IN_RELEASE, Path(__file__).parents[1], *checkout]
    call, environment = pickle.dumps((function, args)), os.environ | {"PYTHONPATH": ""}
    done = subprocess.run(command, input=call, stdout=subprocess.PIPE, env=environment, check=True)
    return pickle.loads(done.stdout)


def timed_fit(model: Any, X: Any, y: Any) -> Figures:
    """Fit a model, and return the seconds and the peak memory that this adds."""
    resident = _reset_peak_memory()
    start, cpu_start = time.perf_counter(), time.process_time()
    model.fit(X, y)
    figures = {"fit": time.perf_counter() - start, "fit_cpu": time.process_time() - cpu_start}
    return figures | {"memory": _peak_memory() - resident}


def measure_fit(problem: Problem, threads: int, path: Path) -> Figures:
    """Fit and score one model, and save it at `path`."""
    data = problem.load(threads)
    penalty = {"c1": problem.c1, "c2": problem.c2}
    if threads == PEER:
        from sklearn_crfsuite import CRF

        model = CRF(**penalty, all_possible_transitions=True, max_iterations=problem.peer_max_iter)
    else:
        model = CRFClassifier(**penalty, fit_intercept=False, n_jobs=threads)

    figures = timed_fit(model, data.X_train, data.y_train)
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
    X = problem.load(1).X_test
    inputs = dict.fromkeys(paths, pickle.dumps(X))
    if problem.workload == "ocr":
        inputs[PEER] = pickle.dumps(workloads.pixels_to_dicts(X))
    figures: dict[int, Figures] = {threads: {} for threads in paths}
    for task in "predict", "predict_proba", "predict_each", "load_and_tag":
        times: dict[int, list[float]] = {threads: [] for threads in paths}
        for _ in range(PREDICTION_ROUNDS):
            for threads, path in paths.items():
                # Strings cache their hashes and models what they have met, so both are new.
                X = pickle.loads(inputs[threads])
                times[threads].append(_seconds(_prediction_call(task, path, threads, X[-1]), X))
        for threads in paths:
            figures[threads][task] = median(times[threads])
    if problem.workload in ("ner", "chunk"):
        for threads in paths.keys() - {PEER}:
            figures[threads] |= _spans_against_labels(joblib.load(paths[threads]), X)
    return figures


def _prediction_call(task: str, path: Path, threads: int, x: Any) -> Callable[[list[Any]], Any]:
    """Return a call of a model that has tagged only the sentence `x`."""

    def tag(model: Any, x: Any) -> Any:
        return model.predict_single(x) if threads == PEER else model.predict([x])

    tag(model := joblib.load(path), x)
    return {
        "predict": model.predict,
        "predict_proba": model.predict_marginals if threads == PEER else model.predict_proba,
        "predict_each": lambda X: [tag(model, x) for x in X],
        "load_and_tag": lambda X: tag(joblib.load(path), X[0]),
    }[task]


def _spans_against_labels(model: CRFClassifier, X: list[Any]) -> Figures:
    """Time a call for one short sentence."""
    short = [[x] for x in X if len(x) <= SHORT_SENTENCE] or [[min(X, key=len)]]
    calls = {"short_labels": model.predict, "short_spans": model.predict_spans}
    rounds = [
        {task: _seconds(list, map(call, short)) / len(short) for task, call in calls.items()}
        for _ in range(PREDICTION_ROUNDS)
    ]
    return {task: median(times[task] for times in rounds) for task in calls}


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
