"""Finding the readings of a training batch, and filling the gaps of other batches with their means.

A batch stores no zeros, so its features cannot tell a 0 from a key that was left out. Its notes
can: a token *has* a key if it has a value other than 0 there, or a note of ZERO.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.features._vectorizing._entries import as_table, count_entries, count_tokens
from skcrf.features._vectorizing.batch import (
    SequenceBatch,
    notes_of,
    side_by_side,
    sparse_part,
    unless_ones,
    with_features,
)
from skcrf.features._vectorizing.readings import (
    ALL_COLUMNS,
    NO_READINGS,
    NO_TOKENS,
    Readings,
    Tally,
    weighted_mean,
)
from skcrf.features._vectorizing.values import FILLED, NESTED, NUMBER, ZERO
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary, PositionalVocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def with_readings(batch: SequenceBatch, weights: Floats | None = None) -> SequenceBatch:
    """Return a training batch whose vocabulary has the readings of just these sequences."""
    vocabulary = batch.vocabulary
    if isinstance(vocabulary, PositionalVocabulary) and batch.dense.size:
        shares, weight = _shares(batch, weights)
        mean = weighted_mean(batch.dense, shares)
        # A column is a reading whatever its range, so that is neither measured nor saved.
        readings = Readings({ALL_COLUMNS: Tally(mean, mean, mean, is_flag=False)}, weight)
        return batch._with(vocabulary=PositionalVocabulary(vocabulary.width, readings=readings))
    if not isinstance(vocabulary, KeyedVocabulary) or batch.notes is None:
        return batch
    readings = _readings_of(batch, vocabulary, weights) if batch.n_tokens else NO_TOKENS
    if readings is vocabulary.readings:
        return batch
    return batch._with(vocabulary=replace(vocabulary, readings=readings))


def _shares(batch: SequenceBatch, weights: Floats | None) -> tuple[Floats, float]:
    """Return each token's share of the weight, given that of each sequence, and the total."""
    lengths = np.diff(batch.offsets)
    per_token = np.ones(batch.n_tokens) if weights is None else np.repeat(weights, lengths)
    total = float(per_token.sum())
    return per_token / total, total


def _readings_of(
    batch: SequenceBatch, vocabulary: KeyedVocabulary, weights: Floats | None
) -> Readings:
    nodes = _candidates(batch, vocabulary)
    if not len(nodes):
        return NO_READINGS
    values, is_given = numbers_of(batch, vocabulary, nodes)
    shares, weight = _shares(batch, weights)
    tallies = {}
    for column in np.flatnonzero(is_given.all(axis=0)):
        block = vocabulary.dense_columns.get(nodes[column])
        own = values[:, [column]] if block is None else batch.dense[:, block]
        tallies[vocabulary.tree.path(nodes[column])] = Tally.of(own, shares)
    return Readings(dict(sorted(tallies.items())), weight) if tallies else NO_READINGS


def _candidates(batch: SequenceBatch, vocabulary: KeyedVocabulary) -> Ints:
    """Return, sorted, the keys that hold a number in every token, and all that hold vectors."""
    kinds = vocabulary.tree.kinds
    noted_tokens, zeros = batch._noted(ZERO)
    # A key that all tokens have is among the keys of the first.
    first = vocabulary.sparse_nodes[batch.indices[: batch.indptr[1]]]
    numbers = np.append(first[kinds[first] & NUMBER > 0], zeros[noted_tokens == 0])
    if len(numbers) and kinds[0] & NESTED:
        counts = np.bincount(zeros, minlength=len(kinds))
        counts[vocabulary.sparse_nodes] += count_tokens(batch)
        return np.union1d(numbers[counts[numbers] == batch.n_tokens], vocabulary.vector_nodes)
    return np.sort(vocabulary.vector_nodes)


