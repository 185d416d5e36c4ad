"""A known system: the truth of a simulation."""

from typing import Any

import numpy as np
import scipy

from bayes_sysid.support import Array, limits


class Plant:
    """A known discrete-time system y = (B / F) u, with one input and one output.

    Parameters
    ----------
    B, F : array_like, shape (coefficients,) or (sections, coefficients)
        Numerator and denominator in powers of 1/q; a delay is leading zeros in `B`. Several rows are sections whose
        outputs add up, which stays accurate at orders where a single polynomial does not.
    dt : float, default 1.0
        Time between samples.

    Examples
    --------
    >>> plant = bs.study.Plant(B=[0, 1], F=[1, -0.5])
    >>> plant.impulse(4), plant.gain()
    (array([0.  , 1.  , 0.5 , 0.25]), 2.0)
    """

    def __init__(self, B: Any, F: Any = (1.0,), dt: float = 1.0) -> None:
        self.B = np.array(B, dtype=float, ndmin=2)
        self.F = np.array(F, dtype=float, ndmin=2)
        if self.B.ndim != 2 or self.F.ndim != 2 or len(self.B) != len(self.F) or not self.B.size or not self.F.size:
            raise ValueError(f"B and F need one row for each section, not the shapes {self.B.shape}, {self.F.shape}.")
        if not (np.isfinite(self.B).all() and np.isfinite(self.F).all() and self.F[:, 0].all()):
            raise ValueError("B and F must be finite, and F must not begin with zero.")
        if not 0 < dt < np.inf:
            raise ValueError(f"dt must be positive, not {dt!r}.")
        self.B.flags.writeable = self.F.flags.writeable = False
        self.dt = float(dt)

    def simulate(self, u: Any) -> Array:
        """The noise-free output from rest, for an input of shape (samples,)."""
        u = np.asarray(u, dtype=float)
        if u.ndim != 1:
            raise ValueError(f"u must have the shape (samples,), not {u.shape}.")
        return np.sum([scipy.signal.lfilter(B, F, u) for B, F in zip(self.B, self.F, strict=True)], axis=0)

    def impulse(self, n: int) -> Array:
        """The response to a pulse of height 1 at lags 0..n-1, shape (n,)."""
        return self.simulate(np.eye(1, limits.whole_number("n", n, 1, limits.RESPONSE_LENGTH))[0])

    def step(self, n: int) -> Array:
        """The response to a unit step at lags 0..n-1, shape (n,)."""
        return np.cumsum(self.impulse(n))

    def gain(self) -> float:
        """The settled output under a unit input."""
        return float(np.sum(self.B.sum(axis=1) / self.F.sum(axis=1)))

    def poles(self) -> Array:
        """The poles away from the origin, shape (order,)."""
        return np.concatenate([np.roots(np.trim_zeros(F, "b")) for F in self.F])

    def memory(self, tolerance: float = 1e-4) -> int:
        """The number of samples in which the slowest mode decays by the factor `tolerance`, delay included."""
        radius = np.abs(self.poles()).max(initial=0.0)
        if radius >= 1:
            raise ValueError(f"The plant is not stable: it has a pole of magnitude {radius:.4g}.")
        decay = int(np.ceil(np.log(tolerance) / np.log(radius))) if radius else 0
        return min(self.B.shape[1] + decay, limits.RESPONSE_LENGTH)

    def __repr__(self) -> str:
        return f"Plant(order={len(self.poles())}, dt={self.dt:g})"
