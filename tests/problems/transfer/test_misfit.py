"""Telling a model's own error from noise."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from tests import factory
from tests.factory import GAIN, LAGS, NUMERATOR, logged, signals

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")

MODELS = [bs.OE(nb=3, nf=2), bs.FIR(), bs.Modes()]


def has_misfit(post):
    return "misfit" in [note.kind for note in post.notes]


def test_a_bent_plant_has_a_misfit_and_a_band_that_allows_for_it():
    posts = [MODELS[0].fit(logged(*factory.draining(seed))) for seed in range(2)]
    assert all(map(has_misfit, posts)) and "found         a misfit" in str(posts[0].summary())
    (low, high), (lower, upper) = (post.gain().interval(0.95) for post in posts)
    assert low < upper and lower < high and high - low < 0.3 * high


@pytest.mark.coverage
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_misfit_does_not_ruin_the_simulation(model):
    parts = [bs.Data(u=u, y=y).split(0.7) for u, y in map(factory.draining, range(6))]
    plain = bs.OE(nb=3, nf=2, noise=bs.noise.White())
    own, textbook = (
        np.mean([m.fit(train).validate(test).simulation_fit for train, test in parts]) for m in (model, plain)
    )
    assert own > textbook - 3


@pytest.mark.coverage
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_random_walk_is_no_misfit_even_beside_a_faint_curve(model):
    for seed in range(6):
        u, walk = signals(seed, 600, std=0.03, plant=([0], [1]), colour=([1], [1, -1]))
        post = model.fit(logged(u, signal.lfilter(NUMERATOR, LAGS, u + 0.02 * (seed % 2) * u**2) + walk))
        assert not has_misfit(post) and float(post.step(40).median[-1]) == pytest.approx(GAIN, rel=0.1)


@pytest.mark.coverage
@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
@pytest.mark.parametrize(("samples", "radians"), [(600, 8), (600, 20), (600, 50), (6000, 20)])
def test_a_slow_sine_is_neither_a_misfit_nor_the_plant(model, samples, radians):
    for seed in range(3):
        u, y = signals(seed, samples, std=0.02)
        post = model.fit(logged(u, y + np.sin(radians * np.arange(samples) / samples + seed)))
        assert not has_misfit(post) and post.probability("integrating") < 0.5
        assert float(post.step(40).median[-1]) == pytest.approx(GAIN, rel=0.1)


@pytest.mark.coverage
def test_experiments_keep_their_own_levels_beside_a_misfit():
    inputs = (signals(seed, 600, std=0.01, plant=([0], [1])) for seed in range(2))
    runs = [logged(u, signal.lfilter(NUMERATOR, LAGS, u + 0.4 * u**2) + e + 5 * k) for k, (u, e) in enumerate(inputs)]
    post = MODELS[0].fit(runs)
    assert has_misfit(post) and float(post.gain().median) == pytest.approx(GAIN, rel=0.1)
