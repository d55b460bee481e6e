"""The estimator from raw strings to spans with character offsets."""

from collections.abc import Callable, Iterable, Mapping
from itertools import compress
from typing import ClassVar, Literal, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from skcrf._data.labels import ANY
from skcrf._data.ragged import iter_sequences, rereadable
from skcrf._data.spans import Chunk, GivenSpan, Span, judged
from skcrf._data.tags import STRICT_SCHEMES, check_some_entity
from skcrf._models.chain.decisions import AT_MOST_ONCE, THRESHOLD, AtMostOnce
from skcrf._models.chain.explanation import Explanation, PathComparison
from skcrf._text.alignment import GivenSpans, as_tags, best_scheme, read_spans
from skcrf._text.calibration import Calibration
from skcrf._text.columns import PATTERNS, Pattern, checked_patterns, with_columns
from skcrf._text.model import Known, TextModel, TypeProbabilities, check_decisions, check_state
from skcrf._text.pipeline import TokenPipeline
from skcrf._text.tagged import TaggedTexts
from skcrf._text.tokenizer import TOKENIZER, Tokenizer, read_texts, tokenize
from skcrf._utils.checks import FLAG, NOT_NEGATIVE, Rule, check, check_all, one_of
from skcrf._utils.exports import public
from skcrf._utils.typing import Floats, Label, State
from skcrf.estimators._wrapping import Wrapper, opened_steps, weight_parameter
from skcrf.estimators.crf import CRFClassifier
from skcrf.features import SequenceBatch, TokenFeaturizer

_RULES = {
    "tagger": Rule(
        lambda value: (
            value is None
            or (hasattr(value, "fit") and hasattr(value, "predict") and not isinstance(value, type))
        ),
        "None or an estimator that labels lists of words",
    ),
    "tokenizer": TOKENIZER,
    "patterns": PATTERNS,
    "blanks": FLAG,
    "overlaps": one_of("nested", "longest"),
    "threshold": THRESHOLD,
    "at_most_once": AT_MOST_ONCE,
}


def _default_tagger() -> Pipeline:
    return make_pipeline(TokenFeaturizer(), CRFClassifier(c2=0.1))


