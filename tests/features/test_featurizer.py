import copy
import itertools
import os
import pickle
import random
import subprocess
import sys
import tracemalloc
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from skcrf import CRFClassifier, Tagger, load, save
from skcrf.datasets import make_addresses
from skcrf.features import TokenFeaturizer
from skcrf.metrics import entity_f1_score, get_scorer

TAGGED = [[("She", "PRP"), ("left", "VBD"), ("Zürich-2", "NNP"), ("in", "IN"), ("1999", "CD")]]


def features(tokens, **parameters):
    return TokenFeaturizer(**parameters).fit_transform([tokens])[0]


def city_tags(words, entries, **parameters):
    dicts = features(words, gazetteers={"city": entries}, **parameters)
    return "".join(token["in(city)"] for token in dicts)


def length_feature(tokens, i):
    return {"length": len(tokens[i])}


def test_default_features_never_change():
    """A saved pipeline holds weights for exactly these keys and values."""
    assert features(TAGGED[0], gazetteers={"city": ["zürich-2"]})[2] == {
        "word": "Zürich-2",
        "prefix1": "z",
        "prefix2": "zü",
        "prefix3": "zür",
        "prefix4": "züri",
        "prefix5": "züric",
        "prefix6": "zürich",
        "suffix1": "2",
        "suffix2": "-2",
        "suffix3": "h-2",
        "suffix4": "ch-2",
        "suffix5": "ich-2",
        "suffix6": "rich-2",
        "lower[-2]": "she",
        "lower[-1]": "left",
        "lower": "zürich-2",
        "lower[+1]": "in",
        "lower[+2]": "1999",
        "lower[-1]|lower": "left|zürich-2",
        "lower|lower[+1]": "zürich-2|in",
        "suffix3[-1]": "eft",
        "suffix3[+1]": "in",
        "pattern": "Xxxxxx-0",
        "shape[-2]": "Xx",
        "shape[-1]": "x",
        "shape": "Xx-0",
        "shape[+1]": "x",
        "shape[+2]": "0",
        "shape[-1]|shape|shape[+1]": "x|Xx-0|x",
        "column1[-2]": "PRP",
        "column1[-1]": "VBD",
        "column1": "NNP",
        "column1[+1]": "IN",
        "column1[+2]": "CD",
        "column1[-2]|column1[-1]": "PRP|VBD",
        "column1[-1]|column1": "VBD|NNP",
        "column1|column1[+1]": "NNP|IN",
        "column1[+1]|column1[+2]": "IN|CD",
        "column1[-2]|column1[-1]|column1": "PRP|VBD|NNP",
        "column1[-1]|column1|column1[+1]": "VBD|NNP|IN",
        "column1|column1[+1]|column1[+2]": "NNP|IN|CD",
        "lower|column1": "zürich-2|NNP",
        "lower[-1]|column1": "left|NNP",
        "column1[-1]|lower": "VBD|zürich-2",
        "lower|column1[+1]": "zürich-2|IN",
        "column1|lower[+1]": "NNP|in",
        "lower[-1]|suffix2": "left|-2",
        "suffix2[-1]|lower": "ft|zürich-2",
        "lower|suffix2[+1]": "zürich-2|in",
        "suffix2|lower[+1]": "-2|in",
        "lower[-1]|shape": "left|Xx-0",
        "shape[-1]|lower": "x|zürich-2",
        "lower|shape[+1]": "zürich-2|x",
        "shape|lower[+1]": "Xx-0|in",
        "shape[-1]|shape": "x|Xx-0",
        "shape|shape[+1]": "Xx-0|x",
        "in(city)[-1]": "O",
        "in(city)": "U",
        "starts(city)": "1",
        "ends(city)": "1",
        "inside(city)": "0",
        "starts(city)|ends(city)|inside(city)": "1|1|0",
        "in(city)[+1]": "O",
        "before": ("she", "left"),
        "after": ("in", "1999"),
    }


def test_padding_and_escapes_never_change():
    first, second = features(["<pad>", "a|b\\"])
    assert first["lower[-1]|lower"] == r"<pad>|\<pad>"
    assert second["lower|lower[+1]"] == r"a\|b\\|<pad>"


