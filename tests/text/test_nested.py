"""Spans that overlap: in training, in predictions, in the metrics and as highlighted text."""

import random
from html.parser import HTMLParser

import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skcrf import ANY, CRFClassifier, HMMClassifier, Span, SpanTagger, TaggedText
from skcrf._models.chain.model import ChainModel
from skcrf.features import TokenFeaturizer
from skcrf.metrics import entity_errors, entity_f1_score
from tests.text.helpers import bare, copies, marked

TEXTS, SPANS = marked(
    *(
        line
        for place in ["France", "Peru", "New Spain"]
        for line in [
            f"Then we saw [PER the king of [LOC {place}]] on the long road.",
            f"It was said that [PER a son of [PER the king of [LOC {place}]]] had left us all.",
            f"They went to [LOC {place}] by the long road.",
        ]
    )
)


@pytest.fixture(scope="module")
def tagger():
    return SpanTagger().fit(TEXTS, SPANS)


def test_all_layers_are_learned_and_saved(tagger, tmp_path):
    assert len(tagger.outer_taggers_) == 2
    assert tagger.score(TEXTS, SPANS) == entity_f1_score(SPANS, tagger.predict(TEXTS)) == 1
    texts, spans = marked("Then we saw [PER the king of [LOC Chile]] on the long road.")
    assert bare(tagger.predict(texts)) == spans
    for copy in copies(tagger, tmp_path):
        assert copy.predict(texts) == tagger.predict(texts)


def test_each_layer_is_the_tagger_of_its_spans(tagger):
    found = set()
    flat = SpanTagger().set_params(tagger__crfclassifier__constraints="bioes")
    for depth in range(3):
        layer = [sorted(own, key=lambda span: span[1] - span[0])[depth:][:1] for own in SPANS]
        found.update(flat.fit(TEXTS, layer).predict(TEXTS)[1])
    assert tagger.predict(TEXTS)[1] == [pytest.approx(span, abs=0.03) for span in sorted(found)]


@pytest.mark.parametrize("n_depths", [2, 3])
def test_doubt_about_the_inside_of_a_span_is_no_doubt_about_the_span(n_depths):
    text = "We met the king of Peru."
    king = 7, 23, "PER"
    annotations = [[king], [king, (19, 23, "LOC")], [king, (11, 23, "JOB"), (19, 23, "LOC")]]
    tagger = SpanTagger().fit([text] * 20 * n_depths, annotations[:n_depths] * 20)
    assert king in bare(tagger.predict([text]))[0]
    assert bare(tagger.set_params(threshold=0.95).predict([text])) == [[king]]
    [(_, probabilities)] = tagger.predict_proba([text])
    assert (probabilities[:, -1] > 0.95).tolist() == [False] * 2 + [True] * 4 + [False]


def test_unknown_text_within_a_span_is_refused():
    start, stop, _ = SPANS[0][0]
    with pytest.raises(ValueError, match=r"texts\[9\]\[24:30\] is marked ANY within.*ANY too"):
        SpanTagger().fit([*TEXTS, TEXTS[0]], [*SPANS, [(start, stop, "PER"), (24, 30, ANY)]])
    tagger = SpanTagger().fit([*TEXTS, TEXTS[0]], [*SPANS, [(start, stop, ANY), (24, 30, ANY)]])
    assert tagger.score(TEXTS, SPANS) == 1


def test_a_class_weight_goes_to_the_layers_that_have_its_tag():
    tagger = SpanTagger().set_params(tagger__crfclassifier__class_weight={"S-LOC": 2, "B-PER": 3})
    layers = [tagger.fit(TEXTS, SPANS).tagger_[-1], *tagger.outer_taggers_]
    assert [crf.class_weight for crf in layers] == [{"S-LOC": 2}, {"B-PER": 3}, {"B-PER": 3}]
    with pytest.raises(ValueError, match="S-loc"):
        tagger.set_params(tagger__crfclassifier__class_weight={"S-loc": 2}).fit(TEXTS, SPANS)


def test_features_from_a_generator_serve_all_layers():
    step = FunctionTransformer(lambda X: iter(TokenFeaturizer().fit_transform(X)))
    tagger = SpanTagger(make_pipeline(step, CRFClassifier(c2=0.1))).fit(TEXTS, SPANS)
    assert tagger.score(TEXTS, SPANS) == 1


def test_the_features_are_made_once_for_all_layers():
    calls = []
    counter = FunctionTransformer(lambda X: calls.append(1) or X)
    tagger = SpanTagger(make_pipeline(counter, TokenFeaturizer(), CRFClassifier()))
    tagger.fit(TEXTS, SPANS)
    calls.clear()
    tagger.predict(TEXTS)
    assert calls == [1]


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_each_layer_is_scored_once(threshold, monkeypatch):
    tagger = SpanTagger(threshold=threshold).fit(TEXTS, SPANS)
    lattices = ChainModel.lattices
    calls = []
    monkeypatch.setattr(ChainModel, "lattices", lambda *given: calls.append(1) or lattices(*given))
    assert tagger.score(TEXTS, SPANS) == 1
    assert len(calls) == 3


