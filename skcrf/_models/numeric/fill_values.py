"""Fill values, such as -9999 or 1e20 for a missing reading, which training refuses.

A linear model multiplies such a value by the weight that serves the rest of its column. The few
tokens that hold it then force that weight to about 0, and the column is lost.

Measure each value of a column by its distance from the median. Let ``reach`` be the distance of the
farthest ordinary value, and ``gap`` the factor by which the next value is farther still. The values
beyond that gap are fill values if

1. there are at most eight distinct ones, since more are a second kind of real reading;
2. ``gap > 50``; and
3. ``gap ** (n / 2) > reach / mean * (1 + 150 / m)``, where the commonest of them occurs ``n``
   times, and the ``m`` ordinary tokens lie at the ``mean`` distance.

The right side of the last rule is about 5 for a normal column. It is far greater for a heavy tail,
a rare count or a small sample, in which a wide gap may come about by chance. Each repeat makes
chance less likely.

Flags have no fill values. A column with only two values is one. So is a column whose far values go
with labels of their own, as an appliance's watts do, since no label's weight must then serve both
them and the ordinary ones.

In a column that lies between 0 and 1, only 0 and 1 can be fill values, as they are after scaling to
that range. Others are taken for probabilities, among which gaps of many powers of ten are usual.

Where many tokens share one value, as in a rare count, or there are as many distinct far values as
ordinary ones, as in a flag's scores from several folds, small differences may be mere rounding or
chance. They are surely real if they go with the labels. If they do not, the gap is measured from a
reach of at least 1.
"""

from collections.abc import Iterator
from heapq import merge
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skcrf._data.ragged import row_slices, split
from skcrf._models.numeric.columns import FeatureMatrix
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.features._vectorizing import column_extremes

_MOST_DISTINCT = 8
_LEAST_GAP = 50
_MOST_MISPLACED = 0.1  # This share of a flag's tokens may have a label of the other side.
_FEW = 20  # So few tokens may go with the labels by chance.
_LEAST_EXPLAINED = 0.01  # A flag's scores by fold go with the labels by less than this share.
_NEARLY_1 = 1 - 1e-6  # A scaler's rounding may leave the greatest value just below 1.
_SMALL_SAMPLE = 150  # So few tokens may not show a tail.
_SAMPLE_ROWS = 64

IMPUTE_TOKENS = (
    "write NaN in its place, and put skcrf.features.PerToken(SimpleImputer()) first in a Pipeline, "
    "after any TokenFeaturizer. With a TableClassifier, that Pipeline is its estimator"
)

Suspect = tuple[int, Floats, Ints]  # a feature, its sorted distinct values, and their counts


class FillValue(NamedTuple):
    """The first place that holds a fill value, and the range of the rest of its column."""

    row: int
    feature: int
    value: float
    low: float
    high: float

    def refusal(self, place: str, name: str, imputation: str = IMPUTE_TOKENS) -> ValueError:
        """Return the error. `imputation` says how to replace a missing reading in this input."""
        found = f"{self.value:g}" if self.value else "0 or nothing"
        return ValueError(
            f"{place} has {found} for the feature {name!r}, whose ordinary values lie between "
            f"{self.low:.12g} and {self.high:.12g}. A value so far out would keep the model from "
            f"using the feature. If it is a fill value for a missing reading, {imputation}. If it "
            "is a real reading, clip the column to that range. Either way, standardize the column "
            "afterwards if that range is less than 1 wide. Treat new data in the same way. These "
            "are the numbers that the model gets. If a scaler comes before it, find the value and "
            "the range in your own data, and treat them there."
        )


@np.errstate(over="ignore", divide="ignore")  # Infinity compares as it should.
def first_fill_value(rows: FeatureMatrix, labels: Ints) -> FillValue | None:
    """Return the fill value in the earliest row of the first column that has any.

    `labels` has a code for the label of each row.
    """
    if not len(rows.dense):
        return None
    for feature, values, counts in _suspects(rows):
        ranges = (_ordinary_ranges(values, counts, centre) for centre in _centres(values, counts))
        for low, high, may_be_chance in chain(*ranges):
            column = rows.table(np.array([feature]))[:, 0]
            is_far = (column < low) | (column > high)
            far = column[is_far]
            are_probabilities = min(low, 1 - high) >= 0 and far.min() > 0 and far.max() < _NEARLY_1
            if are_probabilities or _tells_label(is_far, labels):
                continue
            if may_be_chance and not _goes_with_labels(column[~is_far], labels[~is_far]):
                continue
            row = is_far.argmax()
            return FillValue(int(row), feature, column[row], low, high)
    return None


def _goes_with_labels(values: Floats, labels: Ints) -> bool:
    """Return whether the labels explain a share of the values' variance that chance would not."""
    deviations = (values - np.median(values)) / np.ptp(values)
    totals = np.bincount(labels)
    sums = np.bincount(labels, deviations - deviations.mean())
    explained = (sums**2 / totals.clip(1)).sum() / deviations.var()
    # The labels explain the variance of this many tokens. Chance gives about one for each label.
    least = 2 * np.count_nonzero(totals) + _FEW + _LEAST_EXPLAINED * len(values)
    return bool(explained > least and np.count_nonzero(deviations) > _FEW)


