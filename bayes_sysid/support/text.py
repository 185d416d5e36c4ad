"""Numbers and tables as people read them."""

import html
import math
from collections.abc import Sequence


class Text(str):
    """A string that shows as it prints, in a terminal and in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def rounded(values: Sequence[float], width: float) -> list[str]:
    """The values with enough digits to show a difference of `width`, and at least three."""
    size = max(abs(value) for value in values)
    resolved = 0 < width < math.inf and 0 < size < math.inf
    digits = min(max(math.floor(math.log10(size)) - math.floor(math.log10(width)) + 2, 3), 8) if resolved else 4
    return [f"{value:.{digits}g}" for value in values]


def with_interval(centre: float, low: float, high: float) -> str:
    shown = rounded([centre, low, high], high - low)
    return shown[0] if shown[1] == shown[2] else f"{shown[0]} [{shown[1]}, {shown[2]}]"


def columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
