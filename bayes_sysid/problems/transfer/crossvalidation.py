"""Kernel hyperparameters by cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from bayes_sysid import priors
from bayes_sysid.inference.problem import Space
from bayes_sysid.models.methods import CV
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.solvers.transfer.likelihood import Marginal
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array, Values


def criterion(structure: TransferProblem, method: CV) -> Callable[[Values], float]:
    """The mean squared error of prediction for samples that the fit has not seen, as a function of the values."""
    series = structure.series

    def in_sample(values: Values) -> float:
        at = structure.arguments(values)
        errors, leverages = (
            structure.marginal.errors(at)[series.scored],
            structure.marginal.leverages(at)[series.scored],
        )
        free = 1 - (leverages if method.folds == "loo" else leverages.mean())
        return float(np.mean((errors / np.maximum(free, 1e-10)) ** 2))

    if method.folds in ("loo", "gcv"):
        return in_sample
    if series.mixing is not None:
        raise ValueError('With a full noise covariance, use bs.CV(folds="loo") or bs.CV(folds="gcv").')
    rank = (np.cumsum(series.scored) - 1) / series.samples
    held = (
        [rank >= method.fraction]
        if method.folds is None
        else [np.floor(rank * int(method.folds)) == k for k in range(int(method.folds))]
    )
    masks = [(series.scored & ~out, series.scored & out) for out in held]
    if not all(mask.any() for pair in masks for mask in pair):
        raise DataError(
            f"{series.samples} samples are too few for this cross-validation. Use fewer folds, or log more."
        )
    folds = [
        [Marginal(replace(series, scored=mask), structure.design, structure.depth) for mask in pair] for pair in masks
    ]

    def held_out(values: Values) -> float:
        at, total = structure.arguments(values), 0.0
        for train, test in folds:
            solution = train.evaluate(at)[1]
            mean = solution.mean + (0.0 if at.mean is None else at.mean)
            for e, block in enumerate(test.blocks(at)[0]):
                total += float(((np.concatenate([solution.local_mean(e), mean, [-1.0]]) @ block) ** 2).sum())
        return total / sum(test.series.samples for _, test in folds)

    return held_out


def cross_validate(structure: TransferProblem, start: Values, method: CV) -> tuple[Values, float]:
    """`start`, the evidence's maximum, with the kernels' hyperparameters chosen anew; and the criterion there."""
    from scipy.optimize import minimize

    tuned = [name for block in structure.shared if block.covariance for name in block.covariance.names if name in start]
    if "noise_std" in start and not any("variance" in name for name in tuned):
        tuned.append("noise_std")
    loss, space = criterion(structure, method), Space(structure)
    if method.grid is not None:
        for name, density, _ in space.parts:
            for value in np.ravel(method.grid.get(name, [])) if isinstance(density, priors.Normal) else []:
                priors.check(name, value, density)  # type: ignore[arg-type]
        if unknown := [name for name in method.grid if name not in tuned]:
            raise ValueError(f"The grid names {unknown}, but the hyperparameters that are free to choose are {tuned}.")
        points = [
            start | dict(zip(method.grid, point, strict=True))
            for point in product(*map(np.ravel, method.grid.values()))
        ]
        losses = np.array([loss(point) for point in points])
        return points[int(losses.argmin())], float(losses.min())

    origin, places = space.position(start), [at for name, _, at in space.parts if name in tuned]
    if not places:
        return start, loss(start)

    def moved(step: Array) -> Values:
        position = origin.copy()
        position[places] += step
        return space.values(position)

    def cost(step: Array) -> float:
        return float(np.nan_to_num(np.log(loss(moved(step))), nan=1e9))

    steps = [np.zeros(len(places)), *(size * axis for axis in np.eye(len(places)) for size in (-4, -2, 2, 4))]
    first = min(steps, key=cost)
    options = {"xatol": 1e-3, "fatol": 1e-9, "initial_simplex": first + np.eye(len(places) + 1, len(places), -1)}
    best = minimize(cost, first, method="Nelder-Mead", bounds=[(-12, 12)] * len(places), options=options)
    return moved(best.x), float(np.exp(best.fun))
