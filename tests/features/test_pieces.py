"""Static vectors from a model's input table, in a folder or on the hub."""

import json
import pickle
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf.features import TokenEmbeddings
from skcrf.features._embeddings import cache
from tests.estimators.helpers import run_python
from tests.features.test_embeddings import raw

tokenizers = pytest.importorskip("tokenizers", reason="needs skcrf[embeddings]")
safetensors = pytest.importorskip("safetensors.numpy", reason="needs skcrf[embeddings]")

TABLE = np.array([[0, 1], [2, 4], [8, -2], [5, 0.5]], "<f4")
X = [["a", "c"]]


def build(folder, tensors):
    folder.mkdir(exist_ok=True)
    vocabulary = {"[UNK]": 0, "a": 1, "##b": 2, "c": 3}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.enable_padding(length=8)
    tokenizer.enable_truncation(2)
    tokenizer.save(str(folder / "tokenizer.json"))
    safetensors.save_file(tensors, folder / "model.safetensors")
    return TokenEmbeddings(folder, contextual=False)


def assert_has_table(embeddings, table):
    expected = [table[1], (table[1] + table[2]) / 2, table[3]]
    assert_allclose(raw(embeddings, [["a", "ab", "c"]]), expected, atol=1e-5)


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_the_input_table_of_a_model_needs_no_pytorch(tmp_path, dtype):
    embeddings = build(tmp_path, {})
    data = {"F32": TABLE, "F16": TABLE.astype("<f2"), "BF16": TABLE.view("<u2")[:, 1::2]}[dtype]
    entry = {"dtype": dtype, "shape": [4, 2], "data_offsets": [0, data.nbytes]}
    header = json.dumps({"bert.embeddings.word_embeddings.weight": entry}).encode()
    content = len(header).to_bytes(8, "little") + header + data.tobytes()
    (tmp_path / "model.safetensors").write_bytes(content)

    expected = [[6, 0], [5, 0.5], [3.5, 2.25], [0, 1]]
    assert_allclose(raw(embeddings.fit(X), [["abb", "c", " ", "\ud800"]]), expected, atol=1e-6)
    if dtype == "F32":
        code = """
import sys
from skcrf.features import TokenEmbeddings
print(TokenEmbeddings(sys.argv[1], contextual=False).fit([["a"]]).mean_)
assert not {"torch", "transformers"} & set(sys.modules)
"""
        assert run_python(code, tmp_path) == "[2. 4.]\n"


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("mapping", [None, [1, 2, 0, 2]])
@pytest.mark.parametrize("weights", [None, [1, 0.5, 3, 2]])
def test_the_mapping_and_the_weights_of_model2vec(tmp_path, dtype, mapping, weights):
    stored = (TABLE * 2).astype(dtype)[: 3 if mapping else 4]
    extras = {"mapping": mapping, "weights": weights}
    tensors = {"embeddings": stored} | {name: np.array(own) for name, own in extras.items() if own}
    pairs = zip(mapping or range(4), weights or [1] * 4, strict=True)
    assert_has_table(build(tmp_path, tensors).fit(X), [stored[row] * w for row, w in pairs])


@pytest.mark.parametrize(
    "others",
    [
        {"decoder.embed_tokens.weight": -TABLE},
        {"decoder.bert.embeddings.word_embeddings.weight": -TABLE},
        {"vision.word_embeddings.weight": TABLE[:2], "pooler.w.weight": np.ones(9, "f4")},
        {"shared.weight": TABLE, "lm_head.weight": -TABLE},
    ],
)
def test_the_input_table_is_told_from_others(tmp_path, others):
    tensors = {"encoder.embed_tokens.weight": TABLE} | others
    assert_has_table(build(tmp_path, tensors).fit(X), TABLE)


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"a.wte.weight": TABLE, "b.embed_in.weight": -TABLE}, "several .*a.wte.* 'b.embed_in"),
        ({"lm_head.weight": TABLE}, "no table"),
        ({"wte.weight": TABLE[:3]}, "each of its 4 word pieces"),
        ({"wte.weight": np.ones((4, 2), np.uint32), "wte.scales": TABLE}, "no table"),
    ],
)
def test_a_table_is_not_guessed(tmp_path, tensors, message):
    with pytest.raises(ValueError, match=message):
        build(tmp_path, tensors).fit(X)


def test_tokenizers_with_another_interface_is_refused(tmp_path, monkeypatch):
    embeddings = build(tmp_path, {"wte.weight": TABLE})
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    with pytest.raises(ImportError, match=r"below 1, not 1\.0\.1: .*skcrf\[embeddings\]"):
        embeddings.fit(X)


def test_a_fitted_table_does_not_follow_its_file(tmp_path):
    embeddings = build(tmp_path, {"wte.weight": TABLE}).fit(X)
    whole = (path := tmp_path / "model.safetensors").read_bytes()
    for content in (safetensors.save({"wte.weight": -TABLE}), b"", whole[:-4]):
        path.write_bytes(content)
        assert_has_table(embeddings, TABLE)
    with pytest.raises(ValueError, match=r"cut short .* whole copy"):
        embeddings.fit(X)
    path.write_bytes(whole)
    assert_has_table(embeddings.fit(X), TABLE)


class Hub:
    """Like the real client, it returns what is in the cache if it may not or cannot download."""

    def __init__(self, folder):
        self.remote = folder / "remote"
        self.cached = folder / ("0" * 40)
        self.is_online = True
        self.requests = []
        build(self.remote, {"wte.weight": TABLE})
        (self.remote / "tokenizer_config.json").write_text("{}")

    def download(self, name, *, revision, local_files_only=False, **_):
        if self.is_online and not local_files_only:
            self.requests.append(revision)
            shutil.copytree(self.remote, self.cached, dirs_exist_ok=True)
        if not self.cached.exists():
            raise FileNotFoundError(name)
        return str(self.cached)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "snapshot_download", hub.download)
    yield hub
    cache.PINNED.clear()


def from_hub(revision=None):
    return TokenEmbeddings("some/model", contextual=False, revision=revision)


def test_the_hub_is_asked_once_and_not_for_what_its_cache_holds(hub):
    saved = [pickle.dumps(from_hub().fit(X)) for _ in range(3)]
    cache.PINNED.clear()  # as in another process
    assert_has_table(pickle.loads(saved[0]), TABLE)
    assert hub.requests == [None]


@pytest.mark.parametrize("revision", [None, "0" * 40])
@pytest.mark.parametrize("lost", ["model.safetensors", "tokenizer.json", "tokenizer_config.json"])
def test_a_partly_cached_model_is_completed(hub, revision, lost):
    saved = pickle.dumps(fitted := from_hub(revision).fit(X))
    (hub.cached / lost).unlink()
    assert_has_table(pickle.loads(saved), TABLE)
    (hub.cached / lost).unlink()
    cache.PINNED.clear()
    assert from_hub(revision).fit(X).digest_ == fitted.digest_


def test_a_failure_without_a_network_is_not_remembered(hub):
    hub.is_online = False
    with pytest.raises(OSError, match="hub did not give it"):
        from_hub().fit(X)
    shutil.copytree(hub.remote, hub.cached)
    (hub.cached / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=r"no tokenizer\.json"):
        from_hub().fit(X)
    hub.is_online = True
    assert_has_table(from_hub().fit(X), TABLE)


def test_a_copy_serves_in_the_place_of_the_hub(hub):
    loaded = pickle.loads(pickle.dumps(from_hub().fit(X)))
    hub.is_online = False
    shutil.rmtree(hub.cached)
    assert_has_table(loaded.set_params(source=hub.remote), TABLE)
