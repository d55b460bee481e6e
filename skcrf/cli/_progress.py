"""What ``skcrf train`` shows while the solver runs: a bar on a terminal, and else a table."""

import math
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skcrf._models.specification import Specification
from skcrf._models.trainer import Model, Run
from skcrf.estimators._fit import PROGRESS, Progress, table_row

_WINDOW = 5  # iterations
_BAR_WIDTH = 24


@contextmanager
def progress(*, quiet: bool) -> Iterator[None]:
    """Show the progress of a fit within the block, on standard error."""
    display = _Quiet() if quiet else _Bar() if sys.stderr.isatty() else _Table()
    PROGRESS.set(display)  # Each command runs in a context of its own.
    yield
    if isinstance(display, _Bar):  # After an error, its message takes the place of the bar.
        display.draw(1.0, display.status)
        print(file=sys.stderr)


class _Quiet(Progress):
    more_iterations = "Raise --max-iter, or --c2."


class _Table(_Quiet):
    def iteration(self, run: Run[Model], specification: Specification, seconds: float) -> None:
        print(table_row(run, seconds), file=sys.stderr)


class _Bar(_Quiet):
    """Draws each iteration over the last.

    A fit ends long before `max_iter`, when what is left to gain falls below `tol`. The gains shrink
    about geometrically, so the share that is done is log(latest gain) / log(tol). The latest gain
    is the share by which the objective fell in the last `_WINDOW` iterations.
    """

    def __init__(self) -> None:
        self.objectives: deque[float] = deque(maxlen=_WINDOW + 1)
        self.draw(0.0, "extracting features")

    def iteration(self, run: Run[Model], specification: Specification, seconds: float) -> None:
        if run.n_iter <= 1:  # Each layer of nested spans has a fit, and so a bar, of its own.
            self.share = 0.0
        objective = run.iterate.value
        self.objectives.append(objective)
        share = max(self.share, run.n_iter / specification.max_iter)  # The bar never goes back.
        if run.n_iter > _WINDOW and self.objectives[0] > max(objective, 0):
            gain = 1 - objective / self.objectives[0]
            share = max(share, math.log(gain, specification.tol))
        status = f"iteration {run.n_iter}, {seconds:.1f} s, objective {objective:,.1f}"
        self.draw(min(share, 0.99), status)

    def draw(self, share: float, status: str) -> None:
        self.share = share
        self.status = status
        line = f"[{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:4.0%} {status}"
        n_columns = 0
        with suppress(OSError, ValueError):  # Windows takes NUL for a terminal, but it has no size.
            # shutil would ask standard output, which may be a file while this is a terminal.
            n_columns = os.get_terminal_size(sys.stderr.fileno()).columns
        width = (n_columns or 80) - 1  # A line that wraps cannot be drawn over.
        print(f"\r{line:{width}.{width}}", end="", file=sys.stderr)
