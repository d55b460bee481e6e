"""Which features get weights, for which labels, and in what order training stores them.

A feature gets a weight for each label that it was seen with, or for all labels. Features that
always occur together have equal weights at the optimum. So one *column* stands for all such
duplicates, and each of its weights is the sum of theirs.

Columns are ordered for speed, in the three kinds of `linear.py`. Listed ones go by their number of
labels, so that the kernel's branches repeat. Tabled ones go by frequency, so that the busy rows
share the cache. Ties go by arrival in the data, so that the rare features of neighbouring tokens
share it too, however the vocabulary numbers them.
"""

import numpy as np
from scipy import sparse

from skcrf._data.ragged import offsets_of, ranges
from skcrf._models.linear import Listed, Pattern, Slots, Tabled, TokenFeatures
from skcrf._models.specification import Specification
from skcrf._models.summary import Summary
from skcrf._models.weights import SparseRows
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import Floats, Ints

_BYTES_PER_WEIGHT = 250  # This covers the solver's vectors, with its shortest history.
# In a pass, a listed feature takes an addition for each of its weights at each of its tokens. A row
# of the table spares most of those, but must be cleared, filled and fetched into the cache. That
# takes as long as this many additions for each label. Times vary little from 8 to 32.
_CELL_COST = 16


def check_weights_fit(n_weights: int, remedy: str, kind: str = "weights") -> None:
    check_memory(_BYTES_PER_WEIGHT * n_weights, f"Training {n_weights:,} {kind}", remedy)


def pattern_of(
    seen: sparse.csr_array, features: Ints, lengths: Ints, all_labels: bool, n_listed: int
) -> Pattern:
    """Give each feature its `lengths` weights: for the labels that it was seen with, or for all."""
    if all_labels:
        labels = ranges(np.zeros_like(lengths), lengths)
    else:
        seen.sort_indices()
        labels = seen.indices[ranges(seen.indptr[features], lengths)]
    return Pattern(offsets_of(lengths), labels.astype(np.int32), seen.shape[1], n_listed)


