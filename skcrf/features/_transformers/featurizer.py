"""The transformer from tokens to feature dicts."""

from collections.abc import Collection, Iterable, Iterator, Mapping, MappingView, Sequence
from typing import Self

from sklearn.utils.validation import check_is_fitted

from skcrf._data.ragged import SequenceList
from skcrf._saving.state import VersionedState
from skcrf._utils.exports import public
from skcrf._utils.typing import State
from skcrf._utils.unread import Unread
from skcrf.features._transformers import TokenTransformer
from skcrf.features._vectorizing.deferred import Dicts
from skcrf.features._words.featurizer import (
    ExtraFeatures,
    FittedFeaturizer,
    Word,
    columns_of,
    count_columns,
)
from skcrf.features._words.settings import checked_settings


@public("skcrf.features")
class TokenFeaturizer(VersionedState, TokenTransformer):
    """Turn sequences of words, in any script, into sequences of feature dicts.

    A token is a string, or a tuple of strings: the word, then extra columns such as its part
    of speech.

    Parameters
    ----------
    window : int, default=2
        How many tokens on each side a token sees by position.
    bag : int, default=4
        How many words on each side a token sees regardless of their order.
    prefixes : int, default=6
        Use the prefixes of up to this many characters.
    suffixes : int, default=6
        Use the suffixes of up to this many characters.
    shapes : bool, default=True
        Use the classes of the characters, such as ``Xx-0`` for ``Covid-19``.
    word_ngrams : int, default=2
        Use the runs of up to this many words that hold the token. From 2 up, also pair words
        with the suffixes, shapes and columns next to them.
    column_ngrams : int, default=3
        Use the runs of up to this many values of each extra column. 0 leaves the columns out.
    gazetteers : dict of {str: list or set of entries}, default=None
        Named lists of phrases to mark. An entry is a string or a list of words. It matches whole
        tokens, also where they are characters or have their punctuation split off. A token gets
        a tag from the leftmost longest matches, and the lengths of the longest matches that start
        at it, end at it and have it inside. An entry may have up to 1,000 characters.
    match_case : bool, default=False
        Whether an entry of a gazetteer matches only in the case in which it is written.
    extra_features : callable, default=None
        ``extra_features(tokens, i)`` returns a dict of further features for ``tokens[i]``.
        Define it at the top level of a module if the featurizer is to be saved.

    Attributes
    ----------
    n_columns_ : int
        The number of columns of a token, the word included.

    Examples
    --------
    >>> from skcrf.features import TokenFeaturizer
    >>> featurizer = TokenFeaturizer(gazetteers={"city": ["New York"]})
    >>> [[_, new, york]] = featurizer.fit_transform([["in", "New", "York"]])
    >>> new["shape"], new["lower[-1]|lower"], new["in(city)"], york["lower[+1]"]
    ('Xx', 'in|new', 'B', '<pad>')
    """

    _takes_words = True
    _featurizer: FittedFeaturizer

    def __init__(
        self,
        *,
        window: int = 2,
        bag: int = 4,
        prefixes: int = 6,
        suffixes: int = 6,
        shapes: bool = True,
        word_ngrams: int = 2,
        column_ngrams: int = 3,
        gazetteers: Mapping[str, Collection[str | Sequence[str]]] | None = None,
        match_case: bool = False,
        extra_features: ExtraFeatures | None = None,
    ) -> None:
        self.window = window
        self.bag = bag
        self.prefixes = prefixes
        self.suffixes = suffixes
        self.shapes = shapes
        self.word_ngrams = word_ngrams
        self.column_ngrams = column_ngrams
        self.gazetteers = gazetteers
        self.match_case = match_case
        self.extra_features = extra_features

    def fit(self, X: Iterable[Iterable[Word]], y: object = None) -> Self:
        """Check the parameters and the lists of tokens in X, and learn the number of columns."""
        featurizer, sequences = self._start(X)
        for index, tokens in enumerate(sequences):
            columns_of(tokens, index, featurizer.n_columns)
        self._featurizer = featurizer
        self.n_columns_ = featurizer.n_columns
        return self

    def fit_transform(
        self, X: Iterable[Iterable[Word]], y: object = None
    ) -> list[Dicts] | Iterator[Dicts]:
        """As in `fit` and `transform`, reading X once."""
        featurizer, sequences = self._start(X)
        lazy = featurizer.featurize(sequences)
        result = lazy if isinstance(X, Iterator) else SequenceList(lazy)
        self._featurizer = featurizer
        self.n_columns_ = featurizer.n_columns
        return result

    def transform(self, X: Iterable[Iterable[Word]]) -> list[Dicts] | Iterator[Dicts]:
        """Return the features of each token, by the parameters as they were in `fit`.

        Parameters
        ----------
        X : iterable of n_sequences lists of tokens

        Returns
        -------
        list of n_sequences lists of dicts, or a generator of them if X is an iterator
            A sequence's dicts are made when they are first read. The estimators need none.
        """
        if not hasattr(self, "n_columns_"):  # scikit-learn's check is slow beside one sentence.
            check_is_fitted(self)
        lazy = self._featurizer.featurize(X)
        return lazy if isinstance(X, Iterator) else SequenceList(lazy)

    def _start(
        self, X: Iterable[Iterable[Word]]
    ) -> tuple[FittedFeaturizer, Iterator[Iterable[Word]]]:
        """Return the featurizer for X, and the sequences, of which only the first were read."""
        if self.extra_features is not None and not callable(self.extra_features):
            raise TypeError(
                "extra_features must be None or a function of (tokens, i) that returns a dict, "
                f"found {self.extra_features!r:.80}."
            )
        settings = checked_settings(vars(self) | {"same_split": False, "all_matches": True})
        n_columns, sequences = count_columns(X)
        return FittedFeaturizer(settings, n_columns, self.extra_features), sequences

    def _pack(self, state: State) -> State:
        if state.pop("_featurizer", None):
            state |= self._featurizer.to_state()
        if isinstance(self.gazetteers, Mapping):  # The keys or values of a dict cannot be pickled.
            state["gazetteers"] = {
                name: list(entries) if isinstance(entries, MappingView) else entries
                for name, entries in self.gazetteers.items()
            }
        return state

    def _unpack(self, state: State) -> State:
        if isinstance(gazetteers := state["gazetteers"], Unread):
            state["gazetteers"] = gazetteers.read()
        if "n_columns_" in state:
            state["_featurizer"] = FittedFeaturizer.from_state(state)
        return {name: state[name] for name in state if name not in ("settings", "function")}
