"""All that inference knows of a model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_sysid import priors
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.priors import Hyperparameter, Normal, Prior
from bayes_sysid.support.types import Array, Values


def sampling_effort(samples: int) -> int:
    """The `effort` where the response depends on the points alone, and each point costs a pass over the samples."""
    return int(np.clip(2_000_000 // samples, Likelihood.effort, 600))


class Likelihood(ABC):
    """A log likelihood of named parameters. `values` hold the free ones, in the user's units."""

    effort: int = 128
    """How many points importance sampling should take at a time."""

    def __init__(self) -> None:
        self.priors: dict[str, Prior] = {}
        self.fixed: Values = {}
        self.coords: dict[str, dict[str, Any]] = {}
        """For each parameter that is a vector, its dim and labels."""

    def parameter(self, name: str, given: Hyperparameter, default: Normal, dim: str | None = None) -> str:
        """Register a parameter as the user gave it, and return its name."""
        resolved = priors.resolve(name, given, default)
        if isinstance(resolved, Prior):
            self.priors[name] = resolved
        else:
            self.fixed[name] = resolved
        if default.shape:
            self.coords[name] = {dim or f"{name}_index": 1 + np.arange(default.shape[0])}
        return name

    @abstractmethod
    def evaluate(self, values: Values) -> tuple[float, Array]:
        """The log likelihood, and the mean of the coefficients that were integrated out."""

    @abstractmethod
    def gradient(self, values: Values) -> tuple[float, Values]:
        """The log likelihood and its gradient."""

    def complete(self, guess: Values) -> Values:
        """A starting point, with whatever is cheap to work out added."""
        return guess


class Problem(Likelihood):
    """A model on one group of outputs, at one delay. Its linear Gaussian coefficients are integrated out."""

    is_linear: bool = False
    """Whether the response is linear in those coefficients and depends on nothing else."""

    @abstractmethod
    def conditional(self, values: Values) -> tuple[Array, Array]:
        """The coefficients' mean and a root of their covariance."""

    @abstractmethod
    def systems(self, values: Values, coefficients: Array) -> Ensemble:
        """A system for each row of coefficients. ``noise_std`` and ``nu`` may be given with an entry for each."""

    @abstractmethod
    def variables(self, systems: Ensemble, coefficients: Array) -> dict[str, Table]:
        """What to show beside the parameters."""

    @abstractmethod
    def leave_one_out(self, values: Values, coefficients: Array, integrate: bool) -> Array:
        """log p(y_t | the other samples) at the scored samples, output by output: one row, or one for each draw.

        Without `integrate`, it may also be given each draw's coefficients.
        """

    @abstractmethod
    def replicate(self, values: Values, rng: np.random.Generator) -> Array:
        """The scored samples, output by output, drawn with fresh coefficients from their prior."""

    @abstractmethod
    def exact(self, marginalize: bool) -> Problem:
        """The same model as PyMC declares it: with a latent weight for each Student-t innovation."""


@dataclass(frozen=True, eq=False)
class Alternative:
    """One term of the sum over delays."""

    problem: Problem
    log_prior: float = 0.0
    guesses: Sequence[Values] = field(default_factory=lambda: [{}])


class Space:
    """A likelihood's free parameters as one unbounded vector. Without `with_prior` it is the plain likelihood."""

    def __init__(self, likelihood: Likelihood, with_prior: bool = True) -> None:
        self.likelihood, self._weight = likelihood, float(with_prior)
        self.parts: list[tuple[str, priors.Density, Any]] = []
        self.size = 0
        for name, prior in likelihood.priors.items():
            density = prior.stand_in if isinstance(prior, priors.Linked) else prior
            assert isinstance(density, priors.Density)
            self.parts.append(
                (name, density, slice(self.size, self.size + prior.shape[0]) if prior.shape else self.size)
            )
            self.size += prior.shape[0] if prior.shape else 1
        self.centre, self.spread = np.empty((2, self.size))
        for _, density, at in self.parts:
            self.centre[at], self.spread[at] = density.centre, density.spread
        self._reach = np.maximum(6 * self.spread, 15)

    def values(self, position: Array) -> Values:
        return self._evaluate(position)[0]

    def _evaluate(self, position: Array) -> tuple[Values, float]:
        values, total = {}, 0.0
        for name, density, at in self.parts:
            values[name], log_density = density.evaluate(position[at])
            total += log_density
        return values, total if self._weight else -0.5 * float((self._excess(position) ** 2).sum())

    def _excess(self, position: Array) -> Array:
        """A plain likelihood can rise for ever towards a bound, so a wall stands far out."""
        offset = position - self.centre
        return offset - offset.clip(-self._reach, self._reach)

    def position(self, values: Values) -> Array:
        """Where a value is not given, or its prior does not allow it, the prior's centre."""
        position = self.centre.copy()
        for name, density, at in self.parts:
            if name in values and np.shape(values[name]) == density.shape:
                position[at] = density.position(values[name])
        return np.where(np.isfinite(position), position, self.centre)

    def log_density(self, position: Array) -> tuple[float, Array | None]:
        """With the coefficients' mean; -inf where the arithmetic overflows."""
        values, log_prior = self._evaluate(position)
        try:
            value, mean = self.likelihood.evaluate(values)
        except (FloatingPointError, np.linalg.LinAlgError):
            return -np.inf, None
        return (value + log_prior, mean) if np.isfinite(value + log_prior) else (-np.inf, None)

    def gradient(self, position: Array) -> tuple[float, Array]:
        values, log_prior = self._evaluate(position)
        gradient = np.zeros(self.size) if self._weight else -self._excess(position)
        try:
            value, bars = self.likelihood.gradient(values)
        except (FloatingPointError, np.linalg.LinAlgError):
            return -np.inf, np.zeros(self.size)
        for name, density, at in self.parts:
            gradient[at] += density.pullback(position[at], bars[name], self._weight)
        return (
            (value + log_prior, gradient)
            if np.isfinite(value + log_prior + gradient.sum())
            else (-np.inf, np.zeros(self.size))
        )
