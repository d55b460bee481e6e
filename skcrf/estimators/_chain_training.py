"""From a training set to a solver's problem, and from its weights to a model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._labels import Labels
from .._memory import check_memory
from .._optimize.problem import Problem
from .._ragged import Floats
from .._training.centring import Ranges, centred
from .._training.chain_weights import Block, ChainLayout, blocks_of
from .._training.edges import edge_pattern, mixing, seen_pairs
from .._training.emphasis import Emphasis
from .._training.likelihood import ChainTask, Examples, Likelihood
from .._training.linear import Pattern, Tokens
from .._training.selection import BYTES_PER_WEIGHT, FeatureCounts, Selection
from .._training.sharded import ThreadedLoss
from .._training.threads import Threads
from ..features._vocabulary import Vocabulary
from ._chain_model import ChainModel
from ._label_rules import as_scores, code_weights
from ._training_set import TrainingSet


class Summary(NamedTuple):
    """All that the choice of weights needs to know of a training set."""

    vocabulary: Vocabulary
    classes: list[Any]
    allows: Any  # (n_codes, n_classes): the labels that each code stands for
    shows: Any  # the same, but ANY shows no label
    counts: FeatureCounts
    ranges: Ranges
    pairs: sparse.csr_array | None  # (n_features, n_classes**2): seen together, for edge features
    totals: Any  # (n_codes,): the sample weight of all its tokens
    n_tokens: int
    n_entries: int

    @classmethod
    def of(cls, data: TrainingSet, classes: list[Any], with_pairs: bool) -> "Summary":
        batch, labels = data.batch, data.labels
        allows = labels.membership(classes)
        shows = allows & ~labels.is_free[:, None]
        return cls(
            batch.vocabulary,
            classes,
            allows,
            shows,
            FeatureCounts.of(batch, labels.codes, len(allows)),
            Ranges.of(batch),
            seen_pairs(batch, labels.codes, shows) if with_pairs else None,
            np.bincount(labels.codes, np.repeat(data.weights, np.diff(batch.offsets)), len(allows)),
            batch.n_tokens,
            len(batch.indices) + batch.dense.size,
        )


def classes_of(labels: Labels) -> list[Any]:
    if not (classes := labels.classes()):
        raise ValueError("Every label in y is skcrf.ANY, so there is nothing to learn from.")
    return classes


class ChainDesign:
    """The weights that training works on, and how they map to those of a `ChainModel`.

    Parameters
    ----------
    settings : estimator
    summary : Summary
    allowed : bool array of shape (n_classes + 1, n_classes + 1), or None
        The steps that the constraints allow.
    may_centre : bool
        Whether columns may be moved to the origin, if there is an intercept to make up for it.
    """

    def __init__(
        self, settings: Any, summary: Summary, allowed: Any = None, may_centre: bool = True
    ) -> None:
        self.vocabulary, self.classes = summary.vocabulary, summary.classes
        self._selection = Selection(
            summary.counts, summary.shows, settings.min_freq, settings.all_possible_states
        )
        edges = _edge_pattern(settings, summary)
        layout = ChainLayout(self._selection.pattern, settings.order, edges)
        check_memory(
            BYTES_PER_WEIGHT * layout.size,
            f"Training {layout.size:,} weights",
            "Use order=1." if layout.order == 2 else "Use fewer labels.",
        )
        constraints = None if allowed is None else as_scores(allowed)
        self.task = ChainTask(layout, summary.allows, settings.fit_intercept, constraints)
        self._code_weights = code_weights(
            settings.class_weight or {}, self.classes, summary.allows, summary.totals
        )
        self.multiplicity = np.ones(layout.size)
        layout.split(self.multiplicity).states[:] = self._selection.multiplicity

        self._centres = summary.ranges.centres() * (may_centre and settings.fit_intercept)
        self._traits: dict[str, Any] = {
            "is_convex": not summary.totals[summary.allows.sum(axis=1) > 1].any(),
            "sample_curvature": 0.25 * (summary.totals @ self._code_weights) / summary.n_tokens,
            "largest_input": summary.ranges.largest(self._centres * (edges is None)),
            # In proportion to the data, the solver takes a steady share of time and memory.
            "spare_bytes": np.clip(32 * summary.n_entries, 2**25, 2**30),
        }

    def examples(self, data: TrainingSet, first: int, last: int) -> Examples:
        """Return this range of sequences as a block."""
        offsets, edges = data.batch.offsets[first : last + 1], self.task.layout.edges
        start, stop = offsets[0], offsets[-1]
        tokens = Tokens.of(data.batch, start, stop)
        arranged = self._selection.arrange(centred(tokens, self._centres))
        block = Block(arranged, offsets - start, edges and mixing(tokens, edges))
        codes, lightest = data.labels.codes[start:stop], self._code_weights.min()
        weights, emphasis = lightest * data.weights[first:last], None
        if self._code_weights.max() > lightest:
            heaviness, order = self._code_weights[codes] / lightest, self.task.layout.order
            is_ambiguous = self.task.is_ambiguous[codes]
            emphasis = Emphasis.of(heaviness, is_ambiguous, block.offsets, weights, order)
        return Examples(block, codes, weights, emphasis)

    def loss(
        self, data: TrainingSet, threads: Threads, kind: Any = Likelihood, n_batches: int = 1
    ) -> ThreadedLoss:
        blocks = blocks_of(data.batch.offsets, len(self.classes), threads.n_shards, n_batches)

        def shard(ranges: Any) -> Any:
            return kind(self.task, [self.examples(data, *at) for at in threads.while_open(ranges)])

        shares = np.array_split(blocks, min(threads.n_shards, len(blocks)))
        return ThreadedLoss(threads.map(shard, shares), threads)

    def problem(self, loss: Any, c1: float, c2: float, tol: float) -> Problem:
        is_penalized = np.ones(self.task.layout.size)
        self.task.layout.split(is_penalized).intercept[:] = 0
        return Problem(
            loss,
            l1=float(c1) * is_penalized if c1 else None,
            l2=float(c2) * is_penalized / self.multiplicity,  # k twins of w / k cost w**2 / k
            tol=float(tol),
            **self._traits,
        )

    def spread(self, vector: Floats) -> ChainModel:
        """Return a vector in training's layout by feature and label, shared out among twins."""
        model = ChainModel.of(self.vocabulary, self.classes, self.task.layout, vector)
        return replace(model, states=self._selection.to_features(model.states.data))

    def model(self, vector: Floats) -> ChainModel:
        """Return the model that these weights stand for, not yet pruned."""
        model = self.spread(vector)
        intercept = model.intercept - self._centres @ model.states
        # A constant added to every label changes nothing.
        return self.constrained(replace(model, intercept=intercept - intercept.mean()))

    def constrained(self, model: ChainModel) -> ChainModel:
        if (scores := self.task.constraints) is None:
            return model
        return replace(
            model, **{name: getattr(model, name) + s for name, s in scores._asdict().items()}
        )

    def firmness(self, loss: Any, vector: Floats) -> ChainModel:
        """Return the loss's curvature along each weight of `model`."""
        firmness = self.spread(loss.curvature(vector)[0] * self.multiplicity)
        if not self._centres.any():
            return firmness
        states = firmness.states.tocoo()
        states.data += self._centres[states.row] ** 2 * firmness.intercept[states.col]
        return replace(firmness, states=sparse.csr_array(states))

    def vector(self, model: ChainModel) -> Floats:
        """Return the weights of `model`, matched by feature name and label."""
        model = model.aligned(self.vocabulary, self.classes)
        summed = replace(model, states=self._selection.sum_twins(model.states))
        vector = summed.vector(self.task.layout)
        parts = self.task.layout.split(vector)
        parts.intercept[:] += self._centres @ self._selection.to_features(parts.states)
        return self.task.finish(vector)


def _edge_pattern(settings: Any, summary: Summary) -> Pattern | None:
    if summary.pairs is None:
        return None
    is_edge = summary.counts.seen.sum(axis=1) >= settings.min_freq
    if not isinstance(settings.edge_features, str):
        listed = summary.vocabulary.features_of(settings.edge_features)
        is_edge &= np.isin(np.arange(len(is_edge)), listed)
    return edge_pattern(summary.pairs, is_edge, settings.all_possible_states)


def finished(model: ChainModel, firmness: ChainModel | None) -> ChainModel:
    """Prune a model, and keep with it how firmly the data holds each remaining weight."""
    pruned = model.pruned()
    if firmness is None:
        return pruned
    if pruned.vocabulary is not firmness.vocabulary:
        firmness = firmness.aligned(pruned.vocabulary, pruned.classes)
    values = np.clip(firmness.vector(pruned.layout), 0, 1e38).astype(np.float32)
    return replace(pruned, firmness=values)
