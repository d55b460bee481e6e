"""The vector that a solver sees in the place of a Boltzmann machine's weights.

It holds the fields of `BoltzmannWeights` one after another, with two differences. Each coupling is
there once, as the upper triangle of the matrix. And its intercepts, ``b`` for the labels and ``c``
for the hidden units, are those of centred inputs and labels::

    intercept        = b - x_mean @ coef - couplings @ y_mean
    hidden_intercept = c - x_mean @ hidden_coef

Centring makes the problem much better conditioned. As intercepts have no penalty, it leaves the
optimum where it is.
"""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skcrf._data.ragged import offsets_of
from skcrf._models.boltzmann.model import BoltzmannWeights, Inputs, shapes_of
from skcrf._models.numeric.columns import FeatureMatrix
from skcrf._utils.typing import Floats, Ints


class BoltzmannExamples(NamedTuple):
    X: Inputs  # (n_rows, n_features)
    Y: Floats  # (n_rows, n_labels), of zeros and ones
    sample_weight: Floats  # (n_rows,)
    is_exclusive: bool  # whether exactly one label is on


class BoltzmannLayout:
    """Maps a solver's vector to the weights, and their gradient back."""

    def __init__(self, examples: BoltzmannExamples, n_hidden: int, three_way: bool) -> None:
        X, Y, sample_weight, is_exclusive = examples
        shares = sample_weight / sample_weight.sum()
        self.x_mean = shares @ X
        # Training takes large offsets out of the columns first, so little cancels here.
        self.x_variance = np.maximum(shares @ (X * X) - self.x_mean**2, 0)
        self.y_mean = np.average(Y, axis=0, weights=sample_weight)
        self._x_low, self._x_high = FeatureMatrix.of(X).extremes()
        # Labels that exclude each other are never on together, and so have no couplings.
        self._pairs = np.triu_indices(0 if is_exclusive else Y.shape[1], 1)
        shapes = shapes_of(X.shape[1], Y.shape[1], n_hidden, three_way)
        self._shapes = dict(zip(BoltzmannWeights._fields, shapes, strict=True))
        self._stored_shapes = list((self._shapes | {"couplings": self._pairs[0].shape}).values())
        self._offsets = offsets_of([prod(shape) for shape in self._stored_shapes])
        self.size = int(self._offsets[-1])

    def vector(self, **parts: ArrayLike) -> Floats:
        """Lay out values that broadcast to the fields of the weights. The other fields are 0."""
        arrays = {
            name: np.broadcast_to(parts.get(name, 0.0), shape)
            for name, shape in self._shapes.items()
        }
        arrays["couplings"] = arrays["couplings"][self._pairs]
        return np.concatenate(list(arrays.values()), axis=None, dtype=float)

    def weights(self, vector: Floats) -> BoltzmannWeights:
        return self.uncentred(self.unshifted(vector))

    def unshifted(self, vector: Floats) -> Floats:
        """Return the vector with the intercepts of inputs that are not centred."""
        vector = vector.copy()
        stored = self.split(vector)
        stored.intercept[:] -= self.x_mean @ stored.coef
        stored.hidden_intercept[:] -= self.x_mean @ stored.hidden_coef
        return vector

    def uncentred(self, vector: Floats) -> BoltzmannWeights:
        """Return the weights of an `unshifted` vector, for labels that are not centred."""
        stored = self.split(vector)
        couplings = np.zeros(self._shapes["couplings"])
        couplings[self._pairs] = couplings.T[self._pairs] = stored.couplings
        intercept = stored.intercept - couplings @ self.y_mean
        return stored._replace(couplings=couplings, intercept=intercept)

    def gradient(self, X: Inputs, unary: Floats, couplings: Floats, **hidden: Floats) -> Floats:
        """Return the vector's gradient, by the chain rule.

        `unary` is the gradient of the rows' unary scores, (n_rows, n_labels), and `couplings` that
        of the couplings, (n_labels, n_labels). Those in `hidden` are laid out as they are.
        """
        intercept = unary.sum(axis=0)
        through_intercept = np.outer(intercept, self.y_mean)
        return self.vector(
            coef=self.coef_gradient(X, unary),
            intercept=intercept,
            couplings=couplings - through_intercept - through_intercept.T,
            **hidden,
        )

    def coef_gradient(self, X: Inputs, residuals: Floats) -> Floats:
        """Return ``(X - x_mean).T @ residuals``, keeping `X` sparse."""
        return X.T @ residuals - np.outer(self.x_mean, residuals.sum(axis=0))

    def split(self, vector: Floats | Ints) -> BoltzmannWeights:
        """Return views of the vector's parts. The couplings stay flat."""
        parts = np.split(vector, self._offsets[1:-1])
        return BoltzmannWeights._make(map(np.reshape, parts, self._stored_shapes))

    def input_sizes(self) -> Floats:
        """Return about the most that each weight is multiplied by, or 1 if that is nothing."""
        spread = (self._x_high - self._x_low)[:, None]
        largest = np.maximum(self._x_high, -self._x_low)[:, None, None]
        sizes = self.vector(coef=spread, hidden_coef=spread, gates=largest)
        return np.where(sizes > 1e-100, sizes, 1)
