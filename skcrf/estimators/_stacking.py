"""The classifier's side of a stacked CRF: its table, its cross-fitting, and the fitted pair."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike
from sklearn.utils import get_tags

from skcrf._data.ragged import offsets_of, split
from skcrf._models.chain.layout import Lattice
from skcrf._models.chain.model import ChainModel
from skcrf._models.chain.prediction import Batch, LatticeModel
from skcrf._models.chain.stacked import ScaleTrainer
from skcrf._models.selection import check_weights_fit
from skcrf._models.specification import Specification
from skcrf._models.threads import Threads
from skcrf._models.training_set import TrainingSet
from skcrf._saving.state import checked_part, damaged
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import State
from skcrf.estimators._wrapping import weight_parameter
from skcrf.features._transformers.token_scores import TokenScores
from skcrf.features._transformers.token_table import TokenTable
from skcrf.features._vectorizing import SequenceBatch, learn, numbered_by_name

_MOST_DENSIFIED = 100  # With more sparse features, they stay sparse if the classifier allows it.


@dataclass(frozen=True, eq=False)
class StackedModel(LatticeModel):
    """The `scorer` turns the features of `vocabulary` into those of the `chain`."""

    scorer: TokenScores
    chain: ChainModel

    def lattices(self, batch: Batch) -> Iterator[tuple[int, Lattice]]:
        batch = cast(SequenceBatch, batch)  # Its `read` gives no other kind.
        scores = self.scorer._table_scores(_table(batch, self.scorer))
        return self.chain.lattices(self.chain.encode(split(scores, batch.offsets)))

    def to_state(self) -> State:
        return super().to_state() | {"scorer": self.scorer, "chain": self.chain.to_state()}

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> Self:
        vocabulary, classes = cls._read_vocabulary_and_classes(state)
        chain = ChainModel.from_state(checked_part(state, "chain"))
        scorer = state.get("scorer")
        if not isinstance(scorer, TokenScores) or scorer.n_features_in_ != max(len(vocabulary), 1):
            raise damaged("scorer", "must be a TokenScores of the vocabulary's features")
        if chain.classes != classes:
            raise damaged("chain", "must have the model's labels")
        return cls(vocabulary, classes, scorer, chain)


def _table(batch: SequenceBatch, scorer: TokenScores) -> TokenTable:
    """Return the features as the classifier takes them. The table needs no samples."""
    n_sparse = batch.vocabulary.n_sparse
    if n_sparse > _MOST_DENSIFIED and get_tags(scorer.classifier).input_tags.sparse:
        rows = batch.to_sparse()
    elif n_sparse:
        n_bytes = 8 * batch.n_tokens * len(batch.vocabulary)
        check_memory(n_bytes, "The classifier's table", "Use one that takes sparse matrices.")
        rows = batch.to_sparse().toarray()
    elif batch.vocabulary.n_dense:
        rows = batch.dense.astype(np.float64)  # A classifier may write to it, so this is a copy.
    else:
        rows = np.zeros((batch.n_tokens, 1))  # Classifiers refuse a table without columns.
    return TokenTable([], rows, batch.offsets)


def stacked_trainer(
    specification: Specification,
    data: TrainingSet,
    _threads: Threads,
    _rng: RandomState,
    *,
    scorer: TokenScores,
    groups: ArrayLike | None,
) -> ScaleTrainer[StackedModel]:
    """Fit the `scorer`, and return the trainer of the chain on its held-out scores."""
    # Sequences of weight 0 stay as empty ones, because the user's folds and `groups` count them.
    offsets = offsets_of(np.diff(data.batch.offsets) * (data.weights > 0))
    data = data.with_weight()
    check_weights_fit(len(data.labels.training_classes()) ** 2, "Use fewer labels.")
    batch = numbered_by_name(data.batch)
    vocabulary = batch.vocabulary
    table = _table(batch, scorer)
    tokens, labels = table.labels(data.labels.to_lists(), required=True)
    weights = {}
    if (data.weights != 1).any():
        weights[weight_parameter(scorer.classifier)] = data.token_weights[tokens]
    with_empty = table._replace(offsets=offsets)
    scores, unseen = scorer._cross_fit(with_empty, tokens, labels, groups, weights)
    # A label that lies in one fold alone would teach the chain to contradict the classifier.
    # Equal scores for all labels have no bearing on the scale.
    scores[unseen] = -1
    return ScaleTrainer(
        specification,
        data._replace(batch=learn(split(scores, batch.offsets))),
        scorer.classes_.tolist(),
        lambda chain: StackedModel(vocabulary, chain.classes, scorer, chain),
    )
