"""Recognizing a user's sparse matrix, and checking it for the kernels, which trust it."""

import sys
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeGuard

from skcrf._utils.typing import Floats, Ints, Table

if TYPE_CHECKING:
    from scipy import sparse

SparseMatrix: TypeAlias = "sparse.sparray | sparse.spmatrix"


class CompressedRows(Table, Protocol):
    """A matrix in the CSR format, which need not be SciPy's."""

    @property
    def indptr(self) -> Ints: ...
    @property
    def indices(self) -> Ints: ...
    @property
    def data(self) -> Floats: ...


def is_sparse(value: object) -> TypeGuard[SparseMatrix]:
    """Tell a sparse matrix without importing SciPy: none can exist before it is imported."""
    # Another thread may be half way through the import.
    issparse = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return issparse is not None and issparse(value)


def check_sparse(matrix: object, name: str) -> None:
    """Refuse a sparse matrix, which the error calls `name`, if it is damaged. Pass all else."""
    if is_sparse(matrix) and (damage := damage_as(matrix.format, matrix)):
        raise ValueError(f"{name} {damage}")


def damage_as(form: str, matrix: SparseMatrix) -> str | None:
    """Return the end of a sentence that says what is wrong with a matrix, if anything.

    It may be any object that should have the parts of SciPy's format `form`.
    """
    try:  # A part may be any object at all.
        _check_parts(form, matrix)
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        return f"is not a valid sparse matrix: {error}. Build it again from its entries."
    return None


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def _check_range(indices: Ints, what: str, stop: int, start: int = 0) -> None:
    _require(indices.ndim == 1 and indices.dtype.kind in "iu", f"its {what} are not flat integers")
    if indices.size:
        least = int(indices.min())
        most = int(indices.max())
        if least < start or most >= stop:
            raise ValueError(f"its {what} run from {least} to {most}, outside [{start}, {stop})")


def _check_parts(form: str, matrix: SparseMatrix) -> None:
    """SciPy checks a matrix as it builds one in the COO format, once it is safe to convert."""
    if form in ("csr", "csc", "bsr"):
        _check_compressed(form, matrix)
    elif form == "lil":
        lengths = list(map(len, matrix.rows))
        agree = len(lengths) == matrix.shape[0] and lengths == list(map(len, matrix.data))
        _require(agree, "its rows and its data differ in length")
        _check_compressed("csr", matrix.tocsr())
    else:
        if form == "dia":  # A diagonal may lie outside the matrix, but not overflow an index.
            reach = max(2**30, *matrix.shape)
            _check_range(matrix.offsets, "offsets", reach, -reach)
        matrix.copy().tocoo()


def _check_compressed(form: str, matrix: SparseMatrix) -> None:
    """Check CSR, CSC or BSR. `indptr` runs along the major axis, and `indices` along the minor."""
    # SciPy's check_format changes the matrix, and skips indptr if there are no entries.
    shape = (1, *matrix.shape)[-2:]  # A 1-D array is stored as one row.
    n_major, n_minor = reversed(shape) if form == "csc" else shape
    _require(matrix.data.ndim == (3 if form == "bsr" else 1), "its data has the wrong shape")
    if form == "bsr":  # Its indices count blocks.
        height, width = matrix.data.shape[1:]
        is_tiled = height and width and n_major % height == 0 and n_minor % width == 0
        _require(is_tiled, "its blocks do not tile it")
        n_major //= height
        n_minor //= width
    indptr = matrix.indptr
    n_entries = len(matrix.indices)
    _require(n_entries == len(matrix.data), "its indices and its data differ in length")
    _require(indptr.shape == (n_major + 1,), f"its indptr does not have {n_major + 1} entries")
    _check_range(indptr, "indptr entries", n_entries + 1)
    _require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), "its indptr must rise from 0")
    _check_range(matrix.indices[: indptr[-1]], "indices", n_minor)