def numbers_of(
    batch: SequenceBatch, vocabulary: KeyedVocabulary, nodes: Ints
) -> tuple[Floats, Mask]:
    """Return each token's number for each of these sorted keys, and whether it has the key.

    Both have the shape (n_tokens, n_nodes). A key that holds vectors has only the second.
    """
    values = as_table(batch, vocabulary.feature_at[nodes])
    is_given = values != 0
    for node, block in vocabulary.dense_columns.items():
        if node in nodes:
            is_given[:, nodes.searchsorted(node)] = batch.dense[:, block].any(axis=1)
    noted_tokens, zeros = batch._noted(ZERO)
    nearest = nodes.searchsorted(zeros).clip(max=len(nodes) - 1)
    is_found = nodes[nearest] == zeros
    is_given[noted_tokens[is_found], nearest[is_found]] = True
    return values, is_given


def _n_given(batch: SequenceBatch, vocabulary: KeyedVocabulary) -> int:
    """Count the readings that the tokens have, which is much quicker than finding the gaps."""
    count = count_entries(batch, vocabulary.is_scalar_reading)
    if batch.notes is not None and len(batch.notes):
        _, zeros = batch._noted(ZERO)
        count += int(np.count_nonzero(vocabulary.is_reading[zeros]))
    for node, block in vocabulary.dense_columns.items():
        if node in vocabulary.means:
            count += int(np.count_nonzero(batch.dense[:, block].any(axis=1)))
    return count


def filled(batch: SequenceBatch) -> SequenceBatch:
    """Return the batch with the mean of training in each gap, and a note that says so."""
    vocabulary = batch.vocabulary
    if not isinstance(vocabulary, KeyedVocabulary) or batch.notes is None or not vocabulary.means:
        return batch
    if _n_given(batch, vocabulary) == batch.n_tokens * len(vocabulary.means):
        return batch
    nodes = np.array(sorted(vocabulary.means))
    _, is_given = numbers_of(batch, vocabulary, nodes)
    tokens, columns = np.nonzero(~is_given)

    # The mean of a vector goes into the dense part, and that of a number becomes a new entry.
    dense = batch.dense.copy()
    means = np.zeros(len(nodes))
    for column in set(columns.tolist()):
        node = int(nodes[column])
        block = vocabulary.dense_columns.get(node)
        if block is None:
            means[column] = vocabulary.means[node].item()
        else:
            dense[tokens[columns == column], block] = vocabulary.means[node]
    values = means[columns]
    is_entry = values != 0
    fillings = batch._with(
        indptr=offsets_of(np.bincount(tokens[is_entry], minlength=batch.n_tokens)),
        indices=vocabulary.feature_at[nodes[columns[is_entry]]],
        values=unless_ones(values[is_entry]),
        dense=dense,
        notes=notes_of((tokens, nodes[columns], FILLED)),
    )
    return side_by_side(batch, fillings)


def gaps(batch: SequenceBatch) -> "csr_array":
    """Return a matrix of shape (n_tokens, n_features) with a 1 wherever a mean stands in."""
    from scipy.sparse import csr_array

    vocabulary = batch.vocabulary
    n_features = len(vocabulary)
    tokens, nodes = batch._noted(FILLED)
    if not len(tokens):
        return csr_array((batch.n_tokens, n_features))
    by_node = csr_array(
        (np.ones(len(tokens)), (tokens, nodes)), (batch.n_tokens, vocabulary.n_nodes)
    )
    if not isinstance(vocabulary, KeyedVocabulary):
        return by_node[:, 1:]  # The column j is the node 1 + j.
    features_of_node = csr_array(
        (np.ones(n_features), (vocabulary.nodes, np.arange(n_features))),
        (vocabulary.n_nodes, n_features),
    )
    return by_node @ features_of_node


def unfilled(batch: SequenceBatch) -> SequenceBatch:
    """Undo `filled`, so that another vocabulary can put its own means in the gaps."""
    if not isinstance(batch.vocabulary, KeyedVocabulary) or batch.notes is None:
        return batch
    is_filled = batch.notes[:, 2] == FILLED
    if not is_filled.any():
        return batch
    n_sparse = batch.vocabulary.n_sparse
    is_gap = gaps(batch)
    matrix = sparse_part(batch)
    matrix = matrix - matrix * is_gap[:, :n_sparse]
    dense = np.where(is_gap[:, n_sparse:].toarray(), 0, batch.dense)
    return with_features(batch, matrix, dense)._with(notes=batch.notes[~is_filled])
