"""Random scores through the kernels of chains and graphs, at sizes around each vector's width."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf import Graph, GraphCRFClassifier
from skcrf._models.linear import LinearMap, Pattern, Tabled, TokenFeatures
from skcrf._models.weights import SparseRows
from skcrf.inference import chain
from skcrf.inference.chain._lanes import subtract_paths
from skcrf.inference.chain._training import counts_in_lanes

N_LABELS = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33]


def rows(rng, n_rows, n_columns):
    """Return compressed sparse rows that owe nothing to SciPy."""
    indptr = np.r_[0, rng.integers(1, 4, n_rows).cumsum()]
    indices, data = rng.integers(n_columns, size=indptr[-1]), rng.normal(size=indptr[-1])
    return SimpleNamespace(indptr=indptr, indices=indices, data=data, shape=(n_rows, n_columns))


def random_chains(rng, n, kind):
    offsets = np.r_[0, rng.permutation([0, 1, 2, 3, rng.integers(4, 20)]).cumsum()]
    scale = rng.choice([1, 1000])  # Large scores take the kernels that work in log space.

    def scores(*shape, label_axes):
        is_forbidden = rng.random(shape) < 0.2
        is_forbidden[(..., *[0] * label_axes)] = False
        return np.where(is_forbidden, -np.inf, scale * rng.normal(size=shape))

    steps = chain.Transitions(scores(*offsets[-1:].tolist() * ("step" in kind), n, n, label_axes=2))
    if "triples" in kind:
        steps = replace(steps, triples=scores(n, n, n, label_axes=3))
    if "edges" in kind:
        tables = chain.StepTables(rows(rng, 3, n * n))
        steps = replace(steps, mixing=rows(rng, offsets[-1], 3), tables=tables)
    return scores(offsets[-1], n, label_axes=1), offsets, steps


@pytest.mark.parametrize("kind", ["shared", "step", "edges", "triples", "triples, edges, step"])
def test_the_queries_on_chains_agree(kind, instruction_set):
    for n in N_LABELS:
        unary, offsets, _ = scores = random_chains(np.random.default_rng([n, len(kind)]), n, kind)
        log_z, nodes = chain.log_partition(*scores), chain.node_marginals(*scores)
        assert_allclose(nodes.sum(axis=1), 1, rtol=1e-8)
        assert_allclose(chain.expected_counts(*scores).nodes, nodes, atol=1e-8)
        later = np.setdiff1d(range(len(unary)), offsets)
        assert_allclose(chain.edge_marginals(*scores).sum(axis=1)[later], nodes[later], atol=1e-8)

        best = chain.viterbi(*scores)
        assert_allclose([paths.scores[0] for paths in chain.nbest(*scores, 3)], best.scores)
        assert (chain.entropy(*scores) >= log_z - best.scores - 1e-8).all()
        assert np.take_along_axis(nodes, chain.sample(*scores, 3, rng=0), axis=1).all()

        whole = [[(0, length, [True] * n)] if length else [] for length in np.diff(offsets)]
        found = chain.span_probabilities(*scores, whole, np.ones((n, n), dtype=bool))
        assert_allclose(np.concatenate(found), 1, rtol=1e-8)


@pytest.mark.parametrize("kind", ["plain", "edges", "triples", "triples, edges"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lanes_agree_with_single_chains(dtype, kind, instruction_set):
    for n in N_LABELS:
        if kind != "plain" and n > 20:
            continue
        rng = np.random.default_rng(n)
        offsets = np.r_[0, rng.integers(0, rng.choice([3, 90]), 40).cumsum()]
        unary = (rng.choice([1, 30]) * rng.normal(size=(offsets[-1], n))).astype(dtype)
        steps = chain.Transitions(9 * rng.normal(size=(n, n)))
        if "triples" in kind:
            steps = replace(steps, triples=rng.normal(size=(n, n, n)))
        if "edges" in kind:
            tables = chain.StepTables(SparseRows.of_array(rng.normal(size=(3, n * n)).clip(0)))
            mixing = SparseRows.of_array(rng.normal(size=(len(unary), 3)).clip(0))
            steps = replace(steps, mixing=mixing, tables=tables)
        scores = unary, offsets, steps
        weights = np.ones(40)
        counts = counts_in_lanes(*scores, weights)
        assert_allclose(counts.nodes, chain.node_marginals(*scores), atol=1e-4)

        # The counts of a path are the expected ones of a lattice that has no other.
        path = rng.integers(n, size=len(unary))
        alone = np.where(np.eye(n, dtype=bool)[path], unary, -np.inf)
        of_path = chain.expected_counts(alone, offsets, steps)
        expected = [a - b for a, b in zip(counts, of_path, strict=True) if a is not None]
        subtract_paths(*scores, path, weights, counts)
        assert_allclose(counts.nodes.sum(axis=1), 0, atol=1e-4)
        for found, right in zip([a for a in counts if a is not None], expected, strict=True):
            assert_allclose(found, right, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_keep_within_rows_that_have_no_padding(dtype, instruction_set):
    for n in [*N_LABELS, 129]:
        pattern = Pattern(np.arange(3) * n, np.tile(np.arange(n, dtype=np.int32), 2), n, 1)
        listed = np.arange(3, dtype=np.int32), np.zeros(3, np.int32), None
        tabled = Tabled(np.arange(4), np.ones(3, np.int32), None)
        tokens = TokenFeatures(listed, tabled, np.zeros((3, 0)))
        scores = LinearMap(pattern, np.ones(2 * n), np.ones(n), dtype).scores(tokens)
        gradient = LinearMap(pattern, np.zeros(2 * n), np.zeros(n), dtype)
        gradient.add_gradient(tokens, scores)
        gradient.settle()
        assert_allclose(np.r_[gradient.weights, gradient.intercept], 9)


@pytest.mark.parametrize("owner", ["mixing", "tables"])
@pytest.mark.parametrize("part", ["indptr", "indices", "data", "shape"])
def test_damaged_edge_features_are_refused(owner, part):
    for damage in (
        lambda a: a[:-1],
        lambda a: a[None],
        lambda a: np.r_[a[:-1], -np.inf if part == "data" else -1],
        lambda a: np.r_[a[:-1], np.nan if part == "data" else 2**32],
        lambda a: a.astype(str),
        lambda a: None,
    ):
        unary, offsets, steps = random_chains(np.random.default_rng(0), 3, "edges")
        matrix = steps.mixing if owner == "mixing" else steps.tables.matrix
        setattr(matrix, part, damage(np.array(getattr(matrix, part))))
        with pytest.raises(ValueError, match=owner):
            chain.expected_counts(unary, offsets, steps)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_labels", [2, 3, 9])
@pytest.mark.parametrize("inference", ["auto", "trw"])
@pytest.mark.parametrize("pairwise", ["directed", "potts"])
def test_any_graph_gets_probabilities(pairwise, inference, n_labels):
    rng = np.random.default_rng(n_labels)

    def random_graph(n_nodes, n_edges, scale):
        edges = [rng.choice(n_nodes, 2, replace=False) for _ in range(n_edges)]
        nodes, on_edges = (scale * rng.normal(size=(n, 2)) for n in (n_nodes, n_edges))
        groups = [rng.choice(n_nodes, size) for size in range(n_edges % 5 + n_edges % 2)]
        return Graph(nodes, edges, on_edges, groups)

    sizes = [(1, 0), (2, 3), (9, 4), (5, 0), (10, 14)]
    y = [(np.arange(n_nodes) % n_labels).tolist() for n_nodes, _ in sizes]
    model = GraphCRFClassifier(pairwise=pairwise, inference=inference, max_iter=3, max_sweeps=50)
    model.fit([random_graph(*size, 1) for size in sizes], y)
    for scale in 1, 1e5:
        X = [random_graph(*size, scale) for size in sizes]
        assert list(map(len, model.predict(X))) == list(map(len, y))
        assert list(map(len, model.predict(X[:4], joint=True))) == list(map(len, y[:4]))
        assert_allclose(np.vstack(model.predict_proba(X)).sum(axis=1), 1, rtol=1e-8)
