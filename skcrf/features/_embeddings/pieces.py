"""Static vectors from a model's input table of word pieces, read without PyTorch."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from skcrf.features._embeddings.sources import WEIGHTS, needs_extra, reading_weights
from skcrf.features._embeddings.static import StaticVectors, Vectors, Words, spaced

# How the name of an input table ends. Version 0.2.0 took the first that it found, so new names
# go last.
_INPUT_TABLES = (
    "word_embeddings.weight",  # BERT
    "tok_embeddings.weight",  # ModernBERT
    "embed_tokens.weight",  # Llama
    "shared.weight",  # T5, BART
    "wte.weight",  # GPT-2
    "embedding.weight",  # the static models of sentence-transformers
    "embeddings",  # model2vec
    "embeddings.weight",  # XLM, FlauBERT, Mamba
    "word_embedding.weight",  # XLNet
    "embed_in.weight",  # GPT-NeoX
    "token_embedding.weight",  # CLIP
    "tokens_embed.weight",  # GPT
    "input_embedding.weight",  # CPM-Ant
    "w.weight",  # CTRL
)


class PieceTable(StaticVectors):
    """Gives each word the mean of its pieces' rows."""

    def __init__(self, folder: Path, legacy: bool) -> None:
        path = folder / "tokenizer.json"
        if not path.exists():
            raise ValueError(
                f"{folder} has no tokenizer.json, which static vectors need. Load the model and "
                "its tokenizer with transformers, and write both to a folder with save_pretrained. "
                "If that writes no such file, set contextual=True."
            )
        with needs_extra("embeddings"), reading_weights(folder):
            import tokenizers

            if not tokenizers.__version__.startswith("0."):
                raise ImportError(f"a version of tokenizers below 1, not {tokenizers.__version__}")
            self._tokenizer = tokenizers.Tokenizer.from_file(str(path))
            n_pieces = self._tokenizer.get_vocab_size(with_added_tokens=False)
            self.table = _input_table(folder, n_pieces, legacy)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # A user's "[SEP]" is text like any other.

    def rows(self, words: Words) -> list[list[int]]:
        encode = self._tokenizer.encode
        return [encode(spaced(word), add_special_tokens=False).ids for word in words]


def _input_table(folder: Path, n_pieces: int, legacy: bool) -> Vectors:
    """Return the only table that has a known name and a row of numbers for each piece."""
    from safetensors import safe_open

    path_of: dict[str, Path] = {}  # A large model has its tensors in several files.
    for path in sorted(folder.glob(WEIGHTS)):
        with safe_open(path, "numpy") as file:
            for name in file.keys():  # noqa: SIM118
                path_of.setdefault(name, path)

    def tensor(name: str) -> NDArray[np.number]:
        return _tensor(path_of[name], name)

    names = [name for end in _INPUT_TABLES for name in path_of if f".{name}".endswith(f".{end}")]
    if legacy and names:
        return tensor(names[0]).astype(np.float32)

    tables = {}
    # The words go to the encoder, if the model has one beside its decoder.
    of_encoder = [name for name in names if "decoder" not in name]
    for name in of_encoder or names:
        table = tensor(name)
        # In model2vec, pieces may share a row, and each may have a factor of its own.
        if "mapping" in path_of:
            table = table[tensor("mapping").astype(int)]
        if "weights" in path_of:
            table = table * tensor("weights")[:, None]
        # Unsigned integers are the packed bits of a quantized model.
        if table.ndim == 2 and len(table) >= n_pieces and table.dtype.kind != "u":
            tables[name] = table
    if not tables:
        raise ValueError(
            f"{folder} has no table with a row of numbers for each of its {n_pieces:,} word pieces "
            f"under a name that ends in one of {_INPUT_TABLES}. Set contextual=True, or choose "
            "another model."
        )
    table, *others = tables.values()
    if not all(np.array_equal(table, other) for other in others):
        raise ValueError(
            f"{folder} has several tables that may be its input table: {list(tables)}. Set "
            "contextual=True, or choose another model."
        )
    # This must be a copy, since a tensor may map its file, which others can overwrite.
    return table.astype(np.float32)


def _tensor(path: Path, name: str) -> NDArray[np.number]:
    """Read one tensor of a safetensors file."""
    from safetensors import deserialize, safe_open

    with safe_open(path, "numpy") as file:
        if file.get_slice(name).get_dtype() != "BF16":
            return file.get_tensor(name)
    # NumPy lacks bfloat16, which is the upper half of a float32.
    tensor = dict(deserialize(path.read_bytes()))[name]
    bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
    return bits.view(np.float32).reshape(tensor["shape"])
