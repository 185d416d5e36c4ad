"""The maximum of a Kalman filter's likelihood by Fisher scoring, and Student-t weights around it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bayes_sysid import noise
from bayes_sysid.inference.problem import Space
from bayes_sysid.inference.reweighting import Reweighting, fit_tails
from bayes_sysid.problems.statespace.problem import StateSpaceProblem
from bayes_sysid.solvers.descent import descend
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array, Values

_STEP = 1e-7


class Scoring:
    """-2 log density as `descend` takes it: one error that holds it, and sensitivities that hold the information."""

    def __init__(self, problem: StateSpaceProblem) -> None:
        self.problem, self.space = problem, Space(problem, with_prior=not problem.frame.flat)
        self.ceiling = float(problem.panel.scored.sum(axis=0) @ (50 - np.log(problem.panel.scale))) + 1000
        """More than any log density."""

    def errors(self, parameters: Array) -> tuple[Array, None] | None:
        if not self.problem.form.admits(self.problem.fixed | self.space.values(parameters)):
            return None
        height = self.space.log_density(parameters)[0]
        if not -np.inf < height < self.ceiling:
            return None
        return np.sqrt(2 * (self.ceiling - height)) * np.eye(1, len(parameters) + 1)[0], None

    def sensitivities(self, parameters: Array, state: None) -> Array:
        height, gradient = self.space.gradient(parameters)
        out = np.zeros((len(parameters), len(parameters) + 1))
        root = factor(self.information(parameters))
        out[:, 0], out[:, 1 : 1 + root.shape[1]] = -gradient / np.sqrt(2 * (self.ceiling - height)), root
        return out

    def information(self, position: Array) -> Array:
        """Fisher's, from differences of the innovations. The priors' widths bound what the data leave open."""
        scored = self.problem.panel.scored

        def innovations(at: Array) -> tuple[Array, Array]:
            white, scale = self.problem.filtered(self.space.values(at)).residuals()
            return white[scored], scale[scored]

        (white, scale), rows = innovations(position), np.zeros((2, len(position), int(scored.sum())))
        for index, step in enumerate(_STEP * self.space.spread):
            moved, own = innovations(position + step * (np.arange(len(position)) == index))
            rows[0, index], rows[1, index] = (moved * scale / own - white) / step, (own / scale - 1) / step
        rows[~np.isfinite(rows)] = 0.0
        fisher = rows[0] @ rows[0].T + 2 * rows[1] @ rows[1].T
        for name, _, at in self.space.parts:
            if name == "transient_scale":  # it acts through the initial states, which the innovations do not show
                unknown = sum(not self.problem.unknowns.is_known(stretch) for stretch in self.problem.stretches)
                fisher[at, at] += 2 * unknown * len(self.problem.form.state_scale)
        return self.problem.frame.temper[0] * fisher + np.diag(self.space.spread**-2.0)


@dataclass(frozen=True, eq=False)
class Optimum:
    problem: StateSpaceProblem
    values: Values
    height: float
    path: list[Array]
    """The positions on the way here."""
    converged: bool

    @property
    def penalised(self) -> float:
        """The log likelihood, less half of log N for each parameter."""
        size = len(self.path[-1]) * np.log(len(self.problem.panel)) / 2
        return self.problem.evaluate(self.values)[0] - size if np.isfinite(self.height) else -np.inf

    def _is_exact(self) -> bool:
        """Whether the errors and the noise level are down to rounding. The likelihood then has no top."""
        white, scale = (part[self.problem.panel.scored] for part in self.problem.filtered(self.values).residuals())
        return bool(np.abs(white / scale).max() < noise.FLOOR and np.median(scale) > 0.1 / noise.FLOOR)

    def continued(self, iterations: int, tolerance: float = 0.05, algorithm: str = "gauss-newton") -> Optimum:
        if self.problem.frame.flat and np.isfinite(self.height) and self._is_exact():
            return replace(self, converged=True)
        found = maximise(self.problem, self.values, iterations, tolerance, algorithm)
        return replace(found, path=self.path[:-1] + found.path)


def maximise(
    problem: StateSpaceProblem, start: Values, iterations: int, tolerance: float = 0.05, algorithm: str = "gauss-newton"
) -> Optimum:
    """Climb until a step promises less than `tolerance` of -2 log density."""
    scoring = Scoring(problem)
    position = scoring.space.position(start)
    relative = tolerance / (100 * problem.panel.samples + 2000)
    run = descend(scoring, position, algorithm, iterations if len(position) else 0, relative)
    path = [point for _, point in run.history] or [position]
    values = scoring.space.values(run.parameters)
    return Optimum(problem, values, scoring.ceiling - run.loss / 2, path, run.converged or not len(position))


class JointTails(Reweighting):
    """Of standardised noise. Its level stays a parameter of the Gaussian problem, with the other covariances."""

    def draw(self, count: int, rng: np.random.Generator) -> Values:
        return {"nu": super().draw(count, rng)["nu"]}


def with_tails(found: Optimum, rounds: int) -> tuple[Optimum, Reweighting]:
    """The weighted Gaussian problem that stands for Student-t noise, at its maximum."""
    given, panel = found.problem.frame.innovations, found.problem.panel
    assert isinstance(given, noise.StudentT)
    squares = found.problem.expected_squares(found.values)

    def refit(weights: Array, _: float) -> Array:
        nonlocal found, squares
        found = replace(found, problem=found.problem.changed(panel=panel.weighted(weights))).continued(2)
        return (squares := found.problem.expected_squares(found.values))

    tails = fit_tails(noise.StudentT(1.0, given.nu), 1.0, squares, refit, rounds)
    # Smaller weights would only lower the noise level. So the likelihood is flattened about its top, in their place.
    power = tails.curvature
    correction = tails.correction + 0.5 * np.nansum(np.log(power) + squares * tails.weights * (1 - power))
    found = replace(found, problem=found.problem.changed(panel=panel.weighted(tails.weights))).continued(10)
    flattened = found.problem.changed(temper=(power, found.problem.evaluate(found.values)[0]))
    std = found.values.get("noise_std", 1.0)
    joint = JointTails(tails.weights, std, tails.nu, 1.0, float(correction), tails.space, tails.particles)
    return replace(found, problem=flattened), joint
