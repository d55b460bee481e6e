"""Batches of the same tokens, joined into one in which each has keys of its own."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import cast

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf.features._vectorizing.batch import SequenceBatch, notes_of, side_by_side
from skcrf.features._vectorizing.readers import read
from skcrf.features._vectorizing.tree import Tree
from skcrf.features._vectorizing.values import COLUMN, NESTED, ZERO
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary, Vocabulary


def joint_vocabulary(parts: Mapping[str, Vocabulary]) -> KeyedVocabulary:
    """Return the features of all parts, in order, with ``name__`` before each top-level key."""
    # The parts share one root, and their other nodes follow each other.
    texts = []
    lengths = []
    parents = []
    kinds = []
    sparse_nodes = []
    widths: dict[int, int] = {}
    shift = 0  # what is added to the nodes of the next part
    for name, part in parts.items():
        own = _keyed(part)
        tree = own.tree
        prefix = np.frombuffer(f"{name}__".encode(), np.uint8)
        is_top = tree.parents[1:] == 0
        starts = offsets_of(tree.lengths)[1:-1][is_top]
        texts.append(np.insert(tree.text, starts.repeat(len(prefix)), np.tile(prefix, len(starts))))
        lengths.append(tree.lengths[1:] + len(prefix) * is_top)
        parents.append(np.where(is_top, 0, tree.parents[1:] + shift))
        kinds.append(tree.kinds[1:] & ~np.uint8(COLUMN))
        sparse_nodes.append(own.sparse_nodes + shift)
        widths |= {node + shift: width for node, width in own.vector_widths.items()}
        shift += len(tree) - 1
    tree = Tree(
        np.concatenate(texts),
        np.concatenate([[0], *lengths]).astype(np.int32),
        np.concatenate([[0], *parents]).astype(np.int32),
        np.concatenate([[NESTED], *kinds]).astype(np.uint8),
    )
    return KeyedVocabulary(tree, np.concatenate(sparse_nodes), widths)


def _keyed(vocabulary: Vocabulary) -> KeyedVocabulary:
    """Put the columns of a table under the key ``x``.

    Sparse columns become its values, since a number that a token lacks may count as missing.
    """
    if isinstance(vocabulary, KeyedVocabulary):
        return vocabulary
    columns = np.asarray(vocabulary.columns)
    token = {"x": np.ones(len(columns)) if vocabulary.n_dense else list(map(str, columns))}
    return cast(KeyedVocabulary, read([[token]], None).vocabulary)


def joined(batches: Sequence[SequenceBatch], vocabulary: KeyedVocabulary) -> SequenceBatch:
    """Join batches whose `joint_vocabulary` this is. A lone dense block is not copied."""
    moved = []
    first_feature = 0
    shift = 0  # what is added to the nodes of the next batch
    for batch in batches:
        own = batch.vocabulary
        notes = notes_of(batch.notes)  # a copy
        is_keyed = isinstance(own, KeyedVocabulary)
        if own.n_dense and not is_keyed:
            # The columns become one vector, which is never missing: not even a row of zeros is.
            zero_rows = np.flatnonzero(~batch.dense.any(axis=1))
            notes = notes_of(notes[notes[:, 1] == 0], (zero_rows, 1, ZERO))
        notes[notes[:, 1] > 0, 1] += shift
        indices = batch.indices + np.int32(first_feature) if first_feature else batch.indices
        moved.append(batch._with(indices=indices, notes=notes))
        first_feature += own.n_sparse
        shift += own.n_nodes - 1 if is_keyed else bool(len(own)) + own.n_sparse  # See `_keyed`.
    blocks = [batch.dense for batch in batches if batch.vocabulary.n_dense] or [batches[0].dense]
    dense = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
    # Batches without sparse entries are left out, since joining one would copy the others.
    sparse = reduce(side_by_side, [own for own in moved if len(own.indices)] or moved[:1])
    notes = notes_of(*(own.notes for own in moved))
    return sparse._with(dense=dense, vocabulary=vocabulary, notes=notes)
