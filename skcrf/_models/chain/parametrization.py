"""The weights that a chain's training works on, and how they map to those of a `ChainModel`.

Two maps lie between the solver's vector and the model. `Coordinates` undoes the change of the
numeric columns, and `Selection` shares each column's weights out among its duplicate features.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from skcrf._models.chain.class_weights import HeavyStretches, code_weights
from skcrf._models.chain.hessian import HessianPlan
from skcrf._models.chain.layout import ChainBlock, ChainLayout, StepMask, blocks_of, edge_values
from skcrf._models.chain.losses import ChainExamples
from skcrf._models.chain.model import ChainModel
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.chain.task import ChainTask
from skcrf._models.linear import Pattern, Slots, TokenFeatures
from skcrf._models.numeric.basis import Basis
from skcrf._models.numeric.columns import ColumnSummary
from skcrf._models.numeric.coordinates import Coordinates
from skcrf._models.numeric.edge_offsets import check_edge_offsets
from skcrf._models.penalty import Penalty
from skcrf._models.selection import Selection, check_weights_fit, pattern_of
from skcrf._models.summary import Summary
from skcrf._models.threads import Shard, ThreadedLoss, Threads
from skcrf._models.training_set import TrainingSet
from skcrf._models.weights import SparseRows
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.features._vectorizing import Vocabulary


class ChainParametrization:
    """The choice of a chain's weights. It holds no data, so it can travel to a cluster's workers.

    Parameters
    ----------
    specification : ChainSpecification
    vocabulary : Vocabulary
    summary : Summary
    allowed : bool array of shape (n_classes + 1, n_classes + 1), or None
        The steps that the constraints allow. The last row and column are the sequence's ends.
    baselines : dict, optional
        Those of an earlier model over the same features, if they are to be kept.
    """

    def __init__(
        self,
        specification: ChainSpecification,
        vocabulary: Vocabulary,
        summary: Summary,
        allowed: Mask | None,
        baselines: Mapping[str, SparseRows] | None = None,
    ) -> None:
        self.vocabulary = vocabulary
        self.classes = summary.classes
        self.selection = Selection(specification, summary)
        edges = _edge_pattern(specification, vocabulary, summary)
        self.layout = ChainLayout(self.selection.pattern, specification.order, edges)
        is_second_order = specification.order == 2
        remedy = "Use order=1." if is_second_order else "Use fewer labels, or fewer hidden states."
        check_weights_fit(self.layout.size, remedy)

        steps = None if allowed is None else StepMask.of(allowed)
        unused = _unused_places(self.layout, specification.fit_intercept, summary.chosen_steps)
        self.task = ChainTask(self.layout, summary.candidates, unused, steps)
        self._code_weights = code_weights(specification.class_weight or {}, summary)
        # A sample misleads if the few tokens of one class outweigh the rest, as balanced ones never
        # do.
        is_even = self._code_weights.max() <= 100 * self._code_weights.min()
        is_even |= specification.class_weight == "balanced"
        self.hessian_plan = None
        if is_even and specification.gains_by_hessian:
            self.hessian_plan = HessianPlan.of(summary, self.selection, edges, specification.effort)
        self._bases = self._choose_bases(specification, summary.columns, baselines)
        self.coordinates = Coordinates(self.layout.size, list(self._bases.values()))
        weight = float(summary.totals @ self._code_weights)
        self.penalty = Penalty(specification, summary, self.selection, self.coordinates, weight)

    @classmethod
    def of(
        cls, specification: ChainSpecification, data: TrainingSet, allowed: Mask | None
    ) -> "ChainParametrization":
        classes = data.labels.training_classes()
        summary = Summary.of(data, classes, specification.edge_features is not None)
        return cls(specification, data.batch.vocabulary, summary, allowed)

    def _choose_bases(
        self,
        specification: ChainSpecification,
        columns: ColumnSummary,
        kept: Mapping[str, SparseRows] | None,
    ) -> dict[str, Basis]:
        """Return the change of columns for the state weights, and for the edge weights if any."""
        layout = self.layout
        n_features = len(self.vocabulary)
        baselines = {}
        if kept is not None:  # A model leaves out the baselines that are all 0.
            zeros = sparse.csr_array((n_features, 1 + n_features))
            baselines = {"states": zeros, "edges": zeros}
            baselines |= {name: matrix.to_scipy() for name, matrix in kept.items()}
        basis = partial(
            Basis,
            columns,
            clips=specification.solver == "perceptron",
            has_l1=specification.c1 > 0,
            from_least=specification.solver == "iterative-scaling",
        )
        selection = self.selection
        states = basis(selection.slots, selection.constant, baselines=baselines.get("states"))
        if layout.edges is None:
            return {"states": states}
        if kept is None and specification.has_penalty:
            check_edge_offsets(columns, layout.edges.features, self.vocabulary.names)
        # The transitions are to edge features what the intercepts are to the states.
        places = layout.split(np.arange(layout.size))
        slots = partial(layout.edges.slots, first=layout.size - len(places.edges))
        constant = Slots.of(places.transitions)
        edges = basis(slots, constant, is_free=False, baselines=baselines.get("edges"))
        return {"states": states, "edges": edges}

    def loss(
        self,
        data: TrainingSet,
        threads: Threads,
        shard_type: Callable[[ChainTask, list[ChainExamples]], Shard],
        n_batches: int = 1,
    ) -> ThreadedLoss[Shard]:
        """Cut the data into at least `n_batches` blocks, and share them out among the threads."""

        def make_shard(ranges: Iterable[list[int]]) -> Shard:
            return shard_type(self.task, [self._examples(data, *bounds) for bounds in ranges])

        blocks = blocks_of(data.batch.offsets, len(self.classes), threads.n_shards, n_batches)
        return ThreadedLoss(threads, blocks, make_shard)

    def _examples(self, data: TrainingSet, first: int, last: int) -> ChainExamples:
        """Return the sequences from `first` up to `last`, in the solver's columns."""
        offsets = data.batch.offsets[first : last + 1]
        start, stop = offsets[[0, -1]]
        tokens = TokenFeatures.of(data.batch, start, stop)
        arranged = self.selection.arrange(self._bases["states"].tokens(tokens))
        edges = self.layout.edges
        on_edges = edges and edge_values(self._bases["edges"].tokens(tokens), edges)
        block = ChainBlock.of(arranged, offsets - start, on_edges)

        # Every sequence counts with the lightest class weight. Heavier labels add terms to that.
        codes = data.labels.codes[start:stop]
        lightest = self._code_weights.min()
        weights = lightest * data.weights[first:last]
        ratios = self._code_weights[codes] / lightest
        heavy = HeavyStretches.of(self.task, codes, ratios, block.offsets, weights)
        return ChainExamples(block, codes, weights, heavy)

    def spread(self, vector: Floats) -> ChainModel:
        """Return a vector in this layout by feature and label, shared out among duplicates."""
        model = ChainModel.of(self.vocabulary, self.classes, self.layout, vector)
        return replace(model, states=self.selection.to_features(model.states.data))

    def gather(self, model: ChainModel) -> Floats:
        """Undo `spread`, matching the weights by feature name and label."""
        model = model.aligned(self.vocabulary, self.classes)
        summed = replace(model, states=self.selection.to_columns(model.states))
        return self.task.hold_unused(summed.vector(self.layout))

    def model(self, vector: Floats) -> ChainModel:
        """Return the model that a solver's weights stand for, not yet pruned."""
        model = self.spread(self.coordinates.to_user(vector))
        # A constant added to every label changes nothing.
        return self.constrained(replace(model, intercept=model.intercept - model.intercept.mean()))

    def vector(self, model: ChainModel) -> Floats:
        """Undo `model`."""
        return self.coordinates.to_solver(self.gather(model))

    def constrained(self, model: ChainModel) -> ChainModel:
        """Return the model with the weight -inf for each step that the constraints forbid."""
        if (mask := self.task.steps) is None:
            return model
        return replace(
            model,
            start=model.start + mask.start,
            end=model.end + mask.end,
            transitions=model.transitions + mask.transitions,
        )

    def with_curvature(self, model: ChainModel, curvature: Floats) -> ChainModel:
        """Give the model of a first fit its baselines and curvature, which `partial_fit` needs.

        The solver's columns are centred only where it needs that. Here all are, so that no offset
        can make a weight seem settled. The curvature along a centred column is then about its
        variance times the curvature along the label's intercept.
        """
        baselines = {name: basis.baselines for name, basis in self._bases.items()}
        selection = self.selection
        if selection.constant is not None:
            features, means, variances = self._bases["states"].moments
            for feature, variance in zip(features, variances, strict=True):
                labels, places = selection.slots(feature)
                curvature[places] = variance * curvature[selection.intercepts[labels]]
            cells = features, np.zeros_like(features)
            baselines["states"] += sparse.csr_array((means, cells), baselines["states"].shape)
        kept = {name: SparseRows.of(matrix) for name, matrix in baselines.items() if matrix.nnz}
        # Each duplicate feature has the whole curvature of its column, not a share of it.
        by_feature = self.spread(curvature * self.penalty.multiplicity)
        return replace(model.with_curvature(by_feature.vector()), baselines=kept)


