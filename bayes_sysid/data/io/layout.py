"""Finds the header and the samples among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from bayes_sysid.data.io.tables import Column, Key, Table, decimal_mark, is_value, is_word, locate, matches
from bayes_sysid.support import DataError, Note

type Row = tuple[int, list[Any]]  # its number in the file, from 1, and its cells; an empty cell is ""

HEAD = 500  # filled rows from which the layout is judged: far more than a logger's preamble
_FOOTER = 20  # rows; more that begin with a word are damaged samples
_UNIT = re.compile(r"[(\[].*[)\]]|[mµun]?s|sec|seconds|min|h|%|°.|deg.?|m?[VA]|k?W|K|m?bar|k?Pa|rpm")


@dataclass(frozen=True)
class _Layout:
    names: list[str]
    units: list[str]
    header: list[Any]
    start: int  # index of the first sample among the rows that are not empty
    lead: int  # the first column of values: a word there marks a row that is no sample


def gather(rows: Iterable[Row], keys: Sequence[Key], separator: str | None = None) -> Table:
    """Keep the columns `keys` of the rows that hold samples. `separator` is None for a sheet."""
    filled = (row for row in rows if _is_filled(row[1]))
    head = list(islice(filled, HEAD))
    layout = _find_layout(head_cells := [cells for _, cells in head], keys, separator)
    positions = locate(keys, layout.names)
    notes: list[Note] = []
    if layout.start == 1 and _is_numbered(head_cells):
        text = "The first row, which counts from 0, is taken for the header."
        notes.append(Note("numbered_header", text, "If it is a sample, add a header."))
    numbers = []
    kept = []
    for number, cells in _samples(chain(head[layout.start :], filled), layout, separator, notes):
        numbers.append(number)
        kept.extend([cells[position] for position in positions])
    if not numbers:
        raise DataError("There are no samples below the header. Check that this is the right file.")
    columns = []
    for index, position in enumerate(positions):
        series = pd.Series(kept[index :: len(positions)], numbers, dtype="str" if separator else object)
        if len(layout.names) == 1:  # here an empty row is the only way to write an empty cell
            series = series.reindex(range(numbers[0], numbers[-1] + 1))
            if len(series) > len(numbers):
                text = f"Empty rows in the only column ({len(series) - len(numbers)}) count as missing samples."
                notes.append(Note("empty_rows", text))
        columns.append(Column(position, layout.names[position], series, np.array(series.index), layout.units[position]))
    body = [cell for _, cells in head[layout.start :] for cell in cells]
    # Programs that part their columns with commas or spaces do not group thousands with points.
    plain = separator in (",", " ") and not any("," in cell and is_value(cell) for cell in body)
    return Table(columns, decimal_mark(body) or ("." if plain else None), notes)


def _is_filled(cells: list[Any]) -> bool:
    return bool("".join(map(str, cells)).strip())


def _fit(cells: list[Any], width: int) -> list[Any]:
    return cells[:width] + [""] * (width - len(cells))


def _find_layout(head: list[list[Any]], keys: Sequence[Key], separator: str | None) -> _Layout:
    counts = Counter(i for cells in head for i, cell in enumerate(cells) if is_value(cell))
    if not counts:
        raise DataError(
            f"There is no column of numbers in the first {len(head)} rows. Give one row for each sample, "
            "and columns parted by commas, semicolons, tabs or spaces."
        )
    numeric = sorted(i for i, count in counts.items() if 2 * count > max(counts.values()))
    cut = [[cells[i] if i < len(cells) else "" for i in numeric] for cells in head]
    values = [sum(map(is_value, cells)) for cells in cut]
    words = [sum(map(is_word, cells)) for cells in cut]
    full = (i for i in range(len(head)) if 2 * values[i] > len(numeric) and not words[i])
    first = next(full, values.index(max(values)))
    labels = [
        i
        for i in range(first)
        if 2 * words[i] > len(numeric) or (is_word(cut[i][0]) and words[i] + values[i] == len(numeric))
    ]
    width = Counter(len(cells) for cells in head[first:]).most_common(1)[0][0]
    if not labels and _is_numbered(head):
        labels = [0]
        first = 1
    if not labels:
        while first and len(head[first - 1]) == width and is_value(cut[first - 1][0]):
            first -= 1
        width = width if separator == " " else max(width, max(counts) + 1)
        return _Layout([""] * width, [""] * width, [], first, numeric[0])

    def likeness(i: int) -> tuple[int, bool, bool, int]:
        """A header holds the names asked for, is no row of units or dashes, has no numbers, and stands last."""
        names = _names(head[i], separator)
        asked = sum(bool(matches(key, names)) for key in keys if isinstance(key, str))
        units = sum(bool(_UNIT.fullmatch(name)) for name in names)
        return asked, 2 * units < sum(map(bool, names)) and any(map(str.isalnum, "".join(names))), not values[i], i

    header = max(labels, key=likeness)
    names = _names(head[header], separator)
    if separator == " " and len(names) != width:
        if any(isinstance(key, str) for key in keys):
            raise DataError(
                f"The header has {len(names)} words, {names}, above {width} columns. "
                "Put names that hold spaces in quotes, or give the columns by position."
            )
        names = [""] * width
    names = _fit(names, max(len(names), 0 if separator else max(counts) + 1))
    start = header + 1
    while start < first and not values[start]:
        start += 1
    units = _fit(_names(head[header + 1], None) if words[header + 1] and start > header + 1 else [], len(names))
    return _Layout(names, [unit.strip("()[]") for unit in units], head[header], start, numeric[0])


def _is_numbered(head: list[list[Any]]) -> bool:
    """Whether the first row is 0, 1, 2, ..., as pandas heads unnamed columns, and the last column has fractions."""
    top = [str(cell).strip() for cell in head[0]]
    skipped = int(top[0] == "")  # the index has no name
    counts = len(top) - skipped > 1 and top[skipped:] == [str(i) for i in range(len(top) - skipped)]
    return counts and len(head) > 1 and not any(str(cells[-1]).strip().lstrip("-").isdigit() for cells in head[1:])


def _names(cells: list[Any], separator: str | None) -> list[str]:
    names = [" ".join(str(cell).split()) for cell in cells]
    names[0] = re.sub(r"^(?:#|%|//)\s*(?=\w)", "", names[0])
    if separator != " ":
        return names
    joined: list[str] = []
    for name in names[names[0] in ("#", "%", "//") :]:
        if joined and name.startswith(("(", "[")) and not joined[-1].startswith(("(", "[")):
            joined[-1] += f" {name}"
        else:
            joined.append(name)
    return joined


def _samples(rows: Iterable[Row], layout: _Layout, separator: str | None, notes: list[Note]) -> Iterator[Row]:
    """The rows at the table's width, without comments, repeated headers and a footer."""
    width = len(layout.names)
    held: list[Row] = []  # a footer, unless more samples follow
    headers = []
    for number, cells in rows:
        lead = cells[layout.lead] if layout.lead < len(cells) else cells[0]
        if isinstance(lead, str) and not lead[:1].isdigit():
            if cells == layout.header:
                headers.append(number)
                continue
            if is_word(cells[0]) and cells[0].lstrip().startswith(("#", "%", "//")):
                continue
            if is_word(lead) and len(held) < _FOOTER:
                held.append((number, cells))
                continue
        for row in (*held, (number, cells)):
            yield row if len(row[1]) == width else _at_width(row, width, separator)
        held.clear()
    if headers:
        text = f"The header stands again in row {headers[0]} ({len(headers)} in all) and was skipped."
        notes.append(Note("repeated_header", text, "If another experiment starts there, read each from its own file."))
    if held:
        text = f"The rows from {held[0][0]} on, which begin with {held[0][1][0]!r}, were left out as a footer."
        notes.append(Note("footer", text))


def _at_width(row: Row, width: int, separator: str | None) -> Row:
    number, cells = row
    if separator == " " or (separator and _is_filled(cells[width:])):
        raise DataError(
            f"Row {number} has {len(cells)} cells where the table has {width} columns: "
            f"{str(separator).join(cells)[:80]!r}. Give each row one cell for each column, with NaN for a gap, "
            "and put a cell that holds the separator in quotes."
        )
    return number, _fit(cells, width)
