"""`Tagger` answers as the saved estimator does, with neither scikit-learn nor SciPy."""

import copy
import io
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sklearn.pipeline import Pipeline, make_pipeline

import skcrf
from skcrf import ANY, CRFClassifier, SpanTagger, Tagger
from skcrf.datasets import make_addresses
from skcrf.features import SequenceVectorizer, TokenFeaturizer
from tests.estimators.helpers import as_tags, run_python
from tests.saved import cases
from tests.saved.cases import plain
from tests.saving.files import VECTORS, with_vectors

DICTS = cases.DICTS, as_tags(cases.LABELS), cases.NEW_DICTS + cases.GAPS
WORDS = cases.WORDS, cases.TAGS, cases.NEW_WORDS
MODELS = {
    "crf": (CRFClassifier(), DICTS),
    "rich": (CRFClassifier(**cases.RICH), DICTS),
    "cv": (skcrf.CRFClassifierCV(c2s=[0.5, 2], cv=2), DICTS),
    "memm": (skcrf.MEMMClassifier(), DICTS),
    "hmm": (skcrf.HMMClassifier(), DICTS),
    "vectorized": (make_pipeline(SequenceVectorizer(min_freq=2), CRFClassifier()), DICTS),
    "words": (cases.tagger(gazetteers=cases.CITIES), WORDS),
    "nested": (Pipeline([("a", "passthrough"), ("b", cases.tagger())]), WORDS),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def saved(model, path):
    skcrf.save(model, path)
    return Tagger(path)


def light_answers(path, X):
    """Return what a new process predicts, and the heavy modules that it then has."""
    code = """
import json, sys, skcrf
tagger, X = skcrf.Tagger(sys.argv[1]), json.loads(sys.argv[2])
tagger.predict_proba(X), tagger.predict_spans(X, threshold=0.2, at_most_once=True), tagger.classes_
answers = tagger.predict(X)
print(json.dumps([answers, sorted({"joblib", "scipy", "sklearn"} & set(sys.modules))]))
"""
    return json.loads(run_python(code, path, json.dumps(X)))


@pytest.mark.parametrize("name", MODELS)
def test_it_answers_as_the_estimator(name, path):
    model, (X, y, new) = MODELS[name]
    tagger = saved(model.fit(X, y), path)
    last = model[-1] if name == "nested" else model
    features = new
    if isinstance(last, Pipeline):
        last, features = last[-1], last[0].transform(new)
    known = [["O"] + [ANY] * (len(x) - 1) for x in new]
    assert tagger.classes_.tolist() == model.classes_.tolist()
    for method, options in [
        ("predict", {}),
        ("predict", {"known": known, "at_most_once": True}),
        ("predict_proba", {"known": known}),
        ("predict_spans", {}),
        ("predict_spans", {"known": known, "threshold": 0.01, "at_most_once": True}),
    ]:
        expected = getattr(last, method)(features, **options)
        assert plain(getattr(tagger, method)(new, **options)) == plain(expected)
    assert tagger.predict(iter(new)) == model.predict(new)
    answers, modules = light_answers(path, new)
    assert answers == model.predict(new)
    assert "sklearn" not in modules if name in ("hmm", "vectorized") else modules == []


@pytest.mark.parametrize("is_file", [False, True])
def test_a_union_with_vectors_works_through_scikit_learn(is_file, path):
    (file := path.with_name("vectors.txt")).write_text("york 1 0\nleft 0 2\nives 3 1\n")
    model = with_vectors(file if is_file else VECTORS).fit(cases.WORDS, cases.TAGS)
    expected = plain(model.predict_proba(cases.NEW_WORDS))
    assert plain(saved(model, path).predict_proba(cases.NEW_WORDS)) == expected
    assert plain(skcrf.load(path).predict_proba(cases.NEW_WORDS)) == expected


def test_raw_text(path):
    spans = [[(a, b, ord(kind)) for a, b, kind in own] for own in cases.SPANS]
    model = SpanTagger(threshold=0.01, at_most_once=[ord("L")]).fit(cases.TEXTS, spans)
    tagger, texts = saved(model, path), cases.NEW_TEXTS
    assert tagger.predict(texts) == tagger.predict_spans(iter(texts)) == model.predict(texts)
    assert light_answers(path, texts) == [plain(model.predict(texts)), []]
    assert tagger.predict(texts)[0].text == texts[0]
    assert tagger.predict([]) == []

    loose = tagger.predict_spans(texts, threshold=0.02, at_most_once=False)
    assert loose == model.set_params(threshold=0.02, at_most_once=None).predict(texts)
    assert loose != tagger.predict(texts)
    assert (offsets := tagger.tokenize(texts)) == model.tokenize(texts)
    assert list(map(len, tagger.predict_proba(texts))) == list(map(len, offsets))
    [[span]] = tagger.predict(["in Oslo"], [["O", f"S-{ord('P')}"]])
    assert span == pytest.approx((3, 7, ord("P"), 1), abs=1e-12)
    with pytest.raises(TypeError, match="Wrap it in a list"):
        tagger.predict("in Oslo")


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert (module, name) == ("skcrf", "Tagger")
        return Tagger


@pytest.mark.parametrize("name", [*MODELS, "texts", "vectors", "crfsuite"])
def test_it_is_pickled_and_copied_without_its_file_or_a_private_name(name, path):
    model, (X, y, new) = {
        **MODELS,
        "texts": (SpanTagger(threshold=0.01), (cases.TEXTS, cases.SPANS, cases.NEW_TEXTS)),
        "vectors": (with_vectors(), WORDS),
        "crfsuite": (
            CRFClassifier(fit_intercept=False),
            ([[["a"], ["b"]]], [["O", "L"]], [[["b"]]]),
        ),
    }[name]
    model.fit(X, y)
    model.to_crfsuite(path) if name == "crfsuite" else skcrf.save(model, path)
    tagger = Tagger(path)
    tagger.note = "the user's own"
    path.unlink()
    expected = plain([model.predict(new), tagger.predict_proba(new)])
    unpickled = PublicOnly(io.BytesIO(pickle.dumps(tagger))).load()
    for other in unpickled, copy.deepcopy(unpickled), copy.copy(tagger):
        assert plain([other.predict(new), other.predict_proba(new)]) == expected
        assert other.note == tagger.note


def test_a_tagger_of_texts_that_version_0_2_0_pickled():
    """That version could pickle one only with a union. It also gave these answers."""
    old = pickle.loads(Path(__file__).with_name("tagger_of_texts_format_2.pickle").read_bytes())
    texts = ["Ann left Oslo, Rome Oslo"]
    for tagger in old, pickle.loads(pickle.dumps(old)):
        [spans] = tagger.predict(texts)
        assert [span[:3] for span in spans] == [(0, 3, 8), (20, 24, 7)]
        assert [span[3] for span in spans] == pytest.approx([0.94430847, 0.86741172], abs=1e-7)
        [spans] = tagger.predict_spans(texts, at_most_once=False)
        assert [span[:2] for span in spans] == [(0, 3), (9, 14), (15, 19), (20, 24)]


@pytest.mark.parametrize("method", ["predict", "predict_spans"])
def test_at_most_once_is_checked_for_texts(method, path):
    ask = getattr(saved(SpanTagger().fit(cases.TEXTS, cases.SPANS), path), method)
    with pytest.raises(ValueError, match="at_most_once must be"):
        ask(["a"], at_most_once="L")
    with pytest.warns(UserWarning, match="at_most_once names") as caught:
        ask(["a"], at_most_once=["DATE"])
    assert caught[0].filename == __file__


def test_a_pickle_of_a_newer_format_is_refused_by_name(path):
    state = saved(cases.tagger().fit(cases.WORDS, cases.TAGS), path).__getstate__()
    with pytest.raises(ValueError, match=r"Tagger was saved in skcrf format 99.*Upgrade"):
        object.__new__(Tagger).__setstate__(state | {"skcrf_format": 99})


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CRFClassifier(), "CRFClassifier is not fitted"),
        (cases.tagger(), "is not fitted"),
        (SpanTagger(), "SpanTagger is not fitted"),
        (skcrf.GraphCRFClassifier(), "GraphCRFClassifier. Use skcrf.load"),
        (make_pipeline(TokenFeaturizer()), "TokenFeaturizer. Use skcrf.load"),
    ],
)
def test_what_it_cannot_open_is_left_to_load(model, message, path):
    with pytest.raises(ValueError, match=message):
        saved(model, path)
    assert type(skcrf.load(path)) is type(model)


