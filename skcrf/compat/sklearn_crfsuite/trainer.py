"""The trainer that `CRF` uses by default."""

from skcrf._utils.typing import State
from skcrf.compat.pycrfsuite import Trainer


class LinePerIterationTrainer(Trainer):
    """A trainer that prints each iteration on one line."""

    def on_iteration(self, log: str, info: State) -> None:
        print(*log.splitlines(), sep="  ")
