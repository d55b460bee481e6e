"""Elimination, groups and joint labellings on pairwise graphs, against enumeration."""

from itertools import combinations, product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from skcrf.features import grid_graph
from skcrf.inference import pairwise
from skcrf.inference.factor_graph import neighbourhoods, triangulation
from skcrf.inference.pairwise import Schedule, Scores, joint
from skcrf.inference.pairwise.graph_cuts import cut
from skcrf.inference.pairwise.graphs import Graphs
from skcrf.inference.pairwise.joint import decode_jointly
from skcrf.inference.pairwise.planning import Planner
from skcrf.inference.pairwise.scored import ScoredGraph
from tests.inference.test_pairwise import LOOPY, TIGHT, both_tables

GROUPS = [np.array(group) for group in ([0, 2, 5, 6], [1, 7], [2, 3, 7])]
with_and_without_groups = pytest.mark.parametrize("groups", [[], GROUPS], ids=["plain", "groups"])


def case(edges, groups, is_potts, n_labels=3, scale=1.0, seed=0, n_nodes=8):
    rng = np.random.default_rng(seed)
    table = () if is_potts else (n_labels, n_labels)
    shapes = (n_nodes, n_labels), (len(edges), *table), n_labels
    scores = Scores(*(scale * rng.normal(size=shape) for shape in shapes))
    return Graphs([0, n_nodes], edges, groups=[groups]), scores


def enumerated(graphs, scores):
    """Return log Z, its gradient and the best labelling, from each labelling's indicators."""
    n_nodes, n = scores.unary.shape
    ys = np.array(list(product(range(n), repeat=n_nodes)))
    nodes = np.eye(n)[ys]
    first, second = (nodes[:, ends] for ends in graphs.edges_of(0).T)
    pairs = np.einsum("yei,yei->ye" if scores.tables.ndim == 1 else "yei,yej->yeij", first, second)
    agreeing = sum((nodes[:, g].prod(axis=1) for g in graphs.groups[0]), np.zeros((len(ys), n)))
    totals = scores.unary[range(n_nodes), ys].sum(axis=1) + agreeing @ scores.rewards
    totals += pairs.reshape(len(ys), -1) @ scores.tables.ravel()
    p = np.exp(totals - logsumexp(totals))
    gradient = [np.tensordot(p, part, 1) for part in (nodes, pairs, agreeing)]
    return logsumexp(totals), gradient, ys[totals.argmax()]


def counts_of(graphs, scores, schedule=TIGHT):
    counts = pairwise.expected_counts(graphs, scores, schedule, np.ones(graphs.n_graphs))
    assert counts.has_converged.all()
    return counts


@both_tables
@with_and_without_groups
@pytest.mark.parametrize(("n_labels", "scale"), [(1, 1), (2, 1), (3, 1), (3, 2000)])
def test_elimination_is_exact(is_potts, groups, n_labels, scale, instruction_set):
    graphs, scores = case([*LOOPY, (1, 0)], groups, is_potts, n_labels, scale)
    scores.unary[2, 1:2] = -np.inf
    log_z, gradient, best = enumerated(graphs, scores)
    factor_graph = ScoredGraph(graphs, scores, 0).to_factor_graph()
    assert factor_graph.log_partition() == pytest.approx(log_z, rel=1e-12)
    assert_array_equal(decode_jointly(graphs, scores, Planner(n_labels), TIGHT).labels, best)
    assert Planner(n_labels).plan(graphs) == []
    counts = counts_of(graphs, scores, Schedule(0, 1))
    assert_allclose(counts.log_partition, log_z, rtol=1e-12)
    for found, expected in zip(counts.gradient, gradient, strict=True):
        assert_allclose(found, expected, atol=1e-9)
    assert_allclose(pairwise.marginals(graphs, scores, TIGHT).nodes, gradient[0], atol=1e-9)
    assert_array_equal(pairwise.decode_exactly(graphs, scores), best)


