"""What a fitted chain can be asked."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._labels import read_labels
from .._ragged import Floats, Ints, SequenceList, split
from ..inference import chain
from ._base import TokenLabeller
from ._chain_model import ChainModel


class ChainLabeller(TokenLabeller):
    """Predictions from the lattices of a model."""

    def _decode(self, X: Any) -> tuple[Ints, Ints]:
        batch = self._encode(X)
        labels = np.empty(batch.n_tokens, dtype=np.intp)
        for tokens, lattice in self._model.lattices(batch):
            labels[tokens] = chain.viterbi(*lattice).labels
        return labels, batch.offsets

    def predict(self, X: Any) -> SequenceList:
        """Return the most probable labels of each sequence as a whole (Viterbi).

        Parameters
        ----------
        X : list of n_sequences sequences

        Returns
        -------
        list of n_sequences label lists
        """
        labels, offsets = self._decode(X)
        return split(self._model.class_objects[labels].tolist(), offsets)

    def predict_proba(self, X: Any) -> SequenceList:
        """Return the probability of each label at each token, given the whole sequence.

        Parameters
        ----------
        X : list of n_sequences sequences

        Returns
        -------
        list of n_sequences ndarrays of shape (length, n_classes)
            The columns follow ``classes_``.
        """
        batch = self._encode(X)
        marginals = SequenceList()
        for _, lattice in self._model.lattices(batch):
            marginals += split(chain.node_marginals(*lattice), lattice.offsets)
        return marginals

    def log_likelihood(self, X: Any, y: Any) -> Floats:
        """Return ``log p(y | x)`` for each sequence.

        Parameters
        ----------
        X : list of n_sequences sequences
        y : list of n_sequences label lists

        Returns
        -------
        ndarray of shape (n_sequences,)
            ``-inf`` for a sequence with a label unseen in training.
        """
        batch, labels = self._encode(X), read_labels(y)
        labels.check_lengths(batch.offsets)
        allows, results = labels.membership(self._model.classes), [np.zeros(0)]
        for tokens, lattice in self._model.lattices(batch):
            # Shifted, a huge score cannot swallow the difference between the two terms.
            lattice.unary[:] -= lattice.unary.max(axis=1, keepdims=True)
            given = lattice.restricted(allows[labels.codes[tokens]])
            results.append(chain.log_partition(*given) - chain.log_partition(*lattice))
        return np.minimum(np.concatenate(results), 0)


class WeightedChain(ChainLabeller):
    """A chain whose scores are linear in its features, with its weights as fitted attributes."""

    _model_type = ChainModel

    @property
    def coef_(self) -> Floats:
        return self._fitted.coef

    @property
    def feature_names_(self) -> NDArray[np.object_]:
        vocabulary = self._fitted.vocabulary
        if vocabulary.width is None:
            return np.array(vocabulary.names(), dtype=object)
        return np.array([f"x{column}" for column in range(vocabulary.width)], dtype=object)

    @property
    def intercept_(self) -> Floats:
        return self._fitted.intercept

    @property
    def start_(self) -> Floats:
        return self._fitted.start

    @property
    def end_(self) -> Floats:
        return self._fitted.end

    @property
    def transitions_(self) -> Floats:
        return self._fitted.transitions

    @property
    def state_features_(self) -> dict[tuple[str, Any], float]:
        return self._fitted.state_features

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        pairs = product(self._fitted.classes, repeat=2)
        return dict(zip(pairs, self.transitions_.ravel().tolist(), strict=True))
