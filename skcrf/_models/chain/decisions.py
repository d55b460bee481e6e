"""Choosing spans from a lattice: the best path's, those above a threshold, and each type once."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Set
from typing import TypeAlias

import numpy as np

from skcrf._data.labels import is_label
from skcrf._data.ragged import is_ordered
from skcrf._data.spans import Span
from skcrf._data.tags import are_span_tags, continues, parse_tags
from skcrf._models.chain.layout import Lattice
from skcrf._utils.checks import FLAG, Rule, check, is_number
from skcrf._utils.typing import Label
from skcrf.inference.chain import ImpossibleSequenceError
from skcrf.inference.chain._scores import checked_edges
from skcrf.inference.chain._span_search import SpanRules, SpanSearch
from skcrf.inference.chain._trellis import Trellis

AtMostOnce: TypeAlias = bool | Collection[Label] | None
Path: TypeAlias = tuple[list[int], list[tuple[int, int, int]]]  # its labels, and its spans

MAX_SEARCH_CELLS = 2**28  # Each takes two bytes.
MAX_TRIAL_STEPS = 2**31  # This many take about a second. `_search_limits` says what a trial is.


def _is_at_most_once(value: object) -> bool:
    if isinstance(value, Collection) and (isinstance(value, Set) or is_ordered(value)):
        return all(map(is_label, value))
    return value is None or FLAG.accepts(value)


AT_MOST_ONCE = Rule(_is_at_most_once, "None, True or a list of span types, such as ['CITY']")
THRESHOLD = Rule(
    lambda value: value is None or (is_number(value) and 0 <= value <= 1),
    "None or a probability from 0 to 1",
)


class SearchLimitError(ValueError):
    """Too many types repeat. Its arguments are the index of the sequence, and the reason."""


class SpanDecoder:
    """Finds spans in the lattices of one model.

    A type is numbered by its place in `types`. The argument `once` has the numbers of the types
    that may have at most one span in a sequence.
    """

    def __init__(self, classes: list[Label]) -> None:
        tags = parse_tags(classes, "classes_", runs=not are_span_tags(classes))
        self.types = sorted({tag.type for tag in tags if tag.prefix != "O"})
        type_of_label = [-1 if tag.prefix == "O" else self.types.index(tag.type) for tag in tags]
        joins = [[continues(previous, tag) for tag in tags] for previous in tags]
        self._rules = SpanRules(np.array(type_of_label, np.int32), np.array(joins))

    def numbered(self, at_most_once: AtMostOnce) -> Set[int]:
        """Check `at_most_once`, and return the numbers of its types."""
        if at_most_once is None:
            return frozenset()
        check("at_most_once", at_most_once, AT_MOST_ONCE)
        if not isinstance(at_most_once, Collection):
            return set(range(len(self.types))) if at_most_once else set()
        if unknown := [name for name in at_most_once if name not in self.types]:
            raise ValueError(
                f"at_most_once names {unknown[0]!r}, but the model has only the span types "
                f"{self.types!r:.200}."
            )
        return set(map(self.types.index, at_most_once))

    def labels(self, lattice: Lattice, once: Set[int]) -> list[list[int]]:
        """Return each sequence's labels on the best path that repeats no type of `once`."""
        search = self._search(lattice)
        sequences = range(len(lattice.offsets) - 1)
        return [self._best_path(search, lattice, sequence, once)[0] for sequence in sequences]

    def best_spans(
        self, lattice: Lattice, once: Set[int], by_marginals: bool = False
    ) -> list[list[Span]]:
        """Return the spans of those paths, or of those with the most expected right labels."""
        search = self._search(lattice)
        gains = lattice.expected_hits() if by_marginals else lattice
        chooser = search if gains is lattice else self._search(gains)
        found = []
        for sequence in range(len(lattice.offsets) - 1):
            _, spans = self._best_path(chooser, gains, sequence, once)
            found.append(search.with_probabilities(sequence, spans, self.types))
        return found

    def all_spans(self, lattice: Lattice, threshold: float) -> Iterator[list[Span]]:
        """Yield each sequence's spans that have at least this probability. They may overlap."""
        search = self._search(lattice)
        for sequence in range(len(lattice.offsets) - 1):
            if not search.find_endings(sequence):
                raise ImpossibleSequenceError(sequence)
            candidates = search.candidates(threshold)
            yield [Span(start, stop, self.types[kind], p) for start, stop, kind, p in candidates]

    def likely_spans(self, lattice: Lattice, once: Set[int], threshold: float) -> list[list[Span]]:
        """Take spans from the most probable down to `threshold`, unless they clash with one taken.

        So a lower threshold only adds spans.
        """
        once_types = {self.types[kind] for kind in once}
        found = []
        for candidates in self.all_spans(lattice, threshold):
            spans = []
            covered_tokens: set[int] = set()
            spent_types = set()
            for span in sorted(candidates, key=lambda span: span.probability, reverse=True):
                tokens = range(span.start, span.stop)
                if span.type not in spent_types and covered_tokens.isdisjoint(tokens):
                    spans.append(span)
                    covered_tokens.update(tokens)
                    if span.type in once_types:
                        spent_types.add(span.type)
            found.append(sorted(spans))
        return found

    def _search(self, lattice: Lattice) -> SpanSearch:
        # A model's dense scores skip `checked_trellis`, which would show on one short sentence.
        unary, offsets, steps = lattice
        trellis = Trellis(steps.pairs, steps.triples, *checked_edges(steps, unary))
        trellis.load(unary, offsets)
        return SpanSearch(trellis, self._rules)

    def _best_path(
        self, search: SpanSearch, lattice: Lattice, sequence: int, once: Set[int]
    ) -> Path:
        """Hold only those types to the rule that the best path so far repeats, until none does.

        The best path under fewer rules is, if it obeys them all, the best under all. Each type that
        is held doubles the search, and few ever need to be.
        """
        held: list[int] = []
        while True:
            path = search.best_path(sequence, held)
            if path is None:
                raise ImpossibleSequenceError(sequence)
            if not once:
                return path
            labels, spans = path
            n_spans = Counter(kind for _, _, kind in spans)
            repeated = [kind for kind, n in n_spans.items() if n > 1 and kind in once]
            if not repeated:
                return path
            held += repeated
            n_safe, n_trial = _search_limits(lattice, len(labels))
            if len(once) > n_safe and len(held) > n_trial:
                raise SearchLimitError(
                    sequence,
                    f"{len(held)} of the {len(once)} named types compete for several places in its "
                    f"{len(labels):,} tokens, which is over the limit. Name at most {n_safe} "
                    "types, or split the sequence if it holds several records. They are "
                    f"{[self.types[kind] for kind in held]!r:.200}.",
                )


def _search_limits(lattice: Lattice, length: int) -> tuple[int, int]:
    """Return how many types can be held at all, and how many in a trial.

    Only the search shows how many types must be held. So if more are named than can be held, it
    may end in a refusal. It is then a trial, and must stay short.
    """
    n_labels = lattice.unary.shape[1]
    order = 1 if lattice.transitions.triples is None else 2
    n_cells = length * n_labels**order  # Each type that is held doubles them.
    n_safe = math.log2(MAX_SEARCH_CELLS / n_cells)
    n_trial = min(n_safe, math.log2(MAX_TRIAL_STEPS / (n_cells * n_labels)))
    return max(int(n_safe), 0), max(int(n_trial), 0)
