"""Where the time of a one-thread fit goes. Run it on an idle machine."""

import argparse
import cProfile

from benchmarks import report, workloads
from skcrf import CRFClassifier
from skcrf._models.chain.layout import ChainGradient, ChainScorer
from skcrf._models.training_set import read_training_set
from skcrf.inference.chain._training import counts_in_lanes

STAGES = {
    "reading": read_training_set,
    "scores": ChainScorer.lattice,
    "forward-backward": counts_in_lanes,
    "gradient": ChainGradient.add,
}


def profile(name: str) -> list[str]:
    X, y, _, _ = workloads.load(name)
    model = CRFClassifier(fit_intercept=False)
    profiler = cProfile.Profile()
    profiler.runcall(model.fit, X, y)
    calls = {entry.code: entry for entry in profiler.getstats()}
    seconds = {stage: calls[function.__code__].totaltime for stage, function in STAGES.items()}
    total = sum(entry.inlinetime for entry in calls.values())
    shares = [time / total for time in seconds.values()]
    cells = [f"{share:.0%}" for share in (*shares, 1 - sum(shares))]
    return [name, str(model.n_iter_), *cells]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stages", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads.NAMES, default=workloads.NAMES)
    names = parser.parse_args().workloads
    header = ["workload", "iterations", *STAGES, "the solver and the rest"]
    print(f"{report.describe_machine()}\n")
    for row in [header, ["---"] * len(header), *map(profile, names)]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
