"""The maximum flow and its moves, against enumeration and SciPy's flow."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from skcrf.inference.factor_graph.cuts import best_labels, cuts_apply


def scores(unary, edges, tables, labels):
    """Score each row of labels."""
    joint = tables[np.arange(len(edges)), labels[..., edges[:, 0]], labels[..., edges[:, 1]]]
    return unary[np.arange(len(unary)), labels].sum(axis=-1) + joint.sum(axis=-1)


def random_edges(rng, n_nodes, n_edges):
    tails = rng.integers(n_nodes, size=n_edges)
    return np.c_[tails, (tails + rng.integers(1, min(n_nodes, 30), n_edges)) % n_nodes]


@pytest.mark.parametrize("n_hubs", [0, 2, 7])
@pytest.mark.parametrize("seed", range(20))
def test_a_cut_costs_as_much_as_the_maximum_flow(seed, n_hubs):
    rng, n = np.random.default_rng(seed), 600
    edges = random_edges(rng, n, rng.integers(n, 5 * n))
    spokes = np.array(list(product(range(n_hubs), range(n_hubs, n))), dtype=int).reshape(-1, 2)
    edges = np.r_[edges[:: 1 + seed * n_hubs], spokes[rng.random(len(spokes)) < 0.7]]
    costs = rng.integers(0, 30, (n, 2)) * (rng.random((n, 1)) < rng.random())
    arcs = rng.integers(0, 8, (len(edges), 2))
    tables = np.zeros((len(edges), 2, 2))
    tables[:, 0, 1], tables[:, 1, 0] = -arcs.T
    labels, report = best_labels(-costs, edges, tables)
    tails = np.r_[edges[:, 0], edges[:, 1], np.full(n, n), np.arange(n)].astype(np.int32)
    heads = np.r_[edges[:, 1], edges[:, 0], np.arange(n), np.full(n, n + 1)].astype(np.int32)
    capacity = np.r_[*arcs.T, costs[:, 1], costs[:, 0]].astype(np.int32)
    network = csr_array((capacity, (tails, heads)), shape=(n + 2, n + 2))
    flow = maximum_flow(network, n, n + 1).flow_value
    assert scores(-costs, edges, tables, labels) == report.lower_bound == -flow


def test_forbidden_labels_and_pairs():
    outcomes, every = set(), np.array(list(product(range(2), repeat=7)))
    for seed in range(150):
        rng = np.random.default_rng(seed)
        edges, unary = random_edges(rng, 7, 12), rng.normal(size=(7, 2))
        tables = np.eye(2) * rng.random((12, 1, 1)) + rng.normal(size=(12, 2, 1))
        unary[rng.random(unary.shape) < 0.15] = -np.inf
        tables[(rng.random(tables.shape) < 0.3) & (np.eye(2) == 0)] = -np.inf
        best = scores(unary, edges, tables, every).max()
        outcomes.add(best == -np.inf)
        if best == -np.inf:
            with pytest.raises(ValueError, match="impossible"):
                best_labels(unary, edges, tables)
        else:
            found = scores(unary, edges, tables, best_labels(unary, edges, tables)[0])
            assert found == pytest.approx(best, abs=1e-12)
    assert outcomes == {True, False}


@pytest.mark.parametrize("form", ["weights", "shared table", "tables"])
@pytest.mark.parametrize("seed", range(8))
def test_moves_with_reused_flows_are_those_that_enumeration_makes(seed, form):
    rng, n = np.random.default_rng(seed), 10
    edges, unary, weights = random_edges(rng, n, 20), rng.normal(size=(n, 4)), rng.random(20)
    unary[:, 1:][rng.random((n, 3)) < 0.1] = -np.inf
    table = -0.3 * np.abs(np.arange(4) - np.arange(4)[:, None]) + rng.normal(size=4) / 5
    each = weights[:, None, None]
    arguments, tables = {
        "weights": ([weights], each * np.eye(4)),
        "shared table": ([table[None], np.zeros(20, int)], table),
        "tables": ([each * table], each * table),
    }[form]
    tables, expected = np.broadcast_to(tables, (20, 4, 4)), unary.argmax(axis=1)
    switches = np.array(list(product([False, True], repeat=n)))
    for alpha in list(range(4)) * 6:
        moves = np.where(switches, alpha, expected)
        expected = moves[scores(unary, edges, tables, moves).argmax()]
    labels, report = best_labels(unary, edges, *arguments)
    assert labels.tolist() == expected.tolist()
    assert report.converged and not report.exact
    assert report.lower_bound == pytest.approx(scores(unary, edges, tables, labels), abs=1e-12)


@pytest.mark.parametrize("excess", [-1e-3, 1e-3])
def test_a_cut_is_decided_far_below_32_bits(excess):
    unary = np.array([[1e12, 0], [0, 1e12 + excess]])
    assert best_labels(unary, np.array([[0, 1]]), np.array([1e13]))[0].tolist() == [excess > 0] * 2


@pytest.mark.parametrize(("n_nodes", "n_labels"), list(product([1, 3], [1, 2, 3])))
def test_no_edges(n_nodes, n_labels):
    unary = np.random.default_rng(0).normal(size=(n_nodes, n_labels))
    labels, _ = best_labels(unary, np.zeros((0, 2), dtype=int), np.ones(0))
    assert labels.tolist() == unary.argmax(axis=1).tolist()


@pytest.mark.parametrize(
    "wrong",
    [
        {"edges": np.array([[0, 3]])},
        {"edges": np.array([[-1, 0]])},
        {"edges": np.array([[1, 1]])},
        {"pairs": -np.ones(3)},
        {"pairs": np.full(3, np.nan)},
        {"pairs": np.ones(2)},
        {"pairs": np.eye(2)},
        {"pairs": np.array([-np.eye(3)] * 3)},
        {"pairs": np.zeros((2, 3, 3))},
        {"pairs": np.zeros((2, 3, 3)), "which": np.array([2] * 3)},
        {"unary": np.full((3, 3), np.nan)},
        {"start": np.array([0, 1, 3])},
    ],
)
def test_the_kernel_sees_nothing_unchecked(wrong):
    edges = np.array(list(combinations(range(3), 2)))
    with pytest.raises(ValueError):
        best_labels(**{"unary": np.zeros((3, 3)), "edges": edges, "pairs": np.ones(3), **wrong})


def test_which_tables_are_metric():
    distance = np.abs(np.arange(4.0) - np.arange(4)[:, None])
    assert cuts_apply(-np.array([distance, np.minimum(distance, 2)]))
    assert not cuts_apply(-(distance[None] ** 2))
    assert not cuts_apply(np.array([np.eye(4), distance]))
