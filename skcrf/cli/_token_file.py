"""A labelled file of tokens in any format, as ``train`` and ``evaluate`` see it."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import NamedTuple

from skcrf._data.tags import StrayLabelError, are_span_tags
from skcrf._utils.files import Text
from skcrf.datasets._readers import TextLabel

Tokens = Sequence[Sequence[Collection[str]]]  # A token is a word, its columns, or its attributes.
Labels = Sequence[Sequence[TextLabel]]


class FileLayout(NamedTuple):
    """Where a file has its label and its token. A saved model keeps that of its training file."""

    label: int | str | list[str] | None = None  # Several columns of CoNLL-U may be joined.
    columns: list[int] | list[str] | None = None  # None for the default ones
    width: int | None = None  # the number of columns in CoNLL, and of the token's keys in records

    @property
    def is_of_records(self) -> bool:
        return isinstance(self.label, str) and bool(self.columns and self.width)

    def names(self, default: str) -> list[str]:
        """Return the token's columns in a format that names them."""
        return list(map(str, self.columns or [default]))


class TokenFile(NamedTuple):
    text: Text
    numbers: list[int]  # of each token's line
    X: Tokens
    y: Labels
    layout: FileLayout = FileLayout()

    def words(self) -> list[list[str]]:
        """Return what to show of each token: the word, or else its first attribute."""
        return [
            [token if isinstance(token, str) else next(iter(token), "") for token in x]
            for x in self.X
        ]

    def has_span_tags(self, known: Sequence[str] = ()) -> bool:
        """Whether its labels and a model's `known` ones are span tags. A stray one is an error."""
        if isinstance(self.layout.label, list):
            return False  # Joined labels are plain, even if they start with a tag.
        try:
            return are_span_tags(set().union(*self.y, known))
        except StrayLabelError as error:
            advice = (
                f" The model has the labels {known!r:.100}. If those of {self.text.name} are of "
                "another kind, use another model, or another --label."
                if known
                else ""
            )
            for number, label in zip(self.numbers, chain(*self.y), strict=True):
                if label == error.label:
                    raise self.text.error(number, f"{error}{advice}") from None
            raise ValueError(f"The model's label {error.label!r} is no span tag.{advice}") from None


def check_some_tokens(text: Text, numbers: list[int]) -> None:
    if not numbers and not text.n_before:
        raise ValueError(f"{text.name} has no tokens.")
