"""What factor graphs and Bayesian networks share: their factors, their evidence, and queries."""

from array import array
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np

from skcrf._saving.state import VersionedState
from skcrf._utils.typing import Floats, Ints, State
from skcrf._utils.warning import warn
from skcrf.inference.factor_graph import graph_cut, methods, queries
from skcrf.inference.factor_graph.arguments import check_is_list, refuse_masked, state_number
from skcrf.inference.factor_graph.results import (
    Answers,
    ByIndex,
    Diagnostics,
    InferenceWarning,
    LogPartition,
    Options,
    Packed,
    RandomSource,
    T,
    keyed,
)
from skcrf.inference.factor_graph.storage import Block, Variables
from skcrf.inference.factor_graph.tables import Conditioned, Tables

Name = TypeVar("Name", bound=Hashable)  # A Mapping is invariant in its keys.
Evidence = Mapping[Name, int | str] | None
Answer = TypeVar("Answer", bound=Answers[Floats] | Answers[Ints] | Answers[int] | LogPartition)


class GraphicalModel(VersionedState):
    """Factors on named variables. A subclass says how they are added, and how they are saved."""

    def __init__(self) -> None:
        self._variables = Variables()
        self._blocks: list[Block] = []
        self._tables: Tables | None = None  # made by the first query since the last change

    def __setstate__(self, state: State) -> None:
        super().__setstate__({"skcrf_format": 1, **state})  # Format 1 did not name itself here.

    def marginals(
        self,
        method: str = "auto",
        evidence: Evidence[Name] = None,
        *,
        max_iter: int = 1000,
        tol: float = 1e-8,
        damping: float = 0.5,
        n_samples: int = 10_000,
        burn_in: int = 200,
        random_state: RandomSource = None,
        variables: Iterable[Hashable] | None = None,
    ) -> Answers[Floats]:
        """Return ``{variable: probabilities}``, each of shape (n_states,), given the evidence.

        `method` is "auto", "junction_tree", "elimination", "bp", "trw", "mean_field" or "gibbs".
        With `variables`, only those are returned, and what cannot affect them is left out.
        """
        options = Options(method, max_iter, tol, damping, n_samples, burn_in, random_state)
        given = self._condition(evidence)
        if variables is None:
            return warned(self._answer(*queries.marginals(given, given.variables, options)))
        check_is_list(variables, "variables")
        refuse_masked(variables, "variables")
        if not self._variables.named:
            wanted = self._indices(variables)
            return warned(ByIndex(wanted, *queries.some_marginals(given, wanted, options)))
        numbers = {name: self._number(name, "variables") for name in variables}
        wanted = np.fromiter(numbers.values(), np.intp)
        answer = keyed(numbers, *queries.some_marginals(given, wanted, options))
        answer._is_as_asked = True
        return warned(answer)

    def map(
        self,
        method: str = "auto",
        evidence: Evidence[Name] = None,
        *,
        max_iter: int = 1000,
        tol: float = 1e-8,
        damping: float = 0.5,
        n_samples: int = 10_000,
        burn_in: int = 200,
        random_state: RandomSource = None,
        time_limit: float | None = None,
    ) -> Answers[int]:
        """Return the most probable assignment as ``{variable: state}``; never a forbidden one.

        `method` is "auto", "junction_tree", "elimination", "bp", "lp", "ilp" or "graph_cut".
        ``diagnostics.exact`` tells whether the assignment is proven to be the best. Where the
        junction tree is too large, "auto" searches for about 30 seconds at most. A `time_limit`, in
        seconds, replaces those, keeps "auto" from a junction tree that would take longer, and stops
        "bp", "lp", "ilp" and alpha-expansion.
        """
        options = Options(
            method, max_iter, tol, damping, n_samples, burn_in, random_state, time_limit
        )
        try:
            if pairwise := self._as_pairwise(evidence, method):
                states, diagnostics = queries.decode_pairwise(pairwise, options)
            else:
                states, diagnostics = queries.decode(self._condition(evidence), options)
        except graph_cut.Unsuitable as error:
            names = [name for name, v in self._variables.items() if v in error.scope]
            raise ValueError(
                f"method='graph_cut' does not apply: the factor on {names} {error}. "
                "Use 'ilp', 'lp' or 'bp'."
            ) from None
        # Unlike NumPy's, the standard library's array hands out Python integers.
        return warned(self._answer(array(states.dtype.char, states.tobytes()), diagnostics))

    def sample(
        self,
        n_samples: int,
        method: str = "auto",
        evidence: Evidence[Name] = None,
        *,
        max_iter: int = 1000,
        tol: float = 1e-8,
        damping: float = 0.5,
        burn_in: int = 200,
        random_state: RandomSource = None,
    ) -> Answers[Ints]:
        """Return ``{variable: states}``, each of shape (n_samples,), given the evidence.

        `method` is "auto", "junction_tree" or "elimination" for exact, independent draws, or
        "gibbs".
        """
        options = Options(method, max_iter, tol, damping, n_samples, burn_in, random_state)
        return warned(self._sample(evidence, options))

    def _sample(self, evidence: Evidence[Name], options: Options) -> Answers[Ints]:
        return self._answer(*queries.sample(self._condition(evidence), options))

    def _add_table(self, names: list[Hashable], table: Floats) -> None:
        """Add a factor, unless it gives a variable another number of states than it has."""
        for name, size in zip(names, table.shape, strict=True):
            earlier = self._variables.size_of(name)
            if earlier not in (0, size):
                raise ValueError(
                    f"The table of the factor on {names} gives {name!r} {size} states, and an "
                    f"earlier one gave it {earlier}. Check the order of the axes."
                )
        scope = list(map(self._variables.add, names, table.shape))
        self._add_block(Block(np.array([scope], np.intc), table[None]))

    def _add_block(self, block: Block) -> None:
        self._blocks.append(block)
        self._tables = None

    def _answer(self, rows: Packed[T], diagnostics: Diagnostics) -> Answers[T]:
        """Give each variable its row."""
        if not self._variables.named:
            return ByIndex(range(len(self._variables)), rows, diagnostics)
        answer = keyed(self._variables, rows, diagnostics)
        for name in self._variables.hidden:
            del answer[name]
        return answer

    def _as_pairwise(self, evidence: Evidence[Name], method: str) -> graph_cut.Pairwise | None:
        """Return the graph as it is stored, if cuts are to take it that way."""
        is_asked = method == "graph_cut"
        if is_asked or (method == "auto" and len(self._variables) > methods.LARGE):
            observed = self._observed(evidence)
            pairwise = graph_cut.from_blocks(self._sizes(), self._blocks, observed)
            if pairwise and (
                is_asked or methods.needs_cuts(pairwise, lambda: self._condition(evidence))
            ):
                return pairwise
        return None

    def _sizes(self) -> Ints:
        return np.array(self._variables.sizes, np.intp)

    def _condition(self, evidence: Evidence[Name]) -> Conditioned:
        observed = self._observed(evidence)
        self._tables = tables = self._tables or Tables.of(self._sizes(), self._blocks)
        return tables.given(observed)

    def _number(self, name: Hashable, argument: str) -> int:
        v = self._variables.get(name) if isinstance(name, Hashable) else None
        if v is None:
            raise ValueError(f"{argument} names {name!r}, which is not a variable of the graph.")
        return v

    def _indices(self, variables: Iterable[Hashable]) -> Ints:
        """Check variables that are their own numbers, and keep the first of any repeats."""
        if (
            isinstance(variables, np.ndarray)
            and variables.ndim == 1
            and variables.dtype.kind in "iu"
        ):
            # To check only the extremes saves a quarter of the time of a long strip's marginals.
            for extreme in (variables.min(initial=0), variables.max(initial=0)):
                self._number(int(extreme), "variables")
        else:
            variables = [self._number(name, "variables") for name in variables]
        numbers = np.array(variables, np.intp)
        _, firsts = np.unique(numbers, return_index=True)
        return numbers[np.sort(firsts)]

    def _observed(self, evidence: Evidence[Name]) -> dict[int, int]:
        """Check the evidence, and number it."""
        if not self._blocks:
            raise ValueError("The graph has no variables. Add some before asking about them.")
        if not isinstance(evidence, Mapping | None):
            raise TypeError(f"evidence must be a dict of variable: state, got {evidence!r}.")
        observed = {}
        for name, state in (evidence or {}).items():
            v = self._number(name, "evidence")
            state_names = self._variables.state_names.get(v, [])
            observed[v] = state_number(name, state, self._variables.sizes[v], state_names)
        return observed


def warned(answer: Answer) -> Answer:
    """Give an answer's caveat as a warning, at the line that called the public query."""
    if answer.diagnostics.caveat:
        warn(answer.diagnostics.caveat, InferenceWarning)
    return answer
