"""What every model has, and what users can add to any of them."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from bayes_sysid.kernels import TC
from bayes_sysid.methods import Method, as_method
from bayes_sysid.noise import ARMA, Drift, StudentT, White
from tests.plants import GAIN, dense_posterior, filter_matrix, impulse, inside, lagged, record
from tests.states import LAG, lag

MODELS = [
    bs.FIR(nb=20, nk=1, kernel="DC", noise=Drift()),
    bs.Modes(count=2, nk=1, noise=ARMA(1)),
    bs.OE(nb=2, nf=2, nk=1, priors={"transient_std": 1.0}),
    bs.ARX(na=2, nb=3, kernel_a="TC"),
    bs.ARMAX(na=2, nb=3, nc=1, noise=StudentT()),
    bs.BJ(nb=1, nc=2, nd=3, nf=4),
    bs.Polynomial(na=1, nb=2, nd=1),
    bs.AR(na=3),
    bs.ARMA(na=2, nc=1),
    bs.StateSpace(order=2, nk=1),
    bs.GreyBox(matrices=lag, parameters=LAG, continuous=True),
]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_replace_changes_what_is_named_and_leaves_the_model_alone(model):
    before, changed = repr(model), model.replace(offset="each")
    assert type(changed) is type(model) and repr(changed) == before[:-1] + ", offset='each')"
    assert repr(model) == repr(model.replace()) == before
    with pytest.raises(TypeError, match="colour"):
        model.replace(colour=1)
    with pytest.raises(ValueError, match="offset must be"):
        model.replace(offset="some")


def test_a_posterior_keeps_its_model_to_fit_again():
    model, data = bs.OE(nb=2, nf=2, nk=1), record(samples=100)
    post = model.fit(data, "pem")
    assert post.model is model
    for copy in (bs.load(post.save("post.nc")), pickle.loads(pickle.dumps(post))):
        assert copy.model.fit(data, "pem").summary() == post.summary()
    assert len(post.model.replace(nf=3).fit(data, "pem").coefficients["F"]) == 4


class Hum(ARMA):
    """Noise that rings at a known frequency."""

    @property
    def factor(self):
        return np.array([1, -2 * np.cos(0.9), 1])


class Fading(ARMA):
    @property
    def factor(self):
        return np.array([1, -0.8])


def test_a_users_disturbance_with_a_stable_factor_is_the_dense_formula():
    data, kernel = record(samples=100, d=[1, -0.8]), TC(2.0, 0.7)
    post = bs.FIR(nb=15, nk=1, kernel=kernel, noise=Fading(innovations=White(0.5)), offset=False).fit(data)
    shaping = filter_matrix([0.5], [1, -0.8], 100)
    noise = shaping @ shaping.T + 1e4 * np.outer(shaping[:, 0], shaping[:, 0])  # from an unknown start
    mean, covariance, _ = dense_posterior(lagged(data.u, 15), data.y, kernel.matrix(15), noise)
    std = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(post.impulse(16).mean[1:], mean, atol=0.02 * std.min())
    np.testing.assert_allclose(post.impulse(16).std[1:], std, rtol=0.01)


@pytest.mark.parametrize("method", ["bayes", "pem"])
def test_a_users_disturbance_is_fitted_predicted_and_saved(method):
    data = record(samples=300, d=Hum().factor, std=0.1, running=True)
    post = bs.OE(nb=2, nf=2, nk=1, noise=Hum()).fit(data, method)
    assert inside(post.impulse(13), impulse(13), 0.999).all() and float(post.impulse(13).std.max()) < 0.02
    omega = np.array([0.3, 2.0])
    expected = 0.01 * abs(signal.freqz(1, Hum().factor, omega)[1]) ** 2
    np.testing.assert_allclose(post.noise_spectrum(omega).median, expected, rtol=0.25)  # three standard errors
    assert np.std((post.predict(data).mean - data.y)[10:]) == pytest.approx(0.1, rel=0.13)
    np.testing.assert_array_equal(bs.load(post.save("hum.nc")).predict(data).mean, post.predict(data).mean)


class Recent(Method):
    """Least squares on the latest samples."""

    def run(self, family, experiments):
        contents = as_method("pem").run(family, [data[-100:] for data in experiments])
        return replace(contents, info=replace(contents.info, notes=[bs.Note("recent", "Old samples are left out.")]))


def test_a_users_method_serves_any_family():
    data = record(std=0.2)
    with pytest.warns(bs.ModelWarning, match="Old samples"):
        fir, states = (m.fit(data, Recent()) for m in (bs.FIR(nb=20, nk=1, offset=False), bs.StateSpace(order=2, nk=1)))
    np.testing.assert_allclose(fir.impulse(21).mean[1:], np.linalg.lstsq(lagged(data.u, 20)[-100:], data.y[-100:])[0])
    assert inside(states.gain(), GAIN, 0.99) and isinstance(states.model, bs.StateSpace)
    assert [note.kind for note in states.notes] == ["recent"]
