# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
# cython: infer_types=True
"""Maximum flow by two search trees, and the expansion moves that it solves.

In a move, each node keeps its label or switches to the label alpha. `Moves.pose` makes a network in
which a cut costs, up to a constant, the score that is lost if the nodes on the sink's side switch.
The best move is then the minimum cut, which is what remains connected to the sink once a maximum
flow has filled the arcs. The *room* of an arc is its residual capacity.

For the flow, a tree grows from the source and one from the sink, along arcs with room. Where they
touch, flow is pushed along the path. Nodes below a filled arc are orphans: each looks for a new
parent in its own tree, or is set free. The trees thus outlive each path, which suits graphs of many
short paths.

A hub lies on about as many paths as it has arcs, so it must not look through its arcs for each
path. A node that grows therefore goes on from the arc that gave the last path, and an orphan from
the arc at which it last stopped looking.

Flow runs away from the root in the source's tree (side 0), and towards it in the sink's (side 1).
If the arc a leads from a parent to its child, ``a ^ side`` is thus the one that carries flow.

References
----------
Y. Boykov and V. Kolmogorov (2004). An experimental comparison of min-cut/max-flow algorithms for
energy minimization in vision. IEEE Transactions on Pattern Analysis and Machine Intelligence 26(9).
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

import numpy as np

from skcrf.inference._kernels cimport check_signals

ctypedef Py_ssize_t Label

cdef double ROUNDING = 1e-14  # as a share of the magnitudes that are added

cdef enum:
    NONE = -1  # no arc, or no node; as a parent, the node is in neither tree
    TERMINAL = -2  # as a parent: the source or the sink
    ORPHAN = -3
    SINK = 1  # as a side
    SIGNAL_STEPS = 1 << 20
    ENOUGH_ARCS = 16  # An orphan that has tried this many takes the best parent so far.

ctypedef struct Node:
    double excess  # the room from the source if positive, and to the sink if negative
    int64_t stamp  # the number of the path after which `depth` was found
    int depth  # the steps to its terminal
    int degree
    int first  # The node's arcs form a ring, which is walked from this one.
    int parent  # the arc towards the root
    int next  # in the queue of active nodes, whose last one names itself
    int side  # 0 in the source's tree, 1 in the sink's

ctypedef struct Arc:  # Edge e has the arcs 2 e and 2 e + 1, so the reverse of a is a ^ 1.
    double room
    int head
    int next  # from the same node


cdef class Network:
    """A flow network on fixed edges. Whoever sets its excesses and rooms may then `saturate` it."""

    cdef object memory  # It keeps the three arrays alive.
    cdef Node *nodes
    cdef Arc *arcs
    cdef int *orphans  # of the last path, each at most once
    cdef int n_nodes, n_edges, first_active, last_active, n_orphans
    cdef int64_t n_paths, steps

    def __init__(self, int n_nodes, const int[:, ::1] edges):
        self.n_nodes = n_nodes
        self.n_edges = len(edges)
        self.memory = []
        self.nodes = <Node *>reserve(self, n_nodes * sizeof(Node))
        self.arcs = <Arc *>reserve(self, 2 * len(edges) * sizeof(Arc))
        self.orphans = <int *>reserve(self, n_nodes * sizeof(int))
        for v in range(n_nodes):
            self.nodes[v].degree = 0
        for a in range(2 * self.n_edges):
            tail = &self.nodes[edges[a >> 1, a & 1]]
            if tail.degree == 0:
                tail.first = a
            else:
                self.arcs[a].next = self.arcs[tail.first].next
            self.arcs[tail.first].next = a
            self.arcs[a].head = edges[a >> 1, 1 - (a & 1)]
            tail.degree += 1


cdef void *reserve(Network net, size_t n_bytes) except NULL:
    cdef unsigned char[::1] array = np.empty(n_bytes + 1, np.uint8)
    net.memory.append(array)
    return &array[0]


cdef int saturate(Network net) except -1 nogil:
    """Push a maximum flow, and return whether it is finite."""
    push_directly(net)
    net.first_active = NONE
    for v in range(net.n_nodes):
        node = &net.nodes[v]
        node.stamp = 0
        node.depth = 1
        node.next = node.parent = NONE
        node.side = node.excess < 0
        if node.excess != 0:
            node.parent = TERMINAL
            activate(net, v)
    while net.first_active != NONE:
        v = net.first_active
        node = &net.nodes[v]
        # The node leaves the queue first, so that a neighbour that it frees can put it back.
        net.first_active = NONE if node.next == v else node.next
        node.next = NONE
        if not grow(net, node):
            return False
    return True


cdef inline bint is_in_tree(Network net, int v, int side) noexcept nogil:
    return net.nodes[v].parent != NONE and net.nodes[v].side == side


cdef inline void push(Network net, int a, double flow) noexcept nogil:
    net.arcs[a].room -= flow
    net.arcs[a ^ 1].room += flow


cdef void push_directly(Network net) noexcept nogil:
    """Fill the paths of one edge, which need no trees."""
    for e in range(net.n_edges):
        arc = &net.arcs[2 * e]
        tail = &net.nodes[arc[1].head]
        head = &net.nodes[arc[0].head]
        flow = max(0, min(arc[0].room, tail.excess, -head.excess))
        flow -= max(0, min(arc[1].room, head.excess, -tail.excess))
        if fabs(flow) < INFINITY:
            push(net, 2 * e, flow)
            tail.excess -= flow
            head.excess += flow


cdef inline void activate(Network net, int v) noexcept nogil:
    """Put v at the end of the queue of the nodes that may grow, unless it is in there."""
    if net.nodes[v].next != NONE:
        return
    if net.first_active == NONE:
        net.first_active = v
    else:
        net.nodes[net.last_active].next = v
    net.nodes[v].next = net.last_active = v


cdef inline void orphan(Network net, int v) noexcept nogil:
    net.orphans[net.n_orphans] = v
    net.n_orphans += 1
    net.nodes[v].parent = ORPHAN


cdef inline int grow(Network net, Node *node) except -1 nogil:
    """Take in a node's free neighbours, and fill the paths to those in the other tree.

    Return False at a path without a limit.
    """
    a = node.first
    side = node.side
    n_left = node.degree
    while n_left and node.parent != NONE:
        net.steps += 1
        if net.steps > SIGNAL_STEPS:
            net.steps = 0
            check_signals()
        if net.arcs[a ^ side].room > 0:
            other = &net.nodes[net.arcs[a].head]
            if other.parent == NONE:
                other.side = side
                attach(other, a ^ 1, node)
                activate(net, net.arcs[a].head)
            elif other.side != side:
                if not augment(net, a ^ side):
                    return False
                continue  # The arc may have room for another path.
            elif other.stamp <= node.stamp and other.depth > node.depth:
                attach(other, a ^ 1, node)  # This way to the root is shorter.
        a = net.arcs[a].next
        n_left -= 1
    return True


cdef inline void attach(Node *child, int a, const Node *parent) noexcept nogil:
    child.parent = a
    child.stamp = parent.stamp
    child.depth = parent.depth + 1


cdef inline bint augment(Network net, int bridge) noexcept nogil:
    """Push all that fits along the path through `bridge`, and mend the trees.

    The bridge leads from the source's tree to the sink's. Return False if there is no limit.
    """
    nodes = net.nodes
    arcs = net.arcs
    flow = arcs[bridge].room
    for side in range(2):
        v = arcs[bridge ^ 1 ^ side].head
        while nodes[v].parent != TERMINAL:
            a = nodes[v].parent
            flow = min(flow, arcs[a ^ 1 ^ side].room)
            v = arcs[a].head
            net.steps += 1
        flow = min(flow, fabs(nodes[v].excess))
    if flow == INFINITY:
        return False

    net.n_orphans = 0
    push(net, bridge, flow)
    for side in range(2):
        v = arcs[bridge ^ 1 ^ side].head
        while nodes[v].parent != TERMINAL:
            a = nodes[v].parent
            push(net, a ^ 1 ^ side, flow)
            if arcs[a ^ 1 ^ side].room == 0:
                orphan(net, v)
            v = arcs[a].head
        nodes[v].excess += flow if side else -flow
        if nodes[v].excess == 0:
            orphan(net, v)

    # A node that is adopted has a whole way to its terminal, so it is not orphaned again here.
    net.n_paths += 1
    i = 0
    while i < net.n_orphans:
        adopt(net, &nodes[net.orphans[i]])
        i += 1
    return True


cdef inline int depth_of(Network net, int v) noexcept nogil:
    """Return the steps from v to its terminal, or INT_MAX if the way ends at an orphan.

    The depths along the way are stamped, so that until the next path no walk goes beyond them.
    """
    cdef int depth = 0
    start = node = &net.nodes[v]
    while node.stamp != net.n_paths:
        if node.parent == ORPHAN:
            net.steps += depth
            return INT_MAX
        if node.parent == TERMINAL:
            stamp(net, node, 1)
        else:
            node = &net.nodes[net.arcs[node.parent].head]
            depth += 1
    depth += node.depth
    left = depth
    while start != node:
        stamp(net, start, left)
        start = &net.nodes[net.arcs[start.parent].head]
        left -= 1
    return depth


cdef inline void stamp(Network net, Node *node, int depth) noexcept nogil:
    node.stamp = net.n_paths
    node.depth = depth


cdef inline void adopt(Network net, Node *node) noexcept nogil:
    """Give an orphan a parent near the root. Without one, its children are orphans too."""
    cdef int best = NONE
    least_depth = INT_MAX
    arcs = net.arcs
    a = node.first
    side = node.side
    for n_tried in range(node.degree):
        if n_tried >= ENOUGH_ARCS and best != NONE:
            break
        if arcs[a ^ 1 ^ side].room > 0 and is_in_tree(net, arcs[a].head, side):
            depth = depth_of(net, arcs[a].head)
            if depth < least_depth:
                best = a
                least_depth = depth
        a = arcs[a].next
    node.first = a
    node.parent = best
    if best != NONE:
        stamp(net, node, least_depth + 1)
        return
    for _ in range(node.degree):
        u = arcs[a].head
        if is_in_tree(net, u, side):
            if arcs[a ^ 1 ^ side].room > 0:  # It may take the freed node in again.
                activate(net, u)
            if net.nodes[u].parent == a ^ 1:
                orphan(net, u)
        a = arcs[a].next


@cython.final
cdef class Moves(Network):
    """Node v scores ``unary[v, label]``, and edge e scores ``weights[e] * tables[which[e]]``.

    The caller has checked every index.
    """

    cdef const double[:, ::1] unary
    cdef const double[:, :, ::1] tables
    cdef const int[:] which
    cdef const double[:] weights

    def __init__(self, unary, edges, tables, which, weights):
        super().__init__(len(unary), edges)
        self.unary = unary
        self.tables = tables
        self.which = which
        self.weights = weights

    def cut(self, Label[::1] labels):
        """Turn labels of 0 into the best ones of 0 and 1. Return whether any are allowed."""
        with nogil:
            self.pose(&labels[0], 1, NULL)
            is_finite = saturate(self)
            for v in range(self.n_nodes):
                labels[v] = is_in_tree(self, v, SINK)
        return is_finite

    def expand(self, Label[::1] labels, Label alpha, double[::1] flows):
        """Let the best set of nodes switch to `alpha`, if that gains more than rounding.

        Return whether it does. `flows`, one for each edge, are where this label's last move ended,
        and are updated. Few labels change between its turns, so little is left to push.
        """
        cdef Label[::1] moved = np.empty_like(labels)
        cdef double gain = 0
        cdef double magnitude = 0
        with nogil:
            self.pose(&labels[0], alpha, &flows[0])
            saturate(self)
            for v in range(self.n_nodes):
                moved[v] = alpha if is_in_tree(self, v, SINK) else labels[v]
                change = self.unary[v, moved[v]] - self.unary[v, labels[v]]
                gain += change
                magnitude += fabs(change)
            for e in range(self.n_edges):
                arc = &self.arcs[2 * e]
                flows[e] += flow_meter(arc)
                i, j = arc[1].head, arc[0].head
                if moved[i] != labels[i] or moved[j] != labels[j]:
                    change = self.pair(e, moved[i], moved[j]) - self.pair(e, labels[i], labels[j])
                    gain += change
                    magnitude += fabs(change)
        if gain <= ROUNDING * magnitude:
            return False
        labels[:] = moved
        return True

    def score(self, const Label[::1] labels):
        cdef double total = 0
        for v in range(self.n_nodes):
            total += self.unary[v, labels[v]]
        for e in range(self.n_edges):
            arc = &self.arcs[2 * e]
            total += self.pair(e, labels[arc[1].head], labels[arc[0].head])
        return total

    cdef inline double pair(self, int e, Label a, Label b) noexcept nogil:
        return self.weights[e] * self.tables[self.which[e], a, b]

    cdef void pose(self, const Label *labels, Label alpha, double *flows) noexcept nogil:
        """Make each cut cost what is lost when the nodes on the sink's side switch to `alpha`."""
        nodes = self.nodes
        for v in range(self.n_nodes):
            nodes[v].excess = self.unary[v, labels[v]] - self.unary[v, alpha]
        for e in range(self.n_edges):
            arc = &self.arcs[2 * e]
            i, j = arc[1].head, arc[0].head
            # The edge's score, by which of its ends switch.
            neither = self.pair(e, labels[i], labels[j])
            both = self.pair(e, alpha, alpha)
            only_i = self.pair(e, alpha, labels[j])
            only_j = self.pair(e, labels[i], alpha)
            # The ends share the loss neither - both, and the arcs make up what is lost if only one
            # switches. Of the shares that leave both arcs non-negative, the one nearest to 0 keeps
            # large and infinite penalties on the arcs, where they cancel nothing.
            share = min(max(0, only_j - both), neither - only_i)
            forward = max(0, both - only_j + share)
            backward = max(0, neither - only_i - share)
            # Any flow that fits the arcs changes the cost of all cuts alike.
            flow = min(max(flows[e], -backward), forward) if flows else 0
            arc[0].room = forward - flow
            arc[1].room = backward + flow
            nodes[i].excess += share - flow
            nodes[j].excess += neither - both - share + flow
            if flows:
                flows[e] = flow - flow_meter(arc)


