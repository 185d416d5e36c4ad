"""Simulation of a record that starts far from rest."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from tests.plants import record

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")

WHITE = bs.noise.White()


def decaying(pole, gain):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.choice([-1.0, 1.0], 50), 6)
    y = signal.lfilter([0, gain * (1 - pole)], [1, -pole], u) + 30 * pole ** np.arange(300)
    return bs.Data(u=u, y=y + 0.05 * rng.normal(size=300))


@pytest.mark.parametrize("gain", [0.0, 1.0])
@pytest.mark.parametrize(
    "model", [bs.OE(nb=1, nf=1, nk=1, noise=WHITE), bs.ARX(na=1, nb=1, nk=1), bs.StateSpace(order=1, nk=1)], ids=repr
)
def test_a_free_decay_is_simulated_however_little_the_input_does(model, gain):
    data = decaying(0.98, gain)
    assert model.fit(data).validate(data).simulation_fit > 95


def test_fir_simulates_a_decay_that_ends_early_in_the_record():
    data = decaying(0.9, 1.0)
    assert bs.FIR(nk=1, noise=WHITE).fit(data).validate(data).simulation_fit > 95


def test_a_large_past_does_not_hide_a_wrong_model():
    post = bs.OE(nb=2, nf=2, nk=1, noise=WHITE).fit(record(running=True))
    other = record(1, running=True)
    assert post.validate(bs.Data(u=other.u, y=700 - other.y)).simulation_fit < -80
