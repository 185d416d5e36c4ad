"""The gradients and the replicates of the state-space problems."""

import numpy as np
import pytest
from scipy import linalg

import bayes_sysid as bs
from bayes_sysid.inference.problem import Space
from tests import plants
from tests.states import LAG, B, K, dense, lag, tank, two_by_two


def check_gradient(problem):
    space, rng = Space(problem), np.random.default_rng(0)
    weights = {"weights": rng.gamma(3, size=problem.priors["weights"].shape)} if "weights" in problem.priors else {}
    values = {name: 0.2 * rng.normal(size=np.shape(value)) for name, value in space.values(space.centre).items()}
    values = {name: value + (name[-4:] != "free") for name, value in values.items()} | weights
    bars = problem.gradient(values)[1]
    for name, value in values.items():
        step = 1e-6 * rng.normal(size=np.shape(value))
        high, low = (problem.evaluate(values | {name: value + sign * step})[0] for sign in (1, -1))
        assert np.vdot(bars[name], step) == pytest.approx((high - low) / 2, rel=1e-5, abs=1e-11), name


@pytest.mark.parametrize("offset", [True, False, "each"])
def test_gradient_over_experiments_gaps_history_and_delays(offset):
    data = [two_by_two(0, 80, gaps=0.1)[10:], two_by_two(1, 150, settled=True, level=2.0)]
    problem = plants.problem_of(bs.StateSpace(order=3, nk=[0, 3], offset=offset), data)
    for each in (problem, problem.changed(flat=True), problem.exact(marginalize=False)):
        check_gradient(each)


def test_gradient_of_a_grey_box_and_of_latent_weights():
    problem = plants.problem_of(bs.GreyBox(matrices=lag, parameters=LAG, continuous=True), tank(samples=100))
    check_gradient(problem)
    latent = problem.changed(innovations=bs.noise.StudentT(nu=4), latent=True)
    values = {"gain": 2.0, "tau": 3.0, "drift": 0.2, "noise_std": 0.1, "weights": np.ones(100)}
    step = 1e-6 * np.random.default_rng(0).normal(size=100)
    high, low = (latent.evaluate(values | {"weights": 1 + sign * step})[0] for sign in (1, -1))
    assert latent.gradient(values)[1]["weights"] @ step == pytest.approx((high - low) / 2, rel=1e-5)


def test_replicates_follow_the_likelihood():
    problem = plants.problem_of(bs.StateSpace(order=3, nk=1), two_by_two(samples=40))
    space, rng = Space(problem), np.random.default_rng(0)
    values = space.values(space.centre) | {"F_free": np.full(6, 0.2), "B_free": B.ravel(), "K_free": K.ravel()}
    drawn = np.array([problem.replicate(values, rng) for _ in range(1500)])
    mean, covariance = dense(
        problem.system(values), problem.experiments[0], np.ones((40, 2)), values["transient_scale"], 10
    )
    drawn = (drawn.reshape(-1, 2, 40).mT - problem.data.origin) / problem.data.scale
    white = linalg.solve_triangular(
        linalg.cholesky(covariance, lower=True), (drawn.reshape(-1, 80) - mean).T, lower=True
    )
    assert np.abs(white.mean(axis=1)).max() < 0.11 and np.abs(white.std(axis=1) - 1).max() < 0.08
