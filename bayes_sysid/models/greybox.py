"""State-space models from physics."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayes_sysid import noise as noises
from bayes_sysid import priors
from bayes_sysid.data.channels import Channels
from bayes_sysid.data.record import Data
from bayes_sysid.inference.problem import Likelihood, Space
from bayes_sysid.lti.matrices import System, discretised, spectral_radius
from bayes_sysid.models.base import Offset
from bayes_sysid.models.joint import JointModel
from bayes_sysid.models.transfer import PerInput, checked, per_input
from bayes_sysid.priors import Hyperparameter, Normal
from bayes_sysid.problems.formulas import Formula
from bayes_sysid.problems.statespace.problem import Form, Frame, StateSpaceProblem
from bayes_sysid.problems.statespace.scoring import Optimum, maximise
from bayes_sysid.solvers.statespace.multiseries import MultiSeries
from bayes_sysid.support import limits
from bayes_sysid.support.types import Array, Values

_AXES = {"F": "xx", "B": "xu", "C": "yx", "D": "yu", "K": "xy", "Q": "xx", "R": "yy"}
_WORDS = {"x": "states", "u": "inputs", "y": "outputs"}
_RESERVED = ("level", "nu", "offset", "transient_scale", "weights", "y")
_TRIED = 60  # draws from the prior among which starts are picked


def _cholesky(matrix: Array) -> Array:
    """Analytic, for complex steps, which LAPACK's is not. NaN if the matrix is not positive definite."""
    root = np.zeros_like(matrix)
    for j in range(len(matrix)):
        left = matrix[j:, j] - root[j:, :j] @ root[j, :j]
        root[j:, j] = left / np.sqrt(left[0])
    return root


def _stand_in(given: Hyperparameter) -> Normal:
    """Says where a variable of the user's model lies. For any other parameter it only sets the range."""
    default = Normal(1.0, 0.5)
    if not priors.is_symbolic(given) or not isinstance(priors.resolve("A parameter", given, default), priors.Linked):
        return default
    import pymc as pm

    try:
        draws = pm.draw(given, 100, random_seed=0, mode="FAST_COMPILE")
    except NotImplementedError:  # an improper prior
        return default
    low, centre, high = np.percentile(np.log(draws) if draws.min() > 0 else draws, [16, 50, 84])
    return Normal(centre, (high - low) / 2 or 1e-6, lower=0 if draws.min() > 0 else -np.inf)


