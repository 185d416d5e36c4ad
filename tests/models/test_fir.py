"""The methods of `fit` on the FIR model."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import optimize, signal, special, stats

import bayes_sysid as bs
from bayes_sysid.kernels import TC
from bayes_sysid.noise import White
from tests.plants import GAIN, dense_posterior, impulse, inside, lagged, record

DATA = record(samples=120)
X = lagged(DATA.u, 20)


def fir(**options):
    return bs.FIR(nb=20, nk=1, offset=False, **options)


def chosen(post, *names):
    return [float(post.idata.posterior[name][0, 0]) for name in names]


def test_hyperparameters_are_integrated_out_as_by_quadrature():
    post = fir(kernel=TC(variance=2.0), noise=White(0.5)).fit(DATA)
    logits = np.linspace(-4, 6, 200)
    parts = [dense_posterior(X, DATA.y, TC(2.0, a).matrix(20), 0.25 * np.eye(120)) for a in special.expit(logits)]
    logs = np.array([part[2] for part in parts]) + stats.norm.logpdf(logits, 2, 2) + np.log(logits[1] - logits[0])
    weights, means = special.softmax(logs), np.array([part[0] for part in parts])
    variance = weights @ np.array([np.diag(part[1]) + part[0] ** 2 for part in parts]) - (weights @ means) ** 2
    assert post.log_evidence == pytest.approx(special.logsumexp(logs), abs=0.03)
    np.testing.assert_allclose(post.impulse(21).mean[1:], weights @ means, atol=0.02 * np.sqrt(variance).max())
    np.testing.assert_allclose(post.impulse(21).std[1:], np.sqrt(variance), rtol=0.04)


def test_evidence_maximum_is_that_of_the_dense_formula():
    def cost(x):
        return -dense_posterior(
            X, DATA.y, TC(np.exp(x[0]), special.expit(x[1])).matrix(20), np.exp(2 * x[2]) * np.eye(120)
        )[2]

    best, post = optimize.minimize(cost, np.zeros(3), method="Nelder-Mead"), fir().fit(DATA, method="evidence")
    assert post.log_evidence == pytest.approx(-best.fun, abs=1e-3)
    assert chosen(post, "decay")[0] == pytest.approx(special.expit(best.x[1]), abs=2e-3)


def test_fixed_variance_and_noise_give_regularised_least_squares():
    post = fir(kernel=TC(2.0, 0.8), noise=White(0.5)).fit(DATA)
    expected = np.linalg.solve(X.T @ X + 0.25 / 2.0 * np.linalg.inv(TC(1, 0.8).matrix(20)), X.T @ DATA.y)
    np.testing.assert_allclose(post.coefficients["B"], np.r_[0, expected], atol=1e-10)


def test_pem_is_least_squares():
    post, (estimate, (loss,), *_) = fir().fit(DATA, method="pem"), np.linalg.lstsq(X, DATA.y)
    covariance = loss / 100 * np.linalg.inv(X.T @ X)
    np.testing.assert_allclose(post.impulse(21).mean[1:], estimate)
    np.testing.assert_allclose(post.covariance, covariance)
    np.testing.assert_allclose(post.impulse(21).std[1:], np.sqrt(np.diag(covariance)))


def held_out_error(prior, folds):
    errors = []
    for test in folds:
        y = DATA.y.copy()
        y[test] = np.nan
        errors += list(DATA.y[test] - X[test] @ dense_posterior(X, y, prior, 0.25 * np.eye(120))[0])
    return np.mean(np.square(errors))


def generalised(prior):
    hat = X @ prior @ X.T @ np.linalg.inv(X @ prior @ X.T + 0.25 * np.eye(120))
    return np.mean((DATA.y - hat @ DATA.y) ** 2) / (1 - np.trace(hat) / 120) ** 2


@pytest.mark.parametrize(
    ("folds", "reference"),
    [
        (None, lambda prior: held_out_error(prior, [np.arange(84, 120)])),
        (4, lambda prior: held_out_error(prior, np.split(np.arange(120), 4))),
        ("loo", lambda prior: held_out_error(prior, np.arange(120)[:, None])),
        ("gcv", generalised),
    ],
)
def test_cross_validation_against_refits(folds, reference):
    grid, model = {"variance": [0.01, 2.0], "decay": [0.3, 0.7]}, fir(noise=White(0.5))
    losses = {(v, a): reference(TC(v, a).matrix(20)) for v in grid["variance"] for a in grid["decay"]}
    post = model.fit(DATA, method=bs.CV(folds=folds, grid=grid))
    assert post.criteria["cv"] == pytest.approx(min(losses.values()))
    assert chosen(post, "variance", "decay") == pytest.approx(min(losses, key=losses.get))
    assert model.fit(DATA, method=bs.CV(folds=folds)).criteria["cv"] <= post.criteria["cv"]


@pytest.mark.coverage
def test_bands_are_calibrated_on_systems_from_the_prior():
    rng, held = np.random.default_rng(0), []
    for _ in range(120):
        g = TC(1.0, special.expit(rng.normal(2, 2))).draw(20, random_seed=rng)[0]
        u = rng.normal(size=60)
        data = bs.Data(u=u, y=lagged(u, 20) @ g + 0.5 * rng.normal(size=60), u_before=0)
        response = fir(kernel=TC(variance=1.0)).fit(data).impulse(21)
        held.append([inside(response, np.r_[0, g], prob)[1:].mean() for prob in (0.5, 0.9)])
    np.testing.assert_allclose(np.mean(held, axis=0), [0.5, 0.9], atol=0.04)


def test_defaults_do_not_depend_on_units_or_operating_point():
    data = record(running=True)
    plain, scaled = bs.FIR().fit(data), bs.FIR().fit(bs.Data(u=1e-9 * (data.u - 77), y=1e11 * (data.y + 5e3)))
    np.testing.assert_allclose(scaled.impulse(30).mean * 1e-20, plain.impulse(30).mean, atol=2e-3)
    assert scaled.log_evidence + 300 * np.log(1e11) == pytest.approx(plain.log_evidence, abs=1e-4)
    assert inside(plain.gain(), GAIN, 0.9)
    assert float(bs.FIR(noise=White()).fit(data).gain().median) == pytest.approx(GAIN, rel=0.05)


def test_the_open_length_covers_a_long_ringing_response():
    f = np.poly([0.985 * np.exp(0.9j), 0.985 * np.exp(-0.9j)])
    post = bs.FIR(nk=1, offset=False).fit(record(samples=2500, f=f, std=0.2))
    assert np.linalg.norm(post.impulse(500).mean - impulse(500, f=f)) < 0.03 * np.linalg.norm(impulse(500, f=f))


def test_fit_is_repeatable_and_leaves_everything_as_it_was():
    u, y = np.array(DATA.u), np.array(DATA.y)
    first, second = (bs.FIR().fit(bs.Data(u=u, y=y)).step(10).draws for _ in range(2))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_array_equal(np.c_[u, y], np.c_[DATA.u, DATA.y])


FIRST_FIT = """
import sys, threadpoolctl, bayes_sysid as bs
threadpoolctl.threadpool_limits(2)
bs.FIR().fit(bs.study.example()).gain().mean
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"} == {2}
print(*sys.modules)
"""


def test_fit_imports_no_pymc_and_restores_the_thread_settings():
    modules = subprocess.run(
        [sys.executable, "-c", FIRST_FIT], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "bayes_sysid" in modules and not {"pymc", "pytensor", "arviz", "matplotlib"} & set(modules)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: bs.FIR().fit(bs.Data(u=np.ones(120), y=DATA.y)), "constant.*u_before"),
        (lambda: bs.FIR().fit(bs.Data(u=np.ones(120), y=DATA.y, u_before=1)), "must be its earlier value"),
        (lambda: bs.FIR().fit(DATA[:3]), "3 measured samples"),
        (lambda: bs.FIR().fit(bs.Data(u=DATA.u, y=np.ones(120))), "shows no response"),
        (lambda: bs.FIR().fit(bs.Data(y=DATA.y)), "needs an input"),
        (lambda: bs.FIR().fit((DATA.u, DATA.y)), "Pass a Data object"),
        (lambda: fir().fit(DATA[:15], method="pem"), "too few"),
        (
            lambda: fir().fit(bs.Data(u=signal.square(np.arange(120) * np.pi / 2 + 0.1), y=DATA.y), "pem"),
            "excites too little",
        ),
    ],
)
def test_data_that_cannot_serve(attempt, message):
    with pytest.raises(bs.DataError, match=message):
        attempt()


@pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")
def test_a_slow_disturbance_is_not_taken_for_a_slow_response():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        u = signal.lfilter([0.3], [1, -0.9], rng.normal(size=500))
        y = signal.lfilter([0, 0.4], [1, -0.6], u) + signal.lfilter([0.05], [1, -0.97], rng.normal(size=500))
        with pytest.warns(bs.ModelWarning, match="far from white"):
            post = bs.FIR(nk=1, noise=White()).fit(bs.Data(u=u[200:], y=y[200:]))
        assert float(post.gain().median) == pytest.approx(1, abs=0.35) and float(post.gain().std) < 0.2
