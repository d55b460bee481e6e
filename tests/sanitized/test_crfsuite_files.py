"""A changed CRFsuite file is refused, or else it loads and can be used. Any token can be read."""

import contextlib
import pickle
import struct
import tracemalloc
from collections import Counter
from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf import CRFClassifier
from skcrf.compat.pycrfsuite import ItemSequence
from skcrf.compat.pycrfsuite._examples import Examples
from skcrf.datasets import read_crfsuite
from skcrf.features._vectorizing import AttributeVocabulary

X = [[{"w": "in", "n": 2.0}, {"w": "Malmö", "is": ["title"]}, {"w": "x" * 30}]]


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model"
    CRFClassifier(fit_intercept=False).fit(X, [["O", "B-LOC", "I-LOC"]]).to_crfsuite(path)
    return path.read_bytes()


def is_usable(content):
    try:
        model = CRFClassifier.from_crfsuite(bytes(content))
    except ValueError as error:
        assert str(error).startswith("source is not a")
        return False
    model = pickle.loads(pickle.dumps(model))
    assert len(model.predict(X)[0]) == 3
    assert len(set(model.feature_names_)) == len(model.feature_names_)
    assert np.isfinite(model.predict_proba(X)[0]).all()
    return True


def test_a_cut_file_is_refused_whatever_size_it_claims(content):
    assert is_usable(content)
    for size in range(0, len(content), 3):
        assert not is_usable(content[:size])
        assert not is_usable((content[:4] + struct.pack("<I", size) + content[8:])[:size])


def test_changed_bytes(content):
    rng, outcomes = np.random.default_rng(0), Counter()
    octets = np.frombuffer(content, np.uint8)
    used = np.flatnonzero(np.convolve(octets, np.ones(7), "same"))  # Most hash tables are empty.
    for _ in range(1500):
        changed = octets.copy()
        changed[rng.choice(used, 2)] = rng.integers(256, size=2)
        outcomes[is_usable(changed)] += 1
    assert min(outcomes[True], outcomes[False]) > 100


def test_no_number_in_a_file_makes_a_large_allocation(content):
    tracemalloc.start()
    try:
        for at in np.flatnonzero(np.frombuffer(content[:-4], np.uint8)).tolist():
            for number in 0, 4096, len(content), 2**31 - 1, 2**32 - 1:
                with contextlib.suppress(ValueError):
                    CRFClassifier.from_crfsuite(
                        content[:at] + struct.pack("<I", number) + content[at + 4 :]
                    )
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "change",
    [
        {"precedence": np.array([0, 0, 1])},
        {"precedence": np.array([0, 1, 3])},
        {"triples": np.zeros((3, 3, 3))},
        {"vocabulary": {"form": "attributes", "text": np.frombuffer(b"a\0b\0c\0d\0e", np.uint8)}},
        {"vocabulary": {"form": "attributes", "text": np.zeros(5, np.uint8)}},
    ],
)
def test_a_changed_state_is_refused(content, change):
    state = CRFClassifier.from_crfsuite(content).__getstate__()
    with pytest.raises(ValueError, match="damaged"):
        CRFClassifier().__setstate__(state | {"model": state["model"] | change})


@pytest.mark.parametrize("seed", range(5))
def test_flattening_agrees_with_plain_python(seed):
    rng = np.random.default_rng(seed)

    def text():
        letters = rng.choice([97, 58, 0, 233, 0xD800], rng.choice([0, 1, 2, 12, 300]))
        return "".join(map(chr, letters if rng.random() < 0.3 else letters[letters > 0]))

    def token(depth):
        makers = [text, lambda: float(rng.integers(-1, 3)), lambda: [text(), text()] * 2]
        makers += [lambda: token(depth - 1)] * depth
        return {text(): makers[rng.integers(len(makers))]() for _ in range(rng.integers(6))}

    def flat(value, keys):
        if isinstance(value, dict):
            return [pair for key in value for pair in flat(value[key], [*keys, key])]
        if isinstance(value, float):
            return [(":".join(keys), value)]
        return [(":".join([*keys, s]), 1) for s in ([value] if isinstance(value, str) else value)]

    tokens = [token(2) for _ in range(60)]
    batch = AttributeVocabulary.learn([tokens])
    columns = {name: column for column, name in enumerate(batch.vocabulary.attributes)}
    expected = np.zeros((len(tokens), len(columns)))
    for row, own in zip(expected, tokens, strict=True):
        for name, value in flat(own, []):
            if value:
                row[columns[name.partition("\0")[0].encode(errors="surrogatepass")]] += value
    for read in batch, batch.vocabulary.read([tokens]):
        assert_allclose(read.to_sparse().toarray(), expected, rtol=0, atol=0)
        assert len(read.indices) == np.count_nonzero(expected)


@pytest.mark.parametrize("seed", range(5))
def test_long_tokens_and_refused_ones_between_them(seed):
    rng = np.random.default_rng(seed)
    examples = Examples()
    expected = []
    for _ in range(30):
        names = map(str, rng.permutation(300)[: rng.choice([0, 63, 64, 65, 200])])
        token = {name: int(rng.integers(3)) for name in names}
        assert ItemSequence([token]).items() == [token]
        if rng.random() < 0.5:
            with pytest.raises(ValueError):
                examples.append([token, token | {"last": np.nan}], "AB", 0)
        else:
            examples.append([token], "A", 0)
            expected.append(token)
        batch, zeros, _ = examples.read()
    names = np.array(batch.vocabulary.names())
    rows = zip(expected, batch.to_sparse().toarray(), zeros.indptr, zeros.indptr[1:], strict=False)
    assert batch.n_tokens == zeros.n_tokens == len(expected)
    for token, row, start, stop in rows:
        found = dict(zip(names[row > 0], row[row > 0], strict=True))
        assert found | dict.fromkeys(names[zeros.indices[start:stop]], 0) == token


def test_a_token_may_change_or_read_others_while_it_is_read():
    vocabulary = AttributeVocabulary.of([b"a", b"b"])

    class Meddler:
        def __float__(self):
            vocabulary.read([[["b", "a"]]])
            token["list"].clear()
            return 2.0

    token = {"a": 1, "b": Meddler(), b"a": 1, "list": ["c"] * 100}
    assert vocabulary.read([[token]]).to_sparse().toarray().tolist() == [[2, 2]]


def test_changed_attribute_files():
    rng, outcomes = np.random.default_rng(0), Counter()
    for _ in range(1000):
        changed = np.frombuffer(b"O\tw=a\\:b\tn:-1.5e3\n\\:\tw=\\\\\n\nB\tb:2\n", np.uint8).copy()
        changed[rng.integers(len(changed), size=2)] = rng.choice(list(b"\t\n\r\\: 9e\0\xff"), 2)
        try:
            sequences, y = read_crfsuite(BytesIO(changed.tobytes()))
            assert list(map(len, sequences)) == list(map(len, y))
            assert np.isfinite([v for x in sequences for token in x for v in token.values()]).all()
            outcomes["read"] += 1
        except ValueError as error:
            assert str(error).startswith("<file>, line ")
            outcomes["refused"] += 1
    assert min(outcomes["read"], outcomes["refused"]) > 100
