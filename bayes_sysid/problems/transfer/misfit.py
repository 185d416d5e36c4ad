"""Whether what a fit leaves is noise, or the error of a model that cannot follow the plant.

A rich noise model takes a smooth misfit for a slow disturbance, and then fits G where the input has no power. The
evidence approves, and the simulation is ruined. So simulations of held-out samples decide.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft

from bayes_sysid.data.findings import Misfit
from bayes_sysid.data.series import Series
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
_FOLDS = 5  # the first is never scored, since it alone tells the initial state
_FEWEST = 40  # independent samples that a misfit is taken to leave, so that the prior does not take over
_NARROWINGS = 3  # of the white noise, from above. From below, a flexible model would pass through the misfit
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
    parts = np.array([white.disturbances, series.y - white.disturbances])[:, series.scored]
    errors, simulated = np.abs(fft.dct(parts - parts.mean(axis=1, keepdims=True))) ** 2
    smooth = np.convolve(errors, np.ones(_BINS) / _BINS, "same")
    ratio = smooth @ simulated / (errors.mean() * simulated.sum())
    return float(np.clip(np.nan_to_num(ratio), 1, max(series.samples / _FEWEST, 1)))


class Verdict(NamedTuple):
    series: Series  # with its misfit
    integrators: list[Flags]  # the choice that simulates well


def check(rich: Trial, search: Search, raw: Series, choices: Sequence[Flags]) -> Verdict | None:
    """`search` finds the peak of a problem from no earlier one. White noise may prefer other `choices` of the
    integrators of the `raw` series."""
    series = rich.series
    if Colour.of(rich.problem.structure) == WHITE or series.findings.probabilities.get("feedback", 0.0) > 0.5:
        return None  # under feedback, a biased model is the better simulator
    if not is_smooth(rich):
        return None
    own = size_of(series, rich.simulation_errors)
    needed = min(own / rich.std / _SMOOTH, _BETTER)
    white = rich.problem.changed(**WHITE._asdict())
    width = own * np.sqrt(_redundancy(rich))
    for remaining in range(_NARROWINGS, 0, -1):
        trials = {flags: search(integrating(white, raw.having(misfit=Misfit(width)), flags)) for flags in choices}
        sizes = {flags: size_of(series, trial.simulation_errors) for flags, trial in trials.items()}
        # An integrator brings a ramp, which fits a little of any misfit and then runs away.
        flags = min(choices, key=lambda own: sizes[own] * _FOR_A_RAMP ** any(own))
        choices = [flags]
        widened = trials[flags]
        size = sizes[flags]
        following = size * np.sqrt(_redundancy(widened)) if size < own / _BETTER else width / _SMOOTH
        if remaining == 1 or following > _BETTER * width:
            break
        width = following
    if not (size < needed * own and size * _held_out(widened) < needed**2 * own * _held_out(rich)):
        return None
    text = (
        f"What the model leaves of {series.name!r} is its own error rather than noise: the plant is not linear, or is "
        "of a higher order. So the model is fitted to simulate well, and its bands are widened for that error."
    )
    found = _under(raw, widened.series.of_noise(widened.disturbances), width, size)
    return Verdict(found.having(notes=[*raw.findings.notes, Note("misfit", text)]), list(choices))


def uninformative(series: Series) -> Series:
    """Under white noise so wide that the posterior of G is its prior."""
    width = _DROWNING * series.output_scale * np.sqrt(series.samples)
    return _under(series, series.of_noise(series.y), width, series.output_scale)


def _under(series: Series, errors: Series, width: float, size: float) -> Series:
    colour, fit = next(iter(ranked(errors).items()))
    as_white = fit.problem.changed(std=width, **WHITE._asdict()).evaluate({})[0]
    misfit = Misfit(width, size, fit.log_mass + colour.log_prior - as_white)
    return series.having(misfit=misfit, predictor=series.findings.predictor or fit.predictor)
