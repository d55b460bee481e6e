# cython: boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Messages on the trees of a batch, and the marginals and log Z that are read off all messages.

A message has a score for each label of the node that receives it. The trees go first. From the
leaves inward, each node is summed out, and its message becomes part of its parent's belief::

    belief[u] = unary[u] + sum of the messages from the children of u
    message[u -> v, j] = log sum_i exp(belief[u, i] + table[i, j])

That leaves the roots and the core, whose messages `_cycles.pyx` finds. For the arc from u to v::

    belief[u] += sum(appearance * message), over all that u receives within the core
    cavity[u -> v] = belief[u] - message[v -> u]
    message[u -> v, j] = log sum_i exp(cavity[u -> v, i] + table[i, j] / appearance)

    p(u has i) = exp(belief[u, i]) / Z[u]
    p(u has i, v has j) = exp(cavity[u -> v, i] + table[i, j] / appearance + cavity[v -> u, j])
                          / Z[edge]
    log Z = sum(log Z[node]) + sum(appearance * log Z[edge or group])

where the last two take their cavities from beliefs that have been normalized. Lastly, the
probabilities go back out to the leaves, which takes no exponential and no logarithm::

    p(u has i, its parent v has j) = p(v has j) * exp(belief[u, i] + table[i, j] - message[j])

