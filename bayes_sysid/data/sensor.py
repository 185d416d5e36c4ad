"""What a sensor's readings say of the true output: a value, an interval or nothing. No model of the plant is used."""

from typing import NamedTuple

import numpy as np
import scipy

from bayes_sysid.support import Array, Note

_REPEATS = 0.02  # the share of equal successive readings that a sensor's step explains better than chance
_COARSE = 0.5  # with fewer, the noise spans a step, and rounding is only a little more white noise
_TREADS = 4  # a staircase rests at least this often, rises by few steps at a time, and spans enough of them
_RISE = 2.5
_SPAN = 8
_OFF_GRID = 0.15  # in steps, which are themselves rounded in a file
_CHANGES = 8  # fewer show no pattern in time
_LEVELS = 20  # a signal of fewer values may be the exact response to an input of a few
_PILE = 4  # how many times as often as its neighbour a limit is read
_CHORDS = 0.3  # of the sloping stretches between clear corners. The others hide a faint one
_SELDOM = 0.2  # of the time, at most, a sensor has failed
_OUTLASTS = 2  # times any other value, for which a limit that is reached only once is read. Else it may be a hold
_LASTS = 5  # samples, of which spikes are taken to fill less than half
_NEXT_STEP = 1.5  # of the step below a value, within which one above is only its neighbour on a grid
_ABRUPT = 2  # samples on the value before a limit. A signal that settles lingers there for longer
_BEYOND_CHANCE = 5  # how many times as many repeats as a fine sensor's step would give
_EDGE = 1.25  # a tenth of the changes lie within this factor of a dead band, since they were stored on crossing it
_ROUNDING = 1e-9  # of the range: a smaller difference is the arithmetic's


class Sensor(NamedTuple):
    resolution: float = 0.0  # the step between its readings, if they often repeat
    rounding: float = 0.0
    """The standard deviation of its rounding, if the output is a staircase of its steps. A quiet staircase can be
    fitted exactly, which would pass for a record without noise."""


def _step(changes: Array) -> tuple[float, bool]:
    """The smallest usual change, and whether the others are a few times that."""
    step = float(np.quantile(changes, 0.1))
    moves = changes / step
    return step, bool(np.quantile(np.abs(moves - moves.round()), 0.9) < _OFF_GRID and np.median(moves) < _RISE)


def sensor_of(readings: Array) -> Sensor:
    steps = np.abs(np.diff(readings))
    if not _REPEATS < np.count_nonzero(steps == 0) / max(len(steps), 1) < 1:
        return Sensor()
    resolution, is_on_grid = _step(steps[steps > 0])
    treads = np.count_nonzero((steps[:-1] > 0) & (steps[1:] == 0))
    is_staircase = is_on_grid and treads >= _TREADS and np.ptp(readings) > _SPAN * resolution
    return Sensor(resolution, resolution / np.sqrt(12) if is_staircase else 0.0)


def _are_chords(readings: Array, corners: Array, digit: float) -> bool:
    """Whether the readings between these corners lie on straight lines. Those of a quiet plant curve gently."""
    misses = np.abs(readings - np.interp(np.arange(len(readings)), corners, readings[corners]))
    slopes = (np.abs(np.diff(readings[corners])) > _SPAN * digit) & (np.diff(corners) > 2)
    are_straight = np.maximum.reduceat(misses, corners)[:-1][slopes] < 1.1 * digit
    return bool(are_straight.sum() > max(_CHORDS * len(are_straight), _CHANGES))


