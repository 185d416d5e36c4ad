"""Readings that only bound the output, as Gaussian ones, by expectation propagation.

Each interval is replaced by a reading with an error of its own. That reading is chosen to move the prediction from
all other samples to the mean and variance that the interval itself would.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_sysid.support import Array

WEAKEST = 1e4  # variance of a reading, over that of its prediction, at which it says nothing
_DAMPING = 0.5  # of each update, since neighbours all make up for the same error at once
_NARROWEST = 1e-6  # of the prediction's variance, which keeps a far tail's variance above rounding


class Sites(NamedTuple):
    """Gaussian readings that stand for intervals."""

    values: Array
    variances: Array
    log_masses: Array  # the interval's log probability, less the reading's log density

    @staticmethod
    def first(lower: Array, upper: Array, scale: float) -> "Sites":
        """As if the truth were anywhere in each interval, or anywhere near an open one's end."""
        is_closed = np.isfinite(upper - lower)
        values = np.where(is_closed, (lower + upper) / 2, np.where(np.isfinite(lower), lower, upper))
        return Sites(values, np.where(is_closed, (upper - lower) ** 2 / 12, (10 * scale) ** 2), np.zeros(len(lower)))

    def updated(self, lower: Array, upper: Array, means: Array, variances: Array) -> "Sites":
        """Given the prediction of each from all the other samples."""
        stds = np.sqrt(variances)
        log_masses, shifts, shrinks = truncated((lower - means) / stds, (upper - means) / stds)
        strengths = np.maximum(1 / shrinks - 1, 1 / WEAKEST)
        values = means + stds * shifts * (1 + 1 / strengths)
        old, new = (1 - _DAMPING) / self.variances, _DAMPING * strengths / variances
        values = (old * self.values + new * values) / (old + new)
        spreads = variances + 1 / (old + new)
        log_densities = -0.5 * (np.log(2 * np.pi * spreads) + (values - means) ** 2 / spreads)
        return Sites(values, 1 / (old + new), log_masses - log_densities)


def truncated(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """The log mass, mean and variance of a standard normal between these bounds."""
    signs = np.where(lower > -upper, -1.0, 1.0)  # the lower tail keeps its digits
    bounds = np.sort([signs * lower, signs * upper], axis=0).clip(-1e8, 1e8)
    below, above = special.log_ndtr(bounds)
    log_masses = above + np.log1p(-np.exp(below - above))
    densities = np.exp(-0.5 * (bounds**2 + np.log(2 * np.pi)) - log_masses)
    means = densities[0] - densities[1]
    variances = 1 + bounds[0] * densities[0] - bounds[1] * densities[1] - means**2
    return log_masses, signs * means, variances.clip(_NARROWEST, 1)
