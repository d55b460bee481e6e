"""The threads of a fit, and a loss as a sum that they share.

The training set is cut into *blocks*, which are small enough for the cache. A *shard* is the loss
of the blocks that one thread works on.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from math import ceil
from typing import Generic, Self, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from skcrf._optimize.precision import Precision
from skcrf._optimize.problem import Item, Loss, Result, Term
from skcrf._utils.interrupts import check_stopped, stop_on
from skcrf._utils.typing import Floats

Shard = TypeVar("Shard", bound=Loss)

_blas_libraries = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_limits: list[Callable[[], None]] = []  # Each running fit has one, which undoes its limit.


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, whose others would compete with ours and change the rounding.

    The limit is global, and fits overlap, so the last to end undoes what the first has set.
    """
    with _blas_lock:
        limit = _blas_libraries().limit(limits=1, user_api="blas")
        _blas_limits.append(limit.restore_original_limits)
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop()()


def _free_cores() -> int:
    """Return the cores that are ours: inside a joblib worker, only that worker's share."""
    if joblib.parallel.get_active_backend()[0].nesting_level:
        share = os.environ.get("OMP_NUM_THREADS", "1")
        return max(1, int(share)) if share.isdigit() else 1
    return joblib.cpu_count()


class Threads:
    """Work is cut into `n_shards` parts, however many threads are free to do them.

    So results depend on ``n_jobs``, and not on where the fit runs.
    """

    def __init__(self, n_jobs: int | None) -> None:
        n_jobs = int(n_jobs or 1)
        self.n_shards = n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)
        self.n_threads = 1 if self.n_shards == 1 else min(self.n_shards, _free_cores())
        self._closed = threading.Event()
        n_helpers = max(1, self.n_threads - 1)  # The calling thread is one of the threads.
        self._pool = ThreadPoolExecutor(n_helpers, "skcrf", stop_on, (self._closed,))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Apply `function` to each item. The calling thread takes a share, and sees Ctrl-C."""
        items = list(items)
        n_own = ceil(len(items) / self.n_threads)
        futures = [self._pool.submit(function, item) for item in items[n_own:]]
        return [*map(function, items[:n_own]), *(future.result() for future in futures)]


def interruptible(items: Iterable[Item]) -> Iterator[Item]:
    """Iterate, and in a worker give up if the fit has ended."""
    for item in items:
        check_stopped()
        yield item


class ThreadedLoss(Generic[Shard]):
    """Adds up shards, always in one order.

    `blocks` are ranges of samples. Each shard is made, on its own thread, from a share of them.
    """

    def __init__(
        self,
        threads: Threads,
        blocks: list[tuple[int, int]],
        make_shard: Callable[[Iterator[list[int]]], Shard],
    ) -> None:
        shares = np.array_split(blocks, min(threads.n_shards, len(blocks)))
        self.shards = threads.map(make_shard, [interruptible(share.tolist()) for share in shares])
        self.threads = threads

    def map(self, function: Callable[[Shard, Floats], Result], weights: Floats) -> list[Result]:
        return self.threads.map(lambda shard: function(shard, weights), self.shards)

    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        return _added(self.map(lambda shard, at: shard.value_and_gradient(at), weights))

    def curvature(self, weights: Floats) -> tuple[Floats, Floats]:
        return _added(self.map(lambda shard, at: shard.curvature(at), weights))

    def use_single(self) -> None:
        for shard in self.shards:
            Precision(shard).use_single()

    def use_double(self) -> bool:
        changes = [Precision(shard).use_double() for shard in self.shards]
        return any(changes)


def _added(terms: list[tuple[Term, Floats]]) -> tuple[Term, Floats]:
    """Add up pairs, in the arrays of the first."""
    first, second = terms[0]
    for term in terms[1:]:
        first += term[0]
        second += term[1]
    return first, second
