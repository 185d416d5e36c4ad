"""All the outputs of all experiments, standardised, for models that take them jointly."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayes_sysid.data.observations import busiest
from bayes_sysid.data.series import Series
from bayes_sysid.support.types import Array

_TRUSTED = 0.1  # of a typical weight; a sample below it is most likely an outlier


def delayed(inputs: Array, shifts: Sequence[int] | Array) -> Array:
    """(inputs, samples) as (samples, inputs), each later by its shift, with zeros before."""
    out = np.zeros(inputs.shape[::-1])
    for index, shift in enumerate(shifts):
        out[shift:, index] = inputs[index, : max(len(out) - shift, 0)]
    return out


@dataclass(frozen=True, eq=False)
class Experiment:
    """One experiment. Signals are (samples, channels), in units of their scales."""

    rows: slice
    u: Array
    y: Array
    observed: Array
    scored: Array
    level: Array
    """The inputs that are assumed before it."""
    settled: bool


@dataclass(frozen=True, eq=False)
class MultiSeries:
    series: tuple[Series, ...]
    """One for each output, with the same inputs."""

    def __len__(self) -> int:
        return len(self.first)

    @property
    def first(self) -> Series:
        return self.series[0]

    @cached_property
    def scale(self) -> Array:
        return np.array([each.output_scale for each in self.series])

    @cached_property
    def origin(self) -> Array:
        return np.array([each.output_origin for each in self.series])

    @cached_property
    def scored(self) -> Array:
        """(samples, outputs)."""
        return np.column_stack([each.scored for each in self.series])

    @cached_property
    def samples(self) -> int:
        """How many are scored, over all the outputs."""
        return int(self.scored.sum())

    @cached_property
    def weights(self) -> Array:
        """(samples, outputs)."""
        return np.column_stack([np.ones(len(self)) if s.weights is None else s.weights for s in self.series])

    def experiments(self, shifts: Sequence[int]) -> list[Experiment]:
        first = self.first
        y = np.column_stack([each.y for each in self.series]) / self.scale
        observed = np.column_stack([each.observed for each in self.series])
        found = []
        for rows, level, settled in zip(first.spans, first.levels.T / first.input_scale, first.settled, strict=True):
            u = delayed(first.inputs[:, rows], shifts) / first.input_scale + level
            found.append(Experiment(rows, u, y[rows], observed[rows], self.scored[rows], level, settled))
        return found

    @property
    def spike_weights(self) -> Array:
        return np.concatenate([each.spike_weights for each in self.series])

    def weighted(self, weights: Array) -> MultiSeries:
        """With these weights, given output by output."""
        rows = weights.reshape(len(self.series), -1)
        return MultiSeries(tuple(each.weighted(row) for each, row in zip(self.series, rows, strict=True)))

    def filled(self) -> MultiSeries:
        """With straight lines across the gaps and across samples of little weight. Good for starting values only."""
        kept = (self.weights >= _TRUSTED * np.median(self.weights, axis=0)).T
        trusted = (
            replace(each, observed=each.observed & keep, scored=each.scored & keep)
            for each, keep in zip(self.series, kept, strict=True)
        )
        return MultiSeries(tuple(each.bridged() if each.observed.any() else each for each in trusted))

    def excerpt(self, samples: int) -> MultiSeries:
        """Itself if it is short, else a stretch in which every output moves much."""
        rows = busiest(self.series, samples)
        if rows.stop - rows.start == len(self):
            return self
        return MultiSeries(tuple(each.window(rows.start, rows.stop) for each in self.series))
