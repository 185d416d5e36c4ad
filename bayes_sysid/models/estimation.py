"""Estimates without a prior, as posteriors: Gaussian about the estimate, with its covariance."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from bayes_sysid import noise
from bayes_sysid.data.record import Data
from bayes_sysid.data.series import SEARCHED, Series
from bayes_sysid.inference.mixture import suffixes
from bayes_sysid.lti.polynomials import DIFFERENCE, multiply
from bayes_sysid.models.base import weights_table
from bayes_sysid.models.methods import IV, PEM
from bayes_sysid.posterior.contents import DRAWS, Centre, Contents, FitInfo, Realised, Table
from bayes_sysid.posterior.systems.ensemble import Component, SystemDraws
from bayes_sysid.posterior.systems.transfer import Transfer
from bayes_sysid.problems import advice
from bayes_sysid.problems.transfer import systems
from bayes_sysid.problems.transfer.minimisation import (
    Estimate,
    by_instruments,
    by_prediction_errors,
    jointly,
    prefilter_of,
)
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.solvers.transfer.design import Source
from bayes_sysid.solvers.transfer.prediction_errors import Polynomials
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.types import Array


class Start(NamedTuple):
    structure: TransferProblem
    known: Sequence[Polynomials] = ()


def estimate(
    model: Any,
    experiments: list[Data],
    series: list[Series],
    method: PEM | IV,
    start: Callable[[Series, PEM | IV], Start],
) -> Contents:
    channels, heavy = experiments[0].channels, isinstance(model.innovations, noise.StudentT)
    if isinstance(method, IV):
        if heavy or any(each.weights is not None for each in series):
            raise ValueError('method="iv" takes no weights and no Student-t noise. Use method="pem".')
        found = [by_instruments(start(each, method).structure, method, experiments) for each in series]
    else:
        prefilter = prefilter_of(method, channels.dt)
        found = [by_prediction_errors(*start(each, method), method, prefilter, model.innovations) for each in series]
    root = block_diag(*(each.root for each in found))
    if isinstance(method, PEM) and method.criterion == "determinant" and len(found) > 1 and not heavy:
        found, root = jointly(found, root, method)
    errors = np.array([each.errors for each in found]) if len(found) > 1 else None
    covariance = _innovation_covariance(found, errors)

    groups = list(zip(found, suffixes(len(found)), strict=True))
    names = [name + suffix for each, suffix in groups for name in _names(each)]
    outputs = list(channels.outputs)
    tables = {
        "covariance": Table(root @ root.T, {"parameter": names, "other_parameter": names}),
        "innovation_covariance": Table(covariance, {"output": outputs, "other_output": outputs}),
        **weights_table(experiments, [each.tails.weights for each in found if each.tails]),
    }
    if isinstance(method, PEM):
        tables["history"] = _history(found, names)
    notes = [note for output, each in enumerate(found) for note in _advise(model, each, output, channels, method)]
    name, criteria = type(method).__name__.lower(), _criteria(found, covariance, method)
    settings = {key: "<array>" if isinstance(value, np.ndarray) else repr(value) for key, value in vars(method).items()}
    info = FitInfo(repr(model), name, criteria=criteria, settings=settings, notes=list(dict.fromkeys(notes)))
    centres = [_centre(each, output) for output, each in enumerate(found)]
    return Contents(experiments, info, Lazy(lambda: _realise(found, root)), centres, tables)


def _innovation_covariance(found: list[Estimate], errors: Array | None) -> Array:
    stds = np.sqrt([each.variance for each in found])
    if errors is None:
        return np.outer(stds, stds)
    errors = np.nan_to_num(errors)
    sizes = np.maximum(np.linalg.norm(errors, axis=1), 1e-300)
    return np.outer(stds / sizes, stds / sizes) * (errors @ errors.T)


def _criteria(found: list[Estimate], covariance: Array, method: PEM | IV) -> dict[str, float]:
    """The loss is det Λ or trace Λ. AIC and BIC are on the scale of -2 log likelihood, and count the initial state."""
    samples = np.array([each.structure.series.samples for each in found])
    counts = np.array([each.objective.size + each.objective.local_rank for each in found])
    losses = np.array([each.loss for each in found]) / samples
    joint = isinstance(method, PEM) and method.criterion == "determinant"
    scale = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    dependence = (
        max(np.linalg.slogdet(covariance / scale / scale[:, None])[1], -50.0) if joint and len(found) > 1 else 0.0
    )

    def combined(values: Array) -> float:
        return float(values.prod() * np.exp(dependence) if joint else values.sum())

    criteria = {"loss": combined(losses), "fpe": combined(losses * (samples + counts) / (samples - counts))}
    if isinstance(method, PEM) and method.prefilter is None:
        deviance = -2 * sum(each.log_likelihood for each in found) + samples.min() * dependence
        count = counts.sum() + sum(2 if each.tails else 1 for each in found) + joint * len(found) * (len(found) - 1) / 2
        criteria |= {"aic": float(deviance + 2 * count), "bic": float(deviance + np.log(samples.mean()) * count)}
    return criteria


def _names(found: Estimate) -> list[str]:
    structure, orders = found.structure, found.objective.orders
    inputs, names = len(structure.series.inputs), []
    for term in found.objective.design.shared:
        if isinstance(term.source, int):
            names += [f"{structure.response}[{lag}]{systems.input_suffix(term.source, inputs)}" for lag in term.lags]
        else:
            names += [f"A[{lag}]" for lag in term.lags] if term.source is Source.OUTPUT else ["level"]
    for index, order in enumerate(structure.setting.orders["F"]):
        names += [f"F[{lag + 1}]{systems.input_suffix(index, inputs)}" for lag in range(order)]
    return names + [
        f"{p}[{lag + 1}]"
        for p, order in zip("ACD", (orders.na, orders.nc, orders.nd), strict=True)
        for lag in range(order)
    ]


def _history(found: list[Estimate], names: list[str]) -> Table:
    """An output that has converged keeps its last values."""
    steps = range(max(len(each.history) for each in found))
    rows = [[each.history[min(step, len(each.history) - 1)] for each in found] for step in steps]
    samples = [each.structure.series.samples for each in found]
    values = [
        [np.divide([loss for loss, _ in row], samples).sum(), *np.concatenate([p for _, p in row])] for row in rows
    ]
    return Table(np.array(values), {"iteration": np.array(steps), "quantity": ["loss", *names]})


def _transfer(found: Estimate, parameters: Array, std: Any, nu: Any) -> tuple[Transfer, Array]:
    """The systems of (draws, parameters), and the experiments' own levels."""
    objective = found.objective
    shared, denominators, a, c, d = objective.unpack(parameters)
    d = d if found.noise is None else found.noise
    d = multiply(d, DIFFERENCE) if objective.orders.integrated else d
    levels = np.tile(found.levels, (len(parameters), 1))
    parts = a, c, d, std, nu
    return systems.as_transfer(
        objective.series, objective.design, np.hstack([shared, levels]), denominators, parts
    ), levels


