"""Text files to rows of cells."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from bayes_sysid.data.io.cells import NUMBER, is_value
from bayes_sysid.data.io.layout import HEAD, Row, gather
from bayes_sysid.data.io.tables import Key, Table
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.notes import Note

_GLANCE = 10_000  # characters of a file or line that tell its kind, however long it is


def read_text(path: Path, keys: Sequence[Key], decimal: str | None, encoding: str | None) -> Table:
    """The columns `keys` of a table parted by tabs, semicolons, bars, commas or spaces."""
    text = _decode(path.read_bytes(), encoding)
    if re.search(r"[\x01-\x08]|\d\0\d\0|\d\0[.,;\t]\0", text[:_GLANCE]):
        remedy = "Save it as CSV, xlsx, Parquet or .mat; "
        remedy += "or, for UTF-16 without a byte-order mark, pass encoding='utf-16-le'."
        raise DataError(Note("not_text", "This is not a text table.", remedy))
    # Python's csv module ends lines with \r\r\n when a file is opened carelessly on Windows.
    lines = re.split(r"\r\r\n|\r\n|\r|\n", text.replace("\0", "").rstrip("\x1a"))
    separator = _separator(list(islice(filter(str.strip, lines), HEAD)), decimal)
    return gather(_rows(lines, separator), keys, separator)


def _decode(content: bytes, encoding: str | None) -> str:
    from bs4 import UnicodeDammit

    try:
        given = [codecs.lookup(encoding).name] if encoding else []
    except LookupError:
        raise DataError(f"The encoding {encoding!r} is unknown. Give a name such as 'utf-8' or 'cp1251'.") from None
    decoded = UnicodeDammit(content, known_definite_encodings=given, user_encodings=["utf-8", "windows-1252"])
    return (decoded.unicode_markup or "").lstrip("\ufeff")


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    last = 0
    try:
        for cells in reader:
            # A quoted note may span lines, but a quote that never closes would swallow samples.
            if reader.line_num > last + 1 and any(_holds_samples(cell, separator) for cell in cells):
                raise csv.Error("a quote does not close")
            yield last + 1, cells
            last = reader.line_num
    except csv.Error as error:
        raise DataError(f"Row {last + 1} cannot be split into cells: {error}. Check its quotes.") from None


def _holds_samples(cell: str, separator: str) -> bool:
    return any(sum(map(is_value, line.split(separator))) > 1 for line in cell.split("\n")[1:])


def _separator(lines: list[str], decimal: str | None) -> str:
    """The separator that leaves the most digits in cells that are values."""

    def split(separator: str) -> list[list[str]]:
        return [next(_rows([line[:_GLANCE]], separator))[1] for line in lines]

    def score(separator: str) -> int:
        rows = [cells for cells in split(separator) if len(cells) > 1]
        if 4 * len(rows) < sum(any(map(str.isdigit, line)) for line in lines):
            return 0  # it occurs in titles only
        return sum(sum(map(str.isdigit, cell)) for cells in rows for cell in cells if is_value(cell))

    commas = decimal != "," or any('"' in line for line in lines[-2:])
    scores = {separator: score(separator) for separator in ("\t;|," if commas else "\t;|")}
    best = max(scores, key=scores.__getitem__)
    # Spaces also stand inside names, notes and stamps, so they count only where numbers would stay joined.
    joined = sum(any(map(_is_several_numbers, cells)) for cells in split(best))
    return " " if (not scores[best] or 2 * joined > len(lines)) and score(" ") > scores[best] else best


def _is_several_numbers(cell: str) -> bool:
    parts = re.split(r"\s+", cell.strip())
    return len(parts) > 1 and all(map(NUMBER.fullmatch, parts))
