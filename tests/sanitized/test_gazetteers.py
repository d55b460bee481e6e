"""Random gazetteers, against trying every run of tokens, and with their saved arrays damaged."""

import random
from contextlib import suppress

import numpy as np
import pytest

from skcrf.features import TokenFeaturizer


def all_matches(tokens, entries):
    """List the runs that spell an entry, and that have no blank token at either end."""
    return [
        (start, stop)
        for stop in range(len(tokens) + 1)
        for start in range(stop)
        if tokens[start].strip()
        and tokens[stop - 1].strip()
        and "".join(tokens[start:stop]).replace(" ", "") in entries
    ]


def longest(matches):
    return str(min(max((stop - start for start, stop in matches), default=0), 5))


def with_array(array):
    """Return a fitted featurizer whose saved entries were replaced."""
    state = TokenFeaturizer(gazetteers={"g": []}).fit([["a"]]).__getstate__()
    state["settings"]["gazetteers"] = {"g": {"words": array, "characters": array}}
    featurizer = TokenFeaturizer()
    featurizer.__setstate__(state)
    return featurizer


# The characters of each alphabet have no case, so a token may end after any of them.
@pytest.mark.parametrize("alphabet", ["-", "\0-", "北匘", "\ud800\U0010ffff-"], ids=ascii)
@pytest.mark.parametrize("longest_token", [1, 3])
def test_the_lengths_are_those_of_all_matches(alphabet, longest_token):
    rng = random.Random(0)

    def texts(n, most):
        return ["".join(rng.choices(alphabet, k=rng.randint(1, most))) for _ in range(n)]

    for _ in range(100):
        entries = texts(rng.randrange(30), 7)
        tokens = texts(14, longest_token) + [" "] * rng.randrange(4)
        rng.shuffle(tokens)
        matches = all_matches(tokens, entries)
        [dicts] = TokenFeaturizer(gazetteers={"g": entries}).fit_transform([tokens])
        for t, found in enumerate(dicts):
            assert found["starts(g)"] == longest((a, b) for a, b in matches if a == t)
            assert found["ends(g)"] == longest((a, b) for a, b in matches if b - 1 == t)
            assert found["inside(g)"] == longest((a, b) for a, b in matches if a < t < b - 1)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.frombuffer(b"b\xffa\xff", np.uint8), "out of order"),
        (np.frombuffer(b"a\xffab\xff", np.uint8), "out of order"),
        (np.frombuffer(b"a\xffa\xff", np.uint8), "out of order"),
        (np.frombuffer(b"a\xffb", np.uint8), "cut short"),
        (np.zeros((2, 2), np.uint8), "shape"),
        (np.zeros(2), "uint8"),
        ([["a"]], "uint8"),
    ],
)
def test_a_damaged_array_is_refused(array, message):
    with pytest.raises(ValueError, match=message):
        with_array(array)


@pytest.mark.parametrize(("version", "entries"), [(3, [["a"]]), (2, [[1]]), (2, 7), (1, None)])
def test_only_the_lists_of_words_of_an_old_format_are_packed(version, entries):
    state = TokenFeaturizer(gazetteers={"g": []}).fit([["a"]]).__getstate__()
    state["settings"]["gazetteers"] = {"g": entries}
    with pytest.raises(ValueError, match="damaged"):
        TokenFeaturizer().__setstate__(state | {"skcrf_format": version})


def test_each_of_several_gazetteers_says_what_it_would_alone():
    rng = random.Random(0)
    X = [[(rng.choice(["a", "bc", "d" * 30]), rng.choice("NV")) for _ in range(60)]]
    gazetteers = {"short": ["a", "a bc"], "none": [], "long": ["d" * 30 + " a a", "bc a"]}
    [together] = TokenFeaturizer(gazetteers=gazetteers).fit_transform(X)
    for name, entries in gazetteers.items():
        [alone] = TokenFeaturizer(gazetteers={name: entries}).fit_transform(X)
        assert [{key: token[key] for key in alone[0]} for token in together] == alone


def test_any_bytes_are_refused_or_searched():
    rng = random.Random(0)
    featurizers = []
    for _ in range(1000):
        array = np.array(rng.choices(b"ab\xfd\xfe\xff\xff", k=rng.randrange(9)), np.uint8)
        with suppress(ValueError):
            featurizers.append(with_array(array))
    assert 100 < len(featurizers) < 900
    for featurizer in featurizers:
        X = [list("abba"), ["ab", "", "a", "b" * 20]]
        assert [len(list(dicts)) for dicts in featurizer.transform(X)] == [4, 4]
