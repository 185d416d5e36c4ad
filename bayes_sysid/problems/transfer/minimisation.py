"""The estimate of one output's parameters without a prior, with its covariance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bayes_sysid import noise
from bayes_sysid.data.record import Data, own_samples
from bayes_sysid.inference.reweighting import Reweighting, fit_tails
from bayes_sysid.lti.filters import filtered
from bayes_sysid.lti.polynomials import is_stable, stabilised
from bayes_sysid.models.methods import IV, PEM
from bayes_sysid.problems.transfer.optima import objective_of, optima
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.problems.transfer.systems import own_offset
from bayes_sysid.solvers import residuals
from bayes_sysid.solvers.descent import Descent, descend, inverse_root
from bayes_sysid.solvers.transfer.design import Design, Source
from bayes_sysid.solvers.transfer.instruments import Equation
from bayes_sysid.solvers.transfer.prediction_errors import (
    Orders,
    Polynomials,
    PredictionErrors,
    Weighted,
    least_squares,
)
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array

type Filter = tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Estimate:
    structure: TransferProblem
    objective: PredictionErrors
    parameters: Array
    root: Array
    """Of the parameters' covariance."""
    loss: float
    """The sum of the squared errors, after any prefilter."""
    variance: float
    """Of the innovations."""
    errors: Array
    """The innovations, NaN where not scored."""
    levels: Array
    """Each experiment's own constant, if it has one."""
    log_likelihood: float = np.nan
    history: list[tuple[float, Array]] = field(default_factory=list)
    converged: bool = True
    tails: Reweighting | None = None
    noise: Array | None = None
    """D, where it was found apart from the parameters."""


def prefilter_of(method: PEM, dt: float) -> Filter | None:
    if method.prefilter is None:
        return None
    first, second = method.prefilter
    if np.ndim(first) or np.ndim(second):
        numerator, denominator = np.array(first, float, ndmin=1), np.array(second, float, ndmin=1)
        if not (
            np.isfinite(numerator).all()
            and numerator.any()
            and denominator[0]
            and is_stable(denominator / denominator[0])
        ):
            raise ValueError("The prefilter must be stable and not zero.")
        return numerator, denominator
    from scipy.signal import butter

    low, high = first * dt / np.pi, second * dt / np.pi
    if not 0 <= low < min(high, 1) or (low == 0 and high >= 1):
        raise ValueError(f"The prefilter's band must lie within, and be narrower than, 0 to π / dt = {np.pi / dt:g}.")
    edges, kind = (high, "low") if low == 0 else (low, "high") if high >= 1 else ([low, high], "band")
    return butter(2, edges, kind)


def _undetermined() -> DataError:
    return DataError(
        "The data do not determine every coefficient: the input excites too little, or the orders are too high. "
        "Lower them (bs.excitation_order(u) tells how far), or fit with a prior by leaving method out."
    )


def _through_colour(effects: Array, errors: Array) -> Array:
    """From the effects of each error to those of the white noise that drives the errors, at the errors' variance."""
    if not residuals.whiteness(errors).exceeds(1e-3, 0.1):
        return effects
    polynomial = stabilised(residuals.autoregression(errors))
    return filtered(effects[:, ::-1].copy(), None, polynomial) * np.nanstd(residuals.prewhitened(errors))


def _measure(
    structure: TransferProblem, objective: PredictionErrors, run: Descent, root: Array | None = None
) -> Estimate:
    """The covariance and the fit at an optimum. `root` is that of the covariance under unit noise, if it is known."""
    series, plain = objective.series, objective
    if objective.prefilter is not None:
        plain = PredictionErrors(series, objective.design, objective.orders)
    errors, levels, log_determinant = plain.innovations(run.parameters, own_offset(objective.design))
    if root is None:
        if (found := objective.errors(run.parameters)) is None:
            raise _undetermined()
        sensitivities = objective.sensitivities(run.parameters, found[1]) / found[1].inflation
        if not np.isfinite(sensitivities).all():
            raise _undetermined()
        root = inverse_root(sensitivities)[0]
        if objective.prefilter is not None:  # the filtered errors are not white, so this is the sandwich form
            effects = _through_colour(objective.prefiltered(root.T @ sensitivities, transposed=True), errors)
            root = root @ np.linalg.qr(effects.T, mode="r").T
    loss = float(np.nansum(errors**2))
    variance = max(plain.variance(loss), (1e-16 * series.output_scale) ** 2)
    known = structure.fixed.get("noise_std")
    variance, spread = (known**2, known**2) if known else (variance, max(loss, variance) / series.samples)
    log_likelihood = -0.5 * (series.samples * np.log(2 * np.pi * spread) + loss / spread + log_determinant)
    root = np.sqrt(variance) * root
    return Estimate(
        structure,
        objective,
        run.parameters,
        root,
        run.loss,
        variance,
        errors,
        levels,
        log_likelihood,
        run.history,
        run.converged,
    )


