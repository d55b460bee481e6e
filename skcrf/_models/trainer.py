"""What the fit driver asks of a family of models.

A `Trainer` makes a training set into one or more `Run`s of a solver, which the driver steps along.
The last of them gives the `Fitted` model.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from skcrf._optimize.problem import Iterates
from skcrf._utils.typing import Floats

Model = TypeVar("Model")


class Pending(Generic[Model]):
    """What stands for a `model` that is put together only when it is first used."""

    @property
    def model(self) -> Model:
        raise NotImplementedError


class Fitted(NamedTuple, Generic[Model]):
    """A model, and the estimator's attributes that say how training went, such as ``n_iter_``."""

    model: Model | Pending[Model]
    attributes: Mapping[str, object]
    warning: str | None = None


class Run(Generic[Model]):
    """A solver on its way from one starting point. The driver steps it along.

    `model_at` turns the solver's weights into a model, and each of those weights stands for
    `multiplicity` of the model's.
    """

    more_iterations = ""  # the advice at max_iter, where that about the penalty does not apply

    def __init__(
        self,
        iterates: Iterates,
        model_at: Callable[[Floats], Model | Pending[Model]],
        multiplicity: Floats | float = 1,
    ) -> None:
        self.iterates = iterates
        self.model_at = model_at
        self.multiplicity = multiplicity
        self.iterate = next(iterates)
        self.n_iter = 0

    def step(self) -> bool:
        """Make an iteration, and return whether the solver had one left."""
        if (following := next(self.iterates, None)) is None:
            return False
        self.iterate = following
        self.n_iter += 1
        return True

    def close(self) -> None:
        """Free the solver's memory, and settle the objective."""
        self.iterates = iter(())
        self.iterate = self.iterate.in_double()

    @property
    def attributes(self) -> dict[str, object]:
        # Rounding can take a loss of 0 below it.
        return {"n_iter_": self.n_iter, "objective_": max(self.iterate.value, 0.0)}

    def fitted(self) -> Fitted[Model]:
        return Fitted(self.model_at(self.iterate.weights), self.attributes)


class Trainer(ABC, Generic[Model]):
    """A training set, laid out as a problem for a solver."""

    @abstractmethod
    def runs(self, earlier: Model | None) -> Iterator[Run[Model]]:
        """Yield one run or more. Each is at its end when the next is asked for.

        `earlier` is the model to start from, if the specification asks for a warm start.
        """

    def finish(self, last: Run[Model]) -> Fitted[Model]:
        """Return the result of the fit."""
        return last.fitted()
