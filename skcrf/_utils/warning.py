"""Warnings that point at the code which called skcrf."""

import inspect
import warnings

_LIBRARIES = "skcrf.", "sklearn.", "joblib."


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Raise a warning at the first caller that is neither skcrf nor what runs its estimators."""
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        level += 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)
