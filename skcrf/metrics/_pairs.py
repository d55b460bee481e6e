"""Check true and predicted sequences against each other, and pair their tokens."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skcrf._data.labels import (
    Labels,
    as_list,
    check_spellings,
    kind_of,
    members,
    per_token,
    read_labels,
    read_weights,
)
from skcrf._data.ragged import iter_sequences, locate, wrapping_advice
from skcrf._utils.typing import Floats, Ints, Label, Mask, SampleWeight

Unchecked = Iterable[Iterable[object]]  # y_true or y_pred, as the user gave it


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
    true, predicted = aligned(*as_lists(y_true, y_pred))
    _refuse_entries(
        true,
        true.is_set,
        "scores by label need to know which label was missed. Put skcrf.ANY there to leave the "
        "token out, or use flat_accuracy_score.",
    )
    is_known, weights = known_tokens(true, sample_weight)
    true_labels, true_places = _distinct(true, is_known)
    guesses, guess_places = _distinct(predicted, is_known)
    pairs = coded(true_labels, guesses, weights, labels)
    return pairs._replace(true=pairs.true[true_places], predicted=pairs.predicted[guess_places])


def _distinct(y: Labels, is_counted: Mask) -> tuple[list[Label], Ints]:
    """Return the labels of these tokens, which have one each, and each token's index into them."""
    codes, places = np.unique(y.codes[is_counted], return_inverse=True)
    return [label for code in codes for label in members(y.values[code])], places


def known_tokens(true: Labels, sample_weight: SampleWeight) -> tuple[Mask, Floats | None]:
    """Return whether each token's true label is other than ANY, and the weights of those."""
    is_known = ~true.is_free[true.codes]
    if sample_weight is None:
        return is_known, None
    lengths = np.diff(true.offsets).tolist()
    weights = per_token(read_weights(sample_weight, lengths), lengths)[is_known]
    check_counted(weights)
    return is_known, weights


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
    rows = enumerate(iter_sequences(y, name))
    return [row if type(row) is list else as_list(row, f"{name}[{i}]", advice) for i, row in rows]


def aligned(y_true: list[list[object]], y_pred: list[list[object]]) -> tuple[Labels, Labels]:
    """Read the two, which must have one shape and one type of label, and some label known."""
    for index, (labels, guesses) in enumerate(zip(y_true, y_pred, strict=True)):
        if len(labels) != len(guesses):
            raise ValueError(
                f"y_true[{index}] has {len(labels)} labels but y_pred[{index}] has {len(guesses)}. "
                "Give both the same sequences, in the same order."
            )
    # Unlike a model, a score needs no table of all pairs of labels.
    true = read_labels(y_true, "y_true", most_labels=np.inf)
    predicted = read_labels(y_pred, "y_pred", most_labels=np.inf)
    classes = true.classes()
    check_counted(len(classes))
    _refuse_entries(predicted, ~predicted.is_exact, "a prediction is a str, an int or a bool.")
    if type(predicted.values[0]) is not type(classes[0]):
        raise TypeError(
            f"y_pred starts with {predicted.values[0]!r:.80}, but y_true has labels such as "
            f"{classes[0]!r:.80}. Use one type."
        )
    check_spellings(classes + predicted.values)
    return true, predicted


def _refuse_entries(y: Labels, is_wrong: Mask, reason: str) -> None:
    """Refuse the first token whose entry is wrong. The mask has an item for each of `y.values`."""
    if is_wrong.any():
        token = int(is_wrong[y.codes].argmax())
        value = y.values[y.codes[token]]
        entry = set(value) if isinstance(value, frozenset) else value
        raise ValueError(f"{y.name}{locate(token, y.offsets)} is {entry!r:.80}, but {reason}")
