"""Confusion matrices, the list of errors, the report's counts, and spans in place of tags."""

from itertools import chain

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from sklearn.model_selection import GridSearchCV

from skcrf import ANY, SpanTagger, metrics
from skcrf.datasets import tags_to_spans
from tests.test_metrics import noisy_pair

TEXTS = ["Ann Lee met Bo in New York", "Oslo and Lima"]
TRUE = [[(0, 7, "PER"), (12, 14, "PER"), (18, 26, "LOC")], [(0, 4, "LOC"), (9, 13, "LOC")]]
PREDICTED = [
    [(0, 3, "PER", 0.9), (4, 7, "PER", 0.8), (12, 14, "LOC", 0.7), (18, 26, "LOC", 0.6)],
    [(5, 8, "ORG", 0.5)],
]
TAGS = noisy_pair(["O", "O", "B-X", "I-X", "B-Y", "I-Y"])
SPANS = [list(map(tags_to_spans, y)) for y in TAGS]


def test_errors_by_hand():
    frame = pd.DataFrame(metrics.entity_errors(TRUE, PREDICTED, X=TEXTS))
    assert frame[["sequence", "kind", "true_text", "predicted_text"]].fillna(
        ""
    ).values.tolist() == [
        [0, "misplaced", "Ann Lee", "Ann"],
        [0, "spurious", "", "Lee"],
        [0, "mistyped", "Bo", "Bo"],
        [1, "missed", "Oslo", ""],
        [1, "spurious", "", "and"],
        [1, "missed", "Lima", ""],
    ]
    [error] = metrics.entity_errors([["B-A", "I-A"]], [["O", "B-A"]], X=[[("a", "N"), ("b", "V")]])
    assert error == (0, "misplaced", "A", 0, 2, "a b", "A", 1, 2, "b")


def test_the_entity_matrix_by_hand():
    expected = [[1, 0, 0, 2], [0, 0, 0, 0], [1, 0, 0, 1], [0, 1, 2, 0]]
    assert metrics.entity_confusion_matrix(TRUE, PREDICTED).tolist() == expected
    assert metrics.entity_confusion_matrix(TRUE, PREDICTED, labels=["LOC"]).tolist() == [
        [1, 2],
        [1, 0],
    ]
    assert metrics.entity_confusion_matrix([["O"]], [["O"]]).tolist() == [[0]]


def test_the_entity_matrix_gives_precision_and_recall():
    for normalize, score in [("true", "recall"), ("pred", "precision")]:
        matrix = metrics.entity_confusion_matrix(*TAGS, normalize=normalize)
        expected = getattr(metrics, f"entity_{score}_score")(*TAGS, average=None)
        assert_allclose(matrix.diagonal()[:-1], expected, rtol=1e-12)


@pytest.mark.parametrize("labels", [None, ["O", "B-X", "Z"]])
@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_the_flat_matrix_is_scikit_learns(labels, normalize):
    weights = [np.arange(len(tags)) + 0.5 for tags in TAGS[0]]
    options = {"labels": labels, "normalize": normalize}
    expected = sklearn.metrics.confusion_matrix(
        *(list(chain(*y)) for y in TAGS), sample_weight=np.concatenate(weights), **options
    )
    found = metrics.flat_confusion_matrix(*TAGS, sample_weight=weights, **options)
    assert_allclose(found, expected, rtol=1e-12)


def test_counts_add_up_and_overlaps_are_a_largest_matching():
    n_matched = 0
    for true, predicted in zip(*SPANS, strict=True):
        links = [[k == m and a < d and c < b for c, d, m in predicted] for a, b, k in true]
        links = np.reshape(links, (len(true), len(predicted)))
        n_matched += links[linear_sum_assignment(links, maximize=True)].sum()
    total = metrics.entity_classification_report(*TAGS, output_dict=True)["micro avg"]
    n_true, n_predicted = (sum(map(len, y)) for y in SPANS)
    paired = total["correct"] + total["mistyped"] + total["misplaced"]
    assert paired + total["missed"] == total["support"] == n_true
    assert paired + total["spurious"] == total["predicted"] == n_predicted
    assert total["overlap-recall"] == pytest.approx(n_matched / n_true)
    assert total["overlap-precision"] == pytest.approx(n_matched / n_predicted)


