"""The probability of a token's features given its label, as in naive Bayes::

    log p(token | label) = sum over the variables v of log p(the token's value of v | label)

A variable is categorical or Gaussian. A missing value is summed or integrated out, which leaves out
its term. `scoring` works these sums out.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from skcrf._data.ragged import row_slices
from skcrf._models.hmm.pieces import Pieces
from skcrf._models.weights import SparseRows
from skcrf._saving.state import checked_array, checked_weights
from skcrf._utils.typing import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK_CELLS = 2**18  # the most numbers in a dense working array


class Categoricals(NamedTuple):
    """Variables whose outcomes are indicator features, of which a token has one or none.

    A variable with one feature is a Bernoulli variable.
    """

    variables: Ints  # (n_features,): the variable that each feature is an outcome of
    log_present: Floats  # (n_features, n_labels)
    log_absent: Floats  # (n_variables, n_labels): 0 if absence is not an outcome

    @property
    def gains(self) -> Floats:
        """What each feature adds to a log probability, compared with its variable's absence."""
        return self.log_present - self.log_absent[self.variables]

    def draw(self, labels: Ints, rng: np.random.Generator) -> SparseRows:
        """Draw the features of a token for each of `labels`.

        The probabilities of all features are laid end to end on a line, sorted by variable. For
        each variable, a point is drawn from the unit interval at which its features start. It
        falls on one of them, or beyond the last, and then the variable is absent.
        """
        features = np.argsort(self.variables, kind="stable")
        starts = np.flatnonzero(np.diff(self.variables[features], prepend=-1))
        stops = np.append(starts, len(features))[1:]
        rows = [labels[:0]]
        columns = [labels[:0]]
        for label in np.unique(labels):
            line = np.r_[0, np.exp(self.log_present[features, label]).cumsum()]
            tokens = np.flatnonzero(labels == label)
            for block in row_slices(len(tokens), len(starts), BLOCK_CELLS):
                points = line[starts] + rng.random((len(tokens[block]), len(starts)))
                drawn = line.searchsorted(points, side="right") - 1
                is_present = drawn < stops
                rows.append(tokens[block][np.nonzero(is_present)[0]])
                columns.append(features[drawn[is_present]])
        ones = np.ones(sum(map(len, rows)))
        shape = len(labels), len(features)
        return SparseRows.of_entries(np.concatenate(rows), np.concatenate(columns), ones, shape)

    @classmethod
    def from_state(cls, state: Mapping[str, object], n_features: int, n_labels: int) -> Self:
        variables = checked_array(
            state, "variables", np.int64, (n_features,), low=0, high=n_features
        )
        n_variables = int(variables.max(initial=-1)) + 1
        return cls(
            variables,
            checked_weights(state, "log_present", (n_features, n_labels), may_forbid=True),
            checked_weights(state, "log_absent", (n_variables, n_labels)),
        )


class Gaussians(NamedTuple):
    """Independent normal variables. For a feature that has `Pieces`, those take their place."""

    means: Floats  # (n_features, n_labels)
    variances: Floats  # (n_features, n_labels)

    def draw(self, labels: Ints, pieces: Pieces, rng: np.random.Generator) -> Floats:
        """Draw the features of a token for each of `labels`."""
        values = rng.normal(self.means.T[labels], self.variances.T[labels] ** 0.5)
        pieces.redraw(values, labels, rng)
        return values

    @classmethod
    def from_state(cls, state: Mapping[str, object], n_features: int, n_labels: int) -> Self:
        shape = n_features, n_labels
        return cls(
            checked_array(state, "means", np.float64, shape),
            checked_array(state, "variances", np.float64, shape, low=1e-300),
        )


def one_hot(codes: Ints, weights: Floats | None = None) -> "csr_array":
    """Return a matrix with a row for each code, which holds its weight or 1 in that column."""
    weights = np.ones(len(codes)) if weights is None else weights
    shape = len(codes), codes.max(initial=-1) + 1
    return SparseRows(weights, codes, np.arange(len(codes) + 1), shape).to_scipy()
