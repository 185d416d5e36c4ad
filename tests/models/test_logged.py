"""Records as they are really logged: each family copes with them, and contradictions are reported."""

import re
from functools import partial

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from bayes_sysid.noise import ARMA, StudentT, White
from tests.conditions import disturbed, outliers, running, step_test
from tests.plants import GAIN, B, F, impulse, inside, lagged, record

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")


@pytest.mark.parametrize("method", ["bayes", "pem"])
@pytest.mark.parametrize("model", [bs.ARX(na=2, nb=2, nk=1), bs.ARMAX(na=2, nb=2, nc=2, nk=1)], ids=repr)
@pytest.mark.parametrize("make", [partial(running, d=F, gaps=0.2), step_test], ids=["gaps", "step test"])
def test_models_with_a_lagged_output(model, method, make):
    assert float(model.fit(make(0), method).gain().median) == pytest.approx(GAIN, rel=0.1)


def test_the_predictor_form_handles_coloured_noise_and_gaps():
    for gaps in (0.0, 0.05):
        post = bs.ARX(na=12, nb=12, nk=1, kernel="TC", kernel_a="TC").fit(
            running(0, samples=400, d=[1, -0.9], gaps=gaps)
        )
        assert inside(post.impulse(13), impulse(13), 0.99).mean() > 0.9 and float(post.impulse(13).std.max()) < 0.12


@pytest.mark.parametrize("method", ["bayes", "pem"])
def test_the_discounted_samples_are_the_spikes(method):
    data = disturbed(0, lambda rng: 0.3 * rng.normal(size=200) + 10.0 * np.isin(np.arange(200), [30, 31, 150]))
    assert list(bs.OE(nb=2, nf=2, nk=1, noise=StudentT()).fit(data, method).outliers["sample"]) == [30, 31, 150]


@pytest.mark.parametrize("method", ["bayes", "pem"])
@pytest.mark.parametrize("pole", [0.5, 0.8])
def test_spikes_in_the_sensor_do_not_hide_the_colour(pole, method):
    clean = running(0, samples=400, d=[1, -pole], std=0.2)
    data = bs.Data(u=clean.u, y=clean.y + 15.0 * (np.arange(400) % 33 == 20))
    model = bs.OE(nb=2, nf=2, nk=1, noise=ARMA(1, innovations=StudentT()))
    assert model.fit(data, method).coefficients["D"][1] == pytest.approx(-pole, abs=0.13)  # three standard errors


def test_the_scale_of_the_weights_leaves_the_covariance_alone_across_gaps():
    data = running(0, d=[1, -0.8], gaps=0.1)
    models = (bs.BJ(nb=2, nc=0, nd=1, nf=2, nk=1, noise=White(weights=np.full(200, size))) for size in (1.0, 1e-4))
    np.testing.assert_allclose(*(model.fit(data, "pem").covariance for model in models), rtol=1e-2)


def test_coarse_readings_are_not_taken_for_outliers():
    y = np.round(20 + 10 * (1 - 0.99 ** np.arange(600)) + 0.05 * np.random.default_rng(0).normal(size=600))
    post = bs.OE(nb=1, nf=1, nk=1, noise=ARMA(1, innovations=StudentT())).fit(bs.Data(u=np.ones(600), y=y, u_before=0))
    assert float(post.gain().median) == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize("fit", [bs.FIR(nk=2).fit, partial(bs.identify, progressbar=False)], ids=["FIR", "identify"])
def test_a_quiet_staircase_is_not_a_record_without_noise(fit):
    u, truth = np.r_[np.zeros(10), np.ones(90)], np.cumsum(impulse(80, [0, 0, 0.304], [1, -0.9]))
    post = fit(bs.Data(u=u, y=np.round(20 + signal.lfilter([0, 0, 0.304], [1, -0.9], u), 1), u_before=0))
    assert float(post.gain().std) > 0.005 and "rounded" in [note.kind for note in post.notes]
    assert inside(post.step(80), truth, 0.95)[2:40].mean() > 0.8


def test_an_input_without_effect_shrinks_and_outputs_share_a_call():
    first, second = running(0), running(1)
    data = bs.Data(u=np.c_[first.u, second.u], y=np.c_[first.y, second.y])
    post, plain = (bs.FIR(nb=25, nk=1).fit(data, method) for method in ("bayes", "pem"))
    kept = np.sqrt((post.impulse(26).mean ** 2).sum("time") / (plain.impulse(26).mean ** 2).sum("time"))
    assert kept.dims == ("output", "input") and max(kept[0, 1], kept[1, 0]) < 1 / 3
    np.testing.assert_allclose(np.diag(post.gain().median), GAIN, rtol=0.06)


def test_feedthrough_is_found():
    assert float(bs.FIR().fit(running(0, b=B[1:])).delay.sel(nk=0)) > 0.99


def test_a_response_of_thousands_of_samples():
    u = np.repeat([0.0, 1.0, 0.3], 6000)
    y = signal.lfilter([0, 2e-3], [1, -0.999], u) + 0.05 * np.random.default_rng(0).normal(size=len(u))
    post = bs.FIR(nk=1).fit(bs.Data(u=u, y=y))
    assert inside(post.step(5000), 2 * (1 - 0.999 ** np.arange(5000)), 0.99).mean() > 0.9
    assert float(post.gain().median) == pytest.approx(2, rel=0.02) and post.idata.posterior.sizes["lag"] <= 200


