"""The Hessian of a chain's loss, estimated from pairs of random paths.

The Hessian of ``log Z`` is the covariance of the counts of the features, ``f(y)``. For two
independent paths ``y`` and ``z`` from the model::

    covariance = mean of outer(d, d) / 2,  where d = f(y) - f(z)

The two paths agree at most tokens, and differ over short *stretches*. Given the labels around them,
stretches are independent, so each gives a ``d`` of its own, with few entries. Scaled, these are the
rows of a sparse matrix ``D``, and the Hessian is about ``D.T @ D``.

With partial labels, the loss is flat between paths that both agree with the given labels. Stretches
of that kind are left out.

With class weights, a mistake at a heavy token is rare but counts for much, so a sample would either
miss it or be ruled by it. Instead, each token has its odds of a mistake multiplied by a *boost*,
and its weight divided by it. For rare mistakes that has about the same expectation, and far less
noise.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Protocol, Self

import numpy as np

from skcrf._models.chain.layout import ChainScorer
from skcrf._models.chain.losses import ChainExamples, Likelihood
from skcrf._models.chain.stretches import Differences, Stretches
from skcrf._models.chain.task import ChainTask
from skcrf._models.linear import Pattern
from skcrf._models.selection import Selection
from skcrf._models.summary import Summary
from skcrf._models.threads import interruptible
from skcrf._optimize.hessian import HessianSample, SampledHessian
from skcrf._optimize.problem import Problem, Result
from skcrf._utils.typing import Floats, Ints, Singles
from skcrf.inference import chain
from skcrf.inference.chain._training import steps_into

_LEAST_WORK = 400_000  # With fewer operations in a pass, a sample costs more than it saves.
_LARGEST_BLOCK = 2500  # Its factor takes 25 MB.
_TOKENS_PER_WEIGHT = 7  # The stretches have this many tokens in all, for each weight of the block.
_MOST_PAIRS = 32  # A model that is sure of its labels gives fewer tokens.
_MOST_DRAWN = 2**19  # This many tokens times pairs take 25 MB. One pair is always allowed.


class Shards(Protocol):
    """The parts of a loss, on threads or on a cluster."""

    def map(
        self, function: Callable[[Likelihood, Floats], Result], weights: Floats
    ) -> list[Result]: ...


@dataclass(frozen=True)
class HessianPlan:
    """How much of the Hessian to sample.

    Attributes
    ----------
    block_size : int
    density : float
        How many tokens the stretches are to have, for each token of the data.
    common : int array of shape (n_common,)
        The columns that have a value at so many tokens that they stay out of ``D``.
    common_places : int array of shape (n_common, n_labels)
        Where their weights are in the vector, or -1 if there is none.
    """

    block_size: int
    density: float
    common: Ints
    common_places: Ints

    @classmethod
    def of(
        cls, summary: Summary, selection: Selection, edges: Pattern | None, effort: int
    ) -> Self | None:
        """Return the plan, or None if the passes over the data are too cheap to repay one.

        `effort` is about how many times as many passes the solver needs as for a plain CRF.
        """
        pattern = selection.pattern
        n_dense = summary.counts.shape[0] - len(summary.duplicates)
        frequencies = selection.frequencies[: pattern.n_features - n_dense]
        # A dense entry takes half of the time of a sparse one, and all terms grow with the labels.
        n_entries = (frequencies.sum() + selection.frequencies.sum()) / 2
        n_terms = n_entries + summary.n_tokens * pattern.n_labels
        if edges is not None:  # An edge feature adds each of its weights at each of its tokens.
            n_terms += summary.counts.sum(axis=1) @ np.diff(edges.indptr) / 2
        work = n_terms * (1 + pattern.n_labels / 40)
        if not n_dense:  # More passes repay a larger block, but dense columns stay out of it.
            work *= effort
        # The block's factor takes the time of a few passes, and at most half of the spare memory.
        n_cells = min(work / 4, summary.spare_bytes / 8)
        block_size = min(int(np.sqrt(n_cells)), _LARGEST_BLOCK)

        # Frequent features count as dense if they are most of the data and overflow the block.
        frequent = np.flatnonzero(32 * frequencies > summary.n_tokens)
        frequent = frequent[frequent >= pattern.n_listed]
        is_most = 4 * frequencies[frequent].sum() > 3 * frequencies.sum()
        common = np.arange(len(frequencies), pattern.n_features)
        if is_most and np.diff(pattern.indptr)[frequent].sum() > block_size:
            common = np.r_[frequent, common]
        # The eigenvectors of the common inputs cost the cube of their number.
        if work < _LEAST_WORK or len(common) ** 3 > 100 * work:
            return None

        places = np.full((len(common), pattern.n_labels), -1)
        for row, feature in zip(places, common.tolist(), strict=True):
            slots = pattern.slots(feature)
            row[slots.labels] = slots.places
        return cls(block_size, _TOKENS_PER_WEIGHT * block_size / summary.n_tokens, common, places)

    def offered(self, problem: Problem, shards: Shards) -> Problem:
        """Return the problem with the Hessian of this loss, if a solver can use that."""
        # A weight that the sample misses has only its penalty to keep its steps short.
        penalty = problem.l2 if problem.l1 is None else problem.l2 + problem.l1
        is_penalized = penalty.max() >= 1e-2 * problem.sample_curvature
        # The weights of common inputs move all together, which would mix up an L1 penalty's zeros.
        mixes_zeros = problem.l1 is not None and len(self.common) > 0
        if mixes_zeros or not (is_penalized and problem.is_well_scaled):
            return problem

        def at(weights: Floats) -> HessianSample:
            by_shard = shards.map(partial(sample_hessian, self), weights)
            return HessianSample.sum(sample for samples in by_shard for sample in samples)

        return replace(problem, hessian=SampledHessian(at, self.block_size, self.common_places))


def sample_hessian(plan: HessianPlan, shard: Likelihood, weights: Floats) -> list[HessianSample]:
    """Return one shard's part of the sample, which is none if it has no tokens."""
    blocks = [examples for examples in shard.examples if len(examples.codes)]
    return [HessianSample.sum(_samples(plan, shard.task, blocks, weights))] if blocks else []


