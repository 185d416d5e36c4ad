"""The named kernels, for k, j = 1..nb and m = max(k, j).

A formula takes powers of vectors and only then broadcasts them, since nb² powers would cost more than the solve.
It must also hold for complex hyperparameters, which is how NumPy differentiates it.
"""

from typing import Any

import numpy as np

from bayes_sysid import priors
from bayes_sysid.kernels.base import Kernel
from bayes_sysid.priors import Hyperparameter, Normal
from bayes_sysid.support import Array, Values


def _at_later(xp: Any, decay: Any, k: Array, j: Array) -> Any:
    """decay ** max(k, j)."""
    return decay**k if k is j else xp.where(k >= j, decay**k, decay**j)


def _by_distance(table: Any, k: Array, j: Array) -> Any:
    """Spread a function of the distance |k - j| over the matrix."""
    return table(np.arange(k.max() - k.min() + 1))[np.abs(k - j)]


def _damped(xp: Any, k: Array, j: Array, values: Values) -> Any:
    """The correlation's powers are products, since it may be negative."""
    powers = _by_distance(lambda d: xp.cumprod(xp.where(d == 0, 1.0, values["correlation"])), k, j)
    return values["decay"] ** (k / 2) * powers * values["decay"] ** (j / 2)


class _Decaying(Kernel):
    shape_priors = {"decay": priors.DECAY}  # noqa: RUF012

    def __init__(self, variance: Hyperparameter = None, decay: Hyperparameter = None) -> None:
        super().__init__(variance=variance, decay=decay)


class TC(_Decaying):
    """Tuned/correlated: λ α^m. A response that wanders and dies out; the default.

    Parameters
    ----------
    variance : float, PyMC distribution or None
        λ, in (output unit / input unit)².
    decay : float, PyMC distribution or None
        α, between 0 and 1: the factor by which the variance falls per sample.

    Examples
    --------
    >>> bs.kernels.TC(decay=0.9)
    TC(decay=0.9)
    """

    is_smooth = True
    form = "nested"

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return _at_later(xp, values["decay"], k, j)


class TailedTC(TC):
    """`TC` plus a faint slow one, whose gain is about `tail` times the first's. `samples` is the record's length."""

    def __init__(self, samples: int) -> None:
        self._samples = samples
        Kernel.__init__(self, variance=None, decay=None, tail=None, tail_decay=None)

    def ranges(self) -> dict[str, Normal]:
        return super().ranges() | {"tail": priors.TAIL, "tail_decay": priors.tail_decay(self._samples)}

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        decays = values["decay"], values["tail_decay"]
        main, slow = (decay * (1 + decay) / (1 - decay) ** 2 for decay in decays)  # the sums of K: the gains' variances
        return _at_later(xp, decays[0], k, j) + values["tail"] ** 2 * main / slow * _at_later(xp, decays[1], k, j)


class SS(_Decaying):
    """Stable spline: λ (α^(k+j+m) / 2 − α^(3m) / 6). Smoother than `TC`. The parameters are those of `TC`.

    Examples
    --------
    >>> bs.kernels.SS(variance=24, decay=0.5).matrix(1)
    array([[1.]])
    """

    is_smooth = True

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        decay = values["decay"]
        later = _at_later(xp, decay, k, j)
        return later * (decay**k * decay**j / 2 - later * later / 6)


class DI(_Decaying):
    """Diagonal: λ α^k. Independent coefficients that die out. The parameters are those of `TC`.

    Examples
    --------
    >>> bs.kernels.DI(decay=0.5).matrix(2).tolist()
    [[0.5, 0.0], [0.0, 0.25]]
    """

    form = "diagonal"

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return values["decay"] ** k * (k == j)


class HF(_Decaying):
    """High-frequency: λ (−1)^(k+j) α^m. `TC` with alternating signs. The parameters are those of `TC`.

    Examples
    --------
    >>> bs.kernels.HF(decay=0.5).matrix(2).tolist()
    [[0.5, -0.25], [-0.25, 0.25]]
    """

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return (-1.0) ** k * _at_later(xp, values["decay"], k, j) * (-1.0) ** j


