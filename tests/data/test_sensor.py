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
    assert np.mean((found.lower == found.upper)[readings == TRUTH]) > 0.9 or "rounded" in fault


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
