"""What is wrong with single samples: intervals, spikes in the sensor, upsets in the process and changes of load.

A spike is added after the noise filter, an upset before it, and a change of load stays. Each is a signal of unknown
height, so a fit's `Precision` gives the odds of all three at any sample, and the likeliest there is taken.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from bayes_sysid.data.observations import robust_std
from bayes_sysid.data.sensor import Intervals, Sensor
from bayes_sysid.data.series import Series
from bayes_sysid.problems.transfer.survey.readings import WEAKEST, Sites
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.support import Array, Values

MOST_SHIFTS = 10  # more are better told as drift
_SLAB = 8.0  # the scale of an outlier's Cauchy distribution, in standard deviations of an ordinary sample
_FAINTEST = 0.01  # of the output's scale. A smaller event harms nothing, and may be the pilot's own error
_MOST_OUTLIERS = 0.2  # of the samples
_SHADOW = 3  # samples to either side that an event makes look odd too
_SHIFT_ODDS = 0.1  # that a record has one more change of load
_DOUBT = 20.0  # in log odds, where all readings are intervals: their stand-ins hold only near the present fit
_NOMINEES = 6  # times of a change of load that each clue puts up
_LASTING = 4  # upsets that are tried as changes of load, since only one is dropped again in a round
_WINDOW = 8  # innovations over which a small change of load shows
_OBVIOUS = 8.0  # robust standard deviations from the neighbours' median
_ENOUGH = 100_000  # samples, for a robust standard deviation
_SOON = 50  # samples after an input's jump, in which a sharp response may come
_USUALLY = 0.3  # of the jumps. Only half of those of a train of pulses go up
_USELESS = 300  # variance of a reading, over the noise's, past which a gap loses nothing and costs less
_ROUNDING = 1e-12  # of a variance, that is left of its difference from a nearly equal one
_FINEST = 1 / 30  # of a sensor's step: the least noise that its intervals can tell


@dataclass(frozen=True, eq=False)
class Faults:
    raw: Series  # with gaps where a reading says nothing
    lower: Array
    upper: Array
    values: Array  # the readings, with a stand-in for each interval and spike
    variances: Array  # of their own errors
    log_densities: Array
    spikes: Array
    weights: Array  # of the innovations: small at an upset
    sizes: Array  # of each spike or upset, in standard deviations
    shifts: tuple[int, ...] = ()
    is_sound: bool = False  # whether it is known to have no events

    @staticmethod
    def of(series: Series, intervals: Intervals, has_sites: bool, is_sound: bool) -> Faults:
        """From no model. Without `has_sites`, a closed interval counts as its reading and an open one as a gap."""
        lower, upper = series.y.copy(), series.y.copy()
        if has_sites:
            lower[series.observed], upper[series.observed] = intervals.lower, intervals.upper
        silent = np.zeros(len(series), bool)
        silent[series.observed] = (np.logical_and if has_sites else np.logical_or)(
            np.isinf(intervals.lower), np.isinf(intervals.upper)
        )
        lower[silent] = upper[silent] = 0.0
        raw = series.without(silent)
        raw = replace(raw, sensor=Sensor(0.0, _FINEST * intervals.step)) if has_sites and intervals.step else raw
        values, variances, zeros = Sites.first(lower, upper, series.output_scale)
        spikes = np.zeros(len(raw), bool) if is_sound else obvious_spikes(raw)
        values[spikes] = raw.medians[spikes]
        if spikes.any():  # they must not set the priors' scales
            ordinary = values[raw.scored]
            raw = replace(
                raw,
                output_scale=float(ordinary.std() if raw.output_origin else np.hypot(ordinary.std(), ordinary.mean())),
            )
            variances[spikes] = (10 * raw.output_scale) ** 2
        return Faults(
            raw, lower, upper, values, variances, zeros, spikes, np.ones(len(raw)), _OBVIOUS * spikes, (), is_sound
        )

    def window(self, rows: slice) -> Faults:
        arrays: Values = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return Faults(self.raw.window(rows.start, rows.stop), is_sound=self.is_sound, **arrays)

    @staticmethod
    def joined(raw: Series, parts: list[Faults]) -> Faults:
        """Of consecutive windows."""
        names = (name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray))
        starts = np.cumsum([0, *(len(part.raw) for part in parts)])
        shifts = tuple(int(start + time) for part, start in zip(parts, starts, strict=False) for time in part.shifts)
        arrays: Values = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return Faults(raw, shifts=shifts[:MOST_SHIFTS], **arrays)

    @property
    def intervals(self) -> Array:
        return (self.lower < self.upper) & self.raw.scored & ~self.spikes

    @property
    def outliers(self) -> Array:
        return self.spikes | (self.weights < 1)

    @cached_property
    def series(self) -> Series:
        """The Gaussian problem's, in which a fit can still judge every sample."""
        series = replace(self.raw, y=self.values, added=self.variances if self.variances.any() else None)
        if self.shifts:
            series = series.with_trend(_steps(series, np.array(self.shifts)))
        return series.weighted(self.weights)

    def final(self, std: float) -> Series:
        """With gaps for the readings that say next to nothing, under noise of this level."""
        useless = self.spikes | (self.variances > _USELESS * std**2) & np.isinf(self.upper - self.lower)
        variances = np.where(useless, 0.0, self.variances)
        series = replace(self.series, added=variances if variances.any() else None).without(useless)
        log_densities = np.where(useless & ~self.spikes, 0.0, self.log_densities)
        if count := np.count_nonzero(self.outliers):  # the prior of which samples they are, at its likeliest rate
            log_densities = log_densities + self.outliers * (np.log(count / self.raw.samples) - 1)
        return series.having(log_densities=log_densities, noise_std=std)

    def _predictions(self, trial: Trial) -> tuple[Array, Array]:
        """Of each sample's true output, from all the others."""
        misses, variances = trial.precision.of_samples()
        return self.values - misses[0], np.maximum(variances - self.variances, trial.std**2 / WEAKEST)

    def with_sites(self, trial: Trial) -> Faults:
        """After one round of expectation propagation."""
        at = self.intervals
        arrays = {name: getattr(self, name).copy() for name in ("values", "variances", "log_densities")}
        predictions = (each[at] for each in self._predictions(trial))
        sites = Sites(*(each[at] for each in arrays.values())).updated(self.lower[at], self.upper[at], *predictions)
        for array, own in zip(arrays.values(), sites, strict=True):
            array[at] = own
        return replace(self, **arrays)  # type: ignore[arg-type]

    def with_events(self, trial: Trial, is_coloured: bool, may_add: bool) -> Faults:
        """With the spikes and upsets that the fit bears out, and at most one change of load more and one fewer."""
        if self.is_sound:
            return self
        raw = self.raw
        means, variances = self._predictions(trial)
        heights = np.clip(means, self.lower, self.upper) - means
        as_spike = heights / np.sqrt(variances)
        pulses, spreads = trial.precision.of_innovations()
        as_upset = pulses[0] / np.sqrt(np.where(self.weights < 1, trial.std**2 * self.weights, spreads))
        was_upset = self.weights < 1
        floor = _FAINTEST * raw.output_scale
        spike_odds = np.where(np.abs(heights) > floor, _log_odds(as_spike, self.spikes, raw), -np.inf)
        may_be_upset = is_coloured & (np.abs(as_upset) * trial.std > floor) & ~self.spikes & ~self.intervals
        upset_odds = np.where(may_be_upset, _log_odds(as_upset, was_upset, raw), -np.inf)

        spikes = self.spikes & (spike_odds > 0)
        upsets = was_upset & (upset_odds > 0) & (upset_odds >= spike_odds)
        fresh = np.where(spikes | upsets, -np.inf, np.maximum(spike_odds, upset_odds))
        fresh[np.count_nonzero(self.outliers) > _MOST_OUTLIERS * raw.samples] = -np.inf
        fresh[(not may_add) & _after_steps(raw)] = -np.inf
        shifts = _borne_out(trial, self.shifts)
        time, odds = _likeliest_shift(trial) if len(shifts) < MOST_SHIFTS and may_add else (0, -np.inf)
        odds -= _DOUBT * self.intervals.mean()
        near = slice(max(time - _SHADOW, 0), time + _SHADOW + 1)
        if odds > max(fresh[near].max(), 0):
            shifts += (time,)
            fresh[near] = -np.inf
        seen = np.flatnonzero(raw.scored)
        is_first = fresh[seen] == scipy.ndimage.maximum_filter1d(fresh[seen], 2 * _SHADOW + 1)
        new = seen[is_first & (fresh[seen] > 0)]
        spikes[new] = spike_odds[new] >= upset_odds[new]
        upsets[new] = ~spikes[new]

        plain = Sites.first(self.lower, self.upper, raw.output_scale)
        slab = -np.log(np.pi * _SLAB * np.sqrt(variances) * (1 + (as_spike / _SLAB) ** 2))
        choices = [spikes, self.spikes]  # a reading that is let in again starts afresh
        return replace(
            self,
            values=np.select(choices, [means, plain.values], self.values),
            variances=np.select(choices, [WEAKEST * variances, plain.variances], self.variances),
            log_densities=np.select(choices, [slab, plain.log_masses], self.log_densities),
            spikes=spikes,
            weights=np.where(upsets, as_upset, 1.0) ** -2,
            sizes=np.select([spikes, upsets], [np.abs(as_spike), np.abs(as_upset)]),
            shifts=shifts,
        )

    def with_lasting_upsets(self) -> Faults:
        """With a change of load beside the largest upsets. Under drift the two look alike."""
        sizes = self.sizes * (self.weights < 1)
        times = np.flatnonzero((sizes > 0) & (sizes == scipy.ndimage.maximum_filter1d(sizes, 2 * _SHADOW + 1)))
        shifts = dict.fromkeys((*self.shifts, *times[np.argsort(-sizes[times])][:_LASTING].tolist()))
        return replace(self, shifts=tuple(shifts)[:MOST_SHIFTS])

    def has_same_events(self, other: Faults) -> bool:
        is_same = (self.spikes == other.spikes).all() and (self.outliers == other.outliers).all()
        return bool(is_same) and self.shifts == other.shifts


