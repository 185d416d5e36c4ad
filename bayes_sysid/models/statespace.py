"""The black-box state-space model."""

from __future__ import annotations

from collections.abc import Mapping
from math import comb
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayes_sysid import noise as noises
from bayes_sysid.data.channels import Channels
from bayes_sysid.data.record import Data
from bayes_sysid.inference.delays import Delays, DelaySearch, delay_prior
from bayes_sysid.inference.problem import Likelihood
from bayes_sysid.lti.matrices import System, canonical_rows, spectral_radius, to_canonical, with_stable_predictor
from bayes_sysid.models.base import Offset
from bayes_sysid.models.joint import JointModel
from bayes_sysid.models.transfer import PerInput, checked, per_input
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.realisations import Realisations
from bayes_sysid.priors import Hyperparameter, Normal
from bayes_sysid.problems.preparation import check_delays
from bayes_sysid.problems.statespace.problem import Form, Frame, StateSpaceProblem
from bayes_sysid.problems.statespace.scoring import Optimum, maximise
from bayes_sysid.problems.transfer import terms
from bayes_sysid.solvers.statespace.multiseries import MultiSeries
from bayes_sysid.solvers.statespace.subspace import LagRegression, subspace
from bayes_sysid.solvers.transfer.starts import likely_delays
from bayes_sysid.support import limits
from bayes_sysid.support.types import Array, Values

_HIGHEST = 10  # of an order that is left open
_PARAMETERS = 600


