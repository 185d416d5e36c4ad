"""Cells to numbers, with either decimal mark."""

import datetime
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from bayes_sysid.data.io.tables import Column
from bayes_sysid.support.types import Array

_BLANKS = ("", "-", "--", "---", "–", "—", "?", ".", "nan", "-nan", "nat", "na", "n/a", "n.a.", "<na>", "null", "none")
MISSING = frozenset({*_BLANKS, "missing", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"})
_SWITCH = {"true": "1", "on": "1", "false": "0", "off": "0"}
_GROUPING = " '’\u00a0\u202f"


def _number(mark: str, grouping: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_GROUPING}][0-9]{{3}})+)"
    return rf"[-+−]?(?:{whole}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eEdD][-+−]?[0-9]+)?"


_WRITTEN_WITH = {".": _number(".", ","), ",": _number(",", ".")}
NUMBER = re.compile("|".join(_WRITTEN_WITH.values()))
_STAMP = re.compile(
    r"(?:[A-Za-z]{3,9},? )?(?:\d{1,4}[-/. ]+(?:\d\d?|[A-Za-z]{3,9})[-/., ]+\d{2,4}|\d\d?, \d{4}|\d+:\d\d|\d{4}-\d\d$"
    r"|\d{4}[-/.]\d\d?[-/.]\d|\d{8}[T ]\d|\d+ days?,? \d)(?:[-+:.,/T\d ]|[AaPp][Mm]|[A-Z]{1,4}$)*"
)


def is_value(cell: Any) -> bool:
    """Whether a cell holds a number or a time."""
    if isinstance(cell, str):
        return bool(NUMBER.fullmatch(cell.strip()) or _STAMP.fullmatch(cell.strip()))
    return isinstance(cell, Real | datetime.date | datetime.time | datetime.timedelta)


def is_word(cell: Any) -> bool:
    """Whether a cell holds text that is neither a value nor the mark of a missing one."""
    return isinstance(cell, str) and cell.strip().lower() not in MISSING and not is_value(cell)


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The decimal mark that these cells show, or None if they show neither or both."""
    texts = {cell.strip() for cell in cells if isinstance(cell, str)}
    fitting = ([mark for mark, pattern in _WRITTEN_WITH.items() if re.fullmatch(pattern, text)] for text in texts)
    shown = {marks[0] for marks in fitting if len(marks) == 1}
    return shown.pop() if len(shown) == 1 else None


def as_text(cells: Any) -> Any:
    """The cells as stripped strings, NaN where they are missing."""
    text = cells.astype("str").str.strip()
    return text.mask(text.str.lower().isin(MISSING))


def as_numbers(column: Column, decimal: str | None, usual: str | None) -> Array:
    """The column as floats, NaN where missing. The mark is `decimal`, else the column's own, else `usual`."""
    cells = column.cells
    if cells.dtype.kind in "cmM":
        raise column.refuse(0, ", which is not a real number. Choose another column.")
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(dtype=float, na_value=np.nan)
    elif cells.dtype == "str":
        values = _parse(column, as_text(cells), decimal, usual)
    else:
        cells = cells.astype(object)
        stored = np.array([isinstance(cell, Real) or hasattr(cell, "as_integer_ratio") for cell in cells], dtype=bool)
        values = _parse(column, as_text(cells.mask(stored)), decimal, usual)
        values[stored] = cells[stored].to_numpy(dtype=float)
    if (infinite := np.isinf(values)).any():
        raise column.refuse(infinite.argmax(), ", which is infinite. Empty the cell to mark it as missing.")
    return values


def _parse(column: Column, text: Any, decimal: str | None, usual: str | None) -> Array:
    if (switches := text.str.lower().isin(_SWITCH)).any():
        text = text.mask(switches, text.str.lower().map(_SWITCH))
    absent = text.isna().to_numpy()
    fits = {mark: text.str.fullmatch(pattern).to_numpy() | absent for mark, pattern in _WRITTEN_WITH.items()}
    if (neither := ~fits["."] & ~fits[","]).any():
        raise column.refuse(neither.argmax(), ", which is not a number. Correct it, or empty it to mark it as missing.")
    mark = decimal or _own_mark(column, text, fits, usual)
    if not fits[mark].all():
        problem = f", but the column's decimal mark is {mark!r}."
        remedy = "Write all its numbers with the mark given in decimal=."
        raise column.refuse(fits[mark].argmin(), problem, "mixed_decimals", remedy)
    text = text.str.replace(f"[{'.' if mark == ',' else ','}{_GROUPING}]", "", regex=True)
    for written, plain in ((",", "."), ("−", "-"), ("d", "e"), ("D", "e")):
        text = text.str.replace(written, plain)
    return np.array(text.astype("float64[pyarrow]").to_numpy(dtype=float, na_value=np.nan))


def _own_mark(column: Column, text: Any, fits: dict[str, Array], usual: str | None) -> str:
    if not (fits["."].all() and fits[","].all()):
        return max(fits, key=lambda mark: fits[mark].sum())
    if usual is None and (marked := text.str.contains("[.,]").to_numpy()).any():
        problem = ", where the mark may set off decimals or thousands."
        raise column.refuse(marked.argmax(), problem, "ambiguous_decimal", "Pass decimal='.' or decimal=','.")
    return usual or "."
