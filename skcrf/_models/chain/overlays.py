"""A chain that `partial_fit` has changed, kept so that a change costs no more than its batch.

A model never changes, so to put a batch's weights into it would mean copying all the others.
Instead they go on top, as an *overlay*: a small model that has all the weights of the batch's
features. A feature's weights are those of the highest overlay that has any for it, even if they are
0. The labels and their tables are those of the top, and the baselines those of the bottom. Overlays
of like size are merged, as in a log-structured merge tree, so there are only a few. All are merged
when the model is next used for anything else.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from skcrf._models.chain.model import ChainModel
from skcrf._models.trainer import Pending
from skcrf._models.weights import SparseRows
from skcrf.features._vectorizing import Vocabulary

_RATIO = 4  # Each overlay has at least this many times the features of the next above it.


@dataclass(eq=False)
class Overlays(Pending[ChainModel]):
    """Models that lie one on another, from the bottom up. One that lies alone is pruned."""

    models: Sequence[ChainModel]

    @classmethod
    def of(cls, model: "Overlays | ChainModel | None") -> "Overlays":
        return model if isinstance(model, Overlays) else cls([model] if model else [])

    @property
    def model(self) -> ChainModel:
        if len(models := self.models) > 1:  # Another thread may be merging them too.
            self.models = [reduce(_merged, reversed(models)).pruned()]
        return self.models[0]

    def part(self, vocabulary: Vocabulary) -> ChainModel | None:
        """Return the model with these features only."""
        return _seen_from_above(self.models, vocabulary).pruned() if self.models else None

    def covered_by(self, top: ChainModel) -> "Overlays":
        """Return the overlays with one more on top."""
        below = list(self.models)
        # A later batch may have any kind of value under a key that some overlay has had there.
        for overlay in below:
            top = replace(top, vocabulary=top.vocabulary.with_kinds_of(overlay.vocabulary))
        while below and len(below[-1].vocabulary) < _RATIO * len(top.vocabulary):
            top = _merged(top, below.pop())
        return Overlays([*below, top] if below else [top.pruned()])


def _merged(upper: ChainModel, lower: ChainModel) -> ChainModel:
    return _seen_from_above([lower, upper], lower.vocabulary.merge(upper.vocabulary))


def _seen_from_above(models: Sequence[ChainModel], vocabulary: Vocabulary) -> ChainModel:
    """Return the overlays' weights and curvature for these features."""
    model = _overlaid(models, vocabulary)
    if models[-1].curvature is None:
        return model
    curvature = _overlaid([overlay.curvature_as_weights() for overlay in models], vocabulary)
    return model.with_curvature(curvature.vector())


def _overlaid(models: Sequence[ChainModel], vocabulary: Vocabulary) -> ChainModel:
    top = models[-1]
    aligned = [model.aligned(vocabulary, top.classes) for model in models]
    return replace(
        aligned[0],
        states=SparseRows.overlaid([model.states for model in aligned]),
        edges=top.edges and SparseRows.overlaid([model.edges for model in aligned if model.edges]),
        intercept=top.intercept,
        start=top.start,
        end=top.end,
        transitions=top.transitions,
        triples=top.triples,
    )
