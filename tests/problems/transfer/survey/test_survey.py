"""What a survey finds, and what it must not."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from bayes_sysid.methods import working
from bayes_sysid.problems.transfer.survey.inputs import denoised
from tests import factory
from tests.factory import logged, signals
from tests.plants import record, series_of


def surveyed(data, model=None):
    family, series = series_of(model or bs.ARX(na=2, nb=2), data)
    with working("", False):
        return family.surveyed(series).series


def relogged(u=lambda u: u, y=lambda y: y):
    def make(seed):
        signals = factory.loop(seed, samples=800)
        return u(signals[0]), y(signals[1])

    return make


LOOPS = {
    "with spikes that the controller did not see": relogged(y=lambda y: y + 3.0 * (np.arange(800) % 37 == 20)),
    "with its output in a dead band": relogged(u=lambda u: factory.dead_band(u, 0.12)),
    "with a held measurement": relogged(y=lambda y: np.repeat(y[::4], 4)),
    "with a valve at its limit": lambda seed: factory.loop(seed, samples=800, limit=0.35),
    "PI": factory.loop,
    "P": lambda seed: factory.loop(seed, 2.0, np.inf),
    "logged with two decimals": lambda seed: np.round(factory.loop(seed), 2),
    "logged at every third sample": lambda seed: np.array(factory.loop(seed, samples=2400))[:, ::3],
    "dithered": lambda seed: factory.loop(seed, 2.0, np.inf, moves=0, dither=0.15, samples=1000),
}


@pytest.mark.parametrize("name", LOOPS)
def test_a_controller_is_not_taken_for_a_response_at_lag_zero(name):
    for seed in range(3):
        findings = surveyed(logged(*LOOPS[name](seed))).findings
        assert findings.probabilities["feedback"] > 0.9 and findings.controlled == [0]


def test_a_direct_response_survives_feedback():
    for seed in range(3):
        findings = surveyed(logged(*factory.direct(seed))).findings
        assert findings.probabilities["feedback"] > 0.9 and not findings.controlled


@pytest.mark.parametrize(("b", "f", "std"), [([2], [1], 0.05), ([0.2], [1, -0.8], 0), ([1, -2], [1, -0.8], 0.1)])
def test_an_open_loop_with_a_direct_response_is_left_alone(b, f, std):
    for seed in range(3):
        findings = surveyed(record(seed, 500, b=b, f=f, std=std, running=True)).findings
        assert findings.probabilities["feedback"] < 0.5 and not findings.controlled


@pytest.mark.parametrize("plant", [([-2], [1]), ([1, -2], [1, -0.8])])
@pytest.mark.parametrize("levels", [2, 30])
def test_nor_do_spikes_or_an_input_of_two_levels_make_a_loop(plant, levels):
    for rng in map(np.random.default_rng, range(3)):
        u = np.repeat(rng.choice(np.linspace(-1, 1, levels), 400), 2)
        y = signal.lfilter(*plant, u) + 0.05 * rng.normal(size=800) + 40.0 * (rng.random(800) < 0.02)
        assert not surveyed(logged(u, y)).findings.controlled


def test_the_user_decides_on_feedback():
    assert not surveyed(logged(*factory.loop(0), closed_loop=False)).findings.controlled
    assert surveyed(logged(*signals(0), closed_loop=True)[:300]).findings.controlled == [0]
    with pytest.raises(bs.DataError, match="closed_loop must be"):
        logged(*signals(0), closed_loop="yes")


def test_a_spike_an_upset_and_a_change_of_load_are_told_apart():
    time, told = np.arange(600), {}
    for seed in range(6):
        u, y = signals(seed, 600, std=0.03, colour=([1], [1, -0.8]))
        y += (time == 100) + signal.lfilter([1], [1, -0.8], time == 250) + (time >= 450)
        found = surveyed(logged(u, y), bs.FIR())
        upsets = np.flatnonzero(found.weights < 1).tolist()
        assert np.flatnonzero(~found.observed).tolist() == [100] and 250 in upsets
        if found.trends is None:  # as upsets in a drift, which is a likely account too
            assert 450 in upsets
        else:
            told[seed] = upsets == [250] and np.flatnonzero(np.diff(found.trends)).tolist() == [449]
    assert told[0] and sum(told.values()) >= 5


def test_sound_records_have_no_findings():
    for seed in range(4):
        assert all(
            surveyed(logged(*factory.CONDITIONS[name](seed)), bs.FIR()).findings.is_plain for name in ("white", "drift")
        )


def test_noise_comes_off_a_staircase_and_a_slow_input_only():
    rng = np.random.default_rng(0)
    slow = signal.lfilter(*signal.butter(4, 0.04), 5 * rng.normal(size=800))
    for u in (factory.staircase(rng, 800), slow):
        assert denoised(u) is None and np.std(denoised(u + 0.2 * rng.normal(size=800)) - u) < 0.07
    assert denoised(rng.normal(size=800)) is None


def test_a_dither_that_the_plant_felt_stays():
    rng = np.random.default_rng(0)
    u = factory.staircase(rng, 400) + 0.2 * rng.normal(size=400)
    y = signal.lfilter(factory.NUMERATOR, factory.LAGS, u) + 0.03 * rng.normal(size=400)
    assert np.allclose(np.diff(surveyed(logged(u, y)).inputs[0]), np.diff(u))


def test_spikes_are_found_all_along_a_long_record():
    (u, y), spikes = signals(0, 9000), [50, 4400, 8800]
    found = surveyed(logged(u, y + 3.0 * np.isin(np.arange(9000), spikes)), bs.FIR())
    assert found.trends is None and not found.observed[spikes].any()
    assert found.samples >= 9000 - 4 and found.weights is None  # one of so many may be far out by chance
