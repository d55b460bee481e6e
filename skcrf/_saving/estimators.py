"""`save` and `load`: from estimators to the states that a file holds, and back."""

import os
from importlib import import_module
from inspect import signature

from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from skcrf._saving.container import CRFSUITE_SIGNATURE, compress, decompress, path_name, read_file
from skcrf._saving.state import damaged
from skcrf._saving.values import SavedEstimator, decode, encode, refusing_file
from skcrf._text.model import check_layers
from skcrf._utils.atomic import check_replaceable, replace_file
from skcrf._utils.exports import public
from skcrf._utils.pipelines import flat_steps
from skcrf._utils.typing import State

# All that a file can name, and the module that gives it. Most of them are slow to import, so each
# waits until it is needed. Files hold these names, so a renamed class keeps its old one too.
_HOMES = {
    "ConditionalBoltzmannMachine": "skcrf.estimators.boltzmann",
    "CRFClassifier": "skcrf.estimators.crf",
    "CRFClassifierCV": "skcrf.estimators.crf_cv",
    "GraphCRFClassifier": "skcrf.estimators.graph_crf",
    "HiddenCRFClassifier": "skcrf.estimators.hidden_crf",
    "HMMClassifier": "skcrf.estimators.hmm",
    "MEMMClassifier": "skcrf.estimators.memm",
    "SpanTagger": "skcrf.estimators.span_tagger",
    "TableClassifier": "skcrf.estimators.table",
    "Pipeline": "sklearn.pipeline",
    "SequenceUnion": "skcrf.features",
    "SequenceVectorizer": "skcrf.features",
    "TokenEmbeddings": "skcrf.features",
    "TokenFeaturizer": "skcrf.features",
    "WindowFeatures": "skcrf.features",
}
# A file keeps what these methods request of scikit-learn's metadata routing, under this key.
_ROUTED_METHODS = "fit", "partial_fit", "predict", "predict_proba", "score", "transform"
_REQUESTS = "metadata requests"  # No attribute has this name.


@public("skcrf")
def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a model to one compressed file of JSON and arrays, which holds nothing that runs.

    Parameters
    ----------
    model : estimator
        One of skcrf's, fitted or not, or a Pipeline, `SpanTagger` or `TableClassifier` of skcrf's
        own steps. Callbacks are left out. A collection that the file has no form for, such as a
        Series, comes back as a list.
    path : str or path
        A file there is replaced in one step, and stays as it is if saving fails. It keeps its
        permissions, and its owner and group where the process may set them.

    Raises
    ------
    TypeError
        If a part is neither data nor one of these, such as a function. The message names it.

    See Also
    --------
    load, Tagger
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first, and then the path.")
    name = path_name(path)
    check_replaceable(name)
    _as_saved(model, "model")  # `encode` would take plain data too, but those are no model.
    replace_file(name, compress(encode(model, _as_saved)))


@public("skcrf")
def load(path: str | os.PathLike[str]) -> BaseEstimator:
    """Return the model in a file that `save` wrote. It runs no code from the file.

    Parameters
    ----------
    path : str or path
        A model file of CRFsuite is opened too, as by `CRFClassifier.from_crfsuite`.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is damaged, cut short, of a newer format, or of another kind, such as a pickle.

    See Also
    --------
    Tagger : Only predicts, and starts without scikit-learn.
    """
    name = path_name(path)
    content = read_file(name)
    if content.startswith(CRFSUITE_SIGNATURE):
        from skcrf.estimators.crf import CRFClassifier

        # With the path, errors name the file. But a pipe cannot be read a second time.
        return CRFClassifier.from_crfsuite(name if os.path.isfile(name) else content)
    with refusing_file(name):
        return decode(decompress(content), _from_saved)


def _class_named(kind: str) -> type[BaseEstimator] | None:
    return getattr(import_module(_HOMES[kind]), kind) if kind in _HOMES else None