@pytest.mark.parametrize(
    ("word", "shape", "pattern"),
    [
        ("", "", ""),
        ("Москва", "Xx", "Xxxxxx"),
        ("internationalization", "x", "xxxxx"),
        ("ǅep", "Xx", "Xxx"),
        ("हिन्दी", "a", "aaa"),
        ("שָׁלוֹם", "a", "aaaa"),
        ("서울", "a", "aa"),
        ("食べる", "漢あ", "漢ああ"),
        ("東京タワー", "漢ア", "漢漢アアア"),
        ("٢٠٢٤", "0", "0000"),
        ("१२.५", "0.0", "00.0"),
        ("€5", "$0", "$0"),
        ("👍🏽❤️", "☺", "☺☺"),
        ("@jo_99", "@x_0", "@xx_00"),
        ("#NLProc", "#Xx", "#XXXxxx"),
        ("12(3):45–67", "0(0):0–0", "00(0):00–00"),
        ("a\0\ud800", "x\0\ud800", "x\0\ud800"),
    ],
)
def test_shapes_never_change(word, shape, pattern):
    [token] = features([word])
    assert (token["word"], token["shape"], token["pattern"]) == (word, shape, pattern)


def test_equivalent_spellings_have_the_same_features():
    tokens = [("Việt", "é"), ("한국", "ñ")]
    decomposed = [tuple(unicodedata.normalize("NFD", text) for text in row) for row in tokens]
    assert decomposed != tokens
    assert features(decomposed) == features(tokens)
    assert {token["lower"] for token in features(["STRASSE", "Straße"])} == {"strasse"}


@pytest.mark.parametrize("key", ["lower[-1]|lower", "column1[-1]|column1"])
def test_different_contexts_have_different_values(key):
    words = ["".join(chars) for n in range(4) for chars in itertools.product("a|\\", repeat=n)]
    words += ["<pad>", "\\<pad>", "<pad>|a", " "]
    contexts = [[word] for word in words] + list(itertools.product(words, repeat=2))
    result = TokenFeaturizer().fit_transform([[(w, w) for w in context] for context in contexts])
    assert len({dicts[-1][key] for dicts in result}) == len(contexts)


def test_nothing_derived_from_a_word_is_the_padding():
    [token] = features(["<PAD>"], window=0, prefixes=5, suffixes=5)
    assert "<pad>" not in token.values()


@pytest.mark.parametrize("window", range(4))
def test_the_window_is_the_reach(window):
    tokens = [("same", "A")] * 11
    parameters = {"window": window, "bag": 0, "word_ngrams": 5, "column_ngrams": 5}
    before = features(tokens, **parameters)
    after = features([*tokens[:5], ("Other", "B"), *tokens[6:]], **parameters)
    assert [i - 5 for i in range(11) if before[i] != after[i]] == list(range(-window, window + 1))


def test_bags_never_change():
    dicts = features(list("aBbcdef"))
    assert ["".join(t["before"]) for t in dicts] == ["", "a", "ab", "ab", "abc", "bcd", "bcde"]
    assert ["".join(t["after"]) for t in dicts] == ["bcd", "bcde", "cdef", "def", "ef", "f", ""]


def test_each_family_can_be_switched_off():
    off = {"prefixes": 0, "suffixes": 0, "shapes": False, "word_ngrams": 1, "column_ngrams": 0}
    token = features(TAGGED[0], window=1, bag=0, **off)[0]
    assert token == {"word": "She", "lower[-1]": "<pad>", "lower": "she", "lower[+1]": "left"}


def test_tokens_share_their_key_objects():
    [first], [second] = TokenFeaturizer().fit_transform([["a"], ["b"]])
    assert all(a is b for a, b in zip(first, second, strict=True))


@pytest.mark.parametrize(
    "convert",
    [tuple, iter, np.array, lambda rows: list(map(list, rows)), lambda rows: list(np.array(rows))],
)
def test_containers_are_all_alike(convert):
    assert features(convert(TAGGED[0])) == features(TAGGED[0])


def test_words_are_all_alike():
    for words in ([("a",), ("b",)], list(np.array(["a", "b"])), pd.Series(["a", "b"], [5, 0])):
        assert features(words) == features(["a", "b"])


def test_empty_sequences_keep_their_places():
    result = TokenFeaturizer().fit_transform([[], [], TAGGED[0], []])
    assert result == [[], [], features(TAGGED[0]), []]


def test_a_generator_is_read_once_and_lazily():
    source = iter([[], ["a"], ["b"], ["c"]])
    featurizer = TokenFeaturizer()
    result = featurizer.fit_transform(source)
    assert next(featurizer.transform(source)) == features(["b"])
    featurizer.set_params(window=0).fit(TAGGED)
    assert list(result) == [[], features(["a"]), features(["c"])]


