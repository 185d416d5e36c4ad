"""A problem at the peak of its posterior, from which others that differ a little are quick to weigh."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayes_sysid.data.findings import Predictor
from bayes_sysid.data.series import Series
from bayes_sysid.inference.peaks import ROUGH, Peak, climb, find_peaks
from bayes_sysid.inference.problem import Space
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.solvers.transfer.design import PULSES
from bayes_sysid.solvers.transfer.precision import Precision
from bayes_sysid.support import Array, Values


@dataclass(frozen=True, eq=False)
class Trial:
    problem: TransferProblem
    peak: Peak

    @staticmethod
    def searched(problem: TransferProblem, guesses: Sequence[Values] = ({},)) -> Trial:
        return Trial(problem, find_peaks(Space(problem), guesses, ROUGH)[0])

    @property
    def series(self) -> Series:
        return self.problem.series

    @cached_property
    def values(self) -> Values:
        return Space(self.problem).values(self.peak.position)

    @property
    def std(self) -> float:
        return float(self.problem.std(self.problem.fixed | self.values))

    @property
    def log_mass(self) -> float:
        """Laplace's estimate of the evidence."""
        return float(np.nan_to_num(self.peak.log_mass, nan=-np.inf, neginf=-np.inf))

    def changed(self, guess: Values | None = None, **changes: Any) -> Trial:
        """Of another structure, climbed to from these values and any that are guessed."""
        space = Space(problem := self.problem.changed(**changes))
        return Trial(problem, climb(space, space.position(self.values | (guess or {})), tolerance=ROUGH))

    def on(self, series: Series, follow: bool = True, **fixed: float) -> Trial:
        """On other samples, after a short climb or, without `follow`, at the same values but for any `fixed`."""
        space = Space(problem := self.problem.changed(series=series))
        position = space.position(self.values | fixed)
        root = self.peak.root if space.has_coordinates_of(Space(self.problem)) else np.diag(space.spread)
        return Trial(problem, climb(space, position, root, 1, ROUGH) if follow else Peak(position, np.nan, root))

    @cached_property
    def disturbances(self) -> Array:
        """The output less its simulation."""
        return self.problem.marginal.disturbances(self.problem.arguments(self.values))

    @cached_property
    def simulation_errors(self) -> Array:
        """The same with the transient left in: a slow one can stand for a drift, and holds for no other record."""
        return self.problem.marginal.disturbances(self.problem.arguments(self.values), PULSES)

    def errors_without(self, hidden: Array) -> Array:
        rest = self.on(self.series.without(hidden), follow=not self.problem.is_linear)
        return self.series.y * hidden + rest.simulation_errors

    @cached_property
    def innovations(self) -> Array:
        return self.problem.innovations(self.values)

    @cached_property
    def precision(self) -> Precision:
        return self.problem.marginal.precision(self.problem.arguments(self.values))

    @property
    def predictor(self) -> Predictor:
        at = self.problem.arguments(self.values)
        return Predictor(at.c, at.d, at.std)

    def impulse(self, length: int) -> Array:
        """(inputs, length), at the posterior mean."""
        return self.problem.systems(self.values, self.problem.evaluate(self.values)[1][None]).impulse(length)[0, 0]