class Physical(Form):
    """The user's matrices, checked at a typical point and then scaled."""

    def __init__(self, model: GreyBox, channels: Channels) -> None:
        self._model, self._dt = model, channels.dt
        self.shifts = tuple(delay or 0 for delay in per_input("delay", model.delay, len(channels.inputs)))
        self.typical: Values = {}
        for name, given in model.parameters.items():
            prior = priors.resolve(name, given, model.defaults[name])
            density = prior.stand_in if isinstance(prior, priors.Linked) else prior
            is_free = isinstance(density, priors.Density)
            self.typical[name] = density.evaluate(density.centre)[0] if is_free else density  # type: ignore[union-attr]
        found = model.matrices(np, **self.typical)
        self._shapes = _checked_shapes(found, channels, model.continuous)
        self.has_noise_std = "R" not in found
        if not self.has_noise_std and model.innovations.std is not None:
            raise ValueError('The noise level is given twice, as "R" and as the std of noise. Leave one out.')
        if self.has_noise_std and "noise_std" in model.parameters:
            raise ValueError(
                'Without "R", noise_std is the model\'s own: give its prior as noise=bs.noise.White(std=...).'
            )
        self.state_scale = np.ones(self._shapes["F"][0])
        self._units = np.ones(len(channels.inputs)), np.ones(len(channels.outputs))
        self.settles = bool(np.abs(np.linalg.eigvals(self.system(self.typical).f) - 1).min() > 1e-7)

    def scale_to(self, panel: MultiSeries) -> None:
        """Take as the unit of each state as much of it as moves an output by that output's scale."""
        self._units = panel.first.input_scale, panel.scale
        system = self.system(self.typical)
        f, rows, effect = system.f / max(float(spectral_radius(system.f)), 1.0), system.c, np.zeros(len(system.f))
        for _ in range(min(panel.first.longest, 200)):
            effect, rows = np.maximum(effect, np.abs(rows).max(axis=0)), rows @ f
        self.state_scale = self.state_scale / np.where(effect > 0, effect, 1.0)

    def register(self, likelihood: Likelihood) -> None:
        for name, given in self._model.parameters.items():
            likelihood.parameter(name, given, self._model.defaults[name])

    def system(self, values: Values) -> System:
        found = self._model.matrices(np, **{name: values[name] for name in self._model.parameters})
        f, b, c, d, k, q, r = (
            np.reshape(found[key], shape) * 1.0 if key in found else np.zeros(shape)
            for key, shape in self._shapes.items()
        )
        floor = np.diag(noises.FLOOR * self._units[1]) ** 2
        root = np.diag(self._units[1]) if self.has_noise_std else _cholesky(r + floor)
        system = System(f, b, c, d, k, (q + q.T) / 2, root).rescaled(self.state_scale, *self._units)
        return discretised(system, self._dt) if self._model.continuous else system

    def pull_back(self, values: Values, bar: System, bars: Values) -> None:
        formula = Formula(lambda xp, stepped: _flat(self.system(stepped)), tuple(self._model.parameters))
        formula.pull_back(values, None, _flat(bar), bars, bars)

    def check_derivatives(self) -> None:
        """Gradients come from complex steps, which a function that drops imaginary parts would spoil in silence."""
        for name, given in self._model.parameters.items():
            if not priors.is_symbolic(given):
                continue
            value = self.typical[name]
            step = 1e-5 * (abs(value) or 1.0)
            high, low = (_flat(self.system(self.typical | {name: value + sign * step})) for sign in (1, -1))
            try:
                with warnings.catch_warnings(action="ignore"):
                    change = 2 * _flat(self.system(self.typical | {name: np.complex128(value, step)})).imag
            except TypeError:
                change = np.full(len(high), np.inf)
            if np.abs(high - low - change).max() > 1e-3 * np.abs(high - low).max() + 1e-11 * np.abs(high).max():
                raise ValueError(
                    f"matrices cannot be differentiated with respect to {name!r}. Build each matrix with xp.array "
                    "or as nested lists, use xp's functions, and avoid abs, float and assignment into an array."
                )


def _flat(system: System) -> Array:
    return np.concatenate([matrix.ravel() for matrix in system])


def _checked_shapes(found: Any, channels: Channels, continuous: bool) -> dict[str, tuple[int, ...]]:
    if not isinstance(found, Mapping):
        raise ValueError(f"matrices must return a dict with keys from {list(_AXES)}, not a {type(found).__name__}.")
    if unknown := [key for key in found if key not in _AXES]:
        raise ValueError(
            f"matrices returned the key {unknown[0]!r}. The keys are {list(_AXES)}; F is the state matrix."
        )
    if missing := [key for key in ("FBC" if channels.inputs else "FC") if key not in found]:
        raise ValueError(f"matrices must return {missing[0]!r} too.")
    if continuous and "K" in found:
        raise ValueError('"K" is for discrete time. With continuous=True, give the process noise as "Q".')
    arrays = {}
    for key, matrix in found.items():
        try:
            arrays[key] = np.asarray(matrix, float)
        except (TypeError, ValueError):
            raise ValueError(f"matrices returned a {key} that is not a rectangular array of real numbers.") from None
    order = limits.whole_number("The number of states", len(np.atleast_1d(arrays["F"])), 1, limits.ORDER)
    sizes = {"x": order, "u": len(channels.inputs), "y": len(channels.outputs)}
    shapes = {key: tuple(sizes[axis] for axis in axes) for key, axes in _AXES.items()}
    for key, matrix in arrays.items():
        shape = shapes[key]
        if matrix.shape != shape and not (matrix.ndim < 2 and 1 in shape and matrix.size == np.prod(shape)):
            words = ", ".join(_WORDS[axis] for axis in _AXES[key])
            raise ValueError(f"matrices returned {key} with shape {matrix.shape}. It must be ({words}) = {shape}.")
        if not np.isfinite(matrix).all():
            raise ValueError(f"matrices returned a {key} that is not finite at the medians of the priors.")
        if key in "QR":
            matrix = matrix.reshape(shape)
            stds = np.sqrt(np.abs(matrix.diagonal())) + (matrix.diagonal() == 0)
            unit, least = matrix / stds / stds[:, None], 1e-14 if key == "R" else -1e-10
            if not np.allclose(unit, unit.T) or np.linalg.eigvalsh(unit)[0] < least:
                kind = "definite" if key == "R" else "semi-definite"
                raise ValueError(f"{key} is a covariance, so it must be symmetric and positive {kind}.")
    return shapes


