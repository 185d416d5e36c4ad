"""The integral of a density from its own draws, by Meng and Wong's bridge to a Student-t that is fitted to them."""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_sysid.inference.importance import Proposal, log_sum
from bayes_sysid.support import Array

_POINTS = 500  # from the Student-t, and at most as many draws
_ROUNDS = 30  # of the fixed point, which converges in a few
_RIDGE = 1e-3  # of each variance, for coordinates that few draws have moved apart
_CORRELATED = 4  # successive draws that count as one


def _half(fitted: Array, draws: Array, log_density: Callable[[Array], Array], skip: int) -> tuple[float, float]:
    covariance = np.cov(fitted.T)
    root = np.linalg.cholesky(covariance + np.diag(_RIDGE * covariance.diagonal() + 1e-12))
    proposal = Proposal(fitted.mean(axis=0), root, _POINTS)
    draws = draws[:: -(-len(draws) // _POINTS)]
    points = proposal.draw(skip)
    own, other = (log_density(x) - proposal.log_density(x) + np.log(len(points)) for x in (draws, points))
    odds = np.log(len(own) / _CORRELATED / len(other))
    value = float(np.median(own))
    for _ in range(_ROUNDS):
        above = special.log_expit(other - value + odds)
        below = special.log_expit(value - own - odds)
        value += log_sum(above) - np.log(len(other)) - log_sum(below) + np.log(len(own)) - odds
    spreads = (np.exp(logs - logs.max()) for logs in (above, below))
    above, below = (terms.var() / terms.mean() ** 2 / len(terms) for terms in spreads)
    return value, float(above + _CORRELATED * below)


def bridged(first: Array, second: Array, log_density: Callable[[Array], Array]) -> tuple[float, float]:
    """The log integral and its standard error, from two independent sets of (draws, coordinates).

    Each set in turn shapes the Student-t for the other. Their disagreement shows a set that has not mixed.
    """
    if min(len(first), len(second)) < 2 * first.shape[1]:
        return np.nan, np.inf
    values, variances = np.transpose([_half(first, second, log_density, 0), _half(second, first, log_density, 1)])
    error = np.sqrt(max(variances.mean() / 2, np.ptp(values) ** 2 / 4))
    return float(values.mean()), float(np.nan_to_num(error, nan=np.inf))
