"""The maxima of a density, with the Gaussian that fits each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayes_sysid.inference.problem import Space
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array, Values

NO_LIKELIHOOD = "The model gives these data no finite likelihood. Check the scale of its priors and fixed values."
_RIVAL = 8.0  # a start this far below the best may still lead to a higher peak


@dataclass(frozen=True, eq=False)
class Peak:
    position: Array
    height: float
    root: Array
    """Of the covariance."""

    @property
    def log_mass(self) -> float:
        """Laplace's approximation of the integral."""
        return float(self.height + np.linalg.slogdet(self.root)[1] + len(self.root) / 2 * np.log(2 * np.pi))

    def distance(self, position: Array) -> float:
        return float(np.linalg.norm(np.linalg.lstsq(self.root, position - self.position)[0]))


def find_peaks(space: Space, guesses: Sequence[Values], tolerance: float = 1e-3, refresh: bool = True) -> list[Peak]:
    """The distinct peaks that these guesses, and a scan around the first, lead to. The heaviest is first."""
    positions = [space.position(space.likelihood.complete(guess)) for guess in guesses]
    starts = _scan(space, positions[0]) + [(space.log_density(x)[0], x) for x in positions[1:]]
    starts.sort(key=lambda start: -start[0])
    if not np.isfinite(starts[0][0]):
        raise DataError(NO_LIKELIHOOD)
    peaks: list[Peak] = []
    for height, position in starts[:4]:
        if height > starts[0][0] - _RIVAL and all(peak.distance(position) > 3 for peak in peaks):
            found = climb(space, position, tolerance=tolerance, refresh=refresh)
            if all(peak.distance(found.position) > 2 for peak in peaks):
                peaks.append(found)
    return sorted(peaks, key=lambda peak: -peak.log_mass)


def _scan(space: Space, position: Array) -> list[tuple[float, Array]]:
    """Try one parameter after another across its prior. Returns the best point and the other local maxima."""
    best, rivals = (space.log_density(position)[0], position), []
    scanned = sorted(((density.scan, at) for _, density, at in space.parts if density.scan), reverse=True)
    for count, at in scanned * (2 if any(count > 10 for count, _ in scanned) else 1):
        line = [best]
        for value in space.centre[at] + space.spread[at] * np.linspace(-2, 2.2, count):
            moved = np.where(np.arange(space.size) == at, value, best[1])
            line.append((space.log_density(moved)[0], moved))
        line.sort(key=lambda point: point[1][at])
        heights = np.array([-np.inf, *(height for height, _ in line), -np.inf])
        tops = np.flatnonzero((heights[1:-1] > heights[:-2] + 0.1) & (heights[1:-1] > heights[2:] + 0.1))
        best = max(line, key=lambda point: point[0])
        rivals += [line[top] for top in tops if line[top] is not best]
    return [best, *rivals]


def climb(
    space: Space,
    position: Array,
    root: Array | None = None,
    rounds: int = 8,
    tolerance: float = 1e-3,
    refresh: bool = True,
) -> Peak:
    """Quasi-Newton ascent in coordinates that the curvature whitens.

    A given `root` serves for the first round. The climb ends when a Newton step promises less than `tolerance`.
    Without `refresh` the peak's root may be that of an earlier point.
    """
    from scipy.optimize import minimize

    height, gradient = space.gradient(position)
    if not space.size:
        return Peak(position, height, np.empty((0, 0)))
    basis = _curvature(space, position, gradient, np.diag(space.spread), 1e-5) if root is None else root
    for index in range(rounds):
        if index and not refresh and 0.5 * ((basis.T @ gradient) ** 2).sum() < tolerance:
            break
        if index:
            basis = _curvature(space, position, gradient, basis, 0.02)
        if (index or rounds == 1) and 0.5 * ((basis.T @ gradient) ** 2).sum() < tolerance:
            break
        best: list = [height, position, gradient]

        def cost(step: Array, start: Array = position, basis: Array = basis, best: list = best) -> tuple[float, Array]:
            moved = start + basis @ step
            value, slope = (best[0], best[2]) if moved.tobytes() == best[1].tobytes() else space.gradient(moved)
            if value > best[0]:
                best[:] = value, moved, slope
            return (-value, -basis.T @ slope) if np.isfinite(value) else (1e3 * (1 + step @ step) - best[0], 2e3 * step)

        options = {"maxiter": 40, "maxfun": 60, "gtol": np.sqrt(tolerance / space.size), "ftol": 1e-15, "maxls": 12}
        minimize(cost, np.zeros(space.size), jac=True, method="L-BFGS-B", options=options)
        gain, (height, position, gradient) = best[0] - height, best
        if index and gain < 50 * tolerance:
            break
    return Peak(position, height, basis)


def _curvature(space: Space, position: Array, gradient: Array, basis: Array, step: float) -> Array:
    """A root of the inverse curvature, from differences of the gradient along the basis, no wider than the prior."""
    moved = [space.gradient(position + step * direction) for direction in basis.T]
    hessian = np.array([gradient - slope if np.isfinite(value) else 0 * slope for value, slope in moved]) @ basis / step
    sizes, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    root = basis @ directions / np.sqrt(np.maximum(np.abs(sizes), max(1e-15 * np.abs(sizes).max(), 1e-12)))
    axes, widths, _ = np.linalg.svd(root / space.spread[:, None])
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])  # else rounding would pick the signs
    return space.spread[:, None] * axes * widths.clip(1e-14, 1.2)
