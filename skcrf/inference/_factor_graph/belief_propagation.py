"""Sum-product and max-product. On a forest the two exact passes replace the iteration."""

import numpy as np
from scipy.special import entr

from .constraints import Domains, allowed_entries, find_assignment, prune
from .exact import CliqueTree
from .messages import Messages, feasibility_caveat
from .model import Model, expectation, log_sum_exp, other_axes
from .results import Beliefs, Diagnostics, Options


def marginals(model: Model, options: Options) -> tuple[Beliefs, Diagnostics]:
    if model.is_forest():
        return CliqueTree(model).marginals(options)
    model = prune(model)
    doubt = feasibility_caveat(model)
    passing = Messages(model, np.ones(len(model.factors)))
    diagnostics = passing.run(log_sum_exp, options)
    single, joint = passing.softmax(passing.beliefs()), passing.factor_marginals()

    # Bethe: log Z ~ E[score] + sum of H(factor) - sum of (degree - 1) * H(variable)
    degree = np.array([len(factors) for factors in model.touching])[passing.owner]
    log_z = model.constant + expectation(single, passing.unary) - (degree - 1) @ entr(single)
    for stack, probabilities in zip(passing.stacks, joint, strict=True):
        log_z += expectation(probabilities, stack.tables) + entr(probabilities).sum()
    beliefs = Beliefs(passing.by_variable(single), passing.by_factor(joint), log_z)
    return beliefs, diagnostics._replace(caveat=doubt or diagnostics.caveat)


def decode(model: Model, options: Options) -> tuple[np.ndarray, Diagnostics]:
    if model.is_forest():
        return CliqueTree(model).map(options)
    model = prune(model)
    passing = Messages(model, np.ones(len(model.factors)))
    diagnostics = passing.run(np.max, options)
    joint = passing.by_factor(passing.factor_scores())
    single = passing.by_variable(np.where(passing.unary > -np.inf, passing.beliefs(), 0))
    incoming = passing.by_factor(zip(*messages, strict=True) for messages in passing.messages)

    def given_earlier_choices(v: int, alive: Domains) -> np.ndarray:
        """Recompute v's belief: maximizing each one alone would mix tied optima."""
        scores = model.unary[v].copy()
        for f in model.touching[v]:
            axis = model.factors[f].scope.index(v)
            table = np.where(allowed_entries(model, f, alive), joint[f], -np.inf)
            scores += table.max(other_axes(axis, table.ndim)) - (single[v] - incoming[f][axis])
        return scores

    states = find_assignment(model, given_earlier_choices)
    return states, diagnostics._replace(lower_bound=model.score(states))
