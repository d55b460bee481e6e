"""The side of the features that scikit-learn sees, and the base that its transformers share."""

from typing import Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags


class TokenTransformer(TransformerMixin, BaseEstimator):
    """A transformer that takes sequences of tokens, and returns them with other tokens."""

    _takes_words = False  # or else rows of features

    def __init_subclass__(cls, **keywords: object) -> None:
        # Otherwise scikit-learn would turn the list of sequences into one DataFrame.
        super().__init_subclass__(**keywords | {"auto_wrap_output_keys": None})

    def set_output(self, *, transform: str | None = None) -> Self:
        """Accept the setting of a ``Pipeline``. The output stays the same, whatever it is."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = not self._takes_words
        tags.input_tags.string = self._takes_words
        tags.transformer_tags.preserves_dtype = []
        return tags