class DC(Kernel):
    """Diagonal/correlated: λ α^((k+j)/2) ρ^|k−j|. Decay and smoothness are set apart.

    Parameters
    ----------
    variance, decay : float, PyMC distribution or None
        λ and α, as for `TC`.
    correlation : float, PyMC distribution or None
        ρ, between −1 and 1: the correlation of neighbouring coefficients.

    Examples
    --------
    >>> bs.kernels.DC(decay=0.25, correlation=-0.5).matrix(2).tolist()
    [[0.25, -0.0625], [-0.0625, 0.0625]]
    """

    is_smooth = True
    shape_priors = {"decay": priors.DECAY, "correlation": Normal(3.0, 2.0, -1, 1, scan=5)}  # noqa: RUF012

    def __init__(
        self, variance: Hyperparameter = None, decay: Hyperparameter = None, correlation: Hyperparameter = None
    ) -> None:
        super().__init__(variance=variance, decay=decay, correlation=correlation)

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return _damped(xp, k, j, values)


class Oscillating(Kernel):
    """A damped oscillation, for a resonant plant: λ α^((k+j)/2) ρ^|k−j| cos(ω (k − j)).

    Parameters
    ----------
    variance, decay : float, PyMC distribution or None
        λ and α, as for `TC`.
    frequency : float, PyMC distribution or None
        ω, in radians per sample, between 0 and π.
    correlation : float, PyMC distribution or None
        ρ, between 0 and 1: how well the oscillation keeps its phase. Near 1 it is a single mode.

    Examples
    --------
    >>> bs.kernels.Oscillating(frequency=0.6).is_stable
    True
    """

    shape_priors = {  # noqa: RUF012
        "decay": priors.DECAY,
        "frequency": Normal(-1.0, 1.5, 0, np.pi, scan=25),
        "correlation": Normal(2.5, 2.0, 0, 1),
    }

    def __init__(
        self,
        variance: Hyperparameter = None,
        decay: Hyperparameter = None,
        frequency: Hyperparameter = None,
        correlation: Hyperparameter = None,
    ) -> None:
        super().__init__(variance=variance, decay=decay, frequency=frequency, correlation=correlation)

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return _damped(xp, k, j, values) * _by_distance(lambda d: xp.cos(values["frequency"] * d), k, j)


class _ScaleOnly(Kernel):
    is_stable = False

    def __init__(self, variance: Hyperparameter = None) -> None:
        super().__init__(variance=variance)


class CS(_ScaleOnly):
    """Cubic spline: λ (k j min(k, j) / 2 − min(k, j)³ / 6). Smooth, but it grows: not stable.

    `variance` is λ, as for `TC`.

    Examples
    --------
    >>> bs.kernels.CS().is_stable
    False
    """

    is_smooth = True

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        earlier = np.minimum(k, j).astype(float)
        return earlier * (k * j / 2 - earlier**2 / 6)


class Ridge(_ScaleOnly):
    """Ridge: λ I. Independent coefficients of one size: not stable. `variance` is λ, as for `TC`.

    Examples
    --------
    >>> bs.kernels.Ridge(variance=2).matrix(2).tolist()
    [[2.0, 0.0], [0.0, 2.0]]
    """

    form = "diagonal"

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return (k == j).astype(float)


class _Stationary(Kernel):
    is_stable = False
    is_smooth = True
    shape_priors = {"length": priors.positive(4.0, 1.5, scan=7)}  # noqa: RUF012

    def __init__(self, variance: Hyperparameter = None, length: Hyperparameter = None) -> None:
        super().__init__(variance=variance, length=length)


class Gaussian(_Stationary):
    """Stationary and very smooth: λ exp(−(k − j)² / (2 ℓ²)). Not stable until it is wrapped in `Stable`.

    Parameters
    ----------
    variance : float, PyMC distribution or None
        λ, in (output unit / input unit)².
    length : float, PyMC distribution or None
        ℓ, in samples.

    Examples
    --------
    >>> bs.kernels.Gaussian(length=5).is_stable
    False
    """

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return _by_distance(lambda d: xp.exp(-0.5 * (d / values["length"]) ** 2), k, j)


class Laplacian(_Stationary):
    """Stationary and rough: λ exp(−|k − j| / ℓ), with the parameters of `Gaussian`. Not stable without `Stable`.

    Examples
    --------
    >>> bs.kernels.Laplacian(length=1).matrix(2).round(2).tolist()
    [[1.0, 0.37], [0.37, 1.0]]
    """

    def formula(self, xp: Any, k: Array, j: Array, values: Values) -> Any:
        return _by_distance(lambda d: xp.exp(-d / values["length"]), k, j)
