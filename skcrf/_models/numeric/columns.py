"""What training needs to know of the numeric columns: their ranges, and a sample of the rows.

Columns are measured in terms that no outlier can move. A column's *spread* is the distance from its
median that two thirds of its other values stay within. For normal data that is about the standard
deviation. A value is *remote* if it is dozens of spreads from the median, and the rest is the
*bulk*.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skcrf._data.ragged import take_ranges
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.features._vectorizing import SequenceBatch, column_extremes
from skcrf.features._vectorizing.batch import sparse_part

_REMOTE = 30  # A value is remote beyond this many spreads.
HEAVY_TAIL = 300  # Beyond this many, a single value bends the loss sharply.
_SAMPLE_ROWS = 512
_MOST_SPARSE = 256  # No more than this many sparse columns are examined.
# A column with a value above _LARGE must have _ENOUGH values in the sample, even if it is mostly 0.
# Rows are added for at most _MOST_RARE such columns.
_LARGE = 1e3
_ENOUGH = 16
_MOST_RARE = 16


class FeatureMatrix(NamedTuple):
    """A matrix whose sparse columns come before its dense ones."""

    listed: sparse.csr_array
    dense: Floats

    @classmethod
    def of(cls, matrix: Floats | sparse.csr_array) -> Self:
        if isinstance(matrix, np.ndarray):
            return cls(sparse.csr_array((len(matrix), 0)), matrix)
        return cls(sparse.csr_array(matrix), np.zeros((matrix.shape[0], 0)))

    @classmethod
    def of_batch(cls, batch: SequenceBatch) -> Self:
        return cls(sparse_part(batch), batch.dense)

    @property
    def n_features(self) -> int:
        return int(self.listed.shape[1] + self.dense.shape[1])

    def extremes(self) -> tuple[Floats, Floats]:
        """Return each column's least and greatest value."""
        n_rows, n_sparse = self.listed.shape
        is_full = np.bincount(self.listed.indices, minlength=n_sparse) == n_rows
        # A column that some row lacks has the value 0 there.
        low = np.where(is_full, np.inf, 0)
        high = -low
        np.minimum.at(low, self.listed.indices, self.listed.data)
        np.maximum.at(high, self.listed.indices, self.listed.data)
        dense_low, dense_high = column_extremes(self.dense)
        return np.r_[low, dense_low], np.r_[high, dense_high]

    def take(self, chosen: Ints) -> "FeatureMatrix":
        """Return these rows. SciPy's indexing would copy all values if they are a broadcast 1."""
        listed = self.listed
        entries, indptr = take_ranges(listed.indptr, chosen)
        parts = listed.data[entries], listed.indices[entries], indptr
        return FeatureMatrix(
            sparse.csr_array(parts, (len(chosen), listed.shape[1])), self.dense[chosen]
        )

    def stacked(self, other: Self) -> "FeatureMatrix":
        listed = sparse.vstack([self.listed, other.listed], format="csr")
        return FeatureMatrix(listed, np.vstack([self.dense, other.dense]))

    def table(self, features: Ints) -> Floats:
        """Return these columns, which are in ascending order, as an array."""
        n_sparse = self.listed.shape[1]
        listed = self.listed[:, features[features < n_sparse]].toarray()
        return np.hstack([listed, self.dense[:, features[features >= n_sparse] - n_sparse]])

    def with_table(self, features: Ints, table: Floats) -> "FeatureMatrix":
        """Return a copy in which these columns are replaced."""
        listed, dense = self
        is_sparse = features < listed.shape[1]
        if not is_sparse.all():
            dense = dense.astype(np.float64)
            dense[:, features[~is_sparse] - listed.shape[1]] = table[:, ~is_sparse]
        if is_sparse.any():
            listed = listed.astype(np.float64)
            listed.data[np.isin(listed.indices, features[is_sparse])] = 0
            new = sparse.csr_array(table[:, is_sparse])
            listed += sparse.csr_array((new.data, features[new.indices], new.indptr), listed.shape)
        return FeatureMatrix(listed, dense)


