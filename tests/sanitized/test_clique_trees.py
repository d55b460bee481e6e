"""The compiled elimination and the passes over its tree, on random graphs."""

from concurrent.futures import CancelledError, ThreadPoolExecutor
from itertools import combinations
from threading import Event
from traceback import extract_tb

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf._utils.interrupts import stop_on
from skcrf.inference import FactorGraph
from skcrf.inference.factor_graph import methods
from skcrf.inference.factor_graph.triangulation import eliminate, triangulate_edges
from tests.inference.factor_graphs import Case, build, complete, same


def cliques_of(tree):
    """Return each clique's own variables and its separator."""
    members = tree.members.tolist()
    return [(members[a:b], members[b:c]) for a, b, c, _ in tree.bounds.tolist()]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("most_weight", [1, 5])
def test_the_order_is_min_fill(seed, most_weight):
    rng, left = np.random.default_rng(seed), set(range(25))
    edges = {pair for pair in combinations(range(25), 2) if rng.random() < 0.2}
    weights = rng.integers(1, most_weight + 1, 25).astype(float)
    repeated = np.array([*edges, *(pair[::-1] for pair in edges), (3, 3)])
    tree = eliminate(np.full(25, 2), repeated, weights, np.ones(25), "map", merge=False)

    def cost(v):
        return sum(weights[a] * weights[b] for a, b in fill(v))

    def fill(v):
        return set(combinations(sorted(neighbours(v)), 2)) - edges

    def neighbours(v):
        return {u for u in left if (min(u, v), max(u, v)) in edges}

    for [v], separator in cliques_of(tree):
        assert set(separator) == neighbours(v)
        assert cost(v) == min(map(cost, left))
        edges |= fill(v)
        left.remove(v)
    assert not left


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_a_tree_covers_the_edges_and_has_running_intersection(seed, merge):
    rng = np.random.default_rng(seed)
    sizes, edges = rng.integers(1, 4, 90), rng.integers(90, size=(30 * seed, 2))
    tree = triangulate_edges(sizes, edges, "marginals", np.inf, merge=merge)
    cliques = [{*own, *separator} for own, separator in cliques_of(tree)]
    assert sorted(v for own, _ in cliques_of(tree) for v in own) == list(range(90))
    assert tree.entries == sum(sizes[list(clique)].prod() for clique in cliques)
    for edge in edges[(sizes[edges] > 1).all(axis=1)]:
        assert any(clique.issuperset(edge) for clique in cliques)
    for c, (_, separator) in enumerate(cliques_of(tree)):
        parent = tree.bounds[c, 3]
        assert (parent > c and cliques[parent].issuperset(separator)) if separator else parent == -1


def test_an_edge_outside_the_graph_is_refused():
    with pytest.raises(ValueError, match="from 0 to 1"):
        triangulate_edges(np.array([2, 2]), np.array([[0, 2]]), "map", np.inf)


@pytest.mark.parametrize("seed", range(24))
def test_every_pass_agrees_with_enumeration(seed, instruction_set):
    rng = np.random.default_rng(seed)
    sizes = np.r_[rng.integers(1, 4, 6), 300 if seed % 4 == 0 else 2]  # A byte holds 256 rows.
    witness, factors = rng.integers(sizes), [([v], np.zeros(size)) for v, size in enumerate(sizes)]
    for _ in range(rng.integers(1, 10)):
        scope = rng.permutation(7)[: rng.integers(1, 5)]
        table = np.where(rng.random(sizes[scope]) < 0.2, -np.inf, rng.normal(size=sizes[scope]))
        table[tuple(witness[scope])] = 0
        factors.append((scope.tolist(), table))
    case = Case(factors, {v: witness[v] for v in range(7) if rng.random() < 0.2})
    assert case.ask("log_partition", "auto") == pytest.approx(case.log_z, abs=1e-10)
    assert case.score(case.ask("map", "auto")) == pytest.approx(case.best, abs=1e-10)
    assert np.isfinite(case.score(case.ask("sample", "auto", n_samples=20, random_state=0))).all()
    for scope, joint in case.ask("factor_marginals", "auto").items():
        assert_allclose(joint, case.marginal(scope), atol=1e-12, rtol=0)
    for v, single in case.ask("marginals", "auto", variables=[6, 0]).items():
        assert_allclose(single, case.marginal([v]), atol=1e-12, rtol=0)


