"""Fitted linear chains: their weights, the lattices that these give, and their saved form.

A path ``y`` through tokens with the features ``x`` scores::

    start[y[0]] + end[y[-1]]
    + sum_t        intercept[y[t]] + (x[t] @ states)[y[t]]
    + sum_{t >= 1} transitions[y[t - 1], y[t]] + (x[t] @ edges)[y[t - 1] * n_classes + y[t]]
    + sum_{t >= 2} triples[y[t - 2], y[t - 1], y[t]]

The first two lines make a lattice's unary scores, and the last two its steps.

References
----------
J. Lafferty, A. McCallum and F. Pereira, "Conditional Random Fields: Probabilistic Models for
Segmenting and Labeling Sequence Data", 2001.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from skcrf._data.labels import checked_classes
from skcrf._models.chain._decoder import Decoder
from skcrf._models.chain.layout import ChainLayout, Lattice, blocks_of, edge_values
from skcrf._models.chain.prediction import Batch, Known, LatticeModel
from skcrf._models.chain.words import Scorers, read_words
from skcrf._models.linear import Pattern, TokenFeatures, within_range
from skcrf._models.weights import LinearModel, SparseRows, TokenModel, named_weights, used_features
from skcrf._saving.state import checked_array, checked_part, checked_weights, damaged
from skcrf._utils.checks import COMMON_RULES, check
from skcrf._utils.typing import Floats, Ints, Label, Sequences, State
from skcrf.features._vectorizing import SequenceBatch, Vocabulary
from skcrf.inference import chain

# Saved models have these names for them.
_CURVATURE_KEY = "firmness"
_BASELINES_KEY = "shear"


@dataclass(frozen=True, eq=False)
class ChainModel(LinearModel, LatticeModel):
    """A chain whose scores are linear in its features."""

    # In these three, what the constraints forbid is -inf.
    start: Floats  # (n_classes,)
    end: Floats  # (n_classes,)
    transitions: Floats  # (n_classes, n_classes)
    triples: Floats | None = None  # (n_classes, n_classes, n_classes)
    edges: SparseRows | None = None  # (n_features, n_classes**2)

    # These two serve only `partial_fit`. The first is the training loss's curvature along each
    # entry of `vector`. It was measured on numeric columns less their baselines. The second has
    # those, for "states" and for "edges", as `numeric/baselines.py` describes them.
    curvature: NDArray[np.float32] | None = None
    baselines: Mapping[str, SparseRows] | None = None

    # For a model from CRFsuite: the labels in its file's order, in which the first wins a tie.
    precedence: Ints | None = None

    # This is not saved, since the estimator's parameter `decode` may change after training.
    by_marginals: bool = False

    def decoding(self, decode: object) -> Self:
        """Return the model that predicts as this value of the parameter asks."""
        if isinstance(decode, str) and decode == "viterbi":
            return self
        check("decode", decode, COMMON_RULES["decode"])
        return self._marginal_twin

    @cached_property
    def _marginal_twin(self) -> Self:
        return replace(self, by_marginals=True, precedence=None)

    @property
    def tables(self) -> dict[str, Floats]:
        """The weights that are indexed by labels alone."""
        names = "intercept", "start", "end", "transitions", "triples"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @cached_property
    def layout(self) -> ChainLayout:
        edges = self.edges and Pattern.of(self.edges, len(self.vocabulary))
        order = 1 if self.triples is None else 2
        return ChainLayout(Pattern.of(self.states, self.vocabulary.n_sparse), order, edges)

    def vector(self, layout: ChainLayout | None = None) -> Floats:
        """Return the weights in their own layout, or another over the same features and labels."""
        if layout is None:
            edges = np.zeros(0) if self.edges is None else self.edges.data
            return np.concatenate([self.states.data, *self.tables.values(), edges], axis=None)
        vector = np.zeros(layout.size)
        parts = layout.split(vector)
        parts.states[:] = layout.states.gather(self.states)
        for name, table in self.tables.items():
            if getattr(parts, name).size:  # A layout of first order has no triples.
                getattr(parts, name)[:] = table
        if self.edges and layout.edges:
            parts.edges[:] = layout.edges.gather(self.edges)
        return vector

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, classes: list[Label], layout: ChainLayout, vector: Floats
    ) -> Self:
        """Undo `vector`."""
        states, *tables, triples, edges = layout.split(vector)
        intercept, start, end, transitions = map(np.copy, tables)
        return cls(
            vocabulary,
            classes,
            layout.states.matrix(states),
            intercept,
            start,
            end,
            transitions,
            triples.copy() if layout.order == 2 else None,
            layout.edges and layout.edges.matrix(edges),
        )

    def with_curvature(self, curvature: Floats) -> Self:
        return replace(self, curvature=curvature.clip(0, 1e38).astype(np.float32))

    def curvature_as_weights(self) -> Self:
        """Return a model whose weights are this one's curvature, so that they can be aligned."""
        values = np.zeros(self.layout.size) if self.curvature is None else self.curvature
        return self.of(self.vocabulary, self.classes, self.layout, cast(Floats, values))

    def pruned(self) -> Self:
        """Leave out the zero weights and the features that have no other, and sort the rest.

        A model must pass through here before it can be saved: see `Vocabulary.by_name`.
        """
        states = self.states.where(self.states.data != 0)
        edges = self.edges and self.edges.where(self.edges.data != 0)
        # A column that lies farther from 0 than an indicator stays even without weights, as one
        # that is constant so far does, because `partial_fit` needs its baseline.
        offsets = [rows.where(np.abs(rows.data) > 2) for rows in (self.baselines or {}).values()]
        vocabulary, kept = used_features(self.vocabulary, *filter(None, [states, edges]), *offsets)
        return replace(
            self,
            vocabulary=vocabulary,
            states=states.take(kept),
            edges=edges and edges.take(kept),
            curvature=self._curvature_of(kept),
            baselines=self._baselines_of(kept),
        )

    def by_name(self) -> Self:
        """Return the model as it may be written to a file, with its features sorted by name.

        A model from CRFsuite or from an earlier version has its names in the order of its text.
        """
        return self if self.vocabulary.is_by_name else self.pruned()

    def _curvature_of(self, features: Ints) -> NDArray[np.float32] | None:
        """Return the curvature along the weights that `pruned` keeps, in their new order."""
        if self.curvature is None:
            return None

        def pruned(weights: SparseRows, curvature: Floats) -> Floats:
            return replace(weights, data=curvature).where(weights.data != 0).take(features).data

        states, *tables, edges = self.layout.split(cast(Floats, self.curvature))
        parts = [pruned(self.states, states), *tables]
        if self.edges is not None:
            parts.append(pruned(self.edges, edges))
        return np.concatenate(parts, axis=None, dtype=np.float32)

    def aligned(self, vocabulary: Vocabulary, classes: list[Label]) -> "ChainModel":
        """Move the weights to these features and labels by name. Forbidden and new ones are 0."""
        n = len(classes)
        # Find the new index of each label, pair of labels and feature. It is -1 if there is none.
        index_of = {label: index for index, label in enumerate(classes)}
        labels = np.array([index_of.get(label, -1) for label in self.classes])
        pairs = np.where(np.minimum.outer(labels, labels) < 0, -1, n * labels[:, None] + labels)
        features = self.vocabulary.locate(vocabulary)

        def moved_rows(matrix: SparseRows, columns: Ints, width: int) -> SparseRows:
            rows = matrix.take(features)
            if classes == self.classes:
                return rows
            return rows.renumbered(np.arange(len(features)), columns, (len(features), width))

        def moved(table: Floats) -> Floats:
            # Each axis has one entry more, on which the index -1 lands, and which is then cut off.
            padded = np.zeros((n + 1,) * table.ndim)
            padded[np.ix_(*[labels] * table.ndim)] = np.where(np.isinf(table), 0, table)
            return padded[(slice(n),) * table.ndim].copy()

        return ChainModel(
            vocabulary,
            classes,
            moved_rows(self.states, labels, n),
            moved(self.intercept),
            moved(self.start),
            moved(self.end),
            moved(self.transitions),
            None if self.triples is None else moved(self.triples),
            self.edges and moved_rows(self.edges, pairs.ravel(), n * n),
            baselines=self._baselines_of(features),
        )

    def _baselines_of(self, features: Ints) -> dict[str, SparseRows]:
        """Keep these features on both axes, where -1 is a new one. Column 0 is the constant."""
        if not self.baselines:
            return {}
        n_features = len(features)
        rows = np.full(len(self.vocabulary) + 1, -1)  # The last entry takes the new features.
        rows[features] = np.arange(n_features)
        columns = np.r_[0, np.where(rows < 0, -1, rows + 1)]
        shape = n_features, n_features + 1
        baselines = self.baselines.items()
        return {name: matrix.renumbered(rows, columns, shape) for name, matrix in baselines}

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self)

    @cached_property
    def _steps(self) -> chain.Transitions:
        """The scores of steps, without the edge features of any input."""
        tables = self.edges and chain.StepTables(self.edges)
        return chain.Transitions(self.transitions, self.triples, None, tables)

    @cached_property
    def _word_scorers(self) -> dict[object, Scorers]:
        return {}

    def read(self, X: Sequences) -> Batch:
        # Edges need the features themselves, and `_by_precedence` has weights of its own.
        if self.edges is not None or self.precedence is not None:
            return self.encode(X)
        return read_words(self, X, self._word_scorers)

    def lattices(self, batch: Batch) -> Iterator[tuple[int, Lattice]]:
        return self._lattices_of(batch, blocks_of(batch.offsets, len(self.classes)))

    def _lattices_of(
        self, batch: Batch, blocks: Iterable[tuple[int, int]]
    ) -> Iterator[tuple[int, Lattice]]:
        for first, last in blocks:
            unary = self._decoder.scores(batch, first, last)
            if unary is None:  # It has huge values, which each sequence must shrink on its own.
                yield from self._lattices_of(batch, pairwise(range(first, last + 1)))
                continue
            offsets = batch.offsets[first : last + 1]
            steps = self._steps
            if self.edges and self.layout.edges:
                features = cast(SequenceBatch, batch)  # With edges, `read` gives no other kind.
                tokens = TokenFeatures.of(features, offsets[0], offsets[-1]).map(within_range)
                steps = replace(steps, mixing=edge_values(tokens, self.layout.edges))
            yield first, Lattice(unary, offsets - offsets[0], steps)

    def decode(self, batch: Batch, known: Known = None) -> Ints:
        if self.precedence is not None and self._by_precedence:
            return self.precedence[self._by_precedence.decode(batch, known)]
        is_plain = known is None and self.triples is None and self.edges is None
        labels = self._decoder.decode(batch) if is_plain and not self.by_marginals else None
        return super().decode(batch, known) if labels is None else labels

    @cached_property
    def _by_precedence(self) -> "ChainModel | None":
        if self.precedence is None:
            return None
        return self.aligned(self.vocabulary, self.names(self.precedence))

    @property
    def transition_features(self) -> dict[tuple[Label, ...], float]:
        pairs = zip(product(self.classes, repeat=2), self.transitions.ravel().tolist(), strict=True)
        return {pair: weight for pair, weight in pairs if weight > -np.inf}

    @cached_property
    def edge_features(self) -> dict[tuple[Label, ...], float]:
        if self.edges is None:
            return {}
        return named_weights(self.edges, self.vocabulary, list(product(self.classes, repeat=2)))

    def to_state(self) -> State:
        model = self.by_name()
        state = {
            **LinearModel.to_state(model),
            **model.tables,
            "edges": model.edges and model.edges.to_state(),
            _CURVATURE_KEY: model.curvature,
            "precedence": model.precedence,
            **{
                f"{name}_{_BASELINES_KEY}": matrix.to_state()
                for name, matrix in (model.baselines or {}).items()
            },
        }
        return {key: value for key, value in state.items() if value is not None}

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> Self:
        vocabulary, classes, states, intercept = cls._read_linear(state)
        n = len(classes)
        n_features = len(vocabulary)
        edges = None
        if "edges" in state:
            edges = SparseRows.from_state(state, "edges", (n_features, n * n))
        model = cls(
            vocabulary,
            classes,
            states,
            intercept,
            checked_weights(state, "start", (n,), may_forbid=True),
            checked_weights(state, "end", (n,), may_forbid=True),
            checked_weights(state, "transitions", (n, n), may_forbid=True),
            checked_weights(state, "triples", (n, n, n)) if "triples" in state else None,
            edges,
            baselines={
                name: SparseRows.from_state(
                    state, f"{name}_{_BASELINES_KEY}", (n_features, n_features + 1)
                )
                for name in ("states", "edges")
                if f"{name}_{_BASELINES_KEY}" in state
            },
        )
        if "precedence" in state:
            order = checked_array(state, "precedence", np.int64, (n,))
            is_permutation = sorted(order.tolist()) == list(range(n))
            if not is_permutation or "triples" in state or "edges" in state:
                raise damaged("precedence", "must list each label of a plain chain once")
            model = replace(model, precedence=order)
        if _CURVATURE_KEY not in state:
            return model
        curvature = checked_array(state, _CURVATURE_KEY, np.float32, (model.layout.size,), low=0)
        return replace(model, curvature=curvature)


