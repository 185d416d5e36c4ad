"""Long impulse responses as straight lines between a few lags, the knots.

Consecutive knots give the ordinary FIR model, so every function here serves both.
"""

import numpy as np

from bayes_sysid.lti.filters import filtered, shifted
from bayes_sysid.support import Array

_TWO_INTEGRATORS = np.array([1.0, -2.0, 1.0])


def spaced_knots(length: int, count: int) -> Array:
    """At most `count` lags from 0 to length - 1: consecutive at first, then ever wider apart."""
    if length <= count:
        return np.arange(length)
    head = count // 3
    return np.unique(np.r_[np.arange(head), np.geomspace(head, length - 1, count - head).round().astype(int)])


def is_dense(knots: Array) -> bool:
    return bool(knots[-1] - knots[0] == len(knots) - 1)


def _edges(knots: Array) -> Array:
    return np.concatenate([knots[:1] - 1, knots, knots[-1:] + 1])


def areas(knots: Array) -> Array:
    """The gain that a unit coefficient at each knot adds."""
    edges = _edges(knots)
    return (edges[2:] - edges[:-2]) / 2


def interpolate(coefficients: Array, knots: Array, length: int) -> Array:
    """Responses (..., length) at lags 0..length - 1, from their values (..., knots)."""
    lags = np.arange(knots[0], min(length, knots[-1] + 1))
    left = np.searchsorted(knots, lags, side="right") - 1
    out = np.zeros((*coefficients.shape[:-1], length))
    values = coefficients[..., left]
    if not is_dense(knots):
        right = np.minimum(left + 1, len(knots) - 1)
        share = (lags - knots[left]) / np.maximum(knots[right] - knots[left], 1)
        values += share * (coefficients[..., right] - values)
    out[..., knots[0] : knots[0] + len(lags)] = values
    return out


def regressors(signal: Array, knots: Array, bounds: Array, out: Array | None = None) -> Array:
    """A row for each knot: the response to `signal` of a unit coefficient there."""
    if is_dense(knots):
        return shifted(signal, knots, bounds, out)
    # A triangle is three ramps, and a ramp's response is the twice-summed signal.
    edges = _edges(knots)
    ramps = shifted(filtered(signal, None, _TWO_INTEGRATORS, bounds), edges + 1, bounds)
    slopes = (ramps[:-1] - ramps[1:]) / np.diff(edges)[:, None]
    return np.subtract(slopes[:-1], slopes[1:], out=out)
