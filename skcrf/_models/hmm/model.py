"""A fitted hidden Markov model. For tokens ``x`` and labels ``y``::

    log p(x, y) = start[y[0]] + sum over t > 0 of transitions[y[t - 1], y[t]]
                  + sum over t of log p(x[t] | y[t])

At second order, ``triples[y[t - 2], y[t - 1], y[t]]`` takes the place of the transition from the
third token on. `emissions` gives the last term. All this has the form of a chain CRF's score, so
the chain's inference serves, and its ``log Z`` is ``log p(x)``.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from skcrf._data.labels import read_labels
from skcrf._data.ragged import SequenceList, offsets_of, row_slices, split
from skcrf._models._products import add_at_starts
from skcrf._models.chain.layout import Lattice, blocks_of
from skcrf._models.chain.prediction import Batch, Known, LatticeModel
from skcrf._models.hmm.emissions import BLOCK_CELLS, Categoricals, Gaussians
from skcrf._models.hmm.pieces import Pieces
from skcrf._models.hmm.scoring import GaussianScorer, IndicatorScorer
from skcrf._saving.state import checked_array, checked_weights
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import (
    Floats,
    Ints,
    Label,
    LabelSequences,
    Mask,
    Sequences,
    State,
    TokenSequence,
)
from skcrf.features._vectorizing import UNSEEN, SequenceBatch, as_tokens, encode, gaps, string_keys
from skcrf.features._vectorizing._entries import as_table
from skcrf.features._vectorizing.values import FILLED
from skcrf.inference import chain


@dataclass(frozen=True, eq=False)
class MarkovModel(LatticeModel):
    """Its lattice holds log probabilities, so a path scores ``log p(x, y)``."""

    is_numeric: Mask  # (n_features,): Gaussian, rather than an indicator
    categoricals: Categoricals
    gaussians: Gaussians
    pieces: Pieces
    log_unseen: Floats  # (1,): the log probability of an unseen feature, under every label
    start: Floats  # (n_labels,)
    transitions: Floats  # (n_labels, n_labels)
    triples: Floats | None = None  # (n_labels, n_labels, n_labels), at second order

    @cached_property
    def _steps(self) -> chain.Transitions:
        # The chain adds a pair's score to a triple's, so the triple takes it back.
        triples = None if self.triples is None else self.triples - self.transitions
        return chain.Transitions(self.transitions, triples)

    @cached_property
    def _indicators(self) -> IndicatorScorer:
        return IndicatorScorer(self.categoricals, self.is_numeric)

    @cached_property
    def _numbers(self) -> GaussianScorer:
        return GaussianScorer(self.gaussians, self.pieces)

    def lattice(self, emissions: Floats, offsets: Ints) -> Lattice:
        """Return the lattice of these log probabilities, to which it adds the start in place."""
        add_at_starts(emissions, offsets, self.start)
        return Lattice(emissions, offsets, self._steps)

    def lattices(self, batch: Batch, is_joint: bool = False) -> Iterator[tuple[int, Lattice]]:
        """Unless `is_joint`, a token's scores may lack a term that is common to all labels."""
        batch = cast(SequenceBatch, batch)  # Its `read` gives no other kind.
        for first, last in blocks_of(batch.offsets, len(self.classes)):
            block = batch if last - first == len(batch) else batch[first:last]
            has_gaps = block.notes is not None and FILLED in block.notes[:, 2].tolist()
            missing = gaps(block) if has_gaps else None
            emissions = self._indicators.scores(block, missing)
            if n_numeric := len(self.gaussians.means):
                for tokens in row_slices(block.n_tokens, n_numeric, BLOCK_CELLS):
                    values = self._numeric_values(block, tokens)
                    if missing is not None:
                        values[missing[tokens][:, self.is_numeric].nonzero()] = np.nan
                    self._numbers.add(values, is_joint, emissions[tokens])
            yield first, self.lattice(emissions, block.offsets)

    def _numeric_values(self, batch: SequenceBatch, tokens: slice) -> Floats:
        """Return a new table of these tokens' numeric features."""
        n_sparse = self.vocabulary.n_sparse
        values = batch.dense[tokens, self.is_numeric[n_sparse:]]
        sparse_features = np.flatnonzero(self.is_numeric[:n_sparse])
        if not len(sparse_features):
            return values
        # The rows' bounds alone select the tokens, since they index all the entries.
        rows = batch._with(indptr=batch.indptr[tokens.start : tokens.stop + 1])
        return np.hstack([as_table(rows, sparse_features), values])

    def _n_unseen(self, batch: SequenceBatch) -> Ints:
        """Count each sequence's unseen features, and its flags that are neither 0 nor 1."""
        X = batch.to_sparse()
        entries = (X - X * gaps(batch)).tocoo()  # without the means in the place of missing values
        is_new_value = self._is_flag[entries.col] & (entries.data != 0) & (entries.data != 1)
        tokens = np.r_[batch._noted(UNSEEN)[0], entries.row[is_new_value]]
        return np.diff(np.sort(tokens).searchsorted(batch.offsets))

    @cached_property
    def _is_flag(self) -> Mask:
        """Which features are numbers that were always 0 or 1 in training."""
        return ~self.is_numeric & (string_keys(self.vocabulary) < 0)

    def _no_path_error(self, index: int, known: Known, has_once_rule: bool) -> ValueError:
        if has_once_rule:
            return super()._no_path_error(index, known, has_once_rule)
        given = "" if known is None else f" with known[{index}]"
        return ValueError(f"X[{index}]{given} has a probability of 0 under the model's parameters.")

    def joint_log_likelihood(self, X: Sequences, y: LabelSequences | None) -> Floats:
        """Return the log of the sum of ``p(x, path)`` over the paths that `y` allows, or all."""
        batch = encode(X, self.vocabulary, notes_unseen=True)
        if y is not None:
            labels = read_labels(y, offsets=batch.offsets)
            candidates = labels.candidates(self.classes)
        values = []
        for first, lattice in self.lattices(batch, is_joint=True):
            if y is not None:
                codes = labels.codes[batch.offsets[first] :][: len(lattice.unary)]
                lattice = lattice.restricted(candidates[codes])
            values.append(chain.log_partition(*lattice))
        return np.concatenate(values) + self.log_unseen * self._n_unseen(batch)

    def generate(
        self, lengths: list[int], rng: np.random.Generator
    ) -> tuple[SequenceList[TokenSequence], SequenceList[list[Label]]]:
        """Draw labels from the Markov chain, and then a token for each label."""
        from scipy import sparse

        n_tokens = sum(lengths)
        n_labels = len(self.classes)
        check_memory(
            32 * n_tokens * (n_labels + self.vocabulary.n_dense + len(self.gaussians.means)),
            f"Drawing {n_tokens:,} tokens",
            "Draw fewer at a time, with another random_state each time.",
        )
        offsets = offsets_of(np.asarray(lengths, dtype=np.int64))
        without_emissions = self.lattice(np.zeros((n_tokens, n_labels)), offsets)
        labels = chain.sample(*without_emissions, 1, rng)[:, 0]
        indicators = self.categoricals.draw(labels, rng).to_scipy()
        numbers = sparse.csr_array(self.gaussians.draw(labels, self.pieces, rng))
        X = sparse.csr_array(sparse.hstack([indicators, numbers], format="csr"))
        features = np.argsort(self.is_numeric, kind="stable")  # the feature in each column of X
        tokens = as_tokens(X[:, features.argsort()], self.vocabulary, self._is_alone_under_key())
        return split(tokens, offsets), self.label_lists(labels, offsets)

    def _is_alone_under_key(self) -> Mask:
        """Return which features belong to a key that is one variable, and so holds one string."""
        keys = string_keys(self.vocabulary) + 1  # What is no string gets the key 0.
        pairs = np.unique(np.c_[keys[~self.is_numeric], self.categoricals.variables], axis=0)
        n_variables = np.bincount(pairs[:, 0], minlength=1)
        return n_variables[keys] == 1

    def feature_names_where(self, is_numeric: bool) -> NDArray[np.object_]:
        return np.array(self.vocabulary.names(), dtype=object)[self.is_numeric == is_numeric]

    def to_state(self) -> State:
        names = "is_numeric", "log_unseen", "start", "transitions", "triples"
        tables = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        emissions = self.categoricals._asdict() | self.gaussians._asdict() | self.pieces._asdict()
        return super().to_state() | tables | emissions

    @classmethod
    def from_state(cls, state: Mapping[str, object]) -> Self:
        vocabulary, classes = cls._read_vocabulary_and_classes(state)
        is_numeric = checked_array(state, "is_numeric", np.bool_, (len(vocabulary),))
        n_numeric = int(is_numeric.sum())
        n = len(classes)
        may_forbid = "triples" not in state  # `_steps` could not take -inf back.
        return cls(
            vocabulary,
            classes,
            is_numeric,
            Categoricals.from_state(state, len(vocabulary) - n_numeric, n),
            Gaussians.from_state(state, n_numeric, n),
            Pieces.from_state(state, n_numeric, n),
            checked_weights(state, "log_unseen", (1,)),
            checked_weights(state, "start", (n,), may_forbid),
            checked_weights(state, "transitions", (n, n), may_forbid),
            checked_weights(state, "triples", (n, n, n)) if "triples" in state else None,
        )
