"""Records of a process plant as a factory logs them. The plant has a gain of 2, two lags and a dead time."""

import numpy as np
from scipy import signal

import bayes_sysid as bs

GAIN, SLOPE = 2.0, 0.1
LAGS = np.poly([0.9, 0.6])
NUMERATOR = np.array([0, 0, 0, GAIN * LAGS.sum()])
LEVEL = [0, 0, 0, SLOPE * 0.4], np.poly([1, 0.6])


def staircase(rng, samples, hold=25):
    levels = (-1.0) ** np.arange(samples) * rng.uniform(0.4, 1, samples)
    return np.repeat(np.r_[0, levels], rng.integers(hold // 2, 2 * hold, samples + 1))[:samples]


def signals(seed, samples=400, std=0.1, plant=(NUMERATOR, LAGS), colour=([1], [1])):
    rng = np.random.default_rng(seed)
    u = staircase(rng, samples)
    return u, signal.lfilter(*plant, u) + signal.lfilter(*colour, std * rng.normal(size=samples))


def logged(u, y, **options):
    return bs.Data(u=u + 50, y=y + 300, **options)


def dead_band(y, width):
    stored = y.copy()
    for t in range(1, len(y)):
        stored[t] = y[t] if abs(y[t] - stored[t - 1]) > width else stored[t - 1]
    return stored


def loop(
    seed,
    proportional=1.0,
    reset=15.0,
    moves=1.0,
    dither=0.0,
    samples=400,
    plant=(NUMERATOR, LAGS),
    colour=([0.05], [1, -0.8]),
    limit=np.inf,
):
    """Under a controller that acts within the sample."""
    rng, (u, y, x), total = np.random.default_rng(seed), np.zeros((3, samples)), 0.0
    noise = signal.lfilter(*colour, rng.normal(size=samples))
    setpoint = moves * staircase(rng, samples, 50)
    for t in range(3, samples):
        x[t] = plant[0][3] * u[t - 3] - plant[1][1] * x[t - 1] - plant[1][2] * x[t - 2]
        y[t] = x[t] + noise[t]
        total += (setpoint[t] - y[t]) / reset
        total = np.clip(total, -limit, limit)
        u[t] = np.clip(proportional * (setpoint[t] - y[t] + total) + dither * rng.normal(), -limit, limit)
    return u, y


def direct(seed, samples=800):
    """The output follows the input at once, and the input feels the disturbance a sample later."""
    rng = np.random.default_rng(seed)
    disturbance = signal.lfilter([0.3], [1, -0.6], rng.normal(size=samples))
    u = signal.lfilter([1], [1, -0.85], rng.normal(size=samples) + 1.2 * np.r_[0, disturbance[:-1]])
    return u, signal.lfilter([1, -0.7], [1, -0.4], u) + disturbance


def draining(seed, samples=700):
    """Two tanks whose outflow is the root of their level, and a precise sensor."""
    rng = np.random.default_rng(seed)
    u = signal.lfilter(*signal.butter(5, 0.03), rng.normal(size=samples + 200))[200:]
    u, levels, y = np.maximum(2.5 + u / u.std(), 0), np.full(2, 4.0), 0.01 * rng.normal(size=samples)
    for t in range(samples):
        flows = 0.2 * np.sqrt(levels)
        levels = np.clip(levels + np.array([0.16 * u[t], flows[0]]) - flows, 0, 7)
        y[t] += levels[1]
    return u, y


def _spiked(seed):
    u, y = signals(seed, colour=([1], [1, -0.8]), std=0.05)
    return u, y + 3.0 * (np.arange(400) % 37 == 20)


def _changed(change, **options):
    def make(seed):
        u, y = signals(seed, **options)
        return u, change(y)

    return make


def _noisy_input(seed):
    u, y = signals(seed, std=0.03)
    return u + 0.2 * np.random.default_rng([seed, 1]).normal(size=400), y


CONDITIONS = {
    "white": signals,
    "coloured": lambda seed: signals(seed, std=0.05, colour=([1, -0.4], [1, -0.93])),
    "drift": lambda seed: signals(seed, std=0.06, colour=([1, -0.7], [1, -1])),
    "load change": _changed(lambda y: y + 1.5 * (np.arange(400) >= 230)),
    "spikes": _spiked,
    "rounded": _changed(lambda y: 0.4 * np.round(y / 0.4), std=0.03),
    "clipped": _changed(lambda y: np.minimum(y, np.quantile(y, 0.75))),
    "held": _changed(lambda y: np.repeat(y[::8], 8)),
    "compressed": _changed(lambda y: dead_band(y, 0.25), std=0.05),
    "noisy input": _noisy_input,
    "loop": loop,
}
