"""The steps of a Pipeline, found without importing scikit-learn."""

from typing import TypeVar

Step = TypeVar("Step")


def flat_steps(estimator: Step) -> list[Step]:
    """Return the steps of a Pipeline and of those within it, or else `estimator` alone.

    The steps "passthrough" and None do nothing, and are left out.
    """
    steps = getattr(estimator, "steps", None)
    if not isinstance(steps, list | tuple):  # Another estimator may have a number of steps.
        return [estimator]
    return [
        inner for _, step in steps if not isinstance(step, str | None) for inner in flat_steps(step)
    ]
