"""The parameters of a chain CRF."""

from collections.abc import Collection, Mapping, Set
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from skcrf._data.labels import kind_of
from skcrf._data.tags import STRICT_SCHEMES, check_some_entity
from skcrf._models.specification import Specification
from skcrf._utils.checks import FLAG, Rule, integer_from, is_flat, is_number, one_of
from skcrf._utils.typing import Label

Constraints: TypeAlias = str | Collection[tuple[Label | None, Label | None]]
ClassWeight: TypeAlias = str | Mapping[Label, float]
EdgeFeatures: TypeAlias = str | Collection[str | int]

_NAMED_CONSTRAINTS = (*STRICT_SCHEMES, "observed")


def _is_pair(pair: object) -> bool:
    return (
        isinstance(pair, tuple | list)
        and len(pair) == 2
        and all(label is None or kind_of(type(label)) for label in pair)
    )


@dataclass(frozen=True, kw_only=True)
class ChainSpecification(Specification):
    """`skcrf.CRFClassifier` describes each parameter."""

    effort: ClassVar[int] = 1  # `HessianPlan.of` describes it.
    rules: ClassVar[Mapping[str, Rule]] = {
        "solver": one_of("lbfgs", "sgd", "perceptron", "cg", "iterative-scaling"),
        "edge_features": Rule(
            lambda value: (
                value == "all" if isinstance(value, str) else value is None or is_flat(value)
            ),
            "None, 'all', or a list of keys or column numbers",
        ),
        "constraints": Rule(
            lambda value: (
                value is None
                or (isinstance(value, str) and value in _NAMED_CONSTRAINTS)
                or (isinstance(value, list | tuple | Set) and all(map(_is_pair, value)))
            ),
            f"None, {', '.join(map(repr, _NAMED_CONSTRAINTS))}, or a list of allowed "
            "(previous, next) pairs of labels",
        ),
        "class_weight": Rule(
            lambda value: (
                value is None
                or (isinstance(value, str) and value == "balanced")
                or (
                    isinstance(value, Mapping)
                    and all(is_number(w) and w > 0 for w in value.values())
                )
            ),
            "None, 'balanced', or a dict from labels to finite numbers above 0",
        ),
        "early_stopping": Rule(
            lambda value: FLAG.accepts(value) or (is_number(value) and 0 < value < 1),
            "True, False, or the share of the sequences to hold out, between 0 and 1",
        ),
        "n_iter_no_change": integer_from(1),
    }

    solver: str = "lbfgs"
    order: int = 1
    edge_features: EdgeFeatures | None = None
    constraints: Constraints | None = None
    decode: str = "viterbi"
    class_weight: ClassWeight | None = None
    early_stopping: bool | float = False
    n_iter_no_change: int = 10

    @property
    def gains_by_hessian(self) -> bool:
        """Whether the fit is the better for a sample of the Hessian, where the data repay one."""
        # Early stopping gains by the slow steps of a plain descent, which fits noise last.
        return self.solver == "lbfgs" and not self.early_stopping

    def check_classes(self, classes: list[Label]) -> None:
        """Refuse labels that mark no span, where the constraints say that they are span tags."""
        if isinstance(self.constraints, str) and self.constraints in STRICT_SCHEMES:
            check_some_entity(classes)

    def __post_init__(self) -> None:
        super().__post_init__()
        solver = self.solver
        is_weighted = self.class_weight is not None
        ignored = {
            "c1": self.c1 > 0 and solver not in ("lbfgs", "sgd"),
            "c2": solver == "perceptron" and self.c2 not in (0, 1),
            "class_weight": is_weighted and solver in ("perceptron", "iterative-scaling"),
        }
        for name in filter(ignored.get, ignored):
            raise ValueError(
                f"solver={solver!r} cannot use {name}={getattr(self, name)!r}. "
                f"Use solver='lbfgs' or 'sgd', or leave {name} at its default."
            )
