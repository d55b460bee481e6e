"""Patterns, blanks, text that nobody annotated, known spans, and the choice of a scheme."""

import re

import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skcrf import ANY, CRFClassifier, HMMClassifier, SpanTagger
from skcrf.datasets import spans_to_tags
from skcrf.features import TokenFeaturizer
from skcrf.metrics import entity_f1_score
from tests.text import test_nested
from tests.text.helpers import bare, copies, marked

TEXTS, SPANS = marked(
    *(
        f"Last year [PER {who}] moved to [LOC {where}] for some good reasons."
        for who in ["Ana", "Mei Lin", "Kofi"]
        for where in ["Lima", "New York", "Rio de Janeiro"]
    )
)


def crf(**parameters):
    return make_pipeline(TokenFeaturizer(), CRFClassifier(**parameters))


def test_the_columns_of_patterns_and_blanks():
    seen = []
    spy = FunctionTransformer(lambda X: seen.append(X) or X)
    patterns = {"z": r"\d\.\d", "a": re.compile("X|q?", re.IGNORECASE)}
    tagger = SpanTagger(make_pipeline(spy, crf()), patterns=patterns, blanks=True)
    tagger.fit(["axe 11.5\r\nb"], [[(0, 3, "T")]])
    assert seen[0][0] == [
        ("axe", "U-a", "O", "none"),
        ("11", "O", "B-z", "space"),
        (".", "O", "I-z", "none"),
        ("5", "O", "L-z", "none"),
        ("b", "O", "O", "line"),
    ]


def test_a_pattern_tells_what_the_words_cannot(tmp_path):
    def data(numbers):
        return marked(*(f"see {n} now" if n % 2 else f"see [EVEN {n}] now" for n in numbers))

    train, test = data([11, 13, 12, 14]), data([26, 27, 38, 39, 40, 45])
    assert SpanTagger().fit(*train).score(*test) < 1
    tagger = SpanTagger(patterns={"even": re.compile(r"\d[02468]")}).fit(*train)
    tagger.set_params(patterns=None, blanks=True)  # These take a new fit.
    for copy in tagger, *copies(tagger, tmp_path):
        assert bare(copy.predict(test[0])) == test[1]
    assert "U-even" in repr(tagger.explain("see 26 now"))


def test_blanks_tell_what_the_words_cannot(tmp_path):
    texts, spans = marked("a b\n[HEAD c] d", "a b c d", "a\n[HEAD b] c d")
    tagger = SpanTagger(blanks=True).fit(texts * 5, spans * 5)
    for copy in tagger, *copies(tagger, tmp_path):
        assert bare(copy.predict(texts)) == spans


