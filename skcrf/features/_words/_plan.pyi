from collections.abc import Sequence

class Plan:
    names: tuple[str, ...]
    def __init__(
        self,
        names: tuple[str, ...],
        templates: Sequence[Sequence[tuple[int, int]]],
        n_bags: int,
        widths: Sequence[int],
        window: int,
        n_prefixes: int,
        n_suffixes: int,
    ) -> None: ...
    def attributes(self, column: int, word: str) -> tuple[str, ...]: ...
