"""Messages round cycles and groups, in each precision and at sizes around each vector's width."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from skcrf.features import grid_graph
from skcrf.inference import pairwise
from skcrf.inference.factor_graph._scopes import colour, sort_by
from skcrf.inference.pairwise import Schedule, Scores
from skcrf.inference.pairwise._structure import distinct
from skcrf.inference.pairwise.graphs import Graphs

both_tables = pytest.mark.parametrize("is_potts", [False, True])


def random_scores(rng, graphs, n, is_potts, scale=1.0):
    shape = (len(graphs.edge_of_table), *(() if is_potts else (n, n)))
    unary = rng.normal(size=(graphs.n_nodes, n))
    return Scores(unary, scale * rng.normal(size=shape), scale * rng.normal(size=n))


def random_batch(rng, has_groups=False):
    """Return graphs with cycles, double edges, hanging trees and lone nodes, beside empty ones."""
    sizes, edges, groups = [0, 3, 30, 1, 9], [], []
    offsets = np.r_[0, np.cumsum(sizes)]
    for first, size in zip(offsets, sizes, strict=False):
        pairs = rng.integers(size or 1, size=(3 * size // 2, 2))
        edges.append(first + pairs[pairs[:, 0] != pairs[:, 1]])
        n_groups = 3 * (has_groups and size > 3)
        groups.append(
            [np.sort(rng.permutation(size)[: rng.integers(2, 7)]) for _ in range(n_groups)]
        )
    return Graphs(offsets, np.concatenate(edges), groups=groups)


def textbook_marginals(graphs, scores):
    """Send all tree-reweighted messages at once, damped and in log space, until none changes."""
    edges = graphs.edges
    senders, receivers = np.r_[edges, edges[:, ::-1]].T
    tables = scores.tables
    if tables.ndim == 1:
        tables = tables[:, None, None] * np.eye(len(scores.rewards))
    appearance = np.tile(graphs.appearance, 2)[:, None]
    tables = np.r_[tables, tables.swapaxes(1, 2)] / appearance[:, None]
    messages = np.zeros(tables.shape[:2])
    for _ in range(10_000):
        beliefs = scores.unary.copy()
        np.add.at(beliefs, receivers, appearance * messages)
        cavities = beliefs[senders] - np.roll(messages, len(edges), axis=0)
        terms = cavities[:, :, None] + tables
        sent = logsumexp(terms - terms.max(axis=(1, 2), keepdims=True), axis=1)
        if np.allclose(sent, messages, rtol=1e-14, atol=1e-14):
            return softmax(beliefs, axis=1)
        messages += 0.8 * (sent - messages)
    pytest.fail("The textbook's messages have not converged.")


def assert_optimal(graphs, scores, schedule, atol):
    """Any messages give beliefs that are the optimum, if only edges and nodes agree."""
    found = pairwise.expected_counts(graphs, scores, schedule, np.ones(graphs.n_graphs))
    assert found.has_converged.all()
    nodes, pairs, _ = found.gradient
    first, second = nodes[graphs.edges.T]
    assert_allclose(pairs.sum(axis=2), first, rtol=0, atol=atol)
    assert_allclose(pairs.sum(axis=1), second, rtol=0, atol=atol)


@both_tables
@pytest.mark.parametrize("n", [1, 2, 3, 4, 5, 8, 9, 16, 17])
def test_both_precisions_agree_with_the_textbook(instruction_set, is_potts, n):
    rng = np.random.default_rng(n)
    graphs = random_batch(rng)
    scores = random_scores(rng, graphs, n, is_potts, 0.7)
    scores.unary[::4, 1:2] = -np.inf
    expected = textbook_marginals(graphs, scores)
    for tol, atol in [(1e-5, 2e-5), (1e-13, 1e-11)]:
        found = pairwise.marginals(graphs, scores, Schedule(tol))
        assert found.has_converged.all()
        assert_allclose(found.nodes, expected, rtol=0, atol=atol)


@both_tables
@pytest.mark.parametrize("n", [2, 3, 9])
@pytest.mark.parametrize("score", [-1e5, -400, -12, 12, 400, 1e5])
def test_one_strong_edge_agrees_with_the_textbook(instruction_set, is_potts, n, score):
    rng, graphs = np.random.default_rng(n), Graphs([0, 4], list(combinations(range(4), 2)))
    scores = random_scores(rng, graphs, n, is_potts, 0.3)
    scores.tables[2] += score if is_potts else score * np.eye(n)
    expected = textbook_marginals(graphs, scores)
    found = pairwise.marginals(graphs, scores, Schedule())
    assert_allclose(found.nodes, expected, rtol=0, atol=2e-5)


@both_tables
@pytest.mark.parametrize("score", [-700, 700])
def test_strong_edges_in_the_core_and_on_its_trees_give_the_gradient_of_log_z(is_potts, score):
    rng, weights = np.random.default_rng(0), np.array([2.5])
    graphs = Graphs([0, 7], [(0, 1), (2, 1), (2, 0), (2, 3), (4, 3), (4, 5), (6, 0)])
    scores, step = (random_scores(rng, graphs, 3, is_potts) for _ in range(2))
    scores.tables[[1, 3, 4]] += score if is_potts else score * np.eye(3)
    scores.unary[3, 0] = -np.inf

    def counts(h):
        moved = Scores(*(a + h * b for a, b in zip(scores, step, strict=True)))
        return pairwise.expected_counts(graphs, moved, Schedule(1e-13), weights)

    slope = weights @ (counts(1e-4).log_partition - counts(-1e-4).log_partition) / 2e-4
    assert_allclose(slope, sum(map(np.vdot, counts(0).gradient, step)), rtol=1e-6)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 9])
def test_groups_give_the_gradient_of_log_z(instruction_set, n):
    rng, schedule, weights = np.random.default_rng(n), Schedule(1e-12), np.ones(5)
    graphs = random_batch(rng, has_groups=True)
    scores, step = (random_scores(rng, graphs, n, False) for _ in range(2))
    up, down = (
        pairwise.expected_counts(
            graphs,
            Scores(*(a + h * b for a, b in zip(scores, step, strict=True))),
            schedule,
            weights,
        ).log_partition.sum()
        for h in (1e-5, -1e-5)
    )
    gradient = pairwise.expected_counts(graphs, scores, schedule, weights).gradient
    assert_allclose((up - down) / 2e-5, sum(map(np.vdot, gradient, step)), rtol=1e-6)


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize(
    "edges",
    [
        [(hub, 3 + node) for hub in range(3) for node in range(100)],
        [(node, int(node * share**3)) for node in range(1, 150) for share in (0.3, 0.6, 0.9)],
        list(combinations(range(24), 2)),
    ],
    ids=["three hubs", "citations", "dense"],
)
def test_hubs_and_dense_graphs_settle(edges, n):
    graphs = Graphs([0, np.max(edges) + 1], edges)
    scores = random_scores(np.random.default_rng(n), graphs, n, False)
    assert_optimal(graphs, scores, Schedule(max_sweeps=5000), atol=2e-4)


def test_two_scribbles_spread_over_a_blank_image():
    graphs = Graphs([0, 400], edges := grid_graph(np.zeros((20, 20))).edges)
    unary = np.zeros((400, 2))
    unary[0, 0] = unary[-1, 1] = -np.inf
    scores = Scores(unary, np.tile(4 * np.eye(2), (len(edges), 1, 1)), np.zeros(2))
    assert_optimal(graphs, scores, Schedule(max_sweeps=1000), atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_groups_with_strong_rewards_settle(seed):
    rng = np.random.default_rng(seed)
    graphs = random_batch(rng, has_groups=True)
    scores = random_scores(rng, graphs, 2 + seed % 2, False)
    assert_optimal(graphs, scores._replace(rewards=8 * scores.rewards), Schedule(), atol=2e-4)


def test_many_overlapping_groups_settle_soon():
    rng = np.random.default_rng(0)
    labels, ring = rng.integers(3, size=90), np.c_[range(90), np.roll(range(90), 1)]
    groups = [np.sort(rng.permutation(np.flatnonzero(labels == k % 3))[:12]) for k in range(30)]
    unary = np.eye(3)[labels] + rng.normal(size=(90, 3))
    scores = Scores(unary, np.tile(np.eye(3) / 2, (90, 1, 1)), np.full(3, 2.0))
    assert_optimal(Graphs([0, 90], ring, None, [groups]), scores, Schedule(1e-5, 1000), atol=1e-4)


def test_regions_that_agree_strongly_settle_soon():
    rng, pixels = np.random.default_rng(0), np.arange(24 * 24).reshape(6, 4, 6, 4)
    regions = list(pixels.swapaxes(1, 2).reshape(36, 16))
    graphs = Graphs(
        [0, pixels.size], edges := grid_graph(np.zeros((24, 24))).edges, None, [regions]
    )
    tables = np.tile(np.eye(2), (len(edges), 1, 1))
    scores = Scores(rng.normal(size=(pixels.size, 2)), tables, np.array([3.0, 2.0]))
    assert_optimal(graphs, scores, Schedule(max_sweeps=600), atol=2e-5)


@pytest.mark.parametrize("n", [2, 3])
def test_huge_messages_from_other_scores_do_no_harm(n):
    rng = np.random.default_rng(n)
    graphs = random_batch(rng)
    scores, stale = random_scores(rng, graphs, n, True), graphs.new_messages(n)
    stale[np.arange(len(stale)), rng.integers(n, size=len(stale))] = -1e100
    found = pairwise.expected_counts(graphs, scores, Schedule(), np.ones(5), stale).gradient.unary
    assert_allclose(found, pairwise.marginals(graphs, scores, Schedule()).nodes, rtol=0, atol=1e-4)


@both_tables
def test_a_graph_gets_one_answer_in_any_batch(is_potts):
    rng = np.random.default_rng(0)
    graphs = random_batch(rng, has_groups=True)
    scores = random_scores(rng, graphs, 2, is_potts)
    together = pairwise.marginals(graphs, scores, Schedule()).nodes
    for graph in (1, 2, 4):
        nodes, edges = (
            slice(*at[graph : graph + 2]) for at in (graphs.offsets, graphs.edge_offsets)
        )
        alone = Graphs(
            [0, len(together[nodes])], graphs.edges_of(graph), None, [graphs.groups[graph]]
        )
        own = Scores(scores.unary[nodes], scores.tables[edges], scores.rewards)
        assert_array_equal(pairwise.marginals(alone, own, Schedule()).nodes, together[nodes])


@pytest.mark.parametrize(("n", "has_groups"), [(2, False), (5, False), (9, True)])
def test_threads_change_nothing(n, has_groups):
    def on_threads(function, parts):
        n_parts.append(len(parts))
        list(pool.map(function, parts))

    side, n_parts = int((2**17 / n) ** 0.5) * (1 + has_groups), []
    groups = list(np.arange(side**2 // 2 * 2).reshape(-1, 2)) if has_groups else []
    graphs = Graphs([0, side**2], grid_graph(np.zeros((side, side))).edges, groups=[groups])
    scores, schedule = random_scores(np.random.default_rng(0), graphs, n, True), Schedule(1e-5, 5)
    with ThreadPoolExecutor(3) as pool:
        shared = pairwise.marginals(graphs, scores, schedule._replace(n_threads=3, map=on_threads))
    assert max(n_parts) == 3
    assert_array_equal(shared.nodes, pairwise.marginals(graphs, scores, schedule).nodes)


@pytest.mark.parametrize("size", [0, 1, 2, 1000])
def test_keys_are_sorted_and_numbered_as_numpy_would(size):
    keys = np.random.default_rng(size).integers(300, size=size)
    starts, order = sort_by(keys, 300)
    assert_array_equal(order, keys.argsort(kind="stable"))
    assert_array_equal(starts, keys[order].searchsorted(range(301)))
    firsts, numbers = distinct((keys << 50).view(np.uint64))
    assert_array_equal(firsts, np.sort(np.unique(keys, return_index=True)[1]))
    assert_array_equal(keys[firsts][numbers], keys)


@pytest.mark.parametrize("seed", range(20))
def test_each_node_takes_the_least_colour_that_it_may(seed):
    rng = np.random.default_rng(seed)
    pairs = rng.permuted(rng.permutation(list(combinations(range(7), 2))), axis=1)
    edges = pairs[: 21 - seed].astype(np.intp)
    n_rising = min(seed % 4 * 3, len(edges))
    colours = colour(7, edges, n_rising)
    for node in range(7):
        taken = {colours[min(edge)] for edge in edges if max(edge) == node}
        below = [colours[min(edge)] for edge in edges[:n_rising] if max(edge) == node]
        assert colours[node] == min(set(range(max(below, default=0), 7)) - taken)
