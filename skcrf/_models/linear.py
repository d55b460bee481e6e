"""Weights to scores, and its transpose: residuals to a gradient.

With the features ``X`` of shape (n_tokens, n_features), and the weights ``W`` of shape (n_features,
n_labels)::

    scores = intercept + X @ W
    gradient of W = X.T @ residuals

A *residual* is the loss's derivative by a score: a label's probability, less 1 if it is the true
one.

``W`` is sparse, and features are of three kinds, in this order. *Listed* features are rare or have
few weights, which are kept as a list of labels and weights. *Tabled* ones have a whole row each in
a table, which vector instructions add faster. *Dense* ones have rows there too, and go through
BLAS. Row 0 of the table is the intercept.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self, final

import numpy as np
from numpy.typing import DTypeLike

from skcrf import _simd
from skcrf._data.ragged import row_slices
from skcrf._models import _products
from skcrf._models.weights import SparseRows
from skcrf._utils.typing import Floats, Ints
from skcrf.features._vectorizing import SequenceBatch

# In single precision, a sum of more terms than this would round off much of the later ones.
_MOST_TERMS = 2**15


class Slots(NamedTuple):
    """The labels that a feature has weights for, in order, and their places in the vector."""

    labels: Ints
    places: Ints

    @classmethod
    def of(cls, places: Ints) -> Self:
        """Return those of a feature that has a weight for every label."""
        return cls(np.arange(places.size), places.ravel())


@final
@dataclass(frozen=True)
class Pattern:
    """Where a matrix of weights has entries. The first `n_listed` features are listed.

    Feature ``f`` has a weight for each of ``labels[indptr[f]:indptr[f + 1]]``. The kernels need
    `indptr` in 64 bits, and `labels` in 32.
    """

    indptr: Ints
    labels: Ints
    n_labels: int
    n_listed: int

    @classmethod
    def of(cls, matrix: SparseRows, n_listed: int) -> Self:
        """Return the pattern whose weights are ``matrix.data``."""
        indptr = matrix.indptr.astype(np.int64)
        labels = matrix.indices.astype(np.int32)
        return cls(indptr, labels, matrix.shape[1], n_listed)

    @property
    def n_features(self) -> int:
        return len(self.indptr) - 1

    @property
    def features(self) -> Ints:
        """The feature of each weight."""
        return np.repeat(np.arange(self.n_features), np.diff(self.indptr))

    def matrix(self, weights: Floats) -> SparseRows:
        """Return the weights in a matrix of shape (n_features, n_labels)."""
        return SparseRows(weights, self.labels, self.indptr, (self.n_features, self.n_labels))

    def slots(self, feature: int, first: int = 0) -> Slots:
        """Return a feature's weights, where those of the pattern begin at the place `first`.

        The feature -1 has none.
        """
        places = np.arange(*self.indptr[feature : feature + 2]) if feature >= 0 else self.indptr[:0]
        return Slots(self.labels[places], first + places)

    def gather(self, matrix: SparseRows) -> Floats:
        """Return the entries of such a matrix that have a place here."""
        return matrix.at(self.features, self.labels)


class Listed(NamedTuple):
    """The token, the feature and the value of each entry. Values of None are all 1."""

    tokens: Ints
    features: Ints
    values: Floats | None


class Tabled(NamedTuple):
    """Each token's entries in compressed rows, with the row of the table for their feature."""

    indptr: Ints
    rows: Ints
    values: Floats | None


class TokenFeatures(NamedTuple):
    """The features of some tokens, by their kind.

    Token ``t`` has the dense features ``dense[dense_rows[t]]``, or ``dense[t]`` if that is None.
    """

    listed: Listed
    tabled: Tabled
    dense: Floats
    dense_rows: Ints | None = None

    @classmethod
    def of(cls, batch: SequenceBatch, start: int, stop: int) -> Self:
        """Return these tokens of a batch, for a pattern that lists all its sparse features."""
        indptr = batch.indptr[start : stop + 1]
        entries = slice(indptr[0], indptr[-1])
        tokens = np.arange(stop - start, dtype=np.int32).repeat(np.diff(indptr))
        values = None if batch.values is None else batch.values[entries]
        no_tabled = Tabled(np.zeros(len(indptr), dtype=np.int64), tokens[:0], None)
        return cls(
            Listed(tokens, batch.indices[entries], values), no_tabled, batch.dense[start:stop]
        )

    @property
    def n_tokens(self) -> int:
        return len(self.tabled.indptr) - 1

    def without_repeats(self) -> "TokenFeatures":
        """Keep each dense row once, if at least half of them repeat another, as words' vectors do.

        The products then take a row once for all its tokens.
        """
        dense = self.dense
        if dense.shape[1] <= 32:  # To look up a row costs as much as to multiply so few columns.
            return self
        # Unequal rows hardly ever have one product with an irregular vector, and that is checked.
        products = np.einsum("ij,j", dense, np.cos(np.arange(dense.shape[1])))
        _, firsts, rows = np.unique(products, return_index=True, return_inverse=True)
        if 2 * len(firsts) > len(dense) or not np.array_equal(dense[firsts[rows]], dense):
            return self
        return self._replace(dense=dense[firsts], dense_rows=rows)

    def dense_at(self, tokens: Ints) -> Floats:
        """Return the dense features of these tokens, a row for each."""
        return self.dense[tokens if self.dense_rows is None else self.dense_rows[tokens]]

    @property
    def values(self) -> list[Floats]:
        """The arrays that may hold values other than 1."""
        arrays = self.listed.values, self.tabled.values, self.dense
        return [array for array in arrays if array is not None and array.size]

    def sum_of_squares(self) -> float:
        """Return the sum of the squares of all values, those that are 1 too."""
        listed, tabled, dense, dense_rows = self
        by_row = np.einsum("ij,ij->i", dense, dense)
        total = np.sum(by_row if dense_rows is None else by_row[dense_rows])
        for _, entries, values in listed, tabled:
            total += len(entries) if values is None else values @ values
        return float(total)

    def map(self, function: Callable[[Floats], Floats]) -> "TokenFeatures":
        """Apply to all values a function that keeps 0 and 1 as they are."""
        listed, tabled, dense, dense_rows = self
        if listed.values is not None:
            listed = listed._replace(values=function(listed.values))
        if tabled.values is not None:
            tabled = tabled._replace(values=function(tabled.values))
        return TokenFeatures(listed, tabled, function(dense), dense_rows)


