"""Classical regression against statsmodels, dense formulas and Monte Carlo; and the order of excitation."""

import tracemalloc

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.signal import lfilter
from statsmodels.sandbox.regression.gmm import IV2SLS

from bayes_sysid import DataError
from bayes_sysid.regression import blue, instrumental_variables, least_squares, weighted_least_squares

N = 40
_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 3))
THETA = np.array([1.0, -2.0, 0.5])
Y = X @ THETA + _rng.normal(size=N)
Z = np.c_[X, X[:, 0] ** 2] + _rng.normal(size=(N, 4))
WEIGHTS = _rng.uniform(0.1, 5, N)
COLOURED = linalg.toeplitz(0.8 ** np.arange(N)) * np.sqrt(np.outer(WEIGHTS, WEIGHTS))
ESTIMATORS = {
    "qr": lambda X, y, **noise: least_squares(X, y, **noise),
    "svd": lambda X, y, **noise: least_squares(X, y, method="svd", **noise),
    "weights": lambda X, y, **noise: weighted_least_squares(X, y, WEIGHTS, **noise),
    "weight matrix": lambda X, y, **noise: weighted_least_squares(X, y, COLOURED, **noise),
    "blue": lambda X, y, **noise: blue(X, y, COLOURED),
    "iv": lambda X, y, **noise: instrumental_variables(X, y, Z, **noise),
}
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def assert_matches(result, reference):
    assert_allclose(result.estimate, reference.params)
    assert_allclose(result.covariance, reference.cov_params())
    assert_allclose(result.std, reference.bse)
    assert_allclose(result.residuals, reference.resid)


@pytest.mark.parametrize("method", ["qr", "svd"])
@pytest.mark.parametrize(("noise", "kind"), [("white", "nonrobust"), ("robust", "HC1")])
def test_least_squares_matches_statsmodels(method, noise, kind):
    assert_matches(least_squares(X, Y, method=method, noise_covariance=noise), sm.OLS(Y, X).fit(cov_type=kind))


@pytest.mark.parametrize("weights", [WEIGHTS, np.diag(WEIGHTS)])
def test_weighted_least_squares_matches_statsmodels(weights):
    assert_matches(weighted_least_squares(X, Y, weights), sm.WLS(Y, X, WEIGHTS).fit(cov_type="HC1"))


@pytest.mark.parametrize("noise", [COLOURED, WEIGHTS])
def test_blue_matches_statsmodels(noise):
    assert_matches(blue(X, Y, noise), sm.GLS(Y, X, noise).fit(cov_type="fixed scale"))


@pytest.mark.parametrize("count", [3, 4])
def test_instrumental_variables_match_statsmodels(count):
    assert_matches(
        instrumental_variables(X, Y, Z[:, :count] * [1e-12, 1, 1e12, 1][:count]), IV2SLS(Y, X, Z[:, :count]).fit()
    )


@each_estimator
def test_covariance_matches_monte_carlo_under_coloured_noise(estimator):
    linear_map = np.array([estimator(X, unit).estimate for unit in np.eye(N)])
    estimates = np.random.default_rng(1).multivariate_normal(X @ THETA, COLOURED, 40_000) @ linear_map
    result = estimator(X, Y, noise_covariance=COLOURED)
    assert_allclose(estimates.mean(axis=0), THETA, atol=0.01)
    assert_allclose(np.cov(estimates.T), result.covariance, atol=0.03 * result.covariance.max())
    assert np.linalg.eigvalsh(result.covariance - blue(X, Y, COLOURED).covariance).min() > -1e-12


def test_white_noise_variance_is_unbiased_under_any_weights():
    # The estimate is quadratic in the noise, so its mean is its sum over unit vectors.
    mean = sum(weighted_least_squares(X, e, WEIGHTS**6, noise_covariance="white").covariance for e in np.eye(N))
    assert_allclose(mean, weighted_least_squares(X, Y, WEIGHTS**6, noise_covariance=1).covariance)


@pytest.mark.parametrize("noise", ["white", "robust"])
def test_zero_weight_leaves_a_sample_out(noise):
    result = weighted_least_squares(X, np.r_[1e6, Y[1:]], np.arange(N) > 0, noise_covariance=noise)
    assert_allclose(result.covariance, least_squares(X[1:], Y[1:], noise_covariance=noise).covariance)


@pytest.mark.parametrize("rank", [N - 1, N - 2, N - 3, 10, 0])
@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_singular_blue_matches_the_bordered_system(rank, unit):
    rng = np.random.default_rng(rank)
    factor = rng.normal(size=(N, rank))
    noise, y = factor @ factor.T, X @ THETA + factor @ rng.normal(size=rank)
    M = np.linalg.pinv(np.block([[noise, X], [X.T, np.zeros((3, 3))]]), rcond=1e-12)[N:, :N]
    result = blue(X, unit * y, unit**2 * noise)
    assert_allclose(result.estimate / unit, M @ y, atol=1e-8)
    assert_allclose(result.covariance / unit**2, M @ noise @ M.T, atol=1e-8)


