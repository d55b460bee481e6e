"""A stand-in for the inverse Hessian, built from a `HessianSample`.

Most of a CRF's curvature lies between a few thousand weights: those of frequent features, which
occur together. So the weights fall into three parts, and what couples the parts is ignored.

1. The *stiffest* weights, whose curvature ``h`` is largest beside their penalty's, get the Cholesky
   factor of their part of ``D.T @ D``.
2. The weights of *common* inputs, such as the columns of an array, are too many for that. Their
   Hessian is about a Kronecker product, which the eigenvectors of its two factors make diagonal.
3. Every other weight gets a number. A rare feature is seldom alone at its token, and a step moves
   all of them at once, so its number allows for the others in its rows of ``D``.

The loss's curvature counts only in part, since it falls as the fit goes on, while the penalty's
stays. Any positive shares lead to the same optimum, and the number of iterations changes little if
they are doubled or halved.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from skcrf._optimize._gram import add_gram
from skcrf._optimize.hessian import HessianSample, SampledHessian
from skcrf._optimize.problem import Problem
from skcrf._utils.typing import Floats, Ints, Mask, Singles

# These are the shares of the loss's curvature that count: in the first two parts, and in the third
# of a weight's own and of that of the others in its rows.
_BLOCK_SHARE = 0.05
_OWN_SHARE = 0.1
_OTHERS_SHARE = 0.008


class _Kronecker(NamedTuple):
    """About the inverse of ``floor + kron(A, B)``, for a table of weights by input and label."""

    cells: Ints  # These cells of the flat table have a weight.
    input_axes: Floats  # the eigenvectors of A
    label_axes: Floats  # the eigenvectors of B
    inverses: Floats  # (n_inputs, n_labels)

    @classmethod
    def of(cls, sample: HessianSample, cells: Ints, floor: float) -> Self:
        input_sizes, input_axes = np.linalg.eigh(sample.inputs)
        label_sizes, label_axes = np.linalg.eigh(sample.labels / (np.trace(sample.inputs) or 1))
        stiffness = np.outer(input_sizes, label_sizes).clip(0) / floor
        # The product is only a rough fit, so it is not undone in full.
        inverses = (1 + 4 * _BLOCK_SHARE * stiffness) ** -0.8 / floor
        return cls(cells, input_axes, label_axes, inverses)

    def solve(self, vector: Floats) -> Floats:
        table = np.zeros(self.inverses.shape)
        table.ravel()[self.cells] = vector
        table = self.inverses * (self.input_axes.T @ table @ self.label_axes)
        return (self.input_axes @ table @ self.label_axes.T).take(self.cells)


class Block(NamedTuple):
    """The first two parts. `places` has the stiffest weights, and then those of common inputs."""

    places: Ints
    factor: Singles
    common: _Kronecker

    def solve(self, vector: Floats) -> Floats:
        """Apply the inverse to the entries of a gradient at `places`."""
        stiffest, common = np.split(vector, [len(self.factor)])
        if len(stiffest):
            half = blas.strsv(self.factor, stiffest, trans=1)
            stiffest = blas.strsv(self.factor, half)
        return np.concatenate([stiffest, self.common.solve(common)])


def block_preconditioner(
    problem: Problem, hessian: SampledHessian, weights: Floats
) -> tuple[Floats, Block]:
    """Return a number for every weight, and the block that replaces some of the numbers."""
    sample = hessian.at(weights)

    # The floor is the penalty's curvature. Of an L1 penalty, that is its turn of slope at 0.
    floor = 2 * problem.l2
    is_moving = np.ones(len(weights), bool)
    if problem.l1 is not None:
        floor += 2 * problem.l1
        is_moving = (weights != 0) | (problem.l1 == 0)
    floor[floor <= 0] = 1e-2 * floor.max()
    # Many duplicates make a penalty so slight that the sample's gaps would allow huge steps.
    floor = floor.clip(1e-3 * problem.sample_curvature)

    stiffest, diagonal = _divided(sample.rows, floor, is_moving, hessian.block_size)

    # A ridge makes up for the noise of the sample. Under an L1 penalty it is higher, since a long
    # step in which weights cancel each other is spoiled when one of them stops at zero.
    ridge = 1e-3 if problem.l1 is None else 2e-2
    factor = _cholesky(_columns(sample.rows, stiffest), floor[stiffest], ridge)

    cells = np.flatnonzero(hessian.common_places >= 0)
    common_places = hessian.common_places.take(cells)
    common = _Kronecker.of(sample, cells, floor[common_places].max(initial=floor.min()))
    return diagonal, Block(np.r_[stiffest, common_places], factor, common)


def _divided(
    rows: sparse.coo_array, floor: Floats, is_moving: Mask, block_size: int
) -> tuple[Ints, Floats]:
    """Return the places of the stiffest weights, and the numbers of the third part."""
    entries = sparse.coo_array((rows.data**2, (rows.row, rows.col)), rows.shape)
    stiffness = np.ones(rows.shape[0], np.float32) @ entries
    stiffness /= floor
    stiffest = np.flatnonzero(is_moving & (stiffness > 1))
    if (n_over := len(stiffest) - block_size) > 0:
        stiffest = np.sort(stiffest[np.argpartition(stiffness[stiffest], n_over)[n_over:]])

    # A row's stiffness among the weights of the third part counts for each weight that it holds.
    own = 1 + _OWN_SHARE * stiffness
    freedom = np.divide(is_moving, floor * own, dtype=np.float32)
    freedom[stiffest] = 0
    row_stiffness = np.atleast_1d(entries @ freedom)  # For one row, SciPy gives a scalar.
    entries.data[:] = 1
    return stiffest, 1 / (floor * (own + _OTHERS_SHARE * (row_stiffness @ entries)))


def _columns(rows: sparse.coo_array, places: Ints) -> sparse.csc_array:
    """Return ``rows[:, places]``."""
    column_of = np.full(rows.shape[1], -1, np.int32)
    column_of[places] = np.arange(len(places))
    columns = column_of.take(rows.col)
    kept = np.flatnonzero(columns >= 0)
    entries = rows.data[kept], (rows.row[kept], columns[kept])
    return sparse.csc_array(entries, (rows.shape[0], len(places)))


def _cholesky(by_column: sparse.csc_array, floor: Floats, ridge: float) -> Singles:
    """Return the upper factor of the block, in single precision."""
    size = len(floor)
    block = np.zeros((size, size), np.float32)
    by_row = by_column.tocsr()
    # A row costs the square of its entries, so BLAS is faster on long ones, zeros and all.
    is_long = np.diff(by_row.indptr) > size / 6
    if is_long.any():
        long_rows = by_row[np.flatnonzero(is_long)].toarray()
        blas.ssyrk(1, long_rows.T, c=block.T, overwrite_c=True)
        by_row = by_row[np.flatnonzero(~is_long)]
    add_gram(by_row, by_row.tocsc(), block)

    block *= _BLOCK_SHARE
    diagonal = floor + (1 + ridge) * block.diagonal()
    np.fill_diagonal(block, diagonal)
    if not size:
        return block
    factor, has_failed = lapack.spotrf(block.T, overwrite_a=True, clean=False)
    # Rounding could outweigh the ridge only in the worst case, and a diagonal still leads downhill.
    return np.diag(np.sqrt(diagonal, dtype=np.float32)).T if has_failed else factor
