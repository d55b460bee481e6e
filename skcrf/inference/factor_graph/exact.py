"""Variable elimination and the junction tree: the queries that `_passes` answers."""

import numpy as np

from skcrf import _simd
from skcrf._utils.typing import Floats, Ints
from skcrf.inference.factor_graph._passes import Passes
from skcrf.inference.factor_graph.potentials import Impossible, empty_sample
from skcrf.inference.factor_graph.results import Diagnostics, Options, exactly
from skcrf.inference.factor_graph.tables import Conditioned
from skcrf.inference.factor_graph.triangulation import Triangulation

UNIT_WEIGHT = np.ones(1)


class CliqueTree:
    """Answers one query. The lower bound of the diagnostics is log Z, or the best score."""

    def __init__(self, given: Conditioned, tree: Triangulation) -> None:
        self.n_variables = len(given.states)
        self.parts = np.array([0, len(tree.bounds)], np.intp)  # All cliques make one part.
        self.passes = Passes(_simd.lanes, given.tables.arrays, given.states, given.factors, tree)

    def log_partition(self) -> Diagnostics:
        return _proven(self.passes.log_partition())

    def marginals(self, sums: Floats, places: Ints, *, by_variable: bool) -> Diagnostics:
        """Add the marginals of factors or of variables to `sums`, as `Passes.count_each` does."""
        log_z = self.passes.count_each(self.parts, UNIT_WEIGHT, sums, places, by_variable)
        return _proven(log_z.item())

    def map(self) -> tuple[Ints, Diagnostics]:
        states = np.zeros(self.n_variables, np.intp)
        return states, _proven(self.passes.decode_each(self.parts, states))

    def sample(self, options: Options) -> tuple[Ints, Diagnostics]:
        states = empty_sample(self.n_variables, options.n_samples)
        rng = np.random.default_rng(options.random_state)
        return states, _proven(self.passes.sample(states, rng))


def _proven(value: float) -> Diagnostics:
    if value == -np.inf:
        raise Impossible
    return exactly(value)
