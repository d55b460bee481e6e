"""The choice of a chain's penalties by cross-validation, and its refit at the best."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar, cast

import numpy as np
from numpy.random import RandomState

from skcrf._models.chain.constraints import checked_steps
from skcrf._models.chain.model import ChainModel
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.chain.solvers import ChainSolver
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.chain.trainer import ChainTrainer
from skcrf._models.threads import Threads
from skcrf._models.trainer import Fitted, Run, Trainer
from skcrf._models.training_set import TrainingSet
from skcrf._optimize.path import guess_optimum
from skcrf._utils.checks import NOT_NEGATIVE, Rule, is_flat
from skcrf._utils.typing import Floats

_PENALTIES = Rule(
    lambda values: (
        isinstance(values, list | tuple | np.ndarray)
        and is_flat(values)
        and len(values) > 0
        and all(map(NOT_NEGATIVE.accepts, values))
    ),
    "a list of one or more finite numbers of at least 0",
)


@dataclass(frozen=True, kw_only=True)
class SearchSpecification(ChainSpecification):
    """`skcrf.CRFClassifierCV` describes each parameter."""

    rules: ClassVar[Mapping[str, Rule]] = {
        **ChainSpecification.rules,
        "c1s": _PENALTIES,
        "c2s": _PENALTIES,
    }

    c1s: Sequence[float]
    c2s: Sequence[float]

    @property
    def n_runs(self) -> None:
        return None


class SearchTrainer(Trainer[ChainModel]):
    """Within a fold, each run starts from a guess that the last few optima give."""

    def __init__(
        self,
        specification: SearchSpecification,
        data: TrainingSet,
        threads: Threads,
        rng: RandomState,
        folds: Iterable[tuple[TrainingSet, TrainingSet]],
        score: Callable[..., float],
    ) -> None:
        """Each of `folds` has the sequences to train on, and those that are held out.

        `score` takes the fold's number, the latter sequences, a fit and its penalties.
        """
        self._data = data.with_weight()
        classes = self._data.labels.training_classes()
        specification.check_classes(classes)  # One fold alone may lack entities, but not all.
        checked_steps(specification.constraints, classes, self._data)
        pairs = product(specification.c1s, specification.c2s)
        self._grid = [{"c1": float(c1), "c2": float(c2)} for c1, c2 in pairs]
        # One choice of coordinates serves the whole grid, so it must suit an L1 penalty if any has.
        self._specification = replace(specification, c1=max(specification.c1s))
        self._threads = threads
        self._rng = rng
        self._folds = folds
        self._score = score

    def runs(self, earlier: ChainModel | None) -> Iterator[Run[ChainModel]]:
        scores: list[Floats] = []
        sizes = []
        for number, (train, held) in enumerate(self._folds, 1):
            scores.append(np.zeros(len(self._grid)))
            sizes.append(np.zeros(len(self._grid)))
            for index, run in self._path(train.with_weight()):
                yield run
                fitted = run.fitted()
                scores[-1][index] = self._score(number, held, fitted, self._grid[index])
                weights = cast(ChainModel, fitted.model).vector()
                sizes[-1][index] = np.count_nonzero(np.nan_to_num(weights, neginf=0))
        if not scores:
            raise ValueError("cv gave no folds. If it is a generator, it may have been used up.")
        means = np.mean(scores, axis=0)
        best = int(means.argmax())
        c1, c2 = self._grid[best].values()
        self._attributes = {
            "cv_results_": {
                "params": self._grid,
                "param_c1": np.array([candidate["c1"] for candidate in self._grid]),
                "param_c2": np.array([candidate["c2"] for candidate in self._grid]),
                **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
                "mean_test_score": means,
                "std_test_score": np.std(scores, axis=0),
                "rank_test_score": 1 + np.sum(means > means[:, None], axis=1, dtype=np.int32),
                "mean_active_weights": np.mean(sizes, axis=0),
            },
            "best_index_": best,
            "best_params_": self._grid[best],
            "best_score_": float(means[best]),
            "c1_": c1,
            "c2_": c2,
        }
        chosen = replace(self._specification, c1=c1, c2=c2)
        self._refit = ChainTrainer(chosen, self._data, self._threads, self._rng)
        yield from self._refit.runs(None)

    def finish(self, last: Run[ChainModel]) -> Fitted[ChainModel]:
        model, attributes, _ = self._refit.finish(last)
        return Fitted(model, {**attributes, **self._attributes})

    def _path(self, data: TrainingSet) -> Iterator[tuple[int, Run[ChainModel]]]:
        """Yield each candidate's index and its run, from the strongest penalties down."""
        classes = data.labels.training_classes()
        allowed = checked_steps(self._specification.constraints, classes, data)
        parametrization = ChainParametrization.of(self._specification, data, allowed)
        solver = ChainSolver("lbfgs", parametrization, data, self._threads, self._rng)
        penalty = parametrization.penalty
        optima: list[Floats] = []
        for index in _neighbours_in_turn(self._grid):
            c1, c2 = self._grid[index].values()
            problem = penalty.problem(solver.loss, c1, c2)
            iterates = solver.iterates(problem, guess_optimum(problem, optima))
            run = Run(iterates, parametrization.model, penalty.multiplicity)
            yield index, run
            optima = [*optima[-2:], run.iterate.weights]


def _neighbours_in_turn(grid: list[dict[str, float]]) -> list[int]:
    """Order candidates so that each differs little from the last: c1 falls, and c2 zigzags."""
    c1s, c2s = np.array([list(candidate.values()) for candidate in grid]).T
    rows = np.unique(-c1s, return_inverse=True)[1]
    return np.lexsort([np.where(rows % 2, c2s, -c2s), rows]).tolist()
