"""The interface of sklearn-crfsuite: `CRF`, and the modules `metrics`, `scorers` and `utils`.

The metrics are those of `skcrf.metrics`.
"""

# ruff: noqa: F401 (our pickles look for FileResource here)
from skcrf.compat.sklearn_crfsuite import metrics, scorers, utils
from skcrf.compat.sklearn_crfsuite._fileresource import FileResource
from skcrf.compat.sklearn_crfsuite.estimator import CRF

__all__ = ["CRF"]
