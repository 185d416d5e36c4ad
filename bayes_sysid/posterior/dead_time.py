"""The time until a step response starts to move.

A curve is followed up to a level at which it has plainly left zero, and its rise is then traced back to its start.
The level alone would make a slow plant late, and a lower one would take the ripple of noisy draws for a response.
"""

import numpy as np

from bayes_sysid.support import Array

_LOWEST = 0.02  # of a curve's size: a smaller movement cannot be seen in its plot
_HIGHEST = 0.3  # of its size: up to there, a rise still has the shape of its start
_RIPPLES = 4  # standard deviations, which the ripple of a draw seldom reaches
_ONE_DEVIATION = (0.16, 0.5, 0.84)  # the quantiles of a Gaussian's mean, and of a standard deviation to either side
_STRETCH = (np.sqrt(2), 2.0)  # of the time for each doubling: from a parabola's, as of two lags, to a line's


def curves(impulse: Array, slopes: Array) -> Array:
    """The step responses or, for the pairs that integrate, their slopes, which start with them and have a size."""
    return np.where(slopes[..., None], impulse, impulse.cumsum(axis=-1))


def plain_level(draws: Array) -> Array:
    """For (draws, ..., lags), the lowest level that the median curve reaches clear of the ripple before it."""
    low, middle, high = np.quantile(draws, _ONE_DEVIATION, axis=0)
    size = np.abs(middle).max(axis=-1, keepdims=True)
    earlier = np.maximum.accumulate(_from_rest((high - low) / 2)[..., :-1], axis=-1)
    needed = np.clip(_RIPPLES * earlier, _LOWEST * size, _HIGHEST * size)
    return np.take_along_axis(needed, (np.abs(middle) >= needed).argmax(axis=-1, keepdims=True), -1)


def dead_time(draws: Array, level: Array) -> Array:
    """In whole samples, for (draws, ..., lags): the last lag at which the curve is still at rest."""
    draws = _from_rest(draws)
    level = np.minimum(level, _HIGHEST * np.abs(draws).max(axis=-1, keepdims=True))
    moved = (np.abs(draws) >= level).argmax(axis=-1, keepdims=True)
    rising = draws * np.sign(np.take_along_axis(draws, moved, -1))  # an inverse response starts the other way
    lags = np.arange(draws.shape[-1])

    def last_crossing(height: Array) -> Array:
        before = np.where((rising < height) & (lags < moved), lags, 0).max(axis=-1, keepdims=True)
        low, high = (np.take_along_axis(rising, index, -1) for index in (before, before + 1))
        return (before - 1 + (height - low) / (high - low))[..., 0]

    # A power of the time since the start doubles at times that form a geometric series.
    first, second, third = (last_crossing(level / part) for part in (4, 2, 1))
    stretch = np.clip((third - second) / (second - first), *_STRETCH)
    return np.round(first - (second - first) / (stretch - 1))


def _from_rest(values: Array) -> Array:
    """With a zero at the lag -1."""
    return np.concatenate([np.zeros((*values.shape[:-1], 1)), values], axis=-1)
