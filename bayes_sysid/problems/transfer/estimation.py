"""A transfer function's `Minimum` as an `Estimate`."""

from typing import Any

import numpy as np

from bayes_sysid.inference.estimate import Estimate
from bayes_sysid.inference.integral import Drawn
from bayes_sysid.lti.polynomials import multiply
from bayes_sysid.posterior.contents import Centre, Table
from bayes_sysid.posterior.systems.transfer import Transfer
from bayes_sysid.problems import advice
from bayes_sysid.problems.transfer import systems
from bayes_sysid.problems.transfer.minimisation import Minimum
from bayes_sysid.problems.transfer.structure import input_suffix
from bayes_sysid.solvers.transfer.design import Source
from bayes_sysid.support.lazy import Lazy
from bayes_sysid.support.types import Array


def as_estimate(found: Minimum) -> Estimate:
    problem = found.problem
    objective = found.objective
    series = objective.series
    tails = found.tails
    std = np.sqrt(found.variance)

    def transfer(parameters: Array, noise_std: Any = std, nu: Any = tails.nu if tails else np.inf) -> Transfer:
        polynomials = objective.unpack(parameters)
        shared = np.hstack([polynomials.shared, np.tile(found.levels, (len(parameters), 1))])
        d = multiply(polynomials.d if found.noise is None else found.noise, problem.colour.factor)
        return systems.as_transfer(series, objective.design, polynomials._replace(shared=shared, d=d), noise_std, nu)

    def draw(steps: Array, rng: np.random.Generator) -> Drawn:
        noise = {"noise_std": std * np.sqrt(objective.freedom / rng.chisquare(objective.freedom, len(steps)))}
        noise = {"noise_std": np.full(len(steps), std)} | tails.draw(len(steps), rng) if tails else noise
        drawn = transfer(found.run.parameters + steps, **noise)
        levels = np.tile(found.levels, (len(steps), 1))
        variables = problem.response_variables(drawn)
        variables |= systems.disturbance_variables(drawn, objective.design, levels, problem.naming)
        return Drawn(problem.outputs, drawn, variables | {name: Table(own, {}) for name, own in noise.items()})

    best = transfer(found.run.parameters[None])
    deviations = Lazy(lambda: transfer(found.root.T)) if problem.is_linear else None
    # Only errors that the fit meant to make white can speak against it.
    is_testable = found.noise is None and objective.prefilter is None and std > advice.ROUNDING * series.output_scale
    notes = problem.notes_on(found.errors[problem.series.searched] if is_testable else None)
    return Estimate(
        names=_names(found),
        history=np.array([[loss / series.samples, *point] for loss, point in found.run.history]),
        slopes=np.ones(objective.size),
        errors=found.errors[None],
        losses=np.array([found.run.loss / series.samples]),
        variances=np.array([found.variance]),
        samples=series.samples,
        unknowns=objective.size + objective.local_rank,
        noise_parameters=2 if tails else 1,
        log_likelihood=found.log_likelihood,
        converged=found.run.converged,
        tails=tails,
        centre=Centre(problem.outputs, best, np.ones(1), deviations),  # type: ignore[arg-type]
        draw=draw,
        notes=advice.on_settling(best, series) + notes,
    )


def _names(found: Minimum) -> list[str]:
    nf = found.problem.structure.nf
    names = []
    for term in found.objective.design.shared:
        if isinstance(term.source, int):
            names += [f"{found.problem.naming.numerator}[{k}]{input_suffix(term.source, len(nf))}" for k in term.lags]
        else:
            names += [f"A[{lag}]" for lag in term.lags] if term.source is Source.OUTPUT else ["level"]
    names += [f"F[{lag + 1}]{input_suffix(index, len(nf))}" for index, order in enumerate(nf) for lag in range(order)]
    orders = {"A": found.objective.orders.na, "C": found.objective.orders.nc, "D": found.objective.orders.nd}
    return names + [f"{letter}[{lag + 1}]" for letter, order in orders.items() for lag in range(order)]
