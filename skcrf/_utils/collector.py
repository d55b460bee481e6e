"""Keeping Python's collector of reference cycles away from work that makes none."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector in a block or a function, and then leave it as it was.

    Making many lists or tuples sets it off again and again, and each time it walks through those
    made so far. That can take longer than making them. Reference counts still free objects.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
