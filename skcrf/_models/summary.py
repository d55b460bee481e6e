"""All that the choice of weights needs to know of a training set.

A summary holds no tokens, and the summaries of a set's parts add up to that of the whole. So the
workers of a cluster can each describe their own part, and one machine can choose the weights.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skcrf._data.ragged import offsets_of
from skcrf._models import _counts
from skcrf._models.numeric.columns import ColumnSummary
from skcrf._models.training_set import TrainingSet
from skcrf._utils.typing import Floats, Ints, Label, Mask
from skcrf.features._vectorizing import SequenceBatch


class Summary(NamedTuple):
    """The counts of a training set.

    A *code* stands for what a token was given: one label, a set of labels, or `skcrf.ANY`, which
    says that its label is unknown.

    Attributes
    ----------
    classes : list of labels
    candidates : bool array of shape (n_codes, n_classes)
        The labels that each code may stand for.
    named : bool array of shape (n_codes, n_classes)
        The same, except that the row of ANY is all False. Such a token may have any label, but is
        no evidence that a feature occurs with one.
    totals : array of shape (n_codes,)
        The sample weight of all the tokens of each code.
    counts : sparse array of shape (n_features, n_codes)
        How many tokens of each code have the feature.
    pair_counts : sparse array of shape (n_features, n_classes**2), or None
        In column ``i * n_classes + j``, how many tokens have the feature, name the label j, and
        follow a token that names the label i. It is None unless `counts_pairs` asked for it.
    duplicates : int array of shape (n_sparse,)
        For each sparse feature, the first one that has the same value on every token.
    arrivals : int array of shape (n_sparse,)
        The place of each sparse feature's first entry among all entries; of merged parts, the least
        such place. It breaks ties in the order of the weights.
    columns : ColumnSummary
        The range of each feature's values, and a sample of the rows, from which numeric columns
        are prepared for the solver.
    n_tokens : int
    n_entries : int
        The number of feature values in all.
    chosen_states : sparse array of shape (n_features, n_classes), or None
    chosen_steps : bool array of shape (n_classes, n_classes), or None
        The state weights and the transitions to learn, if another rule than ours has chosen them.
    """

    classes: list[Label]
    candidates: Mask
    named: Mask
    totals: Floats
    counts: sparse.csr_array
    pair_counts: sparse.csr_array | None
    duplicates: Ints
    arrivals: Ints
    columns: ColumnSummary
    n_tokens: int
    n_entries: int
    chosen_states: sparse.csr_array | None = None
    chosen_steps: Mask | None = None

    @classmethod
    def of(cls, data: TrainingSet, classes: list[Label], counts_pairs: bool = False) -> Self:
        batch = data.batch
        codes = data.labels.codes
        n_sparse = batch.vocabulary.n_sparse
        candidates = data.labels.candidates(classes)
        named = candidates & ~data.labels.is_free[:, None]
        return cls(
            classes,
            candidates,
            named,
            totals=np.bincount(codes, data.token_weights, len(named)).astype(np.float64),
            counts=_count_by_code(batch, codes, len(named)),
            pair_counts=_count_by_pair(batch, codes, named) if counts_pairs else None,
            duplicates=_counts.first_duplicates(
                batch.indptr, batch.indices, batch.values, n_sparse
            ),
            arrivals=_counts.first_entries(batch.indices, n_sparse),
            columns=ColumnSummary.of_batch(batch),
            n_tokens=batch.n_tokens,
            n_entries=len(batch.indices) + batch.dense.size,
        )

    @property
    def spare_bytes(self) -> int:
        """The memory that a solver may spend to save iterations, in proportion to the data."""
        return min(max(16 * self.n_entries, 2**24), 2**30)

    def merged(self, other: Self) -> Self:
        """Return the summary of two training sets that number features and labels alike."""
        return self._replace(
            totals=self.totals + other.totals,
            counts=self.counts + other.counts,
            pair_counts=None if self.pair_counts is None else self.pair_counts + other.pair_counts,
            duplicates=_in_both(self.duplicates, other.duplicates),
            arrivals=np.minimum(self.arrivals, other.arrivals),
            columns=self.columns.merged(other.columns),
            n_tokens=self.n_tokens + other.n_tokens,
            n_entries=self.n_entries + other.n_entries,
        )

    def choosing(self, states: sparse.csr_array, steps: Mask) -> Self:
        """Return the summary with these weights chosen. `states` has a row for each class."""
        # Features can share their weights only if they have them for the same labels.
        indptr = states.indptr.astype(np.int64)
        indices = states.indices.astype(np.int32)
        alike = _counts.first_duplicates(indptr, indices, None, states.shape[1])
        return self._replace(
            duplicates=_in_both(self.duplicates, alike),
            chosen_states=sparse.csr_array(states.T),
            chosen_steps=steps,
        )


def _in_both(one: Ints, other: Ints) -> Ints:
    """Return each feature's first duplicate among those that two tables agree on."""
    # Features are grouped by the pair of their first duplicates, which is written as one number.
    pairs = one.astype(np.int64) * len(other) + other
    _, firsts, groups = np.unique(pairs, return_index=True, return_inverse=True)
    return firsts[groups]


def _count_by_code(batch: SequenceBatch, codes: Ints, n_codes: int) -> sparse.csr_array:
    n_features = len(batch.vocabulary)
    if not n_codes:  # A partition of a cluster may be empty.
        return sparse.csr_array((n_features, 0), dtype=np.int64)
    # NumPy sorts the smallest integer types by radix, in linear time.
    tokens = np.argsort(codes.astype(np.min_scalar_type(n_codes)), kind="stable")
    by_code = _counts.count_by_group(
        batch.indptr,
        batch.indices,
        (batch.dense != 0).view(np.uint8),
        batch.vocabulary.n_sparse,
        tokens.astype(np.int64, copy=False),
        offsets_of(np.bincount(codes, minlength=n_codes)),
    )
    features, counts = zip(*by_code, strict=True)
    bounds = offsets_of(list(map(len, features)))
    # With 64-bit row starts, SciPy would copy the indices into 64 bits too.
    indptr = bounds.astype(np.int32) if bounds[-1] < 2**31 else bounds
    parts = np.concatenate(counts), np.concatenate(features), indptr
    # The kernel gave a row for each code. The transpose has one for each feature, but is in
    # compressed columns until it is converted.
    return sparse.csr_array(sparse.csr_array(parts, (n_codes, n_features)).T)


def _count_by_pair(batch: SequenceBatch, codes: Ints, named: Mask) -> sparse.csr_array:
    """Count by the distinct steps from code to code, and then by the pairs that each one names."""
    n_codes, n_labels = named.shape
    previous = np.roll(codes, 1).astype(np.int64)
    # The first token of a sequence follows no token, so it gets the extra code `n_codes`, which
    # names no label. The offsets that equal the number of tokens start no token, and are left out.
    previous[batch.offsets[batch.offsets < len(codes)]] = n_codes
    named_or_none = sparse.csr_array(np.vstack([named, np.zeros(n_labels)]))
    steps, step_of_token = np.unique(previous * n_codes + codes, return_inverse=True)
    ones = np.ones((1, n_labels))
    # In both, the column ``i * n_labels + j`` stands for the pair of the labels i and j.
    names_first = sparse.kron(named_or_none[steps // n_codes], ones)
    names_second = sparse.kron(ones, named_or_none[steps % n_codes])
    pairs_of_step = sparse.csr_array(names_first).multiply(names_second)
    return sparse.csr_array(_count_by_code(batch, step_of_token, len(steps)) @ pairs_of_step)
