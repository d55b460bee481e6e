"""Dicts and mixed frames as tables, for the imputers and column selectors in a `PerToken`.

Those take only tables. So each *leaf* of the dicts, which is a value under some nested keys or one
number of a vector, becomes a column. A column selector gets all leaves, in a DataFrame. An imputer
gets only the numbers, in an array, and its output goes back into the dicts.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeGuard

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin
from sklearn.utils import get_tags

from skcrf._utils.pipelines import flat_steps
from skcrf.features._transformers.token_table import TokenRows
from skcrf.features._vectorizing.frames import (
    Frame,
    as_dicts,
    column_key,
    column_labels,
    column_values,
    is_categorical,
    is_frame,
)
from skcrf.features._vectorizing.values import MAX_DEPTH, is_missing, is_real, is_row, nested

LeafPath = tuple[str | int, ...]  # nested keys, and last perhaps an index into a vector
Leaves = list[tuple[LeafPath, float]]  # each with its value in a token that leaves it out
DictTokens = list[Mapping[str, object]]


def columns_for(transformer: BaseEstimator, rows: TokenRows) -> Leaves | None:
    """Return the leaves to make columns of, or None if the transformer can take these rows."""
    if _selects_columns(transformer):
        return _choose_leaves(rows, takes_all=True) if _are_dicts(rows) else None
    if _imputer_of(transformer) is None:
        return None
    if _are_dicts(rows) or (not imputes_strings(transformer) and _is_mixed_frame(rows)):
        return _choose_leaves(_as_dicts(rows), takes_all=False)
    return None


def to_table(
    transformer: BaseEstimator, rows: TokenRows, columns: Leaves | None, fills_strings: bool
) -> TokenRows:
    """Return the transformer's input. Training found the `columns`, and `fills_strings`."""
    if columns is None:
        if hasattr(rows, "iloc") and fills_strings and _is_mixed_frame(rows):
            # The imputer would take categories for numbers, and cannot compare the NA of pandas.
            return _pandas_frame(_values_by_label(rows).items())
        return rows
    tokens = [dict(_leaves(token)) for token in _as_dicts(rows)]
    by_column = [[token.get(path, default) for token in tokens] for path, default in columns]
    if _selects_columns(transformer):
        return _pandas_frame(zip(_names(columns), by_column, strict=True))
    marker = getattr(_imputer_of(transformer), "missing_values", None)
    gap = marker if is_real(marker) else math.nan
    numbers = [
        [value if is_real(value) and not is_missing(value) else gap for value in column]
        for column in by_column
    ]
    # An imputer needs some column, so it gets one of zeros if there are no numbers.
    return np.array(numbers or [[0] * len(tokens)], float).T


def from_table(
    transformer: BaseEstimator,
    rows: TokenRows,
    columns: Leaves | None,
    fills_strings: bool,
    output: TokenRows,
) -> TokenRows:
    """Return the transformer's `output` for `rows` in a form that the estimators read."""
    if columns is not None and not _selects_columns(transformer):
        return _imputed_dicts(transformer, rows, columns, output)
    had_names = columns is not None or is_frame(rows)
    if had_names and isinstance(output, np.ndarray) and output.dtype == object and output.ndim == 2:
        are_strings = [issubclass(kind, str) for kind in set(map(type, output.flat))]
        # A row of strings alone is a list of features, unless it comes from an imputer.
        if any(are_strings) and (not all(are_strings) or fills_strings):
            return _with_column_names(transformer, rows, output)
    return output


def _first(transformer: BaseEstimator) -> BaseEstimator:
    """Return the first step that acts, if there is one."""
    return next(iter(flat_steps(transformer)), transformer)


def _selects_columns(transformer: BaseEstimator) -> bool:
    """Whether it starts with a ColumnTransformer, or with the like of another library."""
    return hasattr(_first(transformer), "remainder")


def imputes_strings(transformer: BaseEstimator) -> bool:
    """Whether it starts with an imputer that takes strings too."""
    return getattr(_first(transformer), "strategy", None) in ("most_frequent", "constant")


def _imputer_of(transformer: BaseEstimator) -> BaseEstimator | None:
    """Return the imputer, if there is one and nothing but scalers comes before it."""
    for step in flat_steps(transformer):
        # The imputers have no public base class.
        if any(base.__module__.startswith("sklearn.impute") for base in type(step).__mro__):
            return step
        if not isinstance(step, OneToOneFeatureMixin) or get_tags(step).input_tags.categorical:
            break
    return None


def _are_dicts(rows: object) -> TypeGuard[DictTokens]:
    return isinstance(rows, list) and all(isinstance(row, Mapping) for row in rows)


def _is_mixed_frame(rows: object) -> TypeGuard[Frame]:
    """Whether it is a frame that holds categories, or anything else but numbers and gaps."""
    return is_frame(rows) and any(
        is_categorical(rows[label])
        or not all(is_real(value) or is_missing(value) for value in column_values(rows[label]))
        for label in column_labels(rows)
    )


def _values_by_label(frame: Frame) -> dict[Hashable, list[object]]:
    labels = column_labels(frame)
    return {label: column_values(frame[label], is_categorical(frame[label])) for label in labels}


