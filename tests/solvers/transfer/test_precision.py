"""Readings with errors of their own, and the heights of added signals, against dense formulas."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, stats
from statsmodels.tsa.arima_process import arma_acovf

import bayes_sysid as bs
from bayes_sysid.inference.problem import Space
from bayes_sysid.kernels import TC
from tests.plants import lagged, problem_of, record

DATA = record(samples=50, gaps=0.1)
SEEN = ~np.isnan(DATA.y)
ADDED = np.random.default_rng(0).exponential(size=50) * (np.arange(50) % 3 > 0)
TREND = 1.0 * (np.arange(50) > 20)
KERNEL = TC(2.0, 0.7)


def with_errors(order):
    problem = problem_of(bs.FIR(nb=10, nk=1, kernel=KERNEL, noise=bs.noise.ARMA(order, order), offset=False), DATA)
    problem = problem.changed(series=replace(problem.series, added=ADDED).with_trend(TREND))
    values = {"noise_std": 0.6, "D_reflection": np.full(order, -0.8), "C_reflection": np.full(order, 0.3)}
    noise = linalg.toeplitz(arma_acovf([1, -0.8 * order], [1, 0.3 * order], 50, sigma2=0.36))
    x = lagged(DATA.u, 10)
    total = (
        x @ KERNEL.matrix(10) @ x.T + noise + np.diag(ADDED) + problem.series.output_scale**2 * np.outer(TREND, TREND)
    )
    return problem, values, total[np.ix_(SEEN, SEEN)]


@pytest.mark.parametrize("order", [0, 1])
def test_the_likelihood_and_its_gradient(order):
    problem, values, total = with_errors(order)
    assert problem.evaluate(values)[0] == pytest.approx(stats.multivariate_normal(cov=total).logpdf(DATA.y[SEEN]))
    space = Space(problem)
    point = space.position(values)
    slopes = [
        (space.log_density(point + h)[0] - space.log_density(point - h)[0]) / 2e-5 for h in 1e-5 * np.eye(space.size)
    ]
    np.testing.assert_allclose(space.gradient(point)[1], slopes, rtol=1e-5)


@pytest.mark.parametrize("order", [0, 1])
def test_heights_are_generalised_least_squares(order):
    problem, values, total = with_errors(order)
    precision, q = problem.marginal.precision(problem.arguments(values)), np.linalg.inv(total)
    misses, variances = precision.of_samples()
    np.testing.assert_allclose(misses[0, SEEN], q @ DATA.y[SEEN] / q.diagonal())
    np.testing.assert_allclose(variances[SEEN], 1 / q.diagonal())
    signals = np.random.default_rng(1).normal(size=(3, 50))
    heights, variances = precision.of_signals(signals)
    own = signals[:, SEEN]
    np.testing.assert_allclose(1 / variances, np.diag(own @ q @ own.T))
    np.testing.assert_allclose(heights[0], variances * (own @ q @ DATA.y[SEEN]))


def test_the_evidence_for_added_signals_is_a_ratio_of_gaussian_densities():
    problem, values, total = with_errors(1)
    signals, stds = np.random.default_rng(1).normal(size=(3, 50)), np.array([0.01, 0.3, 5.0])
    own = signals[:, SEEN]
    dense = [stats.multivariate_normal(cov=total + std**2 * own.T @ own).logpdf(DATA.y[SEEN]) for std in (0, *stds)]
    found = problem.marginal.precision(problem.arguments(values)).log_evidences(signals, stds)
    np.testing.assert_allclose(found, np.subtract(dense[1:], dense[0]), rtol=1e-6)
