import numpy as np
from numpy.typing import NDArray

class Entries:
    longest: int
    def __init__(self, text: NDArray[np.uint8]) -> None: ...
    def marks(self, words: list[bytes]) -> tuple[str, ...]: ...
