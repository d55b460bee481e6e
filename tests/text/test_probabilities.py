"""The calibrated probabilities of spans, and the probabilities of tokens."""

import random
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression

from skcrf import ANY, SpanTagger
from tests.text import test_nested
from tests.text.helpers import bare, copies, marked


def noisy(n_texts, seed):
    """Each word is a span with its own chance. The other words are noise to overfit."""
    rng = random.Random(seed)
    lines = []
    for _ in range(n_texts):
        chance = rng.choice([5, 60, 80, 95])
        word = f"[X w{chance}]" if rng.random() < chance / 100 else f"w{chance}"
        lines.append(f"n{rng.randrange(99)} n{rng.randrange(99)} {word} n{rng.randrange(99)}")
    return marked(*lines)


def outcomes(tagger, texts, spans):
    pairs = zip(tagger.predict(texts), spans, strict=True)
    return np.array([(s.probability, s[:3] in true) for own, true in pairs for s in own]).T


@pytest.fixture
def tagger():
    return SpanTagger().fit(*noisy(300, 0))


def test_calibration_is_a_logistic_regression_on_the_log_odds(tagger, tmp_path):
    held_out, test = noisy(3000, 1), noisy(3000, 2)
    raw, is_right = outcomes(tagger, *held_out)
    peer = LogisticRegression(C=1e6).fit(logit(raw)[:, None], is_right)
    before, is_right = outcomes(tagger, *test)
    tagger.calibrate(*noisy(50, 3)).calibrate(*held_out)
    after, _ = outcomes(tagger, *test)
    assert_allclose(after, peer.predict_proba(logit(before)[:, None])[:, 1], atol=0.005)
    assert abs(after.mean() - is_right.mean()) < 0.03 < abs(before.mean() - is_right.mean())
    for copy in copies(tagger, tmp_path):
        assert copy.predict(test[0][:20]) == tagger.predict(test[0][:20])
    assert tagger.fit(*noisy(300, 0)).calibration_ is None


@pytest.mark.parametrize("threshold", [0.6, 0.8, 1])
def test_the_threshold_applies_to_the_calibrated_probability(tagger, threshold):
    texts, _ = noisy(200, 2)
    raw = tagger.set_params(threshold=0).predict(texts)
    slope, intercept = tagger.calibrate(*noisy(500, 1)).calibration_
    expected = [
        [s[:3] for s in own if expit(slope * logit(s.probability) + intercept) >= threshold]
        for own in raw
    ]
    assert bare(tagger.predict(texts)) == bare(raw)
    assert bare(tagger.set_params(threshold=threshold).predict(texts)) == expected


def test_calibration_leaves_out_what_nobody_annotated(tagger):
    texts, spans = noisy(200, 1)
    expected = tagger.calibrate(texts, spans).calibration_
    unread = [[(0, len(text), ANY)] for text in texts]
    assert tagger.calibrate(texts * 2, spans + unread).calibration_ == expected
    for useless in unread, [[(start, stop, "x") for start, stop, _ in own] for own in spans]:
        with pytest.raises(ValueError, match=r"nothing to calibrate on.*\['X'\]"):
            tagger.calibrate(texts, useless)
    assert tagger.calibration_ == expected
    with pytest.raises(NotFittedError):
        clone(tagger).calibrate(texts, spans)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("calibration_", (0.0, 0.0)),
        ("calibration_", (1.0, np.nan)),
        ("calibration_", 1.0),
        ("patterns_", {"a": "("}),
        ("blanks_", "no"),
        ("outer_taggers_", None),
    ],
)
def test_damage(tagger, key, value):
    with pytest.raises(ValueError, match=key.rstrip("_")):
        SpanTagger().__setstate__(tagger.__getstate__() | {key: value})


def test_the_probabilities_of_tokens_against_enumeration(tmp_path):
    texts, spans = marked("[A a b] c c c [B d]", "c c c [B a] c c [A d]")
    spans = [[(start, stop, {"A": 10, "B": 9}[kind]) for start, stop, kind in own] for own in spans]
    tagger = SpanTagger().fit(texts, spans)
    featurizer, crf = tagger.tagger_
    paths = list(product(crf.classes_.tolist(), repeat=3))
    chances = np.exp(
        crf.log_likelihood(featurizer.transform([["a", "d", "b"]] * len(paths)), paths)
    )
    has_type = [[[tag[2:] == kind for kind in ("9", "10")] for tag in path] for path in paths]
    *estimators, light, _ = copies(tagger, tmp_path)
    assert light.types_ == tagger.types_ == [9, 10]
    for predict_proba in light.predict_type_proba, *(own.predict_proba for own in estimators):
        (offsets, found), (none, empty) = predict_proba(["a  d b", ""])
        assert (offsets, none, empty.shape) == ([(0, 1), (3, 4), (5, 6)], [], (0, 2))
        assert_allclose(found, np.tensordot(chances, has_type, 1))
        assert predict_proba([]) == []


def test_a_token_in_nested_spans_has_both_types():
    tagger = SpanTagger().fit(test_nested.TEXTS, test_nested.SPANS)
    [(offsets, found)] = tagger.predict_proba(test_nested.TEXTS[:1])
    expected = [
        [
            any(a <= start < b and kind == own for a, b, own in test_nested.SPANS[0])
            for kind in types
        ]
        for (start, _), types in zip(offsets, [tagger.types_] * len(offsets), strict=True)
    ]
    assert (found > 0.5).tolist() == expected
