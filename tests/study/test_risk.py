"""The exact risk against Monte Carlo and dense formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from bayes_sysid.study import EXAMPLE_PLANT, low_pass, risk

G0, U, STD = EXAMPLE_PLANT.impulse(20), low_pass(60), 0.2


def tc(decay, nb=20):
    return decay ** np.maximum.outer(np.arange(1, nb + 1), np.arange(1, nb + 1))


def lagged(u, nb, nk=0):
    return np.array([[u[t - k] if t >= k else 0 for k in range(nk, nk + nb)] for t in range(len(u))])


@pytest.mark.parametrize(
    ("K", "gamma", "nk", "samples"),
    [
        (np.eye(20), 0, 0, 60),
        (np.eye(6), 0, 3, 60),
        (tc(0.8), 2.0, 0, 60),
        (tc(0.8, 30), 2.0, 2, 15),
        (tc(0.01, 200), 1e-6, 1, 60),
        (np.outer(G0, G0), STD**2, 0, 60),
    ],
    ids=["least squares", "truncated", "TC", "fewer samples than lags", "underflowing", "singular"],
)
def test_matches_monte_carlo(K, gamma, nk, samples):
    u, nb = U[:samples], len(K)
    rows = lagged(u, nb, nk)
    M = K @ rows.T @ np.linalg.inv(rows @ K @ rows.T + gamma * np.eye(samples)) if gamma else np.linalg.pinv(rows)
    y = lfilter(G0, 1, u) + np.random.default_rng(0).normal(0, STD, (20_000, samples))
    errors = np.tile(-np.pad(G0, (0, max(nk + nb - 20, 0))), (len(y), 1))
    errors[:, nk : nk + nb] += y @ M.T
    exact = risk(G0, u, STD, K=K, gamma=gamma, nk=nk)
    assert_allclose(exact.bias, errors.mean(axis=0), atol=0.03 * np.sqrt(exact.variance))
    assert_allclose(exact.variance, errors.var(axis=0).sum(), rtol=0.03)
    assert_allclose(exact.mse, np.mean(np.sum(errors**2, axis=1)), rtol=0.03)
    assert_allclose(exact.covariance, STD**2 * M @ M.T, atol=1e-7 * exact.variance)


@pytest.mark.parametrize("K", [None, tc(0.01), tc(0.9999)])
def test_no_penalty_is_least_squares_for_any_regular_kernel(K):
    exact, rows = risk(G0, U, STD, K=K), lagged(U, 20)
    assert_allclose(exact.bias, 0, atol=1e-10)
    assert_allclose(exact.covariance, STD**2 * np.linalg.inv(rows.T @ rows), atol=1e-11)


def test_the_outer_product_of_the_truth_is_the_best_kernel():
    best = risk(G0, U, STD, K=np.outer(G0, G0), gamma=STD**2).mse
    assert_allclose(best, G0 @ G0 / (1 + np.sum(lfilter(G0, 1, U) ** 2) / STD**2))
    rng = np.random.default_rng(1)
    factors = [G0[:, None] + size * rng.normal(size=(20, rank)) for size in (1e-3, 1) for rank in (1, 3, 20)]
    for K in [np.eye(20), tc(0.6), tc(0.9), np.outer(G0, G0), *(L @ L.T for L in factors)]:
        assert risk(G0, U, STD, K=K, gamma=np.logspace(-4, 3, 40)).mse.min() > best


def test_gamma_trades_variance_for_bias():
    gammas = np.logspace(-3, 9, 12)
    curve = risk(G0, U, STD, gamma=gammas)
    assert (np.diff(curve.variance) < 0).all() and (np.diff(curve.squared_bias) > 0).all()
    assert_allclose(curve.mse[-1], G0 @ G0, rtol=1e-5)
    assert_allclose(curve.mse[4], risk(G0, U, STD, gamma=gammas[4]).mse)
    assert_allclose(risk(G0, U, STD, gamma=gammas.reshape(3, 4)).mse.ravel(), curve.mse)


def test_a_zero_kernel_estimates_zero():
    assert_allclose(risk(G0, U, STD, K=np.zeros((5, 5)), gamma=1).mse, G0 @ G0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gamma": [1, -1]}, "gamma must be zero or more"),
        ({"noise_std": np.nan}, "noise_std"),
        ({"K": np.eye(3), "nb": 4}, r"\(4, 4\)"),
        ({"K": -np.eye(3)}, "semidefinite"),
        ({"u": U[:10]}, "only 10 rows"),
        ({"u": np.r_[np.zeros(50), U[:10]]}, "make gamma > 0"),
        ({"g0": np.eye(2)}, "1-D"),
    ],
)
def test_bad_input_is_explained(change, message):
    with pytest.raises(ValueError, match=message):
        risk(**{"g0": G0, "u": U, "noise_std": STD} | change)
