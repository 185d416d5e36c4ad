"""Signals that are a few sines, and so can be continued beyond the record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bayes_sysid.support.types import Array

_MOST = 5
_LEFT = 0.005  # the share of a signal's power that its tones may leave
_FEWEST_SAMPLES = 40  # in fewer, the bins of five sines would hold most of any signal
_SCREENED = 100_000  # samples; more would cost time and tell nothing new
_FITTED = 4096
_PER_CYCLE = 16  # of the fastest sine, when a long record is thinned
_BINS = 5  # over which the window spreads each sine
_FEWEST_CYCLES = 2  # anything slower may as well be a step or a ramp


@dataclass(frozen=True, eq=False)
class Tones:
    frequencies: Array
    """In radians per sample."""
    amplitudes: Array

    def at(self, time: Array) -> Array:
        return _sines(self.frequencies, time) @ self.amplitudes


def _sines(frequencies: Array, time: Array) -> Array:
    phases = np.outer(time, frequencies)
    return np.column_stack([np.ones(len(time)), np.cos(phases), np.sin(phases)])


def _power(signal: Array, padding: int = 1) -> Array:
    return np.abs(fft.rfft((signal - signal.mean()) * np.hanning(len(signal)), padding * len(signal))) ** 2


def find_tones(u: Array) -> Tones | None:
    """The constant and the few sines that make up a signal, if they do."""
    if len(u) <= _FEWEST_SAMPLES:
        return None
    power = _power(u := u[:_SCREENED])
    lines = np.argsort(power)[-_BINS * _MOST :]
    if power.argmax() <= _FEWEST_CYCLES or not power[lines].sum() > (1 - _LEFT) * power.sum():
        return None
    highest = lines[power[lines] > 1e-3 * power.max()].max()
    time = np.arange(0, len(u), max(len(u) // (_PER_CYCLE * highest), 1))[:_FITTED]
    return _fit(u[time], time) if np.ptp(u[time]) else None


def _fit(u: Array, time: Array) -> Tones | None:
    """Add the strongest sine of what is left, and tune all the frequencies again, until little is left."""
    from scipy import optimize  # slow to import, and most inputs never get here

    def through(cycles: Array) -> Tones:
        frequencies = 2 * np.pi * cycles / (len(time) * time[1])
        return Tones(frequencies, np.linalg.lstsq(_sines(frequencies, time), u)[0])

    cycles = np.empty(0)
    rest = u
    for _ in range(_MOST):
        start = np.append(cycles, _power(rest, padding=4).argmax() / 4)
        found = optimize.least_squares(lambda own: (u - through(own).at(time)) / u.std(), start, max_nfev=15)
        cycles = found.x
        rest = found.fun
        if rest.var() < _LEFT:
            # Sines that the record cannot tell apart may cancel within it, and be huge beyond it.
            is_clear = cycles.min() > _FEWEST_CYCLES and (np.diff(np.sort(cycles)) > 0.5).all()
            return through(cycles) if is_clear else None
    return None
