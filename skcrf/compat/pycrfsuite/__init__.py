"""The interface of python-crfsuite. It reads and writes CRFsuite's model files.

Tagging imports neither SciPy nor scikit-learn.
"""

# ruff: noqa: F401 (pickles and other packages look for these names here)
# The private modules whose names python-crfsuite has too are named by its pickles and its users.
from skcrf.compat.pycrfsuite._logparser import LabelScore, TrainLogParser
from skcrf.compat.pycrfsuite._pycrfsuite import (
    CRFSUITE_VERSION,
    BaseTrainer,
    CRFSuiteError,
    ItemSequence,
    Tagger,
    Trainer,
)

__all__ = ["ItemSequence", "Tagger", "Trainer"]
