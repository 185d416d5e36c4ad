"""Signs that an input was set from the output, from regressions alone."""

from typing import NamedTuple

import numpy as np
from scipy import special

from bayes_sysid.data.observations import robust_std
from bayes_sysid.data.series import Series
from bayes_sysid.lti.filters import shifted
from bayes_sysid.solvers import residuals
from bayes_sysid.support import Array, regress

_PRIOR = 0.2  # that a record is logged under feedback
_WEAKEST = 0.1  # correlation: a weaker reaction biases nothing, however certain it is
_OWN_LAGS = 8  # by which an input is predicted without the output
_LAWFUL = 0.2  # of what those leave, left by a controller's law. A plant seldom has an inverse of that form
_EXACT = 0.02  # the same, where the log holds the very numbers that the controller used
_TRIMMINGS = 6  # rounds in which moves of the set point are left out
_MOVE = 6.0  # robust standard deviations
_SAMPLES_EACH = 4  # that a coefficient needs
_NIL = 1e-3  # of the law's largest coefficient


class Loop(NamedTuple):
    probability: float
    is_exact: bool = False  # whether the input follows a controller's law to the last digits
    is_excited: bool = True  # whether anything but the output moves it


def _trimmed(regressors: Array, target: Array) -> tuple[Array, Array]:
    """Coefficients and errors of a regression that few large errors do not sway."""
    kept = np.abs(target) <= _MOVE * robust_std(target)
    for _ in range(_TRIMMINGS):
        coefficients = regress(regressors[:, kept], target[kept])
        errors = target - coefficients @ regressors
        kept = np.abs(errors) <= _MOVE / 2 * robust_std(errors)
    return coefficients, errors


def _law(series: Series, u: Array) -> Loop | None:
    """Every PID controller changes u by a weighted sum of the last three outputs, but when its set point moves."""
    changes = shifted(np.diff(u, prepend=u[0]), np.arange(_OWN_LAGS + 1), series.bounds)
    lags = np.arange(4)  # one more, for a controller that acts a sample late
    usable = shifted(series.observed, lags, series.bounds).all(axis=0) & (series.age > _OWN_LAGS)
    changes = changes[:, usable]
    if usable.sum() < _SAMPLES_EACH * _OWN_LAGS or not robust_std(changes[0]):
        return None
    ones = np.ones(usable.sum())
    alone = robust_std(_trimmed(np.vstack([changes[1:], ones]), changes[0])[1])
    # Integral action adds the set point itself. That is constant for long, so a second difference removes it.
    outputs = np.diff(shifted(series.y, np.arange(5), series.bounds)[:, usable], axis=0)
    weights, errors = _trimmed(-outputs, changes[0] - changes[1])
    left = robust_std(errors) / np.sqrt(2)
    integral, derivative = np.abs([weights.sum(), weights[2]]) > _NIL * np.abs(weights).max()
    if not left < _LAWFUL * alone or alone < 1e-6 * u.std():
        return None
    if derivative and not integral and abs(weights[0]) > _NIL * np.abs(weights).max():
        return None  # the inverse of a lag without noise has this form, and hardly any controller
    is_exact = left < _EXACT * alone
    return Loop(1.0, is_exact, not is_exact or np.abs(errors).max() > _MOVE * max(left, _EXACT * alone))


def loop_of(series: Series, u: Array, errors: Array) -> Loop:
    """`errors` are those of an autoregression of the output with this input, NaN where they are unknown."""
    if series.closed_loop is False:
        return Loop(0.0)
    if law := _law(series, u):
        return law
    if series.closed_loop:
        return Loop(1.0)
    test = residuals.InputTests(residuals.clipped(errors), u).feedback
    count = max(np.count_nonzero(~np.isnan(errors)), 1)
    strength = max(test.values @ test.values - _WEAKEST**2, 0.0)
    log_factor = (len(u) * strength - len(test.lags) * np.log(count)) / 2  # Schwarz's approximation
    return Loop(float(special.expit(log_factor + special.logit(_PRIOR))))
