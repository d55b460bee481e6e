"""Answer each query by the method that is chosen for it, with the variables as numbers.

An inexact engine gets a pruned model, in which a variable that is held has only the state 0.
"""

from dataclasses import replace

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.factor_graph import gibbs, graph_cut, search
from skcrf.inference.factor_graph._scopes import fold
from skcrf.inference.factor_graph.exact import CliqueTree
from skcrf.inference.factor_graph.feasibility import any_assignment, prune
from skcrf.inference.factor_graph.methods import (
    MARGINALS,
    VARIATIONAL,
    choose,
    plan_marginals,
    tree_for,
)
from skcrf.inference.factor_graph.results import (
    Diagnostics,
    LogPartition,
    Options,
    Rows,
    with_method,
)
from skcrf.inference.factor_graph.storage import Arrays
from skcrf.inference.factor_graph.tables import Conditioned
from skcrf.inference.factor_graph.triangulation import CHEAP


def marginals(given: Conditioned, wanted: Ints, options: Options) -> tuple[Rows, Diagnostics]:
    sizes = given.tables.arrays.sizes
    bounds = offsets_of(sizes[wanted])
    sums = np.zeros(bounds[-1])
    starts = np.empty_like(sizes)  # of each wanted variable's probabilities among the sums
    starts[wanted] = bounds[:-1]
    for plan, variables in plan_marginals(options.method, given, wanted):
        if plan.tree:
            places = np.full(len(sizes), -1, np.intp)
            places[variables] = starts[variables]
            report = CliqueTree(plan.given, plan.tree).marginals(sums, places, by_variable=True)
        else:  # Take the marginal of v as that of a factor v, on v alone.
            numbers = np.arange(len(sizes) + 1, dtype=np.intp)
            unary = Arrays(sizes, numbers, numbers, starts, sums)
            report = _approximate(plan.given, options, unary, variables, numbers)
    return _normalized(sums, bounds), with_method(report, plan.method)


def some_marginals(given: Conditioned, wanted: Ints, options: Options) -> tuple[Rows, Diagnostics]:
    """As `marginals`, without what cannot affect the answer; so nothing is known about log Z."""
    near, far = given.without_barren(wanted).split(wanted)
    hard = far.factors[given.tables.hard[far.factors]]
    if len(hard):  # They may rule everything out, which either of these would raise.
        far = replace(far, factors=hard)
        tree = tree_for("log_partition", "auto", far)
        if tree.entries <= CHEAP:
            CliqueTree(far, tree).log_partition()
        else:
            any_assignment(far.model)
    rows, report = marginals(near, wanted, options)
    return rows, report._replace(lower_bound=-np.inf, upper_bound=np.inf)


def factor_marginals(given: Conditioned, options: Options) -> tuple[Rows, Diagnostics]:
    method, given, tree = choose("marginals", options.method, given)
    bounds = offsets_of(given.tables.lengths)
    sums = np.zeros(bounds[-1])
    if tree:
        report = CliqueTree(given, tree).marginals(sums, bounds, by_variable=False)
    else:
        tables = given.tables.arrays._replace(offsets=bounds[:-1], values=sums)
        report = _approximate(given, options, tables, given.factors, given.model.homes)
    return _normalized(sums, bounds), with_method(report, method)


def log_partition(given: Conditioned, options: Options) -> LogPartition:
    method, given, tree = choose("log_partition", options.method, given)
    if tree:
        report = CliqueTree(given, tree).log_partition()
        answer = LogPartition(report.lower_bound)
    else:
        beliefs, report = VARIATIONAL[method](prune(given.model), options)
        answer = LogPartition(beliefs.log_partition)
    answer.diagnostics = with_method(report, method)
    return answer


def sample(given: Conditioned, options: Options) -> tuple[Ints, Diagnostics]:
    method, given, tree = choose("sample", options.method, given)
    if tree:
        states, report = CliqueTree(given, tree).sample(options)
    else:
        states, report = gibbs.sample(prune(given.model), options)
        states += np.maximum(given.states, 0)[:, None]
    return states, with_method(report, method)


def decode(given: Conditioned, options: Options) -> tuple[Ints, Diagnostics]:
    method, given, tree = choose("map", options.method, given, options.seconds)
    if tree:
        states, report = CliqueTree(given, tree).map()
        return states, with_method(report, method)
    if options.method == "auto":
        states, report = search.decode(given.model, options)
    else:
        states, report = search.DECODERS[method](prune(given.model), options)
        report = with_method(report, method)
    return states + np.maximum(given.states, 0), report


def decode_pairwise(pairwise: graph_cut.Pairwise, options: Options) -> tuple[Ints, Diagnostics]:
    states, report = pairwise.decode(options)
    report = with_method(report, "graph_cut")
    if options.method == "auto" and not report.exact:
        report = search.unproven(report, np.inf)
    return states, report


def _approximate(
    given: Conditioned, options: Options, tables: Arrays, factors: Ints, homes: Ints
) -> Diagnostics:
    """Fill the tables of some factors with their marginals, from the beliefs of their homes."""
    beliefs, report = MARGINALS[options.method](prune(given.model), options)
    hosts = given.model.arrays._replace(values=beliefs.probabilities)
    fold(tables, factors, given.states, hosts, homes, back=True)
    return report


def _normalized(values: Floats, bounds: Ints) -> Rows:
    """Divide out the rounding, so that certainty is exactly 1."""
    values /= np.add.reduceat(values, bounds[:-1]).repeat(bounds[1:] - bounds[:-1])
    return Rows(values, bounds)
