"""Tests on residuals. NaN marks a sample that is left out."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_sysid.lti.filters import filtered, shifted, whole
from bayes_sysid.lti.polynomials import monic
from bayes_sysid.support.types import Array


class Correlation(NamedTuple):
    lags: Array
    values: Array
    bound: float
    """99% of the values lie within it by chance."""
    p_value: float

    def exceeds(self, p_value: float, size: float) -> bool:
        """Whether it is both beyond chance and large enough to matter."""
        return self.p_value < p_value and bool(np.abs(self.values).max(initial=0.0) > size)


def _standardised(signal: Array) -> tuple[Array, Array]:
    """Zero mean and unit variance, with zeros for NaN; and which samples are there."""
    seen = ~np.isnan(signal)
    count = max(np.count_nonzero(seen), 1)
    centred = np.where(seen, signal - np.nansum(signal) / count, 0.0)
    return centred / (np.sqrt(centred @ centred / count) or 1.0), seen.astype(float)


def _correlation(later: Array, earlier: Array, first_lag: int, count: int) -> Correlation:
    """With a portmanteau test that knows how many pairs each lag has."""
    lags = np.arange(first_lag, first_lag + max(min(count, len(later) // 4), 1))
    sums, pairs = (
        np.correlate(np.append(a, np.zeros(lags[-1])), b)[first_lag:]
        for a, b in zip(_standardised(later), _standardised(earlier), strict=True)
    )
    pairs = np.maximum(pairs, 1)
    p_value = float(special.chdtrc(len(lags), (sums**2 / pairs).sum()))
    return Correlation(lags, sums / pairs, float(2.576 / np.sqrt(pairs[0])), p_value)


def prewhitened(signal: Array, order: int = 8) -> Array:
    """The errors of an autoregression on the signal, so that correlations with it are independent across lags."""
    values, _ = _standardised(signal)
    order = min(order, len(values) // 8)
    rows = shifted(values, np.arange(order + 1), whole(len(values)))[:, order:]
    gram = rows @ rows.T + 1e-9 * len(values) * np.eye(order + 1)
    errors = filtered(values, monic(-np.linalg.solve(gram[1:, 1:], gram[1:, 0])), None)
    errors[:order] = np.nan
    return np.where(np.isnan(signal), np.nan, errors)


def whiteness(residuals: Array, lags: int = 20) -> Correlation:
    """The residuals' autocorrelation, with the Ljung–Box test."""
    return _correlation(residuals, residuals, 1, lags)


def with_past_input(residuals: Array, white_input: Array, lags: int = 20) -> Correlation:
    """Large where the model has missed part of the response."""
    return _correlation(residuals, white_input, 0, lags)


def with_future_input(residuals: Array, white_input: Array, lags: int = 5) -> Correlation:
    """Large where the input reacts to the noise: feedback."""
    return _correlation(white_input, residuals, 1, lags)


def robust_std(residuals: Array) -> float:
    """From the 80% quantile of their sizes, which outliers hardly move and coarse quantisation leaves above zero."""
    sizes = np.sort(np.abs(residuals[~np.isnan(residuals)]))
    return float(sizes[int(0.8 * len(sizes))] / 1.2816) if sizes.size else 0.0


def outlying(residuals: Array) -> float:
    """The share of the residuals' energy in samples more than five robust standard deviations out."""
    sizes = np.abs(residuals[~np.isnan(residuals)])
    limit = 5 * robust_std(residuals)
    return float((sizes[sizes > limit] ** 2).sum() / (sizes @ sizes)) if limit > 0 else 0.0


def discounted(weights: Array) -> Array:
    """Which Student-t weights belong to outliers: under half a typical one, and four robust standard deviations out.

    A weight's inverse rises linearly with its innovation's square, so it tells the size whatever nu is.
    """
    sizes = np.sqrt(1 / weights - np.nanmin(1 / weights))
    return (sizes > 4 * robust_std(sizes)) & (weights < 0.5 * np.nanmedian(weights))
