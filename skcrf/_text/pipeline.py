"""A fitted tagger of tokens as its steps, whether scikit-learn's objects or a file gave them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeAlias

from skcrf._data.ragged import SequenceList
from skcrf._data.spans import Span
from skcrf._utils.typing import Floats, Label, Sequences, State

Transform: TypeAlias = "Callable[..., Sequences]"

if TYPE_CHECKING:  # Making the class would slow the start of a `Tagger`.

    class Labeller(Protocol):
        """The last step: a chain's estimator or its model. A user's own may have only `predict`."""

        @property
        def predict(self) -> Callable[..., SequenceList[list[Label]]]: ...
        @property
        def predict_proba(self) -> Callable[..., SequenceList[Floats]]: ...
        @property
        def predict_spans(self) -> Callable[..., SequenceList[list[Span]]]: ...


@dataclass
class TokenPipeline:
    """The `transforms` turn tokens into features, to which the `labeller` gives its `classes`.

    `attributes` are the fitted attributes of a saved Pipeline and of its first step. They say which
    columns a token has.
    """

    transforms: list[Transform]
    labeller: "Labeller"
    classes: list[Label]
    attributes: State = field(default_factory=dict)

    def features(self, X: Iterable[object]) -> Iterable[object]:
        """Return what the labeller takes for these sequences of tokens."""
        for transform in self.transforms:
            X = transform(X)
        return X
