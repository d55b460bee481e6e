"""Check true and predicted sequences against each other, and flatten them for scikit-learn."""

from collections.abc import Iterable, Mapping, Set
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from skcrf._ragged import Floats, Ints, iter_sequences
from skcrf._spans import find_spans

Labels = list[list[Any]]
NO_ENTITY = -1


class CodedPairs(NamedTuple):
    """A true and a predicted code for each token or entity. A code is an index into `classes`."""

    true: Ints
    predicted: Ints
    weights: Floats | None
    classes: list[Any]
    selected: list[int]  # the codes to score


def sequence_pairs(
    y_true: Any, y_pred: Any, sample_weight: Any
) -> tuple[Labels, Labels, Floats | None]:
    """Return both as lists of lists, and a weight per sequence."""
    true, predicted = _aligned(y_true, y_pred)
    weights = _weights(sample_weight, true)
    if weights is None:
        return true, predicted, None
    return true, predicted, np.array([w.sum() / max(w.size, 1) for w in weights])


def token_pairs(
    y_true: Any, y_pred: Any, sample_weight: Any, labels: Iterable[Any] | None = None
) -> CodedPairs:
    """Return a pair per token. As codes, labels are safe from NumPy's string conversions."""
    true, predicted = _aligned(y_true, y_pred)
    weights = _weights(sample_weight, true)
    flat_weights = None
    if weights is not None:
        flat_weights = np.concatenate(
            [np.broadcast_to(w, len(t)) for w, t in zip(weights, true, strict=True)]
        )
    return _coded(list(chain(*true)), list(chain(*predicted)), flat_weights, labels)


def entity_pairs(
    y_true: Any, y_pred: Any, sample_weight: Any, labels: Iterable[str] | None, strict: str | None
) -> CodedPairs:
    """Return a pair of types for each stretch of tokens that is an entity on either side."""
    true, predicted = _aligned(y_true, y_pred)
    weights = _weights(sample_weight, true)
    true_types, predicted_types = (
        {
            (index, start, stop): kind
            for index, tags in enumerate(y)
            for start, stop, kind in find_spans(tags, f"{name}[{index}]", strict)
        }
        for name, y in [("y_true", true), ("y_pred", predicted)]
    )
    if labels is not None:
        labels = _as_list(labels, "labels", "Wrap a single type in a list.")
        only_tags = set(chain(*true, *predicted)) - {
            *true_types.values(),
            *predicted_types.values(),
        }
        if mistaken := [label for label in labels if label in only_tags]:
            raise ValueError(
                f"labels must list entity types ('A', not 'B-A'), found the tag {mistaken[0]!r}."
            )
    places = list(true_types | predicted_types)
    # A last pair with no entity on either side counts for no type. It lets tags without any
    # entity be scored, and keeps the report's "micro avg" row from turning into "accuracy".
    entity_weights = None
    if weights is not None:
        means = [
            weights[i][start:stop].mean() if weights[i].ndim else weights[i]
            for i, start, stop in places
        ]
        entity_weights = np.array([*means, 1.0])
    return _coded(
        [*map(true_types.get, places), None],
        [*map(predicted_types.get, places), None],
        entity_weights,
        labels,
    )


def _coded(
    true: list[Any], predicted: list[Any], weights: Floats | None, labels: Iterable[Any] | None
) -> CodedPairs:
    present = {*true, *predicted} - {None}
    if labels is None:
        chosen = sorted(present)
    else:
        chosen = _as_list(labels, "labels", "Wrap a single label in a list.")
        kinds = {_kind(type(label)) for label in chain(present, chosen)}
        if not chosen or len(set(chosen)) < len(chosen) or len(kinds) > 1 or None in kinds:
            raise ValueError(
                f"labels must list one or more distinct labels of the same type as those scored, "
                f"found {chosen!r:.200}."
            )
    classes = sorted(present.union(chosen))
    codes = {None: NO_ENTITY} | {label: code for code, label in enumerate(classes)}
    return CodedPairs(
        np.array([codes[label] for label in true]),
        np.array([codes[label] for label in predicted]),
        weights,
        classes,
        [codes[label] for label in chosen] or [0],  # scikit-learn needs something to score
    )


