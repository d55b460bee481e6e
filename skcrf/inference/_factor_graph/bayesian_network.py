"""Directed models: conditional tables and independence, with queries left to the factor graph."""

from collections.abc import Hashable, Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .graph import Evidence, FactorGraph, ordered_names, real_table
from .results import ByVariable, LogPartition

SUM_TOLERANCE = 1e-6  # lets single precision through


class BayesianNetwork:
    """A product of conditional tables over discrete variables, whose states are 0, 1, ...

    The queries take the `method`, `evidence` and options of `FactorGraph`.

    Examples
    --------
    >>> network = BayesianNetwork()
    >>> network.add_variable("rain", [0.8, 0.2])
    >>> network.add_variable("wet", [[0.9, 0.1], [0.1, 0.9]], parents=["rain"])
    >>> network.marginals(evidence={"wet": 1})["rain"].round(2)
    array([0.31, 0.69])
    """

    def __init__(self) -> None:
        self._parents: dict[Hashable, list[Hashable]] = {}
        self._children: dict[Hashable, list[Hashable]] = {}
        self._graph = FactorGraph()

    def __repr__(self) -> str:
        n_edges = sum(map(len, self._parents.values()))
        return f"<BayesianNetwork: {len(self._parents)} variables, {n_edges} edges>"

    def add_variable(
        self, variable: Hashable, table: ArrayLike, parents: Iterable[Hashable] = ()
    ) -> None:
        """Add a variable after its parents, an order that rules out cycles.

        Parameters
        ----------
        variable : hashable
        table : array-like of shape (*states of each parent, n_states)
            Probabilities, which sum to 1 along the last axis.
        parents : list of hashable
        """
        if variable in self._parents:
            raise ValueError(f"{variable!r} is in the network already. Add each variable once.")
        parents = self._known(ordered_names(parents, "parents"))
        where = f"The table of {variable!r}"
        table = real_table(table, where)
        if table.ndim != len(parents) + 1:
            raise ValueError(
                f"{where} has shape {table.shape}. It needs an axis for each of the parents "
                f"{parents}, then one for the variable."
            )
        if not (table >= 0).all():
            raise ValueError(f"{where} holds a negative number or NaN. Give probabilities.")
        sums = table.sum(axis=-1, keepdims=True)
        if len(wrong := np.argwhere(np.abs(sums - 1) > SUM_TOLERANCE)):
            given = dict(zip(parents, wrong[0, :-1].tolist(), strict=True))
            raise ValueError(
                f"{where} sums to {sums[tuple(wrong[0])]:.8g}{f' given {given}' if given else ''}. "
                "It must sum to 1 along its last axis, which is the variable's own."
            )
        with np.errstate(divide="ignore"):
            self._graph.add_factor([*parents, variable], np.log(table / sums))
        self._parents[variable], self._children[variable] = parents, []
        for parent in parents:
            self._children[parent].append(variable)

    def to_factor_graph(self) -> FactorGraph:
        """Return a new graph with a factor on ``(*parents, variable)`` for each variable."""
        return deepcopy(self._graph)

    def markov_blanket(self, variable: Hashable) -> set[Hashable]:
        """Return the variable's parents, its children and their other parents."""
        self._known([variable])
        family = [variable, *self._children[variable]]
        return {v for member in family for v in [member, *self._parents[member]]} - {variable}

    def d_separated(self, a: Hashable, b: Hashable, given: Iterable[Hashable] = ()) -> bool:
        """Tell whether the edges alone make two variables independent, given some others."""
        if isinstance(given, str | bytes) or not isinstance(given, Iterable):
            raise TypeError(f"given must be a list of variables, got {given!r}.")
        observed = set(self._known(given))
        if observed.intersection(self._known([a, b])):
            raise ValueError(f"given must hold neither {a!r} nor {b!r}.")
        # Bayes ball: an observed variable returns the ball to its parents if it came from one.
        pending, seen = [(a, False)], set()
        while pending:
            v, from_parent = visit = pending.pop()
            if v == b:
                return False
            if visit not in seen:
                seen.add(visit)
                if v not in observed:
                    pending += [(child, True) for child in self._children[v]]
                if (v in observed) == from_parent:
                    pending += [(parent, False) for parent in self._parents[v]]
        return True

    def marginals(
        self, method: str = "auto", evidence: Evidence = None, **options: Any
    ) -> ByVariable:
        """Return ``{variable: probabilities}``, each of shape (n_states,), given the evidence."""
        return self._graph.marginals(method, evidence, **options)

    def map(self, method: str = "auto", evidence: Evidence = None, **options: Any) -> ByVariable:
        """Return the most probable explanation of the evidence, as ``{variable: state}``."""
        return self._graph.map(method, evidence, **options)

    def sample(
        self, n_samples: int, method: str = "auto", evidence: Evidence = None, **options: Any
    ) -> ByVariable:
        """Return ``{variable: states}``, each of shape (n_samples,), given the evidence."""
        return self._graph.sample(n_samples, method, evidence, **options)

    def log_probability(
        self, evidence: Evidence, method: str = "auto", **options: Any
    ) -> LogPartition:
        """Return log P(evidence)."""
        return self._graph.log_partition(method, evidence, **options)

    def _known(self, variables: Iterable[Hashable]) -> list[Hashable]:
        names = list(variables)
        for name in names:
            if name not in self._parents:
                raise ValueError(f"{name!r} is not in the network. Add it first.")
        return names
