"""Bayesian identification of linear dynamic systems."""

from importlib import import_module

import lazy_loader

# The names are in __init__.pyi. Importing them takes a second, in which the command must already answer Ctrl-C.
_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # lazy_loader finds a module only directly below the package.
    return import_module(".solvers.regression", __name__) if name == "regression" else _find(name)
