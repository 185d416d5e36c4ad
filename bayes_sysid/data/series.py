"""One output and the inputs of all experiments, laid side by side as the solvers take them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_sysid.support.types import Array

SEARCHED = 20_000
"""Samples of a long record that serve to find delays, orders and starting points, and to test the residuals."""


@dataclass(frozen=True, eq=False)
class Series:
    inputs: Array
    """(inputs, samples), less the level that is assumed before each experiment, so that the past is zero or `past`."""
    levels: Array
    """(inputs, experiments): that level, less `input_origin`."""
    y: Array
    """(samples,), less `output_origin`, and zero where it is missing."""
    observed: Array
    scored: Array
    """The observed samples that count in the likelihood. The others, history, are only conditioned on."""
    bounds: Array
    settled: Array
    """(experiments,): whether the past is known."""
    input_origin: Array
    output_origin: float
    input_scale: Array
    output_scale: float
    past: Array
    """(inputs, experiments, lead): what is expected of `inputs` just before each experiment. Mostly, lead is 0."""
    weights: Array | None = None
    """Relative precision of each innovation."""
    mixing: Array | None = None
    """(samples, samples): the inverse Cholesky factor of a known covariance, zero at samples that are not scored."""
    cache: dict[Any, Any] = field(default_factory=dict, init=False)
    """For sums over the samples that several designs share."""

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(start, stop) for start, stop in zip(self.bounds[:-1], self.bounds[1:], strict=True)]

    @cached_property
    def samples(self) -> int:
        """How many are scored."""
        return int(np.count_nonzero(self.scored))

    @cached_property
    def has_gaps(self) -> bool:
        return not self.observed.all()

    @cached_property
    def longest(self) -> int:
        return int(np.diff(self.bounds).max())

    @cached_property
    def has_levels(self) -> bool:
        return bool(self.levels.any())

    @cached_property
    def resolution(self) -> float:
        """The step between the sensor's readings, if they often repeat, and else zero."""
        steps = self._steps
        return float(np.quantile(steps[steps > 0], 0.1)) if 0.02 < np.mean(steps == 0) < 1 else 0.0

    @cached_property
    def _steps(self) -> Array:
        part = self.excerpt()
        return np.abs(np.diff(part.y[part.observed]))

    @cached_property
    def rounding(self) -> float:
        """The standard deviation of the sensor's rounding, if the output is a staircase of its steps, and else zero.

        A quiet staircase can be fitted exactly, which would pass for a record without noise.
        """
        if not self.resolution:
            return 0.0
        steps = self._steps / self.resolution
        moves, treads = steps[steps > 0], np.count_nonzero((steps[:-1] > 0) & (steps[1:] == 0))
        is_staircase = treads >= 4 and np.median(moves) < 2.5 and np.quantile(np.abs(moves - moves.round()), 0.9) < 0.15
        return (
            self.resolution / np.sqrt(12)
            if is_staircase and np.ptp(self.y[self.observed]) > 8 * self.resolution
            else 0.0
        )

    @cached_property
    def opens_with_step(self) -> bool:
        """Whether some input's main movement is the one away from its known past, as in a step test."""
        for span in self.spans if self.settled.all() else []:
            if (self.inputs[:, span].var(axis=1) < self.inputs[:, span].mean(axis=1) ** 2 / 4).any():
                return True
        return False

    def along_time(self, per_experiment: Array) -> Array:
        return np.repeat(per_experiment, np.diff(self.bounds), axis=-1)

    def absolute_inputs(self) -> Array:
        """(inputs, samples), less `input_origin`."""
        return self.inputs + self.along_time(self.levels)

    def window(self, start: int, stop: int, lead: int = 0) -> Series:
        """Consecutive samples. Up to `lead` earlier ones of the same experiment come along, unscored."""
        first, last = np.searchsorted(self.bounds, [start, stop - 1], side="right") - 1
        begin = max(start - lead, self.bounds[first])
        rows, experiments = slice(begin, stop), slice(first, last + 1)
        whole = self.bounds[experiments] >= begin
        return replace(
            self,
            past=self.past[:, experiments] * whole[:, None],
            inputs=self.inputs[:, rows],
            levels=self.levels[:, experiments],
            y=self.y[rows],
            observed=self.observed[rows],
            scored=self.scored[rows] & (np.arange(begin, stop) >= start),
            bounds=np.clip(self.bounds[first : last + 2], begin, stop) - begin,
            settled=self.settled[experiments] & whole,
            weights=None if self.weights is None else self.weights[rows],
        )

    def excerpt(self, samples: int = SEARCHED) -> Series:
        """The series itself if it is short, else the stretch in which the output moves most."""
        if len(self) <= samples:
            return self
        if ("excerpt", samples) not in self.cache:

            def movement(start: int) -> float:
                rows = slice(start, start + samples)
                seen = self.y[rows][self.scored[rows]]
                return float(seen.var() * seen.size) if seen.size else 0.0

            starts = np.unique(np.linspace(0, len(self) - samples, min(2 * len(self) // samples + 1, 64)).astype(int))
            movements = np.array([movement(start) for start in starts])
            start = starts[np.argmax(movements >= 0.8 * movements.max())]  # an early one keeps a known past
            self.cache["excerpt", samples] = self.window(start, start + samples)
        return self.cache["excerpt", samples]

    def bridged(self) -> Series:
        """With straight lines across the gaps, which stay unscored. Good for starting values only."""
        if not self.has_gaps:
            return self
        time = np.arange(len(self))
        y = np.interp(time, time[self.observed], self.y[self.observed])
        return replace(self, y=y, observed=np.ones(len(self), bool))
