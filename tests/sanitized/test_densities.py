"""An HMM's densities of numeric features, with pieces and gaps, against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from skcrf._models.hmm.emissions import Gaussians
from skcrf._models.hmm.pieces import Pieces
from skcrf._models.hmm.scoring import GaussianScorer


@pytest.mark.parametrize("seed", range(20))
def test_each_value_takes_the_last_piece_that_covers_it(seed):
    rng = np.random.default_rng(seed)
    n_tokens, n_features, n_labels, n_pieces = rng.integers([0, 1, 1, 0], [9, 5, 11, 7])

    def table(n_rows):
        return rng.uniform(0.5, 2, (n_rows, n_labels))

    gaussians = Gaussians(table(n_features), table(n_features))
    pieces = Pieces(
        np.sort(rng.integers(n_features, size=n_pieces)),
        np.sort(rng.integers(4, size=(n_pieces, 2))).astype(float),
        *(table(n_pieces) for _ in range(3)),
    )
    values = rng.choice([0, 0.5, 1, 2, 3, 7, np.nan], (n_features, n_tokens)).T

    expected = np.ones((n_tokens, n_labels))
    for token, feature in np.argwhere(~np.isnan(values)):
        value = values[token, feature]
        term = norm.logpdf(value, gaussians.means[feature], gaussians.variances[feature] ** 0.5)
        for owner, (low, high), log_shares, means, variances in zip(*pieces, strict=True):
            if owner == feature and low <= value <= high:
                term = log_shares + norm.logpdf(value, means, variances**0.5)
        expected[token] += term

    joint, relative = np.ones((2, n_tokens, n_labels))
    GaussianScorer(gaussians, pieces).add(values, True, joint)
    GaussianScorer(gaussians, pieces).add(values, False, relative)
    assert_allclose(joint, expected, rtol=0, atol=1e-11)
    assert_allclose(relative - relative[:, :1], expected - expected[:, :1], rtol=0, atol=1e-11)
