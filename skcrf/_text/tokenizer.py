"""Splitting texts into tokens, which keep their offsets."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from skcrf._data.ragged import is_ordered
from skcrf._text._tokens import cut_out, default_tokens
from skcrf._text.characters import kinds_of
from skcrf._utils.checks import Rule, is_integer

Offsets: TypeAlias = tuple[int, int]
UsersTokenizer: TypeAlias = str | re.Pattern[str] | Callable[[str], Iterable[Offsets]]
Tokenizer: TypeAlias = UsersTokenizer | None


def _is_tokenizer(value: object) -> bool:
    if not isinstance(value, str | re.Pattern):
        return value is None or callable(value)
    try:
        return isinstance(re.compile(value).pattern, str)
    except re.error:
        return False


TOKENIZER = Rule(
    _is_tokenizer, "None, a valid regular expression, or a function that gives (start, stop) pairs"
)


class TokenizedText(NamedTuple):
    """A text, and where each token starts and stops. Tokens are in order and do not overlap."""

    text: str
    starts: list[int]
    stops: list[int]

    @property
    def offsets(self) -> list[Offsets]:
        return list(zip(self.starts, self.stops, strict=True))

    @property
    def words(self) -> list[str]:
        return cut_out(*self)

    def touched(self, start: int, stop: int) -> range:
        """Return the tokens that have a character in ``text[start:stop]``."""
        return range(bisect_right(self.stops, start), bisect_left(self.starts, stop))


def read_texts(texts: Iterable[object]) -> list[str]:
    """Return the texts as a list of plain strings."""
    if isinstance(texts, str):
        raise TypeError("texts is one string, where a list belongs. Wrap it in a list: [text].")
    if getattr(texts, "ndim", 1) != 1 or not is_ordered(texts):
        raise TypeError(
            f"texts must be a list of strings, or one column of a table; found {texts!r:.80}."
        )
    found = []
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            advice = "Decode bytes, and give a missing text as ''."
            if is_ordered(text):
                advice = "For lists of words, use a Pipeline of TokenFeaturizer and CRFClassifier."
            raise TypeError(f"texts[{index}] must be a string, found {text!r:.80}. {advice}")
        found.append(str.__str__(text))  # This turns a subclass, such as NumPy's, into a str.
    return found


def trimmed(text: str, start: int, stop: int) -> Offsets:
    """Move the offsets past the blanks at their edges. If all is blank they become equal."""
    while start < stop and kinds_of(text[start]) == "s":
        start += 1
    while start < stop and kinds_of(text[stop - 1]) == "s":
        stop -= 1
    return start, stop


def tokenize(texts: Iterable[object], tokenizer: Tokenizer = None) -> list[TokenizedText]:
    """Check the texts, and split each."""
    texts = read_texts(texts)
    if tokenizer is None:
        return [TokenizedText(text, *default_tokens(text)) for text in texts]
    return [_by_user(text, tokenizer, f"texts[{index}]") for index, text in enumerate(texts)]


def _by_user(text: str, tokenizer: UsersTokenizer, place: str) -> TokenizedText:
    """Split one text, which errors call `place`. Many tokenizers give blank tokens, which go."""
    if isinstance(tokenizer, str | re.Pattern):
        tokens: object = map(re.Match.span, re.finditer(tokenizer, text))
    else:
        tokens = tokenizer(text)
    advice = (
        "It must give the (start, stop) of each token, in characters and in order. For words "
        r"between blanks, pass the pattern r'\S+'."
    )
    if not is_ordered(tokens):
        raise TypeError(f"For {place} the tokenizer returned {tokens!r:.80}. {advice}")
    starts: list[int] = []
    stops: list[int] = []
    for token in tokens:
        pair = tuple(token) if is_ordered(token) else ()
        start, stop = pair if len(pair) == 2 else (None, None)
        if not (is_integer(start) and is_integer(stop)):
            raise TypeError(f"For {place} the tokenizer gave the token {token!r:.80}. {advice}")
        if not 0 <= start <= stop <= len(text):
            raise ValueError(
                f"For {place}, of {len(text)} characters, the tokenizer gave {pair}. {advice}"
            )
        start, stop = trimmed(text, int(start), int(stop))
        if start < stop:
            if stops and start < stops[-1]:
                raise ValueError(
                    f"For {place} the tokenizer gave {pair} after a token that stops at "
                    f"{stops[-1]}, but tokens may not overlap. {advice}"
                )
            starts.append(start)
            stops.append(stop)
    return TokenizedText(text, starts, stops)
