"""Class weights, as extra terms of a chain's likelihood.

With the distinct weights w_0 < w_1 < ..., and H_k the tokens whose label weighs w_k or more,

    loss = -w_0 log p(y | x) - sum_k (w_k - w_{k-1}) log p(y on H_k | y elsewhere, x).

So each label is counted as often as it weighs, and every term is convex. For sequences of one
token this is weighted logistic regression. (Scaling the scores instead would compound along a
sequence, until whole sentences took a heavy label.)
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import maximum_filter1d

from skcrf._data.ragged import take_ranges
from skcrf._models.chain.layout import Lattice
from skcrf._models.chain.specification import ClassWeight
from skcrf._models.summary import Summary
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.inference.chain._training import steps_into


def code_weights(class_weight: ClassWeight, summary: Summary) -> Floats:
    """Return the class weight of each code: the least among its candidate labels."""
    classes = summary.classes
    candidates = summary.candidates
    if isinstance(class_weight, str):  # It is "balanced".
        # A token with a set of labels counts in equal parts for each, and one with ANY for none.
        is_known = ~candidates.all(axis=1)
        counts = (summary.totals * is_known / np.maximum(candidates.sum(axis=1), 1)) @ candidates
        weights = np.divide(counts.mean(), counts, out=np.ones(len(classes)), where=counts > 0)
    else:
        unknown = [label for label in class_weight if label not in classes]
        if unknown and any(label not in class_weight for label in classes):
            raise ValueError(
                f"class_weight has the label {unknown[0]!r}, which is not in y. Correct it or, "
                "if only this fold lacks it, give a weight for every label."
            )
        weights = np.array([class_weight.get(label, 1) for label in classes], dtype=float)
    return np.where(candidates, weights, weights.max()).min(axis=1)


class HeavyStretches(NamedTuple):
    """The terms for k >= 1 in one block, as short chains.

    Given the labels around them, stretches of heavy tokens are independent of all the rest. So each
    short chain is such a stretch, with the tokens on each side that it depends on.

    Attributes
    ----------
    tokens : int array of shape (n_positions,)
        The block's token at each position of the short chains.
    offsets : int array of shape (n_chains + 1,)
    is_heavy : bool array of shape (n_positions,)
    weights : array of shape (n_chains,)
    """

    tokens: Ints
    offsets: Ints
    is_heavy: Mask
    weights: Floats

    @classmethod
    def of(
        cls,
        ratios: Floats,
        is_ambiguous: Mask,
        offsets: Ints,
        weights: Floats,
        order: int,
    ) -> Self | None:
        """`ratios` is each token's class weight over w_0. Returns None if all are 1."""
        sequence_of = np.repeat(np.arange(len(weights)), np.diff(offsets))
        parts = []
        below = 1.0
        for level in np.unique(ratios[ratios > 1]):
            is_heavy = ratios >= level
            # A chain ends only at `order` tokens whose labels are given.
            tokens = np.flatnonzero(maximum_filter1d(is_heavy | is_ambiguous, 2 * order + 1))
            # Adding the sequence's number makes a gap where one sequence ends and the next begins.
            is_first = np.diff(tokens + sequence_of[tokens], prepend=-2) > 1
            shares = (level - below) * weights[sequence_of[tokens[is_first]]]
            parts.append((tokens, is_first, is_heavy[tokens], shares))
            below = level
        if not parts:
            return None
        tokens, is_first, is_heavy, shares = map(np.concatenate, zip(*parts, strict=True))
        firsts = np.flatnonzero(is_first)

        # A chain that is the same at several levels is kept once. The heavy tokens of a level are
        # among those of the level below, so the first token and their number tell the chains apart.
        n_heavy = np.add.reduceat(is_heavy, firsts, dtype=np.int64)
        keys = n_heavy * len(ratios) + tokens[firsts]
        _, kept, copies = np.unique(keys, return_index=True, return_inverse=True)
        has_heavy = n_heavy[kept] > 0
        positions, offsets = take_ranges(np.r_[firsts, len(tokens)], kept[has_heavy])
        totals = np.bincount(copies, shares)[has_heavy].astype(float)
        return cls(tokens[positions], offsets, is_heavy[positions], totals)

    def lattice(self, whole: Lattice, given: Mask) -> Lattice:
        """Return the short chains' part of their block's lattice. Only heavy tokens are free there.

        `given`, of shape (n_positions, n_labels), has the labels that y allows.
        """
        unary = whole.unary.take(self.tokens, axis=0)
        steps = steps_into(self.tokens, whole.transitions)
        return Lattice(unary, self.offsets, steps).restricted(given | self.is_heavy[:, None])
