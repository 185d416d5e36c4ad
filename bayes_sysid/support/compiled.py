"""Compiled loops."""

import sys
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

_LOOPS: set[Callable[..., Any]] = set()


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use and keep the result on disk. Sums may be reordered; NaN and infinity keep their meaning."""
    _LOOPS.add(function)
    options = {"cache": True, "nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    return cast(F, numba.njit(**options)(function))  # type: ignore[call-overload]


class _Announcer(event.Listener):
    """Explains the pause when a loop is not yet in the cache."""

    def __init__(self) -> None:
        self._announced: set[str] = set()

    def on_start(self, started: event.Event) -> None:
        function = started.data["dispatcher"].py_func
        module = str(function.__module__).removeprefix("bayes_sysid.")
        if function in _LOOPS and module not in self._announced:
            self._announced.add(module)
            print(f"bayes_sysid: compiling {module} (once per installation)", file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        """Nothing to add."""


event.register("numba:compile", _Announcer())
