"""Responses, simulation, prediction and validation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, signal
from statsmodels.tsa.arima_process import arma_acovf

import bayes_sysid as bs
from tests.plants import B, F, impulse, inside, record

C, D = [1, 0.4], [1, -0.8]
DATA = record(samples=500, c=C, d=D, running=True)


@pytest.fixture(scope="module")
def bj():
    return bs.BJ(nb=2, nc=1, nd=1, nf=2, nk=1).fit(DATA[:350], "pem")


@pytest.fixture(scope="module")
def fir():
    data = record()
    named = {"u": pd.Series(data.u, name="Valve (%)"), "y": pd.Series(data.y, name="Level [m]")}
    return bs.FIR(nb=30, nk=1).fit(bs.Data(**named, dt=2.0, time_unit="s", u_before=0))


def test_responses_agree_with_scipy(fir):
    g, omega = fir.impulse(31).mean.values, np.array([0.01, 0.3, 1.5])
    np.testing.assert_allclose(fir.step(31).mean, np.cumsum(g))
    np.testing.assert_allclose(fir.frequency_response(omega).mean, signal.freqz(g, 1, 2 * omega)[1])
    np.testing.assert_allclose(
        fir.simulate(fir.data).mean - fir.simulate(fir.data).mean[0], signal.lfilter(g, 1, fir.data.u), atol=1e-9
    )
    assert float(fir.gain().mean) == pytest.approx(g.sum()) and fir.step(31).mean["time"][-1] == 60
    np.testing.assert_allclose(fir.step(31).draws.std("draw"), fir.step(31).std, rtol=0.06)


def test_bode_bands_hold_the_truth_through_many_turns_of_phase():
    post, omega = bs.OE(nb=2, nf=2, nk=9).fit(record(b=[0] * 8 + B)), np.linspace(0.01, 3, 200)
    true, bode = signal.freqz([0] * 8 + B, F, omega)[1], post.frequency_response(omega)
    assert inside(bode.magnitude, np.abs(true), 0.999).all()
    assert inside(bode.phase, np.degrees(np.unwrap(np.angle(true))), 0.999).all()


def test_a_simultaneous_band_holds_whole_curves(fir):
    step = fir.step(30)
    for simultaneous, (least, most) in ((True, (0.89, 0.91)), (False, (0.0, 0.7))):
        low, high = step.interval(0.9, simultaneous)
        assert least < float(((low <= step.draws) & (step.draws <= high)).all("time").mean()) < most


def test_plots_carry_names_and_units(fir):
    ax, (magnitude, phase) = fir.step().plot(), fir.frequency_response().plot()
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("time (s)", "step response (m / %)", "Valve → Level")
    assert (magnitude.get_yscale(), phase.get_ylabel(), phase.get_xlabel()) == (
        "log",
        "phase (degrees)",
        "frequency (rad / s)",
    )
    assert list(fir.gain().to_dataframe().columns) == ["mean", "median", "std", "lower", "upper"]


def test_the_initial_state_comes_from_history_or_first_outputs_only():
    clean = record(samples=400, std=0, running=True)
    post = bs.OE(nb=2, nf=2, nk=1).fit(record(1, std=1e-3, running=True))
    np.testing.assert_allclose(post.simulate(clean[300:]).mean, clean.y[300:], atol=0.01)
    alone = post.simulate(bs.Data(u=clean.u[300:], y=clean.y[300:])).mean
    np.testing.assert_allclose(alone, clean.y[300:], atol=0.01)
    hidden = bs.Data(u=clean.u[300:], y=np.r_[clean.y[300:360], np.full(40, 1e3)])
    np.testing.assert_array_equal(post.simulate(hidden).mean, alone)
    blind = post.simulate(bs.Data(u=clean.u[300:], y=np.full(100, np.nan)))
    assert blind.std[0] > 100 * blind.std[-1] and inside(blind, clean.y[300:], 0.999)[:10].all()


@pytest.mark.parametrize("horizon", [1, 4])
def test_prediction_is_the_conditional_mean_across_gaps(bj, horizon):
    data, found = record(3, 60, c=C, d=D, gaps=0.25), bj.coefficients
    data = bs.Data(u=data.u + 40, y=data.y + 350, u_before=40)
    simulated = bj.simulate(data).mean.values
    noise, expected = linalg.toeplitz(arma_acovf(found["D"], found["C"], 60)), simulated.copy()
    for t in range(horizon, 60):
        past = np.flatnonzero(~np.isnan(data.y[: t - horizon + 1]))
        expected[t] += noise[t, past] @ np.linalg.solve(noise[np.ix_(past, past)], (data.y - simulated)[past])
    np.testing.assert_allclose(bj.predict(data, horizon).mean, expected, atol=1e-8)


def test_prediction_bands_cover_and_forecasts_widen(bj):
    test = record(5, 3000, c=C, d=D, running=True)
    for horizon in (1, 5):
        assert inside(bj.predict(test, horizon), test.y, 0.9).mean() == pytest.approx(0.9, abs=0.04)
    future = bj.forecast(DATA[:350], DATA.u[350:380])
    np.testing.assert_allclose(future.std, 0.5 * np.sqrt(np.cumsum(impulse(30, C, D) ** 2)), rtol=0.2)
    assert np.corrcoef(future.draws[:, 20], future.draws[:, 21])[0, 1] > 0.7


def test_validation_tells_a_right_model_from_wrong_ones(bj):
    good = bj.validate(DATA[350:])
    assert good.passed and good.prediction_fit[1] > good.prediction_fit[10]
    assert "not white" in bs.FIR(nb=25, nk=1).fit(DATA[:350], "evidence").validate(DATA[350:]).verdict
    assert "follow the input" in bs.ARX(na=2, nb=2, nk=2).fit(DATA[:350], "pem").validate(DATA[350:]).verdict


def test_a_long_record_is_summarised_without_keeping_its_draws(fir, monkeypatch):
    data = bs.Data(u=record(2, 3000).u, y=np.full(3000, np.nan), dt=2.0, u_before=0)
    full = fir.simulate(data).interval()
    monkeypatch.setattr("bayes_sysid.posterior.spread._HELD", 1000)
    streamed = fir.simulate(data)
    np.testing.assert_allclose(np.subtract(*streamed.interval()), np.subtract(*full), rtol=0.3)
    assert "draws" not in vars(streamed._spread)


def test_a_posterior_crosses_processes(fir):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fir)).step(9).std, fir.step(9).std)


def test_a_record_of_other_signals_is_refused(fir):
    with pytest.raises(bs.DataError, match="dt=1"):
        fir.simulate(record())


def test_poles_of_one_modulus_keep_their_places():
    table = bs.OE(nb=1, nf=2, nk=1).fit(record(b=[0, 1], f=[1, 0, -0.64]), "pem").poles().to_dataframe()
    assert (table["angle_upper"] - table["angle_lower"]).max() < 0.01
    np.testing.assert_allclose(sorted(table["angle"]), [0, np.pi])
