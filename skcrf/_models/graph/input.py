"""A list of graphs, read into two batches of features and one array of edges."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skcrf._data.graph import Graph, check_lengths
from skcrf._data.ragged import iter_sequences, offsets_of
from skcrf._utils.typing import Ints, TokenSequence
from skcrf.features._vectorizing import FEATURIZE, IMPUTE, SequenceBatch

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def read_graphs(X: Iterable[Graph]) -> list[Graph]:
    """Return X as a list, if it holds graphs whose edges and groups fit their nodes."""
    if isinstance(X, Graph):
        raise TypeError("X is one Graph, where a list of graphs belongs. Wrap it in a list: [X].")
    graphs = list(iter_sequences(X, "X"))
    for index, graph in enumerate(graphs):
        if not isinstance(graph, Graph):
            raise TypeError(
                f"X[{index}] is of type {type(graph).__name__}, where a Graph belongs. Build one "
                "with skcrf.Graph(nodes, edges), or from an image with skcrf.features.grid_graph."
            )
        check_lengths(graph, f"X[{index}]")  # Its lists may have changed since it was made.
    return graphs


@contextmanager
def errors_in(part: str) -> Iterator[None]:
    """Make an error about ``X[3][7]`` name ``X[3].nodes[7]``, or another part of the graph."""
    try:
        yield
    except (TypeError, ValueError) as error:
        message = re.sub(r"^X\[\d+\]", rf"\g<0>.{part}", str(error))
        # Some of the advice for sequences would fail on graphs.
        message = message.replace(
            FEATURIZE, "Give a dict, such as {'word': text}: TokenFeaturizer takes no graphs."
        )
        if part != "nodes":  # That advice names PerToken, which sees only the nodes.
            message = message.replace(IMPUTE, "If it is missing, give it the feature's mean.")
        error.args = (re.sub(r"^X holds", f"The {part} of X hold", message),)
        raise


def edge_features_of(graphs: list[Graph], are_expected: bool) -> list[TokenSequence]:
    """Return a sequence for each graph, once all that have edges agree on having features."""
    for index, graph in enumerate(graphs):
        if are_expected and graph.edge_features is None and graph.n_edges:
            raise ValueError(
                f"X[{index}] has no edge_features, but the model is trained with them. Give them "
                "to all graphs or to none."
            )
        if not are_expected and graph.edge_features is not None and graph.n_edges:
            raise ValueError(
                f"X[{index}] has edge_features, but the model was trained without. Leave them "
                "out, or fit it again."
            )
    return [g.edge_features if g.edge_features is not None and g.n_edges else [] for g in graphs]


class Edges(NamedTuple):
    """The edges and the groups of all graphs."""

    ends: list[Ints]  # for each graph, of shape (n_edges, 2)
    offsets: Ints  # where each graph starts among all edges
    features: SequenceBatch | None  # with a token for each edge
    groups: list[list[Ints]]  # for each graph, those of two nodes or more

    @classmethod
    def of(cls, graphs: list[Graph], features: SequenceBatch | None) -> "Edges":
        ends = [graph.edges for graph in graphs]
        groups = [[group for group in graph.groups if len(group) > 1] for graph in graphs]
        return cls(ends, offsets_of(list(map(len, ends))), features, groups)

    def joined(self, first: int, last: int, node_offsets: Ints) -> Ints:
        """Return the edges of a range of graphs, with their nodes numbered through it."""
        starts = node_offsets[first:last] - node_offsets[first]
        ends = np.concatenate([np.empty((0, 2), np.int64), *self.ends[first:last]])
        return ends + starts.repeat(np.diff(self.offsets[first : last + 1]))[:, None]

    def edge_values(self, first: int, last: int) -> "csr_array":
        """Return a row for each of those edges: a constant 1, then its features."""
        from scipy import sparse

        n = self.offsets[last] - self.offsets[first]
        ones = sparse.csr_array((np.ones(n), np.zeros(n, int), np.arange(n + 1)), (n, 1))
        if self.features is None:
            return ones
        rest = self.features[first:last].to_sparse()
        return sparse.csr_array(sparse.hstack([ones, rest], format="csr"))
