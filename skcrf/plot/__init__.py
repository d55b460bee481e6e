"""Pictures of a fitted model. Drawing them needs matplotlib: ``pip install "skcrf[plot]"``."""

from ._heatmaps import MarginalsDisplay, TransitionMatrixDisplay
from ._regularization import RegularizationPathDisplay
from ._top_features import TopFeaturesDisplay

__all__ = [
    "MarginalsDisplay",
    "RegularizationPathDisplay",
    "TopFeaturesDisplay",
    "TransitionMatrixDisplay",
]
