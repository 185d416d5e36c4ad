"""Each kind of file, and DataFrames, to a table, and signals back to pandas."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayes_sysid.data.io.layout import HEAD, Row, gather
from bayes_sysid.data.io.tables import NUMBER, Column, Key, Table, decimal_mark, is_value, locate
from bayes_sysid.support import Array, DataError, Note, as_note, ignoring

_GLANCE = 10_000  # characters of a file or line that tell its kind, however long it is
_MOST_COLUMNS = 1000  # a wider matrix in a .mat file is not a set of signals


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


def read_file(path: Path, keys: Sequence[Key], sheet: Key | None, decimal: str | None, encoding: str | None) -> Table:
    """The columns `keys` of a file, whose kind is told by its suffix."""
    with path.open("rb") as file:  # one that cannot be opened raises the usual OSError
        if not file.read(1):
            raise DataError("The file is empty. Export it again.")
    match path.suffix.lower():
        case ".xlsx" | ".xlsm":
            return _read_workbook(path, keys, sheet)
        case ".parquet" | ".pq":
            with _parsing("Parquet"):
                frame = pd.read_parquet(path)
            return read_frame(frame, keys)
        case ".mat":
            return _read_matlab(path, keys)
        case ".xls" | ".xlsb" | ".ods":
            raise DataError(f"{path.suffix} workbooks are not read. Save it as .xlsx or CSV.")
    return read_text(path, keys, decimal, encoding)


@contextmanager
def _parsing(kind: str) -> Iterator[None]:
    try:
        yield
    except (DataError, ImportError, MemoryError):
        raise
    except Exception as error:  # the libraries raise a dozen types for a damaged file
        raise DataError(f"This is not a readable {kind} file ({error}). Check its suffix, or save it again.") from error


def read_frame(frame: Any, keys: Sequence[Key]) -> Table:
    """The columns `keys` of a DataFrame. Its index counts as one more column, after the last."""
    labels = [" ".join(map(str, label)) if isinstance(label, tuple) else label for label in frame.columns]
    names = [label.strip() if isinstance(label, str) else "" for label in labels]
    indexed = frame.index.nlevels == 1 and (frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex))
    if indexed:
        names.append(frame.index.name if isinstance(frame.index.name, str) else "index")
        names[-1] = "" if names[-1] in names[:-1] else names[-1]
    rows = np.arange(len(frame))
    if not rows.size:
        raise DataError("The table is empty. Give one row for each sample.")

    def column(i: int) -> Column:
        cells = frame.iloc[:, i] if i < frame.shape[1] else frame.index.to_series()
        return Column(i, names[i], cells.reset_index(drop=True), rows)

    mark = decimal_mark(frame.head(HEAD).to_numpy(dtype=object).ravel())
    stamps = column(frame.shape[1]) if frame.index.dtype.kind in "mM" else None
    return Table([column(i) for i in locate(keys, names)], mark, stamps=stamps)


def named(values: Array, columns: Sequence[Column], has_axis: bool, symbol: str) -> pd.DataFrame | pd.Series:
    """Signals under their columns' names, as `Data` takes them."""
    if not has_axis:
        return pd.Series(values[:, 0], name=columns[0].name or symbol)
    names = [column.name or f"{symbol}{i}" for i, column in enumerate(columns, 1)]
    distinct = [f"{n} {c.position}" if names.count(n) > 1 else n for n, c in zip(names, columns, strict=True)]
    return pd.DataFrame(values, columns=distinct)


def _read_workbook(path: Path, keys: Sequence[Key], sheet: Key | None) -> Table:
    from openpyxl import load_workbook

    tables = {}
    failures = []
    with (
        _parsing("xlsx"),
        ignoring(module="openpyxl"),  # it warns of styles and extensions, never of values
        closing(load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        titles = [page.title for page in book.worksheets]
        if sheet is not None and sheet not in titles and sheet not in range(len(titles)):
            raise DataError(f"There is no sheet {sheet!r}. Choose from {titles}, or give a position from 0.")
        for title in titles if sheet is None else [sheet if isinstance(sheet, str) else titles[sheet]]:
            try:
                book[title].reset_dimensions()  # some programs store a wrong size
                rows = (["" if cell is None else cell for cell in cells] for cells in book[title].values)
                tables[title] = gather(enumerate(rows, 1), keys)
            except DataError as error:
                failures.append(as_note(error, f"Sheet {title!r}: "))
    if len(tables) > 1:
        text = f"The sheets {list(tables)} all have these columns."
        raise DataError(Note("ambiguous_sheet", text, f"Pass sheet={next(iter(tables))!r}."))
    if not tables:
        chief = max(failures, key=lambda note: (bool(note.remedy), bool(note.kind)), default=Note("", ""))
        raise DataError(Note(chief.kind, " ".join(note.text for note in failures), chief.remedy))
    return tables.popitem()[1]


def _read_matlab(path: Path, keys: Sequence[Key]) -> Table:
    import h5py

    with _parsing("MATLAB"):
        if h5py.is_hdf5(path):  # version 7.3
            with h5py.File(path) as stored:
                signals = list(_signals("", stored))
        else:
            signals = list(_signals("", scipy.io.loadmat(path, simplify_cells=True)))
    if not signals:
        raise DataError("There are no numeric vectors in it. Save tables and iddata objects as plain arrays.")
    names, vectors = zip(*signals, strict=True)
    columns = [Column(i, names[i], pd.Series(vectors[i]), 1 + np.arange(len(vectors[i]))) for i in locate(keys, names)]
    if len({len(column.rows) for column in columns}) > 1:
        lengths = ", ".join(f"{column.label} has {len(column.rows)}" for column in columns)
        raise DataError(f"The variables differ in length: {lengths}. Choose signals that were sampled together.")
    return Table(columns)


def _signals(name: str, stored: Any) -> Iterator[tuple[str, Array]]:
    """Vectors by their name, a struct's fields as ``run.u``, and a matrix's columns as ``z_1``, ``z_2``, ..."""
    if hasattr(stored, "keys"):
        for key in stored:
            if key[0].isalpha():
                yield from _signals(f"{name}.{key}" if name else key, stored[key])
        return
    values = np.squeeze(stored)
    if values.dtype.kind not in "biufc" or getattr(stored, "attrs", {}).get("MATLAB_class") == b"char":
        return
    values = values.astype(values.dtype.newbyteorder("="))
    if values.ndim == 1 and values.size:
        yield name, values
    elif values.ndim == 2 and min(values.shape) <= _MOST_COLUMNS:
        for index, signal in enumerate(values.T if len(values) >= values.shape[1] else values, 1):
            yield f"{name}_{index}", signal
