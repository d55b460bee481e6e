"""The log probabilities that `emissions` defines, for the tokens of a batch.

Each scorer lays out its tables once, so that a short sequence costs little but arithmetic.
"""

from typing import TYPE_CHECKING

import numpy as np

from skcrf import _simd
from skcrf._models._products import table_product
from skcrf._models.hmm._densities import add_densities
from skcrf._models.hmm.emissions import Categoricals, Gaussians
from skcrf._models.hmm.pieces import Pieces
from skcrf._utils.typing import Floats, Mask
from skcrf.features._vectorizing import SequenceBatch

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class IndicatorScorer:
    """It starts from a token in which all variables are absent, and adds each feature's gain.

    Its time thus does not grow with the number of variables.
    """

    def __init__(self, categoricals: Categoricals, is_numeric: Mask) -> None:
        n_variables, n_labels = categoricals.log_absent.shape
        self._log_absent = categoricals.log_absent
        # Each numeric feature gets a gain of 0, and a variable that no other feature shares.
        self._variables = n_variables + np.arange(len(is_numeric))
        self._variables[~is_numeric] = categoricals.variables
        self._lanes = _simd.lanes
        self._table = _simd.padded_zeros(1 + len(is_numeric), n_labels)
        self._table[0, :n_labels] = self._log_absent.sum(axis=0)
        self._gains = self._table[1:, :n_labels]
        self._gains[~is_numeric] = categoricals.gains
        self._is_indicator = ~is_numeric

    def scores(self, batch: SequenceBatch, missing: "csr_array | None") -> Floats:
        """Return an array of shape (n_tokens, n_labels). `missing` is as `gaps` gives it."""
        scores = np.empty((batch.n_tokens, self._gains.shape[1]))
        table_product(
            self._lanes, batch.indptr, batch.indices + 1, None, self._table, scores, False
        )
        n_sparse = batch.vocabulary.n_sparse
        if batch.dense.size and self._is_indicator[n_sparse:].any():
            scores += (batch.dense != 0) @ self._gains[n_sparse:]

        # A gain takes back its variable's absence. If a token has several strings under a key
        # that had one in training, that must happen only once.
        stride = 2 * len(self._variables)
        cells = (stride * np.arange(batch.n_tokens)).repeat(batch.indptr[1:] - batch.indptr[:-1])
        cells += self._variables.take(batch.indices)
        cells.sort()
        repeated = cells[1:][cells[1:] == cells[:-1]]
        if len(repeated):
            np.add.at(scores, repeated // stride, self._log_absent[repeated % stride])

        if missing is not None:  # Such a variable is not absent, and the mean in its place is void.
            absences = self._log_absent[self._variables[self._is_indicator]]
            scores -= missing[:, self._is_indicator] @ absences
            scores -= (missing * batch.to_sparse() != 0) @ self._gains
        return scores


class GaussianScorer:
    """Its table has a row for the Gaussians of each feature, and then for those of each piece."""

    def __init__(self, gaussians: Gaussians, pieces: Pieces) -> None:
        n_features = len(gaussians.means)
        means = np.vstack([gaussians.means, pieces.piece_means])
        spreads = np.sqrt(np.vstack([gaussians.variances, pieces.piece_variances]))
        log_heights = -np.log(np.sqrt(2 * np.pi) * spreads)
        log_heights[n_features:] += pieces.piece_log_shares
        self._tables = (
            pieces.piece_features.searchsorted(np.arange(n_features + 1)),
            pieces.piece_bounds,
            np.stack([means, spreads, log_heights], axis=2).copy(),
        )
        # A value is clipped where its square is still finite, but large enough to decide its token.
        reach = 1e100 * spreads[:n_features].max(axis=1)
        self._low = gaussians.means.min(axis=1) - reach
        self._high = gaussians.means.max(axis=1) + reach

    def add(self, values: Floats, is_joint: bool, scores: Floats) -> None:
        """Add the log densities of `values`, in which NaN is missing, to each label's `scores`.

        Unless `is_joint`, they lack what all labels have in common. That changes no
        ``p(y | x)``, and a huge value that favours no label would swallow the other evidence.
        """
        add_densities(values.clip(self._low, self._high), *self._tables, is_joint, scores)
