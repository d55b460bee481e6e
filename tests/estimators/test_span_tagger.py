import math
import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skcrf import CRFClassifier, HMMClassifier, Span, SpanTagger, TaggedText, TaggedTexts
from skcrf.features import TokenFeaturizer
from tests.estimators.helpers import run_python

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PERSON, PLACE = "first name", "B-geo-loc"


def annotated(*parts):
    """Join strings and (string, type) pairs into a text and its spans."""
    text, spans = "", []
    for part in parts:
        if isinstance(part, tuple):
            part, kind = part
            spans.append((len(text), len(text) + len(part), kind))
        text += part
    return text, spans


PAIRS = [
    annotated("👩🏽\u200d🚀 ", (who, PERSON), " went\r\nto ", (where, PLACE), ".")
    for who in ["Ann", "Zoe\u0308", "Li"]
    for where in ["São Paulo", "北京", "Oslo"]
] + [("", []), ("It rained.", []), (" ", [])]
TEXTS, SPANS = map(list, zip(*PAIRS, strict=True))


def bare(predictions):
    return [[span[:3] for span in own] for own in predictions]


def crf(**parameters):
    return make_pipeline(TokenFeaturizer(), CRFClassifier(**parameters))


class Lookup(BaseEstimator):
    def fit(self, X, y):
        self.X_, self.y_ = X, y
        return self

    def predict(self, X):
        return [self.y_[self.X_.index(x)] for x in X]


@pytest.fixture
def tagger():
    return SpanTagger().fit(TEXTS, SPANS)


def test_offsets_index_the_users_string(tagger):
    text, spans = annotated("😀😀 ", ("Bob", PERSON), "  went to ", ("São\r\nPaulo", PLACE), ".")
    assert bare(tagger.predict([text, "", *TEXTS])) == [spans, [], *SPANS]
    assert all(
        type(span) is Span and 0.5 < span.probability < 1 for span in tagger.predict(TEXTS)[0]
    )
    assert (tagger.predict([]), tagger.predict([""])) == ([], [[]])
    assert tagger.types_ == [PLACE, PERSON]


@pytest.mark.parametrize(
    "form",
    [iter, tuple, lambda x: np.fromiter(x, object), lambda x: pd.Series(x, range(99, 87, -1))],
)
def test_containers(form, tagger):
    assert SpanTagger().fit(form(TEXTS), form(SPANS)).predict(form(TEXTS)) == tagger.predict(TEXTS)
    assert tagger.score(form(TEXTS), form(SPANS)) == 1


@pytest.mark.parametrize(
    "inner",
    [
        crf(constraints="bilou", order=2, c2=0.1),
        make_pipeline(TokenFeaturizer(), HMMClassifier()),
        make_pipeline("passthrough", crf(c2=0.1)),
        GridSearchCV(crf(constraints="bioes"), {"crfclassifier__c2": [0.1]}, cv=2),
    ],
)
def test_other_taggers(inner):
    tagger = SpanTagger(inner, threshold=0.5, at_most_once=[PERSON]).fit(TEXTS, SPANS)
    assert bare(tagger.predict(TEXTS[:9])) == SPANS[:9]


def test_a_tagger_without_predict_spans():
    tagger = SpanTagger(Lookup()).fit(TEXTS, SPANS)
    assert bare(tagger.predict(TEXTS)) == SPANS
    assert math.isnan(tagger.predict(TEXTS)[0][0].probability)
    with pytest.raises(ValueError, match="need a tagger with predict_spans, which Lookup lacks"):
        tagger.set_params(threshold=0.5).predict(TEXTS)
    with pytest.raises(ValueError, match="need a tagger with predict_spans"):
        SpanTagger(Lookup(), at_most_once=True).fit(TEXTS, SPANS)


@pytest.mark.parametrize("kind", ["O", "I-x", "a\nb", 7, False])
def test_any_type_comes_back(kind):
    tagger = SpanTagger(at_most_once=[kind]).fit(["a b"] * 3, [[(0, 1, kind)]] * 3)
    [[span]] = tagger.predict(["a b a b"])
    assert (span.type, type(span.type)) == (kind, type(kind))


