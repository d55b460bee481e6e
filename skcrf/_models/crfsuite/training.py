"""Training the model that CRFsuite would train: an ordinary chain, with its choice of weights.

CRFsuite has no intercepts, and no weights for the first and the last label. Its candidates for a
weight are the pairs of an attribute and a label that share a token, even with the value 0, and the
pairs of labels that are neighbours. On request all other pairs are candidates too. A candidate gets
a weight if its values add up to at least `min_freq`.
"""

from typing import NamedTuple, cast

import numpy as np
from scipy import sparse

from skcrf._models.chain.layout import later_tokens
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.chain.trainer import ChainTrainer
from skcrf._models.crfsuite.export import exported
from skcrf._models.selection import check_weights_fit
from skcrf._models.summary import Summary
from skcrf._models.threads import Threads
from skcrf._models.training_set import TrainingSet
from skcrf._utils.typing import Floats, Mask
from skcrf._utils.warning import warn
from skcrf.features._vectorizing import SequenceBatch


class WeightRule(NamedTuple):
    """The options by which CRFsuite chooses its weights."""

    min_freq: float
    all_possible_states: bool
    all_possible_transitions: bool

    def states(self, data: TrainingSet, given: list[SequenceBatch]) -> sparse.csr_array:
        """Return the chosen state weights, as a mask of shape (n_classes, n_attributes)."""
        codes = data.labels.codes
        tokens = np.arange(len(codes))
        shape = len(data.labels.values), len(codes)
        by_label = sparse.csr_array((np.ones(len(codes)), (codes, tokens)), shape)

        def summed(batch: SequenceBatch) -> sparse.csr_array:
            values = np.ones(len(batch.indices)) if batch.values is None else batch.values
            shape = len(codes), len(batch.vocabulary)
            return by_label @ sparse.csr_array((values, batch.indices, batch.indptr), shape)

        sums = summed(data.batch)
        if self.min_freq > 0:
            return sums >= self.min_freq

        too_low = sums < self.min_freq
        if too_low.nnz and self.min_freq == 0:
            [name] = data.batch.vocabulary.names(too_low.indices[:1])
            warn(
                f"As in CRFsuite, {name!r} and any other attribute gets no weight for a label with "
                "which its values add up to less than 0. To learn those weights too, set min_freq, "
                "or a Trainer's 'feature.minfreq', to float('-inf').",
            )
        if self.all_possible_states:
            check_weights_fit(np.prod(sums.shape), "Set all_possible_states=False.")
            return sparse.csr_array(~too_low.toarray())
        seen = sum(summed(own._with(values=None)) for own in given)
        return (seen > 0) > too_low

    def steps(self, data: TrainingSet) -> Mask:
        """Return the chosen transitions, of shape (n_classes, n_classes)."""
        codes = data.labels.codes
        later = later_tokens(data.labels.offsets)
        counts = np.zeros((len(data.labels.values),) * 2)
        np.add.at(counts, (codes[later - 1], codes[later]), 1)
        return (counts >= self.min_freq) & ((counts > 0) | self.all_possible_transitions)


class CRFsuiteTrainer(ChainTrainer):
    """A chain's trainer for CRFsuite's weights. The classes stay in the order of their codes.

    The batches in `given` together have an entry for each attribute that a token of `data` was
    given, even with the value 0.
    """

    def __init__(
        self,
        specification: ChainSpecification,
        rule: WeightRule,
        data: TrainingSet,
        given: list[SequenceBatch],
    ) -> None:
        self.specification = specification
        summary = Summary.of(data, cast(list, data.labels.values))
        states = rule.states(data, given)
        steps = rule.steps(data)
        self.n_weights = states.nnz + int(steps.sum())
        summary = summary.choosing(states, steps)
        vocabulary = data.batch.vocabulary
        self.parametrization = ChainParametrization(specification, vocabulary, summary, None)
        self._prepare_solver(data, Threads(None), np.random.RandomState(0))

    def file_content(self, vector: Floats) -> bytes:
        """Return the model file for a solver's weights, without the attributes that have none.

        The others are sorted. In CRFsuite's order they would spell out the training text.
        """
        return exported(self.parametrization.model(vector).pruned())
