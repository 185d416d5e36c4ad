"""One output and the inputs of all experiments, laid end to end as the solvers take them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bayes_sysid.data.channels import Channels
from bayes_sysid.data.observations import Observations, busiest
from bayes_sysid.data.past import Past
from bayes_sysid.support import limits
from bayes_sysid.support.types import Array

_LEAD_IN = 4  # in lengths of an experiment: no response is sought that lasts longer


@dataclass(frozen=True, eq=False, kw_only=True)
class Series(Observations):
    channels: Channels
    output: int
    """Its index among the channels."""
    inputs: Array
    """(inputs, samples), less the level of each experiment's past."""
    input_origin: Array
    input_scale: Array
    pasts: tuple[Past, ...]
    bounds: Array
    """Where each experiment starts, and where the last ends."""
    cache: dict[Any, Any] = field(default_factory=dict, init=False)
    """For work on the samples that several models share."""

    @property
    def name(self) -> str:
        return self.channels.outputs[self.output]

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(*pair) for pair in pairwise(self.bounds)]

    @cached_property
    def longest(self) -> int:
        return int(np.diff(self.bounds).max())

    @cached_property
    def settled(self) -> Array:
        """(experiments,): whether the past is known."""
        return np.array([past.settled for past in self.pasts])

    @cached_property
    def levels(self) -> Array:
        """(inputs, experiments): the level of each past, less `input_origin`."""
        return np.column_stack([past.level - self.input_origin for past in self.pasts])

    @cached_property
    def has_levels(self) -> bool:
        return bool(self.levels.any())

    @cached_property
    def lead_in(self) -> Array:
        """(inputs, experiments, lead): what is expected of `inputs` before each experiment. Mostly, lead is 0."""
        moves = any(past.moves for past in self.pasts)
        lead = min(_LEAD_IN * len(self) // len(self.pasts), limits.RESPONSE_LENGTH) if moves else 0
        return np.stack([past.predict(lead) for past in self.pasts], axis=1)

    @cached_property
    def opens_with_step(self) -> bool:
        """Whether some input's main movement is the one away from its known past, as in a step test."""
        parts = (self.inputs[:, span] for span in self.spans)
        return bool(self.settled.all()) and any((u.std(axis=1) < np.abs(u.mean(axis=1)) / 2).any() for u in parts)

    def along_time(self, per_experiment: Array) -> Array:
        return np.repeat(per_experiment, np.diff(self.bounds), axis=-1)

    def absolute_inputs(self) -> Array:
        """(inputs, samples), less `input_origin`."""
        return self.inputs + self.along_time(self.levels)

    def with_constant_past(self) -> Series:
        return replace(self, pasts=tuple(past.unknown() if past.moves else past for past in self.pasts))

    def with_unknown_past(self) -> Series:
        return replace(self, pasts=tuple(past.unknown() if past.settled else past for past in self.pasts))

    def window(self, start: int, stop: int, lead: int = 0) -> Series:
        """Consecutive samples. Up to `lead` earlier ones of the same experiment come along, unscored."""
        if (start, stop) == (0, len(self)):
            return self
        first, last = np.searchsorted(self.bounds, [start, stop - 1], side="right") - 1
        begin = max(start - lead, self.bounds[first])
        rows = slice(begin, stop)
        opening = self.pasts[first] if begin == self.bounds[first] else self.pasts[first].unknown()
        return replace(
            self,
            inputs=self.inputs[:, rows],
            pasts=(opening, *self.pasts[first + 1 : last + 1]),
            bounds=np.clip(self.bounds[first : last + 2], begin, stop) - begin,
            y=self.y[rows],
            observed=self.observed[rows],
            scored=self.scored[rows] & (np.arange(begin, stop) >= start),
            weights=None if self.weights is None else self.weights[rows],
        )

    @cached_property
    def searched(self) -> slice:
        """The rows of `excerpt`."""
        return busiest([self])

    @cached_property
    def excerpt(self) -> Series:
        """The series itself if it is short, else a stretch in which the output moves much."""
        return self.window(self.searched.start, self.searched.stop)
