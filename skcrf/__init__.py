"""Conditional random fields for scikit-learn."""

from .estimators.crf import CRFClassifier

__version__ = "0.1.0"
__all__ = ["CRFClassifier"]

# Pickles name these classes by this module, so the files that define them are free to move.
for _estimator in [CRFClassifier]:
    _estimator.__module__ = __name__