def test_the_printed_report():
    report = metrics.entity_classification_report(TRUE, PREDICTED, zero_division=0)
    rows = [line.split() for line in report.splitlines() if line.strip().startswith(("PER", "all"))]
    assert rows == [
        ["PER", "0.00", "0.00", "0.00", "2"],
        ["PER", "2", "0", "1", "1", "0", "1"],
        ["all", "5", "1", "1", "1", "2", "2"],
        ["PER", "0.50", "0.50", "0.50"],
        ["all", "0.40", "0.40", "0.40"],
    ]


def test_spans_score_as_their_tags_do():
    weights = np.arange(len(TAGS[0])) % 3
    for metric in [metrics.entity_f1_score, metrics.entity_confusion_matrix]:
        assert_allclose(*(metric(*y, sample_weight=weights) for y in (TAGS, SPANS)), rtol=1e-12)
    assert metrics.entity_errors(*SPANS) == metrics.entity_errors(*TAGS)


def test_nested_spans_and_texts_without_any():
    true = [[(0, 4, "A"), (0, 4, "B"), (1, 2, "A")], []]
    assert metrics.entity_recall_score(true, [[(0, 4, "B")], []]) == pytest.approx(1 / 3)
    assert metrics.entity_f1_score([[], []], [[], []], zero_division=1) == 1


@pytest.mark.parametrize(
    ("true", "predicted", "X", "message"),
    [
        (TRUE, [["O"], ["O"]], None, r"y_pred\[0\]\[0\].*both"),
        (TRUE[0], PREDICTED[0][:3], None, r"y_true\[0\] has 3 labels"),
        ([[(2, 1, "A")]], [[]], None, "start < stop"),
        ([[(0, 1, "A")]], [[(0, 1, 1)]], None, "one kind"),
        (TRUE, PREDICTED, TEXTS[:1], "X has 1"),
        (TRUE, PREDICTED, TEXTS[::-1], r"y_true\[0\]\[1\].*'Oslo and Lima'.*stop <= 13"),
        ([[]], [[(0, 1, ANY)]], None, r"y_pred\[0\]\[0\]"),
        ([[]], [[(0, 1, ANY)]], ["a"], r"y_pred\[0\]\[0\]"),
    ],
)
def test_refused(true, predicted, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metrics.entity_errors(true, predicted, X=X)


def test_a_search_over_a_span_tagger():
    texts, spans = TEXTS * 3, TRUE * 3
    grid = {"tagger__crfclassifier__c2": [1e4, 0.01]}
    own, scored = (
        GridSearchCV(SpanTagger(), grid, scoring=scoring, cv=3, error_score="raise")
        .fit(texts, spans)
        .cv_results_["mean_test_score"]
        for scoring in (None, metrics.get_scorer("entity_f1"))
    )
    assert_allclose(scored, own, rtol=1e-12)
    assert scored[0] < scored[1] == 1


def test_a_prediction_without_its_text_leaves_the_others_trimmed():
    texts = ["in Oslo now", "to Rome now"]
    found = SpanTagger().fit(texts * 3, [[(3, 7, "LOC")]] * 6).predict(texts)
    true = [[(3, 8, "LOC")], [(3, 7, "LOC")]]
    assert metrics.entity_f1_score(true, [found[0], list(found[1])]) == 1


def test_a_warning_names_the_score_that_is_undefined():
    with pytest.warns(UserWarning, match="Precision is ill-defined") as caught:
        metrics.entity_classification_report([["B-A", "B-B"]], [["B-A", "O"]])
    assert len(caught) <= 3  # One for the labels, and one for each mean of them.
