"""Priors on hyperparameters, each defined once for NumPy and for PyMC.

Optimisers and samplers move on an unbounded *position*, which a prior maps to the parameter's *value*.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from bayes_sysid.support.types import Array, Values

type Hyperparameter = Any
"""A number (fixed), a PyMC distribution (its prior), a variable of a PyMC model, or None (the default prior)."""


@dataclass(frozen=True)
class Scope:
    """What a prior needs to add itself to the current PyMC model."""

    name: str
    dims: tuple[str, ...]
    earlier: Values
    """The parameters declared so far, and the fixed ones."""
    hold: Callable[[str, Any], Any]
    """Wraps a constant that depends on the data, so that a compiled model can be given another."""


class Prior(ABC):
    """A prior that can be declared in a PyMC model."""

    shape: tuple[int, ...]

    @abstractmethod
    def declare(self, scope: Scope) -> Any:
        """Add the parameter to the current model and return it."""

    def signature(self) -> Any:
        """Equal for two priors whose PyMC graphs differ in held constants only."""
        return self

    def held(self) -> Values:
        """The constants that `declare` holds."""
        return {}

    def position(self, value: Any) -> Any:
        """The position that PyMC's sampler uses for this value."""
        raise NotImplementedError


class Density(Prior):
    """A prior that NumPy can evaluate too. `centre` and `spread` say where its positions lie."""

    centre: Any
    spread: Any
    scan: int = 0
    """How many values to try when looking for a start, if the likelihood may have several peaks."""

    @abstractmethod
    def evaluate(self, position: Any) -> tuple[Any, float]:
        """The value, and the log density of the position."""

    @abstractmethod
    def pullback(self, position: Any, value_bar: Any, weight: float) -> Any:
        """The gradient of ``value_bar @ value + weight * log density`` with respect to the position."""

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Any:
        """One value from the prior."""


@dataclass(frozen=True, eq=False)
class Normal(Density):
    """Normal on the position: normal, log-normal or logit-normal on the value, according to its bounds."""

    centre: Any
    spread: float
    lower: float = -np.inf
    upper: float = np.inf
    shape: tuple[int, ...] = ()
    scan: int = 0

    def value(self, position: Any) -> Any:
        if self.upper < np.inf:
            return self.lower + (self.upper - self.lower) / (1 + np.exp(-position))
        return np.exp(position) if self.lower == 0 else position

    def position(self, value: Any) -> Any:
        if self.upper < np.inf:
            share = np.clip((value - self.lower) / (self.upper - self.lower), 1e-12, 1 - 1e-12)
            return np.log(share / (1 - share))
        return np.log(np.maximum(value, 1e-300)) if self.lower == 0 else value

    def evaluate(self, position: Any) -> tuple[Any, float]:
        terms = -0.5 * ((position - self.centre) / self.spread) ** 2 - np.log(self.spread * np.sqrt(2 * np.pi))
        return self.value(position), terms.sum() if self.shape else terms

    def pullback(self, position: Any, value_bar: Any, weight: float) -> Any:
        value = self.value(position)
        if self.upper < np.inf:
            value_bar = value_bar * (value - self.lower) * (self.upper - value) / (self.upper - self.lower)
        elif self.lower == 0:
            value_bar = value_bar * value
        return value_bar - weight * (position - self.centre) / self.spread**2

    def draw(self, rng: np.random.Generator) -> Any:
        return self.value(self.centre + self.spread * rng.standard_normal(self.shape))

    def held(self) -> Values:
        return {"centre": np.full(self.shape, self.centre, float), "spread": np.array(self.spread, float)}

    def signature(self) -> Any:
        return self.lower, self.upper, self.shape

    def declare(self, scope: Scope) -> Any:
        import pymc as pm

        centre, spread = (scope.hold(f"{scope.name}_{key}", value) for key, value in self.held().items())
        if self.upper == np.inf:
            return (pm.LogNormal if self.lower == 0 else pm.Normal)(scope.name, centre, spread, dims=scope.dims)
        # PyMC gives this distribution no transform of its own.
        share_of = partial(
            pm.LogitNormal, mu=centre, sigma=spread, default_transform=pm.distributions.transforms.logodds
        )
        if (self.lower, self.upper) == (0, 1):
            return share_of(scope.name, dims=scope.dims)
        share = share_of(f"{scope.name}_share", dims=scope.dims)
        return pm.Deterministic(scope.name, self.lower + (self.upper - self.lower) * share, dims=scope.dims)


