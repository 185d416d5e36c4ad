"""The columns that a user asks for, and how they are found among a table's names."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayes_sysid.data.channels import split_unit
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.notes import Note
from bayes_sysid.support.types import Array

type Key = str | int  # a column's name, or its position from 0

_LISTED = 40  # names in a message: about four lines
_plain = partial(unicodedata.normalize, "NFKC")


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
