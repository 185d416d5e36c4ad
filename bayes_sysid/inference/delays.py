"""The sum over delays: which of them matter, and the prior weight that each stands for."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.inference.importance import normalised
from bayes_sysid.solvers.transfer.starts import likely_delays
from bayes_sysid.support import limits
from bayes_sysid.support.types import Array

type Delays = tuple[int, ...]

_PLAUSIBLE = 9.0  # in log probability below the best


def delay_prior(series: Series) -> Array:
    """p(nk) ∝ 1 / (nk + 1): as much weight on each decade."""
    weights = 1 / np.arange(1.0, min(series.longest // 4, limits.INFERRED_DELAY) + 2)
    return weights / weights.sum()


class DelaySearch:
    """Searches the delays that are None, one input at a time. `score` is roughly a log likelihood."""

    def __init__(self, series: Series, given: Sequence[int | None]) -> None:
        self.open = [index for index, delay in enumerate(given) if delay is None]
        self.prior = delay_prior(series)
        self.best: Delays = tuple(delay or 0 for delay in given)
        self.hints = likely_delays(series, len(self.prior) - 1) if self.open else []
        self._lines: dict[int, dict[int, float]] = {}

    def sweep(self, score: Callable[[Delays], float], wide: bool) -> None:
        """Along each open delay: over its whole range if `wide`, and then closer and closer around the plausible."""
        last = len(self.prior) - 1
        for index in self.open:
            line: dict[int, float] = {}
            best = self.best[index]
            grid = np.geomspace(1, last + 1, 10).round() - 1 if wide else [0, best // 2, 2 * best + 4]
            pending = {best, best - 1, best + 1, *map(int, grid), *(self.hints[index] if wide else ())}
            while pending:
                for delay in sorted({min(max(d, 0), last) for d in pending} - set(line), key=lambda d: abs(d - best)):
                    value = score(self._with(index, delay)) + np.log(self.prior[delay])
                    line[delay] = value if np.isfinite(value) else -1e300
                pending = self._between(line, last)
            self._lines[index] = line
            self.best = self._with(index, max(line, key=lambda delay: line[delay]))

    def _with(self, index: int, delay: int) -> Delays:
        return (*self.best[:index], delay, *self.best[index + 1 :])

    @staticmethod
    def _between(line: dict[int, float], last: int) -> set[int]:
        tried, top = sorted(line), max(line.values())
        plausible = [delay for delay in tried if line[delay] > top - _PLAUSIBLE]
        found = {min(2 * tried[-1] + 1, last)} if tried[-1] in plausible else set()
        for left, right in pairwise(tried):
            higher = max(line[left], line[right])
            if higher == top or (higher > top - _PLAUSIBLE and right - left > (plausible[-1] - plausible[0]) / 8):
                found.add((left + right) // 2)
        return found - set(line)

    def shortlist(self, most: int) -> list[tuple[Delays, float]]:
        """Up to about `most` delays, the best first, each with the log prior weight of all that it stands for."""
        entries = [(self.best, 0.0, 0.0)]  # with the log prior weight, and the log likelihood relative to the best
        for index in self.open:
            line = self._lines[index]
            tried = np.array(sorted(line))
            nearest = np.abs(np.arange(len(self.prior))[:, None] - tried).argmin(axis=1)
            cells = np.log(np.bincount(nearest, self.prior))
            fits = np.array([line[delay] for delay in tried]) - np.log(self.prior[tried])
            fits -= fits[tried == self.best[index]]
            entries = [
                ((*delays[:index], int(delay), *delays[index + 1 :]), weight + cell, fit + own)
                for delays, weight, fit in entries
                for delay, cell, own in zip(tried, cells, fits, strict=True)
                if line[delay] > line[self.best[index]] - _PLAUSIBLE
            ]
            entries = _thinned(entries, most)
        entries.sort(key=lambda entry: -entry[1] - entry[2])
        return [(delays, weight) for delays, weight, _ in entries]


def _thinned(entries: list[tuple[Delays, float, float]], most: int) -> list[tuple[Delays, float, float]]:
    """Keep the heavy entries, and an even sample of the light ones with their weights raised to match."""
    if len(entries) <= most:
        return entries
    shares = normalised(np.array([weight + fit for _, weight, fit in entries]))
    scale = float(most)
    for _ in range(50):
        scale *= most / np.minimum(scale * shares, 1).sum()
    chances = np.minimum(scale * shares, 1)
    kept = np.diff(np.floor(np.cumsum(np.append(0.5, chances)))) > 0
    return [
        (delays, weight - np.log(chance), fit)
        for (delays, weight, fit), chance, keep in zip(entries, chances, kept, strict=True)
        if keep
    ]
