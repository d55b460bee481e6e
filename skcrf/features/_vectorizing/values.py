"""What a token may hold: rare forms are turned into plain builtins here, or refused."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from numbers import Real
from typing import Self, TypeGuard, TypeVar

import numpy as np

from skcrf._data.ragged import wrapping_advice
from skcrf._utils.typing import Floats, Ints, Mask

# The *kinds* of a node of the name tree. Saved models hold these numbers, so they never change.
# A key has a bit for each kind of value that it has held.
NUMBER = 1
STRING = 2  # or a collection of strings
NESTED = 4  # a dict
VECTOR = 8
KINDS = NUMBER | STRING | NESTED | VECTOR
COLUMN = 16  # a key that was a column of a DataFrame
VALUE = 32  # no key, but a string value

# What a note in a batch says of a token and a key. Saved batches hold these numbers.
ZERO = 0  # the token has the key, with 0 or a vector of zeros
FILLED = 1  # the token lacks this reading, and the batch holds its mean
UNSEEN = 2  # the token has a feature that the vocabulary lacks; the key is the root

MAX_DEPTH = 32

Key = TypeVar("Key")

IMPUTE = (
    "If it stands for a missing value, put skcrf.features.PerToken(SimpleImputer()) first in a "
    "Pipeline, after any TokenFeaturizer. With a TableClassifier, that Pipeline is its estimator."
)
FEATURIZE = "Put TokenFeaturizer first, or if X is a single sequence, wrap it in a list: [X]."

_KEY_KINDS = {NUMBER: "numbers", STRING: "strings", NESTED: "dicts", VECTOR: "vectors"}
_TOKEN_KINDS = {STRING: "lists of strings", NESTED: "dicts"}


class BadInput(Exception):
    """A fault in X. Each caller that it passes adds the subscripts that it knows of the place."""

    def __init__(self, error: type[Exception], problem: str, *place: object) -> None:
        self.error = error
        self.problem = problem  # the rest of a sentence that starts with the place
        self.place = place

    def within(self, *outer: object) -> Self:
        """Put these subscripts before those that the place has so far."""
        self.place = outer + self.place
        return self

    def located(self) -> Exception:
        """Return the error for the user."""
        subscripts = "".join(f"[{step!r}]" for step in self.place)
        return self.error(f"X{subscripts} {self.problem}")


def is_conflict(node: int | Ints, found: int | Ints, trained: int | Ints) -> bool | Mask:
    """Return whether a kind of value that is new to a node is a mistake, not an unseen feature.

    Strings where there were only numbers are a mistake, and so is the reverse. So is any new kind
    of token, which is node 0.
    """
    trained = trained & KINDS
    is_new_string = (trained == NUMBER) & (found & STRING > 0)
    is_new_number = (trained == STRING) & (found & NUMBER > 0)
    is_new_token = (node == 0) & (trained > 0) & (found & KINDS & ~trained > 0)
    return is_new_string | is_new_number | is_new_token


def kind_conflict(path: tuple[str, ...], found: int, trained: int) -> str:
    """Say that the key at `path`, or with an empty path the token, has changed its kind."""
    words = _KEY_KINDS if path else _TOKEN_KINDS
    now = " and ".join(words[kind] for kind in words if kind & found)
    then = " and ".join(words[kind] for kind in words if kind & trained)
    subject = f"the key {':'.join(path)!r} holds" if path else "the tokens are"
    return (
        f"{subject} {now} here, but only {then} in training. Convert them to {then}, written "
        "exactly as in training."
    )


def other_form(found: str, trained: str) -> BadInput:
    return BadInput(
        TypeError, f"is {found}, but training had {trained}. Give all sequences in that form."
    )


def other_width(found: int, trained: int) -> BadInput:
    return BadInput(
        ValueError,
        f"has width {found}, but training had width {trained}. Give them all that width.",
    )


def too_deep() -> BadInput:
    return BadInput(
        ValueError, f"is a dict nested more than {MAX_DEPTH} deep, or cyclic. Flatten it."
    )


def is_real(value: object) -> TypeGuard[float]:
    """Return whether a value is a real number, which may be a bool, NaN or infinite."""
    return isinstance(value, Real | np.bool_) and not isinstance(value, np.timedelta64)


def is_missing(value: object) -> bool:
    """Return whether a value is None, NaN or the NA of pandas."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ == "NAType"


def is_gap(value: object) -> bool:
    """Return whether a dict's value is missing, or is a vector whose every number is."""
    if is_plain_row(value):
        return len(value) > 0 and all(map(is_missing, value))
    return is_missing(value)


