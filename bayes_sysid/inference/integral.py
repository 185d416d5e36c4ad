"""What integrating a model gives, whether by importance sampling or by Markov chains, and draws from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_sysid.inference.hypotheses import Hypotheses
from bayes_sysid.inference.problem import Problem
from bayes_sysid.inference.reweighting import Reweighting
from bayes_sysid.posterior.contents import Centre, Table
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.support.notes import Note
from bayes_sysid.support.progress import progress
from bayes_sysid.support.types import Array, Values

_TIE_BREAK = 1e-10  # between draws, since Pareto smoothing cannot fit a tail of equal values


def suffixes(groups: int) -> list[str]:
    """What tells apart the variables of outputs that are modelled one by one."""
    return [""] if groups == 1 else [f"_y{index + 1}" for index in range(groups)]


class Point(NamedTuple):
    """Hyperparameters, and how many consecutive draws share them."""

    problem: Problem
    values: Values
    repeats: int = 1


class Drawn(NamedTuple):
    outputs: Array
    systems: Ensemble
    variables: dict[str, Table]
    pointwise: Callable[[], Array] | None = None
    """Gives (draws, scored samples): the leave-one-out log likelihood."""


class Case(NamedTuple):
    """One value of the choices that a model left open."""

    arguments: dict[str, Any]
    """Those of the model that fix it."""
    share: float
    """Of the posterior."""
    log_prior: float
    order: int


class Integral(ABC):
    """The posterior of one group of outputs."""

    log_evidence: float
    evidence_error: float = 0.0
    """That of `log_evidence`, where it is large enough to change a ranking."""
    tails: Reweighting | None
    diagnostics: dict[str, float]
    is_rough: bool = False
    """Whether it failed its own check."""
    has_pointwise: bool = False
    """Whether its draws have a leave-one-out log likelihood."""

    @property
    @abstractmethod
    def hypotheses(self) -> Hypotheses:
        """Alternatives with the same parameters, for the methods that need a gradient."""

    @abstractmethod
    def points(self, count: int) -> list[Point]:
        """That many draws of those parameters."""

    @abstractmethod
    def draw(self, count: int, rng: np.random.Generator) -> Drawn:
        """In random order."""

    @abstractmethod
    def notes(self) -> list[Note]:
        """What the data hold against the model."""

    def centre(self) -> Centre | None:
        """The exact mean and variance of every response, where they are known."""
        return None

    def cases(self) -> list[Case]:
        """The narrower models that it is an average of, if they are worth telling apart. The likeliest is first."""
        return []


def draw_at(
    points: Sequence[Point], rng: np.random.Generator, shuffle: bool = False, tails: Reweighting | None = None
) -> Drawn:
    """Systems at these points, with their coefficients drawn exactly."""
    repeats = [point.repeats for point in points]
    edges = np.cumsum([0, *repeats])
    noise = tails.draw(edges[-1], rng) if tails else {}
    coefficients = []
    systems = []
    for (problem, values, count), start in zip(progress("Drawing", points), edges, strict=False):
        mean, root = problem.conditional(values)
        coefficients.append(mean + rng.standard_normal((count, root.shape[1])) @ root.T)
        own = {name: drawn[start : start + count] for name, drawn in noise.items()}
        systems.append(problem.systems(values | own, coefficients[-1]))
    order = rng.permutation(edges[-1]) if shuffle else np.arange(edges[-1])
    joined = systems[0].join(systems).take(order)
    first = points[0].problem
    variables = first.variables(joined, np.concatenate(coefficients)[order])
    for name in (name for name, prior in first.priors.items() if prior.is_shown):
        drawn = np.repeat([point.values[name] for point in points], repeats, axis=0)[order]
        variables.setdefault(name, Table(drawn, first.coords.get(name, {})))
    variables |= {name: Table(noise[name][order], {}) for name in (tails.space.likelihood.priors if tails else ())}

    def pointwise() -> Array:
        integrate = max(repeats) == 1  # else draws that share their hyperparameters would tie
        parts = []
        for (problem, values, count), own in zip(progress("Leaving out", points), coefficients, strict=True):
            terms = problem.leave_one_out(values, own, integrate)
            parts.append(np.broadcast_to(terms, (count, terms.shape[-1])))
        return np.concatenate(parts)[order] + np.linspace(0, _TIE_BREAK, len(order))[:, None]

    return Drawn(first.outputs, joined, variables, pointwise)
