"""The names that python-crfsuite has in its compiled module."""

# ruff: noqa: F401
from skcrf.compat.pycrfsuite._tagger import ItemSequence, Tagger
from skcrf.compat.pycrfsuite._trainer import Trainer

CRFSUITE_VERSION = "0.12.2"  # the version whose model files these are
BaseTrainer = Trainer
CRFSuiteError = ValueError  # Training raises this for whatever it cannot do.
