"""The payload of a model file: one line of JSON, followed by the bytes of its arrays.

JSON's own values stand for themselves. Any other is an object with one key, which says its kind:

=============================  ==============================================================
``part``                       an estimator: the name of its class, and its state
``array``, ``scalar``          NumPy's code for the type, and the shape; the bytes come later
``floats``                     an array as the bits of its distinct values, and places among them
``objects``                    an array of objects: its shape, and its items
``dict``                       pairs of a key and a value, so that a key need not be a string
``unread``                     the size of a payload of its own, which comes later as an array does
``tuple``, ``set``, and so on  the items, or the arguments that make the value
=============================  ==============================================================
"""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Real
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from skcrf._saving.state import FORMAT, FORMAT_KEY, check_version, damaged
from skcrf._utils.typing import State
from skcrf._utils.unread import Unread

Built = TypeVar("Built")

_DTYPE = re.compile(r"b1|[iu][1248]|f[248]|U[1-9][0-9]{0,7}")  # without the sign of the byte order
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_PATTERN_FLAGS = int(re.A | re.I | re.M | re.S | re.U | re.X)
_TWISTER_WORDS = 624  # the state of a RandomState, which is a Mersenne Twister
_FLOATS_WORTH_A_TABLE = 1024
_LAST_CODE_POINT = 0x10FFFF
# Only `fit` uses this parameter, and it may hold millions of strings, so `Tagger` never reads it.
_FOR_FIT_ONLY = "TokenFeaturizer", "gazetteers"


class SavedEstimator:
    """An estimator as a file holds it: the name of its class, and its state."""

    steps: Sequence[object]  # `Tagger` sets a Pipeline's, for `flat_steps` to find.

    def __init__(self, kind: str, state: State) -> None:
        self.kind = kind
        self.state = state

    def checked_steps(self, step_type: type) -> Sequence[object]:
        """Return the named steps of a Pipeline. Each is a `step_type`, or does nothing."""
        steps = self.state.get("steps")
        if not isinstance(steps, list | tuple):
            raise damaged("steps", "must be a list")
        for pair in steps:
            match pair:
                case [str(), None | str("passthrough")]:
                    pass
                case [str(), step] if isinstance(step, step_type):
                    pass
                case _:
                    raise damaged("steps", f"must be names and estimators, found {pair!r:.80}")
        return steps


def encode(model: object, as_saved: Callable[[object, str], SavedEstimator]) -> bytes:
    """Return the payload of a file.

    ``as_saved(value, place)`` takes or refuses each value that is not data. Its `place` is how an
    error names it, such as ``Pipeline.steps[0][1]``.
    """
    arrays: list[bytes] = []

    def items(values: Iterable[object], place: str) -> list[object]:
        return [node(value, f"{place}[{index}]") for index, value in enumerate(values)]

    def array(value: NDArray[np.generic]) -> object:
        """Return the JSON for an array, and add its bytes to `arrays`."""
        code = value.dtype.str[1:]
        if code[0] == "f" and value.size >= _FLOATS_WORTH_A_TABLE:
            # Features that occur together have equal weights, which lie too far apart for zlib.
            bits = value.view(value.dtype.str.replace("f", "u"))
            table, indices = np.unique(bits, return_inverse=True)
            if len(table) < 0.75 * value.size:
                places = indices.astype(np.uint32).reshape(value.shape)
                return {"floats": [array(table), array(places)]}
        # This has a row for each entry, and a column for each of its bytes.
        octets = np.ascontiguousarray(value, f"<{code}").reshape(-1, 1).view(np.uint8)
        # The high bytes of integers hardly vary, so they compress better side by side.
        arrays.append((octets.T if code[0] in "iu" else octets).tobytes())
        return {"array": [code, value.shape]}

    def node(value: object, place: str) -> object:
        """Return the JSON for any value."""
        is_plain = not hasattr(value, "mask")  # A masked array is like any other collection.
        match value:
            case np.ndarray() if is_plain and value.dtype == object:
                return {"objects": [value.shape, items(value.flat, place)]}
            case np.ndarray() if is_plain and _DTYPE.fullmatch(value.dtype.str[1:]):
                return array(value)
            case np.generic() if _DTYPE.fullmatch(np.array(value).dtype.str[1:]):
                return {"scalar": array(np.array(value))}
            case None | int() | str():  # JSON writes a subclass, such as an enum, as its value.
                return value
            case Real():
                return float(value) if math.isfinite(value) else {"float": str(float(value))}
            case tuple():
                return {"tuple": items(value, place)}
            case set() | frozenset():  # Sorted, so that one model always gives the same bytes.
                kind = "set" if isinstance(value, set) else "frozenset"
                return {kind: items(sorted(value, key=repr), place)}
            case range(start=start, stop=stop, step=step) if _is_short(range(start, stop, step)):
                return {"range": [start, stop, step]}
            case Mapping():
                pairs = value.items()
                return {"dict": [[node(k, place), node(v, f"{place}[{k!r}]")] for k, v in pairs]}
            case re.Pattern(pattern=str()):
                return {"pattern": [value.pattern, value.flags & _PATTERN_FLAGS]}
            case np.random.RandomState() if str(value) == "RandomState(MT19937)":
                _, *numbers = value.get_state()
                return {"random_state": items(numbers, place)}
            # A list, or what estimators read as one: a Series, the keys of a dict, and so on.
            case Collection() if getattr(value, "ndim", 1) == 1 and not isinstance(value, bytes):
                return items(value, place)
        saved = as_saved(value, place)
        state = {}
        for name, item in saved.state.items():
            first = len(arrays)
            state[name] = node(item, f"{place}.{name}")
            if (saved.kind, name) == _FOR_FIT_ONLY and item is not None:
                arrays[first:] = [_payload(state[name], arrays[first:])]
                state[name] = {"unread": len(arrays[first])}
        return {"part": [saved.kind, state]}

    document = {FORMAT_KEY: FORMAT, "model": node(model, type(model).__name__)}
    return _payload(document, arrays)