class Bulk(NamedTuple):
    """The columns that a sample says enough about: their sampled values, medians and spreads."""

    features: Ints
    table: Floats
    medians: Floats
    spreads: Floats

    @classmethod
    def of(cls, sample: FeatureMatrix) -> Self:
        entries = sample.listed
        n_rows, n_sparse = entries.shape
        counts = np.bincount(entries.indices, minlength=n_sparse)
        is_numeric = np.bincount(entries.indices, entries.data != 1, n_sparse) > 0
        # A sparse column counts if it holds numbers often enough, or is in every row.
        counts *= (is_numeric & (counts >= min(8, n_rows))) | (counts == n_rows)
        common = np.flatnonzero(counts)
        common = np.sort(common[np.argsort(-counts[common], kind="stable")[:_MOST_SPARSE]])
        features = np.r_[common, n_sparse : sample.n_features]
        table = sample.table(features)
        medians = np.sort(table, axis=0)[n_rows // 2] if n_rows else np.zeros(len(features))
        return cls(features, table, medians, spreads_of(table - medians))

    def remoteness(self, table: Floats) -> Floats:
        """Return how many spreads each remote value lies above its median, and 0 for the others."""
        distances = (table - self.medians) / np.where(self.spreads > 0, self.spreads, np.inf)
        return np.where(np.abs(distances) > _REMOTE, distances, 0)

    def subset(self, chosen: Mask) -> "Bulk":
        features, table, medians, spreads = self
        return Bulk(features[chosen], table[:, chosen], medians[chosen], spreads[chosen])


def spreads_of(deviations: Floats) -> Floats:
    """Return the size that two thirds of each column's nonzero values stay within, or else 0."""
    # The row of zeros gives an answer for a table without rows.
    sizes = np.sort(np.vstack([np.zeros(deviations.shape[1]), np.abs(deviations)]), axis=0)
    places = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 3
    return sizes[places, np.arange(len(places))]


class ColumnSummary(NamedTuple):
    """A sample of the rows, and the least and the greatest value of each column in all rows."""

    sample: FeatureMatrix
    low: Floats
    high: Floats

    @classmethod
    def of(cls, rows: FeatureMatrix) -> Self:
        low, high = rows.extremes()
        return cls(_sample(rows, np.maximum(high, -low)), low, high)

    @classmethod
    def of_batch(cls, batch: SequenceBatch) -> Self:
        if batch.values is None and not batch.dense.size:  # Indicators need no conditioning.
            no_rows = FeatureMatrix(
                sparse.csr_array((0, batch.vocabulary.n_sparse)), batch.dense[:0]
            )
            return cls(no_rows, np.zeros(no_rows.n_features), np.ones(no_rows.n_features))
        return cls.of(FeatureMatrix.of_batch(batch))

    def merged(self, other: Self) -> "ColumnSummary":
        """Describe two parts of a data set together."""
        low = np.minimum(self.low, other.low)
        high = np.maximum(self.high, other.high)
        both = self.sample.stacked(other.sample)
        return ColumnSummary(_sample(both, np.maximum(high, -low)), low, high)

    def tails(self, bulk: Bulk) -> Floats:
        """Return the remoteness of the farthest value in each column of `bulk`."""
        extremes = np.array([self.low[bulk.features], self.high[bulk.features]])
        return np.abs(bulk.remoteness(extremes)).max(axis=0)


def tokens_in_tails(batch: SequenceBatch) -> Mask:
    """Return which tokens have a value so far out in a heavy tail that it decides their label."""
    columns = ColumnSummary.of_batch(batch)
    bulk = Bulk.of(columns.sample)
    heavy = bulk.subset(columns.tails(bulk) > HEAVY_TAIL)
    remoteness = heavy.remoteness(FeatureMatrix.of_batch(batch).table(heavy.features))
    return np.abs(remoteness).max(axis=1, initial=0) > HEAVY_TAIL


def _sample(rows: FeatureMatrix, largest: Floats) -> FeatureMatrix:
    """Draw rows at random, and some more for columns that are large but mostly 0."""
    n_rows = len(rows.dense)
    rng = np.random.default_rng(0)
    chosen = np.sort(rng.choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False))
    large = np.flatnonzero(largest > _LARGE)[:_MOST_SPARSE]
    counts = np.count_nonzero(rows.take(chosen).table(large), axis=0)
    for at in np.flatnonzero(counts < _ENOUGH)[:_MOST_RARE]:
        present = np.flatnonzero(rows.table(large[[at]]))
        chosen = np.union1d(chosen, rng.permutation(present)[:_ENOUGH])
    return rows.take(chosen)