def test_longest_keeps_the_outermost():
    tagger = SpanTagger(overlaps="longest").fit(TEXTS, SPANS)
    assert (tagger.outer_taggers_, tagger.scheme_) == ([], "bio")
    assert bare(tagger.predict(TEXTS)) == [own[:1] for own in SPANS]
    assert tagger.score(TEXTS, SPANS) == pytest.approx(2 * 9 / (9 + 18))


@pytest.mark.parametrize("seed", range(5))
def test_any_spans_are_learned_and_none_is_predicted_twice(seed):
    """They nest, cross and coincide."""
    rng = random.Random(seed)
    texts = [" ".join(f"{text}{word}" for word in "abcdefgh") for text in "0123"]
    spans = []
    for _ in texts:
        borders = [sorted(rng.sample(range(9), 2)) for _ in range(6)]
        spans.append(sorted({(3 * a, 3 * b - 1, rng.choice("XY")) for a, b in borders}))
    tagger = SpanTagger().set_params(tagger__crfclassifier__c2=0.01).fit(texts, spans)
    assert bare(tagger.predict(texts)) == spans
    for own in bare(tagger.set_params(threshold=0).predict([*texts, "9a 9b 9c"])):
        assert len(set(own)) == len(own) > 0


def test_a_type_is_once_in_all_layers_together(tagger):
    [found] = tagger.predict(TEXTS[1:2])
    people = [span for span in found if span.type == "PER"]
    once = SpanTagger(at_most_once=["PER"]).fit(TEXTS, SPANS)
    least_sure = min(people, key=lambda span: span.probability)
    assert once.predict(TEXTS[1:2]) == [[span for span in found if span != least_sure]]


def test_a_text_of_weight_zero_adds_no_layer():
    tagger = SpanTagger().fit(TEXTS, SPANS, sample_weight=[1, 0, 2] * 3)
    repeats = [index for index in range(9) for _ in range([1, 0, 2][index % 3])]
    expected = SpanTagger().fit([TEXTS[i] for i in repeats], [SPANS[i] for i in repeats])
    assert len(tagger.outer_taggers_) == 1
    assert tagger.predict(TEXTS)[0] == [
        pytest.approx(span, abs=1e-3) for span in expected.predict(TEXTS)[0]
    ]


@pytest.mark.parametrize(
    "inner",
    [
        make_pipeline(TokenFeaturizer(), HMMClassifier()),
        GridSearchCV(
            make_pipeline(TokenFeaturizer(), CRFClassifier()), {"crfclassifier__c2": [0.1]}, cv=3
        ),
    ],
)
def test_other_taggers(inner):
    found = bare(SpanTagger(inner).fit(TEXTS, SPANS).predict(TEXTS))
    assert all({*true} <= {*own} for true, own in zip(SPANS, found, strict=True))


def test_too_many_layers_are_refused():
    texts = ["a b " * 20]
    spans = [[(0, stop, "X") for stop in range(1, 80, 2)]]
    with pytest.raises(ValueError, match=r"spans\[0\].*32 deep.*overlaps='longest'"):
        SpanTagger().fit(texts, spans)
    assert bare(SpanTagger(overlaps="longest").fit(texts, spans).predict(texts)) == [spans[0][-1:]]


def test_an_inner_error_leaves_the_outer_span_right():
    [error] = entity_errors([[(0, 9, "X"), (4, 9, "X")]], [[(0, 9, "X"), (6, 9, "X")]])
    assert (error.kind, error.true_start, error.predicted_start) == ("misplaced", 4, 6)


class Marks(HTMLParser):
    """Collects the text, and how many marks lie on each character."""

    def __init__(self, html):
        super().__init__()
        self.open, self.text, self.depths, self.notes = [], "", [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if self.open[-1] == "small":
            self.notes.append((len(self.text) - 1, data))
        else:
            self.text += data
            self.depths += [self.open.count("mark")] * len(data)


@pytest.mark.parametrize("seed", range(20))
def test_highlighted_text_has_each_character_once_under_all_its_spans(seed):
    rng = random.Random(seed)
    text = "a<b & c>d e"
    spans = [Span(*sorted(rng.sample(range(12), 2)), f"T{n}", 1) for n in range(4)]
    marks = Marks(TaggedText(spans, text)._repr_html_())
    assert (marks.text, marks.open) == ("\n" + text, [])
    assert marks.depths[1:] == [sum(s.start <= i < s.stop for s in spans) for i in range(11)]
    assert sorted(marks.notes) == sorted((span.stop, f"{span.type} 1.00") for span in spans)
