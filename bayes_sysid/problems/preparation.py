"""Records made into the series that the solvers take, and refused if no model could learn from them."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from bayes_sysid import noise
from bayes_sysid.data.levels import level_before
from bayes_sysid.data.record import Data, own_samples
from bayes_sysid.data.series import Series
from bayes_sysid.data.tones import find_tones
from bayes_sysid.inference.reweighting import spike_weights
from bayes_sysid.models.base import Offset
from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array


def prepare(
    experiments: list[Data],
    output: int,
    offset: Offset,
    innovations: noise.Innovations,
    unknowns: int,
    centre_inputs: bool = True,
) -> Series:
    """The series of one output, for a model with that many unknowns that its priors do little to pin down."""
    records = [record.with_history() for record in experiments]
    name, bounds = records[0].output_names[output], np.cumsum([0, *map(len, records)])
    levels = np.column_stack([level_before(record) for record in records])
    inputs, y = np.empty((len(levels), bounds[-1])), np.concatenate([record.outputs[:, output] for record in records])
    observed = ~np.isnan(y)
    scored = observed.copy()
    for record, own, level, start, stop in zip(records, experiments, levels.T, bounds, bounds[1:], strict=False):
        np.subtract(record.inputs.T, level[:, None], out=inputs[:, start:stop])
        scored[start : stop - len(own)] = False
    origin, scale = _check_output(y if scored.all() else y[scored], name, unknowns, bool(offset))
    weights, mixing = _known_noise(innovations, experiments, scored)
    if isinstance(innovations, noise.StudentT) and (weights := spike_weights(y, observed)) is not None:
        origin, scale = _check_output(y[scored & (weights == 1)], name, 0, bool(offset))  # spikes set no prior's scale
    y -= origin
    y[~observed] = 0.0
    input_origin = levels[:, 0] * (bool(offset) and centre_inputs)
    input_scale = _check_inputs(inputs, levels, np.diff(bounds), records, offset)
    settled = np.array([record.u_before is not None for record in records])
    levels = levels - input_origin[:, None]
    scales, past = (input_origin, origin, input_scale, scale), _periodic_past(inputs, bounds, settled)
    return Series(inputs, levels, y, observed, scored, bounds, settled, *scales, past, weights, mixing)


def _periodic_past(inputs: Array, bounds: Array, settled: Array) -> Array:
    """Inputs of a few sines, continued backwards where the past is unknown.

    A constant past implies a start-up transient. Sines say little else, so the lack of one would pass for proof of a
    short response, and the bands would be far too narrow.
    """
    found = {
        (index, e): tones
        for e in np.flatnonzero(~settled)
        for index, u in enumerate(inputs[:, bounds[e] : bounds[e + 1]])
        if (tones := find_tones(u))
    }
    lead = min(4 * bounds[-1] // len(settled), limits.RESPONSE_LENGTH) if found else 0
    past = np.zeros((len(inputs), len(settled), lead))
    for place, own in found.items():
        past[place] = own.at(np.arange(-lead, 0))
    return past


def check_delays(delays: Iterable[int | None], series: Series) -> None:
    for delay in delays:
        if delay is not None and delay >= series.longest - 1:
            raise DataError(
                f"nk={delay} leaves nothing of a record of {series.longest} samples. Lower it, or log more."
            )


def _check_output(y: Array, name: str, unknowns: int, centred: bool) -> tuple[float, float]:
    """The output's origin and scale."""
    if not len(y):
        raise DataError(f"The output {name!r} has no measured sample: it is all NaN. Check the column.")
    if len(y) < (needed := max(unknowns + 3, 5)):
        raise DataError(
            f"The output {name!r} has {len(y)} measured samples, and this model needs at least {needed}. "
            "Log more, or lower the orders."
        )
    if y.min() == y.max():
        raise DataError(
            f"The output {name!r} is {y[0]:g} throughout, so it shows no response. Check the sensor or the column."
        )
    origin, scale = (float(y.mean()), float(y.std())) if centred else (0.0, float(np.sqrt(y @ y / len(y))))
    _check_scale(scale, name)
    return origin, scale


def _check_scale(scale: float, name: str) -> None:
    if scale < 1 / limits.MAGNITUDE:
        raise DataError(f"{name!r} varies by less than {1 / limits.MAGNITUDE:g}. Give it in a smaller unit.")


def _check_inputs(inputs: Array, levels: Array, lengths: Array, records: list[Data], offset: Offset) -> Array:
    """Each input's scale. Experiments at different constant levels do show the gain, if they share an offset."""
    between = levels.var(axis=1) * (offset != "each")
    scales = np.sqrt(np.einsum("it,it->i", inputs, inputs) / lengths.sum() + between)
    for index, name in enumerate(records[0].input_names):
        if not inputs[index].any() and not between[index]:
            remedy = (
                "If it stepped to this value at the first sample, give its earlier value as u_before."
                if any(record.u_before is None for record in records)
                else "If it stepped at the first sample, u_before must be its earlier value."
            )
            raise DataError(
                f"The input {name!r} is constant ({levels[index, 0]:g}), so its effect cannot be seen. {remedy} "
                "Otherwise leave it out, or log a record in which it moves."
            )
        _check_scale(scales[index], name)
    return scales


def _known_noise(
    innovations: noise.Innovations, experiments: list[Data], scored: Array
) -> tuple[Array | None, Array | None]:
    """The weights, or the whitening matrix, with room made for the history."""
    given = getattr(innovations, "weights", getattr(innovations, "covariance", None))
    if given is None:
        return None, None
    own = own_samples(experiments)
    if len(given) != own.sum():
        raise DataError(
            f"The noise is given for {len(given)} samples, and the data have {own.sum()}. Give one for each."
        )
    if given.ndim == 1:
        weights = np.ones(len(own))
        weights[own] = given
        return weights, None
    if len(experiments) > 1 or len(own) > limits.COVARIANCE_SAMPLES:
        raise DataError(
            f"A full noise covariance serves one experiment of at most {limits.COVARIANCE_SAMPLES} samples, its "
            "history included. Use White(weights=...) or ARMA."
        )
    lower, failed = lapack.dpotrf(given[np.ix_(scored[own], scored[own])], lower=True)
    if failed:
        raise ValueError("The noise covariance is not positive definite. For a singular one, see bs.regression.blue.")
    mixing = np.zeros((len(own), len(own)))
    mixing[np.ix_(scored, scored)] = lapack.dtrtri(lower, lower=True)[0]
    return None, mixing
