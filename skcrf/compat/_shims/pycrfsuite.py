"""Installs skcrf's module of this name, in a worker that has its parent's ``sys.path``."""

import sys
from importlib import import_module

from skcrf.compat import install

sys.modules[__name__] = import_module(f"skcrf.compat.{__name__}")
install()
