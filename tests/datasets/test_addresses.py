from itertools import chain

import pytest
from sklearn_crfsuite import CRF

from skcrf.datasets import convert_tags, make_address_texts, make_addresses, tags_to_spans
from skcrf.metrics import entity_f1_score


def test_addresses_are_seeded_and_well_formed():
    X, y = make_addresses(200, random_state=0)
    assert len(X) == 200
    assert (X, y) == make_addresses(200, random_state=0) != make_addresses(200, random_state=1)
    assert list(map(len, X)) == list(map(len, y))
    assert {type(item) for item in chain(*X, *y)} == {str}
    assert [convert_tags(tags, "bio") for tags in y] == y


def test_the_texts_have_the_same_fields():
    texts, spans = make_address_texts(200, random_state=0)
    for text, own, words, tags in zip(
        texts, spans, *make_addresses(200, random_state=0), strict=True
    ):
        assert text == " ".join(words).replace(" ,", ",")
        fields = [(" ".join(words[start:stop]), kind) for start, stop, kind in tags_to_spans(tags)]
        assert [(text[start:stop], kind) for start, stop, kind in own] == fields


def test_context_helps_but_does_not_settle_everything():
    X, y = make_addresses(600, random_state=0)
    words = [[{"word": word.lower(), "is_number": word.isdigit()} for word in x] for x in X]
    chained = CRF().fit(words[:400], y[:400]).predict(words[400:])
    alone = CRF().fit([[token] for token in chain(*words[:400])], [[t] for t in chain(*y[:400])])
    unchained = [[alone.predict_single([token])[0] for token in x] for x in words[400:]]
    assert entity_f1_score(y[400:], unchained) + 0.2 < entity_f1_score(y[400:], chained) < 0.99


def test_negative_size():
    with pytest.raises(ValueError, match="n_samples"):
        make_addresses(-1)
