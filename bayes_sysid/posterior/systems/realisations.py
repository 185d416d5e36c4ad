"""Draws of a state-space model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from bayes_sysid.data.series import delayed
from bayes_sysid.lti import polynomials
from bayes_sysid.lti.matrices import System, propagate, spectral_radius, stationary
from bayes_sysid.posterior.systems.ensemble import DIFFUSE, PER_DRAW, SETTLES, Ensemble, off_origin
from bayes_sysid.solvers.statespace import kalman
from bayes_sysid.solvers.statespace.likelihood import matrices_of
from bayes_sysid.support import Array

_OUTSIDE = 1 + 1e-13  # frequencies are taken just off the unit circle, where an integrator has its pole
_AT_ONE = 1e-12  # the distance from 1 of an eigenvalue that only rounding has moved
_BESIDE = 1e-8  # the distance from 1 at which a residue is taken: far beyond that, and far within any lag
_SAME_RESIDUE = 0.1  # at twice the distance it changes by less, where without the pole it would double


@dataclass(frozen=True, eq=False)
class Realisations(Ensemble):
    """A `System` for each draw. It takes (u − input_origin) / input_scale, delayed by `shifts`, to
    (y − output_origin) / output_scale − constant, and its states are in units of `state_scale`."""

    output_origin: Array
    output_scale: Array
    state_scale: Array
    shifts: Array
    f: Array = field(metadata=PER_DRAW)
    b: Array = field(metadata=PER_DRAW)
    c: Array = field(metadata=PER_DRAW)
    d: Array = field(metadata=PER_DRAW)
    k: Array = field(metadata=PER_DRAW)
    q: Array = field(metadata=PER_DRAW)
    root: Array = field(metadata=PER_DRAW)

    @property
    def _system(self) -> System:
        return System(self.f, self.b, self.c, self.d, self.k, self.q, self.root)

    def _run(self, start: Array, length: int, u: Array | None = None) -> Array:
        u = np.empty((0, len(self.shifts))) if u is None else u
        f, b, c, start, u = (np.array(part, float, order="C") for part in (self.f, self.b, self.c, start, u))
        return propagate(f, b, c, start, u, length)

    def _pulses(self, b: Array, d: Array, shifts: Array, length: int) -> Array:
        out = np.zeros((*d.shape, length))
        for index, shift in enumerate(shifts):
            if shift < length:
                out[:, :, index, shift] = d[..., index]
                out[:, :, index, shift + 1 :] = self._run(b[..., index], length - shift - 1)
        return out

    def _on_circle(self, b: Array, d: Array, angle: float) -> Array:
        return self.c @ np.linalg.solve(_OUTSIDE * np.exp(1j * angle) * np.eye(self.f.shape[1]) - self.f, b) + d

    @property
    def _units(self) -> Array:
        return (self.output_scale[:, None] / self.input_scale)[..., None]

    def impulse(self, length: int) -> Array:
        return self._pulses(self.b, self.d, self.shifts, length) * self._units

    def frequency(self, angles: Array) -> Array:
        lags = np.exp(-1j * np.outer(self.shifts, angles))
        return np.stack([self._on_circle(self.b, self.d, angle) for angle in angles], axis=-1) * lags * self._units

    def _residue(self, b: Array, d: Array) -> Array:
        """Of a simple pole at 1, the limit of (z − 1) G(z). Zero for a pair of signals that has none."""
        out = np.zeros(d.shape)
        if (rows := np.flatnonzero(self._is_at_one.any(axis=1))).size:
            shifted = self.f[rows] - np.eye(self.f.shape[1])
            near, far = (
                gap * (self.c[rows] @ np.linalg.solve(gap * np.eye(self.f.shape[1]) - shifted, b[rows]) + d[rows])
                for gap in (_BESIDE, 2 * _BESIDE)
            )
            out[rows] = np.where(np.abs(far - near) < _SAME_RESIDUE * np.abs(near), 2 * near - far, 0.0)
        return out

    def slope(self) -> Array:
        return self._residue(self.b, self.d) * self._units[..., 0]

    def integrates(self) -> Array:
        return self.slope() != 0

    def drifts(self) -> Array:
        return (self._residue(*self._sources) != 0).any(axis=2)

    @cached_property
    def _sources(self) -> tuple[Array, Array]:
        """How unit white noise enters the state and the output."""
        if not self.q.any():
            return self.k @ self.root, self.root
        sizes, axes = np.linalg.eigh(self.q)
        states = np.concatenate([self.k @ self.root, axes * np.sqrt(sizes.clip(0))[:, None]], axis=2)
        return states, np.concatenate([self.root, np.zeros(self.c.shape)], axis=2)

    def noise_impulse(self, length: int) -> Array:
        b, d = self._sources
        return self._pulses(b, d, np.zeros(d.shape[2], int), length) * self.output_scale[:, None, None]

    def noise_spectrum(self, angles: Array) -> Array:
        powers = [(np.abs(self._on_circle(*self._sources, angle)) ** 2).sum(axis=2) for angle in angles]
        return np.stack(powers, axis=-1) * self.output_scale[:, None] ** 2

    def offset(self) -> Array:
        """(draws, outputs): the output in equilibrium with zero input."""
        shift = self.frequency(np.zeros(1))[..., 0].real @ self.input_origin if self.input_origin.any() else 0.0
        return self.output_origin + self.output_scale * self.constant - shift

    def _standardised(self, inputs: Array, level: Array) -> Array:
        return (delayed(inputs - level[:, None], self.shifts) + level - self.input_origin) / self.input_scale

    def simulate(self, inputs: Array, level: Array) -> Array:
        u = self._standardised(inputs, level)
        settles = self.settles()
        start = np.zeros(self.f.shape[:2])
        drive = self.b[settles] @ ((level - self.input_origin) / self.input_scale)
        start[settles] = np.linalg.solve(np.eye(self.f.shape[1]) - self.f[settles], drive[..., None])[..., 0]
        out = self._run(start, len(u), u) + self.d @ u.T + self.constant[..., None]
        return self.output_origin[:, None] + self.output_scale[:, None] * out

    def predict(self, inputs: Array, level: Array, y: Array, simulated: Array, horizon: int) -> tuple[Array, Array]:
        u = self._standardised(inputs, level)
        observed = ~np.isnan(y.T.copy())
        scale = self.output_scale[:, None]
        mean, variance = np.empty((2, *simulated.shape))
        for i, settles in enumerate(self.settles()):
            # A simulation that does not settle may be huge, so there the filter takes the inputs itself.
            baseline = simulated[i] if settles else self.output_origin[:, None] + scale * self.constant[i, :, None]
            left = np.where(observed, ((y - baseline) / scale).T, 0.0)
            system = System(*(matrix[i] for matrix in self._system))
            own, variance[i] = _predict(system, 0 * u if settles else u, left, observed, horizon, settles)
            mean[i] = baseline + scale * own
        return mean, scale * np.sqrt(variance)

    @cached_property
    def _eigenvalues(self) -> Array:
        return np.linalg.eigvals(self.f).astype(complex)

    @property
    def _is_at_one(self) -> Array:
        return np.abs(self._eigenvalues - 1) < _AT_ONE

    def poles(self) -> Array:
        shape = (*self.c.shape[:2], max(len(self.shifts), 1), self.f.shape[1])
        return np.broadcast_to(off_origin(self._eigenvalues)[:, None, None], shape)

    def zeros(self) -> Array:
        """Of each channel on its own, with those that cancel a pole of another channel."""
        order = self.f.shape[1]
        denominator = np.array([np.poly(poles).real for poles in self._eigenvalues])
        pulses = self._pulses(self.b, self.d, 0 * self.shifts, order + 1)
        numerators = polynomials.multiply(pulses, denominator[:, None, None])
        out = np.full((*self.d.shape, order), np.nan, complex)
        for output, source in np.ndindex(self.d.shape[1:]):
            own = numerators[:, output, source, : order + 1]
            first = int(own.any(axis=0).argmax())
            out[:, output, source, : order - first] = polynomials.roots(own[:, first:])
        return off_origin(out)

    def delays(self) -> Array:
        return self.shifts + (self.d == 0)

    @cached_property
    def _radius(self) -> Array:
        return spectral_radius(self.f)

    def radius(self) -> Array:
        others = np.abs(np.where(self._is_at_one, 0.0, self._eigenvalues)).max(axis=1, initial=0.0)
        return np.where(self.integrates().any(axis=(1, 2)), others, self._radius)

    def settles(self) -> Array:
        return self._radius < SETTLES

    def reach(self) -> int:
        return int(self.shifts.max(initial=0)) + self.f.shape[1] + 1

    def central(self) -> Self:
        return self.averaged(*System._fields, "constant", "nu")

    def matrices(self) -> dict[str, Array]:
        """Of every draw, in the user's units."""
        system = self._system.rescaled(1 / self.state_scale, 1 / self.input_scale, 1 / self.output_scale)
        return dict(zip("FBCDKQR", system._replace(root=system.root @ system.root.mT), strict=True))

    def coefficients(self) -> dict[str, Any]:
        found = {name: matrix[0] for name, matrix in self.matrices().items()}
        return found | {"offset": self.offset()[0], "delay": self.shifts}

    def realisation(self) -> tuple[Array, Array, Array, Array]:
        f, b, c, d = (self.matrices()[name][0] for name in "FBCD")
        line = block_diag(*(np.eye(shift, k=-1) for shift in self.shifts))
        enters = block_diag(*(np.eye(shift, 1) for shift in self.shifts))
        leaves = block_diag(*(np.eye(1, shift, shift - 1) for shift in self.shifts))
        passes = np.diag(self.shifts == 0)
        whole = np.block([[f, b @ leaves], [np.zeros((len(line), len(f))), line]])
        return whole, np.vstack([b @ passes, enters]), np.hstack([c, d @ leaves]), d @ passes


