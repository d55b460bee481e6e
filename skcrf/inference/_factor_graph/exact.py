"""Variable elimination and the junction tree: two passes over a tree of cliques.

The pass towards the roots works in log space and leaves p(own | separator) in each clique. The pass
back multiplies, maximizes or draws from those tables, so it can neither overflow nor divide by 0.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from ..._memory import check_memory
from .model import Impossible, Model, align, sum_to
from .results import Beliefs, Diagnostics, Options, exactly
from .triangulation import Order, checked_order, clique_tree

LOWEST = np.finfo(float).min


class CliqueTree:
    def __init__(self, model: Model, order: Order | None = None, *, maximal: bool = True) -> None:
        self.model = model
        self.cliques = clique_tree(order or checked_order(model), maximal=maximal)
        self.axes = [own + separator for own, separator in self.cliques]
        self.home = {v: c for c, clique in enumerate(self.cliques) for v in clique.own}
        self.assigned: list[list[int]] = [[] for _ in self.cliques]
        for f, (scope, _) in enumerate(model.factors):
            self.assigned[min(self.home[v] for v in scope)].append(f)

    def log_partition(self, options: Options) -> tuple[float, Diagnostics]:
        _, log_z = self._collect()
        return log_z, exactly(log_z)

    def marginals(self, options: Options) -> tuple[Beliefs, Diagnostics]:
        tables, log_z = self._collect()
        variables, factors = list(self.model.unary), [table for _, table in self.model.factors]
        for c in reversed(range(len(tables))):
            own, separator = self.cliques[c]
            tables[c] = tables[c].reshape(self._shape(self.axes[c]))
            if separator:
                parent = self.home[separator[0]]
                tables[c] *= sum_to(tables[parent], self.axes[parent], separator)
            for v in own:
                variables[v] = sum_to(tables[c], self.axes[c], [v])
            for f in self.assigned[c]:
                factors[f] = sum_to(tables[c], self.axes[c], self.model.factors[f].scope)
        return Beliefs(variables, factors, log_z), exactly(log_z)

    def map(self, options: Options) -> tuple[np.ndarray, Diagnostics]:
        best, score = self._collect(maximize=True)
        states = np.zeros(len(self.home), dtype=np.intp)
        for (own, separator), choices in zip(self.cliques[::-1], best[::-1], strict=True):
            choice = choices[self._column(states, separator)]
            states[own] = np.unravel_index(choice, self._shape(own))
        return states, exactly(score)

    def sample(self, options: Options) -> tuple[np.ndarray, Diagnostics]:
        n_samples, rng = options.n_samples, np.random.default_rng(options.random_state)
        check_memory(8 * n_samples * (len(self.home) + 8), "The sample", "Lower n_samples.")
        tables, log_z = self._collect()
        states = np.zeros((len(self.home), n_samples), dtype=np.intp)
        for (own, separator), table in zip(self.cliques[::-1], tables[::-1], strict=True):
            cumulative, columns = table.cumsum(axis=0), self._column(states, separator)
            target = (1 - rng.random(n_samples)) * cumulative[-1, columns]
            # Bisect for the first row that reaches the target; it has a probability above 0.
            low, high = np.zeros(n_samples, dtype=np.intp), np.full(n_samples, len(table) - 1)
            for _ in range(len(table).bit_length()):
                middle = (low + high) // 2
                reached = cumulative[middle, columns] >= target
                low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
            states[own] = np.unravel_index(high, self._shape(own))
        return states, exactly(log_z)

    def _collect(self, *, maximize: bool = False) -> tuple[list[np.ndarray], float]:
        """Return p(own | separator) as matrices and log Z, or the best rows and the best score."""
        model, total, results = self.model, self.model.constant, []
        inbox: list[list[tuple[Sequence[int], np.ndarray]]] = [
            [model.factors[f] for f in numbers] for numbers in self.assigned
        ]
        for (own, separator), axes, terms in zip(self.cliques, self.axes, inbox, strict=True):
            scores = np.zeros(self._shape(axes))
            for scope, table in terms + [([v], model.unary[v]) for v in own]:
                scores += align(table, scope, axes)
            terms.clear()
            scores = scores.reshape(prod(self._shape(own)), -1)
            message = scores.max(axis=0)
            if (peak := float(message.max())) == -np.inf:
                raise Impossible
            if maximize:
                results.append(scores.argmax(axis=0))
            else:
                scores -= np.maximum(message, LOWEST)
                sums = np.maximum(np.exp(scores, out=scores).sum(axis=0), 1)  # 0 if ruled out
                scores /= sums
                results.append(scores)
                message += np.log(sums)
            if separator:
                total += peak  # kept out of the message, where it would cost precision
                message = (message - peak).reshape(self._shape(separator))
                inbox[self.home[separator[0]]].append((separator, message))
            else:
                total += float(message[0])
        return results, total

    def _shape(self, variables: list[int]) -> list[int]:
        return [self.model.sizes[v] for v in variables]

    def _column(self, states: np.ndarray, separator: list[int]) -> np.ndarray | np.intp | int:
        if not separator:
            return 0
        return np.ravel_multi_index(tuple(states[separator]), self._shape(separator))
