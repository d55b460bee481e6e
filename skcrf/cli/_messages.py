"""The library's errors and warnings, in the terms of the command line."""

import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# How the library's messages point at a text or its spans: texts[7], texts[7][0:4] or spans[7][2].
_INDEXED = re.compile(r"\b(texts|spans)\[(\d{1,18})\](?:\[(\d+)(?::(\d+))?\])?")


def as_flags(**options: object) -> str:
    """Spell the options that a reader's error advises as the command line takes them."""
    if options == {"label": None}:  # This is how a reader advises reading a file without labels.
        return "skcrf tag"
    flags = []
    for name, value in options.items():
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        flags.append(f"--{name.replace('_', '-')} {shlex.quote(text)}")
    return " ".join(flags)


@contextmanager
def naming_texts(places: list[str]) -> Iterator[None]:
    """Let the messages of the block call each text by its place, and not by its index."""

    def place(match: re.Match[str]) -> str:
        listing, index, start, stop = match.groups()
        if int(index) >= len(places):  # The message only quotes such words.
            return match[0]
        text = places[int(index)]
        if listing == "spans":
            return f"{'a span' if start else 'the spans'} of {text}"
        return f"{text} at {start}-{stop}" if stop else text

    show = warnings.showwarning
    warnings.showwarning = lambda message, *rest: show(_INDEXED.sub(place, str(message)), *rest)
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(_INDEXED.sub(place, str(error))) from None
    finally:
        warnings.showwarning = show