class Canonical(Form):
    """The innovation form whose states are the next predictions of the outputs, ``indices`` of each.

    So B and K hold the first samples of the impulse responses, and every parameter means something.
    """

    def __init__(self, indices: tuple[int, ...], delays: Delays, given: terms.Given, scale: Array) -> None:
        self.indices, self.given = indices, given
        self.state_scale, self.shifts = np.repeat(scale, indices), tuple(max(delay - 1, 0) for delay in delays)
        self._direct = np.array(delays, int) == 0
        self._stacked, self._free = canonical_rows(indices)
        self._lower = np.tril_indices(len(indices), -1)

    def register(self, likelihood: Likelihood) -> None:
        outputs, order, longest = len(self.indices), len(self.state_scale), max(self.indices)
        for letter, size, spread in (
            ("F", outputs * order, max(terms.A_STD, comb(longest, longest // 2) / 2)),  # as large as a stable one's
            ("B", order * len(self.shifts), 1.0),
            ("D", outputs * int(self._direct.sum()), 1.0),
            ("K", order * outputs, 1.0),
        ):
            if size:
                default = Normal(0.0, spread, shape=(size,))
                likelihood.parameter(f"{letter}_free", self.given.get(letter), default, f"{letter}_order")
        if outputs > 1:
            default = Normal(0.0, 1.0, shape=self._lower[0].shape)
            likelihood.parameter("noise_mixing", self.given.get("noise_mixing"), default)

    def system(self, values: Values) -> System:
        outputs, order, inputs = len(self.indices), len(self.state_scale), len(self.shifts)
        stacked, d, root = self._stacked.copy(), np.zeros((outputs, inputs)), np.eye(outputs)
        stacked[self._free] = values["F_free"].reshape(outputs, order)
        if "D_free" in values:
            d[:, self._direct] = values["D_free"].reshape(outputs, -1)
        if outputs > 1:
            root[self._lower] = values["noise_mixing"]
            root /= np.linalg.norm(root, axis=1, keepdims=True)
        b, k = values.get("B_free", np.empty(0)).reshape(order, inputs), values["K_free"].reshape(order, outputs)
        return System(stacked[outputs:], b, stacked[:outputs], d, k, np.zeros((order, order)), root)

    def _entries(self, system: System) -> Values:
        free = {"F": np.vstack([system.c, system.f])[self._free], "B": system.b, "D": system.d[:, self._direct]}
        return {f"{letter}_free": matrix.ravel() for letter, matrix in (free | {"K": system.k}).items() if matrix.size}

    def pull_back(self, values: Values, bar: System, bars: Values) -> None:
        bars |= {name: own for name, own in self._entries(bar).items() if name in bars}
        if "noise_mixing" in bars:
            root = self.system(values).root
            across = bar.root - root * (root * bar.root).sum(axis=1, keepdims=True)
            bars["noise_mixing"] = (across * root.diagonal()[:, None])[self._lower]

    def values(self, system: System, panel: MultiSeries) -> Values:
        """Of a system that is in this form."""
        stds = np.linalg.norm(system.root, axis=1) * panel.scale
        mixing = (system.root / system.root.diagonal()[:, None])[self._lower]
        return self._entries(system) | {"noise_std": stds if len(stds) > 1 else stds[0], "noise_mixing": mixing}

    def admits(self, values: Values) -> bool:
        """An unstable predictor would let an estimated initial state cancel the noise."""
        system = self.system(values)
        return bool(spectral_radius(system.f - system.k @ system.c) < 1)

    def shown(self, system: System) -> System:
        return with_stable_predictor(system)

    def variables(self, drawn: Realisations, channels: Channels) -> dict[str, Table]:
        states = np.arange(len(self.state_scale))
        x: dict[str, Any] = {"state": states}
        u, y = {"input": list(channels.inputs)}, {"output": list(channels.outputs)}
        coords: dict[str, Any] = {"F": x | {"other_state": states}, "B": x | u, "C": y | x, "D": y | u, "K": x | y}
        matrices = drawn.matrices()
        return {name: Table(matrices[name], own) for name, own in coords.items() if matrices[name].any()}


class StateSpace(JointModel):
    """x(t+1) = F x + B u + K e and y = offset + C x + D u + e, on all the inputs and outputs jointly.

    The search starts from subspace estimates, and the likelihood is the Kalman filter's.

    Parameters
    ----------
    order : int, optional
        The number of states. By default the one up to 10 with the best BIC.
    nk : int, list of int or None
        The lag, in samples, at which each input first acts. 0 has a D, 1 has none, and more delays the input by
        ``nk − 1``. By default the likeliest.
    noise : White or StudentT, optional
        The distribution of e. Its ``std`` may be one for each output.
    offset : bool or "each", default True
        Estimate a constant in each output: one for all experiments, or one for each.
    priors : dict, optional
        Numbers or PyMC distributions for the free entries of "F", "B", "D" and "K" and for "noise_mixing" and
        "transient_scale", all for signals divided by their standard deviations; and for "offset", in y's units.

    Examples
    --------
    >>> post = bs.StateSpace(order=2, nk=2).fit(bs.study.example())
    >>> post.coefficients["F"].round(1)
    array([[ 0. ,  1. ],
           [-0.6,  1.5]])
    """

    _remedy = "Raise the order"

    def __init__(
        self,
        *,
        order: int | None = None,
        nk: PerInput = None,
        noise: noises.Noise | None = None,
        offset: Offset = True,
        priors: Mapping[str, Hyperparameter] | None = None,
    ) -> None:
        super().__init__(noise, offset)
        self.order = None if order is None else limits.whole_number("order", order, 1, limits.ORDER)
        self.nk, self.priors = checked("nk", nk, 0, limits.EXACT_LENGTH), dict(priors or {})
        names = [*"FBDK", "noise_mixing", "transient_scale", *["offset"] * (offset is True)]
        for name in self.priors:
            if name not in names:
                raise ValueError(f"This model has no prior named {name!r}. It has {names}.")

    def _arguments(self) -> dict[str, Any]:
        return {"order": self.order, "nk": self.nk, "priors": self.priors or None}

    def _frame(self, experiments: list[Data]) -> Frame:
        inputs, outputs = len(experiments[0].input_names), len(experiments[0].output_names)
        if (count := _size(self.order or 1, inputs, outputs)) > _PARAMETERS:
            raise ValueError(
                f"This model has {count} parameters, and the limit is {_PARAMETERS}. "
                "Lower the order, or fit fewer outputs at a time."
            )
        frame = self._framed(experiments, -(-count // outputs), "offset" not in self.priors, self.priors)
        check_delays(per_input("nk", self.nk, inputs), frame.panel.first)
        return frame

    def _starts(self, frame: Frame, delays: Delays, systems: list[System | None]) -> list[Optimum]:
        """The systems in canonical form, the best first."""
        found = []
        if frame.panel.weights.min() < 1e-3:  # K would carry a spike in the sensor into the state
            systems = systems + [system._replace(k=0 * system.k) for system in systems if system is not None]
        for system in systems:
            if system is not None and all(np.isfinite(matrix).all() for matrix in system):
                moved, indices = to_canonical(system)
                form = Canonical(indices, delays, self.priors, frame.panel.scale)
                found.append(maximise(StateSpaceProblem(form, frame), form.values(moved, frame.panel), 0))
        return sorted(found, key=lambda start: -start.height)

    def _search(self, frame: Frame) -> tuple[Optimum, float]:
        panel = frame.panel
        given, prior = per_input("nk", self.nk, len(panel.first.inputs)), np.log(delay_prior(panel.first))
        unknown = [index for index, delay in enumerate(given) if delay is None]
        tried: dict[tuple[int, Delays], Optimum] = {}

        def log_prior(delays: Delays) -> float:
            return float(sum(prior[delays[index]] for index in unknown))

        def score(order: int, delays: Delays) -> float:
            if (order, delays) not in tried:
                starts = self._starts(frame, delays, _estimates(panel, order, delays))[:1]
                if (order - 1, delays) in tried:  # so that a higher order never fits worse
                    starts += self._starts(frame, delays, [_extended(tried[order - 1, delays])])
                tried[order, delays] = max((start.continued(10, 0.5) for start in starts), key=lambda run: run.height)
            return tried[order, delays].penalised + log_prior(delays)

        def best_order(delays: Delays) -> int:
            best = self.order or 1
            for order in range(2, 0 if self.order else _HIGHEST + 1):
                size = _size(order, len(delays), len(panel.series))
                if order > best + 2 or size > min(panel.samples / 3, _PARAMETERS):
                    break
                best = max(best, order, key=lambda each: score(each, delays))
            return best

        delays = _first_delays(panel, given)
        order, first = best_order(delays), delays
        for index in unknown:
            for step in (-1, 1):
                while 0 <= delays[index] + step < len(prior):
                    moved = (*delays[:index], delays[index] + step, *delays[index + 1 :])
                    if not score(order, moved) > score(order, delays):
                        break
                    delays = moved
        if delays != first:  # a wrong delay costs states
            order = best_order(delays)
        runs = [start.continued(8, 0.5) for start in self._starts(frame, delays, _estimates(panel, order, delays))]
        runs += [tried[order, delays]] if (order, delays) in tried else []
        finals = [run.continued(60) for run in sorted(runs, key=lambda run: -run.height)[:2]]
        return max(finals, key=lambda run: run.height), log_prior(delays)


def _estimates(panel: MultiSeries, order: int, delays: Delays) -> list[System | None]:
    """Subspace estimates, the best first, and a plain start that serves where the record allows none."""
    outputs, direct = len(panel.series), np.array(delays, int) == 0
    stretches, shortest = panel.filled().stretches([max(delay - 1, 0) for delay in delays]), order // outputs + 1
    options = [(order + 1, False), (2 * shortest + 3, True), (3 * shortest + 9, True), (3 * shortest + 9, False)]
    systems = [subspace(stretches, order, direct, horizon, weighted) for horizon, weighted in options]
    b, d = np.zeros((order, len(delays))), np.zeros((outputs, len(delays)))
    c = 1.0 * (np.arange(order) % outputs == np.arange(outputs)[:, None])
    f = np.diag(np.linspace(0.9, 0.1, order))
    return [*systems, System(f, b, c, d, 0.01 * c.T, 0 * f, 0.5 * np.eye(outputs))]


def _extended(found: Optimum) -> System:
    """The same system with one more state, which nothing drives yet."""
    f, b, c, d, k, q, root = found.problem.system(found.values)
    b, k = (np.pad(matrix, ((0, 1), (0, 0))) for matrix in (b, k))
    return System(
        block_diag(f, 0.3), b, np.pad(c, ((0, 0), (0, 1)), constant_values=0.1), d, k, np.pad(q, (0, 1)), root
    )


def _size(order: int, inputs: int, outputs: int) -> int:
    """The free entries of F, B and K."""
    return order * (inputs + 2 * outputs)


def _first_delays(panel: MultiSeries, given: list[int | None]) -> Delays:
    """From a long autoregression: the window of each input's lags that fits best, less its idle start."""
    if None not in given:
        return tuple(delay or 0 for delay in given)
    filled, outputs = panel.filled(), len(panel.series)
    search, width = DelaySearch(filled.first, given), int(np.clip(len(panel) // (8 * (len(given) + outputs)), 1, 8))
    for series in filled.series[1:]:
        search.hints = [
            [*a, *b] for a, b in zip(search.hints, likely_delays(series, len(search.prior) - 1), strict=True)
        ]
    regression = LagRegression(filled.stretches([0] * len(given)), width, len(search.prior) + width)
    search.sweep(lambda delays: regression.score([range(delay, delay + width) for delay in delays]), wide=True)
    lags = [range(delay, delay + width) for delay in search.best]
    for index in search.open:
        full, window = regression.score(lags), lags[index]
        for dropped in range(1, width + 1):
            shorter = [*lags[:index], window[dropped:], *lags[index + 1 :]]
            if full - regression.score(shorter) > 3 + dropped * outputs:
                lags[index] = range(min(window[dropped - 1], len(search.prior) - 1), window.stop)
                break
        else:  # an input with no effect
            lags[index] = range(1, 1 + width)
    return tuple(window.start for window in lags)
