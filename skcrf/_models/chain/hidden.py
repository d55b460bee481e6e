"""The hidden-state CRF's training. A whole sequence has one class, and each class has its states.

    p(class | x) = Z(paths through the states of that class) / Z(paths through those of any class)

That is the likelihood of a chain with partial labels: every token's label is "any state of this
class", and constraints keep a path from changing its class. It is not convex, so the best of
several runs from random weights is kept.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.random import RandomState

from skcrf._data.labels import MAX_LABELS, Annotation, read_sequence_labels
from skcrf._models.chain.model import HiddenModel
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.chain.solvers import ChainSolver
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.summary import Summary
from skcrf._models.threads import Threads
from skcrf._models.trainer import Fitted, Run, Trainer
from skcrf._models.training_set import TrainingSet, check_given, checked_set
from skcrf._utils.checks import Rule, integer_from
from skcrf._utils.typing import Floats, Label, SampleWeight, Sequences
from skcrf.features._vectorizing import learn

_START_DEVIATION = 0.1
_START_SELF_TRANSITION = 2.0


@dataclass(frozen=True, kw_only=True)
class HiddenSpecification(ChainSpecification):
    """`skcrf.HiddenCRFClassifier` describes each parameter."""

    effort = 4  # A start takes 100 to 200 iterations, where a plain CRF takes 25 to 50.
    rules: ClassVar[Mapping[str, Rule]] = {
        **ChainSpecification.rules,
        "n_states": integer_from(1),
        "n_init": integer_from(1),
    }

    n_states: int = 3
    n_init: int = 3

    @property
    def n_runs(self) -> int:
        return self.n_init

    @property
    def gains_by_hessian(self) -> bool:
        # Under a weaker penalty the model is so sure that two random paths hardly ever differ in
        # their class, and a sample then slows the fit.
        return self.c2 >= 0.1


class ClassifiedSet(NamedTuple):
    """Sequences with one label each, which all their tokens get.

    `totals` has the sample weight of each class, empty sequences included.
    """

    tokens: TrainingSet
    totals: dict[Label, float]


def read_classified_set(
    X: Sequences, y: Iterable[Label], sample_weight: SampleWeight
) -> ClassifiedSet:
    check_given(y)
    batch = learn(X)
    labels = read_sequence_labels(y, len(batch))
    data = checked_set(batch, labels.spread(batch.offsets), sample_weight)
    tokens = data.with_weight()
    classes = labels.classes()
    totals = np.bincount(labels.codes, data.weights) @ labels.candidates(classes)
    pairs = zip(classes, totals.tolist(), strict=True)
    return ClassifiedSet(tokens, {label: total for label, total in pairs if total})


class HiddenTrainer(Trainer[HiddenModel]):
    """The trainer of `HiddenCRFClassifier.fit`."""

    def __init__(
        self,
        specification: HiddenSpecification,
        classified: ClassifiedSet,
        threads: Threads,
        rng: RandomState,
    ) -> None:
        data, totals = classified
        n_states = int(specification.n_states)
        n_labels = n_states * len(totals)
        if n_labels > MAX_LABELS:
            raise ValueError(
                f"{len(totals):,} classes of n_states={n_states} make more than "
                f"{MAX_LABELS:,} states, which is the limit. Lower n_states."
            )
        self._classes = list(totals)
        self._n_runs = specification.n_init
        self._rng = rng
        self._log_prior = np.log(list(totals.values())) - np.log(sum(totals.values()))
        # A class that only sequences of weight 0 have is on no token, so any states do for it.
        firsts = n_states * data.labels.candidates(self._classes).argmax(axis=1)
        states: list[Annotation] = [frozenset(range(at, at + n_states)) for at in firsts.tolist()]
        data = data._replace(labels=data.labels._replace(values=states))
        class_of_label = np.arange(n_labels) // n_states
        self._same_class = class_of_label[:, None] == class_of_label
        summary = Summary.of(data, list(range(n_labels)))
        allowed = np.pad(self._same_class, (0, 1), constant_values=True)
        parametrization = ChainParametrization(
            specification, data.batch.vocabulary, summary, allowed
        )
        self._solver = ChainSolver("lbfgs", parametrization, data, threads, rng)
        self.parametrization = parametrization
        self.problem = parametrization.penalty.problem(self._solver.loss, 0, specification.c2)
        # Without a penalty, the intercept of a state in little use would fall for ever.
        parametrization.layout.split(self.problem.l2).intercept[:] = specification.c2
        self._ended: list[Run[HiddenModel]] = []

    def runs(self, earlier: HiddenModel | None) -> Iterator[Run[HiddenModel]]:
        for _ in range(self._n_runs):
            iterates = self._solver.iterates(self.problem, self._random_start(), is_random=True)
            run = Run(iterates, self._model, self.parametrization.penalty.multiplicity)
            yield run
            self._ended.append(run)

    def finish(self, last: Run[HiddenModel]) -> Fitted[HiddenModel]:
        objectives = np.maximum([run.iterate.value for run in self._ended], 0)
        model, attributes, _ = self._ended[objectives.argmin()].fitted()
        return Fitted(model, {**attributes, "objectives_": objectives})

    def _model(self, vector: Floats) -> HiddenModel:
        weights = self.parametrization.model(vector).pruned()
        return HiddenModel(weights.vocabulary, self._classes, weights, self._log_prior)

    def _random_start(self) -> Floats:
        """Draw weights that tell the states apart. From equal weights they would stay alike."""
        layout = self.parametrization.layout
        units = self.problem.unit_steps()
        start = self._rng.normal(scale=_START_DEVIATION, size=layout.size) * units
        # States that last a while can come to stand for the parts of a sequence.
        steps = layout.split(start).transitions
        steps += _START_SELF_TRANSITION * np.eye(len(steps))
        steps[~self._same_class] = 0
        return start
