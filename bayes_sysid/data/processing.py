"""Resampling, filtering and detrending of arrays of shape (samples, signals).

One linear filter on both sides of y = G u leaves G as it was. Filters start at rest at each signal's first level,
so an operating point causes no transient.
"""

from collections.abc import Callable
from numbers import Real

import numpy as np

from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array

_SPAN = 10
"""Length of the anti-aliasing filter, in new periods."""
_TAINT = 0.01
"""An output is missing if a long gap holds more than this share of the filter's weight."""


def decimation_factor(old: float, new: float) -> int:
    """How many old periods make a new one."""
    ratio = new / old
    if not ratio < 2**53 or abs(ratio - round(ratio)) > 0.01 * min(ratio, 10) or round(ratio) < 1:
        below = max(np.floor(ratio), 1)
        raise DataError(
            f"The new dt={new:g} must be a whole multiple of dt={old:g}, such as {below * old:g} or "
            f"{(below + 1) * old:g}. Samples between the measured ones would be invented."
        )
    return round(ratio)


def decimate(u: Array, y: Array, factor: int, u_before: Array | None) -> tuple[Array, Array, Array]:
    """Low-pass and thin. Returns the new u and y, and the old sample at which each new one was taken."""
    from scipy.signal import firwin, oaconvolve

    if factor == 1:
        return u, y, np.arange(len(y))
    if len(y) <= (_SPAN + 1) * factor:
        raise DataError(
            f"{len(y)} samples are too few to keep one in {factor}: the anti-aliasing filter spans {_SPAN} new "
            "periods. Choose a smaller dt."
        )
    # A cut at the new Nyquist frequency itself keeps white noise nearly white.
    taps = firwin(_SPAN * factor + 1, 1 / factor, window=("kaiser", 5.0))
    # With an unknown past, only samples for which the whole filter lies inside the record are right.
    kept = np.arange(_SPAN * factor if u_before is None else 0, len(y), factor)
    u, y = _filter_both(lambda signal: oaconvolve(signal, taps)[: len(signal)], 1.0, u, y, u_before, factor, factor)
    return u[kept], y[kept], kept


def band_pass(
    u: Array, y: Array, dt: float, low: float | None, high: float | None, order: int, u_before: Array | None
) -> tuple[Array, Array, Array | None]:
    """Keep the band from `low` to `high` with a Butterworth filter. Returns the new u, y and u_before."""
    from scipy.signal import butter, sosfilt

    edges = [edge for edge in (low, high) if edge is not None]
    nyquist = np.pi / dt
    if not edges or not all(isinstance(edge, Real) for edge in edges) or not (np.diff([0, *edges, nyquist]) > 0).all():
        raise DataError(
            f"Give low, high or both, in rad per unit of time, with 0 < low < high < π/dt = {nyquist:g}; "
            f"not low={low!r}, high={high!r}."
        )
    kind = "lowpass" if low is None else "highpass" if high is None else "bandpass"
    order = limits.whole_number("order", order, 1, 10)
    sections = butter(order, np.squeeze(edges) / nyquist, kind, output="sos")
    gain = float(low is None)
    swing = int(min(nyquist / edges[-1], len(y)))
    new_u, new_y = _filter_both(lambda x: sosfilt(sections, x), gain, u, y, u_before, swing, swing if high else 1)
    return new_u, np.where(np.isnan(y), np.nan, new_y), None if u_before is None else gain * u_before


def _filter_both(
    apply: Callable[[Array], Array], gain: float, u: Array, y: Array, u_before: Array | None, swing: int, start: int
) -> tuple[Array, Array]:
    """Pass all signals through a causal filter with the static `gain`.

    `swing` is half a period at the filter's corner, in samples. The first `start` samples give a signal's first level.
    """
    from scipy.signal import oaconvolve

    def settled(signal: Array, level: float | None) -> Array:
        if level is None:
            # A line averages the noise without lagging behind a response that has already begun.
            level = _trend(signal[:start], slice(None), 1)[0] if start > 2 else signal[0]
        return apply(signal - level) + gain * level

    new_u, new_y = np.empty_like(u), np.full_like(y, np.nan)
    for index, signal in enumerate(u.T):
        new_u[:, index] = settled(signal, None if u_before is None else u_before[index])
    samples = np.arange(len(y))
    for index, signal in enumerate(y.T):
        known = np.flatnonzero(~np.isnan(signal))
        if not known.size:
            continue
        new_y[:, index] = settled(np.interp(samples, known, signal[known]), None)
        gaps = np.diff(known, prepend=-1, append=len(y)) - 1
        long = np.isnan(signal) & (gaps[np.searchsorted(known, samples)] > swing // 2)
        if long.any():
            weight = np.abs(apply((samples == 0).astype(float)))
            share = oaconvolve(long, weight / weight.sum())[: len(y)]
            # A gap at the start also stands in for all the time before it.
            share += long[0] * (1 - np.cumsum(weight) / weight.sum())
            new_y[share > _TAINT, index] = np.nan
    return new_u, new_y


def detrend(u: Array, y: Array, degree: int, first: int, u_before: Array | None) -> tuple[Array, Array, Array | None]:
    """Subtract polynomials fitted to the samples from `first` on. Returns the new u, y and u_before."""
    degree = limits.whole_number("degree", degree, 0, 5)
    signals = np.column_stack([u, y])
    if (measured := (~np.isnan(signals[first:])).sum(axis=0).min()) <= degree + 1:
        raise DataError(f"A trend of degree {degree} would leave nothing of {measured} measured samples. Give more.")
    trends = np.column_stack([_trend(signal, slice(first, None), degree) for signal in signals.T])
    new_u, new_y = np.hsplit(signals - trends, [u.shape[1]])
    # Less a slope, the settled past is no longer a constant.
    return new_u, new_y, None if u_before is None or degree else u_before - trends[0, : u.shape[1]]


def _trend(signal: Array, fitted: slice, degree: int) -> Array:
    """The least-squares polynomial through the measured samples in `fitted`, at every sample."""
    samples = np.arange(len(signal))
    known = samples[fitted][~np.isnan(signal[fitted])]
    level = signal[known[0]]  # taken out first, so that a constant signal leaves no rounding noise
    return level + np.polynomial.Legendre.fit(known, signal[known] - level, degree)(samples)
