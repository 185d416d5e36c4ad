"""From the time of each row to a sampling period and each row's place on an even grid."""

import numpy as np

from bayes_sysid.data.io.tables import Column
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array

JITTER = 0.4
"""How far a step may lie from a whole number of periods, in periods."""
DRIFT = 0.05
"""How far the rate over `_STRETCH` steps may differ from the record's."""
_STRETCH = 50
_FEW = 10
_UNEVEN = (
    "Samples must be evenly spaced: split the file where the rate changes, or put it on an even grid. "
    "If only the stamps are wrong, give dt= in place of time=."
)


def place(times: Array, column: Column, dt: float | None) -> tuple[Array, float]:
    """The sample number of each row, equal for a repeated stamp, and the period. A given `dt` is checked."""
    if (absent := np.isnan(times)).any():
        raise DataError(f"Row {column.rows[absent.argmax()]} has no time in {column.label}. Fill it in, or delete it.")
    steps = np.diff(times)
    if (steps < 0).any():
        row = int((steps < 0).argmax())
        raise column.refuse(
            row + 1,
            f", after {str(column.cells.iloc[row]).strip()!r}: time runs backward. Sort the rows by time; or, "
            "if the clock was set back or another experiment starts there, split the file.",
        )
    moving = steps > 0
    if not moving.any():
        raise column.refuse(0, ", and no other time follows. Choose the time column, or give dt= in place of time=.")
    if (~moving).sum() > max(2, len(times) // 10):
        raise column.refuse(
            moving.argmin() + 1,
            f" again, and {(~moving).sum()} stamps repeat in all: they are coarser than the sampling. "
            "Give dt= in place of time=.",
        )
    counts, period = _periods(steps, column)
    if dt is not None and abs(dt / period - 1) > 0.01:
        raise DataError(
            f"dt={dt:g} was given, but {column.label} advances by {period:g}. Give only one of dt= and time=; "
            "to change the period, use data.resample."
        )
    return np.concatenate([[0], np.cumsum(counts)]).astype(int), dt or period


def _periods(steps: Array, column: Column) -> tuple[Array, float]:
    """The whole number of periods in each step, and the period."""
    typical = np.quantile(steps[steps > 0], 0.5, method="lower")
    period = steps[np.abs(steps - typical) < 0.5 * typical].mean()
    counts = np.where(steps > 0, np.maximum(np.rint(steps / period), 1), 0)
    if counts.sum() > 2 * len(steps) + _FEW:
        raise column.refuse(
            counts.argmax() + 1,
            f", {counts.max():.0f} periods of {period:g} after the row before: most samples would be missing. "
            "Correct the stamp, or split the file there and pass the parts as a list.",
        )
    doubled = np.flatnonzero(counts == 2)
    if np.isin(steps, (1, 2)).all() and len(doubled) >= max(len(steps) // 5, 5) and np.ptp(np.diff(doubled)) <= 1:
        raise column.refuse(
            doubled[0] + 1,
            f", and such double steps recur like clockwork: the stamps may be coarser than the sampling. If so, give "
            f"dt={steps.mean():.3g} in place of time=. If samples were dropped, add their rows with empty outputs.",
        )
    error = steps / period - counts
    if (uneven := np.abs(error) > JITTER).any():
        row = int(uneven.argmax())
        raise column.refuse(row + 1, f", a step of {steps[row]:g} where {period:g} is usual. {_UNEVEN}")
    stretch = min(_STRETCH, max(len(steps) // 3, 1))
    lag = np.concatenate([[0], np.cumsum(error)])
    drift = lag[stretch:] - lag[:-stretch]
    if np.abs(drift).max() > DRIFT * stretch + JITTER:
        row = int(np.abs(lag).argmax())
        raise column.refuse(row, f", where the rate changes from its mean step of {period:g}. {_UNEVEN}")
    period = steps.sum() / counts.sum()
    return counts, _rounded(period, min(2 * np.abs(error).max() / counts.sum(), 1e-3) + 1e-12)


def _rounded(period: float, tolerance: float) -> float:
    """The shortest decimal that the jitter cannot tell from `period`: 1.0 rather than 1.00002."""
    shortened = (float(f"{period:.{digits}g}") for digits in range(1, 18))
    return next(value for value in shortened if abs(value / period - 1) <= tolerance)
