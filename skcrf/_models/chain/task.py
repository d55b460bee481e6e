"""What a chain's loss needs to know besides its sequences: the weights and the labels' codes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from skcrf._models.chain.layout import ChainLayout, ChainScorer, StepMask
from skcrf._utils.typing import Floats, Ints, Mask


@dataclass(frozen=True)
class ChainTask:
    """What all shards have in common.

    `candidates`, of shape (n_codes, n_labels), has the labels that each code may stand for.
    `unused` has the places of the weights that the model is not to have. They stay at 0.
    """

    layout: ChainLayout
    candidates: Mask
    unused: Ints
    steps: StepMask | None = None

    @cached_property
    def is_plain(self) -> bool:
        """Whether the transitions are all that scores a step."""
        return self.layout.order == 1 and self.layout.edges is None

    @cached_property
    def is_ambiguous(self) -> Mask:
        return self.candidates.sum(axis=1) > 1

    @cached_property
    def label_of_code(self) -> Ints:
        """The label of each code that is not ambiguous."""
        return self.candidates.argmax(axis=1)

    def has_many_paths(self, codes: Ints) -> bool:
        return bool(self.is_ambiguous.any() and self.is_ambiguous[codes].any())

    def scorer(self, vector: Floats, dtype: DTypeLike = np.float64) -> ChainScorer:
        return ChainScorer(self.layout, vector, self.steps, dtype)

    def hold_unused(self, gradient: Floats) -> Floats:
        """Set to 0 the entries of the weights that the model is not to have."""
        gradient[self.unused] = 0
        return gradient
