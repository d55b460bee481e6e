"""From counts to the probabilities of a hidden Markov model.

With ``n(...)`` for a weighted count of tokens::

    p(label | history) = (n(history, label) + s * q(label)) / (n(history) + s)
    p(outcome | label) = (n(outcome, label) + alpha) / (n(label) + alpha * n_outcomes)

Here ``s`` is `transition_smoothing`, and ``q`` is the estimate of one order lower. A Gaussian has
the weighted mean and variance of its label's tokens.

`X` has the shape (n_tokens, n_features), and only the features of the kind that is estimated.
`memberships` has the shape (n_tokens, n_labels), and holds the weight with which each token counts
for each label.
"""

import numpy as np
from scipy.sparse import csr_array

from skcrf._data.ragged import row_slices
from skcrf._models.hmm.emissions import BLOCK_CELLS, Categoricals, Gaussians, one_hot
from skcrf._utils.typing import Floats, Ints


def estimate_steps(counts: Floats, lower_order: Floats, smoothing: float) -> Floats:
    """Return ``log p(label | history)``. The label is the last axis, and `lower_order` is log q."""
    with np.errstate(divide="ignore"):
        log_counts = np.log(counts)
    log_totals = np.log(counts.sum(axis=-1, keepdims=True) + smoothing)
    return np.logaddexp(log_counts, np.log(smoothing) + lower_order) - log_totals


class CategoricalEstimator:
    """Groups indicator features into variables, and estimates those.

    `keys` has the number of the key that each feature is a string of, or -1. A key's strings are
    one categorical variable if no token has two of them. Any other feature is a Bernoulli variable.
    """

    def __init__(self, X: csr_array, keys: Ints, alpha: float) -> None:
        self.present = csr_array((np.ones(X.nnz), X.indices, X.indptr), X.shape)
        self._alpha = alpha
        n_strings = self.present @ one_hot(keys + 1)  # (n_tokens, 1 + n_keys)
        keys_with_several = n_strings.indices[n_strings.data > 1] - 1
        is_categorical = (keys >= 0) & ~np.isin(keys, keys_with_several)
        # Each Bernoulli feature gets a negative number of its own, which no key has.
        groups = np.where(is_categorical, keys, -1 - np.arange(len(keys)))
        _, first_features, variables = np.unique(groups, return_index=True, return_inverse=True)
        self._variables = variables.astype(np.int64)
        self._outcomes = one_hot(variables).T  # (n_variables, n_features)
        is_ever_absent = self._outcomes @ self.present.sum(axis=0) < X.shape[0]
        # For these variables, absence is one more outcome. The shape is (n_variables, 1).
        self._may_be_absent = (is_ever_absent | ~is_categorical[first_features])[:, None]
        self._n_outcomes = self._outcomes.sum(axis=1)[:, None] + self._may_be_absent

    def estimate(self, memberships: csr_array | Floats) -> Categoricals:
        alpha = self._alpha
        counts = self.present.T @ memberships
        counts = counts if isinstance(counts, np.ndarray) else counts.toarray()
        totals = np.ones(memberships.shape[0]) @ memberships  # NumPy sums narrow columns slowly.
        n_absent = np.maximum(totals - self._outcomes @ counts, 0)  # Rounding could go below 0.
        log_totals = np.log(totals + alpha * self._n_outcomes)
        return Categoricals(
            self._variables,
            log_present=np.log(counts + alpha) - log_totals[self._variables],
            log_absent=(np.log(n_absent + alpha) - log_totals) * self._may_be_absent,
        )


def grid_variance(values: Floats) -> float:
    """Return the least variance that the spacing of the values can show. Two must differ.

    If they lie on a grid, no density may exceed 1 / step, or a value would have a probability
    above 1. This is the variance of a Gaussian of that height.
    """
    return np.median(np.diff(np.unique(values))) ** 2 / (2 * np.pi)


def estimate_gaussians(X: csr_array, memberships: csr_array, smoothing: float) -> Gaussians:
    """Estimate each feature's mean and variance under each label. A token must have one label.

    The share `smoothing` of a feature's overall variance is added, or 1 if it is constant.
    """
    totals = memberships.sum(axis=0)
    labels = memberships.indices
    shares = one_hot(labels, memberships.data * (1 / totals)[labels])  # Each column sums to 1.
    # Measured from one of its own values, a constant feature has a variance of exactly 0.
    origin = X[[0]].toarray()
    blocks = row_slices(X.shape[0], X.shape[1], BLOCK_CELLS)
    means, variances = np.zeros((2, len(totals), X.shape[1]))
    for rows in blocks:
        means += shares[rows].T @ (X[rows].toarray() - origin)
    for rows in blocks:
        variances += shares[rows].T @ (X[rows].toarray() - origin - means[labels[rows]]) ** 2

    prior = totals / totals.sum()
    overall = prior @ (variances + (means - prior @ means) ** 2)  # the law of total variance
    variances += np.where(overall > 0, smoothing * overall, 1)
    return Gaussians((means + origin).T.copy(), variances.clip(1e-300, 1e300).T.copy())
