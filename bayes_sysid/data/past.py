"""What is known of the inputs before a record began."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayes_sysid.data.tones import Tones, find_tones
from bayes_sysid.support.types import Array

_SLOW = 0.1  # an input's mean squared step over its variance: below it, the input has hardly moved since the past


@dataclass(frozen=True, eq=False)
class Past:
    """A backward prediction of one experiment's inputs. Unless it is `settled`, models add a transient about it."""

    level: Array
    """(inputs,): the constant part."""
    settled: bool
    """Whether the plant is known to have rested under `level`."""
    tones: tuple[Tones | None, ...]
    """The few sines that make up each input, if they do."""

    @staticmethod
    def of(inputs: Array, u_before: Array | None) -> Past:
        """For (samples, inputs). A slow input was probably near its first value, and any other near its mean."""
        tones = tuple(find_tones(u) for u in inputs.T)
        if u_before is not None:
            return Past(u_before, True, tones)
        slow = [len(u) < 2 or np.mean(np.diff(u) ** 2) <= _SLOW * u.var() for u in inputs.T]
        return Past(np.where(slow, inputs[0], inputs.mean(axis=0)), False, tones)

    @property
    def moves(self) -> bool:
        """Whether sines are continued backwards.

        A constant past implies a start-up transient. Sines say little else, so the lack of one would pass for proof
        of a short response, and the bands would be far too narrow.
        """
        return not self.settled and any(self.tones)

    def predict(self, samples: int) -> Array:
        """(inputs, samples): the inputs up to the last sample before the record, less `level`."""
        time = np.arange(-samples, 0)
        predicted = np.zeros((len(self.level), samples))
        for index, tones in enumerate(self.tones if self.moves else ()):
            if tones:
                predicted[index] = tones.at(time) - self.level[index]
        return predicted

    def unknown(self) -> Past:
        """That of a later stretch: only `level` is left, as a guess."""
        return replace(self, settled=False, tones=(None,) * len(self.level))