@pytest.mark.parametrize("n_samples", [1, 5, 9, 10, 30_000])
def test_samples_follow_their_separators_whether_they_outnumber_them_or_not(n_samples):
    rng, factors = np.random.default_rng(0), []
    for scope in ([0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5], [1, 2, 6]):
        table = rng.normal(size=(3, 3, 3))
        factors.append((scope, np.where(np.indices(table.shape).sum(axis=0) % 3, -np.inf, table)))
    case, n_calls = Case(factors, {}), min(200, 30_000 // n_samples)
    draws = [
        case.graph.sample(n_samples, "elimination", random_state=rng).to_array()
        for _ in range(n_calls)
    ]
    shares = np.zeros((3,) * 7)
    np.add.at(shares, tuple(np.hstack(draws)), 1 / (n := n_calls * n_samples))
    expected = case.marginal(list(range(7)))
    assert (abs(shares - expected) <= 4 * np.sqrt(expected / n)).all()


@pytest.mark.parametrize("query", ["log_partition", "marginals", "factor_marginals", "map"])
def test_every_pass_reports_that_nothing_is_allowed(query):
    odd_loop = build([*complete(3, same(2)[::-1]), ([3], [0, 0])])
    with pytest.raises(ValueError, match="contradict each other"):
        getattr(odd_loop, query)()
    with pytest.raises(ValueError, match="contradict each other"):
        odd_loop.sample(3)


def test_a_message_that_cannot_be_allocated_is_a_memory_error(monkeypatch):
    monkeypatch.setattr(methods, "memory_limit", lambda: np.inf)
    graph = build(complete(49, np.eye(2)))  # The first message takes 2**51 bytes.
    with pytest.raises(MemoryError):
        graph.log_partition("elimination")
    known = dict.fromkeys(range(48), 0)
    expected = 48 * 47 / 2 + np.logaddexp(48, 0)
    assert graph.log_partition("elimination", known) == pytest.approx(expected, abs=1e-9)


def path(n_variables, table):
    graph = FactorGraph()
    graph.add_factors(np.arange(n_variables - 1)[:, None] + [0, 1], table)
    return graph


def long_way_to_the_sink(n_variables):
    graph = path(n_variables, np.eye(2))
    graph.add_factors([[0], [n_variables - 1]], np.eye(2))
    return graph


# Each does enough work in one place of a kernel, and too little before that, to look for a signal.
LONG_CALLS = {
    "Elimination.__init__": lambda: path(5000, np.eye(2)).log_partition(),
    "Elimination.run": lambda: path(1100, np.eye(2)).log_partition(),
    "Passes.score": lambda: build(complete(20, np.eye(2))).log_partition(),
    "Passes.sample": lambda: path(2, np.eye(2)).sample(1),
    "Domains.project": lambda: path(500, same(100)).marginals("mean_field"),
    "_flow.grow": lambda: long_way_to_the_sink(600_000).map(),
}


@pytest.mark.parametrize("place", LONG_CALLS)
def test_a_kernel_stops_when_its_thread_is_told_to(place):
    stopped = Event()
    stopped.set()
    with ThreadPoolExecutor(1, initializer=stop_on, initargs=[stopped]) as thread:
        error = thread.submit(LONG_CALLS[place]).exception()
    assert isinstance(error, CancelledError)
    assert any(frame.name.endswith(place) for frame in extract_tb(error.__traceback__))
