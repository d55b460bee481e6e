"""What an estimator gets from a model file in the place of a value that `Tagger` does not need."""

from collections.abc import Callable


class Unread:
    """A value that is still bytes, until `read` returns it."""

    def __init__(self, read: Callable[[], object]) -> None:
        self.read = read