def positive(typical: float, spread: float, scan: int = 0) -> Normal:
    """A log-normal prior with this median and this standard deviation of the logarithm."""
    return Normal(np.log(typical), spread, lower=0, scan=scan)


def reflection(order: int) -> Normal:
    """On a stable polynomial's reflection coefficients. It is wide, since a slow pole lies very near ±1."""
    return Normal(0.0, 3.0, -1, 1, (order,))


DECAY = Normal(2.0, 2.0, 0, 1, scan=7)
"""95% between 0.13 and 0.997."""


def is_symbolic(given: Hyperparameter) -> bool:
    return type(given).__module__.startswith("pytensor")


def check(name: str, given: Hyperparameter, default: Normal) -> None:
    """Refuse a fixed value outside the parameter's range."""
    if given is None or is_symbolic(given):
        return
    value = np.asarray(given)
    if value.dtype.kind not in "iuf" or value.shape not in ((), default.shape):
        size = f"{default.shape[0]} numbers" if default.shape else "a number"
        raise ValueError(f"{name} must be {size}, a PyMC distribution such as pm.Beta.dist(8, 2), or None: {given!r}.")
    if not ((value > default.lower) & (value < default.upper)).all():
        raise ValueError(f"{name} must be {_range(default.lower, default.upper)}, not {given}. None estimates it.")


def _range(lower: float, upper: float) -> str:
    if upper < np.inf:
        return f"between {lower:g} and {upper:.4g}"
    return "positive and finite" if lower == 0 else "finite"


def resolve(name: str, given: Hyperparameter, default: Normal) -> Prior | float | Array:
    """A prior, or the fixed value."""
    check(name, given, default)
    if given is None:
        return default
    if is_symbolic(given):
        if _belongs_to_model(given):
            return Linked(given, default)
        return _distribution(name, given, default.shape, default.lower, default.upper, default.scan)
    return np.full(default.shape, given, float) if default.shape else float(given)


def describe(given: Hyperparameter) -> str:
    if not is_symbolic(given):
        return repr(given.tolist() if isinstance(given, np.ndarray | np.generic) else given)
    if not _is_distribution(given):
        return f"<{given.name or 'expression'}>"
    from pymc.printing import str_for_dist

    return str(str_for_dist(given)).removeprefix("<unknown> ~ ").strip()


def _is_distribution(variable: Any) -> bool:
    from pymc.logprob.abstract import MeasurableOp

    return variable.name is None and variable.owner is not None and isinstance(variable.owner.op, MeasurableOp)


def _belongs_to_model(variable: Any) -> bool:
    from pymc.logprob.abstract import MeasurableOp
    from pytensor.graph.traversal import ancestors

    named = (v for v in ancestors([variable]) if v.name and v.owner and isinstance(v.owner.op, MeasurableOp))
    return not _is_distribution(variable) or next(named, None) is not None


def _register(distribution: Any, name: str, shape: tuple[int, ...], dims: tuple[str, ...] | None = None) -> Any:
    import pymc as pm
    from pymc.distributions.shape_utils import change_dist_size

    # Registering changes a distribution in place, so each use gets a copy.
    batch = shape[: len(shape) - distribution.owner.op.ndim_supp]
    return pm.modelcontext(None).register_rv(change_dist_size(distribution, batch), name, dims=dims)


class Linked(Prior):
    """A variable of the user's own PyMC model, or a distribution that depends on one."""

    def __init__(self, variable: Any, default: Normal) -> None:
        self.variable, self.shape = variable, default.shape
        self.stand_in = default
        """Takes its place while the length and the delays of the response are looked for."""

    def declare(self, scope: Scope) -> Any:
        import pytensor.tensor as pt

        if _is_distribution(self.variable):
            return _register(self.variable, scope.name, self.shape, scope.dims)
        return pt.broadcast_to(self.variable, self.shape)