cdef inline double flow_meter(const Arc *arc) noexcept nogil:
    """Return a number that grows by what is pushed along an edge, if either room is finite."""
    if arc[1].room < INFINITY:
        return arc[1].room
    return -arc[0].room if arc[0].room < INFINITY else 0


def first_non_metric(const double[:, :, ::1] tables):
    """Return the number of the first square table that moves cannot represent, or None."""
    for t in range(len(tables)):
        if not is_metric(&tables[t, 0, 0], tables.shape[1]):
            return t
    return None


cdef bint is_metric(const double *table, Label n) noexcept nogil:
    """Tell whether the diagonal is finite, and t[a, a] + t[b, c] >= t[b, a] + t[a, c]."""
    cdef double least_diagonal = INFINITY
    cdef double least = INFINITY
    cdef double most_off_diagonal = -INFINITY
    for a in range(n):
        least_diagonal = min(least_diagonal, table[a * n + a])
        for b in range(n):
            least = min(least, table[a * n + b])
            if a != b:
                most_off_diagonal = max(most_off_diagonal, table[a * n + b])
    if least_diagonal == -INFINITY:
        return False
    if least_diagonal + least >= 2 * most_off_diagonal:  # This spares Potts tables the n^3 steps.
        return True
    for a in range(n):
        diagonal = table[a * n + a]
        for b in range(n):
            for c in range(n):
                left = diagonal + table[b * n + c]
                if left > -INFINITY:
                    left += ROUNDING * (fabs(diagonal) + fabs(table[b * n + c]))
                if left < table[b * n + a] + table[a * n + c]:
                    return False
    return True
