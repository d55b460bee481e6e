"""Warnings that point at the code which called skcrf."""

import inspect
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Raise a warning at the first caller outside skcrf, however deep within it this one is."""
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("skcrf."):
        level += 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)
