"""Generated data: small tasks that need no download, and that tell kinds of model apart."""

from collections.abc import Sequence
from itertools import accumulate
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from skcrf._data.spans import spans_to_tags, tags_to_spans
from skcrf._utils.checks import Rule, check, integer_from, is_number
from skcrf._utils.typing import Floats, Ints, Label, Seed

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
_SHARE = Rule(lambda value: is_number(value) and 0 <= value <= 1, "a number from 0 to 1")


def make_addresses(
    n_samples: int = 1000, *, random_state: Seed = None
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
    check("n_samples", n_samples, integer_from(0))
    writer = _AddressWriter(check_random_state(random_state))
    addresses = [writer.address() for _ in range(n_samples)]
    return [tokens for tokens, _ in addresses], [tags for _, tags in addresses]


def make_address_texts(
    n_samples: int = 1000, *, random_state: Seed = None
) -> tuple[list[str], list[list[tuple[int, int, Label]]]]:
    """Generate the addresses of `make_addresses` as raw strings, for a `SpanTagger`.

    Parameters
    ----------
    n_samples, random_state
        As in `make_addresses`.

    Returns
    -------
    texts : list of n_samples str
    spans : list of n_samples lists of (start, stop, type)
        The fields, each of which is ``text[start:stop]``.
    """
    texts = []
    spans = []
    for tokens, tags in zip(*make_addresses(n_samples, random_state=random_state), strict=True):
        # As people write it, a comma has no space before it.
        pieces = [tokens[0], *(token if token == "," else f" {token}" for token in tokens[1:])]
        stops = list(accumulate(map(len, pieces)))
        fields = tags_to_spans(tags)
        texts.append("".join(pieces))
        spans.append([(stops[a] - len(tokens[a]), stops[b - 1], kind) for a, b, kind in fields])
    return texts, spans


class _AddressWriter:
    """Draws addresses. Seeded data must stay the same, and so must the order of the draws."""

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
        if recase := self.pick([None, None, None, None, str.lower, str.upper]):
            tokens = list(map(recase, tokens))
        return tokens, spans_to_tags(spans, len(tokens))

    def lines(self) -> list[list[Field]]:
        """Return the fields, in groups that a comma may separate. A group may be empty."""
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
        a, b, c, d = (self.pick("ABDEGHLNPRSTW") for _ in range(4))  # as in "AB12 3DE"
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


def make_label_bias(
    n_samples: int = 2000, *, rib_share: float = 0.5, random_state: Seed = None
) -> tuple[list[list[dict[str, str]]], list[list[str]]]:
    """Generate noisy spellings of "rib" and "rob", the label bias task of Lafferty et al. (2001).

    Each state shows its own letter with probability 29/32, and each of the other three with 1/32.
    The two words start in different states, which only the second letter tells apart.

    Parameters
    ----------
    n_samples : int, default=2000
    rib_share : float, default=0.5
        The probability that a word is "rib".
    random_state : int, RandomState or None, default=None

    Returns
    -------
    X : list of n_samples lists of three dicts
        Such as ``{"symbol": "r"}``.
    y : list of n_samples lists of three str
        ``["r1", "i", "b"]`` or ``["r2", "o", "b"]``.
    """
    check("n_samples", n_samples, integer_from(0))
    check("rib_share", rib_share, _SHARE)
    symbols = "riob"
    states = {"rib": ["r1", "i", "b"], "rob": ["r2", "o", "b"]}
    rng = check_random_state(random_state)
    words = np.where(rng.random_sample(n_samples) < rib_share, "rib", "rob").tolist()
    # Each letter moves this many places on among the symbols, so 0 leaves it as it is.
    shifts = rng.choice(4, size=(n_samples, 3), p=np.array([29, 1, 1, 1]) / 32)
    X = [
        [
            {"symbol": symbols[(symbols.index(letter) + shift) % 4]}
            for letter, shift in zip(word, word_shifts, strict=True)
        ]
        for word, word_shifts in zip(words, shifts, strict=True)
    ]
    return X, [list(states[word]) for word in words]


def make_gestures(
    n_samples: int = 200, *, random_state: Seed = None
) -> tuple[list[Floats], NDArray[np.str_]]:
    """Generate noisy circles, in which only the order of the points tells the classes apart.

    Each goes once around the origin from a random angle, so neither its set of points nor any one
    point says which way it turns.

    Parameters
    ----------
    n_samples : int, default=200
    random_state : int, RandomState or None, default=None

    Returns
    -------
    X : list of n_samples ndarrays of shape (length, 2)
        They have 8 to 16 points.
    y : ndarray of shape (n_samples,)
        ``"clockwise"`` or ``"anticlockwise"``.
    """
    check("n_samples", n_samples, integer_from(0))
    rng = check_random_state(random_state)
    turns = rng.choice([-1, 1], size=n_samples)
    X = []
    for turn in turns:
        length = rng.randint(8, 17)
        angles = 2 * np.pi * (rng.random_sample() + turn * np.arange(length) / length)
        X.append(rng.normal(np.c_[np.cos(angles), np.sin(angles)], scale=0.3))
    return X, np.where(turns < 0, "clockwise", "anticlockwise")


def make_shifted_images(
    n_samples: int = 1000, *, size: int = 5, random_state: Seed = None
) -> tuple[Ints, Ints, Ints]:
    """Generate random binary images, and each one moved by a pixel in a random direction.

    Parameters
    ----------
    n_samples : int, default=1000
    size : int, default=5
        The height and width, at least 3. What leaves at one edge comes back at the opposite one.
    random_state : int or RandomState, default=None

    Returns
    -------
    X, Y : ndarray of shape (n_samples, size * size)
        The images before and after, row by row. Each pixel is 1 with probability 0.3.
    directions : ndarray of shape (n_samples,)
        0 for up, 1 for down, 2 for left and 3 for right.
    """
    check("n_samples", n_samples, integer_from(1))
    check("size", size, integer_from(3))
    rng = check_random_state(random_state)
    images = (rng.random_sample((n_samples, size, size)) < 0.3).astype(np.int64)
    steps = ((-1, 0), (1, 0), (0, -1), (0, 1))
    directions = rng.randint(len(steps), size=n_samples)
    moved = np.stack([np.roll(images, step, axis=(1, 2)) for step in steps])
    chosen = moved[directions, np.arange(n_samples)]
    return images.reshape(n_samples, -1), chosen.reshape(n_samples, -1), directions
