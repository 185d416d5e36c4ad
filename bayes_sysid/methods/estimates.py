"""Estimates without a prior, as posteriors: Gaussian about the estimate, with its covariance."""

from typing import Any

import numpy as np

from bayes_sysid.data.record import Data
from bayes_sysid.inference.estimate import Estimate, Estimates
from bayes_sysid.inference.integral import suffixes
from bayes_sysid.methods.base import realised, weights_table
from bayes_sysid.posterior.contents import DRAWS, Contents, FitInfo, Realised, Table
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.notes import Note
from bayes_sysid.support.types import Array

_DEPENDENT = -50.0  # the log determinant of a correlation that is singular to rounding


def from_estimates(
    experiments: list[Data], found: Estimates, method: str, options: Any, is_joint: bool, is_likelihood: bool
) -> Contents:
    """`is_likelihood` says whether the loss was the likelihood's, so that AIC and BIC apply."""
    groups, root = found
    names = parameter_names(groups)
    outputs = list(experiments[0].output_names)
    spread = np.concatenate([own.slopes for own in groups])[:, None] * root
    stds = np.sqrt(np.concatenate([own.variances for own in groups]))
    correlation = _correlation(np.concatenate([own.errors for own in groups])) if len(outputs) > 1 else np.ones((1, 1))
    tables = {
        "covariance": Table(spread @ spread.T, {"parameter": names, "other_parameter": names}),
        "innovation_covariance": Table(
            np.outer(stds, stds) * correlation, {"output": outputs, "other_output": outputs}
        ),
        **weights_table(experiments, [own.tails for own in groups]),
    }
    notes = [note for own in groups for note in own.notes]
    if not all(own.converged for own in groups):
        text = "The search stopped before it converged."
        notes.append(Note("not_converged", text, "Raise bs.PEM(iterations=...), or lower the orders."))
    dependence = max(np.linalg.slogdet(correlation)[1], _DEPENDENT) if is_joint else None
    info = FitInfo(
        method,
        criteria=_losses(groups, dependence) | (_information_criteria(groups, dependence) if is_likelihood else {}),
        settings={key: "<array>" if isinstance(own, np.ndarray) else repr(own) for key, own in vars(options).items()},
        notes=list(dict.fromkeys(notes)),
    )

    def draw() -> Realised:
        rng = np.random.default_rng(0)
        steps = rng.standard_normal((DRAWS, root.shape[1])) @ root.T
        parts = np.split(steps, np.cumsum([len(own.names) for own in groups])[:-1], axis=1)
        return realised([own.draw(part, rng) for own, part in zip(groups, parts, strict=True)])

    return Contents(experiments, info, Lazy(draw), [own.centre for own in groups], tables)


def parameter_names(groups: list[Estimate]) -> list[str]:
    return [name + suffix for own, suffix in zip(groups, suffixes(len(groups)), strict=True) for name in own.names]


def _correlation(errors: Array) -> Array:
    errors = np.nan_to_num(errors)
    units = errors / np.maximum(np.linalg.norm(errors, axis=1, keepdims=True), 1e-300)
    return units @ units.T


def _losses(groups: list[Estimate], dependence: float | None) -> dict[str, float]:
    """The trace of Λ or, given the log determinant of its correlation, its determinant."""

    def combined(parts: list[Array]) -> float:
        variances = np.concatenate(parts)
        return float(variances.sum() if dependence is None else variances.prod() * np.exp(dependence))

    final = [own.losses * (own.samples + own.unknowns) / (own.samples - own.unknowns) for own in groups]
    return {"loss": combined([own.losses for own in groups]), "fpe": combined(final)}


def _information_criteria(groups: list[Estimate], dependence: float | None) -> dict[str, float]:
    """On the scale of -2 log likelihood. They count the initial states."""
    samples = [own.samples for own in groups]
    deviance = -2 * sum(own.log_likelihood for own in groups)
    count = sum(own.unknowns * len(own.losses) + own.noise_parameters for own in groups)
    if dependence is not None and len(groups) > 1:  # each group's likelihood leaves out the others' errors
        deviance += min(samples) * dependence
        count += len(groups) * (len(groups) - 1) / 2
    return {"aic": float(deviance + 2 * count), "bic": float(deviance + np.log(np.mean(samples)) * count)}
