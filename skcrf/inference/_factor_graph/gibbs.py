"""Gibbs sampling: many chains at once, updating all the variables of one colour together."""

from math import ceil, nan

import numpy as np

from ..._memory import check_memory
from .constraints import allowed_entries, prune
from .model import Model, other_axes
from .results import Beliefs, Diagnostics, Options
from .stacks import Layout, Stack

N_CHAINS = 32
MIN_SWEEPS = 100  # fewer would not show whether the chains agree
MAX_R_HAT = 1.1


def marginals(model: Model, options: Options) -> tuple[Beliefs, Diagnostics]:
    draws, diagnostics = _run(model, options)

    def frequencies(scope: tuple[int, ...], table: np.ndarray) -> np.ndarray:
        cells = np.ravel_multi_index(tuple(draws[list(scope)]), table.shape).ravel()
        return np.bincount(cells, minlength=table.size).reshape(table.shape) / len(cells)

    variables = [frequencies((v,), scores) for v, scores in enumerate(model.unary)]
    return Beliefs(variables, [frequencies(*factor) for factor in model.factors], nan), diagnostics


def sample(model: Model, options: Options) -> tuple[np.ndarray, Diagnostics]:
    draws, diagnostics = _run(model, options)
    # Take the chains in turn, and sweeps as far apart as the run allows.
    sweeps = np.linspace(draws.shape[1] - 1, 0, ceil(options.n_samples / N_CHAINS)).round()
    chosen = draws[:, sweeps.astype(int)].reshape(len(draws), -1)
    return chosen[:, : options.n_samples].astype(np.intp), diagnostics


def _run(model: Model, options: Options) -> tuple[np.ndarray, Diagnostics]:
    """Return draws of shape (n_variables, n_sweeps, N_CHAINS)."""
    model, rng = prune(model), np.random.default_rng(options.random_state)
    states = np.repeat(_safe_states(model)[:, None], N_CHAINS, axis=1)
    n_sweeps = max(MIN_SWEEPS, ceil(options.n_samples / N_CHAINS))
    check_memory(16 * states.size * n_sweeps, "Gibbs sampling", "Lower n_samples.")
    draws = np.empty((len(states), n_sweeps, N_CHAINS), dtype=np.int32)
    layout = Layout(model)
    colours = layout.independent_sets()
    visits = np.zeros((len(layout.unary), N_CHAINS))
    for sweep in range(-options.burn_in - 1, n_sweeps):
        for members, stacks in colours:
            scores = _conditionals(layout, stacks, states)
            if sweep < -options.burn_in:  # scatter the chains, heeding only the constraints
                scores[scores > -np.inf] = 0
            states[members] = _draw(layout, scores, rng)[members]
        if sweep >= 0:
            draws[:, sweep] = states
            visits[layout.starts[:, None] + states, np.arange(N_CHAINS)] += 1

    # Gelman and Rubin, on the indicator of each state: R^2 = 1 + between / within.
    shares = visits / n_sweeps
    between, within = shares.var(axis=1), (shares * (1 - shares)).mean(axis=1)
    mixed = bool((between <= (MAX_R_HAT**2 - 1) * within).all())
    caveat = "did not converge: its chains disagree. Raise burn_in and n_samples."
    n_iter = options.burn_in + n_sweeps
    return draws, Diagnostics(converged=mixed, n_iter=n_iter, caveat=None if mixed else caveat)


def _conditionals(layout: Layout, stacks: list[Stack], states: np.ndarray) -> np.ndarray:
    scores = np.repeat(layout.unary[:, None], N_CHAINS, axis=1)
    for _, scopes, tables, slots in stacks:
        given = (np.arange(len(tables))[:, None], *states[scopes.T[:-1]])
        cells = slots[-1][:, None, :] * N_CHAINS + np.arange(N_CHAINS)[:, None]
        sums = np.bincount(cells.ravel(), tables[given].ravel(), scores.size)
        scores += sums.reshape(scores.shape)
    return scores


def _draw(layout: Layout, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a state per variable and chain: the largest score, after adding Gumbel noise."""
    noisy = scores + rng.gumbel(size=scores.shape)
    won = noisy == np.maximum.reduceat(noisy, layout.starts)[layout.owner]
    places = np.maximum.reduceat(won * np.arange(len(scores))[:, None], layout.starts)
    return places - layout.starts[:, None]


def _safe_states(model: Model) -> np.ndarray:
    """Find, for each variable, a state that it can always move to.

    Then all allowed assignments are connected through that one by single changes. Otherwise the
    chains could all be shut in one region, and agree on a wrong answer.
    """
    alive = [scores > -np.inf for scores in model.unary]
    safe = [mask.copy() for mask in alive]
    for f in model.hard:
        allowed = allowed_entries(model, f, alive)
        for axis, v in enumerate(model.factors[f].scope):
            always = allowed | ~allowed.any(axis, keepdims=True)
            safe[v] &= always.all(other_axes(axis, allowed.ndim))
    if not all(mask.any() for mask in safe):
        raise ValueError(
            "method='gibbs' changes one variable at a time, and the -inf entries of this graph may "
            "keep it from reaching every allowed assignment. Use 'junction_tree' or, for "
            "marginals, 'bp' or 'trw'."
        )
    return np.array([mask.argmax() for mask in safe])
