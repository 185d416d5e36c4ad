"""A model with a latent state on all the outputs: its parameters, and how they enter the Kalman filter."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayes_sysid import noise, priors
from bayes_sysid.data.channels import Channels
from bayes_sysid.inference.problem import Likelihood, Problem, sampling_effort
from bayes_sysid.lti.matrices import System, propagate
from bayes_sysid.models.base import Offset
from bayes_sysid.posterior.contents import Table
from bayes_sysid.posterior.systems.ensemble import Ensemble
from bayes_sysid.posterior.systems.realisations import Realisations
from bayes_sysid.priors import Hyperparameter, Normal
from bayes_sysid.problems.transfer import terms
from bayes_sysid.solvers.statespace.likelihood import Filtered, Unknowns
from bayes_sysid.solvers.statespace.multiseries import MultiSeries
from bayes_sysid.support import limits
from bayes_sysid.support.errors import DataError
from bayes_sysid.support.linalg import factor
from bayes_sysid.support.types import Array, Values

_FLAT = 1e4  # the width, in scales of the signals, of a prior that stands for none


class Form(ABC):
    """How named parameters make a system, for signals in units of their scales."""

    state_scale: Array
    shifts: tuple[int, ...]
    settles: bool = True
    """Whether a constant input leads to a steady state."""
    has_noise_std: bool = True
    """Whether the rows of the system's `root` have length one, so that ``noise_std`` scales them."""

    @abstractmethod
    def register(self, likelihood: Likelihood) -> None: ...

    @abstractmethod
    def system(self, values: Values) -> System: ...

    @abstractmethod
    def pull_back(self, values: Values, bar: System, bars: Values) -> None:
        """Add the gradient to `bars`, which has an entry for each free parameter."""

    def admits(self, values: Values) -> bool:
        """Whether the search for a maximum may go here."""
        return True

    def shown(self, system: System) -> System:
        """The equivalent system that the user is given."""
        return system

    def variables(self, drawn: Realisations, channels: Channels) -> dict[str, Table]:
        return {}


@dataclass(frozen=True, eq=False)
class Frame:
    """What is settled before a problem is built, other than its form."""

    panel: MultiSeries
    channels: Channels
    innovations: noise.Innovations
    offset: Offset
    given: terms.Given
    """Priors on "offset" and "transient_scale"."""
    flat: bool = False
    """Take the best initial state and offsets, as maximum likelihood does."""
    latent: bool = False
    """Give each Student-t innovation a weight to sample."""
    explicit: bool = False
    """Make the level a parameter."""
    temper: tuple[float, float] = (1.0, 0.0)
    """A factor on the log likelihood, and the value that it leaves as it is."""


