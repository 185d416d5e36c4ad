"""Signals that are a few sines, and so can be continued beyond the record."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft

from bayes_sysid.support.types import Array

_MOST = 5
_LEFT = 0.005  # the share of a signal's power that its tones may leave
_SCREENED, _FITTED = 100_000, 4096  # samples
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
    power = _power(u := u[:_SCREENED])
    lines = np.argsort(power)[-5 * _MOST :]  # the window spreads each sine over five bins
    if len(u) <= 40 or power.argmax() <= _FEWEST_CYCLES or not power[lines].sum() > (1 - _LEFT) * power.sum():
        return None
    highest = lines[power[lines] > 1e-3 * power.max()].max()
    time = np.arange(0, len(u), max(len(u) // (16 * highest), 1))[:_FITTED]
    return _fit(u[time], time) if np.ptp(u[time]) else None


def _fit(u: Array, time: Array) -> Tones | None:
    """Add the strongest sine of what is left, and tune all the frequencies again, until little is left."""
    from scipy import optimize  # slow to import, and most inputs never get here

    def through(cycles: Array) -> Tones:
        frequencies = 2 * np.pi * cycles / (len(time) * time[1])
        return Tones(frequencies, np.linalg.lstsq(_sines(frequencies, time), u)[0])

    cycles, rest, spread = np.empty(0), u, u.std()
    for _ in range(_MOST):
        start = np.append(cycles, _power(rest, padding=4).argmax() / 4)
        found = optimize.least_squares(lambda own: (u - through(own).at(time)) / spread, start, max_nfev=15)
        cycles, rest = found.x, found.fun
        if rest.var() < _LEFT:
            # Sines that the record cannot tell apart may cancel within it, and be huge beyond it.
            is_clear = cycles.min() > _FEWEST_CYCLES and (np.diff(np.sort(cycles)) > 0.5).all()
            return through(cycles) if is_clear else None
    return None
