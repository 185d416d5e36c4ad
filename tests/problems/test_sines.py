"""Models that a few sines do and do not determine."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from tests.plants import B, F, inside

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")

WHITE = bs.noise.White()
SECOND_ORDER = [
    bs.ARX(na=2, nb=2, nk=1),
    bs.ARMAX(na=2, nb=2, nc=2, nk=1),
    bs.OE(nb=2, nf=2, nk=1, noise=WHITE),
    bs.BJ(nb=2, nc=1, nd=1, nf=2, nk=1),
    bs.StateSpace(order=2, nk=1),
]
AWAY = np.array([0.01, 0.8, 2.0])


def driven(*frequencies, b=B, f=F, at_rest=False, dither=0.0, misread=0.0):
    rng = np.random.default_rng(0)
    u = np.sin(np.outer(np.arange(600), frequencies) + 1).sum(axis=1) + dither * rng.normal(size=600)
    y = signal.lfilter(b, f, u) + 0.05 * rng.normal(size=600)
    u += misread * rng.normal(size=600)
    return bs.Data(u=u[:300], y=y[:300], u_before=0) if at_rest else bs.Data(u=u[300:], y=y[300:])


def holds(model, data, b=B, f=F):
    magnitude = model.fit(data).frequency_response(AWAY).magnitude
    return inside(magnitude, np.abs(signal.freqz(b, f, AWAY)[1]), 0.999).all()


@pytest.mark.parametrize("method", ["bayes", "pem"])
@pytest.mark.parametrize("model", [*SECOND_ORDER, bs.OE(nk=1), bs.ARX(na=1, nb=1), bs.StateSpace(order=1)], ids=repr)
def test_one_sine_is_refused_with_its_cause_and_remedy(model, method):
    with pytest.raises(bs.DataError, match=r"'u' but one sine.*show 2 numbers.*more sines.*u_before"):
        model.fit(driven(0.2), method)


@pytest.mark.parametrize(
    "data",
    [driven(0.2, misread=0.02), [driven(0.2), driven(0.2)[50:]]],
    ids=["noise on the input's sensor", "two records"],
)
def test_what_adds_no_excitation_changes_nothing(data):
    with pytest.raises(bs.DataError, match="one sine"):
        SECOND_ORDER[1].fit(data)


def test_two_sines_do_not_show_a_third_order():
    with pytest.raises(bs.DataError, match=r"show 4 numbers.*needs 6"):
        bs.StateSpace(order=3, nk=1).fit(driven(0.2, 0.9))


@pytest.mark.parametrize(
    "data",
    [driven(0.2, at_rest=True), driven(0.2, 0.9), [driven(0.2), driven(0.9)], driven(0.2, dither=0.03)],
    ids=["known past", "two sines", "one in each record", "dither"],
)
@pytest.mark.parametrize("model", [SECOND_ORDER[2], SECOND_ORDER[4]], ids=repr)
def test_what_shows_the_rest_is_fitted(model, data):
    assert holds(model, data)


@pytest.mark.parametrize(
    "model", [bs.OE(nb=1, nf=1, noise=WHITE), bs.ARMAX(na=1, nb=1, nc=1, nk=1), bs.StateSpace(order=1, nk=1)], ids=repr
)
def test_one_sine_determines_two_parameters(model):
    plant = {"b": [0, 0.3], "f": [1, -0.8]}
    assert holds(model, driven(0.2, **plant), **plant)


def test_a_rich_input_shows_shared_poles_but_not_those_of_another_input():
    sine, rng = driven(0.2), np.random.default_rng(1)
    rich = rng.normal(size=300)
    data = bs.Data(u=np.c_[sine.u, rich], y=sine.y + signal.lfilter(B, F, rich))
    np.testing.assert_allclose(SECOND_ORDER[1].fit(data, "pem").coefficients["A"], F, atol=0.02)
    with pytest.raises(bs.DataError, match="nothing in 'u1' but"):
        SECOND_ORDER[2].fit(data)


def test_a_known_past_does_not_save_arx():
    data = driven(0.2)
    with pytest.raises(bs.DataError, match="any model but ARX"):
        bs.ARX(na=2, nb=2, nk=1).fit(bs.Data(u=data.u, y=data.y, u_before=0.0))
