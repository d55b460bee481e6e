"""Move columns such as years to the origin, where they no longer mimic the intercept."""

from typing import NamedTuple, Self

import numpy as np

from .._ragged import Floats
from .linear import Batch, Tokens


class Ranges(NamedTuple):
    """The least and the greatest value of each feature, where absent counts as 0."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, batch: Batch) -> Self:
        low, high = np.zeros((2, batch.vocabulary.n_sparse))
        if batch.values is not None:  # indicators need no centring
            counts = np.zeros(len(low), dtype=np.int64)
            np.add.at(counts, batch.indices, 1)
            everywhere = counts == len(batch.dense)
            low[everywhere], high[everywhere] = np.inf, -np.inf
            np.minimum.at(low, batch.indices, batch.values)
            np.maximum.at(high, batch.indices, batch.values)
        dense_low, dense_high = batch.dense.min(axis=0), batch.dense.max(axis=0)
        return cls(np.r_[low, dense_low], np.r_[high, dense_high])

    def centres(self) -> Floats:
        """Return the value nearest to 0, which no outlier on the far side can move."""
        is_indicator = (self.low == 1) & (self.high == 1)
        return np.where(is_indicator, 0, np.clip(0, self.low, self.high))

    def largest(self, centres: Floats) -> float:
        """Return the largest size of a value, once centred."""
        return float(np.maximum(self.high - centres, centres - self.low).max(initial=1))


def centred(tokens: Tokens, centres: Floats) -> Tokens:
    """Subtract `centres` from tokens whose sparse features are all listed.

    The intercept has no penalty and takes up the difference, so the optimum is the same model.
    """
    rows, features, values = tokens.listed
    dense_centres = centres[len(centres) - tokens.dense.shape[1] :]
    return tokens._replace(
        listed=(rows, features, None if values is None else values - centres[features]),
        dense=tokens.dense - dense_centres if dense_centres.any() else tokens.dense,
    )
