"""A file or a DataFrame to a record."""

import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from bayes_sysid.data import checks
from bayes_sysid.data.channels import UNNAMED_TIME
from bayes_sysid.data.io.cells import as_numbers
from bayes_sysid.data.io.tables import Key
from bayes_sysid.data.record import Data
from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError, DataWarning, as_note, warn
from bayes_sysid.support.notes import Note


def read(
    source: Any,
    *,
    inputs: Key | Sequence[Key] | None,
    outputs: Key | Sequence[Key] | None,
    time: Key | Sequence[Key] | None = None,
    dt: float | None = None,
    u_before: Any = None,
    sheet: Key | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    time_format: str | None = None,
    encoding: str | None = None,
) -> Data:
    """Read one experiment from a text table, a workbook, a Parquet or MATLAB file, or a DataFrame.

    The separator, decimal mark, header and form of the time stamps are found from the file. The options from `sheet`
    on are needed only when an error message asks for one.

    Parameters
    ----------
    source : str, path or DataFrame
        ``.xlsx``, ``.parquet`` and ``.mat`` are told by their suffix. Any other file is read as text.
    inputs, outputs : str, int or list of them
        Columns by name or by position from 0. A list gives the signals an axis, shape (samples, signals); a single
        column gives shape (samples,). Case and spaces do not matter, and ``"Level"`` finds ``"Level (m)"``.
        ``inputs=None`` reads a time series. ``outputs=None`` reads inputs to simulate, with one output of NaN.
    time : str, int or list of two, optional
        The column of numbers or date stamps that gives `dt`, or a date column and a time-of-day column. Stamps give
        `dt` in seconds. Without `time` and `dt`, a DataFrame's or Parquet file's index of dates or durations serves.
    dt : float, optional
        Time between samples. It is 1 if there is no time column, and must agree with one if there is.
    u_before : float or array_like of shape (inputs,), optional
        The input under which the plant had settled before the first sample.
    sheet : str or int, optional
        The sheet of a workbook, if several have the columns.
    decimal : {".", ","}, optional
        The decimal mark, if all numbers look like ``1.234`` or ``1,234``.
    dayfirst : bool, optional
        Whether ``01/02/2024`` is the first of February.
    time_format : str, optional
        The form of the stamps in ``strptime`` codes, such as ``"%M:%S"``.
    encoding : str, optional
        Of a text file that has no byte-order mark and is neither UTF-8 nor Windows-1252.

    Returns
    -------
    Data
        With the table's column names. Its `notes` hold a `Note` for each mend.

    Raises
    ------
    DataError
        If the table is ambiguous or unevenly sampled. The message gives the row, the value and the remedy.

    Warns
    -----
    DataWarning
        For each mend. A dropped sample becomes a missing output; an input is held over at most 10 samples; the last
        row of a repeated stamp wins; and a first stamp that stands before and after a step gives `u_before`.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("rig.csv").write_text("Time (s);Valve;Level (m)\\n0;1;2,5\\n0,5;1;2,75\\n1;0;3\\n")
    >>> data = bs.read("rig.csv", inputs="valve", outputs="level", time="time")
    >>> data
    Data(3 samples, dt=0.5, inputs=['Valve'], outputs=['Level (m)'])
    >>> data.y
    array([2.5 , 2.75, 3.  ])
    """
    import pandas as pd

    from bayes_sysid.data.io import clock, mending, sources, stamps  # they load pandas too

    is_file = isinstance(source, str | os.PathLike)
    if not is_file and not isinstance(source, pd.DataFrame):
        raise DataError(f"read takes a path or a DataFrame, not {type(source).__name__}. For arrays, use bs.Data.")
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal must be '.' or ',', not {decimal!r}.")
    dt = None if dt is None else checks.as_period(dt)
    u_keys = _keys("inputs", inputs, 0, limits.INPUTS)
    y_keys = [] if outputs is None and u_keys else _keys("outputs", outputs, 1, limits.OUTPUTS)
    keys = u_keys + y_keys + _keys("time", time, 0, 2)
    path = Path(source).expanduser() if is_file else None
    prefix = f"{path.name}: " if path else ""
    try:
        table = sources.read_file(path, keys, sheet, decimal, encoding) if path else sources.read_frame(source, keys)
        notes = list(table.notes)
        signals = table.columns[: len(u_keys + y_keys)]
        timing = table.columns[len(u_keys + y_keys) :]
        if not timing and dt is None and table.stamps:
            timing = [table.stamps]
        u_columns = signals[: len(u_keys)]
        y_columns = signals[len(u_keys) :]
        u, y = np.hsplit(np.column_stack([as_numbers(c, decimal, table.decimal) for c in signals]), [len(u_keys)])
        kept = mending.usable(u, y, signals, timing, notes)
        rows = signals[0].rows[kept]
        samples = np.arange(len(rows))
        unit = None
        if timing:
            column = stamps.joined([c.take(kept) for c in timing])
            times, unit = stamps.as_times(column, decimal, table.decimal, dayfirst, time_format)
            samples, dt = clock.place(times, column, dt)
            if unit is None and stamps.are_day_numbers(times, dt, column):
                text = f"{column.label} seems to hold a spreadsheet's day numbers, so dt={dt:g} is in days."
                notes.append(Note("day_numbers", text))
            unit = unit or UNNAMED_TIME
        if u_before is None:
            u_before = mending.input_before(u[kept], samples, rows, notes)
        u, y = mending.on_grid(u[kept], y[kept], samples, rows, u_columns, notes)
        u_named = sources.named(u, u_columns, _is_list(inputs), "u") if u_keys else None
        y_named = sources.named(y, y_columns, _is_list(outputs), "y") if y_keys else np.full(len(u), np.nan)
        data = Data(u=u_named, y=y_named, dt=dt or 1.0, u_before=u_before, time_unit=unit)
    except DataError as error:
        raise DataError(as_note(error, prefix)) from error.__cause__
    data.notes = tuple(as_note(note, prefix) for note in notes)
    for note in data.notes:
        warn(note, DataWarning)
    return data


def _keys(role: str, given: Any, fewest: int, most: int) -> list[Key]:
    keys = [] if given is None else list(given) if _is_list(given) else [given]
    if any(isinstance(key, bool) or not isinstance(key, str | Integral) for key in keys):
        raise DataError(f"{role} takes a column's name, its position from 0, or a list of them. For arrays, use Data.")
    if not fewest <= len(keys) <= most:
        raise DataError(f"{role} takes {fewest} to {most} columns, not {len(keys)}.")
    return [key if isinstance(key, str) else int(key) for key in keys]


def _is_list(given: Any) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)
