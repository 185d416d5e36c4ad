"""Outputs drawn from the model that `Marginal` is the likelihood of."""

import numpy as np

from bayes_sysid.lti.filters import filtered
from bayes_sysid.solvers.transfer.likelihood import Arguments, Marginal
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array


def replicate(marginal: Marginal, at: Arguments, lagged_output: slice | None, rng: np.random.Generator) -> Array:
    """The scored samples, with fresh coefficients. `lagged_output` is A's place among the shared ones, if any."""
    series = marginal.series
    design = marginal.design
    local, shared = (factor(np.diag(prior) if prior.ndim == 1 else prior) for prior in (at.local, at.shared))
    drawn = shared @ rng.standard_normal(shared.shape[1]) + (0.0 if at.mean is None else at.mean)
    a = at.a
    if lagged_output is not None:
        a = np.convolve(np.append(1.0, design.from_steps(drawn)[lagged_output]), at.d)
        drawn[lagged_output] = 0.0
    coefficients = [np.append(local @ rng.standard_normal(local.shape[1]), drawn) for _ in series.spans]
    rows = marginal.rows(at)[:-1]

    def combined(chosen: Array) -> Array:
        return np.hstack(
            [own[chosen] @ rows[chosen, span] for own, span in zip(coefficients, series.spans, strict=True)]
        )

    weights = series.weights if at.weights is None else at.weights
    shocks = at.std * rng.standard_normal(len(series)) / np.sqrt(1.0 if weights is None else weights)
    if series.mixing is not None:
        mixing = series.mixing[np.ix_(series.scored, series.scored)]
        shocks[series.scored] = np.linalg.solve(mixing, shocks[series.scored])
    bypass = design.bypasses_noise[:-1]
    level = design.at_output[:-1]
    drive = filtered(combined(~(bypass | level)), at.d, None, series.bounds) + combined(bypass)
    drive += filtered(shocks, at.c, None, series.bounds)
    return (combined(level) + filtered(drive, None, a, series.bounds))[series.scored]
