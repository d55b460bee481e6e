"""The structure of a batch of graphs: its core, its reweighting, and the order of its messages.

Edge e has two *arcs*, one for each direction: 2 * e and 2 * e + 1. Arc a leads from node
``senders[a]`` to node ``senders[a ^ 1]``. A *membership* is one node's place in one group. There is
a *message* for each arc, and after those, one from the group of each membership to its member.

The *core* is what is left when leaves are removed until none is left, if no member of a group is
ever removed. The rest of a graph is trees, which hang on the core or stand alone.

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

from skcrf._data.ragged import offsets_of, take_ranges
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.factor_graph._scopes import colour
from skcrf.inference.pairwise._peeling import peel
from skcrf.inference.pairwise.elimination import JunctionTrees
from skcrf.inference.pairwise.groups import flatten

CHUNK_SLOTS = 64
MOST_APPEARANCE = 1.7  # A node is damped so that its step times its total appearance is no more.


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
    senders : ndarray of shape (n_messages,)
        The node that sends each message. For that of a group, it is the member.
    inlets, node_inlets : ndarrays of shapes (n_messages,) and (n_nodes + 1,)
        The messages, sorted by the node that receives them.
    members, member_offsets : ndarrays of shapes (n_memberships,) and (n_groups + 1,)
        The node of each membership, group after group.
    group_of : ndarray of shape (n_memberships,)
    peeled : ndarray
        The nodes outside the core, each before its parent.
    upward : ndarray of shape (n_nodes,)
        The arc to each of those nodes' parent, and -1 for a root or a node of the core.
    core_degree : ndarray of shape (n_nodes,)
        The number of each node's edges within the core, plus the number of its groups.
    is_core_edge : ndarray of shape (n_edges,)
    appearance : ndarray of shape (n_messages,)
        That of each message's edge or group.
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
        self.edges = np.asarray(edges, dtype=np.int64).reshape(-1, 2)
        graph, other_graph = self.offsets.searchsorted(self.edges, side="right").T - 1
        is_outside = (graph != other_graph) | (graph < 0) | (graph >= self.n_graphs)
        is_loop = np.equal(*self.edges.T)
        if (is_outside | is_loop).any() or (np.diff(graph) < 0).any():
            raise ValueError("Each edge must join two nodes of one graph, graph after graph.")
        self.edge_offsets = offsets_of(np.bincount(graph, minlength=self.n_graphs))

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

    def _find_core(self) -> None:
        self.senders = np.append(self.edges, self.members)
        receivers = np.append(self.edges.take([1, 0], axis=1), self.members)
        self.inlets = receivers.argsort(kind="stable")
        self.node_inlets = offsets_of(np.bincount(receivers, minlength=self.n_nodes))
        is_member = np.bincount(self.members, minlength=self.n_nodes) > 0
        peeled, self.upward, self.core_degree = peel(self, is_member)
        # One graph at a time, the messages stay in the cache.
        self.peeled = peeled[self.offsets.searchsorted(peeled, "right").argsort(kind="stable")]
        self.is_forest = np.diff(offsets_of(self.core_degree)[self.offsets]) == 0

    def _reweight(self) -> None:
        first, second = self.core_degree[self.edges].T
        self.is_core_edge = first * second > 0
        of_edges = np.where(self.is_core_edge, 1 / (first + 1) + 1 / (second + 1), 1)
        m = np.diff(self.member_offsets)
        greatest = np.maximum.reduceat(self.core_degree[self.members], self.member_offsets[:-1])
        of_groups = m / (m - 1) / (greatest + 1)
        self.appearance = np.append(of_edges.repeat(2), of_groups.repeat(m))

    def _share_tables(self, kinds: Ints) -> None:
        """The kernels divide a table by the appearance, so edges must also agree in that."""
        of_edges = self.appearance[: self.edges.size : 2]
        appearances = np.unique(of_edges)
        keys = np.asarray(kinds, np.int64) * len(appearances) + appearances.searchsorted(of_edges)
        self.edge_of_table, self.table_of_edge = distinct(keys)

    @cached_property
    def chunks(self) -> "Chunks":
        return Chunks(self)

    def new_messages(self, n_labels: int) -> Floats:
        """Return messages that say nothing."""
        return np.zeros((len(self.senders), n_labels))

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
    message that its nodes send within the core, and for each that they get from a group, node after
    node. Colours, chunks and slots are numbered through the batch.

    Attributes
    ----------
    nodes : ndarray of shape (n_core_nodes,)
        The nodes of the core, in that order.
    graph_colours, graph_slots, colour_chunks, chunk_nodes, node_slots : ndarrays
        Offsets.
    messages : ndarray of shape (n_slots,)
        The message of each slot.
    reverse : ndarray of shape (n_slots,)
        The slot of the message that comes in along the same edge. A group's slot names itself.
    tables : ndarray of shape (n_slots,)
        Twice the number of the edge's table, plus 1 if its second node sends; negative for a group.
    appearances : ndarray of shape (n_slots,)
    receive : scipy.sparse.csr_array of shape (n_core_nodes, n_slots)
        It adds up the messages that come in to each node, times their appearances.
    totals, steps : ndarrays of shape (n_core_nodes,)
        The sum of the appearances at each node, and its damping, which `_cycles.pyx` describes.
    neighbours, chunk_neighbours : ndarrays
        The chunks that each chunk shares an edge with.
    """

    def __init__(self, graphs: Graphs) -> None:
        self._cut(graphs)
        self._fill_slots(graphs)
        self._find_neighbours()

    def _cut(self, graphs: Graphs) -> None:
        nodes = np.flatnonzero(graphs.core_degree)
        # No graph has more colours than nodes, so its first node's number sets its colours apart.
        colours = (_colours(graphs) + graphs.offsets[:-1].repeat(graphs.sizes))[nodes]
        sizes = np.bincount(colours)
        colour_nodes = offsets_of(sizes[sizes > 0])
        self.graph_colours = np.flatnonzero(sizes).searchsorted(graphs.offsets)
        self.nodes = nodes[colours.argsort(kind="stable")]
        self.node_slots = offsets_of(graphs.core_degree[self.nodes])
        self.graph_slots = self.node_slots[colour_nodes[self.graph_colours]]

        # A chunk starts with each colour, and at each node whose first slot is in a new run of
        # `CHUNK_SLOTS`, counted from the colour's start.
        colour_starts = self.node_slots[colour_nodes[:-1]].repeat(np.diff(colour_nodes))
        runs = (self.node_slots[:-1] - colour_starts) // CHUNK_SLOTS
        self.chunk_nodes = np.union1d(colour_nodes, np.flatnonzero(np.diff(runs)) + 1)
        self.colour_chunks = self.chunk_nodes.searchsorted(colour_nodes)

    def _fill_slots(self, graphs: Graphs) -> None:
        from scipy.sparse import csr_array

        inlets = graphs.inlets[take_ranges(graphs.node_inlets, self.nodes)[0]]
        inlets = inlets[(graphs.core_degree > 0)[graphs.senders[inlets]]]
        is_arc = inlets < graphs.edges.size
        self.messages = inlets ^ is_arc
        slot_of = np.empty_like(graphs.senders)
        slot_of[self.messages] = np.arange(len(inlets))
        self.reverse = slot_of[inlets]
        table_of_edge = np.append(graphs.table_of_edge, -1)  # The groups get the last.
        self.tables = 2 * table_of_edge.take(inlets >> 1, mode="clip") + (self.messages & 1)
        self.appearances = graphs.appearance[inlets]
        self.receive = csr_array((self.appearances, self.reverse, self.node_slots))
        self.totals = np.add.reduceat(self.appearances, self.node_slots[:-1])
        self.steps = np.minimum(1, MOST_APPEARANCE / self.totals)

    def _find_neighbours(self) -> None:
        from scipy.sparse import csr_array

        chunk_slots = self.node_slots[self.chunk_nodes]
        chunk_of = np.arange(len(chunk_slots) - 1).repeat(np.diff(chunk_slots))
        links = csr_array((np.ones(len(chunk_of), bool), chunk_of[self.reverse], chunk_slots))
        links.sum_duplicates()
        self.chunk_neighbours = links.indptr.astype(np.int64)
        self.neighbours = links.indices.astype(np.int64)


def distinct(keys: Ints | Floats) -> tuple[Ints, Ints]:
    """Return an item with each different key, and for each item the number of its key."""
    values, numbers = np.unique(keys, return_inverse=True)
    examples = np.empty(len(values), np.int64)
    examples[numbers] = np.arange(len(keys))  # To ask for the first ones would take a slower sort.
    return examples, numbers


def _colours(graphs: Graphs) -> Ints:
    """Colour the core. The colours rise along each group, so all its members' colours differ."""
    next_members = np.array([graphs.members[:-1], graphs.members[1:]]).T
    rising = next_members[graphs.group_of[:-1] == graphs.group_of[1:]]
    core_edges = graphs.edges.compress(graphs.is_core_edge, axis=0)
    return colour(graphs.n_nodes, np.concatenate([rising, core_edges], dtype=np.intp), len(rising))
