"""python-crfsuite's trainer: its sequences, its parameters and its messages."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Self, cast

from skcrf._utils.atomic import check_replaceable, replace_file
from skcrf._utils.exports import public
from skcrf._utils.typing import State
from skcrf.compat.pycrfsuite._examples import Examples
from skcrf.compat.pycrfsuite._logparser import TrainLogParser
from skcrf.compat.pycrfsuite._parameters import (
    DEFAULTS,
    HELP,
    SOLVERS,
    WEIGHT_RULE,
    Value,
    converted,
)
from skcrf.compat.pycrfsuite._tagger import FileName, Items


@public("skcrf.compat.pycrfsuite")
class Trainer:
    """Collect sequences, and train the model that CRFsuite would train on them.

    A subclass can follow the training through `message`, or through the methods that start with
    ``on_``. By default those print the text that they are given.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap"}, default="lbfgs"
    params : dict, optional
        As in `set_params`.
    verbose : bool, default=True
        Whether the methods that start with ``on_`` are called.

    Attributes
    ----------
    logparser : object or None
        The record of the latest training. ``iterations`` has a dict for each iteration, and
        ``last_iteration`` is the last. Their keys are "num", "loss", "time", "active_features",
        "feature_norm" and "scores". With a holdout group they also have "avg_precision",
        "avg_recall", "avg_f1", "item_accuracy" and "instance_accuracy", and the last two again
        with "_float" appended.
    """

    logparser: TrainLogParser | None = None
    _examples: Examples
    verbose = True

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # As in python-crfsuite, a subclass need not call `__init__`.
        trainer = super().__new__(cls)
        trainer._examples = Examples()
        trainer.select("lbfgs")
        return trainer

    def __init__(
        self,
        algorithm: str | None = None,
        params: Mapping[str, object] | None = None,
        verbose: bool = True,
    ) -> None:
        self.verbose = verbose
        self.select(algorithm or "lbfgs")
        self.set_params(params or {})

    def append(self, xseq: Items, yseq: Iterable[str | bytes], group: int = 0) -> None:
        """Add a sequence, as `ItemSequence` takes it, with its labels and its group for `train`."""
        self._examples.append(xseq, yseq, group)

    def clear(self) -> None:
        """Forget all sequences."""
        self._examples = Examples()

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose the algorithm, and put its parameters at their defaults."""
        solver = SOLVERS.get(str(algorithm).lower())
        if solver is None or type != "crf1d":
            raise ValueError(
                f"There is no algorithm {algorithm!r} for the type {type!r}. The type is 'crf1d', "
                "and the algorithms are 'lbfgs', 'l2sgd' and 'ap'. For 'pa' or 'arow', use 'ap'."
            )
        self._solver = solver
        self._parameters = WEIGHT_RULE | DEFAULTS[solver]

    def params(self) -> list[str]:
        """Return the names of the algorithm's parameters."""
        return list(self._parameters)

    def get_params(self) -> dict[str, Value]:
        """Return the algorithm's parameters, by name."""
        return dict(self._parameters)

    def set_params(self, params: Mapping[str, object]) -> None:
        """Set the parameters that a dict has."""
        for name, value in params.items():
            self.set(name, value)

    def get(self, name: str) -> Value:
        """Return one parameter."""
        if name not in self._parameters:
            raise ValueError(f"This algorithm has no parameter {name!r}, only {self.params()}.")
        return self._parameters[name]

    def set(self, name: str, value: object) -> None:
        """Set one parameter. A number may be given as a string."""
        self._parameters[name] = converted(name, value, type(self.get(name)))

    def help(self, name: str) -> str:
        """Return what a parameter does."""
        self.get(name)
        return HELP.get(name, "It is accepted, but only CRFsuite's own solver has a use for it.")

    def train(self, model: FileName, holdout: int = -1) -> None:
        """Train, and write CRFsuite's model file.

        Parameters
        ----------
        model : str or path
            A file there is replaced in one step. For an empty name, nothing is written.
        holdout : int, default=-1
            Unless it is negative, the sequences of this group are not trained on, but scored after
            each iteration.
        """
        from skcrf.compat.pycrfsuite._training import train  # It imports SciPy.

        name = os.fsdecode(model)
        if name:
            check_replaceable(name)
        self.logparser = TrainLogParser()
        tell = partial(self._tell, self.logparser)
        content = train(
            self._examples, holdout, self._solver, self._parameters, self.logparser, tell
        )
        if name:
            replace_file(name, content)
        tell("on_end", "\n")

    def _tell(self, log: TrainLogParser, event: str, text: str, *details: object) -> None:
        # The event goes through `message`, so that a subclass that replaces it prints nothing.
        self._details = details
        log.last_log = text
        *lines, last = text.splitlines(keepends=True)
        for line in lines:
            self.message(line)
        log._event = event.removeprefix("on_")
        self.message(last)
        log._event = None

    def message(self, message: str) -> None:
        """Hear a line of the log, and call the ``on_`` method that is due, if `verbose`."""
        log = cast(TrainLogParser, self.logparser)
        if (event := log.feed(message)) and self.verbose:
            getattr(self, f"on_{event}")(log.last_log, *self._details)

    def on_iteration(self, log: str, info: State) -> None:
        """Hear of an iteration. `info` is its entry in ``logparser.iterations``."""
        print(log, end="")

    def on_featgen_progress(self, log: str, percent: int) -> None:
        """Hear how far the choice of the weights has come."""
        print(log, end="")

    def on_start(self, log: str) -> None:
        """Hear of a stage of the training."""
        print(log, end="")

    on_featgen_end = on_prepared = on_prepare_error = on_optimization_end = on_end = on_start
