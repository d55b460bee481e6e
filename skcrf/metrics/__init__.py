"""Scores for label sequences: by token, by whole sequence and by entity.

Tokens with `skcrf.ANY` in ``y_true`` are left out, and the accuracies take any label of a set as
right. Flat scores by label refuse sets of several labels. Entity scores leave out the entities that
ANY or such a set leaves in doubt.
"""

from collections.abc import Callable, Iterable

import numpy as np

from skcrf._data.labels import Labels, members, read_weights
from skcrf._utils.checks import NOT_NEGATIVE, check
from skcrf._utils.typing import Label, LabelSequences, Mask, SampleWeight
from skcrf.metrics._entities import Annotations, compare
from skcrf.metrics._errors import (
    EntityError,
    entity_confusion_matrix,
    entity_errors,
    flat_confusion_matrix,
)
from skcrf.metrics._pairs import aligned, as_lists, check_counted, known_tokens, token_pairs
from skcrf.metrics._reports import (
    entity_classification_report,
    flat_classification_report,
)
from skcrf.metrics._scores import AVERAGES, Score, ZeroDivision, f_score

__all__ = [
    "EntityError",
    "entity_classification_report",
    "entity_confusion_matrix",
    "entity_errors",
    "entity_f1_score",
    "entity_precision_score",
    "entity_recall_score",
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_confusion_matrix",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "get_scorer",
    "sequence_accuracy_score",
]

Metric = Callable[..., Score]
_SCORERS = [name.removesuffix("_score") for name in __all__ if name.endswith("_score")]


def flat_accuracy_score(
    y_true: LabelSequences, y_pred: LabelSequences, *, sample_weight: SampleWeight = None
) -> float:
    """Return the share of tokens that have the right label.

    Parameters
    ----------
    y_true, y_pred : list of n_sequences lists of labels
    sample_weight : list of n_sequences numbers or lists of numbers, default=None
        A weight per sequence, or per token.
    """
    true, predicted = aligned(*as_lists(y_true, y_pred))
    is_known, weights = known_tokens(true, sample_weight)
    return float(np.average(_agrees(true, predicted)[is_known], weights=weights))


def sequence_accuracy_score(
    y_true: LabelSequences, y_pred: LabelSequences, *, sample_weight: SampleWeight = None
) -> float:
    """Return the share of sequences in which every label is right.

    The parameters are as in `flat_accuracy_score`. A sequence weighs the mean of its tokens.
    """
    true, predicted = aligned(*as_lists(y_true, y_pred))
    lengths = np.diff(true.offsets)
    sequence_of = np.arange(len(lengths)).repeat(lengths)
    n_wrong = np.bincount(sequence_of, ~_agrees(true, predicted), len(lengths))
    n_known = np.bincount(sequence_of, ~true.is_free[true.codes], len(lengths))
    # A sequence is left out if it has tokens, and all their labels are unknown.
    weights = np.where(lengths, n_known > 0, 1.0)
    if sample_weight is not None:
        given = read_weights(sample_weight, lengths.tolist())
        weights *= [weight.sum() / max(weight.size, 1) for weight in given]
    check_counted(weights)
    return float(np.average(n_wrong == 0, weights=weights))


def _agrees(true: Labels, predicted: Labels) -> Mask:
    """Return whether each token's true entry allows the predicted label."""
    code_of = {label: code for code, label in enumerate(predicted.values)}
    right_codes = np.array([code_of.get(value, -1) for value in true.values])
    agrees = true.is_free[true.codes] | (right_codes[true.codes] == predicted.codes)
    for token in np.flatnonzero(true.is_set[true.codes]):
        guess = predicted.values[predicted.codes[token]]
        agrees[token] = guess in members(true.values[true.codes[token]])
    return agrees


def _named(score: Metric, name: str, meaning: str) -> Metric:
    """Give a function the public name by which pickles find it, and complete its docstring."""
    score.__name__ = score.__qualname__ = name
    score.__doc__ = str(score.__doc__).replace("{}", meaning)
    return score


def _flat(metric: str, meaning: str, beta: float) -> Metric:
    """Return the F score with this `beta`, as a function of the tokens of sequences."""

    def score(
        y_true: LabelSequences,
        y_pred: LabelSequences,
        *,
        labels: Iterable[Label] | None = None,
        pos_label: Label | None = None,
        average: str | None = "binary",
        sample_weight: SampleWeight = None,
        zero_division: ZeroDivision = "warn",
    ) -> Score:
        """Return the {} over all tokens.

        Parameters
        ----------
        y_true, y_pred, sample_weight
            As in `flat_accuracy_score`.
        labels, pos_label, average, zero_division
            As in `sklearn.metrics.f1_score`, where a `pos_label` of None stands for 1. As there,
            more than two labels need an `average`: "macro", "weighted", "micro" or None.

        Returns
        -------
        score : float, or ndarray of shape (n_labels,) if `average` is None
            In the order of `labels`, or else sorted by label.
        """
        return flat_fbeta_score(
            y_true,
            y_pred,
            beta,
            labels=labels,
            pos_label=pos_label,
            average=average,
            sample_weight=sample_weight,
            zero_division=zero_division,
        )

    return _named(score, f"flat_{metric}", meaning)


