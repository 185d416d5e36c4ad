"""The sum over delays: which of them matter, and the prior weight that each stands for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bayes_sysid.inference.importance import normalised
from bayes_sysid.support import Array

type Delays = tuple[int, ...]

_PLAUSIBLE = 9.0  # in log probability below the best
_GRID = 10  # delays that are tried without a hint, a factor of two apart at most
_BLIND = 1 / 3  # of the range. Later ones leave so few samples that each would be a poor guess, and a dear one
_RESOLVED = 8  # as many intervals across the plausible range show its shape


class Reach(Enum):
    """Where a sweep looks."""

    WIDE = auto()  # over the whole range, and then closer and closer around the plausible
    AROUND = auto()  # the same, from the best so far
    UPHILL = auto()  # one sample at a time while that helps, for a score that is too dear for more


class _Entry(NamedTuple):
    delays: Delays
    log_prior: float
    log_likelihood: float


def _with(delays: Delays, index: int, delay: int) -> Delays:
    return (*delays[:index], int(delay), *delays[index + 1 :])


@dataclass(frozen=True, eq=False)
class DelayScan:
    """What is known so far of the inputs' delays."""

    best: Delays
    prior: Array
    hints: Mapping[int, Sequence[int]]  # for each input whose delay is open, some that a quick regression suggests
    controlled: Sequence[int] = ()  # the inputs whose delay is at least 1
    ceilings: Sequence[int] | None = None  # up to which delays are tried without a hint
    lines: Mapping[int, Mapping[int, float]] = field(default_factory=dict)
    """For each of those, the log posterior of the delays that its last sweep tried."""

    def log_prior(self, delays: Delays) -> float:
        return float(sum(np.log(self.prior[delays[index]]) for index in self.hints))

    def swept(self, score: Callable[[Delays], float], reach: Reach) -> DelayScan:
        """After a sweep along each open delay in turn. `score` is roughly a log likelihood."""
        scan = self
        for index in self.hints:
            line = scan._line(index, score, reach)
            best = _with(scan.best, index, max(line, key=line.__getitem__))
            scan = replace(scan, best=best, lines={**scan.lines, index: line})
        return scan

    def _line(self, index: int, score: Callable[[Delays], float], reach: Reach) -> dict[int, float]:
        start = self.best[index]
        blind = int(_BLIND * len(self.prior)) if self.ceilings is None else self.ceilings[index]
        last = min(max(blind, start, *(hint + _GRID for hint in self.hints[index])), len(self.prior) - 1)
        pending = {start, start - 1, start + 1}
        if reach is Reach.WIDE:
            pending |= {*self.hints[index], *(round(delay) - 1 for delay in np.geomspace(1, blind + 1, _GRID))}
        elif reach is Reach.AROUND:
            pending |= {0, start // 2, 2 * start + 4}
        line: dict[int, float] = {}
        while fresh := {min(max(delay, int(index in self.controlled)), last) for delay in pending} - set(line):
            for delay in sorted(fresh, key=lambda delay: abs(delay - start)):  # a score may start from the last one's
                value = score(_with(self.best, index, delay)) + np.log(self.prior[delay])
                line[delay] = value if np.isfinite(value) else -1e300
            best = max(line, key=line.__getitem__)
            pending = {best - 1, best + 1} if reach is Reach.UPHILL else _between(line)
        return line

    def shortlist(self, most: int) -> list[tuple[Delays, float]]:
        """Up to about `most` delays, the best first, each with the log prior weight of all that it stands for."""
        entries = [_Entry(self.best, 0.0, 0.0)]
        for index, line in self.lines.items():
            tried = np.array(sorted(line))
            reached = self.prior[: 2 * tried[-1] + 2]
            cells = np.log(np.bincount(np.abs(np.arange(len(reached))[:, None] - tried).argmin(axis=1), reached))
            fits = np.array([line[delay] for delay in tried]) - np.log(self.prior[tried])
            fits -= fits[tried == self.best[index]]
            entries = [
                _Entry(_with(entry.delays, index, delay), entry.log_prior + cell, entry.log_likelihood + fit)
                for entry in entries
                for delay, cell, fit in zip(tried, cells, fits, strict=True)
                if line[delay] > line[self.best[index]] - _PLAUSIBLE
            ]
            entries = _thinned(entries, most)
        entries.sort(key=lambda entry: -entry.log_prior - entry.log_likelihood)
        return [(entry.delays, entry.log_prior) for entry in entries]


def _between(line: dict[int, float]) -> set[int]:
    tried = sorted(line)
    top = max(line.values())
    plausible = [delay for delay in tried if line[delay] >= top - _PLAUSIBLE]
    found = {2 * tried[-1] + 1} if tried[-1] in plausible else set()
    for left, right in pairwise(tried):
        higher = max(line[left], line[right])
        is_coarse = right - left > (plausible[-1] - plausible[0]) / _RESOLVED
        if higher == top or (higher > top - _PLAUSIBLE and is_coarse):
            found.add((left + right) // 2)
    return found


def _thinned(entries: list[_Entry], most: int) -> list[_Entry]:
    """Keep the heavy entries, and an even sample of the light ones with their weights raised to match."""
    if len(entries) <= most:
        return entries
    shares = normalised([entry.log_prior + entry.log_likelihood for entry in entries])
    scale = float(most)
    for _ in range(50):  # to the scale at which the chances add up to `most`
        scale *= most / np.minimum(scale * shares, 1).sum()
    chances = np.minimum(scale * shares, 1)
    kept = np.diff(np.floor(np.cumsum(np.append(0.5, chances)))) > 0
    return [entries[i]._replace(log_prior=entries[i].log_prior - np.log(chances[i])) for i in np.flatnonzero(kept)]
