"""A hidden Markov model from given probabilities."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from skcrf._data.labels import read_labels
from skcrf._models.hmm.emissions import Categoricals, Gaussians
from skcrf._models.hmm.model import MarkovModel
from skcrf._models.hmm.pieces import Pieces
from skcrf._utils.checks import Rule, check
from skcrf._utils.typing import Floats, Label, TokenSequence
from skcrf.features._vectorizing import learn, numbered_by_name, string_keys
from skcrf.features._vectorizing.vocabulary import KeyedVocabulary

Emissions: TypeAlias = Mapping[str, Mapping[str, ArrayLike]]
Moments: TypeAlias = Mapping[str, ArrayLike] | ArrayLike | None

_EMISSIONS = Rule(
    lambda value: (
        isinstance(value, Mapping)
        and all(
            isinstance(symbols, Mapping) and all(isinstance(symbol, str) for symbol in symbols)
            for symbols in value.values()
        )
    ),
    "a dict such as {'key': {'symbol': [its probability in each state]}}",
)
_UNSEEN = 1e-100  # the probability of a symbol or a key that the model was not given


def textbook_model(
    start: ArrayLike,
    transitions: ArrayLike,
    emissions: Emissions | None,
    means: Moments,
    variances: Moments,
    classes: Iterable[Label] | None,
) -> MarkovModel:
    """`skcrf.HMMClassifier.from_parameters` describes the arguments."""
    n = np.size(start)
    start = _log_probabilities(start, "start", (n,))
    transitions = _log_probabilities(transitions, "transitions", (n, n))
    names = read_labels([range(n) if classes is None else classes], "classes")
    states = names.classes()
    if not len(states) == len(names.codes) == n or not names.is_exact.all():
        raise ValueError(f"classes must be {n} distinct labels, one for each state.")
    order = names.candidates(states).argmax(axis=0)  # A model's classes are sorted.

    emissions = {} if emissions is None else emissions
    check("emissions", emissions, _EMISSIONS)
    # These tables have a number for each state, under the name of a feature.
    log_present: dict[str, Floats] = {}
    for key, symbols in emissions.items():
        name = f"emissions[{key!r}]"
        table = [_numbers(row, f"{name}[{symbol!r}]", (n,)) for symbol, row in symbols.items()]
        rows = _log_probabilities(np.transpose(table), name, (n, len(table))).T
        log_present |= {f"{key}={symbol}": row for symbol, row in zip(symbols, rows, strict=True)}
    centres = _columns(means, "means", n)
    spreads = _columns(variances, "variances", n)
    if centres.keys() != spreads.keys() or any(row.min() < 1e-300 for row in spreads.values()):
        raise ValueError("variances must have a number above 0 for each of the means.")

    # The vocabulary is learned from tokens that have every feature. Their numbers vary, and so
    # count as readings, which may be missing at prediction.
    examples: TokenSequence
    if means is None or isinstance(means, Mapping):
        readings: dict[str, float | str] = dict.fromkeys(centres, 2.0)
        examples = [readings | {key: symbol} for key in emissions for symbol in emissions[key]]
        examples += [readings, dict.fromkeys(centres, 3.0)]
    elif emissions:
        raise TypeError("With emissions, tokens are dicts, so means and variances must be too.")
    else:
        examples = np.outer([2.0, 3.0], np.ones(len(centres)))
    vocabulary = numbered_by_name(learn([examples])).vocabulary
    if isinstance(vocabulary, KeyedVocabulary):
        vocabulary = vocabulary.requiring_columns()
    features = vocabulary.names()
    if (
        not features
        or centres.keys() & emissions.keys()
        or sorted(features) != sorted([*log_present, *centres])
    ):
        raise ValueError("Give emissions, or means and variances, with each key in one of them.")

    def stacked(rows: dict[str, Floats]) -> Floats:
        return np.reshape([rows[name][order] for name in features if name in rows], (-1, n))

    keys = string_keys(vocabulary)
    variables = np.unique(keys[keys >= 0], return_inverse=True)[1].astype(np.int64)
    return MarkovModel(
        vocabulary,
        states,
        keys < 0,
        Categoricals(variables, stacked(log_present), np.zeros((len(emissions), n))),
        Gaussians(stacked(centres), stacked(spreads)),
        Pieces.none(n),
        np.log([_UNSEEN]),
        start[order],
        transitions[np.ix_(order, order)],
    )


def _columns(given: Moments, name: str, n_states: int) -> dict[str, Floats]:
    """Return the means or the variances by feature. The columns of an array are x0, x1, ..."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        return {key: _numbers(row, f"{name}[{key!r}]", (n_states,)) for key, row in given.items()}
    table = _numbers(given, name, (n_states, max(1, np.size(given) // n_states)))
    return {f"x{index}": column for index, column in enumerate(table.T)}


def _numbers(given: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    array = np.array(given, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite numbers of shape {shape}, found {given!r:.80}.")
    return array


def _log_probabilities(given: ArrayLike, name: str, shape: tuple[int, ...]) -> Floats:
    """Return the logs of distributions, which lie along the last axis."""
    table = _numbers(given, name, shape)
    totals = table.sum(axis=-1, keepdims=True)
    if (table < 0).any() or not np.allclose(totals, 1):
        raise ValueError(
            f"{name} must be probabilities, none negative, that sum to 1. "
            f"The sums are {totals.ravel().tolist()!r:.80}."
        )
    with np.errstate(divide="ignore"):
        return np.log(table / totals)
