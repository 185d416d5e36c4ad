"""Progress bars that appear only when the wait is noticeable."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tqdm import tqdm

_PATIENCE = 2.0  # seconds


def progress(description: str, items: Iterable[Any] | None = None, total: int | None = None, show: bool = True) -> tqdm:
    """A bar on standard error, to iterate over or to use as a context manager."""
    options = {"delay": _PATIENCE, "mininterval": 1, "leave": False, "disable": not show, "file": sys.stderr}
    return tqdm(items, description, total, **options)


@dataclass(eq=False)
class Clock:
    """Work whose length is unknown."""

    description: str
    steps: int = 0
    start: float = field(default_factory=time.monotonic)
    line: tqdm | None = None

    def tick(self) -> None:
        self.steps += 1

    def show(self) -> None:
        if (elapsed := time.monotonic() - self.start) >= _PATIENCE:
            text = f"{self.description}: {tqdm.format_interval(elapsed)}" + f", step {self.steps}" * bool(self.steps)
            if self.line is None:
                self.line = tqdm(desc=text, bar_format="{desc}", leave=False, file=sys.stderr)
            else:
                self.line.set_description_str(text)


class _Watch:
    """One thread shows every clock, since starting one for each would slow a quick fit by 5%."""

    def __init__(self) -> None:
        self._clocks: list[Clock] = []
        self._lock, self._thread = threading.Lock(), threading.Thread()

    def add(self, clock: Clock) -> None:
        with self._lock:
            self._clocks.append(clock)
            if not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, daemon=True)
                self._thread.start()

    def remove(self, clock: Clock) -> None:
        with self._lock:
            self._clocks.remove(clock)
            if clock.line is not None:
                clock.line.close()

    def _run(self) -> None:
        while True:
            time.sleep(1)
            with self._lock:
                if not self._clocks:
                    self._thread = threading.Thread()
                    return
                for clock in self._clocks:
                    clock.show()


_watch = _Watch()


@contextmanager
def waiting(description: str, show: bool = True) -> Iterator[Clock]:
    """Show the time that passes, and any steps that the clock is told of."""
    clock = Clock(description)
    if show:
        _watch.add(clock)
    try:
        yield clock
    finally:
        if show:
            _watch.remove(clock)
