"""The thread setting that suits small matrices."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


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
