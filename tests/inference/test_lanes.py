"""The kernel that steps many chains at once, in both precisions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcrf import _simd
from skcrf._models.weights import SparseRows
from skcrf.inference import chain
from skcrf.inference.chain import _training
from skcrf.inference.chain._training import counts_in_lanes
from tests.inference.enumeration import enumerate_marginals

pytestmark = [
    pytest.mark.usefixtures("instruction_set"),
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
]


@pytest.fixture
def redone(monkeypatch):
    """The lengths of the sequences that were left to the kernels for one chain."""
    lengths = []

    def spy(unary, offsets, steps, weights):
        lengths.extend(np.diff(offsets).tolist())
        return chain.expected_counts(unary, offsets, steps, weights=weights)

    monkeypatch.setattr(_training, "expected_counts", spy)
    return lengths


def random_chains(lengths, n, dtype, scale=1, forbidden=0):
    """Return the arguments of `counts_in_lanes`. Label 0 everywhere is always allowed."""
    rng, offsets = np.random.default_rng(n), np.r_[0, np.cumsum(lengths)]
    unary, pairs = (scale * rng.normal(size=(rows, n)) for rows in (offsets[-1], n))
    for scores in unary, pairs:
        scores[:, 1:][rng.random(scores[:, 1:].shape) < forbidden] = -np.inf
    return unary.astype(dtype), offsets, chain.Transitions(pairs), rng.uniform(0, 2, len(lengths))


def assert_counts(found, log_z, nodes, pairs, dtype, scale=1):
    rounding = 100 * np.finfo(dtype).eps * scale
    assert found.nodes.dtype == dtype
    assert_allclose(found.log_partition, log_z, rtol=rounding, atol=rounding)
    assert_allclose(found.nodes, nodes, rtol=0, atol=rounding)
    assert_allclose(found.pairs, pairs, rtol=rounding, atol=rounding)


@pytest.mark.parametrize("forbidden", [0, 0.4])
@pytest.mark.parametrize("scale", [1, 10, 40, 1000])
@pytest.mark.parametrize("n_labels", [1, 2, 5])
def test_equals_enumeration(n_labels, scale, forbidden, dtype, redone):
    lengths = np.random.default_rng(0).integers(5, size=40)
    unary, offsets, steps, weights = random_chains(lengths, n_labels, dtype, scale, forbidden)
    log_z, nodes, edges, _ = enumerate_marginals(unary.astype(float), offsets, steps)
    by_token = np.repeat(weights, lengths)
    found = counts_in_lanes(unary, offsets, steps, weights)
    pairs = np.tensordot(by_token, edges, axes=1)
    assert_counts(found, log_z, nodes * by_token[:, None], pairs, dtype, scale)
    assert scale > 1 or not redone


@pytest.mark.parametrize("n_labels", [3, 4, 7, 8, 9, 12, 13, 16, 17, 22, 33, 49, 131])
@pytest.mark.parametrize("lengths", [[70] * 17, range(40)], ids=["equal", "unequal"])
def test_equals_the_kernel_for_one_chain(lengths, n_labels, dtype, redone):
    *scores, weights = random_chains(lengths, n_labels, dtype, 2)
    found = counts_in_lanes(*scores, weights)
    assert_counts(found, *chain.expected_counts(*scores, weights=weights)[:3], dtype)
    assert not redone
    assert_array_equal(counts_in_lanes(*scores, weights).nodes, found.nodes)


@pytest.mark.parametrize("scale", [1, 12, 1000])
@pytest.mark.parametrize("n", [1, 2, 5, 13])
@pytest.mark.parametrize("kind", ["triples", "edges", "triples and edges"])
def test_richer_steps_equal_the_kernel_for_one_chain(kind, n, scale, dtype, redone):
    lengths = [*range(12)] * 4 + [70] * 16
    unary, offsets, steps, weights = random_chains(lengths, n, dtype, scale, forbidden=0.1)
    rng = np.random.default_rng(0)

    def sparse_rows(shape, size):
        return SparseRows.of_array(size * rng.normal(size=shape) * (rng.random(shape) < 0.5))

    if "triples" in kind:
        steps = replace(steps, triples=scale * rng.normal(size=(n, n, n)))
    if "edges" in kind:
        tables = chain.StepTables(sparse_rows((4, n * n), scale))
        steps = replace(steps, mixing=sparse_rows((len(unary), 4), 1), tables=tables)
    found = counts_in_lanes(unary, offsets, steps, weights)
    expected = chain.expected_counts(unary, offsets, steps, weights=weights)
    assert_counts(found, *expected[:3], dtype, scale)
    rounding = 100 * np.finfo(dtype).eps * scale
    for counts, exact in zip(found[3:], expected[3:], strict=True):
        assert (counts is None) == (exact is None)
        if exact is not None:
            assert_allclose(counts, exact, rtol=rounding, atol=rounding)
    assert scale > 1 or redone == ([] if dtype == np.float32 else lengths)


@pytest.mark.parametrize("gap", [2, 20, 200])
def test_a_path_that_underflows_and_then_wins_is_not_lost(gap, dtype, redone):
    """With no switching allowed, the second label falls far behind, and then overtakes."""
    unary = np.zeros((20, 100, 2), dtype)
    unary[7, :40, 0] = unary[7, 40:, 1] = gap
    steps = chain.Transitions(np.array([[0, -np.inf], [-np.inf, 0]]))
    found = counts_in_lanes(unary.reshape(-1, 2), np.arange(21) * 100, steps, np.ones(20))
    log_z, nodes = np.full(20, np.log(2)), np.full(unary.shape, 0.5)
    log_z[7], nodes[7] = 60 * gap, [0, 1]
    pairs = np.diag(nodes[:, 1:].sum(axis=(0, 1)))
    assert_counts(found, log_z, nodes.reshape(-1, 2), pairs, dtype)
    assert redone == ([] if gap == 2 and dtype == np.float64 else [100])


def test_a_sequence_far_longer_than_the_rest_is_not_given_a_lane(dtype, redone):
    *scores, weights = random_chains([3] * 20 + [500] + [4] * 20, 3, dtype)
    found = counts_in_lanes(*scores, weights)
    assert_counts(found, *chain.expected_counts(*scores, weights=weights)[:3], dtype)
    assert redone == ([] if _simd.lanes == 1 else [500])


def test_huge_weights_do_not_overflow(dtype):
    *scores, weights = random_chains([4] * 20, 3, dtype, 10)
    found = counts_in_lanes(*scores, weights * 1e35)
    expected = chain.expected_counts(*scores, weights=weights)
    assert_allclose(found.pairs / 1e35, expected.pairs, atol=1e-6)


def test_bad_scores_are_refused(dtype):
    unary, *rest = random_chains([4] * 20, 3, dtype)
    for bad in np.nan, np.inf:
        unary[30, 1] = bad
        with pytest.raises(ValueError, match="a score must be finite"):
            counts_in_lanes(unary, *rest)
    unary[30] = -np.inf
    with pytest.raises(chain.ImpossibleSequenceError, match="sequence 7"):
        counts_in_lanes(unary, *rest)
