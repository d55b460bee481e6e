"""What the estimators share that wrap an estimator of sequences."""

from collections.abc import Callable
from typing import ClassVar, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from skcrf._saving.state import VersionedState
from skcrf._utils.pipelines import flat_steps


class Wrapper(VersionedState, BaseEstimator):
    """An estimator with another as a parameter, for which None stands for a default.

    The default's own parameters can be read and set all the same.
    """

    _wrapped_name: ClassVar[str]
    _default: ClassVar[Callable[[], BaseEstimator]]

    def _new_wrapped(self) -> BaseEstimator:
        """Return an unfitted copy of the wrapped estimator."""
        given = getattr(self, self._wrapped_name)
        return type(self)._default() if given is None else clone(given, safe=False)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the parameters, and if `deep` those of the inner estimator, also by default."""
        params = super().get_params(deep)
        if deep and params[self._wrapped_name] is None:
            for name, value in self._new_wrapped().get_params().items():
                params[f"{self._wrapped_name}__{name}"] = value
        return params

    def set_params(self, **params: object) -> Self:
        """Set parameters. Setting one of the default estimator's makes that estimator explicit."""
        wrapped = self._wrapped_name
        is_nested = any(name.startswith(f"{wrapped}__") for name in params)
        if is_nested and params.get(wrapped, getattr(self, wrapped)) is None:
            params[wrapped] = type(self)._default()
        return super().set_params(**params)


def opened_steps(estimator: BaseEstimator) -> list[BaseEstimator]:
    """Open Pipelines and searches, which pass on only scikit-learn's own methods."""
    steps = flat_steps(estimator) or [estimator]  # A Pipeline may have no step that acts.
    if _is_search(steps[-1]):
        search = steps.pop()
        steps += opened_steps(getattr(search, "best_estimator_", search.estimator))
    return steps


def _is_search(estimator: BaseEstimator) -> bool:
    """Whether it is like ``GridSearchCV``, whose base class is private."""
    return hasattr(estimator, "refit") and hasattr(estimator, "estimator")


def weight_parameter(estimator: BaseEstimator) -> str:
    """Return the name by which `fit` takes the weights of the estimator's last step.

    Without scikit-learn's metadata routing, the name leads through each Pipeline, as in
    ``crfclassifier__sample_weight``. With it, this also changes the last step, so that it requests
    the weights. That is safe, since `estimator` is the clone about to be fitted.
    """
    if get_config()["enable_metadata_routing"]:
        labeller = opened_steps(estimator)[-1]
        if hasattr(labeller, "set_fit_request"):
            labeller.set_fit_request(sample_weight=True)
    elif isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{weight_parameter(last)}"
    elif _is_search(estimator):
        return weight_parameter(estimator.estimator)
    return "sample_weight"


def group_parameters(estimator: BaseEstimator) -> list[str]:
    """Return the names by which `fit` takes groups, for each step and search that uses them."""
    if get_config()["enable_metadata_routing"]:
        return list(get_routing_for_object(estimator).consumes("fit", ["groups"]))
    if isinstance(estimator, Pipeline):
        return [
            f"{name}__{own}" for name, step in estimator.steps for own in group_parameters(step)
        ]
    if _is_search(estimator):  # It keeps the plain name for its own folds.
        return list({"groups", *group_parameters(estimator.estimator)})
    takes_groups = hasattr(estimator, "fit") and has_fit_parameter(estimator, "groups")
    return ["groups"] if takes_groups else []
