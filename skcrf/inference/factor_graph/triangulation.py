"""Search for an elimination order, and arrange the cliques that it creates in a tree.

Exact inference takes time in proportion to the entries of all cliques' tables, and memory for their
messages. To find the order that needs the least is NP-hard, and no one rule suits all graphs.
Min-fill is good on most, a sweep is far better on lattices, and min-fill weighted by the numbers of
states is better where those are unequal. So several are tried, but only while that may pay.
"""

from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.inference.factor_graph._elimination import (
    Elimination,
    breadth_first,
    clique_tree,
    measure,
)
from skcrf.inference.factor_graph.results import Query

CHEAP = 2**22  # entries that take about a tenth of a second
WORTH = 1000  # entries, for each variable, that justify one more attempt
HOPELESS = 2**50  # entries of one table, at which an order is abandoned
FAR = 2**8  # times too large, which no restart makes up for
MAX_RESTARTS = 64
PROBE = 2**13  # variables in the part of a huge graph that is tried first
QUICK_PROBE = 2**11  # likewise, where the graph need not be wholly out of reach to be given up


class Triangulation(NamedTuple):
    """A tree of cliques and its cost. An abandoned one has no cliques, and costs at least this."""

    members: Ints  # of all cliques, children first: its own variables, and then its separator
    bounds: Ints  # (n_cliques, 4): its start, its separator's, its stop, and its parent or -1
    width: int  # variables in the widest clique
    entries: int  # in all the tables, which measures the time
    n_bytes: int  # at the peak

    @property
    def abandoned(self) -> bool:
        return not len(self.bounds)

    def fits(self, limit: float) -> bool:
        return not self.abandoned and self.n_bytes <= limit


def triangulate_edges(
    sizes: Ints,
    edges: Ints,
    query: Query,
    limit: float,
    *,
    merge: bool = True,
    most_entries: float = inf,
) -> Triangulation:
    """Return the quickest tree found that fits in `limit` bytes, or else the smallest.

    The variables have `sizes` states, and `edges` has the shape (n_edges, 2). A caller that needs
    at most `most_entries` gets an abandoned tree sooner. `clique_tree` describes `merge`.
    """
    sizes = np.ascontiguousarray(sizes, np.intp)
    edges = np.ascontiguousarray(edges, np.intp).reshape(-1, 2)
    n = len(sizes)
    if edges.size and not 0 <= edges.min() <= edges.max() < n:
        raise ValueError(f"edges must join variables from 0 to {n - 1}.")
    probe = PROBE if most_entries == inf else QUICK_PROBE
    if n > 2 * probe:  # No graph is easier than one of its parts.
        part = triangulate_edges(*_part(sizes, edges, probe), query, inf, most_entries=most_entries)
        if part.abandoned or part.entries > most_entries:
            return part._replace(bounds=part.bounds[:0])

    def cost(tree: Triangulation) -> tuple[bool, float, int]:
        return tree.abandoned, max(tree.n_bytes, limit), tree.entries

    hopeless = min(HOPELESS, FAR * max(most_entries, CHEAP))
    attempt = partial(eliminate, sizes, edges, query=query, merge=merge, hopeless=hopeless)
    weights = sizes.astype(float)
    ones = np.ones(n)
    best = attempt(weights, ones)
    attempt_cost = WORTH * (np.count_nonzero(sizes > 1) + 20)  # in the time of table entries
    if best.entries <= attempt_cost:
        return best
    if best.entries > CHEAP:  # The order in which the variables came is often a sweep too.
        for sequence in (_sweep(sizes, edges), np.arange(n, dtype=np.intp)):
            best = min(best, attempt(ones, ones, sequence=sequence), key=cost)

    # Restart min-fill, in turn without and with the weights, and after the first time with noise.
    rng = np.random.default_rng(0)
    for restart in range(min(MAX_RESTARTS, 1 + 100_000 // n)):
        is_far_off = best.abandoned or best.n_bytes > max(limit, CHEAP) * FAR
        if is_far_off and (restart > 0 or len(set(sizes.tolist()) - {1}) == 1):
            break  # Other weights may still help with unequal numbers of states; noise will not.
        if best.entries < (restart + 1) * attempt_cost and (not limit or best.fits(limit)):
            break  # The search would cost more than the query. A limit of 0 asks for the smallest.
        noise = 1 + rng.random(n) * (0.5 if restart else 0)
        best = min(best, attempt(weights if restart % 2 else ones, noise), key=cost)
    return best


def is_far_too_wide(sizes: Ints, edges: Ints, limit: float) -> bool:
    """Tell whether the best assignment of a small part of a graph needs far over `limit` bytes."""
    part = triangulate_edges(*_part(sizes, edges.astype(np.intp), QUICK_PROBE), "map", limit)
    return not part.fits(FAR * limit)


def eliminate(
    sizes: Ints,
    edges: Ints,
    weights: Floats,
    noise: Floats,
    query: Query,
    sequence: Ints | None = None,
    *,
    merge: bool = True,
    hopeless: float = HOPELESS,
) -> Triangulation:
    """Make one tree: by min-fill, or in a given `sequence`. See `Elimination`."""
    found = Elimination(sizes, edges, weights, noise).run(sequence, hopeless)
    if isinstance(found, int):  # It is the width at which the order was abandoned.
        return Triangulation(sizes[:0], np.zeros((0, 4), np.intp), found, HOPELESS, 8 * HOPELESS)
    members, bounds = clique_tree(sizes, *found, merge)
    return Triangulation(members, bounds, *measure(sizes, members, bounds, query))


def edges_among(is_member: Mask, edges: Ints) -> Ints:
    """Return the edges that join two members."""
    return edges if is_member.all() else edges[is_member[edges[:, 0]] & is_member[edges[:, 1]]]


def _part(sizes: Ints, edges: Ints, n: int) -> tuple[Ints, Ints]:
    """Return the sizes and edges of the n free variables that are nearest to the busiest one."""
    edges = edges_among(sizes > 1, edges)
    busiest = np.bincount(edges.ravel(), minlength=1).argmax()
    near = breadth_first(len(sizes), edges, np.r_[busiest, np.flatnonzero(sizes > 1)])[:n]
    numbers = np.full(len(sizes), -1)
    numbers[near] = np.arange(len(near))
    return sizes[near], numbers[edges_among(numbers >= 0, edges)]


def _sweep(sizes: Ints, edges: Ints) -> Ints:
    """Order the variables so that the front between the eliminated and the rest stays narrow.

    A search ends at a far corner of the graph. A second one from there, which takes the variables
    with few neighbours first, has narrow and orderly fronts.
    """
    n = len(sizes)
    edges = np.unique(np.sort(edges_among(sizes > 1, edges)), axis=0)
    degrees = np.bincount(edges.ravel(), minlength=n)
    edges = edges[degrees[edges].sum(axis=1).argsort(kind="stable")]
    corners = breadth_first(n, edges, np.arange(n, dtype=np.intp))[::-1].copy()
    return breadth_first(n, edges, corners)[::-1].copy()
