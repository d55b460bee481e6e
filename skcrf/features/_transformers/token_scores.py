"""Any scikit-learn classifier, as a source of scores for each token and label."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from skcrf._data.graph import Graph
from skcrf._data.ragged import locate, ranges, recording_pieces
from skcrf._utils.checks import check, integer_from, one_of
from skcrf._utils.exports import public
from skcrf._utils.folds import PIECES_PER_FOLD, dealt_folds, group_splitter
from skcrf._utils.typing import Floats, Ints
from skcrf.features._transformers.token_table import (
    Samples,
    TableTransformer,
    Targets,
    TokenRows,
    TokenTable,
    advice_on_dicts,
)

Fold: TypeAlias = tuple[Ints, Ints]  # the indices to train on, and those to test
Folds: TypeAlias = int | BaseCrossValidator | Sequence[Fold]

# The share of each token's probability that is spread evenly over the labels. It keeps log(0)
# finite, and log(1) off zero, which the CRF would take for an absent feature and give no weight.
_SMOOTHING = 1e-3
_METHODS = ("predict_proba", "decision_function")


@public("skcrf.features")
class TokenScores(TableTransformer):
    """Replace each token by a classifier's score for each label, for a CRF to build on.

    A classifier is too sure of the tokens that it was trained on, and a CRF trained on those
    scores would learn to ignore the neighbours. So `fit_transform`, which a ``Pipeline`` calls,
    scores each sequence with a classifier that never saw it, and differs from ``fit(X,
    y).transform(X)``. `transform` uses a classifier that was trained on everything.

    Use it for scores beside other features, for a CRF's options, or for graphs. For a chain on the
    scores alone, `skcrf.StackedCRFClassifier` has fewer weights to learn.

    Parameters
    ----------
    classifier : classifier
        It gets a row per token. Its parameters are ``classifier__<name>``.
    cv : int, splitter or list of (train, test) indices, default=5
        The folds of sequences, which must test each sequence once. A number means that many
        folds, or one per sequence if there are fewer, shuffled in the same way every time. With
        two or more ``groups`` it means ``GroupKFold``, with at most a fold per group. Without, if
        most labelled tokens have a label that no other sequence has, as in a single recording, the
        tokens are cut into ten contiguous pieces for each fold, which are dealt out in turn.
    method : {"auto", "predict_proba", "decision_function"}, default="auto"
        "auto" takes the first of the two that the classifier has. A probability ``p`` becomes
        ``log(0.999 * p + 0.001 / n_classes)``. Decision values stay as they are, and a binary
        classifier's ``d`` becomes ``[-d, d]``.
    n_jobs : int, default=None
        The number of folds fitted at a time; None is one, and -1 is one per core.

    Attributes
    ----------
    classifier_ : classifier
        The clone that was fitted on all tokens.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted: one for each column of the scores.
    method_ : str
        The method that gives the scores.
    n_features_in_, feature_names_in_
        As in `PerToken`.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.svm import SVC
    >>> from skcrf import CRFClassifier
    >>> from skcrf.features import TokenScores
    >>> X, y = [[[0.0], [1.0], [0.1]]] * 5, [["low", "high", "low"]] * 5
    >>> make_pipeline(TokenScores(SVC()), CRFClassifier()).fit(X, y).predict([[[0.2], [0.9]]])
    [['low', 'high']]
    """

    __metadata_request__fit: ClassVar = {"groups": True}  # as the splitters that take them do

    def __init__(
        self,
        classifier: BaseEstimator,
        *,
        cv: Folds = 5,
        method: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.cv = cv
        self.method = method
        self.n_jobs = n_jobs

    def fit(self, X: Samples, y: Targets, groups: ArrayLike | None = None) -> Self:
        """Fit the classifier on all tokens. To train a CRF on the scores, use `fit_transform`.

        Parameters
        ----------
        X : iterable of n_sequences sequences
            As in `PerToken.fit`.
        y : iterable of n_sequences label lists
            The classifier does not train on tokens that have `skcrf.ANY` or a set.
        groups : ignored
            Only `fit_transform` makes folds.
        """
        method = self._checked_method()
        table = TokenTable.of(X, for_training=True)
        tokens, labels = table.labels(y, required=True)
        self._fit_all(table.take(tokens), labels, method, {})
        return self

    def fit_transform(
        self, X: Samples, y: Targets, groups: ArrayLike | None = None
    ) -> "list[TokenRows | Graph]":
        """Fit, and score each sequence with a classifier that was trained on the other folds.

        Parameters
        ----------
        X, y
            As in `fit`.
        groups : array-like of shape (n_sequences,), default=None
            Sequences of one group, such as a subject, stay in one fold.

        Returns
        -------
        list of n_sequences ndarrays of shape (length, n_classes)
            A label that a fold's classifier never saw has probability 0 there, or the fold's
            lowest decision value.
        """
        table = TokenTable.of(X, for_training=True)
        scores, _ = self._cross_fit(table, *table.labels(y, required=True), groups, {})
        return table.rebuild(scores)

    def transform(self, X: Samples) -> "list[TokenRows | Graph]":
        """Return scores of shape (length, n_classes), from the classifier that saw all tokens."""
        table = self._table(X)
        return table.rebuild(self._table_scores(table))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the names of the columns, such as ``score[B-LOC]``, of shape (n_classes,)."""
        check_is_fitted(self)
        return np.array([f"score[{label}]" for label in self.classes_], dtype=object)

    def _table_scores(self, table: TokenTable) -> Floats:
        if not table.n_tokens:
            return np.empty((0, len(self.classes_)))
        return _finite(_scores(self.classifier_, self.method_, self.classes_, table.rows), table)

    def _cross_fit(
        self,
        table: TokenTable,
        tokens: Ints,
        labels: np.ndarray,
        groups: ArrayLike | None,
        weights: Mapping[str, Floats],
    ) -> tuple[Floats, Ints]:
        """Fit on the `tokens`, which have these `labels`, and `weights` by their name in `fit`.

        Return the held-out scores of all rows, and the tokens whose label their fold's classifier
        never saw.
        """
        method = self._checked_method()
        classes, codes = np.unique(labels, return_inverse=True)
        # From here on, a fold's training tokens are indices into the labelled ones.
        folds = [
            (tokens.searchsorted(train[np.isin(train, tokens)]), test)
            for train, test in _token_folds(self.cv, table.offsets, groups, tokens, codes)
        ]
        if not all(len(train) for train, _ in folds):
            raise ValueError(
                "A fold of cv has only skcrf.ANY or sets to train on. Give single labels to tokens "
                "of more sequences, or choose other folds."
            )
        classifier = self.classifier  # The workers get this, and not the rest of self.

        def score(rows: TokenRows, train: Ints, held_out: TokenRows) -> Floats:
            own_weights = {name: values[train] for name, values in weights.items()}
            fitted = _fitted(classifier, rows, labels[train], own_weights)
            return _scores(fitted, method, classes, held_out)

        by_fold = Parallel(n_jobs=self.n_jobs)(
            delayed(score)(table.take(tokens[train]), train, table.take(test))
            for train, test in folds
        )
        scores = np.empty((table.n_tokens, len(classes)))
        is_unseen = np.zeros(len(tokens), bool)
        for (train, test), fold_scores in zip(folds, by_fold, strict=True):
            scores[test] = fold_scores
            is_unseen |= np.isin(tokens, test) & ~np.isin(codes, codes[train])
        _finite(scores, table)
        self._fit_all(table.take(tokens), labels, method, weights)
        return scores, tokens[is_unseen]

    def _fit_all(
        self, rows: TokenRows, labels: np.ndarray, method: str, weights: Mapping[str, Floats]
    ) -> None:
        self.classifier_ = _fitted(self.classifier, rows, labels, weights)
        self.classes_ = np.unique(labels)
        self.method_ = method
        self._remember_columns(rows)

    def _checked_method(self) -> str:
        """Return the name of the classifier's method that gives a score for each label."""
        check("method", self.method, one_of("auto", *_METHODS))
        wanted = _METHODS if self.method == "auto" else (self.method,)
        method = next((name for name in wanted if hasattr(self.classifier, name)), None)
        if method is None:
            raise TypeError(f"classifier must have {' or '.join(wanted)}: {self.classifier!r}.")
        # With three labels there are three pairs, so the shape of the values would not show this.
        if method == "decision_function" and any(
            name.endswith("decision_function_shape") and value == "ovo"
            for name, value in clone(self.classifier).get_params().items()
        ):
            raise ValueError(
                "classifier scores pairs of labels. Set its decision_function_shape to 'ovr'."
            )
        return method

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _sequence_folds(cv: Folds, lengths: Ints, groups: ArrayLike | None) -> Iterable[Fold]:
    """Return the sequences that each fold trains on, and those that it scores."""
    filled = np.flatnonzero(lengths)
    if len(filled) < 2:
        raise ValueError(
            "X has one sample with tokens, and cross-fitting needs two. Set cv to a number of "
            "folds, and label several tokens: the sequence is then cut into pieces."
        )
    if groups is not None and not hasattr(cv, "split"):
        raise ValueError(f"cv={cv!r:.80} would ignore groups. Use a splitter such as GroupKFold.")
    if isinstance(cv, int | np.integer) and cv >= 2:
        # Shuffled, because in a sorted corpus a whole label may lie in one stretch.
        shuffled = np.random.RandomState(0).permutation(filled)
        tests = np.array_split(shuffled, min(int(cv), len(filled)))
        return [(np.setdiff1d(filled, test), test) for test in tests]
    if hasattr(cv, "split") and not isinstance(cv, str):
        return cv.split(lengths[:, None], None, groups)
    if isinstance(cv, list | tuple):
        return cv
    raise ValueError(
        "cv must be an integer of at least 2, a splitter or a list of (train, test) indices, "
        f"found {cv!r:.80}."
    )


