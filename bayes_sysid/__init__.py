"""Bayesian identification of linear dynamic systems."""

import lazy_loader

# The names are in __init__.pyi. Importing them takes a second, in which the command must already answer Ctrl-C.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
