"""Draws of a transfer-function model with one output."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from bayes_sysid.lti import knots, polynomials
from bayes_sysid.lti.filters import filtered, recursion, whole
from bayes_sysid.lti.polynomials import ONE, multiply, on_circle, padded
from bayes_sysid.posterior.systems.ensemble import DIFFUSE, PER_DRAW, SETTLES, Draws, Ensemble, off_origin
from bayes_sysid.solvers.transfer.whitening import gains, stationary_covariance
from bayes_sysid.support import Array

_BLOCK = 8192  # samples whose regressors are held at once
_ZEROS = 300  # at most, since each draw takes an eigenproblem of that size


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
        signals = _over(signals, self.denominator)
        out = np.zeros_like(signals)
        for delay in np.unique(self.delay[self.delay < signals.shape[1]]):
            rows = self.delay == delay
            out[rows, delay:] = signals[rows, : signals.shape[1] - delay]
        return out

    def respond(self, u: Array) -> Array:
        out = np.empty((len(self.delay), len(u)))
        for start in range(0, len(u), step := max(_BLOCK, self.length)):
            begin = max(start - self.length - 1, 0)
            part = u[begin : start + step]
            rows = knots.regressors(part, self.knots, whole(len(part)))
            out[:, start : start + step] = self.numerator @ rows[:, start - begin :]
        return self.finish(out)

    def frequency(self, angles: Array) -> Array:
        if knots.is_dense(self.knots):
            numerator = on_circle(self.numerator, angles)
        else:
            triangles = knots.interpolate(np.eye(len(self.knots)), self.knots, self.length)
            numerator = self.numerator @ on_circle(triangles, angles)
        return numerator / on_circle(self.denominator, angles) * np.exp(-1j * np.outer(self.delay, angles))


@dataclass(frozen=True, eq=False)
class Transfer(Ensemble):
    """A (y − output_origin) = Σ branches (u − input_origin) + constant + (C / D) e.

    Several branches may share an input. One whose numerator is zero in some draw is absent from that draw.
    """

    output_origin: float
    output_scale: float
    branches: tuple[Branch, ...] = field(metadata=PER_DRAW)
    a: Array = field(metadata=PER_DRAW)
    c: Array = field(metadata=PER_DRAW)
    d: Array = field(metadata=PER_DRAW)
    noise_std: Array = field(metadata=PER_DRAW)

    def _by_input(self, parts: list[Array], shape: tuple[int, ...]) -> Array:
        out = np.zeros((len(self), 1, len(self.input_origin), *shape), np.result_type(float, *parts))
        for branch, part in zip(self.branches, parts, strict=True):
            out[:, 0, branch.input] += part
        return out

    def impulse(self, length: int) -> Array:
        return self._by_input([_over(b.finish(b.expanded(length)), self.a) for b in self.branches], (length,))

    def frequency(self, angles: Array) -> Array:
        a = on_circle(self.a, angles)
        return self._by_input([branch.frequency(angles) / a for branch in self.branches], angles.shape)

    def noise_impulse(self, length: int) -> Array:
        pulses = padded(self.noise_std[:, None], length)
        return filtered(pulses, self.c, multiply(self.a, self.d))[:, None, None]

    def noise_spectrum(self, angles: Array) -> Array:
        shape = on_circle(self.c, angles) / on_circle(multiply(self.a, self.d), angles)
        return np.abs(self.noise_std[:, None] * shape)[:, None] ** 2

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
        settled = self._settled_drive(level)
        settles = self.settles()
        drive = self._drive(inputs, level)
        drive += np.where(settles, 0.0, settled)[:, None]
        steady = np.where(settles, settled / self.a.sum(axis=1), 0.0) + self.output_origin
        return (_over(drive, self.a) + steady[:, None])[:, None]

    def predict(self, inputs: Array, level: Array, y: Array, simulated: Array, horizon: int) -> tuple[Array, Array]:
        observed = ~np.isnan(y[0])
        settles = self.settles()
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
        diffuse = ~settles | (np.abs(self.d.sum(axis=1)) < 1e-9)  # or the noise is integrated
        unknown = DIFFUSE * max(self.output_scale**2, np.nanmax((y[0] - self.output_origin) ** 2, initial=0.0))
        wide = np.minimum(unknown / self.noise_std**2, 1e12)  # any wider, and rounding loses the noise
        mean, variance = np.empty((2, *baseline.shape))
        ones = np.ones(len(observed))
        bounds = whole(len(observed))
        for i in range(len(self)):
            initial = wide[i] * np.eye(order) if diffuse[i] else stationary_covariance(a[i], c[i])
            feedback, spreads, _ = gains(a[i], c[i], observed, ones, bounds, initial, np.empty(0), False)
            rows = np.stack([np.where(observed, y[0] - baseline[i], 0.0), drive[i]])
            errors = np.subtract(*recursion(rows, np.stack([a[i], d[i]]), feedback[None], bounds))
            mean[i] = baseline[i] + rows[0] - errors
            variance[i] = spreads
            # Take back what each of the last horizon - 1 samples contributed.
            effect = (feedback - a[i]).T
            errors = np.where(observed, errors, 0.0)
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
            out[:, 0, index, : part.shape[1]] = off_origin(part)
        return out

    def poles(self) -> Array:
        groups = (self._of_input(index) for index in range(max(len(self.input_origin), 1)))
        denominators = ([self.a, *(branch.denominator for branch in group)] for group in groups)
        return self._stacked([np.hstack([polynomials.roots(p) for p in own]) for own in denominators])

    def _fraction(self, index: int) -> tuple[Array, Array]:
        """The branches of one input, which share a delay, over one denominator."""
        first, *others = self._of_input(index)
        numerator = first.expanded()
        denominator = first.denominator
        for branch in others:
            parts = multiply(numerator, branch.denominator), multiply(denominator, branch.expanded())
            length = max(part.shape[1] for part in parts)
            numerator = padded(parts[0], length) + padded(parts[1], length)
            denominator = multiply(denominator, branch.denominator)
        return numerator, denominator

    def zeros(self) -> Array:
        if any(branch.length > _ZEROS for branch in self.branches):
            raise ValueError(
                f"A response of over {_ZEROS} coefficients has too many zeros to find. Fit a parametric model."
            )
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
        return self._a_radius < SETTLES

    def reach(self) -> int:
        return max((int(branch.delay.max()) + branch.length for branch in self.branches), default=0)

    def at_likeliest_delay(self) -> Self:
        delays = np.column_stack([np.zeros(len(self)), self.delays()[:, 0]])
        _, group, counts = np.unique(delays, axis=0, return_inverse=True, return_counts=True)
        return self.take(np.flatnonzero(group == counts.argmax()))

    def central(self) -> Self | None:
        if len(self) == 1:
            return self
        if len(self.branches) > len(self.input_origin):  # modes can swap places
            return None
        chosen = self.at_likeliest_delay().averaged("a", "c", "d", "constant", "noise_std", "nu")
        branches = (replace(b.averaged("numerator", "denominator"), delay=b.delay[:1]) for b in chosen.branches)
        return replace(chosen, branches=tuple(branches))

    def coefficients(self) -> dict[str, Any]:
        fractions = [self._fraction(index) for index in range(len(self.input_origin))]
        delays = self.delays()[0, 0]
        numerators = [np.append(np.zeros(delay), _unpadded(b)) for delay, (b, _) in zip(delays, fractions, strict=True)]
        noise = {"C": _unpadded(self.c), "D": _unpadded(self.d)}
        return {"A": self.a[0], "B": numerators, "F": [_unpadded(f) for _, f in fractions]} | noise

    def realisation(self) -> tuple[Array, Array, Array, Array]:
        inputs = np.eye(len(self.input_origin))
        parts = [_observer_form(ONE, ONE, np.zeros(len(inputs)))]
        for branch in self.branches:
            if branch.numerator[0].any():
                numerator = np.append(np.zeros(branch.delay[0]), branch.expanded()[0])
                parts.append(_observer_form(numerator, branch.denominator[0], inputs[branch.input]))
        f, b, c, d = zip(*parts, strict=True)
        f_a, b_a, c_a, _ = _observer_form(ONE, self.a[0], ONE)  # 1 / A follows the sum of the branches
        joined = block_diag(*f, f_a)
        joined[len(joined) - len(f_a) :, : len(joined) - len(f_a)] = b_a @ np.hstack(c)
        return joined, np.vstack([*b, b_a @ np.sum(d, axis=0)]), np.hstack([*c, c_a]), np.sum(d, axis=0)


def _unpadded(polynomials: Array) -> Array:
    """The first, without the zeros that bring it to the order of other draws."""
    return polynomials[0, : 1 + np.flatnonzero(polynomials[0]).max(initial=0)]


def _over(signals: Array, denominators: Array) -> Array:
    return filtered(signals, None, denominators) if denominators.shape[1] > 1 else signals


def _observer_form(numerator: Array, denominator: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """Of the fraction applied to this weighted sum of the inputs."""
    order = max(len(numerator), len(denominator)) - 1
    b, a = (padded(polynomial, order + 1) for polynomial in (numerator, denominator))
    c = np.eye(1, order)
    return np.eye(order, k=1) - a[1:, None] * c, np.outer(b[1:] - b[0] * a[1:], weights), c, b[0] * weights[None]