def _as_saved(value: object, place: str) -> SavedEstimator:
    """Return the state of an estimator that a file can hold. Errors call it `place`."""
    kind = type(value).__name__
    if _class_named(kind) is not type(value):
        shown = getattr(value, "__qualname__", None) or " ".join(repr(value).split())
        raise _unstorable(place, f"is {shown:.120}, of type {kind}")
    given = vars(value) if isinstance(value, Pipeline) else value.__getstate__()
    assert isinstance(given, dict)
    state = {
        name: item
        for name, item in given.items()
        if not (name.startswith("_") and "_callback" in name)
    }
    if request := state.pop("_metadata_request", None):
        state[_REQUESTS] = {name: getattr(request, name).requests for name in _ROUTED_METHODS}
    if name := _unsafe_entry(type(value), state):
        raise _unstorable(f"{place}.{name}", f"is {state[name]!r:.120}")
    return SavedEstimator(kind, state)


def _unstorable(place: str, problem: str) -> TypeError:
    return TypeError(
        f"Cannot save {place}: it {problem}. The file holds only data, Pipelines without a cache, "
        "and skcrf's own estimators. If only fit uses this part, as with cv, set it to None with "
        "set_params. Otherwise save with joblib.dump, for which a function must be defined with "
        "def at the top level of a module."
    )


def _unsafe_entry(cls: type, state: State) -> str | None:
    """Return the name of an entry that could bypass a check, hide a method, or lead to a pickle."""
    if cls is Pipeline and state.get("memory") is not None:
        return "memory"  # The next fit would unpickle what it finds in that folder.
    taken = set(dir(cls)) - signature(cls).parameters.keys()
    return next((name for name in state if name.startswith("_") or name in taken), None)


def _from_saved(saved: SavedEstimator) -> BaseEstimator:
    """Return the estimator for a state, in which the inner ones are estimators already."""
    cls = _class_named(saved.kind)
    if cls is None:
        raise ValueError(
            f"It holds a {saved.kind!r:.80}, which this version of skcrf does not know. If a later "
            "version wrote it, upgrade skcrf."
        )
    state = saved.state
    if name := _unsafe_entry(cls, state):
        raise damaged(name, f"has no place in a saved {saved.kind}")
    requests = state.pop(_REQUESTS, {})
    if cls is Pipeline:
        estimator = Pipeline(saved.checked_steps(BaseEstimator))
        vars(estimator).update(state)
        if not all(hasattr(step, "transform") for step in flat_steps(estimator)[:-1]):
            raise damaged("steps", "must be transformers up to the last")
    else:
        estimator = object.__new__(cls)
        estimator.__setstate__(state)
    if saved.kind == "SpanTagger" and "tagger_" in state:
        from skcrf.estimators.span_tagger import text_model

        if not all(map(flat_steps, [estimator.tagger_, *estimator.outer_taggers_])):
            raise damaged("tagger_", "must hold an estimator")
        check_layers(text_model(estimator))
    if lacking := signature(cls).parameters.keys() - vars(estimator).keys():
        raise damaged(min(lacking), "is missing")
    _set_requests(estimator, requests)
    return estimator


def _set_requests(estimator: BaseEstimator, requests: object) -> None:
    """Restore the metadata that each method requests."""
    if not isinstance(requests, dict):
        raise damaged(_REQUESTS, "must be a dict")
    for method in _ROUTED_METHODS:
        setter = f"set_{method}_request"
        if requests.get(method) and hasattr(type(estimator), setter):
            with config_context(enable_metadata_routing=True):
                getattr(estimator, setter)(**requests[method])


def rebuilt(value: object) -> object:
    """Return `value` with an estimator in place of each saved one, also among its steps."""
    if isinstance(value, SavedEstimator):
        state = {name: rebuilt(item) for name, item in value.state.items()}
        return _from_saved(SavedEstimator(value.kind, state))
    return type(value)(map(rebuilt, value)) if isinstance(value, list | tuple) else value