def test_one_tagger_serves_many_threads_from_its_first_call(path):
    X, y = make_addresses(200, random_state=0)
    model = cases.tagger().fit(X[:50], y[:50])
    expected = plain([model.predict(X), model.predict_proba(X)])
    tagger, interval = saved(model, path), sys.getswitchinterval()

    def ask(_):
        tagger.predict_spans(X[:20], at_most_once=True)
        return plain([[tagger.predict([x])[0] for x in X], tagger.predict_proba(X)])

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(ask, range(8))) == [expected] * 8
    finally:
        sys.setswitchinterval(interval)


class Behind:
    """What usaddress asks of python-crfsuite's tagger."""

    def __init__(self, path):
        self.tagger = Tagger(path)

    def tag(self, features):
        return self.tagger.predict([features])[0]


@pytest.mark.parametrize("is_converted", [False, True])
def test_behind_usaddress(is_converted, path, monkeypatch):
    usaddress = pytest.importorskip("usaddress")
    texts = [" ".join(x).replace(" ,", ",") for x in make_addresses(2000, random_state=1)[0]]
    texts += [text.upper().replace(",", "") for text in texts[:500]]
    texts += [f"PO Box {i} & #{text[i % 20 :]}" for i, text in enumerate(texts[:500])]
    expected = list(map(usaddress.parse, texts))
    assert len({label for parse in expected for _, label in parse}) > 15

    if is_converted:
        skcrf.save(CRFClassifier.from_crfsuite(usaddress.MODEL_PATH), path)
    path = path if is_converted else usaddress.MODEL_PATH
    monkeypatch.setattr(usaddress, "TAGGER", Behind(path))
    assert list(map(usaddress.parse, texts)) == expected
    features = usaddress.tokens2features(usaddress.tokenize(texts[0]))
    assert light_answers(path, [features]) == [[[label for _, label in expected[0]]], []]
