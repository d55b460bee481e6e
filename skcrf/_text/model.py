"""The fitted model of raw text, through which `SpanTagger`, `Tagger` and the commands predict.

A text is split into tokens, and a pipeline turns those into features. From the features, the
labeller of each layer finds spans of tokens, which become spans of characters. A labeller knows a
type only as the string that its tags spell, such as "7" in "B-7".
"""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias, cast

import numpy as np

from skcrf._data.labels import ANY, checked_classes
from skcrf._data.ragged import SequenceList, is_ordered, rereadable
from skcrf._data.spans import Chunk, Span, tags_to_spans
from skcrf._data.tags import STRICT_SCHEMES
from skcrf._models.chain.decisions import AT_MOST_ONCE, THRESHOLD
from skcrf._models.chain.prediction import LatticeModel
from skcrf._saving.state import checked_part, damaged
from skcrf._text._tokens import in_characters
from skcrf._text.alignment import GivenSpans, known_tags, read_spans
from skcrf._text.calibration import Calibration, check_calibration
from skcrf._text.columns import Pattern, checked_patterns, with_columns
from skcrf._text.layers import Candidates, settled, summed
from skcrf._text.pipeline import TokenPipeline
from skcrf._text.tagged import TaggedText, TaggedTexts
from skcrf._text.tokenizer import TOKENIZER, Offsets, TokenizedText, Tokenizer, tokenize
from skcrf._utils.checks import FLAG, check
from skcrf._utils.typing import Floats, Label, LabelSequences, Sequences, State
from skcrf._utils.warning import warn

if TYPE_CHECKING:
    from skcrf._text.pipeline import Labeller

Known: TypeAlias = GivenSpans | LabelSequences | None
TypeProbabilities: TypeAlias = list[tuple[list[Offsets], Floats]]

_LEAST_SUMMED = 0.01  # A layer's smaller probabilities of a span are not sought, to save time.
# These are the attributes of a `SpanTagger` that `TextModel` has, in its order.
_FIELDS = (
    "tokenizer_",
    "types_",
    "threshold",
    "at_most_once",
    "patterns_",
    "blanks_",
    "calibration_",
)


