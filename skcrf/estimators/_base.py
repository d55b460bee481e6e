"""What every estimator shares: one fitted model, its attributes, and its saved form."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import (
    ClassVar,
    Generic,
    NoReturn,
    Protocol,
    Self,
    TypeVar,
    cast,
    dataclass_transform,
    overload,
)

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skcrf._data.ragged import rereadable
from skcrf._models.trainer import Fitted, Model, Pending
from skcrf._saving.state import VersionedState, checked_part
from skcrf._utils.exports import public
from skcrf._utils.typing import State
from skcrf.estimators._callbacks import CallbackSupportMixin

Value = TypeVar("Value")


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def public_estimator(cls: type[Value]) -> type[Value]:
    """Decorate an estimator. Its annotated attributes become the keywords of its constructor."""
    return public("skcrf")(dataclass(kw_only=True, eq=False, repr=False)(cls))


class Saved(Protocol):
    """A fitted model, which turns into plain data and back."""

    def to_state(self) -> State: ...

    @classmethod
    def from_state(cls, state: State) -> Self: ...


class FittedAttribute(Generic[Value]):
    """A read-only attribute, such as ``coef_``, that shows a part of the fitted model.

    `part` is the name of an attribute of the model, by default this one's without the underscore,
    or a function of the model. A part that is None gives an AttributeError, which says that it is
    defined `only` in some case.
    """

    def __init__(self, part: str | Callable[..., Value] = "", only: str = "") -> None:
        self._part = part
        self._only = only

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._part = self._part or name.removesuffix("_")

    @overload
    def __get__(self, estimator: None, owner: type) -> Self: ...
    @overload
    def __get__(self, estimator: "Estimator[Model]", owner: type) -> Value: ...
    def __get__(self, estimator: "Estimator[Model] | None", owner: type) -> Self | Value:
        if estimator is None:
            return self
        model = estimator._fitted
        value = self._part(model) if callable(self._part) else getattr(model, self._part)
        if value is None:
            raise AttributeError(f"{self._name} is defined only {self._only}.")
        return value

    def __set__(self, estimator: object, value: object) -> NoReturn:
        raise AttributeError(f"{self._name} is read-only.")


class Estimator(VersionedState, CallbackSupportMixin, BaseEstimator, Generic[Model]):
    """An estimator whose weights are one unchanging object, which predicts by itself.

    Its samples are made of tokens, unless it sets other tags. It is a classifier to scikit-learn
    only if it says so, since scikit-learn would try to stratify folds by a ragged y.
    """

    _model_type: ClassVar[type[Saved]]

    n_iter_: int
    objective_: float
    classes_ = FittedAttribute[NDArray[np.generic]]("class_array")
    n_features_in_ = FittedAttribute[int]("n_features_in_")
    feature_names_in_ = FittedAttribute[NDArray[np.object_]](
        "feature_names_in_", only="after training on a DataFrame"
    )

    @property
    def _model_if_fitted(self) -> Model | None:
        model = vars(self).get("_model")
        return model.model if isinstance(model, Pending) else model

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> Model:
        model = self._model_if_fitted
        if model is None:  # scikit-learn's check is too slow for every call.
            check_is_fitted(self)
        return cast(Model, model)

    @property
    def _has_callbacks(self) -> bool:
        return bool(getattr(self, "_skl_callbacks", None))  # `set_callbacks` puts them there.

    def _rereadable(self, data: Value) -> Value:
        """Callbacks read the data again, so for them generators become lists, at both levels."""
        return rereadable(data) if self._has_callbacks else data

    def _set_fitted(self, fitted: Fitted[Model]) -> Self:
        """Set the model and the other fitted attributes, all in one step."""
        stale = {name for name in vars(self) if name.endswith("_")} - fitted.attributes.keys()
        self.__dict__.update(fitted.attributes, _model=fitted.model)
        for name in stale:
            delattr(self, name)
        return self

    def _pack(self, state: State) -> State:
        if state.pop("_model", None) is None:
            return state  # An unfitted one may be on its way to a worker, with its callbacks.
        # Callbacks may hold validation data, and have no place in a saved model.
        kept = {key: value for key, value in state.items() if "_callback" not in key}
        return kept | {"model": cast(Saved, self._model_if_fitted).to_state()}

    def _unpack(self, state: State) -> State:
        if "model" in state:
            state["_model"] = self._model_type.from_state(checked_part(state, "model"))
            del state["model"]
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.target_tags.required = True
        return tags
