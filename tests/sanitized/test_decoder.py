"""Random models through the prepared decoder, against plain NumPy and enumeration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skcrf._models.chain.model import ChainModel
from skcrf._models.weights import SparseRows
from skcrf.features import SequenceVectorizer
from skcrf.inference import chain

pytestmark = pytest.mark.usefixtures("instruction_set")


def random_problem(rng, n, lengths, draw, has_values=True):
    """Return a model whose features have from no weights to all, a batch, and its unary scores."""

    def token():
        words = {"w": rng.choice(list("abcdefgh"), rng.integers(1, 4), replace=False).tolist()}
        return words | ({"n": draw(1)[0], "vector": draw(3)} if has_values else {})

    batch = SequenceVectorizer().fit_transform([[token() for _ in range(k)] for k in lengths])
    shape = len(batch.vocabulary), n
    weights = draw(shape) * (rng.random(shape) < rng.choice([0, 0.1, 0.3, 1], (shape[0], 1)))
    steps = np.where(rng.random((n, n)) < 0.2, -np.inf, draw((n, n)))
    steps[0, 0] = 0
    states, (intercept, start, end) = SparseRows.of_array(weights), draw((3, n))
    model = ChainModel(batch.vocabulary, list(range(n)), states, intercept, start, end, steps)
    unary, ends = intercept + batch.to_sparse() @ weights, np.unique(batch.offsets)
    unary[ends[:-1]] += start
    unary[ends[1:] - 1] += end
    return model, batch, unary


@pytest.mark.parametrize("has_values", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3, 7, 8, 9, 17, 65, 130])
def test_scores_and_paths_and_ties(n, has_values):
    rng = np.random.default_rng(n)
    for draw in rng.standard_normal, lambda shape: rng.integers(-1, 2, shape).astype(float):
        model, batch, unary = random_problem(rng, n, [0, 1, 2, 0, 17, 5], draw, has_values)
        [(_, lattice)] = model.lattices(batch)
        assert_allclose(lattice.unary, unary, rtol=0, atol=1e-12)
        assert_array_equal(model.decode(batch), chain.viterbi(*lattice).labels)


def test_later_blocks_have_their_own_scores():
    rng = np.random.default_rng(0)
    model, batch, unary = random_problem(rng, 300, [4] * 300, rng.standard_normal)
    blocks = [lattice.unary for _, lattice in model.lattices(batch)]
    assert len(blocks) > 1
    assert_allclose(np.vstack(blocks), unary, rtol=0, atol=1e-12)


@pytest.mark.parametrize("share", [1, 0.8, 0.5, 0.2])
def test_tokens_that_have_most_features_in_any_order(share):
    rng = np.random.default_rng(0)

    def token():
        keys = rng.permutation(list("abcdefg")).tolist()
        return {key: rng.normal() for key in keys if rng.random() < share}

    batch = SequenceVectorizer().fit_transform([[token() for _ in range(4)] for _ in range(300)])
    weights = rng.normal(size=(7, 300)) * (rng.random((7, 300)) < 0.3)
    intercept = rng.normal(size=300)
    no_steps = np.zeros(300), np.zeros(300), np.zeros((300, 300))
    states = SparseRows.of_array(weights)
    model = ChainModel(batch.vocabulary, list(range(300)), states, intercept, *no_steps)
    blocks = [lattice.unary for _, lattice in model.lattices(batch)]
    assert len(blocks) > 1
    assert_allclose(np.vstack(blocks), intercept + batch.to_sparse() @ weights, rtol=0, atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_no_path_is_better(seed):
    rng = np.random.default_rng(seed)
    model, batch, unary = random_problem(rng, 3, [5], rng.standard_normal)

    def score(path):
        return unary[range(5), path].sum() + model.transitions[path[:-1], path[1:]].sum()

    assert model.decode(batch).tolist() == max(map(list, product(range(3), repeat=5)), key=score)


def test_a_sequence_without_a_path_is_named():
    rng = np.random.default_rng(0)
    model, batch, _ = random_problem(rng, 3, [1, 2], rng.standard_normal)
    with pytest.raises(ValueError, match=r"no labels for X\[1\]"):
        replace(model, transitions=np.full((3, 3), -np.inf)).decode(batch)


def test_threads_that_share_a_model_get_their_own_labels():
    rng = np.random.default_rng(0)
    model, batch, _ = random_problem(rng, 33, rng.integers(1, 60, 40), rng.standard_normal)
    singles = [batch[i : i + 1] for i in range(len(batch))]
    expected = np.concatenate([chain.viterbi(*block).labels for _, block in model.lattices(batch)])
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(model.decode, singles * 10))
    assert_array_equal(np.concatenate(found), np.tile(expected, 10))


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_score_that_overflows_is_refused():
    model, batch, _ = random_problem(np.random.default_rng(0), 3, [2], np.ones)
    with pytest.raises(ValueError, match="a score must be finite"):
        replace(model, intercept=np.full(3, 1e308), start=np.full(3, 1e308)).decode(batch)