@pytest.mark.parametrize("fit", [bs.FIR(nk=1).fit, partial(bs.identify, progressbar=False)], ids=["FIR", "identify"])
def test_a_single_sine_leaves_other_frequencies_open(fit):
    u = np.sin(0.3 * np.arange(600))
    y = signal.lfilter(B, F, u) + 0.1 * np.random.default_rng(0).normal(size=600)
    post = fit(bs.Data(u=u[200:], y=y[200:]))
    at, away = post.frequency_response([0.3, 1.0]).std
    assert away > 20 * at and inside(post.gain(), GAIN, 0.9)


def test_a_warm_up_under_a_sine_shows_how_slow_the_plant_is():
    u = 50 + 50 * np.sin(0.1 * np.arange(400))
    y = signal.lfilter([0, 0.01], [1, -0.985], u) + 0.1 * np.random.default_rng(0).normal(size=400)
    post = bs.FIR(nk=1).fit(data := bs.Data(u=u, y=20 + y))
    assert inside(post.gain(), 0.01 / 0.015, 0.95) and post.validate(data).simulation_fit > 80


def closed_loop():
    rng, (u, y) = np.random.default_rng(0), np.zeros((2, 600))
    for t in range(1, 600):
        y[t] = 0.8 * y[t - 1] + u[t - 1] + rng.normal()
        u[t] = 0.5 * rng.normal() - 0.4 * y[t - 1]
    return bs.Data(u=u, y=y)


def controlled(pole=0.8, samples=500, colour=0.9):
    """Under a controller that acts within the sample."""
    rng, (u, y), x = np.random.default_rng(0), np.zeros((2, samples)), 0.0
    noise = signal.lfilter([0.3], [1, -colour], rng.normal(size=samples))
    reference = np.repeat(rng.choice([-1.0, 1.0], samples), 3)
    for t in range(samples):
        x = pole * x + 0.4 * u[t - 1]
        y[t] = x + noise[t]
        u[t] = reference[t] - y[t]
    return bs.Data(u=u, y=y)


def test_the_remedy_for_feedback_draws_no_complaint():
    post = bs.BJ(nb=1, nf=1, nc=0, nd=1, nk=1).fit(data := controlled())
    assert not post.notes and post.validate(data).passed and inside(post.gain(), 2, 0.95)


def test_identify_does_not_take_the_controller_for_the_plant():
    post = bs.identify(controlled(), progressbar=False)
    assert int(post.delay.idxmax()) == 1 and inside(post.gain(), 2, 0.95) and post.notes[0].kind == "lag_zero"


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_unstable_plant_is_judged_by_its_predictions():
    rng, (u, y) = np.random.default_rng(0), np.zeros((2, 6000))
    for t in range(1, 6000):
        y[t] = 1.2 * y[t - 1] + u[t - 1] + 0.1 * rng.normal()
        u[t] = rng.normal() - 0.7 * y[t]
    train, test = bs.Data(u=u, y=y).split(0.9)
    result = bs.ARX(na=1, nb=1, nk=1).fit(train, "pem").validate(test, horizons=1)
    assert np.isnan(result.simulation_fit) and result.prediction_fit[1] > 85 and "predictions alone" in result.verdict


@pytest.mark.parametrize(("sample", "value"), [(7, 400.0), (20, -9999.0)])
@pytest.mark.parametrize("family", [bs.FIR, partial(bs.OE, nb=2, nf=2), partial(bs.StateSpace, order=2)])
def test_an_early_spike_is_not_explained_by_a_long_delay(family, sample, value):
    data = running(0)
    post = family(noise=StudentT()).fit(bs.Data(u=data.u, y=np.where(np.arange(200) == sample, value, data.y)))
    assert int(post.delay.idxmax()) == 1 and sample in post.outliers["sample"].values
    assert float(post.gain().median) == pytest.approx(GAIN, rel=0.1)


@pytest.mark.coverage
def test_nuts_with_outliers_and_gaps():
    data = running(0, samples=80, gaps=0.1)
    spiked = bs.Data(u=data.u, y=data.y + 30.0 * (np.arange(80) == np.flatnonzero(data.y > 0)[40]))
    post = bs.OE(nb=2, nf=2, nk=1, noise=StudentT()).sample(spiked, 150, 150, 1, random_seed=0, progressbar=False)
    assert inside(post.gain(), GAIN, 0.99) and float(post.gain().std) < 0.4


def one_sine():
    u = np.sin(0.3 * np.arange(400))
    return bs.Data(u=u, y=signal.lfilter(B, F, u) + 0.1 * np.random.default_rng(0).normal(size=400))


def integrating():
    data = record(f=[1, -1])
    return bs.Data(u=data.u, y=data.y, u_before=0)


def collinear():
    data = running(0)
    return bs.Data(u=np.c_[data.u, 2 * data.u + 0.02 * running(1).u], y=data.y)


