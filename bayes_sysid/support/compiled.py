"""Compiled loops, and the thread setting that suits small matrices."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, cast

import numba
from numba.core import event
from threadpoolctl import ThreadpoolController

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


@cache
def _pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)

    return ThreadpoolController()


_lock = threading.Lock()
_holders: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The last caller to leave, in whichever thread, restores the user's setting."""
    with _lock:
        _holders.append(None if _holders else _pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if (limiter := _holders.pop()) is not None:
                limiter.restore_original_limits()
