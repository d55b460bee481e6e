from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

def packed(entries: Iterable[bytes]) -> NDArray[np.uint8]: ...

class Entries:
    longest: int
    def __init__(self, text: NDArray[np.uint8]) -> None: ...
    def match_lengths(self, words: list[bytes]) -> tuple[list[int], list[int], list[int]]: ...
