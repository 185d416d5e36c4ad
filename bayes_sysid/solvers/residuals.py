"""Tests on residuals. NaN marks a sample that is left out."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from bayes_sysid.data.observations import robust_std
from bayes_sysid.lti.filters import filtered, shifted, whole
from bayes_sysid.lti.polynomials import TINY, monic
from bayes_sysid.support import Array

UNLESS_CONTROLLED = " But if a controller was running, it explains this correlation within one sample: keep nk above 0."
FAR_FROM_WHITE = 1e-4, 0.2  # the p-value and the size, for `Correlation.exceeds`
_CHANCE = 2.576  # standard deviations that hold 99%
_MATTERS = 0.2  # a correlation that explains 4% of the variance
_FAR_OUT = 4  # robust standard deviations, which one Gaussian sample in 16,000 exceeds
_PER_LAG = 8  # samples that an autoregression needs for each coefficient
_BEYOND_CHANCE = 5.5  # standard deviations, for the largest of up to a million lags


class Correlation(NamedTuple):
    lags: Array
    values: Array
    bound: float  # 99% of the values lie within it by chance
    p_value: float

    @property
    def is_instant(self) -> bool:
        """Whether it is largest at lag 0."""
        return bool(self.lags[np.abs(self.values).argmax()] == 0)

    def exceeds(self, p_value: float = 1e-5, size: float = _MATTERS) -> bool:
        """Whether it is both beyond chance and large enough to matter."""
        return self.p_value < p_value and bool(np.abs(self.values).max(initial=0.0) > size)


def standardised(signals: Array) -> Array:
    """Zero mean and unit variance along the last axis, with zeros for NaN."""
    seen = ~np.isnan(signals)
    counts = np.maximum(np.count_nonzero(seen, axis=-1, keepdims=True), 1)
    centred = np.where(seen, signals - np.nansum(signals, axis=-1, keepdims=True) / counts, 0.0)
    return centred / (np.linalg.norm(centred, axis=-1, keepdims=True) / np.sqrt(counts) + TINY)


def _lagged(signal: Array, lags: Array) -> Array:
    return shifted(standardised(signal), lags, whole(len(signal)))


def _correlation(later: Array, earlier: Array, first_lag: int, count: int) -> Correlation:
    """With a portmanteau test that knows how many pairs each lag has."""
    lags = np.arange(first_lag, first_lag + max(min(count, len(later) // 4), 1))
    room = np.zeros(lags[-1])
    sums = np.correlate(np.append(standardised(later), room), standardised(earlier))[first_lag:]
    pairs = np.correlate(np.append(~np.isnan(later), room), ~np.isnan(earlier))[first_lag:].clip(1)
    p_value = float(special.chdtrc(len(lags), (sums**2 / pairs).sum()))
    return Correlation(lags, sums / pairs, float(_CHANCE / np.sqrt(pairs[0])), p_value)


def autoregression(signal: Array, order: int = 8) -> Array:
    """The polynomial that whitens the signal, by least squares."""
    order = min(order, len(signal) // _PER_LAG)
    rows = _lagged(signal, np.arange(order + 1))[:, order:]
    gram = rows @ rows.T + 1e-9 * len(signal) * np.eye(order + 1)  # a sine's lags are dependent
    return monic(-np.linalg.solve(gram[1:, 1:], gram[1:, 0]))


def prewhitened(signal: Array) -> Array:
    """The errors of an autoregression on the signal, so that correlations with it are independent across lags."""
    errors = filtered(standardised(signal), polynomial := autoregression(signal), None)
    errors[: len(polynomial) - 1] = np.nan
    return np.where(np.isnan(signal), np.nan, errors)


def whiteness(residuals: Array, lags: int = 20) -> Correlation:
    """The residuals' autocorrelation, with the Ljung–Box test."""
    return _correlation(residuals, residuals, 1, lags)


class InputTests:
    """Of the residuals against one input."""

    def __init__(self, residuals: Array, u: Array) -> None:
        self._residuals = residuals
        self._u = u

    @cached_property
    def _white(self) -> Array:
        return prewhitened(self._u)

    def past(self, lags: int = 20, is_controlled: bool = False) -> Correlation:
        """Large where the model has missed part of the response.

        Where there is a sign of feedback it starts at lag 1: a controller that acts within the sample leaves a
        correlation at lag 0, even with the true model.
        """
        return _correlation(self._residuals, self._white, int(is_controlled or self.feedback.p_value < 0.01), lags)

    def strongest_lag(self) -> int | None:
        """Up to half the record, where the residuals follow the input most, if that is far beyond chance."""
        count = len(self._u)
        later, earlier = fft.rfft([standardised(each) for each in (self._residuals, self._white)], 2 * count)
        values = np.abs(fft.irfft(later * earlier.conj())[: count // 2 + 1]) / count
        return int(values.argmax()) if values.max() > max(_MATTERS, _BEYOND_CHANCE / np.sqrt(count)) else None

    @cached_property
    def feedback(self) -> Correlation:
        """Granger's test: what earlier residuals tell of the input beyond its own past, as partial correlations."""
        order = min(12, len(self._u) // _PER_LAG)
        lags = np.arange(1, 4)
        own = _lagged(self._u, np.arange(order + 1))
        rows = np.vstack([own[1:], _lagged(self._residuals, lags), own[0]])[:, order:]
        count = rows.shape[1]
        parts = np.linalg.cholesky(rows @ rows.T + 1e-6 * count * np.eye(len(rows)))[-1, order:]
        is_free = parts[-1] ** 2 > 1e-3 * count  # a signal that its own past settles reacts to nothing
        values = parts[:-1] / np.linalg.norm(parts) if is_free else np.zeros(len(lags))
        p_value = float(special.chdtrc(len(lags), count * values @ values))
        return Correlation(lags, values, float(_CHANCE / np.sqrt(count)), p_value)


def follow(residuals: Array, inputs: Array) -> bool:
    """Whether they still follow any of these inputs, far beyond chance, within the lags of a long response."""
    return any(InputTests(clipped(residuals), u).past(150).p_value < 1e-6 for u in inputs)


def clipped(residuals: Array) -> Array:
    """At four robust standard deviations, so that no outlier decides a test."""
    limit = _FAR_OUT * robust_std(residuals)
    return residuals.clip(-limit, limit)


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
    return (sizes > _FAR_OUT * robust_std(sizes)) & (weights < 0.5 * np.nanmedian(weights))