class Selection:
    """The state weights that training works on. The intercepts follow them in the vector.

    Attributes
    ----------
    pattern : Pattern
        The weights of each column.
    column : int array of shape (n_features,)
        The column of each feature, or -1 if it has none.
    frequencies : int array of shape (n_columns,)
        The number of tokens at which each column has a value.
    n_weights : int
    intercepts : int array of shape (n_labels,)
        The places of the intercepts.
    constant : Slots or None
        The same, if the model is to have intercepts.
    """

    def __init__(self, specification: Specification, summary: Summary) -> None:
        all_labels = specification.all_possible_states
        n_features = summary.counts.shape[0]
        n_labels = len(summary.classes)
        duplicates = summary.duplicates
        n_sparse = len(duplicates)
        dense = np.arange(n_sparse, n_features)

        frequency = summary.counts.sum(axis=1)
        seen = summary.chosen_states
        if seen is None:
            seen = summary.counts @ sparse.csr_array(summary.named, dtype=np.int64)
        n_weights = np.full(n_features, n_labels) if all_labels else np.diff(seen.indptr)
        n_weights = np.where(frequency >= specification.min_freq, n_weights, 0)

        # The first of each group of duplicates stands for it, and arrives with the earliest.
        firsts = np.flatnonzero((duplicates == np.arange(n_sparse)) & (n_weights[:n_sparse] > 0))
        arrivals = summary.arrivals.copy()
        np.minimum.at(arrivals, duplicates, summary.arrivals)
        n_additions = frequency[firsts] * n_weights[firsts]
        is_tabled = n_additions >= _CELL_COST * n_labels
        rank = np.where(is_tabled, -frequency[firsts], n_weights[firsts])
        features = np.r_[firsts[np.lexsort((arrivals[firsts], rank, is_tabled))], dense]

        self.frequencies = frequency[features]
        lengths = n_weights[features]
        self.n_weights = int(lengths.sum())
        remedy = "Set all_possible_states=False." if all_labels else "Raise min_freq."
        check_weights_fit(self.n_weights, remedy)
        n_listed = int(np.count_nonzero(~is_tabled))
        self.pattern = pattern_of(seen, features, lengths, all_labels, n_listed)
        self.intercepts = self.n_weights + np.arange(n_labels)
        self.constant = Slots.of(self.intercepts) if specification.fit_intercept else None

        # In the data, only the first duplicate is read.
        self._column_read = np.full(n_features, -1, dtype=np.int32)
        self._column_read[features] = np.arange(len(features))
        self.column = self._column_read[np.r_[duplicates, dense]]
        self._n_duplicates = np.bincount(self.column[self.column >= 0], minlength=len(features))

    @property
    def multiplicity(self) -> Ints:
        """The number of the model's weights that each weight of `pattern` is the sum of."""
        return np.repeat(self._n_duplicates, np.diff(self.pattern.indptr))

    def slots(self, feature: int) -> Slots:
        return self.pattern.slots(self.column[feature])

    def arrange(self, tokens: TokenFeatures) -> TokenFeatures:
        """Move tokens whose sparse features are all listed into the columns of `pattern`."""
        n_listed = self.pattern.n_listed
        token_of, features, values = tokens.listed
        columns = self._column_read.take(features)
        tabled = np.flatnonzero(columns >= n_listed)
        listed = np.flatnonzero((columns >= 0) & (columns < n_listed))
        # Listed entries go by column, so that the weights are read in order. With the column in
        # the upper half of an integer and the entry in the lower, a plain sort does that, and it
        # is several times as fast as a stable argsort.
        listed = np.sort(columns[listed].astype(np.int64) << 32 | listed) & 0xFFFFFFFF

        def values_at(entries: Ints) -> Floats | None:
            return None if values is None else _unless_ones(values[entries])

        indptr = offsets_of(np.bincount(token_of[tabled], minlength=len(tokens.dense)))
        rows = columns[tabled] - np.int32(n_listed - 1)  # Row 0 of the table is the intercept.
        arranged = TokenFeatures(
            Listed(token_of[listed], columns[listed], values_at(listed)),
            Tabled(indptr, rows, values_at(tabled)),
            tokens.dense,
        )
        is_mostly_zero = 3 * np.count_nonzero(arranged.dense) < arranged.dense.size
        return self._without_dense(arranged) if is_mostly_zero else arranged.without_repeats()

    def _without_dense(self, tokens: TokenFeatures) -> TokenFeatures:
        """Move the dense features among the tabled ones, where zeros cost nothing."""
        indptr, rows, values = tokens.tabled
        n_tokens, n_dense = tokens.dense.shape
        first_dense_row = 1 + self.pattern.n_features - self.pattern.n_listed - n_dense
        cells = np.flatnonzero(tokens.dense != 0)
        token_of, columns = np.divmod(cells, n_dense)
        ends = indptr[token_of + 1]  # Each new entry goes after those that its token has.
        old_values = np.ones(len(rows)) if values is None else values
        tabled = Tabled(
            indptr + token_of.searchsorted(np.arange(n_tokens + 1)),
            np.insert(rows, ends, first_dense_row + columns),
            _unless_ones(np.insert(old_values, ends, tokens.dense.take(cells))),
        )
        return TokenFeatures(tokens.listed, tabled, np.zeros((n_tokens, 0)))

    def to_features(self, weights: Floats) -> SparseRows:
        """Share out each column's weights among its features, in a matrix with a row for each."""
        return self.pattern.matrix(weights / self.multiplicity).take(self.column)

    def to_columns(self, matrix: SparseRows) -> SparseRows:
        """Undo `to_features`: return a matrix with a row for each column of `pattern`."""
        shape = self.pattern.n_features, self.pattern.n_labels
        return matrix.renumbered(self.column, np.arange(shape[1]), shape)


def _unless_ones(values: Floats) -> Floats | None:
    return None if (values == 1).all() else values