def is_plain_row(value: object) -> TypeGuard[Sequence[object]]:
    """Return whether a value is a list, a tuple or a NumPy array with one axis."""
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def is_row(value: object) -> TypeGuard[Sequence[object]]:
    """Return whether a value is a list, a tuple or an array with one axis."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1


def check_key(key: object) -> None:
    """Refuse a key that is not text, or that could stand in one dict beside the same text."""
    if not _is_text(key):
        raise BadInput(
            TypeError,
            f"has a key of type {type(key).__name__}. Keys must be str: use str(key), or for bytes "
            "key.decode().",
        )
    text = str.__str__(key)  # A subclass may change what str(key) gives, but not this.
    if key != text or hash(key) != hash(text):
        raise BadInput(TypeError, "has a key that is not equal to its own text. Use a plain str.")


def plain_token(token: object) -> dict[object, object] | list[str]:
    """Return a token as a dict or as a list of strings."""
    if isinstance(token, Mapping):
        return dict(token.items())
    if isinstance(token, str):
        raise BadInput(
            TypeError,
            f"is the raw string {token[:40]!r}, where a token's features belong. {FEATURIZE}",
        )
    if is_real(token):
        raise BadInput(
            TypeError,
            f"is a number, where a token's features belong. {wrapping_advice()} If each token is "
            "one number, reshape each sequence to (length, 1), unless the numbers name categories: "
            "then give dicts such as {'id': '7'}.",
        )
    if isinstance(token, Set) or is_plain_row(token):
        return _strings(token, "A token that is a list holds only strings; put numbers in a dict.")
    found = type(token).__name__
    raise BadInput(TypeError, f"is of type {found}. A token is a dict or a list of strings.")


def plain_value(value: object) -> float | str | dict[object, object] | list[str] | Floats:
    """Return a dict's value as a finite float, a str, a dict, a list of strings or a vector."""
    if isinstance(value, np.ndarray):
        _refuse_masked(value)
        if value.ndim == 0 and value.dtype.kind in "biufU":  # a number or a string
            return plain_value(value.item())
        if value.ndim != 1:
            raise BadInput(
                ValueError, f"is an array of shape {value.shape}. Make it 1-D with np.ravel."
            )
        if value.dtype.kind not in "OUT" and len(value):  # neither objects nor strings
            return finite_array(value.copy())
        value = value.tolist()
    if _is_text(value):
        return str.__str__(value)
    if is_real(value):
        return _finite_number(value)
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, list | tuple) and len(value) and is_real(value[0]):
        return finite_vector(value)
    if isinstance(value, list | tuple | Set):
        return _strings(value, "Use a collection of strings, or a list or an array of numbers.")
    if type(value).__name__ == "NAType":
        raise BadInput(TypeError, f"is of type NAType. {IMPUTE}")
    raise BadInput(
        TypeError,
        f"is of type {type(value).__name__}. Convert it to a str, a number, a bool, None, a dict, "
        "a list of strings or a vector.",
    )


def nested(leaves: Iterable[tuple[Sequence[Key], object]]) -> dict[Key, object]:
    """Return a token from its values and their paths of keys. Where two clash, the first stays."""
    token: dict[Key, object] = {}
    for (*keys, last), value in leaves:
        inner: object = token
        for key in keys:
            inner = inner.setdefault(key, {}) if isinstance(inner, dict) else inner
        if isinstance(inner, dict):
            inner.setdefault(last, value)
    return token


def finite_vector(numbers: Collection[object], *, takes_gaps: bool = False) -> Floats:
    """Return a list, a tuple or a 1-D array of numbers as an array, which may be a view.

    If it `takes_gaps`, a missing number comes back as NaN.
    """
    if isinstance(numbers, np.ndarray) and numbers.dtype != object:
        return finite_array(numbers, takes_gaps=takes_gaps)
    if set(map(type, numbers)) == {float}:  # The usual list needs no loop in Python.
        return finite_array(np.array(numbers, np.float64), takes_gaps=takes_gaps)
    vector = np.empty(len(numbers))
    for position, number in enumerate(numbers):
        if takes_gaps and is_missing(number):
            vector[position] = np.nan
        elif is_real(number):
            vector[position] = _finite_number(number, position)
        else:
            found = type(number).__name__
            raise BadInput(
                TypeError,
                f"is of type {found}, in a vector. Use only numbers, and NaN for a missing one.",
                position,
            )
    return vector


def finite_array(array: np.ndarray, *, takes_gaps: bool = False) -> Floats:
    """Return a numeric array as C-ordered float64, or float32 if it is that. It may be a view."""
    check_dtype(array.dtype)
    _refuse_masked(array)
    if array.itemsize > 8:  # A long double that is too large becomes infinite, and is refused.
        with np.errstate(over="ignore"):
            array = array.astype(np.float64)
    floats = np.asarray(array, dtype="f4" if array.dtype == np.float32 else "f8", order="C")
    if array.dtype.kind == "f":
        is_bad = is_refused(floats, takes_gaps)
        if is_bad.any():
            raise not_finite(floats[is_bad][0], *np.argwhere(is_bad)[0].tolist())
    return floats


def is_refused(numbers: Floats, takes_gaps: bool) -> Mask:
    """Return which numbers are infinite, or are NaN where that cannot stand for a missing one."""
    return np.isinf(numbers) if takes_gaps else ~np.isfinite(numbers)


def check_dtype(dtype: np.dtype) -> None:
    if dtype.kind not in "biuf":
        raise BadInput(
            TypeError, f"is an array of {dtype}. Convert it to real numbers, or its text to str."
        )


def not_finite(number: float, *place: int | str) -> BadInput:
    if math.isnan(number):
        return BadInput(ValueError, f"is NaN, but features must be finite. {IMPUTE}", *place)
    return BadInput(
        ValueError,
        "is infinite, or too large for a float. Clip it to the range of the other values.",
        *place,
    )


def _finite_number(value: float, *place: int) -> float:
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not math.isfinite(number):
        raise not_finite(number, *place)
    return number


def _refuse_masked(array: np.ndarray) -> None:
    if isinstance(array, np.ma.MaskedArray) and np.ma.is_masked(array):
        raise BadInput(
            ValueError, "has masked entries. Make them NaN, with astype(float).filled(np.nan)."
        )


def _is_text(value: object) -> TypeGuard[str]:
    return issubclass(type(value), str)  # Unlike isinstance, this is not misled by a proxy.


def _strings(items: Iterable[object], fix: str) -> list[str]:
    strings = []
    for item in items:
        if not _is_text(item):
            raise BadInput(TypeError, f"holds an item of type {type(item).__name__}. {fix}")
        strings.append(item)
    # The order of a set changes from one process to the next.
    return sorted(map(str.__str__, strings)) if isinstance(items, Set) else strings
