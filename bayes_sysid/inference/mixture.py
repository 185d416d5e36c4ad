"""A posterior as weighted points in the hyperparameters, with a Gaussian at each, and draws from it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayes_sysid.inference.importance import Particles, at_point, integrate, log_sum, normalised, resample
from bayes_sysid.inference.peaks import Peak, climb, find_peaks
from bayes_sysid.inference.problem import Alternative, Problem, Space
from bayes_sysid.inference.reweighting import Reweighting
from bayes_sysid.posterior.contents import Centre, Table
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.progress import progress
from bayes_sysid.support.types import Array, Values

_NEGLIGIBLE = 1e-3


def suffixes(groups: int) -> list[str]:
    """What tells apart the variables of outputs that are modelled one by one."""
    return [""] if groups == 1 else [f"_y{index + 1}" for index in range(groups)]


@dataclass(frozen=True, eq=False)
class Plan:
    """What a model has worked out for one group of outputs, ready for any method of inference."""

    outputs: Array
    alternatives: Sequence[Alternative]
    """The likeliest first."""
    tails: Reweighting | None = None
    advise: Callable[[Problem, Values], list[str]] = field(default=lambda problem, values: [])
    """What the data hold against the model at these values."""

    @cached_property
    def located(self) -> list[tuple[Alternative, Space, list[Peak]]]:
        """Each alternative with the peaks of its posterior. Those after the first start from the first one's."""
        found: list[tuple[Alternative, Space, list[Peak]]] = []
        for alternative in self.alternatives:
            space = Space(alternative.problem)
            if found and alternative.problem.is_linear and space.size == found[0][1].size:
                first = found[0][2][0]
                peaks = [climb(space, first.position, first.root, rounds=1, tolerance=0.05)]
            else:
                peaks = find_peaks(space, alternative.guesses)
            found.append((alternative, space, peaks))
        return found

    @cached_property
    def log_masses(self) -> Array:
        """Laplace's estimate of each alternative's part in the evidence."""
        own = [a.log_prior + log_sum(np.array([peak.log_mass for peak in peaks])) for a, _, peaks in self.located]
        return np.array(own) + self.correction

    @property
    def correction(self) -> float:
        return self.tails.correction if self.tails else 0.0

    @property
    def best(self) -> tuple[Problem, Values]:
        alternative, space, peaks = self.located[int(self.log_masses.argmax())]
        return alternative.problem, space.values(peaks[0].position)

    def plausible(self) -> Iterator[tuple[Alternative, Space, list[Peak], float]]:
        """With each one's share of the posterior."""
        for entry, share in zip(self.located, normalised(self.log_masses), strict=True):
            if share > _NEGLIGIBLE:
                yield *entry, share


class Point(NamedTuple):
    """Hyperparameters, and how many consecutive draws share them."""

    problem: Problem
    values: Values
    repeats: int


