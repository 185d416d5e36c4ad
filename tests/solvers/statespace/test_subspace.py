"""The regressions that start a state-space search."""

import numpy as np
import pytest
from scipy import signal

import bayes_sysid as bs
from tests.plants import inside


@pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")
@pytest.mark.parametrize(("delay", "start", "width"), [(0, 0, 1), (1, 0, 1), (3, 0, 3), (2, 2, 1)])
def test_a_pulse_at_the_start_of_a_record_shows_its_delay_and_the_gain(delay, start, width):
    b, f = [0] * delay + [0.1, 0.05], [1, -1.6, 0.8]
    u = np.zeros(120)
    u[start : start + width] = 1
    y = 5 + signal.lfilter(b, f, u) + 0.002 * np.random.default_rng(delay).normal(size=len(u))
    post = bs.StateSpace(order=2).fit(bs.Data(u=u, y=y, u_before=0))
    assert int(post.delay.idxmax()) == delay
    assert inside(post.gain(), 0.75, 0.99) and float(post.gain().std) < 0.02