def test_blue_when_the_noise_free_combination_says_nothing_about_the_parameters():
    centring = np.eye(N) - 1 / N
    result, expected = blue(centring @ X, centring @ Y, centring), least_squares(centring @ X, Y, noise_covariance=1)
    assert_allclose(result.estimate, expected.estimate)
    assert_allclose(result.covariance, expected.covariance)


@pytest.mark.parametrize("form", [np.asarray, np.diag])
def test_inexact_samples_hold_even_when_tiny_or_repeated(form):
    rows, y, variances = np.r_[X, 1e-9 * X[:1], X[:1]], np.r_[Y, 3e-9, 3], form(np.r_[np.ones(N), 0, 0])
    expected = sm.GLM(Y, X).fit_constrained((X[:1], [3])).params
    assert_allclose(blue(rows, y, variances).estimate, expected)
    with pytest.raises(DataError, match="free of noise"):
        blue(rows, np.r_[y[:-1], 3.1], variances)


def test_instruments_remove_the_bias_of_a_lagged_output():
    u, e = np.random.default_rng(2).normal(size=(2, 5000))
    y = lfilter([0, 1], [1, -0.7], u) + e
    regressors = np.c_[y[1:-1], u[1:-1]]
    plain, instrumented = (
        least_squares(regressors, y[2:]),
        instrumental_variables(regressors, y[2:], np.c_[u[:-2], u[1:-1]]),
    )
    assert abs(plain.estimate[0] - 0.7) > 10 * plain.std[0]
    assert abs(instrumented.estimate[0] - 0.7) < 3 * instrumented.std[0]


@each_estimator
def test_column_scale_does_not_matter(estimator):
    scale = np.array([1e-100, 1, 1e100])
    result, expected = estimator(X * scale, Y), estimator(X, Y)
    assert_allclose(result.estimate * scale, expected.estimate)
    assert_allclose(result.covariance * np.outer(scale, scale), expected.covariance)


@pytest.mark.parametrize("method", ["qr", "svd"])
def test_accurate_where_the_normal_equations_are_not(method):
    powers = np.vander(np.linspace(0, 1, 100), 13)
    assert_allclose(least_squares(powers, powers.sum(axis=1), method=method).estimate, 1, atol=1e-5)


def test_memory_is_linear_in_the_samples():
    rows = np.random.default_rng(3).normal(size=(20_000, 2))
    y, ones = rows.sum(axis=1), np.ones(len(rows))
    tracemalloc.start()
    weighted_least_squares(rows, y, ones, noise_covariance="white")
    blue(rows, y, np.r_[0, ones[1:]])
    instrumental_variables(rows, y, rows, noise_covariance=ones)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * rows.nbytes


def test_no_spare_samples_give_an_estimate_without_a_covariance():
    result = least_squares(X[:3], X[:3] @ THETA)
    assert_allclose(result.estimate, THETA)
    assert np.isnan(result.covariance).all()


@each_estimator
def test_dependent_columns_are_named(estimator):
    with pytest.raises(DataError, match=r"rank 2, not 3: the columns \[0, 2\]"):
        estimator(np.c_[X[:, :2], 1e8 * X[:, 0]], Y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: least_squares(X.T, Y), "one row for each of the 40"),
        (lambda: least_squares(X[:2], Y[:2]), "only 2 rows"),
        (lambda: least_squares(X, Y[:, None]), "one output at a time"),
        (lambda: least_squares(X, np.r_[Y[:-1], np.nan]), "row 39"),
        (lambda: least_squares(X, np.ma.masked_array(Y, np.arange(N) == 4)), "row 4"),
        (lambda: least_squares(X * 1j, Y), "real numbers"),
        (lambda: least_squares(X, Y, method="lu"), "'qr' or 'svd'"),
        (lambda: least_squares(X, Y, noise_covariance="pink"), "'white', 'robust'"),
        (lambda: least_squares(X, Y, noise_covariance=2 - np.eye(N)), "semidefinite"),
        (lambda: weighted_least_squares(X, Y, -WEIGHTS), "negative at sample 0"),
        (lambda: weighted_least_squares(X, Y, 0), "rank 0"),
        (lambda: weighted_least_squares(X, Y, np.zeros((N, N))), "only 0 rows"),
        (lambda: blue(X, Y, WEIGHTS[1:]), r"\(40,\) or \(40, 40\)"),
        (lambda: blue(X, Y, np.triu(COLOURED)), "symmetric"),
        (lambda: blue(X, Y, 0), "free of noise"),
        (lambda: instrumental_variables(X, Y, Z[:, :2]), "at least as many"),
        (lambda: instrumental_variables(X, Y, linalg.null_space(X.T)[:, :3]), "uncorrelated"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()
