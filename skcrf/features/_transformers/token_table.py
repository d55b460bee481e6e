"""The tokens of all samples as one table, which is what scikit-learn's own estimators take."""

import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias, cast

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skcrf._data.graph import Graph
from skcrf._data.labels import class_array, is_label, kind_of, read_labels, read_sequence_labels
from skcrf._data.ragged import (
    SequenceList,
    count_rows,
    iter_sequences,
    offsets_of,
    split,
    wrapping_advice,
)
from skcrf._data.sparse import check_sparse, is_sparse
from skcrf._utils.typing import Ints, Label, LabelSequences, TokenSequence
from skcrf.features._transformers import TokenTransformer
from skcrf.features._vectorizing import SequenceBatch
from skcrf.features._vectorizing.frames import (
    ColumnsSeen,
    Header,
    column_key,
    column_labels,
    is_arrow,
    is_categorical,
    is_frame,
    is_pandas,
)
from skcrf.features._vectorizing.sequences import check_sequence
from skcrf.features._vectorizing.values import FILLED, NUMBER, ZERO, is_real, is_row
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary

if TYPE_CHECKING:
    import pandas as pd

Samples: TypeAlias = Iterable[TokenSequence | Graph]
Targets: TypeAlias = LabelSequences | Iterable[Label]  # labels for each token or for each sample
TokenRows: TypeAlias = "list[object] | np.ndarray | sparse.csr_array | pd.DataFrame"  # or of polars


class TableTransformer(ColumnsSeen, TokenTransformer):
    """A transformer that hands the table to one of scikit-learn's estimators."""

    def _remember_columns(self, rows: TokenRows) -> None:
        shape: tuple[int, ...] = getattr(rows, "shape", ())
        self._width = int(shape[1]) if len(shape) == 2 else None
        self._header = list(Header.of(rows)) if is_frame(rows) else None

    def _table(self, X: Samples) -> "TokenTable":
        """Return the tokens of new samples, with the columns of frames as training had them."""
        table = TokenTable.of(X)
        seen = self._columns_seen()
        if not (isinstance(seen, Header) and is_frame(table.rows)):
            return table
        labels = {column_key(label): label for label in column_labels(table.rows)}
        table = table._replace(rows=_with_categories(table.rows, seen.categorical))
        if list(labels) == seen.keys or labels.keys() != set(seen.keys):
            return table  # They are in order, or they differ, which the estimator will say.
        frame: pd.DataFrame = table.rows
        return table._replace(rows=frame[[labels[key] for key in seen.keys]])

    def _columns_seen(self) -> Header | int | None:
        check_is_fitted(self)
        return Header.from_state({"header": vars(self).get("_header")}) or vars(self).get("_width")


class TokenTable(NamedTuple):
    """The samples, and a copy of their tokens."""

    samples: list[TokenSequence | Graph]
    rows: TokenRows
    offsets: Ints

    @classmethod
    def of(cls, X: Samples, *, for_training: bool = False) -> Self:
        samples = list(iter_sequences(X, "X"))
        parts = [_tokens_of(sample, index) for index, sample in enumerate(samples)]
        offsets = offsets_of([count_rows(part) for part in parts])
        if for_training and not offsets[-1]:
            raise ValueError("X has no tokens, so there is nothing to learn from.")
        filled = {index: part for index, part in enumerate(parts) if count_rows(part)}
        rows = _stack(filled)
        if isinstance(X, SequenceBatch) and is_sparse(rows) and _has_only_readings(X):
            rows = rows.toarray()
        if for_training and is_pandas(rows):
            rows = _with_categories(rows, _categorical_keys(filled.values()))
        return cls(samples, rows, offsets)

    @property
    def n_tokens(self) -> int:
        return int(self.offsets[-1])

    def labels(self, y: Targets, *, required: bool) -> tuple[Ints, np.ndarray]:
        """Return the rows that have one label, as opposed to ANY or a set, and their labels."""
        rows = list(iter_sequences(y, "y"))
        if rows and kind_of(type(rows[0])):  # a label per sequence, as HiddenCRFClassifier takes
            labels = read_sequence_labels(rows, len(self.samples)).spread(self.offsets)
        else:
            labels = read_labels(cast(LabelSequences, rows), offsets=self.offsets)
        is_exact = labels.is_exact
        tokens = np.flatnonzero(is_exact[labels.codes])
        if required and not len(tokens):
            raise ValueError(
                "Every label in y is skcrf.ANY or a set, so a supervised estimator has nothing to "
                "learn from. Give some tokens a single label."
            )
        classes = class_array(list(filter(is_label, labels.values)))
        class_of_code = is_exact.cumsum() - 1
        return tokens, classes[class_of_code[labels.codes[tokens]]]

    def take(self, tokens: Ints) -> TokenRows:
        """Return some of the rows."""
        if np.array_equal(tokens, np.arange(self.n_tokens)):
            return self.rows
        if isinstance(self.rows, list):
            return [self.rows[token] for token in tokens.tolist()]
        return getattr(self.rows, "iloc", self.rows)[tokens]

    def merged(self, parts: list[TokenRows], tokens: Ints) -> TokenRows:
        """Return one table in the tokens' order, from parts whose rows stand for `tokens`."""
        return self._replace(rows=_stack(dict(enumerate(parts)))).take(np.argsort(tokens))

    def rebuild(self, rows: TokenRows) -> "SequenceList[TokenRows | Graph]":
        """Return the samples with these rows as their tokens."""
        if count_rows(rows) != self.n_tokens:
            raise ValueError(
                f"The transformer turned {self.n_tokens} tokens into {count_rows(rows)} rows. "
                "It must return one row per token."
            )
        rows = rows.tocsr() if is_sparse(rows) else getattr(rows, "iloc", rows)
        return SequenceList(map(_with_tokens, self.samples, split(rows, self.offsets)))


