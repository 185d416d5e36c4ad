"""Minimisation of a sum of squares with damped steps."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bayes_sysid.lti.polynomials import padded
from bayes_sysid.support import Array, compress

ALGORITHMS = ("gauss-newton", "newton", "gradient")
_DAMPING = 1e-4  # at first, of the scaled curvature: nearly a full step
_LEAST_DAMPING = 1e-15  # rounding
_MOST_DAMPING = 1e8  # past it, what a step gains is lost to rounding
_AFTER_FAILURE = 6  # the damping rises by less than it falls, so that it does not cycle
_AFTER_SUCCESS = 8
_FLAT = 1e-14  # a scaled curvature that is rounding
_STEP = 1e-6  # of the errors' size: for differences, well above rounding
UNDETERMINED = 1e-10  # the reciprocal condition below which the data do not tell parameters apart


class Objective(Protocol):
    def errors(self, parameters: Array) -> tuple[Array, Any] | None:
        """The errors and whatever `sensitivities` needs, or None where the parameters are not allowed."""

    def sensitivities(self, parameters: Array, state: Any) -> Array:
        """(parameters, errors): the errors' derivatives."""


@dataclass(frozen=True)
class Descent:
    parameters: Array
    loss: float  # the sum of squares
    history: list[tuple[float, Array]]
    converged: bool


def descend(objective: Objective, start: Array, algorithm: str, iterations: int, tolerance: float) -> Descent:
    """Levenberg–Marquardt damping around the curvature of the chosen algorithm.

    It stops when an undamped Gauss–Newton step promises less than `tolerance` of the loss, or when no step helps.
    """
    if (found := objective.errors(start)) is None:
        return Descent(start, np.inf, [], False)
    parameters = start
    errors, state = found
    loss = float(errors @ errors)
    damping = _DAMPING
    history = [(loss, start)]
    for _ in range(iterations):
        sensitivities = objective.sensitivities(parameters, state)
        curvature = sensitivities @ sensitivities.T
        if not np.isfinite(curvature).all():
            break
        scale = np.sqrt(np.where(curvature.diagonal() > 0, curvature.diagonal(), 1.0))
        slope = sensitivities @ errors / scale
        sizes, directions = np.linalg.eigh(curvature / scale / scale[:, None])
        if ((directions.T @ slope) ** 2 / (np.abs(sizes) + _FLAT)).sum() <= tolerance * loss:
            return Descent(parameters, loss, history, True)
        if algorithm == "newton":
            sizes, directions = np.linalg.eigh(_hessian(objective, parameters, slope, scale, _STEP * np.sqrt(loss)))
        elif algorithm == "gradient":
            sizes = np.zeros_like(sizes)
        while True:
            trial = parameters - directions @ (directions.T @ slope / (np.abs(sizes) + damping)) / scale
            if (found := objective.errors(trial)) is not None:
                errors, state = found
                if errors @ errors < loss:
                    break
            damping *= _AFTER_FAILURE
            if damping > _MOST_DAMPING:
                return Descent(parameters, loss, history, True)
        parameters = trial
        loss = float(errors @ errors)
        damping = max(damping / _AFTER_SUCCESS, _LEAST_DAMPING)
        history.append((loss, parameters))
    return Descent(parameters, loss, history, False)


def _hessian(objective: Objective, parameters: Array, slope: Array, scale: Array, step: float) -> Array:
    """By differences of the analytic gradient, in scaled parameters."""
    hessian = np.eye(len(parameters))
    for i, moved in enumerate(parameters + np.diag(step / scale)):
        if (found := objective.errors(moved)) is not None:
            errors, state = found
            hessian[i] = (objective.sensitivities(moved, state) @ errors / scale - slope) / step
    return (hessian + hessian.T) / 2


def inverse_root(sensitivities: Array) -> tuple[Array, float]:
    """R with R Rᵀ = (S Sᵀ)⁻¹, and the reciprocal condition of the scaled S. An undetermined direction gets a huge R."""
    scale = np.sqrt(np.einsum("it,it->i", sensitivities, sensitivities))
    scale[scale == 0] = 1.0
    _, sizes, directions = np.linalg.svd(padded(compress(sensitivities / scale[:, None]), len(scale)).T)
    return directions.T / np.maximum(sizes, 1e-13) / scale[:, None], float(sizes.min(initial=1.0))
