"""Whatever a model file holds, it is refused with a ValueError, or it predicts properly."""

import copy
import re
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import skcrf
from skcrf.features import TokenFeaturizer
from tests.saved import cases
from tests.saved.cases import NEW_DICTS, NEW_TEXTS, NEW_WORDS, plain
from tests.saving.files import SIGNATURE, closed, opened, sealed, state_of, with_vectors

CASES = cases.CASES | {
    "union": (lambda: with_vectors().fit(cases.WORDS, cases.TAGS), cases.predicts(NEW_WORDS))
}
INPUTS = {
    **dict.fromkeys(["rich", "cv", "hmm", "memm", "hidden"], NEW_DICTS),
    "graph": cases.paths(NEW_DICTS),
    "boltzmann": cases.ROWS,
    "featurizer": NEW_WORDS,
    "union": NEW_WORDS,
    "span_tagger": NEW_TEXTS,
}
STRANGE = [
    *(None, True, -1, 0, 1, 3, 2**31, 2**64, 0.5, "", "x", "passthrough", "CRFClassifier"),
    *([], [[]], [1], ["a"], {}, {"dict": []}, {"tuple": []}, {"set": [[]]}, {"float": "nan"}),
    {"array": ["f8", [0]]},
    {"objects": [[2], [1, "a"]]},
    {"part": ["CRFClassifier", {"skcrf_format": 2}]},
    {"pattern": ["(", 0]},
]
# A changed file may hold a sound model that cannot answer, and that a user could have saved too.
CANNOT_ANSWER = [
    # A parameter is bad, as after `set_params`.
    r"(\w+(\['\w*'\])?|The transformer '\w*') must be .*, found ",
    r"three_way=True needs hidden units",
    # It lost what it had learned, or its parts are not those that it was trained with.
    r"(This \w+ instance|Pipeline) is not fitted yet",  # Older Pipelines reword a step's error.
    r"This union was fitted with the transformers",
    r"The vectors in the mapping differ",
    # It takes other input.
    r"X\[0\]\[0\] (is the raw string|has 1 column)",
    r"In X, the key .* holds \w+ here, but only \w+ in training",
    r"The constraints allow no labels for X",
    r"The label '\w*' is not a span tag",
]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


@pytest.fixture(scope="module", params=INPUTS)
def case(request, tmp_path_factory):
    skcrf.save(CASES[request.param][0](), path := tmp_path_factory.mktemp("saved") / "model")
    return request.param, path.read_bytes()


def assert_proper_spans(found, X, types):
    for spans, x in zip(found, X, strict=True):
        end = 0
        for start, stop, kind, probability in spans:
            assert end <= start < stop <= len(x)
            assert kind in types
            assert 0 <= probability <= 1
            end = stop


def proper_answers(name, model):
    """Check that the answers have the shape of the input, and are labels and probabilities."""
    X = INPUTS[name]
    predicted = model.predict(X)
    if name == "span_tagger":
        is_light = isinstance(model, skcrf.Tagger)
        types = {tag[2:] for tag in model.classes_} if is_light else model.types_
        assert_proper_spans(predicted, X, types)
        return plain(predicted)
    probabilities = model.predict_proba(X)
    assert len(predicted) == len(probabilities) == len(X)
    for labels, table, x in zip(predicted, probabilities, X, strict=True):
        assert ((table >= 0) & (table <= 1 + 1e-9)).all()
        if name == "boltzmann":  # Each of its labels is on or off by itself.
            assert labels.shape == table.shape
            assert set(labels) <= {0, 1}
            continue
        if name == "hidden":  # A whole sequence has one label.
            labels, table = [labels], table[None]
        else:
            assert len(labels) == len(x.nodes if name == "graph" else x)
        assert set(labels) <= set(model.classes_)
        assert table.shape == (len(labels), len(model.classes_))
        assert np.allclose(table.sum(axis=1), 1)
    if isinstance(model, skcrf.Tagger):
        types = {*model.classes_, *(str(label)[2:] for label in model.classes_)}
        assert_proper_spans(model.predict_spans(X, threshold=0.1), X, types)
    return plain([predicted, probabilities])


