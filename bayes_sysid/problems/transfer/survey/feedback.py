"""Whether an input was set from the output, and whether that explains their relation within a sample.

A controller's move and a plant's direct response both tie u(t) to y(t), and the record alone cannot say which way.
So the tie is put down to a controller only if it is one that a controller would produce.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_sysid.data.observations import robust_std
from bayes_sysid.data.series import Series
from bayes_sysid.lti.filters import filtered, shifted
from bayes_sysid.lti.polynomials import DIFFERENCE, monic
from bayes_sysid.problems.transfer.survey.signs import Autoregression
from bayes_sysid.solvers import residuals
from bayes_sysid.support import Array, regress

_PRIOR = 0.2  # that a record is logged under feedback
_WEAKEST = 0.1  # correlation: a weaker reaction biases nothing, however certain it is
_LAGS = 8  # of the regressions that assume no law
_LAWFUL = 0.5  # of what the input's own past leaves, left by a controller's law
_EXACT = 2e-3  # the same, where the log holds the very numbers that the controller used. No sensor is that precise
_ROUNDS = 6  # of trimming, or of alternating between a law and its error's colour
_MOVE = 6.0  # robust standard deviations, of a move of the set point
_FEWEST = 8 * _LAGS  # samples: four for each coefficient of a regression on both signals
_LEVELS = 8  # an input of fewer values is a test signal, and any law would fit it within its rounding
_FREE = 1e-3  # of its variance. An input that its own past predicts better reacts to nothing
_TIED = 20.0  # χ² of a tie within the sample that chance does not give
_OPPOSED = 0.3  # of the response at lag 0, reached later on the other side
_OPPOSING = 6.0  # in log odds. Where both accounts fit, that decides
_AGREEING = 12.0  # beyond what the controller's extra terms gain by chance
_STRONG = 0.05  # in log odds for each sample. An output that sums up the input's past can predict it that well
_ROUNDING = 1e-5  # of the output's scale: smaller errors are the arithmetic's
_NIL = 0.15  # of the law's largest coefficient, or of the input's surprises
_FADED = 0.7  # of a step response's start. One that keeps more may be a static plant's
_ONE_RATE = 0.05  # of that start, within which it is one exponential. A wall's heat flux keeps more for ever
_WHITE = 0.4  # the correlation of successive changes, which is 0.5 for white noise


class Loop(NamedTuple):
    probability: float
    is_instant: bool = False  # whether the controller explains any relation within the sample
    is_excited: bool = True  # whether anything but the output moves the input


class Law(NamedTuple):
    """How well a PID law accounts for the input."""

    is_close: bool = False
    is_sole: bool = False  # whether nothing else moves the input between any moves of the set point
    has_moves: bool = False  # of the set point


def _trimmed(regressors: Array, target: Array) -> tuple[Array, Array]:
    """Coefficients and errors of a regression that a few large errors do not sway."""
    kept = np.abs(target) <= _MOVE * robust_std(target)
    for _ in range(_ROUNDS):
        coefficients = regress(regressors[:, kept], target[kept])
        errors = target - coefficients @ regressors
        kept = np.abs(errors) <= _MOVE / 2 * robust_std(errors)
    return coefficients, errors


def _inverts_reset(step: Array) -> bool:
    """Whether it starts at its largest and fades to nothing at one rate, as that of −1 / (a PI law) does.

    This shows a controller that the log is too coarse, in its digits or in time, to give exactly.
    """
    shape = step / (step[0] or np.inf)
    fading = np.linspace(0, 1, 200)[:, None] ** np.arange(len(step))
    return bool(shape[-1] < _FADED and np.abs(fading - shape).max(axis=1).min() < _ONE_RATE)


def _law(series: Series, index: int, fresh: Array, step: Array) -> Law:
    """Judged at the `fresh` samples. A PID law sets u from the error's sum at the last three samples, or four if it
    acts a sample late. The change of that relation's slope is free of the set point, but where it moves."""
    u = series.absolute_inputs()[index]
    times = np.flatnonzero(fresh)
    usable = np.arange(_LAGS + 1, len(times))
    usable = usable[times[usable] - times[usable - _LAGS - 1] <= series.age[times[usable]]]
    if len(usable) < _FEWEST / 2 or len(np.unique(u)) < _LEVELS:
        return Law()
    sums = filtered(series.bridged().y, None, DIFFERENCE, series.bounds)
    slopes = np.diff(np.vstack([u, shifted(sums, np.arange(4), series.bounds)])[:, times]) / np.diff(times)
    changes = slopes[0, usable - 1 - np.arange(_LAGS + 1)[:, None]]
    alone = robust_std(changes[0]) and robust_std(_trimmed(changes[1:], changes[0])[1])
    if not alone > 1e-6 * u.std():  # a staircase, or a signal that its own past settles
        return Law()
    weights, errors = _trimmed(slopes[1:, usable - 1] - slopes[1:, usable - 2], changes[0] - changes[1])
    digits = [np.diff(np.unique(signal[times])).min(initial=np.inf) for signal in (u, series.y)]
    rounding = np.hypot(digits[0], digits[1] * np.abs(weights).max())  # as the second difference spreads it
    left = robust_std(errors)
    jumps = np.abs(errors) > _MOVE * max(left, _EXACT * alone)
    moves = np.abs(changes[0])[jumps].max(initial=0.0) > _MOVE * alone / 2
    # Without a move, the inverse of a lag passes for a derivative, and that of a gain for a P law on white noise.
    is_plausible = abs(weights[2]) < _NIL * np.abs(weights).max() and abs(np.corrcoef(changes[:2])[0, 1]) < _WHITE
    is_exact = left < max(_EXACT * alone, min(rounding, _NIL * alone))
    return Law(left < _LAWFUL * alone, is_plausible and (is_exact or _inverts_reset(step)), bool(moves))