The greatest entry of a belief is kept at 0, and what that takes off goes into log Z. `__init__.py`
checks every array.
"""

from libc.math cimport INFINITY, exp, expm1, log
from libc.stdint cimport int64_t
from libc.string cimport memset

from skcrf.inference._kernels cimport argmax
from skcrf.inference.pairwise._rows cimport exp_shifted, normalize, shift

import numpy as np

# A table whose entries are within this of each other cannot make a sum of products underflow.
cdef double SAFE_SPREAD = 500


cdef class Messages:
    """The scores of a batch and its messages, for one query.

    `messages` has a row for each arc, and then one for each membership, which the group sends. Only
    those of the core are used. `tops` has what was taken off each node's row of `beliefs`.
    A row of `logs` is a table divided by its edges' appearance, less its greatest entry, which is
    in `table_tops`. `exps` is its exponential, and `spreads` is its greatest entry less its least.
    A Potts table has two entries: for unequal and for equal labels. `counts` is laid out likewise.

    An *oriented* table is twice a table's number, plus 1 if the edge's second node is the sender.
    """

    def __init__(self, graphs, unary, tables, rewards, messages):
        self.offsets = graphs.offsets
        self.edge_offsets = graphs.edge_offsets
        self.group_offsets = graphs.group_offsets
        self.ends = graphs.ends
        self.table_of_edge = graphs.table_of_edge
        self.members = graphs.members
        self.member_offsets = graphs.member_offsets
        self.peeled = graphs.peeled
        self.upward = graphs.upward
        self.is_core_edge = graphs.is_core_edge
        self.appearance = graphs.appearance
        self.group_appearance = graphs.group_appearance
        self.rewards = rewards
        self.messages = messages
        self.n_labels = unary.shape[1]
        self.work = np.empty((4, self.n_labels))
        self.log_partition = np.zeros(graphs.n_graphs)
        load_unary(self, unary)
        load_tables(self, tables, graphs.appearance[graphs.edge_of_table, None])

    def send_inward(self, bint maximize):
        """Sum out the trees as far as the core or the roots, or take maxima instead of sums."""
        cdef double *message = &self.work[0, 0]
        cdef double *belief
        cdef Py_ssize_t k, node, parent, oriented, j
        with nogil:
            for k in range(self.peeled.shape[0]):
                node = self.peeled[k]
                if self.upward[node] < 0:
                    continue
                parent = self.ends[self.upward[node] ^ 1]
                oriented = orient(self, self.upward[node])
                belief = &self.beliefs[node, 0]
                if maximize or self.spreads[oriented >> 1] >= SAFE_SPREAD:
                    self.tops[node] += send_by_logs(self, oriented, belief, message, maximize)
                else:
                    send(self, oriented, belief, message)
                for j in range(self.n_labels):
                    self.beliefs[parent, j] += message[j]
                self.tops[node] += self.table_tops[oriented >> 1]
                self.tops[parent] += shift(&self.beliefs[parent, 0], self.n_labels)
                spend_on_edge(self)

    def decode_trees(self):
        """Return the best labels of the connected parts that are trees, and -1 elsewhere.

        This is Viterbi's algorithm. With maxima, ``beliefs[node, i]`` is the best score of a node's
        subtree if the node has label i.
        """
        cdef int64_t[::1] labels = np.full(self.beliefs.shape[0], -1, np.int64)
        cdef double *belief
        cdef Py_ssize_t k, node, arc, label
        self.send_inward(True)
        with nogil:
            for k in reversed(range(self.peeled.shape[0])):
                node = self.peeled[k]
                belief = &self.beliefs[node, 0]
                arc = self.upward[node]
                if arc >= 0:
                    label = labels[self.ends[arc ^ 1]]
                    if label < 0:  # The tree hangs on the core.
                        continue
                    add_column(self, orient(self, arc), label, belief, belief)
                labels[node] = argmax(belief, self.n_labels)
        return np.asarray(labels)

    def read_nodes(self, const double[::1] weights):
        """Return the nodes' probabilities once the core has settled, and add to log Z.

        The marginals of the trees' edges go into `counts`, times the `weights` of their nodes.
        """
        cdef double[:, ::1] probabilities
        cdef Py_ssize_t n_arcs = self.ends.shape[0]
        cdef Py_ssize_t graph, k, node, arc
        with nogil:
            for arc in range(n_arcs):
                if self.is_core_edge[arc >> 1]:
                    receive(self, self.ends[arc ^ 1], arc, self.appearance[arc >> 1])
            for k in range(self.members.shape[0]):
                receive(self, self.members[k], n_arcs + k, self.group_appearance[k])
            for graph in range(self.log_partition.shape[0]):
                for node in range(self.offsets[graph], self.offsets[graph + 1]):
                    if self.upward[node] < 0:
                        self.tops[node] += normalize(&self.beliefs[node, 0], self.n_labels)
                    self.log_partition[graph] += self.tops[node]
        probabilities = np.exp(self.beliefs)
        with nogil:
            for k in reversed(range(self.peeled.shape[0])):
                node = self.peeled[k]
                if self.upward[node] >= 0:
                    descend(self, node, &probabilities[0, 0], weights[node])
                    spend_on_edge(self)
        return np.asarray(probabilities)

    def read_edges(self, const double[::1] weights):
        """Add the core's edges to `counts`, times the `weights` of their graphs, and to log Z.

        Return each table's counts. A Potts table gets the chance of equal labels.
        """
        cdef Py_ssize_t graph, edge
        cdef double log_z
        with nogil:
            for graph in range(self.log_partition.shape[0]):
                for edge in range(self.edge_offsets[graph], self.edge_offsets[graph + 1]):
                    if self.is_core_edge[edge]:
                        log_z = count_edge(self, edge, weights[graph])
                        self.log_partition[graph] += self.appearance[edge] * log_z
                        spend_on_edge(self)
        return np.asarray(self.counts[:, self.is_potts :])

    def read_groups(self, const double[::1] weights):
        """As `read_edges`, for the chance that a group agrees on each label."""
        cdef Py_ssize_t graph, group, membership, j, best, n = self.n_labels
        cdef double[::1] counts = np.zeros(n)
        cdef double[::1] outcomes = np.empty(n + 1)  # All have label j, or, lastly, they differ.
        cdef double *cavity = &self.work[0, 0]
        cdef double log_z, differ, appearance
        with nogil:
            for graph in range(self.log_partition.shape[0]):
                for group in range(self.group_offsets[graph], self.group_offsets[graph + 1]):
                    # Take the members to be independent, each with its cavity.
                    log_z = 0
                    outcomes[:] = 0
                    for membership in range(
                        self.member_offsets[group], self.member_offsets[group + 1]
                    ):
                        for j in range(n):
                            cavity[j] = self.beliefs[self.members[membership], j]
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
                    self.log_partition[graph] += appearance * log_z
                    for j in range(n):
                        counts[j] += weights[graph] * exp(outcomes[j])
        return np.asarray(counts)


cdef load_unary(Messages self, unary):
    cdef Py_ssize_t node
    self.beliefs = np.array(unary, float, order="C")
    self.tops = np.empty(len(unary))
    with nogil:
        for node in range(self.beliefs.shape[0]):
            self.tops[node] = shift(&self.beliefs[node, 0], self.n_labels)
    if np.max(self.beliefs, initial=0) != 0:  # The shift makes NaN of +inf, and of a row of -inf.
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
    self.counts = np.zeros(logs.shape)


cdef inline int spend_on_edge(Messages self) except -1 nogil:
    return spend(&self.effort, 16 + self.n_labels * self.n_labels)


cdef inline Py_ssize_t cell(
    Messages self, Py_ssize_t oriented, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    """Return where a table has the sender's label i with the receiver's label j."""
    if self.is_potts:
        return i == j
    return j * self.n_labels + i if oriented & 1 else i * self.n_labels + j


cdef inline double entry(
    Messages self, Py_ssize_t oriented, Py_ssize_t i, Py_ssize_t j
) noexcept nogil:
    return self.logs[oriented >> 1, cell(self, oriented, i, j)]


cdef inline void add_column(
    Messages self, Py_ssize_t oriented, Py_ssize_t j, const double *x, double *out
) noexcept nogil:
    """out[i] = x[i] + entry(i, j)."""
    cdef Py_ssize_t i
    for i in range(self.n_labels):
        out[i] = x[i] + entry(self, oriented, i, j)


cdef inline void multiply(
    Messages self, Py_ssize_t oriented, const double *x, double *out
) noexcept nogil:
    """out[j] = sum_i x[i] * exp(entry(i, j)). The loops follow the table's order in memory."""
    cdef Py_ssize_t i, j, n = self.n_labels
    cdef const double *table = &self.exps[oriented >> 1, 0]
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
    elif oriented & 1:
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