def obvious_spikes(series: Series) -> Array:
    """The samples that stand far from their neighbours, by the measure of the output's usual changes.

    That is finer than the measure of `spike_weights`, since a fit can later let a sample in again.
    """
    seen = series.y[series.observed][:_ENOUGH]
    usual = max(robust_std(np.diff(seen)), _FAINTEST * robust_std(seen - np.median(seen)))
    spikes = (np.abs(series.y - series.medians) > _OBVIOUS * usual) & (usual > 0) & series.scored
    return spikes & ~_responses(series, spikes) if spikes.any() else spikes


def _moves(series: Series) -> list[Array]:
    """For each input, when it jumps, if that is a rare event."""
    sizes = np.abs(np.diff(series.inputs, prepend=0))
    return [np.flatnonzero(own > _OBVIOUS * robust_std(own[:_ENOUGH])) for own in sizes]


def _after_steps(series: Series) -> Array:
    after = np.zeros(len(series) + _SOON, bool)
    for times in _moves(series):
        after[times[:, None] + np.arange(_SOON)] = True
    return after[: len(series)]


def _responses(series: Series, spikes: Array) -> Array:
    """The spikes that are the plant's own: they follow a lone pulse, or many of an input's jumps at the same lag."""
    own = np.zeros(len(series) + _SOON, bool)
    for times in _moves(series):
        later = times[:, None] + np.arange(_SOON)
        counts = np.append(spikes, np.zeros(_SOON, bool))[later].sum(axis=0)
        is_pulse = len(times) == 2 and times[1] - times[0] < _SHADOW
        own[later[:, counts >= max(_USUALLY * len(times), 1 if is_pulse else 2)]] = True
    return own[: len(series)]


