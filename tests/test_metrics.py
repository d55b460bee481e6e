from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import pytest
import seqeval.metrics
import seqeval.scheme
import sklearn.exceptions
import sklearn.metrics
from numpy.testing import assert_allclose

from skcrf import ANY, CRFClassifier, SequenceList, metrics

TRUE = [["B-A", "I-A", "O"], ["B-B"], [], ["O", "B-A"]]
PREDICTED = [["B-A", "O", "O"], ["B-B"], [], ["O", "B-A"]]
BY_HAND = [
    (metrics.flat_accuracy_score, 5 / 6),
    (metrics.sequence_accuracy_score, 3 / 4),
    (metrics.entity_f1_score, 2 / 3),
]
SCORES = [score for score, _ in BY_HAND]
FORMS = {
    "tuples": lambda y: tuple(map(tuple, y)),
    "object array": lambda y: np.asarray(SequenceList(y)),
    "arrays": lambda y: [np.array(labels) for labels in y],
    "series": lambda y: pd.Series(
        [pd.Series(s, index=range(len(s))[::-1]) for s in y], [3, 2, 1, 0]
    ),
    "generators": lambda y: (iter(labels) for labels in y),
}


def noisy_pair(labels):
    rng = np.random.default_rng(0)
    true = [rng.choice(labels, size=rng.integers(1, 9)).tolist() for _ in range(150)]
    return true, [[t if rng.random() < 0.8 else rng.choice(labels) for t in s] for s in true]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize(("score", "expected"), BY_HAND)
def test_input_forms(score, expected, form):
    assert score(form(TRUE), form(PREDICTED)) == pytest.approx(expected)


def test_equal_lengths_as_a_2d_array():
    y = np.array([[0, 1], [1, 1]])
    weights = np.array([[1, 2], [3, 4]])
    assert metrics.flat_accuracy_score(y, y[::-1], sample_weight=weights) == pytest.approx(0.6)


def test_labels_that_numpy_would_merge():
    assert metrics.flat_f1_score([["a", "a\0"]], [["a\0", "a"]], average="micro") == 0


@pytest.mark.parametrize("average", ["micro", "macro", "weighted", None])
@pytest.mark.parametrize("name", ["precision_score", "recall_score", "f1_score", "fbeta_score"])
@pytest.mark.parametrize("labels", [["b", "c", "a"], [10, -1, 2], [True, False]])
def test_flat_scores_are_scikit_learns(labels, name, average):
    true, predicted = noisy_pair(labels)
    weights = [np.arange(len(s)) + 0.5 for s in true]
    options = {"average": average, "labels": labels[:2]} | ({"beta": 2} if "beta" in name else {})
    expected = getattr(sklearn.metrics, name)(
        list(chain(*true)),
        list(chain(*predicted)),
        sample_weight=np.concatenate(weights),
        **options,
    )
    found = getattr(metrics, f"flat_{name}")(true, predicted, sample_weight=weights, **options)
    assert_allclose(found, expected, rtol=1e-12)


def test_binary_average():
    assert metrics.flat_recall_score([[True, True, False]], [[True, False, False]]) == 0.5
    assert metrics.flat_recall_score([["a", "a", "b"]], [["a", "b", "b"]], pos_label="b") == 1
    assert metrics.flat_recall_score([[0]], [[0]], zero_division=0) == 0
    for y in [[["a", "b"]], [["a"]], [[0, 1, 2]]]:
        with pytest.raises(ValueError, match="average='macro'"):
            metrics.flat_f1_score(y, y)


@pytest.mark.parametrize("zero_division", [0, 1, np.nan])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("labels", [None, ["c", "a"], ["absent", "guessed", "a"], list("cba")])
def test_flat_report_is_scikit_learns(labels, is_weighted, zero_division):
    true, predicted = noisy_pair(["a", "b", "c"])
    if labels != list("cba"):
        true += [["never guessed at all"]]
        predicted += [["guessed"]]
    weights = [np.arange(len(s)) + 0.5 for s in true] if is_weighted else None
    flat = list(chain(*true)), list(chain(*predicted))
    options = {"labels": labels, "digits": 3, "zero_division": zero_division}
    own = partial(metrics.flat_classification_report, true, predicted, sample_weight=weights)
    peer = partial(
        sklearn.metrics.classification_report, *flat, sample_weight=weights and np.hstack(weights)
    )
    assert own(**options) == peer(**options)
    found = own(output_dict=True, **options)
    expected = peer(output_dict=True, **options)
    assert list(found) == list(expected)
    for name, row in expected.items():
        assert found[name] == pytest.approx(row, rel=1e-12, nan_ok=True)


