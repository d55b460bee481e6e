"""`partial_fit`: train on a batch, with the earlier data standing in as a penalty.

Near the current weights, the objective of all earlier batches is about a parabola with its bottom
there. The model keeps that parabola's curvature along each weight. A new batch is fitted in full
under it, and then adds its own curvature. So there is no learning rate, and weights that much
data has settled move little.

The diagonal is taken along numeric columns less their baselines and means in the first fit, which
the model keeps. Along the user's own columns, an offset would make every weight seem settled.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import RandomState
from scipy import sparse

from skcrf._data.labels import as_list, read_labels
from skcrf._models.chain.constraints import checked_steps
from skcrf._models.chain.model import ChainModel
from skcrf._models.chain.overlays import Overlays
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.chain.trainer import ChainTrainer
from skcrf._models.numeric.columns import Bulk
from skcrf._models.summary import Summary
from skcrf._models.threads import Threads
from skcrf._models.trainer import Fitted, Run
from skcrf._models.training_set import TrainingSet
from skcrf._utils.typing import Label, Mask
from skcrf.features._vectorizing import Vocabulary

# Numeric columns, intercepts and steps count at every token, and the diagonal misses that they add
# up their effects. So their weights are held this many times as firmly, which does best on ordered
# data. Indicators, such as words, are mostly rare, and would only learn less for it.
_CAUTION = 3


def check_online(specification: ChainSpecification, overlays: Overlays) -> None:
    """Refuse the parameters that need all the data at once, or a model of another form."""
    needs_all = {
        "min_freq": specification.min_freq > 1,
        "class_weight": specification.class_weight == "balanced",
        "early_stopping": bool(specification.early_stopping),
    }
    for name in filter(needs_all.get, needs_all):
        raise ValueError(
            f"partial_fit cannot use {name}={getattr(specification, name)!r}, which needs all the "
            f"data at once. Use fit, or change {name}."
        )
    if not overlays.models:
        return
    model = overlays.models[-1]
    has_edges = specification.edge_features is not None
    if model.layout.order != specification.order or (model.edges is not None) != has_edges:
        raise ValueError("order or edge_features changed since the last fit. Start again with fit.")
    if model.intercept.any() and not specification.fit_intercept:
        raise ValueError("fit_intercept changed since the last fit. Start again with fit.")


class OnlineTrainer(ChainTrainer):
    """One batch's overlay on top of `overlays`. `declared` is the argument ``classes``."""

    def __init__(
        self,
        specification: ChainSpecification,
        data: TrainingSet,
        threads: Threads,
        rng: RandomState,
        overlays: Overlays,
        declared: Iterable[Label] | None,
    ) -> None:
        vocabulary = data.batch.vocabulary
        model = overlays.part(vocabulary)
        classes = _grown_classes(model, data, declared)
        summary = Summary.of(data, classes, specification.edge_features is not None)
        # Duplicates in one batch need not be so in the next.
        summary = summary._replace(duplicates=np.arange(vocabulary.n_sparse))
        # Once it is centred, a numeric column has a value at every token, whatever its label.
        is_numeric = np.zeros((len(vocabulary), 1), dtype=np.int64)
        self._numeric_features = Bulk.of(summary.columns.sample).features
        is_numeric[self._numeric_features] = 1
        summary = _with_seen(
            summary, sparse.csr_array(is_numeric), np.ones((1, len(classes)), bool)
        )
        earlier_steps = baselines = None
        if model is not None:
            aligned = model.aligned(vocabulary, classes)
            summary = _with_earlier_weights(summary, aligned)
            # The perceptron keeps no curvature, so it may choose its baselines for each batch.
            baselines = None if specification.solver == "perceptron" else aligned.baselines
            earlier_steps = _allowed_by(model, classes)
            keys = specification.edge_features
            if not isinstance(keys, str | None):  # A later batch need not have every key.
                specification = replace(specification, edge_features=_present(keys, vocabulary))
        allowed = checked_steps(specification.constraints, classes, data, earlier_steps)
        self.specification = specification
        self.parametrization = ChainParametrization(
            specification, vocabulary, summary, allowed, baselines
        )
        self._overlays = overlays
        self._earlier = model
        self._prepare_solver(data, threads, rng)

    def runs(self, earlier: ChainModel | None) -> Iterator[Run[ChainModel]]:
        parametrization = self.parametrization
        start = np.zeros(parametrization.layout.size)
        self._earlier_curvature = np.zeros(len(start))
        if self._earlier is not None:
            start = parametrization.vector(self._earlier)
            # A new label's intercept is 0, and must lie amid the others whatever the offsets.
            intercept = parametrization.layout.split(start).intercept
            known = [*map(parametrization.classes.index, self._earlier.classes)]
            intercept[known] -= intercept[known].mean()
            self._earlier_curvature = parametrization.gather(self._earlier.curvature_as_weights())
        penalties = self.specification.c1, self.specification.c2
        problem = parametrization.penalty.problem(self.loss, *penalties, anchor=start)
        # Held by nothing, the intercept of a label that this batch lacks would fall for ever.
        l2 = np.where(problem.l2 > 0, problem.l2, 0.1 * problem.sample_curvature)
        selection = parametrization.selection
        is_numeric = np.isin(selection.pattern.features, selection.column[self._numeric_features])
        caution = np.full(len(l2), _CAUTION)
        caution[np.flatnonzero(~is_numeric)] = 1  # The state weights are the first in the vector.
        l2 += caution * self._earlier_curvature / 2
        iterates = self.solve(replace(problem, l2=l2), start)
        yield Run(iterates, lambda vector: self._overlays.covered_by(parametrization.model(vector)))

    def finish(self, last: Run[ChainModel]) -> Fitted[ChainModel]:
        parametrization = self.parametrization
        model = parametrization.model(last.iterate.weights)
        if (curvature := self._curvature(last.iterate.weights)) is not None:
            if self._earlier is None:
                model = parametrization.with_curvature(model, curvature)
            else:
                total = parametrization.spread(self._earlier_curvature + curvature)
                model = model.with_curvature(total.vector())
        return Fitted(self._overlays.covered_by(model), last.attributes)


