from collections.abc import Callable
from typing import TypeVar

_Entry = TypeVar("_Entry")

def label_codes(
    labels: list[_Entry],
    code_of: dict[object, int],
    types: set[type],
    check: Callable[[_Entry, int], int],
) -> bytearray: ...
