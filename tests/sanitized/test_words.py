"""Random words in many scripts: the compiled path to a batch against that through the dicts."""

import operator
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skcrf.features import SequenceVectorizer, TokenFeaturizer
from skcrf.features._vectorizing import encode
from skcrf.features._vectorizing.deferred import unread_sequences

ALPHABETS = [
    "abAB",
    "aß İıǅſ\u0301\u0338>",
    "Москва",
    "ΣςΐΆ",
    "हिन्दी",
    "שָׁלוֹם",
    "السَّلامﷲ",
    "ภาษาที่น้ำ",
    "東京タワーへ",
    "서울\u1100\u1161",
    "٢٠12.$€",
    "👍🏽❤️\u200d",
    "a|\\",
    "\0\xff\ud83d\ude00",
    ["<pad>", "<PAD>", "\\", "|", "x" * 7, "y" * 40],
    ["z" * 256, "é" * 129, "z", "|", "\u0301\u0316" * 130],  # Long texts take another way.
]


def random_sequences(rng, n_columns, lengths):
    def word():
        return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.choice([0, 1, 1, 2, 3, 8, 16])))

    words = [word() for _ in range(sum(lengths) // 2 + 1)]
    X = [[tuple(rng.choices(words, k=n_columns)) for _ in range(n)] for n in lengths]
    return [[word for (word,) in tokens] for tokens in X] if n_columns == 1 else X


def extras(tokens, i):
    """Has every kind of value. The readings are missing from the sequences of three tokens."""
    features = {"odd": i % 2 == 1, "tags": ["a", "a", str(i % 3)], "in": {"n": i % 3}}
    return features if len(tokens) == 3 else features | {"place": i / 2, "vector": [i, 0.5]}


def random_featurizer(rng, X):
    texts = [token if isinstance(token, str) else token[0] for tokens in X for token in tokens]
    entries = [texts[start : start + rng.randint(1, 3)] for start in range(0, len(texts), 5)]
    entries = [entry for entry in entries if len("".join(entry)) <= 1000]  # the limit
    sizes = ["window", "bag", "prefixes", "suffixes", "column_ngrams"]
    return TokenFeaturizer(
        **{name: rng.choice([0, 1, 2, 3, 7]) for name in sizes},
        word_ngrams=rng.choice([1, 2, 3, 5]),
        shapes=rng.random() < 0.7,
        match_case=rng.random() < 0.5,
        gazetteers=rng.choice([None, {"北|": entries, "none": []}]),
        extra_features=rng.choice([None, extras]),
    )


def assert_same_batch(found, expected):
    assert found.vocabulary.names() == expected.vocabulary.names()
    for name in "offsets", "indptr", "indices", "values", "dense":
        assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
    notes = (np.unique(batch.notes[:, [0, 2]], axis=0) for batch in (found, expected))
    assert_array_equal(*notes)


def assert_same_as_dicts(featurizer, X, new):
    fast, slow = SequenceVectorizer(), SequenceVectorizer()
    for method, words in ("fit_transform", X), ("transform", new):
        unread, dicts = featurizer.transform(words), list(map(list, featurizer.transform(words)))
        assert_same_batch(getattr(fast, method)(unread), getattr(slow, method)(dicts))
        assert_same_batch(encode(unread, fast._vocabulary), encode(dicts, slow._vocabulary))
        assert unread_sequences(unread)[1] is None  # No dicts were made.


@pytest.mark.parametrize("seed", range(60))
def test_the_batch_is_that_of_the_dicts(seed):
    rng = random.Random(seed)
    n_columns = rng.choice([1, 1, 2, 3])
    X = random_sequences(rng, n_columns, rng.sample([0, 1, 2, 9, 0, 30], 6))
    new = [*random_sequences(rng, n_columns, [0, 3, 12]), X[-1][::-1], *X[:3]]
    assert_same_as_dicts(random_featurizer(rng, X).fit(X), X, new)


@pytest.mark.parametrize(
    ("lengths", "parameters"),
    [
        ([1], {}),
        ([2000, 5], {}),
        ([1, 34], {"window": 32, "bag": 32, "word_ngrams": 12, "prefixes": 32}),
    ],
)
def test_the_smallest_and_the_largest(lengths, parameters):
    rng = random.Random(0)
    X, new = random_sequences(rng, 2, lengths), random_sequences(rng, 2, [7])
    assert_same_as_dicts(TokenFeaturizer(**parameters).fit(X), X, new)


def test_stand_ins_outlive_their_sequence():
    featurizer = TokenFeaturizer().fit([["a"]])
    stand_ins = operator.concat([], featurizer.transform([["a", "b"]])[0])
    assert [token["word"] for token in stand_ins] == ["a", "b"]
