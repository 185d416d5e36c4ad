"""Kernel hyperparameters by cross-validation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import scipy

from bayes_sysid import priors
from bayes_sysid.data.record import Data
from bayes_sysid.inference.integral import Mixture
from bayes_sysid.inference.problem import Space
from bayes_sysid.methods.base import Method, from_integrals
from bayes_sysid.methods.evidence import maximum
from bayes_sysid.posterior.contents import Contents, FitInfo
from bayes_sysid.problems.family import Family
from bayes_sysid.support import Array, Values, limits

_PROBES = -4, -2, 2, 4  # first steps along each position, since the criterion is flat far from its minimum
_FARTHEST = 12  # from the evidence's maximum; past it a hyperparameter has no further effect


@dataclass(frozen=True, kw_only=True)
class CV(Method):
    """Choose the kernel's hyperparameters by cross-validation. ``method="cv"`` is ``CV()``.

    Only the ratio of the variance to the noise variance matters to it, so the noise level, the noise's colour and the
    unknown past's prior stay at the evidence's maximum.

    Parameters
    ----------
    folds : int, "loo" or "gcv", optional
        That many consecutive blocks, leave-one-out, or generalised cross-validation. By default one hold-out,
        which tells nothing if the input rests in it: on a step test, use ``"loo"``.
    fraction : float, default 0.7
        The share of the samples, first in time, that the hold-out fits on.
    grid : dict of str to sequence of float, optional
        The values to try for some hyperparameters. By default all are optimised.

    Examples
    --------
    >>> method = bs.CV(folds=5, grid={"variance": [1e-3, 1e-2, 1e-1], "decay": [0.6, 0.8, 0.9]})
    >>> bs.FIR(nb=40, nk=2).fit(bs.study.example(), method=method).method
    'cv'
    """

    folds: int | Literal["loo", "gcv"] | None = None
    fraction: float = 0.7
    grid: Mapping[str, Sequence[float]] | None = None

    def __post_init__(self) -> None:
        if self.folds not in (None, "loo", "gcv"):
            limits.whole_number('folds, unless it is "loo" or "gcv",', self.folds, 2, 100)
        if not 0 < self.fraction < 1:
            raise ValueError(f"fraction must lie between 0 and 1, not {self.fraction!r}.")
        if self.grid is not None and not isinstance(self.grid, Mapping):
            raise ValueError('grid must name each hyperparameter, as in {"decay": [0.5, 0.9]}.')
        if self.grid is not None and not 0 < np.prod([float(np.size(v)) for v in self.grid.values()]) <= limits.GRID:
            raise ValueError(f"The grid must have from 1 to {limits.GRID} points.")

    def run(self, family: Family, experiments: list[Data]) -> Contents:
        mixtures = []
        total = 0.0
        for hypotheses in map(family.hypotheses, family.groups(experiments)):
            tuned = hypotheses.alternatives[0].problem.regularisers()
            problem, start = maximum(hypotheses)
            loss = problem.held_out_loss(self.folds, self.fraction)
            space = Space(problem)
            grid = self.grid
            points = [_optimised(space, tuned, start, loss)] if grid is None else _on_grid(space, tuned, start, grid)
            losses = [loss(point) for point in points]
            total += min(losses)
            mixtures.append(Mixture.at(hypotheses, problem, points[int(np.argmin(losses))]))
        info = FitInfo("cv", criteria={"cv": total}, settings={"method": repr(self)})
        return from_integrals(experiments, info, mixtures)


def _on_grid(space: Space, tuned: list[str], start: Values, grid: Mapping[str, Sequence[float]]) -> list[Values]:
    for name, density, _ in space.parts:
        if isinstance(density, priors.Normal):
            for value in np.ravel(grid.get(name, [])):
                priors.check(name, value, density)
    if unknown := [name for name in grid if name not in tuned]:
        raise ValueError(f"The grid names {unknown}, but the hyperparameters that are free to choose are {tuned}.")
    return [start | dict(zip(grid, point, strict=True)) for point in product(*map(np.ravel, grid.values()))]


def _optimised(space: Space, tuned: list[str], start: Values, loss: Callable[[Values], float]) -> Values:
    origin = space.position(start)
    axes = np.array([np.eye(space.size)[place] for name, _, place in space.parts if name in tuned])
    if not len(axes):
        return start

    def cost(step: Array) -> float:
        return float(np.nan_to_num(np.log(loss(space.values(origin + step @ axes))), nan=1e9))

    first = min([np.zeros(len(axes)), *(size * axis for axis in np.eye(len(axes)) for size in _PROBES)], key=cost)
    options = {"xatol": 1e-3, "fatol": 1e-9, "initial_simplex": first + np.eye(len(axes) + 1, len(axes), -1)}
    best = scipy.optimize.minimize(
        cost, first, method="Nelder-Mead", bounds=[(-_FARTHEST, _FARTHEST)] * len(axes), options=options
    )
    return space.values(origin + best.x @ axes)
