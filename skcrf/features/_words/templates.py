"""Which features a token gets, and how they are made. Saved models depend on every detail here.

A word has *attributes*, such as its shape. A *template* is a tuple of (attribute, offset) pairs,
and its value at a token is those attributes of the tokens around it, joined. `_plan.pyx` finds
the attributes.
"""

import unicodedata
from typing import NamedTuple

from skcrf._utils.typing import State
from skcrf._utils.unicode import normalized

PADDING = "<pad>"
SEPARATOR = "|"

_SKIN_TONES = range(0x1F3FB, 0x1F400)
_CLASS_OF_CATEGORY = {
    **dict.fromkeys(["Lu", "Lt"], "X"),
    "Ll": "x",
    **dict.fromkeys(["Nd", "Nl", "No"], "0"),
    "Sc": "$",
    "So": "☺",
    # Marks and joiners belong to the character before them.
    **dict.fromkeys(["Mn", "Mc", "Me", "Cf"], ""),
}
# In Japanese, a change of script says what a change of case says elsewhere. The long vowel
# mark has both kana in its name, and mostly follows katakana, which therefore comes first.
_CLASS_OF_SCRIPT = {"CJK": "漢", "IDEOGRAPHIC": "漢", "KATAKANA": "ア", "HIRAGANA": "あ"}

Template = tuple[tuple[str, int], ...]


class Settings(NamedTuple):
    """The featurizer's checked parameters, as plain data."""

    window: int
    bag: int
    prefixes: int
    suffixes: int
    shapes: bool
    word_ngrams: int
    column_ngrams: int
    match_case: bool
    gazetteers: dict[str, State]  # the arrays that `_utils/spelling.py` describes
    same_split: bool  # whether an entry's words must be the very tokens, as in format 1
    all_matches: bool  # whether gazetteers give more than their tags, as they do since format 3


def templates(settings: Settings, n_columns: int) -> list[Template]:
    """List the templates, in the order of a token's keys."""
    window = settings.window
    near = min(window, 1)  # the reach of the templates that see only the neighbours
    result: list[Template] = [(("word", 0),)]
    result += [((f"prefix{n}", 0),) for n in range(1, settings.prefixes + 1)]
    result += [((f"suffix{n}", 0),) for n in range(1, settings.suffixes + 1)]
    result += _ngrams("lower", 1, window)
    for n in range(2, settings.word_ngrams + 1):
        result += _ngrams("lower", n, min(window, n - 1))  # those that hold the token
    if settings.suffixes:
        result += _ngrams(f"suffix{min(settings.suffixes, 3)}", 1, near)
    if settings.shapes:
        result += [(("pattern", 0),), *_ngrams("shape", 1, window), *_ngrams("shape", 3, near)]
    for column in range(1, n_columns):
        for n in range(1, settings.column_ngrams + 1):
            result += _ngrams(f"column{column}", n, window)
        if settings.column_ngrams and settings.word_ngrams > 1:
            result.append((("lower", 0), (f"column{column}", 0)))
            result += _pairs_with_words(f"column{column}", near)
    if settings.suffixes and settings.word_ngrams > 1:
        result += _pairs_with_words(f"suffix{min(settings.suffixes, 2)}", near)
    if settings.shapes and settings.word_ngrams > 1:
        result += _pairs_with_words("shape", near) + _ngrams("shape", 2, near)
    for name in settings.gazetteers:
        tag, *lengths = gazetteer_attributes(name)
        result += _ngrams(tag, 1, near)
        if settings.all_matches:
            parts = tuple((length, 0) for length in lengths)
            result += [*((part,) for part in parts), parts]  # each alone, and all together
    return list(dict.fromkeys(result))


def _ngrams(attribute: str, n: int, reach: int) -> list[Template]:
    """List the runs of `n` tokens that lie within `reach` of the token."""
    return [
        tuple((attribute, offset) for offset in range(start, start + n))
        for start in range(-reach, reach - n + 2)
    ]


def _pairs_with_words(attribute: str, reach: int) -> list[Template]:
    """List the adjacent pairs within `reach` that take one token's word and the other's value."""
    return [
        ((first, start), (second, start + 1))
        for start in range(-reach, reach)
        for first, second in (("lower", attribute), (attribute, "lower"))
    ]


def key_of(template: Template) -> str:
    """Name a template, as in ``lower[-1]|lower``."""
    return SEPARATOR.join(f"{name}[{offset:+}]" if offset else name for name, offset in template)


def escaped(text: str) -> str:
    """Keep text apart from the padding and from the separator, without merging any two texts."""
    if text == PADDING:
        return "\\" + text
    return text.replace("\\", "\\\\").replace(SEPARATOR, "\\" + SEPARATOR)


def bags(settings: Settings) -> dict[str, Template]:
    """List the keys whose value is the distinct ones among their parts, without padding."""
    size = settings.bag
    offsets = {"before": range(-size, 0), "after": range(1, size + 1)} if size else {}
    return {key: tuple(("lower", offset) for offset in own) for key, own in offsets.items()}


def word_attributes(settings: Settings) -> list[str]:
    """Name the attributes of a word, in the order in which `Plan.describe` gives them."""
    return [
        *("word", "lower", "shape", "pattern"),
        *(f"prefix{n}" for n in range(1, settings.prefixes + 1)),
        *(f"suffix{n}" for n in range(1, settings.suffixes + 1)),
    ]


def gazetteer_attributes(name: str) -> list[str]:
    """Name a token's tag, and the lengths of the longest matches from it, up to it and over it."""
    return [f"{kind}({name})" for kind in ("in", "starts", "ends", "inside")]


def composed(word: str) -> str:
    """Give one form to the ways in which Unicode can write the same letters."""
    return normalized("NFC", word)


def folded(word: str) -> str:
    """Remove the case."""
    return word.lower() if word.isascii() else composed(composed(word).casefold())


def class_of(character: str) -> str:
    """Return what stands for a character in a shape."""
    category = unicodedata.category(character)
    if category in ("Lo", "Lm"):  # a letter without case
        name = unicodedata.name(character, "")
        return next((kind for script, kind in _CLASS_OF_SCRIPT.items() if script in name), "a")
    if ord(character) in _SKIN_TONES:
        return ""
    return _CLASS_OF_CATEGORY.get(category, character)
