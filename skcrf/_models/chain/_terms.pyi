from typing import TypeVar

from skcrf._models.weights import SparseRows
from skcrf.features._vectorizing import SequenceBatch

_Term = TypeVar("_Term", bound=tuple[str, float, float, float])

def contributions(
    batch: SequenceBatch,
    matrix: SparseRows,
    columns: list[int],
    names: list[str],
    kind: type[_Term],
) -> list[list[_Term]]: ...
