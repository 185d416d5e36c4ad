"""Libraries that are slow to import, and that a fit with default priors does without. SciPy defers its own parts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Deferred:
    """Imports a module when one of its names is first read. Unlike importlib's lazy loader, it is safe in threads."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as tools that inspect a module's globals ask
            raise AttributeError(name)
        return getattr(import_module(self._module), name)


if TYPE_CHECKING:
    import pandas as pd
    import pymc as pm
    import pytensor.tensor as pt
    import xarray as xr
else:
    pd, pm, pt, xr = map(_Deferred, ("pandas", "pymc", "pytensor.tensor", "xarray"))
