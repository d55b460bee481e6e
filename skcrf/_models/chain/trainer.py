"""A chain CRF's training: from its specification and data to a solver, and on to a model."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import RandomState

from skcrf._models.chain.constraints import checked_steps
from skcrf._models.chain.early_stopping import EarlyStopping, Validation, held_out
from skcrf._models.chain.model import ChainModel
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.chain.solvers import ChainSolver
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.threads import Threads
from skcrf._models.trainer import Fitted, Run, Trainer
from skcrf._models.training_set import TrainingSet
from skcrf._optimize.precision import Precision
from skcrf._optimize.problem import Iterates, Loss, Problem
from skcrf._utils.typing import Floats


class ChainTrainer(Trainer[ChainModel]):
    """The trainer of `CRFClassifier.fit`. `validation` is ``X_val`` and ``y_val``, if given."""

    specification: ChainSpecification
    parametrization: ChainParametrization
    loss: Loss
    solve: Callable[[Problem, Floats], Iterates]
    stopping: EarlyStopping | None = None

    def __init__(
        self,
        specification: ChainSpecification,
        data: TrainingSet,
        threads: Threads,
        rng: RandomState,
        validation: Validation | None = None,
    ) -> None:
        self.specification = specification
        classes = data.labels.training_classes()
        specification.check_classes(classes)
        allowed = checked_steps(specification.constraints, classes, data)
        if specification.early_stopping:
            data, held = held_out(specification, data, validation, allowed, rng)
            self.stopping = EarlyStopping(specification, held)
        self.parametrization = ChainParametrization.of(specification, data, allowed)
        self._prepare_solver(data, threads, rng)

    def _prepare_solver(self, data: TrainingSet, threads: Threads, rng: RandomState) -> None:
        solver = ChainSolver(self.specification.solver, self.parametrization, data, threads, rng)
        self.loss = solver.loss
        self.solve = solver.iterates

    def runs(self, earlier: ChainModel | None) -> Iterator[Run[ChainModel]]:
        specification = self.specification
        parametrization = self.parametrization
        problem = parametrization.penalty.problem(self.loss, specification.c1, specification.c2)
        start = np.zeros(parametrization.layout.size)
        if earlier is not None:
            warm = parametrization.vector(earlier)
            start = warm if specification.solver == "perceptron" else problem.lowest(start, warm)
        iterates = self.solve(problem, start)
        del start  # This generator lives as long as the solver, which can use the memory.
        if self.stopping is not None:
            iterates = self.stopping.watch(iterates, parametrization.model, problem.has_heavy_tails)
        multiplicity = parametrization.penalty.multiplicity
        yield Run(iterates, lambda vector: parametrization.model(vector).pruned(), multiplicity)

    def finish(self, last: Run[ChainModel]) -> Fitted[ChainModel]:
        scores = {}
        if self.stopping is not None:
            last.iterate = (self.stopping.best or last.iterate).in_double()
            scores["validation_scores_"] = np.array(self.stopping.scores)
        curvature = self._curvature(last.iterate.weights)
        del self.loss, self.solve  # They hold the data, whose memory now serves to build the model.
        model = self.parametrization.model(last.iterate.weights)
        if curvature is not None:
            model = self.parametrization.with_curvature(model, curvature)
        return Fitted(model.pruned(), last.attributes | scores)

    def _curvature(self, vector: Floats) -> Floats | None:
        """Return the likelihood's curvature along each weight, which `partial_fit` goes on from."""
        if self.specification.solver == "perceptron":
            return None
        Precision(self.loss).use_single()  # It is only an estimate.
        curvature, _ = self.loss.curvature(vector)
        return curvature
