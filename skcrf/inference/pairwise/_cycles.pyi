from skcrf._utils.typing import Ints, Mask
from skcrf.inference.pairwise import Schedule
from skcrf.inference.pairwise.core import Core

class Cycles:
    def __init__(self, layout: Core, schedule: Schedule) -> None: ...
    def settle(self, is_chosen: Mask, sweeps_left: Ints, has_converged: Mask) -> None: ...
