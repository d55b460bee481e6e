import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skcrf import Graph

NODES = [{"a": 1}, {"b": 1}, {}]


@pytest.mark.parametrize(
    ("edges", "error", "message"),
    [
        ([(0, 1), (1, 3)], ValueError, r"edges\[1\] is \(1, 3\), which is out of range.* 3 nodes"),
        ([(-1, 1)], ValueError, r"edges\[0\] is \(-1, 1\), which is out of range"),
        ([(0, 1), (2, 2)], ValueError, r"edges\[1\] is \(2, 2\), a self-loop"),
        ([(0, 1), (1, 2, 0)], ValueError, r"edges\[1\] is \(1, 2, 0\), but an edge is a pair"),
        ([0, 1], ValueError, r"edges\[0\] is 0, but an edge is a pair"),
        (np.zeros((2, 3), int), ValueError, r"\(n_edges, 2\), found \(2, 3\)"),
        (None, ValueError, "found NoneType"),
        ({(0, 1), (1, 2)}, ValueError, "found set"),
        ([(0, 1), (1.5, 2)], TypeError, r"edges\[1\] is \(1.5, 2.0\), of type float64"),
        ([("a", "b")], TypeError, r"edges\[0\] is \('a', 'b'\)"),
        ([(True, False)], TypeError, "of type bool"),
    ],
)
def test_bad_edges_are_named(edges, error, message):
    with pytest.raises(error, match=message):
        Graph(NODES, edges)


def test_parts_must_fit():
    with pytest.raises(ValueError, match="1 edges but 2 rows of edge_features"):
        Graph(NODES, [(0, 1)], np.ones((2, 1)))
    with pytest.raises(TypeError, match="nodes must be a list of tokens"):
        Graph({"a": 1}, [])


def test_generators_are_kept_and_edges_are_copied():
    assert Graph(iter(NODES), zip([0], [1], strict=True), iter([{}])).nodes == NODES
    edges = np.array([[0, 1]])
    graph = Graph(NODES, edges)
    edges[0, 1] = 9
    assert_array_equal(graph.edges, [[0, 1]])


def test_it_is_one_sample_and_pickles_by_its_public_name():
    graph = Graph(NODES, [(0, 1)], [["x"]])
    assert np.array([graph, graph]).shape == (2,)
    assert b"_graph" not in pickle.dumps(graph)
    loaded = pickle.loads(pickle.dumps(graph))
    assert (loaded.nodes, loaded.edges.tolist(), loaded.edge_features) == (NODES, [[0, 1]], [["x"]])
