"""The impulse response under a kernel prior."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid.data.series import Series
from bayes_sysid.inference.delays import Delays, DelaySearch
from bayes_sysid.inference.peaks import find_peaks
from bayes_sysid.inference.problem import Alternative, Space
from bayes_sysid.kernels import TC, Kernel
from bayes_sysid.lti.knots import is_dense, spaced_knots
from bayes_sysid.models.base import Offset
from bayes_sysid.models.estimation import Start
from bayes_sysid.models.methods import IV, PEM
from bayes_sysid.models.transfer import Kernels, PerInput, TransferModel, as_structure, checked, per_input
from bayes_sysid.priors import Hyperparameter
from bayes_sysid.problems.transfer.problem import Structure
from bayes_sysid.problems.transfer.systems import input_suffix
from bayes_sysid.solvers import residuals
from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.types import Array, Values

_KNOTS = 150  # for each input; an open length up to this has a coefficient at every lag
_PILOT_KNOTS = 60
_RINGING = 500  # the most coefficients that are tried for a long response that straight lines would miss


class FIR(TransferModel):
    """y = offset + Σ g(k) u(t − k) + noise, with g ~ N(0, K) for each input.

    Parameters
    ----------
    nb : int, list of int or None
        The number of coefficients. By default, enough for the response to die out.
    nk : int, list of int or None
        The lag of the first one, which may be 0. By default it is inferred.
    kernel : Kernel, str, list or None
        K, for all inputs or for each. By default `kernels.TC`. Each input has its own hyperparameters.
    noise : noise model, optional
        White by default.
    offset : bool or "each", default True
        Estimate a constant in the output: one for all experiments, or one for each.
    priors : dict, optional
        Numbers or PyMC distributions for "offset", for the reflection coefficients "C" and "D" of coloured noise,
        and for "transient_std" and "transient_decay" of the unknown past.

    Examples
    --------
    >>> post = bs.FIR(kernel=bs.kernels.DC()).fit(bs.study.example())
    >>> int(post.delay.idxmax())
    2
    """

    response = "g"

    def __init__(
        self,
        *,
        nb: PerInput = None,
        nk: PerInput = None,
        kernel: Kernels | None = None,
        noise: noises.Noise | None = None,
        offset: Offset = True,
        priors: Mapping[str, Hyperparameter] | None = None,
    ) -> None:
        super().__init__(nk, kernel, noise, offset, priors, "")
        self.nb = checked("nb", nb, 1, limits.RESPONSE_LENGTH)

    def _arguments(self) -> dict[str, Any]:
        return {"nb": self.nb, "nk": self.nk, "kernel": self.kernel, "priors": self.priors or None}

    def _kernels(self, inputs: int) -> list[Kernel]:
        if not inputs:
            raise DataError("FIR needs an input, and these data have none. For a time series use bs.AR or bs.ARMA.")
        return per_input("kernel", self.kernel or TC(), inputs)

    def unknowns(self, inputs: int) -> int:
        self._given_knots(inputs)
        return self.colour.nc + self.colour.nd

    def _given_knots(self, inputs: int) -> list[Array | None]:
        found: list[Array | None] = []
        for nb, kernel in zip(per_input("nb", self.nb, inputs), self._kernels(inputs), strict=True):
            if kernel.size is not None and nb not in (None, kernel.size):
                raise ValueError(f"The kernel's matrix has {kernel.size} rows, but nb is {nb}. Leave nb out.")
            length = nb or kernel.size
            if length and length > limits.EXACT_LENGTH and not kernel.is_smooth:
                raise ValueError(
                    f"With {kernel!r}, nb may be at most {limits.EXACT_LENGTH}. Use TC, DC or SS, or resample."
                )
            found.append(spaced_knots(length, length if length <= limits.EXACT_LENGTH else _KNOTS) if length else None)
        return found

    def _setting(self, series: Series, delays: Delays, knots: list[Array]) -> Structure:
        orders = {"F": [0] * len(knots), "A": 0, "C": self.colour.nc, "D": self.colour.nd}
        return Structure(series, delays, tuple(knots), orders)

    def _peak(self, setting: Structure, guess: Values) -> Values:
        space = Space(self.structure(setting))
        return space.values(find_peaks(space, [guess], tolerance=0.05)[0].position)

    def _sweep(self, search: DelaySearch, setting: Structure, values: Values, wide: bool) -> None:
        def score(delays: Delays) -> float:
            space = Space(self.structure(replace(setting, delays=delays)))
            return space.log_density(space.position(values))[0]

        search.sweep(score, wide)

    def explore(self, series: Series) -> list[Alternative]:
        inputs, part = len(series.inputs), series.excerpt()
        given, search = self._given_knots(inputs), DelaySearch(part, per_input("nk", self.nk, inputs))
        knots = [own for own in given if own is not None]
        values: Values = {}
        if len(knots) < inputs:
            knots, values = self._find_lengths(series, search, given)
        elif search.open:
            setting = self._setting(part, search.best, knots)
            self._sweep(search, setting, values := self._peak(setting, {}), wide=True)
        if search.open:
            setting = self._setting(part, search.best, knots)
            self._sweep(search, setting, values := self._peak(setting, values), wide=False)
        shortlist = search.shortlist(10 if sum(map(len, knots)) <= 2 * _KNOTS else 4)
        return [
            Alternative(self.structure(self._setting(series, d, knots)), weight, [values]) for d, weight in shortlist
        ]

    def _find_lengths(
        self, series: Series, search: DelaySearch, given: list[Array | None]
    ) -> tuple[list[Array], Values]:
        """A coarse TC fit that reaches past the record's end tells the time scale, and the real kernel refines it."""
        kernels, longest = self._kernels(len(given)), min(4 * series.longest, limits.RESPONSE_LENGTH)
        pilot = FIR(noise=self.noise, offset=self.offset, priors=self.priors)
        knots = [spaced_knots(longest, _PILOT_KNOTS)] * len(given)
        if search.open:
            setting = pilot._setting(series.excerpt(), search.best, knots)
            pilot._sweep(search, setting, pilot._peak(setting, {}), wide=True)
        values = pilot._peak(setting := pilot._setting(series, search.best, knots), {})
        lengths = pilot._lengths(setting, values, longest)
        if 1.5 * (cap := pilot._length_under_colour(setting, values, longest)) < max(lengths):
            longest, lengths = cap, [min(length, cap) for length in lengths]
            values = {name: value for name, value in values.items() if name == "noise_std"}
        values = (
            values
            if self.kernel is None
            else {k: v for k, v in values.items() if not k.startswith(("variance", "decay"))}
        )

        def basis(count: int) -> list[Array]:
            most = limits.COEFFICIENTS // len(given)
            rough = [np.arange(min(n, _RINGING, most)) for n in lengths]
            free = [
                spaced_knots(n, min(count, most)) if k.is_smooth else r
                for n, k, r in zip(lengths, kernels, rough, strict=True)
            ]
            return [found if own is None else own for own, found in zip(given, free, strict=True)]

        for _ in range(3):
            setting = self._setting(series, search.best, knots := basis(_KNOTS))
            values = self._peak(setting, values)
            needed = self._lengths(setting, values, longest)
            grow = [
                k.is_stable and own is None and new > 1.2 * old
                for k, own, new, old in zip(kernels, given, needed, lengths, strict=True)
            ]
            if not any(grow):
                break
            lengths = [new if more else old for more, new, old in zip(grow, needed, lengths, strict=True)]
        if len(given) <= 2 and not all(map(is_dense, knots)):
            finer = basis(_RINGING)
            space = Space(self.structure(self._setting(series, search.best, finer)))
            coarse = Space(self.structure(setting))
            if space.log_density(space.position(values))[0] > coarse.log_density(coarse.position(values))[0] + 3:
                return finer, values
        return knots, values

    def _length_under_colour(self, setting: Structure, values: Values, longest: int) -> int:
        """Under white noise a slow disturbance passes for a slow response. This is the length without it."""
        if isinstance(self.noise, noises.ARMA | noises.Known):
            return longest
        white = self.structure(setting := replace(setting, series=setting.series.excerpt()))
        if not residuals.whiteness(white.innovations(values)).exceeds(*residuals.FAR_FROM_WHITE):
            return longest
        rival = FIR(noise=noises.ARMA(2), offset=self.offset)
        found = rival._peak(own := rival._setting(setting.series, setting.delays, list(setting.knots)), {})
        coloured = rival.structure(own)
        errors = residuals.clipped(coloured.innovations(found))
        # Ringing between the pilot's knots colours the residuals too, but leaves them following the input.
        is_missed = any(residuals.InputTests(errors, u).past(_KNOTS).p_value < 1e-6 for u in setting.series.inputs)
        is_better = coloured.evaluate(found)[0] > white.evaluate(values)[0] + 10
        return max(rival._lengths(own, found, longest)) if is_better and not is_missed else longest

    def _lengths(self, setting: Structure, values: Values, longest: int) -> list[int]:
        """For each input, the lag past which its prior has under 0.5% of its area and nothing the data could see."""
        series, probe = setting.series, 1 + spaced_knots(longest, 120)
        values, lengths = self.structure(setting).fixed | values, []
        for index, kernel in enumerate(self._kernels(len(series.inputs))):
            suffix = input_suffix(index, len(series.inputs))
            own = {name: values[name + suffix] for name in kernel.hyperparameters}
            sizes = np.sqrt(
                np.maximum(np.diag(kernel.covariance(np, probe[probe <= (kernel.size or longest)], own)), 0)
            )
            beyond = np.cumsum((sizes * np.gradient(probe)[: len(sizes)])[::-1])[::-1]
            visible = sizes * series.input_scale[index] * np.sqrt(series.samples) > 0.3 * values["noise_std"]
            matters = np.flatnonzero((beyond > 0.005 * beyond[0]) | visible)
            lengths.append(max(int(probe[min(int(matters.max(initial=0)) + 1, len(probe) - 1)]), 10))
        return lengths

    def _start(self, series: Series, method: PEM | IV) -> Start:
        if isinstance(method, IV):
            raise ValueError('method="iv" is for ARX. Least squares on FIR is unbiased already: use method="pem".')
        setting = as_structure(self.explore(series)[0].problem).setting
        most = series.samples // (3 * len(setting.knots))  # least squares needs several samples for each coefficient
        given = self._given_knots(len(setting.knots))
        knots = [
            spaced_knots(min(int(found[-1]) + 1, series.longest // 3 + 1), max(min(most, len(found)), 3))
            if own is None
            else own
            for own, found in zip(given, setting.knots, strict=True)
        ]
        return Start(self.structure(replace(setting, knots=tuple(knots))))
