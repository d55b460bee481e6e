# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Messages on the trees of a batch, and the marginals and log Z that are read off all messages.

A message has a score for each label of the node that receives it. For the arc from u to v::

    belief[u] = unary[u] + sum(appearance * message), over all that u receives
    cavity[u -> v] = belief[u] - message[v -> u]
    message[u -> v, j] = log sum_i exp(cavity[u -> v, i] + table[i, j] / appearance)

A constant may be added to any message, so its greatest entry is kept near 0. Outside the core every
appearance is 1, and this is the sum-product algorithm: one pass in from the leaves and one pass out
are exact. Between the two, `_cycles.pyx` finds the messages of the core. Then::

    p(u has i) = exp(belief[u, i]) / Z[u]
    p(u has i, v has j) = exp(cavity[u -> v, i] + table[i, j] / appearance + cavity[v -> u, j])
                          / Z[edge]
    log Z = sum(log Z[node]) + sum(appearance * log Z[edge or group])

where the cavities come from beliefs that have been normalized. `__init__.py` checks every array.
"""

from libc.math cimport INFINITY, exp, expm1, log
from libc.stdint cimport int64_t

from skcrf.inference._kernels cimport argmax
from skcrf.inference.pairwise._rows cimport normalize, shift

import numpy as np

# A table whose entries are within this of each other cannot make a sum of products underflow.
cdef double SAFE_SPREAD = 500


cdef class Messages:
    """The scores of a batch and its messages, for one query.

    `messages` has a row for each arc, and then one for each membership, which the group sends.
    A row of `unary` is a node's scores less the greatest, which is in `unary_tops`.
    A row of `logs` is a table divided by its edges' appearance, less its greatest entry, which is
    in `table_tops`. `exps` is its exponential, and `spreads` is its greatest entry less its least.
    A Potts table has two entries: for unequal and for equal labels.
    """

    def __init__(self, graphs, unary, tables, rewards, messages):
        self.offsets = graphs.offsets
        self.edge_offsets = graphs.edge_offsets
        self.group_offsets = graphs.group_offsets
        self.ends = graphs.ends
        self.arcs = graphs.arcs
        self.node_arcs = graphs.node_arcs
        self.table_of_edge = graphs.table_of_edge
        self.members = graphs.members
        self.member_offsets = graphs.member_offsets
        self.group_of = graphs.group_of
        self.memberships = graphs.memberships
        self.node_memberships = graphs.node_memberships
        self.peeled = graphs.peeled
        self.upward = graphs.upward
        self.core_degree = graphs.core_degree
        self.appearance = graphs.appearance
        self.group_appearance = graphs.group_appearance
        self.rewards = rewards
        self.messages = messages
        self.n_labels = unary.shape[1]
        self.work = np.empty((3, self.n_labels))
        load_unary(self, unary)
        load_tables(self, tables, graphs.appearance[graphs.edge_of_table, None])

    def send_inward(self):
        """Pass messages in from the leaves, as far as the core or the roots."""
        cdef Py_ssize_t k, node
        with nogil:
            for k in range(self.peeled.shape[0]):
                node = self.peeled[k]
                if self.upward[node] >= 0:
                    # The parent's message is added to the belief and taken out again. If other
                    # scores have left a huge one, the rest would be lost in rounding.
                    self.messages[self.upward[node] ^ 1, :] = 0
                    find_belief(self, node, &self.work[0, 0])
                    send(self, self.upward[node], &self.work[0, 0])

    def send_outward(self):
        """Pass messages from the core and the roots out to the leaves."""
        cdef Py_ssize_t k, node
        if not self.peeled.shape[0]:
            return
        with nogil:
            for node in range(self.unary.shape[0]):
                if self.core_degree[node]:
                    send_to_children(self, node)
            for k in reversed(range(self.peeled.shape[0])):
                send_to_children(self, self.peeled[k])

    def read_nodes(self):
        """Return the nodes' log probabilities, and their part of each graph's log Z."""
        cdef double[:, ::1] beliefs = np.empty_like(self.unary)
        cdef double[::1] log_partition = np.zeros(self.offsets.shape[0] - 1)
        cdef Py_ssize_t graph, node, i
        cdef double top, rest
        with nogil:
            for graph in range(log_partition.shape[0]):
                for node in range(self.offsets[graph], self.offsets[graph + 1]):
                    log_partition[graph] += self.unary_tops[node]
                for node in range(self.offsets[graph], self.offsets[graph + 1]):
                    find_belief(self, node, &beliefs[node, 0])
                    top = shift(&beliefs[node, 0], self.n_labels)
                    rest = log_sum_exp(&beliefs[node, 0], self.n_labels)
                    for i in range(self.n_labels):
                        beliefs[node, i] -= rest
                    log_partition[graph] += top + rest
        return np.asarray(beliefs), np.asarray(log_partition)

    def read_edges(
        self, const double[:, ::1] beliefs, const double[::1] weights, double[::1] log_partition
    ):
        """Return the sum of each table's marginals, times the `weights` of their graphs.

        A Potts table gets the chance of equal labels. The edges' part of log Z is added to it.
        """
        cdef double[:, ::1] counts = np.zeros((len(self.logs), self.logs.shape[1] - self.is_potts))
        cdef double *x = &self.work[0, 0]
        cdef double *y = &self.work[1, 0]
        cdef Py_ssize_t graph, edge, table
        cdef double log_z
        with nogil:
            for graph in range(log_partition.shape[0]):
                for edge in range(self.edge_offsets[graph], self.edge_offsets[graph + 1]):
                    table = self.table_of_edge[edge]
                    log_z = find_cavity(self, 2 * edge, &beliefs[self.ends[2 * edge], 0], x)
                    log_z += find_cavity(
                        self, 2 * edge + 1, &beliefs[self.ends[2 * edge + 1], 0], y
                    )
                    if self.spreads[table] < SAFE_SPREAD:
                        log_z += count(self, edge, x, y, weights[graph], &counts[table, 0])
                    else:
                        log_z += count_by_logs(self, edge, x, y, weights[graph], &counts[table, 0])
                    log_z += self.table_tops[table]
                    log_partition[graph] += self.appearance[edge] * log_z
                    spend_on_edge(self)
        return np.asarray(counts)

    def read_groups(
        self, const double[:, ::1] beliefs, const double[::1] weights, double[::1] log_partition
    ):
        """As `read_edges`, for the chance that a group agrees on each label."""
        cdef Py_ssize_t graph, group, membership, j, best, n = self.n_labels
        cdef double[::1] counts = np.zeros(n)
        cdef double[::1] outcomes = np.empty(n + 1)  # All have label j, or, lastly, they differ.
        cdef double *cavity = &self.work[0, 0]
        cdef double log_z, differ, appearance
        with nogil:
            for graph in range(log_partition.shape[0]):
                for group in range(self.group_offsets[graph], self.group_offsets[graph + 1]):
                    # Take the members to be independent, each with its cavity.
                    log_z = 0
                    outcomes[:] = 0
                    for membership in range(
                        self.member_offsets[group], self.member_offsets[group + 1]
                    ):
                        for j in range(n):
                            cavity[j] = beliefs[self.members[membership], j]
                            cavity[j] -= self.messages[self.ends.shape[0] + membership, j]
                        log_z += normalize(cavity, n)
                        for j in range(n):
                            outcomes[j] += cavity[j]
                    # They differ with the chance that is left. The likeliest label's goes first,
                    # and through expm1, so that a tiny remainder is not lost.
                    appearance = self.group_appearance[self.member_offsets[group]]
                    best = argmax(&outcomes[0], n)
                    differ = -expm1(outcomes[best])
                    for j in range(n):
                        if j != best:
                            differ -= exp(outcomes[j])
                        outcomes[j] += self.rewards[j] / appearance
                    outcomes[n] = log(max(differ, 0.0))
                    log_z += normalize(&outcomes[0], n + 1)
                    log_partition[graph] += appearance * log_z
                    for j in range(n):
                        counts[j] += weights[graph] * exp(outcomes[j])
        return np.asarray(counts)

    def decode_trees(self):
        """Return the best labels of the connected parts that are trees, and -1 elsewhere.

        This is Viterbi's algorithm. ``best[node, i]`` is the best score of a node's subtree if the
        node has label i, and each child adds ``max_k best[child, k] + table[k, i]`` to it.
        """
        cdef double[:, ::1] best = np.array(self.unary)
        cdef int64_t[::1] labels = np.full(best.shape[0], -1, np.int64)
        cdef double *terms = &self.work[0, 0]
        cdef Py_ssize_t k, node, arc, j, n = self.n_labels
        with nogil:
            for k in range(self.peeled.shape[0]):
                node = self.peeled[k]
                arc = self.upward[node]
                shift(&best[node, 0], n)
                if arc >= 0:
                    for j in range(n):
                        add_column(self, arc, j, &best[node, 0], terms)
                        best[self.ends[arc ^ 1], j] += terms[argmax(terms, n)]
                    spend_on_edge(self)
            for k in reversed(range(self.peeled.shape[0])):
                node = self.peeled[k]
                arc = self.upward[node]
                if arc < 0:
                    labels[node] = argmax(&best[node, 0], n)
                elif labels[self.ends[arc ^ 1]] >= 0:  # Otherwise the tree hangs on the core.
                    add_column(self, arc, labels[self.ends[arc ^ 1]], &best[node, 0], terms)
                    labels[node] = argmax(terms, n)
        return np.asarray(labels)


cdef load_unary(Messages self, unary):
    cdef Py_ssize_t node
    self.unary = np.array(unary, float, order="C")
    self.unary_tops = np.empty(len(unary))
    with nogil:
        for node in range(self.unary.shape[0]):
            self.unary_tops[node] = shift(&self.unary[node, 0], self.n_labels)
    if np.max(self.unary, initial=0) != 0:  # The shift makes NaN of +inf, and of a row of -inf.
        raise ValueError("Scores must be finite, but for -inf at some of a node's labels.")


cdef load_tables(Messages self, tables, appearance):
    cdef Py_ssize_t table, j
    self.is_potts = tables.ndim == 1
    n_given = 1 if self.is_potts else self.n_labels * self.n_labels
    logs = np.zeros((len(tables), self.is_potts + n_given))
    np.divide(tables.reshape(-1, n_given), appearance, out=logs[:, int(self.is_potts) :])
    self.logs = logs
    self.table_tops, self.spreads = np.zeros((2, len(tables)))
    with nogil:
        for table in range(self.logs.shape[0]):
            self.table_tops[table] = shift(&self.logs[table, 0], self.logs.shape[1])
            for j in range(self.logs.shape[1]):
                self.spreads[table] = max(self.spreads[table], -self.logs[table, j])
    self.exps = np.exp(logs)


cdef inline int spend_on_edge(Messages self) except -1 nogil:
    return spend(&self.effort, 16 + self.n_labels * self.n_labels)


cdef inline double exp_shifted(double value) noexcept nogil:
    """Return exp of an entry of a shifted row. Its 0 needs no call: half of all with two labels."""
    return 1 if value == 0 else exp(value)


cdef inline double log_sum_exp(const double *shifted, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += exp_shifted(shifted[i])
    return log(total)


cdef inline double entry(Messages self, int64_t arc, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Return the score in `logs` of the sender's label i with the receiver's label j."""
    cdef Py_ssize_t cell = j * self.n_labels + i if arc & 1 else i * self.n_labels + j
    if self.is_potts:
        cell = i == j
    return self.logs[self.table_of_edge[arc >> 1], cell]


