"""The log probabilities that `emissions` defines, for the tokens of a batch.

Each scorer lays out its tables once, so that a short sequence costs little but arithmetic.
"""

from typing import TYPE_CHECKING

import numpy as np

from skcrf import _simd
from skcrf._models._products import table_product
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
    """Its tables have a column for the Gaussian of each feature, and then of each piece."""

    def __init__(self, gaussians: Gaussians, pieces: Pieces) -> None:
        self._pieces = pieces
        self._means = np.vstack([gaussians.means, pieces.piece_means]).T.copy()
        self._spreads = np.sqrt(np.vstack([gaussians.variances, pieces.piece_variances])).T.copy()
        self._log_heights = -np.log(np.sqrt(2 * np.pi) * self._spreads)
        self._log_heights[:, len(gaussians.means) :] += pieces.piece_log_shares.T
        # A value is clipped where its square is still finite, but large enough to decide its token.
        reach = 1e100 * np.sqrt(gaussians.variances.max(axis=1))
        self._low = gaussians.means.min(axis=1) - reach
        self._high = gaussians.means.max(axis=1) + reach

    def scores(self, values: Floats, is_given: Mask | None = None) -> tuple[Floats, Floats]:
        """Return log densities as two terms, of shapes (n_tokens, n_labels) and (n_tokens,).

        The second is what all labels have in common. Kept apart, a huge value that favours no
        label cannot swallow the other evidence in rounding. Both arguments have the shape
        (n_tokens, n_features).
        """
        values = np.ascontiguousarray(values.clip(self._low, self._high))
        n_tokens, n_features = values.shape
        columns = np.arange(n_features)[None]  # the column of the tables that each value takes
        if len(self._pieces.piece_features):
            features, found = self._pieces.locate(values)
            columns = columns.repeat(n_tokens, axis=0)
            columns[:, features] = n_features + found
        # From here the shape is (labels, tokens, features). A label whose spread is far below the
        # others' could still overflow, so its distance is capped as well.
        spreads = self._spreads.take(columns, axis=1)
        heights = self._log_heights.take(columns, axis=1)
        distances = np.abs(values - self._means.take(columns, axis=1))
        squares = (np.minimum(distances, 1e140 * spreads) / spreads) ** 2
        if is_given is not None:
            squares *= is_given
            heights = heights * is_given
        least = squares.min(axis=0)
        by_label = heights.sum(axis=2) - 0.5 * (squares - least).sum(axis=2)
        return by_label.T, -0.5 * least.sum(axis=1)