@dataclass(frozen=True, eq=False)
class Mixture:
    plan: Plan
    parts: Sequence[tuple[Problem, Space, Particles]]
    shares: Array
    log_evidence: float

    @staticmethod
    def integrated(plan: Plan) -> Mixture:
        parts, logs = [], []
        for alternative, space, peaks, share in plan.plausible():
            batch = max(int(alternative.problem.effort * share**0.75), 16 + 2 * space.size)
            parts.append((alternative.problem, space, particles := integrate(space, peaks, batch)))
            logs.append(alternative.log_prior + particles.log_evidence + plan.correction)
        return Mixture(plan, parts, normalised(np.array(logs)), log_sum(np.array(logs)))

    @staticmethod
    def at(plan: Plan, problem: Problem, values: Values) -> Mixture:
        space = Space(problem)
        particles = at_point(space, space.position(values))
        return Mixture(plan, [(problem, space, particles)], np.ones(1), particles.log_evidence + plan.correction)

    @staticmethod
    def maximised(plan: Plan) -> Mixture:
        """At the maximum of the marginal likelihood, over the delay too."""
        found = []
        for alternative in plan.alternatives:
            space = Space(alternative.problem, with_prior=False)
            peak = max(
                find_peaks(space, alternative.guesses, tolerance=1e-4, refresh=False), key=lambda peak: peak.height
            )
            found.append((peak.height, alternative.problem, space.values(peak.position)))
        return Mixture.at(plan, *max(found, key=lambda entry: entry[0])[1:])

    @property
    def effective(self) -> float:
        """The number of independent points that would be as accurate."""
        inverse = sum(
            share**2 / max(particles.effective, 1e-3)
            for share, (*_, particles) in zip(self.shares, self.parts, strict=True)
        )
        return float(1 / inverse) if inverse else np.inf

    @property
    def heaviest(self) -> tuple[Problem, Values]:
        problem, space, particles = self.parts[int(self.shares.argmax())]
        return (problem, space.values(particles.positions[0])) if len(particles.weights) == 1 else self.plan.best

    def points(self, draws: int) -> list[Point]:
        weights = np.concatenate(
            [share * particles.weights for share, (*_, particles) in zip(self.shares, self.parts, strict=True)]
        )
        every = [
            (problem, space, position) for problem, space, particles in self.parts for position in particles.positions
        ]
        chosen, repeats = np.unique(resample(weights, draws), return_counts=True)
        return [Point(every[i][0], every[i][1].values(every[i][2]), n) for i, n in zip(chosen, repeats, strict=True)]

    def centre(self) -> Centre | None:
        """The exact mean and variance of every response, where the response is linear in the coefficients."""
        if not self.parts[0][0].is_linear:
            return None

        def systems(part: tuple[Problem, Space, Particles], coefficients: Array) -> Ensemble:
            problem, space, particles = part
            return problem.systems(space.values(particles.positions[particles.weights.argmax()]), coefficients)

        def deviations() -> Ensemble:
            found = []
            for share, (problem, space, particles) in zip(self.shares, self.parts, strict=True):
                gaps = (particles.means - particles.weights @ particles.means) * np.sqrt(particles.weights)[:, None]
                covariance = gaps.T @ gaps
                for position, weight in zip(progress("Adding up", particles.positions), particles.weights, strict=True):
                    root = problem.conditional(space.values(position))[1]
                    covariance += weight * root @ root.T
                found.append(systems((problem, space, particles), factor(share * covariance).T))
            return found[0].join(found)

        means = [systems(part, (part[2].weights @ part[2].means)[None]) for part in self.parts]
        return Centre(self.plan.outputs, means[0].join(means), self.shares, Lazy(deviations))


@dataclass(frozen=True, eq=False)
class Drawn:
    """Systems drawn at some points, in the order `order` of the points' own."""

    points: Sequence[Point]
    coefficients: list[Array]
    order: Array
    systems: Ensemble
    variables: dict[str, Table]

    @staticmethod
    def at(
        points: Sequence[Point],
        rng: np.random.Generator,
        shuffle: bool,
        tails: Reweighting | None = None,
        show: bool = True,
    ) -> Drawn:
        repeats = [point.repeats for point in points]
        edges = np.cumsum([0, *repeats])
        noise = tails.draw(edges[-1], rng) if tails else {}
        coefficients, systems = [], []
        for (problem, values, count), start in zip(progress("Drawing", points, show=show), edges, strict=False):
            mean, root = problem.conditional(values)
            coefficients.append(mean + rng.standard_normal((count, root.shape[1])) @ root.T)
            systems.append(
                problem.systems(values | {k: v[start : start + count] for k, v in noise.items()}, coefficients[-1])
            )
        order = rng.permutation(edges[-1]) if shuffle else np.arange(edges[-1])
        joined, problem = systems[0].join(systems).take(order), points[0].problem
        variables = problem.variables(joined, np.concatenate(coefficients)[order])
        for name in problem.priors:
            drawn = np.repeat([point.values[name] for point in points], repeats, axis=0)[order]
            variables.setdefault(name, Table(drawn, problem.coords.get(name, {})))
        free = tails.space.likelihood.priors if tails else {}
        variables |= {name: Table(noise[name][order], {}) for name in free}
        return Drawn(points, coefficients, order, joined, variables)

    def pointwise(self) -> Array:
        """(draws, scored samples): the leave-one-out log likelihood."""
        # Draws that share their hyperparameters would tie, and Pareto smoothing cannot fit a tail of ties.
        parts, integrate = [], len(self.points) == len(self.order)
        for (problem, values, count), coefficients in zip(
            progress("Leaving out", self.points), self.coefficients, strict=True
        ):
            terms = problem.leave_one_out(values, coefficients, integrate)
            parts.append(np.broadcast_to(terms, (count, terms.shape[-1])))
        # For the same reason a sample that no parameter touches is set a hair apart from draw to draw.
        return np.concatenate(parts)[self.order] + np.linspace(0, 1e-10, len(self.order))[:, None]
