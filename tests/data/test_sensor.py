"""What readings say of the true output, from the readings alone."""

import numpy as np
import pytest
from scipy import signal

from bayes_sysid.data.sensor import Intervals
from tests.factory import LAGS, NUMERATOR, dead_band, signals, staircase

TRUTH = signals(0, 600, std=0.03)[1]
CORNERS = np.unique(np.r_[0, np.random.default_rng(0).integers(600, size=60), 599])
TIMES = np.unique(np.r_[0, np.random.default_rng(1).integers(600, size=90)])
FAULTS = {
    "clipped above": (np.minimum(TRUTH, 0.8), ["clipped"]),
    "clipped at both ends": (TRUTH.clip(-0.9, 0.8), ["clipped", "clipped"]),
    "rounded and clipped": (np.minimum(0.2 * np.round(TRUTH / 0.2), 0.8), ["clipped", "rounded"]),
    "rounded": (0.3 * np.round(TRUTH / 0.3), ["rounded"]),
    "held on a clock": (np.repeat(TRUTH[::6], 6), ["held"]),
    "held and clipped": (np.repeat(np.minimum(TRUTH, 0.8)[::3], 3), ["held", "clipped"]),
    "held at odd times": (TRUTH[TIMES[np.searchsorted(TIMES, np.arange(600), "right") - 1]], ["held"]),
    "frozen once": (np.where((np.arange(600) > 200) & (np.arange(600) < 240), TRUTH[200], TRUTH), ["held"]),
    "dead band": (dead_band(TRUTH, 0.2), ["compressed"]),
    "straight lines": (np.interp(np.arange(600), CORNERS, TRUTH[CORNERS]), ["compressed"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_bounds_hold_the_truth(fault):
    readings, kinds = FAULTS[fault]
    found = Intervals(readings, 0.0, "y")
    assert [note.kind for note in found.notes] == kinds
    assert np.mean((found.lower <= TRUTH + 1e-9) & (found.upper >= TRUTH - 1e-9)) > 0.99
    assert "rounded" in fault or np.mean((found.lower == found.upper)[readings == TRUTH]) > 0.9


@pytest.mark.parametrize("digits", [2, 12])
def test_spikes_beyond_a_limit_do_not_hide_it(digits):
    readings = np.minimum(TRUTH, 0.8).round(digits)
    readings[10::40] += np.random.default_rng(0).uniform(0.3, 3, 15)
    found = Intervals(readings, 0.0, "y")
    assert [note.kind for note in found.notes] == ["clipped"]
    assert (np.isinf(found.upper) == (readings == 0.8)).all()


def sound_records():
    rng = np.random.default_rng(2)
    step, binary = 1.0 * (np.arange(900) >= 30), np.repeat(rng.choice([-1.0, 1.0], 100), 5)
    yield from (TRUTH, TRUTH.round(2), np.cumsum(rng.normal(size=500)), np.sin(np.pi / 8 * np.arange(400)))
    yield from (signal.lfilter(NUMERATOR, LAGS, u) for u in (step, binary, staircase(rng, 900, 200)))
    yield from (2 * binary, signal.lfilter([0, 1, 0.5], [1], binary), rng.poisson(20, 500).astype(float))


@pytest.mark.parametrize("readings", list(sound_records()))
def test_a_sound_sensor_is_taken_at_its_word(readings):
    found = Intervals(readings, 0.0, "y")
    assert not found.notes and (found.lower == readings).all() and (found.upper == readings).all()


def test_a_dead_bands_hold_at_the_highest_value_is_no_limit():
    for seed in range(60):
        readings = dead_band(signals(seed, 600, std=0.06, colour=([1, -0.7], [1, -1]))[1], 0.2)
        assert [note.kind for note in Intervals(readings, 0.0, "y").notes] == ["compressed"]


def test_a_dead_band_that_stored_few_values_is_found():
    truth = signal.lfilter(NUMERATOR, LAGS, np.repeat([0, 0.7, 0, 0.7], 150))
    readings = dead_band(truth + 0.04 * np.random.default_rng(0).normal(size=600), 0.3)
    assert len(np.unique(readings)) < 20
    assert [note.kind for note in Intervals(readings, 0.0, "y").notes] == ["compressed"]


def test_a_dropout_is_a_gap_and_no_limit():
    failed = np.arange(600) % 200 > 190
    found = Intervals(np.where(failed, -70.0, TRUTH), 70.0, "y")
    assert [note.kind for note in found.notes] == ["dropout"] and "are 0," in found.notes[0]
    assert np.isinf([found.lower[failed], found.upper[failed]]).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_coarse_sensors_last_value_may_be_its_limit(seed):
    truth = signals(seed, 600, std=0.02)[1]
    found = Intervals(0.2 * np.round(truth.clip(-0.8, 0.8) / 0.2), 0.0, "y")
    beyond = np.abs(truth) > 0.9
    assert beyond.any() and ((found.lower <= truth) & (truth <= found.upper))[beyond].all()


def test_straight_lines_with_few_digits_are_told_from_a_quiet_lag():
    lag = signal.lfilter([0, 0.1], [1, -0.95], staircase(np.random.default_rng(0), 600))
    kinds = ([n.kind for n in Intervals(y.round(2), 0.0, "y").notes] for y in (FAULTS["straight lines"][0], lag))
    assert ["compressed" in own for own in kinds] == [True, False]
