"""One run of training, and its log.

It steps the solver itself, because the estimators' driver would bring in scikit-learn, and
would warn on reaching `max_iterations`.
"""

from collections.abc import Callable, Mapping
from time import perf_counter

import numpy as np

from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.crfsuite.export import encoded_label
from skcrf._models.crfsuite.training import CRFsuiteTrainer, WeightRule
from skcrf._models.threads import serial_blas
from skcrf._models.training_set import TrainingSet, check_sizes
from skcrf._utils.typing import State
from skcrf._utils.warning import warn
from skcrf.compat.pycrfsuite._examples import Examples
from skcrf.compat.pycrfsuite._logparser import TrainLogParser, holdout_scores
from skcrf.compat.pycrfsuite._parameters import UNLIMITED, WEIGHT_RULE, Value
from skcrf.features._vectorizing.attributes import without_zeros

# These entries of an iteration have a line in the log.
_TITLES = {
    "loss": "Loss",
    "feature_norm": "Feature norm",
    "active_features": "Active features",
    "time": "Seconds required for this iteration",
    "avg_f1": "Macro-average F1",
    "item_accuracy_float": "Item accuracy",
    "instance_accuracy_float": "Instance accuracy",
}


def train(
    examples: Examples,
    holdout: int,
    solver: str,
    parameters: Mapping[str, Value],
    log: TrainLogParser,
    tell: Callable[..., None],
) -> bytes:
    """Return the content of the model file. `tell` takes an event's name, text and details."""
    started = perf_counter()
    specification = _specification(solver, parameters)
    tell("on_start", "Feature generation\n")
    with serial_blas():
        trainer, held = _prepared(examples, holdout, specification, parameters)
        parametrization = trainer.parametrization
        multiplicity = parametrization.penalty.multiplicity
        log.featgen_num_features = trainer.n_weights
        log.featgen_seconds = perf_counter() - started
        tell("on_featgen_progress", "100%\n", 100)
        tell("on_featgen_end", f"Number of features: {trainer.n_weights}\n\n")
        tell("on_prepared", "".join(f"{name}: {parameters[name]}\n" for name in parameters) + "\n")

        last = perf_counter()
        [run] = trainer.runs(None)
        while not run.iterate.has_converged and run.n_iter < specification.max_iter:
            if not run.step():
                _warn_of_stall()
                break
            weights = parametrization.coordinates.to_user(run.iterate.weights)
            info: State = {
                "num": run.n_iter,
                "loss": run.iterate.value,
                "feature_norm": float(np.sqrt(weights @ (weights / multiplicity))),
                "active_features": int(multiplicity @ (weights != 0)),
                "time": perf_counter() - last,
                "scores": {},
            }
            if held.batch.n_tokens:
                predicted = parametrization.model(run.iterate.weights).decode(held.batch)
                info |= holdout_scores(held.labels, predicted)
            log.iterations.append(info)
            log.last_iteration = info
            lines = "".join(f"{_TITLES[key]}: {info[key]:.9g}\n" for key in _TITLES if key in info)
            tell("on_iteration", f"***** Iteration #{run.n_iter} *****\n{lines}\n", info)
            last = perf_counter()

    log.training_seconds = perf_counter() - started
    tell(
        "on_optimization_end", f"Total seconds required for training: {log.training_seconds:.3f}\n"
    )
    return trainer.file_content(run.iterate.weights)


def _warn_of_stall() -> None:
    from sklearn.exceptions import ConvergenceWarning

    warn(
        "Training stopped short of the optimum, where rounding left it no way down. Compress the "
        "features whose values span many powers of ten, as with np.arcsinh, in new data too.",
        ConvergenceWarning,
    )


def _specification(solver: str, parameters: Mapping[str, Value]) -> ChainSpecification:
    options = {name: parameters[name] for name in parameters.keys() & {"c1", "c2"}}
    if solver == "lbfgs":
        # CRFsuite asks for so little progress in ten iterations, and on small data ends far nearer
        # to the minimum than that.
        options["tol"] = min(float(parameters["delta"]), 1e-5) / 10
    options["max_iter"] = parameters["max_iterations"] or UNLIMITED
    return ChainSpecification(solver=solver, fit_intercept=False, **options)  # type: ignore[arg-type]


def _prepared(
    examples: Examples,
    holdout: int,
    specification: ChainSpecification,
    parameters: Mapping[str, Value],
) -> tuple[CRFsuiteTrainer, TrainingSet]:
    """Return the trainer, and the sequences that are held out."""
    batch, zeros, labels = examples.read()
    for label in labels.classes():
        encoded_label(label)  # A label that the file cannot hold is refused before the training.
    is_held = (np.array(examples.groups) == holdout) & (holdout >= 0)
    whole = TrainingSet(without_zeros(batch), labels, 1.0 - is_held, np.arange(len(batch)))
    data = whole.with_weight()
    check_sizes(data)
    rule = WeightRule(*map(parameters.get, WEIGHT_RULE))  # type: ignore[arg-type]
    given = [batch, zeros]
    if is_held.any():
        given = [own[data.positions] for own in given]
    return CRFsuiteTrainer(specification, rule, data, given), whole.take(np.flatnonzero(is_held))
