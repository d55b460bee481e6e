"""What the errors about texts, spans and tokenizers advise gives a right result."""

import pytest
from sklearn.pipeline import make_pipeline

from skcrf import CRFClassifier, SpanTagger
from skcrf.features import TokenFeaturizer

TEXTS = ["😀 in Oslo", ""]
OSLO = (5, 9, "LOC")
SPANS = [[OSLO], []]


@pytest.mark.parametrize(
    ("texts", "spans", "advice"),
    [
        (TEXTS[0], SPANS, "Wrap it in a list"),
        ([TEXTS[0].encode(), ""], SPANS, "Decode bytes"),
        ([TEXTS[0], None], SPANS, "missing text as ''"),
        (TEXTS, SPANS[:1], r"which is \[\] if it has none"),
        (TEXTS, [[OSLO], None], r"Give \[\] for a text"),
        (TEXTS, [[(6, 10, "LOC")], []], "count characters, not bytes or UTF-16"),
        (TEXTS, [[OSLO, (1, 2, "X")], []], "remove it"),
    ],
)
def test_the_advice_leads_to_the_same_training_data(texts, spans, advice):
    tagger = SpanTagger()
    with pytest.raises((TypeError, ValueError), match=advice):
        tagger.fit(texts, spans)
    assert tagger.fit(TEXTS, SPANS).score(TEXTS, SPANS) == 1


def test_lists_of_words_go_to_a_pipeline():
    X, y = [["in", "Oslo"]], [["O", "B-LOC"]]
    with pytest.raises(TypeError, match="Pipeline of TokenFeaturizer and CRFClassifier"):
        SpanTagger().fit(X, y)
    assert make_pipeline(TokenFeaturizer(), CRFClassifier()).fit(X, y).predict(X) == y


def test_the_pattern_that_replaces_split():
    with pytest.raises(TypeError, match="pass the pattern r'") as error:
        SpanTagger(tokenizer=str.split).tokenize(["a. bc"])
    pattern = str(error.value).split("'")[-2]
    assert SpanTagger(tokenizer=pattern).tokenize(["a. bc"]) == [[(0, 2), (3, 5)]]


def test_a_tokenizer_that_splits_where_the_spans_stop():
    texts, spans = ["in Oslos"], [[(3, 7, "LOC")]]
    with pytest.warns(UserWarning, match="a tokenizer that splits there"):
        assert SpanTagger().fit(texts, spans).score(texts, spans) == 0
    assert SpanTagger(tokenizer=r"Oslo|\S").fit(texts, spans).score(texts, spans) == 1
