import numpy as np
from numpy.typing import DTypeLike, NDArray

from skcrf._utils.typing import Floats

class Buffer:
    def array(self, dtype: DTypeLike) -> np.ndarray: ...

class CsrBuilder:
    def arrays(self) -> tuple[NDArray[np.int64], NDArray[np.int32], Floats | None]: ...
    def truncate(self, n_rows: int) -> None: ...
