"""Stands for the package of this name, once `install` has put its folder on ``sys.path``."""

from skcrf.compat import _alias

_alias(__name__)
