"""Generated postal addresses: a small tagging task that needs no download."""

from collections.abc import Sequence
from numbers import Integral
from typing import TypeVar

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from skcrf._spans import spans_to_tags

# Streets, towns and buildings draw on the same words, so a word alone does not give its label.
_STEMS = (
    "Ash|Birch|Bridge|Brook|Castle|Cedar|Clay|Elm|Fair|Fern|Fox|Glen|Green|Hazel|Heath|Iron|Lake|"
    "Maple|Marsh|Mill|Moss|Oak|Pine|Red|River|Rock|Rose|Sand|Silver|Spring|Stone|Willow"
)
_ENDINGS = "bury|dale|field|ford|gate|haven|mouth|side|ton|view|ville|wood"
_LANDMARKS = "Bay|Court|Cross|Gardens|Green|Grove|Heights|Hill|Park|Point|Springs|Valley"
_DIRECTIONS = "North|South|East|West|N|S|E|W|New|Old|Upper|Lower"
_STREET_KINDS = "Street|St|Road|Rd|Avenue|Ave|Lane|Ln|Drive|Dr|Way|Court|CT|Grove|Hill|Park"
_BUILDING_KINDS = "House|Tower|Hall|Mill|Court|Heights|Park|Point"
_UNIT_KINDS = "Apt|Flat|Suite|Unit|Floor|FL|#"
_ORDINALS = "1st|2nd|3rd|4th|5th|7th|9th|12th|21st|42nd"
_REGIONS = "CA|CT|FL|NY|OR|TX|WA|Ohio|Oregon|Vermont|New York|New Mexico|North Dakota|Rhode Island"

Field = tuple[str, list[str]]  # its type, and its tokens
T = TypeVar("T")


def make_addresses(
    n_samples: int = 1000, *, random_state: int | np.random.RandomState | None = None
) -> tuple[list[list[str]], list[list[str]]]:
    """Generate made-up postal addresses, with their fields tagged.

    Fields come in several orders, may be missing, are not always set off by commas, and share
    their words. Context settles most tokens, and some addresses are truly ambiguous.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of addresses.
    random_state : int, RandomState or None, default=None
        Pass an int to get the same addresses each time.

    Returns
    -------
    X : list of n_samples lists of str
        The tokens.
    y : list of n_samples lists of str
        BIO tags of the types BUILDING, CITY, NUMBER, POSTCODE, REGION, STREET and UNIT.
        Commas are ``"O"``.
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=0)
    writer = _AddressWriter(check_random_state(random_state))
    addresses = [writer.address() for _ in range(n_samples)]
    return [tokens for tokens, _ in addresses], [tags for _, tags in addresses]


class _AddressWriter:
    def __init__(self, rng: np.random.RandomState) -> None:
        self.rng = rng

    def address(self) -> tuple[list[str], list[str]]:
        comma_rate = self.pick([0.0, 0.6, 1.0])
        tokens: list[str] = []
        spans = []
        for line in filter(None, self.lines()):
            if tokens and self.chance(comma_rate):
                tokens.append(",")
            for kind, words in line:
                spans.append((len(tokens), len(tokens) + len(words), kind))
                tokens += words
        recase = self.pick([None, None, None, None, str.lower, str.upper])
        return list(map(recase, tokens)) if recase else tokens, spans_to_tags(spans, len(tokens))

    def lines(self) -> list[list[Field]]:
        building = self.maybe(0.2, ("BUILDING", self.name() + self.words(_BUILDING_KINDS)))
        unit = self.maybe(0.3, ("UNIT", self.unit()))
        number = self.maybe(0.85, ("NUMBER", [self.number()]))
        street = [("STREET", self.street())]
        city = [("CITY", self.city())]
        region = self.maybe(0.6, ("REGION", self.words(_REGIONS)))
        postcode = self.maybe(0.75, ("POSTCODE", self.postcode()))
        if self.chance(0.2):
            return [building, street + number, unit, postcode + city, region]
        if self.chance(0.4):
            return [unit, building, number + street, city, region, postcode]
        return [building, number + street, unit, city, region + postcode]

    def name(self) -> list[str]:
        return [self.words(_STEMS)[0] + "".join(self.words(_ENDINGS, 0.5))]

    def street(self) -> list[str]:
        name = self.words(_ORDINALS, 0.12) or self.name() + self.words(_LANDMARKS, 0.15)
        kind = self.words(_STREET_KINDS, 0.9)
        return self.words(_DIRECTIONS, 0.2) + name + kind + self.words(_DIRECTIONS, 0.05)

    def city(self) -> list[str]:
        return self.words(_DIRECTIONS, 0.15) + self.name() + self.words(_LANDMARKS, 0.3)

    def unit(self) -> list[str]:
        if self.chance(0.15):
            return [*self.words(_ORDINALS), "Floor"]
        return [*self.words(_UNIT_KINDS, 0.85), self.number()]

    def number(self) -> str:
        return str(int(10 ** self.rng.uniform(0, 4.2))) + "".join(self.words("A|B|C", 0.1))

    def postcode(self) -> list[str]:
        if self.chance(0.75):
            return [str(self.rng.randint(1000, 100_000))]
        a, b, c, d = (self.pick("ABDEGHLNPRSTW") for _ in range(4))
        return [f"{a}{b}{self.rng.randint(1, 30)}", f"{self.rng.randint(10)}{c}{d}"]

    def words(self, choices: str, probability: float = 1.0) -> list[str]:
        """Return the words of one of the choices, or with the remaining probability none."""
        return self.pick(choices.split("|")).split() if self.chance(probability) else []

    def maybe(self, probability: float, field: Field) -> list[Field]:
        return [field] if self.chance(probability) else []

    def chance(self, probability: float) -> bool:
        return self.rng.random_sample() < probability

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.rng.randint(len(choices))]
