"""From every form of X to a batch."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np
from scipy import sparse

from skcrf._ragged import Floats, iter_sequences
from skcrf.features._batch import SequenceBatch, dense_zeros
from skcrf.features._keyed import KeyedVocabulary
from skcrf.features._readers import KeyedReader, PositionalReader, known_entries
from skcrf.features._values import BadInput, finite_vector, is_number, plain_token
from skcrf.features._vocabulary import PositionalVocabulary, Vocabulary


def learn(X: Any) -> SequenceBatch:
    """Read X once into a batch with a new vocabulary. A batch is returned as it is."""
    return X if isinstance(X, SequenceBatch) else _read(X, None)


def encode(X: Any, vocabulary: Vocabulary) -> SequenceBatch:
    """Read X into a batch with this vocabulary, ignoring the features that it lacks."""
    if isinstance(X, SequenceBatch):
        return X if X.vocabulary is vocabulary else _translate(X, vocabulary)
    if isinstance(vocabulary, KeyedVocabulary):
        return _read(X, KeyedReader(vocabulary))
    assert isinstance(vocabulary, PositionalVocabulary)
    return _read(X, PositionalReader(vocabulary))


def _read(X: Any, reader: KeyedReader | PositionalReader | None) -> SequenceBatch:
    """Without a reader, the first sequence that has tokens chooses one."""
    offsets = [0]
    for sequence in X if type(X) is list else iter_sequences(X, "X"):
        try:
            if not (type(sequence) is list and sequence and type(sequence[0]) is dict):
                sequence = _plain_sequence(sequence)
            if reader is None and sequence is not None:
                is_keyed = type(sequence) is list or hasattr(sequence, "columns")
                reader = KeyedReader(None) if is_keyed else PositionalReader(None, sequence)
            length = 0 if reader is None or sequence is None else reader.read(sequence)
        except BadInput as error:
            error.place.insert(0, len(offsets) - 1)
            raise error.located() from None
        offsets.append(offsets[-1] + length)
    return (reader or KeyedReader(None)).finish(np.array(offsets, np.int64))


def _plain_sequence(sequence: Any) -> Any:
    """Return a list of tokens, a DataFrame, a 2-D array or sparse matrix, or None if empty."""
    if type(sequence) is not list:
        if hasattr(sequence, "columns"):
            return sequence if len(sequence) else None
        if isinstance(sequence, np.ndarray) or sparse.issparse(sequence):
            if sequence.ndim and not sequence.shape[0]:
                return None
            if sequence.ndim == 2 and sequence.dtype.kind not in "OUT":
                return sequence
            if sequence.ndim not in (1, 2) or sparse.issparse(sequence):
                raise BadInput(
                    ValueError, f"has shape {sequence.shape}. Reshape it to (length, n_features)."
                )
        elif isinstance(sequence, str):
            plain_token(sequence)  # refuses it, with the advice for raw text
        elif isinstance(sequence, bytes | Mapping | Set) or not isinstance(sequence, Iterable):
            raise BadInput(
                TypeError,
                f"is of type {type(sequence).__name__}, where a sequence of tokens belongs. "
                "If X is a single sequence, wrap it in a list: [X].",
            )
        sequence = list(sequence)
    if not sequence:
        return None
    if _is_row(sequence[0]) and len(sequence[0]) and is_number(sequence[0][0]):
        return _stack(sequence)
    if isinstance(sequence[0], str) or is_number(sequence[0]):
        try:
            plain_token(sequence[0])  # this advice helps more than a word on the form of training
        except BadInput as error:
            error.place.insert(0, 0)
            raise
    return sequence


def _is_row(token: Any) -> bool:
    return isinstance(token, list | tuple) or (isinstance(token, np.ndarray) and token.ndim == 1)


def _stack(rows: list[Any]) -> Floats:
    """Return a list of rows of numbers as an array."""
    matrix = dense_zeros(len(rows), len(rows[0]))
    for position, row in enumerate(rows):
        try:
            if not _is_row(row):
                found = type(row).__name__
                raise BadInput(TypeError, f"is of type {found}, among rows of numbers.")
            if len(row) != matrix.shape[1]:
                widths = f"has width {len(row)}, but the first token has width {matrix.shape[1]}"
                raise BadInput(ValueError, f"{widths}. Give them all that width.")
            matrix[position] = finite_vector(row)
        except BadInput as error:
            error.place.insert(0, position)
            raise
    return matrix


def _translate(batch: SequenceBatch, vocabulary: Vocabulary) -> SequenceBatch:
    """Renumber the features of a batch by name."""
    source = batch.vocabulary
    found = vocabulary.locate(source)
    if source.width is not None and source.n_dense != vocabulary.n_dense:
        # Columns move between the dense and the sparse part, so read them as any other matrix.
        matrix = batch.to_sparse()
        shape = (batch.n_tokens, source.width)
        columns = np.asarray(source.columns)[matrix.indices]
        whole = encode([sparse.csr_array((matrix.data, columns, matrix.indptr), shape)], vocabulary)
        return SequenceBatch._trusted(
            batch.offsets, whole.indptr, whole.indices, whole.values, whole.dense, vocabulary
        )
    dense, targets = batch.dense, found[source.n_sparse :] - vocabulary.n_sparse
    if not np.array_equal(targets, np.arange(vocabulary.n_dense)):
        dense = dense_zeros(batch.n_tokens, vocabulary.n_dense)
        dense[:, targets[targets >= 0]] = batch.dense[:, targets >= 0]
    features = found[batch.indices]
    return known_entries(batch.offsets, batch.indptr, features, batch.values, dense, vocabulary)
