"""Recursive filters and lagged copies of signals, with their adjoints.

Signals are rows, and time runs along the last axis. Experiments lie side by side on it: `bounds` holds where
each starts and where the last ends, and every filter restarts from rest at each of them.
"""

import numpy as np

from bayes_sysid.support.compiled import jit
from bayes_sysid.support.types import Array

_NEGLIGIBLE = 1e-200  # a decaying response is cut off here, before it slows down on subnormal numbers


@jit
def recursion(signals: Array, numerators: Array, feedback: Array, bounds: Array) -> Array:
    """Filter by a ratio of monic polynomials whose denominator may change with time.

    `numerators` is (signals, order) and `feedback` is (signals, samples, order), both without the leading 1.
    An axis of length 1 serves every signal or sample. ``feedback[:, t, i]`` carries sample t to sample t + 1 + i.
    """
    out = signals.copy()
    for row in range(signals.shape[0]):
        numerator, gains = numerators[min(row, len(numerators) - 1)], feedback[min(row, len(feedback) - 1)]
        last = len(gains) - 1
        for e in range(len(bounds) - 1):
            x, y = signals[row, bounds[e] : bounds[e + 1]], out[row, bounds[e] : bounds[e + 1]]
            for i in range(len(numerator)):
                ahead = y[i + 1 :]
                for t in range(len(ahead)):
                    ahead[t] += numerator[i] * x[t]
            for t in range(len(y)):
                value = y[t]
                for i in range(min(gains.shape[1], t)):
                    value -= gains[min(bounds[e] + t - 1 - i, last), i] * y[t - 1 - i]
                y[t] = 0.0 if abs(value) < _NEGLIGIBLE else value
    return out


@jit
def recursion_adjoint(
    signals: Array, numerators: Array, feedback: Array, bounds: Array, out: Array, out_bar: Array
) -> tuple[Array, Array, Array]:
    """Pull the gradient of `out` back to the signals, each signal's numerator, and the feedback that they share."""
    gains, last = feedback[0], feedback.shape[1] - 1
    signals_bar, numerators_bar = np.empty(signals.shape), np.zeros((signals.shape[0], numerators.shape[1]))
    gains_bar = np.zeros(gains.shape)
    for row in range(signals.shape[0]):
        numerator = numerators[min(row, len(numerators) - 1)]
        carried = out_bar[row].copy()
        for e in range(len(bounds) - 1):
            for t in range(bounds[e + 1] - 1, bounds[e] - 1, -1):
                ahead, now, value = bounds[e + 1] - 1 - t, min(t, last), carried[t]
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


def denominator_adjoint(out: Array, denominator: Array, bounds: Array, out_bar: Array) -> Array:
    """The gradient, with respect to the denominator, of one signal filtered by 1 / denominator."""
    rows = out[None]
    return np.append(
        0.0, recursion_adjoint(rows, _tail(None), _tail(denominator)[:, None], bounds, rows, out_bar[None])[2]
    )


def _tail(polynomial: Array | None) -> Array:
    return np.empty((1, 0)) if polynomial is None else np.array(polynomial[..., 1:], float, order="C", ndmin=2)


def shifted(signal: Array, lags: Array, bounds: Array, out: Array | None = None) -> Array:
    """A row for each lag: the signal delayed by it, and zero before each experiment."""
    rows = np.empty((len(lags), len(signal))) if out is None else out
    _shift(np.require(signal, float, ["C", "W"]), lags, bounds, rows)
    return rows


@jit
def _shift(signal: Array, lags: Array, bounds: Array, out: Array) -> None:
    for row in range(len(lags)):
        for e in range(len(bounds) - 1):
            start, stop = bounds[e], bounds[e + 1]
            arrival = min(start + lags[row], stop)
            out[row, start:arrival] = 0.0
            source, target = signal[start:stop], out[row, arrival:stop]
            for t in range(len(target)):
                target[t] = source[t]


@jit
def shifted_adjoint(rows_bar: Array, lags: Array, bounds: Array) -> Array:
    signal_bar = np.zeros(rows_bar.shape[1])
    for row in range(len(lags)):
        for e in range(len(bounds) - 1):
            for t in range(bounds[e], bounds[e + 1] - lags[row]):
                signal_bar[t] += rows_bar[row, t + lags[row]]
    return signal_bar
