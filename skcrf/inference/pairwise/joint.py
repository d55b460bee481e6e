"""The best labelling of a whole graph, by the quickest engine that suits it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from skcrf._typing import Floats, Ints
from skcrf.inference.factor_graph.cuts import best_labels, cuts_apply
from skcrf.inference.pairwise import Decoding, Schedule, Scores, Workers, decode_exactly
from skcrf.inference.pairwise.elimination import Chains, in_full
from skcrf.inference.pairwise.graphs import Graphs
from skcrf.inference.pairwise.planning import Planner

if TYPE_CHECKING:
    from skcrf.inference.factor_graph.graph import FactorGraph

MAX_REPULSION = 0.1  # as a share of all attraction; with more, cuts end far from the best
MAX_ROUNDS = 20


class ScoredGraph(NamedTuple):
    """One graph of a batch, with a table or a Potts score for each edge."""

    edges: Ints
    groups: Sequence[Ints]
    scores: Scores

    @classmethod
    def of(cls, graphs: Graphs, scores: Scores, graph: int) -> Self:
        unary = scores.unary[slice(*graphs.offsets[graph : graph + 2])]
        tables = scores.tables[graphs.table_of_edge[slice(*graphs.edge_offsets[graph : graph + 2])]]
        return cls(
            graphs.edges_of(graph), graphs.groups[graph], Scores(unary, tables, scores.rewards)
        )

    def to_factor_graph(self) -> "FactorGraph":
        from skcrf.inference.factor_graph.graph import FactorGraph

        graph, (unary, tables, rewards) = FactorGraph(), self.scores
        graph.add_factors(np.arange(len(unary))[:, None], unary)
        graph.add_factors(self.edges, in_full(tables, len(rewards)))
        chains = Chains.of(len(unary), len(rewards), self.groups)
        for scopes, table in zip((chains.links, chains.ends), chains.tables(rewards), strict=True):
            for scope in scopes.tolist():
                graph.add_factor(scope, table[: chains.sizes[scope[0]]])
        return graph

    def cut(self) -> Ints | None:
        """Return the labels that cuts find, or None if the scores do not suit them."""
        unary, tables, rewards = self.scores
        if self.groups and (len(rewards) != 2 or rewards.min() < 0):
            return None
        if cuts_apply(tables):
            return self._cut(unary, tables)
        if tables.ndim > 1:
            if len(rewards) != 2:
                return None
            # A table over two labels is a Potts score, and a score for label 1 at each end.
            unary, (t00, t01, t10, t11) = unary.copy(), tables.reshape(-1, 4).T
            tables = (t00 + t11 - t01 - t10) / 2
            np.add.at(unary[:, 1], self.edges, np.c_[t10 - t00 + tables, t01 - t00 + tables])
        if -tables[tables < 0].sum() > MAX_REPULSION * tables[tables > 0].sum():
            return None
        return self._cut_with_repulsion(unary, tables)

    def _cut_with_repulsion(self, unary: Floats, potts: Floats) -> Ints:
        """Cut without the negative edges, and then with bounds in their place, while that helps.

        Learned edges often repel a little across outlines. With ends at labels a and b,
        ``[y_u == y_v] <= [y_u != a] + [y_v != b]``, and if a == b, it is at most
        ``[y_u == a] + [y_v != a]``. Both hold with equality now, so no round lowers the score.
        """
        attraction, ends, costs = np.maximum(potts, 0), self.edges[potts < 0], -potts[potts < 0]
        labels, n_idle = self._cut(unary, attraction), 0
        for _ in range(MAX_ROUNDS):
            ends = ends[:, ::-1]  # The ends take turns at being u.
            bounded, (a, b) = unary.copy(), labels[ends].T
            np.add.at(bounded, (ends, labels[ends]), np.c_[np.where(a == b, -costs, costs), costs])
            labels, earlier = self._cut(bounded, attraction, labels), labels
            if (n_idle := n_idle + 1 if np.array_equal(labels, earlier) else 0) == 2:
                break
        return labels

    def _cut(self, unary: Floats, tables: Floats, start: Ints | None = None) -> Ints:
        if not self.groups:
            return best_labels(unary, self.edges, tables, start=start)[0]
        rewards = self.scores.rewards
        # For each group and label, a new node earns the reward if it takes that label, and then
        # pays it back for each member that does not.
        earnings = np.tile(np.diag(rewards), (len(self.groups), 1))
        claims = np.array([[[0, -rewards[0]], [0, 0]], [[0, 0], [-rewards[1], 0]]])
        members = np.concatenate(self.groups)
        firsts = len(unary) + 2 * np.repeat(range(len(self.groups)), list(map(len, self.groups)))
        edges = np.vstack([self.edges, np.c_[firsts, members], np.c_[firsts + 1, members]])
        tables = np.concatenate([in_full(tables, 2), claims.repeat(len(members), axis=0)])
        return best_labels(np.vstack([unary, earnings]), edges, tables)[0][: len(unary)]


def decode_jointly(
    graphs: Graphs,
    scores: Scores,
    planner: Planner,
    schedule: Schedule,
    workers: Workers | None = None,
) -> Decoding:
    """Return each graph's best labelling: by elimination, by cuts, or else as a `FactorGraph`."""
    is_cut_exact = len(scores.rewards) == 2 and scores.rewards.min() >= 0
    if not (is_cut_exact and cuts_apply(scores.tables)):
        planner.plan(graphs)
    labels = decode_exactly(graphs, scores)
    for graph in np.flatnonzero(~graphs.is_forest).tolist():
        own = labels[slice(*graphs.offsets[graph : graph + 2])]
        if own.min() < 0:
            scored = ScoredGraph.of(graphs, scores, graph)
            found = scored.cut()
            own[:] = (
                scored.to_factor_graph().map().to_array()[: len(own)] if found is None else found
            )
    return Decoding(labels, np.ones(graphs.n_graphs, dtype=bool))