def _entity(metric: str, meaning: str, beta: float) -> Metric:
    """Return the F score with this `beta`, as a function of the entities of sequences."""

    def score(
        y_true: Annotations,
        y_pred: Annotations,
        *,
        labels: Iterable[Label] | None = None,
        average: str | None = "micro",
        strict: str | None = None,
        runs: bool = False,
        sample_weight: SampleWeight = None,
        zero_division: ZeroDivision = "warn",
    ) -> Score:
        """Return the {} over entities, which are right if both ends and the type are.

        Parameters
        ----------
        y_true, y_pred : list of n_sequences lists of tags or of spans
            Tags in BIO, BILOU, BIOES, BMES, IOB1 or IO; or ``(start, stop, type)`` with any
            offsets, as `skcrf.SpanTagger` takes and predicts them. Against its predictions, blanks
            at the edges of true spans do not count.
        labels : list of str, default=None
            The entity types to count, such as ``["LOC"]``. By default all.
        average : {"micro", "macro", "weighted"} or None, default="micro"
        strict : {"bio", "bilou", "bioes", "bmes"}, default=None
            Count only the entities that are well formed in this scheme. By default tags are read
            as conlleval reads them: an ``I-`` tag that continues nothing starts an entity.
        runs : bool, default=False
            Read plain labels instead of tags: an entity is a run of one label other than ``"O"``.
            No integer or boolean is ``"O"``, so if one means outside, list the others in `labels`.
        sample_weight : list of n_sequences numbers or lists of numbers, default=None
            A weight per sequence, or per token. An entity weighs the mean of its tokens' weights.
        zero_division : "warn", 0, 1 or NaN, default="warn"
            As in `sklearn.metrics.f1_score`. It is also the score if neither side has an entity.

        Returns
        -------
        score : float, or ndarray of shape (n_types,) if `average` is None
            In the order of `labels`, or else sorted by type.
        """
        pairs = compare(y_true, y_pred, strict, runs, labels, sample_weight).pairs()
        if average is None and not pairs.labels:
            return np.zeros(0)
        return f_score(pairs.tallies(), beta, average, zero_division)

    return _named(score, f"entity_{metric}", meaning)


flat_f1_score = _flat("f1_score", "F1 score", beta=1)
flat_precision_score = _flat("precision_score", "precision", beta=0)
flat_recall_score = _flat("recall_score", "recall", beta=np.inf)
entity_f1_score = _entity("f1_score", "F1 score", beta=1)
entity_precision_score = _entity("precision_score", "precision", beta=0)
entity_recall_score = _entity("recall_score", "recall", beta=np.inf)


def flat_fbeta_score(
    y_true: LabelSequences,
    y_pred: LabelSequences,
    beta: float,
    *,
    labels: Iterable[Label] | None = None,
    pos_label: Label | None = None,
    average: str | None = "binary",
    sample_weight: SampleWeight = None,
    zero_division: ZeroDivision = "warn",
) -> Score:
    """Return the F score in which recall counts `beta` times as much; see `flat_f1_score`."""
    if beta != np.inf:
        check("beta", beta, NOT_NEGATIVE)
    pairs = token_pairs(y_true, y_pred, sample_weight, labels)
    if average != "binary":
        return f_score(pairs.tallies(), beta, average, zero_division)
    # The signatures cannot default to 1: a scorer would then look for it among `classes_`.
    positive = pairs.code_of_positive(1 if pos_label is None else pos_label)
    return f_score(pairs.tallies([positive]), beta, "micro", zero_division)


def get_scorer(name: str, **options: object) -> Callable[..., float]:
    """Return a scorer for the `scoring` parameter of `GridSearchCV`, `cross_validate` and others.

    scikit-learn's own names, such as ``"f1_macro"``, do not work on sequences.

    Parameters
    ----------
    name : str
        "flat_accuracy", "sequence_accuracy", "entity_precision", "entity_recall" or "entity_f1";
        the last three may end in "_micro", "_macro" or "_weighted". "flat_precision",
        "flat_recall", "flat_f1" and "flat_fbeta" need such an ending, or the option `average`.
    **options
        Passed to the metric, such as ``strict="bio"``, ``runs=True``, ``labels`` or ``beta``.

    Returns
    -------
    scorer : callable
        Called as ``scorer(estimator, X, y)``. It can be pickled.
    """
    from sklearn.metrics import make_scorer

    stem, _, ending = str(name).rpartition("_")
    if ending in AVERAGES and stem in _SCORERS and not stem.endswith("accuracy"):
        if options.setdefault("average", ending) != ending:
            raise ValueError(f"{name!r} contradicts average={options['average']!r}. Use {stem!r}.")
        name = stem
    if name not in _SCORERS:
        raise ValueError(
            f"There is no scorer {name!r}. Choose from {_SCORERS}; all but the "
            "accuracies may end in _micro, _macro or _weighted."
        )
    # A search turns a scorer's error into NaN and picks its first candidate, so fail here instead.
    if name.startswith("flat") and name != "flat_accuracy" and "average" not in options:
        raise ValueError(
            f"{name!r} needs an average: use '{name}_macro', '{name}_weighted' or '{name}_micro'."
        )
    if options.get("average", "micro") is None:
        raise ValueError(f"A scorer gives one number, so average must be one of {AVERAGES}.")
    metric = globals()[f"{name}_score"]
    # Score one right token, so that the metric raises now whatever it would about its options.
    label = 1 if options.get("pos_label") is None else options["pos_label"]
    trial = dict(options)
    if not name.endswith("accuracy"):
        trial["zero_division"] = 0  # The trial must not warn.
        if name.startswith("entity") and not options.get("runs"):
            label = "O"
        else:
            trial["labels"] = None  # They may be of another type than the trial's label.
    metric([[label]], [[label]], **trial)
    return make_scorer(metric, **options)
