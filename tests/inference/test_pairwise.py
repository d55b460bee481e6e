"""Pairwise message passing against enumeration, finite differences and a generic optimizer."""

from collections import namedtuple
from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp, xlogy

from skcrf.features import grid_graph
from skcrf.inference import pairwise
from skcrf.inference.pairwise import Schedule, Scores
from skcrf.inference.pairwise.graphs import Graphs

Counts = namedtuple("Counts", "log_partition nodes tables")
TIGHT = Schedule(1e-12, 20_000)
FOREST = [(3, 0), (0, 5), (1, 0), (5, 6), (2, 7)]  # node 4 is alone
LOOPY = [(0, 1), (2, 1), (2, 0), (2, 3), (3, 0), (4, 3), (4, 5), (6, 7)]  # a tail, and a tree
both_tables = pytest.mark.parametrize("is_potts", [False, True])


def scores(edges, is_potts, scale=1.0, seed=0, n_nodes=8, n_labels=3):
    rng = np.random.default_rng(seed)
    shape = (len(edges),) if is_potts else (len(edges), n_labels, n_labels)
    unary, tables = rng.normal(size=(n_nodes, n_labels)), rng.normal(size=shape)
    return Graphs([0, n_nodes], edges), scale * unary, scale * tables


def enumerated(edges, unary, tables):
    """Return log Z, the marginals of nodes and of edges, and the best labelling."""
    n_nodes, n = unary.shape
    full = tables if tables.ndim == 3 else tables[:, None, None] * np.eye(n)
    ys = np.array(list(product(range(n), repeat=n_nodes)))
    first, second = ys[:, np.transpose(edges)].swapaxes(0, 1)
    totals = unary[range(n_nodes), ys].sum(1) + full[range(len(edges)), first, second].sum(1)
    p, one_hot = np.exp(totals - logsumexp(totals)), np.eye(n)
    pairs = np.einsum("y,yei,yej->eij", p, one_hot[first], one_hot[second])
    pairs = pairs if tables.ndim == 3 else np.einsum("eii->e", pairs)
    return logsumexp(totals), np.tensordot(p, one_hot[ys], 1), pairs, ys[totals.argmax()]


def plain(unary, tables):
    return Scores(unary, tables, np.zeros(unary.shape[1]))


def counts_of(graphs, unary, tables, messages=None):
    weights = np.ones(graphs.n_graphs)
    counts = pairwise.expected_counts(graphs, plain(unary, tables), TIGHT, weights, messages)
    assert counts.has_converged.all()
    return Counts(counts.log_partition, *counts.gradient[:2])


