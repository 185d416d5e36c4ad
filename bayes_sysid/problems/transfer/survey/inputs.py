"""A logged input without its measurement noise, where it is plainly a staircase or slow."""

import numpy as np
import scipy
from scipy import fft

from bayes_sysid.data.observations import robust_std
from bayes_sysid.data.series import Series
from bayes_sysid.lti.filters import convolved
from bayes_sysid.support import Array
from bayes_sysid.support.compiled import jit

_FAINTEST = 0.02  # of the input's spread: less noise biases the gain by under 0.1%
_LOUDEST = 0.8  # with more, too little signal is left to tell
_FLAT = 1.5  # the factor within which the upper quarters of the spectrum agree, if white noise is all they hold
_TREAD = 8  # samples, at least, in a typical level of a staircase
_SLOPED = 0.1  # a correlation of what is left, which says that the levels are really ramps
_LONGEST = 2000  # samples of one level, which keeps the search linear in the record's length
_MOST_LEVELS = 40  # whose errors are weighed one by one, each at the cost of a regressor
_BINS = 15  # over which the spectrum is averaged
_SLOW = 0.2  # of the frequencies, at most, hold a slow input


@jit
def _last_starts(u: Array, penalty: float) -> Array:
    """For each length, where the last level starts in the staircase of least squares plus a penalty for each level."""
    costs = np.zeros(len(u) + 1)
    starts = np.zeros(len(u) + 1, np.int64)
    for stop in range(1, len(u) + 1):
        costs[stop] = np.inf
        total = squares = 0.0
        for start in range(stop - 1, max(stop - _LONGEST, 0) - 1, -1):
            total += u[start]
            squares += u[start] ** 2
            cost = costs[start] + squares - total**2 / (stop - start)
            if cost + penalty < costs[stop]:
                costs[stop] = cost + penalty
                starts[stop] = start
            elif cost > costs[stop] + 2 * penalty:  # a longer level would only span more of the last step
                break
    return starts


def _staircase(u: Array, std: float) -> Array | None:
    starts = _last_starts(u - u.mean(), 3 * np.log(len(u)) * std**2)
    edges = [len(u)]
    while edges[-1]:
        edges.append(starts[edges[-1]])
    lengths = np.diff(edges := edges[::-1])
    levels = np.add.reduceat(u, edges[:-1]) / lengths
    is_plain = len(levels) > 1 and np.median(lengths) >= _TREAD and np.median(np.abs(np.diff(levels))) > 2.5 * std
    left = u - np.repeat(levels, lengths)
    return np.repeat(levels, lengths) if is_plain and left[1:] @ left[:-1] < _SLOPED * left @ left else None


def _slow(spectrum: Array, std: float) -> Array | None:
    """By Wiener's filter, up to the last frequency that stands out of the noise."""
    power = scipy.ndimage.uniform_filter1d(spectrum**2, _BINS) / std**2
    gains = np.where(power > 3, 1 - 1 / power, 0.0)
    gains[0] = 1.0
    return fft.idct(gains * spectrum, norm="ortho") if not gains[int(_SLOW * len(gains)) :].mean() > 0.01 else None


def denoised(u: Array) -> Array | None:
    """None unless white noise seems to lie on it. Only the output can tell whether the plant felt that noise."""
    if (
        len(u) < 8 * _TREAD
        or not _FAINTEST * u.std() < (std := robust_std(np.diff(u)) / np.sqrt(2)) < _LOUDEST * u.std()
    ):
        return None
    spectrum = fft.dct(u, norm="ortho")
    middle, top = (part.std() for part in np.array_split(spectrum, 4)[2:])
    if not top / _FLAT < middle < _FLAT * top:
        return None
    found = _staircase(u, std)
    return _slow(spectrum, top) if found is None else found


def level_errors(logged: Series, cleaned: Series, impulses: Array) -> Array:
    """(levels, samples): the response to one standard error of each level of the cleaned staircases.

    There are none if the levels are so many that their errors pass for coloured noise.
    """
    found: list[Array] = []
    for u, noisy, impulse in zip(cleaned.inputs, logged.inputs, impulses, strict=True):
        levels = np.cumsum((np.diff(u, prepend=u[0]) != 0) | (cleaned.age == 0))
        if (std := (noisy - u).std()) and len(found) + levels[-1] <= _MOST_LEVELS:
            own = levels == np.arange(1, levels[-1] + 1)[:, None]
            found.extend(convolved(std * own / np.sqrt(own.sum(axis=1, keepdims=True)), impulse[None], cleaned.bounds))
    return np.reshape(found, (-1, len(cleaned)))