@pytest.mark.parametrize(
    ("patterns", "message"),
    [
        (
            {"id": "(a"},
            r"patterns\['id'\], '\(a', is no regular expression: missing \).*position 0",
        ),
        ({"id": "a{99999999999}"}, r"patterns\['id'\].*too large"),
        ({"id": re.compile(b"a")}, r"patterns\['id'\] must be a string"),
        ([r"\d"], "patterns must be None or a dict from names"),
    ],
)
def test_bad_patterns(patterns, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SpanTagger(patterns=patterns).fit(TEXTS, SPANS)


def test_text_that_nobody_annotated_teaches_no_absence():
    unread = "Last year Olga moved to Oslo for some good reasons."
    texts = [*TEXTS, *[unread] * 30]
    assert SpanTagger().fit(texts, SPANS + [[]] * 30).predict([unread]) == [[]]
    tagger = SpanTagger().fit(texts, SPANS + [[(0, len(unread), ANY)]] * 30)
    assert tagger.types_ == ["LOC", "PER"]
    [expected] = SpanTagger().fit(TEXTS, SPANS).predict([unread])
    assert tagger.predict([unread]) == [[pytest.approx(span, abs=0.01) for span in expected]]


def test_a_span_within_such_text_has_its_own_ends():
    texts, spans = marked("[ANY a [X b] c] d", "[X e f] g[ANY  ]h [ANY ]")
    tagger = SpanTagger(crf(constraints="bio")).fit(texts, spans)
    tags = [[ANY, "B-X", {"O", "B-X"}, "O"], ["B-X", "I-X", "O", "O"]]
    expected = crf(constraints="bio").fit([text.split() for text in texts], tags)
    assert tagger.tagger_[-1].objective_ == pytest.approx(expected[-1].objective_)


def test_nothing_but_such_text_is_refused():
    with pytest.raises(ValueError, match="mark no span"):
        SpanTagger().fit(["a b"], [[(0, 1, ANY)]])


def test_predictions_in_such_text_count_only_if_true():
    tagger = SpanTagger().fit(TEXTS, SPANS)
    texts, spans = marked(
        "[ANY Last year Ana] moved to [LOC Lima] for some good reasons.",
        "[ANY Last year [PER Ana] moved to New] York for [LOC some] good reasons.",
    )
    predicted = tagger.predict(texts)
    assert tagger.score(texts, spans) == pytest.approx(2 * 2 / (3 + 2))
    assert entity_f1_score(spans, predicted) == pytest.approx(2 * 2 / (3 + 2))
    with pytest.raises(TypeError, match=r"y_pred\[0\]\[0\]"):
        entity_f1_score(predicted, spans)
    with pytest.raises(TypeError, match="must be"):
        spans_to_tags([(0, 1, ANY)], 1)


@pytest.mark.parametrize("scheme", ["bio", "bilou", "bioes", "bmes", None])
def test_known_spans_are_evidence(scheme, tmp_path):
    inner = crf(constraints=scheme) if scheme else make_pipeline(TokenFeaturizer(), HMMClassifier())
    tagger = SpanTagger(inner).fit(TEXTS, SPANS)
    text = "Last year Ana moved to New York for some good reasons."
    known = [[(23, 26, "LOC")]]
    [found] = tagger.set_params(threshold=1e-3).predict([text], known)
    assert (23, 26, "LOC", 1.0) in found
    for copy in copies(tagger, tmp_path):
        assert copy.predict([text], iter(known)) == [found]

    # By the rule of conditional probability, a span's is now its share among the paths with "New".
    from_tags = [ANY] * 12
    from_tags[5] = spans_to_tags([(0, 1, "LOC")], 1, scheme=tagger.scheme_)[0]
    from_tags[6] = {tag for tag in tagger.tagger_.classes_ if tag[0] not in "IMLE"}
    assert tagger.predict([text], [from_tags]) == [[pytest.approx(span) for span in found]]


def test_known_spans_come_back_as_given_whatever_the_model_can_express():
    tagger = SpanTagger().fit(TEXTS, SPANS)
    known = [(0, 9, "DATE"), (5, 9, "DATE"), (11, 13, "PER"), (14, 30, ANY)]
    [found] = tagger.predict(TEXTS[:1], [known])
    assert bare([found]) == [[*known[:3], (23, 27, "LOC")]]
    assert [span.probability for span in found[:3]] == [1, 1, 1]
    assert bare(tagger.predict(TEXTS[:1], [[(23, 31, "CODE")]])) == [
        [(10, 13, "PER"), (23, 31, "CODE")]
    ]


def test_known_spans_may_break_at_most_once():
    tagger = SpanTagger(at_most_once=True).fit(TEXTS, SPANS)
    known = [(0, 4, "PER"), (5, 9, "PER")]
    assert bare(tagger.predict(TEXTS[:1], [known])) == [[*known, (23, 27, "LOC")]]


def test_known_spans_among_nested_ones():
    tagger = SpanTagger().fit(test_nested.TEXTS, test_nested.SPANS)
    [text] = test_nested.TEXTS[:1]
    king, france = test_nested.SPANS[0]
    for known, expected in [
        (king, [king, france]),
        (france, [king, france]),
        ((*france[:2], "ORG"), [king, (*france[:2], "ORG")]),
        ((16, 30, "PER"), [(16, 30, "PER"), france]),
        ((8, 15, "PER"), [(8, 15, "PER"), france]),
    ]:
        assert bare(tagger.predict([text], [[known]])) == [expected]


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ([], "1 texts but 0 entries in known"),
        ([[(0, 99, "X")]], r"known\[0\]\[0\] is \(0, 99, 'X'\)"),
        ([(0, 3, "X")], r"known\[0\]\[0\] must be \(start, stop, type\)"),
        ("PER", "known must have a list of spans"),
    ],
)
def test_bad_known_spans(known, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SpanTagger().fit(TEXTS, SPANS).predict(TEXTS[:1], known)


def test_the_scheme_marks_ends_where_spans_cover_most_of_the_text():
    words = marked("[W 我][W 喜欢][W 北京][ANY 大学的图书馆和食堂]。")
    assert SpanTagger().fit(*words).scheme_ == "bioes"
    assert SpanTagger().set_params(tagger__crfclassifier__c2=1).fit(*words).scheme_ == "bioes"
    assert SpanTagger(crf(constraints="bio")).fit(*words).scheme_ == "bio"
    entities = SpanTagger(inner := crf()).fit(TEXTS, SPANS)
    assert entities.scheme_ == entities.tagger_[-1].constraints == "bio"
    assert inner[-1].constraints is None
