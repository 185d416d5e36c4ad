"""The prediction-error optima of a structure, from several starts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from bayes_sysid.lti.polynomials import ONE, padded, stabilised, to_reflection
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.problems.transfer.systems import input_suffix
from bayes_sysid.solvers.descent import Descent, descend
from bayes_sysid.solvers.transfer.design import Design, Source
from bayes_sysid.solvers.transfer.prediction_errors import Orders, Polynomials, PredictionErrors
from bayes_sysid.solvers.transfer.starts import EquationErrors, arma, plant_denominators
from bayes_sysid.support.types import Array, Values


def objective_of(structure: TransferProblem, prefilter: tuple[Array, Array] | None = None) -> PredictionErrors:
    """The structure's prediction errors. A plant that had settled starts its noise filter from rest."""
    series, design, orders = structure.series, structure.design, structure.setting.orders
    lagged = any(term.source is Source.OUTPUT for term in design.shared)
    loose = structure.has_offset and not structure.setting.starts_settled
    lingering = orders["C"] and not series.opens_with_step  # 1 / C would carry a wrong start far into the record
    if (
        len(series.inputs)
        and series.settled.all()
        and not (lingering or (orders["A"] and (loose or series.has_levels)))
    ):
        design = Design([term for term in design.local if term.source is not Source.NOISE], design.shared)
    denominators = [order for order in orders["F"] if order]
    own = Orders(denominators, 0 if lagged else orders["A"], orders["C"], orders["D"], structure.integrated)
    return PredictionErrors(series, design, own, prefilter)


def _plant_starts(structure: TransferProblem, orders: Orders) -> Iterator[tuple[list[Array], Array]]:
    """Denominators and A."""
    setting = structure.setting
    equations, nb = EquationErrors(setting.series, setting.delays), [len(knots) for knots in setting.knots]
    if orders.denominators:
        for found in plant_denominators(equations, setting.orders["F"], nb):
            yield [f for f in found if len(f) > 1], padded(ONE, orders.na + 1)
    elif orders.na:
        a = equations.arx(orders.na, nb)[0]
        yield [], a
        if nb:
            yield [], equations.refined(a, nb, 4)
            yield [], next(plant_denominators(equations, [orders.na] * len(nb), nb))[0]
        else:
            yield [], arma(equations, equations.series.y, orders.na, orders.nc)[1]
    else:
        yield [], ONE


def _start(structure: TransferProblem, objective: PredictionErrors, denominators: list[Array], a: Array) -> Array:
    orders = objective.orders
    start = objective.start(denominators, a, padded(ONE, orders.nc + 1), padded(ONE, orders.nd + 1))
    if (orders.nc or orders.nd) and (found := objective.errors(start)) is not None:
        c, d = arma(EquationErrors(structure.series, structure.setting.delays), found[0], orders.nd, orders.nc)
        return objective.start(denominators, a, c, d)
    return start


def optima(
    structure: TransferProblem,
    objective: PredictionErrors,
    known: Sequence[Polynomials] = (),
    starts: int = 5,
    quick: bool = False,
) -> list[Descent]:
    """The best few, best first. Every start gets a few steps, and only the leaders are followed to the end."""
    points = [
        _start(structure, objective, *found) for found in islice(_plant_starts(structure, objective.orders), starts)
    ]
    points += [objective.start(*polynomials[1:]) for polynomials in known]
    if not objective.is_nonlinear:
        return [descend(objective, points[0], "gauss-newton", 0, 0.0)]
    distinct: list[Array] = []
    for point in points:
        if not any(np.allclose(point, other, rtol=3e-3, atol=0) for other in distinct):
            distinct.append(point)
    tolerance = 0.01 / structure.series.samples
    runs = sorted(
        (descend(objective, point, "gauss-newton", 8, tolerance) for point in distinct), key=lambda run: run.loss
    )
    if quick:
        return runs[:1]
    finished = []
    for run in runs[:3]:
        if not run.converged and run.loss < 1.3 * runs[0].loss:
            later = descend(objective, run.parameters, "gauss-newton", 60, tolerance)
            run = replace(later, history=run.history + later.history[1:])
        finished.append(run)
    return sorted(finished, key=lambda run: run.loss)


def as_values(structure: TransferProblem, objective: PredictionErrors, run: Descent) -> Values:
    """A starting point for the Bayesian problem."""
    shared, denominators, a, c, d = objective.unpack(run.parameters)
    setting = structure.setting
    values: Values = {"noise_std": np.sqrt(run.loss / structure.series.samples), "A": a[1:]}
    if setting.a_root is not None and len(a) > 1:
        values["A_standard"] = np.zeros(setting.a_root.shape[1])
    stable, remaining, start = {"C": c, "D": d}, iter(denominators), 0
    for index, knots in enumerate(setting.knots):
        suffix, own = input_suffix(index, len(setting.knots)), shared[start : start + len(knots)]
        values["B" + suffix], values["variance" + suffix], start = own, np.mean(own**2), start + len(knots)
        if setting.orders["F"][index]:
            stable["F" + suffix] = next(remaining)
    return values | {
        f"{name}_reflection": to_reflection(stabilised(p)).clip(-1 + 1e-9, 1 - 1e-9) for name, p in stable.items()
    }
