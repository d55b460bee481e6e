"""What a number of folds means, for every estimator that takes ``cv``."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold

from skcrf._utils.typing import Ints

# One recording is cut into this many pieces for each fold, which are dealt to the folds in turn.
# With one piece each, a label that runs in one stretch would be held out all at once.
PIECES_PER_FOLD = 10


def dealt_folds(n_pieces: int, n_folds: int) -> list[tuple[Ints, Ints]]:
    """Deal pieces to the folds in turn. Return those that each trains on, and those it tests."""
    pieces = np.arange(n_pieces)
    tests = [pieces[fold::n_folds] for fold in range(min(n_folds, n_pieces))]
    return [(np.delete(pieces, test), test) for test in tests]


def group_splitter(n_folds: int, groups: ArrayLike | None) -> GroupKFold | None:
    """Return folds that keep each group whole, or None unless there are two groups to part."""
    n_groups = 0 if groups is None else len(np.unique(groups))
    return GroupKFold(min(n_folds, n_groups)) if n_groups > 1 else None
