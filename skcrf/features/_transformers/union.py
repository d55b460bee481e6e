"""The transformer that joins what several others make of the same tokens."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted

from skcrf._data.ragged import rereadable
from skcrf._saving.state import VersionedState, damaged
from skcrf._utils.checks import Rule, check, is_number
from skcrf._utils.exports import public
from skcrf._utils.pipelines import flat_steps
from skcrf._utils.typing import Sequences, State
from skcrf.features._transformers import TokenTransformer
from skcrf.features._transformers.embeddings import TokenEmbeddings
from skcrf.features._transformers.featurizer import TokenFeaturizer
from skcrf.features._vectorizing import SequenceBatch, Vocabulary, encode, learn, numbered_by_name
from skcrf.features._vectorizing._stand_ins import WordSequence
from skcrf.features._vectorizing.batch import values_of
from skcrf.features._vectorizing.deferred import DeferredDicts, unread_sequences
from skcrf.features._vectorizing.deferred_batch import DeferredBatch, VectorUnion
from skcrf.features._vectorizing.joining import joined, joint_vocabulary
from skcrf.features._vectorizing.readings import is_texts
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary

_PARAMETERS = "transformer_list", "transformer_weights"  # `get_params` is slow beside one sentence.
_PAIRS = Rule(
    lambda value: (
        isinstance(value, list | tuple)
        and all(
            isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
            for pair in value
        )
    ),
    "a list of (name, transformer)",
)
_TRANSFORMER = Rule(
    lambda value: (
        value in ("drop", "passthrough")
        if isinstance(value, str)
        else hasattr(value, "fit") and hasattr(value, "transform") and not isinstance(value, type)
    ),
    "a transformer, 'drop' or 'passthrough'",
)
_WEIGHT = Rule(lambda value: is_number(value) and 1e-9 <= abs(value) <= 1e9, "from 1e-9 to 1e9")


@public("skcrf.features")
class SequenceUnion(VersionedState, TokenTransformer, FeatureUnion):
    """Join, token by token, what several transformers make of the same sequences.

    It is scikit-learn's ``FeatureUnion`` for sequences. Each transformer may give dicts, lists of
    strings, DataFrames, arrays or sparse matrices. Their keys get the prefix ``name__``, and the
    columns of an array or a matrix stand under the key ``name__x``.

    Parameters
    ----------
    transformer_list : list of (str, transformer)
        They are fitted in place, and a fit that fails leaves them all as they were. Their
        parameters are ``<name>__<parameter>``. In the place of a transformer, "drop" gives nothing
        and "passthrough" gives X itself.
    transformer_weights : dict of {str: float}, default=None
        What to multiply the features of these transformers by.

    Attributes
    ----------
    named_transformers : Bunch
        The transformers by name, which ``union[name]`` gives too.
    n_columns_ : int or None
        The number of columns of a token, if a transformer is a `TokenFeaturizer`.

    Examples
    --------
    >>> from skcrf.features import SequenceUnion, TokenEmbeddings, TokenFeaturizer
    >>> vectors = TokenEmbeddings({"paris": [3.0, 1.0], "in": [1.0, 2.0]})
    >>> union = SequenceUnion([("words", TokenFeaturizer()), ("vectors", vectors)])
    >>> union.fit([["in", "Paris"]]).get_feature_names_out()[[0, -1]].tolist()
    ['words__after=paris', 'vectors__x[1]']
    """

    _vocabularies: dict[str, Vocabulary]  # of each transformer's output, by its name
    _vocabulary: KeyedVocabulary  # of the joined output

    def __init__(
        self,
        transformer_list: list[tuple[str, BaseEstimator | str]],
        *,
        transformer_weights: Mapping[str, float] | None = None,
    ) -> None:
        self.transformer_list = transformer_list
        self.transformer_weights = transformer_weights

    def fit(self, X: Sequences, y: object = None, **params: object) -> Self:
        """Fit the transformers, and learn the features that they give.

        Parameters
        ----------
        X : iterable of n_sequences sequences
            In a form that all the transformers take.
        y : iterable of n_sequences label lists, default=None
        **params
            Passed to all the transformers, or by scikit-learn's metadata routing if it is on.
        """
        self.fit_transform(X, y, **params)
        return self

    def fit_transform(self, X: Sequences, y: object = None, **params: object) -> SequenceBatch:
        """As in `fit` and `transform`, through each transformer's own ``fit_transform``."""
        transformers = self._transformers()
        X = rereadable(X)
        batches = {}
        with _restored_on_failure([self, *self.get_params(deep=True).values()]):
            for name, transformer in transformers.items():
                routed = self._routed(params, name, "fit_transform")
                if hasattr(transformer, "fit_transform"):
                    output = transformer.fit_transform(X, y, **routed)
                else:
                    output = transformer.fit(X, y, **routed).transform(X)
                batches[name] = numbered_by_name(learn(output, keeps_single=True))
            if not any(batch.n_tokens for batch in batches.values()):
                raise ValueError("X has no tokens, so there is nothing to learn from.")
            self._vocabularies = {name: batch.vocabulary for name, batch in batches.items()}
            self._vocabulary = joint_vocabulary(self._vocabularies)
            counts = (getattr(part, "n_columns_", None) for part in transformers.values())
            self.n_columns_ = next(filter(None, counts), None)
            return self._joined(batches)

    def transform(self, X: Sequences, **params: object) -> SequenceBatch:
        """Return the features of all transformers. Those that `fit` did not see are ignored."""
        X = rereadable(X)
        transformers = self._fitted_transformers()
        if not params and (deferred := self._deferred(X, transformers)) is not None:
            return deferred
        batches = {}
        for name, transformer in transformers.items():
            output = transformer.transform(X, **self._routed(params, name, "transform"))
            batches[name] = _encoded(output, self._vocabularies[name])
        return self._joined(batches)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return ``name__feature`` for each feature: first the sparse ones, and then the dense."""
        sparse_names = []
        dense_names = []
        for name, transformer in self._fitted_transformers().items():
            vocabulary = self._vocabularies[name]
            features = vocabulary.names()
            # A Pipeline has this method even if one of its steps does not.
            has_names = all(
                hasattr(step, "get_feature_names_out") for step in flat_steps(transformer)
            )
            if vocabulary.columns is not None and has_names:
                columns = np.asarray(transformer.get_feature_names_out(input_features))
                features = columns[vocabulary.columns].tolist()
            prefixed = [f"{name}__{feature}" for feature in features]
            sparse_names += prefixed[: vocabulary.n_sparse]
            dense_names += prefixed[vocabulary.n_sparse :]
        return np.array(sparse_names + dense_names, dtype=object)

    def _transformers(self) -> dict[str, BaseEstimator]:
        """Check the parameters, and return the transformers that are not dropped."""
        check("transformer_list", self.transformer_list, _PAIRS)
        names = [name for name, _ in self.transformer_list]
        transformers = {}
        for name, transformer in self.transformer_list:
            # With a "_" at its end, the name's prefix would be ambiguous too.
            if names.count(name) > 1 or "__" in name + "_" or name in _PARAMETERS:
                raise ValueError(
                    f"Rename the transformer {name!r}. Names must be unique, differ from those of "
                    "the parameters, and neither hold '__' nor end in '_'."
                )
            check(f"The transformer {name!r}", transformer, _TRANSFORMER)
            if transformer == "passthrough":
                transformers[name] = FunctionTransformer()
            elif transformer != "drop":
                transformers[name] = transformer
        if self.transformer_weights is not None:
            known = Rule(
                lambda value: isinstance(value, Mapping) and set(value) <= {*names},
                f"None or a dict with keys among {names}",
            )
            check("transformer_weights", self.transformer_weights, known)
            for name, weight in self.transformer_weights.items():
                check(f"transformer_weights[{name!r}]", weight, _WEIGHT)
        if not transformers:
            raise ValueError("transformer_list must hold a transformer that is not 'drop'.")
        return transformers

    def _fitted_transformers(self) -> dict[str, BaseEstimator]:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow beside one sentence.
            check_is_fitted(self)
        transformers = self._transformers()
        if list(transformers) != list(self._vocabularies):
            raise ValueError(
                f"This union was fitted with the transformers {list(self._vocabularies)}, and now "
                f"has {list(transformers)}. Fit it again."
            )
        return transformers

    def _deferred(self, X: Sequences, parts: dict[str, BaseEstimator]) -> DeferredBatch | None:
        """Keep just the words, if the parts are their features and their static vectors."""
        name_of = {type(part): name for name, part in parts.items()}
        is_pair = len(parts) == 2 and name_of.keys() == {TokenFeaturizer, TokenEmbeddings}
        if not is_pair or self.transformer_weights:
            return None
        words_name = name_of[TokenFeaturizer]
        vectors_name = name_of[TokenEmbeddings]
        vocabularies = self._vocabularies  # A later fit must not change the batch.
        # A part may have been fitted again, or replaced. The usual way then says what is wrong.
        width = len(getattr(parts[vectors_name], "mean_", ()))
        if width != vocabularies[vectors_name].width or parts[vectors_name].layers_:
            return None
        words, _ = unread_sequences(parts[words_name].transform(X))
        if not words:
            return None
        vectors = parts[vectors_name]._vectors()
        union = VectorUnion(self._vocabulary, f"{words_name}__", vectors.of_words)

        def make(words: list[WordSequence]) -> SequenceBatch:
            outputs = {
                words_name: list(map(DeferredDicts.of, words)),
                vectors_name: vectors.transform([own.columns[0] for own in words]),
            }
            batches = [_encoded(outputs[name], own) for name, own in vocabularies.items()]
            return joined(batches, union.vocabulary)

        return DeferredBatch(words, union, make)

    def _routed(self, params: dict[str, object], name: str, method: str) -> dict[str, object]:
        """Return the `params` for one transformer: all, or by routing those that it asked for."""
        if params and get_config()["enable_metadata_routing"]:
            return process_routing(self, method, **params).get(name, {}).get(method, {})
        return params

    def _joined(self, batches: Mapping[str, SequenceBatch]) -> SequenceBatch:
        """Weight the transformers' batches, and join them token by token."""
        (first_name, first), *others = batches.items()
        for name, batch in others:
            if not np.array_equal(first.offsets, batch.offsets):
                raise ValueError(
                    f"The transformers {first_name!r} and {name!r} give "
                    f"{_difference(first, batch)}. Each must give a row for every token."
                )
        weights = self.transformer_weights or {}
        weighted = [_times(batch, weights.get(name, 1)) for name, batch in batches.items()]
        return joined(weighted, self._vocabulary)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_vocabulary")

    def _pack(self, state: State) -> State:
        if state.pop("_vocabulary", None) is not None:
            del state["_vocabularies"]
            state["names"] = list(self._vocabularies)
            state["vocabularies"] = [own.to_state() for own in self._vocabularies.values()]
        return state

    def _unpack(self, state: State) -> State:
        if "vocabularies" in state:
            names = state.pop("names", None)
            states = state.pop("vocabularies")
            if not (is_texts(names) and isinstance(states, list) and len(states) == len(names) > 0):
                raise damaged("vocabularies", "must be a list with an entry for each name")
            vocabularies = dict(zip(names, map(Vocabulary.from_state, states), strict=True))
            state |= {"_vocabularies": vocabularies, "_vocabulary": joint_vocabulary(vocabularies)}
        return state


