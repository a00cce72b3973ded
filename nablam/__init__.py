"""Nablam: a small differentiable functional language. docs/python.md describes the names that this package has."""

import os.path
from typing import TYPE_CHECKING

# In a clone, `lang`, `passes` and `runtime` stand beside this folder. Where git could not make the links to them,
# as on Windows, it has left plain files.
if os.path.isfile(os.path.join(__path__[0], "lang")):
    __path__.append(os.path.dirname(__path__[0]))

if TYPE_CHECKING:
    from nablam.python.api import *  # noqa: F403
else:

    def __getattr__(name):
        """The names are imported on first use, so that the command does not wait for NumPy."""
        import importlib.util

        # `from nablam import driver` asks here before it looks for the module.
        if name == "__all__" or not (name[0] == "_" or importlib.util.find_spec(f"nablam.{name}")):
            from nablam.python import api

            if name in ("__all__", *api.__all__):
                return globals().setdefault(name, getattr(api, name))
        raise AttributeError(f"module 'nablam' has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
