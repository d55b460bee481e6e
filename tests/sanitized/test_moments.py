"""The moments of random windows, against NumPy's of each window alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skcrf.features._moments import window_moments


@pytest.mark.parametrize("width", [0, 1, 5])
@pytest.mark.parametrize("n_tokens", [0, 1, 2, 40])
def test_each_window_gets_the_moments_of_its_numbers(n_tokens, width):
    rng = np.random.default_rng(0)
    for most_step in [1, 3, 50] * 10:
        numbers = rng.normal(size=(n_tokens, width))
        numbers[rng.random(numbers.shape) < 0.3] = np.nan
        blank = rng.normal(size=width)
        firsts = np.sort(rng.integers(max(n_tokens, 1), size=n_tokens))
        stops = firsts + rng.integers(1, most_step + 1, size=n_tokens)
        stops = np.maximum.accumulate(stops.clip(max=n_tokens))

        means, deviations = window_moments(numbers, firsts, stops, blank)
        assert means.shape == deviations.shape == numbers.shape
        for token, column in np.ndindex(numbers.shape):
            window = numbers[firsts[token] : stops[token], column]
            given = window[~np.isnan(window)]
            expected = (given.mean(), given.std()) if len(given) else (blank[column], 0)
            found = means[token, column], deviations[token, column]
            assert_allclose(found, expected, rtol=0, atol=1e-13)
