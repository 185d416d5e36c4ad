"""Simulated records: random ones for studies, and the heater that the examples and the demo use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_sysid.data.record import Data
from bayes_sysid.study.plant import Plant
from bayes_sysid.study.signals import Seed, add_noise, as_length, check_noise, white
from bayes_sysid.support import Array, limits

_ATTEMPTS = 1000  # a second's work; a rarer plant would not be typical of its order
_OSCILLATING = 0.6  # the chance that two poles are a complex pair, so that both kinds are common
EXAMPLE_PLANT = Plant(B=[0, 0, 0.04, 0.024], F=[1, -1.5, 0.628], dt=0.5)
"""The system behind `example`: gain 0.5 °C per %, first response at lag 2."""

_HOLD = 4  # samples
_RUN_IN = 100  # samples; the plant forgets its start to 1e-10 in that time


def random_plant(order: int, seed: Seed = 0, *, oversampling: float = 10.0, max_radius: float = 0.95) -> Plant:
    """A random stable continuous-time system, sampled with a zero-order hold at a multiple of its bandwidth.

    Its modes are real or oscillating, with decay rates log-uniform from 0.1 to 1 and frequencies log-uniform from
    0.1 to 3 radians per unit of time. Their amplitudes are Gaussian, and give each pole the same expected energy.
    The bandwidth is the highest frequency at which the gain is within 3 dB of its peak. The impulse response of the
    `Plant` begins at lag 1 and has norm 1.

    Parameters
    ----------
    order : int
        The number of poles.
    seed : int or Generator, default 0
    oversampling : float, default 10
        The sampling frequency over the bandwidth. At 2, the bandwidth is the Nyquist frequency.
    max_radius : float, default 0.95
        Systems with a sampled pole of larger magnitude are drawn again. Raise it together with `oversampling`.

    Examples
    --------
    >>> plant = bs.study.random_plant(6, seed=1)
    >>> print(len(plant.poles()), np.linalg.norm(plant.impulse(500)).round(6))
    6 1.0
    """
    order = limits.whole_number("order", order, 1, limits.ORDER)
    if not 0 < oversampling < np.inf or not 0 < max_radius < 1:
        raise ValueError(f"Give oversampling > 0 and 0 < max_radius < 1, not {oversampling!r} and {max_radius!r}.")
    rng = np.random.default_rng(seed)
    for _ in range(_ATTEMPTS):
        poles, residues = _modes(order, rng)
        dt = 2 * np.pi / (oversampling * _bandwidth(poles, residues))
        if np.exp(poles.real.max() * dt) <= max_radius:
            plant = _sampled(poles, residues, dt)
            return Plant(plant.B / np.linalg.norm(plant.impulse(plant.memory(1e-8))), plant.F, dt)
    raise ValueError(
        f"None of {_ATTEMPTS} systems of order {order} had all poles within max_radius={max_radius:g} at "
        f"oversampling={oversampling:g}. Raise max_radius, or lower oversampling."
    )


def _modes(order: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Poles p and residues r of the impulse response Re Σ r exp(p t): one entry stands for a complex pair."""
    pairs = rng.binomial(order // 2, _OSCILLATING)
    oscillating = np.arange(order - pairs) < pairs
    decay, frequency = 0.1 * np.array([[10.0], [30.0]]) ** rng.random((2, order - pairs))
    real, imaginary = rng.standard_normal((2, order - pairs))
    scale = np.sqrt(decay * (1 + oscillating))  # gives each pole the same expected energy
    return -decay + 1j * frequency * oscillating, (real + 1j * imaginary * oscillating) * scale


def _bandwidth(poles: Array, residues: Array) -> float:
    omega = np.r_[0, np.geomspace(1e-2, 1e2, 600)]  # well beyond the poles, in steps of 1.5%
    s = 1j * omega[:, None]
    gain = np.abs(np.sum(residues / (s - poles) + residues.conj() / (s - poles.conj()), axis=1))
    level = gain.max() / np.sqrt(2)
    last = np.flatnonzero(gain[:-1] >= level)[-1]
    return float(np.interp(level, gain[[last + 1, last]], omega[[last + 1, last]]))


def _sampled(poles: Array, residues: Array, dt: float) -> Plant:
    """Under a zero-order hold, each mode becomes Re[c / (q - z)]."""
    z = np.exp(poles * dt)
    c = residues * np.expm1(poles * dt) / poles
    pair = poles.imag != 0
    B = np.c_[np.zeros(len(z)), c.real, -(c * z.conj()).real * pair]
    F = np.c_[np.ones(len(z)), -z.real * (1 + pair), np.abs(z) ** 2 * pair]
    return Plant(B, F, dt)


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The conditions of a simulated experiment.

    Parameters
    ----------
    plant : int, Plant or callable, default 6
        The order of a `random_plant` drawn anew for each record, one fixed plant, or a function from a random
        generator to a plant, such as ``partial(random_plant, 6, oversampling=3)``.
    samples : int, default 200
        Length of each record.
    input : callable, default `white`
        From the length and a random generator to an input, such as `prbs` or ``partial(low_pass, band=0.3)``.
    snr : float, default 20
        The variance of the noise-free output over that of the noise.
    colour : Plant, optional
        The filter that shapes the noise. By default the noise is white.
    at_rest : bool, default True
        The plant starts from rest, and the record says so with ``u_before=0``. Otherwise an input of the same
        kind was already running, and the past is unknown.

    Examples
    --------
    >>> plant, data = bs.study.Scenario(plant=4, samples=300, input=bs.study.prbs).draw(seed=1)
    >>> len(plant.poles()), len(data), data.u_before
    (4, 300, 0.0)
    """

    plant: int | Plant | Callable[[np.random.Generator], Plant] = 6
    samples: int = 200
    input: Callable[[int, np.random.Generator], Array] = white
    snr: float = 20.0
    colour: Plant | None = None
    at_rest: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.plant, Plant) and not callable(self.plant):
            limits.whole_number("plant, given as an order,", self.plant, 1, limits.ORDER)
        as_length(self.samples, 2)
        if not callable(self.input):
            raise TypeError(f"input must be a function such as bs.study.low_pass, not {self.input!r}.")
        check_noise(self.snr, self.colour)

    def draw(self, seed: Seed = 0) -> tuple[Plant, Data]:
        """One plant and its record. The plant, the input and the noise each have their own random stream."""
        for_plant, for_input, for_past, for_noise = np.random.default_rng(seed).spawn(4)
        given = self.plant(for_plant) if callable(self.plant) else self.plant
        plant = given if isinstance(given, Plant) else random_plant(given, for_plant)
        u = self._input(for_input)
        # Whole records of the past, since the shape of a chirp or a multisine depends on its length.
        past = [] if self.at_rest else [self._input(for_past) for _ in range(-(-plant.memory() // self.samples))]
        clean = plant.simulate(np.concatenate([*past, u]))[-self.samples :]
        y = add_noise(clean, self.snr, for_noise, colour=self.colour)
        return plant, Data(u=u, y=y, dt=plant.dt, u_before=0 if self.at_rest else None)

    def _input(self, rng: np.random.Generator) -> Array:
        u = np.asarray(self.input(self.samples, rng))
        if u.shape != (self.samples,):
            raise ValueError(f"input must return an array of shape ({self.samples},), not {u.shape}.")
        return u


def example(samples: int = 400, seed: int = 0) -> Data:
    """A simulated heater, to try the package on: one input and one output, each of shape (samples,).

    The temperature is 20 °C + G (u - 50 %) plus white noise of standard deviation 0.1 °C, where G is
    `EXAMPLE_PLANT`. The heater is set to 45 or 55 % at random every four samples, and was running before the
    record begins.

    Parameters
    ----------
    samples : int, default 400
        Length of the record. Samples are 0.5 s apart. A longer record of the same seed continues a shorter one.
    seed : int, default 0
        Of the input and the noise.

    Examples
    --------
    >>> bs.study.example()
    Data(400 samples, dt=0.5, inputs=['Heater (%)'], outputs=['Temperature (°C)'])
    >>> bs.study.EXAMPLE_PLANT.impulse(4)
    array([0.   , 0.   , 0.04 , 0.084])
    """
    total = _RUN_IN + as_length(samples, 2)
    switching, noise = np.random.default_rng(seed).spawn(2)
    swing = np.repeat(np.where(switching.random(-(-total // _HOLD)) < 0.5, -5.0, 5.0), _HOLD)[:total]
    temperature = 20 + EXAMPLE_PLANT.simulate(swing)[_RUN_IN:] + noise.normal(0, 0.1, samples)
    return Data(
        u=pd.Series(50 + swing[_RUN_IN:], name="Heater (%)"),
        y=pd.Series(temperature, name="Temperature (°C)"),
        dt=EXAMPLE_PLANT.dt,
        time_unit="s",
    )