def _log_odds(sizes: Array, known: Array, series: Series) -> Array:
    """Of an outlier at each sample, given how many there are elsewhere."""
    prior = (np.count_nonzero(known) - known + 0.5) / series.samples
    odds = sizes**2 / 2 + np.log(prior * np.sqrt(2 / np.pi) / (_SLAB * (1 + (sizes / _SLAB) ** 2)))
    return np.where(series.scored, np.nan_to_num(odds, nan=-np.inf), -np.inf)


def _steps(series: Series, times: Array) -> Array:
    """(times, samples): one higher from each time to the end of its experiment, with a mean of zero."""
    ends = series.bounds[np.searchsorted(series.bounds, times, side="right")]
    samples = np.arange(len(series))
    steps = (samples >= times[:, None]) & (samples < ends[:, None])
    return steps - steps.mean(axis=1, keepdims=True)


def _likeliest_shift(trial: Trial) -> tuple[int, float]:
    """The time of a change of load, and its log odds. Only the times that the innovations point to are tried."""
    series = trial.series
    seen = np.flatnonzero(series.scored)
    errors = trial.innovations[seen]
    later = np.cumsum(errors[::-1])[::-1]
    clues = errors, later - np.append(later[_WINDOW:], np.zeros(min(_WINDOW, len(later)))), later
    places = np.concatenate([np.argsort(-np.abs(clue))[:_NOMINEES] for clue in clues])
    places = np.unique(places[:, None] + [-1, 0, 1])
    times = seen[places[(places >= _WINDOW) & (places < len(seen) - _SHADOW)]]  # at the ends it is a spike, or the past
    if not times.size:
        return 0, -np.inf
    odds = _shift_odds(trial, times, is_fitted=False)
    return int(times[odds.argmax()]), float(odds.max())


def _borne_out(trial: Trial, shifts: tuple[int, ...]) -> tuple[int, ...]:
    """Without the least likely, if it is improbable. Two that stand in for each other would both seem so."""
    if not shifts or (odds := _shift_odds(trial, np.array(shifts), is_fitted=True)).min() > 0:
        return shifts
    return tuple(np.delete(shifts, odds.argmin()).tolist())


def _shift_odds(trial: Trial, times: Array, is_fitted: bool) -> Array:
    """In logs, for each time. For a step that is fitted already, the estimate's variance includes the prior's."""
    series = trial.series
    prior = series.output_scale**2
    (heights,), variances = trial.precision.of_signals(_steps(series, times))
    variances = np.maximum(variances - is_fitted * prior, _ROUNDING * prior)
    evidence = (heights**2 / variances * prior / (prior + variances) - np.log1p(prior / variances)) / 2
    odds = evidence + np.log(_SHIFT_ODDS / series.samples)
    return np.where(np.abs(heights) < _FAINTEST * series.output_scale, -np.inf, odds)
