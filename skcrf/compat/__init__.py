"""The interfaces of python-crfsuite and sklearn-crfsuite, without CRFsuite.

In your own code, write ``from skcrf.compat import pycrfsuite, sklearn_crfsuite``. For the code of
others, and for pickles that sklearn-crfsuite made, call `install`.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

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
    if _Aliases not in sys.meta_path:
        sys.meta_path.insert(0, _Aliases)
        sys.path.insert(0, str(Path(__file__).with_name("_shims")))  # Workers inherit only this.


class _Aliases:
    """A finder and a loader for the import system, which give our modules a second name."""

    @classmethod
    def find_spec(cls, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in _PEERS and (own := find_spec(f"{__name__}.{name}")):
            return ModuleSpec(name, cls, origin=own.origin)  # type: ignore[arg-type]
        return None

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        """Let the import system make an empty module, which `exec_module` replaces."""

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        # An import returns whatever stands in `sys.modules` after this call.
        sys.modules[module.__name__] = import_module(f"{__name__}.{module.__name__}")
