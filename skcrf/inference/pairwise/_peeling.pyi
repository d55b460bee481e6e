from skcrf._utils.typing import Ints, Mask
from skcrf.inference.pairwise.graphs import Graphs

def peel(graphs: Graphs, is_member: Mask) -> tuple[Ints, Ints, Ints]: ...
