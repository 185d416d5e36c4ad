"""Classical linear regression, y = X θ + e, for any regressor matrix X.

Each estimate is linear in the data, θ̂ = M y, so its covariance is the sandwich M Σ Mᵀ, with Σ that of the noise.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from bayes_sysid.support import Array, DataError, limits

__all__ = ["Regression", "blue", "instrumental_variables", "least_squares", "weighted_least_squares"]

_EPS = float(np.finfo(float).eps)
_ROUNDED = 1e-6  # a relative error that input of single precision can have
_EXACT = 1e8  # the relative weight of a sample without noise: its square is 1 / _EPS


@dataclass(frozen=True, eq=False)
class Regression:
    """The result of a linear regression.

    Attributes
    ----------
    estimate : ndarray, shape (parameters,)
    covariance : ndarray, shape (parameters, parameters)
        Of the estimate. NaN if the noise had to be estimated and there are only as many samples as parameters.
    residuals : ndarray, shape (samples,)
        ``y - regressors @ estimate``, without weights.

    Examples
    --------
    >>> mean = bs.regression.least_squares(np.ones(4), [1, 2, 2, 3], noise_covariance=1.0)
    >>> mean.estimate, mean.std
    (array([2.]), array([0.5]))
    """

    estimate: Array
    covariance: Array
    residuals: Array

    @property
    def std(self) -> Array:
        """The standard error of each parameter, shape (parameters,)."""
        return np.sqrt(np.maximum(np.diag(self.covariance), 0))

    def __repr__(self) -> str:
        estimate, std = (np.array2string(values, precision=4, threshold=12) for values in (self.estimate, self.std))
        return f"Regression(estimate={estimate}, std={std})"


def least_squares(regressors: Any, y: Any, *, noise_covariance: Any = "white", method: str = "qr") -> Regression:
    """Minimise the sum of squared residuals.

    Parameters
    ----------
    regressors : array_like, shape (samples, parameters) or (samples,)
    y : array_like, shape (samples,)
    noise_covariance : {"white", "robust"}, float, or array_like of shape (samples,) or (samples, samples)
        Sets the covariance of the estimate, never the estimate. ``"white"``: one variance, estimated from the
        residuals. ``"robust"``: uncorrelated noise of unknown, unequal variances (HC1). Otherwise the known
        variance, variances or covariance matrix, in the units of `y` squared.
    method : {"qr", "svd"}, default "qr"
        The factorisation. Neither forms the normal equations.

    Examples
    --------
    >>> bs.regression.least_squares([[1, 0], [1, 1], [1, 2], [1, 3]], [1.1, 2.9, 4.9, 7.1])
    Regression(estimate=[1. 2.], std=[0.1183 0.0632])
    """
    if method not in ("qr", "svd"):
        raise ValueError(f"method must be 'qr' or 'svd', not {method!r}.")
    X, y = _problem(regressors, y)
    check_rank(X, "regressors")
    return _result(X, y, left_inverse(X, method), noise_covariance)


def weighted_least_squares(regressors: Any, y: Any, weights: Any, *, noise_covariance: Any = "robust") -> Regression:
    """Minimise rᵀ W r over the residuals r. The weights need not be the inverse of the noise covariance.

    Parameters
    ----------
    regressors : array_like, shape (samples, parameters) or (samples,)
    y : array_like, shape (samples,)
    weights : array_like, shape (samples,) or (samples, samples)
        W, or its diagonal; positive semidefinite. A sample of weight zero is left out.
    noise_covariance : {"robust", "white"}, float, or array_like of shape (samples,) or (samples, samples)
        As in `least_squares`. The default holds for any uncorrelated noise.

    Examples
    --------
    >>> bs.regression.weighted_least_squares(np.ones(3), [1, 5, 99], [3, 1, 0], noise_covariance=1.0)
    Regression(estimate=[2.], std=[0.7906])
    """
    X, y = _problem(regressors, y)
    W = _per_sample(weights, "weights", len(y))
    root = np.sqrt(W) if W.ndim == 1 else square_root(W, "weights").T
    weighted = _times(root, X)
    check_rank(weighted, "weighted regressors")
    return _result(X, y, _times(root.T, left_inverse(weighted).T).T, noise_covariance, used=_diagonal(W) > 0)


def blue(regressors: Any, y: Any, noise_covariance: Any) -> Regression:
    """The best linear unbiased estimate, for a known noise covariance.

    Parameters
    ----------
    regressors : array_like, shape (samples, parameters) or (samples,)
    y : array_like, shape (samples,)
    noise_covariance : float, or array_like of shape (samples,) or (samples, samples)
        In the units of `y` squared. It may be singular: what is free of noise is then fitted exactly.

    Examples
    --------
    >>> line = bs.regression.blue([[1, 0], [1, 1], [1, 2]], [1.0, 3.2, 4.9], [0, 1, 1])  # the first sample is exact
    >>> line.estimate.round(6), line.std.round(3)
    (array([1., 2.]), array([0.   , 0.447]))
    """
    X, y = _problem(regressors, y)
    noise = _per_sample(noise_covariance, "noise_covariance", len(y))
    check_rank(X, "regressors")
    root, exact = _whitener(X, noise)
    whitened = _times(root, X)
    target = _times(root, y[:, None])[:, 0]
    inverse = left_inverse(whitened)
    misfit = np.abs(target - whitened @ (inverse @ target))[exact].max(initial=0)
    if misfit > 10 * noise.any() + _ROUNDED * np.abs(target).max():  # in standard deviations, then rounding
        raise DataError(
            "noise_covariance says that some samples, or combinations of samples, are free of noise, but no "
            "parameters fit them all. Give them a variance, or check the regressors."
        )
    return _result(X, y, _times(root.T, inverse.T).T, noise)


def instrumental_variables(regressors: Any, y: Any, instruments: Any, *, noise_covariance: Any = "white") -> Regression:
    """Make the residuals uncorrelated with the instruments. Consistent where the regressors correlate with the noise.

    Parameters
    ----------
    regressors : array_like, shape (samples, parameters) or (samples,)
    y : array_like, shape (samples,)
    instruments : array_like, shape (samples, instruments) or (samples,)
        Correlated with the regressors and not with the noise. More than one for each parameter gives two-stage
        least squares.
    noise_covariance : {"white", "robust"}, float, or array_like of shape (samples,) or (samples, samples)
        As in `least_squares`. The covariance of the estimate is asymptotic.

    Examples
    --------
    >>> x, first, second = np.random.default_rng(0).normal(size=(3, 50_000))  # x is measured twice, with errors
    >>> bs.regression.least_squares(x + first, 2 * x).estimate.round(1)
    array([1.])
    >>> bs.regression.instrumental_variables(x + first, 2 * x, x + second).estimate.round(1)
    array([2.])
    """
    X, y = _problem(regressors, y)
    Z = _columns(instruments, "instruments", len(y))
    if Z.shape[1] < X.shape[1]:
        raise DataError(f"{X.shape[1]} parameters need at least as many instruments, and there are {Z.shape[1]}.")
    check_rank(X, "regressors")
    check_rank(Z, "instruments")
    basis, span = (linalg.qr(matrix / _sizes(matrix), mode="economic")[0] for matrix in (Z, X))
    if linalg.svdvals(basis.T @ span)[-1] <= len(y) * _EPS:
        raise DataError("A combination of the regressors is uncorrelated with all instruments. Choose others.")
    return _result(X, y, left_inverse(basis.T @ X) @ basis.T, noise_covariance, projection=False)


def _result(X: Array, y: Array, M: Array, noise: Any, used: Any = slice(None), projection: bool = True) -> Regression:
    """The estimate M y with its sandwich covariance. Only the samples `used` tell about the noise."""
    estimate = M @ y
    residuals = y - X @ estimate
    if not isinstance(noise, str):
        noise = _per_sample(noise, "noise_covariance", len(y))
        if noise.ndim == 2:
            _spectrum(noise, "noise_covariance")
    elif noise not in ("white", "robust"):
        raise ValueError(f"noise_covariance must be 'white', 'robust', a number or an array, not {noise!r}.")
    elif (spare := (samples := len(y[used])) - X.shape[1]) == 0:
        noise = np.full(len(y), np.nan)
    elif noise == "robust":
        noise = residuals**2 * samples / spare
    else:
        # Weights make the projection X M oblique, which leaves more than `spare` variances in the residuals.
        excess = np.sum((np.linalg.qr(X[used], mode="r") @ M) ** 2) - X.shape[1] if projection else 0
        noise = np.full(len(y), np.sum(residuals[used] ** 2) / (spare + excess))
    covariance = M @ _times(noise, M.T)
    return Regression(estimate, (covariance + covariance.T) / 2, residuals)


def _whitener(X: Array, noise: Array) -> tuple[Array, Array]:
    """A matrix, or its diagonal, that whitens the noise, and which of its rows are free of noise.

    Those rows get so much weight that they hold to rounding, which needs no decision on how many are independent.
    """
    variances = _diagonal(noise)
    noisy = variances > 0
    rows = np.linalg.norm(X / _sizes(X), axis=1)
    root = np.where(noisy, variances, np.inf) ** -0.5
    root[~noisy] = _EXACT * (np.linalg.norm(root * rows) or 1) / np.where(rows > 0, rows, 1)[~noisy]
    if noise.ndim == 1 or not noisy.any():
        return root, ~noisy
    _, values, vectors = _spectrum(noise[np.ix_(noisy, noisy)], "noise_covariance")
    matrix = np.diag(root)
    exact = ~noisy
    matrix[np.ix_(noisy, noisy)] = vectors.T * root[noisy] / np.sqrt(np.maximum(values, _floor(values)))[:, None]
    exact[noisy] = values <= _floor(values)
    return matrix, exact


def left_inverse(X: Array, method: str = "qr") -> Array:
    """The pseudo-inverse of a matrix of full column rank, whatever the scale of its columns."""
    sizes = _sizes(X)
    X = X / sizes
    if method == "svd":
        left, values, right = linalg.svd(X, full_matrices=False)
        return (right.T / values) @ left.T / sizes[:, None]
    # With sorted rows and pivoted columns, QR stays accurate under weights of very different sizes.
    rows = np.argsort(-np.abs(X).max(axis=1), kind="stable")
    Q, R, columns = linalg.qr(X[rows], mode="economic", pivoting=True)
    inverse = np.empty(X.shape[::-1])
    inverse[np.ix_(columns, rows)] = linalg.solve_triangular(R, Q.T)
    return inverse / sizes[:, None]


def check_rank(X: Array, name: str, remedy: str = "Remove one of them, or use data that tell them apart.") -> None:
    """Refuse linearly dependent columns, and name them."""
    if len(X) < X.shape[1]:
        raise DataError(f"The {name} have {X.shape[1]} columns and only {len(X)} rows. Use more samples.")
    _, values, right = linalg.svd(np.linalg.qr(X / _sizes(X), mode="r"))
    if (null := values <= max(len(X), 10) * _EPS * values[0]).any():
        columns = np.array2string(np.flatnonzero(np.abs(right[null]).max(axis=0) > 1e-6), separator=", ", threshold=12)
        raise DataError(
            f"The {name} have rank {np.sum(~null)}, not {X.shape[1]}: the columns {columns} are zero or "
            f"linearly dependent. {remedy}"
        )


def square_root(matrix: Array, name: str) -> Array:
    """L of shape (n, rank) with L Lᵀ = `matrix`, whose diagonal may span any range."""
    scales, values, vectors = _spectrum(matrix, name)
    kept = values > _floor(values)
    return scales[:, None] * vectors[:, kept] * np.sqrt(values[kept])


def _spectrum(matrix: Array, name: str) -> tuple[Array, Array, Array]:
    """The root of the diagonal, and the eigenvalues and eigenvectors of the matrix scaled to a unit diagonal."""
    scales = np.sqrt(np.abs(np.diag(matrix)))
    divisor = np.maximum(scales, 1e-150)  # below it, the entries themselves have underflowed
    scaled = matrix / divisor / divisor[:, None]
    if np.abs(scaled - scaled.T).max() > _ROUNDED:
        raise ValueError(f"{name} must be symmetric.")
    values, vectors = np.linalg.eigh(scaled)
    if values[0] < -1e-8 * values[-1]:
        raise ValueError(f"{name} must be positive semidefinite, and it has a negative eigenvalue.")
    return scales, values, vectors


def _floor(eigenvalues: Array) -> float:
    """The size below which an eigenvalue is rounding."""
    return max(len(eigenvalues), 10) * _EPS * eigenvalues[-1]


def _sizes(X: Array) -> Array:
    sizes = np.abs(X).max(axis=0)
    return np.where(sizes > 0, sizes, 1)


def _diagonal(matrix: Array) -> Array:
    return matrix if matrix.ndim == 1 else np.diag(matrix)


def _times(matrix: Array, columns: Array) -> Array:
    """The product with a matrix that may be given by its diagonal."""
    return matrix[:, None] * columns if matrix.ndim == 1 else matrix @ columns


def as_finite(given: Any, name: str) -> Array:
    """An array of real, finite numbers, or an error that says where it is not."""
    try:
        if np.iscomplexobj(given):
            raise TypeError("they are complex")
        values = np.ma.filled(given.astype(float), np.nan) if np.ma.isMA(given) else np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of real numbers ({error}).") from None
    if (bad := ~np.isfinite(np.atleast_1d(values))).any():
        raise DataError(f"{name} is NaN or infinite in row {np.argwhere(bad)[0, 0]}. Mend it, or leave that row out.")
    return values


def _problem(regressors: Any, y: Any) -> tuple[Array, Array]:
    y = as_finite(y, "y")
    if y.ndim != 1 or not y.size:
        raise DataError(f"y must have the shape (samples,), not {y.shape}. Regress one output at a time.")
    return _columns(regressors, "regressors", len(y)), y


def _columns(given: Any, name: str, samples: int) -> Array:
    values = as_finite(given, name)
    if values.ndim not in (1, 2) or len(values) != samples or not values.size:
        raise DataError(f"{name} has the shape {values.shape}. Give one row for each of the {samples} samples of y.")
    return values.reshape(samples, -1)


def _per_sample(given: Any, name: str, samples: int) -> Array:
    """A matrix over the samples, kept as its diagonal if it came as one."""
    values = as_finite(given, name)
    if values.shape not in ((), (samples,), (samples, samples)):
        raise DataError(f"{name} has the shape {values.shape}. Give a number, ({samples},) or ({samples}, {samples}).")
    if values.ndim == 2 and samples > limits.COVARIANCE_SAMPLES:
        raise DataError(f"{name} has {samples} rows, and the limit for a full matrix is {limits.COVARIANCE_SAMPLES}.")
    values = values if values.ndim else np.full(samples, values)
    if (negative := _diagonal(values) < 0).any():
        raise ValueError(f"{name} is negative at sample {negative.argmax()}. It must be zero or more.")
    return values
