"""The vocabulary of a model from CRFsuite, which reads tokens as python-crfsuite does.

CRFsuite knows a feature by one string, such as ``next:word:a:b``. That cannot be split back into
keys, so the input is flattened to such strings instead.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Self, cast

import numpy as np
from numpy.typing import NDArray

from skcrf._saving.state import checked_array, damaged
from skcrf._utils.typing import Floats, Ints, Sequences, State
from skcrf.features._vectorizing._attributes import Flattener
from skcrf.features._vectorizing._name_table import NameTable
from skcrf.features._vectorizing.batch import SequenceBatch, known_entries
from skcrf.features._vectorizing.frames import (
    as_dicts,
    column_labels,
    column_values,
    is_frame,
    labels_by_key,
)
from skcrf.features._vectorizing.sequences import check_sequence, each_sequence
from skcrf.features._vectorizing.tree import Tree
from skcrf.features._vectorizing.values import BadInput
from skcrf.features._vectorizing.vocabulary import Vocabulary


class AttributeVocabulary(Vocabulary):
    """Sparse features with flat names. `text` holds the names, each with a NUL after it."""

    form = "CRFsuite's plain tokens"
    saved_forms = ("attributes",)
    n_dense = 0

    def __init__(self, text: bytes) -> None:
        self.text = text
        self.n_sparse = text.count(0)

    @classmethod
    def of(cls, names: Iterable[bytes]) -> Self:
        return cls(b"\0".join([*names, b""]))

    @cached_property
    def attributes(self) -> list[bytes]:
        return self.text.split(b"\0")[:-1]

    def _tree(self) -> Tree:
        """Return the names, with their NULs, as keys under a root. Feature i is the node i + 1."""
        text = np.frombuffer(self.text, np.uint8)
        lengths = np.diff(np.flatnonzero(text == 0), prepend=[-1, -1]).astype(np.int32)
        return Tree(text, lengths, np.zeros_like(lengths), np.zeros(len(lengths), np.uint8))

    @cached_property
    def _table(self) -> NameTable:
        table = NameTable(len(self))
        table.find_tree(self._tree(), add=True)
        return table

    @property
    def has_repeats(self) -> bool:
        return self._table.n_nodes - 1 < self.n_sparse

    def read(self, X: Sequences) -> SequenceBatch:
        """Read X into a batch with these features."""
        flattener = Flattener(self._table)
        return without_zeros(self.batch(_walk(X, flattener), *flattener.rows.arrays()))

    @classmethod
    def learn(cls, X: Sequences) -> SequenceBatch:
        """Read X into a batch with all the attributes that it has."""
        table = NameTable()
        flattener = Flattener(table, learning=True)
        offsets = _walk(X, flattener)
        return without_zeros(cls.of_table(table).batch(offsets, *flattener.rows.arrays()))

    @classmethod
    def of_table(cls, table: NameTable) -> Self:
        tree, _ = table.to_tree()
        return cls(tree.text.tobytes())

    def batch(
        self, offsets: Ints, indptr: Ints, indices: Ints, values: Floats | None
    ) -> SequenceBatch:
        """Return a batch of the rows that a `Flattener` has written."""
        dense = np.empty((len(indptr) - 1, 0))
        return SequenceBatch._trusted(offsets, indptr, indices, values, dense, self)

    def features_of(self, keys: Iterable[object]) -> NDArray[np.intp]:
        names = self.names()
        is_chosen = np.zeros(len(self), bool)
        for key in keys:
            prefix = f"{key}:"
            is_under = [f"{name}:".startswith(prefix) for name in names]
            if not any(is_under):
                raise ValueError(f"X has no key {key!r} with a value other than zero.")
            is_chosen |= is_under
        return np.flatnonzero(is_chosen)

    def to_state(self) -> State:
        return {"form": "attributes", "text": np.frombuffer(self.text, np.uint8)}

    @classmethod
    def _from_state(cls, state: Mapping[str, object]) -> Vocabulary:
        text = checked_array(state, "text", np.uint8, (None,))
        vocabulary = cls(text.tobytes())
        if text[-1:].any() or vocabulary.has_repeats:
            raise damaged("text", "must hold distinct names, each with a NUL after it")
        return vocabulary

    def _names(self, indices: Ints) -> list[str]:
        return [self.attributes[i].decode("utf-8", "surrogateescape") for i in indices.tolist()]

    def by_name(self, sparse_features: Ints) -> tuple[Vocabulary, Ints]:
        kept = sorted(sparse_features.tolist(), key=self.attributes.__getitem__)
        return self.of(self.attributes[i] for i in kept), np.array(kept, np.intp)

    def _locate(self, other: Self) -> NDArray[np.int64]:
        nodes = self._table.find_tree(other._tree())[1:]
        return np.maximum(nodes - 1, -1, dtype=np.int64)

    def _merge(self, other: Self) -> Vocabulary:
        new = np.flatnonzero(self.locate(other) < 0).tolist()
        return type(self)(self.text + self.of(other.attributes[i] for i in new).text)


def without_zeros(batch: SequenceBatch) -> SequenceBatch:
    """Drop the entries in which the values of a repeated name have cancelled."""
    if batch.values is None or batch.values.all():
        return batch
    return known_entries(batch._with(indices=np.where(batch.values, batch.indices, -1)))


def _walk(X: Sequences, flattener: Flattener) -> Ints:
    """Flatten all sequences, and return their offsets."""
    offsets = [0]
    for index, sequence in enumerate(each_sequence(X)):
        flatten(sequence, index, flattener)
        offsets.append(flattener.n_tokens)
    return np.array(offsets, np.int64)


def flatten(sequence: object, index: int, flattener: Flattener) -> None:
    """Append the tokens of ``X[index]``."""
    start = flattener.n_tokens
    try:
        tokens = sequence if type(sequence) is list else _tokens(sequence, index)
    except BadInput as error:
        raise error.within(index).located() from None
    try:
        flattener.walk(tokens)
    except BadInput as error:
        raise error.within(index, flattener.n_tokens - start).located() from None


def _tokens(sequence: object, index: int) -> Iterable[object]:
    """Return the tokens of ``X[index]``, which may be an ItemSequence, ours or the peer's."""
    if hasattr(sequence, "_flat_tokens"):
        return sequence._flat_tokens
    if type(sequence).__name__ == "ItemSequence" and hasattr(sequence, "items"):
        return sequence.items()
    check_sequence(sequence, index)
    if not is_frame(sequence):
        return cast(Iterable[object], sequence)
    labels = labels_by_key(column_labels(sequence))
    columns = {key: column_values(sequence[label]) for key, label in labels.items()}
    return as_dicts(columns, len(sequence))
