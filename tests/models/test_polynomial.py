"""The parametric families: prediction errors, instruments and evidence."""

import itertools

import control
import numpy as np
import pytest
from scipy import linalg, signal, special, stats
from statsmodels.tsa.arima.model import ARIMA

import bayes_sysid as bs
from tests.plants import B, F, dense_posterior, filter_matrix, impulse, inside, lagged, record

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")

POLES = [[0.8], [0.6 + 0.5j, 0.6 - 0.5j], [0.95, -0.3 + 0.6j, -0.3 - 0.6j]]
STRUCTURES = {
    "ARX": lambda n, **rest: bs.ARX(na=n, **rest),
    "OE": lambda n, **rest: bs.OE(nf=n, **rest),
    "ARMAX": lambda n, **rest: bs.ARMAX(na=n, nc=1, **rest),
    "BJ": lambda n, **rest: bs.BJ(nf=n, nc=1, nd=1, **rest),
    "Polynomial": lambda n, **rest: bs.Polynomial(na=n, nd=1, **rest),
}
NOISES = {"ARX": ([1], F), "OE": ([1], [1]), "ARMAX": ([1, 0.6], F), "BJ": ([1, 0.4], [1, -0.8])}


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("name", STRUCTURES)
def test_exact_recovery_from_noise_free_data(name, running):
    for poles, nb, nk in itertools.product(POLES, (1, 3), (0, 4)):
        b, f = np.r_[np.zeros(nk), [1.0, -0.4, 0.7][:nb]], np.poly(poles)
        post = STRUCTURES[name](len(poles), nb=nb, nk=nk, offset=running).fit(
            record(b=b, f=f, std=0, running=running), "pem"
        )
        np.testing.assert_allclose(post.impulse(40).mean, impulse(40, b, f), atol=1e-6)


@pytest.mark.parametrize("name", NOISES)
@pytest.mark.coverage
def test_covariance_matches_the_monte_carlo_spread(name):
    c, d = NOISES[name]
    model = STRUCTURES[name](2, nb=2, nk=1, offset=False)
    fits = [model.fit(record(seed, 500, c=c, d=d), "pem") for seed in range(120)]
    spread = np.std([post.history.iloc[-1, 1:] for post in fits], axis=0)
    np.testing.assert_allclose(np.sqrt(np.mean([np.diag(post.covariance) for post in fits], axis=0)), spread, rtol=0.2)


@pytest.mark.parametrize("method", ["pem", "bayes"])
@pytest.mark.parametrize("model", [bs.ARX(na=1, nb=1, nk=1), bs.ARMAX(na=1, nb=1, nc=1, nk=1)], ids=repr)
def test_an_unstable_plant_logged_under_feedback(model, method):
    rng, (u, y) = np.random.default_rng(0), np.zeros((2, 500))
    for t in range(1, 500):
        y[t] = 1.1 * y[t - 1] + u[t - 1] + 0.1 * rng.normal()
        u[t] = rng.normal() - 0.7 * y[t]
    data = bs.Data(u=u, y=y)
    post = model.fit(data[:400], method)
    np.testing.assert_allclose(post.coefficients["A"], [1, -1.1], atol=0.02)
    assert post.unstable_share == 1 and "unstable" in post.notes[-1]
    assert post.validate(data[400:]).prediction_fit[1] > 85


def test_arma_agrees_with_statsmodels_and_forecasts():
    y = 5 + record(samples=800, b=[0], c=[1, 0.5], d=[1, -0.7], gaps=0.1).y
    post, peer = bs.ARMA(na=1, nc=1).fit(bs.Data(y=y)), ARIMA(y, order=(1, 0, 1)).fit()
    np.testing.assert_allclose([-post.coefficients["A"][1], post.coefficients["C"][1]], peer.params[1:3], atol=0.01)
    ours, theirs = post.forecast(bs.Data(y=y), steps=8), peer.get_forecast(8)
    np.testing.assert_allclose(ours.mean, theirs.predicted_mean, atol=0.07)
    np.testing.assert_allclose(ours.std, theirs.se_mean, rtol=0.06)


