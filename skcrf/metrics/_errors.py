"""What went wrong: confusion matrices, and the list of wrong entities."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from skcrf._utils.checks import check, one_of
from skcrf._utils.exports import public
from skcrf._utils.typing import Floats, Ints, Label, LabelSequences, SampleWeight
from skcrf.metrics._entities import Annotations, compare
from skcrf.metrics._matching import Comparison, Entity
from skcrf.metrics._pairs import Pairs, token_pairs


@public("skcrf.metrics")
class EntityError(NamedTuple):
    """One wrong entity. The fields of a side that has no entity are None.

    Attributes
    ----------
    sequence : int
        The index of the text or sequence.
    kind : {"missed", "spurious", "mistyped", "misplaced"}
    true_type, true_start, true_stop, true_text
    predicted_type, predicted_start, predicted_stop, predicted_text
        Places count characters for spans, and tokens for tags. The texts need `X`, or a
        `SpanTagger`'s predictions.
    """

    sequence: int
    kind: str
    true_type: Label | None
    true_start: int | None
    true_stop: int | None
    true_text: str | None
    predicted_type: Label | None
    predicted_start: int | None
    predicted_stop: int | None
    predicted_text: str | None


@public("skcrf.metrics")
def entity_errors(
    y_true: Annotations,
    y_pred: Annotations,
    *,
    X: Iterable[Sequence[object]] | None = None,
    strict: str | None = None,
    runs: bool = False,
) -> list[EntityError]:
    """List the wrong entities, in the order of the text. `pandas.DataFrame` takes the list.

    A true entity is *mistyped* if a prediction has its ends and another type, *misplaced* if one
    of its type overlaps it with other ends, and otherwise *missed*. A prediction that is left
    over is *spurious*. No entity is listed twice.

    Parameters
    ----------
    y_true, y_pred, strict, runs
        As in `entity_f1_score`.
    X : list of n_sequences strings or lists of words, default=None
        The texts of the spans, or the tokens of the tags, from which to quote the entities. By
        default, the texts that a `SpanTagger`'s predictions carry.

    Returns
    -------
    errors : list of EntityError
    """
    return errors_of(compare(y_true, y_pred, strict, runs, X=X))


def errors_of(comparison: Comparison) -> list[EntityError]:
    def fields(entity: Entity | None) -> tuple[Label | None, int | None, int | None, str | None]:
        if entity is None:
            return None, None, None, None
        text = comparison.texts[entity.sequence]
        quote = None if text is None else _quote(text, entity)
        return entity.type, entity.start, entity.stop, quote

    return [
        EntityError(
            match.entity.sequence, match.kind, *fields(match.true), *fields(match.predicted)
        )
        for match in comparison.matches
        if match.kind != "correct"
    ]


def _quote(text: Sequence[object], entity: Entity) -> str:
    """Return an entity's characters, or its words joined by spaces."""
    if entity.stop > len(text):
        raise ValueError(
            f"X[{entity.sequence}] has the length {len(text)}, but an entity in it ends at "
            f"{entity.stop}. Pass the texts that the labels belong to, in the same order."
        )
    part = text[entity.start : entity.stop]
    if isinstance(part, str):
        return part
    return " ".join(str(token[0] if isinstance(token, tuple) else token) for token in part)


@public("skcrf.metrics")
def flat_confusion_matrix(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    *,
    labels: Iterable[Label] | None = None,
    sample_weight: SampleWeight = None,
    normalize: str | None = None,
) -> Ints | Floats:
    """Count the tokens by true label (row) and predicted label (column).

    Parameters
    ----------
    y_true, y_pred, sample_weight
        As in `flat_accuracy_score`.
    labels : list of labels, default=None
        The rows and columns. By default all labels, sorted.
    normalize : {"true", "pred", "all"}, default=None
        Divide by the sum of each row, of each column, or of all cells.

    Returns
    -------
    matrix : ndarray of shape (n_labels, n_labels)
    """
    pairs = token_pairs(y_true, y_pred, sample_weight, labels)
    return normalized(count_pairs(pairs)[:-1, :-1], normalize)


@public("skcrf.metrics")
def entity_confusion_matrix(
    y_true: Annotations,
    y_pred: Annotations,
    *,
    labels: Iterable[Label] | None = None,
    strict: str | None = None,
    runs: bool = False,
    sample_weight: SampleWeight = None,
    normalize: str | None = None,
) -> Ints | Floats:
    """Count the entities by true type (row) and the type predicted with the same ends (column).

    The last column counts true entities that have no such prediction, and the last row the
    reverse. So the diagonal over the sum of a row is a recall, and over a column's a precision.

    Parameters
    ----------
    y_true, y_pred, strict, runs, sample_weight
        As in `entity_f1_score`.
    labels : list of str, default=None
        The types, of which any others count as none. By default all, sorted.
    normalize : {"true", "pred", "all"}, default=None
        As in `flat_confusion_matrix`.

    Returns
    -------
    matrix : ndarray of shape (n_types + 1, n_types + 1)
    """
    pairs = compare(y_true, y_pred, strict, runs, labels, sample_weight).pairs()
    return normalized(count_pairs(pairs), normalize)


def count_pairs(pairs: Pairs) -> Ints | Floats:
    """Return the matrix of the scored labels, with a last row and column for none of them."""
    size = len(pairs.labels) + 1
    rows = pairs.true.clip(max=size - 1)
    columns = pairs.predicted.clip(max=size - 1)
    cells = np.bincount(rows * size + columns, pairs.weights, size**2)
    cells[-1] = 0  # A pair with no scored label on either side does not count.
    return cells.reshape(size, size)


def normalized(matrix: Ints | Floats, normalize: str | None) -> Ints | Floats:
    """Divide by the sums of the rows, of the columns or of all cells, except by those of 0."""
    check("normalize", normalize, one_of(None, "true", "pred", "all"))
    if normalize is None:
        return matrix
    sums = matrix.sum(axis={"true": 1, "pred": 0, "all": None}[normalize], keepdims=True)
    return matrix / np.where(sums, sums, 1)
