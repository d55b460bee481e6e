"""The metrics that sklearn-crfsuite has."""

# ruff: noqa: F401
from skcrf.compat.sklearn_crfsuite.utils import flatten
from skcrf.metrics import (
    flat_accuracy_score,
    flat_classification_report,
    flat_f1_score,
    flat_fbeta_score,
    flat_precision_score,
    flat_recall_score,
    sequence_accuracy_score,
)