cdef inline void send(
    Messages self, Py_ssize_t oriented, const double *cavity, double *message
) noexcept nogil:
    """Find a message from a shifted cavity, for a table of a safe spread."""
    cdef double *x = &self.work[1, 0]
    cdef Py_ssize_t i
    for i in range(self.n_labels):
        x[i] = exp_shifted(cavity[i])
    multiply(self, oriented, x, message)
    for i in range(self.n_labels):
        message[i] = log(message[i])


cdef double send_by_logs(
    Messages self, Py_ssize_t oriented, const double *cavity, double *message, bint maximize
) noexcept nogil:
    """As `send`, for a table of any spread. Shift the message, and return by how much.

    It needs no work space, so threads may call it at once.
    """
    cdef Py_ssize_t i, j
    cdef double top, term, total
    for j in range(self.n_labels):
        top = -INFINITY
        for i in range(self.n_labels):
            top = max(top, cavity[i] + entry(self, oriented, i, j))
        if not maximize:
            total = 0
            for i in range(self.n_labels):
                term = cavity[i] + entry(self, oriented, i, j) - top
                if term > -40:  # A lower one is lost beside the top.
                    total += exp_shifted(term)
            top += log(total)
        message[j] = top
    return shift(message, self.n_labels)


cdef inline void receive(
    Messages self, Py_ssize_t node, Py_ssize_t message, double appearance
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(self.n_labels):
        self.beliefs[node, i] += appearance * self.messages[message, i]


cdef inline void descend(
    Messages self, Py_ssize_t node, double *probabilities, double weight
) noexcept nogil:
    """Find a node's probabilities from its parent's. Until then, its row holds exp(belief)."""
    cdef Py_ssize_t i, n = self.n_labels
    cdef Py_ssize_t oriented = orient(self, self.upward[node])
    cdef const double *parent = probabilities + n * self.ends[self.upward[node] ^ 1]
    cdef double *own = probabilities + n * node
    cdef double *ratios = &self.work[0, 0]
    if self.spreads[oriented >> 1] < SAFE_SPREAD:
        multiply(self, oriented, own, ratios)
        for i in range(n):
            ratios[i] = parent[i] / ratios[i]
        count(self, oriented, own, ratios, weight)
    else:
        count_by_logs(self, oriented, &self.beliefs[node, 0], parent, weight, own)


cdef inline double count_edge(Messages self, Py_ssize_t edge, double weight) noexcept nogil:
    """Count an edge of the core, and return log Z[edge]."""
    cdef Py_ssize_t i, n = self.n_labels
    cdef Py_ssize_t oriented = orient(self, 2 * edge)
    cdef double *x = &self.work[0, 0]
    cdef double *y = &self.work[1, 0]
    cdef double *spare = &self.work[2, 0]
    cdef double log_z = find_cavity(self, 2 * edge, x) + find_cavity(self, 2 * edge + 1, y)
    if self.spreads[oriented >> 1] < SAFE_SPREAD:
        for i in range(n):
            x[i] = exp_shifted(x[i])
            y[i] = exp_shifted(y[i])
        log_z += log(count(self, oriented, x, y, weight))
    else:
        log_z += send_by_logs(self, oriented, x, spare, False)
        for i in range(n):
            y[i] += spare[i]
        log_z += normalize(y, n)
        for i in range(n):
            y[i] = exp(y[i])
        count_by_logs(self, oriented, x, y, weight, spare)
    return log_z + self.table_tops[oriented >> 1]


cdef inline double find_cavity(Messages self, int64_t arc, double *cavity) noexcept nogil:
    """Find the cavity of an arc of the core. Shift it, and return by how much."""
    cdef Py_ssize_t i
    for i in range(self.n_labels):
        cavity[i] = self.beliefs[self.ends[arc], i] - self.messages[arc ^ 1, i]
    return shift(cavity, self.n_labels)


cdef inline double count(
    Messages self, Py_ssize_t oriented, double *x, double *y, double weight
) noexcept nogil:
    """Add weight * p to `counts`, turn x into the sender's probabilities, and return Z.

    ``p[i, j] = x[i] * exp(entry(i, j)) * y[j] / Z``, for a table of a safe spread.
    """
    cdef Py_ssize_t i, j, n = self.n_labels
    cdef const double *table = &self.exps[oriented >> 1, 0]
    cdef double *first = y if oriented & 1 else x
    cdef double *second = x if oriented & 1 else y
    cdef double *counts = &self.counts[oriented >> 1, 0]
    cdef double *product = &self.work[3, 0]
    cdef double scale, total = 0
    multiply(self, oriented ^ 1, y, product)
    for i in range(n):
        total += x[i] * product[i]
    for i in range(n):
        scale = weight * (first[i] / total)
        if self.is_potts:
            counts[1] += scale * (table[1] * second[i])
        else:
            for j in range(n):
                counts[i * n + j] += scale * (table[i * n + j] * second[j])
    for i in range(n):
        x[i] = x[i] * product[i] / total
    return total


cdef void count_by_logs(
    Messages self,
    Py_ssize_t oriented,
    const double *cavity,
    const double *receiver,
    double weight,
    double *sender,
) noexcept nogil:
    """Add weight * p to `counts`, and find the `sender`'s probabilities, for a table of any spread.

    p[i, j] is the `receiver`'s probability of j, times the softmax of ``cavity + entry(:, j)``.
    """
    cdef Py_ssize_t i, j
    cdef double *column = &self.work[3, 0]
    cdef double p
    memset(sender, 0, 8 * self.n_labels)
    for j in range(self.n_labels):
        add_column(self, oriented, j, cavity, column)
        normalize(column, self.n_labels)
        for i in range(self.n_labels):
            p = receiver[j] * exp(column[i])
            sender[i] += p
            self.counts[oriented >> 1, cell(self, oriented, i, j)] += weight * p
