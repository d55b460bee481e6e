"""Time skcrf.compat against python-crfsuite and sklearn-crfsuite, through their own interfaces.

SKCRF_DATA=folder python -m benchmarks.compat [--workload ner] [--repeats 3] [--only tagging]

Times are processor seconds, the least of the repeats. Both sides get max_iterations=100. The peer
trains only once for each line.
"""

import argparse
import gc
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import pycrfsuite
import sklearn_crfsuite

from benchmarks import workloads
from skcrf.compat import pycrfsuite as our_pycrfsuite
from skcrf.compat import sklearn_crfsuite as our_sklearn_crfsuite

PENALTIES = {"c2": 1.0}, {"c1": 0.1, "c2": 0.1}  # the default, and the tutorial's


def timed(function: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    gc.collect()
    start = time.process_time()
    result = function(*args)
    return time.process_time() - start, result


def by_trainer(module: ModuleType, data: workloads.Workload, params: dict, path: str) -> dict:
    trainer = module.Trainer(params=params, verbose=False)
    for xseq, yseq in zip(data.X_train, data.y_train, strict=True):
        trainer.append(xseq, yseq)
    trainer.train(path)
    return trainer.logparser.last_iteration


def by_estimator(module: ModuleType, data: workloads.Workload, params: dict, path: str) -> dict:
    return module.CRF(**params).fit(data.X_train, data.y_train).training_log_.last_iteration


def time_training(data: workloads.Workload, path: str, repeats: int) -> None:
    print("| way | penalty | seconds, peer/ours | ratio | iterations | objective |")
    for penalty in PENALTIES:
        arguments = data, penalty | {"max_iterations": 100}, path
        for name, train, peer, ours in (
            ("Trainer", by_trainer, pycrfsuite, our_pycrfsuite),
            ("CRF.fit", by_estimator, sklearn_crfsuite, our_sklearn_crfsuite),
        ):
            theirs, their_last = timed(train, peer, *arguments)
            runs = [timed(train, ours, *arguments) for _ in range(repeats)]
            own, last = min(runs, key=lambda run: run[0])
            print(
                f"| {name} | {penalty} | {theirs:.2f}/{own:.2f} | {theirs / own:.1f} "
                f"| {their_last['num']}/{last['num']} "
                f"| {their_last['loss']:.2f}/{last['loss']:.2f} |",
                flush=True,
            )


def time_tagging(data: workloads.Workload, path: str, repeats: int) -> None:
    """Tag the test set with one model file, a sentence a call, and the two sides in turns."""
    by_trainer(our_pycrfsuite, data, {"max_iterations": 100}, path)
    taggers = pycrfsuite.Tagger(), our_pycrfsuite.Tagger()
    for tagger in taggers:
        tagger.open(path)
    flat = (pycrfsuite.ItemSequence(xseq).items() for xseq in data.X_test)
    strings = [[[name for name in token if token[name]] for token in xseq] for xseq in flat]
    print("| tokens | microseconds a sentence, peer/ours | ratio |")
    for name, X in ("dicts", data.X_test), ("lists of strings", strings):
        rounds = [[timed(list, map(own.tag, X)) for own in taggers] for _ in range(5 * repeats)]
        if any(theirs != own for (_, theirs), (_, own) in rounds):
            raise SystemExit("The two taggers disagree.")
        theirs, own = (1e6 * min(side)[0] / len(X) for side in zip(*rounds, strict=True))
        print(f"| {name} | {theirs:.1f}/{own:.1f} | {theirs / own:.1f} |")


def main() -> None:
    tasks = {"training": time_training, "tagging": time_tagging}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", choices=["ner", "chunk", "pos"], default="ner")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=tasks)
    options = parser.parse_args()
    data = workloads.load(options.workload)
    with tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else tasks:
            tasks[name](data, str(Path(folder, "model.crfsuite")), options.repeats)


if __name__ == "__main__":
    main()
