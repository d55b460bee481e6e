"""The terms of an explanation, for random sparse and dense features, against the weights."""

import numpy as np
import pytest

from skcrf import CRFClassifier


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(10))
def test_each_token_gets_its_products_by_falling_size(seed):
    rng = np.random.default_rng(seed)

    def token():
        numbers = {key: rng.normal() for key in "abcd" if rng.random() < 0.5}
        return numbers | {"v": rng.normal(size=3) * rng.integers(2, size=3)}

    X = [[token() for _ in range(length)] for length in (40, 1, 0)]
    y = [rng.integers(4, size=len(x)).tolist() for x in X]
    crf = CRFClassifier(c1=0.2, max_iter=5).fit(X, y)
    for x in X:
        for given, explained in zip(x, crf.explain(x).tokens, strict=True):
            values = given | {f"v[{i}]": value for i, value in enumerate(given["v"])}
            expected = [
                (name, values[name], weight, values[name] * weight)
                for (name, label), weight in crf.state_features_.items()
                if label == explained.label and values.get(name)
            ]
            assert explained.features == sorted(expected, key=lambda term: -abs(term[3]))
