"""Recursive filters and lagged copies of signals, with their adjoints.

Signals are rows, and time runs along the last axis. Experiments lie side by side on it: `bounds` holds where
each starts and where the last ends, and every filter restarts from rest at each of them.
Here and in the solvers, x̄ or `x_bar` is the gradient of some scalar with respect to x.
"""

import numpy as np
import scipy

from bayes_sysid.support import Array
from bayes_sysid.support.compiled import jit

NEGLIGIBLE = 1e-200  # a decaying response is cut off here, before it slows down on subnormal numbers
_TOGETHER = 8  # signals that take each step together, so that none waits for its own last result


@jit
def recursion(signals: Array, numerators: Array, feedback: Array, bounds: Array) -> Array:
    """y[t] = x[t] + Σᵢ numerator[i] x[t-1-i] − Σᵢ gains[t-1-i, i] y[t-1-i], for each signal x.

    `numerators` is (signals, order) and `feedback`, which holds the gains, is (signals, samples, order).
    An axis of length 1 serves every signal or sample.
    """
    out = signals.copy()
    for e in range(len(bounds) - 1):
        for row in range(len(signals)):
            numerator = numerators[min(row, len(numerators) - 1)]
            x = signals[row, bounds[e] : bounds[e + 1]]
            for i in range(len(numerator)):
                ahead = out[row, bounds[e] + i + 1 : bounds[e + 1]]
                for t in range(len(ahead)):
                    ahead[t] += numerator[i] * x[t]
        for first in range(0, len(signals) if feedback.shape[2] else 0, _TOGETHER):
            rows = range(np.uint64(first), np.uint64(min(first + _TOGETHER, len(signals))))
            for t in range(bounds[e], bounds[e + 1]):
                now = np.uint64(t)
                for i in range(min(feedback.shape[2], t - bounds[e]) - 1, -1, -1):
                    then = np.uint64(t - 1 - i)
                    gains = feedback[:, min(t - 1 - i, feedback.shape[1] - 1), i]
                    last = np.uint64(len(gains) - 1)
                    for own in rows:
                        value = out[own, now] - gains[np.minimum(np.uint64(own), last)] * out[own, then]
                        out[own, now] = 0.0 if abs(value) < NEGLIGIBLE else value
    return out


@jit
def recursion_adjoint(
    signals: Array, numerators: Array, feedback: Array, bounds: Array, out: Array, out_bar: Array
) -> tuple[Array, Array, Array]:
    """Gradients for the signals, each signal's numerator, and the gains that they share. Backwards in time,

    carried[t] = ȳ[t] − Σᵢ gains[t, i] carried[t+1+i],   gains_bar[t, i] = −y[t] carried[t+1+i],
    x̄[t] = carried[t] + Σᵢ numerator[i] carried[t+1+i],  numerator_bar[i] = Σₜ x[t] carried[t+1+i].
    """
    gains = feedback[0]
    signals_bar = np.empty(signals.shape)
    numerators_bar = np.zeros((len(signals), numerators.shape[1]))
    gains_bar = np.zeros(gains.shape)
    for row in range(signals.shape[0]):
        numerator = numerators[min(row, len(numerators) - 1)]
        carried = out_bar[row].copy()
        for e in range(len(bounds) - 1):
            for t in range(bounds[e + 1] - 1, bounds[e] - 1, -1):
                ahead = bounds[e + 1] - 1 - t
                now = min(t, len(gains) - 1)
                value = carried[t]
                for i in range(min(gains.shape[1], ahead)):
                    value -= gains[now, i] * carried[t + 1 + i]
                    gains_bar[now, i] -= out[row, t] * carried[t + 1 + i]
                carried[t] = value
                for i in range(min(len(numerator), ahead)):
                    value += numerator[i] * carried[t + 1 + i]
                    numerators_bar[row, i] += signals[row, t] * carried[t + 1 + i]
                signals_bar[row, t] = value
    return signals_bar, numerators_bar, gains_bar


def whole(samples: int) -> Array:
    """The bounds of a single experiment."""
    return np.array([0, samples])


def filtered(signals: Array, numerator: Array | None, denominator: Array | None, bounds: Array | None = None) -> Array:
    """Filter by monic polynomials: one for all the signals, or a row for each. None stands for 1."""
    rows = np.require(np.atleast_2d(signals), float, ["C", "W"])
    spans = whole(rows.shape[1]) if bounds is None else bounds
    return recursion(rows, _tail(numerator), _tail(denominator)[:, None], spans).reshape(np.shape(signals))


def convolved(signals: Array, impulses: Array, bounds: Array) -> Array:
    """Each row through its own long impulse response, or all through one."""
    parts = np.split(signals, bounds[1:-1], axis=1)
    return np.hstack([scipy.signal.fftconvolve(part, impulses, axes=1)[:, : part.shape[1]] for part in parts])


def denominator_adjoint(out: Array, denominator: Array, bounds: Array, out_bar: Array) -> Array:
    """For out = x / denominator: denominator_bar[k] = −Σₜ out_bar[t] (out / denominator)[t-k], but 0 for k = 0."""
    feedback = _tail(denominator)[:, None]
    *_, tail_bar = recursion_adjoint(out[None], _tail(None), feedback, bounds, out[None], out_bar[None])
    return np.append(0.0, tail_bar)


def _tail(polynomial: Array | None) -> Array:
    return np.empty((1, 0)) if polynomial is None else np.array(polynomial[..., 1:], float, order="C", ndmin=2)


def shifted(signal: Array, lags: Array, bounds: Array, out: Array | None = None) -> Array:
    """A row for each lag: the signal delayed by it, and zero before each experiment."""
    rows = np.empty((len(lags), len(signal))) if out is None else out
    _shift(np.require(signal, float, ["C", "W"]), lags, bounds, rows)
    return rows


def past(signal: Array, order: int, bounds: Array) -> Array:
    """The signal at the lags 1 to `order`."""
    return shifted(signal, np.arange(1, order + 1), bounds)


@jit
def _shift(signal: Array, lags: Array, bounds: Array, out: Array) -> None:
    for row in range(len(lags)):
        for e in range(len(bounds) - 1):
            source = signal[bounds[e] : bounds[e + 1]]
            out[row, bounds[e] : min(bounds[e] + lags[row], bounds[e + 1])] = 0.0
            target = out[row, bounds[e] + lags[row] : bounds[e + 1]]
            for t in range(len(target)):
                target[t] = source[t]


@jit
def shifted_adjoint(rows_bar: Array, lags: Array, bounds: Array) -> Array:
    """signal_bar[t] = Σ rows_bar[row, t + lags[row]], over the rows for which that sample is in t's experiment."""
    signal_bar = np.zeros(rows_bar.shape[1])
    for row in range(len(lags)):
        for e in range(len(bounds) - 1):
            for t in range(bounds[e], bounds[e + 1] - lags[row]):
                signal_bar[t] += rows_bar[row, t + lags[row]]
    return signal_bar
