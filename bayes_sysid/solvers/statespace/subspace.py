"""State-space models and their delays by linear regression: starting points for the likelihood."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayes_sysid.data.series import Experiment
from bayes_sysid.lti.matrices import System, innovation_form
from bayes_sysid.support import Array, compress, regress

_TINY = 1e-16  # of a variance, in units of the output's
_WEAKEST = 1e-6  # of the future's strongest direction: a weaker one is not blown up to equal it
_UNSEEN = 1e-10  # of the strongest state, likewise


def _with_past(experiment: Experiment, lead: int) -> Array:
    """(samples, inputs and then outputs). A settled experiment begins with `lead` samples of its rest."""
    before = np.tile(np.append(experiment.level, experiment.y[0]), (lead * experiment.settled, 1))
    return np.vstack([before, np.hstack([experiment.u, experiment.y])])


def _windows(experiments: Sequence[Experiment], width: int, lead: int, needed: int) -> Array:
    """(lags, inputs and then outputs, windows), less each experiment's mean. A settled one gains `lead` samples.

    Windows that hold a bridged gap are left out if that leaves as many as are `needed`.
    """
    parts = []
    whole = []
    for each in experiments:
        signals = _with_past(each, lead)
        if len(signals) >= width:
            parts.append(sliding_window_view(signals, width, axis=0).T)
            measured = np.append(np.ones(lead * each.settled, bool), each.scored.all(axis=1))
            whole.append(sliding_window_view(measured, width).all(axis=1))
    if sum(map(np.count_nonzero, whole)) >= needed:
        parts = [part[..., keep] for part, keep in zip(parts, whole, strict=True) if keep.any()]
    parts = [part - part.mean(axis=-1, keepdims=True) for part in parts]
    return np.concatenate([np.empty((width, signals.shape[1], 0)), *parts], axis=-1)


def subspace(
    experiments: Sequence[Experiment], order: int, direct: Array, horizon: int, weighted: bool
) -> System | None:
    """The innovation form, with states of unit covariance; None if the records are too short for this horizon.

    The states are the combinations of the past that best predict the future outputs, given the future inputs.
    `weighted` judges that by canonical correlations, and lets a settled experiment begin with its past. `direct`
    says which inputs reach the output at once.
    """
    inputs = len(direct)
    outputs = experiments[0].y.shape[1]
    needed = horizon * (2 * inputs + outputs) + 2
    windows = _windows(experiments, 2 * horizon, horizon * weighted, needed * (4 if weighted else 1))
    if (count := windows.shape[-1]) < needed or horizon * outputs < order:
        return None
    windows = compress(np.concatenate(windows)).reshape(2 * horizon, inputs + outputs, -1)
    past = np.concatenate(windows[:horizon])
    coming = np.concatenate(windows[horizon:, :inputs])
    future = np.concatenate(windows[horizon:, inputs:])
    effect = regress(np.vstack([past, coming]), future)[:, : len(past)]
    if weighted:
        left = future - regress(coming, future) @ coming if inputs else future
        axes, sizes, _ = np.linalg.svd(left, full_matrices=False)
        effect = (axes / (sizes + _WEAKEST * sizes[0] + _TINY)).T @ effect
    axes, sizes, _ = np.linalg.svd(effect @ past, full_matrices=False)
    if len(sizes) < order or not sizes[0] > 0:
        return None
    reader = np.sqrt(count) * (axes[:, :order] / np.maximum(sizes[:order], _UNSEEN * sizes[0])).T @ effect
    x = reader @ past
    ahead = reader @ np.concatenate(windows[1 : horizon + 1])
    u, y = np.split(windows[horizon], [inputs])
    f, b, v = _on_states(x, u, ahead)
    d = np.zeros((outputs, inputs))
    c, d[:, direct], e = _on_states(x, u[direct], y)
    r = e @ e.T / count + (_TINY + 1e-12 * np.vdot(e, e) / count) * np.eye(outputs)
    noise = innovation_form(f, c, v @ v.T / count + _TINY * np.eye(order), r, v @ e.T / count)
    k, root = noise or (np.zeros((order, outputs)), np.linalg.cholesky(r))
    return System(f, b, c, d, k, np.zeros((order, order)), root)


def _on_states(x: Array, u: Array, targets: Array) -> tuple[Array, Array, Array]:
    """The coefficients of x and of u, and the errors."""
    coefficients = regress(rows := np.vstack([x, u]), targets)
    return coefficients[:, : len(x)], coefficients[:, len(x) :], targets - coefficients @ rows


class LagRegression:
    """Each output on the last `order` samples of all outputs and on chosen lags, up to `reach`, of each input.

    A settled experiment counts from its first sample, since a pulse or a step there shows its delay nowhere else.
    """

    def __init__(self, experiments: Sequence[Experiment], order: int, reach: int) -> None:
        self._order = order
        lead = max(reach, order)
        parts = [_with_past(each, lead) for each in experiments]
        self._u, self._y = np.split(np.concatenate(parts).T, [len(experiments[0].level)])
        counted = [np.append(np.zeros(lead * each.settled, bool), each.scored.any(axis=1)) for each in experiments]
        self._times = np.flatnonzero(np.concatenate([own & (np.arange(len(own)) >= lead) for own in counted]))

    def score(self, lags: Sequence[range]) -> float:
        """The log likelihood, but for a constant."""
        times = self._times
        rows = [np.ones((1, len(times))), *(self._y[:, times - lag] for lag in range(1, self._order + 1))]
        rows += [u[None, times - lag] for u, own in zip(self._u, lags, strict=True) for lag in own]
        if len(times) <= sum(map(len, rows)) + len(self._y):
            return 0.0
        regressors, targets = np.split(compress(np.vstack([*rows, self._y[:, times]])), [-len(self._y)])
        errors = targets - regress(regressors, targets) @ regressors
        return -len(times) / 2 * np.linalg.slogdet(errors @ errors.T / len(times) + 1e-14 * np.eye(len(errors)))[1]
