"""Which engine answers which query, and how "auto" chooses."""

from collections.abc import Callable
from typing import Any

from . import belief_propagation, gibbs, graph_cut, linear_program, mean_field, tree_reweighted
from .exact import CliqueTree
from .model import Model
from .results import Diagnostics, Options
from .triangulation import Order, affordable_order

Engine = Callable[[Model, Options], tuple[Any, Diagnostics]]


def _log_partition(marginals: Engine) -> Engine:
    def engine(model: Model, options: Options) -> tuple[float, Diagnostics]:
        beliefs, diagnostics = marginals(model, options)
        return beliefs.log_partition, diagnostics

    return engine


EXACT = ("junction_tree", "elimination")  # they answer every query
VARIATIONAL: dict[str, Engine] = {
    "bp": belief_propagation.marginals,
    "trw": tree_reweighted.marginals,
    "mean_field": mean_field.marginals,
}
ENGINES: dict[str, dict[str, Engine]] = {
    "marginals": {**VARIATIONAL, "gibbs": gibbs.marginals},
    "log_partition": {name: _log_partition(engine) for name, engine in VARIATIONAL.items()},
    "map": {
        "bp": belief_propagation.decode,
        "lp": linear_program.relaxed,
        "ilp": linear_program.integral,
        "graph_cut": graph_cut.decode,
    },
    "sample": {"gibbs": gibbs.sample},
}


def choose(query: str, model: Model) -> tuple[str, Order | None]:
    if (order := affordable_order(model)) is not None:
        return "junction_tree", order
    if query == "map" and graph_cut.is_exact(model):
        return "graph_cut", None
    return "gibbs" if query == "sample" else "bp", None


def solve(query: str, method: str, model: Model, options: Options) -> tuple[Any, Diagnostics]:
    if method not in (known := ["auto", *EXACT, *ENGINES[query]]):
        raise ValueError(f"For {query}, method must be one of {known}, got {method!r}.")
    chosen, order = choose(query, model) if method == "auto" else (method, None)
    if chosen in EXACT:
        tree = CliqueTree(model, order, maximal=chosen == "junction_tree")
        answer, diagnostics = getattr(tree, query)(options)
    else:
        answer, diagnostics = ENGINES[query][chosen](model, options)

    caveats = [f"method={chosen!r} {diagnostics.caveat}"] if diagnostics.caveat else []
    if method == "auto" and not diagnostics.exact:
        caveats.append(
            "The graph is too densely connected for exact inference, so the answer is "
            f"approximate. Pass method={chosen!r} to accept that."
        )
    return answer, diagnostics._replace(method=chosen, caveat=" ".join(caveats) or None)
