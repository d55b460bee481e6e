"""Conditional random fields for scikit-learn."""

from ._labels import ANY
from .estimators.crf import CRFClassifier
from .estimators.crf_cv import CRFClassifierCV

__version__ = "0.1.0"
__all__ = ["ANY", "CRFClassifier", "CRFClassifierCV"]

# Pickles name these classes by this module, so the files that define them are free to move.
for _estimator in [CRFClassifier, CRFClassifierCV]:
    _estimator.__module__ = __name__
