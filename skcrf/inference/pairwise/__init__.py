"""Inference on a batch of graphs whose scores are on nodes, edges and groups of nodes.

It is exact on forests, and on the graphs that a `Planner` has found narrow. Elsewhere it is
tree-reweighted: the marginals maximize::

    expected score + sum(entropy of node) - sum(appearance * mutual information of edge or group)

among those that agree where they share a node. That is strictly concave, so there is one answer,
wherever the messages start. The maximum is convex in the scores, and stands in for log Z. Unless
there are groups, or two edges join the same nodes, it is an upper bound.

`scores.py` gives the shapes, `graphs.py` the appearances, and `_messages.pyx` the messages.

References
----------
M. J. Wainwright, T. S. Jaakkola and A. S. Willsky, "A New Class of Upper Bounds on the Log
Partition Function", IEEE Transactions on Information Theory 51(7), 2005.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skcrf import _simd
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.inference.pairwise._cycles import Cycles
from skcrf.inference.pairwise._messages import Messages
from skcrf.inference.pairwise.graphs import Graphs
from skcrf.inference.pairwise.scores import Scores


class Schedule(NamedTuple):
    """Message passing ends at a relative change of `tol`, or after `max_sweeps`.

    A large graph is shared among up to `n_threads` threads, on which `map` must run a function for
    each item of a list.
    """

    tol: float = 1e-5
    max_sweeps: int = 50_000
    n_threads: int = 1
    map: Callable[..., object] | None = None


class Marginals(NamedTuple):
    nodes: Floats  # (n_nodes, n_labels)
    has_converged: Mask  # (n_graphs,)


class Decoding(NamedTuple):
    labels: Ints  # (n_nodes,)
    has_converged: Mask


class GraphCounts(NamedTuple):
    """log Z of each graph, and the gradient of their weighted sum."""

    log_partition: Floats  # (n_graphs,)
    gradient: Scores
    has_converged: Mask


def marginals(graphs: Graphs, scores: Scores, schedule: Schedule) -> Marginals:
    """Return the probability of each label at each node."""
    messages = _checked_messages(graphs, scores)
    has_converged = _settle(graphs, messages, schedule)
    probabilities = messages.read_nodes(np.zeros(graphs.n_nodes))
    if graphs.planned:
        _, exact = graphs.planned.expected_counts(scores, np.ones(graphs.n_graphs))
        nodes = graphs.planned.factors.nodes
        probabilities[nodes] = exact.unary[nodes]
    return Marginals(probabilities, has_converged)


def decode(graphs: Graphs, scores: Scores, schedule: Schedule) -> Decoding:
    """Return the best labelling of each connected part that is a tree.

    In a part with a cycle or a group, each node gets its own most probable label.
    """
    labels = _checked_messages(graphs, scores).decode_trees()
    if graphs.is_forest.all():
        return Decoding(labels, graphs.is_forest)
    nodes, has_converged = marginals(graphs, scores, schedule)
    return Decoding(np.where(labels < 0, nodes.argmax(axis=1), labels), has_converged)


def decode_exactly(graphs: Graphs, scores: Scores) -> Ints:
    """Return the best labelling of the trees and of the planned graphs, and -1 elsewhere."""
    labels = _checked_messages(graphs, scores).decode_trees()
    if graphs.planned:
        labels[graphs.planned.factors.nodes] = graphs.planned.decode(scores)
    return labels


def expected_counts(
    graphs: Graphs,
    scores: Scores,
    schedule: Schedule,
    weights: Floats,
    start: Floats | None = None,
) -> GraphCounts:
    """Return log Z and its gradient. `weights` has a number for each graph.

    Passing begins with the messages in `start`, if given, and leaves its result there for the next
    call. `Graphs.new_messages` makes such an array.
    """
    _check_shape("weights", weights, (graphs.n_graphs,))
    weights = np.ascontiguousarray(weights, float)
    messages = _checked_messages(graphs, scores, start)
    if graphs.planned:
        exact = GraphCounts(*graphs.planned.expected_counts(scores, weights), graphs.is_planned)
        if graphs.is_planned.all():
            return exact
        weights = np.where(graphs.is_planned, 0, weights)

    has_converged = _settle(graphs, messages, schedule)
    node_weights = weights.repeat(graphs.sizes)
    unary = messages.read_nodes(node_weights)
    unary *= node_weights[:, None]
    tables = messages.read_edges(weights).reshape(scores.tables.shape)
    rewards = messages.read_groups(weights)
    log_partition = np.asarray(messages.log_partition)
    gradient = Scores(unary, tables, rewards)
    if graphs.planned:
        log_partition = np.where(graphs.is_planned, exact.log_partition, log_partition)
        gradient = Scores(*map(np.add, gradient, exact.gradient))
    return GraphCounts(log_partition, gradient, has_converged)


def _settle(graphs: Graphs, messages: Messages, schedule: Schedule) -> Mask:
    """Pass messages in from the leaves, and round the core. Return where they settled."""
    messages.send_inward(maximize=False)
    has_converged = graphs.is_forest | graphs.is_planned
    if not has_converged.all():
        Cycles(_simd.lanes, graphs, messages).settle(schedule, has_converged)
    return has_converged


def _checked_messages(graphs: Graphs, scores: Scores, start: Floats | None = None) -> Messages:
    """Check the scores, which the kernels trust, and return their messages before any is sent."""
    unary, tables, rewards = scores
    n_labels = unary.shape[-1]
    n_tables = len(graphs.edge_of_table)
    if start is None:
        start = graphs.new_messages(n_labels)
    _check_shape("unary", unary, (graphs.n_nodes, max(n_labels, 1)))
    _check_shape("tables", tables, (n_tables, n_labels, n_labels), (n_tables,))
    _check_shape("rewards", rewards, (n_labels,))
    _check_shape("messages", start, (len(graphs.ends) + len(graphs.members), n_labels))
    if not (np.isfinite(tables).all() and np.isfinite(rewards).all()):
        raise ValueError("The scores of edges and groups must be finite.")
    return Messages(graphs, unary, tables, np.ascontiguousarray(rewards, float), start)


def _check_shape(name: str, array: Floats, *shapes: tuple[int, ...]) -> None:
    if array.shape not in shapes:
        raise ValueError(f"{name} must have a shape in {list(shapes)}, found {array.shape}.")
