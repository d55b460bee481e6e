"""The ordinary classifier for a table whose rows form sequences."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skcrf._data.labels import ANY, class_array
from skcrf._utils.checks import Rule, check, one_of
from skcrf._utils.exports import public
from skcrf._utils.typing import Floats
from skcrf.estimators._long_table import (
    Grouping,
    LongTable,
    cells,
    checked_table,
    feature_columns,
    is_blank,
)
from skcrf.estimators._wrapping import Wrapper, group_parameters, opened_steps, weight_parameter
from skcrf.estimators.crf import CRFClassifier

_COLUMN = Rule(lambda name: isinstance(name, Hashable), "a column's label, and not its values")


@public("skcrf")
class TableClassifier(ClassifierMixin, Wrapper):
    """Label the rows of one long table, with the help of each row's neighbours in its sequence.

    It is an ordinary classifier: `X` has a row per token, and `y` is flat. So scikit-learn's
    scorers, searches and transformers apply. But a row's answer depends on the other rows of its
    sequence, so folds must keep sequences whole, as ``GroupKFold`` does.

    Parameters
    ----------
    estimator : estimator of sequences, or a Pipeline that ends in one, default=None
        It gets a list of tables of the same kind as `X`, without the columns `by` and `time`. None
        stands for ``CRFClassifier()``, whose parameters can be set all the same, as in
        ``estimator__c2``. For `HiddenCRFClassifier`, all rows of a sequence have one label.
    by : column, or list of columns, default=None
        What tells the sequences apart. Their rows may be interleaved. With None, all rows are one
        sequence. A column is given by its label, or in an array by its position.
    time : column, default=None
        The numbers or dates that order the rows of a sequence. Rows with equal times keep their
        order, and with None all do. Only the order counts, and not the size of the gaps.
    decode : {"marginal", "viterbi"}, default="marginal"
        Whether `predict` gives the labels of which it expects the most to be right, or each
        sequence's most probable labelling as a whole. Both keep to the estimator's `constraints`.
        Without any, the first is each row's most probable label. This takes the place of the
        estimator's own `decode`, and a change needs no new fit.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone of `estimator`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    n_features_in_ : int
        The number of columns, with `by` and `time`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their labels, if all are strings.

    Examples
    --------
    >>> from skcrf import TableClassifier
    >>> X = [[1, 0.1], [2, 5.2], [1, 0.3], [2, 4.9], [1, 5.0], [2, 0.2]]  # a subject and a speed
    >>> y = ["rest", "walk", None, "walk", "walk", "rest"]
    >>> TableClassifier(by=0).fit(X, y).predict([[3, 0.0], [3, 6.0]]).tolist()
    ['rest', 'walk']
    """

    _wrapped_name = "estimator"
    _default = CRFClassifier

    # With routing on, the estimator's folds get `groups` unless the user declines them.
    __metadata_request__fit: ClassVar = {"groups": True}

    estimator_: BaseEstimator
    classes_: NDArray[np.generic]

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        by: Hashable | list[Hashable] = None,
        time: Hashable = None,
        decode: Literal["marginal", "viterbi"] = "marginal",
    ) -> None:
        self.estimator = estimator
        self.by = by
        self.time = time
        self.decode = decode

    def fit(
        self,
        X: LongTable,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from a table. A fit that fails leaves the earlier model.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A DataFrame of pandas or polars, or a table of pyarrow, in which strings and categories
            become indicators. Or an array or a sparse matrix, whose features are numbers.
        y : array-like of shape (n_rows,), optional
            The labels, read by position. None, NaN, an empty string, a masked entry and `skcrf.ANY`
            are unknown. `HMMClassifier` with `n_states` needs none.
        sample_weight : array-like of shape (n_rows,), optional
            All rows of a sequence have the same weight.
        groups : array-like of shape (n_rows,), optional
            All rows of a sequence are in the same group, such as a subject. Each step of the
            estimator that takes `groups` for its folds gets them.

        Returns
        -------
        self
        """
        estimator = self._new_wrapped()
        self._check_parameters(estimator)
        seen = BaseEstimator()  # It takes the columns' names, so that a failure changes nothing.
        grouping, sequences = self._read(X, seen, reset=True)
        check_consistent_length(grouping.rows, y, sample_weight, groups)
        labels: Iterable[object] | None = None
        if y is not None:
            flat = _read_labels(y)
            if is_classifier(estimator):
                labels = grouping.one_each(flat, "y", "The estimator takes one label for each.")
            else:
                labels = grouping.sequences(flat)
        metadata = {}
        if sample_weight is not None:
            metadata[weight_parameter(estimator)] = _sequence_weights(grouping, sample_weight)
        if groups is not None:
            for name in group_parameters(estimator):
                metadata[name] = _sequence_groups(grouping, groups)
        with grouping.naming_rows():
            estimator.fit(sequences, labels, **metadata)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(seen), estimator_=estimator, classes_=estimator.classes_)
        return self

    def predict_proba(self, X: LongTable) -> Floats:
        """Return the probability of each label in each row, given the row's whole sequence.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            With the columns of training. A reading that is NaN or null is missing.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The rows are in the order of `X`, and the columns follow ``classes_``.
        """
        return self._ask("predict_proba", X)

    def predict(self, X: LongTable) -> NDArray[np.generic]:
        """Return the label of each row, as `decode` chooses it.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
            In the order of `X`.
        """
        check_is_fitted(self)
        self._check_parameters(self.estimator_)
        constraints = getattr(opened_steps(self.estimator_)[-1], "constraints", None)
        if self.decode == "viterbi" or constraints is not None:
            return self._ask("predict", X)
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def score(
        self, X: LongTable, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the share of the labelled rows that `predict` gets right.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), optional
            Rows whose label is unknown are not counted. Without `y`, the score is the estimator's
            own, which for `HMMClassifier` is ``log p(x)`` per row.
        sample_weight : array-like of shape (n_rows,), optional
            With `y`, the rows of a sequence may differ.

        Returns
        -------
        float
        """
        if y is None:
            with self._asking(X) as (grouping, labeller, sequences):
                check_consistent_length(grouping.rows, sample_weight)
                if sample_weight is not None:
                    sample_weight = _sequence_weights(grouping, sample_weight)
                return labeller.score(sequences, None, sample_weight)
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        labels = _read_labels(y)
        is_known = labels != ANY
        if not is_known.any():
            raise ValueError("No row of y has a label, so there is nothing to score.")
        weights = None if sample_weight is None else _read_weights(sample_weight)[is_known]
        true = class_array(labels[is_known].tolist())
        return float(accuracy_score(true, predicted[is_known], sample_weight=weights))

    def _check_parameters(self, estimator: BaseEstimator) -> None:
        check("decode", self.decode, one_of("marginal", "viterbi"))
        last = opened_steps(estimator)[-1]
        is_estimator = isinstance(last, BaseEstimator) and hasattr(last, "predict")
        if not is_estimator or (is_classifier(last) and get_tags(last).input_tags.two_d_array):
            raise TypeError(
                f"estimator must label sequences, as CRFClassifier() does; found {last!r:.80}. Put "
                "a classifier of single rows in StackedCRFClassifier(classifier)."
            )

    def _read(
        self, X: LongTable, seen: BaseEstimator, reset: bool
    ) -> tuple[Grouping, list[LongTable]]:
        """Return the sequences of X. `seen` keeps its columns' names if `reset`, or checks them."""
        X = checked_table(X)
        validate_data(seen, X, reset=reset, skip_check_array=True)
        by = self.by if isinstance(self.by, list) else [self.by]
        by = [name for name in by if name is not None]
        for name in by:
            check("by", name, _COLUMN)
        check("time", self.time, _COLUMN)
        features = feature_columns(X, by if self.time is None else [*by, self.time])
        grouping = Grouping.of(X, by, self.time)
        return grouping, grouping.sequences(features)

    @contextmanager
    def _asking(self, X: LongTable) -> Iterator[tuple[Grouping, BaseEstimator, object]]:
        """Yield the grouping of X, the last step with our `decode`, and that step's input."""
        check_is_fitted(self)
        grouping, sequences = self._read(X, self, reset=False)
        *transformers, labeller = opened_steps(self.estimator_)
        if hasattr(labeller, "decode"):
            labeller = labeller._decoding(self.decode)
        with grouping.naming_rows():
            for transformer in transformers:
                sequences = transformer.transform(sequences)
            yield grouping, labeller, sequences

    def _ask(self, method: str, X: LongTable) -> np.ndarray:
        """Return the estimator's answers, with one for each row of X."""
        with self._asking(X) as (grouping, labeller, sequences):
            answers = getattr(labeller, method)(sequences)
        if is_classifier(self.estimator_):
            return grouping.in_row_order(answers.repeat(np.diff(grouping.offsets), axis=0))
        dtype = self.classes_.dtype if method == "predict" else float
        return grouping.in_row_order(np.concatenate([np.asarray(own, dtype) for own in answers]))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _read_labels(y: ArrayLike) -> NDArray[np.object_]:
    """Return the labels as builtins, with ANY for those that are missing."""
    if isinstance(y, np.ndarray) and y.dtype.kind == "U" and (y == "nan").any():
        raise ValueError(
            f"y[{(y == 'nan').argmax()}] is 'nan', the text that NumPy makes of a NaN. "
            "For unknown labels, pass np.where(y == 'nan', None, y). If it is a label, pass a list."
        )
    # NumPy would lose a mask, and the nulls of pyarrow's categories.
    has_nulls = np.ma.isMaskedArray(y) or hasattr(type(y), "to_pylist")
    given = np.asarray(cells(y) if has_nulls else y, object)
    return np.fromiter(map(_label, column_or_1d(given, warn=True)), object)


