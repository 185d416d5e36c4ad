"""Sampling a continuous system, and stabilising a predictor."""

import numpy as np
from scipy import linalg

from bayes_sysid.lti.matrices import System, discretised, spectral_radius, with_stable_predictor
from tests.states import ROOT, B, C, F, K, dense, stretch_of


def test_sampling_a_continuous_system_matches_closed_forms_when_it_is_stiff():
    f, q = np.array([[-2000.0, 30], [0, -0.5]]), np.array([[2.0, 0.3], [0.3, 1]])
    found = discretised(System(f, B[:2], C[:, :2], 0 * ROOT, 0 * ROOT, q, ROOT), 0.7)
    moved, settled = linalg.expm(0.7 * f), linalg.solve_continuous_lyapunov(f, -q)
    np.testing.assert_allclose(found.b, linalg.solve(f, (moved - np.eye(2)) @ B[:2]), rtol=1e-9)
    np.testing.assert_allclose(found.q, settled - moved @ settled @ moved.T, rtol=1e-9)


def test_an_unstable_predictor_is_replaced_by_its_stable_twin():
    system = System(F, B, C, 0 * ROOT, -6 * K, 0 * F, ROOT)
    twin, stretch = with_stable_predictor(system), stretch_of(10, 0)
    assert spectral_radius(F - twin.k @ C) < 1 < spectral_radius(F - system.k @ C)
    np.testing.assert_allclose(*(dense(s, stretch, np.ones((10, 2)), 0, 0)[1] for s in (system, twin)), atol=1e-9)
