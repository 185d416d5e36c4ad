"""The rules for repeated stamps, dropped samples and holes in an input. Each says what it did in `notes`."""

from collections.abc import Sequence

import numpy as np

from bayes_sysid.data.io.cells import as_text
from bayes_sysid.data.io.tables import Column
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.notes import Note
from bayes_sysid.support.types import Array

_LONGEST_HOLE = 10  # samples over which an input is held; in more, it may well have moved unseen
_LISTED = 3  # rows in a note: enough to find the pattern


def _listed(rows: Array) -> str:
    more = f" and {len(rows) - _LISTED} more" if len(rows) > _LISTED else ""
    return f"{'rows' if len(rows) > 1 else 'row'} {', '.join(map(str, rows[:_LISTED]))}{more}"


def usable(u: Array, y: Array, columns: Sequence[Column], timing: Sequence[Column], notes: list[Note]) -> Array:
    """The rows from the first in which every input has been logged to the last that holds any signal.

    Under a time column, rows with neither a time nor a signal are no samples.
    """
    known = ~np.isnan(np.column_stack([u, y]))
    for column, filled in zip(columns, known.T, strict=True):
        if not filled.any():
            raise DataError(f"There are no numbers in {column.label}. Choose another column.")
    logged = np.flatnonzero(known.any(axis=1))
    start = max([logged[0], *known[:, : u.shape[1]].argmax(axis=0)])
    if start > logged[0]:
        text = f"The record starts at row {columns[0].rows[start]}: before it, an input has no value."
        notes.append(Note("late_input", text))
    kept = np.arange(start, logged[-1] + 1)
    if not timing:
        return kept
    blank = kept[~known[kept].any(axis=1)]
    return np.setdiff1d(kept, blank[as_text(timing[-1].cells.iloc[blank]).isna().to_numpy()], assume_unique=True)


def input_before(u: Array, samples: Array, rows: Array, notes: list[Note]) -> Array | None:
    """The input before the record, if the first stamp stands both before and after a step."""
    last = int(np.searchsorted(samples, 0, side="right")) - 1
    if not (np.abs(u[last] - u[0]) > 0).any():
        return None
    levels = ", ".join(f"{level:g}" for level in u[0])
    levels = levels if u.shape[1] == 1 else f"[{levels}]"
    text = f"The first time stands before and after a step (rows {rows[0]} and {rows[last]}), so the plant is taken"
    text += f" to have settled under the earlier input, {levels}."
    notes.append(Note("step_at_start", text, f"That sets u_before={levels}."))
    return u[0]


def on_grid(
    u: Array, y: Array, samples: Array, rows: Array, inputs: Sequence[Column], notes: list[Note]
) -> tuple[Array, Array]:
    """One row for each sample: the last row of a repeated stamp wins, outputs go missing and inputs are held."""
    last = np.append(np.diff(samples) > 0, True)
    if not last.all():
        text = f"A time stamp repeats, and its last row counts: {_listed(rows[~last])} left out."
        notes.append(Note("repeated_stamp", text))
    dropped = np.maximum(np.diff(samples) - 1, 0)
    if dropped.any():
        count = "1 dropped sample" if dropped.sum() == 1 else f"{dropped.sum()} dropped samples"
        text = f"{count} before {_listed(rows[1:][dropped > 0])}: the outputs there count as missing"
        notes.append(Note("dropped_samples", text + (", and the inputs are held." if inputs else ".")))
    grid = np.arange(samples[-1] + 1)
    even_u = np.empty((len(grid), u.shape[1]))
    even_y = np.full((len(grid), y.shape[1]), np.nan)
    even_y[samples[last]] = y[last]
    for index, column in enumerate(inputs):
        known = np.flatnonzero(~np.isnan(u[:, index]))
        holes = np.diff(samples[known], append=len(grid)) - 1
        if holes.max() > _LONGEST_HOLE:
            text = f"The input {column.label} is unknown for {holes.max()} samples after row"
            text += f" {rows[known[holes.argmax()]]}, and at most {_LONGEST_HOLE} are held."
            remedy = "Fill in what was applied, or split the file there and pass the parts as a list."
            raise DataError(Note("long_hole", text, remedy))
        if (empty := np.isnan(u[:, index]) & last).any():
            text = f"The input {column.label} is empty in {_listed(rows[empty])}, and keeps its last value."
            notes.append(Note("held_input", text))
        even_u[:, index] = u[known[np.searchsorted(samples[known], grid, side="right") - 1], index]
    return even_u, even_y
