"""The structure of a batch of graphs: its core, its reweighting, and the order of its messages.

Edge e has two *arcs*, one for each direction: 2 * e and 2 * e + 1. Arc a leads from node
``ends[a]`` to node ``ends[a ^ 1]``. A *membership* is one node's place in one group. The *core* is
what is left when leaves are removed until none is left, if no member of a group is ever removed.
The rest of a graph is trees, which hang on the core or stand alone.

Tree-reweighted inference needs the *appearance* of each edge: the chance that it is in a random
forest. Rank the nodes of the core at random, and join each to its best neighbour if that neighbour
outranks it. This makes a forest, which has edge (u, v) with the chance::

    1 / (degree[u] + 1) + 1 / (degree[v] + 1)

An edge outside the core is in every forest. So a node spends ``1 / (degree + 1)`` of its entropy on
each edge. A group counts in its members' degrees, so they have as much to spend on it. A group of
m nodes takes (m - 1) / m of its appearance from each, so the objective stays concave if that is::

    m / (m - 1) / (greatest degree of a member + 1)

An array named ``a_bs`` holds offsets: the bs of a are those from ``a_bs[a]`` to ``a_bs[a + 1]``.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.factor_graph._scopes import colour, sort_by
from skcrf.inference.pairwise._structure import distinct, fill_slots, make_chunks, peel
from skcrf.inference.pairwise.elimination import JunctionTrees
from skcrf.inference.pairwise.groups import flatten


class Graphs:
    """The structure of a batch, worked out once for any number of queries.

    The kernels trust it, so it checks what it is given.

    Parameters
    ----------
    offsets : int array of shape (n_graphs + 1,)
        Where each graph starts among the nodes, and where the last one ends.
    edges : int array of shape (n_edges, 2)
        Graph after graph, with the nodes numbered through the batch.
    kinds : int array of shape (n_edges,), optional
        Edges of one kind have equal scores, so they may share a table. By default none do.
    groups : list of n_graphs lists of int arrays, optional
        Sets of two nodes or more, in rising order and numbered within their graph.

    Attributes
    ----------
    sizes : ndarray of shape (n_graphs,)
        The number of nodes in each graph.
    edge_offsets, group_offsets : ndarrays of shape (n_graphs + 1,)
        Where each graph starts among the edges, and among the groups.
    arcs, node_arcs : ndarrays of shapes (2 * n_edges,) and (n_nodes + 1,)
        The arcs, sorted by the node that they leave.
    members, member_offsets : ndarrays of shapes (n_memberships,) and (n_groups + 1,)
        The node of each membership, group after group.
    group_of : ndarray of shape (n_memberships,)
    memberships, node_memberships : ndarrays of shapes (n_memberships,) and (n_nodes + 1,)
        The memberships, sorted by their node.
    peeled : ndarray
        The nodes outside the core, each before its parent.
    upward : ndarray of shape (n_nodes,)
        The arc to each of those nodes' parent, and -1 for a root or a node of the core.
    is_core_edge : ndarray of shape (n_edges,)
    n_core_edges, core_degree : ndarrays of shape (n_nodes,)
        The number of each node's edges within the core, and that plus the number of its groups.
    appearance : ndarray of shape (n_edges,)
    group_appearance : ndarray of shape (n_memberships,)
        The appearance of each membership's group.
    table_of_edge : ndarray of shape (n_edges,)
    edge_of_table : ndarray of shape (n_tables,)
        An edge whose scores each table holds.
    is_forest : ndarray of shape (n_graphs,)
        Whether each graph has neither a cycle nor a group.
    is_planned : ndarray of shape (n_graphs,)
        Whether a `Planner` has replaced message passing by elimination.
    planned : JunctionTrees or None
        Those graphs.
    """

    def __init__(
        self,
        offsets: Ints,
        edges: Ints,
        kinds: Ints | None = None,
        groups: Sequence[Sequence[Ints]] | None = None,
    ) -> None:
        self.offsets = np.array(offsets, dtype=np.int64)
        self.sizes = np.diff(self.offsets)
        if self.offsets[0] or (self.sizes < 0).any():
            raise ValueError("offsets must rise from 0.")
        self.n_graphs = len(self.sizes)
        self.n_nodes = int(self.offsets[-1])
        self._index_edges(edges)
        self._index_groups(groups or [()] * self.n_graphs)
        self._find_core()
        self._reweight()
        self._share_tables(np.arange(len(self.edges)) if kinds is None else kinds)
        self.drop_plan()

    def _index_edges(self, edges: Ints) -> None:
        self.ends = np.array(edges, dtype=np.int64).ravel()
        self.edges = self.ends.reshape(-1, 2)
        graph, other_graph = self.offsets.searchsorted(self.edges, side="right").T - 1
        is_outside = (graph != other_graph) | (graph < 0) | (graph >= self.n_graphs)
        is_loop = np.equal(*self.edges.T)
        if (is_outside | is_loop).any() or (np.diff(graph) < 0).any():
            raise ValueError("Each edge must join two nodes of one graph, graph after graph.")
        self.edge_offsets = offsets_of(np.bincount(graph, minlength=self.n_graphs))
        self.node_arcs, self.arcs = sort_by(self.ends, self.n_nodes)

    def _index_groups(self, groups: Sequence[Sequence[Ints]]) -> None:
        self.groups = groups
        self.group_offsets = offsets_of(list(map(len, groups)))
        members, self.member_offsets = flatten(list(chain(*groups)))
        group_sizes = np.diff(self.member_offsets)
        self.group_of = np.arange(len(group_sizes), dtype=np.int64).repeat(group_sizes)
        graph = np.arange(self.n_graphs).repeat(np.diff(self.group_offsets))[self.group_of]
        is_outside = (members < 0) | (members >= self.sizes[graph])
        is_unordered = (np.diff(members) <= 0) & (np.diff(self.group_of) == 0)
        if is_outside.any() or is_unordered.any() or (group_sizes < 2).any():
            raise ValueError("Each group must have two or more nodes of its graph, in order.")
        self.members = members + self.offsets[graph]
        self.node_memberships, self.memberships = sort_by(self.members, self.n_nodes)

    def _find_core(self) -> None:
        n_groups = np.diff(self.node_memberships)
        self.peeled, self.upward, self.n_core_edges = peel(self, n_groups)
        self.core_degree = self.n_core_edges + n_groups
        self.is_forest = np.diff(offsets_of(self.core_degree)[self.offsets]) == 0

    def _reweight(self) -> None:
        first, second = self.core_degree[self.edges].T
        self.is_core_edge = first * second > 0
        self.appearance = np.where(self.is_core_edge, 1 / (first + 1) + 1 / (second + 1), 1)
        m = np.diff(self.member_offsets)
        greatest = np.maximum.reduceat(self.core_degree[self.members], self.member_offsets[:-1])
        self.group_appearance = np.repeat(m / (m - 1) / (greatest + 1), m)

    def _share_tables(self, kinds: Ints) -> None:
        """The kernels divide a table by the appearance, so edges must also agree in that."""
        examples, appearance_numbers = distinct(self.appearance.view(np.uint64))
        keys = np.asarray(kinds, np.int64) * len(examples) + appearance_numbers
        self.edge_of_table, self.table_of_edge = distinct(keys.view(np.uint64))

    @cached_property
    def chunks(self) -> "Chunks":
        return Chunks(self)

    def new_messages(self, n_labels: int) -> Floats:
        """Return messages that say nothing: one for each arc, and then for each membership."""
        return np.zeros((len(self.ends) + len(self.members), n_labels))

    def edges_of(self, graph: int) -> Ints:
        """Return one graph's edges, with its nodes numbered from 0."""
        start, stop = self.edge_offsets[graph : graph + 2]
        return self.edges[start:stop] - self.offsets[graph]

    def drop_plan(self) -> None:
        """Go back to message passing on all graphs."""
        self.is_planned = np.zeros(self.n_graphs, dtype=bool)
        self.planned: JunctionTrees | None = None


