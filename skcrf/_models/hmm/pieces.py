"""Piecewise Gaussians, for numeric features whose values pile up in a narrow peak.

Take a count that is mostly 0. With one Gaussian, a label that only ever has 0 gets a variance near
0, and so a density at 0 that outweighs all other evidence, although the other labels mostly have 0
too. Such a feature is cut into *pieces*: each of its peaks, and the rest. For a value ``x`` that
lies in the piece ``k``::

    p(x | label) = share[k, label] * Normal(x; mean[k, label], variance[k, label])
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from skcrf._saving.state import checked_array, checked_weights
from skcrf._utils.typing import Floats, Ints


class Pieces(NamedTuple):
    """The pieces of all features that have any. The fields are named as their saved keys are.

    A feature's first piece covers all numbers, and its peaks follow. A value belongs to the last
    piece that covers it.
    """

    piece_features: Ints  # (n_pieces,), sorted: indices among the numeric features
    piece_bounds: Floats  # (n_pieces, 2), inclusive
    piece_log_shares: Floats  # (n_pieces, n_labels)
    piece_means: Floats  # (n_pieces, n_labels)
    piece_variances: Floats  # (n_pieces, n_labels)

    @classmethod
    def none(cls, n_labels: int) -> Self:
        no_rows = np.empty((0, n_labels))
        return cls(np.empty(0, np.int64), np.empty((0, 2)), no_rows, no_rows, no_rows)

    def redraw(self, values: Floats, labels: Ints, rng: np.random.Generator) -> None:
        """Draw anew, in place, the columns of `values` whose features have pieces."""
        for feature in np.unique(self.piece_features):
            candidates = np.flatnonzero(self.piece_features == feature)
            log_shares = self.piece_log_shares[candidates][:, labels]
            # The largest of log probabilities plus Gumbel noise is a draw from them.
            pieces = candidates[(log_shares + rng.gumbel(size=log_shares.shape)).argmax(axis=0)]
            spreads = self.piece_variances[pieces, labels] ** 0.5
            drawn = rng.normal(self.piece_means[pieces, labels], spreads)
            values[:, feature] = drawn.clip(*self.piece_bounds[pieces].T)

    @classmethod
    def from_state(cls, state: Mapping[str, object], n_features: int, n_labels: int) -> Self:
        features = checked_array(state, "piece_features", np.int64, (None,), low=0, high=n_features)
        shape = len(features), n_labels
        return cls(
            features,
            checked_array(state, "piece_bounds", np.float64, (len(features), 2)),
            checked_weights(state, "piece_log_shares", shape),
            checked_array(state, "piece_means", np.float64, shape),
            checked_array(state, "piece_variances", np.float64, shape, low=1e-300),
        )
