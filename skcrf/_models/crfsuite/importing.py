"""Taking over a model from CRFsuite, so that training can go on from it."""

import os
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np

from skcrf._models.chain.model import ChainModel
from skcrf._models.crfsuite.reading import read_model
from skcrf._models.training_set import TrainingSet, read_training_set
from skcrf._utils.typing import LabelSequences, SampleWeight, Sequences
from skcrf.features._vectorizing import AttributeVocabulary, SequenceBatch


class Peer(Protocol):
    """A ``sklearn_crfsuite.CRF``."""

    @property
    def modelfile(self) -> object: ...


ModelSource: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | Peer


def imported_model(source: ModelSource) -> ChainModel:
    """Return the model of a file, its content or a peer, with a guess at the loss's curvature."""
    if isinstance(source, bytes | bytearray | memoryview):
        model = read_model(bytes(source), "source")
    else:
        path = _path(source)
        model = read_model(Path(path).read_bytes(), path)
    # `partial_fit` holds each weight as firmly as the curvature says, and the file has none. A
    # feature that has weights for many labels was frequent, so the guess is the square of their
    # number. The other weights, which follow the state weights, count as seen with all labels.
    labels_of_feature = np.diff(model.states.indptr)
    n_labels = np.full(model.layout.size, float(len(model.classes)))
    n_labels[: len(model.states.data)] = np.repeat(labels_of_feature, labels_of_feature)
    return model.with_curvature(n_labels**2)


def _path(source: str | os.PathLike[str] | Peer) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if not hasattr(source, "modelfile"):
        raise TypeError(
            "source must be the path of a CRFsuite model, its bytes or a fitted "
            f"sklearn_crfsuite.CRF, found {type(source).__name__}."
        )
    path = getattr(source.modelfile, "name", None)
    if path is None:
        raise ValueError("source is not fitted, so it has no model to take. Fit it first.")
    return os.fspath(path)


def read_like(
    earlier: ChainModel | None, X: Sequences, y: LabelSequences, sample_weight: SampleWeight
) -> TrainingSet:
    """Read a training set, with CRFsuite's names for features if the `earlier` model has those."""
    is_imported = earlier is not None and isinstance(earlier.vocabulary, AttributeVocabulary)
    if is_imported and not isinstance(X, SequenceBatch):
        X = AttributeVocabulary.learn(X)
    return read_training_set(X, y, sample_weight)
