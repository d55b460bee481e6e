"""Choose an elimination order, and arrange the cliques that it creates in a tree."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from math import prod
from typing import NamedTuple

from ..._memory import check_memory
from .model import Model

Order = list[tuple[int, set[int]]]  # each variable, with its neighbours when it is eliminated

AUTO_ENTRIES = 2**24  # 128 MiB of tables
WORKING_COPIES = 3  # of the largest table


class Clique(NamedTuple):
    """Variables are listed in elimination order, so a table has the axes `own + separator`."""

    own: list[int]
    separator: list[int]


def min_fill(model: Model) -> Iterator[tuple[int, set[int]]]:
    """Eliminate, each time, the variable whose neighbours lack the fewest edges among them."""
    adjacent = model.neighbours()
    fill = [
        (len(near) * (len(near) - 1) - sum(len(near & adjacent[u]) for u in near)) // 2
        for near in adjacent
    ]
    heap = [(fill[v], len(near), v) for v, near in enumerate(adjacent)]
    heapify(heap)
    done = set()
    while heap:
        missing, degree, v = heappop(heap)
        near = adjacent[v]
        if v in done or (missing, degree) != (fill[v], len(near)):
            continue
        done.add(v)
        yield v, near
        changed = set(near)
        for a in near if missing else ():
            for b in near - adjacent[a] - {a}:
                common = adjacent[a] & adjacent[b]
                for u in common:
                    fill[u] -= 1
                changed |= common
                for end, other in ((a, b), (b, a)):
                    fill[end] += len(adjacent[end]) - len(common)
                    adjacent[end].add(other)
        for u in near:
            fill[u] -= len(adjacent[u]) - len(near)  # the pairs of v with a stranger to v
            adjacent[u].remove(v)
        for u in changed - {v}:
            heappush(heap, (fill[u], len(adjacent[u]), u))


def affordable_order(model: Model) -> Order | None:
    """Return the order if its tables are small, or not much larger than the model's own."""
    budget = AUTO_ENTRIES + 2 * sum(table.size for _, table in model.factors) + sum(model.sizes)
    order = []
    for v, near in min_fill(model):
        if (budget := budget - _entries(model, v, near)) < 0:
            return None
        order.append((v, near))
    return order


def checked_order(model: Model) -> Order:
    """Return the order, or refuse at the first clique that takes the tables beyond memory."""
    order, total, largest = [], 0, 0
    for v, near in min_fill(model):
        entries = min(_entries(model, v, near), 2**100)  # stays within a float
        total, largest = total + entries, max(largest, entries)
        check_memory(
            8 * (2 * total + WORKING_COPIES * largest),  # tables, and at most as much in messages
            f"Exact inference, on reaching a clique of {len(near) + 1} variables,",
            "Give more evidence, or use an approximate method such as 'bp', 'trw' or 'lp'.",
        )
        order.append((v, near))
    return order


def clique_tree(order: Order, *, maximal: bool) -> list[Clique]:
    """List cliques, children first. A clique's parent owns the first variable of its separator.

    The parent holds the whole separator, because elimination joined those variables: that is the
    running intersection property. With `maximal`, a clique inside its child is merged with it.
    """
    rank = {v: position for position, (v, _) in enumerate(order)}
    cliques: dict[int, Clique] = {}
    waiting: dict[tuple[int, ...], int] = {}  # separator -> a clique that has it
    for v, near in order:
        separator = sorted(near, key=rank.__getitem__)
        child = waiting.get((v, *separator)) if maximal else None
        own = [v] if child is None else [*cliques.pop(child).own, v]
        cliques[v] = Clique(own, separator)
        waiting[tuple(separator)] = v
    return list(cliques.values())


def _entries(model: Model, v: int, near: set[int]) -> int:
    return model.sizes[v] * prod(model.sizes[u] for u in near)
