"""The tagger and the metrics read a user's spans alike."""

import pytest

from skcrf import SpanTagger
from skcrf.datasets import convert_tags, tags_to_spans
from skcrf.metrics import entity_errors, entity_f1_score

TEXTS = ["Ann is in Oslo now", "Bob is in Lima now"] * 2
SPANS = [[(0, 3, "PER"), (10, 14, "LOC")]] * 4
FORMS = {
    "dicts": [[{"start": a, "end": b, "label": kind} for a, b, kind in own] for own in SPANS],
    "fields": [[{"start": a, "stop": b, "type": kind} for a, b, kind in own] for own in SPANS],
    "sets": list(map(set, SPANS)),
    "untrimmed": [[(0, 4, "PER"), (9, 15, "LOC")]] * 4,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_scores_the_same(form):
    tagger = SpanTagger().fit(TEXTS, spans := FORMS[form])
    predicted = tagger.predict(TEXTS)
    assert [[span[:3] for span in own] for own in predicted] == SPANS
    assert entity_f1_score(spans, predicted) == tagger.score(TEXTS, spans) == 1
    assert entity_errors(spans, SPANS, X=TEXTS) == []


def test_predictions_bring_their_texts():
    predicted = SpanTagger().fit(TEXTS, SPANS).predict(TEXTS[:1])
    [error] = entity_errors([SPANS[0][:1]], predicted)
    assert (error.kind, error.predicted_text) == ("spurious", "Oslo")
    for span in [(3, 4, "PER"), (10, 40, "LOC")]:
        with pytest.raises(ValueError, match=r"y_true\[0\]\[0\].*(only blanks|stop <= 18)"):
            entity_f1_score([[span]], predicted)


def test_types_that_differ_in_blanks_are_refused():
    with pytest.raises(ValueError, match="only in white space"):
        entity_f1_score([[(0, 1, "X\r")]], [[(0, 1, "X")]])


def test_a_quotation_does_not_pass_for_the_type():
    with pytest.raises(TypeError, match=r"spans\[0\]\[0\] must be"):
        SpanTagger().fit(["Oslo"], [[(0, 4, "Oslo", "LOC")]])


@pytest.mark.parametrize(
    "read",
    [tags_to_spans, convert_tags, lambda y: entity_f1_score([y[:1], y[1:]], [["O"], ["O"]])],
)
def test_a_tag_without_a_type_among_typed_ones_is_refused(read):
    with pytest.raises(ValueError, match=r"'I' without a type.*'B-LOC'"):
        read(["B-LOC", "I"])
