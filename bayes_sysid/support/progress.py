"""Progress bars that appear only when the wait is noticeable."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_PATIENCE = 2.0  # seconds


def progress(description: str, items: Iterable[Any] | None = None, total: int | None = None, show: bool = True) -> tqdm:
    """A bar on standard error, to iterate over or to use as a context manager."""
    return tqdm(items, desc=description, total=total, delay=_PATIENCE, leave=False, disable=not show, file=sys.stderr)
