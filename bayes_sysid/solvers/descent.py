"""Minimisation of a sum of squares with damped steps."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayes_sysid.support.types import Array

ALGORITHMS = ("gauss-newton", "newton", "gradient")


class Objective(Protocol):
    def errors(self, parameters: Array) -> tuple[Array, Any] | None:
        """The errors and whatever `sensitivities` needs, or None where the parameters are not allowed."""

    def sensitivities(self, parameters: Array, state: Any) -> Array:
        """(parameters, errors): the errors' derivatives."""


@dataclass(frozen=True)
class Descent:
    parameters: Array
    loss: float
    """The sum of squares."""
    history: list[tuple[float, Array]]
    converged: bool


def descend(objective: Objective, start: Array, algorithm: str, iterations: int, tolerance: float) -> Descent:
    """Levenberg–Marquardt damping around the curvature of the chosen algorithm.

    It stops when an undamped Gauss–Newton step promises less than `tolerance` of the loss, or when no step helps.
    """
    parameters, found = start, objective.errors(start)
    if found is None:
        return Descent(start, np.inf, [], False)
    loss, damping = float(found[0] @ found[0]), 1e-4
    history = [(loss, start)]
    for _ in range(iterations):
        sensitivities = objective.sensitivities(parameters, found[1])
        curvature = sensitivities @ sensitivities.T
        if not np.isfinite(curvature).all():
            break
        scale = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))
        slope = sensitivities @ found[0] / scale
        sizes, directions = np.linalg.eigh(curvature / scale / scale[:, None])
        if ((directions.T @ slope) ** 2 / (np.abs(sizes) + 1e-14)).sum() <= tolerance * loss:
            return Descent(parameters, loss, history, True)
        if algorithm == "newton":
            sizes, directions = np.linalg.eigh(_hessian(objective, parameters, slope, scale, loss))
        elif algorithm == "gradient":
            sizes = np.zeros_like(sizes)
        while True:
            step = -directions @ (directions.T @ slope / (np.abs(sizes) + damping)) / scale
            trial = objective.errors(parameters + step)
            if trial is not None and trial[0] @ trial[0] < loss:
                break
            damping *= 6
            if damping > 1e8:
                return Descent(parameters, loss, history, True)
        parameters, found, loss, damping = parameters + step, trial, float(trial[0] @ trial[0]), max(damping / 8, 1e-15)
        history.append((loss, parameters))
    return Descent(parameters, loss, history, False)


def _hessian(objective: Objective, parameters: Array, slope: Array, scale: Array, loss: float) -> Array:
    """By differences of the analytic gradient, in scaled parameters."""
    hessian, step = np.eye(len(parameters)), 1e-6 * np.sqrt(loss)
    for i in range(len(parameters)):
        moved = parameters + step / scale * (np.arange(len(parameters)) == i)
        if (found := objective.errors(moved)) is not None:
            hessian[i] = (objective.sensitivities(moved, found[1]) @ found[0] / scale - slope) / step
    return (hessian + hessian.T) / 2


def inverse_root(sensitivities: Array) -> tuple[Array, float]:
    """R with R Rᵀ = (S Sᵀ)⁻¹, and the reciprocal condition of the scaled S. An undetermined direction gets a huge R."""
    scale = np.sqrt(np.einsum("it,it->i", sensitivities, sensitivities))
    scale[scale == 0] = 1.0
    triangle = np.zeros((len(scale), len(scale)))
    found = np.linalg.qr((sensitivities / scale[:, None]).T, mode="r")
    triangle[: len(found)] = found
    _, sizes, directions = np.linalg.svd(triangle)
    return directions.T / np.maximum(sizes, 1e-13) / scale[:, None], float(sizes.min(initial=1.0))