@public("skcrf")
class SpanTagger(Wrapper):
    """Find spans, such as names, in raw strings.

    It splits each text into tokens, turns the annotations into tags, and trains a token tagger.
    A span is ``(start, stop, type)``, where ``text[start:stop]`` is what it marks.

    Parameters
    ----------
    tagger : estimator, default=None
        Anything that learns lists of tags from lists of words. None stands for
        ``make_pipeline(TokenFeaturizer(), CRFClassifier(c2=0.1))``, whose parameters can be set all
        the same, as in ``tagger__crfclassifier__c2``. The tags are in the scheme that its
        ``constraints`` name. If those are None they are set, to "bioes" where spans nest or cover
        most of the text, and otherwise to "bio". Any other tagger gets BIO. If it has no
        ``predict_spans``, probabilities are NaN, and `threshold` and `at_most_once` are refused.
    tokenizer : str, compiled pattern or callable, default=None
        A regular expression that matches each token, or a function from a text to the
        ``(start, stop)`` of each token. The default splits at blanks, splits off punctuation,
        splits scripts without spaces into characters, and keeps marks and emoji sequences whole.
    patterns : dict of names to regular expressions, default=None
        Their matches in the raw text become features. Each gives the tokens one more column, with
        tags such as "B-name", so `tagger` then gets tuples that start with the word.
    blanks : bool, default=False
        Give the tokens a last column that says what lies before each: "none", "space" or "line".
    overlaps : {"nested", "longest"}, default="nested"
        Where spans overlap, learn them all, or only the longest. To learn all, the spans are put in
        layers from the inside, and the last step of `tagger` is fitted once for each layer.
    threshold : float, default=None
        Predict the spans that have at least this probability, instead of those of the best
        labelling. A change needs no new fit.
    at_most_once : list of types or True, default=None
        The types that may occur only once in a text, or True for all. A change needs no new fit.
        `CRFClassifier.predict_spans` describes both.

    Attributes
    ----------
    tagger_ : estimator
        The fitted clone of `tagger`, which finds the innermost spans.
    outer_taggers_ : list of estimators
        A fitted clone of its last step for each further layer. They share its features.
    tokenizer_, patterns_, blanks_
        What it was trained with, which `predict` uses. The patterns are in their columns' order.
    scheme_ : str
        The scheme of its tags.
    types_ : list
        The types of the training spans, sorted.
    calibration_ : (float, float) or None
        After `calibrate`, the slope and the intercept that correct a span's log odds.

    Examples
    --------
    >>> from skcrf import SpanTagger
    >>> texts = ["We met in Oslo.", "He lives in Lima.", "It rained."]
    >>> tagger = SpanTagger().fit(texts, [[(10, 14, "LOC")], [(12, 16, "LOC")], []])
    >>> [[span]] = tagger.predict(["She lives in Rome."])
    >>> span.start, span.stop, span.type
    (13, 17, 'LOC')
    """

    _wrapped_name = "tagger"
    _default = _default_tagger

    tagger_: BaseEstimator
    outer_taggers_: list[BaseEstimator]
    tokenizer_: Tokenizer
    patterns_: dict[str, Pattern]
    blanks_: bool
    scheme_: str
    types_: list[Label]
    calibration_: tuple[float, float] | None

    # scikit-learn takes any argument that is not called X or y for metadata.
    __metadata_request__fit: ClassVar = {"texts": UNUSED, "spans": UNUSED}
    __metadata_request__score: ClassVar = {"texts": UNUSED, "spans": UNUSED}
    __metadata_request__predict: ClassVar = {"texts": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"texts": UNUSED}

    def __init__(
        self,
        tagger: BaseEstimator | None = None,
        *,
        tokenizer: Tokenizer = None,
        patterns: Mapping[str, Pattern] | None = None,
        blanks: bool = False,
        overlaps: Literal["nested", "longest"] = "nested",
        threshold: float | None = None,
        at_most_once: AtMostOnce = None,
    ) -> None:
        self.tagger = tagger
        self.tokenizer = tokenizer
        self.patterns = patterns
        self.blanks = blanks
        self.overlaps = overlaps
        self.threshold = threshold
        self.at_most_once = at_most_once

    def fit(
        self,
        texts: Iterable[str],
        spans: GivenSpans,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Learn from annotated texts. A fit that fails leaves the earlier model.

        Parameters
        ----------
        texts : list of n_texts strings
        spans : list of n_texts lists of (start, stop, type)
            A span may also be a dict of "start", "end" and "label". Some text must have one.
            Blanks at their edges are trimmed. One that starts or stops inside a token is learned as
            the whole tokens, and a warning counts and shows these. The type `skcrf.ANY` marks text
            that nobody annotated. A span there counts as annotated, with all that lies within it.
        sample_weight : array-like of shape (n_texts,), optional

        Returns
        -------
        self
        """
        check_all(self.get_params(deep=False), _RULES)
        tagger = self._new_wrapped()
        labeller = opened_steps(tagger)[-1]
        check_decisions(labeller, self.threshold, self.at_most_once)
        patterns = checked_patterns(self.patterns)
        tokenized = tokenize(texts, self.tokenizer)
        given = read_spans(spans, [own.text for own in tokenized])
        tokens = [with_columns(text, patterns, self.blanks) for text in tokenized]
        if not any(tokens):
            raise ValueError("The texts have no tokens, so there is nothing to learn from.")
        weights = _read_weights(sample_weight, len(tokens))

        # A text of weight 0 teaches nothing, so it counts neither for the scheme nor for a layer.
        if hasattr(type(labeller), "constraints") and labeller.constraints is None:
            annotated = compress(zip(tokenized, given, strict=True), weights)
            labeller.constraints = best_scheme(annotated, self.overlaps)
        scheme = getattr(labeller, "constraints", None)
        if not isinstance(scheme, str) or scheme not in STRICT_SCHEMES:
            scheme = "bio"
        layers = as_tags(tokenized, given, scheme, self.overlaps)
        tag_sets = [_known_tags(tags, weights) for tags in layers]
        check_some_entity({"O"} | tag_sets[0])
        outer = [depth for depth in range(1, len(layers)) if tag_sets[depth] - {"O"}]

        class_weight = getattr(labeller, "class_weight", None)

        def set_class_weight(own: BaseEstimator, depth: int) -> None:
            """A CRF refuses a weight for a tag that it lacks, but another layer may have that."""
            if isinstance(class_weight, Mapping):
                foreign = set().union(*tag_sets) - tag_sets[depth]
                own.class_weight = {k: v for k, v in class_weight.items() if k not in foreign}

        set_class_weight(labeller, 0)
        weighted = {} if sample_weight is None else {weight_parameter(tagger): weights}
        tagger.fit(tokens, layers[0], **weighted)
        pipeline = token_pipeline(tagger)
        X = rereadable(pipeline.features(tokens)) if outer else None
        weighted = {} if sample_weight is None else {"sample_weight": weights}
        outer_taggers = []
        for depth in outer:
            outer_taggers.append(clone(pipeline.labeller, safe=False))
            set_class_weight(outer_taggers[-1], depth)
            outer_taggers[-1].fit(X, layers[depth], **weighted)
        # This is one step, so that an interruption cannot leave parts of two models.
        self.__dict__.update(
            tagger_=tagger,
            outer_taggers_=outer_taggers,
            tokenizer_=self.tokenizer,
            patterns_=patterns,
            blanks_=bool(self.blanks),
            scheme_=scheme,
            types_=sorted({span.type for own in given for span in own} - {ANY}),
            calibration_=None,
        )
        return self

    def calibrate(self, texts: Iterable[str], spans: GivenSpans) -> Self:
        """Correct the probabilities of spans, so that of those at 0.8 about 80% are right.

        `threshold` then applies to the corrected ones. The best labelling stays as it is, and so
        does `predict_proba`. Another call replaces the correction, and `fit` removes it.

        Parameters
        ----------
        texts, spans
            As in `fit`, but held out from it. They should have some hundreds of spans.

        Returns
        -------
        self
        """
        model = text_model(self)
        _method(model, "predict_spans")
        model = model._replace(threshold=None, calibration=None)
        pairs = _judged_spans(model, texts, spans)
        probabilities = [span.probability for _, found in pairs for span in found]
        are_right = [span[:3] in true for true, found in pairs for span in found]
        if not any(are_right):
            raise ValueError(
                "The tagger finds none of these spans, so there is nothing to calibrate on. Give "
                f"more held-out texts, annotated with its types, which are {self.types_!r:.200}."
            )
        self.calibration_ = Calibration.fit(probabilities, are_right)[:]  # as a plain tuple
        return self

    def predict(self, texts: Iterable[str], known: Known = None) -> TaggedTexts:
        """Return the spans of each text, each with the probability that it is exactly so.

        Parameters
        ----------
        texts : list of n_texts strings
        known : list of n_texts lists of (start, stop, type), optional
            Spans that are certain. They come back with the probability 1, and no predicted span
            overlaps one, but a tagger of nested spans may find other types within or around it. A
            tagger of one layer takes them as evidence for the rest. Instead of spans, `known` may
            have a tag, a set of tags or `skcrf.ANY` for each token, which hold the innermost layer.

        Returns
        -------
        TaggedTexts
            A list with a list of `Span` for each text. A notebook shows it as highlighted text.
        """
        return text_model(self).predict_spans(texts, known)

    def predict_proba(self, texts: Iterable[str]) -> TypeProbabilities:
        """Return each token's offsets, and its probability of lying in a span of each type.

        Parameters
        ----------
        texts : list of n_texts strings

        Returns
        -------
        list of n_texts pairs
            Each has a list of n_tokens ``(start, stop)``, and an ndarray of shape (n_tokens,
            n_types) whose columns follow ``types_``. A row sums to the probability of any type.
            With nested spans an entry is the largest of the layers' own and of the spans around
            the token, so a row can sum to more than 1.
        """
        model = text_model(self)
        _method(model, "predict_proba")
        return model.predict_type_proba(texts)

    def score(
        self,
        texts: Iterable[str],
        spans: GivenSpans,
        sample_weight: Iterable[float] | None = None,
    ) -> float:
        """Return the F1 score over all spans. A span is right if its offsets and its type are.

        Parameters
        ----------
        texts, spans, sample_weight
            As in `fit`. A true span that the tokens cannot express counts as missed, and so does
            one that ``overlaps="longest"`` would leave out. A span that is predicted in text that
            nobody annotated does not count, unless it is true.

        Returns
        -------
        float
            It is 0 if no span is true and none is predicted.
        """
        pairs = _judged_spans(text_model(self), texts, spans)
        weights = _read_weights(sample_weight, len(pairs))
        # F1 is twice the right spans, over the true and the predicted ones together.
        right = weights @ [len(true & {span[:3] for span in found}) for true, found in pairs]
        total = weights @ [len(true) + len(found) for true, found in pairs]
        return float(2 * right / total) if total else 0.0

    def tokenize(self, texts: Iterable[str]) -> list[list[tuple[int, int]]]:
        """Return the ``(start, stop)`` of each token. It works before `fit` too.

        Parameters
        ----------
        texts : list of n_texts strings

        Returns
        -------
        list of n_texts lists of (start, stop)
        """
        tokenizer = getattr(self, "tokenizer_", self.tokenizer)
        check("tokenizer", tokenizer, TOKENIZER)
        return [text.offsets for text in tokenize(texts, tokenizer)]

    def explain(
        self, text: str, spans: Iterable[GivenSpan] | None = None
    ) -> Explanation | PathComparison:
        """Return the terms of the best labelling's score, or those that made the true spans lose.

        Parameters
        ----------
        text : str
        spans : list of (start, stop, type), optional
            The true spans. Of nested ones, the innermost layer is explained.

        Returns
        -------
        Explanation, or PathComparison if `spans` is given
            As from `CRFClassifier.explain`, with the words beside their labels.
        """
        if not isinstance(text, str):
            raise TypeError(f"explain takes one text, which is a string; found {text!r:.80}.")
        model = text_model(self)
        explain = _method(model, "explain")
        tokenized = model.tokenize([text])
        tags = None
        if spans is not None:
            given = read_spans([spans], [text])
            [tags], *_ = as_tags(tokenized, given, self.scheme_, self.overlaps)
        X = model.features(tokenized)
        # `explain` takes one sequence: the only item of a list, or a batch of one as it is.
        sequence = X if isinstance(X, SequenceBatch) else next(iter(X))
        return cast(Explanation | PathComparison, explain(sequence, tags, words=tokenized[0].words))

    def _unpack(self, state: State) -> State:
        if "tagger_" in state:
            check_state(state)
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.target_tags.required = True
        return tags


def text_model(tagger: SpanTagger) -> TextModel:
    """Return the model of a fitted tagger, with its `threshold` and `at_most_once` as they are."""
    if not hasattr(tagger, "tagger_"):  # scikit-learn's own check is too slow for every call.
        check_is_fitted(tagger)
    outer = list(map(token_pipeline, tagger.outer_taggers_))
    return TextModel.of(token_pipeline(tagger.tagger_), outer, tagger.__dict__)


def token_pipeline(tagger: BaseEstimator) -> TokenPipeline:
    """Take a fitted tagger of tokens apart."""
    *transformers, labeller = opened_steps(tagger)
    transforms = [transformer.transform for transformer in transformers]
    return TokenPipeline(transforms, labeller, getattr(labeller, "classes_", []))


def _method(model: TextModel, name: str) -> Callable[..., object]:
    """Return a method of the innermost labeller, which a user's own may lack."""
    labeller = model.pipeline.labeller
    if not hasattr(labeller, name):
        raise TypeError(f"The tagger's {type(labeller).__name__} has no {name} method.")
    return getattr(labeller, name)


def _judged_spans(
    model: TextModel, texts: Iterable[str], spans: GivenSpans
) -> list[tuple[set[Chunk], list[Span]]]:
    """Return the true and the predicted spans of each text that count."""
    texts = read_texts(texts)
    return list(map(judged, read_spans(spans, texts), model.predict_spans(texts)))


def _known_tags(tags: Iterable[Iterable[object]], weights: Floats) -> set[str]:
    return {tag for tag in set().union(*compress(tags, weights)) if isinstance(tag, str)}


def _read_weights(sample_weight: Iterable[float] | None, n_texts: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_texts)
    weights = list(iter_sequences(sample_weight, "sample_weight"))
    if len(weights) != n_texts:
        raise ValueError(f"There are {n_texts} texts but {len(weights)} entries in sample_weight.")
    for index, weight in enumerate(weights):
        check(f"sample_weight[{index}]", weight, NOT_NEGATIVE)
    return np.array(weights, dtype=float)