def test_a_pipeline_learns_the_same_from_generators():
    X, y = make_addresses(30, random_state=0)
    eager = make_pipeline(TokenFeaturizer(), CRFClassifier()).fit(X, y)
    lazy = make_pipeline(TokenFeaturizer(), CRFClassifier()).fit(iter(X), iter(y))
    assert lazy[-1].state_features_ == eager[-1].state_features_
    assert lazy.predict(iter(X)) == eager.predict(X)


def test_gazetteer_entries():
    words = ["in", "NEW", "York", "City", "or", "York"]
    assert city_tags(words, {"new york", "New  York City", "York"}) == "OBILOU"
    assert city_tags(words, [["New", "York"], ("York", "City")]) == "OBLOOO"
    assert city_tags(words, ["New York", "York"], match_case=True) == "OOUOOU"
    assert city_tags(["New York"], ["New York"]) == "U"
    assert city_tags(list("去北京市"), [list("北京")]) == "OBLO"
    assert city_tags(["a"], []) == "O"


def test_gazetteers_agree_with_trying_every_entry():
    rng = random.Random(0)
    for _ in range(300):
        entries = [rng.choices("ab", k=rng.randint(1, 5)) for _ in range(rng.randint(1, 6))]
        words, expected = rng.choices("abc", [5, 5, 1], k=20), ""
        while rest := words[len(expected) :]:
            n = max((len(entry) for entry in entries if rest[: len(entry)] == entry), default=0)
            expected += {0: "O", 1: "U"}.get(n, "B" + "I" * (n - 2) + "L")
        assert city_tags(words, entries) == expected


@pytest.mark.parametrize(
    ("entry", "text", "tags"),
    [
        ("北京", "我|在|北|京", "OOBL"),
        ("北京大学", "北京|大学|北京|大学生", "BLOO"),
        (("北", "京"), "去|北京", "OU"),
        ("東京タワー", "東京|タワー|へ", "BLO"),
        ("กรุงเทพ", "ที่|กรุง|เทพ", "OBL"),
        ("St. Louis", "St|.|Louis|St.|Louis|St|Louis", "BILBLOO"),
        (["St", ".", "Louis"], "St.|Louis", "BL"),
        ("Winston-Salem", "Winston|-|Salem|Winston-Salem-based", "BILO"),
        ("Coeur d'Alene", "Coeur|d'|Alene", "BIL"),
        ("A4", "A|4|A|44", "BLOO"),
        ("New York", " |New| |York| ", "OBILO"),
        ("New York", "|".join("in New York"), "OOOBIIIIIIL"),
        ("Gießen", "|".join("Gießen"), "BIIIIL"),
        ("Köln", "|".join("Ko\u0308ln"), "BIIIL"),
        ("Andover", "over|and|over", "OOO"),
        (["Do", "n't"], "do|n't", "BL"),
    ],
)
def test_an_entry_matches_however_the_text_is_split(entry, text, tags):
    assert city_tags(text.split("|"), [entry]) == tags


def test_matches_start_and_end_with_tokens():
    rng = random.Random(0)

    def texts(n, longest):
        return ["".join(rng.choices("北-", k=rng.randint(1, longest))) for _ in range(n)]

    for _ in range(300):
        entries, words, expected = texts(5, 6), texts(12, 3), ""
        while rest := words[len(expected) :]:
            n = max(n for n in range(len(rest) + 1) if "".join(rest[:n]) in ["", *entries])
            expected += {0: "O", 1: "U"}.get(n, "B" + "I" * (n - 2) + "L")
        assert city_tags(words, entries) == expected


def test_an_entry_past_the_limit_is_refused():
    assert city_tags(["a"] * 1000, ["a " * 1000]) == "B" + "I" * 998 + "L"
    with pytest.raises(ValueError, match=r"gazetteers\['city'\] holds an entry of over 1000 "):
        city_tags(["a"], ["a " * 1001])


def state_of_format_2(entries):
    state = TokenFeaturizer(gazetteers={"city": []}).fit([["a"]]).__getstate__()
    del state["settings"]["all_matches"]
    state["settings"]["gazetteers"] = {"city": entries}
    return state | {"skcrf_format": 2}


def test_a_featurizer_of_format_2_keeps_its_keys_and_its_long_entries():
    """A later step, such as a hasher, might not ignore keys that it has never seen."""
    featurizer = TokenFeaturizer()
    featurizer.__setstate__(state_of_format_2([["a" * 2000]]))
    [[token]] = copy.deepcopy(featurizer).transform([["a" * 2000]])
    assert [key for key in token if "city" in key] == ["in(city)[-1]", "in(city)", "in(city)[+1]"]
    assert token["in(city)"] == "U"


