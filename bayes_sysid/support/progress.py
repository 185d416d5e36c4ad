"""Progress bars that appear only when the wait is noticeable."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

_PATIENCE = 2.0  # seconds


def progress(description: str, items: Iterable[Any] | None = None, total: int | None = None, show: bool = True) -> tqdm:
    """A bar on standard error, to iterate over or to use as a context manager."""
    shape = "{desc}: {elapsed}, step {n}" if items is None and total is None else None
    return tqdm(
        bar_format=shape,
        iterable=items,
        desc=description,
        total=total,
        delay=_PATIENCE,
        mininterval=1,
        leave=False,
        disable=not show,
        file=sys.stderr,
    )


@contextmanager
def waiting(description: str, show: bool = True) -> Iterator[None]:
    """Show the time that passes during work whose length is unknown."""
    done = threading.Event()
    options = {"delay": _PATIENCE, "leave": False, "bar_format": "{desc}: {elapsed}", "miniters": 0}
    with tqdm(desc=description, disable=not show, file=sys.stderr, **options) as clock:

        def tick() -> None:
            while not done.wait(1.0):
                clock.update(0)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
