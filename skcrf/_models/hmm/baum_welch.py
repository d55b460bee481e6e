"""Training with labels that are partly or wholly unknown, by expectation-maximization.

An iteration estimates the probabilities from counts, as `counting` does, and then takes the counts
that forward-backward expects under those. It never raises the objective::

    - sum over sequences of weight * log p(x, the paths that agree with y)
    - alpha * sum over states and categorical outcomes of log p(outcome | state)
    - transition_smoothing * sum over histories and states of q(state) * log p(state | history)

That holds only if each estimate is the exact optimum for its counts. So here ``q`` is counted once,
from the tokens whose label is known, and so are any `Pieces`. And a variance has a floor, where
`counting` adds to it.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import RandomState
from scipy.special import softmax

from skcrf._models.hmm.counting import Observations
from skcrf._models.hmm.emissions import Gaussians, one_hot
from skcrf._models.hmm.estimation import estimate_steps, grid_variance
from skcrf._models.hmm.model import MarkovModel
from skcrf._models.hmm.peaks import estimate_pieces
from skcrf._models.hmm.pieces import Pieces
from skcrf._models.hmm.scoring import GaussianScorer
from skcrf._models.trainer import Fitted, Run, Trainer
from skcrf._models.training_set import TrainingSet
from skcrf._optimize.problem import Iterate, Iterates
from skcrf._utils.memory import check_memory
from skcrf._utils.typing import Floats
from skcrf.inference.chain._training import counts_in_lanes

_STAYS = 9  # A start whose states last has this many steps that stay, for each one from q.


class BaumWelchRun(Run[MarkovModel]):
    """Baum-Welch from one start."""

    more_iterations = "Raise max_iter or tol."

    @property
    def attributes(self) -> dict[str, object]:
        # A density may exceed 1, so this objective may well be negative.
        return {"n_iter_": self.n_iter, "objective_": self.iterate.value}


class BaumWelchTrainer(Trainer[MarkovModel]):
    """It starts from the known labels if every state has some, and otherwise several times."""

    def __init__(self, observed: Observations, data: TrainingSet, rng: RandomState) -> None:
        n_tokens, n_numeric = observed.numbers.shape
        n_states = len(observed.classes)
        check_memory(
            8 * n_tokens * (8 * n_states + 4 * n_numeric),
            f"Baum-Welch on {n_tokens:,} tokens with {n_states:,} states and {n_numeric:,} numbers",
            "Use fewer sequences, states or numeric features.",
        )
        specification = observed.specification
        self._observed = observed
        self._rng = rng
        self._offsets = data.batch.offsets
        self._sequence_weights = data.weights
        self._results: list[Fitted[MarkovModel]] = []

        self._allowed = data.labels.candidates(observed.classes)[data.labels.codes]
        is_known = self._allowed.sum(axis=1) == 1
        self._known = self._allowed * (is_known * observed.weights)[:, None]  # as memberships
        self._has_examples = self._known.any(axis=0)
        self._all_have_examples = bool(self._has_examples.all())

        # These are log q for the first state, for pairs, and at second order for triples.
        frequencies = observed.steps(is_known, 0, np.full(n_states, -np.log(n_states)))
        is_known_pair = is_known & np.roll(is_known, 1) & (observed.positions >= 1)
        pairs = observed.steps(is_known_pair, 1, frequencies)
        self._priors = [frequencies, pairs]
        if specification.order == 2:
            self._priors.append(np.tile(pairs, (n_states, 1, 1)))

        # Measured from one of its own values, a feature loses no digits to its offset.
        self._origin = observed.numbers[[0]].toarray().T
        self._columns = observed.numbers.T.toarray(order="C") - self._origin
        shares = observed.weights / observed.weights.sum()
        self._variances = (self._columns - (self._columns @ shares)[:, None]) ** 2 @ shares
        # A constant feature gets a variance of 1, as it does in counting.
        by_grid = [grid_variance(column) if column.any() else 1 for column in self._columns]
        by_share = specification.var_smoothing * self._variances
        self._floors = np.maximum(by_grid, by_share).clip(1e-300, 1e300)

        # The features that have pieces score the same in every iteration, as do the labels given.
        self._pieces = Pieces.none(n_states)
        if self._all_have_examples:
            memberships = one_hot(observed.labels[is_known], observed.weights[is_known])
            self._pieces = estimate_pieces(
                observed.numbers[is_known], memberships, specification.alpha
            )
        self._is_gaussian = ~np.isin(np.arange(n_numeric), self._pieces.piece_features)
        self._fixed_scores = np.where(self._allowed, 0, -np.inf)
        values = np.where(self._is_gaussian, np.nan, observed.numbers.toarray())
        gaussians, _ = self._gaussians(self._known)
        GaussianScorer(gaussians, self._pieces).add(values, True, self._fixed_scores)

    def runs(self, earlier: MarkovModel | None) -> Iterator[Run[MarkovModel]]:
        for index in range(1 if self._all_have_examples else self._observed.specification.n_init):
            iterates = self._iterates(self._start(), self._first_steps(index))
            run = BaumWelchRun(iterates, lambda _: self._model)
            yield run
            self._results.append(run.fitted())

    def finish(self, last: Run[MarkovModel]) -> Fitted[MarkovModel]:
        objectives = np.array([result.attributes["objective_"] for result in self._results])
        model, attributes, _ = self._results[objectives.argmin()]
        return Fitted(model, {**attributes, "objectives_": objectives})

    def _first_steps(self, index: int) -> list[Floats]:
        """Return q, but for every other random start, steps that mostly stay in their state.

        Where the states' emissions overlap, even steps are a plateau that looks like convergence.
        """
        if self._all_have_examples or index % 2:
            return self._priors
        start, *later = self._priors
        stays = _STAYS * np.eye(len(start))
        return [start, *(estimate_steps(stays, prior, 1) for prior in later)]

    def _start(self) -> Floats:
        """Return the first memberships: a state's examples, or else some tokens that are alike."""
        weights = self._observed.weights
        # Each state also gets one average token. From one example alone it would never widen.
        average = self._allowed * (weights / weights.sum())[:, None]
        if self._all_have_examples:
            return average + self._known
        return average + np.where(self._has_examples, self._known, self._random_memberships())

    def _random_memberships(self) -> Floats:
        """Share the tokens out among the states.

        A state prefers those near a random one, and has a random liking for each indicator. If
        each token were dealt out by itself, all states would begin as the average, and stay so.
        """
        weights = self._observed.weights
        present = self._observed.indicators.present
        scores = present @ self._rng.normal(size=(present.shape[1], len(self._has_examples)))
        precisions = 1 / np.maximum(self._variances, self._floors)
        nearest = np.full(len(weights), 1e10)  # each token's distance from the centres so far
        for state, is_allowed in enumerate(self._allowed.T):
            # As in k-means++, a token far from the other centres is the likelier to be the next.
            chances = weights * is_allowed * nearest + 1e-300
            centre = self._rng.choice(len(weights), p=chances / chances.sum())
            distances = precisions @ (self._columns - self._columns[:, [centre]]) ** 2
            scores[:, state] -= distances
            nearest = np.minimum(nearest, distances)
        return softmax(np.where(self._allowed, scores, -np.inf), axis=1) * weights[:, None]

    def _iterates(self, memberships: Floats, steps: list[Floats]) -> Iterates:
        """Make `_model` better and better. It has converged when it gains `tol` a token or less."""
        observed = self._observed
        specification = observed.specification
        smoothing = specification.transition_smoothing
        present = observed.indicators.present
        first_tokens = np.flatnonzero(observed.positions == 0)
        least_gain = float(specification.tol * observed.weights.sum())
        previous = np.inf
        while True:
            categoricals = observed.indicators.estimate(memberships)
            gaussians, scores = self._gaussians(memberships)
            self._model = MarkovModel(
                observed.vocabulary,
                observed.classes,
                observed.is_numeric,
                categoricals,
                gaussians,
                self._pieces,
                observed.log_unseen,
                *steps,
            )

            unary = self._fixed_scores + scores
            if present.nnz:
                unary += present @ categoricals.gains + categoricals.log_absent.sum(axis=0)
            lattice = self._model.lattice(unary, self._offsets)
            counts = counts_in_lanes(*lattice, self._sequence_weights)
            log_prior = specification.alpha * (
                categoricals.log_present.sum() + categoricals.log_absent.sum()
            )
            for prior, table in zip(self._priors, steps, strict=True):
                log_prior += smoothing * np.vdot(np.exp(prior), table)
            objective = -float(self._sequence_weights @ counts.log_partition + log_prior)
            # The weights serve only a verbose fit, which counts them.
            yield Iterate(steps[1], objective, previous - objective <= least_gain)
            previous = objective

            memberships = counts.nodes
            ngrams = [memberships[first_tokens].sum(axis=0), counts.pairs]
            if counts.triples is not None:
                # A pair serves only the second token. Rounding could take its count below 0.
                ngrams[1] = np.maximum(counts.pairs - counts.triples.sum(axis=0), 0)
                ngrams.append(counts.triples)
            steps = [
                estimate_steps(n, prior, smoothing)
                for n, prior in zip(ngrams, self._priors, strict=True)
            ]

    def _gaussians(self, memberships: Floats) -> tuple[Gaussians, Floats]:
        """Estimate the Gaussians, and return them with the tokens' log densities under them.

        Both take the squared deviations from the new means, which are most of an iteration's work.
        """
        shares = memberships.T.copy()
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-300)  # A state may be unused.
        means = self._columns @ shares.T
        variances = np.empty_like(means)
        scores = np.empty_like(shares)
        squares = np.empty_like(self._columns)
        for state in range(len(shares)):
            np.subtract(self._columns, means[:, [state]], out=squares)
            squares *= squares
            variance = np.maximum(squares @ shares[state], self._floors)
            scores[state] = (-0.5 * self._is_gaussian / variance) @ squares
            scores[state] -= 0.5 * self._is_gaussian @ np.log(2 * np.pi * variance)
            variances[:, state] = variance
        return Gaussians(means + self._origin, variances), scores.T
