"""What is expected of the input before a record."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from bayes_sysid.data.past import find_tones
from tests.plants import inside, record


@pytest.mark.parametrize(("samples", "scale"), [(150, 1.0), (3000, 1e-12), (200_000, 1e12)])
def test_sines_are_continued_and_other_inputs_are_not(samples, scale):
    def sines(time):
        return scale * (7 + np.sin(40 * time / samples + 1) + 0.3 * np.cos(95 * time / samples))

    time, rng = np.arange(samples), np.random.default_rng(0)
    np.testing.assert_allclose(find_tones(sines(time)).at(-time), sines(-time), rtol=1e-4)
    for u in (rng.normal(size=samples), np.cumsum(rng.normal(size=samples)), time > samples / 3, time, 0 * time):
        assert find_tones(scale * u) is None


SLOW = [0, 0.05], [1, -0.95]


def under_sines(samples, std):
    """A slow plant that has long been driven by two sines, and its noise-free output."""
    time = np.arange(-1000, samples)
    u = 3 + np.sin(0.15 * time + 1) + 0.5 * np.cos(0.6 * time)
    clean = signal.lfilter(*SLOW, u)[1000:]
    return bs.Data(u=u[1000:], y=clean + std * np.random.default_rng(0).normal(size=samples)), clean


def test_simulate_starts_in_the_steady_state_of_the_sines_with_no_output_to_go_by():
    data, clean = under_sines(300, 0)
    post = bs.OE(nb=1, nf=1, nk=1, offset=False).fit(record(b=SLOW[0], f=SLOW[1], std=0), "pem")
    found = post.simulate(bs.Data(u=data.u, y=np.full(300, np.nan))).mean
    # The past is cut where 1e-4 of the response's area is left, and the input is at most 4.5.
    np.testing.assert_allclose(found, clean, atol=4.5e-4)


@pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")
@pytest.mark.parametrize("samples", [300, 30_000])
@pytest.mark.parametrize("model", [bs.OE(nb=1, nf=1, nk=1), bs.FIR(nb=150, nk=1)], ids=repr)
def test_a_fit_under_sines_finds_the_driven_frequencies_and_the_first_outputs(model, samples):
    data, clean = under_sines(samples, 0.02)
    post, omega = model.fit(data), [0.15, 0.6]
    error = 0.02 * np.sqrt(2 / samples)  # of the amplitude of one sine
    found = post.frequency_response(omega)
    assert (abs(found.mean - signal.freqz(*SLOW, omega)[1]) < 4 * error / np.array([1, 0.5])).all()
    assert inside(post.simulate(data[:300]), clean[:300], 0.999)[:30].all()


@pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")
@pytest.mark.coverage
def test_a_sine_does_not_pass_for_a_long_delay():
    """Every delay fits one sine, and a long one also frees more of the first samples."""
    model = bs.OE(nb=2, nf=2, kernel="Ridge")  # the default prior, named so that one sine is not refused
    chances = []
    for seed in range(8):
        u = np.sin(0.11 * np.arange(600) + seed)
        y = signal.lfilter(*SLOW, u) + 0.05 * np.random.default_rng(seed).normal(size=600)
        chances.append(float(model.fit(bs.Data(u=u[200:], y=y[200:])).delay.sel(nk=slice(30, None)).sum()))
    assert np.mean(chances) < 0.3  # the prior gives these delays 0.24
