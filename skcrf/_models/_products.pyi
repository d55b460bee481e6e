from skcrf._utils.typing import Floats, Ints

def table_product(
    lanes: int,
    indptr: Ints,
    rows: Ints,
    values: Floats | None,
    table: Floats,
    cells: Floats,
    transposed: bool,
) -> None: ...
def fill_table(indptr: Ints, labels: Ints, weights: Floats, table: Floats) -> None: ...
def drain_table(indptr: Ints, labels: Ints, gradient: Floats, table: Floats) -> None: ...
def add_listed(
    tokens: Ints,
    features: Ints,
    values: Floats | None,
    indptr: Ints,
    labels: Ints,
    weights: Floats,
    scores: Floats,
) -> None: ...
def collect_listed(
    tokens: Ints,
    features: Ints,
    values: Floats | None,
    indptr: Ints,
    labels: Ints,
    gradient: Floats,
    residuals: Floats,
) -> None: ...
def add_rows(residuals: Floats, rows: Ints, sums: Floats) -> None: ...
def node_variances(nodes: Floats, weights: Floats) -> Floats: ...
def add_at_starts(scores: Floats, offsets: Ints, start: Floats) -> None: ...