def _encoded(output: Sequences, vocabulary: Vocabulary) -> SequenceBatch:
    return encode(output, vocabulary, notes_unseen=True, keeps_single=True)


@contextmanager
def _restored_on_failure(values: Iterable[object]) -> Iterator[None]:
    """Give the estimators among `values` their attributes back if the block does not finish.

    A shallow copy serves, since by scikit-learn's convention `fit` sets attributes anew.
    """
    earlier = [
        (value, dict(vars(value)))
        for value in values
        if hasattr(value, "fit") and hasattr(value, "__dict__") and not isinstance(value, type)
    ]
    try:
        yield
    except BaseException:
        for estimator, attributes in earlier:
            estimator.__dict__ = attributes
        raise


def _difference(first: SequenceBatch, second: SequenceBatch) -> str:
    """Say where two batches first differ in length."""
    if len(first) != len(second):
        return f"{len(first)} and {len(second)} sequences"
    lengths = np.diff([first.offsets, second.offsets])
    index = np.flatnonzero(lengths[0] != lengths[1])[0]
    return f"{lengths[0, index]} and {lengths[1, index]} tokens for X[{index}]"


def _times(batch: SequenceBatch, weight: float) -> SequenceBatch:
    if weight == 1:
        return batch
    return batch._with(values=values_of(batch) * weight, dense=batch.dense * float(weight))
