"""Which method answers which query, and how "auto" chooses."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from skcrf._utils.memory import memory_limit
from skcrf._utils.typing import Ints
from skcrf.inference.factor_graph import belief_propagation, gibbs, graph_cut, mean_field, search
from skcrf.inference.factor_graph.feasibility import prune
from skcrf.inference.factor_graph.potentials import Potentials
from skcrf.inference.factor_graph.results import Query
from skcrf.inference.factor_graph.tables import Conditioned
from skcrf.inference.factor_graph.triangulation import CHEAP, Triangulation, is_far_too_wide

AUTO_BYTES = 2 * 2**30
LARGE = 2**12  # variables beyond which "auto" first tries cuts on the arrays as they are stored
ENTRIES_A_SECOND = 1e8  # that the junction tree maximizes over, on a slow machine
# What other work costs, in the time of one entry of the junction tree.
FORCING_COST = 20_000  # to look for forced states, for each factor
FORCING_COST_OF_ENTRY = 20  # and for each entry of the factors' tables
PART_COST = 10_000  # to answer for one more part of a network
PART_COST_OF_VARIABLE = 20  # and, with each part, for each variable of the whole

EXACT = ("auto", "junction_tree", "elimination")  # They answer every query.
VARIATIONAL = {
    "bp": belief_propagation.sum_product,
    "trw": belief_propagation.tree_reweighted,
    "mean_field": mean_field.marginals,
}
MARGINALS = {**VARIATIONAL, "gibbs": gibbs.marginals}
OTHER_METHODS: dict[Query, list[str]] = {
    "marginals": list(MARGINALS),
    "log_partition": list(VARIATIONAL),
    "map": list(search.DECODERS),
    "sample": ["gibbs"],
}


class Intractable(ValueError):
    """Exact inference needs too much memory."""


class Plan(NamedTuple):
    method: str
    given: Conditioned  # It may hold more variables than the evidence does.
    tree: Triangulation | None = None  # if the method is exact


def choose(query: Query, method: str, given: Conditioned, seconds: float = np.inf) -> Plan:
    known = [*EXACT, *OTHER_METHODS[query]]
    if method not in known:
        raise ValueError(f"For {query}, method must be one of {known}, got {method!r}.")
    if method in ("bp", "trw") and given.model.is_forest():
        return Plan(method, given, given.triangulate(query, np.inf))  # Two passes do it all.
    if method not in EXACT:
        return Plan(method, given.with_forced_states() if method == "graph_cut" else given)

    # States that -inf forces make the tree smaller, but are sought only where that may pay.
    limit = _limit(method)
    tree = tree_for(query, method, given)
    forcing_cost = FORCING_COST * (len(given.factors) + 50)
    forcing_cost += FORCING_COST_OF_ENTRY * len(given.tables.arrays.values)
    if not tree.fits(limit) or tree.entries > forcing_cost:
        given = given.with_forced_states()
        tree = tree_for(query, method, given)

    if method == "auto" and query == "map":
        if not tree.fits(limit) or tree.entries > max(forcing_cost, ENTRIES_A_SECOND * seconds):
            return Plan(search.steps(given.model)[0], given)
        if tree.entries > CHEAP and given.sizes.max() == 2 and graph_cut.n_labels(given.model):
            return Plan("graph_cut", given)  # It is exact too, and quicker.
    if not tree.fits(limit):
        raise Intractable(_refusal(query, given.model, tree, limit))
    return Plan("junction_tree" if method == "auto" else method, given, tree)


def tree_for(query: Query, method: str, given: Conditioned) -> Triangulation:
    """Triangulate for an exact method. "elimination" differs only in that it merges no cliques."""
    return given.triangulate(query, _limit(method), merge=method != "elimination")


def plan_marginals(method: str, given: Conditioned, wanted: Ints) -> list[tuple[Plan, Ints]]:
    """Return one plan for all the wanted variables or, if that is dearer, several for some each."""
    if method in EXACT and len(wanted) > 1:
        with suppress(Intractable):
            if parts := _cheaper_parts(method, given, wanted):
                return [(choose("marginals", method, part), some) for part, some in parts]
    return [(choose("marginals", method, given), wanted)]


def _cheaper_parts(method: str, given: Conditioned, wanted: Ints) -> list[tuple[Conditioned, Ints]]:
    """Return parts with the wanted variables that each answers for; none, if the whole is cheaper.

    In a Bayesian network a variable needs only its ancestors and those of the evidence, which may
    be tractable though the whole network is not. Leaves go first, since their parts cover the most.
    """
    whole = tree_for("marginals", method, given)
    budget = whole.entries if whole.fits(_limit(method)) else np.inf
    overhead = PART_COST + PART_COST_OF_VARIABLE * len(given.states)
    if budget <= 10 * overhead:
        return []
    barren = given.barren()
    if not len(barren):
        return []
    is_left = np.zeros(len(given.states), bool)
    is_left[wanted] = True
    parts: list[tuple[Conditioned, Ints]] = []
    for v in np.r_[given.tables.last[barren], wanted]:
        if is_left[v]:
            part = given.without_barren(np.array([v]))
            entries = tree_for("marginals", method, part).entries
            budget -= entries + overhead
            if budget <= 0 or entries >= whole.entries:
                return []
            answered = np.flatnonzero(is_left & (part.states == given.states))
            is_left[answered] = False
            parts.append((part, answered))
    return parts


def needs_cuts(pairwise: graph_cut.Pairwise, condition: Callable[[], Conditioned]) -> bool:
    """Tell whether cuts are exact, or else the junction tree is out of reach.

    `condition` copies the whole graph, so a small part is tried first, which is enough to rule out
    a photograph. For another graph, the tree that is found here is kept for the query.
    """
    n_labels = pairwise.unary.shape[1]
    if n_labels <= 2:
        return True
    is_free = (pairwise.unary > -np.inf).sum(axis=1) > 1
    if is_far_too_wide(np.where(is_free, n_labels, 1), pairwise.edges, _limit("auto")):
        return True
    return choose("map", "auto", condition()).tree is None


def _limit(method: str) -> float:
    return min(AUTO_BYTES, memory_limit()) if method == "auto" else memory_limit()


def _refusal(query: Query, model: Potentials, found: Triangulation, limit: float) -> str:
    """Give the size, and only those methods that take this graph."""
    is_unsuited = {
        "mean_field": model.is_constrained,
        "gibbs": "gibbs" in OTHER_METHODS[query] and gibbs.safe_states(prune(model)) is None,
        "graph_cut": query == "map" and graph_cut.n_labels(model) is None,
    }
    names = [f"method={name!r}" for name in OTHER_METHODS[query] if not is_unsuited.get(name)]
    advice = "Give more evidence"
    if names:
        advice += f", or ask for an approximate answer with {' or '.join(names)}."
    else:
        advice += ": the -inf entries of this graph rule out approximate sampling."
    if found.fits(memory_limit()):
        advice += " This machine has the memory for method='junction_tree', which is exact."
    size = "petabytes of memory" if found.abandoned else f"{found.n_bytes / 2**30:,.1f} GiB"
    width = f"{found.width} variables" + (" or more" if found.abandoned else "")
    return (
        f"Exact inference needs {size}, and the limit is {limit / 2**30:,.1f} GiB: the best "
        f"elimination order found reaches a clique of {width}. {advice}"
    )
