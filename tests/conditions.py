"""Records as they are really logged, and the share of the true response that a model's 90% band holds on them."""

from functools import partial

import numpy as np
from scipy import linalg, signal, special, stats

import bayes_sysid as bs
from bayes_sysid.noise import ARMA, Drift, Known, StudentT, White
from tests.plants import B, F, impulse, inside, record

running = partial(record, samples=200, running=True)
WEIGHTS = np.where(np.arange(200) < 100, 1.0, 0.04)
COVARIANCE = 0.25 * linalg.toeplitz(0.8 ** np.arange(200)) + 0.04 * np.eye(200)


def disturbed(seed, shape, d=(1,)):
    clean = running(seed, std=0)
    return bs.Data(u=clean.u, y=clean.y + signal.lfilter([1], d, shape(np.random.default_rng([seed, 1]))))


def outliers(seed, d=(1,)):
    return disturbed(seed, lambda r: r.normal(size=200) * np.where(r.random(200) < 0.05, 10, 0.5), d)


def two_inputs(seed, d=(1,)):
    first, second = running(seed, d=d), running(seed + 1000, b=[0, 0, 0, 1], std=0)
    return bs.Data(u=np.c_[first.u, 1e4 * second.u], y=first.y + second.y)


def two_outputs(seed, d=(1,)):
    first, noise = running(seed, d=d), running(seed + 1000, b=[0], d=d)
    return bs.Data(u=first.u, y=np.c_[first.y, 1e3 * (running(seed, b=[0, -0.3, 1], std=0).y + noise.y)])


def step_test(seed, d=(1,)):
    noise = signal.lfilter([0.1], d, np.random.default_rng(seed).normal(size=160))[100:]
    return bs.Data(u=np.ones(60), y=20 + np.cumsum(impulse(60)) + noise, u_before=0)


def experiments(seed, d=(1,)):
    return [running(10 * seed + k, samples=50, d=d) for k in range(4)]


def own_levels(seed, d=(1,)):
    parts = [running(10 * seed + k, samples=80, d=d) for k in range(3)]
    return [bs.Data(u=part.u, y=part.y + 30 * k) for k, part in enumerate(parts)]


RECORDS = {
    "outliers": (outliers, {"noise": StudentT()}),
    "gaps": (partial(running, gaps=0.25), {}),
    "experiments": (experiments, {}),
    "own offsets": (own_levels, {"offset": "each"}),
    "two inputs": (two_inputs, {"nk": [1, 3]}),
    "two outputs": (two_outputs, {}),
    "delay": (partial(running, b=[0] * 5 + B), {"nk": None}),
    "step test": (step_test, {}),
}
"""For every family. `d` is the denominator of the noise."""

NOISES = {
    "coloured": (partial(running, c=[1, 0.4], d=[1, -0.85]), {"noise": ARMA(1, 1)}),
    "coloured gaps": (partial(running, d=[1, -0.7], gaps=0.25), {"noise": ARMA(1)}),
    "coloured outliers": (
        partial(disturbed, shape=lambda r: 0.3 * r.standard_t(2, 200), d=[1, -0.8]),
        {"noise": ARMA(1, innovations=StudentT())},
    ),
    "drift": (
        partial(disturbed, shape=lambda r: np.cumsum(0.2 * r.normal(size=200)) + 0.3 * r.normal(size=200)),
        {"noise": Drift()},
    ),
    "weights": (
        partial(disturbed, shape=lambda r: 0.3 * r.normal(size=200) / np.sqrt(WEIGHTS)),
        {"noise": White(weights=WEIGHTS)},
    ),
    "known covariance": (
        partial(disturbed, shape=lambda r: np.linalg.cholesky(COVARIANCE) @ r.normal(size=200)),
        {"noise": Known(COVARIANCE)},
    ),
}
"""For the families that have no noise model of their own."""

FAMILIES = {
    "FIR": (partial(bs.FIR, nb=25), None),
    "OE": (partial(bs.OE, nb=2, nf=2), None),
    "ARX": (partial(bs.ARX, na=2, nb=2), F),
    "ARMAX": (partial(bs.ARMAX, na=2, nb=2, nc=1), F),
    "BJ": (partial(bs.BJ, nb=2, nf=2, nc=0, nd=1), [1, -0.7]),
    "StateSpace": (partial(bs.StateSpace, order=2), [1]),
}
"""Each with the denominator of noise that its own noise model fits."""


def conditions_of(family):
    return RECORDS if FAMILIES[family][1] else RECORDS | NOISES


def assert_nominal(shares, prob=0.9):
    """The mean of the records' shares lies within the Monte Carlo error of `prob`, but for three chances in 1000.

    The lags of one record miss together, so that its share varies as that of about 2.5 independent trials (a standard
    deviation of 0.19). The mean is skewed, and is taken as a beta variable: for 48 records, from 0.80 to 0.96.
    The records' own scatter would not serve, since it grows as a band gets worse.
    """
    size = 2.5 * len(shares) - 1
    low, high = stats.beta.interval(0.997, prob * size, (1 - prob) * size)
    assert low <= np.mean(shares) <= high


def held(family, condition, seed, infer=bs.Model.fit):
    """Over the first 12 lags of the response from the first input to the first output."""
    (make, options), (model, d) = conditions_of(family)[condition], FAMILIES[family]
    post = infer(model(**{"nk": 1} | options), make(seed, d=d) if d else make(seed))
    lag = 6 if condition == "delay" else 1
    response = post.impulse(lag + 12)
    truth = impulse(lag + 12, [0] * (lag - 1) + B).reshape(-1, *[1] * (response.mean.ndim - 1))
    return inside(response, truth, 0.9)[lag:].reshape(12, -1)[:, 0].mean()


def held_on_a_slow_plant(model, seed):
    """Over the step response, whose time constant is 500 samples."""
    u = np.repeat([0.0, 1.0, 0.3], 2000)
    y = signal.lfilter([0, 4e-3], [1, -0.998], u) + 0.05 * np.random.default_rng(seed).normal(size=len(u))
    response = model.fit(bs.Data(u=u, y=y, u_before=0)).step(2000)
    return inside(response, 2 * (1 - 0.998 ** np.arange(2000)), 0.9)[1:].mean()


def held_between_sines(model, frequencies, seed):
    """Over the magnitude at five frequencies that are not driven, for a plant drawn from the TC kernel."""
    rng, probes = np.random.default_rng(seed), np.array([0.02, 0.1, 0.6, 1.0, 2.0])
    g = np.append(0, bs.kernels.TC(1.0, special.expit(rng.normal(1.5, 1))).draw(200, random_seed=rng)[0])
    u = np.sin(np.outer(np.arange(400), frequencies) + rng.uniform(0, 2 * np.pi, len(frequencies))).sum(axis=1)
    y = signal.lfilter(g, 1, u)[200:]
    post = model.fit(bs.Data(u=u[200:], y=y + 0.03 * y.std() * rng.normal(size=200)))
    return inside(post.frequency_response(probes).magnitude, abs(signal.freqz(g, 1, probes)[1]), 0.9).mean()
