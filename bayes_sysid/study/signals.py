"""Test inputs of unit power, and noise. Bands are fractions of the Nyquist frequency."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from bayes_sysid.regression import as_finite
from bayes_sysid.study.plant import Plant
from bayes_sysid.support import Array, limits

type Seed = int | Sequence[int] | np.random.Generator


def white(samples: int, seed: Seed = 0) -> Array:
    """Gaussian white noise of unit variance, shape (samples,). `seed` is an int or a Generator.

    Examples
    --------
    >>> bs.study.white(3).round(2)
    array([ 0.13, -0.13,  0.64])
    """
    return np.random.default_rng(seed).standard_normal(as_length(samples))


def low_pass(samples: int, seed: Seed = 0, *, band: float = 0.8) -> Array:
    """Stationary Gaussian noise of unit variance, from a Butterworth filter of order 8, shape (samples,).

    Parameters
    ----------
    samples : int
    seed : int or Generator, default 0
    band : float, default 0.8
        The cut-off, as a fraction of the Nyquist frequency.

    Examples
    --------
    >>> u = bs.study.low_pass(1000, band=0.1)
    >>> print(np.corrcoef(u[1:], u[:-1])[0, 1] > 0.95)
    True
    """
    if not 1e-3 <= band < 1:
        raise ValueError(f"band must be at least 0.001 and below 1, the Nyquist frequency, not {band!r}.")
    sections = scipy.signal.butter(8, band, output="sos")
    run_in = int(25 / min(band, 1.001 - band))  # the filter rings longest near either end of the axis
    size = np.linalg.norm(scipy.signal.sosfilt(sections, np.eye(1, run_in)[0]))
    return scipy.signal.sosfilt(sections, white(run_in + as_length(samples), seed))[run_in:] / size


def prbs(samples: int, seed: Seed = 0, *, hold: int = 1) -> Array:
    """A maximum-length binary sequence of ±1, shape (samples,).

    Parameters
    ----------
    samples : int
        The shift register is the shortest whose sequence does not repeat within them.
    seed : int or Generator, default 0
        Picks the register's first state.
    hold : int, default 1
        Samples for which each value is held.

    Examples
    --------
    >>> print(bs.study.prbs(127).sum())  # a whole period has one more +1 than -1
    1.0
    """
    values = -(-as_length(samples) // limits.whole_number("hold", hold, 1, limits.RESPONSE_LENGTH))
    bits = max(values.bit_length(), 2)
    state = np.random.default_rng(seed).integers(1, 2**bits) >> np.arange(bits) & 1
    return np.repeat(2.0 * scipy.signal.max_len_seq(bits, state, values)[0] - 1, hold)[:samples]


def multisine(samples: int, seed: Seed = 0, *, band: float = 0.8, tones: int | None = None) -> Array:
    """One period of a sum of sinusoids with equal amplitudes and random phases, of unit power, shape (samples,).

    Parameters
    ----------
    samples : int
    seed : int or Generator, default 0
    band : float, default 0.8
        The highest frequency, as a fraction of the Nyquist frequency.
    tones : int, optional
        The number of sinusoids, spread evenly over the band. By default every harmonic of the record in it.

    Examples
    --------
    >>> bs.excitation_order(bs.study.multisine(200, tones=3))
    6
    """
    highest = min(int(_band(band) * as_length(samples) / 2 + 1e-9), (samples - 1) // 2)
    if not highest:
        raise ValueError(f"No whole period of {samples} samples lies in the band {band:g}. Raise either.")
    tones = highest if tones is None else limits.whole_number("tones", tones, 1, highest)
    spectrum = np.zeros(samples // 2 + 1, dtype=complex)
    phases = 2 * np.pi * np.random.default_rng(seed).random(tones)
    spectrum[np.arange(1, tones + 1) * highest // tones] = np.exp(1j * phases)
    u = np.fft.irfft(spectrum, samples)
    return u / u.std()


def chirp(samples: int, seed: Seed = 0, *, band: float = 0.8) -> Array:
    """A sinusoid of amplitude √2 whose frequency rises linearly from zero, shape (samples,).

    Parameters
    ----------
    samples : int
    seed : int or Generator, default 0
        Picks the first phase.
    band : float, default 0.8
        The last frequency, as a fraction of the Nyquist frequency.

    Examples
    --------
    >>> print(bs.study.chirp(1000).std().round(1))
    1.0
    """
    phase = np.pi * _band(band) * np.arange(as_length(samples)) ** 2 / (2 * samples)
    return np.sqrt(2) * np.cos(phase + 2 * np.pi * np.random.default_rng(seed).random())


def add_noise(y: Any, snr: float, seed: Seed = 0, *, colour: Plant | None = None) -> Array:
    """Add stationary Gaussian noise at a given signal-to-noise ratio. The result has the shape of `y`.

    Parameters
    ----------
    y : array_like, shape (samples,)
        The noise-free output.
    snr : float
        The variance of `y` over that of the noise: a ratio, not decibels. ``np.inf`` adds none.
    seed : int or Generator, default 0
        The noise is independent of an input with the same seed.
    colour : Plant, optional
        The stable filter H that shapes the noise. Its gain does not matter. By default the noise is white.

    Examples
    --------
    >>> clean = bs.study.chirp(20_000)
    >>> y = bs.study.add_noise(clean, snr=10, seed=1, colour=bs.study.Plant(B=[1], F=[1, -0.7]))
    >>> round(clean.var() / (y - clean).var())
    10
    """
    y = as_vector(y, "y")
    check_noise(snr, colour)
    colour = colour or Plant(B=[1])
    run_in = colour.memory()
    stream = seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed).spawn(1)[0]
    noise = colour.simulate(white(run_in + len(y), stream))[run_in:] / np.linalg.norm(colour.impulse(run_in))
    return y + np.sqrt(y.var() / snr) * noise


def check_noise(snr: float, colour: Plant | None) -> None:
    if not snr > 0:
        raise ValueError(f"snr is a ratio of variances and must be positive, not {snr!r}.")
    if colour is not None and not (isinstance(colour, Plant) and colour.impulse(colour.memory()).any()):
        raise ValueError(f"colour must be a filter other than zero, such as Plant(B=[1], F=[1, -0.9]), not {colour!r}.")


def as_length(samples: int, fewest: int = 1) -> int:
    return limits.whole_number("samples", samples, fewest, 10**8)  # 800 MB a signal


def as_vector(given: Any, name: str) -> Array:
    values = as_finite(given, name)
    if values.ndim != 1 or not values.size:
        raise ValueError(f"{name} must be 1-D and not empty, and it has the shape {values.shape}.")
    return values


def _band(band: float) -> float:
    if not 0 < band <= 1:
        raise ValueError(f"band must be above 0 and at most 1, the Nyquist frequency, not {band!r}.")
    return band
