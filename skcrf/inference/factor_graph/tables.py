"""A graph as flat arrays, with what its queries share, and the part of it that one query needs."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Self

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf._utils.typing import Ints, Mask
from skcrf.inference.factor_graph._elimination import breadth_first, edges_of
from skcrf.inference.factor_graph._scopes import find_barren
from skcrf.inference.factor_graph.feasibility import prune
from skcrf.inference.factor_graph.potentials import Potentials, condition
from skcrf.inference.factor_graph.results import Query
from skcrf.inference.factor_graph.storage import Arrays, Block, has_new_table, lay_out
from skcrf.inference.factor_graph.triangulation import Triangulation, edges_among, triangulate_edges

FREE = -1  # as a state
NO_VARIABLES = np.zeros(0, np.intp)
KEPT_SIZE = 2**19  # variables and factors in all the triangulations that a graph keeps
SUM_TOLERANCE = 1e-13  # within which a row of a table counts as summing to 1


class Tables:
    """All factors of a graph, and what has been found out about them, whatever the evidence."""

    def __init__(self, arrays: Arrays) -> None:
        sizes, starts, variables, offsets, _ = self.arrays = arrays
        self.n_factors = len(offsets)
        self.lengths = np.multiply.reduceat(sizes[variables], starts[:-1])  # of each table
        self.last = variables[starts[1:] - 1]  # of each scope; in a Bayesian network, the child
        n_kept = max(2, KEPT_SIZE // (len(sizes) + self.n_factors + 100))
        self.triangulate = lru_cache(n_kept)(partial(_triangulate, arrays))

    @classmethod
    def of(cls, sizes: Ints, blocks: list[Block]) -> Self:
        arrays = lay_out(sizes, [block.scopes for block in blocks], has_new_table(blocks))
        np.concatenate([block.tables for block in blocks], axis=None, out=arrays.values)
        return cls(arrays)

    def given(self, evidence: dict[int, int]) -> "Conditioned":
        states = np.full(len(self.arrays.sizes), FREE, np.intp)
        states[list(evidence)] = list(evidence.values())
        return Conditioned(self, states, np.arange(self.n_factors, dtype=np.intp))

    @cached_property
    def hard(self) -> Mask:
        """Which factors forbid something."""
        offsets, table_of = np.unique(self.arrays.offsets, return_inverse=True)
        return np.minimum.reduceat(self.arrays.values, offsets)[table_of] == -np.inf

    @cached_property
    def is_conditional(self) -> Mask:
        """Which factors sum to 1 over their last variable, as all do in a Bayesian network."""
        sizes, _, _, offsets, values = self.arrays
        # A table that several factors share is judged once, for the first of them.
        _, firsts, table_of = np.unique(offsets, return_index=True, return_inverse=True)
        row_length = sizes[self.last[firsts]]
        n_rows = self.lengths[firsts] // row_length
        weights = np.exp(np.minimum(values, 1))  # The cap prevents overflow.
        sums = np.add.reduceat(weights, offsets_of(row_length.repeat(n_rows))[:-1])
        errors = np.maximum.reduceat(np.abs(sums - 1), offsets_of(n_rows)[:-1])
        return errors[table_of] <= SUM_TOLERANCE


@dataclass(frozen=True)
class Conditioned:
    """Some of a graph's factors, with evidence. A variable that is left out is held in state 0."""

    tables: Tables
    states: Ints  # (n_variables,) FREE where it is not held
    factors: Ints

    @property
    def variables(self) -> Ints:
        return np.arange(len(self.states), dtype=np.intp)

    @cached_property
    def sizes(self) -> Ints:
        """The number of states that each variable has left."""
        return np.where(self.states == FREE, self.tables.arrays.sizes, 1)

    @cached_property
    def edges(self) -> Ints:
        return edges_of(self.tables.arrays.starts, self.tables.arrays.variables, self.factors)

    @cached_property
    def model(self) -> Potentials:
        return condition(self.tables.arrays, self.factors, self.states, self.sizes)

    def triangulate(self, query: Query, limit: float, *, merge: bool = True) -> Triangulation:
        """Return the tree of any earlier query on the same free variables, or else find one."""
        return self.tables.triangulate(
            self.sizes.tobytes(), self.factors.tobytes(), query, limit, merge
        )

    def with_forced_states(self) -> Self:
        """Hold each variable that -inf leaves one state: like evidence, it cuts cliques."""
        if not self.tables.hard[self.factors].any():
            return self
        model = prune(self.model)
        n_alive = np.add.reduceat(model.unary > -np.inf, model.starts)
        is_forced = (n_alive == 1) & (self.sizes > 1)
        if not is_forced.any():
            return self  # It has its model already.
        best = model.argmax(model.unary[:, None])[:, 0]
        return replace(self, states=np.where(is_forced, best, self.states))

    def barren(self, wanted: Ints = NO_VARIABLES) -> Ints:
        """List the conditionals with no wanted or observed variable below them, children first.

        Each sums out to 1, since its variable is in no other factor once its children are gone.
        """
        is_needless = self.states == FREE
        is_needless[wanted] = False
        may_go = self.tables.is_conditional & is_needless[self.tables.last]
        return find_barren(self.tables.arrays, self.factors, may_go)

    def without_barren(self, wanted: Ints = NO_VARIABLES) -> Self:
        barren = self.barren(wanted)
        states = self.states.copy()
        states[self.tables.last[barren]] = 0
        is_kept = np.ones(self.tables.n_factors, bool)
        is_kept[barren] = False
        return replace(self, states=states, factors=self.factors[is_kept[self.factors]])

    def split(self, wanted: Ints) -> tuple["Conditioned", "Conditioned"]:
        """Return the part that free variables connect with the wanted ones, and the rest."""
        _, starts, variables, _, _ = self.tables.arrays
        is_free = self.sizes > 1
        edges = edges_among(is_free, self.edges)
        is_near = np.zeros(len(is_free), bool)
        is_near[breadth_first(len(is_free), edges, wanted)] = True
        is_near &= is_free
        touches = np.logical_or.reduceat(is_near[variables], starts[:-1])[self.factors]
        near_states = np.where(is_free & ~is_near, 0, self.states)
        far_states = np.where(is_near, 0, self.states)
        return (
            Conditioned(self.tables, near_states, self.factors[touches]),
            Conditioned(self.tables, far_states, self.factors[~touches]),
        )


def _triangulate(
    arrays: Arrays, sizes: bytes, factors: bytes, query: Query, limit: float, merge: bool
) -> Triangulation:
    """Take the sizes and the factors as bytes, which a cache can hash."""
    edges = edges_of(arrays.starts, arrays.variables, np.frombuffer(factors, np.intp))
    return triangulate_edges(np.frombuffer(sizes, np.intp), edges, query, limit, merge=merge)
