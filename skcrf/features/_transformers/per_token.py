"""Any scikit-learn transformer, applied to tokens."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from skcrf._data.graph import Graph
from skcrf._saving.migrations import migrate
from skcrf._utils.exports import public
from skcrf._utils.typing import Ints, State
from skcrf.features._transformers.dict_columns import (
    Leaves,
    columns_for,
    from_table,
    imputes_strings,
    to_table,
)
from skcrf.features._transformers.token_table import (
    Samples,
    TableTransformer,
    Targets,
    TokenRows,
    TokenTable,
    advice_on_dicts,
)


@public("skcrf.features")
class PerToken(TableTransformer):
    """Apply a transformer to the tokens of all sequences, as if they were the rows of one table.

    Parameters
    ----------
    transformer : transformer
        Such as ``StandardScaler()``, ``PCA()``, ``SelectKBest()``, a ``ColumnTransformer`` for
        DataFrames or a ``DictVectorizer`` for dicts. Its parameters are ``transformer__<name>``.
        An imputer gets the numbers of dicts, or of frames that also hold strings, and the tokens
        come back as dicts with their gaps filled.

    Attributes
    ----------
    transformer_ : transformer
        The fitted clone.
    n_features_in_ : int
        The number of columns, if the sequences are tables.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their labels, if the sequences are DataFrames and all labels are strings.

    Examples
    --------
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> from skcrf.features import PerToken
    >>> scaled = PerToken(MinMaxScaler()).fit_transform([[[0], [1]], [[4]]])
    >>> [sequence.tolist() for sequence in scaled]
    [[[0.0], [0.25]], [[1.0]]]
    """

    _columns: Leaves | Literal["unconverted"] | None  # from `columns_for`, or from a migration
    _fills_strings: bool  # from `imputes_strings`, or likewise

    def __init__(self, transformer: BaseEstimator) -> None:
        self.transformer = transformer

    def fit(self, X: Samples, y: Targets | None = None) -> Self:
        """Fit the transformer on all tokens.

        Parameters
        ----------
        X : iterable of n_sequences sequences
            Each is a list of tokens, or has a row per token (an array, a sparse matrix or a
            DataFrame).
        y : iterable of n_sequences label lists, default=None
            Or one label per sequence, which all its tokens get.
            The transformer gets them as one flat array. If some are `skcrf.ANY` or sets, a
            transformer with any part that requires `y` is fitted on the other tokens alone, and
            any other transformer on all tokens, without `y`.
        """
        self._fit(X, y, with_output=False)
        return self

    def fit_transform(self, X: Samples, y: Targets | None = None) -> "list[TokenRows | Graph]":
        """As in `fit` and `transform`, by the transformer's own ``fit_transform`` if it has one."""
        return self._fit(X, y, with_output=True)

    def transform(self, X: Samples) -> "list[TokenRows | Graph]":
        """Transform all tokens in one call, and cut the result into sequences.

        They have the form that the transformer returns, or are empty lists if X has no tokens.
        A DataFrame of pandas has the index of its own sequence.
        """
        table = self._table(X)
        transformer = self.transformer_
        if not table.n_tokens:
            return table.rebuild([])
        if self._columns == "unconverted":
            return table.rebuild(transformer.transform(table.rows))
        conversion = transformer, table.rows, self._columns, self._fills_strings
        output = transformer.transform(to_table(*conversion))
        return table.rebuild(from_table(*conversion, output))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the transformer's names for its columns, of shape (n_features_out,)."""
        check_is_fitted(self)
        return self.transformer_.get_feature_names_out(input_features)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make each sequence a "default", "pandas" or "polars" table, if the transformer can."""
        for transformer in self.transformer, getattr(self, "transformer_", self.transformer):
            if hasattr(transformer, "set_output"):
                transformer.set_output(transform=transform)
        return self

    def __setstate__(self, state: State) -> None:
        migrate(state, ["PerToken"], version=1)  # Its pickles are scikit-learn's, with no format.
        super().__setstate__(state)

    def _fit(self, X: Samples, y: Targets | None, with_output: bool) -> "list[TokenRows | Graph]":
        if not (hasattr(self.transformer, "fit") and hasattr(self.transformer, "transform")):
            raise TypeError(
                f"transformer must have fit and transform, found {self.transformer!r}. Put a "
                "classifier in TokenScores, and a function in FunctionTransformer."
            )
        transformer = clone(self.transformer)
        given = TokenTable.of(X, for_training=True)
        columns = columns_for(transformer, given.rows)
        fills_strings = imputes_strings(transformer)
        conversion = transformer, given.rows, columns, fills_strings
        table = given._replace(rows=to_table(*conversion))
        tokens, labels = _training_tokens(transformer, table, y)
        sequences: list[TokenRows | Graph] = []
        with advice_on_dicts():
            if with_output:
                output = _fit_and_transform_all(transformer, table, tokens, labels)
                sequences = table.rebuild(from_table(*conversion, output))
            else:
                transformer.fit(table.take(tokens), labels)
        # These come last, so that a fit that fails changes nothing.
        self.transformer_ = transformer
        self._columns = columns
        self._fills_strings = fills_strings
        self._remember_columns(given.rows)
        return sequences


def _fit_and_transform_all(
    transformer: BaseEstimator, table: TokenTable, tokens: Ints, labels: np.ndarray | None
) -> TokenRows:
    """Fit on the rows `tokens` of the table, and return the output for all its rows."""
    rows = table.take(tokens)
    if hasattr(transformer, "fit_transform"):
        output = transformer.fit_transform(rows, labels)
    else:
        output = transformer.fit(rows, labels).transform(rows)
    if len(tokens) == table.n_tokens:
        return output
    others = np.setdiff1d(np.arange(table.n_tokens), tokens)
    return table.merged([output, transformer.transform(table.take(others))], np.r_[tokens, others])


def _is_supervised(part: object) -> bool:
    # SelectKBest and its kin are not tagged, because a score_func may do without y.
    return isinstance(part, BaseEstimator) and (
        get_tags(part).target_tags.required or hasattr(part, "score_func")
    )


def _training_tokens(
    transformer: BaseEstimator, table: TokenTable, y: Targets | None
) -> tuple[Ints, np.ndarray | None]:
    """Return the tokens to fit on, and their labels or None."""
    if y is not None:
        # A Pipeline's or a ColumnTransformer's tags do not tell what its parts require.
        parts = [transformer, *transformer.get_params(deep=True).values()]
        is_supervised = any(map(_is_supervised, parts))
        tokens, labels = table.labels(y, required=is_supervised)
        if is_supervised or len(tokens) == table.n_tokens:
            return tokens, labels
    return np.arange(table.n_tokens), None