def test_a_batch_may_mix_planned_graphs_forests_and_wide_graphs():
    edge_lists = [LOOPY, [(0, 1), (5, 1)], list(combinations(range(8), 2)), LOOPY]
    cases = [case(edges, [], False, seed=seed) for seed, edges in enumerate(edge_lists)]
    edges = np.vstack([np.add(edges, 8 * at) for at, edges in enumerate(edge_lists)])
    graphs, weights = Graphs(range(0, 33, 8), edges), np.array([1, 2, 3, 0.5])
    assert Planner(3, per_node=50).plan(graphs) == [2]
    assert graphs.is_planned.tolist() == [True, False, False, True]
    unary, tables, _ = map(np.concatenate, zip(*(scores for _, scores in cases), strict=True))
    found = pairwise.expected_counts(graphs, Scores(unary, tables, np.zeros(3)), TIGHT, weights)
    for one, _ in cases:
        Planner(3, per_node=50).plan(one)
    alone = [counts_of(*one) for one in cases]
    assert_allclose(found.log_partition, [one.log_partition[0] for one in alone], rtol=1e-12)
    for part in range(2):
        expected = [w * one.gradient[part] for w, one in zip(weights, alone, strict=True)]
        assert_allclose(found.gradient[part], np.concatenate(expected), atol=1e-10)


@both_tables
def test_graphs_that_differ_are_eliminated_together(is_potts):
    shapes = [(LOOPY, GROUPS, 8), ([], [], 2), ([(0, 1)], [np.arange(5)], 6), (LOOPY, [], 9)]
    shapes += [(LOOPY, GROUPS, 8), ([], [np.array([0, 2])], 3)]
    cases = [case(e, g, is_potts, seed=i, n_nodes=n) for i, (e, g, n) in enumerate(shapes)]
    offsets, rewards = np.cumsum([0, *(n for *_, n in shapes)]), cases[0][1].rewards
    edges = np.vstack([one.edges_of(0) + offsets[i] for i, (one, _) in enumerate(cases)])
    graphs = Graphs(offsets, edges, groups=[groups for _, groups, _ in shapes])
    unary, tables, _ = map(np.concatenate, zip(*(scores for _, scores in cases), strict=True))
    scores, weights = Scores(unary, tables, rewards), np.array([1, 2, 0, 0.5, 3, 1])
    assert Planner(3).plan(graphs) == []
    log_z, gradients, best = zip(
        *(enumerated(one, own._replace(rewards=rewards)) for one, own in cases), strict=True
    )
    found = pairwise.expected_counts(graphs, scores, TIGHT, weights)
    assert_allclose(found.log_partition, log_z, rtol=1e-12)
    for part, join in enumerate([np.concatenate, np.concatenate, sum]):
        expected = join([w * one[part] for w, one in zip(weights, gradients, strict=True)])
        assert_allclose(found.gradient[part], expected, atol=1e-10)
    assert_array_equal(pairwise.decode_exactly(graphs, scores), np.concatenate(best))


@pytest.mark.parametrize("n", [50, 500])
def test_the_tables_grow_linearly_with_a_group(n):
    assert Planner(3, per_node=70).plan(Graphs([0, n], [], groups=[[np.arange(n)]])) == []


