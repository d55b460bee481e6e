import numpy as np

from skcrf._utils.typing import Floats, Ints
from skcrf.inference.factor_graph.triangulation import Triangulation

class Passes:
    def __init__(
        self,
        lanes: int,
        tables: tuple[Ints, Ints, Ints, Ints, Floats],
        states: Ints,
        factors: Ints,
        tree: Triangulation,
    ) -> None: ...
    def log_partition(self) -> float: ...
    def count_each(
        self,
        parts: Ints,
        weights: Floats,
        counts: Floats,
        places: Ints | None = None,
        by_variable: bool = False,
    ) -> Floats: ...
    def decode_each(self, parts: Ints, states: Ints) -> float: ...
    def sample(self, states: Ints, rng: np.random.Generator) -> float: ...