def _lacks_shared_labels(offsets: Ints, tokens: Ints, codes: Ints) -> bool:
    """Return whether most of the labelled `tokens` have a label that only their sequence has."""
    sequences = offsets.searchsorted(tokens, side="right")
    _, firsts = np.unique(codes, return_index=True)
    shared = codes[sequences != sequences[firsts][codes]]
    return bool(np.isin(codes, shared).mean() < 0.5)


def _piece_offsets(n_folds: int, n_tokens: int, labelled: Ints) -> Ints:
    """Return the offsets that cut the tokens into pieces with equally many labelled ones."""
    # Pieces of single tokens would give alternating labels a fold each.
    n_pieces = min(PIECES_PER_FOLD * n_folds, max(len(labelled) // 2, 2))
    cuts = labelled[recording_pieces(len(labelled), n_pieces)[1:-1]]
    return np.r_[0, cuts, n_tokens]


def _token_folds(
    cv: Folds, offsets: Ints, groups: ArrayLike | None, labelled: Ints, codes: Ints
) -> list[Fold]:
    """Return the tokens that each fold trains on, and those that it scores.

    `codes` numbers the labels of the `labelled` tokens.
    """
    if integer_from(2).accepts(cv):
        n_folds = cast(int, cv)
        if splitter := group_splitter(n_folds, groups):
            cv = splitter
        elif len(labelled) > 1 and _lacks_shared_labels(offsets, labelled, codes):
            offsets = _piece_offsets(n_folds, int(offsets[-1]), labelled)
            cv = dealt_folds(len(offsets) - 1, n_folds)
        groups = groups if splitter else None
    starts = offsets[:-1]
    lengths = np.diff(offsets)
    folds: list[Fold] = [
        (ranges(starts[train], lengths[train]), ranges(starts[test], lengths[test]))
        for train, test in _sequence_folds(cv, lengths, groups)
        if lengths[test].any()
    ]
    if any(not len(train) or np.isin(test, train).any() for train, test in folds):
        raise ValueError("Each fold of cv must train on some tokens, and on none that it tests.")
    n_tests = sum(np.bincount(test, minlength=offsets[-1]) for _, test in folds)
    if np.any(n_tests != 1):
        raise ValueError("cv must test each sequence exactly once, as KFold and GroupKFold do.")
    return folds


def _fitted(
    classifier: BaseEstimator, rows: TokenRows, labels: np.ndarray, weights: Mapping[str, Floats]
) -> BaseEstimator:
    """Return a fitted clone, or a stand-in if there is one label: most classifiers refuse that."""
    if (labels == labels[:1]).all():
        return DummyClassifier().fit(np.zeros((1, 1)), labels[:1])
    with advice_on_dicts():
        return clone(classifier).fit(rows, labels, **weights)


def _scores(fitted: BaseEstimator, method: str, classes: np.ndarray, rows: TokenRows) -> Floats:
    """Return a column for each of `classes`, of which the classifier may know only some."""
    known = np.searchsorted(classes, fitted.classes_)
    is_constant = len(known) == 1  # Then it is the stand-in, which has only probabilities.
    predict = getattr(fitted, "predict_proba" if is_constant else method)
    values = np.asarray(predict(rows), float)
    if values.ndim == 1:  # A binary classifier scores only its second label.
        values = np.column_stack([-values, values])
    if values.shape[1] != len(known):
        raise ValueError(
            f"The classifier's {method} has {values.shape[1]} columns for {len(known)} labels. "
            "It must have one per label."
        )
    if method == "predict_proba":
        scores = np.zeros((len(values), len(classes)))
        scores[:, known] = values
        return np.log((1 - _SMOOTHING) * scores + _SMOOTHING / len(classes))
    # A label that the classifier never saw gets the lowest score that it gave to any.
    lowest = -1.0 if is_constant else values.min(initial=np.inf, where=np.isfinite(values))
    scores = np.full((len(values), len(classes)), lowest)
    scores[:, known] = values
    return scores


def _finite(scores: Floats, table: TokenTable) -> Floats:
    """Return the scores of the table's rows, if all are finite."""
    bad = np.flatnonzero(~np.isfinite(scores).all(axis=1))
    if bad.size:
        raise ValueError(
            f"The classifier gives NaN or infinity for X{locate(int(bad[0]), table.offsets)}. "
            "Check that token's features, or regularize the classifier."
        )
    return scores
