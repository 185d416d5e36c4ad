"""A likelihood's free parameters as one unbounded vector."""

from typing import NamedTuple

import numpy as np

from bayes_sysid.inference.problem import Likelihood
from bayes_sysid.priors import Density, Prior
from bayes_sysid.support.types import Array, Values

OVERFLOW = (FloatingPointError, np.linalg.LinAlgError)
"""What a likelihood raises at a point so poor that its density counts as zero."""
# A plain likelihood can rise for ever towards a bound, so a wall stands this far out: in prior spreads, and at least.
_WALL = 6
_NEAREST_WALL = 15


class Part(NamedTuple):
    name: str
    density: Density
    place: int | slice


def places(priors: dict[str, Prior]) -> tuple[dict[str, int | slice], int]:
    """Where each parameter lies in one vector of them all, and that vector's length."""
    found: dict[str, int | slice] = {}
    size = 0
    for name, prior in priors.items():
        found[name] = slice(size, size + prior.shape[0]) if prior.shape else size
        size += prior.shape[0] if prior.shape else 1
    return found, size


class Space:
    """The posterior's density there or, without `with_prior`, the plain likelihood."""

    def __init__(self, likelihood: Likelihood, with_prior: bool = True) -> None:
        self.likelihood = likelihood
        self._weight = float(with_prior)
        found, self.size = places(likelihood.priors)
        self.parts = [Part(name, likelihood.priors[name].density, place) for name, place in found.items()]
        self.centre, self.spread = np.empty((2, self.size))
        for _, density, place in self.parts:
            self.centre[place] = density.centre
            self.spread[place] = density.spread
        self._wall = np.maximum(_WALL * self.spread, _NEAREST_WALL)

    def values(self, position: Array) -> Values:
        return self._evaluate(position)[0]

    def _evaluate(self, position: Array) -> tuple[Values, float]:
        values = {}
        total = 0.0
        for name, density, place in self.parts:
            values[name], log_density = density.evaluate(position[place])
            total += log_density
        return values, total if self._weight else -0.5 * float((self._excess(position) ** 2).sum())

    def _excess(self, position: Array) -> Array:
        offset = position - self.centre
        return offset - offset.clip(-self._wall, self._wall)

    def position(self, values: Values) -> Array:
        """Where a value is not given, or its prior does not allow it, the prior's centre."""
        position = self.centre.copy()
        for name, density, place in self.parts:
            if name in values and np.shape(values[name]) == density.shape:
                position[place] = density.position(values[name])
        return np.where(np.isfinite(position), position, self.centre)

    def height(self, values: Values) -> float:
        return self.log_density(self.position(values))[0]

    def log_density(self, position: Array) -> tuple[float, Array | None]:
        """With the coefficients' mean; -inf where the arithmetic overflows."""
        values, log_prior = self._evaluate(position)
        try:
            value, mean = self.likelihood.evaluate(values)
        except OVERFLOW:
            return -np.inf, None
        return (value + log_prior, mean) if np.isfinite(value + log_prior) else (-np.inf, None)

    def gradient(self, position: Array) -> tuple[float, Array]:
        values, log_prior = self._evaluate(position)
        gradient = np.zeros(self.size) if self._weight else -self._excess(position)
        try:
            value, bars = self.likelihood.gradient(values)
        except OVERFLOW:
            return -np.inf, np.zeros(self.size)
        for name, density, place in self.parts:
            gradient[place] += density.pullback(position[place], bars[name], self._weight)
        if not np.isfinite(value + log_prior + gradient.sum()):
            return -np.inf, np.zeros(self.size)
        return value + log_prior, gradient
