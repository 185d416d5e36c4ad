"""Draws of a transfer-function model with one output."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayes_sysid.lti import knots, polynomials
from bayes_sysid.lti.filters import filtered, recursion, whole
from bayes_sysid.lti.polynomials import multiply, on_circle, padded
from bayes_sysid.posterior.systems.ensemble import PER_DRAW, Draws, Ensemble
from bayes_sysid.solvers.transfer.whitening import gains, stationary_covariance
from bayes_sysid.support.types import Array

_BLOCK = 8192


@dataclass(frozen=True, eq=False)
class Branch(Draws):
    """q^-delay B / F, from one input. B's coefficients stand at `knots`, with straight lines between them."""

    input: int
    knots: Array
    delay: Array = field(metadata=PER_DRAW)
    numerator: Array = field(metadata=PER_DRAW)
    denominator: Array = field(metadata=PER_DRAW)

    @property
    def length(self) -> int:
        return int(self.knots[-1]) + 1

    def expanded(self, length: int | None = None) -> Array:
        return knots.interpolate(self.numerator, self.knots, length or self.length)

    def gain(self) -> Array:
        return self.numerator @ knots.areas(self.knots) / self.denominator.sum(axis=1)

    def finish(self, signals: Array) -> Array:
        """Apply 1 / F and the delay."""
        if self.denominator.shape[1] > 1:
            signals = filtered(signals, None, self.denominator)
        out = np.zeros_like(signals)
        for delay in np.unique(self.delay[self.delay < signals.shape[1]]):
            rows = self.delay == delay
            out[rows, delay:] = signals[rows, : signals.shape[1] - delay]
        return out

    def respond(self, u: Array) -> Array:
        out, step = np.empty((len(self.delay), len(u))), max(_BLOCK, self.length)
        for start in range(0, len(u), step):
            begin = max(start - self.length - 1, 0)
            part = u[begin : start + step]
            out[:, start : start + step] = (
                self.numerator @ knots.regressors(part, self.knots, whole(len(part)))[:, start - begin :]
            )
        return self.finish(out)

    def frequency(self, angles: Array) -> Array:
        if knots.is_dense(self.knots):
            numerator = on_circle(self.numerator, angles)
        else:
            numerator = self.numerator @ on_circle(
                knots.interpolate(np.eye(len(self.knots)), self.knots, self.length), angles
            )
        return numerator / on_circle(self.denominator, angles) * np.exp(-1j * np.outer(self.delay, angles))