@pytest.mark.parametrize("entries", [None, [None], [[1]], [[["a"]]], [[b"a"]]], ids=repr)
def test_damaged_entries_of_format_2_are_refused(entries):
    with pytest.raises(ValueError, match="damaged"):
        TokenFeaturizer().__setstate__(state_of_format_2(entries))


def test_a_tagger_does_not_read_the_parameter(tmp_path):
    names = {"all": [str(number) for number in range(20_000)]}
    model = make_pipeline(TokenFeaturizer(gazetteers=names), CRFClassifier())
    save(model.fit([["in", "7"]], [["O", "N"]]), tmp_path / "model")
    Tagger(tmp_path / "model")  # Its imports should not count.
    tracemalloc.start()
    try:
        Tagger(tmp_path / "model")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 80 * len(names["all"])  # The strings alone would add 60 bytes each.
    assert load(tmp_path / "model")[0].gazetteers == names


def test_a_featurizer_of_format_1_keeps_its_matches_until_it_is_fitted_again():
    """The file holds a featurizer, some tokens and their features, all from skcrf 0.1.0."""
    saved = Path(__file__).with_name("featurizer_format_1.pickle").read_bytes()
    featurizer, X, expected = pickle.loads(saved)
    assert featurizer.transform(X) == expected
    assert pickle.loads(pickle.dumps(featurizer)).transform(X) == expected
    assert [token["in(city)"] for token in expected[0]] == list("OOOBL")
    refitted = pickle.loads(pickle.dumps(featurizer.fit(X)))
    assert [token["in(city)"] for token in refitted.transform(X)[0]] == list("OBLBL")


def test_the_hash_seed_changes_nothing():
    code = (
        "from skcrf.features import TokenFeaturizer as T;"
        "lists = {name: {'a b', 'b c', 'a', 'c', 'a b c d'} for name in set('wxyz')};"
        "print(T(gazetteers=lists).fit_transform([list('abcabcd')]))"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_extra_features_join_the_others():
    words = ["a", "bcd"]
    expected = [token | {"length": n} for token, n in zip(features(words), [1, 3], strict=True)]
    assert features(words, extra_features=length_feature) == expected


def test_extra_features_cannot_change_the_input():
    words = ["b", "a"]
    features(words, extra_features=lambda tokens, i: tokens.sort() or {})
    assert words == ["b", "a"]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda tokens, i: None, TypeError, r"None for X\[0\]\[0\]"),
        (lambda tokens, i: {"word": "x"}, ValueError, "'word'.*Rename"),
        (lambda tokens, i: {"next": tokens[i + 1]}, IndexError, r"extra_features for X\[0\]\[1\]"),
    ],
)
def test_faults_in_extra_features_are_located(function, error, message):
    with pytest.raises(error, match=message):
        features(["a", "b"], extra_features=function)


@pytest.mark.parametrize("method", ["fit", "fit_transform", "transform"])
@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ("a text", TypeError, "list of sequences"),
        (["a text"], TypeError, r"X\[0\] is the string.*split"),
        ([["a"], {"b"}], TypeError, r"X\[1\] is of type \w+, where a sequence of tokens"),
        ([["a"], None], TypeError, r"X\[1\] is of type \w+, where a sequence of tokens"),
        ([pd.DataFrame({"word": ["a"]})], TypeError, r"X\[0\] is a table"),
        ([["a", float("nan")]], TypeError, r"X\[0\]\[1\] must be a string.*nan"),
        ([["a", b"b"]], TypeError, r"X\[0\]\[1\] must be a string"),
        ([[("a", 1)]], TypeError, r"X\[0\]\[0\] must be a string"),
        ([[()]], TypeError, r"X\[0\]\[0\] must be a string"),
        ([[{"w": "a"}]], TypeError, "straight to the estimator"),
        ([["a"], ["b", ("c", "N")]], ValueError, r"X\[1\]\[1\] has 2 column.*had 1"),
    ],
)
def test_bad_input_is_refused_and_leaves_the_earlier_fit(method, X, error, message):
    featurizer = TokenFeaturizer().fit([["a"]]).set_params(window=0)
    with pytest.raises(error, match=message):
        getattr(featurizer, method)(X)
    assert featurizer.transform([["a"]]) == [features(["a"])]


