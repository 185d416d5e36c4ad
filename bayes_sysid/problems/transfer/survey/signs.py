"""Signs of faults from one short autoregression, which spare a sound record the pilot."""

from functools import cached_property

import numpy as np
from scipy import special

from bayes_sysid.data.observations import robust_std
from bayes_sysid.data.series import Series
from bayes_sysid.lti.filters import filtered
from bayes_sysid.lti.polynomials import padded, radius, stabilised
from bayes_sysid.solvers.transfer.starts import EquationErrors, likely_delays
from bayes_sysid.support import Array

_ORDER = 8
_LATE = 50  # the longest delay that is allowed for, in a record without noise
_NOISELESS = 1e-4  # of the output's scale, as in a simulation that is saved with four decimals
_FALSE_ALARM = 0.04  # the chance that some error of a sound record is far out


class Autoregression:
    def __init__(self, series: Series, delays: list[int] | None = None) -> None:
        self._series = series
        self._delays = delays or [0] * len(series.inputs)
        equations = EquationErrors(series, self._delays)
        order = int(np.clip(series.samples // (4 * len(series.inputs) + 8), 1, _ORDER))
        a, others = equations.arx(order, [order] * len(series.inputs))
        self._a = a
        self._b = others[:-1].reshape(-1, order)

    @property
    def slowest(self) -> float:
        """The largest modulus of a pole."""
        return float(radius(self._a))

    @cached_property
    def steps(self) -> Array:
        """(inputs, lags): the start of each step response."""
        return filtered(padded(self._b, 3 * _ORDER), None, stabilised(self._a)).cumsum(axis=1)

    def errors_on(self, series: Series) -> Array:
        """About their median, and NaN where they would rest on an unknown sample."""
        length = len(series)
        errors = np.convolve(series.y, self._a)[:length]
        for u, b, delay in zip(series.inputs, self._b, self._delays, strict=True):
            errors[delay:] -= np.convolve(u, b)[: length - delay]
        reach = len(self._a) + max(self._delays, default=0)
        for start in series.bounds[:-1]:
            errors[start : start + reach] = np.nan
        if series.has_gaps:
            errors[np.convolve(~series.observed, np.ones(len(self._a), bool))[:length]] = np.nan
        known = errors[~np.isnan(errors)]
        return errors - np.median(known) if len(known) else errors

    @cached_property
    def errors(self) -> Array:
        return self.errors_on(self._series)

    def suspects(self, series: Series) -> Array:
        """The samples whose errors are far out, or all if too few errors are known to tell."""
        if 2 * np.count_nonzero(np.isnan(self.errors)) > len(self.errors):
            return np.ones(len(series), bool)
        return np.abs(self.errors_on(series)) > -special.ndtri(_FALSE_ALARM / 2 / len(series)) * robust_std(self.errors)


def is_noiseless(series: Series) -> bool:
    """Whether a short regression gives every reading, as in a simulation. Its flats and corners are then no faults."""
    delays = [max(min(own) - 1, 0) for own in likely_delays(series, min(series.longest // 2, _LATE))]
    errors = Autoregression(series, delays).errors
    known = errors[~np.isnan(errors)]
    return 2 * len(known) > len(errors) and bool(known.std() < _NOISELESS * series.output_scale)
