"""Chains small enough to list every path: the reference for the kernels."""

from itertools import pairwise, product

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from skcrf.inference.chain import StepTables, Transitions

KINDS = ["shared", "per_step", "mixed", "second_order", "second_order_mixed"]


def random_batch(seed, kind, scale=1.0, forbidden=0.0):
    """Return unary, offsets and Transitions. Label 0 everywhere is always allowed."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 2, 3, 4, 5, 9]))
    offsets = np.r_[0, rng.integers(0, 4 if n > 4 else 6, size=4).cumsum()]
    n_tokens = offsets[-1]

    def scores(*shape, label_axes):
        values = scale * rng.normal(size=shape)
        mask = rng.random(shape) < forbidden
        mask[(..., *[0] * label_axes)] = False
        return np.where(mask, -np.inf, values)

    def csr(*shape):
        return sparse.csr_array(rng.normal(size=shape) * (rng.random(shape) < 0.5))

    pairs = scores(*([n_tokens] if kind == "per_step" else []), n, n, label_axes=2)
    triples = scores(n, n, n, label_axes=3) if "second_order" in kind else None
    mixture = (csr(n_tokens, 3), StepTables(scale * csr(3, n * n))) if "mixed" in kind else ()
    return scores(n_tokens, n, label_axes=1), offsets, Transitions(pairs, triples, *mixture)


def all_paths(unary, offsets, transitions):
    """Yield, per sequence, its tokens, every path (n_paths, length), and their scores."""
    n_tokens, n = unary.shape
    steps = np.broadcast_to(transitions.pairs, (n_tokens, n, n))
    if transitions.mixing is not None:
        steps = steps + (transitions.mixing @ transitions.tables.matrix).toarray().reshape(-1, n, n)
    for start, stop in pairwise(offsets):
        tokens = np.arange(start, stop)
        paths = np.array(list(product(range(n), repeat=stop - start)), dtype=int)
        scores = unary[tokens, paths].sum(axis=1)
        scores += steps[tokens[1:], paths[:, :-1], paths[:, 1:]].sum(axis=1)
        if transitions.triples is not None:
            scores += transitions.triples[paths[:, :-2], paths[:, 1:-1], paths[:, 2:]].sum(axis=1)
        yield tokens, paths, scores


def enumerate_marginals(unary, offsets, transitions):
    """Return log Z, and the marginals of labels, pairs and triples at each token."""
    n_tokens, n = unary.shape
    log_z, marginals = [], [np.zeros((n_tokens, *[n] * size)) for size in (1, 2, 3)]
    for tokens, paths, scores in all_paths(unary, offsets, transitions):
        log_z.append(logsumexp(scores))
        for size, marginal in enumerate(marginals, 1):
            for t in range(size - 1, len(tokens)):
                window = tuple(paths[:, t - size + 1 : t + 1].T)
                np.add.at(marginal[tokens[t]], window, np.exp(scores - log_z[-1]))
    return np.array(log_z), *marginals
