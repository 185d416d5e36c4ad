"""Summaries of a quantity over the draws, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from bayes_sysid.support.progress import progress
from bayes_sysid.support.threads import one_blas_thread
from bayes_sysid.support.types import Array

_HELD = 20_000_000  # numbers that are kept at once
_CHUNK = 2_000_000
_FEWEST = 200  # draws that are used, however long the record
_HUGE = 1e100


def bounded(values: Array) -> Array:
    """With a huge number where an unstable or integrating system has overflowed, so that statistics stay defined."""
    return np.nan_to_num(values, nan=_HUGE, posinf=_HUGE, neginf=-_HUGE, copy=False)


def chunks(draws: int, cost: int, description: str) -> Iterator[Array]:
    """The indices of the draws to use, a few at a time, when each needs `cost` numbers."""
    used, step = min(draws, max(_HELD // cost, _FEWEST)), max(_CHUNK // cost, 1)
    for start in progress(description, range(0, used, step)):
        yield np.arange(start, min(start + step, used))


class Spread:
    """`compute(rows)` gives the quantity, of the given shape, for those draws.

    Quantiles are those of the draws while they fit in memory. Past that they come from each point's mean and standard
    deviation, and from the shape of the distribution pooled over evenly spaced points.
    """

    def __init__(self, compute: Callable[[Array], Array], draws: int, shape: tuple[int, ...], cost: int) -> None:
        self._compute, self._draws, self._cost = compute, draws, max(cost, 1)
        self._fits = int(np.prod(shape)) * min(draws, _FEWEST) <= _HELD
        self._stride = max(int(np.prod(shape)) // 5000, 1)

    def _parts(self) -> Iterator[Array]:
        with one_blas_thread():
            for rows in chunks(self._draws, self._cost, "Running the draws"):
                yield bounded(self._compute(rows))

    @cached_property
    def draws(self) -> Array:
        return np.concatenate(list(self._parts()))

    @cached_property
    def _moments(self) -> tuple[Array, Array, Array]:
        """Mean, standard deviation, and standardised draws at some points."""
        if self._fits:
            return self.draws.mean(axis=0), self.draws.std(axis=0), np.empty(0)
        kept: list[Array] = []
        for part in self._parts():
            if not kept:
                origin, total, squares = part[0].copy(), np.zeros(part.shape[1:]), np.zeros(part.shape[1:])
            kept.append(part.reshape(len(part), -1)[:, :: self._stride].copy())
            part -= origin
            total += part.sum(axis=0)
            squares += np.einsum("i...,i...->...", part, part)
        sample = np.concatenate(kept)
        mean, spread = total / len(sample), sample.std(axis=0)
        standard = (sample - sample.mean(axis=0)) / np.where(spread > 0, spread, 1.0)
        return origin + mean, np.sqrt(np.maximum(squares / len(sample) - mean**2, 0)), standard

    @property
    def mean(self) -> Array:
        return self._moments[0]

    @property
    def std(self) -> Array:
        return self._moments[1]

    def quantiles(self, levels: list[float]) -> Array:
        if not self._fits:
            mean, std, standard = self._moments
            return mean + np.multiply.outer(np.quantile(standard, levels), std)
        if np.iscomplexobj(self.draws):
            return np.quantile(self.draws.real, levels, axis=0) + 1j * np.quantile(self.draws.imag, levels, axis=0)
        return np.quantile(self.draws, levels, axis=0)

    def band(self, prob: float, simultaneous: bool) -> tuple[Array, Array]:
        if not 0 < prob < 1:
            raise ValueError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
        levels = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
        low, middle, high = self.quantiles(levels)
        if not simultaneous:
            return low, high
        # Widen the pointwise band about the median until it holds that share of the curves whole.
        if self._fits:
            gaps, below, above = self.draws - middle, middle - low, high - middle
        else:
            gaps, (below, _, above) = self._moments[2], np.abs(np.quantile(self._moments[2], levels))
        half = np.where(gaps > 0, above, below)
        needed = np.divide(np.abs(gaps), half, out=np.zeros(gaps.shape), where=half > 1e-3 * np.max(above + below))
        stretch = np.maximum(np.quantile(needed.max(axis=-1, keepdims=True), prob, axis=0), 1.0)
        return middle - stretch * (middle - low), middle + stretch * (high - middle)