def _has_only_readings(batch: SequenceBatch) -> bool:
    """Return whether each token has a number for every sparse feature, as in a numeric frame."""
    vocabulary = batch.vocabulary
    if not isinstance(vocabulary, KeyedVocabulary):
        return False  # The user gave sparse matrices.
    if not (vocabulary.tree.kinds[vocabulary.sparse_nodes] & NUMBER).all():
        return False
    n_given = len(batch.indices) + len(batch._noted(ZERO)[0]) + len(batch._noted(FILLED)[0])
    return n_given >= batch.n_tokens * vocabulary.n_sparse


def _with_tokens(sample: TokenSequence | Graph, tokens: TokenRows) -> "TokenRows | Graph":
    """Return what stands for a sample with these tokens. A table of pandas gets its index."""
    if isinstance(sample, Graph):
        return replace(sample, nodes=_with_tokens(sample.nodes, tokens))
    if not is_pandas(tokens):
        return tokens
    return tokens.set_axis(sample.index if is_pandas(sample) else range(len(tokens)))


def _categorical_keys(frames: "Iterable[pd.DataFrame]") -> set[str]:
    """Return the keys of the columns that are categorical in any of these frames of pandas."""
    return {
        column_key(label)
        for frame in frames
        for label, dtype in frame.dtypes.items()
        if dtype.name == "category"
    }


def _with_categories(rows: TokenRows, keys: Container[str]) -> TokenRows:
    """Make the columns with these keys categorical, if `rows` is a frame of pandas.

    When pandas stacks columns whose categories differ, it leaves only their values. Integers would
    then be taken for magnitudes.
    """
    if not is_pandas(rows):
        return rows
    lost = [
        label for label in rows if column_key(label) in keys and not is_categorical(rows[label])
    ]
    return rows.astype(dict.fromkeys(lost, "category")) if lost else rows


@contextmanager
def advice_on_dicts() -> Iterator[None]:
    """Say what to do if an estimator that is fitted here takes only numbers, and gets dicts."""
    try:
        yield
    except TypeError as error:
        if "not 'dict'" not in str(error):
            raise
        raise TypeError(
            "The tokens of X are dicts, but the estimator takes only numbers. Wrap it as in "
            "make_pipeline(DictVectorizer(sparse=False), estimator)."
        ) from error


def _tokens_of(sample: TokenSequence | Graph, index: int) -> TokenRows:
    """Return the tokens of ``X[index]`` as a 2-D table, or as a list if they are no numbers."""
    tokens = sample.nodes if isinstance(sample, Graph) else sample
    check_sparse(tokens, f"X[{index}]")
    if is_arrow(tokens) and hasattr(tokens, "to_pandas"):
        return tokens.to_pandas()
    # There may be more than two axes, such as an image per token for a transformer to flatten.
    if len(getattr(tokens, "shape", ())) >= 2:
        return tokens
    check_sequence(tokens, index)
    tokens = list(cast(Iterable[object], tokens))
    if tokens and is_real(tokens[0]):
        raise ValueError(
            f"X[{index}] is a flat row of numbers. Reshape it to (length, n_features). "
            f"{wrapping_advice()}"
        )
    # Rows of numbers that all have one width are a table. Any other token counts as width 0.
    widths = {len(token) if is_row(token) and all(map(is_real, token)) else 0 for token in tokens}
    return np.array(tokens) if len(widths) == 1 and 0 not in widths else tokens


def _form(part: TokenRows) -> str:
    """Describe tokens, so that those with the same description can be stacked."""
    if isinstance(part, list):
        return "a list of tokens"
    if is_frame(part):
        return f"a DataFrame with the columns {sorted(column_labels(part), key=repr)}"
    return f"an array of width {' by '.join(map(str, part.shape[1:]))}"


def _stack(parts: dict[int, TokenRows]) -> TokenRows:
    """Join the tokens of the samples that have any, which are given by their index in X."""
    if not parts:
        return []
    first = min(parts)
    blocks = list(parts.values())
    form = _form(blocks[0])
    for index, part in parts.items():
        if _form(part) != form:
            raise ValueError(
                f"X[{index}] is {_form(part)}, but X[{first}] is {form}. "
                "Give all sequences in one form."
            )
    if isinstance(blocks[0], list):
        return list(chain.from_iterable(blocks))
    if is_frame(blocks[0]):
        return _stack_frames(parts)
    if any(map(is_sparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.concatenate([np.asanyarray(block) for block in blocks])


def _stack_frames(frames: dict[int, "pd.DataFrame"]) -> "pd.DataFrame":
    blocks = list(frames.values())
    # A library whose frames are here has been imported, and the other one may not be installed.
    name = "polars" if type(blocks[0]).__module__.startswith("polars") else "pandas"
    for index, frame in frames.items():
        if not isinstance(frame, getattr(sys.modules.get(name), "DataFrame", ())):
            raise TypeError(
                f"X[{index}] is a DataFrame, but not of {name}. Convert it to one that is."
            )
    if name == "pandas":
        return sys.modules[name].concat(blocks, ignore_index=True)
    blocks = [frame.select(blocks[0].columns) for frame in blocks]
    return sys.modules[name].concat(blocks, how="vertical_relaxed")
