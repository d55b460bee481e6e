"""sklearn-crfsuite's estimator. Its pickles name this module."""

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from skcrf._data.ragged import iter_sequences
from skcrf._utils.atomic import check_replaceable, replace_file
from skcrf._utils.exports import public
from skcrf._utils.typing import Label, LabelSequences, Sequences, TokenSequence
from skcrf.compat.pycrfsuite import Tagger, Trainer, TrainLogParser
from skcrf.compat.sklearn_crfsuite._fileresource import FileResource
from skcrf.compat.sklearn_crfsuite.trainer import LinePerIterationTrainer
from skcrf.metrics import flat_accuracy_score

# These parameters are not among a trainer's, and those below have another name there.
_OWN = "algorithm", "verbose", "model_filename", "keep_tempfiles", "trainer_cls"
_RENAMED = {
    "min_freq": "feature.minfreq",
    "all_possible_states": "feature.possible_states",
    "all_possible_transitions": "feature.possible_transitions",
}


def _once_fitted(part: Callable[[FileResource], object]) -> property:
    """Return an attribute that shows a part of the model, and is None without one."""
    return property(lambda crf: crf.modelfile.content and part(crf.modelfile))


@public("skcrf.compat.sklearn_crfsuite")
@dataclass(eq=False, repr=False)
class CRF(BaseEstimator):
    """A chain CRF with the parameters, the methods and the model of ``sklearn_crfsuite.CRF``.

    A parameter that is None has the default of the algorithm. One that the algorithm lacks is an
    error in `fit`.

    Parameters
    ----------
    algorithm : {"lbfgs", "l2sgd", "ap"}, default="lbfgs"
    min_freq : float, default=0
        An attribute and a label, or two labels, get a weight only if their values in the training
        data add up to at least this.
    all_possible_states, all_possible_transitions : bool, default=False
        Whether such pairs get a weight even if they were never seen together.
    c1 : float, default=0
        The L1 penalty, for "lbfgs".
    c2 : float, default=1
        The L2 penalty, for "lbfgs" and "l2sgd".
    max_iterations : int, optional
        Reaching it gives no warning. By default there is no limit for "lbfgs", and it is 1000 for
        "l2sgd" and 100 for "ap".
    delta : float, default=1e-5
        "lbfgs" stops within a tenth of this share of the minimum, and never more than 1e-6.
    num_memories, epsilon, period, linesearch, max_linesearch
        These steer only CRFsuite's own solvers, and have no effect.
    calibration_eta, calibration_rate, calibration_samples
        Nor have these.
    calibration_candidates, calibration_max_trials
        Nor these.
    pa_type, c, error_sensitive, averaging, variance, gamma
        These belong to "pa" and "arow", whose models can be loaded but not trained.
    verbose : bool, default=False
    model_filename : str or path, optional
        A model file to predict with, which `fit` replaces.
    keep_tempfiles : bool, default=False
        Whether the temporary file of ``modelfile.name`` outlives the model.
    trainer_cls : subclass of skcrf.compat.pycrfsuite.Trainer, optional

    Attributes
    ----------
    classes_ : list of n_classes str
        In the order in which training met them. Without a model, this and the next six are None.
    tagger_ : skcrf.compat.pycrfsuite.Tagger
    attributes_ : list of str
        The attributes that have a weight.
    num_attributes_ : int
    state_features_ : dict
        ``{(attribute, label): weight}``, to six decimals.
    transition_features_ : dict
        ``{(label, next label): weight}``, to six decimals.
    size_ : int
        The bytes of the model file.
    training_log_ : object or None
        The trainer's ``logparser``.

    Examples
    --------
    >>> from skcrf.compat import sklearn_crfsuite
    >>> X = [[{"w": "in"}, {"w": "Paris"}], [{"w": "in"}, {"w": "Rome"}, {"w": "today"}]]
    >>> y = [["O", "LOC"], ["O", "LOC", "O"]]
    >>> crf = sklearn_crfsuite.CRF(c1=0.1, c2=0.1, max_iterations=100).fit(X, y)
    >>> crf.predict_single([{"w": "in"}, {"w": "Oslo"}])
    ['O', 'LOC']
    """

    algorithm: str | None = None
    min_freq: float | None = None
    all_possible_states: bool | None = None
    all_possible_transitions: bool | None = None
    c1: float | None = None
    c2: float | None = None
    max_iterations: int | None = None
    num_memories: int | None = None
    epsilon: float | None = None
    period: int | None = None
    delta: float | None = None
    linesearch: str | None = None
    max_linesearch: int | None = None
    calibration_eta: float | None = None
    calibration_rate: float | None = None
    calibration_samples: int | None = None
    calibration_candidates: int | None = None
    calibration_max_trials: int | None = None
    pa_type: int | None = None
    c: float | None = None
    error_sensitive: bool | None = None
    averaging: bool | None = None
    variance: float | None = None
    gamma: float | None = None
    verbose: bool = False
    model_filename: str | None = None
    keep_tempfiles: bool = False
    trainer_cls: type[Trainer] | None = None

    training_log_: TrainLogParser | None = field(default=None, init=False)
    tagger_ = _once_fitted(lambda file: file.tagger)
    classes_ = _once_fitted(lambda file: file.tagger.labels())
    size_ = _once_fitted(lambda file: int(file.info.header["size"]))
    attributes_ = _once_fitted(lambda file: list(file.info.attributes))
    num_attributes_ = _once_fitted(lambda file: len(file.info.attributes))
    state_features_ = _once_fitted(lambda file: file.info.state_features)
    transition_features_ = _once_fitted(lambda file: file.info.transitions)

    @cached_property
    def modelfile(self) -> FileResource:
        """The model file. Its ``name`` is a path, to which it is written when that is asked for."""
        return FileResource(self.model_filename, self.keep_tempfiles)

    def __sklearn_is_fitted__(self) -> bool:
        return self.modelfile.content is not None

    def fit(
        self,
        X: Sequences,
        y: Iterable[Iterable[str]],
        X_dev: Sequences | None = None,
        y_dev: Iterable[Iterable[str]] | None = None,
    ) -> Self:
        """Learn the weights. A fit that fails or is interrupted leaves the earlier ones.

        Parameters
        ----------
        X : iterable of n_sequences sequences
            Each as `skcrf.compat.pycrfsuite.ItemSequence` takes it.
        y : iterable of n_sequences lists of str
        X_dev, y_dev : optional
            Sequences to score after each iteration, for ``training_log_``.

        Returns
        -------
        self
        """
        if (X_dev is None) != (y_dev is None):
            raise ValueError("X_dev and y_dev go together. Pass both, or neither.")
        name = self.model_filename and os.fspath(self.model_filename)
        if name:
            check_replaceable(name)
        parameters = {
            _RENAMED.get(key, key.replace("calibration_", "calibration.")): value
            for key in CRF.__match_args__  # A subclass may have further parameters of its own.
            if key not in _OWN and (value := getattr(self, key)) is not None
        }
        trainer_cls = self.trainer_cls or LinePerIterationTrainer
        trainer = trainer_cls(algorithm=self.algorithm, params=parameters, verbose=self.verbose)
        _append_all(trainer, X, y, "", 0)
        if X_dev is not None and y_dev is not None:
            _append_all(trainer, X_dev, y_dev, "_dev", 1)
        # Clones share `model_filename`, so each trains to a file of its own.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.crfsuite")
            trainer.train(str(path), holdout=-1 if X_dev is None else 1)
            content = path.read_bytes()
        if name:
            replace_file(name, content)
        self.modelfile = FileResource(name, self.keep_tempfiles, content)
        self.training_log_ = trainer.logparser
        return self

    @property
    def _open_tagger(self) -> Tagger:
        if self.modelfile.content is None:
            raise NotFittedError(
                f"This CRF is not fitted, and has no file at model_filename="
                f"{self.model_filename!r}. Call fit first."
            )
        return self.modelfile.tagger

    def predict(self, X: Sequences) -> NDArray[np.object_]:
        """Return the labels of each sequence, in an array that is 2-D if all have one length."""
        return _each(self.predict_single, X)

    def predict_single(self, xseq: TokenSequence) -> list[Label]:
        """Return the labels of one sequence, which becomes the current one of ``tagger_``."""
        return self._open_tagger.tag(xseq)

    def predict_marginals(self, X: Sequences) -> NDArray[np.object_]:
        """Return ``{label: probability}`` for each token, in an array like that of `predict`."""
        return _each(self.predict_marginals_single, X)

    def predict_marginals_single(self, xseq: TokenSequence) -> list[dict[Label, float]]:
        """Return ``{label: probability}`` for each token of one sequence."""
        tagger = self._open_tagger
        [rows] = tagger._model.predict_proba(tagger._read(xseq))
        return [dict(zip(tagger._model.classes, row, strict=True)) for row in rows.tolist()]

    def score(self, X: Sequences, y: LabelSequences) -> float:
        """Return the share of tokens that `predict` labels correctly."""
        return flat_accuracy_score(y, self.predict(X))


def _each(ask: Callable[[TokenSequence], object], X: Sequences) -> NDArray[np.object_]:
    """Ask about each sequence alone, since subclasses change the methods for one."""
    answers = []
    for index, xseq in enumerate(iter_sequences(X, "X")):
        try:
            answers.append(ask(xseq))
        except (TypeError, ValueError) as error:
            error.add_note(f"That sequence is X[{index}] of the call.")
            raise
    return np.array(answers, dtype=object)


def _append_all(
    trainer: Trainer, X: Sequences, y: Iterable[Iterable[str]], suffix: str, group: int
) -> None:
    """Give a trainer all sequences. Errors add the `suffix` to the names X and y."""
    pairs = zip_longest(iter_sequences(X, f"X{suffix}"), iter_sequences(y, f"y{suffix}"))
    for index, (xseq, yseq) in enumerate(pairs):
        if xseq is None or yseq is None:
            raise ValueError(
                f"Only one of X{suffix} and y{suffix} has a sequence at index {index}. Give one "
                "list of labels per sequence."
            )
        try:
            trainer.append(xseq, yseq, group)
        except (TypeError, ValueError) as error:
            if group:  # The trainer numbers all its sequences in one row.
                error.add_note(f"That sequence is X_dev[{index}].")
            raise
