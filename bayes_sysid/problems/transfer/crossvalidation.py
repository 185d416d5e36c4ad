"""The errors of prediction for samples that a linear fit has not seen."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayes_sysid.solvers.transfer.likelihood import Arguments, Marginal
from bayes_sysid.support import DataError


def held_out_loss(
    marginal: Marginal, depth: int | None, folds: int | str | None, fraction: float
) -> Callable[[Arguments], float]:
    series = marginal.series

    def in_sample(at: Arguments) -> float:
        leverages = marginal.leverages(at)[series.scored]
        free = 1 - (leverages if folds == "loo" else leverages.mean())
        return float(np.mean((marginal.errors(at)[series.scored] / np.maximum(free, 1e-10)) ** 2))

    if isinstance(folds, str):
        return in_sample
    if series.mixing is not None:
        raise ValueError('With a full noise covariance, use bs.CV(folds="loo") or bs.CV(folds="gcv").')
    rank = (np.cumsum(series.scored) - 1) / series.samples
    held = [rank >= fraction] if folds is None else [np.floor(rank * folds) == fold for fold in range(folds)]
    masks = [(series.scored & ~out, series.scored & out) for out in held]
    if not all(mask.any() for pair in masks for mask in pair):
        raise DataError(f"{series.samples} samples are too few to cross-validate so. Use fewer folds, or log more.")
    pairs = [[Marginal(replace(series, scored=mask), marginal.design, depth) for mask in pair] for pair in masks]

    def held_out(at: Arguments) -> float:
        total = 0.0
        for train, test in pairs:
            solution = train.evaluate(at)[1]
            mean = solution.mean + (0.0 if at.mean is None else at.mean)
            for e, block in enumerate(test.blocks(at)[0]):
                total += float(((np.concatenate([solution.local_mean(e), mean, [-1.0]]) @ block) ** 2).sum())
        return total / sum(test.series.samples for _, test in pairs)

    return held_out