cdef inline void add_column(
    Messages self, int64_t arc, Py_ssize_t j, const double *x, double *out
) noexcept nogil:
    """out[i] = x[i] + entry(i, j)."""
    cdef Py_ssize_t i
    for i in range(self.n_labels):
        out[i] = x[i] + entry(self, arc, i, j)


cdef inline void multiply(Messages self, int64_t arc, const double *x, double *out) noexcept nogil:
    """out[j] = sum_i x[i] * exp(entry(i, j)). The loops follow the table's order in memory."""
    cdef Py_ssize_t i, j, n = self.n_labels
    cdef const double *table = &self.exps[self.table_of_edge[arc >> 1], 0]
    cdef double total = 0
    if self.is_potts:
        # Add the sums before and after j, since the whole sum less x[j] could cancel.
        for j in range(n):
            out[j] = total
            total += x[j]
        total = 0
        for j in reversed(range(n)):
            out[j] = table[0] * (out[j] + total) + table[1] * x[j]
            total += x[j]
    elif arc & 1:
        for j in range(n):
            total = 0
            for i in range(n):
                total += x[i] * table[j * n + i]
            out[j] = total
    else:
        for j in range(n):
            out[j] = x[0] * table[j]
        for i in range(1, n):
            for j in range(n):
                out[j] += x[i] * table[i * n + j]