@both_tables
@pytest.mark.parametrize("scale", [1, 100, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_forests_are_exact(is_potts, scale, seed):
    graphs, unary, tables = scores(FOREST, is_potts, scale, seed)
    unary[0, 1] = -np.inf
    *expected, best = enumerated(FOREST, unary, tables)
    for found, wanted in zip(counts_of(graphs, unary, tables), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-9)
    assert_array_equal(pairwise.decode(graphs, plain(unary, tables), Schedule(0, 1)).labels, best)


def test_tied_labels_decode_to_one_best_labelling():
    labels, _ = pairwise.decode(
        Graphs([0, 2], [(0, 1)]), plain(np.zeros((2, 2)), -np.ones(1)), TIGHT
    )
    assert sorted(labels) == [0, 1]


@both_tables
@pytest.mark.parametrize("scale", [0.3, 3])
def test_cycles_get_an_upper_bound_and_trees_beside_them_stay_exact(is_potts, scale):
    graphs, unary, tables = scores(LOOPY, is_potts, scale)
    log_z, nodes, _, best = enumerated(LOOPY, unary, tables)
    counts, labels = (
        counts_of(graphs, unary, tables),
        pairwise.decode(graphs, plain(unary, tables), TIGHT),
    )
    assert log_z < counts.log_partition[0] < log_z + 1.5
    assert_allclose(counts.nodes[6:], nodes[6:], atol=1e-12)
    assert_array_equal(labels.labels, [*counts.nodes[:6].argmax(axis=1), *best[6:]])


@pytest.mark.parametrize("seed", range(5))
def test_appearances_are_those_of_a_mixture_of_forests(seed):
    edges = np.random.default_rng(seed).permutation(list(combinations(range(7), 2)))[: 6 + 3 * seed]
    appearance = Graphs([0, 7], edges).appearance
    for size in range(2, 8):
        for nodes in combinations(range(7), size):
            assert appearance[np.isin(edges, nodes).all(axis=1)].sum() <= size - 1 + 1e-12


def test_cycles_maximize_the_stated_objective():
    edges = np.array(LOOPY[:5])
    graphs, unary, tables = scores(edges, False, 0.5, n_nodes=4, n_labels=2)

    def cells(x):  # from each node's p(1), and each edge's p(1, 1)
        (a, b), both = x[edges.T], x[4:]
        return np.stack([1 - a - b + both, b - both, a - both, both], axis=1)

    def loss(x):
        nodes, pairs = np.stack([1 - x[:4], x[:4]], axis=1).clip(0), cells(x).clip(0)
        entropies = -xlogy(nodes, nodes).sum(axis=1)
        information = entropies[edges].sum(axis=1) + xlogy(pairs, pairs).sum(axis=1)
        score = np.vdot(nodes, unary) + np.vdot(pairs, tables)
        return graphs.appearance @ information - entropies.sum() - score

    positive = {"type": "ineq", "fun": lambda x: cells(x).ravel()}
    best = minimize(loss, [0.5] * 4 + [0.25] * 5, constraints=positive, tol=1e-13)
    counts = counts_of(graphs, unary, tables)
    assert_allclose(counts.log_partition, -best.fun, atol=1e-8)
    assert_allclose(counts.nodes[:, 1], best.x[:4], atol=1e-4)


@both_tables
def test_counts_are_the_gradient_on_cycles(is_potts):
    graphs, unary, tables = scores(LOOPY, is_potts)
    counts, (_, du, dt) = counts_of(graphs, unary, tables), scores(LOOPY, is_potts, 1e-5, seed=1)
    up, down = (counts_of(graphs, unary + s * du, tables + s * dt).log_partition for s in (1, -1))
    slope = np.vdot(counts.nodes, du) + np.vdot(counts.tables, dt)
    assert_allclose((up - down) / 2, slope, rtol=1e-6)


def test_the_start_the_direction_and_the_numbering_do_not_matter():
    graphs, unary, tables = scores(LOOPY, False, 2)
    expected, rng = counts_of(graphs, unary, tables), np.random.default_rng(0)
    warm = counts_of(graphs, unary, tables, -9 * rng.random((16, 3)))
    assert_allclose(warm.nodes, expected.nodes, atol=1e-9)
    new = rng.permutation(8)
    turned = Graphs([0, 8], new[np.array(LOOPY)][::-1, ::-1])
    found = counts_of(turned, unary[new.argsort()], tables[::-1].swapaxes(1, 2))
    assert_allclose(found.nodes[new], expected.nodes, atol=1e-9)


def test_edges_of_one_kind_share_a_table():
    graphs, unary, tables = scores(LOOPY, False)
    kinds = np.arange(8) % 2
    shared = Graphs([0, 8], LOOPY, kinds)
    assert len(shared.edge_of_table) < 8
    found = counts_of(shared, unary, tables[kinds[shared.edge_of_table]])
    assert_allclose(found.nodes, counts_of(graphs, unary, tables[kinds]).nodes, atol=1e-12)


@both_tables
@pytest.mark.parametrize("scale", [1e3, 1e20, 1e250])
def test_huge_scores_give_probabilities(is_potts, scale):
    graphs, *huge = scores(LOOPY, is_potts, scale)
    nodes, _ = pairwise.marginals(graphs, plain(*huge), Schedule())
    assert_allclose(nodes.sum(axis=1), 1, rtol=1e-12)


@pytest.mark.parametrize("edges", [[(0, 4)], [(-1, 0)], [(1, 1)], [(1, 2)], [(2, 3), (0, 1)]])
def test_bad_edges_never_reach_the_kernel(edges):
    with pytest.raises(ValueError, match="two nodes of one graph"):
        Graphs([0, 2, 4], edges)


@pytest.mark.parametrize("offsets", [[1, 2], [0, 2, 1]])
def test_bad_offsets_never_reach_the_kernel(offsets):
    with pytest.raises(ValueError, match="offsets must rise from 0"):
        Graphs(offsets, [])


@pytest.mark.parametrize("name", ["unary", "tables", "rewards", "weights", "messages"])
def test_bad_shapes_never_reach_the_kernel(name):
    graphs, unary, tables = scores(LOOPY, False)
    given = plain(unary, tables)._asdict() | {"weights": np.ones(1), "messages": np.zeros((16, 3))}
    given[name] = given[name][1:]
    *parts, weights, messages = given.values()
    with pytest.raises(ValueError, match=f"{name} must have a shape"):
        pairwise.expected_counts(graphs, Scores(*parts), TIGHT, weights, messages)


@pytest.mark.parametrize("name", Scores._fields)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_scores_that_are_not_finite_are_refused(name, value):
    graphs, unary, tables = scores(LOOPY, False)
    bad = plain(unary, tables)
    getattr(bad, name)[1] = value  # For a node, that is all its labels.
    with pytest.raises(ValueError, match="must be finite"):
        pairwise.marginals(graphs, bad, TIGHT)


def test_the_default_schedule_outlasts_strong_coupling():
    grid, coupling = grid_graph(np.zeros((12, 12))), 4.0
    graphs = Graphs([0, grid.n_nodes], grid.edges)
    unary = 10 * np.random.default_rng(1).normal(size=(grid.n_nodes, 2))
    scores = graphs, plain(unary, np.full(grid.n_edges, coupling))

    # With two labels a message is one number, its log odds, and its update has a closed form.
    senders, receivers = np.r_[grid.edges, grid.edges[:, ::-1]].T
    appearance, messages = np.tile(graphs.appearance, 2), np.zeros(len(senders))
    bond = coupling / appearance
    for _ in range(5000):
        odds = unary[:, 1] - unary[:, 0] + np.bincount(receivers, appearance * messages)
        cavity = odds[senders] - np.roll(messages, grid.n_edges)
        messages += 0.9 * (np.logaddexp(cavity + bond, 0) - np.logaddexp(cavity, bond) - messages)
    found = pairwise.marginals(*scores, Schedule())
    assert found.has_converged.all()
    assert_allclose(found.nodes[:, 1], 1 / (1 + np.exp(-odds)), rtol=0, atol=1e-4)
    assert not pairwise.marginals(*scores, Schedule(max_sweeps=2)).has_converged.any()
