"""Standard output and standard error, either of which may be closed at any time."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO


class Log(io.TextIOBase):
    """Stands in for standard error, and drops what cannot be written, so that training goes on."""

    def __init__(self, stream: TextIO | None) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        if self.stream:
            try:
                self.stream.write(text)
                self.stream.flush()
            except (OSError, ValueError):
                _discard(self.stream)
                self.stream = None
        return len(text)

    def isatty(self) -> bool:
        return self.stream is not None and not self.stream.closed and self.stream.isatty()

    def fileno(self) -> int:
        return self.stream.fileno() if self.stream else super().fileno()


@contextmanager
def writing() -> Iterator[None]:
    """Write to standard output in the block. If its reader is gone, raise BrokenPipeError."""
    if sys.stdout is None:
        raise ValueError("Standard output is closed. Send it to a file.")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        _discard(sys.stdout)
        # Windows reports a closed pipe as an invalid argument.
        raise (BrokenPipeError() if error.errno == errno.EINVAL else error) from None


def _discard(stream: TextIO) -> None:
    """Point a failed stream at the null device, or Python would try it once more as it exits."""
    with suppress(OSError, ValueError), open(os.devnull, "wb") as void:
        os.dup2(void.fileno(), stream.fileno())
