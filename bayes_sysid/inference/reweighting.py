"""Student-t noise without sampling: weights that discount outliers, and the Gaussian problem that they leave."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_sysid import noise
from bayes_sysid.inference.importance import Particles, integrate, resample
from bayes_sysid.inference.peaks import Peak, climb
from bayes_sysid.inference.problem import Likelihood, Space
from bayes_sysid.solvers.residuals import discounted, robust_std
from bayes_sysid.support.types import Array, Values

_SHADOWED = 4  # rounds

type Refit = Callable[[Array, float], Array]
"""Given the weights and the noise level, fit again and return each innovation's expected square, or NaN."""


class _Spread(Likelihood):
    """The Student-t likelihood of innovations with these squares."""

    def __init__(self, given: noise.StudentT, output_scale: float, squares: Array) -> None:
        super().__init__()
        self.parameter("noise_std", given.std, noise.std_prior(output_scale))
        self.parameter("nu", given.nu, noise.NU)
        self._squares = np.maximum(squares[~np.isnan(squares)], (noise.FLOOR * output_scale) ** 2)

    def evaluate(self, values: Values) -> tuple[float, Array]:
        return self.gradient(values)[0], np.empty(0)

    def gradient(self, values: Values) -> tuple[float, Values]:
        std, nu = ((self.fixed | values)[name] for name in ("noise_std", "nu"))
        ratios, count = self._squares / (nu * std**2), len(self._squares)
        logs, pulls = np.log1p(ratios).sum(), (nu + 1) * (ratios / (1 + ratios)).sum()
        value = -count * (special.betaln(0.5, nu / 2) + np.log(np.sqrt(nu) * std)) - (nu + 1) / 2 * logs
        nu_bar = count * (special.digamma((nu + 1) / 2) - special.digamma(nu / 2)) - logs + (pulls - count) / nu
        return float(value), {"noise_std": (pulls - count) / std, "nu": nu_bar / 2}


@dataclass(frozen=True, eq=False)
class Reweighting:
    """What the residuals say of Student-t noise."""

    weights: Array
    """(samples,): each innovation's expected precision, NaN where it is not scored."""
    std: float
    nu: float
    curvature: float
    """The Student-t log likelihood's curvature over that of the weighted Gaussian one, which is too sharp."""
    correction: float
    """What to add to the log evidence of the Gaussian problem with `gaussian_weights` and `std`."""
    space: Space
    particles: Particles

    @property
    def gaussian_weights(self) -> Array:
        return np.nan_to_num(self.weights, nan=1.0) * self.curvature

    def draw(self, count: int, rng: np.random.Generator) -> Values:
        points = [self.space.likelihood.fixed | self.space.values(position) for position in self.particles.positions]
        chosen = rng.permutation(resample(self.particles.weights, count))
        return {name: np.array([point[name] for point in points])[chosen] for name in ("noise_std", "nu")}


def spike_weights(y: Array, observed: Array) -> Array | None:
    """First weights, from no model, if some samples stand far out from their neighbours and from the whole signal.

    A Gaussian search would explain such a spike away, with a long delay or a wild transient, and never come back.
    """
    seen = y[observed]
    padded = np.pad(seen, 2, mode="reflect")
    sizes = np.abs(seen - np.median(np.lib.stride_tricks.sliding_window_view(padded, 5), axis=1))
    usual = max(robust_std(sizes), robust_std(seen - np.median(seen)))
    if not usual or sizes.max() < 5 * usual:
        return None
    weights = np.ones(len(y))
    weights[observed] = np.where(sizes < 5 * usual, 1.0, (0.01 * usual / np.maximum(sizes, usual)) ** 2)
    return weights


def fit_tails(
    given: noise.StudentT,
    output_scale: float,
    squares: Array,
    refit: Refit,
    rounds: int = 25,
    resolution: float = 0.0,
    memory: int = 0,
) -> Reweighting:
    """Expectation-maximisation, from the squared innovations of a first fit.

    `resolution` is the sensor's step. Its rounding error is added to every square: a run of equal readings would
    otherwise pass for a perfect fit, and every change of the reading for an outlier.

    `memory` is how many earlier samples the noise model predicts from. A spike in the sensor is a regressor of that
    many later ones, and would pin the colour at white. So the first rounds discount them with it, and those that
    then stand out themselves stay discounted with it.
    """
    peak: Peak | None = None
    weights = np.ones(len(squares))
    for index in range(rounds + 1):
        squares = squares + resolution**2 / 12
        space = Space(_Spread(given, output_scale, squares))
        start = space.position({"noise_std": np.sqrt(np.nanmedian(squares))}) if peak is None else peak.position
        peak = climb(space, start)
        values = space.likelihood.fixed | space.values(peak.position)
        std, nu = float(values["noise_std"]), float(values["nu"])
        previous, weights = weights, (nu + 1) / (nu + squares / std**2)
        opening = memory > 0 and index < min(rounds // 2, _SHADOWED)
        weights = _shadowed(weights, memory, opening)
        if index == rounds or (not opening and np.nanmean(np.abs(weights - previous)) < 3e-3):
            break
        squares = refit(np.nan_to_num(weights, nan=1.0), std)
    assert peak is not None
    particles, z = integrate(space, [peak], 64), squares / std**2
    bend, scatter = np.nansum(weights - 2 * weights**2 * z / (nu + 1)), np.nansum(weights**2 * z)
    # The two are equal under Student-t noise. Gaussian noise with spikes scatters more, and gets the sandwich variance.
    curvature = float(np.clip(bend * min(bend / scatter, 1) / np.nansum(weights), 0.1, 1))
    gaussian = -0.5 * np.nansum(np.log(2 * np.pi * std**2 / (weights * curvature)) + z * weights * curvature)
    return Reweighting(weights, std, nu, curvature, particles.log_evidence - float(gaussian), space, particles)


def _shadowed(weights: Array, memory: int, every: bool) -> Array:
    """With each outlier's weight passed on to that many scored samples after it: to every one, or to outliers only."""
    scored, shadowed = np.flatnonzero(~np.isnan(weights)), weights.copy()
    outlying = discounted(weights[scored])
    for lag in range(1, memory + 1):
        earlier = np.flatnonzero(outlying[:-lag] & (outlying[lag:] | every))
        np.minimum.at(shadowed, scored[earlier + lag], weights[scored[earlier]])
    return shadowed


def heavy_tail_odds(output_scale: float, squares: Array, resolution: float) -> float:
    """The log Bayes factor of Student-t against Gaussian innovations, if these are their squares."""
    squares = squares + resolution**2 / 12

    def log_mass(nu: float | None) -> float:
        space = Space(_Spread(noise.StudentT(nu=nu), output_scale, squares))
        return climb(space, space.position({"noise_std": np.sqrt(np.nanmean(squares))})).log_mass

    return log_mass(None) - log_mass(1e6)