def _tells_label(is_far: Mask, labels: Ints) -> bool:
    """Return whether nearly all tokens of each label are far, or nearly none."""
    totals = np.bincount(labels)
    n_far = np.bincount(labels[is_far], minlength=len(totals))
    n_near = totals - n_far
    return bool(np.minimum(n_far, n_near).sum() <= _MOST_MISPLACED * min(n_far.sum(), n_near.sum()))


def _ordinary_ranges(
    values: Floats, counts: Ints, centre: float
) -> Iterator[tuple[float, float, bool]]:
    """Yield the low and high end of each range that leaves out only values beyond a wide gap.

    With them comes whether the differences within it may be rounding or chance. `values` are a
    column's sorted, distinct values, which have these counts.
    """
    distances = np.abs(values - centre)
    order = np.argsort(distances)
    distances = distances[order]
    counts = counts[order]
    # The centre and one more value must remain. The widest choice of fill values is tried first.
    for n_ordinary in range(max(2, len(values) - _MOST_DISTINCT), len(values)):
        reach = distances[n_ordinary - 1]
        distance = distances[n_ordinary]
        if distance <= _LEAST_GAP * reach:
            continue
        mean = np.average(distances[:n_ordinary], weights=counts[:n_ordinary])
        n_near = counts[:n_ordinary].sum()
        n_repeats = counts[n_ordinary:].max()
        doubt = reach / mean * (1 + _SMALL_SAMPLE / n_near)
        least_gap = max(_LEAST_GAP, doubt ** (2 / n_repeats))
        if distance > least_gap * reach:
            ordinary = values[order[:n_ordinary]]
            is_flag_like = 2 * counts.max() > n_near or 2 * n_ordinary <= len(values)
            yield ordinary.min(), ordinary.max(), is_flag_like and distance <= least_gap


def _centres(values: Floats, counts: Ints) -> set[float]:
    """Return the median, and that without a value that most tokens have, which may be a fill value.

    A column that is mostly 0 is a rare count or the like, so 0 is not left out.
    """
    others = np.where((2 * counts > counts.sum()) & (values != 0), 0, counts)
    return {values[np.searchsorted(own.cumsum(), own.sum() / 2)] for own in (counts, others)}


def _suspects(rows: FeatureMatrix) -> Iterator[Suspect]:
    """Yield each column that may have a fill value, in order."""
    listed, dense = rows
    n_sparse = listed.shape[1]
    is_rare = 2 * np.bincount(listed.indices, minlength=n_sparse) < len(dense)
    common = np.flatnonzero(~is_rare)
    # In a column that is mostly 0, the reach is at least the smallest other value.
    sizes = np.abs(listed.data)
    largest = np.zeros(n_sparse, sizes.dtype)
    np.maximum.at(largest, listed.indices, sizes)
    smallest = largest.copy()
    sizes[sizes == 0] = np.inf
    np.minimum.at(smallest, listed.indices, sizes)
    has_large = largest > _LEAST_GAP * smallest
    return merge(
        _rare_suspects(listed, np.flatnonzero(is_rare & has_large)),
        _dense_suspects(listed[:, common].toarray(), common),
        _dense_suspects(dense, np.arange(n_sparse, rows.n_features)),
    )


def _rare_suspects(listed: sparse.csr_array, features: Ints) -> Iterator[Suspect]:
    """Yield each of these columns, which are mostly 0, without making it dense."""
    columns = listed[:, features].tocsc()
    for feature, entries in zip(features, split(columns.data, columns.indptr), strict=True):
        values, counts = np.unique(np.append(entries, 0), return_counts=True)
        counts[values == 0] = listed.shape[0] - np.count_nonzero(entries)
        yield int(feature), values, counts


def _dense_suspects(dense: Floats, features: Ints) -> Iterator[Suspect]:
    """Yield the suspects among these columns. A small sample clears most without a sort."""
    low, high = column_extremes(dense)
    sample = np.sort(dense[:: 1 + len(dense) // _SAMPLE_ROWS].astype(np.float64), axis=0)
    # All steps between sorted values, but for those to fill values, add up to at most 2 * reach.
    steps = np.sort(np.diff(sample, axis=0), axis=0)
    least_reach = steps[:-_MOST_DISTINCT].sum(axis=0) / 2
    suspects = np.flatnonzero(high - low > _LEAST_GAP * least_reach)
    # A sample cannot clear a column with only two values. It has none between its extremes.
    has_between = np.zeros(len(suspects), bool)
    for part in row_slices(len(dense), len(suspects), 2**14):
        table = dense[part, suspects]
        has_between |= ((low[suspects] < table) & (table < high[suspects])).any(axis=0)
    for at in suspects[has_between]:
        values, counts = np.unique(dense[:, at], return_counts=True)
        yield int(features[at]), values.astype(np.float64), counts
