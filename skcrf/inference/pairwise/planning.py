"""Find the graphs of a batch that are narrow enough for exact inference.

The cost of a junction tree is the number of entries in the tables of its cliques.

A *group* is a set of nodes that earns a reward if all of them have one label. `groups.py` writes it
as a chain of small factors over extra variables, the *trackers*, each of which holds the label that
the members so far agree on. So a graph's variables are its nodes, and then its trackers.
"""

from collections.abc import Hashable

import numpy as np

from skcrf._data.ragged import offsets_of, ranges
from skcrf.inference.factor_graph.triangulation import Triangulation, triangulate_edges
from skcrf.inference.pairwise.elimination import Factors, JunctionTrees
from skcrf.inference.pairwise.graphs import Graphs
from skcrf.inference.pairwise.groups import GroupFactors

MAX_ENTRIES = 2**25  # in all the tables of one graph, which take less than a second
NARROW = 2**12  # table entries for each node
MAX_NARROW_ENTRIES = 2**30  # They take a few seconds, and decoding keeps up to half as many bytes.


class Planner:
    """Allows a graph `per_node` table entries a node. Graphs of one structure share the search."""

    def __init__(self, n_labels: int, per_node: int = MAX_ENTRIES) -> None:
        self._n_labels = n_labels
        self._per_node = per_node
        self._trees: dict[Hashable, Triangulation | None] = {}

    def plan(self, graphs: Graphs, all_or_none: bool = False) -> list[int]:
        """Make inference exact on the narrow graphs, and return those that are too wide.

        With `all_or_none`, the first graph too wide ends the search.
        """
        too_wide = []
        trees = {}
        graphs.drop_plan()
        for graph in np.flatnonzero(~graphs.is_forest).tolist():
            if tree := self._triangulate(graphs, graph):
                trees[graph] = tree
            elif all_or_none:
                return [graph]
            else:
                too_wide.append(graph)
        if trees:
            graphs.is_planned[list(trees)] = True
            graphs.planned = self._join(graphs, trees)
        return too_wide

    def _most_entries(self, n_nodes: int) -> int:
        return min(self._per_node * n_nodes, MAX_ENTRIES)

    def _triangulate(self, graphs: Graphs, graph: int) -> Triangulation | None:
        """Return a junction tree of one graph, with a clique for each variable, if it is narrow."""
        n_nodes = int(graphs.sizes[graph])
        edges = graphs.edges_of(graph)
        groups = graphs.groups[graph]
        key = n_nodes, edges.tobytes(), *(np.asarray(group, np.int64).tobytes() for group in groups)
        if key not in self._trees:
            sizes = np.full(n_nodes, self._n_labels)
            if groups:
                factors = GroupFactors(n_nodes, self._n_labels, groups)
                sizes = factors.sizes
                edges = np.vstack([edges, factors.edges])
            most = self._most_entries(n_nodes)
            # A limit of 0 bytes asks for the smallest tree. Without merging, each variable has a
            # clique of its own, on which `_join` relies.
            tree = triangulate_edges(sizes, edges, "marginals", 0, merge=False, most_entries=most)
            self._trees[key] = tree if tree.entries <= most else None
        return self._trees[key]

    def _factors(self, graphs: Graphs, planned: list[int]) -> Factors:
        """Return the planned graphs as one factor graph."""
        has_node = graphs.is_planned.repeat(graphs.sizes)
        has_edge = graphs.is_planned.repeat(np.diff(graphs.edge_offsets))
        nodes = np.flatnonzero(has_node)
        variable_of_node = has_node.cumsum() - 1
        groups = [
            variable_of_node[graphs.offsets[graph] + group]
            for graph in planned
            for group in graphs.groups[graph]
        ]
        return Factors(
            nodes,
            variable_of_node[graphs.edges[has_edge]],
            graphs.table_of_edge[has_edge],
            GroupFactors(len(nodes), self._n_labels, groups),
        )

    def _join(self, graphs: Graphs, trees: dict[int, Triangulation]) -> JunctionTrees:
        """Put the graphs' trees one after another, in a form that one call of the kernel takes."""
        members, bounds, widths, entries, n_bytes = zip(*trees.values(), strict=True)
        n_members = list(map(len, members))
        n_cliques = list(map(len, bounds))
        clique_offsets = offsets_of(n_cliques)
        first_cliques = clique_offsets[:-1]

        # Each variable has a clique, so adding a graph's first clique numbers the variables graph
        # after graph. The factor graph has the nodes of all graphs first, and then all trackers.
        variables = np.hstack(members) + first_cliques.repeat(n_members)
        is_tracker = np.ones(clique_offsets[-1], dtype=bool)
        is_tracker[ranges(first_cliques, graphs.sizes[graphs.is_planned])] = False
        # The first sort lists the nodes and then the trackers, each in their old order. The second
        # inverts that list, to give each variable's place in it.
        new_numbers = is_tracker.argsort(kind="stable").argsort(kind="stable")

        # A clique's first three bounds are places among the members, and the last is its parent.
        cliques = np.vstack(bounds)
        cliques[:, :3] += offsets_of(n_members)[:-1].repeat(n_cliques)[:, None]
        cliques[:, 3] += first_cliques.repeat(n_cliques) * (cliques[:, 3] >= 0)

        # Each graph of the batch gets a range of cliques, which is empty unless it is planned.
        n_planned_before = offsets_of(graphs.is_planned.astype(np.intp))
        return JunctionTrees(
            self._factors(graphs, list(trees)),
            Triangulation(new_numbers[variables], cliques, max(widths), sum(entries), max(n_bytes)),
            clique_offsets[n_planned_before],
        )


class JointPlanner(Planner):
    """Plans the search for the best labelling of all nodes jointly, and allows it larger trees.

    A graph may exceed `MAX_ENTRIES` merely by having many nodes. If it needs few entries for each,
    its junction tree takes time in proportion to its size, so it stays exact, up to
    `MAX_NARROW_ENTRIES`. The approximate search would be no bargain: it starts by passing messages,
    which takes more sweeps where there are *hubs*, nodes with very many neighbours.
    """

    def _most_entries(self, n_nodes: int) -> int:
        # A node that is joined to two hubs makes a clique of three, with n_labels**3 entries. Allow
        # twice that, so that such a graph counts as narrow however many labels there are.
        per_node = max(NARROW, 2 * self._n_labels**3)
        return max(MAX_ENTRIES, min(per_node * n_nodes, MAX_NARROW_ENTRIES))
