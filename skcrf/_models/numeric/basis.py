"""The columns that a solver sees in the place of the user's.

Each column loses its baseline, which `baselines.py` chooses. If column ``j`` loses ``b`` times
column ``k``, the scores stay the same provided that, for each label::

    user's weight of k = solver's weight of k - b * solver's weight of j

A `Basis` changes the columns of one input and lists these *corrections*. `coordinates.py` makes
them into the change of the whole weight vector.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skcrf._models.linear import Listed, Slots, TokenFeatures
from skcrf._models.numeric.baselines import CONSTANT, choose_baselines
from skcrf._models.numeric.columns import HEAVY_TAIL, Bulk, ColumnSummary, FeatureMatrix, spreads_of
from skcrf._utils.typing import Ints, Mask


class Correction(NamedTuple):
    """The user's weights at `targets` are the solver's, less `amount` times those at `sources`."""

    targets: Ints
    sources: Ints
    amount: float


class Basis:
    """The change of the columns of one input: the tokens, or the edges.

    Parameters
    ----------
    columns : ColumnSummary
    slots_of : callable
        From a feature to its `Slots`.
    constant : Slots or None
        The weights that are multiplied by 1 in every row, if there are any.
    is_free : bool
        Whether those have no penalty.
    baselines : sparse array of shape (n_features, 1 + n_features), optional
        By default they are chosen from `columns`.
    clips : bool
        Whether to pull rare remote values in to the bulk, for a solver that has no objective.
    has_l1 : bool
        Whether there is an L1 penalty.
    from_least : bool
        Whether a free constant takes up each column's least value, so that none is negative.

    Attributes
    ----------
    baselines : sparse array of shape (n_features, 1 + n_features)
    corrections : list of Correction
    constants : int array
        The places of the weights that are multiplied by 1 in every row.
    sizes : list of (places, float)
        What these weights are typically multiplied by.
    moments : three arrays of shape (n_numeric,)
        The numeric features, and the mean and variance of their new columns but for remote values.
    largest : float
        The most that any weight is multiplied by.
    has_heavy_tails : bool
        Whether some column reaches hundreds of spreads from its median.
    """

    def __init__(
        self,
        columns: ColumnSummary,
        slots_of: Callable[[int], Slots],
        constant: Slots | None,
        is_free: bool = True,
        baselines: sparse.csr_array | None = None,
        clips: bool = False,
        has_l1: bool = False,
        from_least: bool = False,
    ) -> None:
        def slots(feature: int) -> Slots:
            if feature == CONSTANT:
                return constant or Slots.of(np.zeros(0, dtype=int))
            return slots_of(feature)

        bulk = Bulk.of(columns.sample)
        features = bulk.features
        if baselines is None:
            has_constant = constant is not None
            baselines = choose_baselines(columns, bulk, has_constant, is_free, has_l1, from_least)
        self.baselines, self.corrections = _correctable(baselines, slots)
        self._changed = np.flatnonzero(np.diff(self.baselines.indptr))

        table = self._less_baselines(columns.sample).table(features)
        is_usual = bulk.remoteness(bulk.table) == 0
        shares = is_usual / is_usual.sum(axis=0)
        means = np.sum(shares * table, axis=0)
        self.moments = features, means, np.sum(shares * (table - means) ** 2, axis=0)

        sizes = spreads_of(table)
        self.sizes = [(slots(features[at]).places, sizes[at]) for at in np.flatnonzero(sizes)]
        ones = [CONSTANT, *features[(bulk.table == 1).all(axis=0)]]
        self.constants = np.concatenate([slots(feature).places for feature in ones])

        # The range of a changed column no longer holds, unless remote values make it up.
        tails = columns.tails(bulk)
        largest = np.maximum(columns.high, -columns.low)
        largest[np.setdiff1d(self._changed, features[tails > 0])] = 0
        self.largest = float(max(largest.max(initial=1), sizes.max(initial=1)))

        is_heavy = tails > HEAVY_TAIL
        self.has_heavy_tails = bool(is_heavy.any())
        self._clipped = _with_rare_outliers(bulk, is_heavy) if clips else None

    def _less_baselines(self, rows: FeatureMatrix) -> FeatureMatrix:
        if not len(self._changed):
            return rows
        baselines = self.baselines[self._changed]
        regressors = np.unique(baselines.indices[baselines.indices > 0])
        table = rows.table(self._changed) - baselines[:, [0]].toarray().T
        table -= rows.table(regressors - 1) @ baselines[:, regressors].toarray().T
        return rows.with_table(self._changed, table)

    def rows(self, rows: FeatureMatrix) -> FeatureMatrix:
        """Return rows in the solver's columns. They are copied only if they change."""
        if (bulk := self._clipped) is not None:
            table = rows.table(bulk.features)
            sides = np.sign(bulk.remoteness(table))
            table = np.where(sides, bulk.medians + 3 * bulk.spreads * sides, table)
            rows = rows.with_table(bulk.features, table)
        return self._less_baselines(rows)

    def tokens(self, tokens: TokenFeatures) -> TokenFeatures:
        """Do the same for tokens whose sparse features are all listed."""
        if not (len(self._changed) or self._clipped):
            return tokens
        token_of, features, values = tokens.listed
        n_tokens, n_dense = tokens.dense.shape
        values = np.ones(len(features)) if values is None else values
        shape = n_tokens, self.baselines.shape[0] - n_dense
        before = sparse.csr_array((values, (token_of, features)), shape)
        after, dense = self.rows(FeatureMatrix(before, tokens.dense))
        if after is before:
            return tokens._replace(dense=dense)
        entries = after.tocoo()
        listed = Listed(entries.row.astype(np.int32), entries.col.astype(np.int32), entries.data)
        return tokens._replace(listed=listed, dense=dense)


def _correctable(
    baselines: sparse.csr_array, slots: Callable[[int], Slots]
) -> tuple[sparse.csr_array, list[Correction]]:
    """Return the terms of the baselines that other weights can make up for, and how they do.

    For that, the regressor must have a weight for every label that the column has one for.
    """
    terms = baselines.tocoo(copy=True)
    corrections = []
    for at in range(terms.nnz):
        own = slots(terms.row[at])
        regressor = slots(terms.col[at] - 1)
        if len(own.labels) and set(own.labels.tolist()) <= set(regressor.labels.tolist()):
            targets = regressor.places[regressor.labels.searchsorted(own.labels)]
            corrections.append(Correction(targets, own.places, terms.data[at]))
        else:
            terms.data[at] = 0
    terms.eliminate_zeros()
    return sparse.csr_array(terms), corrections


def _with_rare_outliers(bulk: Bulk, is_heavy: Mask) -> Bulk | None:
    """Return the columns to clip. Common values must be learned as they will be met."""
    counts = np.count_nonzero(bulk.remoteness(bulk.table), axis=0)
    chosen = is_heavy & (counts <= max(1, len(bulk.table) / 100))
    return bulk.subset(chosen) if chosen.any() else None
