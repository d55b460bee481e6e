"""The generated tasks have the distributions that they state."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf.datasets import make_gestures, make_label_bias


def test_label_bias():
    X, y = make_label_bias(8000, rib_share=0.75, random_state=0)
    assert {tuple(row) for row in y} == {("r1", "i", "b"), ("r2", "o", "b")}
    assert_allclose(np.mean([row[0] == "r1" for row in y]), 0.75, atol=0.02)
    symbols, states = np.array([t["symbol"] for x in X for t in x]), np.ravel(y).astype("U1")
    shares = [[np.mean(symbols[states == a] == b) for b in "riob"] for a in "riob"]
    assert_allclose(shares, (1 + 28 * np.eye(4)) / 32, atol=0.015)
    assert make_label_bias(9, random_state=1) == make_label_bias(9, random_state=1)
    with pytest.raises(ValueError, match="rib_share"):
        make_label_bias(rib_share=np.nan)


def test_gestures_turn_as_labelled():
    X, y = make_gestures(random_state=0)
    areas = np.array([x[:-1, 0] @ x[1:, 1] - x[1:, 0] @ x[:-1, 1] for x in X])
    assert ((areas > 0) == (y == "anticlockwise")).all()
    assert 0.4 < np.mean(areas > 0) < 0.6