class TextModel(NamedTuple):
    """What a fitted `SpanTagger` predicts with. Its docstring describes most of the fields.

    `pipeline` makes the features, and labels the innermost layer. Each of `outer` is the labeller
    of a further layer.
    """

    pipeline: TokenPipeline
    tokenizer: Tokenizer
    types: list[Label]
    threshold: float | None
    at_most_once: bool | Collection[Label] | None
    patterns: Mapping[str, Pattern] = {}
    blanks: bool = False
    calibration: tuple[float, float] | None = None
    outer: Sequence[TokenPipeline] = ()

    @classmethod
    def of(cls, pipeline: TokenPipeline, outer: Sequence[TokenPipeline], state: State) -> Self:
        """Take the other fields from the attributes of a fitted `SpanTagger`, live or saved."""
        return cls._make([pipeline, *map(state.get, _FIELDS), outer])

    @property
    def layers(self) -> list[TokenPipeline]:
        return [self.pipeline, *self.outer]

    def predict_spans(self, texts: Iterable[object], known: Known = None) -> TaggedTexts:
        """Return the spans of each text."""
        # They may have been set since `fit`, which checked the earlier values.
        check("threshold", self.threshold, THRESHOLD)
        check("at_most_once", self.at_most_once, AT_MOST_ONCE)
        check_decisions(self.pipeline.labeller, self.threshold, self.at_most_once)
        tokenized = self.tokenize(texts)
        once = self._once()
        tags, fixed = self._read_known(known, tokenized, once)
        if not tokenized:
            return TaggedTexts()
        X = self.features(tokenized)
        calibration = self.calibration and Calibration(*self.calibration)
        threshold = self.threshold
        if calibration and threshold is not None:
            threshold = calibration.inverse(threshold)

        if self.outer:
            found = self._nested_spans(X, tags, threshold)
        else:
            # A type may have no tag, as when all its spans had a weight of 0.
            learned = once and sorted(_types_in(self.pipeline.classes) & set(map(str, once)))
            found = _token_spans(self.pipeline.labeller, X, tags, threshold, learned)
        if calibration:
            found = [[Span(*span[:3], calibration(span[3])) for span in own] for own in found]
        type_of = {str(kind): kind for kind in self.types}
        spans = [
            in_characters(own, starts, stops, type_of)
            for (_, starts, stops), own in zip(tokenized, found, strict=True)
        ]
        if self.outer or fixed:
            pairs = zip(spans, fixed or [[]] * len(spans), strict=True)
            spans = [settled(*pair, once, may_nest=bool(self.outer)) for pair in pairs]
        return TaggedTexts(map(TaggedText, spans, [own.text for own in tokenized]))

    def predict_tag_proba(self, texts: Iterable[object], known: Known) -> SequenceList[Floats]:
        """Return the probability of each tag of the innermost layer, at each token."""
        tokenized = self.tokenize(texts)
        tags, _ = self._read_known(known, tokenized, once=[])
        return self.pipeline.labeller.predict_proba(self.features(tokenized), tags)

    def predict_type_proba(self, texts: Iterable[object]) -> TypeProbabilities:
        """Return the offsets of each text's tokens, and their probability of each type."""
        tokenized = self.tokenize(texts)
        if not tokenized:
            return []
        X = self.features(tokenized)
        columns = list(map(str, self.types))
        tables = [np.zeros((len(text.starts), len(columns))) for text in tokenized]
        for layer in self.layers:
            has_type = np.array([[str(tag)[2:] == own for own in columns] for tag in layer.classes])
            for table, marginals in zip(tables, layer.labeller.predict_proba(X), strict=True):
                table.clip(marginals @ has_type, 1, out=table)  # Rounding can take a sum above 1.
        if self.outer:  # A token is at least as likely to have a type as a span around it is.
            for table, spans in zip(tables, self._nested_spans(X, None, 0.5), strict=True):
                for start, stop, kind, probability in spans:
                    cells = table[start:stop, columns.index(str(kind))]
                    cells.clip(min=probability, out=cells)
        return list(zip([text.offsets for text in tokenized], tables, strict=True))

    def tokenize(self, texts: Iterable[object]) -> list[TokenizedText]:
        return tokenize(texts, self.tokenizer)

    def features(self, texts: list[TokenizedText]) -> Iterable[object]:
        tokens = [with_columns(text, self.patterns, self.blanks) for text in texts]
        return rereadable(self.pipeline.features(tokens))  # Each layer reads them.

    def _read_known(
        self, known: Known, texts: list[TokenizedText], once: Collection[Label]
    ) -> tuple[LabelSequences | None, list[list[Chunk]]]:
        """Return the tags to which the innermost layer is held, and each text's known spans."""
        if known is None:
            return None, []
        if is_ordered(known):
            rows = [list(own) if is_ordered(own) else own for own in known]
            first = next(chain.from_iterable(own for own in rows if type(own) is list), None)
            known = cast(LabelSequences, rows)
            if isinstance(first, str | Set) or first is ANY:
                return known, []
        given = read_spans(cast(GivenSpans, known), [own.text for own in texts], "known")
        fixed = [[span for span in own if span.type is not ANY] for own in given]
        # Among several layers, nothing says to which a known span belongs.
        if self.outer or not hasattr(self.pipeline.labeller, "predict_spans"):
            return None, fixed
        evidence = []
        for own in fixed:  # No labelling could have the known spans that break `at_most_once`.
            counts = Counter(span.type for span in own if span.type in once)
            evidence.append([span for span in own if counts[span.type] < 2])
        return cast(LabelSequences, known_tags(texts, evidence, self.pipeline.classes)), fixed

    def _nested_spans(
        self, X: Iterable[object], known: LabelSequences | None, threshold: float | None
    ) -> Sequence[list[Span]]:
        """Return the spans of tokens that reach `threshold` in all the layers together.

        Without one, they are those of each layer's best labelling, and any that reach a half.
        """
        by_layer = [
            _candidates(layer.labeller, X, own_known, threshold)
            for layer, own_known in zip_longest(self.layers, [known])
        ]
        least = 0.5 if threshold is None else threshold
        return [summed(layers, least) for layers in zip(*by_layer, strict=True)]

    def _once(self) -> Collection[Label]:
        """Return the types that a text may have only once."""
        if not isinstance(self.at_most_once, Collection):
            return self.types if self.at_most_once else []
        # This is no error, because a fold of a cross-validation may lack a type.
        if unknown := [kind for kind in self.at_most_once if kind not in self.types]:
            warn(
                f"at_most_once names {unknown!r:.200}, but the training spans had only the types "
                f"{self.types!r:.200}.",
            )
        return list(self.at_most_once)


