"""A chain CRF by enumeration of all label paths, and its optimum by Newton's method."""

from itertools import pairwise, product

import numpy as np
from scipy.special import logsumexp, softmax

from skcrf import ANY


def named_values(token):
    if not isinstance(token, dict):
        return [(f"x{i}", value) for i, value in enumerate(token)]
    return [(f"{k}={v}", 1) if isinstance(v, str) else (k, v) for k, v in token.items()]


def path_scores(model, sequence):
    """Return {path: score}, from the public fitted attributes alone."""
    classes, weights = model.classes_.tolist(), model.state_features_
    unary = model.intercept_ + [
        [sum(v * weights.get((name, c), 0) for name, v in named_values(token)) for c in classes]
        for token in sequence
    ]
    unary[0] += model.start_
    unary[-1] += model.end_
    paths = np.array(list(product(range(len(classes)), repeat=len(sequence))))
    scores = unary[np.arange(len(sequence)), paths].sum(axis=1)
    scores += model.transitions_[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    if hasattr(model, "triples_"):
        scores += model.triples_[paths[:, :-2], paths[:, 1:-1], paths[:, 2:]].sum(axis=1)
    for t in range(1, len(sequence)):
        values = dict(named_values(sequence[t]))
        step = np.zeros((len(classes),) * 2)
        for (name, a, b), weight in model.edge_features_.items():
            step[classes.index(a), classes.index(b)] += weight * values.get(name, 0)
        scores += step[paths[:, t - 1], paths[:, t]]
    return dict(zip(product(classes, repeat=len(sequence)), scores, strict=True))


def agrees(path, labels):
    return all(
        given is ANY or label in (given if isinstance(given, set) else {given})
        for label, given in zip(path, labels, strict=True)
    )


def log_probabilities(model, sequence, known=None):
    """Return {path: log p(path | sequence, known)} for the paths that are possible."""
    scores = {
        path: score
        for path, score in path_scores(model, sequence).items()
        if score > -np.inf and (known is None or agrees(path, known))
    }
    log_z = logsumexp(list(scores.values()))
    return {path: score - log_z for path, score in scores.items()}


def log_likelihood(model, sequence, labels):
    paths = log_probabilities(model, sequence)
    return np.logaddexp.reduce([value for path, value in paths.items() if agrees(path, labels)])


def objective(model, X, y, sample_weight=1.0):
    losses = [-log_likelihood(model, x, row) for x, row in zip(X, y, strict=True)]
    w = np.r_[model.coef_.ravel(), model.start_, model.end_, model.transitions_.ravel()]
    w = np.r_[w, np.ravel(getattr(model, "triples_", [])), list(model.edge_features_.values())]
    w = w[np.isfinite(w)]
    return np.multiply(sample_weight, losses).sum() + model.c1 * abs(w).sum() + model.c2 * w @ w


def _count_differences(X, y, fit_intercept):
    """Return each path's counts less the true path's: (n_sequences, n_paths, n_weights)."""
    X, classes = np.array(X), np.unique(y).tolist()
    paths = list(product(range(len(classes)), repeat=X.shape[1]))
    hot = np.eye(len(classes))[np.array(paths)]
    shared = [sum(a[:, :, None] * b[:, None] for a, b in pairwise(hot.swapaxes(0, 1)))]
    if fit_intercept:
        shared += [hot[:, 0], hot[:, -1], hot.sum(axis=1)]
    shared = np.hstack([part.reshape(len(paths), -1) for part in shared])
    states = np.einsum("stf,ptc->spfc", X, hot).reshape(len(X), len(paths), -1)
    counts = np.concatenate([states, np.tile(shared, (len(X), 1, 1))], axis=2)
    true = [paths.index(tuple(map(classes.index, row))) for row in y]
    return counts - counts[np.arange(len(X)), true][:, None]


def minimum(X, y, *, c1, c2, fit_intercept):
    """Return the least objective for arrays of one length, with weights for all labels.

    Newton's method does not mind the scale of a column. ``c1 * |w|`` is reached by a log barrier.
    """
    counts = _count_differences(X, y, fit_intercept)
    is_penalized = np.ones(counts.shape[2])
    if fit_intercept:
        is_penalized[-len(np.unique(y)) :] = 0
    l1, l2, w = c1 * is_penalized, c2 * is_penalized, np.zeros(len(is_penalized))

    def smooth(w):
        return np.logaddexp.reduce(counts @ w, axis=1).sum() + l2 @ w**2

    def value(w, barrier):
        root = np.hypot(barrier, l1 * w)
        return smooth(w) + np.sum(root - barrier * np.log(barrier + root))

    for barrier in np.logspace(0, -7, 8) if c1 else [1.0]:
        for _ in range(200):
            p, root = softmax(counts @ w, axis=1)[:, :, None], np.hypot(barrier, l1 * w)
            means = (p * counts).sum(axis=1, keepdims=True)
            gradient = means.sum(axis=(0, 1)) + 2 * l2 * w + l1**2 * w / (barrier + root)
            diagonal = 2 * l2 + l1**2 * barrier / (root * (barrier + root))
            # The Hessian is factor.T @ factor. Forming it would square its condition number.
            spread = (np.sqrt(p) * (counts - means)).reshape(-1, len(w))
            factor = np.vstack([spread, np.diag(np.sqrt(diagonal))])
            scale = np.linalg.norm(factor, axis=0)
            _, singular, basis = np.linalg.svd(np.linalg.qr(factor / scale, mode="r"))
            basis = basis[singular > 1e-9] / singular[singular > 1e-9, None] / scale
            step, length, now = -basis.T @ (basis @ gradient), 1.0, value(w, barrier)
            while length > 1e-12 and not value(w + length * step, barrier) < now:
                length /= 2
            if length <= 1e-12 or -gradient @ step < 1e-13 * abs(now):
                break
            w = w + length * step
    return smooth(w) + l1 @ abs(w)
