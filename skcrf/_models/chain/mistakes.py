"""What the perceptron learns from: the best path's counts of features, less those of the truth."""

import numpy as np

from skcrf._models.chain.layout import ChainGradient
from skcrf._models.chain.losses import ChainExamples
from skcrf._models.chain.task import ChainTask
from skcrf._utils.typing import Floats
from skcrf.inference import chain
from skcrf.inference.chain._lanes import subtract_paths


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
        truth = task.label_of_code[codes]
        if task.has_many_paths(codes):  # Aim at the best of the paths that agree with y.
            truth = chain.viterbi(*lattice.restricted(allowed)).labels
        counts = lattice.path_counts(predicted, weights)
        subtract_paths(*lattice, truth, weights, counts)
        gradient.add(block, counts)
    n_wrong = examples.token_weights @ is_wrong
    return float(n_wrong), task.hold_unused(gradient.total())
