"""The best labels of a pairwise model by minimum cuts, on plain arrays and without SciPy.

    score(y) = sum over nodes v of unary[v, y_v] + sum over edges (u, v) of table[u, v][y_u, y_v]

With two labels and submodular tables, one cut finds the maximum. With more, alpha-expansion takes
each label alpha in turn, and lets the best set of nodes switch to it, which is again one cut. It
ends when no label gains anything. `_flow.pyx` makes the cuts.
"""

from math import ceil
from time import monotonic

import numpy as np

from skcrf._utils.memory import check_memory
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.factor_graph._flow import Moves, first_non_metric
from skcrf.inference.factor_graph.potentials import Impossible
from skcrf.inference.factor_graph.results import Diagnostics, exactly, unconverged

MAX_SIZE = 2**30 - 1  # nodes, or edges: the kernel numbers arcs with 32 bits


def cuts_apply(pairs: Floats) -> bool:
    """Tell whether `best_labels` takes these Potts weights or tables."""
    if pairs.ndim == 1:
        return bool(((pairs >= 0) & (pairs < np.inf)).all())
    return first_non_metric(np.ascontiguousarray(pairs)) is None


def best_labels(
    unary: Floats,
    edges: Ints,
    pairs: Floats,
    which: Ints | None = None,
    start: Ints | None = None,
    *,
    max_iter: int = 1000,
    seconds: float = np.inf,
) -> tuple[Ints, Diagnostics]:
    """Maximize the sum of the scores: exactly with two labels, and by alpha-expansion with more.

    Parameters
    ----------
    unary : ndarray of shape (n_nodes, n_labels)
        Scores, in which -inf forbids a label.
    edges : ndarray of shape (n_edges, 2)
        Each joins two different nodes.
    pairs : ndarray of shape (n_edges,) or (n_tables, n_labels, n_labels)
        Each edge's Potts reward for equal labels, or tables of scores.
        `cuts_apply` must hold: a reward is not negative, and a table t has a finite diagonal and
        ``t[a, a] + t[b, c] >= t[b, a] + t[a, c]``.
    which : ndarray of shape (n_edges,), optional
        Each edge's table. By default, each has its own.
    start : ndarray of shape (n_nodes,), optional
        Allowed labels for the expansions to start from; by default each node's best.
    max_iter : int, default=1000
        The most sweeps over the labels.
    seconds : float, default=inf
        The time after which no expansion starts.

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
    diagnostics : Diagnostics
        Its ``lower_bound`` is the score of the labels.
    """
    deadline = monotonic() + seconds
    unary = np.ascontiguousarray(unary, float)
    n_nodes, n_labels = unary.shape
    moves = _moves(unary, edges, pairs, which)
    # The first test is the quicker one, and seldom holds.
    if unary.min() == -np.inf and unary.max(axis=1).min() == -np.inf:
        raise Impossible
    if n_labels <= 2:
        labels = np.zeros(n_nodes, np.intp)
        if n_labels == 2 and not moves.cut(labels):
            raise Impossible
        return labels, exactly(moves.score(labels))

    labels = unary.argmax(axis=1) if start is None else np.array(start, np.intp)
    if not _are_indices(labels, (n_nodes,), n_labels) or moves.score(labels) == -np.inf:
        raise ValueError("start must give each node a label, in a combination that is allowed.")
    check_memory(8 * n_labels * len(edges), "Alpha-expansion", "Use fewer labels or edges.")
    flows = np.zeros((n_labels, len(edges) + 1))  # The kernel needs an address without edges too.
    n_moves = 0
    n_untried = n_labels  # since the last gain
    while n_untried and n_moves < max_iter * n_labels and monotonic() <= deadline:
        alpha = n_moves % n_labels
        has_gained = moves.expand(labels, alpha, flows[alpha])
        n_untried = n_labels - 1 if has_gained else n_untried - 1
        n_moves += 1
    n_iter = ceil(n_moves / n_labels)
    report = unconverged(n_iter, deadline) if n_untried else Diagnostics(n_iter=n_iter)
    return labels, report._replace(lower_bound=moves.score(labels))


def _moves(unary: Floats, edges: Ints, pairs: Floats, which: Ints | None) -> Moves:
    """Check all that the kernel trusts."""
    n_nodes, n_labels = unary.shape
    n_edges = len(edges)
    if max(n_nodes, n_edges) > MAX_SIZE:
        raise ValueError(f"Graph cuts take up to {MAX_SIZE:,} nodes, and as many edges.")
    if not _are_indices(edges, (n_edges, 2), n_nodes) or (edges[:, 0] == edges[:, 1]).any():
        raise ValueError(f"edges must be pairs of different nodes, from 0 to {n_nodes - 1}.")
    if not (unary.max(initial=0) < np.inf and pairs.max(initial=0) < np.inf):
        raise ValueError("The scores hold NaN or +inf.")
    # The kernel multiplies a weight by a table, so that Potts rewards need no table each.
    weights = np.ones(1)
    tables = pairs
    if pairs.ndim == 1:
        weights = pairs
        tables = np.eye(n_labels)[None]
        which = np.broadcast_to(np.intc(0), n_edges)
    elif which is None:
        which = np.arange(len(tables), dtype=np.intc)
    if tables.shape[1:] != (n_labels,) * 2 or not _are_indices(which, (n_edges,), len(tables)):
        raise ValueError(f"pairs of shape {pairs.shape} do not fit the edges and the labels.")
    if not n_labels or not cuts_apply(pairs):
        raise ValueError("Graph cuts need Potts rewards of at least 0, or metric tables.")
    return Moves(
        unary,
        np.ascontiguousarray(edges, np.intc),
        np.ascontiguousarray(tables),
        which.astype(np.intc, copy=False),
        np.broadcast_to(weights, n_edges),
    )


def _are_indices(values: Ints, shape: tuple[int, ...], stop: int) -> bool:
    is_in_range = not values.size or 0 <= values.min() <= values.max() < stop
    return values.shape == shape and bool(is_in_range)
