"""Conditional random fields for scikit-learn."""

from ._graph import Graph
from ._labels import ANY
from .estimators.boltzmann import ConditionalBoltzmannMachine
from .estimators.crf import CRFClassifier
from .estimators.crf_cv import CRFClassifierCV
from .estimators.graph_crf import GraphCRFClassifier
from .estimators.hidden_crf import HiddenCRFClassifier
from .estimators.hmm import HMMClassifier
from .estimators.memm import MEMMClassifier

__version__ = "0.1.0"
__all__ = [
    "ANY",
    "CRFClassifier",
    "CRFClassifierCV",
    "ConditionalBoltzmannMachine",
    "Graph",
    "GraphCRFClassifier",
    "HMMClassifier",
    "HiddenCRFClassifier",
    "MEMMClassifier",
]

# Pickles name these classes by this module, so the files that define them are free to move.
for _estimator in [
    CRFClassifier,
    CRFClassifierCV,
    ConditionalBoltzmannMachine,
    Graph,
    GraphCRFClassifier,
    HMMClassifier,
    HiddenCRFClassifier,
    MEMMClassifier,
]:
    _estimator.__module__ = __name__
