"""Instrumental variables for A y = B u + constant + v, where v is coloured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_sysid.data.series import Series
from bayes_sysid.lti.filters import filtered, shifted
from bayes_sysid.lti.polynomials import ONE, monic, stabilised
from bayes_sysid.solvers.descent import inverse_root
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.linalg import regress
from bayes_sysid.support.types import Array


class Instrumented(NamedTuple):
    coefficients: Array
    root: Array
    """Of their covariance."""
    noise: Array
    """L, for which L v is nearly white."""
    errors: Array
    """L v, and NaN where it is not known."""


class Equation:
    """The regressors `rows` [B's; A's; constants; y]. Only samples with no gap or unknown past in reach count."""

    def __init__(self, series: Series, rows: Array, nb: Sequence[int], delays: Sequence[int], na: int) -> None:
        self.series, self.rows, self.na = series, rows, na
        self._exogenous = np.r_[: sum(nb), sum(nb) + na : len(rows) - 1]
        self._lagged, self._ends = slice(sum(nb), sum(nb) + na), [d + n for d, n in zip(delays, nb, strict=True)]
        self._order = min(na + max(nb), 10)  # of the noise's autoregression

    def _usable(self, depth: int) -> Array:
        series = self.series
        seen = shifted(series.observed.astype(float), np.arange(self.na + depth + 1), series.bounds).all(axis=0)
        age = np.arange(len(series)) - series.along_time(series.bounds[:-1])
        usable = seen & series.scored & (series.along_time(series.settled) | (age >= max(self._ends) - 1 + depth))
        if usable.sum() < 2 * len(self.rows):
            raise DataError(
                'Too few samples have their whole past measured for instrumental variables. Use method="pem".'
            )
        return usable

    def _solve(self, instruments: Array, prefilter: Array) -> tuple[Array, Array, Array]:
        """Two-stage least squares: the coefficients, the weight of each sample in them, and the filtered errors."""
        usable = self._usable(len(prefilter) - 1)
        rows, instruments = (
            filtered(each, prefilter, None, self.series.bounds) * usable for each in (self.rows, instruments)
        )
        explained = regress(instruments, rows[:-1]) @ instruments
        root, condition = inverse_root(explained)
        if condition < 1e-10:
            raise DataError(
                "The instruments do not tell the coefficients apart. "
                "Lower the orders, or give instruments that follow the input."
            )
        weights = root @ (root.T @ explained)
        coefficients = weights @ rows[-1]
        return coefficients, weights, np.where(usable, rows[-1] - coefficients @ rows[:-1], np.nan)

    def _autoregression(self, errors: Array) -> tuple[Array, Array]:
        """L, and L applied to the errors."""
        order = self._order
        while True:  # gaps may leave too few unbroken stretches for the full order
            lagged = shifted(errors, np.arange(order + 1), self.series.bounds)
            known = ~np.isnan(lagged).any(axis=0)
            if known.sum() > 5 * order or not order:
                break
            order -= 1
        whitener = stabilised(monic(-regress(lagged[1:, known], lagged[0, known]))) if order else ONE
        return whitener, whitener @ lagged

    def _finish(self, instruments: Array, prefilter: Array) -> Instrumented:
        coefficients, weights, errors = self._solve(instruments, prefilter)
        whitener, white = self._autoregression(errors)
        # The sandwich for coloured errors: their white source meets the weights, filtered backwards.
        bounds = self.series.bounds
        through = filtered(weights[:, ::-1], None, whitener, bounds[-1] - bounds[::-1])
        std = np.sqrt(
            np.nansum(white**2) / max(np.count_nonzero(~np.isnan(white)) - len(weights) - len(whitener) + 1, 1)
        )
        return Instrumented(
            coefficients, std * np.linalg.qr(through.T, mode="r").T, np.convolve(prefilter, whitener), white
        )

    def _from_model(self, coefficients: Array) -> Array:
        """The regressors as the model would give them without noise."""
        bounds, exogenous = self.series.bounds, self.rows[self._exogenous]
        clean = filtered(
            coefficients[self._exogenous] @ exogenous, None, stabilised(monic(coefficients[self._lagged])), bounds
        )
        return np.vstack([exogenous, shifted(clean, np.arange(1, self.na + 1), bounds)])

    def four_step(self) -> Instrumented:
        """Least squares; IV from that model; an autoregression on its errors; IV on the data filtered by it."""
        least_squares = self._solve(self.rows[:-1], ONE)[0]
        first, _, errors = self._solve(self._from_model(least_squares), ONE)
        prefilter = ONE if self.series.has_gaps else self._autoregression(errors)[0]  # it would widen every gap
        return self._finish(self._from_model(first), prefilter)

    def with_delayed_inputs(self) -> Instrumented:
        series = self.series
        later = [
            shifted(u, end + np.arange(self.na), series.bounds)
            for u, end in zip(series.inputs, self._ends, strict=True)
        ]
        return self._finish(np.vstack([self.rows[self._exogenous], *later]), ONE)

    def with_signals(self, signals: Array) -> Instrumented:
        """(signals, samples): used as they are if there are enough of them, else at several lags."""
        needed, constants = self._lagged.stop, self.rows[self._lagged.stop : -1]
        if len(signals) < needed:
            lags = np.arange(max(self._ends) + self.na)
            signals = np.vstack([shifted(signal, lags, self.series.bounds) for signal in signals])
        return self._finish(np.vstack([signals, constants]), ONE)