class Chunks:
    """The order in which the nodes of the core send their messages.

    No two nodes of one *colour* share an edge or a group. A graph's nodes are sorted by colour, and
    each colour is cut into *chunks*, which are the units of work. A chunk has a *slot* for each
    message that its nodes send within the core, node after node, and then spare slots up to a whole
    number of vectors.

    Attributes
    ----------
    nodes : ndarray of shape (n_core_nodes,)
        The nodes of the core, in that order.
    degrees : ndarray of shape (n_core_nodes,)
        The number of slots that each of them has.
    appearances : ndarray of shape (n_core_nodes,)
        The sum of the appearances of each one's edges within the core, and of its groups.
    graph_colours, graph_chunks, colour_chunks, chunk_nodes, chunk_slots : ndarrays
        Offsets. Colours, like the rest, are numbered through the batch.
    slot_arcs : ndarray of shape (n_slots,)
        The arc of each slot, or -1 for a spare one.
    reverse : ndarray of shape (n_slots,)
        The slot of the opposite arc, counted within the graph.
    neighbours, chunk_neighbours : ndarrays
        The chunks that each chunk shares an edge with, counted within the graph.
    """

    def __init__(self, graphs: Graphs) -> None:
        nodes = np.flatnonzero(graphs.core_degree)
        colours = _colours(graphs)[nodes]
        graph = np.arange(graphs.n_graphs).repeat(graphs.sizes)[nodes]
        n_colours = np.zeros(graphs.n_graphs, np.int64)
        np.maximum.at(n_colours, graph, colours + 1)
        self.graph_colours = offsets_of(n_colours)
        colour_nodes, order = sort_by(self.graph_colours[graph] + colours, self.graph_colours[-1])
        self.nodes = nodes[order]
        self.degrees = graphs.n_core_edges[self.nodes]
        of_arcs = (graphs.appearance * graphs.is_core_edge).repeat(2)
        senders = np.r_[graphs.ends, graphs.members]
        self.appearances = np.bincount(senders, np.r_[of_arcs, graphs.group_appearance])[self.nodes]

        self.colour_chunks, self.chunk_nodes, self.chunk_slots = make_chunks(
            colour_nodes, self.degrees
        )
        self.graph_chunks = self.colour_chunks[self.graph_colours]
        self.slot_arcs, self.reverse, self.chunk_neighbours, self.neighbours = fill_slots(
            graphs, self
        )


def _colours(graphs: Graphs) -> Ints:
    """Colour the core. The colours rise along each group, so all its members' colours differ."""
    next_members = np.array([graphs.members[:-1], graphs.members[1:]]).T
    rising = next_members[graphs.group_of[:-1] == graphs.group_of[1:]]
    core_edges = graphs.edges.compress(graphs.is_core_edge, axis=0)
    return colour(graphs.n_nodes, np.concatenate([rising, core_edges], dtype=np.intp), len(rising))
