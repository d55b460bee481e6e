"""X, y and sample_weight, read and checked against each other."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from skcrf._data.labels import LabelReader, Labels, read_labels, read_weights
from skcrf._data.ragged import iter_sequences, locate, take_ranges
from skcrf._models.numeric.columns import FeatureMatrix
from skcrf._models.numeric.fill_values import IMPUTE_TOKENS, first_fill_value
from skcrf._utils.typing import Floats, Ints, LabelSequences, SampleWeight, Sequences, TokenSequence
from skcrf.features._vectorizing import SequenceBatch, learn, with_readings

LARGEST_VALUE = 1e100  # Its square, summed over all tokens, is still finite.


class TrainingSet(NamedTuple):
    """Sequences with their labels, the weight of each, and the position where each stood in X."""

    batch: SequenceBatch
    labels: Labels
    weights: Floats
    positions: Ints

    @property
    def token_weights(self) -> Floats:
        return np.repeat(self.weights, np.diff(self.batch.offsets))

    def check_single_labels(self, refusal: str) -> None:
        """Refuse ANY and sets. `refusal` says what cannot take them, and what to do."""
        labels = self.labels
        is_exact = labels.is_exact[labels.codes]
        if not is_exact.all():
            place = locate(int(is_exact.argmin()), labels.offsets, self.positions)
            raise ValueError(f"y{place} is a partial label, which {refusal}")

    def take(self, sequences: Ints) -> "TrainingSet":
        tokens, offsets = take_ranges(self.labels.offsets, sequences)
        labels = self.labels._replace(codes=self.labels.codes[tokens], offsets=offsets)
        return TrainingSet(
            self.batch[sequences], labels, self.weights[sequences], self.positions[sequences]
        )

    def with_weight(self) -> "TrainingSet":
        """Leave out the sequences of weight 0, so that they bring no feature and no label."""
        data = self if self.weights.all() else self.take(np.flatnonzero(self.weights))
        if not data.batch.n_tokens:
            raise ValueError("X has no tokens, so there is nothing to learn from.")
        if (self.weights == 1).all():
            return self
        # The means that stand in for missing readings must be weighted as the sequences are.
        return data._replace(batch=with_readings(data.batch, data.weights))


def read_training_set(
    X: Sequences, y: LabelSequences, sample_weight: SampleWeight = None
) -> TrainingSet:
    """Read sequences that have a label for each token, and leave out those of weight 0."""
    return read_all(X, y, sample_weight).with_weight()


def read_all(X: Sequences, y: LabelSequences, sample_weight: SampleWeight = None) -> TrainingSet:
    check_given(y)
    if isinstance(X, Iterator):
        return checked_set(*_read_in_step(X, y), sample_weight)
    labels = read_labels(y)  # They come first, so that too many labels are refused at once.
    return checked_set(learn(X, keeps_single=True), labels, sample_weight)


def checked_set(batch: SequenceBatch, labels: Labels, sample_weight: SampleWeight) -> TrainingSet:
    labels.check_lengths(batch.offsets)
    weights = sequence_weights(sample_weight, batch)
    data = TrainingSet(batch, labels, weights, np.arange(len(batch)))
    check_values(data)
    return data


def check_given(y: object) -> None:
    if y is None:
        raise ValueError("Training requires y to be passed, but the target y is None.")


def _read_in_step(X: Sequences, y: LabelSequences) -> tuple[SequenceBatch, Labels]:
    """Keep two generators level: if they share a source, it would store all that one is ahead."""
    reader = LabelReader("y")
    rows = iter_sequences(y, "y")

    def sequences() -> Iterator[TokenSequence]:
        for sequence in X:
            yield sequence
            for labels in islice(rows, 1):
                reader.read(labels)

    batch = learn(sequences(), keeps_single=True)
    for labels in rows:
        reader.read(labels)
    return batch, reader.finish()


def check_values(data: TrainingSet, imputation: str = IMPUTE_TOKENS) -> None:
    """Refuse values that a model cannot learn from. `imputation` is the advice for fill values."""
    data = data if data.weights.all() else data.take(np.flatnonzero(data.weights))
    batch = data.batch
    if batch.values is None and not batch.dense.size:
        return
    if fill := first_fill_value(FeatureMatrix.of_batch(batch), data.labels.codes):
        raise fill.refusal(*_described(data, fill.row, fill.feature), imputation)
    check_sizes(data)


def _described(data: TrainingSet, row: int, feature: int) -> tuple[str, str]:
    [name] = data.batch.vocabulary.names([feature])
    return f"X{locate(row, data.batch.offsets, data.positions)}", name


def check_sizes(data: TrainingSet) -> None:
    """Refuse values so large that training would overflow."""
    rows = FeatureMatrix.of_batch(data.batch)
    # The extremes of all values are much quicker to find than those of each column.
    parts = rows.listed.data, rows.dense
    sizes = [float(max(part.max(initial=0), -part.min(initial=0))) for part in parts]
    if max(sizes) <= LARGEST_VALUE:
        return
    low, high = rows.extremes()
    feature = int(np.argmax(np.maximum(high, -low) > LARGEST_VALUE))
    column = rows.table(np.array([feature]))[:, 0]
    row = int(np.abs(column).argmax())
    place, name = _described(data, row, feature)
    raise ValueError(
        f"{place} has {column[row]:g} for the feature {name!r}, and training takes values up "
        f"to {LARGEST_VALUE:g}. Rescale the feature, in new data too."
    )


def sequence_weights(sample_weight: SampleWeight, batch: SequenceBatch) -> Floats:
    if sample_weight is None:
        return np.ones(len(batch))
    weights = read_weights(sample_weight, np.diff(batch.offsets).tolist())
    for index, weight in enumerate(weights):
        if weight.ndim:
            raise ValueError(
                f"sample_weight[{index}] has a weight per token, but the likelihood is that of a "
                "whole sequence. Give one number per sequence."
            )
    return np.array(weights)
