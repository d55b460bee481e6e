"""Cross-validation helpers for estimators of sequences."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.utils.parallel import Parallel, delayed

from skcrf._data.labels import as_list, read_labels
from skcrf._data.ragged import SequenceList, fold_params, iter_sequences
from skcrf._utils.typing import Floats, Label, LabelSequences, Sequences

__all__ = ["cross_val_predict_proba"]


def cross_val_predict_proba(
    estimator: BaseEstimator,
    X: Sequences,
    y: LabelSequences,
    *,
    groups: ArrayLike | None = None,
    cv: int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]] | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: Mapping[str, object] | None = None,
) -> list[Floats]:
    """Return each sequence's marginals from a model that was not trained on it.

    This stands in for ``cross_val_predict(method="predict_proba")``, which needs a flat `y`.

    Parameters
    ----------
    estimator : estimator or Pipeline
        It is cloned for each fold, and must have `predict_proba` and, once fitted, `classes_`.
    X : list of n_sequences sequences
    y : list of n_sequences lists of labels
    groups : array-like of shape (n_sequences,), default=None
        For a splitter such as `GroupKFold`, whether metadata routing is on or off.
    cv : int, splitter or iterable of (train, test), default=None
        Five unshuffled folds by default. Each sequence must be in exactly one test set.
    n_jobs, verbose
        As in `sklearn.model_selection.cross_val_predict`.
    params : dict, default=None
        Passed to `fit`. A list, tuple, array or Series with an entry per sequence, such as
        `sample_weight`, is cut down to each training set.

    Returns
    -------
    marginals : list of n_sequences ndarrays of shape (length, n_classes)
        The columns are the sorted labels of `y`, as in `classes_` after a fit on all of it.
        A label that a fold's training set lacks has probability 0 in that fold.
    """
    if not hasattr(estimator, "predict_proba"):
        raise TypeError(f"{type(estimator).__name__} has no predict_proba. Use cross_val_predict.")
    X = list(iter_sequences(X, "X"))
    y = list(iter_sequences(y, "y"))
    if len(X) != len(y):
        raise ValueError(f"X has {len(X)} sequences but y has {len(y)}. They must match.")
    advice = "Wrap a single sequence in a list. With one label per sequence, use cross_val_predict."
    y = [as_list(labels, f"y[{index}]", advice) for index, labels in enumerate(y)]
    labels_of_y = read_labels(y).classes()
    folds = list(check_cv(cv).split(X, y, groups))
    tested = [index for _, test in folds for index in test]
    if not folds or sorted(tested) != list(range(len(X))):
        raise ValueError(
            "cv must put each sequence in exactly one test set, as KFold and GroupKFold do."
        )

    results = Parallel(n_jobs=n_jobs, verbose=verbose)(
        delayed(_fit_and_predict)(
            clone(estimator),
            [X[i] for i in train],
            [y[i] for i in train],
            [X[i] for i in test],
            fold_params(params or {}, train, len(X)),
        )
        for train, test in folds
    )

    # Custom folds may keep a label out of every training set.
    classes = sorted(set(labels_of_y).union(*(fold_classes for fold_classes, _ in results)))
    marginals = []
    for fold_classes, fold_marginals in results:
        is_same = np.array([[own == label for label in classes] for own in fold_classes], float)
        marginals += [probabilities @ is_same for probabilities in fold_marginals]
    return SequenceList(marginals[place] for place in np.argsort(tested))


def _fit_and_predict(
    estimator: BaseEstimator,
    X: Sequences,
    y: LabelSequences,
    X_test: Sequences,
    params: Mapping[str, object],
) -> tuple[list[Label], list[Floats]]:
    estimator.fit(X, y, **params)
    return list(estimator.classes_), estimator.predict_proba(X_test)
