"""What the perceptron learns from: the best path's counts of features, less those of the truth."""

import numpy as np

from skcrf._models.chain.layout import ChainGradient
from skcrf._models.chain.losses import ChainExamples, less_given
from skcrf._models.chain.task import ChainTask
from skcrf._utils.typing import Floats
from skcrf.inference import chain


def mistakes(
    task: ChainTask, vector: Floats, examples: ChainExamples, margin: float
) -> tuple[float, Floats]:
    """Return the weighted number of wrong tokens, and that difference of counts.

    A true label counts as wrong unless it wins by `margin`.
    """
    block, codes, weights, _ = examples
    allowed = task.candidates[codes]
    lattice = task.scorer(vector).lattice(block)
    lattice.unary[:] -= margin * allowed
    predicted = chain.viterbi(*lattice).labels
    is_wrong = ~allowed[np.arange(len(codes)), predicted]
    gradient = ChainGradient(task.layout)
    if is_wrong.any():
        one_hot = np.eye(task.layout.n_labels, dtype=bool)
        if task.has_many_paths(codes):  # Aim at the best of the paths that agree with y.
            allowed = one_hot[chain.viterbi(*lattice.restricted(allowed)).labels]
        # The expected counts of a lattice with one path are that path's counts.
        flat = lattice.flattened()
        found = chain.expected_counts(*flat.restricted(one_hot[predicted]), weights=weights)
        gradient.add(block, less_given(found, flat, allowed, weights))
    n_wrong = examples.token_weights @ is_wrong
    return float(n_wrong), task.hold_unused(gradient.total())