def test_arx_has_a_closed_form():
    data, kernel = record(samples=100, d=F), bs.kernels.TC(2.0, 0.7)
    options = {"noise": bs.noise.White(0.5), "offset": False, "priors": {"transient_std": 0.3}}
    post = bs.ARX(na=5, nb=5, nk=1, kernel=kernel, kernel_a=kernel, **options).fit(data)
    x = np.c_[lagged(data.u, 5), -lagged(data.y, 5), np.eye(100, 5)]
    prior = linalg.block_diag(kernel.matrix(5), kernel.matrix(5), 0.09 * np.eye(5))
    mean, covariance, log_evidence = dense_posterior(x, data.y, prior, 0.25 * np.eye(100))
    assert post.log_evidence == pytest.approx(log_evidence)
    np.testing.assert_allclose(post.coefficients["A"][1:], mean[5:10], atol=0.1 * np.sqrt(np.diag(covariance)).max())


def test_oe_evidence_against_quadrature():
    data = record(samples=60, std=2.0)
    post = bs.OE(nb=2, nf=2, nk=1, kernel=bs.kernels.Ridge(1.0), noise=bs.noise.White(2.0), offset=False).fit(data)
    first, second, logs = np.linspace(-5, 1, 45), np.linspace(-2, 4, 45), []
    for x1, x2 in itertools.product(first, second):
        k1, k2 = np.tanh(x1 / 2), np.tanh(x2 / 2)
        x = filter_matrix([1], [1, k1 * (1 + k2), k2], 60) @ lagged(data.u, 2)
        logs.append(
            stats.multivariate_normal.logpdf(data.y, cov=x @ x.T + 4 * np.eye(60))
            + stats.norm.logpdf([x1, x2], 0, 3).sum()
        )
    assert post.log_evidence == pytest.approx(special.logsumexp(logs) + 2 * np.log(6 / 44), abs=0.05)


def test_open_orders_and_delay_are_found():
    posts = [bs.OE().fit(record(seed, b=[0] * 6 + B, running=True, std=0.2), "pem") for seed in range(8)]
    assert sum(len(post.coefficients["F"]) == 3 for post in posts) >= 6  # BIC overfits now and then
    assert [int(post.delay.idxmax()) for post in posts] == [7] * 8


def test_a_failed_importance_check_is_reported(monkeypatch):
    monkeypatch.setattr("bayes_sysid.inference.importance._ROUNDS", 1)
    assert any(
        "check on the approximation failed" in note for note in bs.BJ(nb=6, nc=5, nd=5, nf=6, nk=1).fit(record()).notes
    )


def test_export_to_control_keeps_delay_and_dt():
    first, second = record(b=[0, 0, *B]), record(1)
    u = np.c_[first.u, second.u]
    data = bs.Data(u=u, y=np.c_[first.y + second.y, first.y - second.y], dt=0.25, u_before=0)
    post, pulse = bs.ARX(na=2, nb=2, nk=[3, 1]).fit(data, "pem"), np.eye(1, 30)[0]
    for source in range(2):
        found = control.forced_response(
            post.to_control(), 0.25 * np.arange(30), np.outer(np.eye(2)[source], pulse)
        ).outputs
        np.testing.assert_allclose(found.T, post.impulse(30).mean.isel(input=source), atol=1e-10)
    drawn = control.forced_response(post.to_control(draws=2)[1], U=np.outer([1, 0], pulse)).outputs
    np.testing.assert_allclose(drawn.T, post.impulse(30).draws.isel(draw=1000, input=0), atol=1e-10)


def test_poles_zeros_and_noise_spectrum_hold_the_truth():
    post, omega = (
        bs.BJ(nb=2, nc=1, nd=1, nf=2, nk=1).fit(record(samples=1500, c=[1, 0.4], d=[1, -0.8])),
        np.array([0.1, 1, 3]),
    )
    poles = post.poles().to_dataframe(0.999).iloc[0]
    assert poles["modulus_lower"] < np.sqrt(0.52) < poles["modulus_upper"]
    assert complex(post.zeros().draws.mean()) == pytest.approx(-0.5, abs=0.05)
    assert inside(
        post.noise_spectrum(omega), 0.25 * np.abs(signal.freqz([1, 0.4], [1, -0.8], omega)[1]) ** 2, 0.999
    ).all()


def test_a_model_with_its_own_noise_refuses_another():
    with pytest.raises(ValueError, match="noise model of its own"):
        bs.ARX(na=2, nb=2, noise=bs.noise.ARMA(1))
