"""What the data hold against a fitted model, in plain words and with the call that mends it."""

from collections.abc import Callable, Sequence

import numpy as np

from bayes_sysid.data.channels import Channels
from bayes_sysid.data.series import Series
from bayes_sysid.data.tones import find_tones
from bayes_sysid.inference.delays import delay_prior
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.solvers import residuals
from bayes_sysid.support import limits
from bayes_sysid.support.types import Array

OR_IDENTIFY = ", or use bs.identify(data)"
_NEAR = 20  # lags that are tested together


def on_residuals(
    errors: Array,
    series: Series,
    name: str,
    channels: Channels,
    delays: Sequence[int],
    coloured: bool,
    heavy: bool,
    richer: str = "Raise the orders of the noise model",
) -> list[str]:
    """`errors` are the innovations, NaN where not scored. `coloured` and `heavy` say what the noise model allows."""
    notes = []
    if not heavy and residuals.outlying(errors) > 0.25:
        notes.append(
            f"A few samples of {name!r} lie far from the model and dominate the fit. "
            "Discount them with noise=bs.noise.StudentT()."
        )
    errors = residuals.clipped(errors)
    own = residuals.whiteness(errors)
    if not_white := own.exceeds(*residuals.FAR_FROM_WHITE):
        remedy = richer if coloured else "Add noise=bs.noise.ARMA(2, 1)"
        notes.append(
            f"The residuals of {name!r} are far from white (correlation {np.abs(own.values).max():.2f}), "
            f"so the bands are too narrow. {remedy}{OR_IDENTIFY}."
        )
    for u, source, delay in zip(series.absolute_inputs(), channels.inputs, delays, strict=True):
        tests = residuals.InputTests(errors, u)
        if (not_white or not coloured or delay == 0) and tests.feedback.exceeds():
            notes.append(
                f"{source!r} reacts to earlier disturbances of {name!r}: the record looks logged under feedback, which "
                "biases this model. Model the noise and rule out lag 0, as in bs.ARMAX(na=2, nb=2, nc=2, nk=1)."
            )
        elif (lag := tests.strongest_lag()) and lag >= _NEAR:
            notes.append(
                f"The residuals of {name!r} follow {source!r} {lag} samples later, which this model does not reach. "
                f"If that is its dead time, give nk={lag} or a little less. If it is an echo, raise nb."
            )
        elif not not_white and (test := tests.past(_NEAR)).exceeds():
            notes.append(
                f"The residuals of {name!r} still follow {source!r}, so part of the response is missed. "
                f"Raise the orders or try another delay{OR_IDENTIFY}.{residuals.UNLESS_CONTROLLED * test.is_instant}"
            )
    return notes


def on_delays(delays: Sequence[int], given: Sequence[int | None], series: Series, channels: Channels) -> list[str]:
    last = len(delay_prior(series)) - 1
    return [
        f"The delay of {source!r} lies at the end of the range that is searched, {last} samples, and may be longer. "
        "Give it as nk, or use data.resample."
        for source, delay, own in zip(channels.inputs, delays, given, strict=True)
        if own is None and delay >= 0.97 * last > 3
    ]


def on_inputs(series: Series, channels: Channels) -> list[str]:
    sines = [
        f"{source!r} is one sine, so the data show the response at its frequency alone. Everything else, the gain too, "
        "rests on the prior and the orders. Log a record with steps or several sines."
        for u, source in zip(series.inputs, channels.inputs, strict=True)
        if (tones := find_tones(u)) and len(tones.frequencies) == 1
    ]
    return sines + _on_collinearity(series, channels)


def _on_collinearity(series: Series, channels: Channels) -> list[str]:
    if len(series.inputs) < 2:
        return []
    inputs = series.absolute_inputs()
    if series.settled.any():  # a step at the first sample is a movement too
        inputs = np.hstack([inputs, series.levels[:, series.settled]])
    correlation = np.nan_to_num(np.corrcoef(inputs))
    inflation = np.diag(np.linalg.inv(correlation + 1e-9 * np.eye(len(inputs))))
    together = [
        name
        for name, value, own in zip(channels.inputs, inflation, correlation.diagonal(), strict=True)
        if own and value > 50
    ]
    if len(together) < 2:
        return []
    return [
        f"The inputs {together} move together, so the data show their joint effect but hardly each one's. Move them "
        f"apart in the experiment, or keep one of them, as in bs.read(..., inputs={together[0]!r})."
    ]


def on_settling(system: Ensemble, series: Series, name: str) -> list[str]:
    """For the one system of `system`, a response that outlasts the record."""
    radius, length = float(system.radius()[0]), min(series.longest, limits.RESPONSE_LENGTH)
    if not len(series.inputs) or (system.reach() < length and radius < 1e-3 ** (1 / length)):
        return []
    if radius > 1 + 3 / length:
        return [f"The model of {name!r} is unstable: its gain and its step response describe no steady state."]
    response = np.abs(system.impulse(2 * length)[0] * series.input_scale[:, None]).sum(axis=(0, 1))
    if radius < 1 and not response[length:].sum() > 0.1 * response[:length].sum():
        return []
    return [
        f"The response of {name!r} has not died out by the end of the record, so its gain is an extrapolation. Log for "
        "longer. If the plant integrates, the early step response still holds, and its slope is the gain of a fit to "
        "bs.Data(u=u[1:], y=np.diff(y)) with noise=bs.noise.ARMA(nc=1)."
    ]


def on_truncation(response: Array, covariance_root: Callable[[], Array], areas: Array, name: str) -> list[str]:
    """For FIR coefficients with this root of their covariance, a last stretch that is clearly not zero."""
    last = slice(-max(len(response) // 10, 1), None)
    if (size := np.sqrt(np.mean(response[last] ** 2))) < 0.03 * np.abs(response).max():
        return []
    spread = np.sqrt(((root := covariance_root())[last] ** 2).sum(axis=1).mean())
    tail_area, tail_spread = abs(areas[last] @ response[last]), np.linalg.norm(areas[last] @ root[last])
    if not (size > 2.5 * spread or tail_area > 4 * tail_spread):
        return []
    return [
        f"The response of {name!r} has not died out at its last coefficient, so it is cut short. "
        "Raise nb, leave it out if you gave it, or use a model with poles, such as bs.OE."
    ]
