"""The gain and the dead time in the table of characteristics."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from tests.drawn import DRAWS, DT, branch, posterior, transfer
from tests.plants import impulse, record
from tests.posteriors import fitted

DEAD = 20  # samples
PLANTS = {  # in continuous time, counted in samples
    "fast": ([1], [0.5, 1]),
    "slow": ([1], [300, 1]),
    "two lags": ([-2], np.polymul([60, 1], [15, 1])),
    "oscillating": ([1], [25, 1, 1]),
    "inverse": ([-8, 1], np.polymul([20, 1], [5, 1])),
    "integrating": ([1], [10, 1, 0]),
}


def sampled(name):
    """The impulse response after the dead time, of a held input."""
    b, f, _ = signal.cont2discrete(PLANTS[name], 1.0)
    return np.r_[np.zeros(DEAD), b[0]], f


@pytest.mark.parametrize("name", PLANTS)
def test_the_delay_is_the_dead_time_of_the_continuous_plant(name):
    table = posterior(transfer(branch(*sampled(name), delay=0, count=20))).characteristics()
    assert table.loc["delay", "median"] / DT == pytest.approx(DEAD, abs=1)


@pytest.mark.parametrize("name", ["fast", "two lags", "oscillating", "inverse"])
def test_ripple_in_the_draws_is_no_response(name):
    g = impulse(400, *sampled(name))
    noisy = g + 0.05 * np.abs(g).max() * np.random.default_rng(0).normal(size=(DRAWS, len(g))) * 0.98 ** np.arange(400)
    median, low, high, _ = posterior(transfer(branch(noisy, delay=0))).characteristics().loc["delay"]
    assert median / DT == pytest.approx(DEAD, abs=2) and low <= DEAD * DT <= high


@pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")
def test_a_fitted_fir_shows_the_dead_time():
    post = bs.FIR(nb=100, nk=0).fit(record(samples=600, b=[0] * (DEAD + 1) + [0.1], f=[1, -0.9], std=0.2))
    assert post.characteristics().loc["delay", "median"] == pytest.approx(DEAD, abs=2)


@pytest.mark.parametrize("kind", ["fir", "several", "states"])
def test_the_table_has_the_very_interval_of_the_gain(kind):
    table, gain = fitted(kind).characteristics(0.9), fitted(kind).gain()
    listed = table[table.index.get_level_values("quantity") == "gain"][["median", "lower", "upper"]]
    np.testing.assert_array_equal(listed.T, np.reshape([gain.median, *gain.interval(0.9)], (3, -1)))