class _Regressions:
    """Of one input on the output."""

    def __init__(self, series: Series, index: int) -> None:
        self._series = series.bridged()
        self._u = series.absolute_inputs()[index]
        self._others = np.delete(series.inputs, index, axis=0)
        self._usable = shifted(series.observed, np.arange(_LAGS + 1), series.bounds).all(axis=0) & (series.age > _LAGS)
        self.are_possible = self._usable.sum() > _FEWEST

    def _lagged(self, signal: Array, lags: int = _LAGS) -> Array:
        return shifted(signal, np.arange(lags + 1), self._series.bounds)[:, self._usable]

    def deviances(self) -> tuple[float, float, float]:
        """Of two accounts of both signals, over that of a regression of each on all: the input follows only its own
        past; or it is a PID law plus such a signal, and the plant takes a sample to respond. Last, that of
        leaving out the tie within the sample."""
        series = self._series
        sums = filtered(series.y - series.y.mean(), None, DIFFERENCE, series.bounds)
        terms = np.array([self._lagged(each) for each in (series.y, np.roll(series.y, 1), sums, series.age, self._u)])
        u, *past = terms[-1]
        level = np.ones((1, len(u)))
        colour = np.eye(_LAGS + 1)[0]
        for _ in range(2 * _ROUNDS):
            white = np.vstack([level, colour @ terms])
            own = terms[-1] - np.tensordot(regress(white[:-1], white[-1])[1:], terms[:-1], 1)
            own -= own.mean()
            colour = monic(-regress(own[1:], own[0]))

        def variance(*regressors: Array) -> float:
            rows = np.vstack([level, terms[3, 0], *past, *regressors])
            return float((u - regress(rows, u) @ rows).var())

        if not (variance() > _FREE * u.var() and robust_std(np.diff(u))):  # the output only times a staircase's steps
            return 0.0, np.inf, 0.0
        earlier = terms[0, 1:], terms[2, 1]
        others = [self._lagged(each, 1) for each in self._others]  # a plant ties y to them too, a controller does not
        full = variance(*earlier, terms[0, 0], *others)
        ratios = variance() / variance(*earlier), (colour @ own).var() / full, variance(*earlier, *others) / full
        return tuple(len(u) * np.log(ratios))


def _reaction(u: Array, errors: Array) -> float:
    """The probability that earlier errors move the input, by Schwarz's approximation to Granger's test."""
    test = residuals.InputTests(residuals.clipped(errors), u).feedback
    strength = max(test.values @ test.values - _WEAKEST**2, 0.0)
    count = np.count_nonzero(~np.isnan(errors))
    if count < len(u) / 2:
        return _PRIOR
    return float(special.expit((len(u) * strength - len(test.lags) * np.log(count)) / 2 + special.logit(_PRIOR)))


def loop_of(series: Series, index: int, quick: Autoregression, sound: Array) -> Loop:
    """`quick` has every input from lag 0, and `sound` says which readings follow the output.

    A controller may have acted on the readings, right or wrong. If it saw better ones, or its own output was held at
    a limit or by a historian, its law shows only where both signals are fresh.
    """
    if series.closed_loop is False:
        return Loop(0.0)
    u = series.absolute_inputs()[index]
    errors = quick.errors
    step = quick.steps[index]
    law = _law(series, index, series.observed, step)
    if law.is_close and (law.is_sole or law.has_moves):  # no plant lets its input jump unanswered, and follows it else
        return Loop(1.0, True, law.has_moves)
    trusted = series.without(~sound)
    fresh = sound & (np.diff(u, prepend=np.inf) != 0)
    if (fresh != series.observed).any():
        law = _law(trusted, index, fresh, step)
    if law.is_close and law.has_moves:
        return Loop(1.0, True)
    regressions = _Regressions(trusted, index)
    if not regressions.are_possible:
        return Loop(1.0, True) if series.closed_loop else Loop(_PRIOR)
    if not series.closed_loop and 0 < robust_std(errors) < _ROUNDING * series.output_scale:
        return Loop(0.0)
    as_open, as_controlled, tie = regressions.deviances()
    is_lawful = as_controlled < (_LAGS + 2 * len(series.inputs) - 2) * np.log(len(u))  # by BIC
    opposes = (-np.sign(step[0]) * step).max() > _OPPOSED * abs(step[0])  # as a controller does, and hardly any plant
    lead = (as_open - as_controlled) / 2 + (_OPPOSING if opposes and tie > _TIED else -_AGREEING)
    lead -= _STRONG * len(u) * (tie < _TIED)
    as_controller = float(special.expit(lead)) if is_lawful else 0.0
    probability = 1.0 if series.closed_loop else max(_reaction(u, errors), as_controller)
    if tie < _TIED:  # nothing to explain
        return Loop(probability, bool(series.closed_loop))
    signs = [opposes, is_lawful]  # other inputs blur both, so that one is not enough
    return Loop(probability, probability > 0.5 and (all if len(series.inputs) > 1 else any)(signs))