def _unused_places(layout: ChainLayout, fit_intercept: bool, chosen_steps: Mask | None) -> Ints:
    """Return the places of the intercepts and the transitions that are not to be learned."""
    is_unused = np.zeros(layout.size, dtype=np.int8)
    parts = layout.split(is_unused)
    parts.intercept[:] = parts.start[:] = parts.end[:] = not fit_intercept
    if chosen_steps is not None:
        parts.transitions[:] = ~chosen_steps
    return np.flatnonzero(is_unused)


def _edge_pattern(
    specification: ChainSpecification, vocabulary: Vocabulary, summary: Summary
) -> Pattern | None:
    """Give the chosen features a weight for the pairs that they were seen with, or for all."""
    seen = summary.pair_counts
    if seen is None or specification.edge_features is None:
        return None
    all_pairs = specification.all_possible_states
    features = np.arange(len(vocabulary))
    is_edge = summary.counts.sum(axis=1) >= specification.min_freq
    if not isinstance(specification.edge_features, str):
        is_edge &= np.isin(features, vocabulary.features_of(specification.edge_features))
    lengths = is_edge * (seen.shape[1] if all_pairs else np.diff(seen.indptr))
    remedy = ", or set all_possible_states=False." if all_pairs else "."
    check_weights_fit(lengths.sum(), f"List fewer edge_features{remedy}", "edge weights")
    return pattern_of(seen, features, lengths, all_pairs, len(features))