def test_a_word_of_two_letters_is_not_two_columns():
    with pytest.raises(ValueError, match=r"X\[0\]\[0\] has 1 column.*had 2"):
        TokenFeaturizer().fit(TAGGED).transform([["in"]])


def test_it_needs_a_fit_with_tokens():
    with pytest.raises(NotFittedError):
        TokenFeaturizer().transform(TAGGED)
    with pytest.raises(ValueError, match="no tokens"):
        TokenFeaturizer().fit([[]])


@pytest.mark.parametrize(
    ("name", "value"),
    [(name, "2") for name in TokenFeaturizer().get_params()]
    + [("window", value) for value in (-1, 1.0, True, None, 10**9)]
    + [("word_ngrams", 0), ("shapes", 1), ("gazetteers", ["Paris"]), ("gazetteers", {1: ["a"]})]
    + [("gazetteers", {"a": bad}) for bad in ("Paris", iter("a"), [" "], [[]], [None], [["a", 1]])],
)
def test_bad_parameters_are_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=f"^{name}"):
        TokenFeaturizer(**{name: value}).fit(TAGGED)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ],
)
def test_scikit_learn_conventions(check):
    check("TokenFeaturizer", TokenFeaturizer())


def test_a_grid_search_finds_that_context_helps():
    rng = random.Random(0)
    X = [rng.choices(["to", "a", "b"], k=8) for _ in range(40)]
    y = [["B-LOC" if word == "to" else "O" for word in ["", "", *words[:-2]]] for words in X]
    grid = {"tokenfeaturizer__window": np.arange(3), "tokenfeaturizer__gazetteers": [{"a": {"b"}}]}
    pipeline = make_pipeline(TokenFeaturizer(bag=0), CRFClassifier(c2=0.1))
    search = GridSearchCV(pipeline, grid, cv=2, scoring=get_scorer("entity_f1"))
    search.fit(X, y)
    assert search.best_params_["tokenfeaturizer__window"] == 2


def test_the_defaults_parse_addresses():
    pipeline = make_pipeline(TokenFeaturizer(), CRFClassifier(c2=0.1))
    pipeline.fit(*make_addresses(500, random_state=0))
    X, y = make_addresses(300, random_state=1)
    assert entity_f1_score(y, pipeline.predict(X)) > 0.9


def through_skops(model):
    import skops.io

    data = skops.io.dumps(model)
    needed = set(skops.io.get_untrusted_types(data=data))
    assert needed <= {"skcrf.features.TokenFeaturizer", "skcrf.CRFClassifier"}
    return skops.io.loads(data, trusted=list(needed))


@pytest.mark.parametrize("reload", [lambda m: pickle.loads(pickle.dumps(m)), through_skops])
def test_a_saved_pipeline_predicts_the_same(reload):
    X, y = make_addresses(20, random_state=0)
    featurizer = TokenFeaturizer(gazetteers={"region": {"New York", ("North", "Dakota"), "CA"}})
    assert reload(featurizer).get_params() == featurizer.get_params()
    pipeline = make_pipeline(featurizer, CRFClassifier()).fit(X, y)
    loaded = reload(pipeline)
    assert loaded[0].transform(X) == featurizer.transform(X)
    assert loaded.predict(X) == pipeline.predict(X)


def test_a_pickle_holds_the_function_but_no_private_name_and_no_text():
    featurizer = TokenFeaturizer(extra_features=length_feature)
    expected = featurizer.fit_transform([["secret"]])
    data = pickle.dumps(featurizer)
    assert b"skcrf.features._" not in data
    assert b"secret" not in data
    assert pickle.loads(data).transform([["secret"]]) == expected


def test_a_gazetteer_is_copied_in_fit_and_saved_as_it_is():
    word = "ß\u0301"  # its letters would change if they were folded again
    entries = [word, "\u1fb7\u0301"]
    featurizer = TokenFeaturizer(gazetteers={"city": entries}).fit([["a"]])
    X = [list(entries)]
    entries.clear()
    assert [token["in(city)"] for token in copy.deepcopy(featurizer).transform(X)[0]] == ["U", "U"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"skcrf_format": 99}, "Upgrade"),
        ({"settings": {}}, "damaged"),
        ({"n_columns_": 0}, "n_col"),
    ],
)
def test_a_state_that_cannot_be_used_is_refused(damage, message):
    state = TokenFeaturizer().fit(TAGGED).__getstate__()
    with pytest.raises(ValueError, match=message):
        TokenFeaturizer().__setstate__(state | damage)
