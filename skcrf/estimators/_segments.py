"""Which stretches of labels are spans."""

from itertools import pairwise
from typing import Any

import numpy as np

from .._ragged import Ints
from .._spans import continues, parse_tags


class Segmentation:
    """Spans as tags such as ``B-LOC`` mark them, or else as runs of one label other than "O"."""

    def __init__(self, classes: list[Any]) -> None:
        names = [label for label in classes if isinstance(label, str)]
        is_bare = {"B", "I"} <= set(names) <= set("BILUESO")
        if is_bare or any(name.startswith(("B-", "I-", "U-", "S-")) for name in names):
            tags = parse_tags(classes, "classes_")
            self.types: list[Any] = [tag.type for tag in tags]
            self.joins = np.array([[continues(a, b) for b in tags] for a in tags])
        else:
            self.types, self.joins = classes, np.eye(len(classes), dtype=bool)
        self._is_inside = np.array([label != "O" for label in classes])
        self._alike = np.array([[a == b for b in self.types] for a in self.types]) & self._is_inside

    def spans(self, path: Ints) -> list[tuple[int, int, Any]]:
        """Return the start and stop of each span, and the labels that open one of its type."""
        bounds = [0, *(np.flatnonzero(~self.joins[path[:-1], path[1:]]) + 1).tolist(), len(path)]
        return [
            (start, stop, self._alike[path[start]])
            for start, stop in pairwise(bounds)
            if start < stop and self._is_inside[path[start]]
        ]
