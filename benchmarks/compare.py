"""Compare skcrf with sklearn-crfsuite, on the same data and model, in one run.

Whole calls are timed, vectorization included. Both libraries train to their default convergence,
and our time counts only at an objective at most 1e-4 (relative) above the peer's. The peer takes
minutes for each fit. Needs Linux with glibc, the bench extra, and the corpora in SKCRF_DATA.

CRFsuite also makes a weight for a feature and label seen together only with the value False. Such
pairs are common in a small slice of ner, and there they put its optimum below ours.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import report, workloads
from benchmarks.measure import (
    PEER,
    Figures,
    Problem,
    in_fresh_process,
    measure_fit,
    measure_prediction,
)

SETTINGS = {"l2": (0.0, 1.0), "elastic": (0.1, 0.1)}


def runs_of(
    problem: Problem, options: argparse.Namespace, folder: Path
) -> Iterator[dict[str, Any]]:
    """Yield the figures of each repeat. The peer's last ones stand for those that it skips."""
    setting = f"c1={problem.c1:g}, c2={problem.c2:g}"
    if problem.peer_max_iter:
        setting += f", peer capped at {problem.peer_max_iter}"
    paths = {threads: folder / f"{threads}.joblib" for threads in [PEER, *options.threads]}

    def fit(who: str, threads: int) -> Figures:
        figures = in_fresh_process(measure_fit, problem, threads, paths[threads])
        print(f"{problem.workload}, {setting}, {who}: {figures['fit']:.2f} s", file=sys.stderr)
        return figures

    for repeat in range(options.repeats):
        is_fresh = repeat < (options.rival_repeats or options.repeats)
        if is_fresh:
            theirs = fit("sklearn-crfsuite", PEER)
        ours = {threads: fit(f"n_jobs={threads}", threads) for threads in options.threads}
        if is_fresh and not options.no_prediction:
            times = in_fresh_process(measure_prediction, problem, paths)
            theirs |= times[PEER]
            ours = {threads: own | times[threads] for threads, own in ours.items()}
        case = {"workload": problem.workload, "setting": setting}
        yield case | {"is_fresh": is_fresh, "peer": theirs, "skcrf": ours}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, found {text}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=workloads.NAMES, default=workloads.NAMES)
    add(
        "--settings",
        nargs="+",
        choices=SETTINGS,
        default=list(SETTINGS),
        help="l2 is c2=1, and elastic is c1=c2=0.1",
    )
    add("--threads", nargs="+", type=positive, default=[1, 2], help="our n_jobs (default: 1 2)")
    add("--repeats", type=positive, default=3, help="default: 3")
    add(
        "--rival-repeats",
        type=positive,
        metavar="N",
        help="run the rival, and prediction, in only the first N repeats",
    )
    add("--no-prediction", action="store_true", help="measure only fit")
    add("--sequences", type=positive, metavar="N", help="use only the first N of each split")
    add("--peer-max-iter", type=positive, metavar="N", help="cap the peer's iterations, not ours")
    add("--development", action="store_true", help="test on the development split, if any")
    add("--json", type=Path, metavar="FILE", help="write every figure here, after each run")
    options = parser.parse_args()
    try:  # now, rather than an hour into the run
        for name in options.workloads:
            workloads.load(name, development=options.development, n_sequences=1)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    command = " ".join([parser.prog, *sys.argv[1:]])
    machine = report.describe_machine()
    runs = []
    for name, setting in product(options.workloads, options.settings):
        problem = Problem(
            name, *SETTINGS[setting], options.sequences, options.development, options.peer_max_iter
        )
        with TemporaryDirectory() as folder:
            for run in runs_of(problem, options, Path(folder)):
                runs.append(run)
                if options.json:
                    record = {"command": command, "machine": machine, "runs": runs}
                    options.json.write_text(json.dumps(record, indent=1) + "\n")
    print(f"`{command}`", machine, report.tables(runs), sep="\n\n")


if __name__ == "__main__":
    main()
