"""The public factor graph: names, input checks and evidence."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Set
from dataclasses import fields
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import methods
from .graph_cut import Unsuitable
from .model import Factor, Model, condition, sum_to
from .results import ByVariable, Diagnostics, InferenceWarning, LogPartition, Options

Evidence = Mapping[Any, int] | None

LARGEST_SCORE = 1e100  # far enough from the largest float that no sum overflows


class FactorGraph:
    """A distribution over discrete variables: p(x) is proportional to exp(sum of log tables).

    Variables are any hashable values, and their states are 0, 1, ... Every query takes:

    method : str, default="auto"
        "auto" is "junction_tree" while its tables hold about 2**24 entries or fewer. Beyond that it
        is "graph_cut" where that is exact, and otherwise "bp" or "gibbs", with a warning.
    evidence : dict, optional
        The observed state of some variables. Impossible evidence raises ValueError.
    **options
        ``max_iter=1000`` and ``tol=1e-8`` for the iterative methods, ``damping=0.5`` for "bp" and
        "trw", and ``n_samples=10_000``, ``burn_in=200`` and ``random_state=None`` for "gibbs".

    Each answer is a dict or a float with an attribute ``diagnostics``: see `Diagnostics`. A method
    that does not converge gives an `InferenceWarning`.

    Examples
    --------
    >>> graph = FactorGraph()
    >>> graph.add_factor(["a", "b"], np.log([[3, 1], [1, 4]]))
    >>> graph.marginals(evidence={"b": 1})["a"]
    array([0.2, 0.8])
    >>> best = graph.map()
    >>> best, best.diagnostics.method
    ({'a': 1, 'b': 1}, 'junction_tree')
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._sizes: list[int] = []
        self._factors: list[Factor] = []

    def __repr__(self) -> str:
        return f"<FactorGraph: {len(self._sizes)} variables, {len(self._factors)} factors>"

    @property
    def n_states(self) -> dict[Hashable, int]:
        """The number of states of each variable, in order of first appearance."""
        return dict(zip(self._numbers, self._sizes, strict=True))

    def add_factor(self, variables: Iterable[Hashable], log_table: ArrayLike) -> None:
        """Add a factor, and any of its variables that are new.

        Parameters
        ----------
        variables : list of hashable
            The factor's scope.
        log_table : array-like with one axis per variable
            Scores; ``-inf`` forbids a combination. The table is copied.
        """
        names = ordered_names(variables, "variables")
        where = f"The table of the factor on {names}"
        table = real_table(log_table, where)
        if table.ndim != len(names) or not names or not table.size:
            raise ValueError(
                f"{where} has shape {table.shape}. It needs one or more variables, and a non-empty "
                "axis for each."
            )
        if not ((np.abs(table) <= LARGEST_SCORE) | (table == -np.inf)).all():
            raise ValueError(
                f"{where} holds NaN, +inf or a magnitude above {LARGEST_SCORE:g}. Give finite "
                "scores, and -inf to forbid a combination."
            )
        for name, size in zip(names, table.shape, strict=True):
            if name in self._numbers and (known := self._sizes[self._numbers[name]]) != size:
                raise ValueError(
                    f"{where} gives {name!r} {size} states, and an earlier one gave it {known}. "
                    "Check the order of the axes."
                )
        for name, size in zip(names, table.shape, strict=True):
            if name not in self._numbers:
                self._numbers[name] = len(self._sizes)
                self._sizes.append(size)
        self._factors.append(Factor(tuple(self._numbers[name] for name in names), table))

    def marginals(
        self, method: str = "auto", evidence: Evidence = None, **options: Any
    ) -> ByVariable:
        """Return ``{variable: probabilities}``, each of shape (n_states,), given the evidence.

        `method` is "auto", "junction_tree", "elimination", "bp", "trw", "mean_field" or "gibbs".
        """
        model, fixed = self._condition(evidence)
        beliefs, diagnostics = self._solve("marginals", method, model, options)
        for v, state in fixed.items():
            beliefs.variables[v] = (np.arange(self._sizes[v]) == state).astype(float)
        return _answer(self._numbers, beliefs.variables, diagnostics)

    def factor_marginals(
        self, method: str = "auto", evidence: Evidence = None, **options: Any
    ) -> ByVariable:
        """Return ``{tuple of a factor's variables: joint probabilities}``, shaped like its table.

        The methods are those of `marginals`. For any other set of variables, add a factor of zeros.
        """
        model, fixed = self._condition(evidence)
        beliefs, diagnostics = self._solve("marginals", method, model, options)
        names, scopes, tables = list(self._numbers), [], []
        for scope, table in self._factors:
            free = [v for v in scope if v not in fixed]
            joint = np.zeros(table.shape)
            observed = tuple(fixed.get(v, slice(None)) for v in scope)
            if len(free) > 1:
                host = model.host(free)
                joint[observed] = sum_to(beliefs.factors[host], model.factors[host].scope, free)
            else:
                joint[observed] = beliefs.variables[free[0]] if free else 1
            scopes.append(tuple(names[v] for v in scope))
            tables.append(joint)
        return _answer(scopes, tables, diagnostics)

    def log_partition(
        self, method: str = "auto", evidence: Evidence = None, **options: Any
    ) -> LogPartition:
        """Return the log of the sum of exp(score) over the assignments that fit the evidence.

        `method` is "auto", "junction_tree", "elimination", "bp" (the Bethe estimate), "trw" (an
        upper bound) or "mean_field" (a lower bound).
        """
        model, _ = self._condition(evidence)
        value, diagnostics = self._solve("log_partition", method, model, options)
        answer = LogPartition(value)
        answer.diagnostics = diagnostics
        return answer

    def map(self, method: str = "auto", evidence: Evidence = None, **options: Any) -> ByVariable:
        """Return the most probable assignment as ``{variable: state}``; never a forbidden one.

        `method` is "auto", "junction_tree", "elimination", "bp", "lp", "ilp" or "graph_cut".
        """
        model, fixed = self._condition(evidence)
        states, diagnostics = self._solve("map", method, model, options)
        states[list(fixed)] = list(fixed.values())
        return _answer(self._numbers, states.tolist(), diagnostics)

    def sample(
        self, n_samples: int, method: str = "auto", evidence: Evidence = None, **options: Any
    ) -> ByVariable:
        """Return ``{variable: states}``, each of shape (n_samples,). `random_state` seeds it.

        `method` is "auto", "junction_tree" or "elimination" for exact, independent draws, or
        "gibbs".
        """
        model, fixed = self._condition(evidence)
        states, diagnostics = self._solve(
            "sample", method, model, options | {"n_samples": n_samples}
        )
        for v, state in fixed.items():
            states[v] = state
        return _answer(self._numbers, states, diagnostics)

    def auto_method(self, query: str = "marginals", evidence: Evidence = None) -> str:
        """Return what "auto" would use for "marginals", "log_partition", "map" or "sample"."""
        if query not in methods.ENGINES:
            raise ValueError(f"query must be one of {list(methods.ENGINES)}, got {query!r}.")
        return methods.choose(query, self._condition(evidence)[0])[0]

    def _condition(self, evidence: Evidence) -> tuple[Model, dict[int, int]]:
        if not self._factors:
            raise ValueError("The graph has no variables. Add some before asking about them.")
        if not isinstance(evidence, Mapping | None):
            raise TypeError(f"evidence must be a dict of variable: state, got {evidence!r}.")
        fixed = {v: 0 for v, size in enumerate(self._sizes) if size == 1}
        for name, state in (evidence or {}).items():
            if name not in self._numbers:
                raise ValueError(f"evidence names {name!r}, which is not a variable of the graph.")
            size = self._sizes[self._numbers[name]]
            if not isinstance(state, Integral | np.bool_) or not 0 <= state < size:
                raise ValueError(
                    f"evidence gives {name!r} the state {state!r}. Its states are the integers "
                    f"from 0 to {size - 1}."
                )
            fixed[self._numbers[name]] = int(state)
        return condition(self._sizes, self._factors, fixed), fixed

    def _solve(
        self, query: str, method: str, model: Model, options: dict[str, Any]
    ) -> tuple[Any, Diagnostics]:
        known = [field.name for field in fields(Options)]
        if unknown := sorted(options.keys() - known):
            raise TypeError(f"{query} has no option {unknown[0]!r}. The options are {known}.")
        try:
            answer, diagnostics = methods.solve(query, method, model, Options(**options))
        except Unsuitable as error:
            names = [name for name, v in self._numbers.items() if v in error.scope]
            raise ValueError(
                f"method='graph_cut' does not apply: the factor on {names} {error}. "
                "Use 'ilp', 'lp' or 'bp'."
            ) from None
        if diagnostics.caveat:
            warnings.warn(diagnostics.caveat, InferenceWarning, stacklevel=3)
        return answer, diagnostics


def ordered_names(variables: Iterable[Hashable], argument: str) -> list[Hashable]:
    """Check the variables that label a table's axes."""
    if isinstance(variables, str | bytes | Set) or not isinstance(variables, Iterable):
        raise TypeError(f"{argument} must be a list, in the order of the axes, got {variables!r}.")
    names = list(variables)
    if len(set(names)) < len(names):
        raise ValueError(f"{argument} must name each variable once, got {names}.")
    return names


def real_table(values: ArrayLike, where: str) -> np.ndarray:
    """Copy a table as floats."""
    try:
        return np.asarray(values).astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where} must be a rectangular array of real numbers.") from error


def _answer(keys: Iterable[Hashable], values: Iterable, diagnostics: Diagnostics) -> ByVariable:
    answer = ByVariable(zip(keys, values, strict=True))
    answer.diagnostics = diagnostics
    return answer
