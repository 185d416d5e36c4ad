"""Progress bars that appear only when the wait is noticeable, and someone is there to see them."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

_PATIENCE = 2.0  # seconds; a shorter wait needs no explanation
_REFRESH = 1.0  # seconds, the last digit of a clock
_wanted = ContextVar("wanted", default=True)


def is_watched() -> bool:
    """Whether progress is wanted here, and standard error is a terminal or a notebook."""
    is_terminal = hasattr(sys.stderr, "isatty") and sys.stderr.isatty()
    return _wanted.get() and (is_terminal or type(sys.stderr).__module__.startswith("ipykernel"))


def progress_bar(
    description: str, items: Iterable[Any] | None = None, total: int | None = None, show: bool = True
) -> tqdm:
    """A bar on standard error, to iterate over or to use as a context manager."""
    hidden = not (show and is_watched())
    return tqdm(items, description, total, leave=False, mininterval=_REFRESH, disable=hidden, delay=_PATIENCE)


@dataclass(eq=False)
class _Clock:
    description: str
    start: float = field(default_factory=time.monotonic)
    line: tqdm | None = None

    def show(self) -> None:
        if (elapsed := time.monotonic() - self.start) >= _PATIENCE:
            if self.line is None:
                self.line = tqdm(bar_format="{desc}", leave=False)
            self.line.set_description_str(f"{self.description}: {tqdm.format_interval(elapsed)}")


_lock = threading.Lock()
_clocks: set[_Clock] = set()
_watch = threading.Thread()  # shows every clock, since starting a thread for each would slow a quick fit by 5%


def _show_clocks() -> None:
    while True:
        time.sleep(_REFRESH)
        with _lock:
            for clock in _clocks:
                clock.show()


@contextmanager
def waiting(description: str, show: bool = True) -> Iterator[None]:
    """Show the time that passes in work whose length is unknown. Without `show`, the block is silent."""
    global _watch
    clock = _Clock(description)
    outside = _wanted.set(show and _wanted.get())
    try:
        if is_watched():
            with _lock:
                _clocks.add(clock)
                if not _watch.is_alive():
                    _watch = threading.Thread(target=_show_clocks, daemon=True)
                    _watch.start()
        yield
    finally:
        _wanted.reset(outside)
        with _lock:
            _clocks.discard(clock)
        if clock.line is not None:
            clock.line.close()