@dataclass(frozen=True, eq=False)
class Transfer(Ensemble):
    """A (y − output_origin) = Σ branches (u − input_origin) + constant + (C / D) e.

    Several branches may share an input. One whose numerator is zero in some draw is absent from that draw.
    """

    input_origin: Array
    output_origin: float
    output_scale: float
    branches: tuple[Branch, ...] = field(metadata=PER_DRAW)
    a: Array = field(metadata=PER_DRAW)
    c: Array = field(metadata=PER_DRAW)
    d: Array = field(metadata=PER_DRAW)
    constant: Array = field(metadata=PER_DRAW)
    noise_std: Array = field(metadata=PER_DRAW)
    nu: Array = field(metadata=PER_DRAW)

    def __len__(self) -> int:
        return len(self.constant)

    def _by_input(self, parts: list[Array], shape: tuple[int, ...]) -> Array:
        out = np.zeros((len(self), 1, len(self.input_origin), *shape), np.result_type(float, *parts))
        for branch, part in zip(self.branches, parts, strict=True):
            out[:, 0, branch.input] += part
        return out

    def _over_a(self, signals: Array) -> Array:
        return filtered(signals, None, self.a) if self.a.shape[1] > 1 else signals

    def impulse(self, length: int) -> Array:
        return self._by_input([self._over_a(b.finish(b.expanded(length))) for b in self.branches], (length,))

    def frequency(self, angles: Array) -> Array:
        a = on_circle(self.a, angles)
        return self._by_input([branch.frequency(angles) / a for branch in self.branches], angles.shape)

    def noise_impulse(self, length: int) -> Array:
        pulses = padded(self.noise_std[:, None], length)
        return filtered(pulses, self.c, multiply(self.a, self.d))[:, None, None]

    def noise_spectrum(self, angles: Array) -> Array:
        shape = on_circle(self.c, angles) / on_circle(multiply(self.a, self.d), angles)
        return np.abs(self.noise_std[:, None] * shape)[:, None] ** 2

    def tails(self) -> Array:
        return self.nu[:, None]

    def _settled_drive(self, level: Array) -> Array:
        return self.constant + sum(b.gain() * (level - self.input_origin)[b.input] for b in self.branches)

    def offset(self) -> Array:
        """(draws,): the output that settles under zero input."""
        return self.output_origin + self._settled_drive(np.zeros(len(self.input_origin))) / self.a.sum(axis=1)

    def _drive(self, inputs: Array, level: Array) -> Array:
        drive = np.zeros((len(self), inputs.shape[1]))
        for branch in self.branches:
            if (rows := np.flatnonzero(branch.numerator.any(axis=1))).size:
                drive[rows] += branch.take(rows).respond(inputs[branch.input] - level[branch.input])
        return drive

    def simulate(self, inputs: Array, level: Array) -> Array:
        settled, settles = self._settled_drive(level), self.settles()
        drive = self._drive(inputs, level)
        drive += np.where(settles, 0.0, settled)[:, None]
        steady = np.where(settles, settled / self.a.sum(axis=1), 0.0) + self.output_origin
        return (self._over_a(drive) + steady[:, None])[:, None]

    def predict(self, inputs: Array, level: Array, y: Array, simulated: Array, horizon: int) -> tuple[Array, Array]:
        observed, bounds, settles = ~np.isnan(y[0]), whole(y.shape[1]), self.settles()
        autoregressive = multiply(self.a, self.d)
        order = max(autoregressive.shape[1], self.c.shape[1]) - 1
        if order == 0:
            return simulated, np.broadcast_to(self.noise_std[:, None, None], simulated.shape)
        a, c, d = (np.ascontiguousarray(padded(p[:, 1:], order)) for p in (autoregressive, self.c, self.d))
        # A simulation that does not settle may be huge, so there the filter takes the inputs itself.
        baseline = np.where(settles[:, None], simulated[:, 0], self.output_origin)
        drive = np.zeros_like(baseline)
        if not settles.all():
            drive[~settles] = (self._drive(inputs, level) + self._settled_drive(level)[:, None])[~settles]
        diffuse = ~settles | (np.abs(self.d.sum(axis=1)) < 1e-9)
        unknown = 100 * max(self.output_scale**2, np.nanmax((y[0] - self.output_origin) ** 2, initial=0.0))
        wide = np.minimum(unknown / self.noise_std**2, 1e12)
        mean, variance, ones = np.empty_like(baseline), np.empty_like(baseline), np.ones(len(observed))
        for i in range(len(self)):
            initial = wide[i] * np.eye(order) if diffuse[i] else stationary_covariance(a[i], c[i])
            feedback, spreads, _ = gains(a[i], c[i], observed, ones, bounds, initial, np.empty(0), False)
            rows = np.stack([np.where(observed, y[0] - baseline[i], 0.0), drive[i]])
            errors = np.subtract(*recursion(rows, np.stack([a[i], d[i]]), feedback[None], bounds))
            mean[i], variance[i] = baseline[i] + rows[0] - errors, spreads
            # Take back what each of the last horizon - 1 samples contributed.
            effect, errors = (feedback - a[i]).T, np.where(observed, errors, 0.0)
            for lag in range(1, min(horizon, len(observed))):
                mean[i, lag:] -= (effect[0] * errors)[:-lag]
                variance[i, lag:] += (effect[0] ** 2 * spreads)[:-lag]
                effect = np.vstack([effect[1:], 0 * ones]) - np.outer(a[i], effect[0])
        return mean[:, None], (self.noise_std[:, None] * np.sqrt(variance))[:, None]

    def _of_input(self, index: int) -> list[Branch]:
        return [branch for branch in self.branches if branch.input == index]

    def _stacked(self, found: list[Array]) -> Array:
        out = np.full((len(self), 1, len(found), max((part.shape[1] for part in found), default=0)), np.nan, complex)
        for index, part in enumerate(found):
            out[:, 0, index, : part.shape[1]] = np.where(np.abs(part) < 1e-10, np.nan, part)
        return out

    def poles(self) -> Array:
        def own(index: int) -> Array:
            return np.hstack([polynomials.roots(p) for p in (self.a, *(b.denominator for b in self._of_input(index)))])

        return self._stacked([own(index) for index in range(max(len(self.input_origin), 1))])

    def _fraction(self, index: int) -> tuple[Array, Array]:
        """The branches of one input, which share a delay, over one denominator."""
        first, *others = self._of_input(index)
        numerator, denominator = first.expanded(), first.denominator
        for branch in others:
            parts = multiply(numerator, branch.denominator), multiply(denominator, branch.expanded())
            length = max(part.shape[1] for part in parts)
            numerator = padded(parts[0], length) + padded(parts[1], length)
            denominator = multiply(denominator, branch.denominator)
        return numerator, denominator

    def zeros(self) -> Array:
        if max((branch.length for branch in self.branches), default=0) > 300:
            raise ValueError("A response of over 300 coefficients has too many zeros to find. Fit a parametric model.")
        return self._stacked([polynomials.roots(self._fraction(i)[0]) for i in range(len(self.input_origin))])

    def delays(self) -> Array:
        firsts = [self._of_input(index)[0].delay for index in range(len(self.input_origin))]
        return np.array(firsts, int).reshape(-1, len(self)).T[:, None]

    @cached_property
    def _a_radius(self) -> Array:
        return polynomials.radius(self.a)

    def radius(self) -> Array:
        return np.max([self._a_radius, *(polynomials.radius(b.denominator) for b in self.branches)], axis=0)

    def settles(self) -> Array:
        return self._a_radius < 0.9999

    def reach(self) -> int:
        return max((int(branch.delay.max()) + branch.length for branch in self.branches), default=0)

    def at_likeliest_delay(self) -> Transfer:
        delays = np.column_stack([np.zeros(len(self)), self.delays()[:, 0]])
        _, group, counts = np.unique(delays, axis=0, return_inverse=True, return_counts=True)
        return self.take(np.flatnonzero(group == counts.argmax()))

    def central(self) -> Transfer | None:
        if len(self) == 1:
            return self
        if len(self.branches) > len(self.input_origin):  # modes can swap places
            return None
        chosen = self.at_likeliest_delay()

        def means(owner: Any, *names: str) -> dict[str, Any]:
            return {name: getattr(owner, name).mean(axis=0, keepdims=True) for name in names}

        branches = tuple(replace(b, delay=b.delay[:1], **means(b, "numerator", "denominator")) for b in chosen.branches)
        return replace(chosen, branches=branches, **means(chosen, "a", "c", "d", "constant", "noise_std", "nu"))

    def coefficients(self) -> dict[str, Any]:
        fractions = [self._fraction(index) for index in range(len(self.input_origin))]
        delays = self.delays()[0, 0]
        numerators = [np.append(np.zeros(delay), b[0]) for delay, (b, _) in zip(delays, fractions, strict=True)]
        return {"A": self.a[0], "B": numerators, "F": [f[0] for _, f in fractions], "C": self.c[0], "D": self.d[0]}

    def realisation(self) -> tuple[Array, Array, Array, Array]:
        inputs, parts = len(self.input_origin), []
        for branch in self.branches:
            if branch.numerator[0].any():
                numerator = np.append(np.zeros(branch.delay[0]), branch.expanded()[0])
                parts.append((*_observer_form(numerator, branch.denominator[0]), np.eye(1, inputs, branch.input)))
        f = block_diag(np.empty((0, 0)), *(part[0] for part in parts))
        b = np.vstack([np.empty((0, inputs)), *(part[1] @ part[4] for part in parts)])
        c = np.hstack([np.empty((1, 0)), *(part[2] for part in parts)])
        d = sum((part[3] @ part[4] for part in parts), np.zeros((1, inputs)))
        f_a, b_a, c_a, _ = _observer_form(polynomials.ONE, self.a[0])  # 1 / A follows the sum of the branches
        return (
            np.block([[f, np.zeros((len(f), len(f_a)))], [b_a @ c, f_a]]),
            np.vstack([b, b_a @ d]),
            np.hstack([c, c_a]),
            d,
        )


def _observer_form(numerator: Array, denominator: Array) -> tuple[Array, Array, Array, Array]:
    order = max(len(numerator), len(denominator)) - 1
    b, a = padded(numerator, order + 1), padded(denominator, order + 1)
    first = np.eye(1, order)
    return np.eye(order, k=1) - a[1:, None] * first, (b[1:] - b[0] * a[1:])[:, None], first, b[None, :1]
