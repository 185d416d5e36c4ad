"""State-space models and their delays by linear regression: starting points for the likelihood."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayes_sysid.lti.matrices import System, innovation_form
from bayes_sysid.solvers.statespace.multiseries import Experiment
from bayes_sysid.support.linalg import compress, regress
from bayes_sysid.support.types import Array

_TINY = 1e-16  # of a variance, in units of the output's


def _windows(stretches: Sequence[Experiment], width: int, lead: int, needed: int) -> Array:
    """(lags, inputs and then outputs, windows), less each experiment's mean. A settled one gains `lead` samples.

    Windows that hold a bridged gap are left out if that leaves as many as are `needed`.
    """
    parts, whole = [], []
    for stretch in stretches:
        before = np.tile(np.append(stretch.level, stretch.y[0]), (lead * stretch.settled, 1))
        signals = np.vstack([before, np.hstack([stretch.u, stretch.y])])
        if len(signals) >= width:
            parts.append(sliding_window_view(signals, width, axis=0).T)
            measured = np.append(np.ones(len(before), bool), stretch.scored.all(axis=1))
            whole.append(sliding_window_view(measured, width).all(axis=1))
    if sum(map(np.count_nonzero, whole)) >= needed:
        parts = [part[..., keep] for part, keep in zip(parts, whole, strict=True) if keep.any()]
    parts = [part - part.mean(axis=-1, keepdims=True) for part in parts]
    return np.concatenate([np.empty((width, signals.shape[1], 0)), *parts], axis=-1)


def _rows(block: Array) -> Array:
    return block.reshape(block.shape[0] * block.shape[1], block.shape[2])


def subspace(stretches: Sequence[Experiment], order: int, direct: Array, horizon: int, weighted: bool) -> System | None:
    """The innovation form, with states of unit covariance; None if the records are too short for this horizon.

    The states are the combinations of the past that best predict the future outputs, given the future inputs.
    `weighted` judges that by canonical correlations, and lets a settled experiment begin with its past. `direct`
    says which inputs reach the output at once.
    """
    inputs, outputs = len(direct), stretches[0].y.shape[1]
    needed = horizon * (2 * inputs + outputs) + 2
    windows = _windows(stretches, 2 * horizon, horizon * weighted, needed * (4 if weighted else 1))
    if (count := windows.shape[-1]) < needed or horizon * outputs < order:
        return None
    windows = compress(_rows(windows)).reshape(2 * horizon, inputs + outputs, -1)
    past, coming, future = (
        _rows(windows[:horizon]),
        _rows(windows[horizon:, :inputs]),
        _rows(windows[horizon:, inputs:]),
    )
    known = np.vstack([past, coming])
    effect = regress(known, future)[:, : len(past)]
    if weighted:
        left = future - regress(coming, future) @ coming if inputs else future
        axes, sizes, _ = np.linalg.svd(left, full_matrices=False)
        effect = (axes / (sizes + 1e-6 * sizes[0] + _TINY)).T @ effect
    axes, sizes, _ = np.linalg.svd(effect @ past, full_matrices=False)
    if len(sizes) < order or not sizes[0] > 0:
        return None
    reader = np.sqrt(count) * (axes[:, :order] / np.maximum(sizes[:order], 1e-10 * sizes[0])).T @ effect
    x, ahead, (u, y) = reader @ past, reader @ _rows(windows[1 : horizon + 1]), np.split(windows[horizon], [inputs])
    moving, sensing, d = np.vstack([x, u]), np.vstack([x, u[direct]]), np.zeros((outputs, inputs))
    move, sense = regress(moving, ahead), regress(sensing, y)
    v, e, d[:, direct] = ahead - move @ moving, y - sense @ sensing, sense[:, order:]
    f, b, c = move[:, :order], move[:, order:], sense[:, :order]
    r = e @ e.T / count + (_TINY + 1e-12 * np.vdot(e, e) / count) * np.eye(outputs)
    noise = innovation_form(f, c, v @ v.T / count + _TINY * np.eye(order), r, v @ e.T / count)
    k, root = noise or (np.zeros((order, outputs)), np.linalg.cholesky(r))
    return System(f, b, c, d, k, np.zeros((order, order)), root)


class LagRegression:
    """Each output on the last `order` samples of all outputs and on chosen lags, up to `reach`, of each input."""

    def __init__(self, stretches: Sequence[Experiment], order: int, reach: int) -> None:
        self._inputs, self._order = stretches[0].u.shape[1], order
        self._u, self._y = np.split(np.concatenate([np.hstack([s.u, s.y]) for s in stretches]).T, [self._inputs])
        self._levels = np.concatenate([np.tile(s.level, (len(s.y), 1)) for s in stretches]).T
        self._age = np.concatenate([np.arange(len(s.y)) for s in stretches])
        first = np.concatenate([np.full(len(s.y), order if s.settled else max(reach, order)) for s in stretches])
        self._times = np.flatnonzero((self._age >= first) & np.concatenate([s.scored.any(axis=1) for s in stretches]))

    def score(self, lags: Sequence[range]) -> float:
        """The log likelihood, but for a constant."""
        times, age = self._times, self._age[self._times]
        rows = [np.ones((1, len(times))), *(self._y[:, times - lag] for lag in range(1, self._order + 1))]
        for u, level, own in zip(self._u, self._levels, lags, strict=True):
            rows += [np.where(age >= lag, u[np.maximum(times - lag, 0)], level[times])[None] for lag in own]
        if len(times) <= sum(map(len, rows)) + len(self._y):
            return 0.0
        regressors, targets = np.split(compress(np.vstack([*rows, self._y[:, times]])), [-len(self._y)])
        errors = targets - regress(regressors, targets) @ regressors
        return -len(times) / 2 * np.linalg.slogdet(errors @ errors.T / len(times) + 1e-14 * np.eye(len(errors)))[1]
