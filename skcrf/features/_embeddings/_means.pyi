import numpy as np
from numpy.typing import NDArray

def mean_rows(table: NDArray[np.float32], groups: list[list[int]]) -> NDArray[np.float32]: ...
