from skcrf._utils.typing import Floats, Ints

def add_densities(
    values: Floats,
    first_piece: Ints,
    bounds: Floats,
    gaussians: Floats,
    is_joint: bool,
    scores: Floats,
) -> None: ...
