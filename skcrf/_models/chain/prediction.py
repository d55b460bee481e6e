"""What any fitted chain can be asked. `skcrf.CRFClassifier` describes each question."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import repeat
from typing import TypeAlias, TypeVar

import numpy as np

from skcrf._data.labels import read_labels
from skcrf._data.ragged import SequenceList, split
from skcrf._data.spans import Span
from skcrf._models.chain._decoder import WordBatch
from skcrf._models.chain.decisions import THRESHOLD, AtMostOnce, SearchLimitError, SpanDecoder
from skcrf._models.chain.layout import Lattice
from skcrf._models.weights import TokenModel
from skcrf._utils.checks import check
from skcrf._utils.typing import Floats, Ints, Label, LabelSequences, Mask, Sequences
from skcrf.features._vectorizing import SequenceBatch, encode
from skcrf.inference import chain

Answer = TypeVar("Answer")
Batch: TypeAlias = SequenceBatch | WordBatch
Known = LabelSequences | None


class LatticeModel(TokenModel, ABC):
    """A model that gives each sequence a lattice of scores, and answers from those alone."""

    by_marginals = False  # Whether it predicts as ``decode="marginal"`` asks.

    @abstractmethod
    def lattices(self, batch: Batch) -> Iterator[tuple[int, Lattice]]:
        """Cut the batch into blocks of sequences. Yield each one's first index, and its scores."""

    def encode(self, X: Sequences) -> SequenceBatch:
        return encode(X, self.vocabulary)

    def read(self, X: Sequences) -> Batch:
        """Return X in the form from which its lattices come most quickly."""
        return self.encode(X)

    def decode(self, batch: Batch, known: Known = None) -> Ints:
        """Return the index of each token's predicted label."""
        blocks = self._ask(batch, known, lambda own: [chain.viterbi(*self._gains(own)).labels])
        return np.concatenate(blocks)

    def _gains(self, lattice: Lattice) -> Lattice:
        """Return the lattice whose best path is the prediction."""
        return lattice.expected_hits() if self.by_marginals else lattice

    def predict(
        self, X: Sequences, known: Known = None, *, at_most_once: AtMostOnce = None
    ) -> SequenceList[list[Label]]:
        batch = self.read(X)
        # Without the rule the labels need not be tags, so the span decoder is not built.
        once = None if at_most_once is None else self._span_decoder.numbered(at_most_once)
        if not once:
            return self.label_lists(self.decode(batch, known), batch.offsets)

        # Here and below, the quotes keep the type from being built on every call.
        def ask(lattice: Lattice) -> "Iterator[list[Label]]":
            for path in self._span_decoder.labels(self._gains(lattice), once):
                yield [self.classes[label] for label in path]

        return self._ask(batch, known, ask, has_once_rule=True)

    def predict_proba(self, X: Sequences, known: Known = None) -> SequenceList[Floats]:
        def ask(lattice: Lattice) -> "list[Floats]":
            return split(chain.node_marginals(*lattice), lattice.offsets)

        return self._ask(self.read(X), known, ask)

    def log_likelihoods(self, batch: Batch, candidates: Mask, codes: Ints) -> Floats:
        """Return the log of each sequence's probability of having only labels that it may have.

        Token ``t`` may have the labels ``candidates[codes[t]]``. The result is log Z over the paths
        that keep to those, less log Z over all paths.
        """
        log_p = np.full(len(batch.offsets) - 1, -np.inf)
        for first, lattice in self.lattices(batch):
            lattice = lattice.shifted()
            restricted = _restricted(lattice, candidates, codes[batch.offsets[first] :])
            log_z_given = chain.log_partition(*restricted)
            log_z = chain.log_partition(*lattice)
            block = log_p[first : first + len(log_z)]
            np.subtract(log_z_given, log_z, out=block, where=log_z_given > -np.inf)
        return np.minimum(log_p, 0)

    def log_likelihood(self, X: Sequences, y: LabelSequences) -> Floats:
        batch = self.read(X)
        labels = read_labels(y, offsets=batch.offsets)
        return self.log_likelihoods(batch, labels.candidates(self.classes), labels.codes)

    def predict_nbest(
        self, X: Sequences, n: int, known: Known = None
    ) -> SequenceList[list[tuple[list[Label], float]]]:
        def ask(lattice: Lattice) -> "Iterator[list[tuple[list[Label], float]]]":
            lattice = lattice.shifted()
            rankings = chain.nbest(*lattice, n)
            for ranked, log_z in zip(rankings, chain.log_partition(*lattice), strict=True):
                log_p = np.minimum(ranked.scores - log_z, 0).tolist()
                yield list(zip(map(self.names, ranked.labels), log_p, strict=True))

        return self._ask(self.read(X), known, ask)

    @cached_property
    def _span_decoder(self) -> SpanDecoder:
        return SpanDecoder(self.classes)

    @property
    def _by_precedence(self) -> "LatticeModel | None":
        """The same model with its labels in the order in which they win ties, if that differs."""
        return None

    def predict_spans(
        self,
        X: Sequences,
        known: Known = None,
        *,
        threshold: float | None = None,
        at_most_once: AtMostOnce = None,
    ) -> SequenceList[list[Span]]:
        if threshold is not None:
            check("threshold", threshold, THRESHOLD)
        model = self._by_precedence or self
        decoder = model._span_decoder
        once = decoder.numbered(at_most_once)

        def ask(lattice: Lattice) -> "list[list[Span]]":
            if threshold is None:
                return decoder.best_spans(lattice, once, self.by_marginals)
            if once and known is not None:  # Known spans that repeat are refused, not dropped.
                decoder.labels(lattice, once)
            return decoder.likely_spans(lattice, once, threshold)

        return model._ask(model.read(X), known, ask, has_once_rule=bool(once))

    def span_candidates(
        self, X: Sequences, known: Known, least: float, with_best: bool
    ) -> SequenceList[tuple[list[Span], list[Span]]]:
        """Return two lists of spans for each sequence, from a single scoring.

        The first has those of its prediction if `with_best`. The second has all whose probability
        is `least` or more.
        """
        decoder = self._span_decoder

        def ask(lattice: Lattice) -> "Iterable[tuple[list[Span], list[Span]]]":
            best: Iterable[list[Span]] = repeat([])
            if with_best:
                best = decoder.best_spans(lattice, set(), self.by_marginals)
            return zip(best, decoder.all_spans(lattice, least), strict=False)

        return self._ask(self.read(X), known, ask)

    def sample(
        self, X: Sequences, n_samples: int, rng: "np.random.Generator", known: Known = None
    ) -> SequenceList[list[list[Label]]]:
        def ask(lattice: Lattice) -> "Iterator[list[list[Label]]]":
            for paths in split(chain.sample(*lattice, n_samples, rng), lattice.offsets):
                yield list(map(self.names, paths.T))

        return self._ask(self.read(X), known, ask)

    def entropy(self, X: Sequences, known: Known = None) -> Floats:
        blocks = self._ask(self.read(X), known, lambda lattice: [chain.entropy(*lattice)])
        return np.concatenate(blocks)

    def _ask(
        self,
        batch: Batch,
        known: Known,
        ask: Callable[[Lattice], Iterable[Answer]],
        has_once_rule: bool = False,
    ) -> SequenceList[Answer]:
        """Join the answers that `ask` gives for each block, among the paths that `known` allows.

        An error that names a sequence of a block is raised again with its place in X.
        """
        if known is not None:
            labels = read_labels(known, "known", batch.offsets)
            candidates = self.known_candidates(labels)
        answers: SequenceList[Answer] = SequenceList()
        for first, lattice in self.lattices(batch):
            if known is not None:
                lattice = _restricted(lattice, candidates, labels.codes[batch.offsets[first] :])
            try:
                answers.extend(ask(lattice))
            except chain.ImpossibleSequenceError as error:
                raise self._no_path_error(first + error.sequence, known, has_once_rule) from None
            except SearchLimitError as error:
                sequence, reason = error.args
                raise ValueError(
                    f"at_most_once cannot be searched in sequence {first + sequence}: {reason}"
                ) from None
        return answers

    def _no_path_error(self, index: int, known: Known, has_once_rule: bool) -> ValueError:
        rules = "The constraints and at_most_once" if has_once_rule else "The constraints"
        if known is None:
            return ValueError(f"{rules} allow no labels for X[{index}]. Loosen them.")
        return ValueError(
            f"{rules} allow no labels for X[{index}] that agree with known[{index}]. Loosen them, "
            "or free some labels with skcrf.ANY."
        )


def _restricted(lattice: Lattice, candidates: Mask, codes: Ints) -> Lattice:
    """Allow token ``t`` only the labels ``candidates[codes[t]]``. Further codes are ignored."""
    return lattice.restricted(candidates[codes[: len(lattice.unary)]])
