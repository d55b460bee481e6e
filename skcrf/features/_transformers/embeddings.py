"""The transformer from words to pretrained vectors."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from skcrf._saving.state import VersionedState, checked_array, damaged
from skcrf._utils.checks import FLAG, NOT_NEGATIVE, Rule, check_all, is_flat, is_integer, is_number
from skcrf._utils.exports import public
from skcrf._utils.typing import Floats, State
from skcrf.features._embeddings.cache import PINNED, Embedder, EmbedderSettings, load
from skcrf.features._embeddings.scaled import ScaledVectors
from skcrf.features._embeddings.sources import hub_files, is_hub_name, local_files
from skcrf.features._embeddings.static import Embedded, Words, WordTable
from skcrf.features._transformers import TokenTransformer
from skcrf.features._vectorizing import SequenceBatch
from skcrf.features._vectorizing.readings import is_texts
from skcrf.features._words.featurizer import Word, columns_of, token_lists

VectorSource = str | os.PathLike[str] | Mapping[str, ArrayLike]

_BLOCK = 1024  # tokens whose deviations are held in double precision at a time
_OPTIONAL_FLAG = Rule(lambda value: value is None or FLAG.accepts(value), "None, True or False")
_RULES = {
    "source": Rule(
        lambda value: isinstance(value, str | os.PathLike | Mapping) and value != "",
        "a hub name, the path of a folder or a file, or a mapping from word to vector",
    ),
    "contextual": _OPTIONAL_FLAG,
    "layers": Rule(
        lambda value: (
            value is None
            or is_integer(value)
            or (is_flat(value) and len(value) > 0 and all(map(is_integer, value)))
        ),
        "None, the number of a layer, or a list of them",
    ),
    "norm": Rule(
        lambda value: value is None or (is_number(value) and 1e-6 <= value <= 1e6),
        "None or a number from 1e-6 to 1e6",
    ),
    "revision": Rule(lambda value: value is None or isinstance(value, str), "None or a string"),
    "device": Rule(lambda value: isinstance(value, str), "a string such as 'cpu' or 'cuda:0'"),
    "cache_size": NOT_NEGATIVE,
    "verbose": Rule(lambda value: is_integer(value) or _OPTIONAL_FLAG.accepts(value), "a flag"),
}


@public("skcrf.features")
class TokenEmbeddings(VersionedState, TokenTransformer):
    """Give each word a pretrained vector, centred and scaled by the training data.

    A token is a string, or a tuple that starts with the word. A word without a vector gets the
    mean of training, which is zero. `SequenceUnion` puts the vectors beside other features.

    Parameters
    ----------
    source : str, path or mapping
        The name of a model on the Hugging Face hub, or a model's folder; a word2vec, GloVe or
        fastText text file; or a mapping from word to vector. A model's weights must be in the
        safetensors format, and none of its code is run.
    contextual : bool, default=None
        Whether to run the model, or else to look each word's pieces up in its input table. None
        runs a model, and looks up a file or a mapping.
    layers : int or list of int, default=None
        The layers to average: 0 is the input, and -1 the last. Those above are not run. None
        takes the layers from a third to two thirds of the depth.
    norm : float, default=None
        The root mean square length of the training vectors, to which all columns add equally.
        The greater it is, the less the CRF's penalty holds their weights back. None is 8 for
        contextual vectors, and 4 for static ones.
    revision : str, default=None
        A branch, tag or commit on the hub. None is the main branch at the time of `fit`.
    device : str, default="cpu"
        Where PyTorch runs the model, such as "cuda" or "mps".
    cache_size : float, default=512
        The megabytes of contextual vectors that are kept for all clones in this process.
    verbose : bool, default=None
        Whether a running model shows its progress on standard error. None shows it after three
        seconds.

    Attributes
    ----------
    n_features_out_ : int
        The width of the vectors.
    mean_, scale_ : ndarray of shape (n_features_out,)
        A vector ``v`` becomes ``(v - mean_) / scale_``.
    layers_ : list of int, or None if the vectors are static
    revision_ : str or None
        The commit on the hub, which a saved transformer loads again.
    path_ : str or None
        The absolute path of a local source.
    digest_ : str
        Of the source's content. A source that has changed since `fit` is refused.
    legacy_ : bool
        Whether version 0.2.0 fitted it. It then keeps that version's vectors until the next `fit`.

    Examples
    --------
    >>> from skcrf.features import TokenEmbeddings
    >>> embeddings = TokenEmbeddings({"paris": [3.0], "in": [1.0]}, norm=1)
    >>> embeddings.fit([["in", "Paris"]]).transform([["Paris", "is", "in"]])[0].tolist()
    [[1.0], [0.0], [-1.0]]
    """

    _takes_words = True
    mean_: Floats
    scale_: Floats
    layers_: list[int] | None
    revision_: str | None
    path_: str | None
    digest_: str
    legacy_: bool
    # The source and the device at the time of loading, and then the vectors. It is not saved.
    _loaded: tuple[object, object, ScaledVectors | None] = None, None, None

    def __init__(
        self,
        source: VectorSource,
        *,
        contextual: bool | None = None,
        layers: int | Sequence[int] | None = None,
        norm: float | None = None,
        revision: str | None = None,
        device: str = "cpu",
        cache_size: float = 512,
        verbose: bool | None = None,
    ) -> None:
        self.source = source
        self.contextual = contextual
        self.layers = layers
        self.norm = norm
        self.revision = revision
        self.device = device
        self.cache_size = cache_size
        self.verbose = verbose

    def fit(self, X: Iterable[Iterable[Word]], y: object = None) -> Self:
        """Load the source, and learn the mean and the spread of the vectors of the words in X."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Iterable[Iterable[Word]], y: object = None) -> SequenceBatch:
        """As in `fit` and `transform`, reading X once."""
        check_all(self.get_params(deep=False), _RULES)
        sequences = _words(X)
        if not any(sequences):
            raise ValueError("X has no tokens, so there is nothing to learn from.")
        is_remote = is_hub_name(self.source)
        settings = self._checked_settings(is_remote)
        embedder, origin = _load(self.source, is_remote, self.revision, settings)
        embedded = embedder.embed(sequences, self.cache_size, self.verbose)
        mean, deviation = _moments(embedded)
        # Each of d columns gets the deviation norm / sqrt(d), so that the squares sum to norm ** 2.
        norm = self.norm or (8 if settings.contextual else 4)
        scale = deviation * np.sqrt(len(mean)) / norm
        scaled = ScaledVectors(embedder, mean, scale)
        batch = scaled.batch(embedded, sequences)
        # This comes last and in one step, so that a fit that fails changes nothing.
        self.__dict__.update(
            origin,
            mean_=mean,
            scale_=scale,
            layers_=list(embedder.layers) or None,
            legacy_=False,
            _loaded=(self.source, self.device, scaled),
        )
        return batch

    def transform(self, X: Iterable[Iterable[Word]]) -> SequenceBatch:
        """Return the vectors.

        Parameters
        ----------
        X : iterable of n_sequences lists of tokens

        Returns
        -------
        SequenceBatch
            It acts as a list of n_sequences arrays of float32, of shape (length, n_features_out).
        """
        check_is_fitted(self)
        sequences = _words(X)
        return self._vectors().transform(sequences, self.cache_size, self.verbose)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the names of the columns, such as ``x[3]``, of shape (n_features_out,)."""
        return np.array([f"x[{column}]" for column in range(self.n_features_out_)], dtype=object)

    @property
    def n_features_out_(self) -> int:
        check_is_fitted(self)
        return len(self.mean_)

    def _checked_settings(self, is_remote: bool) -> EmbedderSettings:
        """Return how a new fit takes its vectors, if the parameters suit the kind of source."""
        is_model = is_remote or not (
            isinstance(self.source, Mapping) or os.path.isfile(os.path.expanduser(self.source))
        )
        contextual = is_model if self.contextual is None else bool(self.contextual)
        if contextual and not is_model:
            raise ValueError("A file or a mapping has only static vectors. Set contextual=False.")
        if self.layers is not None and not contextual:
            raise ValueError("Static vectors have no layers. Set layers=None.")
        if self.revision is not None and not is_remote:
            raise ValueError("Only a model on the hub has a revision. Set revision=None.")
        layers = None if self.layers is None else tuple(np.ravel(self.layers).tolist())
        return EmbedderSettings(contextual, layers, self.device, legacy=False)

    def _vectors(self) -> ScaledVectors:
        """Return what `fit` used. The source may have moved since, and the device changed."""
        source, device, scaled = self._loaded
        if scaled is None or source is not self.source or device != self.device:
            check_all(self.get_params(deep=False), _RULES)
            is_remote = self.revision_ is not None and is_hub_name(self.source)
            layers = tuple(self.layers_) if self.layers_ else None
            settings = EmbedderSettings(bool(layers), layers, self.device, self.legacy_)
            embedder, _ = _load(self._located(), is_remote, self.revision_, settings, self.digest_)
            scaled = ScaledVectors(embedder, self.mean_, self.scale_)
            self._loaded = self.source, self.device, scaled
        return scaled

    def _located(self) -> VectorSource:
        """Return `source`, or `path_` if `source` was relative to another working directory."""
        source = self.source
        if isinstance(source, Mapping) or not self.path_:
            return source
        for path in source, self.path_:
            if os.path.exists(os.path.expanduser(path)):
                return path
        raise FileNotFoundError(
            f"This model needs the vectors that were in {self.path_!r}. Put a copy at "
            f"{str(source)!r}, or set the parameter source to one."
        )

    def _pack(self, state: State) -> State:
        state.pop("_loaded", None)
        if isinstance(self.source, Mapping):
            # The mapping may have been edited since the fit, which keeps the vectors that it read.
            source, _, scaled = self._loaded
            table = scaled and scaled.embedder
            if source is not self.source or not isinstance(table, WordTable):
                table = WordTable.of(self.source)
            state |= {"source": None, "words": table.words, "vectors": table.table}
        elif isinstance(self.source, os.PathLike):  # With the dot, it cannot pass for a hub name.
            state["source"] = os.path.join(os.curdir, os.path.expanduser(self.source))
        if self.layers is not None and not isinstance(self.layers, tuple):
            state["layers"] = np.asarray(self.layers).tolist()
        return state

    def _unpack(self, state: State) -> State:
        if "words" in state:
            words = state.pop("words")
            if not is_texts(words):
                raise damaged("words", "must be a list of strings")
            table = checked_array(state, "vectors", np.float32, (len(words), None))
            state["source"] = dict(zip(words, table, strict=True))
            del state["vectors"]
        if "mean_" in state:
            mean = checked_array(state, "mean_", np.float64, (None,))
            state["mean_"] = mean
            # A smaller scale would underflow in single precision.
            state["scale_"] = checked_array(state, "scale_", np.float64, mean.shape, low=1e-37)
            # These two may be None, but not absent.
            optional = [state.get(key, 0) for key in ("path_", "revision_")]
            if not is_texts([state.get("digest_"), *(own for own in optional if own is not None)]):
                raise damaged("digest_", "must be a string, like path_ and revision_")
            layers = state.get("layers_", "")
            if is_integer(layers) or not _RULES["layers"].accepts(layers):
                raise damaged("layers_", "must be None or a list of integers")
            state["legacy_"] = bool(state.get("legacy_"))
        state.pop("_loaded", None)
        return state


def _load(
    source: VectorSource,
    is_remote: bool,
    revision: str | None,
    settings: EmbedderSettings,
    digest: str | None = None,
) -> tuple[Embedder, State]:
    """Return the embedder, and the attributes that say where it came from.

    If a `digest` is given, the source must have it. Files are checked before they are loaded.
    """
    if isinstance(source, Mapping):
        table = WordTable.of(source)
        found = table.digest()
        _check_unchanged("the mapping", found, digest)
        return table, {"digest_": found, "path_": None, "revision_": None}
    name = os.fspath(source)
    if is_remote:
        commit, pinned_digest = PINNED.get((name, revision), (revision, None))
        extra = "transformers" if settings.contextual else "embeddings"
        files = hub_files(name, commit, digest or pinned_digest, extra)
    else:
        files = local_files(source)
    _check_unchanged(repr(name), files.digest, digest)
    embedder = load(files, settings)
    if is_remote:
        PINNED[name, revision] = files.revision, files.digest  # Only files that load are pinned.
    path = None if is_remote else str(files.path)
    return embedder, {"digest_": files.digest, "path_": path, "revision_": files.revision}


def _check_unchanged(shown: str, digest: str, expected: str | None) -> None:
    if expected not in (None, digest):
        raise ValueError(
            f"The vectors in {shown} differ from those that this model was trained with. "
            "Point the parameter source at the original ones, or fit it again."
        )


def _words(X: Iterable[Iterable[Word]]) -> list[Words]:
    """Return the words of each sequence, without the tokens' further columns."""
    sequences: list[Words] = []
    for index, tokens in enumerate(token_lists(X)):
        first = tokens[0] if tokens else ""
        n_columns = len(first) if isinstance(first, tuple | list | np.ndarray) else 1
        sequences.append(list(columns_of(tokens, index, n_columns)[0]))
    return sequences


def _moments(embedded: Embedded) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of each column, over the tokens with a vector."""
    vectors, rows = embedded
    counts = np.bincount(np.arange(len(vectors))[rows])  # of the tokens that have each row
    known = np.flatnonzero(~np.isnan(vectors[:, 0]))
    if not len(known):
        raise ValueError("source has a vector for no word of X. Use vectors for its language.")
    blocks = np.split(known, range(_BLOCK, len(known), _BLOCK))
    total = counts[known].sum()
    mean = sum((counts[own, None] * vectors[own]).sum(axis=0) for own in blocks) / total
    squares = sum((counts[own, None] * (vectors[own] - mean) ** 2).sum(axis=0) for own in blocks)
    deviation = np.sqrt(np.asarray(squares) / total)
    # A column that is constant in training must not blow up where it later varies. So it gets the
    # greatest deviation of the others.
    is_constant = deviation <= 1e-6 * np.abs(mean) + 1e-30
    deviation[is_constant] = deviation[~is_constant].max(initial=0) or 1
    return np.asarray(mean), deviation
