"""A saved chain that predicts without scikit-learn.

It must start quickly, so what only some files need is imported when such a file is opened.
"""

import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from skcrf._data.labels import class_array
from skcrf._data.ragged import SequenceList
from skcrf._data.spans import Span
from skcrf._models.chain.decisions import AtMostOnce
from skcrf._models.chain.model import ChainModel, MEMMModel
from skcrf._models.chain.prediction import Known, LatticeModel
from skcrf._saving.container import CRFSUITE_SIGNATURE, decompress, path_name, read_file
from skcrf._saving.migrations import migrate
from skcrf._saving.state import FORMAT, FORMAT_KEY, check_version, checked_part, damaged
from skcrf._saving.values import SavedEstimator, decode, refusing_file
from skcrf._text.pipeline import TokenPipeline, Transform
from skcrf._utils.exports import public
from skcrf._utils.pipelines import flat_steps
from skcrf._utils.typing import Floats, Label, Sequences, State
from skcrf.features._vectorizing import Vocabulary, encode

if TYPE_CHECKING:
    from skcrf._text.model import TextModel, TypeProbabilities
    from skcrf._text.tagged import TaggedTexts

Input: TypeAlias = Sequences | Iterable[str]
Predictor: TypeAlias = "TokenPipeline | TextModel"

_CHAINS = {"CRFClassifier": ChainModel, "CRFClassifierCV": ChainModel, "MEMMClassifier": MEMMModel}