@pytest.mark.parametrize("spans", [SPANS, SPANS[:9]], ids=["ragged", "equal"])
def test_cross_validation(spans):
    texts = TEXTS[: len(spans)]
    assert cross_val_score(SpanTagger(), texts, spans, cv=5, error_score="raise")[1] > 0.5
    predicted = cross_val_predict(SpanTagger(), texts, spans, cv=3)
    assert (
        predicted[0]
        == SpanTagger().fit(texts[len(texts) // 3 :], spans[len(texts) // 3 :]).predict(texts)[0]
    )


def test_search():
    grid = {"tagger__crfclassifier__c2": [1e4, 0.2], "threshold": [1.0, 0.5]}
    search = GridSearchCV(original := SpanTagger(), grid, cv=2, error_score="raise")
    best = search.fit(TEXTS * 2, SPANS * 2).best_estimator_
    assert (best.tagger_[-1].c2, best.threshold, best.tagger_[-1].constraints) == (0.2, 0.5, "bio")
    assert original.tagger is None
    assert original.get_params()["tagger__crfclassifier__c2"] == 0.1
    assert clone(best).get_params()["tagger__crfclassifier__c2"] == 0.2


def test_as_the_last_step_of_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(list), SpanTagger()).fit(TEXTS, SPANS)
    assert pipeline.score(TEXTS, SPANS) == 1


@pytest.mark.parametrize("routing", [False, True])
def test_a_weight_of_two_is_two_copies(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        weighted = SpanTagger().fit(TEXTS, SPANS, [2] * len(TEXTS))
    doubled = SpanTagger().fit(TEXTS * 2, SPANS * 2)
    assert weighted.tagger_[-1].objective_ == pytest.approx(
        doubled.tagger_[-1].objective_, rel=1e-3
    )


def test_decisions_change_without_a_fit_but_the_tokenizer_does_not(tagger):
    text = ["Ann went to Oslo. Li went to Oslo."]
    kinds = [span.type for span in tagger.predict(text)[0]]
    assert kinds.count(PLACE) == 2
    assert tagger.set_params(tokenizer=r"\S").score(TEXTS, SPANS) == 1
    [once] = tagger.set_params(at_most_once=[PLACE]).predict(text)
    assert [span.type for span in once].count(PLACE) == 1
    assert tagger.set_params(threshold=1.0).predict(text) == [[]]
    with pytest.raises(ValueError, match="threshold must be"):
        tagger.set_params(threshold=50).predict(text)


def test_a_fold_may_lack_a_type():
    tagger = SpanTagger(at_most_once=["DATE"]).fit(TEXTS, SPANS)
    with pytest.warns(UserWarning, match=r"at_most_once names \['DATE'\]") as caught:
        assert bare(tagger.predict(TEXTS)) == SPANS
    assert caught[0].filename == __file__


def test_blanks_copies_and_order_change_nothing():
    spans = [(8, 11, "B", 0.5), (0, 5, "A"), (1, 4, "A")]
    tagger = SpanTagger(Lookup()).fit([" Ann \n  Li\u200b"], [spans])
    assert tagger.tagger_.y_ == [["B-A", "B-B"]]
    assert tagger.score([" Ann \n  Li\u200b"], [spans]) == 1


def test_spans_off_the_tokens_are_reported_and_judged_as_given():
    text, spans = annotated(("New York", "L"), "ers ", ("5", "N"), ("kg", "U"), " ", ("ok", "X"))
    with pytest.warns(UserWarning, match="3 of 4 spans") as caught:
        tagger = SpanTagger(Lookup()).fit([text], [spans])
    [warning] = caught
    assert warning.filename == __file__
    assert "texts[0][0:8], 'New York', is learned as 'New Yorkers'" in str(warning.message)
    assert "texts[0][12:13], '5', is left without a token" in str(warning.message)
    assert tagger.tagger_.y_ == [["B-L", "I-L", "B-U", "B-X"]]
    assert tagger.score([text], [spans]) == pytest.approx(2 * 1 / (4 + 3), abs=1e-12)
    assert SpanTagger(Lookup(), tokenizer=r"\S").fit([text], [spans]).score([text], [spans]) == 1


def test_weighted_score(tagger):
    spans = [SPANS[0], [SPANS[1][0], (0, 1, "unseen")]]
    assert tagger.score(TEXTS[:2], spans, [1, 3]) == pytest.approx(2 * 5 / 16, abs=1e-12)


def test_a_long_document():
    text, spans = annotated(*["at ", ("Oslo", "L"), ". "] * 20_000)
    assert SpanTagger(Lookup()).fit([text], [spans]).score([text], [spans]) == 1


@pytest.mark.parametrize(
    ("texts", "spans", "message"),
    [
        ("ab", [[], []], r"Wrap it in a list"),
        (pd.DataFrame({"text": ["a"]}), [[]], "one column"),
        (["a", None], [[], []], r"texts\[1\] must be a string"),
        ([["a"]], [[]], "lists of words"),
        (["a"], None, "a list of spans for each text"),
        (["a"], [[], []], "1 texts but 2"),
        (["a"], [None], r"spans\[0\] must be a list"),
        (["a"], [(0, 1, "X")], r"spans\[0\]\[0\] must be \(start, stop, type\)"),
        (["a"], [[{"start": 0, "label": "X"}]], r"spans\[0\]\[0\] must be"),
        (["a"], [[(0.0, 1.0, "X")]], "two integers"),
        (["", "a😀"], [[], [(1, 3, "X")]], r"texts\[1\].*stop <= 2.*UTF-16"),
        (["a"], [[(-1, 1, "X")]], "0 <= start"),
        (["a"], [[(1, 1, "X")]], "start < stop"),
        (["a b"], [[(1, 2, "X")]], "only blanks"),
        (["a"], [[(0, 1, "")]], "empty type"),
        (["a b"], [[(0, 1, "1"), (2, 3, 1)]], "types '1' and 1"),
        (["a b"], [[(0, 1, "X"), (2, 3, " X")]], "only in white space"),
        (["", " "], [[], []], "nothing to learn"),
    ],
)
def test_bad_input_leaves_the_model(tagger, texts, spans, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tagger.fit(texts, spans)
    assert tagger.score(TEXTS, SPANS) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tagger", "crf"),
        ("tagger", CRFClassifier),
        ("tokenizer", "("),
        ("tokenizer", 3),
        ("threshold", 2),
        ("at_most_once", "LOC"),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=f"{name} must be .+, found"):
        SpanTagger(**{name: value}).fit(TEXTS, SPANS)


def test_before_fit():
    assert SpanTagger().tokenize(["a, b"]) == [[(0, 1), (1, 2), (3, 4)]]
    with pytest.raises(NotFittedError):
        SpanTagger().predict(["a"])


def test_saving(tagger):
    saved = pickle.dumps((tagger, tagger.predict(TEXTS)))
    loaded, predictions = pickle.loads(saved)
    assert loaded.predict(TEXTS) == predictions
    assert predictions[0].text == TEXTS[0]
    assert b"skcrf._" not in saved
    assert b"span_tagger" not in saved
    for key, value in [("skcrf_format", 99), ("types_", 3), ("scheme_", "x"), ("tokenizer_", 3)]:
        with pytest.raises(ValueError, match=r"damaged|format 99"):
            SpanTagger().__setstate__(tagger.__getstate__() | {key: value})


def test_explain(tagger):
    assert "Ann] B-first name" in repr(tagger.explain(TEXTS[0]))
    assert tagger.explain(TEXTS[0], SPANS[0]).margin == 0
    assert "Ann] B-first name, not O" in repr(tagger.explain(TEXTS[0], SPANS[0][1:]))


def parsed(html):
    parser, tags, pieces = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), pieces.append
    parser.feed(html.encode().decode())
    return tags, "".join(pieces)


def test_text_stays_text():
    one = TaggedText([Span(4, 12, '"><i>', 0.5)], "<b> <script>&amp;\ud800")
    assert parsed(one._repr_html_()) == (
        {"div", "pre", "mark", "small"},
        '\n<b> <script>"><i> 0.50&amp;\\ud800',
    )


def test_much_text_is_cut_short():
    many = TaggedTexts(
        [TaggedText([Span(0, 1, "X", 1), Span(30_000, 30_001, "X", 1)], "a" * 40_000)] * 60
    )
    assert "10 more texts" in many._repr_html_()
    assert "20,000 more characters" in many[:1]._repr_html_()


def test_the_text_modules_are_light():
    code = "import sys, skcrf._text.model; print({'scipy', 'sklearn'} & set(sys.modules))"
    assert run_python(code).strip() == "set()"


def test_a_tagger_with_a_number_of_steps_is_no_pipeline():
    class Stepping(Lookup):
        steps = 100

    assert bare(SpanTagger(Stepping()).fit(TEXTS, SPANS).predict(TEXTS)) == SPANS
