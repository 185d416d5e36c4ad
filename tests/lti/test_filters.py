"""Each adjoint against central differences of its forward pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_sysid.lti.filters import (
    denominator_adjoint,
    filtered,
    recursion,
    recursion_adjoint,
    shifted,
    shifted_adjoint,
)

BOUNDS = np.array([0, 9, 11, 20])  # the second experiment is shorter than the filters


def differences(function, point, out_bar):
    """The gradient of the sum of function(point) out_bar."""
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [np.vdot(function(point + step) - function(point - step), out_bar) / 2e-6 for step in steps]
    return np.reshape(slopes, point.shape)


@pytest.mark.parametrize("gains", [1, 20], ids=["constant", "varying"])
def test_recursion_adjoint(gains):
    rng = np.random.default_rng(0)
    signals, out_bar = rng.normal(size=(2, 2, 20))
    numerators = rng.normal(size=(2, 4))
    feedback = 0.3 * rng.normal(size=(1, gains, 3))
    out = recursion(signals, numerators, feedback, BOUNDS)
    found = recursion_adjoint(signals, numerators, feedback, BOUNDS, out, out_bar)
    expected = [
        differences(lambda x: recursion(x, numerators, feedback, BOUNDS), signals, out_bar),
        differences(lambda x: recursion(signals, x, feedback, BOUNDS), numerators, out_bar),
        differences(lambda x: recursion(signals, numerators, x[None], BOUNDS), feedback[0], out_bar),
    ]
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-7)


def test_denominator_adjoint():
    signal, out_bar = np.random.default_rng(1).normal(size=(2, 20))
    denominator = np.array([1.0, -0.9, 0.4, 0.1])
    found = denominator_adjoint(filtered(signal, None, denominator, BOUNDS), denominator, BOUNDS, out_bar)
    assert_allclose(found, differences(lambda x: filtered(signal, None, x, BOUNDS), denominator, out_bar), atol=1e-7)


def test_shifted_adjoint():
    signal, *rows_bar = np.random.default_rng(2).normal(size=(5, 20))
    lags = np.array([0, 1, 4, 30])
    expected = differences(lambda x: shifted(x, lags, BOUNDS), signal, rows_bar)
    assert_allclose(shifted_adjoint(np.array(rows_bar), lags, BOUNDS), expected, atol=1e-7)
