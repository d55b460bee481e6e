"""From a training set to a solver's problem, and from its weights to a model."""

from typing import Any

import numpy as np

from .._memory import check_memory
from .._optimize.problem import Problem
from .._ragged import Floats
from .._training.centring import Ranges, centred
from .._training.chain_weights import Block, ChainLayout, blocks_of
from .._training.likelihood import ChainTask, Examples, Shard, ThreadedLoss
from .._training.linear import Tokens
from .._training.selection import BYTES_PER_WEIGHT, FeatureCounts, Selection
from .._training.threads import Threads
from ._chain_model import ChainModel
from ._matrices import renumbered, used_features
from ._training_set import TrainingSet


class ChainDesign:
    """The weights that training works on, and how they map to those of a `ChainModel`.

    `settings` is the estimator, or anything with its parameters.
    """

    def __init__(self, settings: Any, data: TrainingSet) -> None:
        batch, labels = data.batch, data.labels
        self._vocabulary, self._classes = batch.vocabulary, labels.classes()
        allows = labels.membership(self._classes)
        counts = FeatureCounts.of(batch, labels.codes, len(allows))
        self._selection = Selection(counts, allows, settings.min_freq, settings.all_possible_states)
        self._centres = np.zeros(len(self._vocabulary))
        if settings.fit_intercept:
            self._centres = Ranges.of(batch).centres()
        layout = ChainLayout(self._selection.pattern)
        check_memory(
            BYTES_PER_WEIGHT * layout.size, f"Training {layout.size:,} weights", "Use fewer labels."
        )
        self.task = ChainTask(layout, allows, settings.fit_intercept)
        self.multiplicity = np.ones(layout.size)
        layout.split(self.multiplicity).states[:] = self._selection.multiplicity

    def examples(self, data: TrainingSet, first: int, last: int) -> Examples:
        """Return this range of sequences as a block."""
        offsets = data.batch.offsets[first : last + 1]
        start, stop = offsets[0], offsets[-1]
        tokens = self._selection.arrange(centred(Tokens.of(data.batch, start, stop), self._centres))
        block = Block(tokens, offsets - start)
        return Examples(block, data.labels.codes[start:stop], data.weights[first:last])

    def loss(self, data: TrainingSet, threads: Threads) -> ThreadedLoss:
        blocks = blocks_of(data.batch.offsets, len(self._classes), threads.n_shards)

        def shard(ranges: Any) -> Shard:
            return Shard(self.task, [self.examples(data, *at) for at in threads.while_open(ranges)])

        shares = np.array_split(blocks, min(threads.n_shards, len(blocks)))
        return ThreadedLoss(threads.map(shard, shares), threads)

    def problem(self, loss: Any, data: TrainingSet, c1: float, c2: float, tol: float) -> Problem:
        is_penalized = np.ones(self.task.layout.size)
        self.task.layout.split(is_penalized).intercept[:] = 0
        n_entries = len(data.batch.indices) + data.batch.dense.size
        return Problem(
            loss,
            l1=float(c1) * is_penalized if c1 else None,
            l2=float(c2) * is_penalized / self.multiplicity,  # k twins of w / k cost w**2 / k
            tol=float(tol),
            sample_curvature=0.25 * data.weights.mean(),
            # In proportion to the data, the solver takes a steady share of time and memory.
            spare_bytes=np.clip(32 * n_entries, 2**25, 2**30),
        )

    def model(self, vector: Floats) -> ChainModel:
        parts = self.task.layout.split(vector)
        states = self._selection.to_features(parts.states)
        intercept = parts.intercept - self._centres @ states
        vocabulary, kept = used_features(self._vocabulary, states)
        return ChainModel(
            vocabulary,
            self._classes,
            states[kept],
            intercept - intercept.mean(),  # a constant added to every label changes nothing
            parts.start.copy(),
            parts.end.copy(),
            parts.transitions.copy(),
        )

    def vector(self, model: ChainModel | None) -> Floats:
        """Return the weights of `model`, matched by feature name and label; zeros for None."""
        vector = np.zeros(self.task.layout.size)
        if model is None:
            return vector
        column_of = {label: column for column, label in enumerate(self._classes)}
        columns = np.array([column_of.get(label, -1) for label in model.classes])
        old = np.flatnonzero(columns >= 0)
        new = columns[old]
        rows = self._vocabulary.locate(model.vocabulary)
        states = renumbered(model.states, rows, columns, (len(self._vocabulary), len(column_of)))

        parts = self.task.layout.split(vector)
        parts.states[:] = self._selection.from_features(states)
        parts.transitions[np.ix_(new, new)] = model.transitions[np.ix_(old, old)]
        if self.task.fit_intercept:
            parts.start[new], parts.end[new] = model.start[old], model.end[old]
            parts.intercept[new] = model.intercept[old]
            parts.intercept[:] += self._centres @ self._selection.to_features(parts.states)
        return vector
