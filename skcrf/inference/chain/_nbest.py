"""The n best paths through one sequence, listed in order from a queue of detours.

Each path but the best follows a better one from the end, leaves it at one position, and takes the
best way from there to the start. Call that a *detour* from the better path. Its *loss* is how far
its score falls short of the best path's, and Viterbi's table gives that without a search. The next
path in order is the detour of least loss, and once it is listed, its own detours join the queue.
They lie before the position where it left, so no path is listed twice.
"""

import heapq
from itertools import count

import numpy as np

from skcrf._utils.typing import Floats, Ints
from skcrf.inference.chain._trellis import Trellis

_SORTED_CELLS = 2**16  # Ctrl-C cannot stop a sort, so no more than these are sorted at once.


def best_paths(trellis: Trellis, length: int, best_score: float, n: int) -> tuple[Ints, Floats]:
    """Return the labels and the scores of up to `n` paths, after Viterbi's forward pass."""
    if length == 0:
        return np.zeros((1, 0), dtype=np.intp), np.zeros(1)
    paths: list[Ints] = []  # of states
    scores: list[float] = []
    # An entry is (loss, order of arrival, the path that it leaves, position, state).
    queue: list[tuple[float, int, Ints, int, int]] = []
    arrivals = count()
    cutoff = np.inf  # The queue has enough detours that lose no more than this.

    def offer(path: Ints, first_position: int, losses: Floats, detours: Ints) -> None:
        """Queue the best detours from a path. The two tables have a row for each position."""
        nonlocal cutoff
        n_wanted = n - len(paths)
        for first in range(0, losses.size, _SORTED_CELLS):
            part = losses.ravel()[first : first + _SORTED_CELLS]
            [cells] = (part < cutoff).nonzero()
            if len(cells) > n_wanted:
                cells = cells[part[cells].argsort(kind="stable")[:n_wanted]]
            for cell in cells.tolist():
                position = first_position + (first + cell) // losses.shape[1]
                state = detours.item(first + cell)
                heapq.heappush(queue, (part.item(cell), next(arrivals), path, position, state))
            if len(queue) >= 2 * n_wanted - 1:
                queue[:] = sorted(queue)[:n_wanted]  # A sorted list is a heap.
                cutoff = queue[-1][0]

    # Each final state is a detour at the last position, from a path that is yet to be written.
    final = trellis.final_losses()
    offer(np.empty(length, dtype=np.intp), length - 1, final[None], np.arange(len(final)))

    losses = np.empty((length, trellis.unary.shape[1]))
    detours = np.empty_like(losses, dtype=np.intp)
    while queue:
        loss, _, better_path, position, state = heapq.heappop(queue)
        path = better_path.copy()
        path[position] = state
        trellis.complete(path, position, losses, detours)
        paths.append(path)
        scores.append(best_score - loss)
        if len(paths) == n:
            break
        offer(path, 0, loss + losses[:position], detours)
    return np.array(paths) % trellis.width, np.array(scores)
