"""A chain on a classifier's scores: the training of its one scale, and of its tables.

With ``s[t, j]`` the classifier's score for label ``j`` at token ``t``, the unary score is::

    scale * s[t, j] + intercept[j]

So it is a chain with a dense feature for each label, whose only weight is for that label, and in
which all those weights are tied. The solver's vector has the scale, and then the chain's tables.
"""

from collections.abc import Callable, Iterator

import numpy as np

from skcrf._models.chain.layout import ChainBlock, ChainLayout, blocks_of
from skcrf._models.chain.losses import ChainExamples, Likelihood
from skcrf._models.chain.model import ChainModel
from skcrf._models.chain.task import ChainTask
from skcrf._models.linear import Pattern, TokenFeatures
from skcrf._models.specification import Specification
from skcrf._models.trainer import Model, Run, Trainer
from skcrf._models.training_set import TrainingSet
from skcrf._optimize.lbfgs import lbfgs
from skcrf._optimize.problem import Problem
from skcrf._utils.typing import Floats, Label

# On a new subject a classifier errs for long stretches, and the likelihood counts each token of
# them as a separate error. Its best scale is then near 0, at which the best path would hardly ever
# change its label. So the model gets at least this scale, beside the other weights as learned.
_LEAST_SCALE = 0.25


class ScaleTrainer(Trainer[Model]):
    """A trainer, and its own loss.

    The features of `data` are the scores for the labels `scored`. A label that occurs only in sets
    is not among those. `wrap` makes the chain into the estimator's model.
    """

    def __init__(
        self,
        specification: Specification,
        data: TrainingSet,
        scored: list[Label],
        wrap: Callable[[ChainModel], Model],
    ) -> None:
        self._specification = specification
        self._wrap = wrap
        self._batch = batch = data.batch
        self._classes = classes = data.labels.training_classes()
        labels = np.array(list(map(classes.index, scored)), np.int32)
        pattern = Pattern(np.arange(len(scored) + 1), labels, len(classes), n_listed=0)
        self._layout = ChainLayout(pattern)
        # For each of the chain's weights, this is the place in the solver's vector.
        self._places = np.maximum(np.arange(self._layout.size) - len(scored) + 1, 0)
        examples = []
        for first, last in blocks_of(batch.offsets, len(classes)):
            offsets = batch.offsets[first : last + 1]
            start, stop = offsets[[0, -1]]
            block = ChainBlock.of(TokenFeatures.of(batch, start, stop), offsets - start)
            codes = data.labels.codes[start:stop]
            examples.append(ChainExamples(block, codes, data.weights[first:last]))
        task = ChainTask(self._layout, data.labels.candidates(classes), unused=np.zeros(0, int))
        self._likelihood = Likelihood(task, examples)
        self._is_convex = not task.has_many_paths(data.labels.codes)

    def value_and_gradient(self, vector: Floats) -> tuple[float, Floats]:
        value, gradient = self._likelihood.value_and_gradient(vector[self._places])
        return value, self._summed(gradient)

    def curvature(self, vector: Floats) -> tuple[Floats, Floats]:
        actual, at_unit_scale = self._likelihood.curvature(vector[self._places])
        return self._summed(actual), self._summed(at_unit_scale)

    def _summed(self, by_weight: Floats) -> Floats:
        return np.asarray(np.bincount(self._places, by_weight), float)

    def runs(self, earlier: Model | None) -> Iterator[Run[Model]]:
        # The penalty pulls towards the classifier alone: a scale of 1, and no other weight.
        alone = np.zeros(self._places[-1] + 1)
        alone[0] = 1
        l2 = np.full(len(alone), float(self._specification.c2))
        l2[1 : 1 + len(self._classes)] = 0  # The intercepts are free.
        problem = Problem(
            self,
            l1=None,
            l2=l2,
            tol=self._specification.tol,
            anchor=alone,
            is_convex=self._is_convex,
            largest_input=max(np.abs(self._batch.dense).max(), 1),
        )
        yield Run(lbfgs(problem, alone.copy()), self._model)

    def _model(self, vector: Floats) -> Model:
        weights = np.r_[max(vector[0], _LEAST_SCALE), vector[1:]][self._places]
        chain = ChainModel.of(self._batch.vocabulary, self._classes, self._layout, weights)
        return self._wrap(chain)
