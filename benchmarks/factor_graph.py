"""CPU time for all the marginals of a 100-variable Bayesian network, beside pgmpy.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.factor_graph

The peer is VariableElimination: BeliefPropagation runs out of memory on this network.
"""

from collections.abc import Callable
from functools import partial
from statistics import median
from time import process_time
from typing import Any

import numpy as np

from skcrf.inference import BayesianNetwork

N_VARIABLES = 100
ROUNDS = 5

Tables = list[tuple[str, np.ndarray, list[str]]]
Evidence = dict[str, int]


def random_tables(n_variables: int, seed: int) -> Tables:
    """Give each variable 2 to 4 states, and 1 to 3 parents among the 8 variables before it."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(2, 5, n_variables)
    tables = []
    for v in range(n_variables):
        parents = rng.permutation(np.arange(max(0, v - 8), v))[: rng.integers(1, 4)]
        table = rng.dirichlet(np.ones(sizes[v]), size=tuple(sizes[parents]))
        tables.append((f"v{v}", table, [f"v{u}" for u in parents]))
    return tables


def to_skcrf(tables: Tables) -> BayesianNetwork:
    network = BayesianNetwork()
    for name, table, parents in tables:
        network.add_variable(name, table, parents)
    return network


def to_pgmpy(tables: Tables) -> Any:
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork([(u, v) for v, _, parents in tables for u in parents])
    for name, table, parents in tables:
        *sizes, size = table.shape
        network.add_cpds(TabularCPD(name, size, table.reshape(-1, size).T, parents, sizes))
    return network


def pgmpy_elimination(network: Any, evidence: Evidence) -> dict[str, np.ndarray]:
    """Ask for one variable at a time: asking for all would build their joint table."""
    from pgmpy.inference import VariableElimination

    query = partial(VariableElimination(network).query, evidence=evidence, show_progress=False)
    return {v: query([v]).values for v in network if v not in evidence}


def compare(ours: Callable[[], Any], theirs: Callable[[], Any]) -> str:
    times: list[list[float]] = [[], []]
    for _ in range(ROUNDS):
        answers = []
        for function, seconds in zip((ours, theirs), times, strict=True):
            start = process_time()
            answers.append(function())
            seconds.append(process_time() - start)
    error = max(np.abs(answers[0][v] - p).max() for v, p in answers[1].items())
    us, them = map(median, times)
    return f"{1e3 * us:.1f} ms | {1e3 * them:,.0f} ms | {them / us:,.0f} | {error:.0e}"


def main() -> None:
    tables = random_tables(N_VARIABLES, seed=0)
    network, peer = to_skcrf(tables), to_pgmpy(tables)
    print("| observed | skcrf | pgmpy | ratio | largest difference |")
    for n_observed in (0, 10):
        evidence = {name: 1 for name, _, _ in tables[::-10][:n_observed]}
        ours = partial(network.marginals, "junction_tree", evidence)
        print(f"| {n_observed} | {compare(ours, partial(pgmpy_elimination, peer, evidence))} |")


if __name__ == "__main__":
    main()