def is_nonzero(values: Floats) -> Floats:
    """Return 1 for each value but 0, in the type of the values."""
    return np.abs(np.sign(values))


def within_range(values: Floats) -> Floats:
    """Shrink values whose scores would overflow. They stay large enough to decide their token."""
    if not values.size or max(values.max(), -values.min()) < 1e250:
        return values
    return np.where(np.abs(values) > 1e150, values * 1e-60, values)


class LinearMap:
    """The weights of a `Pattern` and an intercept; or, starting from zeros, their gradient.

    Scores and residuals have the type `dtype`. Weights and the gradient are always doubles.
    """

    def __init__(
        self, pattern: Pattern, weights: Floats, intercept: Floats, dtype: DTypeLike = np.float64
    ) -> None:
        self.pattern = pattern
        self.weights = weights
        self.intercept = intercept
        self._tabled = pattern.indptr[pattern.n_listed :], pattern.labels, weights
        self._listed = pattern.indptr, pattern.labels, weights
        self._n_unsettled = 0  # This many tokens' residuals are summed in the table.
        self._table = _simd.padded_zeros(len(self._tabled[0]), pattern.n_labels, dtype)
        self._table[0, : pattern.n_labels] = intercept
        _products.fill_table(*self._tabled, self._table)

    def scores(self, tokens: TokenFeatures) -> Floats:
        """Return ``intercept + X @ W``, of shape (n_tokens, n_labels)."""
        scores = np.empty((tokens.n_tokens, self.pattern.n_labels), self._table.dtype)
        _products.table_product(_simd.lanes, *tokens.tabled, self._table, scores, False)
        _products.add_listed(*tokens.listed, *self._listed, scores)
        if tokens.dense_rows is not None:
            weights, _ = self._dense_part(tokens.dense)
            scores += (tokens.dense @ weights).take(tokens.dense_rows, axis=0)
        elif tokens.dense.size:
            weights, tiles = self._dense_part(tokens.dense)
            for tile in tiles:
                scores[tile] += tokens.dense[tile] @ weights
        return scores

    def add_gradient(self, tokens: TokenFeatures, residuals: Floats) -> None:
        """Add the transpose of `scores`, applied to `residuals`. Call `settle` after the last."""
        _products.table_product(_simd.lanes, *tokens.tabled, self._table, residuals, True)
        _products.collect_listed(*tokens.listed, *self._listed, residuals)
        dense = tokens.dense
        if dense.size:
            by_row = residuals
            if tokens.dense_rows is not None:
                by_row = np.zeros((len(dense), residuals.shape[1]), residuals.dtype)
                _products.add_rows(residuals, tokens.dense_rows, by_row)
            gradient, tiles = self._dense_part(dense)
            gradient += np.transpose(sum(by_row[tile].T @ dense[tile] for tile in tiles))
        self._n_unsettled += len(residuals)
        if self._n_unsettled >= _MOST_TERMS:
            self.settle()

    def _dense_part(self, dense: Floats) -> tuple[Floats, list[slice]]:
        """Return the dense features' part of the table, and the tokens to multiply at a time."""
        n_tokens, n_dense = dense.shape
        rows = self._table[-n_dense:, : self.pattern.n_labels]
        # BLAS repacks the input of all but small products, which few weights do not repay.
        return rows, row_slices(n_tokens, rows.size, 10**6) if rows.size <= 2**14 else [slice(None)]

    def settle(self) -> None:
        """Move what the table has gathered into `weights` and `intercept`."""
        self.intercept += self._table[0, : self.pattern.n_labels]
        self._table[0] = 0
        self._n_unsettled = 0
        _products.drain_table(*self._tabled, self._table)
