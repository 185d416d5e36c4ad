"""Expectation propagation for intervals."""

import numpy as np
import pytest
from scipy import stats

from bayes_sysid.problems.transfer.survey.readings import Sites, truncated


def test_truncated_moments_agree_with_scipy_far_into_the_tails():
    lower, upper = np.array([[-1, 0.5, 9, -np.inf, -12, -0.01], [2, np.inf, 9.5, -7, -11, 0.01]])
    log_masses, means, variances = truncated(lower, upper)
    np.testing.assert_allclose([means, variances], stats.truncnorm(lower, upper).stats(), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(log_masses, stats.norm.logpdf(means) - stats.truncnorm(lower, upper).logpdf(means))


def test_sites_give_the_posterior_and_evidence_of_a_rounded_and_clipped_constant():
    """Against quadrature, for x ~ N(0, 1) that is read with a noise of 0.3."""
    lower, upper = np.array([[0, 0, 0, 0, 1, 0.4, 0.4], [1, 1, 1, 1, 2, np.inf, np.inf]])
    grid = np.linspace(-2, 3, 2001)[:, None]
    density = stats.norm.pdf(grid[:, 0]) * np.prod(
        np.diff(stats.norm.cdf([[lower], [upper]], grid, 0.3), axis=0)[0], axis=1
    )
    sites = Sites.first(lower, upper, 1.0)
    for _ in range(40):
        q = np.linalg.inv(total := 1 + np.diag(0.09 + sites.variances))
        means = sites.values - q @ sites.values / q.diagonal()
        sites = sites.updated(lower, upper, means, 1 / q.diagonal() - sites.variances)
    mean = np.average(grid[:, 0], weights=density)
    assert q.sum(axis=0) @ sites.values == pytest.approx(mean, abs=0.005)
    assert 1 - q.sum() == pytest.approx(np.average((grid[:, 0] - mean) ** 2, weights=density), rel=0.05)
    found = stats.multivariate_normal(cov=total).logpdf(sites.values) + sites.log_masses.sum()
    assert found == pytest.approx(np.log(np.trapezoid(density, grid[:, 0])), abs=0.03)
