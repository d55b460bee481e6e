"""The helper that sklearn-crfsuite has."""

from collections.abc import Iterable

from skcrf._data.ragged import Item


def flatten(y: Iterable[Iterable[Item]]) -> list[Item]:
    """Return the items of all sequences in one list."""
    return [item for sequence in y for item in sequence]