def _recur(readings: Array) -> bool:
    """Whether they keep returning to a few values, as an exact response to an input of a few does."""
    fresh = readings[np.diff(readings, prepend=np.inf) != 0]
    return len(np.unique(fresh)) < min(_LEVELS, max(len(fresh) // 2, _PILE))


def _without_spikes(readings: Array, medians: Array) -> Array:
    """Those up to the highest that lasts, unless the next above is only the next step of a coarse sensor."""
    top = medians.max()
    above = readings[readings > top].min(initial=np.inf) - top
    below = top - readings[readings < top].max(initial=-np.inf)
    return readings[readings <= top] if above > _NEXT_STEP * below else readings


class Intervals:
    """Bounds on the true value behind each reading. They are equal if it is exact, and infinite if it says nothing."""

    def __init__(self, readings: Array, origin: float, name: str, is_sound: bool = False) -> None:
        """`readings` have no NaN, and are less `origin`. Those of a sensor that `is_sound` are all exact."""
        self.lower = readings.copy()
        self.upper = readings.copy()
        self.step = 0.0  # of a sensor that rounds
        self.notes: list[Note] = []
        self._readings = readings
        self._origin = origin
        self._name = name
        self._tiny = _ROUNDING * np.ptp(readings)
        if is_sound or not self._tiny:
            return
        fresh = self._find_period()
        fresh = fresh[~self._find_dropouts(fresh)]
        free = fresh[~self._find_limits(fresh)]
        if len(free) > 2:
            self._find_steps(free) or self._find_holds(free) or self._find_lines(free)

    def _note(self, kind: str, count: int, text: str) -> None:
        self.notes.append(Note(kind, f"{count} of the {len(self.lower)} values of {self._name!r} {text}"))

    def _widen(self, samples: Array, below: float, above: float) -> None:
        self.lower[samples] -= below
        self.upper[samples] += above

    def _find_period(self) -> Array:
        """An analyser reports on a clock of its own. Returns the samples that may be fresh."""
        every = np.arange(len(self._readings))
        changes = 1 + np.flatnonzero(np.abs(np.diff(self._readings)) > 0)
        period = np.gcd.reduce(np.diff(changes)) if len(changes) > _CHANGES else 1
        if period == 1 or _recur(self._readings):
            return every
        is_fresh = every % period == changes[0] % period
        self._widen(every[~is_fresh], np.inf, np.inf)
        self._note("held", int((~is_fresh).sum()), f"repeat a reading that is taken every {period} samples.")
        return every[is_fresh]

    def _find_dropouts(self, samples: Array) -> Array:
        """A failing sensor reads one value, such as zero, far from all the others. Returns which samples do."""
        readings = self._readings[samples]
        failed = np.zeros(len(samples), bool)
        for value in (readings.min(), readings.max()):
            others = readings[~(own := readings == value)]
            is_far = others.size and np.abs(others - value).min() > np.ptp(others)
            if is_far and _PILE <= own.sum() < _SELDOM * len(samples) and len(np.unique(others)) >= _LEVELS:
                failed |= own
                self._widen(samples[own], np.inf, np.inf)
                self._note("dropout", int(own.sum()), f"are {value + self._origin:g}, far from all the others.")
        return failed

    def _find_limits(self, samples: Array) -> Array:
        """Readings pile up at the end of a sensor's range. Returns which of these samples lie there."""
        readings = self._readings[samples]
        clipped = np.zeros(len(samples), bool)
        medians = scipy.ndimage.median_filter(readings, _LASTS)
        for sign, word in ((1, "upper"), (-1, "lower")):
            within = _without_spikes(sign * readings, sign * medians)
            if self._is_limited(within):
                clipped |= (at_limit := sign * readings == within.max())
                self._widen(samples[at_limit], *(0.0, np.inf)[::sign])
                value = readings[at_limit][0] + self._origin
                self._note("clipped", int(at_limit.sum()), f"lie at the sensor's {word} limit, {value:g}.")
        return clipped

    def _is_limited(self, readings: Array) -> bool:
        """From above."""
        limit = readings.max()
        at_limit = readings == limit
        arrivals = np.flatnonzero(at_limit[1:] & ~at_limit[:-1])  # a record may well open at rest
        if not arrivals.size or at_limit[arrivals[0] :].sum() < _PILE:
            return False
        counts = np.unique(np.round((readings - limit) / self._tiny), return_counts=True)[1]
        if len(counts) < _SPAN or counts[-1] < _PILE * counts[-2]:
            return False
        if arrivals.size == 1 and counts[-1] < _OUTLASTS * counts[:-1].max():
            return False
        lingers = readings[arrivals] == readings[np.maximum(arrivals - _ABRUPT, 0)]
        # A coarse sensor lingers on every value. Then it is the visits to the limit that tell: they are many.
        is_abrupt = lingers.mean() < 0.5 or (arrivals.size >= _PILE and counts[-2] >= _PILE)
        return bool(is_abrupt and np.median(limit - readings[arrivals]) > self._tiny)

    def _find_steps(self, samples: Array) -> bool:
        """Whether the readings move on a grid. If they mostly rest, each stands for half a step to either side."""
        changes = np.abs(np.diff(self._readings[samples]))
        if not 0 < np.count_nonzero(changes) < (1 - _REPEATS) * len(changes):
            return False
        step, is_on_grid = _step(changes[changes > 0])
        levels = len(np.unique(self._readings[samples]))
        if not is_on_grid or levels > (1 + _OFF_GRID) * np.ptp(self._readings[samples]) / step + 1:
            return False
        if np.mean(changes == 0) > _COARSE and levels > 2 and np.median(changes[changes > 0]) < 1.5 * step:
            self.step = float(np.median(changes[changes > 0]))
            self._widen(np.arange(len(self.lower)), self.step / 2, self.step / 2)
            self._open_ends()
            self._note("rounded", len(samples), f"are rounded to steps of {self.step:g}, which hide the noise.")
        return True

    def _open_ends(self) -> None:
        """A coarse sensor's last value may be its limit, if it is no rarer than the next."""
        values, counts = np.unique(np.round(self._readings / self._tiny), return_counts=True)
        for end, inner, bounds in ((0, 1, (np.inf, 0.0)), (-1, -2, (0.0, np.inf))):
            if len(values) >= _SPAN and counts[end] >= counts[inner]:
                self._widen(np.round(self._readings / self._tiny) == values[end], *bounds)

    def _find_holds(self, samples: Array) -> bool:
        """Repeats that chance does not explain: within a historian's dead band, or of a value that was not renewed."""
        sizes = np.abs(np.diff(self._readings[samples]))
        changes = sizes[(sizes > 0) & (np.diff(samples) == np.diff(samples).min())]  # not across a clipped stretch
        last = np.maximum.accumulate(np.where(sizes > 0, np.arange(len(sizes)), 0))
        held = (sizes == 0) & (sizes[last] > self._tiny)  # a response without noise starts and ends at rest
        if not (held.any() and changes.size) or _recur(self._readings[samples]):
            return False
        by_chance = np.count_nonzero(changes < changes.min() + self._tiny)
        if held.sum() < _BEYOND_CHANCE * by_chance:
            return False
        is_band = held.mean() > _COARSE / 2 and np.quantile(changes, 0.1) < _EDGE * changes.min()
        width = changes.min() if is_band else np.inf
        self._widen(samples[1:][sizes == 0], width, width)
        text = f"repeat the last one within a dead band of {width:.3g}." if is_band else "only repeat the last one."
        self._note("compressed" if is_band else "held", int(np.count_nonzero(sizes == 0)), text)
        return True

    def _find_lines(self, samples: Array) -> bool:
        """A historian stores the corners, and draws straight lines between them on export."""
        readings = self._readings[samples]
        bends = np.abs(np.diff(readings, 2))
        if np.median(bends) > np.median(np.abs(np.diff(readings))):  # noise, so the digits need not be looked at
            return False
        digit = max(np.diff(np.unique(readings)).min(initial=np.inf), self._tiny)
        is_straight = bends < 2.5 * digit  # rounding moves a second difference by up to two digits
        corners = ~is_straight[1:-1] & is_straight[:-2] & is_straight[2:]
        is_drawn = is_straight.mean() > _COARSE and corners.sum() > max(_CHANGES, (~is_straight).sum() / 4)
        if not is_drawn or not _are_chords(readings, 1 + np.flatnonzero(~is_straight), digit):
            return False
        self._widen(samples[1:-1][is_straight], np.inf, np.inf)
        self._note("compressed", int(is_straight.sum()), "lie on straight lines between stored ones.")
        return True
