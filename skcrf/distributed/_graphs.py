"""Pieces of Dask graphs that can be computed again when a worker is lost."""

import pickle
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import dask
from dask import delayed

Value = TypeVar("Value")

_FAN_IN = 4


class Held(Generic[Value]):
    """A value that tells Dask its true size, so that work goes to it and not the other way."""

    def __init__(self, value: Value) -> None:
        buffers: list[pickle.PickleBuffer] = []  # views of the arrays, not copies
        self.value = value
        self._size = len(pickle.dumps(value, protocol=5, buffer_callback=buffers.append))
        self._size += sum(memoryview(buffer).nbytes for buffer in buffers)

    def __sizeof__(self) -> int:
        return self._size


def constant(value: Any) -> Any:
    """Return a task whose result is `value`. A worker fetches it once, however many tasks read it.

    Scattered data would die with its worker, but the scheduler keeps a task.
    """
    return delayed(partial(_identity, value), pure=False)()


def _identity(value: Value) -> Value:
    return value


def large_graphs() -> Any:
    """Return a context in which Dask does not advise against a large `constant`."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})


def tree_sum(add: Callable[[Any, Any], Any], terms: list[Any]) -> Any:
    """Add up tasks in an order that depends on their number alone, and so does the rounding."""
    add_all = delayed(reduce, pure=False)
    while len(terms) > 1:
        groups = [terms[i : i + _FAN_IN] for i in range(0, len(terms), _FAN_IN)]
        terms = [add_all(add, group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]