@public("skcrf")
class Tagger:
    """Predict with a saved chain model, without importing scikit-learn.

    It gives the answers of the saved estimator, from the same code and for the same input. It
    never changes, so one tagger serves many threads. It can be pickled, to go to other processes,
    and then needs its file no more.

    Parameters
    ----------
    path : str or path
        A model file of CRFsuite, or what `save` wrote of a fitted `CRFClassifier`,
        `CRFClassifierCV`, `MEMMClassifier` or `HMMClassifier`, alone or in a Pipeline or a
        `SpanTagger`. An HMM and a `SequenceVectorizer` may import SciPy, and any other step but
        `TokenFeaturizer` imports scikit-learn.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels of the tokens.
    types_ : list
        For a `SpanTagger`, the types of its spans.

    Examples
    --------
    >>> import tempfile
    >>> from skcrf import CRFClassifier, Tagger, save
    >>> crf = CRFClassifier().fit([[{"w": "in"}, {"w": "Paris"}]], [["O", "LOC"]])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(crf, f"{folder}/places.skcrf")
    ...     tagger = Tagger(f"{folder}/places.skcrf")
    >>> tagger.predict([[{"w": "in"}, {"w": "Oslo"}]])
    [['O', 'LOC']]
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        name = path_name(path)
        self._content = read_file(name)
        self._predictor = open_predictor(self._content, name)

    def __getstate__(self) -> State:
        # The predictor is made anew from the file's content, so a pickle names no private class.
        state = vars(self) | {FORMAT_KEY: FORMAT}
        del state["_predictor"]
        return state

    def __setstate__(self, state: State) -> None:
        vars(self).update(state)
        check_version(vars(self).pop(FORMAT_KEY, 2), "Tagger")
        if "_content" in state:
            self._predictor = open_predictor(self._content, "The pickled Tagger")
        else:
            self._predictor = _from_format_2(self)

    @property
    def classes_(self) -> NDArray[np.generic]:
        model = self._predictor
        pipeline = model if isinstance(model, TokenPipeline) else model.pipeline
        return class_array(pipeline.classes)

    @property
    def types_(self) -> list[Label]:
        if isinstance(self._predictor, TokenPipeline):
            raise AttributeError("Only a saved SpanTagger has types_.")
        return list(self._predictor.types)

    def predict(
        self, X: Input, known: Known = None, *, at_most_once: AtMostOnce = None
    ) -> "SequenceList[list[Label]] | SequenceList[list[Span]] | TaggedTexts":
        """Return the labels of each sequence, or for a `SpanTagger` the spans of each text.

        Parameters
        ----------
        X : list of n_sequences sequences, or of strings for a `SpanTagger`
        known, at_most_once
            As in `CRFClassifier.predict`, or for a `SpanTagger` as in `predict_spans`.

        Returns
        -------
        list of n_sequences label lists, or TaggedTexts
        """
        model = self._predictor
        if isinstance(model, TokenPipeline):
            return model.labeller.predict(model.features(X), known, at_most_once=at_most_once)
        return _with_decisions(model, None, at_most_once).predict_spans(X, known)

    def predict_proba(self, X: Input, known: Known = None) -> SequenceList[Floats]:
        """Return the probability of each label at each token.

        Parameters
        ----------
        X, known
            As in `predict`.

        Returns
        -------
        list of n_sequences ndarrays of shape (length, n_classes)
            The columns follow ``classes_``. For a `SpanTagger` those are the tags of its innermost
            layer, and the rows follow `tokenize`. `predict_type_proba` has its types instead.
        """
        model = self._predictor
        if isinstance(model, TokenPipeline):
            return model.labeller.predict_proba(model.features(X), known)
        return model.predict_tag_proba(X, known)

    def predict_type_proba(self, texts: Iterable[str]) -> "TypeProbabilities":
        """Return what `SpanTagger.predict_proba` does: each token's offsets and types.

        Parameters
        ----------
        texts : list of n_texts strings

        Returns
        -------
        list of n_texts pairs
            Each has a list of n_tokens ``(start, stop)``, and an ndarray of shape (n_tokens,
            n_types) whose columns follow ``types_``.
        """
        return self._text_model().predict_type_proba(texts)

    def predict_spans(
        self,
        X: Input,
        known: Known = None,
        *,
        threshold: float | None = None,
        at_most_once: AtMostOnce = None,
    ) -> "SequenceList[list[Span]] | TaggedTexts":
        """Return the spans of each sequence or text, with their probabilities.

        Parameters
        ----------
        X : list of n_sequences sequences, or of strings for a `SpanTagger`
        known, threshold, at_most_once
            As in `CRFClassifier.predict_spans`. For a `SpanTagger`, `known` is as in its `predict`,
            and the other two default to those that were saved.

        Returns
        -------
        list of n_sequences lists of Span, or TaggedTexts
            They count tokens, or for a `SpanTagger` characters.
        """
        model = self._predictor
        if isinstance(model, TokenPipeline):
            return model.labeller.predict_spans(
                model.features(X), known, threshold=threshold, at_most_once=at_most_once
            )
        return _with_decisions(model, threshold, at_most_once).predict_spans(X, known)

    def tokenize(self, texts: Iterable[str]) -> list[list[tuple[int, int]]]:
        """Return the ``(start, stop)`` of each token, as `SpanTagger.tokenize` does.

        Parameters
        ----------
        texts : list of n_texts strings

        Returns
        -------
        list of n_texts lists of (start, stop)
        """
        return [text.offsets for text in self._text_model().tokenize(texts)]

    def _text_model(self) -> "TextModel":
        if isinstance(self._predictor, TokenPipeline):
            raise TypeError("This model reads tokens. Only a saved SpanTagger reads texts.")
        return self._predictor


def _with_decisions(
    model: "TextModel", threshold: float | None, at_most_once: AtMostOnce
) -> "TextModel":
    """Put the arguments of a call, where they are given, in the place of the saved ones."""
    if threshold is not None:
        model = model._replace(threshold=threshold)
    return model if at_most_once is None else model._replace(at_most_once=at_most_once)


def _from_format_2(tagger: object) -> Predictor:
    """Format 2 pickled the steps themselves, and for texts two pairs of `TextModel`'s fields.

    This is not in `migrations.py`, since the models that it builds import that module themselves.
    """
    from skcrf._text.model import TextModel

    old = vars(tagger)
    pipeline = TokenPipeline(old["_transforms"], old["_model"], old["_model"].classes)
    if old["_frame"] is None:
        return pipeline
    return TextModel(pipeline, *old["_frame"], *old["_decisions"])


def open_predictor(content: bytes, name: str) -> Predictor:
    """Return the model in the content of a file, ours or CRFsuite's, which errors call `name`."""
    if content.startswith(CRFSUITE_SIGNATURE):
        from skcrf._models.crfsuite.reading import read_model

        chain = read_model(content, name)
        return TokenPipeline([], chain, chain.classes)
    with refusing_file(name):
        saved = decode(decompress(content), _migrated)
        return _text_model(saved) if saved.kind == "SpanTagger" else _pipeline(saved)