def _pandas_frame(columns: Iterable[tuple[Hashable, list[object]]]) -> TokenRows:
    """Return a DataFrame of these labels and their values, with NaN for each gap."""
    import pandas as pd  # It is optional.

    return pd.DataFrame(
        {
            label: [math.nan if is_missing(value) else value for value in values]
            for label, values in columns
        }
    )


def _as_dicts(rows: object) -> DictTokens:
    if _are_dicts(rows):
        return rows
    if not is_frame(rows):
        raise TypeError("X must hold dicts or DataFrames, as it did in training.")
    columns = {column_key(label): values for label, values in _values_by_label(rows).items()}
    return list(as_dicts(columns, len(rows)))


def _leaves(token: Mapping[str, object], above: LeafPath = ()) -> Iterator[tuple[LeafPath, object]]:
    """Yield the path and the value of each leaf of a dict, which itself lies at `above`."""
    if len(above) >= MAX_DEPTH:
        raise ValueError(f"X has a dict nested more than {MAX_DEPTH} deep, or cyclic. Flatten it.")
    for key, value in token.items():
        if not isinstance(key, str):
            raise TypeError(f"X has the key {key!r}, but keys must be str: use str(key).")
        path = (*above, key)
        if isinstance(value, Mapping):
            yield from _leaves(value, path)
        elif is_row(value) and all(is_real(item) or is_missing(item) for item in value):
            for index, item in enumerate(value):
                yield (*path, index), item
        else:
            yield path, value


def _kind(value: object) -> str:
    if is_missing(value):
        return "missing"
    if not is_real(value):
        return "other"
    return "flag" if value in (0, 1) else "number"


def _choose_leaves(tokens: DictTokens, takes_all: bool) -> Leaves:
    """Choose all leaves, or those to impute, and what a token that leaves one out has there.

    It has a gap if no training token left the number out, or if most had it and some marked it as
    missing. Otherwise it has 0, as for a count or a flag. A string that is left out is a gap.
    """
    kinds_at: defaultdict[LeafPath, Counter[str]] = defaultdict(Counter)
    for token in tokens:
        for path, value in _leaves(token):
            kinds_at[path][_kind(value)] += 1
    chosen = []
    for path, kinds in kinds_at.items():
        is_usual = 2 * kinds.total() >= len(tokens)
        has_gaps = "missing" in kinds
        is_imputed = ("number" in kinds and (is_usual or has_gaps)) or (
            "flag" in kinds and has_gaps
        )
        if takes_all or is_imputed:
            is_expected = kinds.total() == len(tokens) or (is_usual and has_gaps)
            absence_is_gap = ("number" in kinds and is_expected) or (takes_all and "other" in kinds)
            chosen.append((path, math.nan if absence_is_gap else 0.0))
    return chosen


def _names(columns: Leaves) -> list[str]:
    """Name each column as its feature is named, or by its whole path if two would share a name."""
    paths = [path for path, _ in columns]
    names = [
        "".join(f"[{key}]" if isinstance(key, int) else f":{key}" for key in path).removeprefix(":")
        for path in paths
    ]
    counts = Counter(names)
    return [
        name if counts[name] == 1 else repr(path) for name, path in zip(names, paths, strict=True)
    ]


def _imputed_dicts(
    imputer: BaseEstimator, rows: TokenRows, columns: Leaves, output: TokenRows
) -> TokenRows:
    """Return the tokens as dicts, with the imputer's `output` in the place of their numbers."""
    defaults = dict(columns)
    path_of = dict(zip(_names(columns), defaults, strict=True))
    # An imputer may drop columns, and add others, such as its indicators of gaps.
    names = imputer.get_feature_names_out(list(path_of)) if columns else []
    output_paths = [path_of.get(name, (name,)) for name in names]
    tokens = []
    for token, numbers in zip(_as_dicts(rows), np.asarray(output).tolist(), strict=True):
        # A gap that is not imputed, such as a missing string, becomes an absent key.
        leaves = [
            (path, value)
            for path, value in _leaves(token)
            if not (is_missing(value) or (path in defaults and is_real(value)))
        ]
        imputed = dict(zip(output_paths, numbers, strict=False))
        tokens.append(_with_vectors(nested([*leaves, *imputed.items()])))
    return tokens


def _with_vectors(value: object) -> object:
    """Turn each dict whose keys are indices back into a vector."""
    if not isinstance(value, dict):
        return value
    if value and all(isinstance(key, int) for key in value):
        return [value[index] for index in sorted(value)]
    return {key: _with_vectors(inner) for key, inner in value.items()}


def _with_column_names(
    transformer: BaseEstimator, rows: TokenRows, output: np.ndarray
) -> TokenRows:
    """Return an array of strings and numbers as a frame of pandas if `rows` is one, or as dicts."""
    try:
        names = list(transformer.get_feature_names_out())
    except (AttributeError, ValueError):  # Some step has no names, or two share one.
        names = [f"x{column}" for column in range(output.shape[1])]
    if hasattr(rows, "iloc"):
        import pandas as pd

        return pd.DataFrame(output, columns=names).infer_objects()
    # A missing string becomes an absent key. A missing number stays, for the estimator to judge.
    has_strings = [any(isinstance(value, str) for value in column) for column in output.T]
    return [
        {
            name: value
            for name, value, is_text in zip(names, row, has_strings, strict=True)
            if not (is_text and is_missing(value))
        }
        for row in output.tolist()
    ]
