"""What an iteration costs on a Dask cluster: python -m benchmarks.distributed

It starts two worker processes on loopback, and needs SKCRF_DATA. Linux only.
"""

import time
from statistics import median
from typing import Any

import dask.bag
import numpy as np
import psutil
from dask import delayed
from distributed import Client, wait

from benchmarks import workloads
from skcrf import CRFClassifier
from skcrf.distributed._api import _distribute
from skcrf.distributed._graphs import Held, large_graphs
from skcrf.distributed._loss import ClusterLoss

N_WORKERS = 2
ROUNDS = 15


class Idle:
    """A shard with no sequences, so that a pass is nothing but overhead."""

    def value_and_gradient(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        return 0.0, weights.copy()


def partition(name: str, index: int) -> list[Any]:
    data = workloads.load(name)
    return list(zip(data.X_train, data.y_train, strict=True))[index::N_WORKERS]


def work(shard: Any) -> tuple[float, int]:
    """Return the CPU seconds of a pass over a shard, and its tokens."""
    weights, seconds = np.zeros(shard.value.task.layout.size), []
    for _ in range(3):
        start = time.thread_time()
        shard.value.value_and_gradient(weights)
        seconds.append(time.thread_time() - start)
    return median(seconds), sum(len(examples.codes) for examples in shard.value.examples)


def passes(loss: ClusterLoss, n_weights: int) -> tuple[float, float]:
    """Return the median seconds of a pass, and the median bytes that cross the loopback device."""
    rng, seconds, traffic = np.random.default_rng(0), [], []
    for _ in range(ROUNDS):
        weights = rng.normal(scale=0.1, size=n_weights)
        sent, start = _loopback_bytes(), time.perf_counter()
        loss.value_and_gradient(weights)
        seconds.append(time.perf_counter() - start)
        traffic.append(_loopback_bytes() - sent)
    return median(seconds), median(traffic)


def _loopback_bytes() -> int:
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def main() -> None:
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(n_workers=N_WORKERS, **options) as client, large_graphs():
        addresses = client.nthreads()
        idle = [client.submit(Held, Idle(), workers=[a], pure=False) for a in addresses]
        print("| data | tokens | weights | MB a pass | overhead, ms | pass on one core, ms |")
        print("| --- " * 6 + "|")
        seconds, traffic = passes(ClusterLoss(client, idle), 1)
        print(f"| none | 0 | 1 | {traffic / 1e6:.2f} | {1e3 * seconds:.0f} | 0 |")
        for name in ("ner", "chunk"):
            bag = dask.bag.from_delayed([delayed(partition)(name, i) for i in range(N_WORKERS)])
            design, loss = _distribute(CRFClassifier(), bag, client)
            wait(loss._shards)
            n_weights = design.task.layout.size
            one_core, n_tokens = np.sum(client.gather(client.map(work, loss._shards)), axis=0)
            _, traffic = passes(loss, n_weights)
            overhead, _ = passes(ClusterLoss(client, idle), n_weights)
            print(
                f"| {name} | {n_tokens:,.0f} | {n_weights:,} | {traffic / 1e6:.2f} "
                f"| {1e3 * overhead:.0f} | {1e3 * one_core:.0f} |"
            )


if __name__ == "__main__":
    main()
