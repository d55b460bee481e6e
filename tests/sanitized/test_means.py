"""The means of random rows of a table, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf.features._embeddings._means import mean_rows


@pytest.mark.parametrize("width", [1, 3, 16, 37])
def test_each_group_gets_its_mean_and_an_empty_one_nan(width):
    rng = np.random.default_rng(width)
    table = rng.standard_normal((9, width), np.float32)
    groups = [rng.integers(9, size=size).tolist() for size in rng.permutation(12)]
    expected = [table[rows].mean(axis=0) if rows else np.full(width, np.nan) for rows in groups]
    assert_allclose(mean_rows(table, groups), expected, rtol=0, atol=1e-6)
    assert mean_rows(table, []).shape == (0, width)


@pytest.mark.parametrize("row", [-1, 2])
def test_a_row_outside_the_table_is_refused(row):
    with pytest.raises(IndexError, match=f"no row {row}"):
        mean_rows(np.ones((2, 3), np.float32), [[0, row]])
