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
    return tqdm(
        iterable=items,
        desc=description,
        total=total,
        delay=_PATIENCE,
        mininterval=1,
        leave=False,
        disable=not show,
        file=sys.stderr,
    )


class _Clock(tqdm):
    @property
    def format_dict(self) -> dict[str, Any]:
        return super().format_dict | {"steps": f", step {self.n}" if self.n else ""}


@contextmanager
def waiting(description: str, show: bool = True) -> Iterator[tqdm]:
    """Show the time that passes during work whose length is unknown, and any steps that the clock is told of."""
    done = threading.Event()
    options = {"delay": _PATIENCE, "leave": False, "bar_format": "{desc}: {elapsed}{steps}", "miniters": 0}
    with _Clock(desc=description, disable=not show, file=sys.stderr, mininterval=0.9, **options) as clock:

        def tick() -> None:
            while not done.wait(1.0):
                clock.update(0)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield clock
        finally:
            done.set()
            ticker.join()
