from skcrf._utils.typing import Floats, Ints

CHUNK: int

class History:
    unit: Floats
    diagonal: Floats
    rows: Ints
    def __init__(self, n_rows: int, size: int, is_rounded: bool) -> None: ...
    def store(
        self,
        row: int,
        weights: Floats,
        old_weights: Floats,
        gradient: Floats,
        old_gradient: Floats,
        only_moved: bool,
        start: int,
        stop: int,
    ) -> float: ...
    def changes_at(self, places: Ints) -> Floats: ...
    def project(self, gradient: Floats, start: int, stop: int) -> Floats: ...
    def precondition(
        self, gradient: Floats, amounts: Floats, scale: float, out: Floats, start: int, stop: int
    ) -> Floats: ...
    def correct(self, amounts: Floats, out: Floats, start: int, stop: int) -> float: ...
