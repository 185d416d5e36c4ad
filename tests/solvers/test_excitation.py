"""The order of excitation of an input."""

import numpy as np
import pytest

from bayes_sysid import DataError
from bayes_sysid.solvers.excitation import excitation_order

T = np.arange(300)
Y = np.random.default_rng(0).normal(size=40)


@pytest.mark.parametrize(
    ("u", "order"),
    [
        (0 * T, 0),
        (0 * T + 3, 1),
        ((-1.0) ** T, 1),
        (T, 2),
        (1e-30 * np.sin(T), 2),
        (5 + np.sin(T) + np.cos(0.3 * T), 5),
        (np.tile([1, 1, 1, -1, 1, -1, -1], 1500), 7),
        (np.c_[1e9 * np.sin(T), np.sin(2 * T) + np.sin(0.5 * T)], 2),
        (np.c_[Y, 2 * Y], 0),
        (np.c_[Y[3:], Y[:-3]], 3),
        (Y, 20),
        (np.random.default_rng(4).normal(size=300), 50),
    ],
)
def test_excitation_order(u, order):
    assert excitation_order(u) == order


def test_excitation_tolerance_sees_through_measurement_noise():
    u = np.sin(T) + np.random.default_rng(5).normal(0, 1e-3, len(T))
    assert (excitation_order(u, max_order=10), excitation_order(u, tolerance=0.01)) == (10, 2)
    with pytest.raises(DataError, match="NaN at sample 1"):
        excitation_order([1, np.nan, 2])
