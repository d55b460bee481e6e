"""Check true and predicted sequences against each other, and pair their tokens."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain, compress
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from skcrf._data._label_codes import label_codes
from skcrf._data.labels import (
    ANY,
    Item,
    as_list,
    check_spellings,
    is_label,
    kind_of,
    per_token,
    read_labels,
    read_weights,
)
from skcrf._data.ragged import iter_sequences, wrapping_advice
from skcrf._data.tags import is_partial
from skcrf._utils.typing import Floats, Ints, Label, SampleWeight

Unchecked = Iterable[Iterable[object]]  # y_true or y_pred, as the user gave it
LabelLists = list[list[Label]]  # The true ones may also hold ANY and sets.


class Pairs(NamedTuple):
    """A true and a predicted code for each token or entity.

    A code is an index into `classes`, or else lies beyond them and stands for no entity.
    NumPy gets codes, because it would change labels: it drops a string's trailing NUL.
    """

    true: Ints
    predicted: Ints
    weights: Floats | None
    labels: list[Label]  # those to score, in the user's order
    classes: list[Label]  # `labels`, and then all others

    def tallies(self, codes: Sequence[int] | None = None) -> Ints | Floats:
        """Count the correct, the predicted and the true pairs (rows) of each code (columns).

        By default the codes are those of `labels`. If there is none, no pair has the code 0.
        """
        nothing = len(self.classes) + 1
        correct = np.where(self.true == self.predicted, self.true, nothing)
        sides = correct, self.predicted, self.true
        counts: Ints | Floats = np.stack(
            [np.bincount(side, self.weights, nothing + 1) for side in sides]
        )
        return counts[:, codes or range(len(self.labels) or 1)]

    def code_of_positive(self, label: Label) -> int:
        """Return the code that a binary score counts. A fold may lack the `label`."""
        present = sorted(self.classes[code] for code in np.union1d(self.true, self.predicted))
        if len({*present, label}) > 2 or isinstance(label, str) != isinstance(present[0], str):
            raise ValueError(
                f"average='binary' needs at most two labels, one of them pos_label={label!r}, "
                f"but found {present!r:.200}. Pass average='macro', 'weighted', 'micro' or "
                "None, or another pos_label."
            )
        return [*self.classes, label].index(label)


def coded(
    true: Sequence[Label | None],
    predicted: Sequence[Label | None],
    weights: Floats | None,
    labels: Iterable[Label] | None,
) -> Pairs:
    """Turn labels, and None for no entity, into codes. By default all `labels` are scored."""
    present = {label for label in {*true, *predicted} if label is not None}
    if labels is None:
        scored = sorted(present)
    else:
        scored = as_list(labels, "labels", "Wrap a single label in a list.")
        kinds = {kind_of(type(label)) for label in chain(present, scored)}
        if not scored or len(set(scored)) < len(scored) or len(kinds) > 1 or None in kinds:
            raise ValueError(
                f"labels must list one or more distinct labels of the same type as those scored, "
                f"found {scored!r:.200}."
            )
    classes = [*scored, *present.difference(scored)]
    code_of = {None: len(classes) + 1} | {label: code for code, label in enumerate(classes)}
    return Pairs(
        np.array([code_of[label] for label in true]),
        np.array([code_of[label] for label in predicted]),
        weights,
        scored,
        classes,
    )


def token_pairs(
    y_true: Unchecked,
    y_pred: Unchecked,
    sample_weight: SampleWeight,
    labels: Iterable[Label] | None,
) -> Pairs:
    """Return a pair for each token whose true label is known."""
    true, predicted = aligned(y_true, y_pred)
    if any(isinstance(entry, Set) for entry in _distinct(true)):
        place = next(place for place, label in _places("y_true", true) if isinstance(label, Set))
        raise ValueError(
            f"{place}, but scores by label need to know which label was missed. Put skcrf.ANY "
            "there to leave the token out, or use flat_accuracy_score."
        )
    return coded(*known_tokens(true, predicted, sample_weight), labels)


def known_tokens(
    true: LabelLists, predicted: LabelLists, sample_weight: SampleWeight
) -> tuple[list[Label], list[Label], Floats | None]:
    """Flatten the labels and their weights, without the tokens whose true label is ANY."""
    is_known = [label is not ANY for label in chain(*true)]
    weights = None
    if sample_weight is not None:
        lengths = list(map(len, true))
        weights = per_token(read_weights(sample_weight, lengths), lengths)[is_known]
        check_counted(weights)
    return [*compress(chain(*true), is_known)], [*compress(chain(*predicted), is_known)], weights


def check_counted(weights: ArrayLike) -> None:
    """Refuse to score if all these weights or counts are zero."""
    if not np.any(weights):
        raise ValueError("y_true has no tokens with a known label, so there is nothing to score.")


def as_lists(y_true: Unchecked, y_pred: Unchecked) -> tuple[list[list[object]], list[list[object]]]:
    """Return the two as lists of lists, which must have the same number of sequences."""
    true = _lists(y_true, "y_true")
    predicted = _lists(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise ValueError(
            f"y_true has {len(true)} sequences but y_pred has {len(predicted)}. They must match."
        )
    return true, predicted


def _lists(y: Unchecked, name: str) -> list[list[object]]:
    advice = wrapping_advice(name)
    return [as_list(row, f"{name}[{i}]", advice) for i, row in enumerate(iter_sequences(y, name))]


def aligned(y_true: Unchecked, y_pred: Unchecked) -> tuple[LabelLists, LabelLists]:
    """Return the two as lists of labels, of one shape and one type, and with some label known."""
    true, predicted = as_lists(y_true, y_pred)
    checked_entries(true, predicted)
    return cast(LabelLists, true), cast(LabelLists, predicted)


def checked_entries(
    true: list[list[Item]], predicted: list[list[Item]]
) -> tuple[list[Item], list[Item]]:
    """Make the checks of `aligned`, and return the entries of each side, with few repeats."""
    for index, (labels, guesses) in enumerate(zip(true, predicted, strict=True)):
        if len(labels) != len(guesses):
            raise ValueError(
                f"y_true[{index}] has {len(labels)} labels but y_pred[{index}] has {len(guesses)}. "
                "Give both the same sequences, in the same order."
            )
    if not any(true):
        raise ValueError("y_true has no tokens, so there is nothing to score.")
    entries = _distinct(true)
    guessed = _distinct(predicted)
    if any(map(is_partial, entries)):
        named = read_labels(true, "y_true").classes()  # This checks the sets and their members.
        check_counted(len(named))
        _check_labels([*named, *guessed], [named], predicted)
    else:
        _check_labels(entries + guessed, true, predicted)
    return entries, guessed


def _check_labels(entries: Sequence[object], true: Unchecked, predicted: Unchecked) -> None:
    """Refuse `entries` that are not labels of one type, or that differ only in white space."""
    kinds = {kind_of(type(entry)) for entry in entries}
    if len(kinds) > 1 or None in kinds:  # Only now is it worth looking for the place.
        for place, label in chain(_places("y_true", true), _places("y_pred", predicted)):
            kind = kind_of(type(label))
            if kind is None:
                raise TypeError(f"{place}. To be scored, a label must be a str, an int or a bool.")
            if kind is not kind_of(type(entries[0])):
                raise TypeError(f"{place}, but y_true starts with {entries[0]!r}. Use one type.")
    check_spellings(entries)


def _distinct(y: Iterable[list[Item]]) -> list[Item]:
    """Return the entries of lists in order, with every value and every type but few repeats.

    Testing these is far quicker than testing all. A set would not do, since ``True == 1 == 1.0``.
    """
    entries: list[Item] = []
    seen: dict[object, int] = {}
    types = set()

    def note(entry: Item, _: int) -> int:
        entries.append(entry)
        if is_label(entry) or entry is ANY:  # Anything else may have no hash.
            seen[entry] = 0
            types.add(type(entry))
        return 0

    for row in y:
        label_codes(row, seen, types, note)
    return entries


def _places(name: str, y: Unchecked) -> Iterator[tuple[str, object]]:
    """Yield each label, after the words with which an error shows it."""
    for index, labels in enumerate(y):
        for position, label in enumerate(labels):
            yield f"{name}[{index}][{position}] is {label!r:.80}", label