@pytest.mark.parametrize(
    ("model", "data", "kind", "words"),
    [
        (bs.FIR(nk=1, noise=White()), closed_loop(), "feedback", "feedback.*bs.OE"),
        (bs.ARX(na=2, nb=2, noise=White()), controlled(), "feedback", "feedback.*bs.identify"),
        (bs.OE(nb=1, nf=1, nk=1), one_sine(), "single_sine", "is one sine"),
        (
            bs.ARX(na=2, nb=2, nk=1),
            running(0, samples=300, b=[0] * 90 + [1], f=[1, -0.3]),
            "late_response",
            "90 samples later",
        ),
        (bs.FIR(nb=10, noise=White()), running(0, samples=700, b=[0] * 495 + B), "delay_limit", "end of the range"),
        (bs.FIR(nk=1, noise=White()), running(0, d=[1, -0.9]), "coloured", "far from white.*noise=bs.noise.ARMA"),
        (bs.FIR(nb=10, nk=1), running(0, f=[1, -0.9]), "truncated", "cut short.*nb"),
        (bs.FIR(nk=1, noise=White()), integrating(), "unsettled", "has not died out"),
        (bs.OE(nb=2, nf=1, nk=1, noise=White()), integrating(), "unsettled", "has not died out"),
        (bs.FIR(nb=20, nk=1), collinear(), "collinear", "move together"),
        (bs.OE(nb=2, nf=2, nk=1, noise=White()), outliers(0), "outliers", "StudentT"),
    ],
)
def test_contradictions_are_reported(model, data, kind, words):
    with pytest.warns(bs.ModelWarning, match=words):
        post = model.fit(data)
    assert {note.kind for note in post.notes if re.search(words, note)} == {kind}


def test_a_right_model_draws_no_complaint():
    for seed in range(10):
        assert (
            bs.FIR().fit(running(seed)).notes
            == bs.ARX(na=2, nb=2, nk=1).fit(running(seed, d=F)).contents.info.notes
            == []
        )


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: bs.FIR(nb=10**9),
        lambda: bs.OE(nb=2, nf=51),
        lambda: bs.Data(u=np.zeros((100, 33)), y=np.zeros(100)),
        lambda: bs.FIR(nb=2000, kernel="DI").fit(record()),
        lambda: bs.FIR(nb=1000).fit(bs.Data(u=np.random.default_rng(0).normal(size=(300, 5)), y=record().y)),
    ],
)
def test_limits_are_refused(attempt):
    with pytest.raises(ValueError, match=r"limit|at most|from \d to"):
        attempt()


@pytest.mark.parametrize("method", ["bayes", "pem"])
@pytest.mark.parametrize("model", [bs.FIR(nb=[25, 40], nk=[1, 3]), bs.OE(nb=[2, 1], nf=[2, 1], nk=[1, 3])], ids=repr)
def test_two_inputs_with_different_denominators(model, method):
    b, f = [0, 0, 0, -0.6], [1, -0.85]
    first, second = running(0, samples=400, std=0.1), running(1, samples=400, b=b, f=f, std=0)
    post = model.fit(bs.Data(u=np.c_[first.u, second.u], y=first.y + second.y), method)
    response, truth = post.impulse(25).mean, np.c_[impulse(25), impulse(25, b, f)]
    np.testing.assert_allclose(response, truth, atol=0.02)  # four standard errors of one lag by least squares
    assert inside(post.gain(), [GAIN, -4], 0.999).all()
    if isinstance(model, bs.OE):
        for found, true in zip(post.coefficients["F"], (F, f), strict=True):
            np.testing.assert_allclose(np.trim_zeros(found, "b"), true, atol=0.01)


def test_least_squares_under_student_t_noise_keeps_the_width_of_its_band():
    """Least squares on the record without its spikes bounds the width from below. With them it is 4.8 times that."""
    data = disturbed(0, lambda rng: 0.5 * rng.normal(size=200) + 15.0 * (np.arange(200) % 40 == 30))
    response = bs.FIR(nb=25, nk=1, noise=StudentT()).fit(data, "pem").impulse(26)
    x = np.c_[lagged(data.u - 40, 25), np.ones(200)][25:]
    expected = 0.5 * np.sqrt(np.diag(np.linalg.inv(x.T @ x))[:25])
    assert (expected < response.std[1:]).all() and (response.std[1:] < 2 * expected).all()
    assert inside(response, impulse(26), 0.99)[1:].mean() > 0.9


def test_an_open_delay_on_a_long_settled_record_that_is_busiest_late():
    rng = np.random.default_rng(0)
    u = rng.normal(size=25_000) * np.where(np.arange(25_000) < 20_000, 0.01, 1)
    y = signal.lfilter([0, 0, 0, *B], F, u) + 0.5 * rng.normal(size=len(u))
    post = bs.FIR(nb=25).fit(bs.Data(u=u, y=y, u_before=0))
    assert int(post.delay.idxmax()) == 4
    np.testing.assert_allclose(post.impulse(25).mean, impulse(25, [0, 0, 0, *B]), atol=4 * 0.5 / np.sqrt(5000))
