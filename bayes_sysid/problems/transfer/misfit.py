"""Whether what a fit leaves is noise, or the error of a model that cannot follow the plant.

A rich noise model takes a smooth misfit for a slow disturbance, and then fits G where the input has no power. The
evidence approves, and the simulation is ruined. So an error counts as a misfit if curves explain much of it, or else if
a fit under white noise simulates held-out samples far better.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from bayes_sysid.data.findings import Misfit, Predictor
from bayes_sysid.data.series import Series
from bayes_sysid.problems.transfer import bends
from bayes_sysid.problems.transfer.colours import WHITE, Colour, Flags, integrating, ranked
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.support import Array, Note

type Search = Callable[[TransferProblem], Trial]

_DROWNING = 30.0  # the whole record then shows only a response that is this many times the output's size
_BETTER = 0.8  # of the error's size. Under real drift both simulations miss mostly the drift, and so come closer
_FOR_A_RAMP = 2.0  # the factor by which an integrator must lower the error
_SMOOTH = 10.0  # the error's size over its innovations', from which it may well be a misfit
_ROUGH = 4.0  # below which it is noise
_COLOURED = 2.5  # the same, where a curve shows it to be a misfit. Below, white noise would change little
_BENT = 0.25  # of the error's size, from which curves are taken to be its cause
_FOLDS = 5  # the first is never scored, since it alone tells the initial state
_FEWEST = 25  # independent samples that a misfit is taken to leave, so that the prior does not take over
_NARROWINGS = 2  # of the white noise, from above. From below, a flexible model would pass through the misfit
_BINS = 20  # over which the error's spectrum is averaged, since the fit has emptied the input's own


def _folds(series: Series) -> Array:
    return series.age * _FOLDS // series.along_time(np.diff(series.bounds))


def _centred(series: Series, errors: Array, known: Array) -> Array:
    """About each experiment's mean over the known samples, since a level says nothing of G."""
    return errors - series.along_time(
        np.array([errors[span][known[span]].sum() / max(known[span].sum(), 1) for span in series.spans])
    )


def size_of(series: Series, errors: Array) -> float:
    """The root mean square of a simulation's errors."""
    late = series.scored & (_folds(series) > 0)
    return float(np.sqrt(np.mean(_centred(series, errors, late)[late] ** 2)))


def is_smooth(trial: Trial) -> bool:
    """Whether the simulation's error is far larger than the noise model's innovations."""
    return size_of(trial.series, trial.simulation_errors) > _ROUGH * trial.std


def _held_out(trial: Trial) -> float:
    """The same, with each fold simulated from the others."""
    series = trial.series
    folds = _folds(series)
    errors = np.zeros(len(series))
    for hidden in (folds == fold for fold in range(1, _FOLDS)):
        rest = trial.on(series.without(hidden), follow=not trial.problem.is_linear)
        known = series.scored & ~hidden & (folds > 0)
        errors += hidden * _centred(series, series.y * hidden + rest.simulation_errors, known)
    return float(np.sqrt(np.mean(errors[series.scored & (folds > 0)] ** 2)))


def _redundancy(white: Trial) -> float:
    """How many samples count as one: the error's spectrum over its mean, averaged over the simulation's spectrum."""
    series = white.series
    parts = np.array([white.disturbances, white.simulation])[:, series.scored]
    errors, simulated = np.abs(fft.dct(parts - parts.mean(axis=1, keepdims=True))) ** 2
    smooth = np.convolve(errors, np.ones(_BINS) / _BINS, "same")
    ratio = smooth @ simulated / (errors.mean() * simulated.sum())
    return float(np.clip(np.nan_to_num(ratio), 1, max(series.samples / _FEWEST, 1)))


class Verdict(NamedTuple):
    misfit: Misfit
    predictor: Predictor
    integrators: Flags  # the choice that simulates well
    is_bent: bool  # whether every linear model has this misfit

    def on(self, series: Series) -> Series:
        text = (
            f"What the model leaves of {series.name!r} is its own error rather than noise: the plant is not linear, or "
            "is of a higher order. So the model is fitted to simulate well, and its bands are widened for that error."
        )
        noted = series.having(notes=[*series.findings.notes, Note("misfit", text)])
        return _with(noted, self.misfit, self.predictor)


def check(rich: Trial, search: Search, raw: Series, choices: Sequence[Flags]) -> Verdict | None:
    """`search` finds the peak of a problem from no earlier one. White noise may prefer other `choices` of the
    integrators of the `raw` series."""
    series = rich.series
    if series.findings.probabilities.get("feedback", 0.0) > 0.5:
        return None  # under feedback, a biased model is the better simulator
    own = size_of(series, rich.simulation_errors)
    curves = bends.share(rich, own) if own > _COLOURED * rich.std else 0.0
    is_bent = curves >= _BENT
    if not (is_bent or (own > _ROUGH * rich.std and Colour.of(rich.problem.structure) != WHITE)):
        return None
    start = own * max(curves, 1.0)  # a flexible fit may have passed through most of the misfit
    white = rich.problem.changed(**WHITE._asdict())
    widened, flags = _narrowed(white, search, raw, choices, start * np.sqrt(_redundancy(rich)))
    size = size_of(series, widened.simulation_errors)
    needed = min(own / rich.std / _SMOOTH, _BETTER)
    if is_bent:
        is_misfit = size < start / _BETTER
    else:
        is_misfit = size < needed * own and size * _held_out(widened) < needed**2 * own * _held_out(rich)
    if not is_misfit:
        return None
    errors = widened.series.of_noise(widened.disturbances)
    return Verdict(*_described(errors, widened.std, size), flags, is_bent)


def _narrowed(
    white: TransferProblem, search: Search, raw: Series, choices: Sequence[Flags], width: float
) -> tuple[Trial, Flags]:
    """The fit under white noise as wide as its own error calls for, with its integrators."""

    def under(width: float, flags: Flags) -> Trial:
        return search(integrating(white, raw.having(misfit=Misfit(width)), flags))

    trials = {flags: under(width, flags) for flags in choices}
    # An integrator brings a ramp, which fits a little of any misfit and then runs away.
    flags = min(choices, key=lambda own: size_of(raw, trials[own].simulation_errors) * _FOR_A_RAMP ** any(own))
    trial = trials[flags]
    for _ in range(_NARROWINGS):
        following = size_of(raw, trial.simulation_errors) * np.sqrt(_redundancy(trial))
        if following > _BETTER * trial.std:
            break
        trial = under(following, flags)
    return trial, flags


def uninformative(series: Series) -> Series:
    """Under white noise so wide that the posterior of G is its prior."""
    width = _DROWNING * series.output_scale * np.sqrt(series.samples)
    return _with(series, *_described(series.of_noise(series.y), width, series.output_scale))


def _described(errors: Series, width: float, size: float) -> tuple[Misfit, Predictor]:
    colour, fit = next(iter(ranked(errors).items()))
    as_white = fit.problem.changed(std=width, **WHITE._asdict()).evaluate({})[0]
    return Misfit(width, size, fit.log_mass + colour.log_prior - as_white), fit.predictor


def _with(series: Series, misfit: Misfit, predictor: Predictor) -> Series:
    return series.having(misfit=misfit, predictor=series.findings.predictor or predictor)
