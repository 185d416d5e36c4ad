"""The prediction-error method."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_sysid.data.record import Data
from bayes_sysid.inference.estimate import Estimate, Minimiser
from bayes_sysid.lti.polynomials import is_stable
from bayes_sysid.methods.base import Method
from bayes_sysid.methods.estimates import from_estimates, parameter_names
from bayes_sysid.posterior.contents import Contents, Table
from bayes_sysid.problems.family import Family
from bayes_sysid.solvers.descent import ALGORITHMS
from bayes_sysid.support import limits
from bayes_sysid.support.types import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class PEM(Method):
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

    def run(self, family: Family, experiments: list[Data]) -> Contents:
        prefilter = None if self.prefilter is None else _as_filter(experiments[0].dt, *self.prefilter)
        options = Minimiser(self.algorithm, self.iterations, prefilter, self.criterion == "determinant")
        found = family.minimise(family.groups(experiments), options)
        contents = from_estimates(experiments, found, "pem", self, options.is_joint, is_likelihood=prefilter is None)
        contents.tables["history"] = _history(found.groups)
        return contents


def _as_filter(dt: float, first: Any, second: Any) -> tuple[Array, Array]:
    if np.ndim(first) or np.ndim(second):
        numerator, denominator = (np.array(given, float, ndmin=1) for given in (first, second))
        is_proper = np.isfinite(numerator).all() and numerator.any() and denominator[0]
        if not is_proper or not is_stable(denominator / denominator[0]):
            raise ValueError("The prefilter must be stable and not zero.")
        return numerator, denominator
    from scipy.signal import butter

    low, high = np.multiply([first, second], dt / np.pi)
    if not 0 <= low < min(high, 1) or (low == 0 and high >= 1):
        raise ValueError(f"The prefilter's band must lie within, and be narrower than, 0 to π / dt = {np.pi / dt:g}.")
    if low == 0:
        return butter(2, high, "low")
    return butter(2, low, "high") if high >= 1 else butter(2, [low, high], "band")


def _history(groups: list[Estimate]) -> Table:
    """A group that has converged keeps its last values."""
    steps = np.arange(max(len(own.history) for own in groups))
    parts = [own.history.take(steps, axis=0, mode="clip") for own in groups]
    values = np.column_stack([sum(part[:, 0] for part in parts), *(part[:, 1:] for part in parts)])
    return Table(values, {"iteration": steps, "quantity": ["loss", *parameter_names(groups)]})
