"""Numbers and tables as people read them."""

import html
import math
import sys
from collections.abc import Sequence

_PLAIN = {"→": "->", "−": "-", "Σ": "Sum", "×": "*", "²": "^2", "°": "deg"}


def printable(text: str) -> str:
    """With whatever standard output cannot encode spelt out, since an old Windows console would refuse it."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    plain = {ord(sign): spelt for sign, spelt in _PLAIN.items() if not sign.encode(encoding, "ignore")}
    return text.translate(plain).encode(encoding, "backslashreplace").decode(encoding)


class Text(str):
    """A string that shows as it prints, in a terminal and in a notebook."""

    def __str__(self) -> str:
        return printable(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


def rounded(values: Sequence[float], width: float) -> list[str]:
    """The values with enough digits to show a difference of `width`, and at least three."""
    size = max(abs(value) for value in values)
    resolved = 0 < width < math.inf and 0 < size < math.inf
    digits = min(max(math.floor(math.log10(size)) - math.floor(math.log10(width)) + 2, 3), 8) if resolved else 4
    return [f"{value:z.{digits}g}" for value in values]


def with_interval(centre: float, low: float, high: float) -> str:
    shown = rounded([centre, low, high], high - low)
    return shown[0] if shown[1] == shown[2] else f"{shown[0]} [{shown[1]}, {shown[2]}]"


def columns(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
