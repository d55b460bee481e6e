"""The interfaces of python-crfsuite and sklearn-crfsuite, without CRFsuite.

In your own code, write ``from skcrf.compat import pycrfsuite, sklearn_crfsuite``. For the code of
others, and for pickles that sklearn-crfsuite made, call `install`.
"""

import sys
from importlib import import_module
from pathlib import Path

__all__ = ["install"]

_PEERS = "pycrfsuite", "sklearn_crfsuite"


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
    for name in _PEERS:
        module = sys.modules.get(name)
        if module and module.__name__ == name:
            raise RuntimeError(
                f"The real {name} has already been imported. Call skcrf.compat.install() before "
                "you import any package that uses it."
            )
    # The peers' names lead to these two modules. Workers inherit the path, and nothing else.
    shims = str(Path(__file__).with_name("_shims"))
    if shims not in sys.path:
        sys.path.insert(0, shims)


def _alias(peer: str) -> None:
    """Give a peer's names to our package and its modules. Imports return what has the name."""
    own = import_module(f"{__name__}.{peer}").__name__
    for name, module in list(sys.modules.items()):
        if name.startswith(own):
            sys.modules[name.removeprefix(f"{__name__}.")] = module