def _grown_classes(
    model: ChainModel | None, data: TrainingSet, declared: Iterable[Label] | None
) -> list[Label]:
    """Return the labels of the model, of the argument ``classes`` and of this batch."""
    known = [] if model is None else model.classes
    if declared is not None:
        given = read_labels([as_list(declared, "classes", "Put them in one.")], "[classes]")
        if known:
            given.candidates(known)  # This refuses labels of another type.
        if not given.classes():
            raise ValueError("classes names no label. List the labels, or leave it out.")
        known = sorted({*known, *given.classes()})
    if not known:
        return data.labels.training_classes()
    data.labels.candidates(known)
    new = [label for label in data.labels.classes() if label not in known]
    if new and declared is not None:
        raise ValueError(f"y has the label {new[0]!r}, which is not in classes. Add it there.")
    return sorted([*known, *new])


def _with_earlier_weights(summary: Summary, model: ChainModel) -> Summary:
    """Count each weight that the model has as seen, so that this batch can move it too."""
    held = (model.states.to_scipy() != 0).astype(np.int64)
    summary = _with_seen(summary, held, np.eye(len(summary.classes), dtype=bool))
    pair_counts = model.edges and summary.pair_counts + abs(model.edges.to_scipy())
    return summary._replace(pair_counts=pair_counts)


def _with_seen(summary: Summary, counts: sparse.csr_array, named: Mask) -> Summary:
    """Add codes that stand for the `named` labels, and with which features have these counts."""
    return summary._replace(
        counts=sparse.csr_array(sparse.hstack([summary.counts, counts], format="csr")),
        named=np.vstack([summary.named, named]),
    )


def _allowed_by(model: ChainModel, classes: list[Label]) -> Mask:
    """Return the steps that a model allows, in the form of `checked_steps`."""
    steps = np.block([[model.transitions, model.end[:, None]], [model.start, -np.inf]])
    places = [*map(classes.index, model.classes), len(classes)]
    allowed = np.zeros((len(classes) + 1,) * 2, dtype=bool)
    allowed[np.ix_(places, places)] = np.isfinite(steps)
    return allowed


def _present(keys: Iterable[str | int], vocabulary: Vocabulary) -> list[str | int]:
    """Return those of the keys that have features in the vocabulary."""
    present = []
    for key in keys:
        with suppress(ValueError):
            vocabulary.features_of([key])
            present.append(key)
    return present
