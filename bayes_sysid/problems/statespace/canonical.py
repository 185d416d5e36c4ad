"""The black-box state-space model's parameters."""

from math import comb
from typing import Any

import numpy as np

from bayes_sysid import priors
from bayes_sysid.data.channels import Channels
from bayes_sysid.inference.delays import Delays
from bayes_sysid.inference.problem import Likelihood
from bayes_sysid.lti.matrices import System, canonical_rows, spectral_radius, with_stable_predictor
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.realisations import Realisations
from bayes_sysid.priors import Given, Normal
from bayes_sysid.problems.statespace.problem import Form
from bayes_sysid.support import Array, Values


def shifts_of(delays: Delays) -> tuple[int, ...]:
    """The state itself delays an input by one sample."""
    return tuple(max(delay - 1, 0) for delay in delays)


class Canonical(Form):
    """The innovation form whose states are the next predictions of the outputs, ``indices`` of each.

    So B and K hold the first samples of the impulse responses, and every parameter means something.
    """

    richer = "Raise the order"

    def __init__(self, indices: tuple[int, ...], delays: Delays, given: Given, scale: Array) -> None:
        self.indices = indices
        self.given = given
        self.state_scale = np.repeat(scale, indices)
        self.shifts = shifts_of(delays)
        self._direct = np.array(delays, int) == 0
        self._stacked, self._free = canonical_rows(indices)
        self._lower = np.tril_indices(len(indices), -1)

    def register(self, likelihood: Likelihood) -> None:
        outputs = len(self.indices)
        order = len(self.state_scale)
        stable = comb(max(self.indices), max(self.indices) // 2)  # the largest coefficient of a stable polynomial
        for letter, size, spread in (
            ("F", outputs * order, max(priors.A_STD, stable / 2)),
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
        outputs = len(self.indices)
        order = len(self.state_scale)
        stacked = self._stacked.copy()
        stacked[self._free] = values["F_free"].reshape(outputs, order)
        d = np.zeros((outputs, len(self.shifts)))
        if "D_free" in values:
            d[:, self._direct] = values["D_free"].reshape(outputs, -1)
        root = np.eye(outputs)
        if outputs > 1:
            root[self._lower] = values["noise_mixing"]
            root /= np.linalg.norm(root, axis=1, keepdims=True)
        b = values.get("B_free", np.empty(0)).reshape(order, len(self.shifts))
        k = values["K_free"].reshape(order, outputs)
        return System(stacked[outputs:], b, stacked[:outputs], d, k, np.zeros((order, order)), root)

    def _entries(self, system: System) -> Values:
        free = {"F": np.vstack([system.c, system.f])[self._free], "B": system.b, "D": system.d[:, self._direct]}
        return {f"{letter}_free": matrix.ravel() for letter, matrix in (free | {"K": system.k}).items() if matrix.size}

    def pull_back(self, values: Values, bar: System, bars: Values) -> None:
        """A row of the root is r = m / |m| with m_ii = 1, so m_bar = (r_bar − r (r · r_bar)) r_ii."""
        bars |= {name: own for name, own in self._entries(bar).items() if name in bars}
        if "noise_mixing" in bars:
            root = self.system(values).root
            across = bar.root - root * (root * bar.root).sum(axis=1, keepdims=True)
            bars["noise_mixing"] = (across * root.diagonal()[:, None])[self._lower]

    def values(self, system: System, scale: Array) -> Values:
        """Of a system that is in this form."""
        stds = np.linalg.norm(system.root, axis=1) * scale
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
        u = {"input": list(channels.inputs)}
        y = {"output": list(channels.outputs)}
        coords: dict[str, Any] = {"F": x | {"other_state": states}, "B": x | u, "C": y | x, "D": y | u, "K": x | y}
        matrices = drawn.matrices()
        return {name: Table(matrices[name], own) for name, own in coords.items() if matrices[name].any()}