def _centre(found: Estimate, output: int) -> Centre:
    noise_parts = np.sqrt(found.variance), found.tails.nu if found.tails else np.inf
    deviations = Lazy(lambda: _transfer(found, found.root.T, *noise_parts)[0]) if found.structure.is_linear else None
    return Centre(np.array([output]), _transfer(found, found.parameters[None], *noise_parts)[0], np.ones(1), deviations)  # type: ignore[arg-type]


def _realise(found: list[Estimate], root: Array) -> Realised:
    rng = np.random.default_rng(0)
    steps = np.split(
        rng.standard_normal((DRAWS, root.shape[1])) @ root.T, np.cumsum([len(e.parameters) for e in found]), 1
    )
    components, variables = [], {}
    for output, (each, step, suffix) in enumerate(zip(found, steps, suffixes(len(found)), strict=False)):
        freedom = each.objective.freedom
        drawn = {"noise_std": np.sqrt(each.variance * freedom / rng.chisquare(freedom, DRAWS))}
        drawn = each.tails.draw(DRAWS, rng) if each.tails else drawn
        transfer, levels = _transfer(each, each.parameters + step, drawn["noise_std"], drawn.get("nu", np.inf))
        components.append(Component(transfer, np.arange(DRAWS), np.array([output])))
        structure = each.structure
        own = systems.variables(
            transfer, each.objective.design, levels, structure.response, structure.has_offset, structure.open_delays
        )
        for name, table in (own | {name: Table(values, {}) for name, values in drawn.items()}).items():
            variables[name + suffix] = table.renamed(suffix)
    return Realised(SystemDraws(components), variables)


def _advise(model: Any, found: Estimate, output: int, channels: Any, method: PEM | IV) -> list[str]:
    series, name = found.structure.series, channels.outputs[output]
    notes = advice.on_settling(_centre(found, output).systems, series, name) + advice.on_inputs(
        series.excerpt(), channels
    )
    if isinstance(method, PEM) and method.prefilter is None and found.variance > (1e-6 * series.output_scale) ** 2:
        part = series.window(0, min(len(series), SEARCHED))
        notes += model.advise_on_residuals(found.errors[: len(part)], part, name, channels, found.structure.setting)
    if not found.converged:
        notes.append(
            f"The search for {name!r} stopped before it converged. Raise bs.PEM(iterations=...), or lower the orders."
        )
    return notes
