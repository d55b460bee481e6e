from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf.features import grid_graph


@pytest.mark.parametrize("shape", [(1, 1), (1, 4), (4, 1), (2, 2), (3, 5)])
@pytest.mark.parametrize("connectivity", [4, 8])
def test_each_pair_of_neighbours_has_one_edge_with_its_direction(shape, connectivity):
    graph = grid_graph(np.zeros(shape), connectivity=connectivity)
    cells = list(product(*map(range, shape)))
    steps = [(0, 1), (1, 0), (1, 1), (1, -1)][: connectivity // 2]
    expected = [
        (i, j, steps.index(step))
        for (i, a), (j, b) in product(enumerate(cells), repeat=2)
        if (step := (b[0] - a[0], b[1] - a[1])) in steps
    ]
    found = np.column_stack([graph.edges, graph.edge_features[:, :-1].argmax(axis=1)])
    assert sorted(map(tuple, found.tolist())) == expected
    assert (graph.edge_features[:, -1] == 1).all()


def test_features_of_pixels():
    graph = grid_graph(np.array([[255, 255, 0]], np.uint8))
    assert_allclose(graph.nodes, [[255, 0.5, 1 / 6], [255, 0.5, 0.5], [0, 0.5, 5 / 6]])
    assert_allclose(grid_graph([[255.0, 255.0, 0.0]]).nodes, graph.nodes, rtol=0)
    assert_allclose(graph.edge_features, [[1, 0, 1], [1, 0, np.exp(-1)]])
    assert_allclose(grid_graph([[1e300, 1e300, 0]]).edge_features, graph.edge_features)


def test_regions():
    graph = grid_graph([[1.0, 3, 2], [1, 3, 8]], segments=[[7, 7, -1], [7, 7, 9]])
    assert_allclose(graph.nodes[:, [0, -1]], [[2, 1 / 6], [2, 4 / 6], [8, 1 / 6]])
    assert graph.edges.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert_allclose(graph.edge_features, np.c_[[0.5**0.5] * 3, np.exp([0, -0.75, -0.75])])
    assert grid_graph(np.ones((2, 2)), segments=np.ones((2, 2), int)).n_edges == 0


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        ([1, 2], {}, "must have shape"),
        (np.ones((0, 3)), {}, "must have shape"),
        ([["a"]], {}, "real numbers"),
        ([[0, np.nan]], {}, r"image\[0, 1\] is nan"),
        (np.ma.masked_equal([[0, 1]], 1), {}, "masked pixels"),
        ([[0]], {"connectivity": 6}, "4 or 8"),
        ([[0]], {"segments": [[0, 1]]}, "the image's shape"),
        ([[0]], {"segments": [[0.5]]}, "integers"),
    ],
)
def test_refusals(image, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        grid_graph(image, **options)
