"""The interfaces of python-crfsuite and sklearn-crfsuite, without CRFsuite.

In your own code, write ``from skcrf.compat import pycrfsuite, sklearn_crfsuite``. For the code of
others, and for pickles that sklearn-crfsuite made, call `install`.
"""

import sys
from importlib import import_module
from pathlib import Path

__all__ = ["install"]


def install() -> None:
    """Make ``import pycrfsuite`` and ``import sklearn_crfsuite`` give the modules of skcrf.

    It holds for this process, and for the workers that joblib or multiprocessing start from then
    on, also if the real packages are installed. Nothing is imported until it is asked for, and a
    second call changes nothing.

    Raises
    ------
    RuntimeError
        If one of the real packages has already been imported.
    """
    for name in "pycrfsuite", "sklearn_crfsuite":
        module = sys.modules.get(name)
        if module and module.__name__ == name:
            raise RuntimeError(
                f"The real {name} has already been imported. Call skcrf.compat.install() before "
                "you import any package that uses it."
            )
    # This folder has a module with the name of each peer. Workers inherit the path.
    shims = str(Path(__file__).with_name("_shims"))
    if sys.path[:1] != [shims]:
        sys.path.insert(0, shims)


def _take_name(peer: str) -> None:
    """Give our package, and the modules that it imports, the names that they have in the peer.

    A shim calls this, and its import returns whatever then stands in `sys.modules`.
    """
    package = import_module(f"{__name__}.{peer}").__name__
    for name, module in sys.modules.copy().items():
        if name.startswith(package):
            sys.modules[name.replace(package, peer)] = module
