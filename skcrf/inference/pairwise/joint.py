"""The best labelling of a whole graph, by the quickest engine that suits it."""

from functools import partial

import numpy as np

from skcrf._utils.typing import Ints
from skcrf.inference.factor_graph.neighbourhoods import Neighbourhoods, climb
from skcrf.inference.pairwise import Decoding, Schedule, Scores, decode, decode_exactly
from skcrf.inference.pairwise.elimination import Factors
from skcrf.inference.pairwise.graph_cuts import MAX_ROUNDS, cut, expansion, is_cut_exact
from skcrf.inference.pairwise.graphs import Graphs
from skcrf.inference.pairwise.groups import GroupFactors
from skcrf.inference.pairwise.planning import MAX_ENTRIES, Planner
from skcrf.inference.pairwise.scored import ScoredGraph

MAX_NEIGHBOURHOODS = 200  # that a search tries; a large graph gets fewer
PATIENCE = 20  # neighbourhoods without a gain, after which it ends
NEIGHBOURHOOD_ENTRIES = 256  # for each variable of the graph, and for 500 more


def decode_jointly(
    graphs: Graphs, scores: Scores, planner: Planner, schedule: Schedule
) -> Decoding:
    """Return each graph's best labelling: by elimination, by cuts, or else by a search.

    None scores less than what `decode` gives. A search counts as converged only with a proof.
    """
    if not is_cut_exact(scores):
        planner.plan(graphs)
    labels = decode_exactly(graphs, scores)
    has_converged = np.ones(graphs.n_graphs, dtype=bool)
    by_marginals = None  # These labels take message passing, so they wait until a graph needs them.
    for index in np.flatnonzero(~graphs.is_forest & ~graphs.is_planned).tolist():
        graph = ScoredGraph(graphs, scores, index)
        found = cut(graph)
        if found is None or not is_cut_exact(graph.scores):
            by_marginals = by_marginals or decode(graphs, scores, schedule)
            start = by_marginals.labels[graph.nodes_in_batch]
            if found is not None and graph.score(found) < graph.score(start):
                found = cut(graph, start)
            if found is None:
                found, has_converged[index] = search(graph, start)
        labels[graph.nodes_in_batch] = found
    return Decoding(labels, has_converged)


def search(graph: ScoredGraph, labels: Ints) -> tuple[Ints, bool]:
    """Improve a labelling, and tell whether it is then proven to be the best.

    Expansions move whole regions, and exact solutions of neighbourhoods settle the rest.
    """
    groups = GroupFactors(graph.n_nodes, graph.n_labels, graph.groups)
    factors = Factors(np.arange(graph.n_nodes), graph.edges, np.arange(len(graph.edges)), groups)
    n_variables = len(groups.sizes)
    neighbourhoods = Neighbourhoods(
        factors.arrays(graph.scores), np.ones(n_variables), held_share=0.3, caution=8
    )

    # The nodes that are allowed only one label may cut the rest of the graph into narrow pieces.
    is_known = (graph.scores.unary > -np.inf).sum(axis=1) == 1
    if is_known.any():
        best = neighbourhoods.solve(labels, is_known, MAX_ENTRIES)
        if best is not None:
            return best, True

    alphas = list(range(graph.n_labels)) * MAX_ROUNDS
    labels = climb(graph.score, labels, partial(expansion, graph), alphas, graph.n_labels)
    most_entries = max(NEIGHBOURHOOD_ENTRIES, 2 * graph.n_labels**2) * (n_variables + 500)
    n_moves = min(MAX_NEIGHBOURHOODS, PATIENCE + 10**6 // graph.n_nodes)
    move = partial(neighbourhoods.move, is_known=is_known)
    return climb(graph.score, labels, move, [most_entries] * n_moves, PATIENCE), False