def _migrated(saved: SavedEstimator) -> SavedEstimator:
    """Bring a state up to date. A Pipeline has no format of ours, and gets its steps instead."""
    if saved.kind == "Pipeline":
        saved.steps = saved.checked_steps(SavedEstimator)
    else:
        version = check_version(saved.state.get(FORMAT_KEY), saved.kind)
        migrate(saved.state, [saved.kind], version)
        saved.state[FORMAT_KEY] = FORMAT
    return saved


def _text_model(saved: SavedEstimator) -> "TextModel":
    from skcrf._text.model import TextModel, check_layers, check_state

    innermost = _pipeline(_fitted(saved, "tagger_"))
    check_state(saved.state)
    outer = list(map(_pipeline, cast(list[object], saved.state["outer_taggers_"])))
    model = TextModel.of(innermost, outer, saved.state)
    check_layers(model)
    return model


def _pipeline(saved: object) -> TokenPipeline:
    if not isinstance(saved, SavedEstimator):
        raise damaged("tagger_", "must be an estimator")
    steps = flat_steps(saved)
    if not steps:
        raise damaged("steps", "must hold an estimator")
    chain = _chain(steps[-1])
    transforms = list(map(_transform, steps[:-1]))
    entries = steps[0].state | saved.state
    attributes = {name: entries[name] for name in entries if name.endswith("_")}
    return TokenPipeline(transforms, chain, chain.classes, attributes)


def _fitted(saved: SavedEstimator, key: str) -> object:
    """Return an entry that only a fitted estimator has."""
    if key not in saved.state:
        raise ValueError(f"Its {saved.kind} is not fitted. Open it with skcrf.load, and fit it.")
    return saved.state[key]


def _chain(saved: SavedEstimator) -> LatticeModel:
    if saved.kind == "HMMClassifier":
        from skcrf._models.hmm.model import MarkovModel

        from_state: Callable[[State], LatticeModel] = MarkovModel.from_state
    elif saved.kind in _CHAINS:
        from_state = _CHAINS[saved.kind].from_state
    else:
        raise ValueError(
            f"Tagger opens models that label chains, and this is a {saved.kind:.80}. Use "
            "skcrf.load."
        )
    _fitted(saved, "model")
    model = from_state(checked_part(saved.state, "model"))
    if isinstance(model, ChainModel):
        return model.decoding(saved.state.get("decode", "viterbi"))
    return model


def _transform(saved: SavedEstimator) -> Transform:
    """Return a step's ``transform``. Only the two commonest have it without scikit-learn."""
    if saved.kind == "TokenFeaturizer":
        from skcrf.features._words.featurizer import FittedFeaturizer

        _fitted(saved, "n_columns_")
        return FittedFeaturizer.from_state(saved.state).featurize
    if saved.kind == "SequenceVectorizer":
        vocabulary = Vocabulary.from_state(_fitted(saved, "vocabulary"))
        return partial(encode, vocabulary=vocabulary, notes_unseen=True)
    from skcrf._saving.estimators import rebuilt

    transformer = rebuilt(saved)
    if not hasattr(transformer, "transform"):
        raise damaged("steps", f"must be transformers up to the last, found a {saved.kind}")
    return transformer.transform