def _minimise(
    structure: TransferProblem, known: Sequence[Polynomials], method: PEM, prefilter: Filter | None, starts: int
) -> Estimate:
    objective = objective_of(structure, prefilter)
    if objective.freedom < 1:
        raise DataError(
            f"{structure.series.samples} samples are too few for {objective.size} coefficients and an initial state "
            "without a prior. Lower the orders, or leave method out."
        )
    if not objective.is_nonlinear and prefilter is None and not objective.orders.integrated:
        parameters, root, loss, condition = least_squares(objective)
        if condition < 1e-10:
            raise _undetermined()
        return _measure(structure, objective, Descent(parameters, loss, [(loss, parameters)], True), root)
    excerpt = structure.series.excerpt()
    part = structure if excerpt is structure.series else structure.changed(series=excerpt)
    best = optima(part, objective if part is structure else objective_of(part, prefilter), known, starts)[0]
    if not best.history:
        raise _undetermined()
    # The search itself is by Gauss-Newton. The chosen algorithm repeats it from the start that won.
    again = method.algorithm != "gauss-newton" or method.iterations < len(best.history)
    earlier = [] if again or part is not structure else best.history[:-1]
    start = best.history[0][1] if again else best.parameters
    run = descend(objective, start, method.algorithm, method.iterations - len(earlier), 1e-6 / structure.series.samples)
    return _measure(structure, objective, replace(run, history=earlier + run.history))


def by_prediction_errors(
    structure: TransferProblem,
    known: Sequence[Polynomials],
    method: PEM,
    prefilter: Filter | None,
    innovations: noise.Innovations,
) -> Estimate:
    found = _minimise(structure, known, method, prefilter, 5)
    if not isinstance(innovations, noise.StudentT):
        return found
    series, starts = structure.series, 5
    first = found.errors**2 / (1.0 if series.weights is None else series.weights)

    def refit(weights: Array, std: float) -> Array:
        nonlocal found, starts
        weighted = structure.changed(series=replace(series, weights=weights), std=std)
        found, starts = _minimise(weighted, [found.objective.unpack(found.parameters)], method, prefilter, starts), 0
        found = replace(found, errors=found.errors / np.sqrt(weights))
        return found.errors**2

    scale, memory = series.output_scale, structure.setting.memory
    tails = fit_tails(innovations, scale, first, refit, resolution=series.resolution, memory=memory)
    refit(tails.gaussian_weights, tails.std)
    log_likelihood = tails.space.likelihood.evaluate({"noise_std": tails.std, "nu": tails.nu})[0]
    return replace(found, tails=tails, log_likelihood=log_likelihood)


def jointly(found: list[Estimate], root: Array, method: PEM) -> tuple[list[Estimate], Array]:
    """Minimise det Λ, by weighting the errors with the inverse of their own covariance until it stops changing."""
    objectives, parameters = [each.objective for each in found], np.concatenate([each.parameters for each in found])
    joint, converged = Weighted(objectives, np.eye(len(found))), False
    history: list[Array] = []
    count = int(joint.common.sum())
    if count < max(objective.series.samples for objective in objectives) or method.prefilter is not None:
        return found, root  # the joint criterion would drop the samples that another output lacks
    for _ in range(20):
        errors = Weighted(objectives, np.eye(len(found))).errors(parameters)
        assert errors is not None
        own = errors[0].reshape(len(found), -1)
        mixing, condition = inverse_root(own / np.sqrt(min(objective.freedom for objective in objectives)))
        if condition < 1e-7 or min(each.variance / each.structure.series.output_scale**2 for each in found) < 1e-20:
            return found, root  # Λ is singular, and every estimate has the same determinant
        joint = Weighted(objectives, mixing.T)
        run = descend(joint, parameters, method.algorithm, method.iterations, 1e-6 / count)
        parameters, history = run.parameters, history + [point for _, point in run.history[1:]]
        if converged := len(run.history) == 1:
            break
    state = joint.errors(parameters)
    assert state is not None
    root = inverse_root(joint.sensitivities(parameters, state[1]))[0]

    def updated(index: int, each: Estimate) -> Estimate:
        points = [joint.split(point)[index] for point in history]
        steps = each.history + [(float(np.nansum(each.objective.innovations(p, None)[0] ** 2)), p) for p in points]
        measured = _measure(each.structure, each.objective, Descent(steps[-1][1], steps[-1][0], steps, converged))
        return replace(measured, root=joint.split(root)[index])

    return [updated(index, each) for index, each in enumerate(found)], root


def by_instruments(structure: TransferProblem, method: IV, experiments: list[Data]) -> Estimate:
    series, setting = structure.series, structure.setting
    whole = replace(series, observed=np.ones(len(series), bool), settled=np.zeros_like(series.settled))
    linear = structure.changed(series=whole)  # with A among the regressors
    own = [term for term in linear.design.local if term.source is Source.CONSTANT]
    design = Design(own, linear.design.shared)
    rows = design.rows(series)[len(own) :]
    if own:
        rows = np.vstack([rows[:-1], series.along_time(np.eye(len(series.spans))), rows[-1]])
    equation = Equation(series, rows, [len(knots) for knots in setting.knots], setting.delays, setting.orders["A"])
    if method.instruments is None or isinstance(method.instruments, str):
        result = equation.with_delayed_inputs() if method.instruments else equation.four_step()
    else:
        given, scored = np.asarray(method.instruments, float), own_samples(experiments)
        if given.ndim not in (1, 2) or len(given) != scored.sum() or not np.isfinite(given).all():
            raise DataError(f"The instruments must be finite, with a row for each of the {scored.sum()} samples.")
        signals = np.zeros((given[0].size, len(series)))
        signals[:, scored] = given.T
        result = equation.with_signals(signals)
    objective, size = PredictionErrors(series, design, Orders()), design.size - len(own) - 1
    variance = max(float(np.nanmean(result.errors**2)), (1e-16 * series.output_scale) ** 2)
    parameters, levels = np.split(result.coefficients, [size])
    loss = variance * series.samples
    return Estimate(
        linear, objective, parameters, result.root[:size], loss, variance, result.errors, levels, noise=result.noise
    )