class MEMMModel(ChainModel):
    """The weights of a chain, normalized step by step: ``p(y) = prod_t p(y[t] | y[t - 1], x)``."""

    decode = LatticeModel.decode  # The chain's decoder would skip the normalization.

    def lattices(self, batch: Batch) -> Iterator[tuple[int, Lattice]]:
        for first, lattice in super().lattices(batch):
            yield first, lattice.locally_normalized()


@dataclass(frozen=True, eq=False)
class HiddenModel(TokenModel):
    """A classifier of whole sequences, with a chain of hidden states for each class.

    ``p(c | x)`` is proportional to Z of the chain of class ``c``. One `ChainModel` holds all the
    chains: in it, state ``s`` of class ``c`` is the label ``c * n_states + s``.
    """

    weights: ChainModel
    log_prior: Floats  # (n_classes,): all that there is to say of an empty sequence

    @property
    def n_states(self) -> int:
        return len(self.weights.classes) // len(self.classes)

    def by_class(self, table: Floats) -> Floats:
        """Split the first axis, which runs over all states, into classes and their states."""
        return table.reshape(len(self.classes), self.n_states, *table.shape[1:])

    @property
    def transitions(self) -> Floats:
        """The steps within each class, of shape (n_classes, n_states, n_states)."""
        blocks = self.weights.transitions.reshape((len(self.classes), self.n_states) * 2)
        return np.einsum("cicj->cij", blocks)  # These are the blocks on the diagonal.

    def log_probabilities(self, batch: SequenceBatch) -> Floats:
        """Return ``log p(class | x)``, of shape (n_sequences, n_classes)."""
        blocks = []
        for _, lattice in self.weights.lattices(batch):
            by_class = np.split(lattice.shifted().unary, len(self.classes), axis=1)
            chains = zip(by_class, self.transitions, strict=True)
            blocks.append(
                [chain.log_partition(unary, lattice.offsets, steps) for unary, steps in chains]
            )
        log_z = np.hstack(blocks).T
        log_z[np.diff(batch.offsets) == 0] = self.log_prior
        log_z -= log_z.max(axis=1, keepdims=True)
        return log_z - np.log(np.exp(log_z).sum(axis=1, keepdims=True))

    def best_states(self, batch: SequenceBatch, classes: Ints) -> Ints:
        """Return each token's state on the best path through its sequence's class."""
        class_of_label = np.arange(len(self.weights.classes)) // self.n_states
        paths = []
        for first, lattice in self.weights.lattices(batch):
            lengths = np.diff(lattice.offsets)
            class_of_token = np.repeat(classes[first : first + len(lengths)], lengths)
            allowed = class_of_token[:, None] == class_of_label
            paths.append(chain.viterbi(*lattice.restricted(allowed)).labels)
        return np.concatenate(paths) % self.n_states

    def to_state(self) -> State:
        weights = self.weights.to_state()
        return {"weights": weights, "classes": self.classes, "log_prior": self.log_prior}

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> Self:
        weights = ChainModel.from_state(checked_part(state, "weights"))
        classes = checked_classes(state.get("classes"))
        if len(weights.classes) % len(classes):
            raise damaged("classes", "must have equally many states")
        log_prior = checked_weights(state, "log_prior", (len(classes),))
        return cls(weights.vocabulary, classes, weights, log_prior)
