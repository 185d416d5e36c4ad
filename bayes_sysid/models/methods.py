"""The methods of `fit` that have options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_sysid.solvers.descent import ALGORITHMS
from bayes_sysid.support import limits


@dataclass(frozen=True, kw_only=True)
class CV:
    """Choose the kernel's hyperparameters by cross-validation. ``method="cv"`` is ``CV()``.

    Only the ratio of the variance to the noise variance matters to it, so the noise level, the noise's colour and the
    unknown past's prior stay at the evidence's maximum.

    Parameters
    ----------
    folds : int, "loo" or "gcv", optional
        That many consecutive blocks, leave-one-out, or generalised cross-validation. By default one hold-out,
        which tells nothing if the input rests in it: on a step test, use ``"loo"``.
    fraction : float, default 0.7
        The share of the samples, first in time, that the hold-out fits on.
    grid : dict of str to sequence of float, optional
        The values to try for some hyperparameters. By default all are optimised.

    Examples
    --------
    >>> method = bs.CV(folds=5, grid={"variance": [1e-3, 1e-2, 1e-1], "decay": [0.6, 0.8, 0.9]})
    >>> bs.FIR(nb=40, nk=2).fit(bs.study.example(), method=method).method
    'cv'
    """

    folds: int | Literal["loo", "gcv"] | None = None
    fraction: float = 0.7
    grid: Mapping[str, Sequence[float]] | None = None

    def __post_init__(self) -> None:
        if self.folds not in (None, "loo", "gcv"):
            limits.whole_number('folds, unless it is "loo" or "gcv",', self.folds, 2, 100)
        if not 0 < self.fraction < 1:
            raise ValueError(f"fraction must lie between 0 and 1, not {self.fraction!r}.")
        if self.grid is not None and not isinstance(self.grid, Mapping):
            raise ValueError('grid must name each hyperparameter, as in {"decay": [0.5, 0.9]}.')
        if self.grid is not None and not 0 < np.prod([float(np.size(v)) for v in self.grid.values()]) <= limits.GRID:
            raise ValueError(f"The grid must have from 1 to {limits.GRID} points.")


@dataclass(frozen=True, kw_only=True, eq=False)
class PEM:
    """Minimise the prediction errors, with no prior. ``method="pem"`` is ``PEM()``.

    Parameters
    ----------
    algorithm : "gauss-newton", "newton" or "gradient"
        Each with damped steps. See ``post.history``.
    iterations : int, default 200
    prefilter : (numerator, denominator) or (low, high), optional
        A stable filter on the errors, as coefficients in 1/q, or a band in radians per unit of time. A model that is
        too simple then fits best where the filter passes.
    criterion : "determinant" or "trace"
        Of the errors' covariance Λ, for several outputs. The determinant is maximum likelihood.

    Examples
    --------
    >>> post = bs.OE(nb=1, nf=1, nk=2).fit(bs.study.example(), method=bs.PEM(prefilter=(0, 0.2)))
    >>> sorted(post.criteria)
    ['fpe', 'loss']
    """

    algorithm: Literal["gauss-newton", "newton", "gradient"] = "gauss-newton"
    iterations: int = 200
    prefilter: Any = None
    criterion: Literal["determinant", "trace"] = "determinant"

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {ALGORITHMS}, not {self.algorithm!r}.")
        if self.criterion not in ("determinant", "trace"):
            raise ValueError(f'criterion must be "determinant" or "trace", not {self.criterion!r}.')
        if self.prefilter is not None and (not isinstance(self.prefilter, tuple | list) or len(self.prefilter) != 2):
            raise ValueError("prefilter must be a pair: (numerator, denominator) or (low, high).")
        limits.whole_number("iterations", self.iterations, 1, 1_000_000)


@dataclass(frozen=True, kw_only=True, eq=False)
class IV:
    """Instrumental variables for ARX, unbiased under coloured noise. ``method="iv"`` is ``IV()``, the four-step method.

    Parameters
    ----------
    instruments : "inputs" or array_like of shape (samples,) or (samples, signals), optional
        For the basic method: the delayed inputs, or signals that follow the input but not the noise, such as a set
        point. One signal is used at as many lags as there are coefficients. As many signals as there are
        coefficients, or more, are used as they are. Join several experiments' instruments in order.

    Examples
    --------
    >>> bs.ARX(na=2, nb=2, nk=2).fit(bs.study.example(), method=bs.IV()).coefficients["A"].round(1)
    array([ 1. , -1.5,  0.6])
    """

    instruments: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.instruments, str) and self.instruments != "inputs":
            raise ValueError(f'instruments must be "inputs", an array or None, not {self.instruments!r}.')


type Method = Literal["bayes", "evidence", "cv", "pem", "iv"] | CV | PEM | IV


def as_method(method: Method) -> str | CV | PEM | IV:
    named: dict[str, Any] = {"bayes": "bayes", "evidence": "evidence", "cv": CV(), "pem": PEM(), "iv": IV()}
    if isinstance(method, CV | PEM | IV):
        return method
    if not isinstance(method, str) or method not in named:
        raise ValueError(f"Unknown method {method!r}. Choose one of {list(named)}, or bs.CV(), bs.PEM() or bs.IV().")
    return named[method]