def _samples(
    plan: HessianPlan, task: ChainTask, blocks: list[ChainExamples], weights: Floats
) -> Iterator[HessianSample]:
    """Yield the sample of each block."""
    scorer = task.scorer(weights)
    places = task.layout.split(np.arange(task.layout.size, dtype=np.int32))
    rng = np.random.default_rng(0)  # The solver is to take the same steps in every run.

    # How often the last paths differed says how many pairs it takes. The first are only a trial.
    paths = _draw_pairs(task, scorer, blocks[0], 0.25, rng)
    for examples in interruptible(blocks):
        most_pairs = np.clip(_MOST_DRAWN / len(examples.codes), 1, _MOST_PAIRS)
        disagreement = np.mean(paths[:, :, 0] != paths[:, :, 1])
        n_pairs = plan.density / max(disagreement, plan.density / most_pairs)
        paths = _draw_pairs(task, scorer, examples, n_pairs, rng)
        differences = Differences(task, places, plan.common, examples.block, paths)
        kept = _kept_stretches(plan, task, examples, paths, differences.positions, rng)
        yield differences.sample(*kept)


def _kept_stretches(
    plan: HessianPlan,
    task: ChainTask,
    examples: ChainExamples,
    paths: Ints,
    positions: Ints,
    rng: np.random.Generator,
) -> tuple[Stretches, Singles]:
    """Return the stretches of a block that go into the sample, and the scale of each one's row."""
    stretches = Stretches.of(paths, positions, task.layout.order)
    _, pair, token = stretches
    firsts = stretches.firsts

    # If the paths differ more than was expected, some stretches are dropped at random.
    most_tokens = 1.5 * plan.density * len(examples.codes)
    share = most_tokens / max(len(token), most_tokens)
    is_kept = rng.random(len(firsts)) < share
    is_allowed = task.candidates[examples.codes[token, None], paths[token, pair]].all(axis=1)
    is_kept &= ~np.logical_and.reduceat(is_allowed, firsts)

    n_pairs = share * paths.size / 2 / len(examples.codes)
    weights = examples.token_weights
    if examples.heavy is not None:
        weights *= examples.heavy.ratios / examples.heavy.boosts
    weights = np.maximum.reduceat(weights[token], firsts)[is_kept]
    return stretches.where(is_kept), np.sqrt(weights / (2 * n_pairs), dtype=np.float32)


def _draw_pairs(
    task: ChainTask,
    scorer: ChainScorer,
    examples: ChainExamples,
    n_pairs: float,
    rng: np.random.Generator,
) -> Ints:
    """Return at least `n_pairs` pairs of paths, as labels of shape (n_tokens, n_pairs, 2).

    Less than one pair is a pair through the first sequences, which hold that share of the tokens.
    """
    unary, offsets, steps = scorer.lattice(examples.block)
    if examples.heavy is not None:
        unary -= np.log(examples.heavy.boosts)[:, None] * task.candidates[examples.codes]
    offsets = offsets[: 1 + np.searchsorted(offsets, min(n_pairs, 1) * offsets[-1])]
    n_tokens = offsets[-1]
    steps = steps_into(np.arange(n_tokens), steps)
    paths = chain.sample(unary[:n_tokens], offsets, steps, 2 * ceil(n_pairs), rng)
    return paths.reshape(n_tokens, ceil(n_pairs), 2)