def _payload(document: object, arrays: list[bytes]) -> bytes:
    # With escapes, two lone surrogates in a row would come back as one character.
    line = json.dumps(document, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return b"".join([line.encode("utf-8", "surrogatepass"), b"\n", *arrays])


def _parsed(line: bytes | bytearray) -> object:
    return json.loads(line.decode("utf-8", "surrogatepass"))


def decode(payload: Iterator[bytes], build: Callable[[SavedEstimator], Built]) -> Built:
    """Undo `encode`, with `build` for each estimator, inner ones first. Trust nothing."""
    line = bytearray()
    for piece in payload:
        part, newline, unread = piece.partition(b"\n")
        line += part
        if newline:
            break
    else:
        raise ValueError("It holds something other than one model.")
    reader = _Reader(unread, payload, build)
    match _parsed(line):
        case {"skcrf_format": version, **rest}:
            check_version(version, "file")  # A later format may have laid the rest out anew.
            match rest:
                case {"model": {"part": [str(kind), dict(state)]}}:
                    model = build(reader.estimator(kind, state))
                    if not (reader.unread or any(payload)):
                        return model
    raise ValueError("It holds something other than one model.")


@contextmanager
def refusing_file(name: str) -> Iterator[None]:
    """Report whatever a file's content causes as a ValueError that names the file."""
    try:
        yield
    except (ValueError, TypeError, OverflowError, RecursionError, re.error) as error:
        raise ValueError(f"{name} cannot be loaded. {error!s:.500}") from error


class _Reader:
    """Rebuilds values. Each array uses up its bytes, so they never add up to more than there is."""

    def __init__(
        self, unread: bytes, later: Iterator[bytes], build: Callable[[SavedEstimator], object]
    ) -> None:
        self.unread = memoryview(unread)  # the rest of the payload's current piece
        self._later = later
        self._build = build

    def estimator(self, kind: str, state: State) -> SavedEstimator:
        return SavedEstimator(kind, {name: self.value(item) for name, item in state.items()})

    def value(self, node: object) -> object:
        match node:
            case list():
                return [self.value(item) for item in node]
            case None | int() | float() | str():
                return node
            case {"dict": list(pairs)}:
                return {self.value(key): self.value(item) for key, item in pairs}
            case {"part": [str(kind), dict(state)]}:
                return self._build(self.estimator(kind, state))
            case {"array": [str(code), list(shape)]} if _DTYPE.fullmatch(code):
                return self._array(code, shape)
            case {"scalar": {"array": [str(code), []]}} if _DTYPE.fullmatch(code):
                return self._array(code, [])[()]
            case {
                "floats": [
                    {"array": ["u2" | "u4" | "u8" as code, [n_distinct]]},
                    {"array": ["u4", list(shape)]},
                ]
            }:
                table = self._array(code, [n_distinct]).view(code.replace("u", "<f"))
                places = self._array("u4", shape)
                if (places < n_distinct).all():
                    return table[places]
                raise ValueError("It has an array of floats whose places are not in their table.")
            case {"objects": [list(shape), list(items)]} if _size(shape) == len(items):
                return np.fromiter(map(self.value, items), object, len(items)).reshape(shape)
            case {"unread": int(size)}:
                return Unread(partial(_read, self._array("u1", [size]), self._build))
            case {"float": "inf" | "-inf" | "nan" as word}:
                return float(word)
            case {"range": [int(start), int(stop), int(step)]}:
                numbers = range(start, stop, step)
                if _is_short(numbers):
                    return numbers
            case {"pattern": [str(pattern), int(flags)]} if not flags & ~_PATTERN_FLAGS:
                return re.compile(pattern, flags)
            case {"random_state": list(items)}:
                return _random_state(self.value(items))
            case dict() if len(node) == 1:
                [(kind, items)] = node.items()
                if kind in _COLLECTIONS and isinstance(items, list):
                    return _COLLECTIONS[kind](map(self.value, items))
        raise ValueError(f"It holds {node!r:.80}, which is no value that skcrf writes.")

    def _array(self, code: str, shape: list[int]) -> NDArray[np.generic]:
        """Take an array from the start of the unread bytes."""
        dtype = np.dtype(f"<{code}")
        n_bytes = _size(shape) * dtype.itemsize
        pieces = []
        while n_bytes > len(self.unread):
            pieces.append(self.unread)
            n_bytes -= len(self.unread)
            piece = next(self._later, None)
            if piece is None:
                raise ValueError(f"It has no room for an array of shape {shape}.")
            self.unread = memoryview(piece)
        octets: NDArray[np.uint8] = np.concatenate([*pieces, self.unread[:n_bytes]])
        self.unread = self.unread[n_bytes:]
        if dtype.kind in "iu":  # `encode` wrote every entry's first byte, then every second one.
            octets = np.column_stack(np.split(octets, dtype.itemsize)).ravel()
        is_bad_bool = dtype.kind == "b" and (octets > 1).any()
        is_bad_text = dtype.kind == "U" and (octets.view("<u4") > _LAST_CODE_POINT).any()
        if is_bad_bool or is_bad_text:
            raise ValueError(f"It has an array of {dtype} with entries of no such type.")
        return octets.view(dtype).reshape(shape)


def _read(payload: NDArray[np.generic], build: Callable[[SavedEstimator], object]) -> object:
    """Return a value that has a payload of its own."""
    line, _, arrays = payload.tobytes().partition(b"\n")
    return _Reader(arrays, iter(()), build).value(_parsed(line))


def _is_short(numbers: range) -> bool:
    """Whether a file may hold it: a few bytes must not stand for an endless list."""
    return not numbers[2**16 :]


def _size(shape: list[int]) -> int:
    """Return the number of entries for a shape from a file, if it is one."""
    if len(shape) > 32 or any(type(length) is not int or length < 0 for length in shape):
        raise ValueError(f"It has an array of shape {shape!r:.80}.")
    return math.prod(shape)


def _random_state(state: object) -> "np.random.RandomState":
    """Return the generator with this state, which NumPy would take unchecked.

    A position outside the words would read past them, and from words that are all 0 a draw would
    never end.
    """
    match state:
        case [np.ndarray() as words, int(position), int(has_normal), float(normal)] if (
            (words.dtype, words.shape) == ("<u4", (_TWISTER_WORDS,))
            and words[1:].any()
            and 0 <= position <= _TWISTER_WORDS
        ):
            generator = np.random.RandomState(0)
            generator.set_state(("MT19937", words, position, has_normal, normal))
            return generator
    raise ValueError("It has a RandomState that NumPy cannot have made.")
