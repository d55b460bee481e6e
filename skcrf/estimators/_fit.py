"""The one fit driver, which trains every estimator.

It owns the threads, the callbacks, the report of progress and the warnings. An estimator names the
reader of its data and its trainer, and the driver follows that trainer's runs::

    fit(estimator, specification, read_training_set, ChainTrainer, X, y, sample_weight)

The estimator gets its new model in the last step. After a failure or an interruption it still has
its earlier one.
"""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

import numpy as np
from numpy.random import RandomState
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from skcrf._models.specification import Specification
from skcrf._models.threads import Threads, serial_blas
from skcrf._models.trainer import Model, Run, Trainer
from skcrf._utils.warning import warn
from skcrf.estimators._base import Estimator
from skcrf.estimators._callbacks import Task, root_task

Parameters = TypeVar("Parameters", bound=Specification)
Data = TypeVar("Data")


class Progress:
    """What a fit tells the user. To tell it otherwise, put a subclass in `PROGRESS`."""

    more_iterations = "Raise max_iter, or the penalty c2."

    def iteration(self, run: Run[Model], specification: Specification, seconds: float) -> None:
        """Hear that the solver has made an iteration, so many seconds into the fit."""
        if specification.verbose:
            print(table_row(run, seconds), flush=True)


# This is no argument of `fit`, so that it also reaches an estimator that is cloned or wrapped.
PROGRESS = ContextVar("PROGRESS", default=Progress())  # noqa: B039 (it has no state)


def table_row(run: Run[Model], seconds: float) -> str:
    """Return the line of a verbose fit for the latest iteration. The first has the heading too."""
    heading = f"{'iteration':>9} {'objective':>16} {'active weights':>15} {'seconds':>9}\n"
    n_active = int(np.sum((run.iterate.weights != 0) * run.multiplicity))
    row = f"{run.n_iter:9} {run.iterate.value:16,.4f} {n_active:15,} {seconds:9.2f}"
    return heading + row if run.n_iter == 1 else row


def earlier_model(estimator: Estimator[Model], specification: Specification) -> Model | None:
    """Return the model to start from, if this is a warm start."""
    return estimator._model_if_fitted if specification.warm_start else None


def fit(
    estimator: Estimator[Model],
    specification: Parameters,
    read: Callable[..., Data],
    make_trainer: Callable[[Parameters, Data, Threads, RandomState], Trainer[Model]],
    X: object,
    y: object,
    sample_weight: object = None,
    validation: tuple[object, object] | None = None,
    method: str = "fit",
) -> None:
    """Train. `validation`, which is ``X_val`` and ``y_val``, and `method` go to callbacks."""
    started = time.perf_counter()
    X, y, sample_weight = map(estimator._rereadable, (X, y, sample_weight))
    X_val, y_val = validation or (None, None)
    metadata = {"sample_weight": sample_weight, "X_val": X_val, "y_val": y_val}
    rng = check_random_state(specification.random_state)
    earlier = earlier_model(estimator, specification)
    # The tasks within a fit are its iterations, or its runs if it has several.
    is_one_run = specification.n_runs == 1
    n_subtasks = specification.max_iter if is_one_run else specification.n_runs
    with root_task(estimator, method, X, y, metadata, n_subtasks) as root:
        with serial_blas(), Threads(specification.n_jobs) as threads:
            # The data get no name here, so that they are freed before the solver starts.
            trainer = make_trainer(specification, read(X, y, sample_weight), threads, rng)
            for run in trainer.runs(earlier):
                task = root if is_one_run else root.subtask("run", specification.max_iter)
                is_stopped = _follow(run, task, specification, started)
                if not (is_stopped or run.iterate.has_converged):
                    _warn_short_of_optimum(type(estimator).__name__, run, specification)
                run.close()
                if not is_one_run:
                    task.end(run.fitted)
            fitted = trainer.finish(run)
        if fitted.warning:
            warn(fitted.warning, ConvergenceWarning)
        root.end(lambda: fitted)
    estimator._set_fitted(fitted)


def _follow(run: Run[Model], task: Task, specification: Specification, started: float) -> bool:
    """Step a solver to its end, and return whether a callback stopped it."""
    while not run.iterate.has_converged and run.n_iter < specification.max_iter:
        iteration = task.subtask("iteration")
        has_moved = run.step()
        if has_moved:
            PROGRESS.get().iteration(run, specification, time.perf_counter() - started)
        if iteration.end(run.fitted):
            return True
        if not has_moved:
            break
    return False


def _warn_short_of_optimum(name: str, run: Run[Model], specification: Specification) -> None:
    if run.n_iter >= specification.max_iter:
        cause = f"at max_iter={run.n_iter}"
        remedy = run.more_iterations or (
            f"{PROGRESS.get().more_iterations} Change the penalty only if it is near 0."
        )
    else:
        cause = f"after {run.n_iter} iterations, where rounding left it no way down"
        remedy = (
            "Compress the features whose values span many powers of ten, as with np.arcsinh, "
            "in new data too."
        )
    warn(
        f"{name} stopped {cause}, before it was known to be within "
        f"tol={specification.tol:g} of the optimum. {remedy}",
        ConvergenceWarning,
    )
