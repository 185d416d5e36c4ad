"""From the time of each row to a sampling period and each row's place on an even grid."""

import numpy as np

from bayes_sysid.data.io.tables import Column
from bayes_sysid.support import Array, DataError, Note

_JITTER = 0.4  # periods that a step may lie from a whole number of them; at 0.5 that number would be a guess
_DRIFT = 0.05  # the share by which the rate may differ from the record's ...
_STRETCH = 50  # ... over this many steps, in which jitter averages out
_FEW = 10  # dropped samples that even the shortest record may have
_AGREEMENT = 0.01  # between a given dt and the stamps': a period typed with three digits passes
_ROUNDING = 1e-3  # the most by which a period is changed to make it short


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
        remedy = "Choose the time column, or give dt= in place of time=."
        raise column.refuse(0, ", and no other time follows.", "single_time", remedy)
    if (repeats := (~moving).sum()) > max(2, len(times) // 10):  # more than a logger's hiccups
        problem = f" again, and {repeats} stamps repeat in all: they are coarser than the sampling."
        raise column.refuse(moving.argmin() + 1, problem, "coarse_stamps", "Give dt= in place of time=.")
    counts, period = _periods(steps, column)
    if dt is not None and abs(dt / period - 1) > _AGREEMENT:
        text = f"dt={dt:g} was given, but {column.label} advances by {period:g}."
        remedy = "Give only one of dt= and time=; to change the period, use data.resample."
        raise DataError(Note("conflicting_dt", text, remedy))
    return np.concatenate([[0], np.cumsum(counts)]).astype(int), dt or period


def _periods(steps: Array, column: Column) -> tuple[Array, float]:
    """The whole number of periods in each step, and the period."""
    typical = np.quantile(steps[steps > 0], 0.5, method="lower")
    period = steps[np.abs(steps - typical) < 0.5 * typical].mean()  # of the single steps
    counts = np.where(steps > 0, np.maximum(np.rint(steps / period), 1), 0)
    if counts.sum() > 2 * len(steps) + _FEW:
        problem = f", {counts.max():.0f} periods of {period:g} after the row before: most samples would be missing."
        remedy = "Correct the stamp, or split the file there and pass the parts as a list."
        raise column.refuse(counts.argmax() + 1, problem, "long_pause", remedy)
    doubled = np.flatnonzero(counts == 2)
    are_many = len(doubled) >= max(len(steps) // 5, 5)  # too many to be evenly spaced by chance
    if np.isin(steps, (1, 2)).all() and are_many and np.ptp(np.diff(doubled)) <= 1:
        mean = f"{steps.mean():.3g}"
        problem = ", and such double steps recur like clockwork: the stamps may be coarser than the sampling,"
        problem += f" whose period is then {mean}."
        remedy = f"If so, give dt={mean} in place of time=. If samples were dropped, add their rows with empty outputs."
        raise column.refuse(doubled[0] + 1, problem, "double_steps", remedy)
    error = steps / period - counts
    if (uneven := np.abs(error) > _JITTER).any():
        row = int(uneven.argmax())
        raise _uneven(column, row + 1, f"a step of {steps[row]:g} where {period:g} is usual")
    stretch = min(_STRETCH, max(len(steps) // 3, 1))
    lag = np.concatenate([[0], np.cumsum(error)])
    drift = lag[stretch:] - lag[:-stretch]
    if np.abs(drift).max() > _DRIFT * stretch + _JITTER:
        raise _uneven(column, int(np.abs(lag).argmax()), f"where the rate changes from its mean step of {period:g}")
    period = steps.sum() / counts.sum()
    # The shortest decimal that the jitter cannot tell from it: 1.0 rather than 1.00002.
    tolerance = min(2 * np.abs(error).max() / counts.sum(), _ROUNDING) + 1e-12
    shortened = (float(f"{period:.{digits}g}") for digits in range(1, 18))
    return counts, next(value for value in shortened if abs(value / period - 1) <= tolerance)


def _uneven(column: Column, row: int, finding: str) -> DataError:
    rule = "Samples must be evenly spaced: split the file where the rate changes, or put it on an even grid."
    remedy = "If only the stamps are wrong, give dt= in place of time=."
    return column.refuse(row, f", {finding}. {rule}", "uneven_stamps", remedy)