@pytest.mark.parametrize("zero_division", [0, 1, np.nan])
@pytest.mark.parametrize("average", ["micro", "macro", "weighted", None])
@pytest.mark.parametrize("labels", [None, ["b"], ["c"], ["c", "d"], ["d"]], ids=str)
def test_scores_that_divide_by_zero_are_scikit_learns(labels, average, zero_division):
    true, predicted = list("aab"), list("aca")
    options = {"labels": labels, "average": average, "zero_division": zero_division}
    for name in ["precision_score", "recall_score", "f1_score"]:
        expected = getattr(sklearn.metrics, name)(true, predicted, **options)
        found = getattr(metrics, f"flat_{name}")([true], [predicted], **options)
        assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("option", [{"beta": -1}, {"average": "mean"}, {"zero_division": 2}])
def test_bad_options_of_a_score(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        metrics.flat_fbeta_score(TRUE, PREDICTED, **{"beta": 1, "average": "macro"} | option)


def test_a_report_needs_a_name_for_each_label():
    with pytest.raises(ValueError, match=r"a name for each of \['A', 'B'\]"):
        metrics.entity_classification_report(TRUE, PREDICTED, target_names=["first"])
    report = metrics.entity_classification_report(TRUE, PREDICTED, target_names=["one", "two"])
    assert report.splitlines()[3].split() == ["two", "1.00", "1.00", "1.00", "1"]


@pytest.mark.parametrize(
    ("prefixes", "strict", "scheme"),
    [
        ("BI", None, None),
        ("BIES", None, None),
        ("BI", "bio", seqeval.scheme.IOB2),
        ("BIES", "bioes", seqeval.scheme.IOBES),
        ("BILU", "bilou", seqeval.scheme.BILOU),
    ],
)
def test_entity_scores_are_seqevals(prefixes, strict, scheme):
    y = noisy_pair(["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in "XYZ")])
    mode = {"mode": "strict", "scheme": scheme} if strict else {}
    for name in ["precision_score", "recall_score", "f1_score"]:
        for average in ["micro", "macro", "weighted", None]:
            expected = getattr(seqeval.metrics, name)(*y, average=average, **mode)
            found = getattr(metrics, f"entity_{name}")(*y, average=average, strict=strict)
            assert_allclose(found, expected, rtol=1e-12)
    expected = seqeval.metrics.classification_report(*y, output_dict=True, **mode)
    report = metrics.entity_classification_report(*y, output_dict=True, strict=strict)
    assert report.keys() == expected.keys()
    for row, cells in expected.items():
        assert {key: report[row][key] for key in cells} == pytest.approx(cells)


def test_entities_end_with_their_sequence():
    assert metrics.entity_f1_score([["B-A"], ["I-A"]], [["B-A"], ["O"]]) == pytest.approx(2 / 3)


def test_chosen_entity_types():
    scores = metrics.entity_f1_score(TRUE, PREDICTED, labels=["B", "A"], average=None)
    assert scores.tolist() == [1, 0.5]


def test_tags_in_place_of_entity_types_are_refused():
    with pytest.raises(ValueError, match="'A', not 'B-A'"):
        metrics.entity_f1_score(TRUE, PREDICTED, labels=["B-A", "I-A"])


@pytest.mark.parametrize("tag", ["B-PER", "I_PER", "S-PER", "O"])
def test_a_scorer_refuses_a_tag_at_once(tag):
    with pytest.raises(ValueError, match=f"found the tag {tag!r}"):
        metrics.get_scorer("entity_f1", labels=["LOC", tag])


def test_a_type_may_look_like_a_tag():
    y = [["B-B-cell", "B-E-mail"]]
    assert metrics.entity_f1_score(y, y, labels=["B-cell", "E-mail"]) == 1
    metrics.get_scorer("entity_f1", labels=["E-mail"])


@pytest.mark.parametrize("names", [("Street", "City"), ("S", "M"), ("B", "E")], ids=str)
def test_plain_labels_are_scored_as_runs_on_request(names):
    a, b = names
    true, predicted = [[a, a, b], [b, a]], [[a, b, b], [b, a]]
    with pytest.raises(ValueError, match="runs=True"):
        metrics.entity_f1_score(true, predicted)
    assert metrics.entity_f1_score(true, predicted, runs=True) == 0.5
    metrics.get_scorer("entity_f1", runs=True, labels=[a])


@pytest.mark.parametrize("unknown", [ANY, {"O", "I-X"}], ids=["ANY", "a set"])
@pytest.mark.parametrize(
    ("true", "predicted", "precision", "recall"),
    [
        ("? ? ?", "B-X I-X B-Y", 1, 1),
        ("B-X ? O", "B-X I-X O", 1, 1),
        ("B-X ? O", "B-Y O O", 1, 1),
        ("? I-X O", "O O O", 1, 1),
        ("? B-X O", "O B-X O", 1, 1),
        ("? B-X O", "B-X I-X O", 1, 1 / 2),
        ("O ? O", "B-X O O", 1 / 2, 1),
    ],
)
def test_entities_in_doubt_are_left_out(unknown, true, predicted, precision, recall):
    y_true = [["B-X"], [unknown if tag == "?" else tag for tag in true.split()]]
    y_pred = [["B-X"], predicted.split()]
    assert metrics.entity_precision_score(y_true, y_pred) == precision
    assert metrics.entity_recall_score(y_true, y_pred) == recall


def test_a_scorer_takes_two_labels_of_which_none_is_1():
    X, y = [[["a"], ["b"]]], [["no", "yes"]]
    model = CRFClassifier(c2=0.1).fit(X, y)
    assert metrics.get_scorer("flat_f1_macro")(model, X, y) == 1
    assert metrics.get_scorer("flat_f1", average="binary", pos_label="yes")(model, X, y) == 1


def test_beta_may_be_positional():
    score = metrics.flat_fbeta_score([[1, 1, 0]], [[1, 0, 0]], 2)
    assert score == pytest.approx(5 / 9)


def test_no_entities():
    y = [["O"]]
    with pytest.warns(UserWarning, match="ill-defined"):
        assert metrics.entity_f1_score(y, y) == 0
    assert metrics.entity_f1_score(y, y, zero_division=1, average="macro") == 1
    assert metrics.entity_f1_score(y, y, average=None).shape == (0,)
    report = metrics.entity_classification_report(y, y, zero_division=0, output_dict=True)
    assert report["micro avg"]["support"] == 0


@pytest.mark.parametrize("score", SCORES)
def test_a_weight_is_a_repetition(score):
    true, predicted = noisy_pair(["O", "B-A", "I-A"])
    counts = np.arange(len(true)) % 4
    repeated = (np.repeat(SequenceList(y).__array__(), counts) for y in (true, predicted))
    expected = pytest.approx(score(*repeated))
    assert score(true, predicted, sample_weight=counts) == expected
    per_token = ([count] * len(s) for count, s in zip(counts, true, strict=True))
    assert score(true, predicted, sample_weight=per_token) == expected


def test_an_entity_weighs_the_mean_of_its_tokens():
    weights = [[1, 5, 100], 2, [], [100, 4]]
    assert metrics.entity_recall_score(TRUE, PREDICTED, sample_weight=weights) == pytest.approx(
        6 / 9
    )


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("true", "predicted", "weights", "message"),
    [
        (TRUE, PREDICTED[:3], None, "4 sequences but y_pred has 3"),
        (TRUE, PREDICTED[::-1], None, r"y_true\[0\] has 3 labels but y_pred\[0\] has 2"),
        (["O", "O"], ["O", "O"], None, "wrap it in a list"),
        (np.zeros(2), np.zeros(2), None, "wrap it in a list"),
        ([], [], None, "nothing to score"),
        ([["O", None]], [["O", "O"]], None, r"y_true\[0\]\[1\] is None"),
        ([["O", "O"]], [["O", np.nan]], None, r"y_pred\[0\]\[1\] is nan"),
        ([["1"]], [[1]], None, "one type"),
        ([["B-A\r"]], [["B-A"]], None, "white space"),
        (TRUE, PREDICTED, np.ones(6), "flat array"),
        (TRUE, PREDICTED, [[1, 1], 1, 1, 1], r"sample_weight\[0\] has the shape"),
        (TRUE, PREDICTED, [1, -1, 1, 1], r"sample_weight\[1\] must be finite"),
        (TRUE, PREDICTED, [1, None, 1, 1], r"sample_weight\[1\] must be finite"),
        (TRUE, PREDICTED, [1, "x", 1, 1], r"sample_weight\[1\] must be a number"),
        (TRUE, PREDICTED, [0, 0, 1, 0], "zero for every token"),
    ],
)
def test_refused(score, true, predicted, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        score(true, predicted, sample_weight=weights)


def test_entity_scores_refuse_other_labels():
    with pytest.raises(ValueError, match=r"y_pred\[1\]\[0\] is 'NOUN'"):
        metrics.entity_f1_score([["O"], ["O"]], [["O"], ["NOUN"]])


@pytest.mark.parametrize("labels", ["O", [], ["O", "O"], [0]])
def test_bad_label_lists(labels):
    with pytest.raises((ValueError, TypeError), match="labels must"):
        metrics.flat_f1_score(TRUE, PREDICTED, labels=labels, average="macro")


@pytest.mark.parametrize("twin", [True, 1.0])
def test_a_label_of_another_type_is_refused_after_one_that_equals_it(twin):
    with pytest.raises(TypeError, match=r"y_true\[1\]\[1\]"):
        metrics.flat_accuracy_score([[1, 0], [1, twin]], [[1, 0], [1, 1]])


@pytest.mark.parametrize("name", ["f1_score", "classification_report"])
@pytest.mark.parametrize(("kind", "absent"), [("flat", "B-C"), ("entity", "C")])
def test_an_undefined_score_warns_at_the_callers_line(kind, absent, name):
    score = partial(getattr(metrics, f"{kind}_{name}"), labels=[absent], zero_division="warn")
    options = {"average": "macro"} if name == "f1_score" else {}
    with pytest.warns(sklearn.exceptions.UndefinedMetricWarning) as caught:
        score(TRUE, PREDICTED, **options)
    assert {warning.filename for warning in caught} == {__file__}


def test_spans_take_one_weight_for_each_text():
    spans = [[(0, 3, "A"), (5, 8, "A")]]
    with pytest.raises(ValueError, match=r"Give one weight\.$"):
        metrics.entity_f1_score(spans, spans, sample_weight=[[1, 2]])
    assert metrics.entity_f1_score(spans, spans, sample_weight=[2]) == 1


@pytest.mark.parametrize("score", SCORES)
def test_a_prediction_is_one_label(score):
    with pytest.raises(ValueError, match=r"y_pred\[1\]\[0\] is skcrf.ANY"):
        score([["O"], ["O"]], [["O"], [ANY]])


def test_span_tags_are_no_runs_even_in_different_sequences():
    y = [["B-A"], ["I-A"]]
    with pytest.raises(ValueError, match="leave out runs=True"):
        metrics.entity_f1_score(y, y, runs=True)


def test_scores_take_more_labels_than_a_model_can_have():
    lemmas = [[f"w{i}" for i in range(50_000)]]
    guesses = [lemmas[0][:40_000] + ["w0"] * 10_000]
    assert metrics.flat_accuracy_score(lemmas, guesses) == 0.8
    assert metrics.flat_recall_score(lemmas, guesses, average="macro") == pytest.approx(0.8)


@pytest.mark.parametrize("score", [*SCORES, partial(metrics.flat_f1_score, average="macro")])
def test_a_set_of_one_label_is_that_label(score):
    predicted = [["B-A", "O", "O"]]
    assert score([["B-A", "O", {"B-B"}]], predicted) == score([["B-A", "O", "B-B"]], predicted) < 1
