from skcrf._data.sparse import CompressedRows
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.chain import ExpectedCounts, Transitions

def forward_backward(
    unary: Floats,
    offsets: Ints,
    by_length: Ints,
    tables: Floats,
    table_shift: float,
    weights: Floats,
    edge_features: CompressedRows | None,
    edge_weights: CompressedRows | None,
    log_partition: Floats,
    nodes: Floats,
    outer: Floats,
    edge_counts: Floats | None,
) -> bool: ...
def subtract_paths(
    unary: Floats,
    offsets: Ints,
    steps: Transitions,
    labels: Ints,
    weights: Floats,
    counts: ExpectedCounts,
) -> None: ...
