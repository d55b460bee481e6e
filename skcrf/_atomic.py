"""Replace a file in one step, so that a failure leaves the earlier one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_replaceable(name: str) -> None:
    """Refuse a path that `replacing` could not or should not write."""
    target = Path(os.path.realpath(name))
    try:
        if name.endswith(("/", os.sep)) or (target.exists() and not target.is_file()):
            raise ValueError(f"Cannot write {name}: it is not a regular file. Name a file.")
        if target.exists():
            target.open("r+b").close()
        tempfile.TemporaryDirectory(dir=target.parent).cleanup()
    except OSError as error:
        raise ValueError(f"Cannot write {name}: {error.strerror}. Choose another path.") from None


@contextmanager
def replacing(name: str) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `name` if the block ends without error."""
    target = Path(os.path.realpath(name))  # a symbolic link keeps pointing at the new content
    # In a folder of its own the draft keeps its suffix, and gets the usual permissions.
    with tempfile.TemporaryDirectory(prefix=".skcrf-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