def _label(cell: object) -> object:
    if is_blank(cell):
        return ANY
    if not isinstance(cell, float | np.floating):
        return cell
    # One missing label turns a column of integers into floats.
    if not float(cell).is_integer():
        raise ValueError(f"y has the continuous value {cell}. A label is a str, an int or a bool.")
    return int(cell)


def _read_weights(sample_weight: ArrayLike) -> Floats:
    weights = check_array(
        sample_weight, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
    )
    return column_or_1d(weights)


def _sequence_groups(grouping: Grouping, groups: ArrayLike) -> np.ndarray:
    by_row = column_or_1d(groups)
    for row in np.flatnonzero(list(map(is_blank, by_row.tolist()))):
        raise ValueError(f"groups[{row}] is missing. Give every row a group.")
    return grouping.one_each(
        by_row,
        "groups",
        "Folds keep sequences whole, so give a sequence one group, or add the groups' column to "
        "`by`.",
    )


def _sequence_weights(grouping: Grouping, sample_weight: ArrayLike) -> Floats:
    return grouping.one_each(
        _read_weights(sample_weight),
        "sample_weight",
        "The likelihood is that of a whole sequence, so give its rows one weight. To weigh "
        "classes, set the estimator's class_weight. To ignore a label, make it None.",
    )