class Distribution(Density):
    """A PyMC distribution, on the position that PyMC itself would sample."""

    def __init__(self, name: str, given: Any, shape: tuple[int, ...], lower: float, upper: float, scan: int) -> None:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        self.given, self.shape, self.scan = given, shape, scan
        fits = given.ndim <= len(shape) and all(n in (None, 1, *shape) for n in given.type.shape)
        if given.dtype.startswith("int") or not fits:
            raise ValueError(f"The prior on {name} must be continuous and of shape {shape}: {describe(given)}.")
        with pm.Model(model=None) as model:
            variable = _register(given, "prior", shape)
        position, transform = model.rvs_to_values[variable], model.rvs_to_transforms[variable]
        value_bar, weight, free = position.type(), pt.scalar(), variable.type()
        inputs = variable.owner.inputs
        value = transform.backward(position, *inputs) if transform else position
        density = model.logp()
        gradient = pt.grad((value_bar * value).sum() + weight * density, position)

        def build(arguments: list[Any], results: Any) -> Any:  # interpreted: quicker than compiling, at this size
            return pytensor.function(arguments, results, mode="FAST_COMPILE", on_unused_input="ignore")

        self._evaluate = build([position], [value, density])
        self._pullback = build([position, value_bar, weight], gradient)
        self._position = build([free], transform.forward(free, *inputs) if transform else free)
        try:
            draws = pm.draw(variable, 200, random_seed=0, mode="FAST_COMPILE")
        except NotImplementedError:
            raise ValueError(f"The prior on {name} is improper, so there is no evidence. Give a wide one.") from None
        if draws.min() < lower or draws.max() > upper:
            raise ValueError(
                f"{name} must be {_range(lower, upper)}, but its prior {describe(given)} is not. "
                "Choose another, or cut it with pm.Truncated.dist."
            )
        low, self.centre, high = np.nanpercentile([self.position(draw) for draw in draws], [16, 50, 84], axis=0)
        self.spread = (high - low) / 2

    def evaluate(self, position: Any) -> tuple[Any, float]:
        value, density = self._evaluate(np.asarray(position))
        return value[()], float(density)

    def pullback(self, position: Any, value_bar: Any, weight: float) -> Any:
        return self._pullback(np.asarray(position), np.asarray(value_bar), weight)

    def draw(self, rng: np.random.Generator) -> Any:
        import pymc as pm

        return pm.draw(self.given, random_seed=rng, mode="FAST_COMPILE")[()]

    def position(self, value: Any) -> Any:
        with np.errstate(all="ignore"):
            return self._position(np.asarray(value, float))

    def declare(self, scope: Scope) -> Any:
        return _register(self.given, scope.name, self.shape, scope.dims)


_distribution = lru_cache(maxsize=128)(Distribution)


@dataclass(frozen=True, eq=False)
class Mixing(Prior):
    """The precision of each innovation, which makes Gaussian noise Student-t when it is integrated out."""

    nu: str
    shape: tuple[int, ...]

    def position(self, value: Any) -> Any:
        return np.log(value)

    def signature(self) -> Any:
        return "mixing", self.shape

    def declare(self, scope: Scope) -> Any:
        import pymc as pm

        return pm.Gamma(scope.name, scope.earlier[self.nu] / 2, scope.earlier[self.nu] / 2, dims=scope.dims)


@dataclass(frozen=True, eq=False)
class Coefficients(Prior):
    """Zero-mean Gaussian coefficients, declared as a factor of their covariance times standard normals."""

    covariance: Callable[[Any, Values], Any]
    shape: tuple[int, ...]

    def declare(self, scope: Scope) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        covariance = pt.as_tensor(self.covariance(pt, scope.earlier))
        scale = pt.sqrt(pt.maximum(pt.diag(covariance), 1e-200))
        # The jitter is relative to each variance; it lets a singular covariance be factored.
        root = pt.linalg.cholesky(covariance / scale / scale[:, None] + 1e-10 * np.eye(self.shape[0]))
        standard = pm.Normal(f"{scope.name}_standard", dims=scope.dims)
        return pm.Deterministic(scope.name, scale * (root @ standard), dims=scope.dims)
