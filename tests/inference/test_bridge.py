"""The bridge, on a density whose integral is known."""

import numpy as np
import pytest
from scipy import stats

from bayes_sysid.inference.bridge import bridged


def log_density(x):
    return 7.0 + stats.gamma(3).logpdf(x).sum(axis=1)


def test_a_skewed_density_within_the_stated_error():
    value, error = bridged(*np.random.default_rng(0).gamma(3, size=(2, 600, 6)), log_density)
    assert error < 0.1 and value == pytest.approx(7.0, abs=3 * error)


def test_too_few_draws_give_no_estimate():
    assert bridged(*np.random.default_rng(0).gamma(3, size=(2, 8, 6)), log_density)[1] == np.inf
