"""Step a solver along, and tell the user and scikit-learn's callbacks how it goes."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._optimize.problem import Iterate, Iterates

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:  # before scikit-learn 1.9

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Any) -> Any:
        return method


Attributes = Callable[[], dict[str, Any]]


class Progress:
    """Follows one fit of an estimator that has ``max_iter``, ``tol`` and ``verbose``."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> None:
        self._estimator, self._started = estimator, time.perf_counter()
        self._context = None
        if hasattr(estimator, "set_callbacks"):
            metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
            self._data = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
            self._context = estimator._init_callback_context(max_subtasks=estimator.max_iter)
            self._context.call_on_fit_task_begin(**self._data)

    def follow(
        self,
        iterates: Iterates,
        attributes_at: Callable[[Iterate, int], dict[str, Any]],
        multiplicity: Any = 1,
    ) -> dict[str, Any]:
        """Run a solver to its end, and return the fitted attributes there.

        Each of the solver's weights stands for `multiplicity` weights of the model.
        """
        iterate, n_iter, was_stopped = next(iterates), 0, False
        while not (iterate.has_converged or was_stopped) and n_iter < self._estimator.max_iter:
            task = None
            if self._context is not None:
                task = self._context.subcontext(task_name="iteration")
                task.call_on_fit_task_begin(**self._data)
            iterate, n_iter = next(iterates), n_iter + 1
            self._report(iterate, n_iter, multiplicity)
            was_stopped = self._end(task, partial(attributes_at, iterate, n_iter))
        if not (iterate.has_converged or was_stopped):
            warn_short_of_optimum(self._estimator)
        attributes = attributes_at(iterate, n_iter)
        self._end(self._context, lambda: attributes)
        return attributes

    def _end(self, task: Any, attributes: Attributes) -> bool:
        """Return whether a callback asks to stop."""
        if task is None:
            return False
        return task.call_on_fit_task_end(**self._data, reconstruction_attributes=attributes)

    def _report(self, iterate: Iterate, n_iter: int, multiplicity: Any) -> None:
        if not self._estimator.verbose:
            return
        if n_iter == 1:
            print(f"{'iteration':>9} {'objective':>16} {'active weights':>15} {'seconds':>9}")
        n_active = int(np.sum((iterate.weights != 0) * multiplicity))
        seconds = time.perf_counter() - self._started
        print(f"{n_iter:9} {iterate.value:16,.4f} {n_active:15,} {seconds:9.2f}", flush=True)


def warn_short_of_optimum(estimator: Any) -> None:
    warnings.warn(
        f"{type(estimator).__name__} stopped at max_iter={estimator.max_iter}, before it was "
        f"within tol={estimator.tol:g} of the optimum. Raise max_iter, or the penalty c2.",
        ConvergenceWarning,
        stacklevel=3,
    )
