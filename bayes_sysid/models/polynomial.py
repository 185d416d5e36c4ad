"""The general polynomial model, A y = (B / F) u + (C / D) e."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid.data.series import Series
from bayes_sysid.inference.delays import Delays, DelaySearch
from bayes_sysid.inference.peaks import find_peaks
from bayes_sysid.inference.problem import Alternative, Space
from bayes_sysid.kernels import Kernel, Ridge
from bayes_sysid.models.base import Offset
from bayes_sysid.models.estimation import Start
from bayes_sysid.models.methods import IV, PEM
from bayes_sysid.models.transfer import Kernels, PerInput, TransferModel, checked, per_input
from bayes_sysid.priors import Hyperparameter
from bayes_sysid.problems.transfer.optima import as_values, objective_of, optima
from bayes_sysid.problems.transfer.problem import Structure
from bayes_sysid.solvers.transfer.prediction_errors import Polynomials
from bayes_sysid.solvers.transfer.starts import EquationErrors
from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Values

_HIGHEST = 8  # of an order that is left open
_KERNEL_ORDER = 30  # of an open order that a kernel regularises


class _Optimum(NamedTuple):
    deviance: float
    """From the unbiased variance of the errors, so that a longer unknown past is no advantage."""
    bic: float
    polynomials: Polynomials


class Polynomial(TransferModel):
    """A y = (B / F) u + (C / D) e, with MATLAB's orders. `ARX`, `OE`, `ARMAX`, `BJ`, `AR` and `ARMA` are cases of it.

    Parameters
    ----------
    na, nc, nd : int or None, default 0
        Orders of A, C and D.
    nb : int, list of int or None
        How many coefficients B has, for all inputs or for each.
    nf : int, list of int or None, default 0
        The order of F. All the orders that are None take one value, chosen by BIC.
    nk : int, list of int or None
        The lag of B's first coefficient, which may be 0. By default it is inferred.
    kernel : Kernel, str or list, optional
        The prior on B. By default `kernels.Ridge`, with its variance integrated out.
    noise : noise model, optional
        The distribution of e. Only a model without A, C and D takes a coloured one.
    offset : bool or "each", default True
        Estimate a constant in the output: one for all experiments, or one for each.
    priors : dict, optional
        Numbers or PyMC distributions for the coefficients "A" and "B"; for the reflection coefficients, between −1
        and 1, of "F", "C" and "D"; and for "offset" and "transient_std". "B_u2" or "F_u2" is for one input.

    Examples
    --------
    >>> post = bs.Polynomial(nb=2, nf=2, nd=1, nk=2).fit(bs.study.example(), method="pem")
    >>> post.coefficients["B"][:3].round(2)
    array([0.  , 0.  , 0.04])
    """

    _shown: tuple[str, ...] = ("na", "nb", "nc", "nd", "nf", "nk")

    def __init__(
        self,
        *,
        na: int | None = 0,
        nb: PerInput = None,
        nc: int | None = 0,
        nd: int | None = 0,
        nf: PerInput = 0,
        nk: PerInput = None,
        kernel: Kernels | None = None,
        noise: noises.Noise | None = None,
        offset: Offset = True,
        priors: Mapping[str, Hyperparameter] | None = None,
    ) -> None:
        super().__init__(nk, kernel, noise, offset, priors, "ABF")
        self.na, self.nc, self.nd = (
            None if order is None else limits.whole_number(name, order, 0, limits.ORDER)
            for name, order in (("na", na), ("nc", nc), ("nd", nd))
        )
        self.nb, self.nf = checked("nb", nb, 0, limits.EXACT_LENGTH), checked("nf", nf, 0, limits.ORDER)
        if isinstance(noise, noises.ARMA | noises.Known) and (self.na, self.nc, self.nd) != (0, 0, 0):
            raise ValueError(
                f"{type(self).__name__} has a noise model of its own, so noise must be White or StudentT. "
                "Raise its orders, or give the coloured noise to OE or FIR."
            )
        orders = {"A": self.na, "C": self.nc or self.colour.nc, "D": self.nd or self.colour.nd, "F": self.nf}
        for letter in self.priors:
            if orders.get(letter) == 0 and getattr(self, f"n{letter.lower()}") is not None:
                raise ValueError(f"This model has no {letter}, so it takes no prior on it.")

    def _arguments(self) -> dict[str, Any]:
        orders = {name: getattr(self, name) for name in self._shown}
        return orders | {"kernel": self.kernel, "kernel_a": self.kernel_a, "priors": self.priors or None}

    def _kernels(self, inputs: int) -> list[Kernel]:
        return per_input("kernel", self.kernel or Ridge(), inputs)

    def _orders(self, inputs: int, open_order: int, samples: int) -> dict[str, Any]:
        def filled(order: int | None, regularised: bool = False) -> int:
            long = max(min(_KERNEL_ORDER, samples // 4), 1)
            return order if order is not None else long if regularised else open_order

        orders = {"A": filled(self.na, self.kernel_a is not None), "C": filled(self.nc) + self.colour.nc}
        orders["D"] = filled(self.nd) + self.colour.nd
        pairs = zip(per_input("nb", self.nb, inputs), self._kernels(inputs), strict=True)
        b = [filled(kernel.size if order is None else order, self.kernel is not None) for order, kernel in pairs]
        return orders | {"B": b, "F": [filled(order) for order in per_input("nf", self.nf, inputs)]}

    def unknowns(self, inputs: int) -> int:
        orders = self._orders(inputs, 1, 4)
        if not inputs and (self.nb or self.nf or ("nb" in self._shown and type(self) is not Polynomial)):
            raise DataError(f"{type(self).__name__} needs an input, and these data have none. Use bs.AR or bs.ARMA.")
        if 0 in orders["B"]:
            raise DataError("nb is 0, but the data have an input. Leave it out of the data, as in bs.Data(y=y).")
        weak = orders["A"] * (self.kernel_a is None) + sum(orders["B"]) * (self.kernel is None)
        return weak + orders["C"] + orders["D"] + sum(orders["F"])

    def _setting(self, series: Series, delays: Delays, open_order: int) -> Structure:
        orders = self._orders(len(delays), open_order, series.samples)
        return Structure(series, delays, tuple(np.arange(count) for count in orders["B"]), orders)

    def _optimum(self, series: Series, delays: Delays, order: int, known: list[Polynomials], starts: int) -> _Optimum:
        structure = self.structure(self._setting(series, delays, order))
        objective = objective_of(structure)
        run = optima(structure, objective, known, starts, quick=starts < 5)[0]
        variance = objective.variance(run.loss) + (noises.FLOOR * series.output_scale) ** 2
        deviance = series.samples * np.log(variance)
        return _Optimum(
            deviance, deviance + objective.size * (np.log(series.samples) - 1), objective.unpack(run.parameters)
        )

    def bic(self, series: Series) -> float:
        """Up to a constant, from a quick search, for a model whose orders are all given."""
        delays = tuple(delay or 0 for delay in per_input("nk", self.nk, len(series.inputs)))
        return self._optimum(series, delays, 1, [], 4).bic

    def _search(self, series: Series) -> tuple[list[tuple[Structure, float]], list[Polynomials]]:
        """The plausible settings with their log prior weights, and the best polynomials met on the way."""
        inputs, order = len(series.inputs), 2
        search = DelaySearch(series, per_input("nk", self.nk, inputs))
        best: list[_Optimum] = []

        def score(delays: Delays) -> float:
            found = self._optimum(series, delays, order, [each.polynomials for each in best], 2 if best else 5)
            best[:] = [min([*best, found], key=lambda each: each.deviance)]
            return -found.deviance / 2

        if self._orders(inputs, 1, series.samples) != self._orders(inputs, 2, series.samples):
            search.sweep(score, wide=True)
            tried: list[_Optimum] = []
            for order in range(1, _HIGHEST + 1):
                tried.append(self._optimum(series, search.best, order, [], 5))
                if order > np.argmin([each.bic for each in tried]) + 2 or 10 * order > series.samples:
                    break
            order = 1 + int(np.argmin([each.bic for each in tried]))
            best[:] = [tried[order - 1]]
        search.sweep(score, wide=True)
        if len(search.open) > 1:
            search.sweep(score, wide=False)
        settings = [(self._setting(series, delays, order), weight) for delays, weight in search.shortlist(8)]
        return settings, [each.polynomials for each in best]

    def explore(self, series: Series) -> list[Alternative]:
        part = series.excerpt()
        settings, known = self._search(part)
        extras = self._autoregression(settings[0][0]) if settings[0][0].orders["A"] else {}
        alternatives: list[Alternative] = []
        for setting, weight in settings:
            structure = self.structure(setting := replace(setting, **extras))
            guesses: list[Values] = [{}]
            if setting.a_root is not None and structure.a.names:
                guesses = [self._kernel_fit(setting)[1]]
            elif (objective := objective_of(structure)).is_nonlinear:
                runs = optima(structure, objective, known, 2 if alternatives else 5)
                guesses = [as_values(structure, objective, run) for run in runs if np.isfinite(run.loss)] or guesses
            alternatives.append(
                Alternative(structure if part is series else structure.changed(series=series), weight, guesses)
            )
        return alternatives

    def _autoregression(self, setting: Structure) -> dict[str, Any]:
        """What A's prior and the constant's need to know of the data."""
        nb = [min(len(knots), 10) for knots in setting.knots]
        a = EquationErrors(setting.series, setting.delays).arx(min(setting.orders["A"], 10), nb)[0]
        extras = {"a_gain": float(np.clip(abs(a.sum()), 10 / setting.series.longest, 1))}
        if self.kernel_a is not None and not self.is_a_linear(setting):
            extras["a_root"] = self._kernel_fit(setting)[0]
        return extras

    def _kernel_fit(self, setting: Structure) -> tuple[Any, Values]:
        """Across gaps A is not Gaussian. Its kernel's hyperparameters then come from the record with gaps bridged."""
        assert self.kernel_a is not None
        loose = replace(setting.series.bridged(), settled=np.zeros_like(setting.series.settled))
        structure = self.structure(replace(setting, series=loose, a_root=None))
        space, order = Space(structure), setting.orders["A"]
        values = space.values(find_peaks(space, [{}], 0.05)[0].position)
        own = {name: (structure.fixed | values)[f"a_{name}"] for name in self.kernel_a.hyperparameters}
        covariance = self.kernel_a.covariance(np, 1 + np.arange(order), own)
        root = (
            factor(covariance, covariance.diagonal() > 1e-8 * covariance.max())
            if setting.a_root is None
            else setting.a_root
        )
        a = structure.systems(values, structure.evaluate(values)[1][None]).a[0, 1:]
        return root, values | {"A_standard": np.linalg.lstsq(root, a, rcond=1e-6)[0]}

    def _start(self, series: Series, method: PEM | IV) -> Start:
        settings, known = self._search(series.excerpt())
        structure = self.structure(replace(settings[0][0], series=series))
        if isinstance(method, IV) and not (
            structure.setting.orders["A"] and len(series.inputs) and (self.nc, self.nd, self.nf) == (0, 0, 0)
        ):
            raise ValueError('method="iv" is for ARX with na of at least 1. Use method="pem" for this model.')
        return Start(structure, known)