def _aligned(y_true: Any, y_pred: Any) -> tuple[Labels, Labels]:
    true, predicted = (
        [
            _as_list(
                labels,
                f"{name}[{index}]",
                f"If {name} is a single sequence, wrap it in a list: [{name}].",
            )
            for index, labels in enumerate(iter_sequences(y, name))
        ]
        for name, y in [("y_true", y_true), ("y_pred", y_pred)]
    )
    if len(true) != len(predicted):
        raise ValueError(
            f"y_true has {len(true)} sequences but y_pred has {len(predicted)}. They must match."
        )
    for index, (a, b) in enumerate(zip(true, predicted, strict=True)):
        if len(a) != len(b):
            raise ValueError(
                f"y_true[{index}] has {len(a)} labels but y_pred[{index}] has {len(b)}. "
                "Give both the same sequences, in the same order."
            )
    if not any(true):
        raise ValueError("y_true has no tokens, so there is nothing to score.")
    _check_labels(true, predicted)
    return true, predicted


def _as_list(labels: Any, name: str, advice: str) -> list[Any]:
    unordered = isinstance(labels, str | bytes | Mapping | Set)
    if unordered or not isinstance(labels, Iterable) or getattr(labels, "ndim", 1) != 1:
        raise TypeError(f"{name} must be a list of labels, found {labels!r:.80}. {advice}")
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def _kind(label_type: type) -> type | None:
    for kind, numpy_kind in [(str, np.str_), (bool, np.bool_), (int, np.integer)]:
        if issubclass(label_type, (kind, numpy_kind)):
            return kind
    return None


def _check_labels(true: Labels, predicted: Labels) -> None:
    kinds = {_kind(label_type) for label_type in set(map(type, chain(*true, *predicted)))}
    if len(kinds) > 1 or None in kinds:
        first = next(chain(*true))
        for name, y in [("y_true", true), ("y_pred", predicted)]:
            for index, labels in enumerate(y):
                for position, label in enumerate(labels):
                    found = f"{name}[{index}][{position}] is {label!r:.80}"
                    if _kind(type(label)) is None:
                        raise TypeError(
                            f"{found}. To be scored, a label must be a str, an int or a bool."
                        )
                    if _kind(type(label)) is not _kind(type(first)):
                        raise TypeError(
                            f"{found}, but y_true starts with {first!r}. Use labels of one type."
                        )
    if kinds == {str}:
        spellings: dict[str, str] = {}
        for label in dict.fromkeys(chain(*true, *predicted)):
            if (other := spellings.setdefault(label.strip(), label)) != label:
                raise ValueError(
                    f"The labels {other!r} and {label!r} differ only in white space. Strip them."
                )


def _weights(sample_weight: Any, y: Labels) -> list[Floats] | None:
    """Return an array per sequence, of shape () or (length,)."""
    if sample_weight is None:
        return None
    entries = list(iter_sequences(sample_weight, "sample_weight"))
    if len(entries) != len(y):
        raise ValueError(
            f"sample_weight has {len(entries)} entries but there are {len(y)} sequences. Give a "
            "number or a list of numbers per sequence, not one flat array over all tokens."
        )
    weights = []
    for index, (entry, labels) in enumerate(zip(entries, y, strict=True)):
        name = f"sample_weight[{index}]"
        try:
            weight = np.asarray(entry, dtype=np.float64)
        except (TypeError, ValueError):
            raise TypeError(
                f"{name} must be a number or a list of numbers, found {entry!r:.80}."
            ) from None
        if weight.shape not in [(), (len(labels),)]:
            raise ValueError(
                f"{name} has the shape {weight.shape} but its sequence has {len(labels)} labels. "
                "Give one weight, or one per label."
            )
        if not np.all(np.isfinite(weight) & (weight >= 0)):
            raise ValueError(f"{name} must be finite and not negative, found {entry!r:.80}.")
        weights.append(weight)
    if not any(weight.any() for weight, labels in zip(weights, y, strict=True) if labels):
        raise ValueError("sample_weight is zero for every token, so there is nothing to score.")
    return weights
