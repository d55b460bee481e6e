"""Where the time of a one-thread fit goes, and how near forward-backward is to the machine's limit.

The limit is what BLAS reaches on a large matrix product in the same run. Forward-backward is three
products of a vector with a labels x labels table per token: 6 * labels**2 operations.
"""

import argparse
import cProfile
import pstats
import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import report, workloads
from skcrf import CRFClassifier

STAGES = {
    "reading": ("_training_set.py", "read_training_set"),
    "scores": ("chain_weights.py", "lattice"),
    "forward-backward": ("chain.py", "expected_counts"),
    "gradient": ("chain_weights.py", "add"),
    "L-BFGS history": ("lbfgs.py", "_descent"),
}


def peak_gigaflops(size: int = 1000) -> float:
    matrix = np.ones((size, size))
    with threadpool_limits(1):
        return 2e-9 * size**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1, repeat=10))


def profile(name: str, peak: float) -> list[str]:
    X, y, _, _ = workloads.load(name)
    profiler, model = cProfile.Profile(), CRFClassifier(fit_intercept=False)
    profiler.runcall(model.fit, X, y)
    stats = pstats.Stats(profiler)
    by_function = {(f.rpartition("/")[2], n): row for (f, _, n), row in stats.stats.items()}
    seconds = {stage: by_function[function][3] for stage, function in STAGES.items()}
    # A pass for each gradient and each curvature, and one for the observed counts.
    n_passes = 1 + sum(by_function["likelihood.py", name][0] for name in ("_sum", "curvature"))
    operations = 6 * len(model.classes_) ** 2 * sum(map(len, y)) * n_passes
    rate = 1e-9 * operations / seconds["forward-backward"]
    shares = [time / stats.total_tt for time in seconds.values()]
    cells = [f"{share:.0%}" for share in (*shares, 1 - sum(shares))]
    return [name, str(n_passes), *cells, f"{rate:.1f} ({rate / peak:.0%})"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.stages", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=workloads.NAMES, default=workloads.NAMES)
    names, peak = parser.parse_args().workloads, peak_gigaflops()
    header = ["workload", "passes", *STAGES, "the rest", "forward-backward, GFLOP/s (of the limit)"]
    print(f"{report.describe_machine()}\n\nThe limit is {peak:.1f} GFLOP/s.\n")
    for row in [header, ["---"] * len(header), *(profile(name, peak) for name in names)]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