def _predict(system: System, u: Array, y: Array, observed: Array, horizon: int, settles: bool) -> tuple[Array, Array]:
    """Mean and variance, (outputs, samples), of the prediction of one system."""
    f, b, c, d, _, q, root = system
    source = system.disturbance()
    matrices = matrices_of(system)
    noise = (root**2).sum(axis=1)
    initial = stationary(f, source) if settles else None
    if initial is None:
        initial = min(DIFFUSE * max(1.0, (y**2).max()), 1e10 * noise.min()) * np.eye(len(f))  # wider loses the noise
    gains = kalman.gains(matrices, q.copy(), root.copy(), initial, observed, np.ones(y.shape), True)
    _, states = kalman.innovations(matrices, gains, np.zeros(len(f)), u, np.ascontiguousarray(y))
    mean = c @ states.T + d @ u.T
    ahead = min(horizon, len(y)) - 1
    corrections = (states[1:] - states[:-1] @ f.T - u[:-1] @ b.T).T
    for lag in range(1, ahead + 1):  # take back what each of the last horizon - 1 samples contributed
        mean[:, lag:] -= c @ corrections[:, : len(y) - lag]
        noise = noise + ((c @ source) * c).sum(axis=1)
        c = c @ f
    unknown = ((c @ gains.states) * c).sum(axis=2).clip(0)
    return mean, (unknown[gains.steps[np.maximum(np.arange(len(y)) - ahead, 0)]] + noise).T
