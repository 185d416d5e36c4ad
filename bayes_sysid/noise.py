"""Noise models: what is believed about the part of the output that the inputs do not explain."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_sysid import priors
from bayes_sysid.priors import Hyperparameter
from bayes_sysid.support import limits

__all__ = ["ARMA", "Drift", "Known", "StudentT", "White"]

NU = priors.positive(5.0, 1.0)
"""95% between 0.7 and 35."""
FLOOR = 1e-8
"""The least noise level, over the output's scale, that is ever estimated: noise-free data would drive it to zero."""


def std_prior(output_scale: float) -> priors.Normal:
    """The default prior on the noise level, the same in every model family."""
    return priors.positive(0.2 * output_scale, 2.5)


@dataclass(frozen=True, eq=False, repr=False)
class Innovations:
    """Noise that is independent from sample to sample, or can be made so."""

    std: Hyperparameter = None

    def __post_init__(self) -> None:
        priors.check("std", self.std, std_prior(1.0))

    def __repr__(self) -> str:
        given = {name: value for name, value in vars(self).items() if value is not None}
        shown = (f"{k}={'<array>' if k in ('weights', 'covariance') else priors.describe(v)}" for k, v in given.items())
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, eq=False, repr=False)
class White(Innovations):
    """Independent Gaussian noise.

    Parameters
    ----------
    std : float, PyMC distribution or None
        Standard deviation, in the output's units.
    weights : array_like, shape (samples,), optional
        Known relative precisions: sample t has variance ``std**2 / weights[t]``.
        For several experiments, join their weights in order.

    Examples
    --------
    >>> bs.noise.White(std=0.1)
    White(std=0.1)
    """

    weights: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            weights = np.array(self.weights, float)
            if weights.ndim != 1 or not (np.isfinite(weights) & (weights > 0)).all():
                raise ValueError("weights must be one positive number for each sample. To leave one out, set y to NaN.")
            object.__setattr__(self, "weights", weights)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Innovations):
    """Independent heavy-tailed noise, which discounts outliers. See ``post.outliers`` for which.

    Parameters
    ----------
    std : float, PyMC distribution or None
        The scale of the distribution, in the output's units: about the standard deviation of ordinary samples.
    nu : float, PyMC distribution or None
        Degrees of freedom. Small values give heavy tails.

    Examples
    --------
    >>> bs.noise.StudentT(nu=4)
    StudentT(nu=4)
    """

    nu: Hyperparameter = None

    def __post_init__(self) -> None:
        super().__post_init__()
        priors.check("nu", self.nu, NU)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Known(Innovations):
    """Gaussian noise with the covariance ``std**2 * covariance``, for one experiment.

    Parameters
    ----------
    covariance : array_like, shape (samples, samples)
        Symmetric and positive definite, in the output's units squared.
    std : float, PyMC distribution or None, default 1
        None estimates the level when only the shape is known.

    Examples
    --------
    >>> lags = np.abs(np.subtract.outer(np.arange(400), np.arange(400)))
    >>> bs.noise.Known(0.01 * 0.5**lags)
    Known(std=1.0, covariance=<array>)
    """

    covariance: Any = None

    def __init__(self, covariance: Any, std: Hyperparameter = 1.0) -> None:
        super().__init__(std)
        shape = np.shape(covariance)
        if len(shape) != 2 or shape[0] != shape[1] or shape[0] > limits.COVARIANCE_SAMPLES:
            raise ValueError(
                f"covariance must be square, with at most {limits.COVARIANCE_SAMPLES} rows, not of shape {shape}. "
                "For a long record use White(weights=...) or ARMA."
            )
        matrix = np.array(covariance, float)
        if not np.isfinite(matrix).all() or np.abs(matrix - matrix.T).max() > 1e-10 * np.abs(matrix).max():
            raise ValueError("covariance must be finite and symmetric.")
        object.__setattr__(self, "covariance", matrix)


@dataclass(frozen=True, eq=False, repr=False)
class ARMA:
    """Coloured noise (C / D) e.

    Parameters
    ----------
    nd, nc : int, default 0
        Orders of the autoregressive part D and of the moving-average part C.
    innovations : White or StudentT, optional
        The distribution of e. White by default.
    integrated : bool, default False
        Sum the noise up, (C / (D (1 - 1/q))) e, so that it wanders without returning to a mean.

    Examples
    --------
    >>> bs.noise.ARMA(2, 1, innovations=bs.noise.StudentT())
    ARMA(nd=2, nc=1, innovations=StudentT())
    """

    nd: int = 0
    nc: int = 0
    innovations: Any = None
    integrated: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        limits.whole_number("nd", self.nd, 0, limits.ORDER)
        limits.whole_number("nc", self.nc, 0, limits.ORDER)
        if self.innovations is not None and not isinstance(self.innovations, White | StudentT):
            raise ValueError(f"innovations must be bs.noise.White() or bs.noise.StudentT(), not {self.innovations!r}.")

    def __repr__(self) -> str:
        innovations = f", innovations={self.innovations!r}" * (self.innovations is not None)
        return f"ARMA(nd={self.nd}, nc={self.nc}{innovations}{', integrated=True' * self.integrated})"


class Drift(ARMA):
    """A level that wanders as a random walk, measured with white noise: integrated ARMA noise with ``nc=1``.

    Parameters
    ----------
    innovations : White or StudentT, optional
        The distribution of the one-step prediction errors.

    Examples
    --------
    >>> bs.noise.Drift()
    ARMA(nd=0, nc=1, integrated=True)
    """

    def __init__(self, innovations: White | StudentT | None = None) -> None:
        super().__init__(0, 1, innovations, integrated=True)


type Noise = White | StudentT | Known | ARMA


def split(noise: Noise | None) -> tuple[ARMA, Innovations]:
    """The colour of the noise and the distribution of its innovations."""
    if isinstance(noise, ARMA):
        return noise, noise.innovations or White()
    if noise is not None and not isinstance(noise, Innovations):
        raise ValueError(f"noise must be an instance of bs.noise.{', '.join(__all__)}, or None, not {noise!r}.")
    return ARMA(), noise or White()
