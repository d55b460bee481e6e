"""The stretches over which two paths differ, and the difference of their counts of features."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from skcrf._data.ragged import offsets_of, ranges, take_ranges
from skcrf._models.chain._places import places_of_cells
from skcrf._models.chain.layout import ChainBlock, ChainParts
from skcrf._models.chain.task import ChainTask
from skcrf._models.linear import Listed, Pattern, TokenFeatures
from skcrf._optimize.hessian import HessianSample
from skcrf._utils.typing import Floats, Ints, Mask, Singles

# For each weight that counts in a cell, these are the cell, the weight's place and its factor.
Terms = tuple[Ints, Ints, Floats | float]

_SIGNS = np.array([1, -1], np.float32)  # A difference is the first path's count less the second's.


class Stretches(NamedTuple):
    """Tokens of a block, stretch by stretch. Each array has an entry for each such token."""

    stretch: Ints  # It counts from 0, and never falls.
    pair: Ints  # This says which pair of paths the stretch lies on.
    token: Ints

    @classmethod
    def of(cls, paths: Ints, positions: Ints, order: int) -> Self:
        """Return those of pairs of paths. The arguments are described in `Differences`."""
        differs = paths[:, :, 0] != paths[:, :, 1]
        if order == 2:  # One common label does not part two stretches, since a triple spans it.
            differs[1:-1] |= differs[:-2] & differs[2:] & (positions[2 : len(paths), None] >= 2)
        pair, token = np.nonzero(differs.T)
        is_first = (positions[token] == 0) | ~differs[token - 1, pair]
        return cls(np.cumsum(is_first, dtype=np.int32) - 1, pair, token)

    @property
    def firsts(self) -> Ints:
        """The entry at which each stretch begins."""
        return np.flatnonzero(np.diff(self.stretch, prepend=-1))

    def where(self, is_kept: Mask) -> "Stretches":
        """Keep some of the stretches, and number them anew."""
        entries = is_kept[self.stretch]
        numbers = np.cumsum(is_kept, dtype=np.int32) - 1
        return Stretches(numbers[self.stretch[entries]], self.pair[entries], self.token[entries])

    def extended(self, positions: Ints) -> "Stretches":
        """Add to each stretch the next token, if its sequence has one."""
        is_last = np.diff(self.stretch, append=-1) != 0
        entries = np.arange(len(is_last)).repeat(1 + (is_last & (positions[self.token + 1] > 0)))
        is_added = np.diff(entries, prepend=-1) == 0
        return Stretches(self.stretch[entries], self.pair[entries], self.token[entries] + is_added)


class Differences:
    """Turns stretches of one block into their terms of the Hessian.

    Parameters
    ----------
    task : ChainTask
    places : ChainParts
        The place of each weight in the vector.
    common : int array of shape (n_common,)
        The features whose weights are left out of the rows. The dense ones are the last of them.
    block : ChainBlock
    paths : int array of shape (n_tokens, n_pairs, 2)
        The labels of pairs of paths through the block's first tokens.

    Attributes
    ----------
    positions : int array of shape (n_block_tokens + 1,)
        The position of each token in its sequence, and then a 0.
    """

    def __init__(
        self,
        task: ChainTask,
        places: ChainParts[Ints],
        common: Ints,
        block: ChainBlock,
        paths: Ints,
    ) -> None:
        self._task = task
        self._places = places
        self._common = common
        self._block = block
        self._paths = paths
        lengths = np.diff(block.offsets)
        self.positions = np.append(ranges(np.zeros_like(lengths), lengths), 0)

    def sample(self, stretches: Stretches, scales: Singles) -> HessianSample:
        """Return the sample whose rows are the stretches' differences, times `scales`."""
        layout = self._task.layout
        tokens, token_of_entry = np.unique(stretches.token, return_inverse=True)
        rare, inputs = _split_table(self._block.tokens, tokens, layout.states, self._common)
        rows = self._rows(stretches, scales, rare)
        if not len(self._common):
            return HessianSample(rows, np.zeros((0, 0)), np.zeros((0, 0)))

        # The sum of a stretch's inputs, and of its changes of label, stand for all its tokens.
        entries = scales[stretches.stretch], (stretches.stretch, token_of_entry)
        inputs = sparse.csr_array(entries, (len(scales), len(tokens))) @ inputs
        changes = np.zeros((len(scales), layout.n_labels), np.float32)
        labels = self._paths[stretches.token, stretches.pair]
        np.add.at(changes, (stretches.stretch[:, None], labels), _SIGNS)
        # Each change gets the length of a single one, root 2, times the length of its input.
        sizes = np.linalg.norm(inputs, axis=1) / np.linalg.norm(changes, axis=1).clip(1)
        changes *= np.sqrt(2) * sizes[:, None]

        products = [(table.T @ table).astype(float) for table in (inputs, changes)]
        return HessianSample(rows, *products)

    def _rows(self, stretches: Stretches, scales: Singles, rare: Listed) -> sparse.coo_array:
        """Return the differences of counts. A *cell* is an n-gram of labels, at its last token."""
        layout = self._task.layout
        rows, columns, values = [], [], []
        for length in range(1, layout.order + 2):
            # The kernel needs the cells in the order of their tokens. Each token has two.
            entries = np.flatnonzero(self.positions[stretches.token] >= length - 1)
            entries = entries[np.argsort(stretches.token[entries], kind="stable")]
            stretch, pair, token = (part[entries] for part in stretches)
            # The labels are the digits of the n-gram's code.
            digits = [self._paths[token - i, pair] * layout.n_labels**i for i in range(length)]
            codes = np.sum(digits, axis=0, dtype=np.int32).ravel()
            row_of_cell = stretch.repeat(2)
            factor_of_cell = np.outer(scales[stretch], _SIGNS).ravel()

            for cells, places, factors in self._terms(length, token.repeat(2), codes, rare):
                rows.append(row_of_cell.take(cells))
                columns.append(places)
                values.append(factors * factor_of_cell.take(cells))
            # Longer n-grams that hold a label of the stretch end up to one token later.
            stretches = stretches.extended(self.positions)
        indices = np.concatenate(rows), np.concatenate(columns)
        # A weight that is held at 0 must stay out of the sample, or a solver's step would move it.
        data = np.concatenate(values)
        data[np.isin(indices[1], self._task.unused, kind="table")] = 0
        return sparse.coo_array((data, indices), (len(scales), layout.size))

    def _terms(self, length: int, tokens: Ints, codes: Ints, rare: Listed) -> Iterator[Terms]:
        """Yield the weights that count in cells of one length, given their tokens and codes."""
        layout = self._task.layout
        places = self._places
        first_cell = offsets_of(np.bincount(tokens, minlength=len(self.positions)))

        def of_features(entries: Listed, pattern: Pattern) -> tuple[Ints, Ints, Floats]:
            return places_of_cells(*entries, first_cell, codes, pattern.indptr, pattern.labels)

        def of_labels(table: Ints) -> Terms:
            return np.arange(len(codes)), table.take(codes), 1

        if length == 1:
            yield of_features(self._block.tokens.listed, layout.states)
            yield of_features(rare, layout.states)
            yield of_labels(places.intercept)
            cells, in_context, factors = of_features(self._block.context, layout.context)
            yield cells, places.start[0] + in_context, factors
            return
        yield of_labels(places.transitions if length == 2 else places.triples)
        edge_values = self._block.edge_values
        if length == 2 and layout.edges and edge_values:
            indices = np.array([edge_values.rows, edge_values.indices], np.int32)
            entries = Listed(indices[0], indices[1], edge_values.data)
            cells, edges, factors = of_features(entries, layout.edges)
            yield cells, places.edges[edges], factors


def _split_table(
    features: TokenFeatures, tokens: Ints, pattern: Pattern, common: Ints
) -> tuple[Listed, Singles]:
    """Return the tabled entries of these tokens that are not common, and the common inputs."""
    tabled = features.tabled
    entries, indptr = take_ranges(tabled.indptr, tokens)
    owners = np.arange(len(tokens)).repeat(np.diff(indptr))
    columns = tabled.rows[entries] + np.int32(pattern.n_listed - 1)
    values = np.ones(len(entries)) if tabled.values is None else tabled.values[entries]

    inputs = np.zeros((len(tokens), len(common)), np.float32)
    inputs[:, len(common) - features.dense.shape[1] :] = features.dense_at(tokens)
    is_common = np.isin(columns, common, kind="table")
    inputs[owners[is_common], np.searchsorted(common, columns[is_common])] = values[is_common]

    is_rare = ~is_common
    rare = Listed(tokens[owners[is_rare]].astype(np.int32), columns[is_rare], values[is_rare])
    return rare, inputs
