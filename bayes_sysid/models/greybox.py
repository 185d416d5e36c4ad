"""State-space models from physics."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_sysid import priors
from bayes_sysid.models.arguments import PerInput, check_colourless, checked, per_input
from bayes_sysid.models.base import Model
from bayes_sysid.priors import Given
from bayes_sysid.problems.statespace.family import GreyBoxFamily
from bayes_sysid.problems.statespace.physical import Physics
from bayes_sysid.support import limits

_RESERVED = ("level", "nu", "offset", "transient_scale", "weights", "y")


@dataclass(kw_only=True, repr=False, eq=False)
class GreyBox(Model):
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

    matrices: Callable[..., Mapping[str, Any]]
    parameters: Given
    continuous: bool = False
    delay: PerInput = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_colourless(self, "Add states for the noise's colour")
        if not callable(self.matrices) or not isinstance(self.parameters, Mapping):
            raise ValueError("matrices must be a function of xp and the parameters, and parameters a dict by name.")
        for name, given in self.parameters.items():
            if name in _RESERVED:
                raise ValueError(f"The names {list(_RESERVED)} are the model's own. Rename the parameter {name!r}.")
            if given is None:
                raise ValueError(f"{name} has no default prior. Give a number, or one such as pm.LogNormal.dist(0, 1).")
            priors.check(name, given, priors.Normal(0.0, 1.0))
        try:
            inspect.signature(self.matrices).bind(np, **self.parameters)
        except TypeError as error:
            raise ValueError(f"matrices must take xp and the parameters {list(self.parameters)}: {error}.") from None
        self.parameters = dict(self.parameters)
        self.delay = checked("delay", self.delay, 0, limits.EXACT_LENGTH)

    def family(self, inputs: int) -> GreyBoxFamily:
        defaults = {name: priors.stand_in(given) for name, given in self.parameters.items()}
        shifts = tuple(delay or 0 for delay in per_input("delay", self.delay, inputs))
        physics = Physics(self.matrices, self.parameters, defaults, self.continuous, shifts)
        return GreyBoxFamily(physics=physics, noise=self.noise, offset=self.offset)
