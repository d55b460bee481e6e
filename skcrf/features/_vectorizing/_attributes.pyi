from collections.abc import Iterable

from skcrf.features._vectorizing._buffers import CsrBuilder
from skcrf.features._vectorizing._name_table import NameTable

class Flattener:
    rows: CsrBuilder
    zeros: CsrBuilder
    dicts: list[dict[bytes, float]]
    n_tokens: int
    def __init__(
        self, table: NameTable | None, learning: bool = False, keeps_zeros: bool = False
    ) -> None: ...
    def walk(self, tokens: Iterable[object]) -> None: ...
