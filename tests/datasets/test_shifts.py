import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skcrf.datasets import make_shifted_images


def test_each_pixel_moves_in_the_stated_direction():
    X, Y, directions = make_shifted_images(40, size=4, random_state=0)
    assert set(directions) == {0, 1, 2, 3}
    for x, y, direction in zip(X.reshape(-1, 4, 4), Y.reshape(-1, 4, 4), directions, strict=True):
        down, right = [(-1, 0), (1, 0), (0, -1), (0, 1)][direction]
        for row, column in np.ndindex(4, 4):
            assert y[(row + down) % 4, (column + right) % 4] == x[row, column]
    assert_array_equal(make_shifted_images(40, size=4, random_state=0)[1], Y)


def test_an_image_too_small_to_tell_the_directions_apart():
    with pytest.raises(ValueError, match="size"):
        make_shifted_images(size=2)
