"""The figures that an engineer reads off a step response and a Bode plot, for every draw."""

from itertools import product
from typing import Any

import numpy as np

from bayes_sysid.data.channels import Channels
from bayes_sysid.posterior.spread import chunks, levels
from bayes_sysid.posterior.systems.ensemble import Ensemble, SystemDraws
from bayes_sysid.support import Array, pd

_SETTLED = 0.05  # of the final value
_FREQUENCIES = 300  # at which the bandwidth is sought
_MOVED = 0.05  # of the impulse response's peak


def _crossing(curves: Array, level: float, x: Array) -> Array:
    """Where each curve first reaches the level, between samples; infinite if it never does."""
    reached = curves >= level
    after = reached.argmax(axis=-1, keepdims=True)
    before = np.maximum(after - 1, 0)
    low, high = (np.take_along_axis(curves, index, -1) for index in (before, after))
    share = np.where(high > low, (level - low) / (high - low), 0.0)
    return np.where(reached.any(axis=-1), (x[before] + share * (x[after] - x[before]))[..., 0], np.inf)


def _time_constant(step: Array, dt: float) -> Array:
    """That of the exponential whose energy dies out as that of the distance from the final value does.

    It needs no poles, so it serves FIR too, and a faint slow pole does not dominate it.
    """
    distance = np.concatenate([np.ones((*step.shape[:-1], 1)), 1 - step], axis=-1)
    fallen = -np.log(np.cumsum(distance[..., ::-1] ** 2, axis=-1)[..., ::-1] + 1e-30)
    halfway = (step >= 0.5).argmax(axis=-1, keepdims=True)  # by then any delay has passed
    fallen -= np.take_along_axis(fallen, halfway, -1)
    time = dt * np.arange(distance.shape[-1])
    return 2 / 3 * (_crossing(fallen, 4, time) - _crossing(fallen, 1, time))


def _figures(ensemble: Ensemble, length: int, angles: Array, dt: float) -> Array:
    """(draws, outputs, inputs, figures), in the order of `characteristics`."""
    spectrum = ensemble.frequency(np.append(0.0, angles))
    gain = spectrum[..., 0].real
    time = dt * np.arange(length)
    impulse = ensemble.impulse(length)
    step = impulse.cumsum(axis=-1) / gain[..., None]
    onset = (np.abs(impulse) > _MOVED * np.abs(impulse).max(axis=-1, keepdims=True)).argmax(axis=-1)
    last_outside = _crossing(np.abs(step - 1)[..., ::-1], _SETTLED, time[::-1])
    last_outside[np.isinf(last_outside)] = 0.0
    unstable = np.zeros(gain.shape, bool)
    if (rows := np.flatnonzero(ensemble.radius() >= 1)).size:
        unstable[rows] = (np.abs(ensemble.take(rows).poles()) >= 1).any(axis=-1)
    figures = [  # an unstable draw has no final value to measure against
        gain,
        dt * np.where(unstable, ensemble.delays(), onset),
        np.where(unstable, np.inf, _crossing(step, 0.9, time) - _crossing(step, 0.1, time)),
        np.where(unstable | (last_outside == time[-1]), np.inf, last_outside),
        np.where(unstable, np.inf, 100 * np.maximum(step.max(axis=-1) - 1, 0).round(8)),
        _crossing(-np.abs(spectrum[..., 1:] / gain[..., None]), -np.sqrt(0.5), angles / dt),
        np.where(unstable, np.inf, _time_constant(step, dt)),
    ]
    return np.nan_to_num(np.stack(figures, axis=-1), nan=np.inf, posinf=np.inf)


def characteristics(systems: SystemDraws, channels: Channels, prob: float) -> "pd.DataFrame":
    if not channels.inputs:
        raise ValueError("A model without inputs has no step response to measure.")
    low, middle, high = levels(prob)
    length = 2 * systems.memory + 10
    angles = np.geomspace(0.05 / length, np.pi, _FREQUENCIES)
    parts = chunks(systems.size, length * len(channels.inputs) * len(channels.outputs), "Measuring the draws")
    draws = [systems.take(rows).map(lambda e: _figures(e, length, angles, channels.dt)) for rows in parts]
    quantiles = np.quantile(np.concatenate(draws), [middle, low, high], axis=0, method="nearest")
    time = channels.time_unit
    rows: dict[tuple[str, str, str], tuple[Any, ...]] = {}
    for (i, output), (j, source) in product(enumerate(channels.outputs), enumerate(channels.inputs)):
        units = {"gain": channels.gain_unit(output, source), "delay": time, "rise time": time, "settling time": time}
        units |= {"overshoot": "%", "bandwidth": channels.frequency_unit, "time constant": time}
        for k, (name, unit) in enumerate(units.items()):
            rows[output, source, name] = (*quantiles[:, i, j, k].tolist(), unit)
    index = pd.MultiIndex.from_tuples(rows, names=["output", "input", "quantity"])
    table = pd.DataFrame(list(rows.values()), index, ["median", "lower", "upper", "unit"]).astype({"unit": object})
    axes = {"output": channels.output_axis, "input": channels.input_axis}
    return table.droplevel([name for name, is_kept in axes.items() if not is_kept])
