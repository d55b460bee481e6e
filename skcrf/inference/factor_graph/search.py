"""The best assignment that can be found in a given time, where the junction tree is too large.

Several methods take turns. Each gives an assignment, whose score is a lower bound on the best, and
some give an upper bound too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import repeat, takewhile
from time import monotonic

import numpy as np

from skcrf._utils.typing import Ints
from skcrf.inference.factor_graph import belief_propagation, graph_cut, linear_program
from skcrf.inference.factor_graph.feasibility import Undecided, prune
from skcrf.inference.factor_graph.neighbourhoods import Neighbourhoods, climb
from skcrf.inference.factor_graph.potentials import Potentials
from skcrf.inference.factor_graph.results import Diagnostics, Options, with_method

Decoder = Callable[[Potentials, Options], tuple[Ints, Diagnostics]]

DECODERS: dict[str, Decoder] = {
    "bp": belief_propagation.max_product,
    "lp": linear_program.relaxed,
    "ilp": linear_program.integral,
    "graph_cut": graph_cut.decode,
}
SECONDS = 30.0  # if no time limit is given
# The share of the remaining time that each step may take.
SHARES = {"graph_cut": 1.0, "lp": 0.6, "bp": 0.2, "search": 0.7, "ilp": 1.0}
# HiGHS, which solves these two, cannot be stopped while it sets a problem up. That takes about this
# long for each entry of the factors' tables, so a step that has less time is skipped.
SECONDS_AN_ENTRY = {"lp": 3e-5, "ilp": 7e-5}
# A move of the search holds some variables, and solves the rest, its *neighbourhood*, by a junction
# tree. Each phase allows that tree more table entries, so that moves are slower but reach further.
NEIGHBOURHOODS = (2**15, 2**18, 2**21)
PATIENCE = 30  # moves without a gain, before the neighbourhoods grow


def steps(model: Potentials) -> list[str]:
    """List the methods to try. No one of them always wins."""
    if graph_cut.n_labels(model) is not None:
        return ["graph_cut", "search"]
    return ["lp", "bp", "search", "ilp"] if linear_program.is_in_reach(model) else ["bp", "search"]


def decode(model: Potentials, options: Options) -> tuple[Ints, Diagnostics]:
    """Take each step in turn, until one proves its answer."""
    deadline = monotonic() + (options.time_limit or SECONDS)
    # Pruning strikes out states that no allowed assignment has, which helps the decoders to avoid
    # them. Allowed assignments keep their scores, so the steps that improve one use `model`.
    pruned = prune(model)
    best = None
    report = Diagnostics()  # on the best assignment
    bound = np.inf
    for step in steps(model):
        seconds = SHARES[step] * max(1e-9, deadline - monotonic())
        if seconds < SECONDS_AN_ENTRY.get(step, 0) * len(model.arrays.values):
            continue
        with suppress(Undecided, linear_program.OutOfTime):
            if step != "search":
                states, found = DECODERS[step](pruned, replace(options, time_limit=seconds))
                if found.exact:
                    return states, with_method(found, step)
                bound = min(bound, found.upper_bound)
            elif best is not None:
                states = _search_neighbourhoods(model, best, monotonic() + seconds)
                found = report  # The answer keeps the name of the method that gave the start.
            else:
                continue
            states, score = _local_optimum(model, states)
            if score > report.lower_bound:
                best = states
                report = found._replace(method=found.method or step, lower_bound=score)
    if best is None:
        raise Undecided
    return best, unproven(report, bound)


def unproven(diagnostics: Diagnostics, bound: float) -> Diagnostics:
    """Add to a report that its assignment may fall short of the best, which is at most `bound`."""
    gap = max(0, bound - diagnostics.lower_bound)
    caveat = (
        "The graph is too densely connected for the junction tree, so this assignment is "
        "approximate: it is not proven to be the best"
        + (f", which may score up to {gap:.3g} more. " if gap < np.inf else ". ")
        + "FactorGraph.map(method='ilp') finds the best, but may take very long."
    )
    return diagnostics._replace(upper_bound=diagnostics.lower_bound + gap, caveat=caveat)


def _search_neighbourhoods(model: Potentials, states: Ints, deadline: float) -> Ints:
    """Climb by neighbourhoods of each size in turn, until the deadline."""
    weights = model.sizes.astype(float)
    # The first move holds half of the variables. Later ones hold fewer, until a move is too wide,
    # which takes back one in 20 of the free ones.
    neighbourhoods = Neighbourhoods(model.arrays, weights, held_share=0.5, caution=20)
    for entries in NEIGHBOURHOODS:
        # Even a tree without wide cliques grows with the model, so a large one gets a few times its
        # own entries. A fixed limit would leave hardly a variable free.
        most_entries = max(entries, 4 * len(model.arrays.values))
        moves = takewhile(lambda _: monotonic() < deadline, repeat(most_entries))
        states = climb(model.score, states, neighbourhoods.move, moves, PATIENCE)
    return states


def _local_optimum(model: Potentials, states: Ints) -> tuple[Ints, float]:
    """Change single variables for as long as that raises the score (iterated conditional modes)."""
    previous = -np.inf
    score = model.score(states)
    while score > previous:
        # The members of a set share no factor, so all can change at once. `stacks` has their
        # factors, in arrays of equally shaped tables.
        for members, stacks in model.independent_sets:
            scores = model.conditionals(stacks, states[:, None])
            states = np.where(members, model.argmax(scores)[:, 0], states)
        previous = score
        score = model.score(states)
    return states, score
