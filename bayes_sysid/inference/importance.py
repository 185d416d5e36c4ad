"""Integration over the hyperparameters: Laplace's approximation, checked and corrected by importance sampling."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayes_sysid.inference.peaks import Peak
from bayes_sysid.inference.problem import Space
from bayes_sysid.support.types import Array

_TAILS = 8.0  # degrees of freedom of each Student-t proposal
_ROUNDS = 6


def log_sum(logs: Array) -> float:
    return float(np.logaddexp.reduce(logs))


def normalised(logs: Array) -> Array:
    return np.exp(logs - log_sum(logs))


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def resample(weights: Array, count: int, offset: float = 0.5) -> Array:
    """Systematic resampling: sorted indices, each about as often as its weight asks."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(count) + offset) / count * edges[-1])


@dataclass(frozen=True, eq=False)
class Particles:
    """Weighted points that stand for a posterior."""

    positions: Array
    weights: Array
    means: Array
    """Of the integrated-out coefficients, at each point."""
    log_evidence: float
    effective: float


@dataclass(frozen=True, eq=False)
class _Proposal:
    centre: Array
    root: Array
    count: int

    def draw(self, skip: int) -> Array:
        """Mirrored pairs from a Kronecker sequence, which covers the space more evenly than random points do."""
        size, base = len(self.centre) + 1, 2.0
        for _ in range(30):
            base = (1 + base) ** (1 / (size + 1))
        if size > 8:  # in many dimensions the sequence's first points lie along lines
            uniform: Array = np.random.default_rng(skip).random((self.count // 2, size))
        else:
            uniform = (0.5 + np.outer(skip + 1 + np.arange(self.count // 2), base ** -np.arange(1.0, size + 1))) % 1
        steps = special.ndtri(uniform[:, 1:]) * np.sqrt(_TAILS / special.chdtri(_TAILS, uniform[:, :1]))
        return self.centre + np.vstack([steps, -steps]) @ self.root.T

    def log_density(self, positions: Array) -> Array:
        """Times `count`."""
        size = len(self.centre)
        squares = (np.linalg.solve(self.root, (positions - self.centre).T) ** 2).sum(axis=0)
        constant = (
            special.gammaln((_TAILS + size) / 2) - special.gammaln(_TAILS / 2) - size / 2 * np.log(_TAILS * np.pi)
        )
        constant += np.log(self.count) - np.linalg.slogdet(self.root)[1]
        return constant - (_TAILS + size) / 2 * np.log1p(squares / _TAILS)


def at_point(space: Space, position: Array) -> Particles:
    """All the weight at one point, with the likelihood there as the evidence."""
    value, mean = space.likelihood.evaluate(space.values(position))
    return Particles(position[None], np.ones(1), mean[None], value, np.inf)


def integrate(space: Space, peaks: Sequence[Peak], batch: int) -> Particles:
    """Adaptive multiple importance sampling: batches of points, until half a batch of them is effective."""
    if not space.size:
        return at_point(space, np.empty(0))
    shares = normalised(np.array([peak.log_mass for peak in peaks]))
    fresh = [
        _Proposal(p.position, p.root, _even(batch * share))
        for p, share in zip(peaks, shares, strict=True)
        if share > 1e-3
    ]
    proposals: list[_Proposal] = []
    positions, found = np.empty((0, space.size)), []
    for _ in range(_ROUNDS):
        for proposal in fresh:
            drawn = proposal.draw(len(positions))
            positions = np.vstack([positions, drawn])
            found += [space.log_density(position) for position in drawn]
        proposals += fresh
        log_weights = np.array([value for value, _ in found])
        log_weights -= np.logaddexp.reduce([proposal.log_density(positions) for proposal in proposals])
        if not np.isfinite(log_weights).any():
            point = at_point(space, peaks[0].position)
            return Particles(point.positions, point.weights, point.means, peaks[0].log_mass, 0.0)
        effective = effective_size(normalised(log_weights))
        if effective >= batch / 2:
            break
        fresh = _adapted(positions, _flattened(log_weights, 4 * space.size + 8), peaks[0].root, batch)
    # A few points with all the weight would give bands that are far too narrow.
    weights = _flattened(log_weights, min(20, batch / 4))
    kept = np.flatnonzero(weights > 1e-9)
    means = np.array([found[index][1] for index in kept])
    return Particles(positions[kept], weights[kept] / weights[kept].sum(), means, log_sum(log_weights), effective)


def _even(count: float) -> int:
    return 2 * max(round(count / 2), 4)


def _flattened(log_weights: Array, effective: float) -> Array:
    """The weights, to the highest power at which that many of them count."""
    for power in 0.8 ** np.arange(80):
        if effective_size(weights := normalised(power * log_weights)) >= effective:
            break
    return weights


def _adapted(positions: Array, weights: Array, root: Array, batch: int) -> list[_Proposal]:
    """One proposal with the weighted points' moments, and one for each of a few clusters, to follow a bent ridge."""
    size = positions.shape[1]

    def fitted(own: Array, fallback: Array, count: float) -> _Proposal:
        centre, points = own @ positions / own.sum(), effective_size(own)
        scaled = np.linalg.solve(fallback, (positions - centre).T) * np.sqrt(own / own.sum())
        covariance = (points * scaled @ scaled.T + 0.3 * size * np.eye(size)) / (points + 0.3 * size)
        return _Proposal(centre, fallback @ np.linalg.cholesky(covariance), _even(count))

    clusters = int(min(effective_size(weights) / (2 * size), 4))
    whole = fitted(weights, root, batch if clusters < 2 else batch / 3)
    if clusters < 2:
        return [whole]
    parts = [_Proposal(centre, whole.root, 2) for centre in positions[resample(weights, clusters)]]
    for _ in range(5):
        densities = np.array([part.log_density(positions) for part in parts])
        owned = weights * np.exp(densities - np.logaddexp.reduce(densities))
        parts = [fitted(own, 0.7 * whole.root, 2 / 3 * batch * own.sum()) for own in owned if own.sum() > 1e-3]
    return [whole, *parts]