def test_a_long_strip_is_narrow_and_a_photograph_is_given_up_on_a_part(monkeypatch):
    strip, photograph = (
        Graphs([0, 12_000], grid_graph(np.zeros((height, 12_000 // height))).edges)
        for height in (3, 100)
    )
    assert Planner(2).plan(strip) == []
    tried, eliminate = [], triangulation.eliminate
    monkeypatch.setattr(
        triangulation, "eliminate", lambda s, *a, **k: tried.append(len(s)) or eliminate(s, *a, **k)
    )
    assert Planner(2).plan(photograph) == [0]
    assert max(tried) < 3000


@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize("seed", range(3))
def test_the_messages_of_a_group_are_exact_at_full_appearance(seed, scale):
    graphs, scores = case([], [np.array([0, 2, 3, 6, 7])], True, scale=scale, seed=seed)
    graphs.group_appearance[:] = 1
    scores.unary[2, 1] = -np.inf
    log_z, gradient, _ = enumerated(graphs, scores)
    counts = counts_of(graphs, scores)
    assert_allclose(counts.log_partition, log_z, rtol=1e-10)
    for found, expected in zip(counts.gradient, gradient, strict=True):
        assert_allclose(found, expected, atol=1e-9)


@both_tables
@pytest.mark.parametrize("seed", range(3))
def test_reweighted_groups_have_one_answer_which_is_the_gradient(is_potts, seed):
    graphs, scores = case(LOOPY, GROUPS, is_potts, scale=2, seed=seed)
    counts, (_, step) = counts_of(graphs, scores), case(LOOPY, GROUPS, is_potts, scale=1e-5, seed=9)
    up, down = (counts_of(graphs, Scores(*map(way, scores, step))) for way in (np.add, np.subtract))
    slope = sum(map(np.vdot, counts.gradient, step))
    assert_allclose((up.log_partition - down.log_partition) / 2, slope, rtol=1e-5)
    start = -9 * np.random.default_rng(0).random(graphs.new_messages(3).shape)
    other = pairwise.expected_counts(graphs, scores, TIGHT, np.ones(1), start)
    assert_allclose(other.gradient.unary, counts.gradient.unary, atol=1e-8)


def test_large_groups_on_a_grid_settle():
    blocks = np.arange(256).reshape(4, 4, 4, 4).swapaxes(1, 2).reshape(16, 16)
    graphs, scores = case(grid_graph(np.zeros((16, 16))).edges, list(blocks), True, 2, n_nodes=256)
    scores = Scores(scores.unary / 2, np.ones(480), np.full(2, 2.0))
    assert pairwise.marginals(graphs, scores, Schedule(max_sweeps=2000)).has_converged.all()


@with_and_without_groups
@pytest.mark.parametrize("seed", range(10))
def test_a_cut_finds_the_best_of_two_labels(groups, seed):
    graphs, (unary, tables, rewards) = case(LOOPY, groups, True, n_labels=2, seed=seed)
    unary[4, seed % 2] = -np.inf
    scores = Scores(unary, abs(tables) / 2, 2 * abs(rewards))
    assert_array_equal(cut(ScoredGraph(graphs, scores, 0)), enumerated(graphs, scores)[2])


@pytest.mark.parametrize(("n_labels", "is_potts"), [(2, True), (2, False), (3, True)])
def test_cuts_allow_for_a_few_edges_that_repel(n_labels, is_potts):
    edges, n_best, n_best_without = grid_graph(np.zeros((2, 4))).edges, 0, 0
    for seed in range(30):
        graphs, (unary, noise, rewards) = case(edges, [], is_potts, n_labels, 2, seed)
        potts = np.where(np.arange(10) == seed % 10, -0.85, 1)
        if is_potts:
            tables, attraction = potts, potts.clip(0)
        else:
            ends = noise[:, 0, :, None] + noise[:, 1, None, :]
            tables, attraction = (
                p[:, None, None] * np.eye(2) + ends for p in (potts, potts.clip(0))
            )
        found, without = (
            cut(ScoredGraph(graphs, Scores(unary, t, rewards), 0)) for t in (tables, attraction)
        )
        best = enumerated(graphs, Scores(unary, tables, rewards))[2]
        n_best += np.array_equal(found, best)
        n_best_without += np.array_equal(without, best)
    assert n_best > max(n_best_without, 26)
    assert cut(ScoredGraph(graphs, Scores(unary, -tables, rewards), 0)) is None


@pytest.mark.parametrize(
    ("n_labels", "repelling", "seed"), [(2, 0.15, 34), (3, 0, 88), (3, 0.15, 26)]
)
def test_cuts_that_get_stuck_start_again_from_the_plain_labels(n_labels, repelling, seed):
    graphs = Graphs([0, 144], grid_graph(np.zeros((12, 12))).edges)
    rng = np.random.default_rng(seed)
    potts = rng.uniform(1, 3, 264) * np.where(rng.random(264) < repelling, -0.3, 1)
    scores = Scores(3 * rng.normal(size=(144, n_labels)), potts, np.zeros(n_labels))
    scored, plain = ScoredGraph(graphs, scores, 0), pairwise.decode(graphs, scores, TIGHT).labels
    found = decode_jointly(graphs, scores, Planner(n_labels, per_node=1), TIGHT)
    assert scored.score(cut(scored)) < scored.score(plain) <= scored.score(found.labels)
    assert found.has_converged.all()


@both_tables
@with_and_without_groups
@pytest.mark.parametrize("scale", [1, 1e150])
def test_a_search_finds_the_best_of_a_small_graph(is_potts, groups, scale):
    for seed in range(5):
        graphs, scores = case(list(combinations(range(8), 2)), groups, is_potts, 3, scale, seed)
        scores.unary[2, 1] = -np.inf
        found, is_proven = joint.search(ScoredGraph(graphs, scores, 0), np.zeros(8, int))
        assert_array_equal(found, enumerated(graphs, scores)[2])
        assert not is_proven


@pytest.mark.parametrize("n_edges", range(3))
def test_a_search_takes_groups_with_hardly_an_edge(n_edges):
    graphs, scores = case(LOOPY[:n_edges], [*GROUPS, np.arange(8)], True)
    found, _ = joint.search(ScoredGraph(graphs, scores, 0), np.zeros(8, int))
    assert_array_equal(found, enumerated(graphs, scores)[2])


@both_tables
@pytest.mark.parametrize("seed", range(5))
def test_an_expansion_is_the_best_switch_where_all_attracts(is_potts, seed, monkeypatch):
    graphs, (unary, tables, rewards) = case(LOOPY, GROUPS, True, seed=seed)
    tables = abs(tables) if is_potts else abs(tables)[:, None, None] * np.eye(3)
    scored = ScoredGraph(graphs, Scores(unary, tables / 3, 2 * abs(rewards)), 0)
    monkeypatch.setattr(joint, "MAX_NEIGHBOURHOODS", 0)
    found = joint.search(scored, np.arange(8) % 3)[0]
    for alpha in range(3):
        only = np.where((np.c_[found] == range(3)) | (np.arange(3) == alpha), unary, -np.inf)
        assert_array_equal(enumerated(graphs, scored.scores._replace(unary=only))[2], found)


@both_tables
def test_a_search_of_a_frustrated_grid_comes_close_to_the_best(is_potts):
    graphs, scores = case(grid_graph(np.zeros((9, 9))).edges, [], is_potts, n_nodes=81)
    scored, plain = ScoredGraph(graphs, scores, 0), pairwise.decode(graphs, scores, TIGHT).labels
    found = decode_jointly(graphs, scores, Planner(3, per_node=10), TIGHT)
    best = scored.to_factor_graph().map().diagnostics.lower_bound
    assert not found.has_converged.any()
    assert -1e-9 < best - scored.score(found.labels) < (best - scored.score(plain)) / 10


def test_the_kernels_get_their_indices_where_default_integers_have_32_bits(monkeypatch):
    """That is so on Windows, before NumPy 2."""

    def narrowed(make):
        def made(*args, **options):
            array = make(*args, **options)
            is_default = not options and all(isinstance(arg, int | list) for arg in args)
            return array.astype(np.int32) if is_default and array.dtype == int else array

        return made

    makers = {name: narrowed(getattr(np, name)) for name in ("arange", "array", "full", "repeat")}
    names = "elimination", "graph_cuts", "graphs", "groups", "joint", "planning", "scored"
    for module in neighbourhoods, *(getattr(pairwise, name) for name in names):
        monkeypatch.setattr(module, "np", SimpleNamespace(**vars(np) | makers))
    graphs, scores = case(LOOPY, GROUPS, False)
    for planner in (Planner(3), Planner(3, per_node=1)):
        found = decode_jointly(graphs, scores, planner, TIGHT)
        assert_array_equal(found.labels, enumerated(graphs, scores)[2])


@pytest.mark.parametrize("group", [[0], [0, 2], [-1, 0], [1, 0], [1, 1]])
def test_bad_groups_never_reach_the_kernel(group):
    with pytest.raises(ValueError, match="two or more nodes of its graph"):
        Graphs([0, 2, 4], [], groups=[[np.array(group)], []])


def test_a_plan_for_other_labels_never_reaches_the_kernel():
    graphs, scores = case(LOOPY, [], False, n_labels=2)
    assert Planner(3).plan(graphs) == []
    with pytest.raises(ValueError, match="the 3 labels that were planned for"):
        pairwise.decode_exactly(graphs, scores)
