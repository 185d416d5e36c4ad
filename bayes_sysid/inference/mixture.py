"""A posterior as weighted points in the hyperparameters, with a Gaussian at each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.importance import Particles, at_point, integrate, log_sum, normalised, resample
from bayes_sysid.inference.integral import Drawn, Integral, Point, draw_at
from bayes_sysid.inference.problem import Problem
from bayes_sysid.inference.space import Space
from bayes_sysid.posterior.contents import Centre
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.notes import Note
from bayes_sysid.support.progress import progress
from bayes_sysid.support.types import Array, Values

_FEWEST_EFFECTIVE = 25  # with fewer, the log evidence is off by more than 0.2
_ALLOTMENT = 0.75  # the power of its share by which an alternative gets points: a light one still needs its own weight


class _Term(NamedTuple):
    problem: Problem
    space: Space
    particles: Particles
    log_prior: float = 0.0

    def systems(self, coefficients: Array) -> Ensemble:
        """For a linear problem, whose response no hyperparameter changes."""
        position = self.particles.positions[self.particles.weights.argmax()]
        return self.problem.systems(self.space.values(position), coefficients)

    @property
    def mean(self) -> Array:
        return self.particles.weights @ self.particles.means

    def covariance(self) -> Array:
        """Of the coefficients: that of their means over the points, plus the mean of that at each."""
        positions, weights, means, *_ = self.particles
        gaps = (means - self.mean) * np.sqrt(weights)[:, None]
        covariance = gaps.T @ gaps
        for position, weight in zip(progress("Adding up", positions), weights, strict=True):
            root = self.problem.conditional(self.space.values(position))[1]
            covariance += weight * root @ root.T
        return covariance


class Mixture(Integral):
    def __init__(self, hypotheses: Hypotheses, terms: Sequence[_Term]) -> None:
        self._hypotheses = hypotheses
        self._terms = terms
        logs = [term.log_prior + term.particles.log_evidence for term in terms]
        self._shares = normalised(logs)
        self.log_evidence = log_sum(logs) + hypotheses.correction
        self.tails = hypotheses.tails
        self.has_pointwise = self.tails is None  # fixed weights would vouch for their own samples
        # The number of independent points that would be as accurate. It is infinite where nothing was sampled.
        variance = self._shares**2 @ [1 / max(term.particles.effective, 1e-3) for term in terms]
        self.diagnostics = {"effective_points": float(1 / variance)} if variance else {}
        self.is_rough = bool(variance * _FEWEST_EFFECTIVE > 1)

    @staticmethod
    def integrated(hypotheses: Hypotheses) -> Mixture:
        hypotheses.refuse_linked()
        terms = []
        for ((problem, log_prior, _), space, peaks), share in hypotheses.shares():
            batch = max(int(problem.effort * share**_ALLOTMENT), 16 + 2 * space.size)
            terms.append(_Term(problem, space, integrate(space, peaks, batch), log_prior))
        return Mixture(hypotheses, terms)

    @staticmethod
    def at(hypotheses: Hypotheses, problem: Problem, values: Values) -> Mixture:
        space = Space(problem)
        return Mixture(hypotheses, [_Term(problem, space, at_point(space, space.position(values)))])

    @property
    def hypotheses(self) -> Hypotheses:
        return self._hypotheses

    def points(self, count: int) -> list[Point]:
        pairs = zip(self._shares, self._terms, strict=True)
        weights = np.concatenate([share * term.particles.weights for share, term in pairs])
        every = [(term, position) for term in self._terms for position in term.particles.positions]
        chosen, repeats = np.unique(resample(weights, count), return_counts=True)
        drawn = zip((every[index] for index in chosen), repeats, strict=True)
        return [Point(term.problem, term.space.values(position), n) for (term, position), n in drawn]

    def draw(self, count: int, rng: np.random.Generator) -> Drawn:
        return draw_at(self.points(count), rng, shuffle=True, tails=self.tails)

    def notes(self) -> list[Note]:
        problem, space, particles, _ = self._terms[int(self._shares.argmax())]
        if len(particles.weights) == 1:
            return problem.notes(space.values(particles.positions[0]))
        problem, values = self._hypotheses.best
        return problem.notes(values)

    def centre(self) -> Centre | None:
        if not self._terms[0].problem.is_linear:
            return None

        def deviations() -> Ensemble:
            pairs = zip(self._shares, self._terms, strict=True)
            found = [term.systems(factor(share * term.covariance()).T) for share, term in pairs]
            return found[0].join(found)

        means = [term.systems(term.mean[None]) for term in self._terms]
        return Centre(self._terms[0].problem.outputs, means[0].join(means), self._shares, Lazy(deviations))