cdef inline void find_belief(Messages self, Py_ssize_t node, double *belief) noexcept nogil:
    cdef Py_ssize_t i, at, arc, membership
    for i in range(self.n_labels):
        belief[i] = self.unary[node, i]
    for at in range(self.node_arcs[node], self.node_arcs[node + 1]):
        arc = self.arcs[at]
        receive(self, arc ^ 1, self.appearance[arc >> 1], belief)
    for at in range(self.node_memberships[node], self.node_memberships[node + 1]):
        membership = self.memberships[at]
        receive(self, self.ends.shape[0] + membership, self.group_appearance[membership], belief)


cdef inline void receive(
    Messages self, Py_ssize_t message, double appearance, double *belief
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(self.n_labels):
        belief[i] += appearance * self.messages[message, i]


cdef inline double find_cavity(
    Messages self, int64_t arc, const double *belief, double *cavity
) noexcept nogil:
    """Find the cavity of an arc from its sender's belief. Shift it, and return by how much."""
    cdef Py_ssize_t i
    for i in range(self.n_labels):
        cavity[i] = belief[i] - self.messages[arc ^ 1, i]
    return shift(cavity, self.n_labels)


cdef int send(Messages self, int64_t arc, const double *belief) except -1 nogil:
    """Find the message of an arc from its sender's belief."""
    cdef Py_ssize_t i, j, n = self.n_labels
    cdef double *cavity = &self.work[1, 0]
    cdef double *terms = &self.work[2, 0]
    cdef double *message = &self.messages[arc, 0]
    cdef double top
    find_cavity(self, arc, belief, cavity)
    if self.spreads[self.table_of_edge[arc >> 1]] < SAFE_SPREAD:
        for i in range(n):
            cavity[i] = exp_shifted(cavity[i])
        multiply(self, arc, cavity, terms)
        top = terms[argmax(terms, n)]
        for j in range(n):
            message[j] = 0 if terms[j] == top else log(terms[j] / top)
    else:
        for j in range(n):
            add_column(self, arc, j, cavity, terms)
            top = shift(terms, n)
            message[j] = top + log_sum_exp(terms, n)
        shift(message, n)
    return spend_on_edge(self)


cdef int send_to_children(Messages self, Py_ssize_t node) except -1 nogil:
    cdef Py_ssize_t at, arc
    find_belief(self, node, &self.work[0, 0])
    for at in range(self.node_arcs[node], self.node_arcs[node + 1]):
        arc = self.arcs[at]
        if self.upward[self.ends[arc ^ 1]] == arc ^ 1:
            send(self, arc, &self.work[0, 0])
    return 0


cdef double count(
    Messages self, int64_t edge, double *x, double *y, double weight, double *counts
) noexcept nogil:
    """Add weight * p to `counts`, and return log Z.

    ``p[i, j] = exp(x[i] + entry(i, j) + y[j]) / Z``, for the shifted cavities of an edge's ends.
    """
    cdef Py_ssize_t i, j, n = self.n_labels
    cdef const double *table = &self.exps[self.table_of_edge[edge], 0]
    cdef double *product = &self.work[2, 0]
    cdef double scale, total = 0
    for i in range(n):
        x[i] = exp_shifted(x[i])
        y[i] = exp_shifted(y[i])
    multiply(self, 2 * edge, x, product)
    for j in range(n):
        total += product[j] * y[j]
    for i in range(n):
        scale = weight * (x[i] / total)
        if self.is_potts:
            counts[0] += scale * (table[1] * y[i])
        else:
            for j in range(n):
                counts[i * n + j] += scale * (table[i * n + j] * y[j])
    return log(total)


cdef double count_by_logs(
    Messages self, int64_t edge, double *x, double *y, double weight, double *counts
) noexcept nogil:
    """As `count`, for a table of any spread, at the cost of an exponential for each entry."""
    cdef Py_ssize_t i, j, n = self.n_labels
    cdef double top = -INFINITY
    cdef double p, total = 0
    for i in range(n):
        for j in range(n):
            top = max(top, x[i] + entry(self, 2 * edge, i, j) + y[j])
    for i in range(n):
        for j in range(n):
            total += exp(x[i] + entry(self, 2 * edge, i, j) + y[j] - top)
    for i in range(n):
        for j in range(n):
            p = exp(x[i] + entry(self, 2 * edge, i, j) + y[j] - top) / total
            if not self.is_potts:
                counts[i * n + j] += weight * p
            elif i == j:
                counts[0] += weight * p
    return top + log(total)
