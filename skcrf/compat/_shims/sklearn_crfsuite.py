"""Stands for skcrf's package of this name, once `skcrf.compat.install` has been called."""

from skcrf.compat import _take_name

_take_name(__name__)
