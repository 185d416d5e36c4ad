"""The exact error of least-squares and regularised FIR estimates, for a known impulse response."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from bayes_sysid.regression import as_finite, check_rank, left_inverse, square_root
from bayes_sysid.study.signals import as_vector
from bayes_sysid.support import Array, limits, one_blas_thread, progress_bar


@dataclass(frozen=True, eq=False)
class Risk:
    """Bias and covariance of an estimate ĝ. Leading axes, shown as ``...``, are those of `gamma`.

    Attributes
    ----------
    bias : ndarray, shape (..., lags)
        E ĝ - g0 from lag 0 to the end of the longer of the two. The estimate is zero outside its own lags.
    covariance : ndarray, shape (..., nb, nb)
        Of the estimated coefficients, the first of which belongs to lag `nk`.

    Examples
    --------
    >>> error = bs.study.risk([1.0, 0.5], u=[1, 0, 0], noise_std=0.1, nb=1)
    >>> print(error.bias, error.squared_bias, error.variance.round(4), error.mse)
    [ 0.  -0.5] 0.25 0.01 0.26
    """

    bias: Array
    covariance: Array

    @property
    def squared_bias(self) -> Array:
        """‖E ĝ - g0‖², of the shape of `gamma`."""
        return np.sum(self.bias**2, axis=-1)

    @property
    def variance(self) -> Array:
        """E ‖ĝ - E ĝ‖², of the shape of `gamma`."""
        return np.trace(self.covariance, axis1=-2, axis2=-1)

    @property
    def mse(self) -> Array:
        """E ‖ĝ - g0‖², of the shape of `gamma`."""
        return self.squared_bias + self.variance

    def __repr__(self) -> str:
        parts = {name: np.asarray(getattr(self, name)) for name in ("squared_bias", "variance", "mse")}
        shown = (f"{name}={np.array2string(value, precision=4, threshold=6)}" for name, value in parts.items())
        return f"Risk({', '.join(shown)})"


def risk(
    g0: Any, u: Any, noise_std: float, *, K: Any = None, gamma: Any = 0.0, nb: int | None = None, nk: int = 0
) -> Risk:
    """The exact bias, variance and mean squared error of ĝ = K Uᵀ (U K Uᵀ + γ I)⁻¹ y, under white noise.

    They come as a `Risk`. Without `K` and `gamma`, ĝ is the least-squares estimate.

    Parameters
    ----------
    g0 : array_like, shape (lags,)
        The true impulse response from lag 0. What lies outside the estimate's lags counts as bias, and biases the
        other coefficients too.
    u : array_like, shape (samples,)
        The input. It is zero before its first sample, and the plant at rest.
    noise_std : float
        σ, in the units of the output.
    K : array_like, shape (nb, nb), optional
        The kernel matrix, by default the identity. It may be singular, and is never inverted.
    gamma : float or array_like, default 0
        γ = σ²/λ, for the prior covariance λK. Zero gives least squares within the range of `K`.
    nb : int, optional
        The number of coefficients. By default that of `K`, else as many as reach the end of `g0`.
    nk : int, default 0
        The lag of the first coefficient.

    Examples
    --------
    >>> g0, u = bs.study.EXAMPLE_PLANT.impulse(30), bs.study.white(100)
    >>> plain = bs.study.risk(g0, u, noise_std=0.1)
    >>> best = bs.study.risk(g0, u, noise_std=0.1, K=np.outer(g0, g0), gamma=0.1**2)
    >>> print(best.mse < plain.mse / 30)
    True
    >>> bs.study.risk(g0, u, noise_std=0.1, gamma=np.logspace(-2, 2, 9)).mse.shape  # ridge regression
    (9,)
    """
    g0 = as_vector(g0, "g0")
    u = as_vector(u, "u")
    gammas = as_finite(gamma, "gamma")
    if not 0 <= noise_std < np.inf:
        raise ValueError(f"noise_std must be zero or more, not {noise_std!r}.")
    if (gammas < 0).any():
        raise ValueError(f"gamma must be zero or more, not {gammas.min():g}.")
    nk = limits.whole_number("nk", nk, 0, limits.RESPONSE_LENGTH)
    if nb is None:
        nb = max(len(g0) - nk, 1) if K is None else len(np.atleast_1d(K))
    nb = limits.whole_number("nb", nb, 1, limits.EXACT_LENGTH)

    bias = np.tile(-np.pad(g0, (0, max(nk + nb - len(g0), 0))), (*gammas.shape, 1))
    covariance = np.zeros((*gammas.shape, nb, nb))
    with one_blas_thread():
        L = np.eye(nb) if K is None else _factor(as_finite(K, "K"), nb)
        if not L.size:
            return Risk(bias, covariance)
        U = linalg.toeplitz(np.r_[np.zeros(nk), u][: len(u)], np.zeros(nb))
        reduced = np.linalg.qr(np.c_[U, np.convolve(u, g0)[: len(u)]], mode="r")[:nb]
        design = reduced[:, :-1] @ L
        clean = reduced[:, -1]
        if not gammas.all():
            check_rank(design, "lagged inputs", "Least squares has no unique solution: lower nb, or make gamma > 0.")
        for at in progress_bar("Risk", np.ndindex(gammas.shape), gammas.size):
            # With g = L w, the penalty is γ‖w‖²: further rows of a least-squares problem.
            M = L @ left_inverse(np.r_[design, np.sqrt(gammas[at]) * np.eye(L.shape[1])])[:, : len(design)]
            bias[at][nk : nk + nb] += M @ clean
            covariance[at] = noise_std**2 * M @ M.T
    return Risk(bias, covariance)


def _factor(K: Array, nb: int) -> Array:
    """L with L Lᵀ = K, triangular up to the order of its rows, so that K's range of sizes becomes a column scale."""
    if K.shape != (nb, nb):
        raise ValueError(f"K must have the shape (nb, nb) = ({nb}, {nb}), not {K.shape}.")
    R, order = linalg.qr(square_root(K, "K").T, mode="r", pivoting=True)
    return R.T[np.argsort(order)]
