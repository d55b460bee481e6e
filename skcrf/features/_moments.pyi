from skcrf._utils.typing import Floats, Ints

def window_moments(
    numbers: Floats, firsts: Ints, stops: Ints, blank: Floats
) -> tuple[Floats, Floats]: ...
