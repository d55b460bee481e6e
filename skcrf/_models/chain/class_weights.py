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
from skcrf._models._products import add_rows
from skcrf._models.chain.layout import Lattice
from skcrf._models.chain.specification import ClassWeight
from skcrf._models.chain.task import ChainTask
from skcrf._models.summary import Summary
from skcrf._utils.typing import Floats, Ints, Mask
from skcrf.inference.chain import ExpectedCounts
from skcrf.inference.chain._training import add_step_counts, steps_into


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
    short chain is such a stretch, and the steps from and to the labels beside it join the scores of
    its first and last token.

    Attributes
    ----------
    ratios : array of shape (n_tokens,)
        The class weight of each of the block's tokens, over w_0.
    tokens : int array of shape (n_positions,)
        The block's token at each position of the short chains.
    offsets : int array of shape (n_chains + 1,)
    weights : array of shape (n_chains,)
    positions, rows : int arrays of shape (n_additions,)
        Each of these positions gains that row of a table. The table has the steps from each label,
        then the steps to each label, and then what each code allows, for tokens that are not heavy.
    """

    ratios: Floats
    tokens: Ints
    offsets: Ints
    weights: Floats
    positions: Ints
    rows: Ints

    @property
    def boosts(self) -> Floats:
        """How many times as often a sample of the Hessian is to draw a mistake at each token."""
        # The whole ratio would make a likely mistake certain, so that both paths would share it.
        return (self.ratios / self.ratios.mean()) ** 0.75

    @classmethod
    def of(
        cls, task: ChainTask, codes: Ints, ratios: Floats, offsets: Ints, weights: Floats
    ) -> Self | None:
        """Return the short chains, or None if all `ratios` are 1."""
        levels = np.unique(ratios[ratios > 1])
        if not len(levels):
            return None
        # Triples and edge features need the tokens beside a stretch to be in its chain.
        margin = 0 if task.is_plain else task.layout.order
        sequence_of = np.repeat(np.arange(len(weights)), np.diff(offsets))
        is_ambiguous = task.is_ambiguous[codes]
        parts = []
        below = 1.0
        for level in levels:
            is_heavy = ratios >= level
            # A chain ends only beside tokens whose labels are given.
            tokens = np.flatnonzero(maximum_filter1d(is_heavy | is_ambiguous, 2 * margin + 1))
            # Adding the sequence's number makes a gap where one sequence ends and the next begins.
            is_first = np.diff(tokens + sequence_of[tokens], prepend=-2) > 1
            shares = (level - below) * weights[sequence_of[tokens[is_first]]]
            parts.append((tokens, is_first, is_heavy[tokens], shares))
            below = level
        tokens, is_first, is_heavy, shares = map(np.concatenate, zip(*parts, strict=True))
        firsts = np.flatnonzero(is_first)

        # A chain that is the same at several levels is kept once. The heavy tokens of a level are
        # among those of the level below, so the first token and their number tell the chains apart.
        n_heavy = np.add.reduceat(is_heavy, firsts, dtype=np.int64)
        keys = n_heavy * len(ratios) + tokens[firsts]
        _, kept, copies = np.unique(keys, return_index=True, return_inverse=True)
        has_heavy = n_heavy[kept] > 0
        positions, bounds = take_ranges(np.r_[firsts, len(tokens)], kept[has_heavy])
        totals = np.bincount(copies, shares)[has_heavy].astype(float)
        tokens = tokens[positions]

        # A neighbour counts if it lies outside the chain, but in the same sequence.
        is_first = is_first[positions]
        entered = np.flatnonzero(is_first & ~np.isin(tokens, offsets))
        left = np.flatnonzero(np.roll(is_first, -1) & ~np.isin(tokens + 1, offsets))
        given = np.flatnonzero(~is_heavy[positions])
        labels = task.label_of_code[codes]
        n_labels = task.layout.n_labels
        rows = np.r_[
            labels[tokens[entered] - 1],
            labels[tokens[left] + 1] + n_labels,
            codes[tokens[given]] + 2 * n_labels,
        ]
        return cls(ratios, tokens, bounds, totals, np.r_[entered, left, given], rows)

    def lattice(self, whole: Lattice, candidates: Mask) -> Lattice:
        """Return the short chains' part of their block's lattice, with only heavy tokens free."""
        unary = whole.unary.take(self.tokens, axis=0)
        steps = steps_into(self.tokens, whole.transitions)
        parts = steps.pairs, steps.pairs.T, np.where(candidates, 0, -np.inf)
        table = np.concatenate(parts, dtype=unary.dtype)
        add_rows(table.take(self.rows, axis=0), self.positions, unary)
        return Lattice(unary, self.offsets, steps)

    def add_counts(self, own: ExpectedCounts, whole: ExpectedCounts, n_codes: int) -> None:
        """The transpose of `lattice`: add the short chains' counts to those of their block."""
        n = len(whole.pairs)
        table = np.zeros((2 * n + n_codes, n), own.nodes.dtype)
        add_rows(own.nodes.take(self.positions, axis=0), self.rows, table)
        whole.pairs[:] += table[:n] + table[n : 2 * n].T
        add_rows(own.nodes, self.tokens, whole.nodes)
        add_step_counts(whole, own)