class GreyBox(JointModel):
    """x(t+1) = F x + B u + K e + w and y = offset + C x + D u + e, with the matrices made from physical parameters.

    Parameters
    ----------
    matrices : callable
        ``matrices(xp, **parameters)`` returns a dict, in the data's units: "F" (states, states), "B" (states, inputs)
        and "C" (outputs, states); and, where they are not zero, "D", "K" and "Q", the covariance of w. "R" is the
        covariance of e; without it each output has independent noise of level ``noise_std``. `xp` is an array
        namespace.
    parameters : dict
        For each name a number, a scalar PyMC distribution or, for `to_pymc`, a variable of your own model.
        ``method="pem"`` takes only the range and the starting points from a distribution.
    continuous : bool, default False
        Read F, B and Q as dx = (F x + B u) dt + dw with Cov dw = Q dt, in the data's unit of time. The input is held
        between samples, and R stays the covariance of one sample.
    delay : int or list of int, default 0
        Dead time of the inputs, in samples.
    noise : White or StudentT, optional
        The distribution of e.
    offset : bool or "each", default True
        Estimate a constant in each output: one for all experiments, or one for each.

    Examples
    --------
    >>> import pymc as pm
    >>> def lag(xp, gain, tau):
    ...     return {"F": [[-1 / tau]], "B": [[gain / tau]], "C": [[1]]}
    >>> parameters = {"gain": pm.Normal.dist(0, 2), "tau": pm.LogNormal.dist(1, 1)}
    >>> model = bs.GreyBox(matrices=lag, parameters=parameters, continuous=True, delay=2)
    >>> model.fit(bs.study.example(), method="pem").covariance.index.tolist()
    ['gain', 'tau', 'noise_std']
    """

    _remedy = 'Add states, or process noise as "Q"'

    def __init__(
        self,
        *,
        matrices: Callable[..., Mapping[str, Any]],
        parameters: Mapping[str, Hyperparameter],
        continuous: bool = False,
        delay: PerInput = 0,
        noise: noises.Noise | None = None,
        offset: Offset = True,
    ) -> None:
        super().__init__(noise, offset)
        if not callable(matrices) or not isinstance(parameters, Mapping):
            raise ValueError("matrices must be a function of xp and the parameters, and parameters a dict by name.")
        for name, given in parameters.items():
            if name in _RESERVED:
                raise ValueError(f"The names {list(_RESERVED)} are the model's own. Rename the parameter {name!r}.")
            if given is None:
                raise ValueError(f"{name} has no default prior. Give a number, or one such as pm.LogNormal.dist(0, 1).")
            priors.check(name, given, Normal(0.0, 1.0))
        try:
            inspect.signature(matrices).bind(np, **parameters)
        except TypeError as error:
            raise ValueError(f"matrices must take xp and then the parameters {list(parameters)}: {error}.") from None
        self.matrices, self.parameters, self.continuous = matrices, dict(parameters), bool(continuous)
        self.delay = checked("delay", delay, 0, limits.EXACT_LENGTH)
        self.defaults = {name: _stand_in(given) for name, given in parameters.items()}

    def _arguments(self) -> dict[str, Any]:
        options = {"continuous": self.continuous or None, "delay": self.delay or None}
        return {"matrices": self.matrices, "parameters": self.parameters} | options

    def _frame(self, experiments: list[Data]) -> Frame:
        return self._framed(experiments, 0, Physical(self, experiments[0].channels).settles, {})

    def _search(self, frame: Frame) -> tuple[Optimum, float]:
        form = Physical(self, frame.channels)
        form.scale_to(frame.panel)
        form.check_derivatives()
        problem = StateSpaceProblem(form, frame)
        space, rng = Space(problem), np.random.default_rng(0)
        physical = np.zeros(space.size)
        for name, _, at in space.parts:
            physical[at] = name in self.parameters
        points = space.centre + physical * space.spread * rng.standard_normal((_TRIED, space.size))
        starts = [space.centre, *sorted(points, key=lambda point: -space.log_density(point)[0])[:3]]
        runs = [maximise(problem, space.values(start), 12, 0.5) for start in starts]
        return max(runs, key=lambda run: run.height).continued(100), 0.0