def outcomes(name, content, path):
    """Open a file in both ways and ask it. Return which of them "refused" it, and "answered"."""
    path.write_bytes(content)
    found, answers = set(), []
    for opener in (skcrf.load, skcrf.Tagger):
        try:
            model = opener(path)
        except ValueError as error:
            assert str(error).startswith(f"{path} cannot be loaded.")
            found.add((opener, "refused"))
            continue
        if not hasattr(model, "predict"):  # Its last step is gone, or is a transformer.
            assert hasattr(model, "transform")
            continue
        try:
            answers.append(proper_answers(name, model))
            found.add((opener, "answered"))
        except (TypeError, ValueError) as error:
            if not any(re.match(reason, str(error)) for reason in CANNOT_ANSWER):
                raise
    assert answers[:1] == answers[-1:]
    return found


BOTH = {(skcrf.load, "refused"), (skcrf.load, "answered")}


def assert_refused(content, message, path):
    path.write_bytes(content)
    for opener in (skcrf.load, skcrf.Tagger):
        with pytest.raises(ValueError, match=f"{path.name} .*{message}"):
            opener(path)


def test_every_cut_and_every_changed_byte_is_detected(path):
    skcrf.save(skcrf.CRFClassifier().fit([[["a"], ["b"]]], [["A", "B"]]), path)
    content, rng = path.read_bytes(), np.random.default_rng(0)
    for at, byte in enumerate(content):
        changed = bytes([byte ^ 1 << rng.integers(8)])
        assert_refused(content[:at], "(damaged|empty)", path)
        assert_refused(content[:at] + changed + content[at + 1 :], "(damaged|pickle)", path)
    assert_refused(content + b"\n", "damaged", path)
    assert_refused(sealed(content[8:-5]), "do not end", path)
    assert_refused(sealed(content[8:-4] + b"x"), "do not end", path)
    assert_refused(sealed(b"nonsense"), "compressed data are damaged", path)


def test_changed_arrays_under_a_mended_checksum(case, path):
    (name, content), rng = case, np.random.default_rng(0)
    (document, arrays), seen = opened(content), set()
    for _ in range(60):
        changed = bytearray(arrays)
        # Indices and lengths come early, and weights take most of the rest.
        for at in (len(arrays) * rng.random(rng.integers(1, 3)) ** 2).astype(int):
            changed[at] = rng.choice([0, 1, 127, 128, 255, changed[at] ^ 1])
        seen |= outcomes(name, closed(document, changed), path)
    assert seen >= BOTH
    assert_refused(closed(document, arrays[:-1]), "no room", path)
    assert_refused(closed(document, arrays + b"\0"), "other than one model", path)


