"""From what an earlier version saved to what this one saves.

A migration edits the plain state of one class in place, from the format before its own. The state
may be damaged, so a migration leaves alone whatever it does not recognize, and the checks of the
class then refuse it.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import NamedTuple

from skcrf._utils.exports import export_lazily, public

# Every import of skcrf comes here, and `skcrf --help` should not wait for NumPy. So this is not
# taken from `_utils.typing`, and the migrations import NumPy for themselves.
State = dict[str, object]


def _boltzmann_from_1(state: State) -> None:
    """Format 1 kept what it knew of the columns beside the model."""
    if isinstance(model := state.get("model"), dict):
        state.pop("n_features_in_", None)
        state["model"] = model | {"feature_names_in_": state.pop("feature_names_in_", None)}


def _factor_graph_from_1(state: State) -> None:
    """Format 1 had a dict from names to numbers, and a scope and a table for each factor."""
    import numpy as np

    sizes: dict[int, int] = {}
    blocks = []
    match state:
        case {"_numbers": dict(numbers), "_factors": list(factors)}:
            for scope, table in factors:
                sizes.update(zip(scope, np.shape(table), strict=True))
                blocks.append({"scopes": np.array([scope], np.intc), "tables": np.array([table])})
            in_order = np.array([sizes.get(number, 0) for number in range(len(numbers))], np.int64)
            state.update(names=list(numbers), sizes=in_order, state_names=[], factors=blocks)


def _featurizer_from_1(state: State) -> None:
    """Its gazetteers matched only tokens that were split as their entries were."""
    if isinstance(settings := state.get("settings"), dict):
        state["settings"] = settings | {"same_split": True}


def _graph_crf_from_1(state: State) -> None:
    """It was always trained for the tree-reweighted approximation."""
    if isinstance(model := state.get("model"), dict):
        state["model"] = model | {"inference": "trw"}
        state["inference"] = "trw"


def _hmm_from_1(state: State) -> None:
    """It left unseen features out of the probability, and cut no feature into pieces."""
    import numpy as np

    if isinstance(model := state.get("model"), dict):
        no_rows = np.empty((0, np.size(model.get("start", ()))))  # It has a column for each label.
        state["model"] = model | {
            "log_unseen": np.zeros(1),
            "piece_features": np.empty(0, np.int64),
            "piece_bounds": np.empty((0, 2)),
            **dict.fromkeys(["piece_log_shares", "piece_means", "piece_variances"], no_rows),
        }


def _per_token_from_1(state: State) -> None:
    """It never converted tokens for its transformer, nor the output. Later ones have this key."""
    state.setdefault("_columns", "unconverted")


def _per_token_from_2(state: State) -> None:
    """It saw no imputer behind a step that was switched off. Later ones have this key."""
    first = state.get("transformer_")
    while isinstance(steps := getattr(first, "steps", None), list | tuple):
        _, first = steps[0]
    strategy = getattr(first, "strategy", None)
    state.setdefault("_fills_strings", strategy in ("most_frequent", "constant"))


def _embeddings_from_2(state: State) -> None:
    """A tagger needs the vectors that it was trained on, though some of those were wrong."""
    if "mean_" in state:
        state["legacy_"] = True


def _factor_graph_from_2(state: State) -> None:
    state["hidden"] = []


def _featurizer_from_2(state: State) -> None:
    """Its gazetteers gave only their tags, and their entries were lists of normalized words."""
    from skcrf._utils.spelling import pack

    if isinstance(settings := state.get("settings"), dict):
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            lists = settings["gazetteers"]
            packed = {name: pack(own, settings["same_split"]) for name, own in lists.items()}
            state["settings"] = settings | {"gazetteers": packed, "all_matches": False}


def _span_tagger_from_2(state: State) -> None:
    if "tagger_" in state:
        state.update(outer_taggers_=[], patterns_={}, blanks_=False, calibration_=None)


# By the format that they read, and by the name of the class.
_MIGRATIONS: dict[tuple[int, str], Callable[[State], None]] = {
    (1, "ConditionalBoltzmannMachine"): _boltzmann_from_1,
    (1, "FactorGraph"): _factor_graph_from_1,
    (1, "GraphCRFClassifier"): _graph_crf_from_1,
    (1, "HMMClassifier"): _hmm_from_1,
    (1, "PerToken"): _per_token_from_1,
    (1, "TokenFeaturizer"): _featurizer_from_1,
    (2, "FactorGraph"): _factor_graph_from_2,
    (2, "PerToken"): _per_token_from_2,
    (2, "SpanTagger"): _span_tagger_from_2,
    (2, "TokenEmbeddings"): _embeddings_from_2,
    (2, "TokenFeaturizer"): _featurizer_from_2,
}


def migrate(state: State, class_names: list[str], version: int) -> None:
    """Bring up to date the state of an object, given the names of its class and its bases."""
    for (source, name), migration in _MIGRATIONS.items():
        if source >= version and name in class_names:
            migration(state)


class Factor(NamedTuple):
    """A `FactorGraph` of format 1 has a list of these."""

    scope: object
    table: object


@public("skcrf._text.frame")
class TextFrame(tuple[object, ...]):
    """Stands for a named tuple of a tokenizer and span types, which a `Tagger` of format 2 has."""

    def __new__(cls, *fields: object) -> "TextFrame":
        return super().__new__(cls, fields)

    def __getnewargs__(self) -> tuple[object, ...]:
        return tuple(self)


# Earlier versions pickled these under private modules. Each maps its names to today's modules.
_MOVED = {
    "skcrf._labels": {"_Unknown": "skcrf._data.labels"},
    "skcrf._models.chain.emissions": dict.fromkeys(
        ["Categoricals", "Gaussians"], "skcrf._models.hmm.emissions"
    ),
    "skcrf._models.chain.hmm": {"MarkovModel": "skcrf._models.hmm.model"},
    "skcrf._models.chain.spikes": {"Pieces": "skcrf._models.hmm.pieces"},
    "skcrf._ragged": {"SequenceList": "skcrf"},
    "skcrf._text.frame": {"TextFrame": __name__},
    "skcrf.estimators._explanation": dict.fromkeys(
        ["Contribution", "Explanation", "TokenExplanation"], "skcrf"
    ),
    "skcrf.features._vocabulary": {"Vocabulary": "skcrf.features._vectorizing.vocabulary"},
    "skcrf.inference._batch": {"ImpossibleSequenceError": "skcrf.inference.chain"},
    "skcrf.inference._confidence": {"RankedPaths": "skcrf.inference.chain"},
    "skcrf.inference._transitions": dict.fromkeys(
        ["StepTables", "Transitions"], "skcrf.inference.chain"
    ),
    "skcrf.inference._factor_graph": {},
    "skcrf.inference._factor_graph.bayesian_network": {"BayesianNetwork": "skcrf.inference"},
    "skcrf.inference._factor_graph.graph": {"FactorGraph": "skcrf.inference"},
    "skcrf.inference._factor_graph.model": {"Factor": __name__},
    "skcrf.inference._factor_graph.results": dict.fromkeys(
        ["ByVariable", "Diagnostics", "InferenceWarning", "LogPartition"], "skcrf.inference"
    ),
}


def register_moved_modules() -> None:
    """Let old pickles find their classes."""
    for name, homes in _MOVED.items():
        export_lazily(sys.modules.setdefault(name, ModuleType(name)), homes)
