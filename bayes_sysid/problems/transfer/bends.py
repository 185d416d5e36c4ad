"""Whether a linear fit's error follows from the input after all, through curves that the fit lacks."""

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.lti.filters import filtered
from bayes_sysid.lti.polynomials import TINY
from bayes_sysid.problems.transfer.trial import Trial
from bayes_sysid.solvers.residuals import standardised
from bayes_sysid.support import Array, regress

_POLES = 0.0, 0.8, 0.95, 0.99  # of the lags between a curve and the output, each four or five times as slow as the last
_SHARES = 2.0 ** np.arange(-5, 4)  # of the error's size, that are tried for the curves'
_STRAIGHT = 0.05  # of a curve's size. Less is left of one that the record cannot show, as under an input of two levels
_EVIDENT = 3.0  # in log evidence


def _curves(series: Series, simulation: Array) -> Array:
    """(curves, samples): products of the inputs and the simulation, less their linear part. Their sum has unit size."""
    signals = standardised(np.vstack([series.absolute_inputs(), simulation]))
    inputs, simulation = signals[:-1], signals[-1]

    def lagged(rows: Array) -> Array:
        rows = rows - series.along_time(rows[:, series.bounds[:-1]])  # as if each experiment began at rest
        return np.vstack([filtered(rows, None, np.array([1, -pole]), series.bounds) for pole in _POLES])

    linear = np.vstack([lagged(signals), np.ones(len(series))])
    curves = standardised(lagged(np.vstack([inputs**2, signals * simulation, signals**3])))
    curves -= regress(linear, curves) @ linear
    curves /= np.maximum(curves.std(axis=1, keepdims=True), _STRAIGHT)
    return curves / (np.linalg.norm(curves.std(axis=1)) + TINY)


def share(trial: Trial, simulation: Array, size: float) -> float:
    """The likeliest size of the curves over `size`, or zero if nothing shows them.

    They are weighed under the trial's own noise, so a drift that they could follow by chance counts for nothing.
    """
    log_evidences = trial.precision.log_evidences(_curves(trial.series, simulation), size * _SHARES)
    return float(_SHARES[log_evidences.argmax()]) if log_evidences.max() > _EVIDENT else 0.0