def places(node):
    """Yield each container in a document, with each of its first keys."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 12)):
            yield node, key
            yield from places(node[key])


def test_changed_json_under_a_mended_checksum(case, path):
    (name, content), rng = case, np.random.default_rng(0)
    (document, arrays), seen = opened(content), set()
    for _ in range(120):
        found = list(places(changed := copy.deepcopy(document)))
        node, key = found[rng.integers(len(found))]
        if (choice := rng.integers(len(STRANGE) + 3)) < len(STRANGE):
            node[key] = STRANGE[choice]
        else:
            del node[key]
        try:
            seen |= outcomes(name, closed(changed, arrays), path)
        except Exception as error:
            error.add_note(f"The entry {key!r} of {node!r:.300} was changed.")
            raise
    assert seen >= BOTH


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.tagger_.steps.pop(), "label"),
        (lambda model: model.tagger_.steps.clear(), "must .* estimator"),
        (lambda model: model.tagger_.steps.insert(0, ("a", skcrf.CRFClassifier())), "transformers"),
        (lambda model: model.tagger_.steps.insert(0, ("a", 3)), "names and estimators"),
        (lambda model: setattr(model, "tagger_", 3), "'tagger_' must be"),
        (lambda model: model.types_.pop(), "must have the type of each tag"),
    ],
)
def test_the_parts_of_a_span_tagger_must_fit_together(change, message, path):
    model = CASES["span_tagger"][0]()
    change(model)
    skcrf.save(model, path)
    assert_refused(path.read_bytes(), message, path)


def holding(value):
    return closed({"skcrf_format": 2, "model": {"part": ["CRFClassifier", {"c1": value}]}})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"array": ["f8", [2**40]]}, "no room"),
        ({"array": ["U99999999", [9]]}, "no room"),
        ({"array": ["f8", [-1]]}, "shape"),
        ({"array": ["f8", [0, 2**70]]}, ""),
        ({"array": ["O", [1]]}, "no value"),
        ({"array": ["U0", [2**40]]}, "no value"),
        ({"objects": [[2**40], []]}, "no value"),
        ({"pattern": ["a", 128]}, "no value"),
        ({"pattern": ["a{99999999999999999999}", 0]}, ""),
        ({"random_state": [None, 0, 0, 0.0]}, "RandomState"),
    ],
    ids=str,
)
def test_a_size_is_checked_before_anything_is_allocated(value, message, path):
    assert_refused(holding(value), message, path)


@pytest.mark.parametrize("position", [-1, 625, 2**31])
def test_a_random_state_stays_within_its_words(position, path):
    skcrf.save(skcrf.CRFClassifier(random_state=np.random.RandomState(0)), path)
    document, arrays = opened(path.read_bytes())
    assert_refused(closed(document, bytes(len(arrays))), "RandomState", path)
    state_of(document)["random_state"]["random_state"][1] = position
    assert_refused(closed(document, arrays), "RandomState", path)


def test_a_file_of_many_pieces(path):
    """Its line of JSON, its arrays and the characters of its names all lie across pieces."""
    rng = np.random.default_rng(0)
    words = ["".join(map(chr, row)) for row in rng.integers(0x4E00, 0x9FFF, (6000, 5))]
    X = [words[:3000], words[3000:]]
    featurizer = TokenFeaturizer(window=0, gazetteers={"all": words})
    model = make_pipeline(featurizer, skcrf.CRFClassifier()).fit(X, rng.integers(3, size=(2, 3000)))
    skcrf.save(model, path)
    content = path.read_bytes()
    loaded = skcrf.load(path)
    assert loaded[0].gazetteers == {"all": words}
    assert loaded[-1].state_features_ == model[-1].state_features_

    document, arrays = opened(content)
    assert_refused(closed(document, arrays[:-1]), "no room", path)
    assert_refused(closed(document, arrays + rng.bytes(10**5)), "other than one model", path)
    assert_refused(sealed(content[8:-4] + bytes(10**5)), "do not end", path)


def test_bombs(path):
    bomb = sealed(zlib.compress(bytes(2**26)))
    assert_refused(SIGNATURE, "damaged", path)  # Imports take memory too.
    tracemalloc.start()
    try:
        assert_refused(bomb, "times its size", path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
    assert_refused(sealed(zlib.compress(b"[" * 10**5 + b"\n")), "", path)
    assert_refused(holding({"range": [0, 2**62, 1]}), "range", path)


@pytest.mark.parametrize("kind", ["this", "this.s", "os.system", "eval", "Tagger", "save", "ANY"])
def test_a_file_names_only_our_estimators(kind, path, monkeypatch):
    monkeypatch.delitem(sys.modules, "this", raising=False)
    assert_refused(
        closed({"skcrf_format": 2, "model": {"part": [kind, {"skcrf_format": 2}]}}), kind, path
    )
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("model", "name"),
    [("crf", "_model"), ("crf", "predict"), ("crf", "__class__"), ("unfitted", "memory")],
)
def test_a_file_sets_no_private_attribute_method_or_cache(model, name, path):
    skcrf.save(CASES[model][0](), path)
    document, arrays = opened(path.read_bytes())
    state_of(document)[name] = "folder"
    path.write_bytes(closed(document, arrays))
    with pytest.raises(ValueError, match=f"'{name}' has no place"):
        skcrf.load(path)
