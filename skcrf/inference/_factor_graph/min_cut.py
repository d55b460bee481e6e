"""A minimum cut for real capacities, from SciPy's maximum flow on 32-bit integers."""

import numpy as np
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import breadth_first_order, maximum_flow

FLOW_BITS = 28  # capacities take one more bit, and an arc's residual another


def sink_side(tails: np.ndarray, heads: np.ndarray, capacity: np.ndarray, n: int) -> np.ndarray:
    """Return which of `n` nodes a minimum cut leaves with the sink, node n + 1; the source is n.

    Arcs are distinct and each has its reverse. Capacities may be inf, if some cut is finite.

    Rounding down gives a flow that fits the real capacities. What it leaves unused across its cut
    bounds the flow still missing, so each round solves the residual network on a finer scale, until
    the cut is minimal to the precision of a float.
    """
    source, sink, shape = n, n + 1, (n + 2, n + 2)
    tails, heads = tails.astype(np.int32), heads.astype(np.int32)
    residual = capacity.copy()
    missing = capacity[capacity < np.inf].sum() or 1.0
    while True:
        shift = FLOW_BITS - np.frexp(missing)[1]
        rounded = np.ldexp(np.minimum(residual, 2 * missing), shift).astype(np.int32)
        network = csr_matrix((rounded, (tails, heads)), shape=shape)
        flow = np.asarray(maximum_flow(network, source, sink).flow[tails, heads]).ravel()
        residual -= np.ldexp(flow.astype(float), -shift)
        spare = rounded > flow
        reachable = csr_matrix((np.ones(spare.sum()), (tails[spare], heads[spare])), shape=shape)
        beyond = np.ones(n + 2, dtype=bool)
        beyond[breadth_first_order(reachable, source, return_predecessors=False)] = False
        cut = ~beyond[tails] & beyond[heads]
        missing = residual[cut].sum()
        if missing <= np.finfo(float).eps * capacity[cut].sum():
            return beyond[:n]
