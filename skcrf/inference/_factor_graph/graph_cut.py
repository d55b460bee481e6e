"""MAP by minimum cuts: one for a binary submodular energy, alpha-expansion for a metric one.

The energy is minus the score.
"""

import numpy as np

from .constraints import any_assignment, prune
from .min_cut import sink_side
from .model import Factor, Model, condition
from .results import Diagnostics, Options, exactly
from .stacks import Layout

ROUNDING = 1e-14


class Unsuitable(ValueError):
    """A factor that cuts cannot represent; the caller knows its variables' names."""

    def __init__(self, scope: np.ndarray, reason: str) -> None:
        super().__init__(reason)
        self.scope = scope.tolist()


def decode(model: Model, options: Options) -> tuple[np.ndarray, Diagnostics]:
    free, forced = _without_forced(model)
    layout = Layout(free)
    _check(layout)
    last = np.array(free.sizes) - 1
    if last.max() <= 1:
        states = forced + _fuse(layout, np.zeros_like(last), last)
        return states, exactly(model.score(states))

    states = any_assignment(free)
    score, n_iter, improved = free.score(states), 0, True
    while improved and n_iter < options.max_iter:
        n_iter, improved = n_iter + 1, False
        for alpha in range(last.max() + 1):
            moved = _fuse(layout, states, np.minimum(alpha, last))
            if (moved != states).any() and (new_score := free.score(moved)) > score:
                states, score, improved = moved, new_score, True
    caveat = f"did not converge in {n_iter} iterations. Raise max_iter." if improved else None
    return forced + states, Diagnostics(
        converged=not improved, n_iter=n_iter, lower_bound=score + model.constant, caveat=caveat
    )


def is_exact(model: Model) -> bool:
    free, _ = _without_forced(model)
    try:
        _check(Layout(free))
    except Unsuitable:
        return False
    return max(free.sizes) <= 2


def _without_forced(model: Model) -> tuple[Model, np.ndarray]:
    """Fix the variables that have one state left; return those states, and 0 for the others."""
    unary = prune(model).unary
    fixed = {v: int(u.argmax()) for v, u in enumerate(unary) if np.isfinite(u).sum() == 1}
    factors = [*model.factors, *(Factor((v,), scores) for v, scores in enumerate(unary))]
    forced = np.array([fixed.get(v, 0) for v in range(len(unary))])
    return condition(model.sizes, factors, fixed), forced


def _check(layout: Layout) -> None:
    for _, scopes, tables, _ in layout.stacks:
        if tables.ndim != 3 or tables.shape[1] != tables.shape[2]:
            raise Unsuitable(scopes[0], "is not on two variables with the same number of states")
        for a in range(tables.shape[1]):
            same = tables[:, a, a, None, None]
            kept, split = same + tables, tables[:, :, a, None] + tables[:, None, a, :]
            slack = ROUNDING * np.where(kept > -np.inf, np.abs(same) + np.abs(tables), 0)
            if (bad := ((kept + slack < split) | (same == -np.inf)).any(axis=(1, 2))).any():
                kind = "submodular" if tables.shape[1] == 2 else "metric"
                raise Unsuitable(
                    scopes[bad.argmax()],
                    f"is not {kind}: its log table t needs a finite diagonal and "
                    "t[a, a] + t[b, c] >= t[b, a] + t[a, c] for all states a, b and c",
                )


def _fuse(layout: Layout, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the best assignment that takes each state from `first` (allowed) or from `second`."""
    n = len(first)
    extra = layout.unary[layout.starts + first] - layout.unary[layout.starts + second]
    arcs = []  # one end, the other, the capacities there and back
    for _, scopes, tables, _ in layout.stacks:
        i, j = scopes.T
        rows = np.arange(len(tables))
        e00, e01, e10, e11 = (
            -tables[rows, x[i], y[j]] for x in (first, second) for y in (first, second)
        )
        # Share e11 - e00 between the two ends so that both arcs are non-negative. The share nearest
        # to 0 keeps large and infinite penalties on the arcs, where they cancel nothing.
        share = np.clip(0, e11 - e01, e10 - e00)
        extra += np.bincount(i, share, n) + np.bincount(j, e11 - e00 - share, n)
        arcs.append((i, j, e01 - e11 + share, e10 - e00 - share))
    nodes, none = np.arange(n), np.zeros(n)
    arcs += [(np.full(n, n), nodes, extra, none), (nodes, np.full(n, n + 1), -extra, none)]
    one, other, there, back = map(np.concatenate, zip(*arcs, strict=True))
    capacity = np.maximum(np.r_[there, back], 0)
    return np.where(sink_side(np.r_[one, other], np.r_[other, one], capacity, n), second, first)
