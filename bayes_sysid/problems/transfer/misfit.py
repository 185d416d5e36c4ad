"""Whether what a fit leaves is noise, or the error of a model that cannot follow the plant.

A rich noise model takes a smooth misfit for a slow disturbance, and then fits G where the input has no power. The
evidence approves, and the simulation is ruined. So an error counts as a misfit if curves explain much of it, or if a
fit under white noise leaves far less of it than chance would.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft

from bayes_sysid.data.findings import BRIEF, Misfit, Predictor
from bayes_sysid.data.series import Series
from bayes_sysid.lti.polynomials import TINY
from bayes_sysid.problems.transfer import bends
from bayes_sysid.problems.transfer.colours import WHITE, Flags, ranked
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.support import Array, Note

_DROWNING = 30.0  # the whole record then shows only a response that is this many times the output's size
_SMOOTH = 2.5  # the error's size over its innovations'. Below it, white noise would change little
_BENT = 0.25  # of the error's size, from which curves are taken to be its cause
_ALIKE = 0.8  # a ratio of two sizes that makes no difference
_BY_CHANCE = 1.5  # in log size, that a fit may take of an error with one degree of freedom
_FOR_A_RAMP = 2.0  # the factor by which an integrator must lower the error
_FEWEST = 25  # independent samples that a misfit is taken to leave, so that the prior does not take over
_NARROWINGS = 2  # of the white noise, from above. From below, a flexible model would pass through the misfit
_BINS = 20  # over which the error's spectrum is averaged, since the fit has emptied the input's own


class Fit(Protocol):
    @property
    def series(self) -> Series: ...

    @property
    def std(self) -> float: ...

    @property
    def disturbances(self) -> Array: ...

    @property
    def simulation_errors(self) -> Array: ...


def _errors(fit: Fit) -> Array:
    """Of its simulation once the transient is over, about each experiment's mean, since a level says nothing of G."""
    series = fit.series
    late = series.scored & (series.age * BRIEF >= series.along_time(np.diff(series.bounds)))
    parts = (fit.simulation_errors[span][late[span]] for span in series.spans)
    return np.concatenate([np.zeros(1), *(part - part.mean() for part in parts if part.size)])


def _size(fit: Fit) -> float:
    return float(np.sqrt(np.mean(_errors(fit) ** 2)))


def is_smooth(fit: Fit) -> bool:
    """Whether the simulation's error is far larger than the noise model's innovations."""
    return _size(fit) > _SMOOTH * fit.std


def _spectrum(signal: Array) -> Array:
    return np.abs(fft.dct(signal - signal.mean())) ** 2 + TINY


def _width(fit: Fit) -> float:
    """Of white noise that leaves G as uncertain as this error: its spectrum, averaged over the simulation's."""
    series = fit.series
    errors = _spectrum(fit.disturbances[series.scored])
    simulated = _spectrum((series.y - fit.disturbances)[series.scored])
    ratio = np.convolve(errors, np.ones(_BINS) / _BINS, "same") @ simulated / (errors.mean() * simulated.sum())
    return _size(fit) * float(np.sqrt(np.clip(ratio, 1, max(series.samples / _FEWEST, 1))))


class Verdict(NamedTuple):
    misfit: Misfit
    predictor: Predictor
    integrators: Flags  # the choice that simulates well

    def on(self, series: Series) -> Series:
        text = (
            f"What the model leaves of {series.name!r} is its own error rather than noise: the plant is not linear, or "
            "is of a higher order. So the model is fitted to simulate well, and its bands are widened for that error."
        )
        noted = series.having(notes=[*series.findings.notes, Note("misfit", text)])
        return _with(noted, self.misfit, self.predictor)


@dataclass(frozen=True)
class Check:
    """Of a fit under a rich noise model, against others under white noise."""

    raw: Series  # before any input is summed
    choices: Sequence[Flags]  # of its integrators, since white noise may prefer others
    search: Callable[[Series, Flags], Fit]  # from no earlier fit

    def by_curves(self, rich: Trial) -> Verdict | None:
        is_controlled = self.raw.closed_loop or self.raw.findings.controlled
        if is_controlled or not is_smooth(rich) or (curves := bends.share(rich, _size(rich))) < _BENT:
            return None
        hidden = max(curves, 1.0)  # a flexible fit may have passed through most of the misfit
        return self._if_below(hidden * _size(rich) / _ALIKE, hidden * _width(rich))

    def by_simulation(self, rich: Fit) -> Verdict | None:
        if self.raw.findings.probabilities.get("feedback", 0.0) > 0.5 or not is_smooth(rich):
            return None  # under feedback, a biased model is the better simulator
        powers = _spectrum(_errors(rich))
        freedom = powers.sum() ** 2 / (powers @ powers)  # a random walk has two or three
        return self._if_below(_size(rich) * min(np.exp(-_BY_CHANCE / np.sqrt(freedom)), _ALIKE), _width(rich))

    def __call__(self, rich: Trial) -> Verdict | None:
        return self.by_curves(rich) or self.by_simulation(rich)

    def _under(self, width: float, flags: Flags) -> Fit:
        return self.search(_with(self.raw, Misfit(width), None), flags)

    def _if_below(self, size: float, width: float) -> Verdict | None:
        fits = {flags: self._under(width, flags) for flags in self.choices}
        # An integrator brings a ramp, which fits a little of any misfit and then runs away.
        flags = min(fits, key=lambda own: _size(fits[own]) * _FOR_A_RAMP ** any(own))
        fit = fits[flags]
        for _ in range(_NARROWINGS):
            if _width(fit) < _ALIKE * fit.std:
                fit = self._under(_width(fit), flags)
        if not _size(fit) < size:
            return None
        return Verdict(*_described(self.raw.of_noise(fit.disturbances), fit.std), flags)


def uninformative(series: Series) -> Series:
    """Under white noise so wide that the posterior of G is its prior."""
    width = _DROWNING * series.output_scale * np.sqrt(series.samples)
    return _with(series, *_described(series.of_noise(series.y), width))


def _described(errors: Series, width: float) -> tuple[Misfit, Predictor]:
    colour, fit = next(iter(ranked(errors).items()))
    white = fit.problem.changed(series=replace(errors, weights=None), std=width, **WHITE._asdict())
    return Misfit(width, fit.log_mass + colour.log_prior - white.evaluate({})[0]), fit.predictor


def _with(series: Series, misfit: Misfit, predictor: Predictor | None) -> Series:
    """An upset has no weight of its own here: under white noise it is no single sample, and it may be the misfit's."""
    return replace(series, weights=None).having(misfit=misfit, predictor=series.findings.predictor or predictor)
