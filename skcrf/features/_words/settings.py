"""The check of the featurizer's parameters, as the user gives them or as a file holds them."""

from collections.abc import Mapping

from skcrf._saving.state import checked_part
from skcrf._utils.checks import FLAG, check, is_integer
from skcrf.features._words.gazetteer import read_gazetteers
from skcrf.features._words.templates import Settings

_LARGEST_SIZE = 32  # far beyond any use, and the number of keys grows with its square


def checked_settings(values: Mapping[str, object], *, is_saved: bool = False) -> Settings:
    """Return the parameters as plain data."""

    def size(name: str, low: int = 0) -> int:
        value = values[name]
        if not (is_integer(value) and low <= value <= _LARGEST_SIZE):
            raise ValueError(
                f"{name} must be an integer from {low} to {_LARGEST_SIZE}, found {value!r:.80}."
            )
        return int(value)

    def flag(name: str) -> bool:
        check(name, values[name], FLAG)
        return bool(values[name])

    if is_saved:  # `Gazetteers` checks the arrays.
        saved = checked_part(values, "gazetteers")
        gazetteers = {name: checked_part(saved, name) for name in saved}
    else:
        gazetteers = read_gazetteers(values["gazetteers"], flag("match_case"))
    return Settings(
        window=size("window"),
        bag=size("bag"),
        prefixes=size("prefixes"),
        suffixes=size("suffixes"),
        shapes=flag("shapes"),
        word_ngrams=size("word_ngrams", low=1),
        column_ngrams=size("column_ngrams"),
        match_case=flag("match_case"),
        gazetteers=gazetteers,
        same_split=flag("same_split"),
        all_matches=flag("all_matches"),
    )
