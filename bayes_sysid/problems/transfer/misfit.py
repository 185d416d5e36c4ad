"""Whether what a fit leaves is noise, or the error of a model that cannot follow the plant.

A rich noise model takes a smooth misfit for a slow disturbance, and then fits G where the input has no power. The
evidence approves, and the simulation is ruined. So simulations of held-out samples decide.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft

from bayes_sysid.data.findings import Misfit
from bayes_sysid.data.series import Series
from bayes_sysid.problems.transfer.colours import WHITE, Colour, ranked
from bayes_sysid.problems.transfer.problem import TransferProblem
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.support import Array, Note

_BETTER = 0.75  # of the squared error. Under real drift both simulations miss mostly the drift, and so come closer
_FOLDS = 5  # the first is never held out, since it alone tells the initial state
_FEWEST = 40  # independent samples that a misfit is taken to leave, so that the prior does not take over


def _squared_error(series: Series, errors: Array, samples: Array) -> float:
    """About each experiment's own mean, since a level says nothing of G."""
    parts = (errors[span][samples[span]] for span in series.spans)
    return sum(float(part.var()) * len(part) for part in parts if len(part))


def _held_out(trial: Trial) -> float:
    series = trial.series
    folds = series.age * _FOLDS // series.along_time(np.diff(series.bounds))
    total = 0.0
    for hidden in (folds == fold for fold in range(1, _FOLDS)):
        rest = trial.on(series.without(hidden), follow=not trial.problem.is_linear)
        total += _squared_error(series, series.y * hidden + rest.disturbances, hidden & series.scored)
    return total


def _redundancy(white: Trial) -> float:
    """How many samples count as one: the error's spectrum over its mean, averaged over the simulation's spectrum."""
    series = white.series
    parts = np.array([white.disturbances, series.y - white.disturbances])[:, series.scored]
    errors, simulated = np.abs(fft.dct(parts - parts.mean(axis=1, keepdims=True))) ** 2
    smooth = np.convolve(errors, np.ones(_FOLDS * 4) / (_FOLDS * 4), "same")  # the fit has emptied the input's own bins
    ratio = smooth @ simulated / (errors.mean() * simulated.sum())
    return float(np.clip(np.nan_to_num(ratio), 1, max(series.samples / _FEWEST, 1)))


def check(rich: Trial, search: Callable[[TransferProblem], Trial]) -> Misfit | None:
    """`search` finds the peak of a problem from no earlier one."""
    series = rich.series
    if Colour.of(rich.problem.structure) == WHITE or series.findings.probabilities.get("feedback", 0.0) > 0.5:
        return None  # under feedback, a biased model is the better simulator
    white = search(rich.problem.changed(**WHITE._asdict()))
    own, rival = (_squared_error(series, each.disturbances, series.scored) for each in (rich, white))
    if not rival < _BETTER * own:
        return None
    width = white.std * np.sqrt(_redundancy(white))
    widened = search(white.problem.changed(std=width))
    if not _held_out(widened) < _BETTER * _held_out(rich):
        return None
    colour, fit = next(iter(ranked(widened).items()))
    as_white = fit.problem.changed(std=width, **WHITE._asdict()).evaluate({})[0]
    at = fit.problem.arguments(fit.values)
    return Misfit(width, at.c, at.d, at.std, fit.log_mass + colour.log_prior - as_white)


def noted(series: Series, misfit: Misfit) -> Series:
    text = (
        f"What the model leaves of {series.name!r} is its own error rather than noise: the plant is not linear, or is "
        "of a higher order. So the model is fitted to simulate well, and its bands are widened for that error."
    )
    return series.having(misfit=misfit, notes=[*series.findings.notes, Note("misfit", text)])
