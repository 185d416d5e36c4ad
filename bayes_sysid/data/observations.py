"""What was observed of one output, and what the readings tell of the sensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bayes_sysid.support import Array

SEARCHED = 20_000
"""Samples of a long record that serve to find delays, orders and starting points, and to test the residuals."""
_REPEATS = 0.02  # the share of equal successive readings that a sensor's step explains better than chance
_TREADS = 4  # a staircase rests at least this often, rises by few steps at a time, and spans enough of them
_RISE = 2.5
_SPAN = 8
_OFF_GRID = 0.15  # in steps, which are themselves rounded in a file
_BULK = 0.8  # the share of the values that sets their robust size
_SPIKE = 5.0  # robust standard deviations, from the neighbours and of the whole signal
_NEIGHBOURS = 2  # on each side, so that a pair of spikes does not hide itself
_SPIKE_WEIGHT = 1e-4  # as if it were this share of an ordinary sample's energy


class Sensor(NamedTuple):
    resolution: float = 0.0  # the step between its readings, if they often repeat
    rounding: float = 0.0
    """The standard deviation of its rounding, if the output is a staircase of its steps. A quiet staircase can be
    fitted exactly, which would pass for a record without noise."""


def sensor_of(readings: Array) -> Sensor:
    steps = np.abs(np.diff(readings))
    if not _REPEATS < np.count_nonzero(steps == 0) / max(len(steps), 1) < 1:
        return Sensor()
    resolution = float(np.quantile(steps[steps > 0], 0.1))
    moves = steps[steps > 0] / resolution
    treads = np.count_nonzero((steps[:-1] > 0) & (steps[1:] == 0))
    is_on_grid = np.quantile(np.abs(moves - moves.round()), 0.9) < _OFF_GRID
    is_staircase = treads >= _TREADS and np.median(moves) < _RISE and np.ptp(readings) > _SPAN * resolution
    return Sensor(resolution, resolution / np.sqrt(12) if is_staircase and is_on_grid else 0.0)


def robust_std(values: Array) -> float:
    """From a quantile of their sizes, which outliers hardly move and coarse quantisation leaves above zero."""
    sizes = np.sort(np.abs(values[~np.isnan(values)]))
    return float(sizes[int(_BULK * len(sizes))] / special.ndtri(0.5 + _BULK / 2)) if sizes.size else 0.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Observations:
    """One output of all experiments, end to end. Every likelihood reads these masks and weights."""

    y: Array  # (samples,), less `output_origin`, and zero where it is missing
    observed: Array
    scored: Array  # the observed samples that count in the likelihood. The others, history, are only conditioned on
    output_origin: float = 0.0
    output_scale: float = 1.0
    sensor: Sensor = Sensor()  # noqa: RUF009
    weights: Array | None = None  # relative precision of each innovation
    mixing: Array | None = None
    """(samples, samples): the inverse Cholesky factor of a known covariance, zero at samples that are not scored."""

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def samples(self) -> int:
        """How many are scored."""
        return int(np.count_nonzero(self.scored))

    @cached_property
    def has_gaps(self) -> bool:
        return not self.observed.all()

    @cached_property
    def spike_weights(self) -> Array:
        """First weights, from no model: tiny for samples that stand far out, and else one.

        A Gaussian search would explain such a spike away, with a long delay or a wild transient, and never come back.
        """
        seen = self.y[self.observed]
        around = np.lib.stride_tricks.sliding_window_view(np.pad(seen, _NEIGHBOURS, "reflect"), 2 * _NEIGHBOURS + 1)
        sizes = np.abs(seen - np.median(around, axis=1))
        weights = np.ones(len(self))
        if usual := max(robust_std(sizes), robust_std(seen - np.median(seen))):
            far = sizes >= _SPIKE * usual
            weights[np.flatnonzero(self.observed)[far]] = _SPIKE_WEIGHT * (usual / sizes[far]) ** 2
        return weights

    def weighted(self, weights: Array) -> Self:
        """With these weights, where NaN stands for one."""
        weights = np.nan_to_num(weights, nan=1.0)
        return replace(self, weights=None if (weights == 1).all() else weights)

    def bridged(self) -> Self:
        """With straight lines across the gaps, which stay unscored. Good for starting values only."""
        if not self.has_gaps:
            return self
        time = np.arange(len(self))
        y = np.interp(time, time[self.observed], self.y[self.observed])
        return replace(self, y=y, observed=np.ones(len(self), bool))


def busiest(outputs: Sequence[Observations], samples: int = SEARCHED) -> slice:
    """That many consecutive samples in which every output moves much; all of them if there are none such."""
    length = len(outputs[0])
    if length <= samples:
        return slice(0, length)

    def movement(rows: slice) -> float:
        seen = (output.y[rows][output.scored[rows]] / output.output_scale for output in outputs)
        return min(y.var() * y.size if y.size else 0.0 for y in seen)

    starts = np.linspace(0, length - samples, min(2 * length // samples + 1, 64)).astype(int)
    movements = np.array([movement(slice(start, start + samples)) for start in starts])
    start = starts[np.argmax(movements >= 0.8 * movements.max())]  # an early one keeps a known past
    return slice(start, start + samples) if movements.any() else slice(0, length)