class StateSpaceProblem(Problem):
    def __init__(self, form: Form, frame: Frame) -> None:
        super().__init__()
        self.form, self.frame, self.panel = form, frame, frame.panel
        panel, order, outputs = frame.panel, len(form.state_scale), len(frame.panel.series)
        pending = 0 if panel.first.settled.all() else sum(form.shifts)
        if len(panel) * (order + outputs + pending) * (order + outputs + 1) > 2 * limits.REGRESSOR_VALUES:
            raise DataError(
                f"The Kalman filter of order {order} over {len(panel)} samples needs too much memory. "
                "Resample the record, or lower the order or the delays."
            )
        self.stretches = panel.stretches(form.shifts)
        form.register(self)
        if form.has_noise_std:
            self._per_output("noise_std", frame.innovations.std, noise.std_prior(panel.scale))  # type: ignore[arg-type]
        self._level = None
        if frame.offset is True and (frame.explicit or frame.given.get("offset") is not None):
            self._level = "level" if frame.given.get("offset") is None else "offset"
            default = Normal(panel.origin, terms.OFFSET_WIDTH * panel.scale)  # type: ignore[arg-type]
            self._per_output(self._level, frame.given.get("offset"), default)
        width = terms.OFFSET_WIDTH * bool(frame.offset and not self._level)
        past = _FLAT if frame.flat else 1.0
        self.unknowns = Unknowns(width, frame.offset == "each", past, form.shifts, form.settles, frame.flat)
        if not frame.flat and not all(map(self.unknowns.is_known, self.stretches)):
            self.parameter("transient_scale", frame.given.get("transient_scale"), terms.transient_prior(1.0))
        if frame.latent and isinstance(frame.innovations, noise.StudentT):
            self.parameter("nu", frame.innovations.nu, noise.NU)
            self.priors["weights"] = priors.Mixing("nu", (outputs * len(panel),))
            self.coords["weights"] = {"innovation": np.arange(outputs * len(panel))}
        self._log_units = float(panel.scored.sum(axis=0) @ np.log(panel.scale))
        rounding = [each.rounding for each in panel.series] / panel.scale
        self._floor = np.maximum(noise.FLOOR, rounding * (not frame.flat)) * ("noise_std" in self.priors)
        self.effort = sampling_effort(len(panel))

    def _per_output(self, name: str, given: Hyperparameter, default: Normal) -> None:
        if len(self.panel.series) == 1:
            self.parameter(name, given, replace(default, centre=default.centre[0], spread=np.ravel(default.spread)[0]))
        else:
            self.parameter(name, given, replace(default, shape=self.panel.scale.shape))
            self.coords[name] = {"output": list(self.frame.channels.outputs)}

    def changed(self, **changes: object) -> StateSpaceProblem:
        return StateSpaceProblem(self.form, replace(self.frame, **changes))  # type: ignore[arg-type]

    def exact(self, marginalize: bool) -> StateSpaceProblem:
        heavy = isinstance(self.frame.innovations, noise.StudentT)
        panel = self.panel.weighted(np.ones(self.panel.scored.size)) if heavy else self.panel
        return self.changed(panel=panel, latent=True, explicit=not marginalize, temper=(1.0, 0.0))

    def _stds(self, values: Values) -> Array:
        return np.hypot(values["noise_std"] / self.panel.scale, self._floor)

    def system(self, values: Values) -> System:
        system = self.form.system(values := self.fixed | values)
        return system._replace(root=self._stds(values)[:, None] * system.root) if self.form.has_noise_std else system

    def _known_level(self, values: Values) -> Array:
        return (
            ((self.fixed | values)[self._level] - self.panel.origin) / self.panel.scale if self._level else np.zeros(1)
        )

    def filtered(self, values: Values, share: bool = True) -> Filtered:
        latent = "weights" in self.priors
        weights = np.reshape(values["weights"], (-1, len(self.panel))).T.copy() if latent else self.panel.weights
        transient = _FLAT if self.frame.flat else (self.fixed | values).get("transient_scale", 0.0)
        arguments = self.stretches, self.unknowns, float(transient), self._known_level(values), weights
        return Filtered(self.system(values), *arguments, share and not latent)

    def log_likelihood(self, filtered: Filtered) -> float:
        """In the user's units."""
        power, anchor = self.frame.temper
        return anchor + power * (-filtered.deviance / 2 - self._log_units - anchor)

    def evaluate(self, values: Values) -> tuple[float, Array]:
        filtered = self.filtered(values)
        return self.log_likelihood(filtered), filtered.offsets()[0].ravel()

    def gradient(self, values: Values) -> tuple[float, Values]:
        filtered, every, scale = self.filtered(values), self.fixed | values, self.panel.scale
        bar, bars = filtered.gradient(), {name: np.zeros(prior.shape) for name, prior in self.priors.items()}
        own: dict[Any, Any] = {
            "transient_scale": bar.transient,
            "weights": bar.weights.T,
            self._level: bar.level / scale,
        }
        system_bar = bar.system
        if self.form.has_noise_std:
            stds = self._stds(every)
            own["noise_std"] = (
                (bar.system.root * filtered.system.root).sum(axis=1) * every["noise_std"] / (stds * scale) ** 2
            )
            system_bar = system_bar._replace(root=stds[:, None] * system_bar.root)
        bars |= {name: np.reshape(own[name], bars[name].shape) for name in bars if name in own}
        self.form.pull_back(every, system_bar, bars)
        return self.log_likelihood(filtered), {name: self.frame.temper[0] * value for name, value in bars.items()}

    def conditional(self, values: Values) -> tuple[Array, Array]:
        if not self.unknowns.offset:
            return np.empty(0), np.empty((0, 0))
        mean, roots = self.filtered(values).offsets()
        return mean.ravel(), block_diag(*roots) / np.sqrt(self.frame.temper[0])

    def systems(self, values: Values, coefficients: Array) -> Realisations:
        count, panel, first = len(coefficients), self.panel, self.panel.first
        constant = np.zeros((count, len(panel.series))) + self._known_level(values)
        if self.unknowns.offset:
            constant = coefficients.reshape(count, -1, len(panel.series)).mean(axis=1)
        f, b, c, d, k, q, root = (np.repeat(m[None], count, axis=0) for m in self.form.shown(self.system(values)))
        scales = first.input_origin, panel.origin, panel.scale, self.form.state_scale, np.array(self.form.shifts, int)
        nu = np.full(count, (self.fixed | values).get("nu", np.inf), float)
        return Realisations(first.input_scale, self.unknowns.own_offsets, *scales, f, b, c, d, k, q, root, constant, nu)

    def variables(self, systems: Ensemble, coefficients: Array) -> dict[str, Table]:
        assert isinstance(systems, Realisations)
        found, outputs = self.form.variables(systems, self.frame.channels), len(self.panel.series)

        def by_output(values: Array, coords: dict[str, Array]) -> Table:
            named = {"output": list(self.frame.channels.outputs)}
            return Table(values, coords | named) if outputs > 1 else Table(values[..., 0], coords)

        if "noise_std" in self.priors and self.form.has_noise_std:
            found["noise_std"] = by_output(np.linalg.norm(systems.root, axis=2) * self.panel.scale, {})
        if self.unknowns.own_offsets:
            own = (coefficients.reshape(len(systems), -1, outputs) - systems.constant[:, None]) * self.panel.scale
            found["offset"] = by_output(systems.offset()[:, None] + own, {"experiment": np.arange(own.shape[1])})
        elif self.frame.offset:
            found["offset"] = by_output(systems.offset(), {})
        return found

    def expected_squares(self, values: Values) -> Array:
        """Of the standardised noise, output by output and NaN where it is not scored, by Fisher's identity."""
        squares = 1 / self.panel.weights - 2 * self.filtered(values, share=False).gradient().weights
        return np.where(self.panel.scored, squares.clip(0), np.nan).T.ravel()

    def leave_one_out(self, values: Values, coefficients: Array, integrate: bool) -> Array:
        return (self.filtered(values).leave_one_out() - np.log(self.panel.scale)).T[self.panel.scored.T]

    def replicate(self, values: Values, rng: np.random.Generator) -> Array:
        filtered, parts = self.filtered(values), []
        f, b, c, d, k, q, root = filtered.system
        shocks, initial, shared = factor(q), factor(filtered.initial), rng.standard_normal(len(c))
        for each in filtered.passes:
            drawn = np.append(rng.standard_normal(len(each.columns) - 1), 1.0)
            drawn[each.local : -1] = shared[: len(drawn) - 1 - each.local]
            start, u = initial @ rng.standard_normal(initial.shape[1]), np.zeros(each.stretch.u.shape)
            for weight, column in zip(drawn, each.columns, strict=True):
                start += weight * column.start
                u[: len(column.u)] += weight * column.u
            level = self.unknowns.offset * drawn[each.past : -1] if self.unknowns.offset else filtered.level
            e = rng.standard_normal(each.variances.shape) * np.sqrt(each.variances) @ root.T
            drive = u @ b.T + e @ k.T + rng.standard_normal((len(u), shocks.shape[1])) @ shocks.T
            free = propagate(f[None].copy(), np.eye(len(f))[None], c[None].copy(), start[None], drive, len(u))[0]
            parts.append(free.T + u @ d.T + e + level)
        return (self.panel.origin + self.panel.scale * np.concatenate(parts)).T[self.panel.scored.T]
