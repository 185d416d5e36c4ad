"""The choice among the minima of the prediction errors."""

import numpy as np
import pytest
from scipy import optimize, signal

import bayes_sysid as bs
from tests.plants import record

pytestmark = pytest.mark.filterwarnings("ignore::bayes_sysid.ModelWarning")


def fitted(order, seed):
    plant, data = bs.study.Scenario(plant=order, samples=200, input=bs.study.low_pass).draw(seed)
    return plant, data, bs.OE(nb=order, nf=order, nk=1, offset=False).fit(data, "pem")


@pytest.mark.parametrize("order", [6, 20])
def test_spare_poles_do_not_ring_where_the_input_has_no_power(order):
    fits = []
    for seed in range(20):
        plant, _, post = fitted(order, seed)
        true = plant.impulse(100)
        fits.append(1 - np.linalg.norm(post.impulse(100).mean - true) / np.linalg.norm(true))
    assert np.mean(fits) > 0.8


def test_the_choice_is_still_a_minimum_and_seldom_on_the_stability_boundary():
    inner = 0
    for seed in range(20):
        _, data, post = fitted(6, seed)
        b, f = post.coefficients["B"], post.coefficients["F"]
        if np.abs(np.roots(f)).max() < 0.9999:
            inner += 1

            def errors(point, data=data):
                return data.y - signal.lfilter(np.r_[0, point[:6]], np.r_[1, point[6:]], data.u)

            start = np.r_[b[1:], f[1:]]
            assert 2 * optimize.least_squares(errors, start).cost > 0.999 * np.sum(errors(start) ** 2)
    assert inner >= 16


@pytest.mark.parametrize("f", [[1, -1.5, 0.5], [1, -1.6, 1]], ids=["integrator", "undamped"])
def test_a_pole_that_is_on_the_boundary_is_found_there(f):
    post = bs.OE(nb=2, nf=2, nk=1, offset=False).fit(record(f=f), "pem")
    np.testing.assert_allclose(post.coefficients["F"], f, atol=0.02)
