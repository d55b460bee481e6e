"""Check what an sdist and a wheel hold. Run from the root: check_contents.py SDIST WHEEL."""

import sys
import tarfile
import zipfile
from pathlib import Path

PYTHON = {".py", ".pyi", ".typed"}
NATIVE_SOURCE = {".pyx", ".pxd", ".h"}


def check(archive: str, names: list[str], needed: set[str], banned: set[str]) -> None:
    sources = {path.as_posix() for path in Path("skcrf").rglob("*") if path.suffix in needed}
    missing = sorted(sources - set(names))
    stray = sorted(name for name in names if Path(name).suffix in banned)
    if missing or stray:
        sys.exit(f"{archive} lacks {missing}, and should not hold {stray}.")


sdist, wheel = sys.argv[1:]
with tarfile.open(sdist) as tar:
    names = [name.partition("/")[2] for name in tar.getnames()]
    check(sdist, names, PYTHON | NATIVE_SOURCE, {".c", ".cpp", ".so", ".pyc"})
with zipfile.ZipFile(wheel) as zip_file:
    check(wheel, zip_file.namelist(), PYTHON, NATIVE_SOURCE | {".c", ".cpp"})
