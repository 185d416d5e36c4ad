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
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller sees it)

    return ThreadpoolController().select(user_api="blas").lib_controllers


_limited = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so only the first caller sets it, and restores it."""
    if not _limited.acquire(blocking=False):
        yield
        return
    before = []
    try:
        for library in _libraries():
            before.append((library, library.num_threads))
            library.set_num_threads(1)
        yield
    finally:
        for library, threads in before:
            library.set_num_threads(threads)
        _limited.release()
