"""State-space plants, their records and a dense reference formula, which the tests share."""

import numpy as np
import pymc as pm
from scipy import linalg, signal

import bayes_sysid as bs
from bayes_sysid.data.series import Experiment

F = np.array([[0.7, 0.4, 0], [-0.4, 0.7, 0], [0.1, 0, 0.5]])
B = np.array([[1, 0.2], [0, -0.6], [0.5, 1]])
C = np.array([[1, 0, 0.3], [0.2, -0.5, 1]])
K = np.array([[0.3, 0], [0.1, 0.1], [0, 0.2]])
ROOT = np.array([[1, 0], [0.5, 0.8]])


def two_by_two(seed=0, samples=300, std=0.2, gaps=0.0, settled=False, delay=0, level=0.0):
    rng = np.random.default_rng(seed)
    u, e = rng.normal(size=(samples + 50, 2)), std * rng.normal(size=(samples + 50, 2)) @ ROOT.T
    u[:50] *= not settled
    late = np.column_stack([u[:, 0], np.roll(u[:, 1], delay)]) + level
    late[:delay] = level
    y = signal.dlsim((F, np.hstack([B, K]), C, np.eye(2, 4, 2), 1), np.hstack([late, e]))[1][50:] + np.array([3, -20])
    y[rng.random(y.shape) < gaps] = np.nan
    return bs.Data(u=u[50:] + level, y=y, u_before=level if settled else None)


def lag(xp, gain, tau, drift):
    return {"F": [[-1 / tau]], "B": [[gain / tau]], "C": [[1]], "Q": [[drift**2]]}


LAG = {"gain": pm.Normal.dist(0, 5), "tau": pm.LogNormal.dist(1, 1), "drift": pm.HalfNormal.dist(1)}


def tank(seed=0, samples=400):
    """Gain 2, time constant 3, drift 0.2 and noise 0.1, sampled every 0.5."""
    rng, pole = np.random.default_rng(seed), np.exp(-0.5 / 3)
    u, shocks = np.repeat(rng.normal(size=samples // 5), 5), rng.normal(size=(2, samples))
    drive = 2 * (1 - pole) * u + 0.2 * np.sqrt(1.5 * (1 - pole**2)) * shocks[0]
    return bs.Data(u=u, y=signal.lfilter([0, 1], [1, -pole], drive) + 0.1 * shocks[1] + 7, dt=0.5, u_before=0)


def dense(system, stretch, weights, transient, offset):
    """The mean and covariance of all the samples, time by time."""
    f, b, c, d, k, q, root = system
    samples, powers = len(stretch.y), [np.linalg.matrix_power(system.f, lag) for lag in range(len(stretch.y))]

    def response(enters, direct):
        blocks = [direct, *(c @ power @ enters for power in powers)]
        return np.block([[blocks[t - s] if s <= t else 0 * direct for s in range(samples)] for t in range(samples)])

    start, by_e, by_w = np.vstack([c @ p for p in powers]), response(k, np.eye(2)), response(np.eye(3), 0 * c)
    initial = linalg.solve_discrete_lyapunov(f, system.disturbance()) + transient**2 * np.eye(3)
    covariance = start @ initial @ start.T + by_w @ np.kron(np.eye(samples), q) @ by_w.T
    covariance += by_e @ linalg.block_diag(*(root / w @ root.T for w in weights)) @ by_e.T
    mean = response(b, d) @ stretch.u.ravel() + start @ linalg.solve(np.eye(3) - f, b @ stretch.level)
    return mean, covariance + offset**2 * np.kron(np.ones((samples, samples)), np.eye(2))


def stretch_of(samples, gaps, seed=0):
    rng = np.random.default_rng(seed)
    u, y, seen = rng.normal(size=(samples, 2)), rng.normal(size=(samples, 2)), rng.random((samples, 2)) >= gaps
    return Experiment(slice(0, samples), u, y * seen, seen, seen, np.array([0.5, -1.0]), False)
