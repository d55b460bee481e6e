from skcrf._utils.typing import Mask
from skcrf.inference.pairwise import Schedule
from skcrf.inference.pairwise._messages import Messages
from skcrf.inference.pairwise.graphs import Graphs

class Cycles:
    def __init__(self, lanes: int, graphs: Graphs, batch: Messages) -> None: ...
    def settle(self, schedule: Schedule, has_converged: Mask) -> None: ...
