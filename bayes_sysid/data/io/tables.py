"""A table's columns: how they are found among its names, and their cells as numbers with either decimal mark."""

import datetime
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from bayes_sysid.data.channels import split_unit
from bayes_sysid.support import Array, DataError, Note

type Key = str | int  # a column's name, or its position from 0

_LISTED = 40  # names in a message: about four lines
_plain = partial(unicodedata.normalize, "NFKC")
_BLANKS = ("", "-", "--", "---", "–", "—", "?", ".", "nan", "-nan", "nat", "na", "n/a", "n.a.", "<na>", "null", "none")
MISSING = frozenset({*_BLANKS, "missing", "#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!"})
_SWITCH = {"true": "1", "on": "1", "false": "0", "off": "0"}
_GROUPING = " '’\u00a0\u202f"


@dataclass(frozen=True)
class Column:
    """One column as it was stored: its cells are a pandas Series, and `rows` holds the row number of each."""

    position: int
    name: str
    cells: Any
    rows: Array
    unit: str = ""

    @property
    def label(self) -> str:
        return repr(self.name) if self.name else f"column {self.position}"

    def take(self, indices: Array) -> "Column":
        return replace(self, cells=self.cells.iloc[indices].reset_index(drop=True), rows=self.rows[indices])

    def refuse(self, index: int | np.integer, problem: str, kind: str = "", remedy: str = "") -> DataError:
        """The error for one cell. A remedy that names an argument stands apart, and needs a kind."""
        cell = str(self.cells.iloc[index]).strip()
        return DataError(Note(kind, f"Row {self.rows[index]} has {cell!r} in {self.label}{problem}", remedy))


@dataclass(frozen=True)
class Table:
    """The columns that were asked for, in that order, and the decimal mark of those that do not show their own."""

    columns: list[Column]
    decimal: str | None = None
    notes: list[Note] = field(default_factory=list)
    stamps: Column | None = None  # an index of dates or durations


def matches(key: str, names: Sequence[str]) -> list[int]:
    """Positions of the names that match best: exactly, else apart from case and spaces, else without their unit."""
    folded = _fold(key)
    return (
        [i for i, name in enumerate(names) if name == key]
        or [i for i, name in enumerate(names) if _fold(name) == folded]
        or [i for i, name in enumerate(names) if _fold(split_unit(_plain(name))[0]) == folded]
    )


def _fold(name: str) -> str:
    return "".join(_plain(name).casefold().replace("_", " ").split())


def locate(keys: Sequence[Key], names: Sequence[str]) -> list[int]:
    """The position of each key. A column without a name has the name ``""``."""
    positions = [_position(key, names) for key in keys]
    for index, position in enumerate(positions):
        if position in positions[:index]:
            raise DataError(f"The column {keys[index]!r} is asked for twice. Give each column one role.")
    return positions


def _position(key: Key, names: Sequence[str]) -> int:
    found = matches(key, names) if isinstance(key, str) else [key] if 0 <= key < len(names) else []
    if len(found) == 1:
        return found[0]
    if found:
        choices = ", ".join(f"{i} ({names[i]!r})" for i in found)
        raise DataError(f"{key!r} matches the columns {choices}. Choose one by its position.")
    if not isinstance(key, str):
        raise DataError(Note("no_column", f"There is no column {key}. Positions run from 0 to {len(names) - 1}."))
    if not any(names):
        text = f"There is no column {key!r}: the table has no header. Give positions from 0 to {len(names) - 1}."
        raise DataError(Note("no_column", text))
    listed = ", ".join(map(repr, names[:_LISTED])) + (", ..." if len(names) > _LISTED else "")
    text = f"There is no column {key!r}. Choose from {listed}, or give a position from 0."
    remedy = "" if listed.isascii() else "If the names look garbled, pass encoding=, such as 'cp1251'."
    raise DataError(Note("no_column", text, remedy))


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
