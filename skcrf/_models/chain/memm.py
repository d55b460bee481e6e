"""The MEMM's training: a chain whose every step is normalized on its own.

    p(y[t] | y[t - 1], x[t]) = softmax(unary[t] + transitions[y[t - 1]])

Since the previous label is known in training, the loss is that of a multinomial regression with
that label among its inputs. That is the loss of a chain CRF in which each token is a sequence of
its own, so the CRF's solver serves.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import RandomState

from skcrf._models.chain.layout import later_tokens
from skcrf._models.chain.losses import ChainExamples
from skcrf._models.chain.model import ChainModel, MEMMModel
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.chain.solvers import ChainSolver
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.linear import Listed
from skcrf._models.threads import Threads
from skcrf._models.trainer import Run, Trainer
from skcrf._models.training_set import TrainingSet
from skcrf._utils.typing import Floats


class MEMMTrainer(Trainer[ChainModel]):
    """The trainer of `MEMMClassifier.fit`."""

    def __init__(
        self,
        specification: ChainSpecification,
        data: TrainingSet,
        threads: Threads,
        rng: RandomState,
    ) -> None:
        data.check_single_labels("MEMMClassifier cannot learn from. Use CRFClassifier.")
        self.parametrization = LocalParametrization.of(specification, data, None)
        self._solver = ChainSolver("lbfgs", self.parametrization, data, threads, rng)
        self.loss = self._solver.loss
        self._penalty = self.parametrization.penalty
        self.problem = self._penalty.problem(self.loss, specification.c1, specification.c2)

    def runs(self, earlier: ChainModel | None) -> Iterator[Run[ChainModel]]:
        start = np.zeros(self.parametrization.layout.size)
        iterates = self._solver.iterates(self.problem, start)
        yield Run(iterates, self._model, self._penalty.multiplicity)

    def _model(self, vector: Floats) -> MEMMModel:
        model = self.parametrization.model(vector).pruned()
        return MEMMModel.of(model.vocabulary, model.classes, model.layout, model.vector())


class LocalParametrization(ChainParametrization):
    """A chain's weights, with the data cut into single tokens that know their context."""

    def _examples(self, data: TrainingSet, first: int, last: int) -> ChainExamples:
        examples = super()._examples(data, first, last)
        block, codes, _, _ = examples
        later = later_tokens(block.offsets)
        previous = self.task.label_of_code[codes[later - 1]]
        tokens = np.concatenate([block.context.tokens, later], dtype=np.int32)
        features = np.concatenate([block.context.features, 2 + previous], dtype=np.int32)
        context = Listed(tokens, features, None)
        singles = block._replace(offsets=np.arange(len(codes) + 1), context=context)
        return ChainExamples(singles, codes, examples.token_weights)
