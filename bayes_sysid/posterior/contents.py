"""What a posterior holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bayes_sysid.data.record import Data
from bayes_sysid.posterior.systems.ensemble import Component, Ensemble, SystemDraws
from bayes_sysid.support import Array, Lazy, Note, xr

DRAWS = 2000  # how many a posterior has, unless it was sampled


class Table(NamedTuple):
    """A labelled array that costs no import of xarray until it is read."""

    values: Array
    coords: dict[str, Any]  # for each dim in order. A leading axis over the draws is not listed

    def renamed(self, suffix: str) -> "Table":
        return Table(self.values, {dim + suffix: labels for dim, labels in self.coords.items()})

    def labelled(self) -> "xr.DataArray":
        return xr.DataArray(self.values, self.coords, tuple(self.coords))


@dataclass(frozen=True)
class FitInfo:
    """How a posterior came about, in values that JSON can hold."""

    method: str  # "bayes", "nuts", "average", or a point estimate: "evidence", "cv", "pem" or "iv"
    log_evidence: float | None = None
    criteria: dict[str, float] = field(default_factory=dict)
    diagnostics: dict[str, float] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[Note] = ()
    chains: int = 1
    candidates: Sequence[dict[str, Any]] = ()
    findings: dict[str, list[float]] = field(default_factory=dict)  # a feature's probability, for each output


@dataclass(frozen=True, eq=False)
class Centre:
    """Weighted systems whose average response is the exact mean response of some outputs.

    The squared responses of `deviations`, if there are any, add up to the variance about those systems.
    """

    outputs: Array
    systems: Ensemble
    weights: Array
    deviations: Lazy[Ensemble] | None = None

    def mean(self, compute: Callable[[Component], Array]) -> Array:
        component = Component(self.systems, np.arange(len(self.weights)), self.outputs)
        return np.tensordot(self.weights, compute(component), 1)

    def std(self, compute: Callable[[Ensemble], Array]) -> Array:
        assert self.deviations is not None
        responses = compute(self.systems)
        between = np.tensordot(self.weights, np.abs(responses - np.tensordot(self.weights, responses, 1)) ** 2, 1)
        deviations = self.deviations.value
        batches = np.array_split(np.arange(len(deviations)), 1 + len(deviations) * between.size // 2_000_000)
        return np.sqrt(between + sum((np.abs(compute(deviations.take(b))) ** 2).sum(axis=0) for b in batches if b.size))


class Realised(NamedTuple):
    systems: SystemDraws
    variables: dict[str, Table]  # the draws of the parameters, in the order of the systems


@dataclass(frozen=True, eq=False)
class Contents:
    data: list[Data]
    info: FitInfo
    realised: Lazy[Realised]
    centres: Sequence[Centre] = ()  # one for each group of outputs, in their order, or none
    tables: dict[str, Table] = field(default_factory=dict)
    sample_stats: dict[str, Array] = field(default_factory=dict)
    pointwise: Lazy[Array] | None = None  # (draws, scored samples): log p(y_t | all other samples, those parameters)
    model: Any = None  # what was fitted, or its description if it could not be stored
    models: Sequence[Any] = ()  # the model of each of the candidates
    draws: int = DRAWS
