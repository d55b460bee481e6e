"""Inference on plain score arrays: no features, no weights, no scikit-learn."""

from . import chain

__all__ = ["chain"]