def _candidates(
    labeller: "Labeller", X: Iterable[object], known: LabelSequences | None, threshold: float | None
) -> list[Candidates]:
    """Return what one of several layers finds in each text, from a single scoring."""
    model = getattr(labeller, "_fitted", labeller)
    if not isinstance(model, LatticeModel):  # A user's own labeller gives only its choice.
        return [(own, []) for own in _token_spans(labeller, X, known, threshold, [])]
    return model.span_candidates(cast(Sequences, X), known, _LEAST_SUMMED, threshold is None)


def _token_spans(
    labeller: "Labeller",
    X: Iterable[object],
    known: LabelSequences | None,
    threshold: float | None,
    once: Collection[Label],
) -> Sequence[list[Span]]:
    """Return the spans of tokens that one layer finds in each text."""
    # A user's own labeller need not take the options that are not in use.
    options = {"known": known, "threshold": threshold, "at_most_once": once or None}
    given = {name: value for name, value in options.items() if value is not None}
    if hasattr(labeller, "predict_spans"):
        return labeller.predict_spans(X, **given)
    tags = labeller.predict(X, **given)
    return [[Span(*span, math.nan) for span in tags_to_spans(own)] for own in tags]


def check_decisions(labeller: object, threshold: float | None, at_most_once: object) -> None:
    """Refuse the two parameters, if they are set, for a labeller that has no `predict_spans`."""
    has_rule = len(at_most_once) if isinstance(at_most_once, Collection) else at_most_once
    if (threshold is not None or has_rule) and not hasattr(labeller, "predict_spans"):
        raise ValueError(
            f"threshold and at_most_once need a tagger with predict_spans, which "
            f"{type(labeller).__name__} lacks. Leave them at None, or use CRFClassifier."
        )


def check_state(state: State) -> None:
    """Check what a saved `SpanTagger` learned, apart from its tagger of tokens."""
    scheme = state.get("scheme_")
    if not isinstance(scheme, str) or scheme not in STRICT_SCHEMES:
        raise damaged("scheme_", f"must be one of {STRICT_SCHEMES}")
    if not TOKENIZER.accepts(state.get("tokenizer_", False)):
        raise damaged("tokenizer_", f"must be {TOKENIZER.description}")
    types = state.get("types_")
    if not isinstance(types, list) or types:  # Version 0.2.0 could be trained without any span.
        checked_classes(types)
    if not isinstance(state.get("outer_taggers_"), list):
        raise damaged("outer_taggers_", "must be a list")
    checked_patterns(cast(dict[str, Pattern], checked_part(state, "patterns_")))
    check("blanks_", state.get("blanks_"), FLAG)
    check_calibration(state.get("calibration_", False))


def check_layers(model: TextModel) -> None:
    """Check that a saved `SpanTagger` can predict, and no type but its own."""
    if any(layer.transforms for layer in model.outer):
        raise damaged("outer_taggers_", "must have no steps of their own")
    for layer in model.layers:
        if not len(layer.classes):
            raise damaged("tagger_", "must be a fitted estimator that labels tokens")
        if not _types_in(layer.classes) <= set(map(str, model.types)):
            raise damaged("types_", "must have the type of each tag")


def _types_in(tags: Iterable[object]) -> set[str]:
    return {str(tag)[2:] for tag in tags if tag != "O"}
